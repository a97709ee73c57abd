"""The way into the solvers: rows and a kernel, on which many objectives can be solved.

A workspace keeps the factor between solves, and chooses the engine for each.
"""

import math
from dataclasses import replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import EPS, Array
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._solvers import factor_engine, kernel_newton, responses
from tailsvm._solvers.blocks import largest_block
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.hard_margin import solve_hard_margin
from tailsvm._solvers.intercept import Risk, central_shift
from tailsvm._solvers.pivoting import Found, find_factor
from tailsvm._solvers.problem import Budget, Expansion, Objective, Solution, Start, raised
from tailsvm._solvers.shard import LocalShards, Shard
from tailsvm._solvers.terms import Terms, terms_of, typical_multiplier
from tailsvm._solvers.working_sets import WorkingSets
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import KernelMatrix

_SMALL = 400  # Rows up to which looking for a factor costs more than it could save.
_WHOLE = 1500  # Rows up to which the whole matrix is one block.
_STIFF = 3e3  # A C beyond which only Newton's steps get anywhere, so a larger block is taken whole.
_RANK = 4.0  # Times √rows: the rank at which a factor costs about as much as working sets.


def memory_needed(n_rows: int, n_features: int) -> int:
    """The least working memory, in bytes, in which a problem of this size can be solved."""
    return 8 * n_rows * (5 * n_features + 40) + 4 * 10**6


def error_allowed(objective: Objective, target: float) -> float:
    """The mean √e of a factor that takes up about half of the target."""
    size = typical_multiplier(objective.loss, objective.spread)
    return math.sqrt(2 * objective.lam * target) / size


