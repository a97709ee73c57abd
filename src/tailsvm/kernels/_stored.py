"""Blocks and products of a kernel matrix that is held whole, whose points are its row numbers."""

from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled


@compiled
def _gather(K: Array, rows: Array, columns: Array, out: Array) -> None:
    for i in range(len(rows)):
        source, target = K[rows[i]], out[i]
        for j in range(len(columns)):
            target[j] = source[columns[j]]


@compiled
def _combine(K: Array, rows: Array, columns: Array, coef: Array, out: Array) -> None:
    """Four columns at a time, so that `rows` and `out` are read less."""
    whole = len(columns) - len(columns) % 4
    for j in range(0, whole, 4):
        a, b, c, d = K[columns[j]], K[columns[j + 1]], K[columns[j + 2]], K[columns[j + 3]]
        p, q, r, s = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        for i, at in enumerate(rows):
            out[i] += (p * a[at] + q * b[at]) + (r * c[at] + s * d[at])
    for j in range(whole, len(columns)):
        source, factor = K[columns[j]], coef[j]
        for i in range(len(rows)):
            out[i] += factor * source[rows[i]]


def _numbers(K: Array, points: Array) -> Array:
    numbers = points[:, 0].astype(np.uintp)
    if numbers.max(initial=0) >= len(K):
        raise IndexError("A point is not a row of the stored kernel matrix.")
    return numbers


def fill(K: Array, X: Array, Y: Array, out: Array) -> None:
    _gather(K, _numbers(K, X), _numbers(K, Y), out)


def multiply(K: Array, X: Array, Y: Array, coef: Any) -> Array:
    """K is symmetric, so its columns are read as rows, which lie together in memory."""
    out = np.zeros(len(X))
    _combine(K, _numbers(K, X), _numbers(K, Y), np.require(coef, float, "C"), out)
    return out
