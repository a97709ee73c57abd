"""A weighted sample with its objective, in the solver's units, and a fit to it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._estimators.fitting import most_iterations
from tailsvm._robustness.features import FiniteRank, Nystroem
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Budget, Expansion, Objective, raised
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import Start, Workspace
from tailsvm.kernels import Kernel
from tailsvm.kernels._evaluation import fill
from tailsvm.kernels._matrix import apply, starts_a_site

_TILE = 768  # Rows of a square tile that a product takes at once: 5 MB.
_DISTINCT = 0.9  # With a larger share of distinct x, merging the others saves less than it costs.
_MOST_DENSE = 5000  # Rows whose Cholesky factor takes about a second.


@dataclass(frozen=True, eq=False)
class Points:
    """A finite distribution: rows, responses, and probabilities that sum to 1."""

    X: Array
    y: Array
    p: Array


@dataclass(frozen=True, eq=False)
class RKHSFunction:
    """Σ_j coef_j k(·, centres_j) + intercept, and for a `FiniteRank` kernel + zᵀ coordinates."""

    centres: Array
    coef: Array
    intercept: float = 0.0
    coordinates: Any = 0.0

    def __add__(self, other: "RKHSFunction") -> "RKHSFunction":
        return RKHSFunction(
            np.vstack([self.centres, other.centres]),
            np.append(self.coef, other.coef),
            self.intercept + other.intercept,
            self.coordinates + other.coordinates,
        )

    def __neg__(self) -> "RKHSFunction":
        return RKHSFunction(self.centres, -self.coef, -self.intercept, -self.coordinates)

    @property
    def n_terms(self) -> int:
        return len(self.coef) + (len(self.coordinates) if np.ndim(self.coordinates) else 0)

    def merged(self) -> "RKHSFunction":
        """One term a centre, so that terms which cancel do so before the kernel rounds them."""
        centres, inverse = np.unique(self.centres, axis=0, return_inverse=True)
        coef = np.bincount(inverse, self.coef, len(centres))
        return replace(self, centres=centres[coef != 0], coef=coef[coef != 0])

    def all_coordinates(self, kernel: FiniteRank, resources: Resources) -> Array:
        if len(self.coef) == 0 and np.ndim(self.coordinates):
            return self.coordinates
        centres = self.centres if len(self.coef) else np.zeros((1, self.centres.shape[1]))
        coef = self.coef if len(self.coef) else np.zeros(1)
        return self.coordinates + kernel.pull(centres, coef, resources)

    def values(self, kernel: Kernel, X: Array, resources: Resources) -> Array:
        if len(X) == 0:
            return np.empty(0)
        if isinstance(kernel, FiniteRank):
            coordinates = self.all_coordinates(kernel, resources)
            return kernel.values(X, coordinates, resources) + self.intercept
        return apply(kernel, X, self.centres, self.coef, resources) + self.intercept


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """A function, with each row's multiplier u and fitted value t."""

    function: RKHSFunction
    u: Array
    t: Array


@dataclass(frozen=True, eq=False)
class Optimum(PrimalDual):
    """`tie` is the distance within which a row is on a kink. `caveat` says what went unverified."""

    tie: float
    caveat: str = ""


@dataclass(frozen=True, eq=False)
class Sample(Points):
    kernel: Kernel
    objective: Objective
    resources: Resources

    @cached_property
    def workspace(self) -> Workspace:
        engine = self.kernel.engine if isinstance(self.kernel, FiniteRank) else "auto"
        return Workspace(self.kernel, self.X, self.p, self.resources, engine)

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
    def dense_rows(self) -> int:
        """The most rows whose block is stored; it takes six copies, and cubic time."""
        return min(int(math.sqrt(self.resources.memory / 48)), _MOST_DENSE)

    def factor(self, gap: float) -> Factor | None:
        """The factor that a fit to this gap would use, if any."""
        if isinstance(self.kernel, Nystroem):
            return self.kernel.factor
        return self.workspace.factor(math.sqrt(2 * self.objective.lam * gap) / self.size)

    def values(self, function: RKHSFunction, X: Array) -> Array:
        return function.values(self.kernel, X, self.resources)

    def products(self, X: Array, centres: Array, coef: Array, dtype: type = float) -> Array:
        """k(X, centres) @ coef for many columns, in tiles large enough for BLAS's full speed."""
        if isinstance(self.kernel, FiniteRank) and len(X) and len(centres):
            coordinates = self.kernel.pull(centres, coef, self.resources)
            return self.kernel.values(X, coordinates, self.resources)
        if coef.shape[1] == 1:
            return apply(self.kernel, X, centres, coef[:, 0], self.resources, dtype)[:, None]
        is_new, firsts = starts_a_site(X), np.flatnonzero(starts_a_site(centres))
        if len(firsts) < _DISTINCT * len(centres):
            centres, coef = centres[firsts], np.add.reduceat(coef, firsts)
        if np.count_nonzero(is_new) < _DISTINCT * len(X):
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

    def norm(self, function: RKHSFunction) -> float:
        """The norm in the kernel's space, which leaves out the intercept."""
        f = function.merged()
        if isinstance(self.kernel, FiniteRank):
            return math.hypot(*f.all_coordinates(self.kernel, self.resources))
        if len(f.coef) == 0:
            return 0.0
        largest = float(np.abs(f.coef).max())  # Squares of a far outlier's score would overflow.
        unit = RKHSFunction(f.centres, f.coef / largest)
        return largest * math.sqrt(max(float(unit.coef @ self.values(unit, f.centres)), 0))

    def function_of(self, found: Any) -> RKHSFunction:
        """One of the solvers' functions as one that can be added to others."""
        if not isinstance(self.kernel, FiniteRank):
            return RKHSFunction(found.centers, found.coef, found.intercept)
        coordinates = self.kernel.coordinates(found, self.resources)
        return RKHSFunction(self.X[:0], np.empty(0), found.intercept, coordinates)

    def solve(self, gap: float, start: PrimalDual) -> tuple[PrimalDual, float]:
        """A fit that aims at this gap, and the part of its gap that is not rounding.

        If the objective has no intercept, that of the start is held, as an offset.
        """
        f, objective = start.function, self.objective
        held = 0.0 if objective.has_intercept else f.intercept
        if isinstance(self.kernel, FiniteRank):
            coordinates = f.all_coordinates(self.kernel, self.resources)
            first = self.kernel.function(coordinates, f.intercept - held)
        else:
            first = Expansion(self.kernel, f.centres, f.coef, f.intercept - held, 0.0)
        budget, offset = (
            Budget(most_iterations(len(self.y))),
            np.full(len(self.y), held) if held else None,
        )
        begin = Start(first, start.u, objective.lam)
        found = self.workspace.solve(self.y, objective, gap, budget, begin, offset)
        function = self.function_of(raised(found.function, held))
        return PrimalDual(function, found.multipliers, found.fitted + held), found.gap - found.floor

    def with_points(self, points: Points) -> "Sample":
        return replace(self, X=points.X, y=points.y, p=points.p)
