"""The driver for rows in this process, which may also use the full kernel and the hard margin."""

import math
from dataclasses import replace

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import kernel_newton
from tailsvm._solvers.blocks import largest_block
from tailsvm._solvers.driver import Driver, Goal, Rounds
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.hard_margin import solve_hard_margin
from tailsvm._solvers.pivoting import find_factor
from tailsvm._solvers.problem import Budget, Certified, Objective, Solution, Start
from tailsvm._solvers.shard import LocalShards, Shard
from tailsvm._solvers.terms import Terms, typical_multiplier
from tailsvm._solvers.working_sets import WorkingSets
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import KernelMatrix

_SMALL = 400  # Rows up to which looking for a factor costs more than it could save.
_WHOLE = 1500  # Rows up to which the whole matrix is one block.
_STIFF = 3e3  # A C beyond which only Newton's steps get anywhere, so a larger block is taken whole.
_NEAR_FLOOR = 30.0  # Times the rounding floor: the gap of a factor that is exact but for rounding.
_RANK = 4.0  # Times √rows: the rank at which a factor costs about as much as working sets.


def memory_needed(n_rows: int, n_features: int, is_restricted: bool = False) -> int:
    """The least working memory, in bytes, in which a problem of this size can be solved.

    The full kernel's products hold five copies of X. A restricted fit, or one by another engine,
    holds two. Either needs some forty numbers a row.
    """
    return 8 * n_rows * ((2 if is_restricted else 5) * n_features + 40) + 4 * 10**6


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
        is_restricted = callable(engine) or n_centers is not None
        spare = resources.memory - memory_needed(len(X), X.shape[1], is_restricted) + 2e6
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
        factor = None if self._is_chained else self.factor(goal.error_allowed)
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
        self._shard.best = full.multipliers, full.fitted
        return Certified(full.function, full.gap, 0.0, full.floor, full.engine)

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
        objective, target, budget, start = goal.objective, goal.target, goal.budget, goal.start
        n, terms = len(self.X), self._shard.terms(objective)
        size = typical_multiplier(objective.loss, objective.spread)
        stiffness = size * self.shards.mean_root**2 / (2 * objective.lam * n * objective.spread)
        is_whole = n <= largest_block(self.resources.memory) and (n <= _WHOLE or stiffness > _STIFF)
        if self._is_chained or (is_whole and not terms.is_quadratic):
            return kernel_newton.solve(self.matrix, terms, objective, target, budget, start)
        u = np.zeros(n) if start is None else _feasible(start.multipliers, terms, objective)
        return WorkingSets(self.matrix, terms, objective, budget, is_whole).solve(u, target)


def _feasible(u: Array, terms: Terms, objective: Objective) -> Array:
    """Multipliers near u within their limits and, with an intercept, with Σα = 0."""
    u = np.clip(u, terms.lower, terms.upper)
    excess = float(terms.cost @ u)
    if not objective.has_intercept or abs(excess) <= 1e-14 * float(terms.cost @ np.abs(u)):
        return u
    # Shrink the free rows of the heavier sign if they suffice, so that the others stay put.
    is_heavy = u * excess > 0
    for rows in (is_heavy & terms.is_free(u), is_heavy):
        mass = float(terms.cost[rows] @ u[rows])
        if abs(mass) >= abs(excess):
            return np.where(rows, u * (1 - excess / mass), u)
    return np.zeros(len(u))
