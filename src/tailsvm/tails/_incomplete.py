"""Estimating equations for a robust centre and scale from censored and truncated rows.

A complete row has the score ψ(r) − E ψ, for its residual r. A censored one has E(ψ | R > r) in the
place of ψ(r), and one that is truncated at e has E(ψ | R > e) in that of E ψ. The expectations are
under the residuals' product-limit estimate. A row's information is the slope of its expected score,
so rows that a deductible leaves no view of the body tell nothing of the centre.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tailsvm._additive.families import quantile
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm.tails._survival import censored_rows, product_limit, truncation_points

_ROWS = 10_000  # From which the residuals' distribution is estimated at each step.
_CORNER = 0.15  # The share of rows beyond each corner of Huber's ψ, as in `families.Location`.
LARGEST_SIZE = 0.99  # The quantile at which residuals are capped, so that none decides the scale.
_STEP = 0.1  # For slopes, in the range of ψ or in the log scale: over many rows, but nearly linear.


def is_incomplete(sample: Response) -> bool:
    return bool(censored_rows(sample).any() or np.isfinite(truncation_points(sample)).any())


@dataclass(frozen=True, eq=False)
class IncompleteLocation:
    """The centre of the `sample`'s y, up to a constant."""

    sample: Response
    reach: ClassVar[float] = 1.0  # In spreads of y.

    def start(self, weights: Array) -> float:
        return quantile(self.sample.y, weights, 0.5)

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        rows = moved(self.sample, lambda values: values - t)
        low, high = (quantile(rows.y, weights, level) for level in (_CORNER, 1 - _CORNER))
        width = max(high - low, 1e-6)
        scores, slopes = _equations(
            rows, lambda r: r.clip(low, low + width), lambda r, step: r + step * width
        )
        return scores, slopes / width


@dataclass(frozen=True, eq=False)
class IncompleteScale:
    """The logarithm of the size of the `sample`'s y, which are residuals, up to a constant."""

    sample: Response
    reach: ClassVar[float] = 1.0

    def start(self, weights: Array) -> float:
        return math.log(quantile(np.abs(self.sample.y), weights, 0.5) or 1.0)

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        rows = moved(self.sample, lambda values: values * np.exp(-t))
        cap = quantile(np.abs(rows.y), weights, LARGEST_SIZE) or 1.0
        return _equations(
            rows, lambda r: np.minimum(np.abs(r) / cap, 1), lambda r, step: r * math.exp(step)
        )


def moved(sample: Response, change: Callable[[Array], Array]) -> Response:
    """Return the rows with a rising function of y and of their truncation points."""
    if sample.truncated_at is None:
        return replace(sample, y=change(sample.y))
    is_late = np.isfinite(sample.truncated_at)
    entries = change(np.where(is_late, sample.truncated_at, sample.y))
    return replace(sample, y=change(sample.y), truncated_at=np.where(is_late, entries, -np.inf))


def _equations(
    rows: Response, psi: Callable[[Array], Array], shifted: Callable[[Array, float], Array]
) -> tuple[Array, Array]:
    """Return the scores and their information, each weighted by slope over variance (Godambe)."""
    is_censored, entries = censored_rows(rows), truncation_points(rows)
    some = np.append(spread_rows(len(rows), _ROWS / len(rows)), is_censored.argmin())
    estimated = product_limit(rows.take(np.unique(some)))
    # What censoring leaves of the mass lies at the far end.
    support = np.append(estimated.values, max(rows.y.max(), estimated.values[-1]))
    masses = -np.diff(estimated.survival, prepend=1, append=0) + 1e-12 / len(support)
    points = np.concatenate([[-np.inf], entries, rows.y[is_censored]])

    def mean_beyond(values: Array, power: int = 1) -> Array:
        sums = np.cumsum((masses * psi(values) ** power)[::-1]) / np.cumsum(masses[::-1])
        return sums[::-1][np.searchsorted(values, points).clip(max=len(values) - 1)]

    means, late = mean_beyond(support), slice(1, 1 + len(rows))
    variances = np.maximum(mean_beyond(support, 2) - means**2, 0)
    slopes = mean_beyond(shifted(support, _STEP)) - mean_beyond(shifted(support, -_STEP))
    slopes = np.maximum(slopes / (2 * _STEP), 0)
    scores, information = psi(rows.y) - means[late], slopes[late].copy()
    scores[is_censored] = means[late.stop :] - means[late][is_censored]
    information[is_censored] = np.maximum(information[is_censored] - slopes[late.stop :], 0)
    worth = np.minimum(slopes[late] * variances[0] / (slopes[0] * variances[late] + 1e-300), 1)
    scores, information = worth * scores, worth * information + 1e-9 * slopes[0] + 1e-300
    # A constant changes nothing, as the residuals' distribution moves with it.
    return scores - information * (rows.p @ scores) / (rows.p @ information), information
