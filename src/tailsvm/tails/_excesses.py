"""Standardise the excesses over a threshold curve, and fit their tail.

A quantile curve passes through some rows. Their residuals are rounding noise, which would give the
likelihood a false peak, so they are no excesses. Nor do they lower the exceedance rate, since a
new row never falls on the curve, unless many rows are tied there.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tailsvm._errors import InputError
from tailsvm._preparation import statistics
from tailsvm.tails._distribution import Floats
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._result import GPDFit
from tailsvm.tails._sample import FEWEST_EXCEEDANCES, Sample

# In scales. A default solve leaves rows on the curve well within this.
_ON_CURVE = 2e-3
# In spreads of y: curves that are closer than this differ only by the solver's tolerance.
_SAME_CURVE = 1e-4


def scale_floor(distances: Floats, sample: Sample) -> float:
    """Return a tenth of the median distance between the threshold curve and the median curve.

    Where the two mostly coincide, as when nearly all claims are 0, y's spread sets the scale.
    """
    typical = statistics.median(distances, sample.weights)
    spread = statistics.response_spread(sample.values, sample.weights)
    return typical / 10 if typical > _SAME_CURVE * spread else spread


def fit_standard_tail(
    sample: Sample, threshold: Floats, scale: Floats, level: float
) -> tuple[GPDFit, list[str]]:
    """Return the tail of (y − threshold) / scale above 0, and every reason to doubt it."""
    with np.errstate(over="ignore"):
        residuals = np.clip((sample.values - threshold) / scale, -1e308, 1e308)
    residuals[np.abs(residuals) <= _ON_CURVE] = 0
    standard = replace(sample, values=residuals)
    _check_count(standard, level)
    fit, doubts = fit_tail(standard, 0.0)

    rate = min(1 - level, fit.exceedance_rate + _untied_share(sample, residuals))
    if rate < (1 - level) / 2:
        doubts.append(
            f"So many rows are tied on the {level:g} curve that only a share of {rate:.3g} lies "
            f"above it. Every row gets that rate; set threshold_quantile above {1 - rate:.3g} to "
            "let it vary with X."
        )
    growth = math.sqrt(rate * (1 - rate) / (fit.exceedance_rate * (1 - fit.exceedance_rate)))
    error = growth * fit.exceedance_rate_se
    return replace(fit, exceedance_rate=rate, exceedance_rate_se=error), doubts


def _check_count(standard: Sample, level: float) -> None:
    tail = standard.above(0)
    count = tail.counts.sum()
    if count < FEWEST_EXCEEDANCES <= len(tail.values):
        raise InputError(
            f"As repeats, the weights above the {level:g} curve count {count:g} exceedances, and "
            f"a tail needs {FEWEST_EXCEEDANCES}. If they are not counts, set "
            "weight_kind='sampling'."
        )
    if count < FEWEST_EXCEEDANCES:
        raise InputError(
            f"The {level:g} curve leaves {count:g} exceedances among {standard.counts.sum():g} "
            f"observations, and a tail needs at least {FEWEST_EXCEEDANCES}. Lower "
            "threshold_quantile, or give more rows or a smoother estimator."
        )


def _untied_share(sample: Sample, residuals: Floats) -> float:
    """Return the share of weight on the curve, where no y counts for more than any above it."""

    def by_value(rows: NDArray[np.bool_]) -> Floats:
        which = np.unique(sample.values[rows], return_inverse=True)[1]
        return np.bincount(which, sample.weights[rows]).astype(float)

    on_curve = np.minimum(by_value(residuals == 0), by_value(residuals > 0).max())
    return float(on_curve.sum() / sample.weights.sum())
