"""When the working sets solve all their free rows at once, as one large block.

At a large C small blocks converge slowly, whereas a large block's cost depends only on its size.
Costs are modelled, and no clock is read, so that every run makes the same choice.
"""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.blocks import BlockSolver, deflation_nanoseconds, newton_nanoseconds
from tailsvm._solvers.terms import DualSlopes

_ENTERING = 1.5  # Rows of the block for each violator that is not free: more will follow it.
_ROOM = 1.7  # Rows per free row, in a block that cannot hold all the violators.
_SPARE_ROWS = 400
_ROUNDS = 2  # Large blocks that a fit usually needs, since the first leaves new violators.
_FEW = 0.025  # The share of entering rows below which one is enough.


class Switch:
    """`spent` is the modelled time, in nanoseconds, of the sweeps that fell short of their goal."""

    def __init__(self) -> None:
        self.spent = self._all_sweeps = self._last_sweep = 0.0
        self._lowest_gap = self._last_cost = math.inf
        self._rows = 0

    def record(self, nanoseconds: float, is_short: bool) -> None:
        """Count a sweep of small blocks."""
        self._all_sweeps, self._last_sweep = self._all_sweeps + nanoseconds, nanoseconds
        self.spent += is_short * nanoseconds

    def block_rows(
        self, is_free: Array, slopes: DualSlopes, aim: float, small: BlockSolver, most: int
    ) -> int:
        """The size of the large block, or 0 while the `small` ones are the better choice."""
        n_free = int(np.count_nonzero(is_free))
        is_slow = small.is_stiff or n_free > small.block_rows
        n_entering = int(np.count_nonzero((slopes.violation > 0) & ~is_free))
        gap, last_sweep = slopes.loss_gap, self._last_sweep
        progress = math.log(max(self._lowest_gap / gap, 1.001))
        remaining = last_sweep * math.log(gap / aim) / progress  # At the last sweep's pace.
        self._lowest_gap, self._last_sweep = min(self._lowest_gap, gap), 0.0

        size = n_free + int(_ENTERING * n_entering) + _SPARE_ROWS
        cost = deflation_nanoseconds(n_free, size)
        rounds = _ROUNDS if n_entering > _FEW * size else 1
        is_due = self._rows or (is_slow and min(remaining / rounds, 2 * self._all_sweeps) > cost)
        if size > most or not is_due:
            # A later block that left out many violators would only pass the error back and forth.
            size = int(_ROOM * n_free) + _SPARE_ROWS
            size = max(size, min(self._rows, int(_ROOM * (n_free + n_entering))))
            if not self._is_newtons_turn(newton_nanoseconds(n_free, size), last_sweep, remaining):
                return 0
            if _ROOM * n_free > 1.2 * most:
                return 0
        self._rows = min(size, most)
        return self._rows

    def _is_newtons_turn(self, cost: float, last_sweep: float, remaining: float) -> bool:
        """Whether small blocks have cost as much as Newton would, or are about to.

        They also earn their time by fixing rows at their limits, which makes Newton cheaper.
        """
        is_futile = self._last_cost - cost < last_sweep and remaining > _ROUNDS * cost
        self._last_cost = cost
        return self.spent > _ROUNDS * cost or (is_futile and self.spent > cost / _ROUNDS)
