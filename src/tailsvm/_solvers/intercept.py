"""The rule for an intercept that is not unique: the midpoint of the interval of minimisers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm.losses import Loss

_FLAT = 1e-8  # A slope below this share of the loss's own counts as none.


@dataclass(frozen=True, eq=False)
class Risk:
    """The risk of some rows, as the intercept shifts their fitted values t."""

    loss: Loss
    y: Array
    p: Array
    t: Array

    def bend(self, nudge: float) -> Array:
        """The slopes at ∓`nudge`, the rows that bend between, and the steepest row's slope."""
        before = self.loss.slopes(self.y, self.t - nudge)[0]
        after = self.loss.slopes(self.y, self.t + nudge)[1]
        steepest = max(np.abs(before).max(), np.abs(after).max())
        n_bending = np.count_nonzero(after - before > _FLAT * steepest)
        return np.array([self.p @ before, self.p @ after, n_bending, steepest])

    def farthest(self) -> float:
        return float(np.abs(self.y - self.t).max())

    def slope(self, shift: float, side: int) -> float:
        """From the left for `side` 0, and from the right for 1."""
        return float(self.p @ self.loss.slopes(self.y, self.t + shift)[side])

    def rise(self, shift: float) -> float:
        shifted = self.loss.shifted
        return float(self.p @ (shifted(self.y, self.t + shift) - shifted(self.y, self.t)))


def central_shift(run: Callable[..., list[Any]], loss: Loss, spread: float) -> tuple[float, float]:
    """The shift to the midpoint if the objective is flat there, and what it adds to the gap.

    `run(method, *args)` gives that method's answer for the `Risk` of each block of rows.
    """
    bends = np.array(run(Risk.bend, 1e-3 * spread))
    (before, after, n_bending), flat = bends[:, :3].sum(axis=0), _FLAT * bends[:, 3].max()
    # With a slope on both sides and three rows bending between, no flat stretch is worth finding.
    if min(-before, after) > flat and n_bending > 2:
        return 0.0, 0.0
    reach = max(run(Risk.farthest)) + spread + getattr(loss, "epsilon", 0.0)
    low = _first(lambda shift: sum(run(Risk.slope, shift, 1)) >= -flat, reach)
    high = -_first(lambda shift: sum(run(Risk.slope, -shift, 0)) <= flat, reach)
    if not 1e-6 * spread < high - low or max(-low, high) >= reach:
        return 0.0, 0.0
    shift = (low + high) / 2
    return shift, max(sum(run(Risk.rise, shift)), 0.0)


def _first(holds: Callable[[float], Any], reach: float) -> float:
    """The least shift within ±reach from which on `holds` is true, by bisection."""
    low, high = -reach, reach
    if holds(low):
        return low
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
