"""The weights of given parts, chosen to maximise the evidence (Laplace's marginal likelihood).

A weight is the prior variance of its part. Leave the part out, and let the rows give each of its
coordinates the score g and the information h. With its weight multiplied by s, the part then adds

    ½ Σ [ s·g² / (1 + s·h) − ln(1 + s·h) ]

to the log evidence. Newton's steps for the fit alternate with each part's best s.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.additive.design import AdditiveFunction, Design, index_of
from tailsvm._solvers.additive.families import Family
from tailsvm._solvers.additive.hessian import Covariance, Hessian, WeightedRows, locally
from tailsvm.kernels._additive import Additive, Grid, Term
from tailsvm.kernels._axes import Column

_DENSE = 400  # Coordinates. Beyond this a step's time grows faster than its accuracy.
# Parts that explain the same thing all move at once, so none may move further than this factor.
_FACTORS = 2.0 ** np.arange(-3.0, 3.5, 1.0)
_NEGLIGIBLE = 0.1  # Degrees of freedom, below which a part that is still shrinking is dropped.
_SETTLED = 0.5  # Log evidence. A smaller gain is far within the weights' sampling error.


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows. `counts` says how many independent observations each one stands for."""

    X: Array
    levels: tuple[int, ...]
    weights: Array
    counts: Array
    offset: Array | float = 0.0


class Grids:
    """The rows' columns, with the grids and cells made from them so far."""

    def __init__(self, rows: Rows, resources: Resources) -> None:
        self.rows, self.resources = rows, resources
        self.columns = resources.map(
            lambda at: Column(rows.X, rows.weights, at, rows.levels[at]), range(len(rows.levels))
        )
        self.grid = cache(lambda term: Grid.of(term, self.columns))
        self.cells = cache(lambda axis: axis.cells(rows.X).astype(np.int32))

    def kernel(self, weights: dict[Term, float]) -> Additive:
        return Additive(tuple(weights), tuple(weights.values()), tuple(map(self.grid, weights)))

    def design(self, weights: dict[Term, float]) -> Design:
        kernel = self.kernel(weights)
        return Design(kernel, index_of(kernel, self.cells, len(self.rows.X)), 1.0, self.resources)


def gains(g: Array, h: Array, factors: Array) -> Array:
    """What a part adds to the log evidence, at each of these multiples of its weight."""
    growth = np.multiply.outer(factors, h)
    return (factors * ((1 / (1 + growth)) @ (g * g)) - np.log1p(growth).sum(axis=1)) / 2


def peak(factors: Array, values: Array) -> tuple[float, float]:
    """The best factor, refined by a parabola through its neighbours, and the value there."""
    at = int(np.argmax(values))
    if at in (0, len(values) - 1):
        return float(factors[at]), float(values[at])
    before, best, after = values[at - 1 : at + 2]
    shift = (before - after) / (2 * (before - 2 * best + after) - 1e-300)
    ratio = factors[1] / factors[0]
    return float(factors[at] * ratio**shift), float(best + (after - before) * shift / 4)


class Fit:
    """A penalised fit whose parts may change. `score` and `information` belong to the last step."""

    def __init__(self, grids: Grids, family: Family, has_offset: bool = True) -> None:
        self.grids, self.family = grids, family
        self.rows = grids.rows if has_offset else replace(grids.rows, offset=0.0)
        self.design = grids.design({})
        self.v = np.array([family.start(self.rows.weights) - np.mean(self.rows.offset)])
        self.t = self.design.values(self.v)
        self.freedom = np.ones(1)  # By coordinate: how far the rows decide it, from 0 to 1.
        self._measure()

    @property
    def weights(self) -> dict[Term, float]:
        return dict(zip(self.design.kernel.terms, self.design.kernel.weights, strict=True))

    @property
    def function(self) -> AdditiveFunction:
        return AdditiveFunction.of(self.design.kernel, self.v)

    def reweight(self, weights: dict[Term, float]) -> None:
        """Take these parts and weights. A part that stays keeps its function."""
        old, function = self.weights, self.function
        if tuple(weights) == tuple(old):
            self.design = replace(self.design, kernel=self.grids.kernel(weights))
        else:
            self.design = self.grids.design(weights)
        self.v = function.on(self.design.kernel).v
        if old.keys() - weights.keys():
            self.t = self.design.values(self.v)
            self._measure()

    def settle(self, most_steps: int) -> None:
        """Alternate steps and new weights until neither gains, or for so many steps."""
        for remaining in reversed(range(most_steps)):
            gain = self.step()
            weights, more = self._better_weights()
            if not remaining or gain + more < _SETTLED * max(1, self.freedom.sum() / 100):
                return
            self.reweight(weights)

    def step(self) -> float:
        """One step of Fisher scoring. Returns the gain that it foresaw."""
        hessian = Hessian(locally(WeightedRows(self.design, self.information)), _DENSE)
        ascent = self.design.pull(self.score) - np.append(self.v[:-1], 0)
        direction = hessian.solve(ascent, 0.05)
        change = self.design.values(direction)
        length = min(1.0, self.family.reach / (np.abs(change).max() + 1e-300))
        self.v, self.t = self.v + length * direction, self.t + length * change
        self._aim = self.v + (1 - length) * direction
        self.freedom = np.clip(1 - hessian.covariance.variances, 0, 1 - 1e-12)
        self.freedom[-1] = 1
        self._per_information = self.freedom / (hessian.information + 1e-300)
        self._measure()
        return float(direction @ ascent) / 2

    def _measure(self) -> None:
        rows = self.rows
        score, information = self.family(self.t + rows.offset, rows.weights)
        score, information = rows.weights * score, rows.weights * information
        # Pearson's dispersion, as a ratio of sums so that no row of tiny weight can decide it.
        left = max(1 - self.freedom.sum() / rows.counts.sum(), 0.05)
        observed = float(score @ (score / rows.counts) / information.sum() / left)
        self.dispersion = max(observed, 1e-10 * information.sum() / rows.counts.sum())
        self.score, self.information = score / self.dispersion, information / self.dispersion

    def _better_weights(self) -> tuple[dict[Term, float], float]:
        """Each part's best weight given the others, and what all would gain."""
        weights, total = {}, 0.0
        for (term, weight), own in zip(self.weights.items(), self.design.coordinates, strict=True):
            freedom = self.freedom[own]
            values = gains(self._aim[own] / (1 - freedom), freedom / (1 - freedom), _FACTORS)
            factor, best = peak(_FACTORS, values)
            if best > 0 or factor * freedom.sum() > _NEGLIGIBLE:
                weights[term] = weight * factor
            total += max(best, 0) - values[len(values) // 2]
        return weights, total

    def covariance(self) -> Covariance:
        """The posterior covariance of the function's coordinates."""
        return Hessian(locally(WeightedRows(self.design, self.information)), _DENSE).covariance

    def left_out(self) -> Array:
        """About the t that each row would have if it had taken no part in the last step."""
        variances = self.design.variances(self._per_information)
        leverages = np.minimum(variances * self.information / self.rows.counts, 0.9)
        return self.t - self.score / self.rows.counts * variances / (1 - leverages)
