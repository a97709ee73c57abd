"""The subproblem of one working set: pair steps, then Newton steps if those prove slow.

Pair steps cost little each, but their number grows with C. Newton's cost depends only on the
number of free rows. So pair steps run until they have cost about what Newton would.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers import newton
from tailsvm._solvers.kernel_space import StoredSpace, stored_product
from tailsvm._solvers.pair_steps import PairSteps
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.terms import BoxTerms, typical_multiplier

_MOST_ENTRIES = 2e8  # Visited in one compiled call, which Ctrl-C cannot interrupt.


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows, their padded kernel matrix, their fitted values and their multipliers."""

    K: Array
    terms: BoxTerms
    t: Array
    u: Array

    def values_at(self, u: Array) -> Array:
        changed = np.flatnonzero(u != self.u)
        change = (self.terms.cost * (u - self.u))[changed]
        return self.t + stored_product(self.K, len(u), changed, change)


def central_shift(terms: BoxTerms, t: Array, u: Array) -> float:
    """The change of intercept that best centres the free rows on their kinks."""
    gains = terms.gains(t, u)
    slopes = gains.up[gains.up == gains.down]
    if len(slopes):
        return float(np.partition(slopes, len(slopes) // 2)[len(slopes) // 2])
    ends = [end for end in (gains.up.max(), gains.down.min()) if math.isfinite(end)]
    return float(np.mean(ends)) if ends else 0.0


def _newton_cost(n_free: int, size: int) -> float:
    """About how many pair steps take as long as finishing with Newton."""
    nanoseconds = 20 * (1.5e5 + (1.3 * n_free) ** 3 / 120 + 3 * n_free**2 + 0.4 * n_free * size)
    return nanoseconds / (100 + 0.4 * size)


class BlockSolver:
    """Remembers in `is_hard` whether the last block needed Newton."""

    def __init__(self, objective: Objective, budget: Budget) -> None:
        self._objective, self._budget = objective, budget
        self.is_hard = False

    def solve(self, block: Block, tolerance: float, gap: float) -> Array:
        """Better multipliers, whose pairs violate optimality by about `tolerance` at most."""
        terms, size, budget = block.terms, len(block.K), self._budget
        steps = PairSteps(block.K, terms, block.t, block.u, self._objective.has_intercept)
        taken, allowed = 0, 4.0 * size
        while taken < allowed:
            left = size * (budget.max_iter - budget.n_iter)
            most = max(int(min(allowed - taken, left, _MOST_ENTRIES / size)), 1)
            count, violation = steps.run(tolerance, most)
            taken += count
            budget.spend(gap, max(1, count // size))
            u = steps.u
            if count < most or budget.is_spent:
                self.is_hard = False
                return u
            cost = _newton_cost(int(terms.is_free(u).sum()), size)
            allowed = cost * (0.1 if self.is_hard else 0.5)
        self.is_hard = True
        return self._newton(Block(block.K, terms, block.values_at(u), u), tolerance, violation)

    def _newton(self, block: Block, tolerance: float, violation: float) -> Array:
        objective, terms, u, t = self._objective, block.terms, block.u, block.t
        alpha, total = terms.cost * u, None
        if objective.has_intercept:
            t, total = t + central_shift(terms, t, u), float(alpha.sum())
        size = typical_multiplier(objective.loss, objective.spread)
        mean_cost = float(terms.cost.mean())
        most = newton.largest_step(mean_cost * block.K.diagonal().mean(), block.K.itemsize)
        target = 0.1 * tolerance * size * mean_cost * (np.count_nonzero(terms.is_free(u)) + 1)
        space = StoredSpace(block.K, terms, alpha, t, u, total)
        step = newton.minimise(
            space, 3 * size / violation, most, target, self._budget, 2 * objective.lam
        )
        space.settle(step, objective.spread)
        # An inexact Newton solution can lose ground, so it is checked against the dual.
        gain = terms.dual_change(t, u, block.values_at(space.u) + (t - block.t), space.u)
        return space.u if gain > 0 else u
