"""The kernels with a width: radial ones, and functions of the dot product.

Each divides its inputs by `width`, which is one number or one for each column.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import squared_norms
from tailsvm.kernels._base import Kernel

_FAR = 1e6  # A squared distance at which every radial kernel is 0, short of ∞ · 0.


@dataclass(frozen=True)
class WithWidth(Kernel):
    width: Any = 1.0

    def __post_init__(self) -> None:
        width = np.asarray(self.width)
        usable = width.dtype.kind in "iuf" and width.ndim <= 1 and width.size > 0
        if not usable or not np.all((width > 0) & np.isfinite(width)):
            raise InputError(
                "width must be a positive, finite number, or one for each column; "
                f"got {self.width!r}."
            )
        plain = tuple(map(float, width)) if width.ndim else float(width)
        object.__setattr__(self, "width", plain)


def widths(kernel: WithWidth, n_columns: int) -> Array:
    """The kernel's width for each column."""
    if isinstance(kernel.width, tuple) and len(kernel.width) != n_columns:
        raise InputError(f"width has {len(kernel.width)} values for {n_columns} columns.")
    return np.full(n_columns, kernel.width)


def scaled(kernel: WithWidth, X: Array) -> Array:
    return X / widths(kernel, X.shape[1])


class _Radial(WithWidth):
    def block(self, X: Array, Y: Array) -> Array:
        return profile(self, cdist(scaled(self, X), scaled(self, Y), "sqeuclidean"))

    def diagonal(self, X: Array) -> Array:
        return np.ones(len(X)) if type(self) in RADIAL else super().diagonal(X)

    @property
    def bound(self) -> float:
        return 1.0 if type(self) in RADIAL else math.inf

    @property
    def is_dense(self) -> bool:
        return type(self) in RADIAL


class Gaussian(_Radial):
    """The Gaussian kernel exp(−d²), with d = ‖x − x′‖ / width.

    Its functions are infinitely smooth. scikit-learn's `gamma` is 1 / width².

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import Gaussian
    >>> Gaussian(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.   , 0.368]])
    """


class Matern12(_Radial):
    """The Matérn ½ kernel exp(−d), with d = ‖x − x′‖ / width.

    Its functions are continuous, and may have corners.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import Matern12
    >>> Matern12(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.   , 0.368]])
    """


class Matern32(_Radial):
    """The Matérn 3/2 kernel (1 + a) exp(−a), with a = √3 ‖x − x′‖ / width.

    Its functions have a continuous slope.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import Matern32
    >>> Matern32(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.   , 0.483]])
    """


class Matern52(_Radial):
    """The Matérn 5/2 kernel (1 + a + a²/3) exp(−a), with a = √5 ‖x − x′‖ / width.

    Its functions have a continuous curvature.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import Matern52
    >>> Matern52(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.   , 0.524]])
    """


class _OfDotProduct(WithWidth):
    def block(self, X: Array, Y: Array) -> Array:
        return profile(self, scaled(self, X) @ scaled(self, Y).T)

    def diagonal(self, X: Array) -> Array:
        if type(self).block is not _OfDotProduct.block:
            return super().diagonal(X)
        return profile(self, squared_norms(X if self.width == 1 else scaled(self, X)))


class Linear(_OfDotProduct):
    """The linear kernel ⟨x, x′⟩ / width².

    It is unbounded, so one far row can move a fit without limit.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import Linear
    >>> Linear(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[0.25, 0.75]])
    """


@dataclass(frozen=True)
class Polynomial(_OfDotProduct):
    """The polynomial kernel (⟨x, x′⟩ / width² + coef0)^degree.

    It is unbounded, so one far row can move a fit without limit.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.
    degree : int, default=3
        The power, from 1 up.
    coef0 : float, default=1.0
        The constant, 0 or more. At 0 only the terms of the full degree remain.

    Examples
    --------
    >>> from tailsvm.kernels import Polynomial
    >>> Polynomial(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.953, 5.359]])
    """

    degree: int = 3
    coef0: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.degree, Integral) or self.degree < 1:
            raise InputError(f"degree must be a whole number from 1 up; got {self.degree!r}.")
        if not (isinstance(self.coef0, Real) and 0 <= self.coef0 < math.inf):
            raise InputError(
                f"coef0 must be finite and not negative, or this is no kernel; got {self.coef0!r}."
            )


class ExpDot(_OfDotProduct):
    """The exponential kernel exp(⟨x, x′⟩ / width²).

    It is unbounded, and overflows for rows far from the origin.

    Parameters
    ----------
    width : float or sequence of float, default=1.0
        What the inputs are divided by: one positive number, or one for each column.

    Examples
    --------
    >>> from tailsvm.kernels import ExpDot
    >>> ExpDot(width=2.0)([[1.0]], [[1.0], [3.0]]).round(3)
    array([[1.284, 2.117]])
    """


# Shortcuts are for these very types, since a user's subclass may have changed the formula.
RADIAL = (Gaussian, Matern12, Matern32, Matern52)
OF_DOT_PRODUCT = (Linear, Polynomial, ExpDot)


def profile(kernel: WithWidth, value: Array) -> Array:
    """The kernel as a function of the squared distance, or the dot product, of scaled points."""
    match kernel:
        case Gaussian():
            return np.exp(-value)
        case Matern12():
            return np.exp(-np.sqrt(value))
        case Matern32():
            a = np.sqrt(3 * np.minimum(value, _FAR))
            return (1 + a) * np.exp(-a)
        case Matern52():
            a = np.sqrt(5 * np.minimum(value, _FAR))
            return (1 + a + a * a / 3) * np.exp(-a)
        case Polynomial():
            power = base = value + kernel.coef0
            for _ in range(kernel.degree - 1):  # Many times faster than `**` for negative bases.
                power = power * base
            return power
        case ExpDot():
            return np.exp(value)
    return value


@dataclass(frozen=True, eq=False)
class Lookup(Kernel):
    """A precomputed matrix. A point is a row or column number, held in a table of one column."""

    matrix: Array

    def block(self, X: Array, Y: Array) -> Array:
        return self.matrix[np.ix_(X[:, 0].astype(np.intp), Y[:, 0].astype(np.intp))]


BY_NAME: dict[str, type[WithWidth]] = {
    "rbf": Gaussian,
    "matern12": Matern12,
    "matern32": Matern32,
    "matern52": Matern52,
    "linear": Linear,
    "poly": Polynomial,
    "exp_dot": ExpDot,
}
