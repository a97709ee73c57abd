"""Products of dense or sparse rows with a vector of weights, and the fit that they make."""

import math
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled, inlined
from tailsvm._runtime.sparse import Flat, SparseRows, flat, row_size
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Expansion, Solution, rounding_floor
from tailsvm.kernels import Linear
from tailsvm.kernels._standard import scaled, widths

_PIECE = 2**18  # Entries that are worth a thread.
ENGINE = "weights"


@inlined
def dot(X: Flat, i: int, w: Array) -> float:
    start, size, total = X.starts[i], X.starts[i + 1] - X.starts[i], 0.0
    if not X.is_dense:
        for k in range(start, start + size):
            total += simd.item(X.data, k) * simd.item(w, simd.item(X.columns, k))
        return total
    whole, sums = size - size % simd.lanes(w), simd.filled(w, 0.0)
    for k in range(0, whole, simd.lanes(w)):
        sums = simd.load(X.data, start + k) * simd.load(w, k) + sums
    for k in range(whole, size):
        total += simd.item(X.data, start + k) * simd.item(w, k)
    return total + simd.total(sums)


@inlined
def add(X: Flat, i: int, factor: float, w: Array) -> None:
    """w += factor · row i."""
    start, size = X.starts[i], X.starts[i + 1] - X.starts[i]
    if not X.is_dense:
        for k in range(start, start + size):
            w[np.uint64(simd.item(X.columns, k))] += factor * simd.item(X.data, k)
        return
    whole = size - size % simd.lanes(w)
    for k in range(0, whole, simd.lanes(w)):
        simd.store(w, k, simd.load(X.data, start + k) * factor + simd.load(w, k))
    for k in range(whole, size):
        w[k] += factor * simd.item(X.data, start + k)


@inlined
def fetch_ahead(X: Flat, rows: Array, at: int, w: Array) -> None:
    """Ask memory for what the rows after `rows[at]` need, each stage a row before its use."""
    last = len(rows) - 1
    simd.prefetch(X.starts, rows[min(at + 4, last)])
    start, end = X.starts[rows[min(at + 2, last)]], X.starts[rows[min(at + 2, last)] + 1]
    for k in range(start, min(end, start + 128), 8):  # The processor follows a longer row itself.
        simd.prefetch(X.data, k)
        if not X.is_dense:
            simd.prefetch(X.columns, k)
    if not X.is_dense:
        for k in range(X.starts[rows[min(at + 1, last)]], X.starts[rows[min(at + 1, last)] + 1]):
            simd.prefetch(w, simd.item(X.columns, k))


@compiled
def _dots(X: Flat, rows: Array, w: Array, out: Array) -> None:
    for at in range(len(rows)):
        out[at] = dot(X, rows[at], w)


@compiled
def _combine(X: Flat, rows: Array, coef: Array, out: Array) -> None:
    for at in range(len(rows)):
        add(X, rows[at], coef[at], out)


@compiled
def _curve(X: Flat, rows: Array, weights: Array, v: Array, out: Array) -> None:
    """out += Zᵀ diag(weights) Z v, where Z has the rows and then a column of ones."""
    for at in range(len(rows)):
        factor = weights[at] * (dot(X, rows[at], v) + v[-1])
        add(X, rows[at], factor, out)
        out[-1] += factor


class LinearRows:
    """Rows divided by the kernel's width, and their squared `norms`.

    A vector of weights has one more entry, for the intercept.
    """

    def __init__(self, kernel: Linear, X: Any, resources: Resources, norms: Array) -> None:
        self.kernel, self.resources, self.norms = kernel, resources, norms
        self.X: Any = X if kernel.width == 1 else scaled(kernel, X)
        self.flat, self.all = flat(self.X), np.arange(len(X))
        self.is_sparse, self.size = isinstance(X, SparseRows), row_size(X)

    def __len__(self) -> int:
        return len(self.all)

    def zeros(self) -> Array:
        return simd.aligned(self.X.shape[1] + 1, float)

    def _pieces(self, n_rows: int, most: int) -> list[slice]:
        count = min(max(n_rows * self.size // _PIECE // 2 * 2, 1), most)
        return slices(n_rows, math.ceil(n_rows / count))

    def dots(self, w: Array) -> Array:
        """⟨w, x⟩ in every row."""
        out = np.empty(len(self))
        self.resources.map(
            lambda some: _dots(self.flat, self.all[some], w, out[some]), self._pieces(len(self), 16)
        )
        return out

    def _summed(self, loop: Any, rows: Array, coef: Array, *others: Array) -> Array:
        """The sum of a loop over pieces of the rows. Each needs a whole vector, so they are few."""

        def work(some: slice) -> Array:
            loop(self.flat, rows[some], coef[some], *others, out := self.zeros())
            return out

        most = 8 if len(rows) * self.size > 100 * self.X.shape[1] else 2
        total, *rest = self.resources.map(work, self._pieces(len(rows), most)) or [self.zeros()]
        for each in rest:
            total += each
        return total

    def combination(self, alpha: Array) -> Array:
        """Σ α_i x_i, and then Σα."""
        support = np.flatnonzero(alpha)
        w = self._summed(_combine, support, alpha[support])
        w[-1] = alpha.sum()
        return w

    def curvature(self, rows: Array, weights: Array, v: Array) -> Array:
        """Zᵀ diag(weights) Z v, where Z has these rows and then a column of ones."""
        return self._summed(_curve, rows, weights, v)

    def weights_of(self, function: Any) -> Array:
        """The weights of an expansion under this kernel, and then its intercept."""
        centres, w = function.centers, self.zeros()
        pulled = function.coef @ (centres.scipy if isinstance(centres, SparseRows) else centres)
        w[:-1], w[-1] = pulled / widths(self.kernel, len(pulled)), function.intercept
        return w

    def function(self, w: Array, intercept: float) -> Expansion:
        """⟨w, ·⟩ + intercept, as an expansion on the one centre w."""
        centre, norm = w[:-1] * widths(self.kernel, len(w) - 1), math.sqrt(w[:-1] @ w[:-1])
        return Expansion(self.kernel, centre[None], np.ones(1), float(intercept), norm)

    def solution(
        self, function: Expansion, u: Array, alpha: Array, t: Array, lam: float, gap: float
    ) -> Solution:
        """The solution with its rounding floor, given a `gap` in the engines' units."""
        floor = rounding_floor(lam, np.abs(alpha) @ np.sqrt(self.norms), np.abs(alpha) @ np.abs(t))
        return Solution(function, u, t, 2 * lam * max(gap, 0) + floor, floor, ENGINE)
