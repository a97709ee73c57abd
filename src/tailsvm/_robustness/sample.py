"""A weighted sample with its objective, in the solver's units, and a fit to it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Budget, Expansion, Objective
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import Start, Workspace
from tailsvm.kernels import Kernel
from tailsvm.kernels._evaluation import fill
from tailsvm.kernels._matrix import apply, starts_a_site

_TILE = 768


@dataclass(frozen=True, eq=False)
class Points:
    """A finite distribution: rows, responses, and probabilities that sum to 1."""

    X: Array
    y: Array
    p: Array


@dataclass(frozen=True, eq=False)
class Function:
    """Σ_j coef_j k(·, centres_j) + intercept."""

    centres: Array
    coef: Array
    intercept: float = 0.0

    def __add__(self, other: "Function") -> "Function":
        centres = np.vstack([self.centres, other.centres])
        return Function(centres, np.append(self.coef, other.coef), self.intercept + other.intercept)

    def __neg__(self) -> "Function":
        return Function(self.centres, -self.coef, -self.intercept)

    def merged(self) -> "Function":
        """One term a centre, so that terms which cancel do so before the kernel rounds them."""
        centres, inverse = np.unique(self.centres, axis=0, return_inverse=True)
        coef = np.bincount(inverse.ravel(), self.coef, len(centres))
        return Function(centres[coef != 0], coef[coef != 0], self.intercept)


@dataclass(frozen=True, eq=False)
class Fit:
    """A function, with each row's multiplier u and fitted value t."""

    function: Function
    u: Array
    t: Array


@dataclass(frozen=True, eq=False)
class Optimum(Fit):
    """`tie` is the distance within which a row is on a kink. `doubt` says what went unverified."""

    tie: float
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class Sample(Points):
    kernel: Kernel
    objective: Objective
    resources: Resources

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.kernel, self.X, self.p, self.resources)

    @cached_property
    def cost(self) -> Array:
        return self.p / (2 * self.objective.lam)

    @property
    def diagonal(self) -> Array:
        return self.workspace.matrix.diagonal

    @property
    def size(self) -> float:
        """The size of a typical multiplier. The hard margin's have none of their own."""
        size = typical_multiplier(self.objective.loss, self.objective.spread)
        return size if size < math.inf else 1.0

    @property
    def is_hard_margin(self) -> bool:
        loss = self.objective.loss
        return loss.lipschitz == math.inf and loss.max_curvature == 0

    @property
    def dense_rows(self) -> int:
        """The most rows whose block is stored; it takes a few copies, and cubic time."""
        return min(int(math.sqrt(self.resources.memory / 48)), 5000)

    def factor(self, gap: float) -> Factor | None:
        """The factor that a fit to this gap would use, if any."""
        return self.workspace.factor(math.sqrt(2 * self.objective.lam * gap) / self.size)

    def values(self, function: Function, X: Array) -> Array:
        values = apply(self.kernel, X, function.centres, function.coef, self.resources)
        return values + function.intercept

    def products(self, X: Array, centres: Array, coef: Array, dtype: type = float) -> Array:
        """k(X, centres) @ coef for many columns, in tiles large enough for BLAS's full speed."""
        if coef.shape[1] == 1:
            return apply(self.kernel, X, centres, coef[:, 0], self.resources, dtype)[:, None]
        is_new, firsts = starts_a_site(X), np.flatnonzero(starts_a_site(centres))
        if len(firsts) < 0.9 * len(centres):
            centres, coef = centres[firsts], np.add.reduceat(coef, firsts)
        if np.count_nonzero(is_new) < 0.9 * len(X):
            return self.products(X[is_new], centres, coef, dtype)[np.cumsum(is_new) - 1]
        out, coef = np.zeros((len(X), coef.shape[1])), coef.astype(dtype, order="C")
        side = min(_TILE, math.sqrt(self.resources.memory / 80 / self.resources.threads))

        def work(rows: slice) -> None:
            for some in slices(len(centres), side):
                tile: Array = np.empty((len(X[rows]), len(centres[some])), dtype)
                fill(self.kernel, X[rows], centres[some], tile)
                out[rows] += tile @ coef[some]

        self.resources.map(work, slices(len(X), side))
        return out

    def norm(self, function: Function) -> float:
        """The norm in the kernel's space, which leaves out the intercept."""
        f = function.merged()
        if len(f.coef) == 0:
            return 0.0
        largest = float(np.abs(f.coef).max())  # Squares of a far outlier's pull would overflow.
        unit = Function(f.centres, f.coef / largest)
        return largest * math.sqrt(max(float(unit.coef @ self.values(unit, f.centres)), 0))

    def solve(self, gap: float, start: Fit) -> tuple[Fit, float]:
        """A fit that aims at this gap, and the part of its gap that is not rounding."""
        f = start.function
        first = Expansion(self.kernel, f.centres, f.coef, f.intercept, 0.0)
        budget = Budget(10_000 + 2 * len(self.y))
        found = self.workspace.solve(
            self.y, self.objective, gap, budget, Start(first, start.u, self.objective.lam)
        )
        g = found.function
        fit = Fit(Function(g.centers, g.coef, g.intercept), found.multipliers, found.fitted)
        return fit, found.gap - found.floor

    def with_points(self, points: Points) -> "Sample":
        return replace(self, X=points.X, y=points.y, p=points.p)
