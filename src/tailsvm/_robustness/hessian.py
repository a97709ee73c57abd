"""The inverse Hessian, applied through whichever form of the Newton system suits the size.

A score is minus the gradient of a change to the objective, over 2λ: a function v, and `b_score`
for the intercept. The fit changes by v + Σ_J s_j k(x_j, ·) + b, where s and b solve the system for
rhs = −v(x_J) and total = −b_score. An `InverseHessian` returns the added part, for a score in each
column.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tailsvm._robustness.box_qp import ShiftedSystem
from tailsvm._robustness.curvature import Curvature
from tailsvm._robustness.sample import Sample
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.gathered import gram
from tailsvm._solvers.system import FactorSystem, IterativeSystem
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import block

# Relative residuals at which conjugate gradients stop: for a derivative, for sums of squares over
# all rows, and for those when products are dear. The sums' own errors are several times smaller.
_TIGHT, _MEDIUM, _LOOSE = 1e-7, 1e-3, 0.25
_MOST_EXACT = 5000  # Rows of J beyond which products count as dear.
_ALWAYS_DENSE = 400  # Rows of J whose dense system costs less than looking for a factor.
_FACTOR_GAP = 1e-6  # The factor's error in the inverse Hessian is at most of this relative size.
_LEAST_RIDGE = 1e-10  # Stands for 0 on a kink, where a form needs 1 / D.
_LARGE = 10**7  # Kernel values. Fewer take milliseconds in either precision.
_MOST_PRECONDITIONER = 2000  # Its rank. The set-up grows with the square of that.
_MOST_PRODUCTS = 500  # Preconditioned steps; tens are usual.

Blocks = Iterator[tuple[slice, Array]]


class InverseHessian(ABC):
    """`centres` are those of the added part. `caveat` is set when a solve falls short.

    If it `is_approximate`, `change_at_rows` is an estimate, good to a few per cent.
    """

    centres: Array
    is_approximate = False

    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        self.sample, self.rows, self.ridge = sample, curvature.rows, curvature.ridge
        self.centres, self.caveat = sample.X[self.rows], ""
        self.X = self.centres

    @abstractmethod
    def solve(self, scores: Array, b_score: Array, accuracy: float = _TIGHT) -> tuple[Array, Array]:
        """The coefficients on `centres` and the intercepts, given the scores' values at `X`."""

    def added(self, X: Array, coef: Array, intercept: Array, dtype: type = float) -> Array:
        values = self.sample.products(X, self.centres, coef, dtype)
        values += intercept
        return values

    def change_at_rows(self, scores: Array, b_score: Array) -> Array:
        """The whole change at all training rows, in place of the scores' values there."""
        coef, intercept = self.solve(
            scores[self.rows], b_score, _LOOSE if self.is_approximate else _MEDIUM
        )
        others = np.delete(np.arange(len(scores)), self.rows)
        scores[others] += self.added(self.sample.X[others], coef, intercept, self.precision)
        scores[self.rows] = -self.ridge[:, None] * coef
        return scores

    @cached_property
    def precision(self) -> type:
        """The type for sums of squares: single if the work is large and errs by under 1% of D."""
        if len(self.rows) * len(self.sample.y) < _LARGE:
            return float
        noise = self.sample.workspace.matrix.single_error * math.sqrt(len(self.rows))
        return np.float32 if noise < 0.01 * float(np.quantile(self.ridge, 0.1)) else float

    def _floor_ridge(self) -> None:
        least = _LEAST_RIDGE * float(self.sample.p @ self.sample.diagonal)
        self.ridge = np.maximum(self.ridge, least)


class Identity(InverseHessian):
    """The inverse Hessian where no row has curvature, so that only the penalty's remains."""

    def solve(self, scores: Array, b_score: Array, accuracy: float = _TIGHT) -> tuple[Array, Array]:
        return np.zeros_like(scores), np.zeros_like(b_score)


class Dense(InverseHessian):
    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        super().__init__(sample, curvature)
        block = sample.workspace.matrix.block(self.rows)
        self._system = ShiftedSystem(block, self.ridge, sample.objective.has_intercept)

    def solve(self, scores: Array, b_score: Array, accuracy: float = _TIGHT) -> tuple[Array, Array]:
        return self._system.solve(-scores, -b_score)


