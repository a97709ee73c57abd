"""What a kernel is, and the kernels made from others: sums, products, multiples, compositions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array, slices

_TILE_ROWS, _TILE_COLUMNS = 64, 512  # A tile and its temporaries stay in the processor's cache.


class Kernel(ABC):
    """A symmetric, positive semidefinite function k(x, x′).

    A subclass writes `block`, and sets `bound` if it has one. `a + b`, `a * b` and `2.5 * a` are
    kernels too.
    """

    @abstractmethod
    def block(self, X: Array, Y: Array) -> Array:
        """The matrix of k(x, y), with a row for each row of X and a column for each row of Y."""

    @property
    def bound(self) -> float:
        """‖k‖∞ = sup √k(x, x), or an upper bound on it. Infinite unless a subclass knows one."""
        return math.inf

    @property
    def is_dense(self) -> bool:
        """Whether the kernel's space is known to be dense in L₁, as consistency requires."""
        return False

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row of X."""
        out = np.empty(len(X))
        for rows in slices(len(X), _TILE_ROWS):
            out[rows] = np.diagonal(self.block(X[rows], X[rows]))
        return out

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """`block` for any two tables of numbers; Y is X if left out."""
        left = np.atleast_2d(np.asarray(X, float))
        return self.block(left, left if Y is None else np.atleast_2d(np.asarray(Y, float)))

    def on(self, columns: int | str | Sequence[int] | Sequence[str]) -> "Kernel":
        """This kernel on some columns only: positions, or names when fitting a frame."""
        return OnColumns(self, tuple(np.atleast_1d(np.asarray(columns, object))))

    def compose(self, function: Callable[[Array], Array]) -> "Kernel":
        """k(A(x), A(x′)), where `function` is A and maps a table of rows to another."""
        return Composed(self, function)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    # The methods below are what the solvers call. Built-in kernels have faster forms of them.

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        """Write `block(X, Y)` into `out`, whose type says how much precision is wanted."""
        for rows in slices(len(X), _TILE_ROWS):
            for columns in slices(len(Y), _TILE_COLUMNS):
                out[rows, columns] = self.block(X[rows], Y[columns])

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        """`block(X, Y) @ coef`, a tile at a time; `dtype` is the least precision wanted."""
        out = np.zeros((len(X), *coef.shape[1:]))
        for columns in slices(len(Y), _TILE_COLUMNS):
            for rows in slices(len(X), 2 * _TILE_ROWS):
                tile = np.empty((len(X[rows]), len(Y[columns])))
                self._fill(X[rows], Y[columns], tile)
                out[rows] += tile @ coef[columns]
        return out

    def _at(self, X: Array, dtype: Any) -> Callable[[Array, Array], Array]:
        """`_apply` as a function of Y and coef, for rows that meet many of them."""
        return lambda Y, coef: self._apply(X, Y, coef, dtype)

    def _both(
        self, X: Array, Y: Array, coef: Array, back: Array, dtype: Any
    ) -> tuple[Array, Array]:
        """`block(X, Y) @ coef` and `back @ block(X, Y)`."""
        return self._apply(X, Y, coef, dtype), self._apply(Y, X, back, dtype)


@dataclass(frozen=True)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def _combine(self, operation: np.ufunc, X: Array, Y: Array, out: Array) -> None:
        self.left._fill(X, Y, out)
        other = np.empty_like(out)
        self.right._fill(X, Y, other)
        operation(out, other, out=out)


@dataclass(frozen=True)
class Sum(_Pair):
    """left(x, x′) + right(x, x′)."""

    def block(self, X: Array, Y: Array) -> Array:
        return self.left.block(X, Y) + self.right.block(X, Y)

    def diagonal(self, X: Array) -> Array:
        return self.left.diagonal(X) + self.right.diagonal(X)

    @property
    def bound(self) -> float:
        return math.hypot(self.left.bound, self.right.bound)

    @property
    def is_dense(self) -> bool:
        return self.left.is_dense or self.right.is_dense

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        self._combine(np.add, X, Y, out)

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        return self.left._apply(X, Y, coef, dtype) + self.right._apply(X, Y, coef, dtype)


@dataclass(frozen=True)
class Product(_Pair):
    """left(x, x′) · right(x, x′)."""

    def block(self, X: Array, Y: Array) -> Array:
        return self.left.block(X, Y) * self.right.block(X, Y)

    def diagonal(self, X: Array) -> Array:
        return self.left.diagonal(X) * self.right.diagonal(X)

    @property
    def bound(self) -> float:
        return self.left.bound * self.right.bound

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        self._combine(np.multiply, X, Y, out)


@dataclass(frozen=True)
class Scaled(Kernel):
    """factor · kernel(x, x′), for a positive factor."""

    kernel: Kernel
    factor: float

    def __post_init__(self) -> None:
        if not 0 < self.factor < math.inf:
            raise InputError(f"A kernel's factor must be positive and finite; got {self.factor}.")

    def block(self, X: Array, Y: Array) -> Array:
        return self.factor * self.kernel.block(X, Y)

    def diagonal(self, X: Array) -> Array:
        return self.factor * self.kernel.diagonal(X)

    @property
    def bound(self) -> float:
        return math.sqrt(self.factor) * self.kernel.bound

    @property
    def is_dense(self) -> bool:
        return self.kernel.is_dense

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        self.kernel._fill(X, Y, out)
        out *= self.factor

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        return self.factor * self.kernel._apply(X, Y, coef, dtype)


@dataclass(frozen=True)
class _Mapped(Kernel):
    kernel: Kernel

    @abstractmethod
    def _map(self, X: Array) -> Array: ...

    def block(self, X: Array, Y: Array) -> Array:
        return self.kernel.block(self._map(X), self._map(Y))

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self._map(X))

    @property
    def bound(self) -> float:
        return self.kernel.bound

    def _fill(self, X: Array, Y: Array, out: Array) -> None:
        self.kernel._fill(self._map(X), self._map(Y), out)

    def _apply(self, X: Array, Y: Array, coef: Array, dtype: Any) -> Array:
        return self.kernel._apply(self._map(X), self._map(Y), coef, dtype)


@dataclass(frozen=True)
class OnColumns(_Mapped):
    """`kernel` on the chosen columns; made by `Kernel.on`."""

    columns: tuple[Any, ...]

    def __post_init__(self) -> None:
        is_valid = [isinstance(c, Integral | str) and not isinstance(c, bool) for c in self.columns]
        if not is_valid or not all(is_valid):
            raise InputError(f"columns must be positions or names; got {self.columns!r}.")

    def _map(self, X: Array) -> Array:
        return X[:, list(self.columns)]


@dataclass(frozen=True)
class Composed(_Mapped):
    """`kernel` after a map of the rows; made by `Kernel.compose`."""

    function: Callable[[Array], Array]

    def _map(self, X: Array) -> Array:
        mapped = np.asarray(self.function(X), float)
        return mapped[:, None] if mapped.ndim == 1 else mapped
