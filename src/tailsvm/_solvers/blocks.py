"""The subproblem of one working set: pair steps, then Newton steps if those prove slow.

Pair steps cost little each, but their number grows with C. Newton's cost depends only on the
number of free rows. So pair steps run until they have cost about what Newton would.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import newton
from tailsvm._solvers.gathered import combination
from tailsvm._solvers.kernel_newton import KernelSpace, Stored
from tailsvm._solvers.pair_steps import PairSteps, padded_size
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.terms import Terms, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

_BLOCK = 767  # Rows. In single precision the part of the matrix in use stays in the cache.
_MOST_PASSES = 16  # Pair steps per row of one block among several: the next undoes finer work.
_RELAXATION = 1.6  # Overshooting makes up for the rows outside a block: 10% fewer blocks.
_LARGEST_BLOCK = 4095  # Beyond it, a single factorisation takes about a second.
# Newton's first proximal step, in multipliers per violation. From a stiffer one, the line search
# cuts dozens of steps to nothing while rows enter their bands a few at a time.
_FIRST_STEP = 0.01
_MOST_ENTRIES = 2e8  # Visited in one compiled call, which Ctrl-C cannot interrupt.


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """Some rows, their padded kernel matrix, their fitted values and their multipliers."""

    K: Array
    terms: Terms
    t: Array
    u: Array

    def values_at(self, u: Array) -> Array:
        changed = np.flatnonzero(u != self.u)
        change = (self.terms.cost * (u - self.u))[changed]
        return self.t + combination(self.K, changed, change, Resources(1))[: len(u)]

    def towards(self, u: Array) -> tuple["WorkingSet", float]:
        """The block at u and the dual's gain. A model may overshoot, and is then cut back."""
        t = self.values_at(u)
        for _ in range(20):  # A millionth of a step is none.
            gain = self.terms.dual_change(self.t, self.u, t, u)
            if gain >= 0 or self.terms.is_quadratic:
                return WorkingSet(self.K, self.terms, t, u), gain
            t, u = (self.t + t) / 2, (self.u + u) / 2
        return self, 0.0


