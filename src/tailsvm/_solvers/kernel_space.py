"""Newton's method on the kernel itself, with f = Σ a_i k(x_i, ·).

With the rows' answers α and g = α − a, the direction is g + s, where s solves the Newton system
for rhs = −(Kg)_J and total = −Σα. `StoredSpace` has the matrix; `IterativeSpace` only its products.
"""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import newton
from tailsvm._solvers.gathered import combination, upper_square
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.problem import Budget
from tailsvm._solvers.system import DenseSystem, IterativeSystem
from tailsvm._solvers.terms import BoxTerms, Terms
from tailsvm.kernels._matrix import KernelMatrix


class KernelSpace(ABC):
    """Starts from coefficients `a` with fitted values `t`, and the proximal centre `u`.

    With an intercept Σα must come to `total`, which is not 0 when other rows are held fixed.
    `shift` is how far the intercept has moved.
    """

    def __init__(self, terms: Terms, a: Array, t: Array, u: Array, total: float | None) -> None:
        self.rows, self.a, self.total, self.shift = Iterate(terms, t, u), a, total, 0.0
        self._alpha, self._Kg = a, np.zeros(len(a))

    @abstractmethod
    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        """s and the intercept's step."""

    @abstractmethod
    def _product(self, columns: Array, coef: Array) -> Array:
        """K[:, columns] @ coef."""

    def _pull(self, alpha: Array) -> Array:
        """K(α − a). If few multipliers have changed, the last product is brought up to date."""
        known, before = self._Kg, self._alpha
        if np.count_nonzero(alpha != before) > 0.8 * np.count_nonzero(alpha != self.a):
            known, before = np.zeros(len(alpha)), self.a
        changed, self._alpha = np.flatnonzero(alpha != before), alpha
        return known + self._product(changed, (alpha - before)[changed])

    def measure(self, step: float) -> newton.Measure:
        answer = self.rows.answer(step)
        alpha, self._weights = self.rows.terms.cost * answer.u, answer.weights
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
        return newton.Line(
            float(self._Kd @ self._g + self._db * self._imbalance),
            max(float(self._Kd @ self._d), 0.0),
            partial(self.rows.rise, self._Kd + self._db),
            self.rows.terms.batch,
        )

    def move(self, length: float) -> None:
        self.a = self.a + length * self._d
        self.rows.move(self._Kd + self._db, length)
        self.shift += length * float(self._db)
        self._Kg = self._Kg - length * self._Kd

    def recentre(self) -> None:
        self.rows.centre = self.rows.u

    def settle(self, step: float, scale: float) -> float:
        """Make `rows.u` feasible by moving the intercept; return the charge if that fails."""
        self.rows.answer(step)
        if self.total is None:
            return 0.0
        held = np.array([self.total, 0, 0])
        shift, charge = newton.balance(lambda *move: self.rows.try_shift(*move) - held, scale)
        self.rows.t, self.shift = self.rows.t + shift, self.shift + shift
        return charge

    def gap(self) -> float:
        """The gap between f and the settled multipliers."""
        terms, t, u = self.rows.terms, self.rows.t, self.rows.u
        brackets = terms.gains(t, u).brackets if isinstance(terms, BoxTerms) else 0.0
        self._Kg = self._pull(terms.cost * u)
        return max(brackets, 0.0) + max(float((terms.cost * u - self.a) @ self._Kg), 0.0) / 2


class StoredSpace(KernelSpace):
    def __init__(self, K: Array, resources: Resources, *start: Any) -> None:
        super().__init__(*start)
        self._K, self._resources = K, resources

    def _product(self, columns: Array, coef: Array) -> Array:
        return combination(self._K, columns, coef, self._resources)[: len(self.a)]

    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        block = upper_square(self._K, rows)
        system = DenseSystem(block, 1 / self._weights[rows], self.total is not None)
        return system.solve(-self._Kg[rows], -imbalance)


class IterativeSpace(KernelSpace):
    """`Z` and `leftover` are a truncated factor and its residual diagonal, on all rows."""

    _MOST_PRODUCTS = 200

    def __init__(
        self, matrix: KernelMatrix, Z: Array, leftover: Array, budget: Budget, *start: Any
    ) -> None:
        super().__init__(*start)
        self._matrix, self._Z, self._leftover, self._budget = matrix, Z, leftover, budget
        self.dtype: Any = float
        self._most_dense = min(2500, math.sqrt(matrix.resources.memory / 40))

    def _product(self, columns: Array, coef: Array) -> Array:
        return self._matrix.product(None, columns, coef, self.dtype)

    def _solve(self, rows: Array, imbalance: float) -> tuple[Array, float]:
        weights, rhs = self._weights[rows], -self._Kg[rows]
        if len(rows) <= self._most_dense:
            block = self._matrix.block(rows)
            return DenseSystem(block, 1 / weights, self.total is not None).solve(rhs, -imbalance)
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
