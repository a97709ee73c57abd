"""A fit linearised under each choice of its curvature, each worked out when first asked for."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tailsvm._estimators.settings import check_choice
from tailsvm._robustness import all_rows, curvature
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.derivative import Linearised
from tailsvm._robustness.kkt import KKT, TIE
from tailsvm._robustness.optimum import optimum
from tailsvm._robustness.sample import Optimum, Points, RKHSFunction
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import SparseRows
from tailsvm.losses import BoxLoss


def warn_inaccurate(*caveats: str) -> None:
    for caveat in filter(None, caveats):
        warnings.warn(
            f"The result may be inaccurate: {caveat}. A larger lam makes the problem easier.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _key(points: Points, row: int) -> tuple[bytes, float]:
    """A hashable key of a row's x and y, under which missing values are equal."""
    x = points.X[row : row + 1]
    x = x if isinstance(x, SparseRows) else np.fmin(x + 0.0, np.inf)
    return x.tobytes(), points.y[row]


class Linearisations:
    """`variance_weights` are those of the merged rows' squared influences in a variance."""

    def __init__(self, curve: FittedCurve, variance_weights: Array) -> None:
        self.curve, self.sample = curve, curve.sample
        self.variance_weights = variance_weights

    @cached_property
    def optimum(self) -> Optimum:
        return optimum(self.sample, self.curve.fit)

    @cached_property
    def exact(self) -> Linearised:
        found = replace(curvature.exact(self.sample, self.optimum), caveat=self.optimum.caveat)
        return Linearised.of(self.sample, self.optimum, found)

    @cached_property
    def smoothed(self) -> Linearised:
        """With each kink's curvature smoothed, for which the model's own fit will do."""
        sample, fit = self.sample, self.curve.fit
        return Linearised.of(sample, fit, curvature.smoothed(sample, fit, self.variance_weights))

    @cached_property
    def zero(self) -> Linearised:
        """With no curvature at the kinks. A piecewise linear loss then has its intercept held."""
        if self.sample.objective.loss.max_curvature > 0:
            return self.exact
        return self.without_curvature

    @cached_property
    def without_curvature(self) -> Linearised:
        return Linearised.of(self.sample, self.optimum, curvature.Curvature(), holds_intercept=True)

    def named(self, name: str) -> Linearised:
        check_choice("curvature", name, ("exact", "smoothed", "zero"))
        if name == "exact":
            return self.exact
        return self.smoothed if name == "smoothed" else self.zero

    def derivative(self, linearised: Linearised, points: Points) -> RKHSFunction:
        function, caveat = linearised.derivative(points, *self.multipliers(linearised, points))
        warn_inaccurate(linearised.curvature.caveat, linearised.hessian.caveat, caveat)
        return function.merged()

    def single_points(self, linearised: Linearised, points: Points) -> tuple[Array, Array]:
        """The norm of each point's own influence function, and its value at the point's x."""
        sample, (low, high) = self.sample, self.multipliers(linearised, points)
        is_linear = (low == high) & np.isfinite(low) & (linearised.curvature.degenerate is None)
        norms, values = np.empty((2, len(low)))
        if is_linear.any():
            found = all_rows.single_points(linearised, points.X[is_linear], low[is_linear])
            norms[is_linear], values[is_linear] = found
            warn_inaccurate(linearised.curvature.caveat, linearised.hessian.caveat)
        for i in np.flatnonzero(~is_linear):
            function = self.derivative(linearised, Points(points.X[[i]], points.y[[i]], np.ones(1)))
            norms[i], values[i] = sample.norm(function), sample.values(function, points.X[[i]])[0]
        return norms, values

    def multipliers(self, linearised: Linearised, points: Points) -> tuple[Array, Array]:
        """The ends of each point's range of multipliers. Only an exact kink leaves a choice."""
        sample, loss = self.sample, self.sample.objective.loss
        t = sample.values(linearised.fit.function, points.X)
        if loss.max_curvature > 0:
            u = -loss.slopes(points.y, t)[1]
            return u, u
        tie = (
            linearised.fit.tie
            if isinstance(linearised.fit, Optimum)
            else TIE * sample.objective.spread
        )
        low, high = -loss.slopes(points.y, t + tie)[1], -loss.slopes(points.y, t - tie)[0]
        if linearised is vars(self).get("exact"):
            # A point that the caller put on the model's own curve is meant to be on the kink.
            t = sample.values(self.curve.function, points.X)
            ends = -loss.slopes(points.y, t + tie)[1], -loss.slopes(points.y, t - tie)[0]
            low, high = np.where(ends[0] < ends[1], ends, (low, high))
            return low, high
        # A training row on a kink keeps its multiplier; another point takes the least in size.
        u, rows = np.clip(0, low, high), self._on_kink(linearised)
        for i in range(len(u)) if rows else ():
            u[i] = rows.get(_key(points, i), u[i])
        return u, u

    def _on_kink(self, linearised: Linearised) -> dict[tuple[bytes, float], float]:
        sample, fit, loss = self.sample, linearised.fit, self.sample.objective.loss
        assert isinstance(loss, BoxLoss)
        rows = np.flatnonzero(KKT.of(loss, sample.y, fit.t, fit.u).is_free(fit.u))
        return {_key(sample, i): fit.u[i] for i in rows.tolist()}
