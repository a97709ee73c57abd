"""Block ascent on the dual of a box loss, for kernels of any rank.

A sweep works through blocks of the worst violators among the rows near a kink, and then settles
the other rows with one product. Single precision may guide the search; the certificate always
rests on fitted values computed afresh in double precision. Here f = g, so only brackets remain.
"""

import math
from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import EPS, Array
from tailsvm._solvers.blocks import Block, BlockSolver, central_shift
from tailsvm._solvers.pair_steps import padded_size
from tailsvm._solvers.problem import Budget, Expansion, Objective, Solution
from tailsvm._solvers.terms import BoxTerms, Gains, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

P = dict(block=511, whole=1500, keep=0.4, tol=0.2, sweep=0.05, cand=2.0, grow=3.0, work=4)  # noqa
_LARGEST_BLOCK = 4095
_PATIENCE = 8  # Sweeps, or blocks in a sweep, that may pass without progress.


def largest_block(memory: float) -> int:
    """The rows of a block whose matrix, Newton system and Cholesky factor fit in `memory`."""
    return min(int(math.sqrt(memory / 28)) // simd.PADDING * simd.PADDING - 1, _LARGEST_BLOCK)


class WorkingSets:
    def __init__(
        self, matrix: KernelMatrix, terms: BoxTerms, objective: Objective, budget: Budget
    ) -> None:
        self.matrix, self.terms, self.objective, self.budget = matrix, terms, objective, budget
        self.solver = BlockSolver(objective, budget)
        self.unit = 2 * objective.lam
        self.size = typical_multiplier(objective.loss, objective.spread)
        self.most_rows = largest_block(matrix.resources.memory)
        self.block_rows = min(int(P["block"]), self.most_rows)
        if len(matrix) <= min(P["whole"], self.most_rows):
            self.block_rows = len(matrix)
        self._storage, self._stored = np.empty(0), np.empty(0, int)
        self.dtype: Any = float

    def solve(self, u: Array, target: float) -> Solution:
        """Improve the feasible multipliers u until the gap is at most `target`."""
        self.u, self.b, self.target = u.copy(), 0.0, target / self.unit
        self._choose_precision(target)
        self._refresh(self.dtype)
        best: Solution | None = None
        lowest, stalls, checks = math.inf, 0, 0
        while True:
            gains = self._gains(self.terms, self.f, self.u)
            stalls = 0 if gains.brackets < 0.95 * lowest or self._gained else stalls + 1
            lowest = min(lowest, gains.brackets)
            is_stuck = stalls > (_PATIENCE if self.dtype is float else 1)
            if gains.brackets <= self._aim or is_stuck or self.budget.is_spent:
                solution = self._certify()
                best = solution if best is None or solution.gap < best.gap else best
                checks += 1
                is_final = self.dtype is float and (is_stuck or checks > 4)
                if best.gap <= max(target, 2 * best.floor) or is_final or self.budget.is_spent:
                    return best
                if is_stuck or checks > 1:
                    self.dtype, self._stored = float, np.empty(0, int)
                lowest, stalls = math.inf, 0
                gains = self._gains(self.terms, self.f, self.u)
            self._sweep(gains)

    def _choose_precision(self, target: float) -> None:
        """Single precision will do if its noise in the fitted values leaves the target in reach."""
        n, cost = len(self.matrix), self.terms.cost
        self._aim, self._gained = 0.9 * self.target, False
        if n > 300:
            noise = self.matrix.single_error * self.size * math.sqrt(cost @ cost)
            if noise * self.size < 300 * target and self.size * cost.max() < 1e15:
                self.dtype, self._aim = np.float32, 0.8 * self.target

    def _refresh(self, dtype: Any) -> None:
        support = np.flatnonzero(self.u)
        self.f = self.matrix.product(None, support, (self.terms.cost * self.u)[support], dtype)

    def _gains(self, terms: BoxTerms, f: Array, u: Array) -> Gains:
        if self.objective.has_intercept:
            self.b += central_shift(terms, f + self.b, u)
        return terms.gains(f + self.b, u)

    def _certify(self) -> Solution:
        self._refresh(float)
        brackets = self._gains(self.terms, self.f, self.u).brackets
        alpha, support = self.terms.cost * self.u, np.flatnonzero(self.u)
        floor = self.objective.lam * EPS * float(np.abs(alpha) @ np.sqrt(self.matrix.diagonal)) ** 2
        rows, coef = self.matrix.merged(support, alpha[support])
        norm = math.sqrt(max(alpha @ self.f, 0))
        function = Expansion(self.matrix.kernel, self.matrix.X[rows], coef, self.b, norm)
        gap = self.unit * max(brackets, 0) + floor
        return Solution(function, self.u.copy(), self.f + self.b, gap, floor, "working_sets")

    def _sweep(self, gains: Gains) -> None:
        rows = self._candidates(gains)
        terms, t, u = self.terms.take(rows), self.f[rows] + self.b, self.u[rows]
        goal = max(P["sweep"] * gains.brackets, 0.7 * self._aim)
        gains = Gains(gains.up[rows], gains.down[rows], gains.brackets)
        product = self.matrix.at(rows, self.dtype) if len(rows) > self.block_rows else None
        kept, worked, progress = np.empty(0, int), 0, 0.0
        while gains.brackets > goal and worked < P["work"] * len(rows) and not self.budget.is_spent:
            chosen = self._choose(gains, kept)
            block = Block(self._block(rows[chosen]), terms.take(chosen), t[chosen], u[chosen])
            tolerance = self._tolerance(gains, chosen, goal)
            better = self.solver.solve(block, tolerance, self.unit * gains.brackets)
            if product is None:
                t = block.values_at(better)
            else:
                moved = np.flatnonzero(better != block.u)
                t += product(rows[chosen[moved]], (block.terms.cost * (better - block.u))[moved])
            progress += block.terms.dual_change(block.t, block.u, t[chosen], better)
            u[chosen] = better
            if self.objective.has_intercept:
                shift = central_shift(block.terms, t[chosen], better)
                self.b, t = self.b + shift, t + shift
            gains = terms.gains(t, u)
            kept = self._kept(terms, u, chosen[block.terms.is_free(better)])
            worked += len(chosen)
        self._gained = progress > 0.02 * self.target
        self._settle(rows, t - self.b, u)

    def _candidates(self, gains: Gains) -> Array:
        """The violators and free rows, and as many again of the rows that are nearly so."""
        violation = gains.violation
        count = max(int(P["cand"] * np.count_nonzero(violation >= 0)), 2 * self.block_rows)
        if count > 0.8 * len(violation):
            return np.arange(len(violation))
        return np.flatnonzero(violation >= np.partition(violation, -count)[-count])

    def _kept(self, terms: BoxTerms, u: Array, last_free: Array) -> Array:
        """Free rows for the next block, since they let the others move. A hard one needs all."""
        if self.solver.is_hard:
            free = np.flatnonzero(terms.is_free(u))
            wanted = min(padded_size(int(P["grow"] * len(free))) - 1, self.most_rows)
            self.block_rows = max(self.block_rows, wanted)
            if len(free) <= self.block_rows // 2:
                return free
        limit = int(P["keep"] * self.block_rows)
        if len(last_free) <= limit:
            return last_free
        return last_free[np.arange(limit) * len(last_free) // limit]

    def _choose(self, gains: Gains, kept: Array) -> Array:
        """A block: the kept rows, and as many of the steepest rows upward as downward."""
        if len(gains.up) <= self.block_rows:
            return np.arange(len(gains.up))
        chosen = kept
        for steepness, share in ((gains.up.copy(), 2), (-gains.down, 1)):
            count = (self.block_rows - len(chosen)) // share
            steepness[chosen] = -math.inf
            edge = np.partition(steepness, -count)[-count]
            steepest = np.flatnonzero(steepness >= max(edge, -1e300))
            if len(steepest) > count:  # Ties, as among one class at the start, are spread out.
                is_tie = steepness[steepest] == edge
                ties, room = steepest[is_tie], count - np.count_nonzero(~is_tie)
                steepest = np.append(steepest[~is_tie], ties[np.arange(room) * len(ties) // room])
            chosen = np.append(chosen, steepest)
        return np.sort(chosen)

    def _tolerance(self, gains: Gains, chosen: Array, goal: float) -> float:
        """A share of the block's typical violation, or for a lone block what the goal needs."""
        violation = np.maximum(gains.up[chosen], -gains.down[chosen])
        violation = violation[violation > 0]
        if len(violation) == 0:
            return 0.0
        typical = float(np.partition(violation, len(violation) // 2)[len(violation) // 2])
        if len(chosen) == len(gains.up):
            return typical * min(goal / gains.brackets, P["tol"])
        return typical * P["tol"]

    def _block(self, rows: Array) -> Array:
        """The padded matrix of these rows, in storage that is reused."""
        size = padded_size(len(rows))
        if self._storage.dtype != self.dtype or len(self._storage) < size * size:
            self._storage = np.empty(0)  # Frees the old before the new is made.
            self._storage = simd.aligned(size * size, self.dtype, np.empty)
        K = self._storage[: size * size].reshape(size, size)
        if not np.array_equal(rows, self._stored):
            self.matrix.block(np.concatenate([rows, np.full(size - len(rows), rows[0])]), K)
            K[-1] = K[:, -1] = 0
            self._stored = rows
        return K

    def _settle(self, rows: Array, f: Array, u: Array) -> None:
        """Store the candidates' state, and bring the other rows' fitted values up to date."""
        moved = np.flatnonzero(u != self.u[rows])
        change = (self.terms.cost[rows] * (u - self.u[rows]))[moved]
        is_other = np.ones(len(self.u), bool)
        is_other[rows] = False
        others = np.flatnonzero(is_other)
        self.f[others] += self.matrix.product(others, rows[moved], change, self.dtype)
        self.f[rows], self.u[rows] = f, u
