"""The driver for rows in this process, which may also use the full kernel and the hard margin."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import SparseRows, is_wide, row_size
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import kernel_newton
from tailsvm._solvers.blocks import largest_block
from tailsvm._solvers.driver import Driver, Goal, Rounds
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.hard_margin import solve_hard_margin
from tailsvm._solvers.linear import primal
from tailsvm._solvers.linear.descent import CoordinateDescent
from tailsvm._solvers.linear.rows import LinearRows
from tailsvm._solvers.pivoting import find_factor
from tailsvm._solvers.problem import Budget, Certified, Objective, Solution, Start
from tailsvm._solvers.shard import LocalShards, Shard
from tailsvm._solvers.terms import BoxTerms, feasible, typical_multiplier
from tailsvm._solvers.working_sets import WorkingSets
from tailsvm.kernels import Kernel, Linear
from tailsvm.kernels._matrix import KernelMatrix
from tailsvm.kernels._standard import Lookup

_SMALL = 400  # Rows up to which looking for a factor costs more than it could save.
_WHOLE = 1500  # Rows up to which the whole matrix is one block.
_STIFF = 3e3  # A C beyond which only Newton's steps get anywhere, so a larger block is taken whole.
_NEAR_FLOOR = 30.0  # Times the rounding floor: the gap of a factor that is exact but for rounding.
_RANK = 4.0  # Times √rows: the rank at which a factor costs about as much as working sets.
# Numbers in a dense or sparse row, from which computing an entry twice costs more than storing it.
_DEAR, _DEAR_IF_SPARSE = 256, 16
_NEWTON_PASSES = 200  # Over the rows: about what Newton's method on the weights takes in all.
_GRAM_ROWS = 40  # A row's products with so many others cost as much as reading it.


def memory_needed(n_rows: int, n_features: int, is_restricted: bool = False) -> int:
    """The least working memory, in bytes, in which a problem of this size can be solved.

    The full kernel's products hold five copies of X, or three if a row is longer than one of the
    stored matrix. A restricted fit, or one by another engine, holds two. Each needs some forty
    numbers a row.
    """
    copies = 2 if is_restricted else 3 if n_features >= max(n_rows, _DEAR) else 5
    return 8 * n_rows * (copies * n_features + 40) + 4 * 10**6


def is_on_weights(kernel: Kernel, X: Array) -> bool:
    return type(kernel) is Linear and is_wide(X)


def doubles_a_row(X: Array) -> int:
    """A sparse entry's column takes half of one."""
    return math.ceil(1.5 * row_size(X)) if isinstance(X, SparseRows) else X.shape[1]


def largest_rank(spare: float) -> int:
    """The pool's matrix, of twice the rank, and several of the Hessian's size must fit."""
    return int(math.sqrt(max(spare, 2e6) / 200))


