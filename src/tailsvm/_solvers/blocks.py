"""The subproblem of one working set: pair steps, deflated if they prove slow, and then Newton's.

Pair steps cost little each, but their number grows with C. The cost of a remedy depends on the size
of the block and on its free rows. So pair steps run until they have cost about as much.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import newton
from tailsvm._solvers.deflation import DeflatedSteps
from tailsvm._solvers.gathered import combination
from tailsvm._solvers.kernel_newton import KernelSpace, Stored
from tailsvm._solvers.pair_steps import PairSteps, padded_size
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.terms import BoxTerms, Terms, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

_BLOCK = 767  # Rows. In single precision the part of the matrix in use stays in the cache.
_MOST_PASSES = 16  # Pair steps per row of one block among several: the next undoes finer work.
_LEAST_GAIN = 0.02  # The share of a block's gain so far that is worth two more passes.
_SMALL_RANK = 128  # Anchors that deflate a block among several.
_MAKING, _DEFLATION = 12, 25  # In passes: making a block with its product, and deflating it.
_MOST_FAILURES = 4  # Deflated blocks that lose ground, as where too few rows are free.
_LARGE_RANK = 600  # Beyond it, anchors cost more than the passes that they save.
_MOST_DEFLATED_PASSES = 60  # On a block that is solved whole. About 15 are usual.
_PATIENCE = 4  # Double passes in which a deflated block must lose a quarter of its loss gap.
_MOST_LEFT = 0.1  # A deflated block that keeps more of its loss gap goes to Newton.
_RELAXATION = 1.6  # Overshooting makes up for the rows outside a block: 10% fewer blocks.
_LARGEST_BLOCK = 4095  # Beyond it, a single factorisation takes about a second.
# Newton's first proximal step, in multipliers per violation. From a stiffer one, the line search
# cuts dozens of steps to nothing while rows enter their bands a few at a time.
_FIRST_STEP = 0.01
_FINER = 1e-4  # Of Newton's target, for a second try.
_MOST_ENTRIES = 2e8  # Visited in one compiled call, which Ctrl-C cannot interrupt.


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """Some rows, their padded kernel matrix, their fitted values and their multipliers."""

    K: Array
    terms: Terms
    t: Array
    u: Array

    @property
    def can_be_deflated(self) -> bool:
        return isinstance(self.terms, BoxTerms) and len(self.u) >= 4 * _SMALL_RANK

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


def _large_rank(n_free: int, size: int) -> int:
    return max(min(size // 3, int(0.7 * n_free), _LARGE_RANK), _SMALL_RANK)


def deflation_nanoseconds(n_free: int, size: int) -> float:
    """The same for deflated pair steps: the matrix, and about 15 passes."""
    return size**2 * (10 + _large_rank(n_free, size) / 40)


def _pair_nanoseconds(size: int, dtype: Any) -> float:
    return 100 + 0.1 * np.dtype(dtype).itemsize * size


class BlockSolver:
    """Makes and solves blocks of up to `block_rows` rows, in the precision `dtype`.

    It `is_stiff` while plain pair steps are known to be too slow.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        objective: Objective,
        budget: Budget,
        is_whole: bool,
        is_stiff: bool = False,
    ) -> None:
        self.matrix, self.objective, self.budget = matrix, objective, budget
        self.dtype: Any = float
        wanted = len(matrix) if is_whole else _BLOCK
        self.block_rows = min(wanted, largest_block(matrix.resources.memory))
        self._storage, self._stored = np.empty(0), np.empty(0, int)
        self.is_stiff, self._needs_newton, self._failures = is_stiff, False, 0

    @property
    def is_whole_and_stiff(self) -> bool:
        return self.is_stiff and len(self.matrix) <= self.block_rows

    def nanoseconds(self, n_blocks: int, n_passes: int) -> float:
        """A model of the time for some blocks, and for their passes of pair steps."""
        n_passes += n_blocks * (_MAKING + _DEFLATION * self.is_stiff)
        return n_passes * self.block_rows * _pair_nanoseconds(self.block_rows, self.dtype)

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
        may_deflate = self.is_stiff and block.can_be_deflated and self._failures < _MOST_FAILURES
        if may_deflate and (deflated := self._deflated(block, _SMALL_RANK)):
            self.is_stiff = self._run_while_gaining(deflated, block, tolerance, loss_gap) > 2
            new, gain = block.towards(
                self._polished(block, deflated.settled(), tolerance, loss_gap)
            )
            if gain > 0:
                return new, gain
            self._failures += 1
        steps = PairSteps(block.K, block.terms, block.t, block.u, self.objective.has_intercept)
        n_passes = self._run_while_gaining(steps, block, tolerance, loss_gap)
        self.is_stiff = n_passes > _MOST_PASSES and block.can_be_deflated
        return block.towards(steps.u)

    def _run_while_gaining(
        self, steps: PairSteps, block: WorkingSet, tolerance: float, loss_gap: float
    ) -> float:
        """Returns the passes that were needed: infinitely many if `_MOST_PASSES` were too few."""
        size = len(block.K)
        for n_passes in range(2, _MOST_PASSES + 1, 2):
            before = steps.gain
            violation = self._run(steps, size, tolerance, 2 * size, loss_gap, _RELAXATION)
            has_slowed = steps.gain - before < _LEAST_GAIN * steps.gain
            if violation <= tolerance or has_slowed or self.budget.is_spent:
                return n_passes
        return math.inf

    def solve(self, block: WorkingSet, tolerance: float, loss_gap: float, goal: float) -> Array:
        """Multipliers that violate optimality by about `tolerance`, or whose loss gap is `goal`."""
        may_deflate = block.can_be_deflated and not self._needs_newton
        if not (self.is_stiff and may_deflate):
            block, violation = self._by_plain_steps(block, tolerance, loss_gap, may_deflate)
            if violation <= tolerance or self.budget.is_spent:
                return block.u
        self.is_stiff = True
        if self.is_whole_and_stiff and self.dtype is not float:
            return block.u  # The caller turns to double precision first.
        if may_deflate:
            block, is_done = self._by_deflation(block, tolerance, loss_gap, goal)
            self._needs_newton = not is_done
            return block.u if is_done else self.solve(block, tolerance, loss_gap, goal)
        self._needs_newton = True
        return self._by_newton(block, tolerance, violation, loss_gap, goal)

    def _by_plain_steps(
        self, block: WorkingSet, tolerance: float, loss_gap: float, may_deflate: bool
    ) -> tuple[WorkingSet, float]:
        """The block, and the violation left, once the steps cost half as much as a remedy."""
        terms, size = block.terms, len(block.K)
        steps = PairSteps(block.K, terms, block.t, block.u, self.objective.has_intercept)
        remedy = deflation_nanoseconds if may_deflate else newton_nanoseconds
        taken, allowed = 0, size if self.is_stiff else 6 * size
        while taken < allowed:
            violation = self._run(steps, size, tolerance, allowed - taken, loss_gap)
            if violation <= tolerance or self.budget.is_spent or self.is_stiff:
                break
            cost = remedy(int(terms.is_free(steps.u).sum()), size)
            taken, allowed = allowed, int(cost / _pair_nanoseconds(size, self.dtype) / 2)
        return WorkingSet(block.K, terms, block.values_at(steps.u), steps.u), violation

    def _polished(self, block: WorkingSet, u: Array, tolerance: float, loss_gap: float) -> Array:
        """A pass of pair steps, for multipliers that are slightly out of step with their own f."""
        steps = PairSteps(block.K, block.terms, block.values_at(u), u, self.objective.has_intercept)
        self._run(steps, len(block.K), tolerance, len(block.K), loss_gap)
        return steps.u

    def _deflated(self, block: WorkingSet, rank: int) -> DeflatedSteps | None:
        assert isinstance(block.terms, BoxTerms)
        problem = block.K, block.terms, block.t, block.u, self.objective.has_intercept
        try:
            return DeflatedSteps(*problem, rank, self.matrix.resources)
        except np.linalg.LinAlgError:
            return None

    def _by_deflation(
        self, block: WorkingSet, tolerance: float, loss_gap: float, goal: float
    ) -> tuple[WorkingSet, bool]:
        """A block that is no worse, and whether it has gained enough to do without Newton."""
        terms, size = block.terms, len(block.K)
        steps = self._deflated(block, _large_rank(int(terms.is_free(block.u).sum()), size))
        if steps is None:
            return block, False
        gaps = [math.inf] * _PATIENCE
        for _ in range(_MOST_DEFLATED_PASSES // 2):
            violation = self._run(steps, size, tolerance, 2 * size, loss_gap, _RELAXATION)
            gaps.append(self._loss_gap(terms, steps.t, steps.u))
            has_stalled = gaps[-1] > 0.75 * gaps[-1 - _PATIENCE]
            if violation <= tolerance or gaps[-1] <= goal or has_stalled or self.budget.is_spent:
                break
        new, gain = block.towards(steps.settled())
        if self._loss_gap(terms, new.t, new.u) > 2 * goal:
            new, gain = block.towards(self._polished(block, new.u, tolerance, loss_gap))
        left = self._loss_gap(terms, new.t, new.u)
        return (new, left <= max(2 * goal, _MOST_LEFT * loss_gap)) if gain > 0 else (block, False)

    def _loss_gap(self, terms: Terms, t: Array, u: Array) -> float:
        shift = terms.central_shift(t, u) if self.objective.has_intercept else 0.0
        return terms.dual_slopes(t + shift, u).loss_gap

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

    def _by_newton(
        self, block: WorkingSet, tolerance: float, violation: float, loss_gap: float, goal: float
    ) -> Array:
        """Newton's multipliers, from a finer solve if the first leaves most of the loss gap."""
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
        step, best = _FIRST_STEP * size / violation, u
        enough = max(goal, self._loss_gap(terms, t, u) / 2)
        for aim in (target, _FINER * target):
            step = newton.minimise(space, step, most, aim, self.budget, 2 * objective.lam)
            is_feasible, better = not space.settle(step, objective.spread), space.rows.u
            # An inexact solution can lose ground, so it is checked against the dual.
            gain = terms.dual_change(t, u, block.values_at(better) + (t - block.t), better)
            best = better if gain > 0 and is_feasible else best
            best = self._polished(block, best, tolerance, loss_gap)
            if self._loss_gap(terms, block.values_at(best), best) <= enough or self.budget.is_spent:
                break
        return best
