"""The Newton system, which the solvers, the influence function and the bands all solve.

Over the rows J that have curvature or sit on a kink, with D = 1 / (Hessian weight), 0 on a kink:

    [ K_JJ + diag(D)   1 ] [ s ]   [ rhs   ]
    [ 1ᵀ               0 ] [ b ] = [ total ]        (no border without an intercept)

It has three forms: on a factor's coordinates, dense, and by conjugate gradients.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.cholesky import Cholesky
from tailsvm._solvers.gathered import gram


class FactorSystem(Cholesky):
    """The Hessian I + Z_Jᵀ W Z_J on a factor's coordinates, given Z_Jᵀ W Z_J's upper half.

    The last coordinate is the intercept's, which has no penalty. If no row holds it, it gets a
    unit one, and the line search finds the length.
    """

    def __init__(self, weighted_gram: Array, resources: Resources | None = None) -> None:
        hessian = weighted_gram.copy()
        hessian.flat[: -1 : len(hessian) + 1] += 1
        if hessian[-1, -1] < 1e-8:
            hessian[-1, -1] = 1
        super().__init__(hessian, resources)


class Bordered:
    """Solves the bordered system, given a solver for its upper left block."""

    def __init__(
        self, solve: Callable[[Array], Array], size: int, has_intercept: bool, jitter: float = 0.0
    ) -> None:
        self._solve, self.jitter = solve, jitter
        self._ones = solve(np.ones(size)) if has_intercept else None

    def solve(self, rhs: Array, total: Any = 0.0) -> tuple[Array, Any]:
        """s and b. `rhs` may have several columns, each with its own total."""
        s = self._solve(rhs)
        if self._ones is None:
            return s, np.zeros(rhs.shape[1:])
        b = (s.sum(axis=0) - total) / self._ones.sum()
        return s - np.multiply.outer(self._ones, b), b


class DenseSystem(Bordered):
    """The system on a stored K_JJ, whose diagonal it overwrites."""

    def __init__(self, block: Array, ridge: Array, has_intercept: bool) -> None:
        block.flat[:: len(block) + 1] += ridge
        self.cholesky = Cholesky(block)
        super().__init__(self.cholesky.solve, len(block), has_intercept, self.cholesky.jitter)


def _ratio(a: Array, b: Array | float) -> Array:
    """a / b, or 0 where rounding has left either without its positive sign."""
    return np.divide(a, b, out=np.zeros(np.shape(a)), where=(a > 0) & (b > 1e-200 * a))


class IterativeSystem:
    """The system by conjugate gradients, for a K_JJ known only by its products.

    The preconditioner is ZZᵀ + diag(leftover + D), where Z is a truncated factor on J and
    `leftover` its residual diagonal. It keeps the border, so every iterate has 1ᵀs = total.
    """

    def __init__(
        self,
        product: Callable[[Array], Array],
        ridge: Array,
        Z: Array,
        leftover: Array,
        has_intercept: bool,
        resources: Resources,
    ) -> None:
        self._product, self._ridge = product, ridge
        inverse = 1 / (ridge + leftover)
        core = gram(Z, np.arange(len(Z)), inverse, resources)
        core.flat[:: len(core) + 1] += 1
        cholesky = Cholesky(core)

        def woodbury(rhs: Array) -> Array:
            scaled, parts = (rhs.T * inverse).T, slices(len(Z), len(Z) // 4 + 1)
            v = cholesky.solve(sum(resources.map(lambda rows: Z[rows].T @ scaled[rows], parts)))
            back = np.concatenate(resources.map(lambda rows: Z[rows] @ v, parts))
            return scaled - (back.T * inverse).T

        self._rough = Bordered(woodbury, len(Z), has_intercept)

    def solve(
        self, rhs: Array, total: Any, is_done: Callable[[Array, Any, Array], bool]
    ) -> tuple[Array, Any]:
        """Iterate until `is_done(s, b, residual)`. `rhs` may have several columns."""
        s, b = self._rough.solve(rhs, total)
        residual = rhs - self._apply(s) - b
        direction, last = np.zeros_like(s), np.inf
        while True:
            z, shift = self._rough.solve(residual)
            residual -= shift
            b = b + shift
            if is_done(s, b, residual):
                return s, b
            size = np.sum(z * residual, axis=0)
            direction = z + _ratio(size, last) * direction
            image = self._apply(direction)
            length = _ratio(size, np.sum(direction * image, axis=0))
            if not length.any():
                return s, b
            s, residual, last = s + length * direction, residual - length * image, size

    def _apply(self, s: Array) -> Array:
        return self._product(s) + (s.T * self._ridge).T
