"""One solve from start to end, on shards in this process or on a cluster.

The driver poses the responses, runs an engine, keeps its best round and settles the intercept.
It keeps the factor between solves. Where no factor that can be afforded is accurate, it stays on a
truncated one, and proves what that costs; a `Workspace` turns to the full kernel instead.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import EPS, Array
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._solvers import factor_engine, responses
from tailsvm._solvers.centers import centers_of, restricted_factor, spanning_factor
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.intercept import centre_intercept
from tailsvm._solvers.pivoting import Found, find_factor, truncated_factor
from tailsvm._solvers.problem import (
    TRUNCATED,
    Budget,
    Certified,
    Objective,
    Solution,
    Start,
    raised,
)
from tailsvm._solvers.shard import Shard, Shards
from tailsvm._solvers.terms import typical_multiplier
from tailsvm.kernels import Kernel

#: `rounds(shards, objective, target, budget, start)`, like `factor_engine.rounds`.
Rounds = Callable[..., Iterator[Certified]]


@dataclass(frozen=True, eq=False)
class Goal:
    """What an engine is asked for."""

    objective: Objective
    target: float
    budget: Budget
    start: Start | None

    @property
    def error_allowed(self) -> float:
        """The mean √e of a factor that takes up about half of the target."""
        size = typical_multiplier(self.objective.loss, self.objective.spread)
        return math.sqrt(2 * self.objective.lam * self.target) / size


class Driver:
    """Solves many objectives on the same shards, with factors of rank up to `max_rank`.

    With `n_centers`, f is restricted to the span of at most that many centres. `engine` may be
    another engine's rounds.
    """

    def __init__(
        self,
        kernel: Kernel,
        shards: Shards,
        max_rank: int,
        engine: str | Rounds = "auto",
        n_centers: int | None = None,
        resources: Resources | None = None,
    ) -> None:
        self.kernel, self.shards, self.engine, self.n_centers = kernel, shards, engine, n_centers
        self.resources = resources or Resources()
        self._max_rank = max(max_rank, 1)
        self._found: Found | None = None
        if n_centers is not None and min(n_centers, shards.n_rows) > self._max_rank:
            raise InputError(
                f"n_centers is {n_centers:,}, but the memory allows {max_rank:,} at most. "
                "Lower n_centers, or raise max_memory."
            )

    def solve(
        self,
        y: Array | int | None,
        objective: Objective,
        target: float,
        budget: Budget,
        start: Start | None = None,
        offset: Array | None = None,
    ) -> Solution:
        """Minimise until the gap meets `target`, the budget ends or rounding stops progress.

        Shards that hold their own responses and offsets take None, or the class to call +1.
        """
        with serial_blas():
            some = np.concatenate(self.shards.run(responses.take_up, y, offset, objective.loss))
            median = float(np.partition(some, len(some) // 2)[len(some) // 2])
            constant = responses.remove_constant(self.shards, objective, median)
            if start is not None:
                start = replace(start, function=raised(start.function, -constant))
            best = self._on_clipped(Goal(objective, target, budget, start), constant, median)
            shift = rise = 0.0
            if objective.has_intercept:
                shift, rise = centre_intercept(self.shards, objective.loss, objective.spread)
            function = raised(best.function, shift)
            u, t = self.shards.by_row(function)
        found = raised(function, constant), u, t + constant, best.gap + rise, best.floor
        return Solution(*found, best.engine, self.n_centers is not None, budget.jitter)

    def _on_clipped(self, goal: Goal, constant: float, median: float) -> Certified:
        """Solve with far responses clipped, and clip further out until their multipliers agree."""
        shards, objective = self.shards, goal.objective
        limits = responses.limits(objective, median - constant)
        while True:
            shards.run(responses.clip, *next(limits))
            best = self._by_best_engine(goal)
            far, size = shards.total(responses.review, objective.loss).tolist()
            if far <= max(goal.target - _removable(best), 0) or goal.budget.is_spent:
                break
            goal = replace(goal, start=self._start_at(best, objective))
        gap, rounding = best.gap + far, EPS * abs(constant) * size
        if gap > goal.target:  # No loss is negative, so the objective is a bound too.
            risk = shards.total(responses.risk, objective.loss)
            gap = min(gap, (risk + objective.lam * best.function.norm**2) * (1 + 1e-9) + best.floor)
        return replace(best, gap=gap + rounding, floor=best.floor + rounding)

    def _start_at(self, best: Certified, objective: Objective) -> Start:
        return Start(best.function, self.shards.by_row(best.function)[0], objective.lam)

    def _by_best_engine(self, goal: Goal) -> Certified:
        """Solve for the shards' `y`, and leave the result's rows as their `best`."""
        if callable(self.engine):
            return self._best_round(self.engine, goal)
        if self.n_centers is not None:
            return self._on_factor(self._restricted, goal, is_restricted=True)
        return self._unrestricted(goal)

    @cached_property
    def _restricted(self) -> Factor:
        assert self.n_centers is not None
        centers = centers_of(self.shards, self.n_centers)
        return restricted_factor(self.kernel, centers, self.resources)

    def _unrestricted(self, goal: Goal) -> Certified:
        """Solve on a factor, and again on a finer one if its truncation keeps the gap too large."""
        wanted = goal.error_allowed
        for _ in range(2):
            found = self._best_factor(wanted)
            best = self._on_factor(
                found.factor, goal, engine="factor" if found.is_complete else TRUNCATED
            )
            is_to_blame = best.gap > goal.target and best.truncation >= goal.target / 2
            if not (is_to_blame and found.is_complete) or goal.budget.is_spent:
                break
            wanted = found.error * math.sqrt(goal.target / best.truncation) / 2
            goal = replace(goal, start=self._start_at(best, goal.objective))
        return best

    def _best_factor(self, wanted: float) -> Found:
        if self._found is None or (self._found.is_complete and self._found.error > wanted):
            rank = min(self._max_rank, self.shards.n_rows)
            search = self.kernel, self.shards, wanted, rank, self.resources
            found = find_factor(*search)
            found = found if found.is_complete else truncated_factor(*search)
            self._found = replace(found, error=min(found.error, wanted))
        return self._found

    def _on_factor(
        self, factor: Factor, goal: Goal, is_restricted: bool = False, engine: str = "factor"
    ) -> Certified:
        spanning = None if is_restricted else spanning_factor(factor, self.resources)
        rounds = partial(factor_engine.rounds, spanning or factor, is_restricted or bool(spanning))
        return self._best_round(rounds, goal, engine)

    def _best_round(self, rounds: Rounds, goal: Goal, engine: str = "factor") -> Certified:
        best, start = None, goal.start.function if goal.start else None
        for each in rounds(self.shards, goal.objective, goal.target, goal.budget, start):
            found = replace(each, engine=engine)
            if best is None or _removable(found) < _removable(best):
                best = found
                self.shards.run(Shard.keep)
        assert best is not None
        return best


def _removable(certified: Certified) -> float:
    """The gap that iterations can lower, which leaves out a truncated factor's own part."""
    return certified.gap - (certified.engine == TRUNCATED) * certified.truncation
