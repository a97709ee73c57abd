"""Sparse rows that can be cut, stacked and sorted as a dense table's are, and are never made dense.

`Flat` is the one form in which compiled loops read rows of either sort.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined

WIDE = 100  # Columns beyond which a dense table is better worked on by rows, as a sparse one is.


class Flat(NamedTuple):
    """Row i is `data[starts[i] : starts[i + 1]]`: in every column if it `is_dense`, or else in
    those of `columns`."""

    data: Array
    columns: Array
    starts: Array
    is_dense: bool


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows of doubles, each with its columns in increasing order.

    NumPy's `concatenate`, `vstack`, `unique` and `array_equal` take them as a table of rows.
    """

    data: Array
    indices: Array
    indptr: Array
    n_columns: int

    @classmethod
    def of(cls, X: Any) -> "SparseRows":
        """From a table in any form. It shares the arrays of one that is in this form already."""
        if isinstance(X, SparseRows):
            return X
        matrix = sparse.csr_array(X, dtype=float)
        matrix.check_format()  # The compiled loops trust the indices.
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return cls._from_scipy(matrix)

    @classmethod
    def _from_scipy(cls, matrix: Any) -> "SparseRows":
        index = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
        indices, indptr = (np.require(a, index, "C") for a in (matrix.indices, matrix.indptr))
        return cls(np.require(matrix.data, float, "C"), indices, indptr, int(matrix.shape[1]))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    @property
    def scipy(self) -> Any:
        return sparse.csr_array((self.data, self.indices, self.indptr), self.shape)

    def __getitem__(self, key: Any) -> "SparseRows":
        if not (isinstance(key, slice) and key.step is None):
            return self._from_scipy(self.scipy[key])
        start, stop, _ = key.indices(len(self))
        indptr = self.indptr[start : max(stop, start) + 1]
        entries = slice(indptr[0], indptr[-1])
        return SparseRows(
            self.data[entries], self.indices[entries], indptr - indptr[0], self.n_columns
        )

    def take(self, rows: Array, axis: int = 0) -> "SparseRows":
        return self[rows]

    def __truediv__(self, by_column: Array) -> Self:
        return replace(self, data=self.data / by_column[self.indices])

    def tobytes(self) -> bytes:
        return self.data.tobytes() + self.indices.tobytes() + self.indptr.tobytes()

    def ranks(self) -> Array:
        """Each row's place among the distinct rows, in the lexicographic order of dense ones."""
        rows, firsts = flat(self), np.empty(len(self), np.int64)
        _first_keys(rows, self.n_columns, firsts)
        order = np.argsort(firsts, kind="stable")
        ends = np.append(np.flatnonzero(np.diff(firsts[order])) + 1, len(self))
        ranks = np.empty(len(self), np.int64)
        _rank(rows, ends, order, np.empty_like(order), ranks)
        return ranks

    def starts_a_run(self) -> Array:
        """Whether each row differs from the one before."""
        out = np.ones(len(self), bool)
        _differs(flat(self), out)
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        known: dict[Any, Any] = {np.concatenate: _stacked, np.vstack: _stacked, np.unique: _unique}
        known[np.array_equal] = _are_equal
        return known[function](*args, **options) if function in known else NotImplemented


def _stacked(parts: Sequence[Any]) -> SparseRows:
    return SparseRows.of(sparse.vstack([SparseRows.of(part).scipy for part in parts], "csr"))


def _unique(X: SparseRows, axis: int, return_inverse: bool = False) -> Any:
    _, first, inverse = np.unique(X.ranks(), return_index=True, return_inverse=True)
    return (X[first], inverse) if return_inverse else X[first]


def _are_equal(left: Any, right: Any, equal_nan: bool = False) -> bool:
    left, right = SparseRows.of(left), SparseRows.of(right)
    return left.shape == right.shape and left.tobytes() == right.tobytes()


def flat(X: Any) -> Flat:
    if isinstance(X, SparseRows):
        return Flat(X.data, X.indices, X.indptr.astype(np.int64), False)
    starts = np.arange(len(X) + 1) * X.shape[1]
    return Flat(np.require(X, float, "C").reshape(-1), np.empty(0, np.int32), starts, True)


def is_wide(X: Any) -> bool:
    return isinstance(X, SparseRows) or X.shape[1] > WIDE


def row_size(X: Any) -> int:
    """The numbers that a row holds, on average."""
    return len(X.data) // max(len(X), 1) + 1 if isinstance(X, SparseRows) else X.shape[1]


def squared_norms(X: Any) -> Array:
    if not isinstance(X, SparseRows):
        return np.vecdot(X, X)
    out = np.empty(len(X))
    _squared_norms(flat(X), out)
    return out


@compiled
def _squared_norms(X: Flat, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for value in X.data[X.starts[i] : X.starts[i + 1]]:
            total += value * value
        out[i] = total


@inlined
def squared_distance(X: Flat, i: int, Y: Flat, j: int) -> float:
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
def _first_difference(X: Flat, i: int, j: int) -> float:
    """Row i less row j, in the first column where they differ; 0 if they are equal."""
    a, b, a_end, b_end = X.starts[i], X.starts[j], X.starts[i + 1], X.starts[j + 1]
    while a < a_end or b < b_end:
        has_a = a < a_end and (b == b_end or X.columns[a] <= X.columns[b])
        has_b = b < b_end and (a == a_end or X.columns[b] <= X.columns[a])
        difference = (X.data[a] if has_a else 0.0) - (X.data[b] if has_b else 0.0)
        if difference != 0:
            return difference
        a, b = a + has_a, b + has_b
    return 0.0


@compiled
def _differs(X: Flat, out: Array) -> None:
    for i in range(1, len(out)):
        out[i] = _first_difference(X, i - 1, i) != 0


@compiled
def _first_keys(X: Flat, n_columns: int, out: Array) -> None:
    """A key from each row's first entry, by which rows sort as their dense forms begin to."""
    for i in range(len(out)):
        out[i] = 0
        for k in range(X.starts[i], X.starts[i + 1]):
            if X.data[k] != 0:
                out[i] = (n_columns - X.columns[k]) * (1 if X.data[k] > 0 else -1)
                break


@compiled
def _rank(X: Flat, ends: Array, order: Array, merged: Array, ranks: Array) -> None:
    """Merge-sort each run of `order` up to one of the `ends`, and number the distinct rows."""
    start, rank = 0, -1
    for end in ends:
        width = 1
        while width < end - start:
            for low in range(start, end, 2 * width):
                middle, high = min(low + width, end), min(low + 2 * width, end)
                a, b = low, middle
                for k in range(low, high):
                    is_a = a < middle and (
                        b == high or _first_difference(X, order[a], order[b]) <= 0
                    )
                    merged[k] = order[a if is_a else b]
                    a, b = a + is_a, b + (not is_a)
            for k in range(start, end):
                order[k] = merged[k]
            width *= 2
        for k in range(start, end):
            rank += k == start or _first_difference(X, order[k - 1], order[k]) != 0
            ranks[order[k]] = rank
        start = end
