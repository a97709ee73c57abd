"""The likelihood of generalised Pareto excesses: its maximum over the shapes, and its curvature.

A row with excess x, recorded only from d on, has log-likelihood −δ (ln β + ξH(x)) − H(x) + H(d),
with δ = 0 if it is censored and H the hazard. On a ray θ = ξ/β, the best shape is the sum of
ln(1 + θx) − ln(1 + θd) over the number of uncensored rows (Grimshaw's reduction). So the search
has one dimension, and is global. A ray is named by its tilt, ln(1 + θ max x), which has no units
and may be any real number. Below ξ = −1 the likelihood is unbounded; at ξ = −1 it is that of a
uniform distribution.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from tailsvm._runtime.arrays import Array, slices
from tailsvm.tails._pareto import exp_remainder, hazard, hazard_slopes

LEAST_SHAPE = -1.0  # Below it the likelihood has no maximum.
# Below this tilt the endpoint is the largest excess to within rounding.
_LOWEST_TILT = -36.0
# Every formula is continuous at the exponential distribution, but reads 0/0 at a tilt of 0.
_LEVEL_TILT = 1e-100
# Neighbouring tilts then differ by about 6%, far less than two peaks do.
_GRID_SIZE = 128
_CELLS = 2**13  # Tilts times excesses, evaluated at once within the cache.


@dataclass(frozen=True, eq=False)
class Excesses:
    """Positive excesses with their weights, censoring flags and truncation points (0 for none)."""

    values: Array
    weights: Array
    censored: Array
    entries: Array


def log_densities(excesses: Excesses, shape: Array | float, scale: Array | float) -> Array:
    """Return each row's log-likelihood, which is −∞ beyond the endpoint."""
    exits, entries = (hazard(x, shape, scale) for x in (excesses.values, excesses.entries))
    with np.errstate(invalid="ignore"):
        found = entries - exits - ~excesses.censored * (np.log(scale) + shape * exits)
    return np.where(np.isinf(exits), -np.inf, found)


@dataclass(frozen=True)
class Ray:
    """Parameters on one ray, with the scale in units of the largest excess.

    `cost` is the negative log-likelihood for each uncensored observation.
    """

    tilt: float
    shape: float
    log_scale: float
    cost: float

    def at_shape(self, shape: float) -> "Ray":
        """Return the point of the same ray with another shape, which has the same sign."""
        step = math.log(shape / self.shape)
        return Ray(self.tilt, shape, self.log_scale + step, self.cost + step + math.expm1(-step))


