"""Weighted statistics that no single value can move far. A weight counts repeats."""

import numpy as np

from tailsvm._runtime.arrays import Array


def quantiles(values: Array, weights: Array, levels: list[float]) -> Array:
    """The midpoint of each level's interval of quantiles; at 0.5, the usual median."""
    if weights.min() == weights.max():
        ordered, shares = np.sort(values), np.arange(1, len(values) + 1) / len(values)
    else:
        order = np.argsort(values)
        ordered, shares = values[order], np.cumsum(weights[order])
        shares /= shares[-1]
    # The slack lets a share that is the level but for rounding count as a tie.
    low, high = (np.searchsorted(shares, np.add(levels, slack)) for slack in (-1e-12, 1e-12))
    return ordered[low] / 2 + ordered[np.minimum(high, len(values) - 1)] / 2


def median(values: Array, weights: Array) -> float:
    return float(quantiles(values, weights, [0.5])[0])


def deviations(values: Array, centre: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return np.minimum(np.abs(values - centre), 1e308)


def nonzero_quantile(sizes: Array, weights: Array, level: float = 0.5) -> float:
    """A quantile of the sizes that are not 0, or 0 if there are none."""
    is_nonzero = sizes > 0
    if not is_nonzero.any():
        return 0.0
    return float(quantiles(sizes[is_nonzero], weights[is_nonzero], [level])[0])


def response_spread(y: Array, weights: Array) -> float:
    """The median absolute deviation. Where that is 0, the median of the deviations that are not;
    for a constant y, its size or else 1."""
    centre = median(y, weights)
    sizes = deviations(y, centre)
    return median(sizes, weights) or nonzero_quantile(sizes, weights) or abs(centre) or 1.0


def feature_spread(x: Array, weights: Array, centre: float) -> float:
    """About the standard deviation for ordinary data, and 0 only for a constant.

    Deviations are capped at four times their typical size, which 0.7% of Gaussian ones exceed.
    The floor of half that size keeps a rare indicator from being blown up.
    """
    sizes = deviations(x, centre)
    typical = nonzero_quantile(sizes, weights)
    if typical == 0:
        return 0.0
    capped = np.minimum(sizes, 4 * typical) / typical
    return typical * max(float(np.sqrt(np.sum(weights * capped**2) / weights.sum())), 0.5)
