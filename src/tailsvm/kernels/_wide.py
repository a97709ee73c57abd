"""The built-in kernels on sparse rows and on very wide ones, by way of their dot products.

Dense products are BLAS's. Sparse ones come from an inverted index of the second set of rows, so a
pair costs only the columns that it shares. A squared distance is ‖x‖² + ‖y‖² − 2⟨x, y⟩, unless that
would lose digits that matter: then it is summed from the differences.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled, inlined
from tailsvm._runtime.sparse import Flat, SparseRows, flat, squared_norms
from tailsvm._runtime.threads import Resources
from tailsvm.kernels import _fused
from tailsvm.kernels._standard import OF_DOT_PRODUCT, RADIAL, Matern12, profile, scaled

VERY_WIDE = 1000  # Columns beyond which a panel of the fused loops leaves the processor's cache.
BLAS_ROWS = 512  # Of a product that brings BLAS near its peak.
_INDEXED_ROWS = 2048  # Their products with one row stay in the first-level cache.
_TILE_CELLS = 2**16  # Of a tile that stays in the second-level cache.
_CANCELLATION = 16.0  # The most by which a squared distance's rounding may be magnified.
_SCATTER = 8  # Elements of a vector operation that cost as much as one indexed element.


def applies(kernel: Any, X: Any, Y: Any) -> bool:
    is_sparse = isinstance(X, SparseRows) or isinstance(Y, SparseRows)
    return (is_sparse or X.shape[1] > VERY_WIDE) and type(kernel) in RADIAL + OF_DOT_PRODUCT


def pieces(n_rows: int, X: Any) -> list[slice]:
    """Runs of rows like those of X, each worth an index or a packed copy of the other rows."""
    least, most = (
        (_INDEXED_ROWS, 4 * _INDEXED_ROWS) if isinstance(X, SparseRows) else (128, BLAS_ROWS)
    )
    count = max(min(2 * round(n_rows / least / 2), 4), n_rows / most, 1)
    return slices(n_rows, simd.PADDING * math.ceil(n_rows / count / simd.PADDING))


def tiles(kernel: Any, X: Any, Y: Any) -> Iterator[tuple[slice, slice, Array]]:
    """Rows, columns, and k(X[rows], Y[columns]), which the next tile overwrites."""
    is_sparse = isinstance(X, SparseRows) or isinstance(Y, SparseRows)
    if is_sparse:
        X, Y = SparseRows.of(X), SparseRows.of(Y)
    width, (X, Y) = _conditioned(kernel, X, Y)
    norms = squared_norms(X)
    for columns in slices(len(Y), _INDEXED_ROWS if is_sparse else BLAS_ROWS):
        right = Y[columns]
        index, right_norms = _Index.of(right) if is_sparse else None, squared_norms(right)
        height = min(_TILE_CELLS // len(right) if is_sparse else BLAS_ROWS, len(X))
        storage = simd.aligned(height * len(right) + simd.PADDING, float)
        for rows in slices(len(X), height):
            left = X[rows]
            tile = storage[: len(left) * len(right)].reshape(len(left), -1)
            if index is None:
                np.matmul(left, right.T, out=tile)
            else:
                _indexed_products(flat(left), index, tile)
            _to_values(kernel, width, (left, norms[rows]), (right, right_norms), tile, storage)
            yield rows, columns, tile


def square(kernel: Any, X: Array, resources: Resources) -> Array:
    """k(X, X) for dense rows, from the products on and above the diagonal."""
    width, (X,) = _conditioned(kernel, X)
    out = np.empty((len(X), len(X)))
    parts = slices(len(X), math.ceil(len(X) / 2 / math.ceil(len(X) / (4 * BLAS_ROWS))))

    def multiply(tile: tuple[slice, slice]) -> None:
        a, b = tile
        out[a, b] = products = X[a] @ X[b].T
        out[b, a] = products.T

    def finish(rows: slice) -> None:
        storage = simd.aligned(out[rows].size + simd.PADDING, float)
        tile = storage[: out[rows].size].reshape(-1, len(X))
        tile[:] = out[rows]
        _to_values(kernel, width, (X[rows], norms[rows]), (X, norms), tile, storage)
        out[rows] = tile

    # A tile on the diagonal is half the work, so those come last and even out the threads' shares.
    pairs = sorted(combinations_with_replacement(parts, 2), key=lambda pair: pair[0] == pair[1])
    resources.map(multiply, pairs)
    norms = out.diagonal().copy()
    resources.map(finish, slices(len(X), _TILE_CELLS // len(X)))
    return out


def _conditioned(kernel: Any, *tables: Any) -> tuple[float, list[Any]]:
    """One width for all columns, and tables to go with it. They are copied only if their columns'
    widths differ, or if they lie so far from the origin that most distances would cancel."""
    width, points = kernel.width, list(tables)
    if isinstance(width, tuple):
        width, points = 1.0, [scaled(kernel, X) for X in points]
    if type(kernel) in RADIAL and isinstance(points[-1], np.ndarray) and len(points[-1]) > 2:
        some = points[-1][:: len(points[-1]) // 8 + 1]
        centre = some.mean(axis=0)
        with np.errstate(over="ignore"):
            if 0 < _CANCELLATION * squared_norms(some - centre).mean() < 2 * (centre @ centre):
                points = [X - centre for X in points]
    return width, points


def _to_values(
    kernel: Any, width: float, left: Any, right: Any, tile: Array, storage: Array
) -> None:
    """Turn a tile of dot products, which begins its padded `storage`, into the kernel's values.

    `left` and `right` are each a table and its rows' squared norms.
    """
    if type(kernel) not in RADIAL:
        tile[:] = profile(kernel, tile / width**2)
        return
    # Near the origin, only the corner of Matérn ½ at distance 0 would notice a rounding.
    near = 0.0 if type(kernel) is Matern12 else 2 * _CANCELLATION * width**2
    _to_distances(flat(left[0]), left[1], flat(right[0]), right[1], near, tile)
    _fused.profiles(storage, tile.size, _fused.SHAPES[type(kernel)], width)


@inlined
def _squared_distance(X: Flat, i: int, Y: Flat, j: int) -> float:
    a, b, a_end, b_end, total = X.starts[i], Y.starts[j], X.starts[i + 1], Y.starts[j + 1], 0.0
    if X.is_dense:
        for k in range(a_end - a):
            total += (simd.item(X.data, a + k) - simd.item(Y.data, b + k)) ** 2
        return total
    while a < a_end or b < b_end:
        has_a = a < a_end and (b == b_end or X.columns[a] <= Y.columns[b])
        has_b = b < b_end and (a == a_end or Y.columns[b] <= X.columns[a])
        total += ((X.data[a] if has_a else 0.0) - (Y.data[b] if has_b else 0.0)) ** 2
        a, b = a + has_a, b + has_b
    return total


@inlined
def _has_cancelled(distance: float, both: float, near: float) -> bool:
    return (not _CANCELLATION * distance >= both) & (both > near)


@compiled
def _to_distances(X: Flat, norms: Array, Y: Flat, others: Array, near: float, tile: Array) -> None:
    for i in range(len(norms)):
        row, own, n_cancelled = tile[i], norms[i], 0
        for j in range(len(others)):
            row[j] = own + others[j] - 2 * row[j]
            n_cancelled += _has_cancelled(row[j], own + others[j], near)
        for j in range(len(others) if n_cancelled else 0):
            if _has_cancelled(row[j], own + others[j], near):
                row[j] = _squared_distance(X, i, Y, j)


class _Index(NamedTuple):
    """A hash table of the columns in use. Slot s has the entries `starts[s]` to `starts[s + 1]` of
    `rows` and `values`. A column that many rows use has a value for every row instead."""

    columns: Array
    starts: Array
    rows: Array
    values: Array

    @classmethod
    def of(cls, Y: SparseRows) -> "_Index":
        size = 2 ** (2 * min(len(Y.data), Y.n_columns)).bit_length()
        columns, counts = np.full(size, -1, Y.indices.dtype), np.zeros(size + 1, np.int64)
        slots = np.empty(len(Y.data), np.int64)
        total = _assign_slots(flat(Y), columns, slots, counts)
        index = cls(columns, counts, np.empty(total, np.int32), np.zeros(total))
        _post(flat(Y), slots, index, counts.copy())
        return index


@inlined
def _slot(columns: Array, column: int) -> int:
    """Fibonacci hashing with linear probing: the column's slot, or else an empty one."""
    mask = len(columns) - 1
    slot = ((column * 0x9E3779B1) >> 16) & mask
    while simd.item(columns, slot) != column and simd.item(columns, slot) >= 0:
        slot = (slot + 1) & mask
    return slot


