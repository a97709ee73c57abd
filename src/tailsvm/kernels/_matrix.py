"""The kernel matrix as an operator: blocks and products, threaded, and never stored whole."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from operator import call
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.sparse import SparseRows, is_wide
from tailsvm._runtime.threads import Resources
from tailsvm.kernels import _wide
from tailsvm.kernels._base import Kernel
from tailsvm.kernels._chain import Chain
from tailsvm.kernels._evaluation import fill, multiplier, multiply, multiply_both
from tailsvm.kernels._standard import OF_DOT_PRODUCT, RADIAL, Linear, Lookup

# Work is counted in entries × (features + 12), about the arithmetic of a radial kernel. A piece
# is at least worth a thread's waking, and at most a small fraction of a second, for Ctrl-C.
_LEAST_WORK, _MOST_WORK = 1.2e7, 2e9
_MOST_CELLS = 2**17  # Of points copied, or of a block filled, by one piece.
_LEAST_SQUARE = 1500  # Columns from which symmetry is worth using.
_TYPICAL_COLUMNS = 800  # Of a product with `RowsOfMatrix`: about a working set.
_CACHED_SIDE = 448  # Of a tile that is transposed within the processor's cache.
_LEAST_CHAIN = 500  # Centres from which a chain is faster than the fused loop.


def _pieces(n_rows: int, n_columns: int, X: Array, most_rows: int) -> list[slice]:
    """Slices of `n_rows` rows like those of X, sized for the threads and for the cache."""
    if isinstance(X, SparseRows) or X.shape[1] > _wide.VERY_WIDE:
        return _wide.pieces(n_rows, X)
    n_features = X.shape[1]
    work = n_rows * n_columns * (n_features + 12)
    doublings = int(math.log(max(work / _LEAST_WORK, 1), 4) + 0.5)
    # Each piece lays out all the columns again, which only many rows repay.
    count = min(2**doublings, max(n_rows // 2048, 8))
    count = max(count, work / _MOST_WORK, n_rows / max(most_rows, 1), 1)
    return slices(n_rows, simd.PADDING * math.ceil(n_rows / count / simd.PADDING))


def _most_points(X: Array, resources: Resources) -> int:
    """The most rows or centres in a piece, whose laid-out copy must fit in the memory."""
    if isinstance(X, SparseRows) or X.shape[1] > _wide.VERY_WIDE:  # Those are not copied.
        return 2**31
    return (4 if resources.memory > 1e9 else 1) * _MOST_CELLS // X.shape[1] + 1


def apply(
    kernel: Kernel,
    X: Array,
    centres: Array,
    coef: Array,
    resources: Resources,
    dtype: Any = float,
    any_order: bool = False,
) -> Array:
    """Σ_j coef_j k(x, centres_j) for each row x. `coef` may have several columns.

    If `any_order`, the order of the sums may depend on the memory allowed.
    """
    if type(kernel) is Linear and is_wide(X):
        return multiply(kernel, X, centres, coef)
    out = np.zeros((len(X), *coef.shape[1:]))
    chain = Chain.of(kernel, centres) if len(centres) > _LEAST_CHAIN else None
    if chain is not None:
        for column in np.ndindex(coef.shape[1:]):
            out[:, *column] = chain.values(X[:, 0], coef[:, *column])
        return out
    most = _most_points(X, resources if any_order else Resources(1, 0)) + simd.PADDING * (
        not any_order
    )

    def work(rows: slice) -> None:
        for some in slices(len(centres), most):
            out[rows] += multiply(kernel, X[rows], centres[some], coef[some], dtype)

    resources.map(work, _pieces(len(X), len(centres), X, most))
    return out


def _symmetric(kernel: Kernel, X: Array, coef: Array, resources: Resources, dtype: Any) -> Array:
    """k(X, X) @ coef, from the tiles on and above the diagonal."""
    side = min(max(len(X) // 10, 512), 4096, _most_points(X, resources))
    parts = slices(len(X), -(-side // simd.PADDING) * simd.PADDING)
    parts = _wide.pieces(len(X), X) if isinstance(X, SparseRows) else parts
    tiles = [(a, b) for i, a in enumerate(parts) for b in parts[i + 1 :]] + [(a, a) for a in parts]

    def work(tile: tuple[slice, slice]) -> tuple[Array, Any]:
        a, b = tile
        if a == b:
            return multiply(kernel, X[a], X[a], coef[a], dtype), 0.0
        return multiply_both(kernel, X[a], X[b], coef[b], coef[a], dtype)

    out = np.zeros(len(X))
    for wave in slices(len(tiles), 64):
        for (a, b), (left, right) in zip(
            tiles[wave], resources.map(work, tiles[wave]), strict=True
        ):
            out[a] += left
            out[b] += right
    return out


def block(
    kernel: Kernel, X: Array, Y: Array, resources: Resources, out: Array | None = None
) -> Array:
    """k(x, y) for all pairs, in `out`'s precision if that is given."""
    matrix = np.empty((len(X), len(Y))) if out is None else out
    pieces = _pieces(len(X), len(Y), X, 4 * _MOST_CELLS // max(len(Y), 1))
    resources.map(lambda rows: fill(kernel, X[rows], Y, matrix[rows]), pieces)
    return matrix


def starts_a_site(X: Array) -> Array:
    """Whether each row differs from the one before."""
    if isinstance(X, SparseRows):
        return X.starts_a_run()
    is_new = np.concatenate(
        [np.ones(min(len(X), 1), bool), np.any(X[1:, :8] != X[:-1, :8], axis=1)]
    )
    tied = np.flatnonzero(~is_new) if X.shape[1] > 8 else is_new[:0]  # Few rows of most tables.
    for some in slices(len(tied), _MOST_CELLS / X.shape[1]):
        is_new[tied[some]] = np.any(X[tied[some]] != X[tied[some] - 1], axis=1)
    return is_new


class KernelMatrix:
    """K on the rows of X. Neighbouring rows with the same x share a site, and its arithmetic."""

    def __init__(self, kernel: Kernel, X: Array, resources: Resources) -> None:
        self.kernel, self.X, self.resources = kernel, X, resources
        is_new = starts_a_site(X)
        self.site = np.cumsum(is_new) - 1
        self._first = np.flatnonzero(is_new)
        self._shares_sites = self.site[-1] < 0.9 * len(X)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def on_one_thread(self) -> "KernelMatrix":
        """The same matrix, for work that runs beside other work."""
        alone = copy.copy(self)
        alone.resources = replace(self.resources, threads=1)
        return alone

    @cached_property
    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.X)

    @cached_property
    def chain(self) -> Chain | None:
        return Chain.of(self.kernel, self.X)

    @property
    def _gains_by_symmetry(self) -> bool:
        return self.chain is None and type(self.kernel) not in (Linear, Lookup)

    @cached_property
    def single_error(self) -> float:
        """The largest error seen in some entries computed in single precision."""
        rows = spread_rows(len(self), 96 / len(self))
        if self.diagonal.max() > 1e20:
            return math.inf
        single = self.block(rows, np.empty((len(rows), len(rows)), np.float32))
        return float(np.abs(single - self.block(rows)).max())

    def block(self, rows: Array, out: Array | None = None) -> Array:
        """K[rows, rows]."""
        points = self.X[rows]
        return block(self.kernel, points, points, self.resources, out)

    def square(self, rows: Array, dtype: Any) -> Array:
        """A large K[rows, rows], from the tiles on and above its diagonal."""
        points, out = self.X[rows], np.empty((len(rows), len(rows)), dtype)

        def work(tile: tuple[slice, slice]) -> None:
            a, b = tile
            values = np.empty(out[a, b].shape, dtype)
            fill(self.kernel, points[a], points[b], values)
            out[a, b], out[b, a] = values, values.T

        parts = slices(len(rows), _CACHED_SIDE)
        self.resources.map(work, list(combinations_with_replacement(parts, 2)))
        return out

    def whole(self) -> Array:
        """K itself, in doubles."""
        if type(self.kernel) in RADIAL + OF_DOT_PRODUCT:
            return _wide.square(self.kernel, self.X, self.resources)
        return self.square(np.arange(len(self)), float)

    def product(self, rows: Array | None, columns: Array, coef: Array, dtype: Any = float) -> Array:
        """K[rows, columns] @ coef, for all rows if `rows` is None."""
        if len(columns) == 0 or (rows is not None and len(rows) == 0):
            return np.zeros((len(self if rows is None else rows), *coef.shape[1:]))
        rows = np.arange(len(self)) if rows is None else rows
        if not self._shares_sites:
            return self._product(rows, columns, coef, dtype)
        is_new = np.diff(self.site[rows], prepend=-1) != 0
        columns, coef = self.merged(columns, coef)
        firsts = self._first[self.site[rows[is_new]]]
        values = self._product(firsts, self._first[self.site[columns]], coef, dtype)
        return values[np.cumsum(is_new) - 1]

    def _product(self, rows: Array, columns: Array, coef: Array, dtype: Any) -> Array:
        """K[rows, columns] @ coef, from one triangle where the columns are among the rows."""
        centres, resources = self.X.take(columns, axis=0), self.resources
        if (
            self._gains_by_symmetry
            and coef.ndim == 1
            and _LEAST_SQUARE <= len(columns) <= len(rows)
        ):
            at = np.minimum(np.searchsorted(rows, columns), len(rows) - 1)
            if np.array_equal(rows[at], columns) and np.all(at[1:] > at[:-1]):
                out, rest = np.empty(len(rows)), np.delete(np.arange(len(rows)), at)
                out[at] = _symmetric(self.kernel, centres, coef, resources, dtype)
                out[rest] = self.product(rows[rest], columns, coef, dtype)
                return out
        return apply(self.kernel, self.X.take(rows, axis=0), centres, coef, resources, dtype, True)

    def merged(self, columns: Array, coef: Array) -> tuple[Array, Array]:
        """The same expansion, with neighbouring terms of one site added up."""
        if len(self._first) == len(self):
            return columns, coef
        starts = np.flatnonzero(np.diff(self.site[columns], prepend=-1))
        return columns[starts], np.add.reduceat(coef, starts) if len(starts) else coef


