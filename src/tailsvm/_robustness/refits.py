"""Exact fits to the sample with rows added or taken away. Scaling, kernel, loss and λ stay put."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._robustness.optimum import optimum
from tailsvm._robustness.sample import Fit, Optimum, Points, Sample
from tailsvm._runtime.arrays import Array
from tailsvm.losses import BoxLoss, SmoothLoss


class _MovedBox(BoxLoss):
    """A box loss for responses from which a fixed intercept has been taken."""

    def __init__(self, loss: BoxLoss, intercept: float) -> None:
        self.loss, self.intercept, self.is_margin = loss, intercept, loss.is_margin
        self.lower, self.upper = loss.lower, loss.upper
        self.epsilon, self.delta = loss.epsilon, loss.delta

    def limits(self, y: ArrayLike) -> tuple[Array, Array]:
        return self.loss.limits(np.add(y, self.intercept))


class _MovedSmooth(SmoothLoss):
    """A smooth loss of predictions to which a fixed intercept is added."""

    def __init__(self, loss: SmoothLoss, intercept: float) -> None:
        self.loss, self.intercept, self.is_margin = loss, intercept, loss.is_margin

    def value(self, y: ArrayLike, t: ArrayLike) -> Array:
        return self.loss.value(y, np.add(t, self.intercept))

    def shifted(self, y: ArrayLike, t: ArrayLike) -> Array:
        shifted = self.loss.shifted
        return shifted(y, np.add(t, self.intercept)) - shifted(y, self.intercept)

    def slope(self, y: ArrayLike, t: ArrayLike) -> Array:
        return self.loss.slope(y, np.add(t, self.intercept))

    def curvature(self, y: ArrayLike, t: ArrayLike, side: int = 1) -> Array:
        return self.loss.curvature(y, np.add(t, self.intercept), side)

    @property
    def lipschitz(self) -> float:
        return self.loss.lipschitz

    @property
    def max_curvature(self) -> float:
        return self.loss.max_curvature


def contaminated(
    sample: Sample, fit: Fit, fraction: float, points: Points, hold_intercept: bool
) -> Optimum:
    """The fit under (1 − fraction)·sample + fraction·points."""
    t = sample.values(fit.function, points.X)
    mixture = Points(
        np.vstack([sample.X, points.X]),
        np.append(sample.y, points.y),
        np.append((1 - fraction) * sample.p, fraction * points.p),
    )
    start = Fit(fit.function, np.append(fit.u, np.zeros(len(t))), np.append(fit.t, t))
    return refit(sample, mixture, start, hold_intercept)


def refit(sample: Sample, points: Points, start: Fit, hold_intercept: bool = False) -> Optimum:
    """The fit to other points, of which those without weight are dropped."""
    kept = points.p > 1e-100
    changed = sample.with_points(
        Points(points.X[kept], points.y[kept], points.p[kept] / points.p[kept].sum())
    )
    start = Fit(start.function, start.u[kept], start.t[kept])
    if not (hold_intercept and sample.objective.has_intercept):
        return optimum(changed, start)
    if sample.is_hard_margin:
        raise InputError("The hard margin cannot be refitted with hold_intercept=True.")
    b, loss = start.function.intercept, sample.objective.loss
    if isinstance(loss, SmoothLoss):
        objective = replace(sample.objective, loss=_MovedSmooth(loss, b), has_intercept=False)
        changed = replace(changed, objective=objective)
    else:
        assert isinstance(loss, BoxLoss)
        objective = replace(sample.objective, loss=_MovedBox(loss, b), has_intercept=False)
        changed = replace(changed, objective=objective, y=changed.y - b)
    found = optimum(changed, Fit(replace(start.function, intercept=0.0), start.u, start.t - b))
    return replace(found, function=replace(found.function, intercept=b), t=found.t + b)
