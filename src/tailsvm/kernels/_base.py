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

_DIAGONAL_ROWS = 64  # Few entries are wasted beside the diagonal, and few calls are made.


class Kernel(ABC):
    """A symmetric, positive semidefinite function k(x, x′).

    A subclass writes `block`, and sets `bound` if it has one. `a + b`, `a * b` and `2.5 * a` are
    kernels too. In a fit, a kernel sees each category as one indicator for each of its values.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm.kernels import Kernel, Linear
    >>> class Cosine(Kernel):
    ...     bound = 1.0
    ...
    ...     def block(self, X, Y):
    ...         return np.cos(X[:, :1] - Y[:, 0])
    >>> (2 * Cosine() + Linear())([[0.0], [1.0]]).round(2)
    array([[2.  , 1.08],
           [1.08, 3.  ]])
    """

    @abstractmethod
    def block(self, X: Array, Y: Array) -> Array:
        """Evaluate the kernel on all pairs of rows.

        Parameters
        ----------
        X : ndarray of shape (n, n_features)
            The first points.
        Y : ndarray of shape (m, n_features)
            The second points.

        Returns
        -------
        ndarray of shape (n, m)
            k(x, y) for each row x of X and each row y of Y.
        """

    @property
    def bound(self) -> float:
        """‖k‖∞ = sup √k(x, x), or an upper bound on it. Infinite unless a subclass knows one."""
        return math.inf

    @property
    def is_dense(self) -> bool:
        """Whether the kernel's space is known to be dense in L₁, as consistency requires."""
        return False

    def diagonal(self, X: Array) -> Array:
        """Evaluate the kernel on each row with itself.

        Parameters
        ----------
        X : ndarray of shape (n, n_features)
            The points.

        Returns
        -------
        ndarray of shape (n,)
            k(x, x) for each row x.
        """
        out = np.empty(len(X))
        for rows in slices(len(X), _DIAGONAL_ROWS):
            out[rows] = np.diagonal(self.block(X[rows], X[rows]))
        return out

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """Evaluate the kernel on all pairs of rows of any two tables of numbers.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The first points.
        Y : array-like of shape (m, n_features), optional
            The second points; X if left out.

        Returns
        -------
        ndarray of shape (n, m)
            k(x, y) for each row x of X and each row y of Y.
        """
        left = np.atleast_2d(np.asarray(X, float))
        return self.block(left, left if Y is None else np.atleast_2d(np.asarray(Y, float)))

    def on(self, columns: int | str | Sequence[int] | Sequence[str]) -> "Kernel":
        """Restrict the kernel to some columns.

        Parameters
        ----------
        columns : int, str, or a sequence of either
            Positions, or names when fitting a frame.

        Returns
        -------
        Kernel
            A kernel that ignores the other columns.

        Examples
        --------
        >>> from tailsvm.kernels import Linear
        >>> Linear().on(1)([[5.0, 2.0]], [[7.0, 3.0]])
        array([[6.]])
        """
        return OnColumns(self, tuple(np.atleast_1d(np.asarray(columns, object))))

    def compose(self, function: Callable[[Array], Array]) -> "Kernel":
        """Apply a function to the rows before the kernel sees them.

        Parameters
        ----------
        function : callable
            Maps a table of n rows to another, or to n numbers, each row by itself.

        Returns
        -------
        Kernel
            k(function(x), function(x′)).

        Examples
        --------
        >>> import numpy as np
        >>> from tailsvm.kernels import Linear
        >>> Linear().compose(np.sqrt)([[4.0]], [[9.0]])
        array([[6.]])
        """
        return Composed(self, function)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__


@dataclass(frozen=True)
class _Pair(Kernel):
    left: Kernel
    right: Kernel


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


@dataclass(frozen=True)
class Mapped(Kernel):
    """`kernel` on the images of the rows."""

    kernel: Kernel

    @abstractmethod
    def map(self, X: Array) -> Array:
        """The images of the rows of X."""

    def block(self, X: Array, Y: Array) -> Array:
        return self.kernel.block(self.map(X), self.map(Y))

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self.map(X))

    @property
    def bound(self) -> float:
        return self.kernel.bound


@dataclass(frozen=True)
class OnColumns(Mapped):
    """`kernel` on the chosen columns; made by `Kernel.on`."""

    columns: tuple[Any, ...]

    def __post_init__(self) -> None:
        is_valid = [isinstance(c, Integral | str) and not isinstance(c, bool) for c in self.columns]
        if not is_valid or not all(is_valid):
            raise InputError(f"columns must be positions or names; got {self.columns!r}.")

    def map(self, X: Array) -> Array:
        return X[:, list(self.columns)]


@dataclass(frozen=True)
class Composed(Mapped):
    """`kernel` after a map of the rows; made by `Kernel.compose`."""

    function: Callable[[Array], Array]

    def map(self, X: Array) -> Array:
        mapped = np.asarray(self.function(X), float)
        return mapped[:, None] if mapped.ndim == 1 else mapped
