"""The factor engine on a cluster's shards, with the best factor that the memory allows.

One machine turns to the full kernel where the rank is too high. Here that would move rows, so the
function stays on the factor's pivots, and the gap that this costs is proven and reported.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tailsvm._cluster.shard import ClusterShards, HeldShard
from tailsvm._preparation import statistics
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import EPS
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import factor_engine, responses
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.factor_engine import Certified
from tailsvm._solvers.intercept import central_shift
from tailsvm._solvers.pivoting import Found, find_factor
from tailsvm._solvers.problem import (
    TRUNCATED,
    Budget,
    Expansion,
    Objective,
    Solution,
    Start,
    raised,
)
from tailsvm._solvers.shard import Shard
from tailsvm._solvers.workspace import error_allowed
from tailsvm.kernels import Kernel

_COARSE = 0.01  # A factor's error, as a share of the mean √k(x, x).


@dataclass(frozen=True, eq=False)
class _Round:
    """The best round of a solve, and `HeldShard.review` of it."""

    certified: Certified
    far: float
    multiplier: float
    risk: float


@dataclass(frozen=True, eq=False)
class _Goal:
    objective: Objective
    target: float
    budget: Budget


class ClusterWorkspace:
    """Like `Workspace`, but a solution has no multipliers, and `fitted` is on the `sample`."""

    def __init__(self, kernel: Kernel, shards: ClusterShards, sample: Rows, max_rank: int) -> None:
        self.kernel, self.shards, self.sample = kernel, shards, sample
        self._max_rank = max(min(max_rank, shards.n_rows), 1)
        self._found: Found | None = None

    def solve(
        self,
        positive: int | None,
        objective: Objective,
        target: float,
        budget: Budget,
        start: Start | None = None,
    ) -> Solution:
        """Fit the responses, or the class `positive` against the rest."""
        median = 0.0 if positive is not None else statistics.median(self.sample.y, self.sample.p)
        offset = responses.offset_of(objective, median)
        self.shards.run(HeldShard.respond, positive, offset, objective.loss)
        best = self._with_near_responses(
            median - offset,
            _Goal(objective, target, budget),
            None if start is None else raised(start.function, -offset),
        )
        function, floor = best.certified.function, best.certified.floor
        # No loss is negative, so the objective is a bound too: at a low rank, the better one.
        value = (best.risk + objective.lam * function.norm**2) * (1 + 1e-9) + floor
        gap, shift, rise = min(best.certified.gap + best.far, value), 0.0, 0.0
        if objective.has_intercept:
            of_best = partial(self.shards.run, HeldShard.of_best)
            shift, rise = central_shift(of_best, objective.loss, objective.spread)
        function, rounding = raised(function, shift + offset), EPS * abs(offset) * best.multiplier
        fitted, engine = function(self.sample.X), TRUNCATED if self._is_truncated else "factor"
        return Solution(
            function, np.empty(0), fitted, gap + rise + rounding, floor + rounding, engine
        )

    @property
    def _is_truncated(self) -> bool:
        return self._found is not None and not self._found.is_complete

    def _with_near_responses(self, median: float, goal: _Goal, start: Expansion | None) -> _Round:
        limits = responses.limits(goal.objective, median)
        while True:
            self.shards.run(HeldShard.draw_in, *next(limits))
            best = self._on_best_factor(goal, start)
            room = max(goal.target - self._removable(best.certified), 0)
            if best.far <= room or goal.budget.is_spent:
                return best
            start = best.certified.function

    def _on_best_factor(self, goal: _Goal, start: Expansion | None) -> _Round:
        """An unbounded loss may have larger multipliers than foreseen, and need a finer factor."""
        found = self._factor(error_allowed(goal.objective, goal.target))
        best = self._on_factor(found, goal, start)
        gap, truncation = best.certified.gap, best.certified.truncation
        is_to_blame = gap > goal.target and truncation >= goal.target / 2
        if not is_to_blame or self._is_truncated or goal.budget.is_spent:
            return best
        finer = self._factor(found.error * math.sqrt(goal.target / truncation) / 2)
        return self._on_factor(finer, goal, best.certified.function)

    def _factor(self, wanted: float) -> Found:
        if self._found is None or (self._found.is_complete and self._found.error > wanted):
            found = find_factor(self.kernel, self.shards, wanted, self._max_rank, Resources())
            found = found if found.is_complete else self._truncated(wanted)
            self._found = replace(found, error=min(found.error, wanted))
        return self._found

    def _truncated(self, wanted: float) -> Found:
        """Far from complete, centres that are spread like the rows predict better than greedy
        ones, which go to the outskirts."""
        kernel, shards, rank, X = self.kernel, self.shards, self._max_rank, self.sample.X
        pool = np.concatenate(shards.run(Shard.sample, rank / shards.n_rows))
        even = Factor.of(kernel, pool, 1e-12, rank, Resources())
        probes = X[np.random.default_rng(0).permutation(len(X))[:1000]]
        error = float(np.sqrt(even.residuals(probes, Resources())).mean())
        if error > _COARSE * shards.mean_root:
            return Found(even, error, False)
        return find_factor(kernel, shards, wanted, rank, Resources(), gives_up=False)

    def _on_factor(self, found: Found, goal: _Goal, start: Expansion | None) -> _Round:
        best, objective = None, goal.objective
        for each in factor_engine.rounds(
            self.shards, found.factor, objective, goal.target, goal.budget, start
        ):
            if best is None or self._removable(each) < self._removable(best.certified):
                best = _Round(each, *self.shards.total(HeldShard.review, objective.loss).tolist())
        assert best is not None
        return best

    def _removable(self, certified: Certified) -> float:
        """A truncated factor's part of the gap drowns the rest, and says nothing of progress."""
        return certified.gap - self._is_truncated * certified.truncation