@compiled
def _assign_slots(Y: Flat, columns: Array, slots: Array, starts: Array) -> int:
    n_rows = len(Y.starts) - 1
    for k in range(len(slots)):
        slot = slots[k] = _slot(columns, Y.columns[k])
        columns[slot] = Y.columns[k]
        starts[slot + 1] += 1
    for slot in range(len(columns)):
        count = starts[slot + 1]
        starts[slot + 1] = starts[slot] + (n_rows if _SCATTER * count > n_rows else count)
    return starts[-1]


@compiled
def _post(Y: Flat, slots: Array, index: _Index, ends: Array) -> None:
    n_rows = len(Y.starts) - 1
    for i in range(n_rows):
        for k in range(Y.starts[i], Y.starts[i + 1]):
            slot = slots[k]
            start = index.starts[slot]
            at = start + i if index.starts[slot + 1] - start == n_rows else ends[slot]
            index.rows[at], index.values[at], ends[slot] = i, Y.data[k], at + 1


@compiled
def _indexed_products(X: Flat, index: _Index, out: Array) -> None:
    n = out.shape[1]
    for i in range(len(out)):
        row = out[i]
        for j in range(n):
            row[j] = 0.0
        for k in range(X.starts[i], X.starts[i + 1]):
            slot, value = _slot(index.columns, X.columns[k]), X.data[k]
            start, end = simd.item(index.starts, slot), simd.item(index.starts, slot + 1)
            if end - start == n:
                column = index.values[start:end]
                for j in range(n):
                    row[j] += value * column[j]
            else:
                for at in range(start, end):
                    row[np.uint32(simd.item(index.rows, at))] += value * simd.item(index.values, at)
