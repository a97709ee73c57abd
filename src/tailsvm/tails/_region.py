"""The rim of the likelihood region of a tail's shape, scale and exceedance rate.

The profile-likelihood interval of any function of the parameters is its range over the region
where the deviance is at most z², with z the normal quantile of the confidence. So one set of
points on the rim serves every level and every risk measure. On a ray of `_likelihood`, moving
ln β by s from its best value adds 2n (s + exp(−s) − 1) to the deviance, and the rate adds a
binomial deviance of its own, so the data are read only once per ray.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logit, ndtri

from tailsvm.tails._distribution import Floats
from tailsvm.tails._likelihood import Likelihood, Ray, most_likely

# An extreme lies half a step from a point at worst, which misses about 3e-4 of the half-width.
_RAYS = 257
_SPLITS = 65
# Past this tilt the scale underflows, whatever the data.
_HIGHEST_TILT = 1e4


@dataclass(frozen=True)
class Rim:
    """Points on the edge of the region, and its peak, one per entry."""

    shape: Floats
    scale: Floats
    log_rate: Floats


def trace_rim(
    likelihood: Likelihood, confidence: float, *, rate: float, trials: float | None, sandwich: bool
) -> Rim:
    """Return the rim for a `rate` seen in so many `trials`, or known if those are None."""
    peak = most_likely(likelihood.peaks())
    budget = ndtri((1 + confidence) / 2) ** 2
    rays = _rays_within(likelihood, peak, budget)
    shape, log_scale, cost = np.array([(r.shape, r.log_scale, r.cost) for r in rays]).T[..., None]
    # What a ray leaves of the budget is split between scale and rate, as a radius by an angle.
    radius = np.sqrt(np.maximum(budget - 2 * likelihood.count * (cost - peak.cost), 0))
    if trials is None or rate == 1:
        scale_root, log_rate = radius, np.full_like(radius, math.log(rate))
    else:
        angles = np.linspace(-np.pi / 2, np.pi / 2, _SPLITS)
        scale_root = radius * np.cos(angles)
        log_rate = _log_rates(rate, trials, radius * np.sin(angles))

    steps = _invert(
        lambda s: 2 * likelihood.count * (s + np.expm1(-s)),
        likelihood.count**-0.5,
        np.stack([-scale_root, scale_root]),
    )
    # Along a ray the shape grows with the scale, and must stop at −1.
    longest = np.where(shape < 0, -np.log(np.abs(shape)), np.inf)
    feasible = steps[0] <= longest
    steps = np.minimum(steps, longest)
    points = np.stack([shape * np.exp(steps), log_scale + steps])[:, :, feasible].reshape(2, -1)
    # The data's support cuts a small sample's rim open; the peak keeps it around the estimate.
    points = np.column_stack([points, [peak.shape, peak.log_scale]])
    if sandwich:
        points = _stretch(points, likelihood, peak)
    return Rim(
        shape=np.maximum(points[0], -1),
        scale=np.exp(points[1] + math.log(likelihood.largest)),
        log_rate=np.append(np.tile(log_rate[feasible], 2), math.log(rate)),
    )


def _rays_within(likelihood: Likelihood, peak: Ray, budget: float) -> list[Ray]:
    """Return rays that cross the region, from one side to the other."""

    def overshoot(ray: Ray) -> float:
        if ray.shape < -1:
            ray = replace(ray, shape=-1, log_scale=ray.log_scale - math.log(-ray.shape))
        return 2 * likelihood.count * (ray.cost - peak.cost) - budget

    def edge(inner: int, outer: int) -> float:
        if not 0 <= outer < len(tilts):
            return tilts[inner]
        return brentq(lambda tilt: overshoot(likelihood.ray(tilt)), tilts[inner], tilts[outer])

    tilts = np.union1d(likelihood.grid(), [peak.tilt, _HIGHEST_TILT])
    first, last = np.flatnonzero([overshoot(likelihood.ray(t)) <= 0 for t in tilts])[[0, -1]]
    low, high = np.arcsinh([edge(first, first - 1), edge(last, last + 1)])
    # The rim turns fastest at its two ends, where a cosine puts the most rays.
    spread = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, _RAYS))) / 2
    rays = [likelihood.ray(tilt) for tilt in np.sinh(spread)]
    # A small sample's region may come in two pieces.
    return [peak, *(ray for ray in rays if overshoot(ray) <= 1e-6 * budget)]


def _log_rates(rate: float, trials: float, roots: Floats) -> Floats:
    """Return the logarithms of the rates whose binomial deviances have these signed roots."""
    centre = logit(rate)

    def log_likelihood(odds: Floats) -> Floats:
        return trials * (rate * log_expit(odds) + (1 - rate) * log_expit(-odds))

    steps = _invert(
        lambda step: 2 * (log_likelihood(centre) - log_likelihood(centre + step)),
        (trials * rate * (1 - rate)) ** -0.5,
        roots,
    )
    return log_expit(centre + steps)


def _invert(deviance: Callable[[Floats], Floats], error: float, roots: Floats) -> Floats:
    """Return the steps at which a convex deviance, near (step / error)², has these signed roots."""
    steps = error * np.sinh(np.linspace(-5, 5, 4001))
    return np.interp(roots, np.sign(steps) * np.sqrt(np.maximum(deviance(steps), 0)), steps)


def _stretch(points: Floats, likelihood: Likelihood, peak: Ray) -> Floats:
    """Stretch (ξ, ln β) about the peak, so that the region has the sandwich's covariance.

    With sampling weights the deviance is not chi-squared. This linear map (Chandler and Bate's
    adjustment) restores that to first order, and keeps the region's skew.
    """

    def root(sandwich: bool) -> Floats:
        variances, axes = np.linalg.eigh(likelihood.covariance(peak, sandwich=sandwich))
        return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T

    centre = np.array([[peak.shape], [peak.log_scale]])
    return centre + root(True) @ np.linalg.solve(root(False), points - centre)
