"""Exact fits to the sample with rows added or taken away. Scaling, kernel, loss and λ stay put."""

from dataclasses import replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._robustness.optimum import optimum
from tailsvm._robustness.sample import Fit, Optimum, Points, Sample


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
    if sample.objective.loss.is_hard_margin:
        raise InputError("The hard margin cannot be refitted with hold_intercept=True.")
    return optimum(
        replace(changed, objective=replace(sample.objective, has_intercept=False)), start
    )
