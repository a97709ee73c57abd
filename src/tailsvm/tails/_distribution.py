"""The generalised Pareto distribution with shape ξ and scale β, through its cumulative hazard.

An excess x has hazard H = ln(1 + ξx/β) / ξ and survival probability exp(−H). H is standard
exponential, tends to x/β as ξ → 0, and is infinite from the endpoint −β/ξ of a negative shape on.
Working with H keeps tiny probabilities exact and needs no separate formula at ξ = 0.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

Floats = NDArray[np.float64]


def hazard(excess: Floats, shape: float, scale: float) -> Floats:
    """Return minus the logarithm of the probability that an excess is larger than `excess`."""
    with np.errstate(all="ignore"):
        z = excess / scale
        if shape == 0:
            return z
        growth = shape * z
        logarithm = np.log1p(np.maximum(growth, -1))
        if shape > 0:
            # A heavy tail still has a probability where ξx/β overflows.
            by_parts = np.log(shape) + np.log(excess) - np.log(scale)
            logarithm = np.where(np.isinf(growth), by_parts, logarithm)
        return np.where(np.abs(growth) < np.finfo(float).eps, z, logarithm / shape)


def excess_quantile(hazard: Floats, shape: Floats | float, scale: Floats | float) -> Floats:
    """Return the excess with the given hazard, β (exp(ξH) − 1) / ξ."""
    with np.errstate(over="ignore"):
        return scale * hazard * exprel(shape * hazard)


def excess_shortfall(hazard: Floats, shape: Floats | float, scale: Floats | float) -> Floats:
    """Return the mean of the excesses beyond the given hazard; infinite for ξ ≥ 1."""
    with np.errstate(all="ignore"):
        mean = (excess_quantile(hazard, shape, scale) + scale) / (1 - shape)
    return np.where(shape >= 1, np.inf, mean)
