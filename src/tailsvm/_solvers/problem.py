"""What goes into a solve, and what comes out."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy.sparse import issparse

from tailsvm._runtime.arrays import EPS, Array
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import KernelMatrix, apply
from tailsvm.losses import Loss

FAR = 1e3  # Spreads from the median, beyond which a response is first tried clipped.
TRUNCATED = "truncated factor"  # The engine of a solution whose rank was cut short.


@dataclass(frozen=True)
class Objective:
    """One function to fit. `spread` is the size of a typical y; it steers steps, not results."""

    loss: Loss
    lam: float
    has_intercept: bool = True
    spread: float = 1.0


class Function(Protocol):
    """A frozen dataclass that is f + `intercept`, where f has this `norm` under the `kernel`."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def intercept(self) -> float: ...

    @property
    def norm(self) -> float: ...

    def __call__(self, X: Array, resources: Resources | None = None) -> Array: ...


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function Σ_j coef_j · kernel(x, centers_j) + intercept; `norm` leaves the last out."""

    kernel: Kernel
    centers: Array
    coef: Array
    intercept: float
    norm: float

    def __call__(self, X: Array, resources: Resources | None = None) -> Array:
        """The values at the rows of X, which is in the same units as the centres."""
        tables: list[Any] = [SparseRows.of(A) if issparse(A) else A for A in (X, self.centers)]
        X, centres = tables
        with serial_blas():
            values = apply(self.kernel, X, centres, self.coef, resources or Resources())
        return values + self.intercept


def raised(function: Any, shift: float) -> Any:
    """A `Function` with a larger intercept."""
    return replace(function, intercept=function.intercept + shift)


@dataclass(frozen=True, eq=False)
class Certified:
    """An engine's `Function`, its gap, and the factor's and the rounding's parts of that."""

    function: Any
    gap: float
    truncation: float
    floor: float
    engine: str = "factor"


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit, with a proven bound `gap` on its objective's distance from the minimum.

    `multipliers` and `fitted`, which leaves out the offsets, have an entry a row. If the rows are
    on a cluster, there are no multipliers, and `fitted` is on their sample.
    `floor` is the part of the gap that allows for rounding, which no iteration can remove.
    If it `is_restricted`, the minimum is that over the span of the function's centres.
    `jitter` is the largest share of its diagonal that a Newton system needed added to be solved.
    """

    function: Expansion
    multipliers: Array
    fitted: Array
    gap: float
    floor: float
    engine: str
    is_restricted: bool = False
    jitter: float = 0.0


@dataclass(frozen=True, eq=False)
class Start:
    """An earlier fit to begin from. `multipliers` has an entry for each row of the new problem."""

    function: Expansion
    multipliers: Array
    lam: float


def rounding_floor(lam: float, reach: Any, values: Any) -> float:
    """What rounding could hide in a gap, given Σ|α|√k(x, x) and Σ|α||t|."""
    return float(lam * EPS * (reach**2 + 2 * values))


def solution_on_rows(
    matrix: KernelMatrix, a: Array, b: float, u: Array, t: Array, lam: float, gap: float
) -> Solution:
    """The solution Σ a_i k(x_i, ·) + b, whose values are t. `gap` is in the engines' units."""
    floor = rounding_floor(lam, np.abs(a) @ np.sqrt(matrix.diagonal), np.abs(a) @ np.abs(t))
    rows, coef = matrix.merged(np.flatnonzero(a), a[a != 0])
    function = Expansion(
        matrix.kernel, matrix.X[rows], coef, b, math.sqrt(max(float(a @ (t - b)), 0))
    )
    return Solution(function, u.copy(), t, 2 * lam * max(gap, 0) + floor, floor, "full kernel")


@dataclass
class Budget:
    """Limits on iterations and time. An iteration is a Newton step or a pass over a working set."""

    max_iter: float = math.inf
    deadline: float = math.inf
    report: Callable[[int, float], None] | None = None
    n_iter: int = field(default=0, init=False)
    jitter: float = field(default=0.0, init=False)

    @property
    def limit_reached(self) -> str:
        """The name of the parameter that has run out, or an empty string."""
        if self.n_iter >= self.max_iter:
            return "max_iter"
        return "max_time" if time.monotonic() >= self.deadline else ""

    @property
    def is_spent(self) -> bool:
        return bool(self.limit_reached)

    def spend(self, gap: float, iterations: int = 1) -> None:
        """Count iterations, and report the gap that they started from."""
        self.n_iter += iterations
        if self.report:
            self.report(self.n_iter, gap)
