"""Bands and the leading rows of an additive fit, in time that grows only with the rows.

With features z, H = I + ZᵀWZ and W the smoothed curvature, row i moves f(x) by
p_i u_i z(x)ᵀ H⁻¹ z_i / 2λ. With random signs, the sum of those moves over all rows has the
variance of f(x) as its mean square. Each such draw costs one solve by the solver's own Hessian.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from tailsvm._robustness import curvature
from tailsvm._robustness.curve import FittedCurve
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.additive.design import Design
from tailsvm._solvers.additive.hessian import Hessian, WeightedRows, locally

_DENSE = 300  # Coordinates that precondition a solve. More cost more than they save.
_DRAWS = 32  # The root of the mean of so many squares is good to an eighth.
_ACCURACY = 3e-2  # Of a solve, well within that.


class AdditiveInfluence:
    """`Influence.confidence_band` and the top of `Influence.rows`, for a large table."""

    def __init__(self, curve: FittedCurve, weight_kind: str) -> None:
        sample, self._curve = curve.sample, curve
        self._design = self._design_at(sample.X)
        fit = curve.fit
        counts = np.maximum(curve.repeats, 1e-300) if weight_kind == "repeats" else 1
        self._squares = curve.merged(curve.shares**2 / counts)
        self._pulls = fit.u / (2 * sample.objective.lam)
        found = curvature.smoothed(sample, fit, self._squares)
        weights = np.zeros(len(fit.t))
        weights[found.rows] = 1 / np.maximum(found.ridge, 1e-10)  # A kink holds a row with 0.
        self._curved = WeightedRows(self._design, weights)

    def confidence_band(self, X: Any, confidence: float = 0.95) -> Array:
        """The lower and upper limits at these rows, in y's units."""
        curve, points = self._curve, self._curve.points(X)
        variances = self._variances(self._design_at(points))
        t = curve.fitted.functions[curve.index](points, curve.sample.resources)
        reach = ndtri((1 + confidence) / 2) * np.sqrt(variances)
        return curve.target.inverse(t + np.outer([-1, 1], reach))

    def leading_rows(self, count: int) -> tuple[Array, Array]:
        """The positions of the most influential of the caller's rows, and their influence."""
        curve, design = self._curve, self._design
        weights = curve.sample.p * curve.target.slope(curve.fit.t) ** 2
        sizes = curve.shares * np.abs(curve.unmerged(self._pulls))
        # A row moves the fit most where the fit is least certain. The leaders are then solved for.
        rough = sizes**2 * curve.unmerged(self._variances(design) * weights / curve.sample.p)
        rows = np.argsort(-rough, kind="stable")[: count + count // 2]
        found = np.empty(len(rows))
        for at, row in enumerate(rows):
            own = design.take(curve.origin[[row]]).pull(np.ones(1))
            change = design.values(self._hessian.solve(own, _ACCURACY))
            found[at] = sizes[row] * np.sqrt(weights @ change**2)
        top = np.argsort(-found, kind="stable")[:count]
        return rows[top], found[top]

    def _design_at(self, points: Array) -> Design:
        sample = self._curve.sample
        kernel: Any = self._curve.fitted.kernel
        return Design.of(kernel, points, sample.objective.has_intercept, sample.resources)

    @cached_property
    def _hessian(self) -> Hessian:
        return Hessian(locally(self._curved), _DENSE)

    @cached_property
    def _draws(self) -> list[Array]:
        rng, sizes = np.random.default_rng(0), np.sqrt(self._squares) * self._pulls
        scores = (sizes * rng.choice([-1.0, 1.0], len(sizes)) for _ in range(_DRAWS))
        return [self._hessian.solve(self._design.pull(each), _ACCURACY) for each in scores]

    def _variances(self, design: Design) -> Array:
        return sum(design.values(draw) ** 2 for draw in self._draws) / _DRAWS
