"""Blocks and products of any kernel on one thread, each by the fastest way that it allows.

Every kernel has the slow way, which is `block` a tile at a time. Radial ones have fused loops,
and built-in ones go through dot products where the rows are sparse or very wide.
"""

from collections.abc import Callable
from functools import lru_cache, partial, singledispatch
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.sparse import SparseRows
from tailsvm.kernels import _fused, _stored, _wide
from tailsvm.kernels._base import Kernel, Mapped, Product, Scaled, Sum
from tailsvm.kernels._codes import OnCodes, expand, level_sums
from tailsvm.kernels._standard import OF_DOT_PRODUCT, Linear, Lookup, widths

_TILE_ROWS, _TILE_COLUMNS = 64, 512  # A tile and its temporaries stay in the processor's cache.


def _inner(kernel: Kernel) -> Any:
    """The kernel that has the formula."""
    return kernel.kernel if isinstance(kernel, OnCodes) else kernel


def _loops(kernel: Kernel, X: Array, dtype: Any) -> Any:
    """The fused loops for the rows of X, if the kernel has any."""
    if type(_inner(kernel)) not in _fused.SHAPES:
        return None
    if _wide.applies(kernel, X, X):
        return _wide.SparseLoops(kernel, X) if isinstance(X, SparseRows) else None
    return _fused.Loops(X, _form(kernel, X.shape[1], dtype), dtype)


@lru_cache
def _form(kernel: Kernel, n_columns: int, dtype: Any) -> _fused.Form:
    inner = _inner(kernel)
    is_code = kernel.is_code if isinstance(kernel, OnCodes) else np.zeros(n_columns, bool)
    return _fused.Form.of(_fused.SHAPES[type(inner)], widths(inner, n_columns), is_code, dtype)


@singledispatch
def fill(kernel: Kernel, X: Array, Y: Array, out: Array) -> None:
    """Write k(X, Y) into the C-contiguous `out`, whose type says how much precision is wanted."""
    if _wide.applies(kernel, X, Y):
        for rows, columns, tile in _wide.tiles(kernel, X, Y):
            out[rows, columns] = tile
    elif type(kernel) is Lookup:
        _stored.fill(kernel.matrix, X, Y, out)
    elif loops := _loops(kernel, Y, out.dtype):
        loops.fill(X, out)
    elif isinstance(kernel, OnCodes) and type(kernel.kernel) not in OF_DOT_PRODUCT:
        _fill_expanded(kernel, X, Y, out)
    else:
        for rows in slices(len(X), _TILE_ROWS):
            for columns in slices(len(Y), _TILE_COLUMNS):
                out[rows, columns] = kernel.block(X[rows], Y[columns])


def _fill_expanded(kernel: OnCodes, X: Array, Y: Array, out: Array) -> None:
    for rows in kernel.tiles(len(X)):
        left = expand(X[rows], kernel.levels)
        for columns in kernel.tiles(len(Y)):
            tile = np.empty(out[rows, columns].shape, out.dtype)
            fill(kernel.expanded, left, expand(Y[columns], kernel.levels), tile)
            out[rows, columns] = tile


@fill.register
def _fill_pair(kernel: Sum | Product, X: Array, Y: Array, out: Array) -> None:
    other = np.empty_like(out)
    fill(kernel.left, X, Y, out)
    fill(kernel.right, X, Y, other)
    (np.add if isinstance(kernel, Sum) else np.multiply)(out, other, out=out)


@fill.register
def _fill_scaled(kernel: Scaled, X: Array, Y: Array, out: Array) -> None:
    fill(kernel.kernel, X, Y, out)
    out *= kernel.factor


@fill.register
def _fill_mapped(kernel: Mapped, X: Array, Y: Array, out: Array) -> None:
    fill(kernel.kernel, kernel.map(X), kernel.map(Y), out)


