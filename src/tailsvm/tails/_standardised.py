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
from tailsvm._preparation.response import Response
from tailsvm._robustness.results import Band
from tailsvm._runtime.arrays import Array
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES, above, counts
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._result import GPDFit
from tailsvm.tails._warnings import Doubt, of_limits, ruled_out

# In scales. A default solve leaves rows on the curve well within this.
_ON_CURVE = 2e-3
# In spreads of y: curves that are closer than this differ only by the solver's tolerance.
_SAME_CURVE = 1e-4


def scale_floor(distances: Array, sample: Response) -> float:
    """Return a tenth of the median distance between the threshold curve and the median curve.

    Where the two mostly coincide, as when nearly all claims are 0, y's spread sets the scale.
    """
    typical = statistics.median(distances, sample.weights)
    spread = statistics.response_spread(sample.y, sample.weights)
    return typical / 10 if typical > _SAME_CURVE * spread else spread


def fit_standard_tail(
    sample: Response, threshold: Array, scale: Array, level: float, min_shape: float
) -> tuple[GPDFit, list[Doubt]]:
    """Return the tail of (y − threshold) / scale above 0, and every reason to doubt it."""
    with np.errstate(over="ignore"):
        residuals = np.clip((sample.y - threshold) / scale, -1e308, 1e308)
    residuals[np.abs(residuals) <= _ON_CURVE] = 0
    standard = replace(sample, y=residuals, censored=np.zeros(len(sample), bool))
    _check_count(standard, level)
    fit, doubts = fit_tail(standard, 0.0, min_shape=min_shape)
    doubts += of_limits(sample.take(residuals > 0))
    doubts += _of_endpoints(fit, threshold, scale, sample.y)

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


def with_curve_errors(
    threshold: Array, scale: Array, middle: Array, ends: Array, bands: list[Band], level: float
) -> tuple[Array, Array]:
    """Return the interval of t + s·z, from the `ends` of z and the bands of the median and of t.

    With s = t − median, that figure is (1 + z) t − z · median. On each side the distances to the
    three intervals' ends add as errors do (Zou and Donner's recovered variances).
    """
    correlation = math.sqrt((1 - level) / level)  # Of a sample's median with its quantile.
    if np.isinf(middle).any():
        middle = ends[0]
    found = []
    for side, sign in enumerate((-1, 1)):
        by_median = middle * np.abs(bands[0][1 - side] - bands[0].prediction)[:, None]
        by_top = (1 + middle) * np.abs(bands[1][side] - bands[1].prediction)[:, None]
        curves = by_median**2 + by_top**2 - 2 * correlation * by_median * by_top
        reach = np.hypot(np.sqrt(curves), scale * (ends[side] - middle))
        found.append(threshold + scale * middle + sign * reach)
    return np.maximum(found[0], np.minimum(bands[1][0][:, None], threshold)), found[1]


def _of_endpoints(fit: GPDFit, threshold: Array, scale: Array, y: Array) -> list[Doubt]:
    """Doubt an end that rules out the largest y for rows much like its own.

    Those are the rows whose threshold is above that row's median.
    """
    top = int(y.argmax())
    is_alike = threshold >= threshold[top] - scale[top]
    end = (threshold + scale * fit.endpoint)[is_alike].min()
    return [ruled_out(fit.shape, f"at {end:g} for some rows", y[top])] if end < y[top] else []


def _check_count(standard: Response, level: float) -> None:
    tail = above(standard, 0)
    count = counts(tail).sum()
    if count < FEWEST_EXCEEDANCES <= len(tail):
        raise InputError(
            f"As repeats, the weights above the {level:g} curve count {count:g} exceedances, and "
            f"a tail needs {FEWEST_EXCEEDANCES}. If they are not counts, set "
            "weight_kind='sampling'."
        )
    if count < FEWEST_EXCEEDANCES:
        raise InputError(
            f"The {level:g} curve leaves {count:g} exceedances among {counts(standard).sum():g} "
            f"observations, and a tail needs at least {FEWEST_EXCEEDANCES}. Lower "
            "threshold_quantile, or give more rows or a smoother estimator."
        )


def _untied_share(sample: Response, residuals: Array) -> float:
    """Return the share of weight on the curve, where no y counts for more than any above it."""

    def by_value(rows: NDArray[np.bool_]) -> Array:
        which = np.unique(sample.y[rows], return_inverse=True)[1]
        return np.bincount(which, sample.weights[rows]).astype(float)

    on_curve = np.minimum(by_value(residuals == 0), by_value(residuals > 0).max())
    return float(on_curve.sum() / sample.weights.sum())