class Workspace(Driver):
    """Rows X with positive weights p that sum to 1. Rows with the same x should be neighbours.

    `engine` may force the "factor" or the "full" kernel.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        p: Array,
        resources: Resources,
        engine: str | Rounds = "auto",
        n_centers: int | None = None,
    ) -> None:
        self.X, self.p, self._allowed = X, p, resources
        is_restricted = callable(engine) or n_centers is not None or is_on_weights(kernel, X)
        spare = resources.memory - memory_needed(len(X), doubles_a_row(X), is_restricted) + 2e6
        resources = replace(resources, memory=max(spare, 2e6))
        self.matrix, self._shard = KernelMatrix(kernel, X, resources), Shard(X, p, resources)
        self._n_sites = int(self.matrix.site[-1]) + 1
        if callable(engine) or (n_centers is not None and n_centers >= self._n_sites):
            n_centers = None
        max_rank = largest_rank(resources.memory)
        shards = LocalShards(kernel, self._shard)
        super().__init__(kernel, shards, max_rank, engine, n_centers, resources)
        self._out_of_reach = 0.0

    def solve(
        self,
        y: Array | int | None,
        objective: Objective,
        target: float,
        budget: Budget,
        start: Start | None = None,
        offset: Array | None = None,
    ) -> Solution:
        if not objective.loss.is_hard_margin:
            return super().solve(y, objective, target, budget, start, offset)
        assert isinstance(y, np.ndarray)
        # Weights do not change this solution, so it is found with equal ones.
        p = np.full(len(y), 1 / len(y))
        even = Workspace(self.kernel, self.X, p, self._allowed, self.engine, self.n_centers)

        def solve_soft(soft: Objective, soft_target: float) -> Solution:
            return even.solve(y, soft, soft_target, budget, None, offset)

        found = solve_hard_margin(solve_soft, y, offset, objective, target, budget)
        return replace(found, multipliers=found.multipliers * p / self.p)

    def _unrestricted(self, goal: Goal) -> Certified:
        if self.engine == "auto" and is_on_weights(self.kernel, self.X):
            return self._kept(self._on_weights(goal))
        is_direct = self._is_chained or (self.engine == "auto" and self._is_stored)
        factor = None if is_direct else self.factor(goal.error_allowed)
        best = None if factor is None else self._on_factor(factor, goal)
        if best is not None:
            # Where rounding alone about misses the target, the full kernel can do no better.
            is_at_floor = best.floor > goal.target / 2 and best.gap <= _NEAR_FLOOR * best.floor
            if best.gap <= max(goal.target, 2 * best.floor) or is_at_floor or goal.budget.is_spent:
                return best
            goal = replace(goal, start=self._start_at(best, goal.objective))
        full = self._on_full_kernel(goal)
        if best is not None and not full.gap < best.gap:
            return best
        return self._kept(full)

    def _kept(self, found: Solution) -> Certified:
        self._shard.best = found.multipliers, found.fitted
        return Certified(found.function, found.gap, 0.0, found.floor, found.engine)

    @cached_property
    def _linear(self) -> LinearRows:
        assert isinstance(self.kernel, Linear)
        return LinearRows(self.kernel, self.X, self.resources, self._shard.diagonal(self.kernel))

    def _on_weights(self, goal: Goal) -> Solution:
        """A linear fit: coordinate descent, and if that is slow, the stored matrix or Newton."""
        rows, objective, start = self._linear, goal.objective, goal.start
        terms, found = self._shard.terms(objective), []
        has_few_rows = len(rows) <= min(self.X.shape[1], largest_block(self.resources.memory))
        if isinstance(terms, BoxTerms):
            u = np.zeros(len(rows)) if start is None else start.multipliers
            patience = _NEWTON_PASSES
            if has_few_rows and not rows.is_sparse:
                patience = len(rows) // _GRAM_ROWS
            descent = CoordinateDescent(rows, terms, objective, goal.budget, u)
            found.append(best := descent.solve(goal.target, patience))
            if best.gap <= max(goal.target, 2 * best.floor) or goal.budget.is_spent:
                return best
            start = Start(best.function, best.multipliers, objective.lam)
        if found and has_few_rows:
            full = self._on_full_kernel(replace(goal, start=start))
            w = rows.weights_of(full.function)
            found.append(replace(full, function=rows.function(w, w[-1])))
        else:
            found.append(primal.solve(rows, terms, objective, goal.target, goal.budget, start))
        return min(found, key=lambda each: each.gap)

    @property
    def _is_stored(self) -> bool:
        """Whether entries are so dear, and rows so few, that K is computed once and kept."""
        n, size = len(self.X), row_size(self.X)
        is_dear = size >= (_DEAR_IF_SPARSE if isinstance(self.X, SparseRows) else _DEAR)
        return is_dear and (n <= size or 8 * n * n <= self.resources.memory / 2)

    @cached_property
    def _stored(self) -> KernelMatrix:
        numbers = np.arange(len(self.X), dtype=float)[:, None]
        resources = replace(self.resources, memory=self.resources.memory / 2)
        return KernelMatrix(Lookup(self.matrix.whole()), numbers, resources)

    @property
    def _is_chained(self) -> bool:
        return self.engine == "auto" and len(self.X) > _SMALL and self.matrix.chain is not None

    def factor(self, wanted: float) -> Factor | None:
        """A factor with a mean √e of at most `wanted`, if one is cheaper than the full kernel.

        With `n_centers` it is the factor of those, whatever is wanted.
        """
        if self.n_centers is not None:
            return self._restricted
        if self._found is not None and self._found.error <= wanted:
            return self._found.factor
        is_forced = self.engine == "factor"
        is_small = len(self.X) <= _SMALL and self.kernel.bound < math.inf
        if not is_forced and (self.engine == "full" or is_small or wanted <= self._out_of_reach):
            return None
        affordable = self._n_sites if is_forced else max(_RANK * math.sqrt(len(self.X)), 200)
        rank = int(min(affordable, self._max_rank))
        found = find_factor(self.kernel, self.shards, wanted, rank, self.resources, not is_forced)
        if not found.is_complete:
            self._out_of_reach = wanted
            return None
        self._found = replace(found, error=min(found.error, wanted))
        return found.factor

    def _on_full_kernel(self, goal: Goal) -> Solution:
        if not self._is_stored:
            return self._on_matrix(self.matrix, goal)
        found = self._on_matrix(self._stored, goal)
        f = found.function
        rows, coef = self.matrix.merged(f.centers[:, 0].astype(int), f.coef)
        centres = self.X if len(rows) == len(self.X) else self.X[rows]
        return replace(found, function=replace(f, kernel=self.kernel, centers=centres, coef=coef))

    def _on_matrix(self, matrix: KernelMatrix, goal: Goal) -> Solution:
        objective, target, budget, start = goal.objective, goal.target, goal.budget, goal.start
        n, terms = len(self.X), self._shard.terms(objective)
        size = typical_multiplier(objective.loss, objective.spread)
        stiffness = size * self.shards.mean_root**2 / (2 * objective.lam * n * objective.spread)
        is_whole = n <= largest_block(matrix.resources.memory) and (
            n <= _WHOLE or stiffness > _STIFF
        )
        if self._is_chained or (is_whole and not terms.is_quadratic):
            return kernel_newton.solve(matrix, terms, objective, target, budget, start)
        u = np.zeros(n) if start is None else start.multipliers
        u = feasible(u, terms, objective.has_intercept)
        return WorkingSets(matrix, terms, objective, budget, is_whole).solve(u, target)
