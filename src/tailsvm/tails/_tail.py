"""The tail of a whole distribution: one fit to the standardised excesses, and how it varies."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._pareto import excess_quantile, hazard
from tailsvm.tails._region import displaced, matrix_root
from tailsvm.tails._result import GPDFit, estimate_of
from tailsvm.tails._survival import censored_rows, product_limit
from tailsvm.tails._trend import TailTrend

# Errors are normal, and so intervals exist, only above −1/2.
LEAST_SHAPE = -0.45
# A tail is given an end only if its shape is this many standard errors below 0: a test at 1%.
_END_EVIDENCE = float(ndtri(0.99))
# A higher threshold must leave this many rows, which fix the shape to within about 0.13.
_FEWEST_LEFT = 100
# Kolmogorov's distance times √n that a fitted, true tail passes about once in a hundred.
_MISFIT = 1.1
# With a larger share censored, a higher threshold would lie above most limits.
_MOST_CENSORED = 0.2


@dataclass(frozen=True, eq=False)
class Tail:
    """`shape` and `scale` predict. `gpd` is the plain fit, from which errors are drawn."""

    gpd: GPDFit
    shape: float
    scale: float
    trend: TailTrend | None = None

    def parameters(self, covariates: Array) -> tuple[Array | float, Array | float]:
        """Return the shape and the standardised scale, as numbers or as columns."""
        if self.trend is None:
            return self.shape, self.scale
        by_shape, by_scale = self.trend.changes(covariates)[..., None]
        least = max(min(self.shape, 0), self.gpd.min_shape)
        return np.maximum(self.shape + by_shape, least), self.scale * np.exp(by_scale)

    def redrawn(self, deviates: Array) -> "Tail":
        """Return the tail that four standard normal deviates stand for."""
        shape, scale = displaced(estimate_of(self.gpd), deviates[:2])
        trend = self.trend
        if trend is not None:
            errors = matrix_root(trend.covariance) @ deviates[2:]
            trend = replace(trend, slopes=trend.slopes + errors)
        return Tail(self.gpd, max(float(shape), self.gpd.min_shape), float(scale), trend)


@dataclass(frozen=True)
class TailSettings:
    """A tail may end only beyond the standardised excess `reach`."""

    method: str
    min_shape: float
    reach: float = 0.0


def is_too_low(excesses: Response) -> bool:
    """Whether a threshold should rise: its excesses are not Pareto, and half would be enough."""
    exact = excesses.take(~censored_rows(excesses))
    if exact.count < 2 * _FEWEST_LEFT or len(np.unique(exact.y)) < _FEWEST_LEFT:
        return False
    # The robust fit, or a few wild rows would raise the threshold and so gain weight.
    gpd, observed = fit_tail(excesses, 0.0, "robust")[0], product_limit(excesses)
    fitted = np.exp(-hazard(observed.values, gpd.shape, gpd.scale))
    distance = np.abs(fitted - observed.survival).max() * math.sqrt(exact.count)
    return bool(distance > _MISFIT and excesses.p @ censored_rows(excesses) < _MOST_CENSORED)


def fit_shared_tail(excesses: Response, settings: TailSettings) -> tuple[Tail, list[str]]:
    """Fit one tail, which ends only on clear evidence."""
    gpd, doubts = fit_tail(excesses, 0.0, settings.method, max(settings.min_shape, LEAST_SHAPE))
    doubts = [doubt for doubt in doubts if "count as impossible" not in doubt]
    is_clear = gpd.shape + _END_EVIDENCE * gpd.shape_se < 0
    if gpd.shape >= 0 or (is_clear and gpd.endpoint > max(settings.reach, gpd.excesses.max())):
        return Tail(gpd, gpd.shape, gpd.scale), doubts
    # The exponential tail keeps the excess of hazard 2, where the data hold a fit most firmly.
    return Tail(gpd, 0.0, float(excess_quantile(np.array(2.0), gpd.shape, gpd.scale)) / 2), doubts


def without_trend(excesses: Response, tail: Tail, covariates: Array) -> Response:
    """Return the excesses that have the same hazards in the middle of the trend."""
    shape, scale = (np.ravel(each) for each in tail.parameters(covariates))

    def moved(values: Array) -> Array:
        found = excess_quantile(hazard(values, shape, scale), tail.shape, tail.scale)
        return np.minimum(found, 1e300)

    entries = None if excesses.truncated_at is None else moved(excesses.truncated_at)
    return replace(excesses, y=moved(excesses.y), truncated_at=entries)