class Likelihood:
    """The likelihood of excesses, each counted as often as its weight says."""

    def __init__(self, excesses: Excesses, min_shape: float = LEAST_SHAPE) -> None:
        # A truncation point enters the sums as one more point, of negative weight.
        self._late = np.flatnonzero(excesses.entries > 0)
        points = np.append(excesses.values, excesses.entries[self._late])
        self._weights = weights = excesses.weights
        self._signs = np.append(np.ones(len(weights)), -np.ones(len(self._late)))
        self._is_event = np.append(~excesses.censored, np.zeros(len(self._late), bool))
        self.min_shape = min_shape
        self.count = float(weights[~excesses.censored].sum())
        self.largest = float(points.max())
        self._shares = np.append(weights, weights[self._late]) / self.count
        self._exposures, self._events = self._shares * self._signs, self._shares * self._is_event
        self._ratios = points / self.largest
        self._log_ratios = np.log(points) - math.log(self.largest)

    def ray(self, tilt: float) -> Ray:
        """Return the most likely parameters at a tilt; the shape may fall below `min_shape`."""
        tilt = tilt or _LEVEL_TILT
        logs = self._logs(tilt)
        shape = float((self._exposures * logs).sum())
        log_theta = max(tilt, 0) + math.log(-math.expm1(-abs(tilt)))
        log_scale = math.log(abs(shape)) - log_theta
        return Ray(tilt, shape, log_scale, log_scale + float((self._events * logs).sum()) + 1)

    def allowed(self, ray: Ray) -> Ray:
        """Return the most likely point of a ray that has a shape of at least `min_shape`."""
        return ray if ray.shape >= self.min_shape else ray.at_shape(self.min_shape)

    def grid(self) -> Array:
        """Return tilts that span every allowed stationary point, closest together around zero."""
        # A stationary point has θ min x ≤ tilt, which no range of doubles allows past this.
        highest = 10 - self._log_ratios.min()
        lowest = _LOWEST_TILT if self.min_shape < 0 else _LEVEL_TILT
        return np.sinh(np.linspace(np.arcsinh(lowest), np.arcsinh(highest), _GRID_SIZE))

    def peaks(self) -> list[Ray]:
        """Return the local maxima with a shape above `min_shape`, in order of shape."""
        tilts = self.grid()
        pieces = slices(len(tilts), _CELLS / len(self._ratios))
        falling = np.concatenate([self._slopes(tilts[piece]) < 0 for piece in pieces])
        cells = np.flatnonzero(falling[:-1] & ~falling[1:])
        rays = [self.ray(brentq(self._slope, tilts[i], tilts[i + 1], xtol=1e-14)) for i in cells]
        return [ray for ray in rays if ray.shape > self.min_shape]

    def best(self, peaks: list[Ray]) -> Ray:
        """Return the most likely of the peaks, or the best fit at `min_shape` if it beats them."""
        return min([self._at_bound(), *peaks], key=lambda ray: ray.cost)

    def covariance(self, peak: Ray, *, sandwich: bool) -> Array:
        """Return the covariance of (ξ, ln β) at a peak.

        That is the inverse A⁻¹ of the observed information, or the sandwich A⁻¹ (Σ w² ggᵀ) A⁻¹,
        with g a row's score. At `min_shape` the curvature need not be positive, so A is Σ w ggᵀ.
        """
        logs = self._logs(peak.tilt)
        hazards = logs / peak.shape if peak.shape else self._ratios / math.exp(peak.log_scale)
        events, factor = self._is_event, self._signs + self._is_event * peak.shape
        by_shape, by_scale = hazard_slopes(hazards, peak.shape)
        terms = -np.stack([events * hazards + factor * by_shape, events + factor * by_scale])
        scores = terms[:, : len(self._weights)]
        scores[:, self._late] += terms[:, len(self._weights) :]
        if peak.shape == self.min_shape:
            inverse = np.linalg.pinv((scores * self._weights) @ scores.T)
        else:
            twice = hazards**3 * (8 * exp_remainder(-2 * logs, 3) - 4 * exp_remainder(-logs, 3))
            mixed = events * by_scale + factor * by_scale**2
            curvatures = np.array(
                [
                    [2 * events * by_shape + factor * twice, mixed],
                    [mixed, -factor * by_scale * np.exp(-logs)],
                ]
            )
            inverse = np.linalg.inv((curvatures * self._shares).sum(axis=2)) / self.count
        if not sandwich:
            return inverse
        influence = inverse @ (scores * self._weights)
        return influence @ influence.T

    def _at_bound(self) -> Ray:
        if self.min_shape == 0:
            level = self.ray(0)
            return Ray(level.tilt, 0.0, level.log_scale, level.cost)
        if self.min_shape == LEAST_SHAPE and self._is_event.all():
            return Ray(_LOWEST_TILT, LEAST_SHAPE, log_scale=0.0, cost=0.0)

        def on_bound(tilt: float) -> Ray:
            return self.ray(tilt).at_shape(self.min_shape)

        tilts = self.grid()
        tilts = np.union1d(tilts[tilts * self.min_shape > 0], _LEVEL_TILT * self.min_shape)
        i = int(np.argmin([on_bound(tilt).cost for tilt in tilts]))
        around = tilts[max(i - 1, 0)], tilts[min(i + 1, len(tilts) - 1)]
        found = minimize_scalar(lambda t: on_bound(t).cost, bounds=around, options={"xatol": 1e-12})
        return on_bound(found.x)

    def _logs(self, tilt: float) -> Array:
        """Return ln(1 + θx), without cancellation at the endpoint or overflow in a long tail."""
        if tilt < -1:
            return np.log(1 - self._ratios + math.exp(tilt) * self._ratios)
        if tilt > 700:  # exp overflows at 709.
            return np.logaddexp(0, tilt + self._log_ratios)
        return np.log1p(math.expm1(tilt) * self._ratios)

    def _slope(self, tilt: float) -> float:
        return float(self._slopes(np.array([tilt]))[0])

    def _slopes(self, tilts: Array) -> Array:
        """Return positive multiples of the derivative of `Ray.cost` in the tilt."""
        logs = np.array([self._logs(tilt or _LEVEL_TILT) for tilt in tilts])
        shape = (self._exposures * logs).sum(axis=1, keepdims=True)
        curved = (logs / shape) ** 2 * exp_remainder(-logs, 2)
        return (self._events * -np.expm1(-logs) / shape - self._exposures * curved).sum(axis=1)
