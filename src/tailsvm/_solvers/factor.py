"""A pivoted Cholesky factor K ≈ ZZᵀ, kept as its pivots and a triangle.

Row x of Z is z(x) = L⁻¹ k(pivots, x), computed when it is wanted, so Z need never be stored.
The residual diagonal is e(x) = k(x, x) − ‖z(x)‖².
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import EPS, Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.threads import Resources
from tailsvm.kernels import Kernel
from tailsvm.kernels._evaluation import fill, multiply
from tailsvm.kernels._matrix import apply, block


@compiled
def _substitute(L: Array, K: Array, panel: Array, Z: Array, norms: Array) -> None:
    """Solve L z = K[:, i] for each i, a vector of columns and four rows of L at a time."""
    width, (rank, n) = simd.lanes(L), K.shape
    for start in range(0, n, width):
        for k in range(rank):
            simd.store(panel, k * width, simd.load(K, k * n + start))
        norm = simd.filled(L, 0.0)
        for k in range(0, rank, 4):
            a, b = simd.load(panel, k * width), simd.load(panel, (k + 1) * width)
            c, d = simd.load(panel, (k + 2) * width), simd.load(panel, (k + 3) * width)
            for j in range(k):
                z = simd.load(panel, j * width)
                a, b = a - z * L[k, j], b - z * L[k + 1, j]
                if simd.IS_WIDE:
                    c, d = c - z * L[k + 2, j], d - z * L[k + 3, j]
            for j in range(0 if simd.IS_WIDE else k):
                z = simd.load(panel, j * width)
                c, d = c - z * L[k + 2, j], d - z * L[k + 3, j]
            a = a / L[k, k]
            b = (b - a * L[k + 1, k]) / L[k + 1, k + 1]
            c = (c - a * L[k + 2, k] - b * L[k + 2, k + 1]) / L[k + 2, k + 2]
            d = (d - a * L[k + 3, k] - b * L[k + 3, k + 1] - c * L[k + 3, k + 2]) / L[k + 3, k + 3]
            simd.store(panel, k * width, a)
            simd.store(panel, (k + 1) * width, b)
            simd.store(panel, (k + 2) * width, c)
            simd.store(panel, (k + 3) * width, d)
            norm = (a * a + b * b) + (c * c + d * d) + norm
        simd.store(norms, start, norm)
        for i in range(start, min(start + width, len(Z))):
            for k in range(rank):
                Z[i, k] = panel[k * width + i - start]


@dataclass(frozen=True, eq=False)
class Factor:
    kernel: Kernel
    pivots: Array
    L: Array

    @classmethod
    def of(
        cls, kernel: Kernel, pool: Array, tolerance: float, max_rank: int, resources: Resources
    ) -> "Factor":
        """Pivot greedily among the points of `pool` until e ≤ tolerance · k(x, x) in all."""
        matrix = block(kernel, pool, pool, resources)
        roots = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
        matrix /= roots
        matrix /= roots[:, None]
        triangle, order, rank, _ = lapack.dpstrf(matrix.T, tolerance, True, overwrite_a=True)
        if rank == 0:  # The kernel vanishes on the pool; any pivot gives z = 0.
            return cls(kernel, pool[:1], np.ones((1, 1)))
        chosen = order[: min(rank, max_rank)] - 1
        L = np.tril(triangle[: len(chosen), : len(chosen)]) * roots[chosen, None]
        return cls(kernel, pool[chosen], np.asfortranarray(L))

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def rounding(self) -> float:
        """The allowance for rounding in e, relative to k(x, x)."""
        return (2 + math.sqrt(self.rank)) * EPS

    @cached_property
    def amplification(self) -> float:
        """How much larger the rounding of Zᵀα can be than ε·Σ|α|√k(x, x)."""
        roots = np.sqrt(self.kernel.diagonal(self.pivots))
        inverse = lapack.dtrtri(self.L, lower=True)[0]
        return 16 * float(np.linalg.norm(inverse * roots))  # Sums of entries err by several ε.

    @cached_property
    def _padded(self) -> Array:
        """L, with rows that solve to 0 up to a multiple of four."""
        padded = np.diag(np.full(-(-self.rank // 4) * 4, math.inf))
        padded[: self.rank, : self.rank] = self.L
        return padded

    def residuals(self, X: Array, resources: Resources, Z: Array | None = None) -> Array:
        """|e| at the rows of X. Their z go into the first columns of `Z`, if it is given."""
        L, norms = self._padded, np.empty(len(X) + simd.PADDING)
        size = simd.PADDING * max(1, 1024 // self.rank)

        def work(rows: slice) -> None:
            panel = simd.aligned(len(L) * simd.PADDING, float)
            storage = simd.aligned(self.rank * (size + 1), float)
            for start in range(rows.start, rows.stop, size):
                some = slice(start, min(start + size, rows.stop))
                K = storage[: self.rank * (some.stop - start)].reshape(self.rank, -1)
                fill(self.kernel, self.pivots, X[some], K)
                _substitute(L, K, panel, np.empty((0, 0)) if Z is None else Z[some], norms[start:])

        resources.map(work, slices(len(X), size * max(1, min(len(X) // (8 * size), 32))))
        return np.abs(self.kernel.diagonal(X) - norms[: len(X)])

    def coordinates(self, at_pivots: Array) -> Array:
        """The coordinates of a function's projection, from its values at the pivots."""
        return lapack.dtrtrs(self.L, at_pivots, lower=True)[0]

    def coef(self, coordinates: Array) -> Array:
        """The coefficients on the pivots of the function with these coordinates."""
        return lapack.dtrtrs(self.L, coordinates, lower=True, trans=True)[0]

    def values(self, X: Array, coordinates: Array, resources: Resources) -> Array:
        """Z v, without Z."""
        return apply(self.kernel, X, self.pivots, self.coef(coordinates), resources)

    def pull(self, X: Array, alpha: Array, resources: Resources) -> Array:
        """Zᵀ α, without Z."""

        def part(rows: slice) -> Array:
            return multiply(self.kernel, self.pivots, X[rows], alpha[rows], float)

        parts = resources.map(part, slices(len(X), max(2048, min(len(X) // 8, 2**22 // self.rank))))
        return self.coordinates(sum(parts, np.zeros((self.rank, *alpha.shape[1:]))))
