"""Kernels on categories that are held as codes.

A column of L levels holds 0 … L − 1, or −1 for a level not seen in training. It stands for L
indicators, all 0 for −1. So it adds [a = b ≥ 0] to a dot product, and [a ≠ b] ([a ≥ 0] + [b ≥ 0])
to a squared distance, and the built-in kernels never need the indicators themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.sparse import SparseRows
from tailsvm.kernels._base import Kernel
from tailsvm.kernels._standard import OF_DOT_PRODUCT, RADIAL, WithWidth, profile, widths

_MOST_CELLS = 2**21  # Of indicators written out at once: 16 MB.


def _sizes(levels: Sequence[int]) -> Array:
    return np.maximum(levels, 1)


def expand(X: Array, levels: Sequence[int]) -> Array:
    """X with each column of codes replaced by its indicators. A number has 0 levels."""
    sizes = _sizes(levels)
    out = np.zeros((len(X), sizes.sum()))
    for x, count, start in zip(X.T, levels, np.cumsum(sizes) - sizes, strict=True):
        if count:
            seen = np.flatnonzero(x >= 0)
            out[seen, start + x[seen].astype(np.intp)] = 1
        else:
            out[:, start] = x
    return out


def level_sums(codes: Array, count: int, coef: Array) -> Array:
    """The sum of `coef` over the rows of each level, and then a 0 for the code −1 to pick."""
    sums = np.zeros((count + 1, *coef.shape[1:]))
    np.add.at(sums, codes.astype(np.intp), coef)
    sums[-1] = 0
    return sums


def linear_coef(X: Array, levels: Sequence[int], coef: Array) -> Array:
    """`expand(X, levels).T @ coef`, without the indicators."""
    if not any(levels):
        return coef @ (X.scipy if isinstance(X, SparseRows) else X)
    parts = [
        level_sums(x, count, coef)[:-1] if count else x[None] @ coef
        for x, count in zip(X.T, levels, strict=True)
    ]
    return np.concatenate(parts)


@dataclass(frozen=True)
class OnCodes(Kernel):
    """`kernel` on the indicators that the codes stand for, which share their column's width.

    `levels` has each column's number of categories, and 0 for a column of numbers.
    """

    kernel: Kernel
    levels: tuple[int, ...]

    @property
    def bound(self) -> float:
        return self.kernel.bound

    @property
    def is_dense(self) -> bool:
        return self.kernel.is_dense

    @cached_property
    def is_code(self) -> Array:
        return np.array(self.levels) > 0

    @cached_property
    def expanded(self) -> Kernel:
        """The same kernel for the output of `expand`."""
        if isinstance(self.kernel, WithWidth) and isinstance(self.kernel.width, tuple):
            each = widths(self.kernel, len(self.levels))
            return replace(self.kernel, width=np.repeat(each, _sizes(self.levels)))
        return self.kernel

    def tiles(self, n_rows: int) -> list[slice]:
        """Runs of rows that are short enough to expand."""
        return slices(n_rows, _MOST_CELLS / _sizes(self.levels).sum())

    def block(self, X: Array, Y: Array) -> Array:
        if isinstance(self.kernel, WithWidth) and type(self.kernel) in RADIAL + OF_DOT_PRODUCT:
            return profile(self.kernel, self._pairs(self.kernel, X, Y))
        out = np.empty((len(X), len(Y)))
        for rows in self.tiles(len(X)):
            left = expand(X[rows], self.levels)
            for columns in self.tiles(len(Y)):
                out[rows, columns] = self.expanded.block(left, expand(Y[columns], self.levels))
        return out

    def _pairs(self, kernel: WithWidth, X: Array, Y: Array) -> Array:
        """The scaled points' squared distances if the kernel is radial, else their dot products."""
        width, numbers = widths(kernel, len(self.levels)), ~self.is_code
        left, right = X[:, numbers] / width[numbers], Y[:, numbers] / width[numbers]
        is_radial = type(kernel) in RADIAL
        out = cdist(left, right, "sqeuclidean") if is_radial else left @ right.T
        for j in np.flatnonzero(self.is_code):
            a, b = X[:, j, None], Y[:, j]
            own, other = (a >= 0) / width[j] ** 2, (b >= 0) / width[j] ** 2
            out += (a != b) * (own + other) if is_radial else (a == b) * own
        return out

    def diagonal(self, X: Array) -> Array:
        if type(self.kernel) in RADIAL + OF_DOT_PRODUCT:
            return self.kernel.diagonal(np.where(self.is_code, X >= 0, X))
        out = np.empty(len(X))
        for rows in self.tiles(len(X)):
            out[rows] = self.expanded.diagonal(expand(X[rows], self.levels))
        return out
