"""The Bouligand derivative of the fit towards a finite distribution Q.

It is linear in Q but for the degenerate points: rows whose multiplier is at an end of its range
although they touch a kink, and points of Q that lie on one. Their coefficients solve a `BoxQP`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._robustness.box_qp import BoxQP, Minimum
from tailsvm._robustness.curvature import Curvature, Degenerate
from tailsvm._robustness.hessian import InverseHessian, hessian_of
from tailsvm._robustness.sample import Points, PrimalDual, RKHSFunction, Sample
from tailsvm._runtime.arrays import Array
from tailsvm.kernels._matrix import block

_ROWS_A_ROUND = 100  # Few enough for the active-set method, and mostly all there are.
# Both are relative. The first is a few thousand roundings of a sum, and the second a few tens.
_TOLERANCE, _LEAST_EIGENVALUE = 1e-12, 1e-14


class NoDerivativeError(InputError):
    """The fit jumps under the least contamination, so it has no influence function."""


def undetermined_intercept() -> NoDerivativeError:
    return NoDerivativeError(
        "There is no derivative: no row with curvature or on a kink holds the intercept, which "
        "can jump under the least contamination. Measure the change with bias(), or fit with "
        "fit_intercept=False."
    )


@dataclass(frozen=True, eq=False)
class Linearised:
    """A fit and its Hessian under one choice of the curvature."""

    sample: Sample
    fit: PrimalDual
    curvature: Curvature
    hessian: InverseHessian
    holds_intercept: bool

    @classmethod
    def of(
        cls, sample: Sample, fit: PrimalDual, curvature: Curvature, holds_intercept: bool = False
    ) -> "Linearised":
        return cls(sample, fit, curvature, hessian_of(sample, curvature), holds_intercept)

    @property
    def is_singular(self) -> bool:
        """Whether the intercept is free, and no row of J determines it."""
        is_free = self.sample.objective.has_intercept and not self.holds_intercept
        return is_free and len(self.curvature.rows) == 0

    def regular_hessian(self) -> InverseHessian:
        if self.is_singular:
            raise undetermined_intercept()
        return self.hessian

    def score(self, points: Points, u: Array) -> tuple[RKHSFunction, float]:
        """v for points with these multipliers, and the intercept's own score."""
        if not np.isfinite(u).all():
            raise NoDerivativeError(
                "There is no derivative: a point inside the hard margin moves the fit by the same "
                'amount however small its weight. Measure that with bias(), or use loss="hinge".'
            )
        alpha, f = points.p * u / (2 * self.sample.objective.lam), self.fit.function
        return replace(-f, intercept=0.0) + RKHSFunction(points.X, alpha), float(alpha.sum())

    def change(self, score: RKHSFunction, b_score: float) -> RKHSFunction:
        hessian = self.hessian
        at_rows = self.sample.values(score, hessian.X)
        scale = float(np.abs(at_rows).max(initial=abs(b_score))) or 1.0  # Keeps squares finite.
        coef, intercept = hessian.solve(at_rows[:, None] / scale, np.array([b_score / scale]))
        return score + RKHSFunction(
            hessian.centres, scale * coef[:, 0], scale * float(intercept[0])
        )

    def derivative(self, points: Points, low: Array, high: Array) -> tuple[RKHSFunction, str]:
        """The derivative towards points whose multipliers lie in these ranges, and any caveat."""
        u = np.clip(0, low, high)
        score, b_score = self.score(points, u)
        cost, on_kink = points.p / (2 * self.sample.objective.lam), low < high
        lower, upper = ((cost * (end - u))[on_kink] for end in (low, high))
        degenerate = Degenerate(points.X[on_kink], np.zeros(len(lower)), lower, upper)
        if self.curvature.degenerate is not None:
            degenerate += self.curvature.degenerate
        if self.is_singular:
            return self._on_degenerate_alone(score, b_score, degenerate)
        if len(degenerate.X) == 0:
            return self.change(score, b_score), ""
        return self._one_sided(score, b_score, degenerate)

    def _one_sided(
        self, score: RKHSFunction, b_score: float, degenerate: Degenerate
    ) -> tuple[RKHSFunction, str]:
        """Free the degenerate points whose conditions are violated, until none is."""
        sample, tolerance = self.sample, self._tolerance(score)
        derivative = self.change(score, b_score)
        first = moves = sample.values(derivative, degenerate.X)
        chosen = np.empty(0, int)
        while len(chosen) <= sample.dense_rows / 4:
            violation = np.maximum(-moves * (degenerate.upper > 0), moves * (degenerate.lower < 0))
            violation[chosen] = 0
            worst = np.argsort(-violation)[:_ROWS_A_ROUND]
            if violation[worst[0]] <= tolerance:
                return derivative, ""
            chosen = np.append(chosen, worst[violation[worst] > tolerance])
            some = Degenerate(*(part[chosen] for part in vars(degenerate).values()))
            found = _minimum(self._green_matrix(some.X), first[chosen], some, None, tolerance)
            derivative = self.change(score + RKHSFunction(some.X, found.s), b_score + found.s.sum())
            moves = sample.values(derivative, degenerate.X)
            if not found.is_found:
                break
        return derivative, "too many rows are tied at a kink to settle which of them leave it"

    def _on_degenerate_alone(
        self, score: RKHSFunction, b_score: float, degenerate: Degenerate
    ) -> tuple[RKHSFunction, str]:
        sample, tolerance = self.sample, self._tolerance(score)
        if not 0 < len(degenerate.X) <= sample.dense_rows:
            raise undetermined_intercept()
        matrix = block(sample.kernel, degenerate.X, degenerate.X, sample.resources)
        found = _minimum(
            matrix, sample.values(score, degenerate.X), degenerate, -b_score, tolerance
        )
        if found.slack > 100 * tolerance:  # Far more than the solve's own error.
            raise undetermined_intercept()
        caveat = "" if found.is_found else "it stays ambiguous which rows leave a kink"
        return score + RKHSFunction(degenerate.X, found.s, found.intercept), caveat

    def _tolerance(self, score: RKHSFunction) -> float:
        roots = np.sqrt(self.sample.kernel.diagonal(score.centres))
        typical = math.sqrt(self.sample.p @ self.sample.diagonal)
        size = float(np.abs(score.coef) @ roots + np.linalg.norm(score.coordinates))
        return _TOLERANCE * size * typical

    def _green_matrix(self, X: Array) -> Array:
        """The inverse Hessian between these points: how each moves under k(x, ·) of another."""
        sample, hessian = self.sample, self.hessian
        scores = block(sample.kernel, hessian.X, X, sample.resources)
        matrix = block(sample.kernel, X, X, sample.resources)
        least = _LEAST_EIGENVALUE * matrix.diagonal().max()
        matrix += hessian.added(X, *hessian.solve(scores, np.ones(len(X))))
        # Rounding can leave it indefinite where the rows of J already pin a point.
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.maximum(values, least)) @ vectors.T


def _minimum(
    matrix: Array, moves: Array, degenerate: Degenerate, total: float | None, tolerance: float
) -> Minimum:
    matrix.flat[:: len(matrix) + 1] += degenerate.ridge
    problem = BoxQP(matrix, moves, degenerate.lower, degenerate.upper, total, tolerance)
    return problem.solve(np.zeros(len(moves), bool))
