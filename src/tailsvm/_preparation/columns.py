"""The median and the spread of `statistics`, for many columns at once, each held as a row."""

from typing import Any

import numpy as np

from tailsvm._preparation.statistics import deviations
from tailsvm._preparation.wide import CACHED_CELLS
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.threads import Resources

_FILL_CELLS, _FILL_ROWS = 2**20, 50  # A sample's median is then within a fifth of a deviation.


def _medians(values: Array, weights: Array, skips_zeros: bool = False) -> Array:
    """The weighted median of each row; with `skips_zeros`, of its positive values, or else 0."""
    n = values.shape[1]
    if weights.min() == weights.max():
        ordered = np.sort(values, axis=1)
        skipped = (
            np.count_nonzero(ordered == 0, axis=1) if skips_zeros else np.zeros(len(values), int)
        )
        ends = [(n + skipped - 1) // 2, (n + skipped) // 2]
    else:
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        weights = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis=1)
        shares = np.cumsum(weights * (ordered > 0) if skips_zeros else weights, axis=1)
        ends = [
            np.sum(shares < (0.5 + slack) * shares[:, -1:], axis=1) for slack in (-1e-12, 1e-12)
        ]
    low, high = (ordered[np.arange(len(values)), np.minimum(end, n - 1)] for end in ends)
    return low / 2 + high / 2


def _spreads(sizes: Array, weights: Array, total: float) -> Array:
    """`statistics.feature_spread` of each row of absolute deviations, which it overwrites."""
    typical = _medians(sizes, weights, skips_zeros=True)
    with np.errstate(over="ignore"):
        sizes /= np.where(typical > 0, typical, 1)[:, None]
    capped = np.square(np.minimum(sizes, 4, out=sizes), out=sizes)
    return typical * np.maximum(np.sqrt(np.vecdot(capped, weights) / total), 0.5)


def _both(values: Array, weights: Array) -> Array:
    centres = _medians(values, weights)
    return np.array(
        [centres, _spreads(deviations(values, centres[:, None]), weights, weights.sum())]
    )


def _batches(columns: Array, n_rows: int) -> list[Array]:
    return [columns[some] for some in slices(len(columns), max(CACHED_CELLS / n_rows, 8))]


def _transposed(X: Array, columns: Array) -> Array:
    is_run = columns[-1] - columns[0] < len(columns)
    return np.ascontiguousarray(X[:, slice(columns[0], columns[-1] + 1) if is_run else columns].T)


def medians_and_spreads(X: Array, columns: Array, weights: Array, resources: Resources) -> Array:
    """The weighted medians and the spreads of some columns of a dense table, in two rows."""
    parts = resources.map(
        lambda some: _both(_transposed(X, some), weights), _batches(columns, len(X))
    )
    return np.hstack([np.empty((2, 0)), *parts])


def rough_medians(X: Array, columns: Array, weights: Array) -> Array:
    """The medians of some columns, from a sample of the rows if the table is large."""
    rows = spread_rows(len(X), max(_FILL_CELLS / X.shape[1], _FILL_ROWS) / len(X))
    return _medians(_transposed(X[rows], columns), weights[rows]) if len(columns) else np.empty(0)


def sparse_spreads(X: SparseRows, weights: Array, resources: Resources) -> Array:
    """Each column's spread about its median, which is 0 unless half its weight is on entries."""
    by_column, total, spreads = X.scipy.tocsc(), float(weights.sum()), np.zeros(X.n_columns)
    counts, is_even = np.diff(by_column.indptr), weights.min() == weights.max()
    held = (
        counts * weights[0]
        if is_even
        else np.bincount(X.indices, np.repeat(weights, np.diff(X.indptr)), X.n_columns)
    )
    is_full = held > (0.5 - 1e-9) * total

    def of_full(columns: Array) -> None:
        spreads[columns] = _both(np.ascontiguousarray(by_column[:, columns].toarray().T), weights)[
            1
        ]

    def of_others(columns: Array) -> None:
        """Columns of similar length, padded with zeros."""
        places = np.arange(counts[columns].max())
        entries: Any = np.minimum(by_column.indptr[columns, None] + places, by_column.nnz - 1)
        sizes = np.abs(by_column.data[entries]) * (places < counts[columns, None])
        own = np.full(len(places), weights[0]) if is_even else weights[by_column.indices[entries]]
        spreads[columns] = _spreads(sizes, own, total)

    resources.map(of_full, _batches(np.flatnonzero(is_full), len(X)))
    digits = np.where(is_full, 0, np.frexp(counts)[1])
    lengths = range(1, int(digits.max()) + 1)
    resources.map(
        of_others, [b for k in lengths for b in _batches(np.flatnonzero(digits == k), 2**k)]
    )
    return spreads