class Workspace:
    """Rows X with positive weights p that sum to 1. Rows with the same x should be neighbours."""

    def __init__(
        self, kernel: Kernel, X: Array, p: Array, resources: Resources, engine: str = "auto"
    ) -> None:
        spare = resources.memory - memory_needed(*X.shape) + 2e6
        self._allowed = resources
        self.resources = replace(resources, memory=max(spare, 2e6))
        self.kernel, self.X, self.p, self.engine = kernel, X, p, engine
        self.matrix = KernelMatrix(kernel, X, self.resources)
        with np.errstate(over="ignore", invalid="ignore"):
            diagonal = self.matrix.diagonal
        if not np.all((diagonal >= 0) & (diagonal < 1e150)):
            raise InputError(
                "The kernel's k(x, x) is negative, or too large for floating point, in some rows. "
                "Check the scaling of X: use standardize=True, a larger width or a bounded kernel."
            )
        shard = Shard(X, np.empty(0), p, self.resources)
        self.shards = LocalShards(shard, len(X), float(p @ np.sqrt(diagonal)))
        self._found: Found | None = None
        self._out_of_reach = 0.0
        self._truncated: Factor | None = None

    def solve(
        self,
        y: Array,
        objective: Objective,
        target: float,
        budget: Budget,
        start: Start | None = None,
    ) -> Solution:
        """Minimise until the gap meets `target`, the budget ends or rounding stops progress."""
        loss = objective.loss
        with serial_blas():
            if loss.lipschitz == math.inf and loss.max_curvature == 0:
                return self._hard_margin(y, objective, target, budget)
            offset = responses.offset_of(objective, self._median(y))
            if start is not None:
                start = replace(start, function=raised(start.function, -offset))
            solution, y = self._with_near_responses(y - offset, objective, target, budget, start)
            if objective.has_intercept:
                solution = self._centred(solution, y, objective)
            function, rounding = raised(solution.function, offset), EPS * abs(offset)
            rounding *= float(self.p @ np.abs(solution.multipliers))
            gap, floor = solution.gap + rounding, solution.floor + rounding
            return replace(
                solution, function=function, fitted=solution.fitted + offset, gap=gap, floor=floor
            )

    def _hard_margin(
        self, y: Array, objective: Objective, target: float, budget: Budget
    ) -> Solution:
        """Weights do not change this solution, so it is found with equal ones."""
        p = np.full(len(y), 1 / len(y))
        even = Workspace(self.kernel, self.X, p, self._allowed, self.engine)

        def solve_soft(soft: Objective, soft_target: float) -> Solution:
            return even._by_best_engine(y, soft, soft_target, budget, None)

        found = solve_hard_margin(solve_soft, y, p, objective, target, budget)
        return replace(found, multipliers=found.multipliers * p / self.p)

    def _median(self, y: Array) -> float:
        some = y[:: len(y) // 2000 + 1]
        return float(np.partition(some, len(some) // 2)[len(some) // 2])

    def _centred(self, solution: Solution, y: Array, objective: Objective) -> Solution:
        risk = Risk(objective.loss, y, self.p, solution.fitted)
        shift, rise = central_shift(
            lambda method, *args: [method(risk, *args)], objective.loss, objective.spread
        )
        function, gap = raised(solution.function, shift), solution.gap + rise
        return replace(solution, function=function, fitted=solution.fitted + shift, gap=gap)

    def _with_near_responses(
        self, y: Array, objective: Objective, target: float, budget: Budget, start: Start | None
    ) -> tuple[Solution, Array]:
        """Solve with far responses drawn in, and accept that if their multipliers do not notice."""
        limits = responses.limits(objective, self._median(y))
        while True:
            near = np.clip(y, *next(limits))
            solution = self._by_best_engine(near, objective, target, budget, start)
            t, u = solution.fitted, solution.multipliers
            extra = responses.far_part(objective.loss, y, near, self.p, t, u)
            if extra == 0 or solution.gap + extra <= target or budget.is_spent:
                return replace(solution, gap=solution.gap + extra), near
            start = Start(solution.function, u, objective.lam)

    def _by_best_engine(
        self, y: Array, objective: Objective, target: float, budget: Budget, start: Start | None
    ) -> Solution:
        factor = None if self._is_chained else self.factor(error_allowed(objective, target))
        if factor is None:
            return self._on_full_kernel(y, objective, target, budget, start)
        function = start.function if start else None
        best = self.on_factor(factor, y, objective, target, budget, function)
        if best.gap <= max(target, 2 * best.floor) or budget.is_spent:
            return best
        start = Start(best.function, best.multipliers, objective.lam)
        finished = self._on_full_kernel(y, objective, target, budget, start)
        return finished if finished.gap < best.gap else best

    @property
    def _is_chained(self) -> bool:
        return self.engine == "auto" and len(self.X) > _SMALL and self.matrix.chain is not None

    def factor(self, wanted: float) -> Factor | None:
        """A factor with a mean √e of at most `wanted`, if one is cheaper than the full kernel."""
        if self._found is not None and self._found.error <= wanted:
            return self._found.factor
        n_sites = int(self.matrix.site[-1]) + 1
        is_forced = self.engine == "factor"
        is_small = len(self.X) <= _SMALL and self.kernel.bound < math.inf
        if not is_forced and (self.engine == "full" or is_small or wanted <= self._out_of_reach):
            return None
        affordable = n_sites if is_forced else max(_RANK * math.sqrt(len(self.X)), 200)
        rank = int(min(affordable, self._largest_rank))
        found = find_factor(self.kernel, self.shards, wanted, rank, self.resources, not is_forced)
        if not found.is_complete:
            self._out_of_reach = wanted
            return None
        self._found = replace(found, error=min(found.error, wanted))
        return found.factor

    @property
    def _largest_rank(self) -> int:
        """The pool's matrix, of twice the rank, and several of the Hessian's size must fit."""
        return int(math.sqrt(self.resources.memory / 200))

    def truncated_factor(self, rank: int) -> Factor:
        """A factor of about this rank, small enough for all of Z to be stored three times over."""
        rank = int(max(min(rank, self._largest_rank, self.resources.memory / 30 / len(self.X)), 1))
        if self._truncated is None or self._truncated.rank < rank // 2:
            found = find_factor(self.kernel, self.shards, 0.0, rank, self.resources, False)
            self._truncated = found.factor
        return self._truncated

    def on_factor(
        self,
        factor: Factor,
        y: Array,
        objective: Objective,
        target: float,
        budget: Budget,
        start: Expansion | None = None,
    ) -> Solution:
        """The best function on the factor's pivots, with its gap in the true problem."""
        shard, best = self.shards.shard, None
        shard.y = y
        for found in factor_engine.rounds(self.shards, factor, objective, target, budget, start):
            if best is None or found.gap < best.gap:
                u, t = shard.u.copy(), shard.fitted
                best = Solution(found.function, u, t, found.gap, found.floor, "factor")
        assert best is not None
        return best

    def _on_full_kernel(
        self, y: Array, objective: Objective, target: float, budget: Budget, start: Start | None
    ) -> Solution:
        n, terms = len(y), terms_of(objective.loss, y, self.p / (2 * objective.lam))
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
