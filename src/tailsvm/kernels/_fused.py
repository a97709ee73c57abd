"""Compiled loops for the radial kernels, in the precision of the arrays that they are given.

Points come already divided by the width. Distances are sums of squared differences, which keep
their digits far from the origin. One set of points lies across the lanes of a vector, so a row's
value never depends on which other rows are computed with it.
"""

from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined

GAUSSIAN, MATERN12, MATERN32, MATERN52 = range(4)
_RUN = 32  # Terms summed in working precision before they are added to a double.


@inlined
def _profile(squared: Any, shape: int) -> Any:
    """The kernel's value at a squared distance; Matérn distances carry their √(2ν)."""
    limit = simd.exp_limit(squared)
    a = squared if shape == GAUSSIAN else simd.sqrt(squared)
    a = simd.where_above(limit, a, a, limit)
    value = simd.exp_minus(a)
    if shape == MATERN32:
        value = value * a + value
    elif shape == MATERN52:
        value = value * ((a * (1 / 3) + 1.0) * a + 1.0)
    return value


@inlined
def _two_rows(panels: Array, start: int, points: Array, i: int, j: int, shape: int) -> Any:
    """Points i and j against one panel. Two at a time halve the loads."""
    first = second = simd.filled(points, 0.0)
    for k in range(points.shape[1]):
        column = simd.load(panels, start + k * simd.lanes(points))
        a, b = column - points[i, k], column - points[j, k]
        first, second = a * a + first, b * b + second
    return _profile(first, shape), _profile(second, shape)


@inlined
def _pack(X: Array, row: int, panels: Array, start: int) -> None:
    """Lay the rows from `row` on across the lanes of a panel, one vector a feature."""
    width = simd.lanes(X)
    for lane in range(min(width, len(X) - row)):
        for k in range(X.shape[1]):
            panels[start + k * width + lane] = X[row + lane, k]


@compiled
def _product(X: Array, centres: Array, coef: Array, shape: int, panel: Array, out: Array) -> None:
    last = len(centres) - 1
    for row in range(0, len(X), simd.lanes(X)):
        _pack(X, row, panel, 0)
        for run in range(0, len(centres), _RUN):
            total = simd.filled(X, 0.0)
            for j in range(run, min(run + _RUN, len(centres)), 2):
                a, b = _two_rows(panel, 0, centres, j, min(j + 1, last), shape)
                total = b * coef[j + 1] + (a * coef[j] + total)
            simd.accumulate(out, row, total)


@compiled
def _block(X: Array, Y: Array, shape: int, panels: Array, tail: Array, out: Array) -> None:
    width, n = simd.lanes(X), len(Y)
    for column in range(0, n, width):
        _pack(Y, column, panels, column * Y.shape[1])
    for i in range(0, len(X), 2):
        j = min(i + 1, len(X) - 1)
        for column in range(0, n, width):
            a, b = _two_rows(panels, column * Y.shape[1], X, i, j, shape)
            if column + width <= n:
                simd.store(out, i * n + column, a)
                simd.store(out, j * n + column, b)
            else:
                simd.store(tail, 0, a)
                simd.store(tail, width, b)
                for lane in range(n - column):
                    out[i, column + lane] = tail[lane]
                    out[j, column + lane] = tail[width + lane]


def product(X: Array, centres: Array, coef: Array, shape: int) -> Array:
    """Σ_j coef_j k(x, centres_j) for each row x, in doubles."""
    padded = np.zeros(len(coef) + 1, X.dtype)
    padded[:-1] = coef
    out = np.zeros(len(X) + simd.PADDING)
    _product(X, centres, padded, shape, simd.aligned(simd.PADDING * X.shape[1], X.dtype), out)
    return out[: len(X)]


def fill(X: Array, Y: Array, shape: int, out: Array) -> None:
    """Write k(x, y) for all pairs into the C-contiguous `out`."""
    panels = simd.aligned((len(Y) + simd.PADDING) * Y.shape[1], X.dtype)
    _block(X, Y, shape, panels, np.empty(2 * simd.PADDING, X.dtype), out)
