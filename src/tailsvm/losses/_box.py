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
    """A piecewise linear or quadratic loss. A subclass sets four numbers, and nothing else.

    With r = y − t, the loss is the largest u·r − epsilon·|u| − delta·u² / 2 for u from `lower` to
    `upper`.

    Attributes
    ----------
    lower, upper : float
        The least and the largest slope in r, with lower ≤ 0 < upper.
    epsilon : float
        The half-width of the tube in which the loss is 0.
    delta : float
        How much the kinks are rounded: one over the curvature there, or 0.

    Examples
    --------
    >>> from tailsvm.losses import BoxLoss
    >>> class RoundedPinball(BoxLoss):
    ...     lower, upper, delta = -0.1, 0.9, 0.5
    >>> RoundedPinball().value([-10.0, 0.1, 10.0], 0.0).round(2)
    array([1.  , 0.01, 8.8 ])
    """

    lower: float = -1.0
    upper: float = 1.0
    epsilon: float = 0.0
    delta: float = 0.0

    def limits(self, y: ArrayLike) -> tuple[Array, Array]:
        """Give each row's interval for its multiplier.

        Parameters
        ----------
        y : array-like
            The responses.

        Returns
        -------
        lower, upper : ndarray
            The ends, which for a classifier's loss are mirrored where y = −1.
        """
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
            knot = self.delta * most if self.delta else 0.0  # Where the straight piece begins.
            straight = np.where(
                start > knot, np.maximum(move, knot - start), np.maximum(start - knot + move, 0)
            )
            change = np.where(straight == 0, 0.0, most * straight)
            if self.delta:
                entry = np.clip(start, 0, knot)
                curved = np.clip(move + (start - entry), -entry, knot - entry)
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
    """The absolute error |r| of the residual r = y − t. Its fit is the median.

    Examples
    --------
    >>> from tailsvm.losses import Absolute
    >>> Absolute().value([-3.0, 0.5, 3.0], 0.0)
    array([3. , 0.5, 3. ])
    """


class EpsilonInsensitive(BoxLoss):
    """Vapnik's loss max(|r| − epsilon, 0) of the residual r = y − t.

    Parameters
    ----------
    epsilon : float, default=0.1
        The half-width of the tube in which errors cost nothing.

    Examples
    --------
    >>> from tailsvm.losses import EpsilonInsensitive
    >>> EpsilonInsensitive(1.0).value([-3.0, 0.5, 3.0], 0.0)
    array([ 2., -0.,  2.])
    """

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = positive("epsilon", epsilon, allow_zero=True)


class Pinball(BoxLoss):
    """The loss max(τ·r, (τ − 1)·r) of the residual r = y − t. Its fit is the τ quantile.

    Parameters
    ----------
    level : float, default=0.5
        τ, strictly between 0 and 1.

    Examples
    --------
    >>> from tailsvm.losses import Pinball
    >>> Pinball(0.9).value([-3.0, 0.5, 3.0], 0.0).round(3)
    array([0.3 , 0.45, 2.7 ])
    """

    def __init__(self, level: float = 0.5) -> None:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"Quantile levels lie strictly between 0 and 1; got {level!r}.")
        self.lower, self.upper = float(level) - 1, float(level)

    @property
    def level(self) -> float:
        """The quantile's level τ."""
        return self.upper

    def __repr__(self) -> str:
        return f"{type(self).__name__}(level={self.level!r})"


class Huber(BoxLoss):
    """Huber's loss of the residual r = y − t: r² / 2 up to |r| = c, then c·|r| − c² / 2.

    Parameters
    ----------
    c : float, default=1.0
        The largest slope. Larger is more efficient under Gaussian noise, and less robust.

    Examples
    --------
    >>> from tailsvm.losses import Huber
    >>> Huber(1.0).value([-3.0, 0.5, 3.0], 0.0)
    array([2.5  , 0.125, 2.5  ])
    """

    delta = 1.0

    def __init__(self, c: float = 1.0) -> None:
        self.upper = positive("Huber's c (epsilon)", c)
        self.lower = -self.upper

    @property
    def c(self) -> float:
        """The residual at which the loss turns from quadratic to linear."""
        return self.upper

    def __repr__(self) -> str:
        return f"{type(self).__name__}(c={self.c!r})"


class Squared(BoxLoss):
    """The squared error (y − t)². It is not robust: one outlier can move the fit without limit.

    Examples
    --------
    >>> from tailsvm.losses import Squared
    >>> Squared().value([-3.0, 0.5, 3.0], 0.0)
    array([9.  , 0.25, 9.  ])
    """

    lower, upper, delta = -math.inf, math.inf, 0.5


class Hinge(BoxLoss):
    """The classifier's loss max(0, 1 − y·t), for y = ±1.

    Examples
    --------
    >>> from tailsvm.losses import Hinge
    >>> Hinge().value(1.0, [-1.0, 0.5, 2.0])
    array([ 2. ,  0.5, -0. ])
    """

    is_margin = True
    lower = 0.0


class SquaredHinge(BoxLoss):
    """The classifier's loss max(0, 1 − y·t)², for y = ±1. It is not Lipschitz.

    Examples
    --------
    >>> from tailsvm.losses import SquaredHinge
    >>> SquaredHinge().value(1.0, [-1.0, 0.5, 2.0])
    array([ 4.  ,  0.25, -0.  ])
    """

    is_margin = True
    lower, upper, delta = 0.0, math.inf, 0.5


class HardMargin(BoxLoss):
    """The constraint y·t ≥ 1, for y = ±1: the loss is 0 where that holds, and else infinite.

    Examples
    --------
    >>> from tailsvm.losses import HardMargin
    >>> HardMargin().value(1.0, [-1.0, 0.5, 2.0])
    array([inf, inf, -0.])
    """

    is_margin = True
    lower, upper = 0.0, math.inf
