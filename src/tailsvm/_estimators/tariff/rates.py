"""The way from a row's amount and exposure to the rate and the weight that the solver fits."""

from dataclasses import dataclass, replace

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.families import Binomial, Family, LogLink
from tailsvm._estimators.tariff.cells import exposure_of, group_ids
from tailsvm._estimators.tariff.large_claims import Excess, LargeClaims
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources


def family_of(power: float | None, y: Array) -> Family:
    return Binomial(y) if power is None else LogLink(y, power)


def moments(power: float | None, rows: Rows, t: Array) -> tuple[Array, Array]:
    """The scores and the information of the solver's rows, at the function's values t."""
    offset = 0.0 if rows.response.offset is None else rows.response.offset
    score, information = family_of(power, rows.y)(t + offset, rows.weights)
    return rows.weights * score, rows.weights * information


@dataclass(frozen=True, eq=False)
class Credibility:
    """A policyholder's rows count with one less the credibility of its own experience.

    That is 1 / (1 + `ratio` · H), with its information H under the `pilot` function, and the
    heterogeneity over the dispersion. Without labels, rows that agree in the `key` columns are one.
    """

    pilot: AdditiveFunction
    ratio: float
    key: tuple[int, ...]
    power: float | None

    def by_group(
        self, rows: Rows, resources: Resources, ids: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """The groups' identifiers and information, and each row's place among them.

        The rows' own `ids` are found unless they are given.
        """
        own = group_ids(rows, self.key) if ids is None else ids
        ids, places = np.unique(own, return_inverse=True)
        information = moments(self.power, rows, self.pilot(rows.X, resources))[1]
        return ids, np.bincount(places, information), places

    def weighted(self, rows: Rows, information: Array) -> Rows:
        """The rows, given the `information` of each one's group."""
        weights = rows.weights / (1 + self.ratio * information)
        return replace(rows, response=replace(rows.response, weights=weights))


@dataclass(frozen=True, eq=False)
class Rates:
    """The solver's y is what the curves see of y, per exposure. Its weight is the exposure.

    Amounts are counted in `amount` and exposures in `exposure`, so that no unit matters.
    """

    cap: float | None
    amount: float
    exposure: float
    excess: Excess | LargeClaims | None = None
    credibility: Credibility | None = None

    @property
    def unit(self) -> float:
        """The rate that the solver calls 1."""
        return self.amount / self.exposure

    def seen(self, rows: Rows) -> Array:
        """The amounts up to the `cap`, or with their `excess` shrunk."""
        if self.excess is not None:
            return self.excess(rows)
        return rows.y if self.cap is None else np.minimum(rows.y, self.cap)

    def __call__(self, rows: Rows, seen: Array | None = None) -> Rows:
        """The rows before their `credibility`."""
        exposure = exposure_of(rows) / self.exposure
        y = (self.seen(rows) if seen is None else seen) / self.amount / exposure
        response = replace(rows.response, y=y, weights=rows.weights * exposure, exposure=exposure)
        return Rows(rows.X, response, rows.origin)
