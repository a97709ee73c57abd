"""The tail of a whole distribution: one fit to the standardised excesses, and how it varies."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._pareto import excess_quantile
from tailsvm.tails._region import displaced, matrix_root
from tailsvm.tails._result import GPDFit, estimate_of
from tailsvm.tails._trend import TailTrend
from tailsvm.tails._warnings import Doubt

# Errors are normal, and so intervals exist, only above −1/2.
LEAST_SHAPE = -0.45
# A tail is given an end only if its shape is this many standard errors below 0: a test at 1%.
_END_EVIDENCE = float(ndtri(0.99))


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


def fit_shared_tail(excesses: Response, settings: TailSettings) -> tuple[Tail, list[Doubt]]:
    """Fit one tail, which ends only on clear evidence."""
    gpd, doubts = fit_tail(excesses, 0.0, settings.method, max(settings.min_shape, LEAST_SHAPE))
    doubts = [doubt for doubt in doubts if getattr(doubt, "parameter", "") != "min_shape"]
    is_clear = gpd.shape + _END_EVIDENCE * gpd.shape_se < 0
    if gpd.shape >= 0 or (is_clear and gpd.endpoint > max(settings.reach, gpd.excesses.max())):
        return Tail(gpd, gpd.shape, gpd.scale), doubts
    # The exponential tail keeps the excess of hazard 2, where the data hold a fit most firmly.
    return Tail(gpd, 0.0, float(excess_quantile(np.array(2.0), gpd.shape, gpd.scale)) / 2), doubts
