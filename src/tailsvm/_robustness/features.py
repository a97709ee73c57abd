"""Kernels of finite rank, k(x, x′) = z(x)ᵀ z(x′), whose functions are held by their coordinates.

A fit restricted to some centres is the full fit for the Nyström kernel of those centres, and the
additive kernel has finite rank as it is. So all that holds for a kernel holds for them.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tailsvm._additive import engine as additive_engine
from tailsvm._additive.design import AdditiveFunction, Design
from tailsvm._additive.kernel import Additive
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import factor_engine
from tailsvm._solvers.driver import Rounds
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Expansion
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import apply, block


class FiniteRank(Kernel):
    """The methods take one column of coefficients or coordinates, or several."""

    @abstractmethod
    def pull(self, X: Array, coef: Array, resources: Resources) -> Array:
        """Zᵀ coef: the coordinates of Σ coef_i k(x_i, ·)."""

    @abstractmethod
    def values(self, X: Array, coordinates: Array, resources: Resources) -> Array:
        """Z coordinates."""

    @abstractmethod
    def coordinates(self, function: Any, resources: Resources) -> Array:
        """Those of a function from the `engine`."""

    @abstractmethod
    def function(self, coordinates: Array, intercept: float) -> Any:
        """A function that the `engine` can start from."""

    @property
    @abstractmethod
    def engine(self) -> Rounds: ...


@dataclass(frozen=True, eq=False)
class Nystroem(FiniteRank):
    """The factor's own kernel. `left` pairs the first argument's points with its pivots."""

    factor: Factor
    left: Kernel

    def _features(self, kernel: Kernel, X: Array) -> Array:
        return self.factor.coordinates(block(kernel, X, self.factor.pivots, Resources(1)).T)

    def block(self, X: Array, Y: Array) -> Array:
        return self._features(self.left, X).T @ self._features(self.factor.kernel, Y)

    def diagonal(self, X: Array) -> Array:
        whole = self.factor.kernel.diagonal(X)
        return np.maximum(whole - self.factor.residuals(X, Resources(1)), 0)

    @property
    def bound(self) -> float:
        return self.factor.kernel.bound

    def pull(self, X: Array, coef: Array, resources: Resources) -> Array:
        return self.factor.pull(X, coef, resources)

    def values(self, X: Array, coordinates: Array, resources: Resources) -> Array:
        return apply(self.left, X, self.factor.pivots, self.factor.coef(coordinates), resources)

    def coordinates(self, function: Any, resources: Resources) -> Array:
        if np.array_equal(function.centers, self.factor.pivots, equal_nan=True):
            return self.factor.L.T @ function.coef  # This way loses no digits.
        return self.pull(function.centers, function.coef, resources)

    def function(self, coordinates: Array, intercept: float) -> Expansion:
        factor = self.factor
        return Expansion(factor.kernel, factor.pivots, factor.coef(coordinates), intercept, 0.0)

    @property
    def engine(self) -> Rounds:
        return partial(factor_engine.rounds, self.factor, True)


@dataclass(frozen=True, eq=False)
class AdditiveFeatures(FiniteRank):
    kernel: Additive

    def block(self, X: Array, Y: Array) -> Array:
        return self.kernel.block(X, Y)

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(X)

    @property
    def bound(self) -> float:
        return self.kernel.bound

    def pull(self, X: Array, coef: Array, resources: Resources) -> Array:
        design = Design.of(self.kernel, X, False, resources)
        return np.apply_along_axis(design.pull, 0, coef)[:-1]

    def values(self, X: Array, coordinates: Array, resources: Resources) -> Array:
        design = Design.of(self.kernel, X, False, resources)
        return np.apply_along_axis(lambda v: design.values(np.append(v, 0)), 0, coordinates)

    def coordinates(self, function: Any, resources: Resources) -> Array:
        return function.coef

    def function(self, coordinates: Array, intercept: float) -> AdditiveFunction:
        return AdditiveFunction(self.kernel, coordinates, intercept)

    @property
    def engine(self) -> Rounds:
        return partial(additive_engine.rounds, self.kernel)
