"""An inverted index of sparse rows, by which a pair of rows costs only the columns that it shares.

A radial kernel's products with those rows are fused: one other row at a time gets its dot products
with them all, which become distances, values and sums while they are in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm._runtime.sparse import Flat, SparseRows, flat, squared_distance, squared_norms
from tailsvm.kernels._fused import radial_profile

INDEXED_ROWS = 4096  # Their products with one row stay in the processor's cache.
CANCELLATION = 16.0  # The most by which a squared distance's rounding may be magnified.
_SCATTER = 12  # Elements of a vector operation that cost as much as one indexed element.


class Index(NamedTuple):
    """A hash table of the columns in use. Slot s has the entries `starts[s]` to `starts[s + 1]` of
    `rows` and `values`. A column that many rows use has all `height` values, which pads them."""

    columns: Array
    starts: Array
    rows: Array
    values: Array
    height: int

    @classmethod
    def of(cls, X: SparseRows) -> "Index":
        size = 2 ** (3 * min(len(X.data), X.n_columns) // 2).bit_length()
        columns, starts = np.full(size, -1, X.indices.dtype), np.zeros(size + 1, np.int64)
        slots, height = np.empty(len(X.data), np.int64), -(-len(X) // simd.PADDING) * simd.PADDING
        total = _assign_slots(flat(X), height, columns, slots, starts)
        index = cls(columns, starts, np.empty(total, np.uint16), np.zeros(total), height)
        _post(flat(X), slots, index, starts.copy())
        return index

    def scratch(self, Y: SparseRows) -> tuple[Array, Array, Array]:
        """Room for the products of one row of Y, and for its columns' places and factors."""
        longest = int(np.diff(Y.indptr).max(initial=0))
        return simd.aligned(self.height, float), np.empty(longest, np.int64), np.empty(longest)

    def dots(self, Y: SparseRows, out: Array) -> None:
        """Write the dot products with each row of Y into a row of `out`."""
        _dots(flat(Y), self, self.scratch(Y), out)


@inlined
def _home(columns: Array, column: int) -> int:
    """Fibonacci hashing."""
    return ((column * 0x9E3779B1) >> 16) & (len(columns) - 1)


@inlined
def _slot(columns: Array, column: int) -> int:
    """The column's slot, or else an empty one, by linear probing."""
    slot = _home(columns, column)
    while (simd.item(columns, slot) != column) & (simd.item(columns, slot) >= 0):
        slot = (slot + 1) & (len(columns) - 1)
    return slot


@compiled
def _assign_slots(X: Flat, height: int, columns: Array, slots: Array, starts: Array) -> int:
    for k in range(len(slots)):
        slot = slots[k] = _slot(columns, X.columns[k])
        columns[slot] = X.columns[k]
        starts[slot + 1] += 1
    for slot in range(len(columns)):
        count = starts[slot + 1]
        starts[slot + 1] = starts[slot] + (height if _SCATTER * count > height else count)
    return starts[-1]


@compiled
def _post(X: Flat, slots: Array, index: Index, ends: Array) -> None:
    for i in range(len(X.starts) - 1):
        for k in range(X.starts[i], X.starts[i + 1]):
            slot = slots[k]
            start = index.starts[slot]
            at = start + i if index.starts[slot + 1] - start == index.height else ends[slot]
            index.rows[at], index.values[at], ends[slot] = i, X.data[k], at + 1


@inlined
def _row_dots(Y: Flat, j: int, index: Index, scratch: Any) -> None:
    """Add row j's dot products to the first array of `scratch`."""
    (dots, places, factors), n_full = scratch, 0
    for k in range(Y.starts[j + 1], Y.starts[min(j + 2, len(Y.starts) - 1)]):
        home = _home(index.columns, simd.item(Y.columns, k))
        simd.prefetch(index.columns, home)
        simd.prefetch(index.starts, home)
    for k in range(Y.starts[j], Y.starts[j + 1]):
        slot, value = _slot(index.columns, simd.item(Y.columns, k)), simd.item(Y.data, k)
        start, end = simd.item(index.starts, slot), simd.item(index.starts, slot + 1)
        if end - start == index.height:
            places[n_full], factors[n_full], n_full = start, value, n_full + 1
        else:
            for at in range(start, end):
                dots[simd.item(index.rows, at)] += value * simd.item(index.values, at)
    for i in range(0, index.height if n_full else 0, simd.lanes(dots)):
        total = simd.load(dots, i)
        for k in range(n_full):
            column = simd.load(index.values, simd.item(places, k) + i)
            total = column * simd.item(factors, k) + total
        simd.store(dots, i, total)


@compiled
def _dots(Y: Flat, index: Index, scratch: Any, out: Array) -> None:
    for j in range(len(out)):
        _row_dots(Y, j, index, scratch)
        dots, row = scratch[0], out[j]
        for i in range(len(row)):
            row[i], dots[i] = dots[i], 0.0


@inlined
def to_distances(row: Array, left: Any, j: int, right: Any, near: float) -> None:
    """Turn the dot products of row j of `left` with all of `right` into squared distances.

    Each side is a table and its rows' squared norms. A distance that has lost digits is summed from
    the differences, unless the two norms add up to `near` at most.
    """
    own, norms, n_cancelled = left[1][j], right[1], 0
    for i in range(len(norms)):
        row[i] = own + norms[i] - 2 * row[i]
        n_cancelled += _has_cancelled(row[i], own + norms[i], near)
    for i in range(len(norms) if n_cancelled else 0):
        if _has_cancelled(row[i], own + norms[i], near):
            row[i] = squared_distance(left[0], j, right[0], i)


@inlined
def _has_cancelled(distance: float, both: float, near: float) -> bool:
    return (not CANCELLATION * distance >= both) & (both > near)


@compiled
def _products(
    indexed: Any, index: Index, others: Any, form: Any, scratch: Any, forth: Any, back: Any
) -> None:
    """`forth` is (coef on the others, out for the indexed rows), and `back` is the reverse."""
    (shape, factor, near), row = form, scratch[0]
    for j in range(len(others[1])):
        _row_dots(others[0], j, index, scratch)
        to_distances(row, others, j, indexed, near)
        total, coef = simd.filled(row, 0.0), forth[0][j]
        for i in range(0, index.height, simd.lanes(row)):
            value = radial_profile(simd.load(row, i) * factor, shape)
            simd.store(row, i, simd.filled(row, 0.0))
            simd.store(forth[1], i, value * coef + simd.load(forth[1], i))
            total = value * simd.load(back[0], i) + total
        back[1][j] += simd.total(total)


class IndexedRows:
    """At most `INDEXED_ROWS` rows X under a radial kernel, whose `form` is its shape, its factor on
    squared distances and its `near`."""

    def __init__(self, X: SparseRows, form: tuple[int, float, float]) -> None:
        self._rows, self._index, self._form = (flat(X), squared_norms(X)), Index.of(X), form

    def products(self, Y: SparseRows, coef: Array, back: Array | float) -> tuple[Array, Array]:
        """K coef and Kᵀ back, where K = k(X, Y)."""
        n, index, back_out = len(self._rows[1]), self._index, np.zeros(len(Y))
        out, padded = simd.aligned(2 * index.height, float).reshape(2, -1)
        padded[:n] = back
        others, forth = (flat(Y), squared_norms(Y)), (np.array(coef, float), out)
        _products(
            self._rows, index, others, self._form, index.scratch(Y), forth, (padded, back_out)
        )
        return out[:n], back_out
