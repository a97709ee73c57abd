"""Bands and the leading rows of a fit to a large table, from a few solves.

Row i moves f by p_i u_i g_i / 2λ, where g_i is the change under the score k(x_i, ·). With random
signs, the sum of those moves over all rows has the variance of f(x) as its mean square. Each such
draw costs one solve, however many rows and points there are.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from tailsvm._additive.design import Design
from tailsvm._additive.hessian import Hessian, WeightedRows, locally
from tailsvm._additive.kernel import Additive
from tailsvm._robustness import curvature
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.hessian import hessian_of
from tailsvm._robustness.sample import Sample
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import serial_blas

_DRAWS = 32  # The root of the mean of so many squares is good to an eighth.
_ACCURACY = 3e-2  # Of a solve, well within that.
_DENSE = 300  # Coordinates that precondition an additive solve. More cost more than they save.

#: Takes points, and returns a column of values for each of some functions.
Functions = Callable[[Array], Array]
#: Takes columns of coefficients c on the rows, and returns each Σ c_i g_i.
Solver = Callable[[Array], Functions]


class DrawnInfluence:
    """Estimates of `Influence.confidence_band`, and of the top of `Influence.rows`."""

    @serial_blas()
    def __init__(self, curve: FittedCurve, weight_kind: str) -> None:
        self._curve, sample, kernel = curve, curve.sample, curve.fitted.kernel
        self._squares = curve.variance_weights(weight_kind)[0]
        self._pulls = curve.fit.u / (2 * sample.objective.lam)
        found = curvature.smoothed(sample, curve.fit, self._squares)
        is_additive = isinstance(kernel, Additive) and curve.fitted.n_centers is None
        self._solve = (partial(_by_parts, kernel) if is_additive else _by_kernel)(sample, found)

    @serial_blas()
    def confidence_band(self, X: Any, confidence: float = 0.95) -> Array:
        """The lower and upper limits at these rows, in y's units."""
        curve, points = self._curve, self._curve.points(X)
        reach = ndtri((1 + confidence) / 2) * np.sqrt(self._variances(points))
        return curve.target.inverse(curve.values(curve.function, points) + np.outer([-1, 1], reach))

    @serial_blas()
    def leading_rows(self, count: int) -> tuple[Array, Array]:
        """The positions of the most influential of the caller's rows, and their influence."""
        curve, sample = self._curve, self._curve.sample
        slopes = curve.target.slope(curve.fit.t) ** 2
        sizes = curve.shares * np.abs(curve.unmerged(self._pulls))
        # A row moves the fit most where the fit is least certain. The leaders are then solved for.
        rough = sizes**2 * curve.unmerged(self._variances(sample.X) * slopes)
        rows = np.argsort(-rough, kind="stable")[: count + count // 2]
        own = 1.0 * (np.arange(len(sample.y))[:, None] == curve.origin[rows])
        found = sizes[rows] * np.sqrt((sample.p * slopes) @ self._solve(own)(sample.X) ** 2)
        top = np.argsort(-found, kind="stable")[:count]
        return rows[top], found[top]

    @cached_property
    def _draws(self) -> Functions:
        sizes = np.sqrt(self._squares) * self._pulls
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(sizes), _DRAWS))
        return self._solve(signs * sizes[:, None])

    def _variances(self, points: Array) -> Array:
        return np.mean(self._draws(points) ** 2, axis=1)


def _by_kernel(sample: Sample, found: curvature.Curvature) -> Solver:
    hessian = hessian_of(sample, found)

    def solve(coef: Array) -> Functions:
        scores = sample.products(hessian.X, sample.X, coef)
        added = hessian.solve(scores, coef.sum(axis=0), _ACCURACY)
        return lambda X: sample.products(X, sample.X, coef) + hessian.added(X, *added)

    return solve


def _by_parts(kernel: Any, sample: Sample, found: curvature.Curvature) -> Solver:
    """Solve with the additive model's Hessian, which needs no factor of the kernel."""
    design = Design.of(kernel, sample.X, sample.objective.has_intercept, sample.resources)
    weights = np.zeros(len(design))
    weights[found.rows] = 1 / np.maximum(found.ridge, 1e-10)  # A row that a kink holds has 0.
    hessian = Hessian(locally(WeightedRows(design, weights)), _DENSE)

    def values(changes: list[Array], X: Array) -> Array:
        at = (
            design if X is sample.X else Design.of(kernel, X, design.constant > 0, sample.resources)
        )
        return np.column_stack([at.values(change) for change in changes])

    return lambda coef: partial(values, [hessian.solve(design.pull(c), _ACCURACY) for c in coef.T])
