"""A fitted conditional distribution as one value, and the versions of it that the data allow.

A claim is one of some fixed amounts, a large claim or an ordinary one. The kinds are decided in
that order, each by its own `Chance` of going on to the next. Every kind ends at the row's maximum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from tailsvm._preparation.encoder import Encoder
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm.tails._body import Body
from tailsvm.tails._curve import Chance, beside, skewed
from tailsvm.tails._format_2 import Splice
from tailsvm.tails._location_scale import LEVELS
from tailsvm.tails._mixture import Mixture
from tailsvm.tails._residuals import Residuals
from tailsvm.tails._rows import LARGEST, RowParameters

_BLOCK_ROWS = 2**16  # Predicted at once, so that memory does not grow with the curves' terms.
_SURE = 50.0  # Log odds. Ten such chances in turn leave a product above 0.
_SEEDS = 5  # That one component's draws take.


@dataclass(frozen=True, eq=False)
class Component:
    """One kind of claim. Without features there is no `body`, and every row is alike."""

    body: Body | None
    residuals: Residuals | Splice

    def parameters(self, X: Array, curves: Array, resources: Resources) -> RowParameters:
        if self.body is None:
            return RowParameters.plain(len(X))
        return self.body.parameters(X, curves, resources)

    def draws(
        self, X: Array, at: RowParameters, count: int, seed: int, resources: Resources
    ) -> Callable[[int], tuple[Self, RowParameters]]:
        drawn = self.body.draws(X, at, count, seed, resources) if self.body else lambda _: at
        residuals = self.residuals.draws(count, np.random.default_rng(seed + 3))
        return lambda k: (replace(self, residuals=residuals[k]), drawn(k))


@dataclass(frozen=True)
class Maximum:
    """The maximum that all training rows shared, or None if it varied.

    Then its logarithm is one more feature, and amounts are shares of it if it `is_unit`.
    """

    common: float | None = np.inf
    is_unit: bool = False

    def features(self, X: Array, maxima: Array) -> Array:
        if self.common is not None:
            return X
        return beside(X, np.where(maxima < np.inf, np.log(maxima), np.nan))


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows with their maxima, each component's parameters, and each chance's log odds."""

    X: Array
    maxima: Array
    parameters: tuple[RowParameters, ...]
    log_odds: Array

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Array | slice) -> Self:
        parameters = tuple(each.take(rows) for each in self.parameters)
        return type(self)(self.X[rows], self.maxima[rows], parameters, self.log_odds[rows])


