"""Block ascent on the dual, for kernels of any rank.

A sweep works through blocks of the worst violators among the rows near a kink, and then settles
the other rows with one product. Single precision may guide the search; the certificate always
rests on fitted values computed afresh in double precision. Here f = g, so only the loss gap
remains.
"""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.blocks import BlockSolver
from tailsvm._solvers.cache import KernelCache, most_cached
from tailsvm._solvers.fitted_values import FittedValues
from tailsvm._solvers.problem import Budget, Objective, Solution, solution_on_rows
from tailsvm._solvers.sweep import Sweep
from tailsvm._solvers.switch import Switch
from tailsvm._solvers.terms import DualSlopes, Terms, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

_PATIENCE = 6  # Sweeps that may pass without progress: the gap does not fall in every one.
_SWEEP_GOAL = 0.1  # Of its first gap: by then the candidates are no longer the right ones.
_MOST_CHECKS = 6  # Certificates. One or two are usual, and from the third on all is in doubles.
_CACHED = 0.6  # The share of the candidates that a cache must hold, or most products still miss it.
_CACHE_ROOM = 1.2  # Rows in the cache, per free row: the free set still changes a little.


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
        self.large = BlockSolver(matrix, objective, budget, is_whole=True, is_stiff=True)
        self.unit = 2 * objective.lam
        self.size = typical_multiplier(objective.loss, objective.spread)
        # Single precision serves if one row's α, times an entry's error, is small beside y.
        steepest = min(objective.loss.lipschitz, self.size * abs(terms.y).max() / objective.spread)
        largest = max(self.size, steepest) * float(terms.cost.max())
        if len(matrix) > 300 and largest * matrix.single_error < 3e-3 * objective.spread:
            self.solver.dtype = np.float32 if 1e-15 < largest < 1e15 else float

    def solve(self, u: Array, target: float) -> Solution:
        """Improve the feasible multipliers u until the gap is at most `target`."""
        self.u, self._switch = u.copy(), Switch()
        self._cache: KernelCache | None = None
        self.values = FittedValues(self.matrix, self.terms.cost * u, self.solver.dtype)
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
        """Sweep until the loss gap seems to be at most `aim`. Say whether progress ended first."""
        lowest, stalls, gain = math.inf, 0, 0.0
        while not self.budget.is_spent:
            slopes = self._dual_slopes()
            if slopes.loss_gap <= aim:
                break
            large = self._large_block(slopes, aim)
            is_alone = self.solver.is_whole_and_stiff
            needs_doubles = (large is not None or is_alone) and self.solver.dtype is not float
            if needs_doubles or aim < self._noise() > slopes.loss_gap / 3:
                self.solver.dtype = float if needs_doubles else self.solver.dtype
                self.values.refresh(float)
                lowest = math.inf
                continue
            has_gained = gain > 1e-3 * slopes.loss_gap
            stalls = 0 if slopes.loss_gap < 0.95 * lowest or has_gained else stalls + 1
            lowest = min(lowest, slopes.loss_gap)
            if stalls > (_PATIENCE if self.solver.dtype is float else 1):
                return True
            if stalls > 2:
                self._switch.spent = math.inf
            if large is None:
                # One stiff block of all the rows is dear to set up, and has no others to wait for.
                goal = max(_SWEEP_GOAL ** (3 if is_alone else 1) * slopes.loss_gap, 0.7 * aim)
                is_candidate = self._candidates(slopes)
                self._review_cache(slopes, is_candidate, aim)
                gain = self._sweep(self.solver, is_candidate, slopes, goal)
            else:  # It goes all the way, unless so many rows enter that others will follow.
                is_entering = (slopes.violation > 0) & ~self.terms.is_free(self.u)
                share = _SWEEP_GOAL * np.count_nonzero(is_entering) / np.count_nonzero(large)
                self._cache, goal = None, max(0.3 * aim, min(share, 0.03) * slopes.loss_gap)
                gain = self._sweep(self.large, large, slopes, goal)
        return False

    def _noise(self) -> float:
        """About how much of the loss gap could be the error of single-precision updates."""
        if self.solver.dtype is float:
            return 0.0
        error = 0.1 * self.matrix.single_error * math.sqrt(self.values.squares)
        return error * self.size * float(self.terms.cost[self.terms.is_free(self.u)].sum()) / 2

    def _dual_slopes(self) -> DualSlopes:
        if self.objective.has_intercept:
            self.values.shift(self.terms.central_shift(self.values.t, self.u))
        return self.terms.dual_slopes(self.values.t, self.u)

    def _certify(self) -> Solution:
        values, lam = self.values, self.objective.lam
        values.refresh(float)
        loss_gap = self._dual_slopes().loss_gap
        return solution_on_rows(
            self.matrix, values.alpha, values.b, self.u, values.t, lam, loss_gap
        )

    def _sweep(
        self, solver: BlockSolver, is_candidate: Array, slopes: DualSlopes, goal: float
    ) -> float:
        """Improve the candidates, update the others' values, and return the dual's gain."""
        values, spent = self.values, self.budget.n_iter
        values.freeze(np.where(is_candidate, 0, -slopes.violation))
        rows = np.flatnonzero(is_candidate & values.is_awake)
        sweep = Sweep(solver, rows, self.terms.take(rows), values.t[rows], self.u[rows])
        sweep.run(goal, self._cache)
        if solver is self.solver:
            work = solver.nanoseconds(sweep.n_blocks, self.budget.n_iter - spent)
            self._switch.record(work, sweep.is_short)
        self.u[rows] = sweep.u
        values.squares += sweep.squares
        values.update(rows, sweep.terms.cost * sweep.u, sweep.t, sweep.shift, solver.dtype)
        return sweep.gain

    def _candidates(self, slopes: DualSlopes) -> Array:
        """A mask of the violators and free rows, and some of the rows that are nearly so."""
        count = max(int(1.2 * np.count_nonzero(slopes.violation >= 0)), 3 * self.solver.block_rows)
        return _largest(slopes.violation, len(self.u) if count > 0.85 * len(self.u) else count)

    def _review_cache(self, slopes: DualSlopes, is_candidate: Array, aim: float) -> None:
        """Store K among the free rows if they are most of the candidates, with work still ahead."""
        is_free, cache, dtype = self.terms.is_free(self.u), self._cache, self.solver.dtype
        n_free, needed = int(np.count_nonzero(is_free)), _CACHED * np.count_nonzero(is_candidate)
        if cache and cache.dtype is dtype and np.sum(cache.slot[is_candidate] >= 0) >= needed:
            return
        self._cache = cache = None
        size = min(int(_CACHE_ROOM * n_free), most_cached(self.matrix, dtype))
        is_long = slopes.loss_gap * _SWEEP_GOAL**2 > aim and n_free > self.solver.block_rows
        if is_long and min(size, n_free) >= needed:
            is_stored = _largest(np.where(is_free, math.inf, slopes.violation), size)
            self._cache = KernelCache(self.matrix, is_stored, dtype)

    def _large_block(self, slopes: DualSlopes, aim: float) -> Array | None:
        """A mask of all the free rows and those nearest to being so, if a large block is due."""
        if not self.terms.is_quadratic or self.large.block_rows < 2 * self.solver.block_rows:
            return None
        is_free = self.terms.is_free(self.u)
        size = self._switch.block_rows(is_free, slopes, aim, self.solver, self.large.block_rows)
        return _largest(np.where(is_free, math.inf, slopes.violation), size) if size else None


def _largest(values: Array, count: int) -> Array:
    mask, count = np.zeros(len(values), bool), min(count, len(values))
    mask[np.argpartition(values, -count)[-count:]] = True
    return mask