def largest_block(memory: float) -> int:
    """The rows of a block whose matrix, Newton system and Cholesky factor fit in `memory`."""
    return min(int(math.sqrt(memory / 28)) // simd.PADDING * simd.PADDING - 1, _LARGEST_BLOCK)


def newton_nanoseconds(n_free: int, size: int) -> float:
    """A model of the time to finish a block with Newton. No clock is read, so runs agree."""
    return 20 * (1.5e5 + (1.3 * n_free) ** 3 / 120 + 3 * n_free**2 + 0.4 * n_free * size)


def _pair_nanoseconds(size: int, dtype: Any) -> float:
    return 100 + 0.1 * np.dtype(dtype).itemsize * size


class BlockSolver:
    """Makes and solves blocks of up to `block_rows` rows, in the precision `dtype`."""

    def __init__(
        self,
        matrix: KernelMatrix,
        objective: Objective,
        budget: Budget,
        is_whole: bool,
        needs_newton: bool = False,
    ) -> None:
        self.matrix, self.objective, self.budget = matrix, objective, budget
        self.dtype: Any = float
        wanted = len(matrix) if is_whole else _BLOCK
        self.block_rows = min(wanted, largest_block(matrix.resources.memory))
        self._storage, self._stored = np.empty(0), np.empty(0, int)
        self._needs_newton = needs_newton

    @property
    def pass_nanoseconds(self) -> float:
        """A model of the time for as many pair steps as a block has rows."""
        return self.block_rows * _pair_nanoseconds(self.block_rows, self.dtype)

    def block(
        self, rows: Array, terms: Terms, t: Array, u: Array, matrix: KernelMatrix
    ) -> WorkingSet:
        """The block of these rows of `matrix`. It takes the last block's storage."""
        size = padded_size(len(rows))
        if self._storage.dtype != self.dtype or len(self._storage) < size * size:
            self._storage = self._stored = np.empty(0)  # Frees the old before the new is made.
            self._storage = simd.aligned(size * size, self.dtype, np.empty)
        K = self._storage[: size * size].reshape(size, size)
        if not np.array_equal(rows, self._stored):
            matrix.block(np.concatenate([rows, np.full(size - len(rows), rows[0])]), K)
            K[-1] = K[:, -1] = 0
            self._stored = rows
        return WorkingSet(K, terms, t, u)

    def improve(
        self, block: WorkingSet, tolerance: float, loss_gap: float
    ) -> tuple[WorkingSet, float]:
        """The block after a few passes of pair steps at most, and the dual's gain."""
        size = len(block.K)
        steps = PairSteps(block.K, block.terms, block.t, block.u, self.objective.has_intercept)
        self._run(steps, size, tolerance, _MOST_PASSES * size, loss_gap, _RELAXATION)
        return block.towards(steps.u)

    def solve(self, block: WorkingSet, tolerance: float, loss_gap: float) -> Array:
        """Multipliers that violate optimality by about `tolerance` at most."""
        terms, size = block.terms, len(block.K)
        steps = PairSteps(block.K, terms, block.t, block.u, self.objective.has_intercept)
        taken, allowed = 0, size if self._needs_newton else 6 * size
        while taken < allowed:
            violation = self._run(steps, size, tolerance, allowed - taken, loss_gap)
            u, taken = steps.u, allowed
            if violation <= tolerance or self.budget.is_spent:
                return u
            cost = newton_nanoseconds(int(terms.is_free(u).sum()), size)
            allowed = (
                0 if self._needs_newton else int(cost / _pair_nanoseconds(size, self.dtype) / 2)
            )
        self._needs_newton = True
        u = self._newton(WorkingSet(block.K, terms, block.values_at(u), u), tolerance, violation)
        # Newton's multipliers are slightly out of step with its f, which a few pairs mend.
        steps = PairSteps(block.K, terms, block.values_at(u), u, self.objective.has_intercept)
        self._run(steps, size, tolerance, size, loss_gap)
        return steps.u

    def _run(
        self,
        steps: PairSteps,
        size: int,
        tolerance: float,
        count: int,
        loss_gap: float,
        relaxation: float = 1.0,
    ) -> float:
        """Take up to `count` steps, within the budget, and return the violation that is left."""
        budget = self.budget
        while True:
            left = size * (budget.max_iter - budget.n_iter)
            most = max(int(min(count, left, _MOST_ENTRIES / size)), 1)
            taken, violation = steps.run(tolerance, most, relaxation)
            budget.spend(2 * self.objective.lam * loss_gap, max(1, taken // size))
            count -= taken
            if taken < most or count <= 0 or budget.is_spent:
                return violation if taken == most else 0.0

    def _newton(self, block: WorkingSet, tolerance: float, violation: float) -> Array:
        objective, terms, u, t = self.objective, block.terms, block.u, block.t
        alpha, total = terms.cost * u, None
        if objective.has_intercept:
            t, total = t + terms.central_shift(t, u), float(alpha.sum())
        size = typical_multiplier(objective.loss, objective.spread)
        mean_cost = float(terms.cost.mean())
        most = newton.largest_step(
            objective, mean_cost * block.K.diagonal().mean(), block.K.itemsize
        )
        target = 0.1 * tolerance * size * mean_cost * (np.count_nonzero(terms.is_free(u)) + 1)
        space = KernelSpace(
            Stored(block.K, len(u), self.matrix.resources), terms, alpha, t, u, total
        )
        step = newton.minimise(
            space, _FIRST_STEP * size / violation, most, target, self.budget, 2 * objective.lam
        )
        is_feasible, better = not space.settle(step, objective.spread), space.rows.u
        # An inexact Newton solution can lose ground, so it is checked against the dual.
        gain = terms.dual_change(t, u, block.values_at(better) + (t - block.t), better)
        return better if gain > 0 and is_feasible else u
