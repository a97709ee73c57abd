"""The generalised Pareto distribution with shape ξ and scale β, through its cumulative hazard.

An excess x has hazard H = ln(1 + ξx/β) / ξ and survival probability exp(−H). H is standard
exponential, tends to x/β as ξ → 0, and is infinite from the endpoint −β/ξ of a negative shape on.
Working with H keeps tiny probabilities exact and needs no separate formula at ξ = 0.
"""

import math

import numpy as np
from scipy.special import exprel

from tailsvm._runtime.arrays import Array

# Within this radius ten terms of exp's series are exact to rounding; outside it little cancels.
_SERIES_RADIUS = 0.1
_SERIES_TERMS = 10


def hazard(excess: Array | float, shape: Array | float, scale: Array | float) -> Array:
    """Return minus the logarithm of the probability that an excess is larger than `excess`."""
    with np.errstate(all="ignore"):
        z = np.divide(excess, scale)
        growth = shape * z
        logarithm = np.log1p(np.maximum(growth, -1))
        if np.any(overflows := growth == np.inf):
            # A heavy tail still has a probability where ξx/β overflows.
            by_parts = np.log(shape) + np.log(excess) - np.log(scale)
            logarithm = np.where(overflows, by_parts, logarithm)
        return np.where(np.abs(growth) >= np.finfo(float).eps, logarithm / shape, z)


def excess_quantile(hazard: Array, shape: Array | float, scale: Array | float) -> Array:
    """Return the excess with the given hazard, β (exp(ξH) − 1) / ξ."""
    with np.errstate(over="ignore"):
        return scale * hazard * exprel(shape * hazard)


def excess_shortfall(hazard: Array, shape: Array | float, scale: Array | float) -> Array:
    """Return the mean of the excesses beyond the given hazard; infinite for ξ ≥ 1."""
    with np.errstate(all="ignore"):
        mean = (excess_quantile(hazard, shape, scale) + scale) / (1 - shape)
    return np.where(shape >= 1, np.inf, mean)


def excess_layer(
    limit: Array | float, attachment: Array | float, shape: Array | float, scale: Array | float
) -> Array:
    """Return E min(max(x − attachment, 0), limit), for an attachment of 0 or more.

    Beyond the attachment a the excess is generalised Pareto again, with scale β + ξa.
    """
    with np.errstate(all="ignore"):
        reached, later_scale = np.exp(-hazard(attachment, shape, scale)), scale + shape * attachment
        across = hazard(limit, shape, later_scale)
        unlimited = np.divide(1, np.maximum(1 - shape, 0))
        in_scales = np.where(np.isinf(across), unlimited, across * exprel((shape - 1) * across))
        return np.where(reached > 0, reached * later_scale * in_scales, 0.0)


def hazard_slopes(hazards: Array, shape: Array | float) -> Array:
    """Return the derivatives of H in ξ and in ln β, as two rows."""
    logs = shape * hazards
    return np.stack([-(hazards**2) * exp_remainder(-logs, 2), -hazards * exprel(-logs)])


def exp_remainder(t: Array, order: int) -> Array:
    """Return exp(t) less the first `order` terms of its series, divided by t to that order."""
    small = np.abs(t) < _SERIES_RADIUS
    safe = np.where(small, 1.0, t)
    remainder = np.expm1(safe) / safe
    for k in range(1, order):
        remainder = (remainder - 1 / math.factorial(k)) / safe
    series = [1 / math.factorial(order + k) for k in reversed(range(_SERIES_TERMS))]
    remainder[small] = np.polyval(series, t[small])
    return remainder
