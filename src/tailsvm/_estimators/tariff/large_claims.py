"""Large claims: the excess over a threshold is replaced by its expectation.

A few large amounts hold most of the noise in costs. So a robust fit to the claims' sizes gives each
risk a threshold, which moves with its expected size and its exposure. The ratio r(x) of the excess
to the ordinary amounts then gets terms of its own, which are 0 without evidence. The tariff is
fitted to ordinary · (1 + r(x)), which has the mean of y and the noise of the ordinary amounts.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.evidence import CountedRows, Grids
from tailsvm._additive.families import Location, LogLink
from tailsvm._additive.learning import select
from tailsvm._additive.noise import Dispersion
from tailsvm._additive.posterior import Posterior
from tailsvm._estimators.tariff.cells import by_row, exposure_of, first_rows
from tailsvm._preparation import statistics
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources

_LARGE, _LEAST_LARGE = 0.05, 10  # Of the claims. Ten, so that five wild ones do not set the limit.
_HUGE, _WILD = 0.1, 5  # Of the large claims: they count for the level, but show no pattern.
FEWEST_CLAIMS = 100  # With fewer, the excess cannot show whether it has a pattern.
_WORTHWHILE = 0.7  # Amounts are fitted as they are unless the noise's variance falls to this.


@dataclass(frozen=True, eq=False)
class Claims:
    """Risks with a claim: their X with the exposure as a last column, and their whole amounts.

    A risk is a cell, however it is cut into rows, or else a row with its repeats as `weights`.
    """

    X: Array
    amounts: Array
    weights: Array

    @classmethod
    def of(cls, rows: Rows, is_by_cell: bool) -> tuple["Claims", Array, float]:
        """Also each row's place among them, or −1, and the number of all risks."""
        firsts, amounts, exposure, weights = (
            np.arange(len(rows.y)),
            rows.y,
            exposure_of(rows),
            rows.weights,
        )
        if is_by_cell:
            firsts = first_rows(rows.X)
            amounts, exposure = (np.add.reduceat(weights * v, firsts) for v in (amounts, exposure))
            weights = np.ones(len(firsts))
        kept = np.flatnonzero(amounts)
        places = by_row(np.cumsum(amounts > 0) * (amounts > 0) - 1, firsts, len(rows.y))
        X = np.column_stack([rows.X[firsts[kept]], exposure[kept]])
        return cls(X, amounts[kept], weights[kept]), places, float(weights.sum())

    def take(self, rows: Array) -> "Claims":
        return Claims(self.X[rows], self.amounts[rows], self.weights[rows])


@dataclass(frozen=True)
class Excess:
    """What a risk's y has beyond `rate` · exposure + `threshold` counts with a given `weight`."""

    threshold: float
    weight: float
    rate: float
    is_by_cell: bool

    @classmethod
    def of(cls, claims: Claims, weight: float, rate: float, is_by_cell: bool) -> "Excess | None":
        threshold = _large(claims.amounts - rate * claims.X[:, -1], claims.weights)
        return cls(threshold, weight, rate, is_by_cell) if threshold > 0 else None

    def __call__(self, rows: Rows) -> Array:
        claims, places, _ = Claims.of(rows, self.is_by_cell)
        kept = np.minimum((self.rate * claims.X[:, -1] + self.threshold) / claims.amounts, 1)
        return rows.y * np.append(kept + self.weight * (1 - kept), 1)[places]


@dataclass(frozen=True, eq=False)
class LargeClaims:
    """`log_threshold` and `log_ratio`, which is ln r, are functions of `Claims.X`.

    If it `is_per_exposure`, the threshold is one for each unit: a cap for each claim. `posterior`
    is that of ln r in the columns of X. `threshold` is the median claim's, `share` that of the
    total which lies above the thresholds, and `weight` the credibility of the excess's own pattern.
    """

    log_threshold: AdditiveFunction
    log_ratio: AdditiveFunction
    posterior: Posterior
    is_by_cell: bool
    is_per_exposure: bool
    scale: float  # Makes the total that of the ordinary amounts.
    threshold: float
    share: float
    weight: float

    def __call__(self, rows: Rows) -> Array:
        claims, places, _ = Claims.of(rows, self.is_by_cell)
        limits = np.exp(self.log_threshold(claims.X)) * claims.X[:, -1] ** self.is_per_exposure
        factors = np.minimum(limits / claims.amounts, 1) * (1 + np.exp(self.log_ratio(claims.X)))
        return rows.y * np.append(self.scale * factors, 1)[places]

    def shares(self, X: Array, columns: list[int]) -> Array:
        """The excess's share in the price of encoded rows, of which these `columns` are known."""
        return expit(self.log_ratio.within(columns)(X))


