"""The built-in kernels on sparse rows and on very wide ones, by way of their dot products.

Dense products are BLAS's, and sparse ones come from an inverted index. A squared distance is
‖x‖² + ‖y‖² − 2⟨x, y⟩, unless that would lose digits that matter.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.sparse import SparseRows, flat, squared_norms
from tailsvm._runtime.threads import Resources
from tailsvm.kernels import _fused
from tailsvm.kernels._fused import radial_profile
from tailsvm.kernels._indexed import CANCELLATION, INDEXED_ROWS, Index, IndexedRows, to_distances
from tailsvm.kernels._standard import OF_DOT_PRODUCT, RADIAL, Matern12, profile, scaled

VERY_WIDE = 1000  # Columns beyond which a panel of the fused loops leaves the processor's cache.
BLAS_ROWS = 512  # Of a product that brings BLAS near its peak.
_STRIP_ROWS = 1024  # Of an index that repays looking a row's columns up in it.
_TILE_CELLS = 2**17  # Of a tile that stays in the second-level cache.


def applies(kernel: Any, X: Any, Y: Any) -> bool:
    is_sparse = isinstance(X, SparseRows) or isinstance(Y, SparseRows)
    return (is_sparse or X.shape[1] > VERY_WIDE) and type(kernel) in RADIAL + OF_DOT_PRODUCT


def pieces(n_rows: int, X: Any, least_count: int = 2) -> list[slice]:
    """Runs of rows like those of X, each worth an index, or a packed copy of the other rows."""
    most = INDEXED_ROWS if isinstance(X, SparseRows) else BLAS_ROWS
    count = least_count * math.ceil(n_rows / most / least_count) if n_rows > most / 2 else 1
    return slices(n_rows, simd.PADDING * math.ceil(n_rows / count / simd.PADDING))


def tiles(kernel: Any, X: Any, Y: Any) -> Iterator[tuple[slice, slice, Array]]:
    """Rows, columns, and k(X[rows], Y[columns]), which the next tile overwrites."""
    is_sparse = isinstance(X, SparseRows) or isinstance(Y, SparseRows)
    if is_sparse:
        X, Y = SparseRows.of(X), SparseRows.of(Y)
    width, (X, Y) = _conditioned(kernel, X, Y)
    norms = squared_norms(X)
    for columns in slices(len(Y), INDEXED_ROWS if is_sparse else BLAS_ROWS):
        right = Y[columns]
        index, right_norms = Index.of(right) if is_sparse else None, squared_norms(right)
        height = min(_TILE_CELLS // len(right) if is_sparse else BLAS_ROWS, len(X))
        storage = simd.aligned(height * len(right) + simd.PADDING, float)
        for rows in slices(len(X), height):
            left = X[rows]
            tile = storage[: len(left) * len(right)].reshape(len(left), -1)
            if index is None:
                np.matmul(left, right.T, out=tile)
            else:
                index.dots(left, tile)
            _to_values(kernel, width, (left, norms[rows]), (right, right_norms), tile, storage)
            yield rows, columns, tile


def square(kernel: Any, X: Array, resources: Resources) -> Array:
    """k(X, X), from the products on and above the diagonal."""
    if isinstance(X, SparseRows):
        return _sparse_square(kernel, X, resources)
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


def _sparse_square(kernel: Any, X: SparseRows, resources: Resources) -> Array:
    """Each strip of rows is indexed once."""
    out = np.empty((len(X), len(X)))

    def work(strip: slice) -> None:
        for rows, _, tile in tiles(kernel, X[: strip.stop], X[strip]):
            out[rows, strip], out[strip, rows] = tile, tile.T

    resources.map(work, slices(len(X), _STRIP_ROWS)[::-1])  # The longest first.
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
            if 0 < CANCELLATION * squared_norms(some - centre).mean() < 2 * (centre @ centre):
                points = [X - centre for X in points]
    return width, points


def _form(kernel: Any, width: float) -> tuple[int, float, float]:
    """The shape, the factor on squared distances, and the norms up to which they may cancel."""
    shape = _fused.SHAPES[type(kernel)]
    near = 0.0 if type(kernel) is Matern12 else 2 * CANCELLATION * width * width
    return shape, _fused.distance_factor(shape, width), near


def _to_values(
    kernel: Any, width: float, left: Any, right: Any, tile: Array, storage: Array
) -> None:
    """Turn a tile of dot products, which begins its padded `storage`, into the kernel's values.

    `left` and `right` are each a table and its rows' squared norms.
    """
    if type(kernel) in RADIAL:
        sides = ((flat(X), norms) for X, norms in (left, right))
        _to_radial(*sides, _form(kernel, width), tile, storage)
    else:
        tile[:] = profile(kernel, tile / width / width)


@compiled
def _to_radial(left: Any, right: Any, form: Any, tile: Array, storage: Array) -> None:
    shape, factor, near = form
    for j in range(len(tile)):
        to_distances(tile[j], left, j, right, near)
    for k in range(0, tile.size, simd.lanes(storage)):
        simd.store(storage, k, radial_profile(simd.load(storage, k) * factor, shape))


class SparseLoops:
    """`_fused.Loops` for sparse rows X, which are indexed piece by piece when first needed."""

    def __init__(self, kernel: Any, X: SparseRows) -> None:
        self._kernel, self._X = kernel, X
        self._pieces: dict[int, IndexedRows] = {}

    def _indexed(self, X: SparseRows) -> IndexedRows:
        width, (X,) = _conditioned(self._kernel, X)
        return IndexedRows(X, _form(self._kernel, width))

    def products(self, Y: Any, coef: Array, back: Array | None) -> tuple[Array, Array]:
        """K coef and Kᵀ back. The longer side is indexed, so that fewer columns are looked up."""
        X, Y, back = self._X, SparseRows.of(Y), np.zeros(len(self._X)) if back is None else back
        if len(Y) > len(X):
            return SparseLoops(self._kernel, Y).products(X, back, coef)[::-1]
        out, back_out, (Y,) = np.empty(len(X)), np.zeros(len(Y)), _conditioned(self._kernel, Y)[1]
        for rows in pieces(len(X), X, least_count=1):
            out[rows], part = self._indexed(X[rows]).products(Y, coef, back[rows])
            back_out += part
        return out, back_out

    def adder(self, Y: SparseRows, coef: Array, out: Array) -> Callable[[slice], None]:
        """A function that adds k(X[rows], Y) @ coef to `out[rows]`, for one of X's `pieces`."""
        (Y,) = _conditioned(self._kernel, Y)[1]

        def add(rows: slice) -> None:
            if rows.start not in self._pieces:
                self._pieces[rows.start] = self._indexed(self._X[rows])
            out[rows] += self._pieces[rows.start].products(Y, coef, 0.0)[0]

        return add
