"""The Karush–Kuhn–Tucker conditions of a box loss, row by row.

On its own side of the tube a row's multiplier has an interval, and an excess

    e = r − side·ε − δu.

The row is optimal if e = 0, or e > 0 with u at the upper end, or e < 0 with u at the lower.
"""

from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm.losses import BoxLoss

TIE = 1e-8  # In spreads of y: a row this near a kink is on it.


@dataclass(frozen=True, eq=False)
class KKT:
    lower: Array
    upper: Array
    excess: Array

    @classmethod
    def of(cls, loss: BoxLoss, y: Array, t: Array, u: Array) -> "KKT":
        (lower, upper), r = loss.limits(y), y - t
        if loss.epsilon == 0:
            return cls(lower, upper, r - loss.delta * u)
        is_above = np.where(u == 0, r, u) >= 0
        excess = r - np.where(is_above, loss.epsilon, -loss.epsilon) - loss.delta * u
        return cls(np.where(is_above, 0, lower), np.where(is_above, upper, 0), excess)

    def is_free(self, u: Array, margin: float = 0.0) -> Array:
        return (self.lower + margin < u) & (u < self.upper - margin)

    def violation(self, u: Array) -> Array:
        """How far each row's excess is from one that its multiplier allows."""
        return np.maximum(self.excess * (u < self.upper), -self.excess * (u > self.lower))
