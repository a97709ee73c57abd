"""The losses that four numbers describe. With the residual r = y − t,

    L = max over u in [lower, upper] of  u·r − epsilon·|u| − delta·u²/2.

The maximising u is the row's multiplier, and −u is a slope of L in t. For a margin loss the
interval is mirrored where y = −1.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.losses._base import Loss, positive


class BoxLoss(Loss):
    """A piecewise linear or quadratic loss. A subclass sets the four numbers, and nothing else."""

    lower: float = -1.0
    upper: float = 1.0
    epsilon: float = 0.0
    delta: float = 0.0

    def limits(self, y: ArrayLike) -> tuple[Array, Array]:
        """Each row's interval for its multiplier."""
        mirrored = (np.asarray(y) < 0) & self.is_margin
        lower, upper = float(self.lower), float(self.upper)
        return np.where(mirrored, -upper, lower), np.where(mirrored, -lower, upper)

    def _sides(self, y: ArrayLike, t: ArrayLike) -> list[tuple[Array, Array]]:
        """For either side of the tube: how far r lies beyond it, and the steepest slope there."""
        r = np.subtract(y, t, dtype=float)
        lower, upper = self.limits(y)
        return [(r - self.epsilon, upper), (-r - self.epsilon, -lower)]

    def _steepness(self, beyond: Array, most: Array, at_kink: bool = False) -> Array:
        if self.delta == 0:
            return np.where(beyond >= 0 if at_kink else beyond > 0, most, 0.0)
        with np.errstate(over="ignore"):
            return np.clip(beyond / self.delta, 0, most)

    def _rise(self, beyond: Array, most: Array) -> Array:
        u = self._steepness(beyond, most)
        with np.errstate(over="ignore"):
            return u * (beyond - self.delta * u / 2 if self.delta else beyond)

    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        above, below = self._sides(y, t)
        return self._rise(*above) + self._rise(*below)

    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        t = np.asarray(t, float)
        if self.is_hard_margin:
            return self.value(y, t)  # L(y, 0) is infinite, so there is nothing to shift by.
        above, below = self._sides(y, 0.0)
        return self._change(*above, -t) + self._change(*below, t)

    def _change(self, start: Array, most: Array, move: Array) -> Array:
        """The change in one side's rise from `start` to `start + move`, piece by piece."""
        with np.errstate(over="ignore", invalid="ignore"):
            bend = self.delta * most if self.delta else 0.0  # Where the straight piece begins.
            straight = np.where(
                start > bend, np.maximum(move, bend - start), np.maximum(start - bend + move, 0)
            )
            change = np.where(straight == 0, 0.0, most * straight)
            if self.delta:
                entry = np.clip(start, 0, bend)
                curved = np.clip(move + (start - entry), -entry, bend - entry)
                change = change + curved * (entry + curved / 2) / self.delta
        return change

    def slopes(self, y: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
        above, below = self._sides(y, t)
        left = self._steepness(*below) - self._steepness(*above, at_kink=True)
        right = self._steepness(*below, at_kink=True) - self._steepness(*above)
        return left, right

    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        above, below = self._sides(y, t)
        if self.delta == 0:
            return np.zeros(np.shape(above[0]))
        (leaving, most_left), (entering, most_entered) = (above, below)[:: 1 if side > 0 else -1]
        curved = (leaving > 0) & (leaving <= self.delta * most_left)
        curved |= (entering >= 0) & (entering < self.delta * most_entered)
        return curved / self.delta

    @property
    def lipschitz(self) -> float:
        return float(max(-self.lower, self.upper))

    @property
    def max_curvature(self) -> float:
        return 1 / self.delta if self.delta else 0.0


class Absolute(BoxLoss):
    """|r|."""


class EpsilonInsensitive(BoxLoss):
    """max(|r| − epsilon, 0)."""

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = positive("epsilon", epsilon, allow_zero=True)


class Pinball(BoxLoss):
    """max(τ·r, (τ − 1)·r), where τ is `level`."""

    def __init__(self, level: float = 0.5) -> None:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"Quantile levels lie strictly between 0 and 1; got {level!r}.")
        self.lower, self.upper = float(level) - 1, float(level)

    @property
    def level(self) -> float:
        return self.upper

    def __repr__(self) -> str:
        return f"{type(self).__name__}(level={self.level!r})"


class Huber(BoxLoss):
    """r²/2 up to |r| = c, then c·|r| − c²/2."""

    delta = 1.0

    def __init__(self, c: float = 1.0) -> None:
        self.upper = positive("Huber's c (epsilon)", c)
        self.lower = -self.upper

    @property
    def c(self) -> float:
        return self.upper

    def __repr__(self) -> str:
        return f"{type(self).__name__}(c={self.c!r})"


class Squared(BoxLoss):
    """r². Not robust: one outlier can move the fit without limit."""

    lower, upper, delta = -math.inf, math.inf, 0.5


class Hinge(BoxLoss):
    """max(0, 1 − y·t)."""

    is_margin = True
    lower = 0.0


class SquaredHinge(BoxLoss):
    """max(0, 1 − y·t)²."""

    is_margin = True
    lower, upper, delta = 0.0, math.inf, 0.5


class HardMargin(BoxLoss):
    """0 where y·t ≥ 1, and infinite elsewhere."""

    is_margin = True
    lower, upper = 0.0, math.inf
