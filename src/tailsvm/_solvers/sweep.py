"""One sweep of the working-set engine: block after block among a fixed set of candidate rows.

A block's pair steps are serial, and its product with the candidates is not. So the next block is
solved while that product runs. It is chosen from the values before the product, and then its own
are brought up to date. Sizes alone decide when to do so, and not the number of threads.
"""

import math
from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import row_size
from tailsvm._solvers.blocks import BlockSolver
from tailsvm._solvers.cache import CachedRows, KernelCache
from tailsvm._solvers.terms import DualSlopes, Terms
from tailsvm.kernels._matrix import RowsOfMatrix

_TURNS = 4  # Blocks that a candidate takes part in, on average, before the others are looked at.
_OVERSIZED = 0.45  # The violators' share at which a new sweep would halve the products.
_KEPT = 0.4  # The share of a block for the last one's free rows, which let the others move.
# Up to this many features, a block's own update costs less than the serial work that it overlaps.
_FEW_FEATURES = 30
# Among fewer blocks' worth of candidates the product is short, and an old choice costs more steps.
_LEAST_BLOCKS = 5


@dataclass(frozen=True, eq=False)
class _Step:
    """A solved block: its candidates, their new multipliers, and those of them that are free.

    The rows `moved` of the matrix change their α by `change`, and the intercept by `shift`.
    """

    chosen: Array
    u: Array
    free: Array
    moved: Array
    change: Array
    shift: float
    gain: float


class Sweep:
    """Improves `u` on `rows`, keeping `t` in step. `shift` sums the intercept's moves."""

    def __init__(self, solver: BlockSolver, rows: Array, terms: Terms, t: Array, u: Array) -> None:
        self.solver, self.rows, self.terms, self.t, self.u = solver, rows, terms, t, u
        self.shift = self.gain = self.squares = 0.0
        self.is_short, self.n_blocks = False, 0
        self._free, self._worked = np.empty(0, int), 0

    def run(self, goal: float, cache: KernelCache | None = None) -> None:
        """Work until the candidates' loss gap is at most `goal`, or each has had a few turns."""
        solver, matrix = self.solver, self.solver.matrix
        if len(self.rows) <= solver.block_rows:
            return self._solve_whole(goal)
        operator = (
            RowsOfMatrix(matrix, self.rows, solver.dtype)
            if cache is None
            else CachedRows(matrix, self.rows, cache)
        )
        is_large = len(self.rows) >= _LEAST_BLOCKS * solver.block_rows
        is_worth_it = is_large and row_size(matrix.X) <= _FEW_FEATURES
        step = self._next_step(-math.inf)
        while step is not None:
            product = operator.product(step.moved, step.change)
            jobs = list(product.jobs)
            if overlaps := is_worth_it and self._worked > 0 and not solver.is_stiff:
                jobs.insert(0, partial(self._next_step, goal, step))
            results = matrix.resources.map(call, jobs)
            self._take(step, product.result())
            step = (results[0] if overlaps else None) or self._next_step(goal)
        return None

    def _is_oversized(self, slopes: DualSlopes) -> bool:
        """Whether so few candidates still violate that a new sweep among fewer would be cheaper."""
        n_violators = int(np.count_nonzero(slopes.violation >= 0))
        return max(n_violators, 3 * self.solver.block_rows) < _OVERSIZED * len(self.rows)

    def _take(self, step: _Step, values: Array) -> None:
        self.t += values + step.shift
        self.u[step.chosen], self._free = step.u, step.free
        self.shift, self.gain = self.shift + step.shift, self.gain + step.gain
        self.squares += float(step.change @ step.change)
        self._worked += len(step.chosen)
        self.n_blocks += 1

    def _next_step(self, goal: float, pending: _Step | None = None) -> _Step | None:
        """Choose and solve a block, unless the sweep is over. `t` and `u` lack the pending step."""
        solver, slopes = self.solver, self.terms.dual_slopes(self.t, self.u)
        self.is_short = slopes.loss_gap > goal
        if self._worked and self._is_oversized(slopes):
            self.is_short = False
        is_spent = self._worked >= _TURNS * len(self.rows) or solver.budget.is_spent
        if not self.is_short or (is_spent and (self._worked or pending)):
            return None
        kept = _spread(pending.free if pending else self._free, int(_KEPT * solver.block_rows))
        chosen = _steepest(slopes, kept, solver.block_rows, pending.chosen if pending else kept)
        t, u, matrix = self.t[chosen], self.u, solver.matrix
        if pending is not None:
            matrix, u = matrix.on_one_thread, u.copy()
            u[pending.chosen] = pending.u
            t += pending.shift
            t += matrix.product(self.rows[chosen], pending.moved, pending.change, solver.dtype)
        terms, rows = self.terms.take(chosen), self.rows[chosen]
        block = solver.block(rows, terms, t, u[chosen], matrix)
        tolerance = self._tolerance(terms.dual_slopes(block.t, block.u))
        new, gain = solver.improve(block, tolerance, slopes.loss_gap)
        moved = np.flatnonzero(new.u != block.u)
        shift = terms.central_shift(new.t, new.u) if solver.objective.has_intercept else 0.0
        change = (terms.cost * (new.u - block.u))[moved]
        return _Step(chosen, new.u, chosen[terms.is_free(new.u)], rows[moved], change, shift, gain)

    def _solve_whole(self, goal: float) -> None:
        slopes = self.terms.dual_slopes(self.t, self.u)
        share = min(goal / max(slopes.loss_gap, goal), 0.2)
        block = self.solver.block(self.rows, self.terms, self.t, self.u, self.solver.matrix)
        self.u = self.solver.solve(block, share * self._tolerance(slopes), slopes.loss_gap, goal)
        self.t = block.values_at(self.u)
        self.gain = self.terms.dual_change(block.t, block.u, self.t, self.u)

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


def _steepest(slopes: DualSlopes, kept: Array, size: int, stale: Array) -> Array:
    """The kept rows, and then as many steep rows upward as downward, but no `stale` ones.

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
        steepness[chosen] = steepness[stale] = -math.inf
        pool = max(int((0.8 if is_early else 0.25) * np.count_nonzero(steepness > 0)), count)
        edge = max(np.partition(steepness, -pool)[-pool], -1e300)
        best = np.flatnonzero(steepness >= edge)
        steepest = np.argmax(steepness)
        if len(best):
            chosen = np.concatenate(
                [chosen, _spread(best[best != steepest], count - 1), [steepest]]
            )
    return np.sort(chosen)
