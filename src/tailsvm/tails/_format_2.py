"""The residuals of a distribution from a file of format 2: quantiles, then one Pareto tail.

Above the threshold t the excess is counted in the distance from t to the value one `step` higher.
Such a model predicts and draws its errors as it did when it was saved. Nothing fits one now.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._curve import normal_scores
from tailsvm.tails._region import displaced, matrix_root
from tailsvm.tails._result import GPDFit, estimate_of
from tailsvm.tails._rows import RowParameters

# The format's errors are these multiples of the stored ones. The third is the lower slope's.
CURVE_ERRORS, _TAIL_ERRORS, _SLOPE_ERROR = 1.3, 1.15, 0.25


@dataclass(frozen=True, eq=False)
class ResidualQuantiles:
    """`knots` are the quantiles at the logits `odds`, and the last is exceeded with `rate`.

    `variances` are those of the cumulative hazard at the knots. Before `first`, knots extrapolate.
    """

    odds: Array
    knots: Array
    variances: Array
    first: int
    rate: float
    step: float

    def redrawn(self, rng: np.random.Generator) -> Self:
        hazards = -log_expit(-self.odds[self.first :])
        rises = np.diff(hazards, prepend=0)
        spreads = np.maximum(np.diff(self.variances[self.first :], prepend=0) / rises**2, 1e-12)
        drawn = np.cumsum(rises * np.maximum(rng.gamma(1 / spreads, spreads), 1e-6))
        odds = drawn + np.log(-np.expm1(-drawn))
        slope = math.exp(_SLOPE_ERROR * rng.standard_normal())
        lower = odds[0] + slope * (self.odds[: self.first] - self.odds[self.first])
        rate = self.rate * math.exp(hazards[-1] - drawn[-1])
        return replace(self, odds=np.append(lower, odds), rate=rate)


@dataclass(frozen=True, eq=False)
class TailTrend:
    """The shape and the log scale change by ±`slopes` at the `bounds` of one covariate.

    That is a row's log width above the centre if `index` is 0, and its centre if it is 1.
    """

    index: int
    bounds: Array
    slopes: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Tail:
    """`shape` and `scale` predict. `gpd` is the plain fit, from which errors are drawn."""

    gpd: GPDFit
    shape: float
    scale: float
    trend: TailTrend | None

    def at(self, rows: RowParameters) -> tuple[Array | float, Array | float]:
        if (trend := self.trend) is None:
            return self.shape, self.scale
        place = np.interp([np.log(rows.upper), rows.centre][trend.index], trend.bounds, [-1, 1])
        by_shape, by_scale = np.multiply.outer(trend.slopes, place)[..., None]
        least = max(min(self.shape, 0), self.gpd.min_shape)
        return np.maximum(self.shape + by_shape, least), self.scale * np.exp(by_scale)

    def redrawn(self, deviates: Array) -> "Tail":
        (shape, scale), trend = displaced(estimate_of(self.gpd), deviates[:2]), self.trend
        if trend is not None:
            errors = matrix_root(trend.covariance) @ deviates[2:]
            trend = replace(trend, slopes=trend.slopes + errors)
        return Tail(self.gpd, max(float(shape), self.gpd.min_shape), float(scale), trend)


@dataclass(frozen=True, eq=False)
class Splice:
    """It has the methods of `Residuals`."""

    target: TargetScaling
    residuals: ResidualQuantiles
    tail: Tail
    least: float | None

    def at(self, parameters: RowParameters) -> Conditional:
        body, rows = self.residuals, replace(parameters, outer=parameters.upper)
        values = rows.values(np.append(body.knots, body.knots[-1] + body.step), self.target)
        curves, threshold = values[:, :-1], values[:, -2:-1]
        unit = np.maximum(values[:, -1:] - threshold, np.spacing(np.abs(threshold)))
        if self.least is not None:
            curves = np.maximum(curves, self.least * expit(body.odds))
        shape, scale = self.tail.at(rows)
        return Conditional(body.odds, curves, body.rate, shape, scale * unit)

    def draws(self, count: int, rng: np.random.Generator) -> list[Self]:
        deviates = _TAIL_ERRORS * np.column_stack([normal_scores(count, rng) for _ in range(4)])
        return [
            replace(self, residuals=self.residuals.redrawn(rng), tail=self.tail.redrawn(each))
            for each in deviates
        ]
