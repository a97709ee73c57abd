"""Newton's method on the full kernel, with f = Σ a_i k(x_i, ·).

With the rows' α and g = α − a, the direction is g + s, where s solves the Newton system
for rhs = −(Kg)_J and total = −Σα. The matrix is either `Stored` or, on one feature, `Chained`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import newton
from tailsvm._solvers.cholesky import Cholesky
from tailsvm._solvers.gathered import combination, upper_square
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.problem import Budget, Objective, Solution, Start, solution_on_rows
from tailsvm._solvers.system import Bordered
from tailsvm._solvers.terms import BoxTerms, Terms, typical_multiplier
from tailsvm.kernels._chain import Chain
from tailsvm.kernels._matrix import KernelMatrix

_MOST_CHECKS = 5  # Certificates. Each restart removes the rounding that the updates gathered.


@dataclass(frozen=True, eq=False)
class Stored:
    """The leading `size` rows and columns of K."""

    K: Array
    size: int
    resources: Resources

    def product(self, columns: Array, coef: Array) -> Array:
        return combination(self.K, columns, coef, self.resources)[: self.size]

    def system(self, rows: Array, ridge: Array, has_intercept: bool) -> Bordered:
        def make() -> Array:
            block = upper_square(self.K, rows)
            block.flat[:: len(rows) + 1] += ridge
            return block

        cholesky = Cholesky(make, self.resources)
        return Bordered(cholesky.solve, len(rows), has_intercept, cholesky.jitter)


@dataclass(frozen=True, eq=False)
class Chained:
    chain: Chain
    size: int

    def product(self, columns: Array, coef: Array) -> Array:
        spread = np.zeros(self.size)
        spread[columns] = coef
        return self.chain.product(spread)

    def system(self, rows: Array, ridge: Array, has_intercept: bool) -> Bordered:
        return Bordered(self.chain.solver(rows, ridge), len(rows), has_intercept)


class KernelSpace:
    """Starts from coefficients `a` with fitted values `t`, and the proximal centre `u`.

    With an intercept Σα must come to `total`, which is not 0 when other rows are held fixed.
    `shift` is how far the intercept has moved.
    """

    def __init__(
        self,
        K: Stored | Chained,
        terms: Terms,
        a: Array,
        t: Array,
        u: Array,
        total: float | None,
    ) -> None:
        self.rows, self.a, self.total, self.shift = Iterate(terms, t, u), a, total, 0.0
        self._K, self._alpha, self._Kg = K, a, np.zeros(len(a))

    def _pull(self, alpha: Array) -> Array:
        """K(α − a). If few multipliers have changed, the last product is brought up to date."""
        known, before = self._Kg, self._alpha
        if np.count_nonzero(alpha != before) > 0.8 * np.count_nonzero(alpha != self.a):
            known, before = np.zeros(len(alpha)), self.a
        changed, self._alpha = np.flatnonzero(alpha != before), alpha
        return known + self._K.product(changed, (alpha - before)[changed])

    def measure(self, step: float) -> newton.Measure:
        proximal = self.rows.proximal(step)
        alpha, self._weights = self.rows.terms.cost * proximal.u, proximal.weights
        self._g, self._Kg = alpha - self.a, self._pull(alpha)
        self._imbalance = 0.0 if self.total is None else float(alpha.sum() - self.total)
        distance = max(float(self._g @ self._Kg), 0.0)
        return newton.Measure(proximal.loss_gap, proximal.movement, distance + self._imbalance**2)

    def direction(self) -> newton.Line:
        rows = np.flatnonzero(self._weights > 1e-12 * self._weights.max())
        self._d, self._Kd, self._db = self._g.copy(), self._Kg, self._imbalance
        jitter = 0.0
        if len(rows):
            system = self._K.system(rows, 1 / self._weights[rows], self.total is not None)
            s, self._db = system.solve(-self._Kg[rows], -self._imbalance)
            self._d[rows] += s
            jitter = system.jitter
            self._Kd = self._Kg + self._K.product(rows, s)
        return newton.Line(
            float(self._Kd @ self._g + self._db * self._imbalance),
            max(float(self._Kd @ self._d), 0.0),
            partial(self.rows.slope_change, self._Kd + self._db),
            self.rows.terms.batch,
            jitter,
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
        self.rows.proximal(step)
        if self.total is None:
            return 0.0
        held = np.array([self.total, 0, 0])
        shift, charge = newton.balance(lambda *move: self.rows.try_shift(*move) - held, scale)
        self.rows.t, self.shift = self.rows.t + shift, self.shift + shift
        return charge

    def gap(self) -> float:
        """The gap between f and the settled multipliers."""
        terms, t, u = self.rows.terms, self.rows.t, self.rows.u
        loss_gap = terms.dual_slopes(t, u).loss_gap if isinstance(terms, BoxTerms) else 0.0
        self._Kg = self._pull(terms.cost * u)
        return max(loss_gap, 0.0) + max(float((terms.cost * u - self.a) @ self._Kg), 0.0) / 2


def solve(
    matrix: KernelMatrix,
    terms: Terms,
    objective: Objective,
    target: float,
    budget: Budget,
    start: Start | None,
) -> Solution:
    """Solve a whole problem. The certificate rests on fitted values that are computed afresh."""
    n, unit, chain = len(matrix), 2 * objective.lam, matrix.chain
    rows, a, b, u = np.arange(n), np.zeros(n), 0.0, np.zeros(n)
    K = Stored(matrix.block(rows), n, matrix.resources) if chain is None else Chained(chain, n)
    step = typical_multiplier(objective.loss, objective.spread) / objective.spread
    if start is not None:
        a = terms.cost * start.multipliers * objective.lam / start.lam
        b = start.function.intercept * objective.has_intercept
        step *= 10 if terms.is_quadratic else 1e3
    total = 0.0 if objective.has_intercept else None
    most = newton.largest_step(objective, float(terms.cost @ matrix.diagonal) / n)
    found: list[Solution] = []
    while len(found) < _MOST_CHECKS:
        space = KernelSpace(K, terms, a, K.product(rows, a) + b, u, total)
        step = newton.minimise(space, step, most, 0.8 * target / unit, budget, unit)
        a, b, u = space.a, b + space.shift, space.rows.centre
        space = KernelSpace(K, terms, a, K.product(rows, a) + b, u, total)
        gap = space.settle(step, objective.spread) + space.gap()
        b += space.shift
        found.append(solution_on_rows(matrix, a, b, space.rows.u, space.rows.t, objective.lam, gap))
        if found[-1].gap <= max(target, 2 * found[-1].floor) or budget.is_spent:
            break
    return min(found, key=lambda solution: solution.gap)
