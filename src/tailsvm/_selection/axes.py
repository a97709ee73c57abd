"""A kernel's features on the rows, turned to their principal axes.

They depend on no response, so one set serves every fold, level and λ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._additive.design import AdditiveFunction, Design
from tailsvm._additive.kernel import Additive
from tailsvm._estimators.problem import Problem
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.centers import choose_centers, restricted_factor
from tailsvm._solvers.problem import Expansion

_ROUNDING = 1e-13  # An axis with less than this share of the largest variance is only rounding.
_ROWS_AT_ONCE = 2048  # Enough for a product's full speed, and few enough to share among threads.


@dataclass(frozen=True, eq=False)
class Axes:
    """The principal axes of the centred features Z − mean, under the rows' weights.

    `scores` has the constant, and then a row for each axis by falling variance, scaled to a
    variance of 1. `truncation` is the mean of what the features lack of k(x, x), and `n_centers`
    says to how many centres they are restricted, if they are.
    """

    mean: Array
    directions: Array
    variances: Array
    scores: Array
    truncation: float
    n_centers: int | None
    function_of: Callable[[Array, float], Any]

    @classmethod
    def of(cls, problem: Problem, rank: int, resources: Resources) -> "Axes":
        """On about `rank` features, or on the centres that the problem's settings ask for."""
        p, has_intercept = problem.rows.p, problem.objectives[0].has_intercept
        # Five copies of Z and ten of its Gram matrix leave room for a second candidate's.
        most = min(resources.memory / 40 / len(p), math.sqrt(resources.memory / 80))
        rank = problem.spec.n_centers or int(max(min(rank, most), 1))
        is_additive = isinstance(problem.kernel, Additive) and problem.spec.n_centers is None
        Z, *rest = (_largest_features if is_additive else _on_centers)(problem, rank, resources)
        mean, pieces = p @ Z * has_intercept, slices(len(p), _ROWS_AT_ONCE)
        Z -= mean

        def gram(rows: slice) -> Array:
            weighted = Z[rows] * np.sqrt(p[rows, None])
            return weighted.T @ weighted

        variances, directions = np.linalg.eigh(sum(resources.map(gram, pieces)))
        kept = np.flatnonzero(variances > _ROUNDING * variances.max(initial=1e-250))[::-1]
        variances, directions = variances[kept], directions[:, kept]
        scores = np.empty((1 + len(kept), len(p)), np.float32)
        scores[0], whitening = has_intercept, (directions / np.sqrt(variances)).T
        resources.map(lambda rows: np.copyto(scores[1:, rows], whitening @ Z[rows].T), pieces)
        return cls(mean, directions, variances, scores, *rest)

    def values(self, coef: Array, rows: Array) -> Array:
        """At these rows, the functions whose coefficients of `scores` are on the last axis."""
        varying = coef.reshape(-1, coef.shape[-1])[:, 1:].astype(np.float32) @ self.scores[1:, rows]
        return coef[..., :1] + varying.reshape(*coef.shape[:-1], -1)

    def function(self, coef: Array) -> Any:
        """The function of any point that has these coefficients of `scores`."""
        v = self.directions @ (coef[1:] / np.sqrt(self.variances))
        return self.function_of(v, float(coef[0] - self.mean @ v))


def _on_centers(problem: Problem, rank: int, resources: Resources) -> tuple[Any, ...]:
    """The very factor that a fit with `n_centers=rank` uses."""
    X, p = problem.rows.X, problem.rows.p
    chosen = choose_centers(X, p, rank + 1)
    n_centers = rank if len(chosen) > rank else None
    chosen = choose_centers(X, p, rank) if n_centers else chosen
    factor = restricted_factor(problem.kernel, X[chosen], resources)
    Z = np.empty((len(X), factor.rank))

    def function(v: Array, intercept: float) -> Expansion:
        norm = float(np.linalg.norm(v))
        return Expansion(problem.kernel, factor.pivots, factor.coef(v), intercept, norm)

    return Z, float(p @ factor.residuals(X, resources, Z)), n_centers, function


def _largest_features(problem: Problem, rank: int, resources: Resources) -> tuple[Any, ...]:
    """The additive kernel's own features, without those that vary least."""
    kernel = problem.kernel
    assert isinstance(kernel, Additive)
    design = Design.of(kernel, problem.rows.X, False, resources)
    sizes = design.diagonal(problem.rows.p)[:-1]
    order = np.argsort(-sizes, kind="stable")
    chosen = np.sort(order[:rank])

    def function(v: Array, intercept: float) -> AdditiveFunction:
        return AdditiveFunction(kernel, np.bincount(chosen, v, len(sizes)), intercept)

    return design.features(chosen), float(sizes[order[rank:]].sum()), None, function
