"""The likelihood of generalised Pareto excesses: its maximum over shapes ξ ≥ −1, and curvature.

On a ray θ = ξ/β, the best shape is the mean of ln(1 + θx), and the mean negative log-likelihood
there is ln β + ξ + 1 (Grimshaw's reduction). So the search has one dimension, and is global.
A ray is named by its tilt, ln(1 + θ max x), which has no units and may be any real number.
Below ξ = −1 the likelihood is unbounded; at ξ = −1 it is that of a uniform distribution.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from tailsvm.tails._distribution import Floats

# Below this tilt the endpoint is the largest excess to within rounding.
LOWEST_TILT = -36.0
_GRID_SIZE = 128
_SERIES_RADIUS = 0.1
_SERIES_TERMS = 10


@dataclass(frozen=True)
class Ray:
    """The most likely parameters on one ray, with the scale in units of the largest excess."""

    tilt: float
    shape: float
    log_scale: float

    @property
    def cost(self) -> float:
        """The mean negative log-likelihood."""
        return self.log_scale + self.shape + 1


BOUNDARY = Ray(LOWEST_TILT, shape=-1.0, log_scale=0.0)


class Likelihood:
    """The likelihood of positive excesses, each counted as often as its weight says."""

    def __init__(self, excesses: Floats, weights: Floats) -> None:
        self.count = float(weights.sum())
        self.largest = float(excesses.max())
        self._weights = weights
        self._shares = weights / self.count
        self._ratios = excesses / self.largest
        self._log_ratios = np.log(excesses) - math.log(self.largest)

    def ray(self, tilt: float) -> Ray:
        """Return the most likely parameters at a tilt; the shape may fall below −1."""
        # Every formula is continuous at the exponential distribution, but reads 0/0 there.
        tilt = tilt or 1e-100
        shape = self._mean(self._logs(tilt))
        log_theta = max(tilt, 0) + math.log(-math.expm1(-abs(tilt)))
        return Ray(tilt, shape, math.log(abs(shape)) - log_theta)

    def grid(self) -> Floats:
        """Return tilts that span every stationary point, closest together around zero."""
        # A stationary point has θ min x ≤ tilt, which no range of doubles allows past this.
        highest = 10 - self._log_ratios.min()
        return np.sinh(np.linspace(np.arcsinh(LOWEST_TILT), np.arcsinh(highest), _GRID_SIZE))

    def peaks(self) -> list[Ray]:
        """Return the local maxima, in order of shape. Each has a shape above −1."""
        tilts = self.grid()
        falling = np.array([self._slope(tilt) < 0 for tilt in tilts])
        cells = np.flatnonzero(falling[:-1] & ~falling[1:])
        return [self.ray(brentq(self._slope, tilts[i], tilts[i + 1], xtol=1e-14)) for i in cells]

    def covariance(self, peak: Ray, *, sandwich: bool) -> Floats:
        """Return the covariance of (ξ, ln β) at a peak.

        That is the inverse A⁻¹ of the observed information, or the sandwich A⁻¹ (Σ w² ggᵀ) A⁻¹,
        with g a row's score. A row's log-likelihood is −ln β − (1 + ξ) H, with H its hazard.
        """
        logs = self._logs(peak.tilt)
        hazards, factor = logs / peak.shape, 1 + peak.shape
        by_scale = np.expm1(-logs) / peak.shape
        by_shape = -(hazards**2) * _exp_remainder(-logs, 2)
        by_shape_twice = hazards**3 * (
            8 * _exp_remainder(-2 * logs, 3) - 4 * _exp_remainder(-logs, 3)
        )
        shape_term = self._mean(2 * by_shape + factor * by_shape_twice)
        mixed_term = self._mean(by_scale + factor * by_scale**2)
        scale_term = self._mean(-factor * by_scale * np.exp(-logs))
        inverse = np.linalg.inv([[shape_term, mixed_term], [mixed_term, scale_term]]) / self.count
        if not sandwich:
            return inverse
        scores = -np.stack([hazards + factor * by_shape, 1 + factor * by_scale])
        influence = inverse @ (scores * self._weights)
        return influence @ influence.T

    def _logs(self, tilt: float) -> Floats:
        """Return ln(1 + θx), without cancellation at the endpoint or overflow in a long tail."""
        if tilt < -1:
            return np.log(1 - self._ratios + math.exp(tilt) * self._ratios)
        if tilt > 700:
            return np.logaddexp(0, tilt + self._log_ratios)
        return np.log1p(math.expm1(tilt) * self._ratios)

    def _slope(self, tilt: float) -> float:
        """Return a positive multiple of the derivative of `Ray.cost` in the tilt."""
        logs = self._logs(tilt or 1e-100)
        shape = self._mean(logs)
        curved = (logs / shape) ** 2 * _exp_remainder(-logs, 2)
        return self._mean(-np.expm1(-logs) / shape - curved)

    def _mean(self, terms: Floats) -> float:
        return float((self._shares * terms).sum())


def most_likely(peaks: list[Ray]) -> Ray:
    """Return the best of the peaks, or `BOUNDARY` if the uniform distribution beats them all."""
    return min([BOUNDARY, *peaks], key=lambda ray: ray.cost)


def _exp_remainder(t: Floats, order: int) -> Floats:
    """Return exp(t) less the first `order` terms of its series, divided by t to that order."""
    small = np.abs(t) < _SERIES_RADIUS
    safe = np.where(small, 1.0, t)
    remainder = np.expm1(safe) / safe
    for k in range(1, order):
        remainder = (remainder - 1 / math.factorial(k)) / safe
    series = [1 / math.factorial(order + k) for k in reversed(range(_SERIES_TERMS))]
    remainder[small] = np.polyval(series, t[small])
    return remainder