class OnFactor(InverseHessian):
    """The inverse Hessian on a low-rank factor. A point's z is its coordinates, then 1 for b."""

    def __init__(self, sample: Sample, curvature: Curvature, factor: Factor) -> None:
        super().__init__(sample, curvature)
        self._floor_ridge()
        self.factor, self.centres = factor, factor.pivots
        self.system = FactorSystem(self.gram(self.blocks(self.X), 1 / self.ridge))

    def gram(self, blocks: Blocks, weights: Array) -> Array:
        total = np.zeros((self.factor.rank + 1,) * 2)
        for rows, Z in blocks:
            total += gram(Z, np.arange(len(Z)), weights[rows], self.sample.resources)
        return total

    def blocks(self, X: Array, kernel: Kernel | None = None) -> Blocks:
        """The z of these points, which `kernel` pairs with the pivots if the sample's does not."""
        rank, resources = self.factor.rank, self.sample.resources
        for rows in slices(len(X), min(resources.memory / 80, 2**20) // (rank + 1)):
            Z = np.empty((len(X[rows]), rank + 1))
            if kernel is None or kernel is self.sample.kernel:
                self.factor.residuals(X[rows], resources, Z)
            else:
                at_pivots = block(kernel, X[rows], self.centres, resources)
                Z[:, :-1] = self.factor.coordinates(at_pivots.T).T
            Z[:, -1] = self.sample.objective.has_intercept
            yield rows, Z

    def solve(self, scores: Array, b_score: Array, accuracy: float = _TIGHT) -> tuple[Array, Array]:
        weighted = scores / self.ridge[:, None]
        pull = self.factor.pull(self.X, weighted, self.sample.resources)
        on_intercept = (b_score - weighted.sum(axis=0)) * self.sample.objective.has_intercept
        step = self.system.solve(np.vstack([-pull, on_intercept]))
        return self.factor.coef(step[:-1]), step[-1]


class Iterative(InverseHessian):
    """The inverse Hessian by conjugate gradients, preconditioned by a factor of generous rank."""

    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        super().__init__(sample, curvature)
        self._floor_ridge()
        count, resources, memory = len(self.rows), sample.resources, sample.resources.memory
        rank = max(int(min(10 * math.sqrt(count), memory / 30 / count, _MOST_PRECONDITIONER)), 1)
        pool = self.X[spread_rows(count, 1.5 * rank / count)]
        factor = Factor.of(sample.kernel, pool, 1e-12, rank, resources)
        Z = np.empty((count, factor.rank))
        # What the factor leaves out is correlated, and so stiffer than its diagonal suggests.
        residuals = 6 * factor.residuals(self.X, resources, Z)
        self.is_approximate = count > _MOST_EXACT
        self._dtype: type = float
        self._system = IterativeSystem(
            lambda s: sample.products(self.X, self.X, s, self._dtype),
            self.ridge,
            Z,
            residuals,
            sample.objective.has_intercept,
            resources,
        )

    def solve(self, scores: Array, b_score: Array, accuracy: float = _TIGHT) -> tuple[Array, Array]:
        ridge, tries = self.ridge, iter(range(_MOST_PRODUCTS))
        self._dtype, self.caveat = self.precision if accuracy >= _LOOSE else float, ""

        def is_done(s: Array, b: Array, residual: Array) -> bool:
            """The change at row j is −D_j s_j, and the residual bounds its error."""
            if np.all((1 / ridge) @ residual**2 <= accuracy**2 * (ridge @ s**2) + 1e-300):
                return True
            if next(tries, None) is None:
                self.caveat = f"conjugate gradients had not converged in {_MOST_PRODUCTS} steps"
            return bool(self.caveat)

        return self._system.solve(-scores, -b_score, is_done)


def hessian_of(sample: Sample, curvature: Curvature) -> InverseHessian:
    count = len(curvature.rows)
    if count == 0:
        return Identity(sample, curvature)
    is_held, fits = not curvature.ridge.all(), count <= sample.dense_rows
    if fits and (is_held or max(count, len(sample.y) / 5) <= _ALWAYS_DENSE):
        return Dense(sample, curvature)
    factor = sample.factor(_FACTOR_GAP * sample.size * sample.objective.spread)
    if factor is not None:
        return OnFactor(sample, curvature, factor)
    return Dense(sample, curvature) if fits else Iterative(sample, curvature)
