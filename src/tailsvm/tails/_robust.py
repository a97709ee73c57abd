"""A generalised Pareto fit with bounded influence: the likelihood's scores, weighted down far out.

An excess with hazard H has the score s(H), and here ψ(H) = s(H) exp(−(H / c)⁴). With Ψ(h) the mean
of ψ beyond h, a row contributes ψ(H), or Ψ(H) if it is censored, less Ψ at its truncation point.
That has mean 0 at the true parameters whatever the limits and deductibles are, so the estimate is
consistent; and a value far out contributes next to nothing. The covariance is that of a martingale
integral over the rows expected to be at risk.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import EPS, Array
from tailsvm.tails._likelihood import Excesses, Likelihood
from tailsvm.tails._pareto import hazard, hazard_slopes

# c falls as ξ rises, so that the shape's error on clean data grows by about 13% at any ξ. Wild rows
# then gain nothing by making the tail look heavier. A smaller c resists more, and costs more.
_CUTOFF, _CUTOFF_SLOPE, _CUTOFF_SHAPES = 7.45, -2.8, (0.0, 0.6)
# ψ is below 1e-10 at the last of these.
_HAZARDS = np.linspace(0, 2.5 * _CUTOFF, 2001)
# The scores have no variance from here down.
_LEAST_SHAPE = -0.5
# The first guess sees no further than this quantile of the excesses, so wild ones cannot lead it.
_FIRST_GUESS_LEVEL = 0.9
# In ξ and ln β. Longer steps can leap over the root.
_LONGEST_STEP = 0.25
_MOST_STEPS = 500
_TOLERANCE = 1e-8
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class TailEstimate:
    """A tail's shape and scale, with the covariance of (ξ, ln β)."""

    shape: float
    scale: float
    covariance: Array
    is_converged: bool = True


def fit_robust(excesses: Excesses, min_shape: float, *, sandwich: bool) -> TailEstimate:
    """Solve the estimating equations by Fisher scoring."""
    least = max(min_shape, _LEAST_SHAPE)
    shape, scale = _first_guess(excesses, least)
    for iteration in range(_MOST_STEPS):
        total, jacobian, variance = _equations(excesses, shape, scale, sandwich)
        inverse = np.linalg.pinv(jacobian)
        step = inverse @ total
        if shape + step[0] < least:
            step[0] = least - shape
            step[1] = (total[1] - jacobian[1, 0] * step[0]) / jacobian[1, 1]
        length = np.abs(step).max()
        if length < _TOLERANCE:
            break
        # A few excesses can make full steps swing about the root, so later ones are shorter.
        step *= min(1, _LONGEST_STEP / length) / (1 + iteration // 50)
        shape, scale = max(shape + float(step[0]), least), scale * math.exp(step[1])
    return TailEstimate(shape, scale, inverse @ variance @ inverse.T, bool(length < _TOLERANCE))


def _first_guess(excesses: Excesses, least: float) -> tuple[float, float]:
    seen = ~excesses.censored
    (cap,) = statistics.quantiles(
        excesses.values[seen], excesses.weights[seen], [_FIRST_GUESS_LEVEL]
    )
    capped = replace(
        excesses,
        values=np.minimum(excesses.values, cap),
        censored=excesses.censored | (excesses.values > cap),
        entries=np.minimum(excesses.entries, cap),
    )
    likelihood = Likelihood(capped, max(least, 0))
    ray = likelihood.best(likelihood.peaks())
    return ray.shape, math.exp(ray.log_scale) * likelihood.largest


def _equations(
    excesses: Excesses, shape: float, scale: float, sandwich: bool
) -> tuple[Array, Array, Array]:
    """Return the sum of the contributions, minus its expected derivative, and its variance."""
    by_shape, by_scale = hazard_slopes(_HAZARDS, shape)
    scores = -np.stack([_HAZARDS + (1 + shape) * by_shape, 1 + (1 + shape) * by_scale])
    cutoff = _CUTOFF + _CUTOFF_SLOPE * np.clip(shape, *_CUTOFF_SHAPES)
    psi = scores * np.exp(-((_HAZARDS / cutoff) ** 4))
    from_top = cumulative_trapezoid((psi * np.exp(-_HAZARDS))[:, ::-1], _HAZARDS, initial=0)
    beyond = from_top[:, ::-1] * np.exp(_HAZARDS)

    weights, censored = excesses.weights, excesses.censored
    exits, entries = (hazard(x, shape, scale) for x in (excesses.values, excesses.entries))
    total = psi @ _on_grid(exits, weights * ~censored) + beyond @ (
        _on_grid(exits, weights * censored) - _on_grid(entries, weights)
    )

    jumps, log_rate_slopes = psi - beyond, np.stack([by_scale, -np.exp(-shape * _HAZARDS)])
    exposure = _exposure(entries, exits, censored, weights)
    squared = _exposure(entries, exits, censored, weights**2) if sandwich else exposure
    return total, (jumps * exposure) @ log_rate_slopes.T, (jumps * squared) @ jumps.T


def _exposure(entries: Array, exits: Array, censored: Array, weights: Array) -> Array:
    """Return the weight at risk in each step of the grid, as the tail and the censoring foretell.

    The weight that is observed would count wild rows all the way, and can turn a step around.
    """
    entering, leaving = _on_grid(entries, weights), _on_grid(exits, weights)
    at_risk = np.maximum(np.cumsum(entering - leaving), 0) + leaving + _TINY
    staying = np.maximum(1 - _on_grid(exits, weights * censored) / at_risk, EPS)
    lost = -np.log(staying)
    hazards = _HAZARDS + np.cumsum(lost) - lost
    entered = np.logaddexp.accumulate(np.log(np.maximum(entering, _TINY)) + hazards)
    expected = np.exp(entered - hazards)
    return (expected * (1 + staying) - entering) / 2 * _HAZARDS[1]


def _on_grid(hazards: Array, weights: Array) -> Array:
    """Share each weight between its two neighbours on the grid, as linear interpolation does."""
    size = len(_HAZARDS)
    positions = np.minimum(hazards, _HAZARDS[-1]) / _HAZARDS[1]
    below = np.minimum(positions.astype(int), size - 2)
    upper = weights * (positions - below)
    return np.bincount(below, weights - upper, size) + np.bincount(below + 1, upper, size)
