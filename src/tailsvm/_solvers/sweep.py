"""One sweep of the working-set engine: block after block among a fixed set of candidate rows."""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.blocks import BlockSolver
from tailsvm._solvers.terms import DualSlopes, Terms
from tailsvm.kernels._matrix import RowsOfMatrix

_TURNS = 4  # Blocks that a candidate takes part in, on average, before the others are looked at.
_KEPT = 0.4  # The share of a block for the last one's free rows, which let the others move.


class Sweep:
    """Improves `u` on `rows`, keeping `t` in step. `shift` sums the intercept's moves."""

    def __init__(self, solver: BlockSolver, rows: Array, terms: Terms, t: Array, u: Array) -> None:
        self.solver, self.rows, self.terms, self.t, self.u = solver, rows, terms, t, u
        self.shift = self.gain = self.squares = 0.0
        self.is_short = False

    def run(self, goal: float) -> None:
        """Work until the candidates' loss gap is at most `goal`, or each has had a few turns."""
        solver = self.solver
        if len(self.rows) <= solver.block_rows:
            return self._solve_whole(goal)
        operator = RowsOfMatrix(solver.matrix, self.rows, solver.dtype)
        slopes, free, worked = self.terms.dual_slopes(self.t, self.u), np.empty(0, int), 0
        while worked < _TURNS * len(self.rows) and not solver.budget.is_spent:
            kept = _spread(free, int(_KEPT * solver.block_rows))
            chosen = _steepest(slopes, kept, solver.block_rows)
            free = self._solve_block(operator, chosen, slopes.loss_gap)
            slopes, worked = self.terms.dual_slopes(self.t, self.u), worked + len(chosen)
            if slopes.loss_gap <= goal:
                break
        self.is_short = slopes.loss_gap > goal
        return None

    def _solve_whole(self, goal: float) -> None:
        slopes = self.terms.dual_slopes(self.t, self.u)
        share = min(goal / max(slopes.loss_gap, goal), 0.2)
        block = self.solver.block(self.rows, self.terms, self.t, self.u)
        self.u = self.solver.solve(block, share * self._tolerance(slopes), slopes.loss_gap)
        self.t = block.values_at(self.u)
        self.gain = self.terms.dual_change(block.t, block.u, self.t, self.u)

    def _solve_block(self, operator: RowsOfMatrix, chosen: Array, loss_gap: float) -> Array:
        """Solve the chosen rows, update all the candidates, and return the block's free rows."""
        solver, terms = self.solver, self.terms.take(chosen)
        block = solver.block(self.rows[chosen], terms, self.t[chosen], self.u[chosen])
        u = solver.improve(block, self._tolerance(terms.dual_slopes(block.t, block.u)), loss_gap)
        moved = np.flatnonzero(u != block.u)
        change = (terms.cost * (u - block.u))[moved]
        self.t += operator.product(self.rows[chosen[moved]], change)
        self.squares += float(change @ change)
        self.u[chosen], t = u, self.t[chosen]
        self.gain += terms.dual_change(block.t, block.u, t, u)
        if solver.objective.has_intercept:
            shift = terms.central_shift(t, u)
            self.t += shift
            self.shift += shift
        return chosen[terms.is_free(u)]

    def _tolerance(self, slopes: DualSlopes) -> float:
        """The violators' median violation, but well below the worst pair's, so that some move."""
        up, down = slopes.up.max(), slopes.down.min()
        if not self.solver.objective.has_intercept:
            up, down = max(up, 0), min(down, 0)
        violation = slopes.violation
        violation = violation[violation > 0]
        if len(violation) == 0 or up <= down:
            return 0.0
        middle = len(violation) // 2
        return float(min(np.partition(violation, middle)[middle], (up - down) / 4))


def _spread(rows: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


def _steepest(slopes: DualSlopes, kept: Array, size: int) -> Array:
    """The kept rows, and then as many steep rows upward as downward.

    The very steepest crowd where the fit is worst, and a few of them would mend that place.
    So the block is spread over the worst quarter of the violators, or over most of them while
    they far outnumber the free rows.
    """
    if len(slopes.up) <= size:
        return np.arange(len(slopes.up))
    n_violators = np.count_nonzero(slopes.violation > 0)
    is_early = n_violators > 3 * max(int(np.count_nonzero(slopes.up == slopes.down)), size)
    chosen = kept
    for steepness, share in ((slopes.up.copy(), 2), (-slopes.down, 1)):
        count = (size - len(chosen)) // share
        steepness[chosen] = -math.inf
        pool = max(int((0.8 if is_early else 0.25) * np.count_nonzero(steepness > 0)), count)
        edge = max(np.partition(steepness, -pool)[-pool], -1e300)
        best = np.flatnonzero(steepness >= edge)
        steepest = np.argmax(steepness)
        if len(best):
            chosen = np.concatenate(
                [chosen, _spread(best[best != steepest], count - 1), [steepest]]
            )
    return np.sort(chosen)
