"""The kernels with a width: radial ones, and functions of the dot product.

Each divides its inputs by `width`, which is one number or one for each column.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.kernels import _fused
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

    def _scale(self, X: Array) -> Array:
        if isinstance(self.width, tuple) and len(self.width) != X.shape[1]:
            raise InputError(f"width has {len(self.width)} values for {X.shape[1]} columns.")
        return X / np.asarray(self.width)


class _Radial(WithWidth):
    @abstractmethod
    def _profile(self, squared: Array) -> Array:
        """The kernel as a function of the squared, scaled distance."""

    def block(self, X: Array, Y: Array) -> Array:
        return self._profile(np.minimum(cdist(self._scale(X), self._scale(Y), "sqeuclidean"), _FAR))

    @property
    def bound(self) -> float:
        return 1.0 if self._is_built_in else math.inf

    @property
    def is_dense(self) -> bool:
        return self._is_built_in

    @property
    def _is_built_in(self) -> bool:
        """A user's subclass may have changed the formula, so it gets no shortcuts."""
        return type(self) in _FUSED

    def diagonal(self, X: Array) -> Array:
        return np.ones(len(X)) if self._is_built_in else super().diagonal(X)

    def _loops(self, X: Array, dtype: Any) -> _fused.Loops:
        shape, factor = _FUSED[type(self)]
        return _fused.Loops(X, shape, self._scale(np.full((1, X.shape[1]), factor))[0], dtype)

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        if not self._is_built_in:
            return super()._fill(X, Y, out)
        return self._loops(Y, out.dtype).fill(X, out)

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        if not self._is_built_in or coef.ndim > 1:
            return super()._apply(X, Y, coef, dtype)
        return self._at(X, dtype)(Y, coef)

    def _at(self, X: Array, dtype: Any) -> Callable[[Array, Array], Array]:
        if not self._is_built_in:
            return super()._at(X, dtype)
        loops = self._loops(X, dtype)
        return lambda Y, coef: loops.products(Y, coef, None)[0]

    def _both(
        self, X: Array, Y: Array, coef: Array, back: Array, dtype: Any
    ) -> tuple[Array, Array]:
        if not self._is_built_in:
            return super()._both(X, Y, coef, back, dtype)
        return self._loops(X, dtype).products(Y, coef, back)


class Gaussian(_Radial):
    """exp(−d²), with d = ‖x − x′‖ / width. scikit-learn's `gamma` is 1 / width²."""

    def _profile(self, squared: Array) -> Array:
        return np.exp(-squared)


class Matern12(_Radial):
    """exp(−d), with d = ‖x − x′‖ / width. Its functions are continuous, and may have corners."""

    def _profile(self, squared: Array) -> Array:
        return np.exp(-np.sqrt(squared))


class Matern32(_Radial):
    """(1 + a) exp(−a), with a = √3 ‖x − x′‖ / width."""

    def _profile(self, squared: Array) -> Array:
        a = np.sqrt(3 * squared)
        return (1 + a) * np.exp(-a)


class Matern52(_Radial):
    """(1 + a + a²/3) exp(−a), with a = √5 ‖x − x′‖ / width."""

    def _profile(self, squared: Array) -> Array:
        a = np.sqrt(5 * squared)
        return (1 + a + a * a / 3) * np.exp(-a)


# The compiled loop's code for each kernel, and the factor on its distances.
_FUSED: dict[type, tuple[int, float]] = {
    Gaussian: (_fused.GAUSSIAN, 1.0),
    Matern12: (_fused.MATERN12, 1.0),
    Matern32: (_fused.MATERN32, math.sqrt(3)),
    Matern52: (_fused.MATERN52, math.sqrt(5)),
}


class _OfDotProduct(WithWidth):
    @abstractmethod
    def _profile(self, dot: Array) -> Array:
        """The kernel as a function of the scaled dot product."""

    def block(self, X: Array, Y: Array) -> Array:
        return self._profile(self._scale(X) @ self._scale(Y).T)

    def diagonal(self, X: Array) -> Array:
        if type(self).block is not _OfDotProduct.block:
            return super().diagonal(X)
        points = self._scale(X)
        return self._profile(np.einsum("ij,ij->i", points, points))


class Linear(_OfDotProduct):
    """⟨x, x′⟩ / width². Unbounded."""

    def _profile(self, dot: Array) -> Array:
        return dot

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        if type(self) is not Linear:
            return super()._apply(X, Y, coef, dtype)
        return self._scale(X) @ (self._scale(Y).T @ coef)


@dataclass(frozen=True)
class Polynomial(_OfDotProduct):
    """(⟨x, x′⟩ / width² + coef0)^degree. Unbounded."""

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

    def _profile(self, dot: Array) -> Array:
        base = dot + self.coef0
        power = base
        for _ in range(self.degree - 1):  # Many times faster than `**` for negative bases.
            power = power * base
        return power


class ExpDot(_OfDotProduct):
    """exp(⟨x, x′⟩ / width²). Unbounded."""

    def _profile(self, dot: Array) -> Array:
        return np.exp(dot)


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
