"""The values of g = Σ α_i k(x_i, ·) at all rows, kept up to date as cheaply as can be.

Rows far from a kink are frozen: their values stay as they were until the fit has moved enough to
reach them. That only steers the search, since a certificate starts from `refresh`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm.kernels._matrix import KernelMatrix

_MOST_ADDED = 1.25  # Times Σ|α|: independent roundings then grow by an eighth at most.
# Of the last move. Moves shrink from sweep to sweep, and a tier that wakes has lost nothing.
_MARGINS = (1.0, 0.5, 0.25)
_LEAST_TIER = 0.05  # The share of the rows that is worth freezing.


@dataclass(frozen=True, eq=False)
class _Tier:
    """Rows that were over `margin` from a kink, when the coefficients and values were these."""

    is_far: Array
    margin: float
    alpha: Array
    b: float
    t: Array


class FittedValues:
    """`t` includes the intercept `b`. `squares` sums the squared coefficients of the products
    made since the last one in double precision, which measures their rounding."""

    def __init__(self, matrix: KernelMatrix, alpha: Array, dtype: Any) -> None:
        self.matrix, self.alpha, self.b = matrix, alpha, 0.0
        self._exact = np.zeros(len(alpha)), np.zeros(len(alpha)), 0.0
        self.refresh(dtype)

    def _exact_values(self) -> Array:
        """g in double precision. If few α have changed since the last time, only they are added.

        The rounding grows with the sum of all the |α| ever added, so that must stay near Σ|α|.
        """
        before, values, added = self._exact
        change = self.alpha - before
        is_dear = np.count_nonzero(change) >= np.count_nonzero(self.alpha)
        if is_dear or added + np.abs(change).sum() > _MOST_ADDED * np.abs(self.alpha).sum():
            change, values, added = self.alpha, np.zeros(len(change)), 0.0
        values = values + self._product(change, float)
        self._exact = self.alpha, values, added + float(np.abs(change).sum())
        return values

    def _product(self, alpha: Array, dtype: Any) -> Array:
        support = np.flatnonzero(alpha)
        return self.matrix.product(None, support, alpha[support], dtype)

    def refresh(self, dtype: Any) -> None:
        g = self._exact_values() if dtype is float else self._product(self.alpha, dtype)
        self.t = g + self.b
        self.squares = 0.0 if dtype is float else float(self.alpha @ self.alpha)
        self.is_awake = np.ones(len(self.t), bool)
        self._tiers: list[_Tier] = []
        self._last_move = math.inf

    def shift(self, amount: float) -> None:
        """Move the intercept. Frozen rows wait for that too, since g often moves the other way."""
        self.b, self.t = self.b + amount, self.t + amount * self.is_awake

    def freeze(self, slack: Array) -> None:
        """Freeze the rows whose `slack` is large beside the fit's last move."""
        for margin in (share * self._last_move for share in _MARGINS):
            is_far = self.is_awake & (slack > margin)
            if np.count_nonzero(is_far) >= _LEAST_TIER * len(slack):
                self._tiers.append(_Tier(is_far, margin, self.alpha, self.b, self.t))
                self.is_awake &= ~is_far

    def update(self, rows: Array, alpha: Array, t: Array, shift: float, dtype: Any) -> None:
        """Take some rows' new coefficients and values, and let the other rows follow."""
        alpha_before, t_before, is_behind = self.alpha, self.t, self.is_awake.copy()
        self.shift(shift)
        self.alpha = alpha_before.copy()
        self.alpha[rows], self.t[rows], is_behind[rows] = alpha, t, False
        self._catch_up(is_behind, alpha_before, dtype)
        self._last_move = self._move_since(t_before)
        for tier in [tier for tier in self._tiers if self._move_since(tier.t) > tier.margin]:
            self._catch_up(tier.is_far, tier.alpha, dtype)
            self.t[tier.is_far] += self.b - tier.b
            self._tiers.remove(tier)
            self.is_awake |= tier.is_far

    def _move_since(self, t: Array) -> float:
        """The 99th percentile of the change in the fitted values of the rows that are awake."""
        moves = np.abs(self.t - t)[self.is_awake]
        place = 99 * len(moves) // 100
        return float(np.partition(moves, place)[place])

    def _catch_up(self, is_behind: Array, alpha: Array, dtype: Any) -> None:
        rows, moved = np.flatnonzero(is_behind), np.flatnonzero(self.alpha != alpha)
        change = (self.alpha - alpha)[moved]
        self.t[rows] += self.matrix.product(rows, moved, change, dtype)
        self.squares += float(change @ change)
