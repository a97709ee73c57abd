"""The losses with two continuous derivatives."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from tailsvm._runtime.arrays import Array
from tailsvm.losses._base import Loss, positive


class SmoothLoss(Loss):
    """A convex loss without kinks.

    A subclass writes `value`, `shifted`, `slope` and `curvature`, and sets `lipschitz` and
    `max_curvature`. The certificate needs no conjugate.
    """

    @abstractmethod
    def slope(self, y: ArrayLike, t: ArrayLike) -> Array:
        """Differentiate the loss in t.

        Parameters
        ----------
        y : array-like
            The responses.
        t : array-like
            The predictions, which broadcast against y.

        Returns
        -------
        ndarray
            The derivative.
        """

    def slopes(self, y: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
        slope = self.slope(y, t)
        return slope, slope

    def inverse_slope(self, y: ArrayLike, slope: ArrayLike) -> Array:
        """Find where the loss has a given slope. A subclass's closed form makes large fits faster.

        Parameters
        ----------
        y : array-like
            The responses.
        slope : array-like
            Derivatives, strictly within the range that the loss has at y.

        Returns
        -------
        ndarray
            The t at which the derivative is `slope`.
        """
        y = np.asarray(y, float)
        low = np.full(np.broadcast(y, slope).shape, -64.0)
        for width in 64 / 2.0 ** np.arange(58):  # Bisection on asinh(t − y).
            with np.errstate(over="ignore"):
                low += width * (self.slope(y, y + np.sinh(low + width)) < slope)
        return y + np.sinh(low)


def _bell(z: Array) -> Array:
    """The logistic density at z."""
    decay = np.exp(-np.minimum(np.abs(z), 700))
    return decay / (1 + decay) ** 2


class Logistic(SmoothLoss):
    """The smooth absolute error 2s · ln cosh(r / 2s) of the residual r = y − t.

    Parameters
    ----------
    scale : float, default=1.0
        s, about the size of residual below which the loss is quadratic.

    Examples
    --------
    >>> from tailsvm.losses import Logistic
    >>> Logistic(1.0).value([-3.0, 0.5, 3.0], 0.0).round(3)
    array([1.711, 0.062, 1.711])
    """

    lipschitz = 1.0

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = positive("The logistic scale (epsilon)", scale)

    @property
    def max_curvature(self) -> float:
        return 1 / (2 * self.scale)

    def _z(self, y: ArrayLike, t: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.subtract(y, t, dtype=float) / self.scale

    def _above_absolute(self, y: ArrayLike, t: ArrayLike) -> Array:
        """L − |r|, which lies between −2s·ln 2 and 0."""
        return 2 * self.scale * np.log1p(np.expm1(-np.abs(self._z(y, t))) / 2)

    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        z = np.minimum(np.abs(self._z(y, t)), 2)
        near = 2 * self.scale * np.log1p(2 * np.sinh(z / 4) ** 2)
        return np.where(z < 2, near, np.abs(np.subtract(y, t)) + self._above_absolute(y, t))

    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        y, t = np.asarray(y, float), np.asarray(t, float)
        # For a small move h = t / 2s: cosh(a − h) / cosh(a) = cosh h − tanh a · sinh h.
        h = np.clip(t, -2 * self.scale, 2 * self.scale) / (2 * self.scale)
        ratio = 2 * np.sinh(h / 2) ** 2 + self.slope(y, 0.0) * np.sinh(h)
        towards = np.where(y < 0, -t, t)
        absolute = 2 * np.maximum(towards - np.abs(y), 0) - towards  # |y − t| − |y|
        far = absolute + (self._above_absolute(y, t) - self._above_absolute(y, 0.0))
        return np.where(np.abs(h) < 1, 2 * self.scale * np.log1p(ratio), far)

    def slope(self, y: ArrayLike, t: ArrayLike) -> Array:
        return np.tanh(self._z(y, t) * -0.5)

    def inverse_slope(self, y: ArrayLike, slope: ArrayLike) -> Array:
        return np.add(y, 2 * self.scale * np.arctanh(slope))

    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        return 2 / self.scale * _bell(self._z(y, t))


class LogisticMargin(SmoothLoss):
    """The loss ln(1 + exp(−y·t)) of logistic regression, for y = ±1. t is the log odds.

    Examples
    --------
    >>> from tailsvm.losses import LogisticMargin
    >>> LogisticMargin().value(1.0, [-1.0, 0.5, 2.0]).round(3)
    array([1.313, 0.474, 0.127])
    """

    is_margin = True
    lipschitz = 1.0
    max_curvature = 0.25

    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        return np.logaddexp(0, -np.multiply(y, t, dtype=float))

    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        margin = np.multiply(y, t, dtype=float)
        return np.maximum(-margin, 0) + np.log1p(np.expm1(-np.abs(margin)) / 2)

    def slope(self, y: ArrayLike, t: ArrayLike) -> Array:
        return -np.asarray(y) * expit(-np.multiply(y, t, dtype=float))

    def inverse_slope(self, y: ArrayLike, slope: ArrayLike) -> Array:
        wrong = -np.multiply(y, slope)
        return np.multiply(y, np.log((1 - wrong) / wrong))

    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        return _bell(np.multiply(y, t, dtype=float))
