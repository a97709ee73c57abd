"""The Bouligand derivative of the fit towards a finite distribution Q.

It is linear in Q but for the edges: rows whose multiplier is at an end of its range although they
touch a kink, and points of Q that lie on one. Their coefficients solve a small `BoxProblem`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._robustness.box import BoxProblem, Minimum
from tailsvm._robustness.curvature import Curvature, Edges
from tailsvm._robustness.hessian import Hessian, hessian_of
from tailsvm._robustness.sample import Fit, Function, Points, Sample
from tailsvm._runtime.arrays import Array
from tailsvm.kernels._matrix import block

_EDGES_A_ROUND = 100  # Few enough for the active-set method, and mostly all there are.


class NoDerivativeError(InputError):
    """The fit jumps under the least contamination, so it has no influence function."""


def no_row_holds_the_intercept() -> NoDerivativeError:
    return NoDerivativeError(
        "There is no derivative: no row with curvature or on a kink holds the intercept, which "
        "can jump under the least contamination. Measure the change with bias(), or fit with "
        "fit_intercept=False."
    )


@dataclass(frozen=True, eq=False)
class Linearised:
    """A fit and its Hessian under one choice of the curvature."""

    sample: Sample
    fit: Fit
    curvature: Curvature
    hessian: Hessian
    holds_intercept: bool

    @classmethod
    def of(
        cls, sample: Sample, fit: Fit, curvature: Curvature, holds_intercept: bool = False
    ) -> "Linearised":
        return cls(sample, fit, curvature, hessian_of(sample, curvature), holds_intercept)

    @property
    def is_loose(self) -> bool:
        """Whether the intercept is free, and no row of J resists it."""
        is_free = self.sample.objective.has_intercept and not self.holds_intercept
        return is_free and len(self.curvature.rows) == 0

    def firm_hessian(self) -> Hessian:
        if self.is_loose:
            raise no_row_holds_the_intercept()
        return self.hessian

    def push(self, points: Points, u: Array) -> tuple[Function, float]:
        """v for points with these multipliers, and the force on the intercept."""
        if not np.isfinite(u).all():
            raise NoDerivativeError(
                "There is no derivative: a point inside the hard margin moves the fit by the same "
                'amount however small its weight. Measure that with bias(), or use loss="hinge".'
            )
        alpha, f = points.p * u / (2 * self.sample.objective.lam), self.fit.function
        return replace(-f, intercept=0.0) + Function(points.X, alpha), float(alpha.sum())

    def change(self, push: Function, mass: float) -> Function:
        hessian = self.hessian
        at_rows = self.sample.values(push, hessian.X)
        scale = float(np.abs(at_rows).max(initial=abs(mass))) or 1.0  # Keeps squares finite.
        coef, intercept = hessian.solve(at_rows[:, None] / scale, np.array([mass / scale]))
        return push + Function(hessian.centres, scale * coef[:, 0], scale * float(intercept[0]))

    def derivative(self, points: Points, low: Array, high: Array) -> tuple[Function, str]:
        """The derivative towards points whose multipliers lie in these ranges, and any doubt."""
        u = np.clip(0, low, high)
        push, mass = self.push(points, u)
        cost, on_kink = points.p / (2 * self.sample.objective.lam), low < high
        lower, upper = ((cost * (end - u))[on_kink] for end in (low, high))
        edges = Edges(points.X[on_kink], np.zeros(len(lower)), lower, upper)
        if self.curvature.edges is not None:
            edges += self.curvature.edges
        if self.is_loose:
            return self._on_edges_alone(push, mass, edges)
        if len(edges.X) == 0:
            return self.change(push, mass), ""
        return self._one_sided(push, mass, edges)

    def _one_sided(self, push: Function, mass: float, edges: Edges) -> tuple[Function, str]:
        """Take in the edges that object to the derivative so far, until none does."""
        sample, tolerance = self.sample, self._tolerance(push)
        derivative = self.change(push, mass)
        first = moves = sample.values(derivative, edges.X)
        chosen = np.empty(0, int)
        while len(chosen) <= sample.dense_rows / 4:
            objection = np.maximum(-moves * (edges.upper > 0), moves * (edges.lower < 0))
            objection[chosen] = 0
            worst = np.argsort(-objection)[:_EDGES_A_ROUND]
            if objection[worst[0]] <= tolerance:
                return derivative, ""
            chosen = np.append(chosen, worst[objection[worst] > tolerance])
            some = Edges(*(part[chosen] for part in vars(edges).values()))
            found = _minimum(self._green(some.X), first[chosen], some, None, tolerance)
            derivative = self.change(push + Function(some.X, found.s), mass + found.s.sum())
            moves = sample.values(derivative, edges.X)
            if not found.is_found:
                break
        return derivative, "too many rows are tied at a kink to settle which of them leave it"

    def _on_edges_alone(self, push: Function, mass: float, edges: Edges) -> tuple[Function, str]:
        sample, tolerance = self.sample, self._tolerance(push)
        if not 0 < len(edges.X) <= sample.dense_rows:
            raise no_row_holds_the_intercept()
        matrix = block(sample.kernel, edges.X, edges.X, sample.resources)
        found = _minimum(matrix, sample.values(push, edges.X), edges, -mass, tolerance)
        if found.play > 100 * tolerance:
            raise no_row_holds_the_intercept()
        doubt = "" if found.is_found else "it stays ambiguous which rows leave a kink"
        return push + Function(edges.X, found.s, found.intercept), doubt

    def _tolerance(self, push: Function) -> float:
        roots = np.sqrt(self.sample.kernel.diagonal(push.centres))
        typical = math.sqrt(self.sample.p @ self.sample.diagonal)
        return 1e-12 * float(np.abs(push.coef) @ roots + np.linalg.norm(push.coordinates)) * typical

    def _green(self, X: Array) -> Array:
        """How each of these points moves under a unit push at each other."""
        sample, hessian = self.sample, self.hessian
        pushes = block(sample.kernel, hessian.X, X, sample.resources)
        matrix = block(sample.kernel, X, X, sample.resources)
        least = 1e-14 * matrix.diagonal().max()
        matrix += hessian.added(X, *hessian.solve(pushes, np.ones(len(X))))
        # Rounding can leave it indefinite where the rows of J already pin a point.
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.maximum(values, least)) @ vectors.T


def _minimum(
    matrix: Array, moves: Array, edges: Edges, total: float | None, tolerance: float
) -> Minimum:
    matrix.flat[:: len(matrix) + 1] += edges.ridge
    problem = BoxProblem(matrix, moves, edges.lower, edges.upper, total, tolerance)
    return problem.solve(np.zeros(len(moves), bool))
