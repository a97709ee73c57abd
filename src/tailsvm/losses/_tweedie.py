"""Half the Tweedie deviance of a mean μ = exp(t). With a = 2 − power and b = power − 1,

    L = exp(a·t) / a + y·exp(−b·t) / b + a term in y alone,    L′ = exp(a·t) − y·exp(−b·t).

Neither the slope nor the curvature is bounded, so one response can move a fit without limit.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.losses._smooth import SmoothLoss

# A line search may try any t. Up to this exponent, products with y and weights stay finite.
_LARGEST_EXPONENT = 300.0
_MOST_NEWTON_STEPS = 60  # A few suffice, except for a power very near 1 or 2.


def _exp(x: Array) -> Array:
    low, high = -2 * _LARGEST_EXPONENT, _LARGEST_EXPONENT
    is_within = low <= x.min(initial=0) and x.max(initial=0) <= high  # Cheaper than clipping.
    return np.exp(x if is_within else np.clip(x, low, high))


def _integral(rate: float, t: Array) -> Array:
    """∫ exp(rate·s) ds from 0 to t."""
    return np.expm1(np.minimum(rate * t, _LARGEST_EXPONENT)) / rate if rate else t


class Tweedie(SmoothLoss):
    """Half the Tweedie deviance of y at the mean exp(t).

    Parameters
    ----------
    power : float, default=1.5
        The variance is proportional to the mean to this power, from 1 (Poisson) to 2 (gamma).
        Between them y is a Poisson sum of gamma amounts, and may be exactly 0.

    Examples
    --------
    >>> from tailsvm.losses import Tweedie
    >>> Tweedie(1.5).value([0.0, 1.0, 4.0], 0.0)
    array([2., 0., 2.])
    """

    lipschitz = max_curvature = math.inf

    def __init__(self, power: float = 1.5) -> None:
        if isinstance(power, bool) or not (isinstance(power, Real) and 1 <= float(power) <= 2):
            raise InputError(f"power must lie from 1 (Poisson) to 2 (gamma); got {power!r}.")
        self.power: float = float(power)

    def check(self, y: ArrayLike) -> None:
        """Refuse responses that the family cannot produce.

        Parameters
        ----------
        y : array-like
            The responses.

        Raises
        ------
        ValueError
            If one is negative, or is 0 under the gamma loss.
        """
        least = float(np.min(np.asarray(y, float)))
        if least < 0:
            raise InputError(f"{self!r} needs responses that are not negative; y holds {least:g}.")
        if least == 0 and self.power == 2:
            raise InputError("The gamma loss needs positive responses; y holds 0. Use power < 2.")

    def _parts(self, y: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
        """exp(a·t) and y·exp(−b·t)."""
        y, t = np.broadcast_arrays(np.asarray(y, float), np.asarray(t, float))
        if self.power == 1:
            return _exp(t), y
        if self.power == 2:
            return np.ones(t.shape), y * _exp(-t)
        rising = _exp((2 - self.power) * t)
        if self.power == 1.5 and t.min(initial=0) > -_LARGEST_EXPONENT:
            return rising, y / rising
        return rising, y * _exp((1 - self.power) * t)

    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        y, t, a = np.asarray(y, float), np.asarray(t, float), 2 - self.power
        is_zero = y == 0
        d = t - np.log(np.where(is_zero, 1.0, y))
        at_zero = _exp(a * t) / a if a else np.full(t.shape, math.inf)
        elsewhere = y**a * np.maximum(_integral(a, d) - _integral(a - 1, d), 0)
        return np.where(is_zero, at_zero, elsewhere)

    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        t = np.asarray(t, float)
        return _integral(2 - self.power, t) - np.multiply(y, _integral(1 - self.power, t))

    def slope(self, y: ArrayLike, t: ArrayLike) -> Array:
        rising, falling = self._parts(y, t)
        return rising - falling

    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        rising, falling = self._parts(y, t)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def inverse_slope(self, y: ArrayLike, slope: ArrayLike) -> Array:
        y, slope = np.broadcast_arrays(np.asarray(y, float), np.asarray(slope, float))
        a, b = 2 - self.power, self.power - 1
        if self.power == 1:
            return np.log(y + slope)
        if self.power == 2:
            return np.log(y) - np.log1p(-slope)
        # The two sides of  exp(a·t) + slope₋ = y·exp(−b·t) + slope₊  are compared in logarithms.
        # Their difference is convex or concave, so from this start Newton's steps are monotone.
        tiniest = np.finfo(float).tiny
        log_y, log_slope = np.log(np.maximum(y, tiniest)), np.log(np.maximum(abs(slope), tiniest))
        log_y = np.where(y > 0, log_y, np.minimum(log_slope / a, 0) + log_y)
        is_up = slope > 0
        t = np.where(
            is_up, np.maximum(log_y, log_slope / a), np.minimum(log_y, (log_y - log_slope) / b)
        )
        plus, minus = np.where(is_up, log_slope, -math.inf), np.where(is_up, -math.inf, log_slope)
        for _ in range(_MOST_NEWTON_STEPS):
            left, right = np.logaddexp(a * t, minus), np.logaddexp(log_y - b * t, plus)
            step = (right - left) / (a * _exp(a * t - left) + b * _exp(log_y - b * t - right))
            t = t + step
            if np.all(np.abs(step) <= 1e-9 * (1 + np.abs(t))):  # The error is about its square.
                break
        return t


class Poisson(Tweedie):
    """Half the Poisson deviance, y·ln(y / μ) − y + μ, of a count y at the mean μ = exp(t).

    Examples
    --------
    >>> from tailsvm.losses import Poisson
    >>> Poisson().value([0.0, 1.0, 4.0], 0.0).round(3)
    array([1.   , 0.   , 2.545])
    """

    power = 1.0

    def __init__(self) -> None:
        pass


class Gamma(Tweedie):
    """Half the gamma deviance, ln(μ / y) + y / μ − 1, of an amount y > 0 at the mean μ = exp(t).

    Examples
    --------
    >>> from tailsvm.losses import Gamma
    >>> Gamma().value([0.5, 1.0, 4.0], 0.0).round(3)
    array([0.193, 0.   , 1.614])
    """

    power = 2.0

    def __init__(self) -> None:
        pass