@dataclass(frozen=True, eq=False)
class DistributionModel:
    """`components` are the ordinary claims and any large ones, both measured from `origin`.

    There is a chance for each of the `amounts`, and a last one for large claims. Those and their
    chance see the ordinary centre as one more column. `largest` is the largest claim in training.
    """

    encoder: Encoder
    origin: float
    amounts: Array
    chances: tuple[Chance, ...]
    components: tuple[Component, ...]
    maximum: Maximum
    largest: float | None

    @property
    def shift(self) -> float:
        """What the quantile estimator's y is above the ordinary claims'."""
        return 0.0 if self.maximum.is_unit else self.origin

    @property
    def is_format_2(self) -> bool:
        """Such a model keeps the intervals that it had when it was saved."""
        return isinstance(self.components[0].residuals, Splice)

    def checked(self) -> Self:
        """Predict one row, so that arrays which do not fit together fail now and not later."""
        X, curves = np.zeros((1, len(self.encoder.columns))), np.zeros((1, len(LEVELS)))
        self.at(self.rows(X, np.ones(1), curves, Resources(1))).means()
        return self

    def rows(self, X: Array, maxima: Array, curves: Array, resources: Resources) -> Rows:
        """Predict for encoded rows, at which the quantile estimator gives the `curves`."""
        X, curves = self.maximum.features(X, maxima), curves - self.shift

        def of_block(rows: slice) -> Array:
            first = self.components[0].parameters(X[rows], curves[rows], resources)
            wider = beside(X[rows], first.centre)
            others = [
                each.parameters(wider, curves[rows], resources) for each in self.components[1:]
            ]
            seen = zip(self.chances, self._features(X[rows], wider), strict=True)
            log_odds = self._summed([chance.log_odds(own, resources) for chance, own in seen])
            return np.array(
                [*(x for each in (first, *others) for x in vars(each).values()), *log_odds]
            )

        found = np.hstack(resources.map(of_block, slices(len(X), _BLOCK_ROWS)))
        count = 4 * len(self.components)
        parameters = tuple(RowParameters(*each) for each in found[:count].reshape(-1, 4, len(X)))
        return Rows(X.copy(), maxima, parameters, found[count:].T)

    def at(self, rows: Rows) -> Mixture:
        """Return the rows' distributions."""
        maxima = rows.maxima[:, None]
        unit = maxima if self.maximum.is_unit else None
        pairs = zip(self.components[::-1], rows.parameters[::-1], strict=True)
        parts = [each.residuals.at(own).in_units(self.origin, unit) for each, own in pairs]
        return Mixture(self.amounts, parts, self._shares(rows), maxima)

    def sizes(self, rows: Rows) -> Array:
        """Return a rough measure of each row's claims, from well into their tails."""
        pairs = zip(self.components[::-1], rows.parameters[::-1], strict=True)
        unit = rows.maxima[:, None] if self.maximum.is_unit else 1.0
        parts = [own.values(np.array([2.0]), each.residuals.target) * unit for each, own in pairs]
        amounts = np.hstack([np.tile(self.amounts - self.origin, (len(rows), 1)), *parts])
        return np.sum(self._shares(rows) * np.minimum(amounts, rows.maxima[:, None]), axis=1)

    def draws(
        self, rows: Rows, count: int, seed: int, resources: Resources
    ) -> Callable[[int], tuple[Self, Rows]]:
        """Return the function from a draw's number to the model and the rows under its errors."""
        wider = beside(rows.X, rows.parameters[0].centre)
        of_kinds = [
            each.draws(wider if j else rows.X, own, count, seed + _SEEDS * j, resources)
            for j, (each, own) in enumerate(zip(self.components, rows.parameters, strict=True))
        ]
        of_odds = [
            chance.errors(X, count, seed + 2 + _SEEDS * j, resources)
            for j, (chance, X) in enumerate(
                zip(self.chances, self._features(rows.X, wider), strict=True)
            )
        ]

        def drawn(k: int) -> tuple[Self, Rows]:
            components, parameters = zip(*(each(k) for each in of_kinds), strict=True)
            log_odds = rows.log_odds.copy()
            for j, errors in enumerate(self._summed([each(k) for each in of_odds])):
                log_odds[:, j] += errors if self.is_format_2 else skewed(log_odds[:, j], errors)
            model = replace(self, components=components, largest=None)
            return model, replace(rows, parameters=parameters, log_odds=log_odds)

        return drawn

    def _summed(self, by_chance: list[Array]) -> list[Array]:
        found: list[Array] = []
        for chance, own in zip(self.chances, by_chance, strict=True):
            found.append(own + chance.follows * found[-1] if chance.follows else own)
        return found

    def _features(self, X: Array, wider: Array) -> list[Array]:
        return [X] * len(self.amounts) + [wider] * (len(self.components) - 1)

    def _shares(self, rows: Rows) -> Array:
        """Return a column for each kind: the amounts, any large claims, and the ordinary ones."""
        shares, odds = (
            np.ones((len(rows), len(self.chances) + 1)),
            rows.log_odds.clip(-_SURE, _SURE),
        )
        if len(self.amounts) and self.amounts[-1] >= LARGEST:
            odds[rows.maxima == np.inf, len(self.amounts) - 1] = np.inf
        np.cumprod(expit(odds), axis=1, out=shares[:, 1:])
        shares[:, :-1] *= expit(-odds)
        return shares
