"""Block ascent on the dual, for kernels of any rank.

A sweep works through blocks of the worst violators among the rows near a kink, and then settles
the other rows with one product. Single precision may guide the search; the certificate always
rests on fitted values computed afresh in double precision. Here f = g, so only brackets remain.
"""

import math
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.blocks import BlockSolver
from tailsvm._solvers.problem import Budget, Objective, Solution, solution_on_rows
from tailsvm._solvers.sweep import Sweep
from tailsvm._solvers.terms import Gains, Terms, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

_PATIENCE = 6  # Sweeps that may pass without progress.
_SWEEP_GOAL = 0.1  # Of the gap that the sweep starts from.
_MOST_CHECKS = 6


class WorkingSets:
    def __init__(
        self,
        matrix: KernelMatrix,
        terms: Terms,
        objective: Objective,
        budget: Budget,
        is_whole: bool,
    ) -> None:
        self.matrix, self.terms, self.objective, self.budget = matrix, terms, objective, budget
        self.solver = BlockSolver(matrix, objective, budget, is_whole)
        self.unit = 2 * objective.lam
        self.size = typical_multiplier(objective.loss, objective.spread)
        # Single precision serves if one row's α, times an entry's error, is small beside y.
        steepest = min(objective.loss.lipschitz, self.size * abs(terms.y).max() / objective.spread)
        largest = max(self.size, steepest) * float(terms.cost.max())
        if len(matrix) > 300 and largest * matrix.single_error < 3e-3 * objective.spread:
            self.solver.dtype = np.float32 if 1e-15 < largest < 1e15 else float

    def solve(self, u: Array, target: float) -> Solution:
        """Improve the feasible multipliers u until the gap is at most `target`."""
        self.u, self.b = u.copy(), 0.0
        self._refresh(self.solver.dtype)
        best = None
        for check in range(_MOST_CHECKS):
            is_stuck = self._descend(0.85 * target / self.unit)
            solution = self._certify()
            best = solution if best is None or solution.gap < best.gap else best
            is_hopeless = is_stuck and self.solver.dtype is float
            if best.gap <= max(target, 2 * best.floor) or is_hopeless or self.budget.is_spent:
                break
            if is_stuck or check > 1:
                self.solver.dtype = float
        assert best is not None
        return best

    def _descend(self, aim: float) -> bool:
        """Sweep until the brackets seem to be at most `aim`. Say whether progress ended first."""
        lowest, stalls, gain = math.inf, 0, 0.0
        while not self.budget.is_spent:
            gains = self._gains()
            if gains.brackets <= aim:
                break
            if aim < self._noise() > gains.brackets / 3:
                self._refresh(float)
                gains, lowest = self._gains(), math.inf
            has_gained = gain > 1e-3 * gains.brackets
            stalls = 0 if gains.brackets < 0.95 * lowest or has_gained else stalls + 1
            lowest = min(lowest, gains.brackets)
            if stalls > (_PATIENCE if self.solver.dtype is float else 1):
                return True
            gain = self._sweep(gains, max(_SWEEP_GOAL * gains.brackets, 0.7 * aim))
        return False

    def _noise(self) -> float:
        """About how much of the brackets could be the error of single-precision updates."""
        if self.solver.dtype is float:
            return 0.0
        error = 0.1 * self.matrix.single_error * math.sqrt(self._squares)
        return error * self.size * float(self.terms.cost[self.terms.is_free(self.u)].sum()) / 2

    def _refresh(self, dtype: Any) -> None:
        support = np.flatnonzero(self.u)
        alpha = (self.terms.cost * self.u)[support]
        self.f = self.matrix.product(None, support, alpha, dtype)
        self._squares = 0.0 if dtype is float else float(alpha @ alpha)

    def _gains(self) -> Gains:
        if self.objective.has_intercept:
            self.b += self.terms.central_shift(self.f + self.b, self.u)
        return self.terms.gains(self.f + self.b, self.u)

    def _certify(self) -> Solution:
        self._refresh(float)
        brackets = self._gains().brackets
        alpha, t, lam = self.terms.cost * self.u, self.f + self.b, self.objective.lam
        return solution_on_rows(self.matrix, alpha, self.b, self.u, t, lam, brackets)

    def _sweep(self, gains: Gains, goal: float) -> float:
        """Improve the rows near a kink, update the others' values, and return the dual's gain."""
        rows = self._candidates(gains)
        sweep = Sweep(self.solver, rows, self.terms.take(rows), self.f[rows] + self.b, self.u[rows])
        sweep.run(goal)
        moved = np.flatnonzero(sweep.u != self.u[rows])
        change = (sweep.terms.cost * (sweep.u - self.u[rows]))[moved]
        others = np.delete(np.arange(len(self.u)), rows)
        self.f[others] += self.matrix.product(others, rows[moved], change, self.solver.dtype)
        self.b += sweep.shift
        self.f[rows], self.u[rows] = sweep.t - self.b, sweep.u
        self._squares += sweep.squares + float(change @ change)
        return sweep.gain

    def _candidates(self, gains: Gains) -> Array:
        """The violators and free rows, and some of the rows that are nearly so."""
        violation = gains.violation
        count = max(int(1.2 * np.count_nonzero(violation >= 0)), 3 * self.solver.block_rows)
        if count > 0.85 * len(violation):
            return np.arange(len(violation))
        return np.flatnonzero(violation >= np.partition(violation, -count)[-count])