@singledispatch
def multiply(kernel: Kernel, X: Array, Y: Array, coef: Array, dtype: Any = float) -> Array:
    """k(X, Y) @ coef as doubles, without the matrix; `dtype` is the least precision wanted."""
    if type(_inner(kernel)) is Linear:
        return _multiply_linear(kernel, X, Y, coef)
    X = SparseRows.of(X) if isinstance(Y, SparseRows) else X
    if coef.ndim == 1 and type(kernel) is Lookup:
        return _stored.multiply(kernel.matrix, X, Y, coef)
    if coef.ndim == 1 and (loops := _loops(kernel, X, dtype)):
        return loops.products(Y, coef, None)[0]
    out = np.zeros((len(X), *coef.shape[1:]))
    if _wide.applies(kernel, X, Y):
        for rows, columns, tile in _wide.tiles(kernel, X, Y):
            out[rows] += tile @ coef[columns]
        return out
    for columns in slices(len(Y), _TILE_COLUMNS):
        for rows in slices(len(X), 2 * _TILE_ROWS):
            tile = np.empty((len(X[rows]), len(Y[columns])))
            fill(kernel, X[rows], Y[columns], tile)
            out[rows] += tile @ coef[columns]
    return out


def _multiply_linear(kernel: Kernel, X: Array, Y: Array, coef: Array) -> Array:
    if isinstance(X, SparseRows) and coef.ndim > 1:  # The weights of all might not fit at once.
        return np.column_stack([_multiply_linear(kernel, X, Y, each) for each in coef.T])
    if not isinstance(kernel, OnCodes):
        left, right = (A.scipy if isinstance(A, SparseRows) else A for A in (X, Y))
        weights, width = right.T @ coef, _inner(kernel).width
        width = widths(_inner(kernel), X.shape[1]) if isinstance(width, tuple) else width
        return left @ (weights if np.all(width == 1) else (weights.T / width / width).T)
    width, numbers = widths(_inner(kernel), X.shape[1]), ~kernel.is_code
    out = X[:, numbers] / width[numbers] @ ((Y[:, numbers] / width[numbers]).T @ coef)
    for j in np.flatnonzero(kernel.is_code):
        out += level_sums(Y[:, j], kernel.levels[j], coef)[X[:, j].astype(np.intp)] / width[j] ** 2
    return out


@multiply.register
def _multiply_sum(kernel: Sum, X: Array, Y: Array, coef: Array, dtype: Any = float) -> Array:
    return multiply(kernel.left, X, Y, coef, dtype) + multiply(kernel.right, X, Y, coef, dtype)


@multiply.register
def _multiply_scaled(kernel: Scaled, X: Array, Y: Array, coef: Array, dtype: Any = float) -> Array:
    return kernel.factor * multiply(kernel.kernel, X, Y, coef, dtype)


@multiply.register
def _multiply_mapped(kernel: Mapped, X: Array, Y: Array, coef: Array, dtype: Any = float) -> Array:
    return multiply(kernel.kernel, kernel.map(X), kernel.map(Y), coef, dtype)


def multiplier(kernel: Kernel, X: Array, dtype: Any) -> Callable[..., Callable[[slice], None]]:
    """`Loops.adder` for any kernel, and for rows that meet many Y and coef."""
    if loops := _loops(kernel, X, dtype):
        return loops.adder

    def add(Y: Array, coef: Array, out: Array, rows: slice) -> None:
        out[rows] += multiply(kernel, X[rows], Y, coef, dtype)

    return lambda Y, coef, out: partial(add, Y, coef, out)


def multiply_both(
    kernel: Kernel, X: Array, Y: Array, coef: Array, back: Array, dtype: Any
) -> tuple[Array, Array]:
    """k(X, Y) @ coef and back @ k(X, Y)."""
    if loops := _loops(kernel, X, dtype):
        return loops.products(Y, coef, back)
    if not _wide.applies(kernel, X, Y):
        return multiply(kernel, X, Y, coef, dtype), multiply(kernel, Y, X, back, dtype)
    out, back_out = np.zeros(len(X)), np.zeros(len(Y))
    for rows, columns, tile in _wide.tiles(kernel, X, Y):
        out[rows] += tile @ coef[columns]
        back_out[columns] += back[rows] @ tile
    return out, back_out
