"""The sum Σ cost_i L(y_i, t_i) as the engines see it, so that none asks which loss it has."""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.terms.base import DualSlopes, Proximal, Quadratic, Terms
from tailsvm._solvers.terms.box import BoxTerms
from tailsvm._solvers.terms.smooth import SmoothTerms
from tailsvm.losses import BoxLoss, Loss, SmoothLoss

__all__ = [
    "BoxTerms",
    "DualSlopes",
    "Proximal",
    "Quadratic",
    "SmoothTerms",
    "Terms",
    "feasible",
    "terms_of",
    "typical_multiplier",
]


def terms_of(loss: Loss, y: Array, cost: Array, offset: Array | None = None) -> Terms:
    """The terms cost · L(y, t + offset), as functions of t."""
    if isinstance(loss, BoxLoss):
        rows = np.stack([y if offset is None else y - offset, cost, *loss.limits(y)])
        return BoxTerms(rows, float(loss.epsilon), float(loss.delta))
    assert isinstance(loss, SmoothLoss)
    with np.errstate(over="ignore"):
        limits = [-loss.slope(y, y + side * 1e100) for side in (1, -1)]
    offset = np.zeros(len(y)) if offset is None else offset
    return SmoothTerms(np.stack([y, cost, *limits, offset]), loss)


def typical_multiplier(loss: Loss, spread: float) -> float:
    """The size of u in a row whose residual is `spread`."""
    if loss.max_curvature == math.inf:  # Under a log link, a response of 1 fitted a spread off.
        return min(loss.lipschitz, spread)
    return min(loss.lipschitz, loss.max_curvature * spread if loss.max_curvature else math.inf)


def feasible(u: Array, terms: Terms, has_intercept: bool) -> Array:
    """Multipliers near u within their limits and, with an intercept, with Σα = 0."""
    u = np.clip(u, terms.lower, terms.upper)
    excess = float(terms.cost @ u)
    if not has_intercept or abs(excess) <= 1e-14 * float(terms.cost @ np.abs(u)):
        return u
    # Shrink the free rows of the heavier sign if they suffice, so that the others stay put.
    is_heavy = u * excess > 0
    for rows in (is_heavy & terms.is_free(u), is_heavy):
        mass = float(terms.cost[rows] @ u[rows])
        if abs(mass) >= abs(excess):
            return np.where(rows, u * (1 - excess / mass), u)
    return np.zeros(len(u))
