"""A fitted conditional distribution as one value, and the versions of it that the data allow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tailsvm._preparation.encoder import Encoder
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm.tails._body import Body, RowParameters
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._location_scale import AdditiveCurve
from tailsvm.tails._splice import Splice

# The ends of a 90% interval then err by about a twelfth of its half-width.
N_DRAWS = 200
_BLOCK_ROWS = 2**16  # Predicted at once, so that memory does not grow with the curves' parts.
# The posteriors take the curves' smoothness as known, and the tail as exactly Pareto. These factors
# on their errors bring the intervals' coverage to the nominal rate in simulations.
_CURVE_ALLOWANCE, _TAIL_ALLOWANCE = 1.3, 1.15


@dataclass(frozen=True, eq=False)
class Atom:
    """The log odds of a y other than 0: a `curve`, or without X a `constant` with its error."""

    curve: AdditiveCurve | None
    constant: float = 0.0
    error: float = 0.0

    def log_odds(self, X: Array, resources: Resources) -> Array:
        if self.curve is None:
            return np.full(len(X), self.constant)
        return self.curve.function(X, resources)

    def errors(self, X: Array, resources: Resources) -> Array:
        if self.curve is None:
            return self.error * _normal_scores(np.random.default_rng(2))[:, None]
        return self.curve.errors(X, N_DRAWS, 2, resources)


@dataclass(frozen=True, eq=False)
class DistributionModel:
    """The distribution of y − `origin`. Without X there is no `body`, and every row is alike."""

    encoder: Encoder
    origin: float
    body: Body | None
    atom: Atom | None
    splice: Splice

    def parameters(self, X: Array, curves: Array, resources: Resources) -> RowParameters:
        """Return those of encoded rows, for which the quantile estimator predicts `curves`."""

        def of_block(rows: slice) -> list[Array]:
            found = plain_parameters(len(X[rows]))
            if self.body is not None:
                found = self.body.parameters(X[rows], curves[rows] - self.origin, resources)
            log_odds = [] if self.atom is None else [self.atom.log_odds(X[rows], resources)]
            return [found.centre, found.lower, found.upper, *log_odds]

        return RowParameters(*np.hstack(resources.map(of_block, slices(len(X), _BLOCK_ROWS))))

    def draws(self, X: Array, at: RowParameters, resources: Resources) -> Iterator[Conditional]:
        """Yield the rows' distributions under each draw of the errors, which never change."""
        return (splice.at(moved) for splice, moved in self.redrawn(X, at, resources))

    def redrawn(
        self, X: Array, at: RowParameters, resources: Resources
    ) -> Iterator[tuple[Splice, RowParameters]]:
        by_centre = by_scale = by_odds = np.zeros((N_DRAWS, 1))
        if self.body is not None:
            errors = self.body.models[0].errors(X, N_DRAWS, resources)
            by_centre, by_scale = (_CURVE_ALLOWANCE * each for each in errors)
        if self.atom is not None:
            by_odds = self.atom.errors(X, resources)
        rng = np.random.default_rng(3)
        deviates = _TAIL_ALLOWANCE * np.column_stack([_normal_scores(rng) for _ in range(4)])
        for k in range(N_DRAWS):
            factor = np.exp(by_scale[k])
            log_odds = None if at.log_odds is None else at.log_odds + by_odds[k]
            moved = RowParameters(
                at.centre + by_centre[k], at.lower * factor, at.upper * factor, log_odds
            )
            yield self.splice.redrawn(deviates[k], rng), moved


def plain_parameters(n_rows: int) -> RowParameters:
    """Return parameters under which a residual is y itself."""
    return RowParameters(np.zeros(n_rows), np.ones(n_rows), np.ones(n_rows))


def _normal_scores(rng: np.random.Generator) -> Array:
    return ndtri((rng.permutation(N_DRAWS) + 0.5) / N_DRAWS)
