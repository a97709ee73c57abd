"""The inverse Hessian, applied through whichever form of the Newton system suits the size.

Push the fit by a function v, with a force `mass` on the intercept. It answers with
v + Σ_J s_j k(x_j, ·) + b, where s and b solve the system for rhs = −v(x_J) and total = −mass.
A `Hessian` returns the added part, for many pushes at once: one a column.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from tailsvm._robustness.box import Bordered
from tailsvm._robustness.curvature import Curvature
from tailsvm._robustness.sample import Sample
from tailsvm._runtime.arrays import Array, slices
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.system import FactorSystem, IterativeSystem, gram
from tailsvm.kernels._matrix import apply

EXACT, ROUGH = 1e-7, 0.02  # Relative residuals at which conjugate gradients stop.
_ALWAYS_DENSE = 400
_FACTOR_GAP = 1e-6  # The factor's error in the inverse Hessian is at most of this relative size.
_LEAST_RIDGE = 1e-10  # Stands for 0 on a kink, where a form needs 1 / D.
_MOST_PRODUCTS = 500


class Hessian(ABC):
    """`centres` are those of the added part. `doubt` is set when a solve falls short."""

    centres: Array

    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        self.sample, self.rows, self.ridge = sample, curvature.rows, curvature.ridge
        self.centres, self.doubt = sample.X[self.rows], ""
        self.X = self.centres

    @abstractmethod
    def solve(self, pushes: Array, mass: Array, accuracy: float = EXACT) -> tuple[Array, Array]:
        """The coefficients on `centres` and the intercepts, given the pushes' values at `X`."""

    def added(self, X: Array, coef: Array, intercept: Array) -> Array:
        values = apply(self.sample.kernel, X, self.centres, coef, self.sample.resources)
        values += intercept
        return values

    def _soften(self) -> None:
        least = _LEAST_RIDGE * float(self.sample.p @ self.sample.diagonal)
        self.ridge = np.maximum(self.ridge, least)


class Identity(Hessian):
    """No row resists."""

    def solve(self, pushes: Array, mass: Array, accuracy: float = EXACT) -> tuple[Array, Array]:
        return np.zeros_like(pushes), np.zeros_like(mass)


class Dense(Hessian):
    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        super().__init__(sample, curvature)
        block = sample.workspace.matrix.block(self.rows)
        self._system = Bordered(block, self.ridge, sample.objective.has_intercept)

    def solve(self, pushes: Array, mass: Array, accuracy: float = EXACT) -> tuple[Array, Array]:
        return self._system.solve(-pushes, -mass)


class OnFactor(Hessian):
    def __init__(self, sample: Sample, curvature: Curvature, factor: Factor) -> None:
        super().__init__(sample, curvature)
        self._soften()
        self.factor, self.centres = factor, factor.pivots
        self.system = FactorSystem(self.gram(self.X, 1 / self.ridge))

    def gram(self, X: Array, weights: Array) -> Array:
        """Σ weights · z zᵀ over the rows of X, where z ends in the intercept's coordinate."""
        total = np.zeros((self.factor.rank + 1,) * 2)
        for rows, Z in self.Z(X):
            total += gram(Z, np.arange(len(Z)), weights[rows], self.sample.resources)
        return total

    def Z(self, X: Array) -> Iterator[tuple[slice, Array]]:
        rank, resources = self.factor.rank, self.sample.resources
        for rows in slices(len(X), min(resources.memory / 80, 2**21) // (rank + 1)):
            Z = np.empty((len(X[rows]), rank + 1))
            self.factor.residuals(X[rows], resources, Z)
            Z[:, -1] = self.sample.objective.has_intercept
            yield rows, Z

    def solve(self, pushes: Array, mass: Array, accuracy: float = EXACT) -> tuple[Array, Array]:
        forces = pushes / self.ridge[:, None]
        pull = self.factor.pull(self.X, forces, self.sample.resources)
        on_intercept = (mass - forces.sum(axis=0)) * self.sample.objective.has_intercept
        step = self.system.solve(np.vstack([-pull, on_intercept]))
        return self.factor.coef(step[:-1]), step[-1]


class Iterative(Hessian):
    def __init__(self, sample: Sample, curvature: Curvature) -> None:
        super().__init__(sample, curvature)
        self._soften()
        workspace = sample.workspace
        factor = workspace.truncated_factor(int(4 * math.sqrt(len(self.rows))))
        Z = np.empty((len(self.rows), factor.rank))
        leftover = factor.residuals(self.X, sample.resources, Z)
        self._dtype: type = float
        self._system = IterativeSystem(
            lambda s: workspace.matrix.product(self.rows, self.rows, s, self._dtype),
            self.ridge,
            Z,
            leftover,
            sample.objective.has_intercept,
            sample.resources,
        )

    def solve(self, pushes: Array, mass: Array, accuracy: float = EXACT) -> tuple[Array, Array]:
        ridge, tries = self.ridge, iter(range(_MOST_PRODUCTS))
        noise = self.sample.workspace.matrix.single_error * math.sqrt(len(ridge)) / ridge.min()
        self._dtype = np.float32 if noise < accuracy else float

        def is_done(s: Array, b: Array, residual: Array) -> bool:
            """The answer at row j is −D_j s_j, and the residual bounds its error."""
            if np.all((1 / ridge) @ residual**2 <= accuracy**2 * (ridge @ s**2) + 1e-300):
                return True
            if next(tries, None) is None:
                self.doubt = f"conjugate gradients had not converged in {_MOST_PRODUCTS} steps"
            return bool(self.doubt)

        self.doubt = ""
        return self._system.solve(-pushes, -mass, is_done)


def hessian_of(sample: Sample, curvature: Curvature) -> Hessian:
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
