"""One term's prior variance, by the evidence (Laplace's marginal likelihood).

Leave the term out, and let the rows give each of its coordinates the score g and the information h.
With the variance s, the term then adds

    ½ Σ [ s·g² / (1 + s·h) − ln(1 + s·h) ]

to the log evidence. A fit takes the best s, and an interval integrates over s.
"""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled

_PLAUSIBLE = 0.9  # The quantile of its posterior that s may reach.
_POINTS = 40  # Of the integral, evenly spaced in ln s.


@compiled
def _gains(g: Array, h: Array, factors: Array, out: Array) -> None:
    for j in range(len(factors)):
        s, explained, logarithm, product = factors[j], 0.0, 0.0, 1.0
        for k in range(len(g)):
            growth = 1 + s * h[k]
            explained += g[k] * g[k] / growth
            product *= growth
            if product > 1e100:  # One logarithm serves many terms.
                logarithm, product = logarithm + math.log(product), 1.0
        out[j] = (s * explained - logarithm - math.log(product)) / 2


def gains_at(g: Array, h: Array, factors: Array) -> Array:
    """The log evidence that the term adds with each s of `factors`."""
    gains = np.empty(len(factors))
    _gains(g, h, factors, gains)
    return gains


def best_factor(g: Array, h: Array, factors: Array) -> tuple[float, float, float]:
    """The best s within `factors` of even ratios, its gain, and the gain of the middle factor."""
    return peak(gains_at(g, h, factors), factors)


def peak(gains: Array, factors: Array) -> tuple[float, float, float]:
    """`best_factor`, from the gain at each factor."""
    at, values = int(gains.argmax()), gains.tolist()
    factor, best = float(factors[at]), values[at]
    if 0 < at < len(values) - 1:  # Refine by a parabola through the neighbours.
        before, after = values[at - 1], values[at + 1]
        shift = (before - after) / (2 * (before - 2 * best + after) - 1e-300)
        factor *= float(factors[1] / factors[0]) ** shift
        best += (after - before) * shift / 4
    return factor, best, values[len(values) // 2]


def integrated(g: Array, h: Array, fitted: float, are_levels: bool) -> float:
    """The s whose normal posterior has the mean squared error of the `fitted` one's estimate.

    That error is averaged over the posterior of s. The prior of √s is half-normal, and nearly flat:
    its scale is that of a whole unit of the fitted values, or of the term if that is larger. For
    the levels of a category it is flat in s: Stein's harmonic prior, which keeps their coverage
    where the rows can hardly tell s from 0.
    """
    scale = max(1.0, 4 * fitted)
    s = np.geomspace(min(0.003 / (h.sum() + 1e-300), 0.003), 9 * scale, _POINTS)
    if fitted:  # A term of many coordinates has a narrow peak, near the fitted variance.
        s = np.union1d(s, fitted * np.geomspace(1 / 3, 3, _POINTS // 2))
    gains = gains_at(g, h, s) - s / (2 * scale)
    chances = np.exp(gains - gains.max()) * np.gradient(s if are_levels else np.sqrt(s))
    variances = s[:, None] / (1 + s[:, None] * h)
    over_rows = h / h.sum() if h.any() else np.full(len(h), 1 / len(h))
    errors = (variances + (g * (variances - fitted / (1 + fitted * h))) ** 2) @ over_rows
    matched = np.interp(np.average(errors, weights=chances), variances @ over_rows, np.log(s))
    # The rows' error hardly grows with a large s, but that of a value which they lack does.
    return math.exp(
        min(matched, np.interp(_PLAUSIBLE * chances.sum(), chances.cumsum(), np.log(s)))
    )