@dataclass(frozen=True, eq=False)
class Deferred:
    """A product whose `jobs` may run at once and beside other work; `result` then gives it."""

    jobs: Sequence[Callable[[], Any]]
    result: Callable[[], Array]

    def run(self, resources: Resources) -> Array:
        resources.map(call, self.jobs)
        return self.result()


class RowsOfMatrix:
    """Some rows of K, laid out once to be multiplied with many sets of a few hundred columns."""

    def __init__(self, matrix: KernelMatrix, rows: Array, dtype: Any) -> None:
        is_new = np.diff(matrix.site[rows], prepend=-1) != 0
        points, self._site = matrix.X.take(rows[is_new], axis=0), np.cumsum(is_new) - 1
        self._pieces = _pieces(len(points), _TYPICAL_COLUMNS, points, len(self._site) + 1)
        self._adder = multiplier(matrix.kernel, points, dtype)
        self._matrix, self._n_sites = matrix, len(points)

    def product(self, columns: Array, coef: Array) -> Deferred:
        """K[rows, columns] @ coef."""
        columns, coef = self._matrix.merged(columns, coef)
        out, site = np.zeros(self._n_sites + simd.PADDING), self._site
        add = self._adder(self._matrix.X.take(columns, axis=0), coef, out)
        return Deferred(
            [partial(add, rows) for rows in self._pieces if len(columns)],
            lambda: out[: len(site)] if self._n_sites == len(site) else out[site],
        )
