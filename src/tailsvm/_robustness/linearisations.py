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
from tailsvm._robustness.optimum import optimum
from tailsvm._robustness.pieces import TIE, Pieces
from tailsvm._robustness.sample import Function, Optimum, Points
from tailsvm._runtime.arrays import Array
from tailsvm.losses import BoxLoss


def warn_of(*doubts: str) -> None:
    for doubt in filter(None, doubts):
        warnings.warn(
            f"The result may be inaccurate: {doubt}. A larger lam makes the problem easier.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _key(points: Points, row: int) -> tuple[float, ...]:
    """A row's values, with gaps that equal each other."""
    return (*np.fmin(points.X[row], np.inf), points.y[row])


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
        found = replace(curvature.exact(self.sample, self.optimum), doubt=self.optimum.doubt)
        return Linearised.of(self.sample, self.optimum, found)

    @cached_property
    def smoothed(self) -> Linearised:
        """Smoothing forgives a loose gap, so this one needs no second solve."""
        sample, fit = self.sample, self.curve.fit
        return Linearised.of(sample, fit, curvature.smoothed(sample, fit, self.variance_weights))

    @cached_property
    def zero(self) -> Linearised:
        """Without its kinks such a loss leaves the intercept no equation, so that is held."""
        if self.sample.objective.loss.max_curvature > 0:
            return self.exact
        return self.unresisted

    @cached_property
    def unresisted(self) -> Linearised:
        return Linearised.of(self.sample, self.optimum, curvature.Curvature(), holds_intercept=True)

    def named(self, name: str) -> Linearised:
        check_choice("curvature", name, ("exact", "smoothed", "zero"))
        if name == "exact":
            return self.exact
        return self.smoothed if name == "smoothed" else self.zero

    def derivative(self, state: Linearised, points: Points) -> Function:
        function, doubt = state.derivative(points, *self.multipliers(state, points))
        warn_of(state.curvature.doubt, state.hessian.doubt, doubt)
        return function.merged()

    def single_points(self, state: Linearised, points: Points) -> tuple[Array, Array]:
        """The norm of each point's own influence function, and its value at the point's x."""
        sample, (low, high) = self.sample, self.multipliers(state, points)
        is_linear = (low == high) & np.isfinite(low) & (state.curvature.edges is None)
        norms, values = np.empty((2, len(low)))
        if is_linear.any():
            found = all_rows.single_points(state, points.X[is_linear], low[is_linear])
            norms[is_linear], values[is_linear] = found
            warn_of(state.curvature.doubt, state.hessian.doubt)
        for i in np.flatnonzero(~is_linear):
            function = self.derivative(state, Points(points.X[[i]], points.y[[i]], np.ones(1)))
            norms[i], values[i] = sample.norm(function), sample.values(function, points.X[[i]])[0]
        return norms, values

    def multipliers(self, state: Linearised, points: Points) -> tuple[Array, Array]:
        """The ends of each point's range of multipliers. Only an exact kink leaves a choice."""
        sample, loss = self.sample, self.sample.objective.loss
        t = sample.values(state.fit.function, points.X)
        if loss.max_curvature > 0:
            u = -loss.slopes(points.y, t)[1]
            return u, u
        tie = state.fit.tie if isinstance(state.fit, Optimum) else TIE * sample.objective.spread
        low, high = -loss.slopes(points.y, t + tie)[1], -loss.slopes(points.y, t - tie)[0]
        if state is vars(self).get("exact"):
            # A point that the caller put on the model's own curve is meant to be on the kink.
            t = sample.values(self.curve.function, points.X)
            ends = -loss.slopes(points.y, t + tie)[1], -loss.slopes(points.y, t - tie)[0]
            low, high = np.where(ends[0] < ends[1], ends, (low, high))
            return low, high
        # A training row on a kink pulls as it does in the fit; another point, as little as it can.
        u, rows = np.clip(0, low, high), self._on_kink(state)
        for i in range(len(u)) if rows else ():
            u[i] = rows.get(_key(points, i), u[i])
        return u, u

    def _on_kink(self, state: Linearised) -> dict[tuple[float, ...], float]:
        sample, fit, loss = self.sample, state.fit, self.sample.objective.loss
        assert isinstance(loss, BoxLoss)
        rows = np.flatnonzero(Pieces.of(loss, sample.y, fit.t, fit.u).is_free(fit.u))
        return {_key(sample, i): fit.u[i] for i in rows.tolist()}
