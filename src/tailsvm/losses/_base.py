"""What every loss offers. Slopes and curvatures are derivatives in the prediction t."""

import math
from abc import ABC, abstractmethod
from numbers import Real

from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array


class Loss(ABC):
    """A loss L(y, t) ≥ 0, convex in t. Subclass `BoxLoss` or `SmoothLoss`, not this class."""

    #: True for a classifier's loss, whose y is −1 or 1.
    is_margin: bool = False

    @property
    def is_hard_margin(self) -> bool:
        """Whether the loss is a constraint: 0 where that holds, and infinite elsewhere."""
        return self.lipschitz == math.inf and self.max_curvature == 0

    @abstractmethod
    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        """Evaluate the loss.

        Parameters
        ----------
        y : array-like
            The responses.
        t : array-like
            The predictions, which broadcast against y.

        Returns
        -------
        ndarray
            L(y, t).
        """

    @abstractmethod
    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        """Evaluate the shifted loss, so that a huge y does not swamp t.

        Parameters
        ----------
        y : array-like
            The responses.
        t : array-like
            The predictions, which broadcast against y.

        Returns
        -------
        ndarray
            L(y, t) − L(y, 0), computed without that subtraction.
        """

    @abstractmethod
    def slopes(self, y: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
        """Differentiate the loss in t.

        Parameters
        ----------
        y : array-like
            The responses.
        t : array-like
            The predictions, which broadcast against y.

        Returns
        -------
        left, right : ndarray
            The derivatives from the left and from the right. They differ at a kink.
        """

    @abstractmethod
    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        """Differentiate the loss twice in t, kinks aside.

        Parameters
        ----------
        y : array-like
            The responses.
        t : array-like
            The predictions, which broadcast against y.
        side : 1 or -1, default=1
            From the right, or from the left.

        Returns
        -------
        ndarray
            The second derivative.
        """

    @property
    @abstractmethod
    def lipschitz(self) -> float:
        """|L|₁, the largest absolute slope. A loss is robust only if this is finite."""

    @property
    @abstractmethod
    def max_curvature(self) -> float:
        """The largest second derivative, kinks aside."""

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))


def positive(name: str, value: object, allow_zero: bool = False) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (value or allow_zero)):
        wanted = "not negative" if allow_zero else "positive"
        raise InputError(f"{name} must be finite and {wanted}; got {value!r}.")
    return float(value)
