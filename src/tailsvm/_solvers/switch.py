"""When the working sets hand all their free rows to Newton's method, as one large block.

At a large C small blocks converge slowly, whereas Newton's cost depends only on the number of free
rows. Costs are modelled, and no clock is read, so that every run makes the same choice.
"""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.blocks import newton_nanoseconds
from tailsvm._solvers.terms import DualSlopes

# Rows of the block per free row, and beyond that: room for those that are about to be freed.
_ROOM, _SPARE_ROWS = 1.7, 300
_ROUNDS = 2  # Large blocks that a fit usually needs, since the first leaves new violators.


class Switch:
    """`spent` is the modelled time, in nanoseconds, of the sweeps that fell short of their goal."""

    def __init__(self) -> None:
        self.spent = self._last_sweep = 0.0
        self._lowest_gap = self._last_cost = math.inf
        self._rows = 0

    def record(self, nanoseconds: float) -> None:
        """Count a sweep that fell short."""
        self.spent, self._last_sweep = self.spent + nanoseconds, nanoseconds

    def block_rows(self, is_free: Array, slopes: DualSlopes, aim: float, most: int) -> int:
        """The size of the large block, or 0 while small ones are the better choice."""
        n_free, n_violators = np.count_nonzero(is_free), np.count_nonzero(slopes.violation > 0)
        # A later block that left out many violators would only pass the error back and forth.
        size = max(int(_ROOM * n_free) + _SPARE_ROWS, min(self._rows, int(_ROOM * n_violators)))
        is_due = self._is_due(newton_nanoseconds(int(n_free), size), slopes.loss_gap, aim)
        if size > most or not (is_due or self._rows):
            return 0
        self._rows = size
        return size

    def _is_due(self, cost: float, gap: float, aim: float) -> bool:
        """Whether sweeps have cost more than Newton would, or at their pace are going to.

        They are still worth their time while they make Newton's task smaller by as much.
        """
        progress = math.log(max(self._lowest_gap / gap, 1.001))
        remaining = self._last_sweep * math.log(gap / aim) / progress
        is_futile = self._last_cost - cost < self._last_sweep and remaining > _ROUNDS * cost
        self._lowest_gap, self._last_cost, self._last_sweep = min(self._lowest_gap, gap), cost, 0.0
        return self.spent > _ROUNDS * cost or (is_futile and self.spent > cost / _ROUNDS)
