"""Newton's method on the kernel itself, with f = Σ a_i k(x_i, ·).

With the rows' answers α and g = α − a, the direction is g + s, where s solves the Newton system
for rhs = −(Kg)_J and total = −Σα. `StoredSpace` has the matrix; `IterativeSpace` only its products.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled
from tailsvm._solvers import newton
from tailsvm._solvers.problem import Budget
from tailsvm._solvers.system import DenseSystem, IterativeSystem
from tailsvm._solvers.terms import Terms
from tailsvm.kernels._matrix import KernelMatrix


class KernelSpace(ABC):
    """Starts from coefficients `a` with fitted values `t`, and the proximal centre `u`.

    With an intercept Σα must come to `total`, which is not 0 when other rows are held fixed.
    `shift` is how far the intercept has moved.
    """

    def __init__(self, terms: Terms, a: Array, t: Array, u: Array, total: float | None) -> None:
        self.terms, self.a, self.t, self.u, self.total = terms, a, t, u, total
        self.centre, self.shift = u, 0.0

    @abstractmethod
    def _pull(self, alpha: Array) -> Array:
        """K(α − a)."""

    @abstractmethod
    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        """s and the intercept's step."""

    @abstractmethod
    def _product(self, columns: Array, coef: Array) -> Array:
        """K[:, columns] @ coef."""

    def measure(self, step: float) -> newton.Measure:
        answer = self.terms.answer(self.t, self.centre, step)
        self._step, self.u, self._weights = step, answer.u, answer.weights
        alpha = self.terms.cost * self.u
        self._g, self._Kg = alpha - self.a, self._pull(alpha)
        self._imbalance = 0.0 if self.total is None else float(alpha.sum() - self.total)
        self.distance = max(float(self._g @ self._Kg), 0.0)
        return newton.Measure(answer.brackets, answer.movement, self.distance + self._imbalance**2)

    def _curved_rows(self) -> Array:
        return np.flatnonzero(self._weights > 1e-12 * self._weights.max())

    def aim(self) -> newton.Line:
        rows = self._curved_rows()
        self._d, self._Kd, self._db = self._g.copy(), self._Kg, self._imbalance
        if len(rows):
            s, self._db = self._solve(rows, self._imbalance)
            self._d[rows] += s
            self._Kd = self._Kg + self._product(rows, s)
        q = self._Kd + self._db
        return newton.Line(
            float(self._Kd @ self._g + self._db * self._imbalance),
            max(float(self._Kd @ self._d), 0.0),
            lambda lengths: self.terms.rise(self.t, self.centre, self._step, q, lengths),
            self.terms.batch,
        )

    def move(self, length: float) -> None:
        self.a = self.a + length * self._d
        self.t = self.t + length * (self._Kd + self._db)
        self.shift += length * float(self._db)

    def recentre(self) -> None:
        self.centre = self.u

    def settle(self, step: float, scale: float) -> None:
        """Move the intercept until the multipliers are feasible."""
        if self.total is None:
            return

        def pull(shift: float) -> Array:
            answer = self.terms.answer(self.t + shift, self.centre, step)
            self.u, alpha = answer.u, self.terms.cost * answer.u
            return np.array([alpha.sum() - self.total, answer.weights.sum(), np.abs(alpha).sum()])

        shift = newton.balance(pull, scale)
        self.t, self.shift = self.t + shift, self.shift + shift


@compiled
def _combine(K: Array, rows: Array, coef: Array, out: Array) -> None:
    for k in range(len(rows)):
        row, weight = K[rows[k]], coef[k]
        for i in range(len(out)):
            out[i] += weight * row[i]


@compiled
def _gather(K: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = K[rows[i]]
        for j in range(i, len(rows)):
            out[i, j] = row[rows[j]]


def stored_product(K: Array, size: int, columns: Array, coef: Array) -> Array:
    """K[:size, columns] @ coef for a symmetric K, summed in double precision."""
    out = np.zeros(size)
    _combine(K, columns, coef, out)
    return out


class StoredSpace(KernelSpace):
    def __init__(
        self, K: Array, terms: Terms, a: Array, t: Array, u: Array, total: float | None
    ) -> None:
        super().__init__(terms, a, t, u, total)
        self._K, self._alpha, self._Kg = K, a, np.zeros(len(a))

    def _product(self, columns: Array, coef: Array) -> Array:
        return stored_product(self._K, len(self.a), columns, coef)

    def _pull(self, alpha: Array) -> Array:
        """Few multipliers change in a step, so the last product is brought up to date."""
        changed = np.flatnonzero(alpha != self._alpha)
        change, self._alpha = (alpha - self._alpha)[changed], alpha
        return self._Kg + self._product(changed, change)

    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        block = np.empty((len(rows), len(rows)))
        _gather(self._K, rows, block)
        system = DenseSystem(block, 1 / self._weights[rows], self.total is not None)
        return system.solve(-self._Kg[rows], -imbalance)

    def move(self, length: float) -> None:
        super().move(length)
        self._Kg = self._Kg - length * self._Kd


class IterativeSpace(KernelSpace):
    """`Z` and `leftover` are a truncated factor and its residual diagonal, on all rows."""

    _MOST_PRODUCTS = 200

    def __init__(
        self, matrix: KernelMatrix, Z: Array, leftover: Array, budget: Budget, *start: Any
    ) -> None:
        super().__init__(*start)
        self._matrix, self._Z, self._leftover, self._budget = matrix, Z, leftover, budget
        self.dtype: Any = float

    def _product(self, columns: Array, coef: Array) -> Array:
        return self._matrix.product(None, columns, coef, self.dtype)

    def _pull(self, alpha: Array) -> Array:
        columns = np.flatnonzero(alpha != self.a)
        return self._product(columns, (alpha - self.a)[columns])

    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        weights, rhs = self._weights[rows], -self._Kg[rows]
        system = IterativeSystem(
            lambda s: self._matrix.product(rows, rows, s, self.dtype),
            1 / weights,
            self._Z[rows],
            self._leftover[rows],
            self.total is not None,
            self._matrix.resources,
        )
        tries = iter(range(self._MOST_PRODUCTS))

        def is_done(s: Array, b: float, residual: Array) -> bool:
            """Stop once the Newton model's own duality gap is a small part of what it gains."""
            error = residual**2 @ weights
            gain = self.distance - s @ (rhs + residual) - b * imbalance - error
            return error <= 0.01 * gain or next(tries, None) is None or self._budget.is_spent

        return system.solve(rhs, -imbalance, is_done)