def learn_large_claims(
    claims: Claims,
    n_risks: float | None,
    levels: tuple[int, ...],
    kinds: tuple[bool, bool],
    resources: Resources,
) -> LargeClaims | None:
    """None if there is no excess. Given the number of all risks, also if it adds little noise.

    `kinds` are `is_by_cell` and `is_per_exposure`.
    """
    X, weights, units = claims.X, claims.weights, claims.X[:, -1] ** kinds[1]
    grids = Grids(CountedRows(X, (*levels, 0), weights, weights), resources)
    typical = statistics.median(claims.amounts / units, weights)
    logs = np.log(claims.amounts / units / typical).round(12)  # Ties stay ties in any unit.
    spread = float(np.sqrt(np.cov(logs, aweights=weights, ddof=0))) or 1.0
    size = select(grids, Location(logs / spread)).function
    size = replace(size, coef=spread * size.coef, intercept=spread * size.intercept)
    log_threshold = replace(
        size,
        intercept=size.intercept + _large((logs - size(X)).round(9), weights) + math.log(typical),
    )
    thresholds = np.exp(log_threshold(X))
    relative = claims.amounts / units / thresholds
    ordinary, excess = np.minimum(relative, 1), np.maximum(relative - 1, 0) * (relative > 1 + 1e-6)
    if not excess.any():
        return None
    if n_risks and _noise(ordinary, weights, n_risks) > _WORTHWHILE * _noise(
        relative, weights, n_risks
    ):
        return None
    largest = np.unique(excess[excess > 0])[::-1]
    wild, huge = (
        largest[min(k, len(largest) // 2)] for k in (_WILD, max(_WILD, int(_HUGE * len(largest))))
    )
    grids = Grids(replace(grids.rows, weights=weights * ordinary), resources)
    family = LogLink(np.minimum(excess, huge) / ordinary, 1.0)
    flat = np.average(family.y, weights=grids.rows.weights)
    # These weights depend on y, so the dispersion is given: Pearson's, as a plain ratio of sums.
    dispersion = weights @ (ordinary * (family.y - flat)) ** 2 / (flat * weights @ ordinary)
    fit = select(grids, family, Dispersion(float(dispersion)))
    money = weights * thresholds * units
    level = money @ np.minimum(excess, wild) / (money @ (ordinary * np.exp(fit.t)))
    log_ratio = replace(fit.function, intercept=fit.function.intercept + math.log(level))
    below = float(money @ ordinary)
    terms = zip(fit.weights, fit.design.coordinates, strict=True)
    credibilities = [fit.edf[own].max() for term, own in terms if term[0][0] < len(levels)]
    return LargeClaims(
        log_threshold,
        log_ratio,
        fit.posterior().within(range(len(levels))),
        *kinds,
        scale=below / float(money @ (ordinary * (1 + level * np.exp(fit.t)))),
        threshold=statistics.median(thresholds, weights),
        share=1 - below / float(money @ relative),
        weight=float(max(credibilities, default=0.0)),
    )


def _large(amounts: Array, weights: Array) -> float:
    """The amount that one claim in twenty exceeds, or ten claims, but never most of them."""
    share = min(max(_LARGE, _LEAST_LARGE / len(np.unique(amounts))), 0.5)
    return float(statistics.quantiles(amounts, weights, [1 - share])[0])


def _noise(amounts: Array, weights: Array, n_risks: float) -> float:
    """The squared coefficient of variation over all risks, of which the others have 0."""
    return float(n_risks * (weights @ amounts**2) / (weights @ amounts) ** 2 - 1)
