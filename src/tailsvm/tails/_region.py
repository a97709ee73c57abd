"""The contour of the likelihood region of a tail's shape, scale and exceedance rate.

The profile-likelihood interval of any function of the parameters is its range over the region
where the deviance is at most z², with z the normal quantile of the confidence. So one set of
points on the contour serves every level and every risk measure. On a ray of `_likelihood`, moving
ln β by s from its best value adds 2n (s + exp(−s) − 1) to the deviance, and the rate adds a
binomial deviance of its own, so the data are read only once per ray.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logit, ndtri

from tailsvm._runtime.arrays import Array
from tailsvm.tails._likelihood import Likelihood, Ray
from tailsvm.tails._robust import TailEstimate

# An extreme lies half a step from a point at worst, which misses about 3e-4 of the half-width.
_RAYS = 257
_SPLITS = 65
# Past this tilt the scale underflows, whatever the data.
_HIGHEST_TILT = 1e4


@dataclass(frozen=True)
class Contour:
    """Points on the edge of the region, and its peak, one per entry."""

    shape: Array
    scale: Array
    log_rate: Array


def trace_contour(
    likelihood: Likelihood, confidence: float, *, rate: float, trials: float | None, sandwich: bool
) -> Contour:
    """Return the contour for a `rate` seen in so many `trials`, or known if those are None."""
    peak = likelihood.best(likelihood.peaks())
    budget = ndtri((1 + confidence) / 2) ** 2
    rays = _rays_within(likelihood, peak, budget)
    shape, log_scale, cost = np.array([(r.shape, r.log_scale, r.cost) for r in rays]).T[..., None]
    radius = np.sqrt(np.maximum(budget - 2 * likelihood.count * (cost - peak.cost), 0))
    scale_root, log_rate = _split(radius, rate, trials)
    steps = _invert(
        lambda s: 2 * likelihood.count * (s + np.expm1(-s)),
        likelihood.count**-0.5,
        np.stack([-scale_root, scale_root]),
    )
    # Along a ray the shape grows with the scale, and must stop at its bound.
    with np.errstate(divide="ignore", invalid="ignore"):
        at_bound = np.log(likelihood.min_shape / shape)
    longest = np.where(shape < 0, at_bound, np.inf)
    shortest = at_bound if likelihood.min_shape > 0 else -np.inf
    feasible = (steps[0] <= longest) & (steps[1] >= shortest)
    steps = np.clip(steps, shortest, longest)
    points = np.stack([shape * np.exp(steps), log_scale + steps])[:, :, feasible].reshape(2, -1)
    # The data's support cuts a small sample's contour open; the peak keeps it around the estimate.
    points = np.column_stack([points, [peak.shape, peak.log_scale]])
    if sandwich:
        points = _stretch(points, likelihood, peak)
    return Contour(
        shape=np.maximum(points[0], likelihood.min_shape),
        scale=np.exp(points[1] + math.log(likelihood.largest)),
        log_rate=np.append(np.tile(log_rate[feasible], 2), math.log(rate)),
    )


def normal_contour(
    estimate: TailEstimate,
    min_shape: float,
    confidence: float,
    *,
    rate: float,
    trials: float | None,
) -> Contour:
    """Return the contour of a fit that has no likelihood, from its normal approximation."""
    radius, log_rate = _split(np.array(ndtri((1 + confidence) / 2)), rate, trials)
    angles = np.linspace(0, 2 * np.pi, _RAYS)[:, None]
    deviates = np.stack([radius * np.cos(angles), radius * np.sin(angles)]).reshape(2, -1)
    shape, scale = displaced(estimate, deviates)
    return Contour(np.maximum(shape, min_shape), scale, np.tile(log_rate, _RAYS))


def displaced(estimate: TailEstimate, deviates: Array) -> tuple[Array, Array]:
    """Return the shapes and scales that two rows of standard normal deviates stand for.

    The errors are taken as normal in ln(1 + ξ) and ln(β (1 + ξ)), whose variances hardly depend on
    the shape. So the result is skewed as the likelihood is.
    """
    growth = 1 + estimate.shape
    jacobian = np.array([[1 / growth, 0], [1 / growth, 1]])
    by_shape, by_both = matrix_root(jacobian @ estimate.covariance @ jacobian.T) @ deviates
    return growth * np.exp(by_shape) - 1, estimate.scale * np.exp(by_both - by_shape)


def matrix_root(covariance: Array) -> Array:
    """Return the symmetric square root."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def _split(radius: Array, rate: float, trials: float | None) -> tuple[Array, Array]:
    """Share a root of deviance with the rate, by an angle. Return the rest, and the log rates."""
    if trials is None or rate == 1:
        return radius, np.full_like(radius, math.log(rate))
    angles = np.linspace(-np.pi / 2, np.pi / 2, _SPLITS)
    return radius * np.cos(angles), _log_rates(rate, trials, radius * np.sin(angles))


def _rays_within(likelihood: Likelihood, peak: Ray, budget: float) -> list[Ray]:
    """Return rays that cross the region, from one side to the other."""

    def overshoot(ray: Ray) -> float:
        return 2 * likelihood.count * (likelihood.allowed(ray).cost - peak.cost) - budget

    def edge(inner: int, outer: int) -> float:
        if not 0 <= outer < len(tilts):
            return tilts[inner]
        return brentq(lambda tilt: overshoot(likelihood.ray(tilt)), tilts[inner], tilts[outer])

    tilts = np.union1d(likelihood.grid(), [peak.tilt, _HIGHEST_TILT])
    first, last = np.flatnonzero([overshoot(likelihood.ray(t)) <= 0 for t in tilts])[[0, -1]]
    low, high = np.arcsinh([edge(first, first - 1), edge(last, last + 1)])
    # The contour turns fastest at its two ends, where a cosine puts the most rays.
    spread = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, _RAYS))) / 2
    rays = [likelihood.ray(tilt) for tilt in np.maximum(np.sinh(spread), tilts[0])]
    # A small sample's region may come in two pieces.
    return [likelihood.ray(peak.tilt), *(ray for ray in rays if overshoot(ray) <= 1e-6 * budget)]


def _log_rates(rate: float, trials: float, roots: Array) -> Array:
    """Return the logarithms of the rates whose binomial deviances have these signed roots."""
    centre = logit(rate)

    def log_likelihood(odds: Array) -> Array:
        return trials * (rate * log_expit(odds) + (1 - rate) * log_expit(-odds))

    steps = _invert(
        lambda step: 2 * (log_likelihood(centre) - log_likelihood(centre + step)),
        (trials * rate * (1 - rate)) ** -0.5,
        roots,
    )
    return log_expit(centre + steps)


def _invert(deviance: Callable[[Array], Array], error: float, roots: Array) -> Array:
    """Return the steps at which a convex deviance, near (step / error)², has these signed roots."""
    steps = error * np.sinh(np.linspace(-5, 5, 4001))
    return np.interp(roots, np.sign(steps) * np.sqrt(np.maximum(deviance(steps), 0)), steps)


def _stretch(points: Array, likelihood: Likelihood, peak: Ray) -> Array:
    """Stretch (ξ, ln β) about the peak, so that the region has the sandwich's covariance.

    With sampling weights the deviance is not chi-squared. This linear map (Chandler and Bate's
    adjustment) restores that to first order, and keeps the region's skew.
    """
    wanted, plain = (
        matrix_root(likelihood.covariance(peak, sandwich=each)) for each in (True, False)
    )
    centre = np.array([[peak.shape], [peak.log_scale]])
    return centre + wanted @ np.linalg.solve(plain, points - centre)
