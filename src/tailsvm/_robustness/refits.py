"""Exact fits to the sample with rows added or taken away. Scaling, kernel, loss and λ stay put."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.optimum import optimum
from tailsvm._robustness.sample import Optimum, Points, PrimalDual, Sample
from tailsvm._runtime.arrays import Array

_NEGLIGIBLE = 1e-100  # A share of the weight whose reciprocal could overflow in a product.


def contaminated(
    sample: Sample, fit: PrimalDual, fraction: float, points: Points, hold_intercept: bool
) -> Optimum:
    """The fit under (1 − fraction)·sample + fraction·points."""
    t = sample.values(fit.function, points.X)
    mixture = Points(
        np.vstack([sample.X, points.X]),
        np.append(sample.y, points.y),
        np.append((1 - fraction) * sample.p, fraction * points.p),
    )
    start = PrimalDual(fit.function, np.append(fit.u, np.zeros(len(t))), np.append(fit.t, t))
    return refit(sample, mixture, start, hold_intercept)


def without(curve: FittedCurve, rows: ArrayLike) -> Points:
    """The sample, with no weight on some of the caller's rows."""
    sample, shares = curve.sample, curve.shares.copy()
    shares[_positions(rows, len(shares))] = 0
    p = curve.merged(shares)
    if not p.any() or (sample.objective.loss.is_margin and np.ptp(sample.y[p > 0]) == 0):
        left = "only one class" if p.any() else "no data"
        raise InputError(f"Without those rows {left} would be left to fit.")
    return Points(sample.X, sample.y, p)


def _positions(rows: ArrayLike, n_rows: int) -> Array:
    chosen = np.atleast_1d(rows)
    if chosen.dtype == bool and chosen.shape == (n_rows,):
        return np.flatnonzero(chosen)
    is_whole = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or chosen.size == 0)
    if not is_whole or np.any((chosen < -n_rows) | (chosen >= n_rows)):
        raise InputError(f"rows must be positions among the {n_rows} training rows, or a mask.")
    return chosen.astype(int)


def refit(
    sample: Sample, points: Points, start: PrimalDual, hold_intercept: bool = False
) -> Optimum:
    """The fit to other points, of which those without weight are dropped."""
    kept = points.p > _NEGLIGIBLE
    changed = sample.with_points(
        Points(points.X[kept], points.y[kept], points.p[kept] / points.p[kept].sum())
    )
    start = PrimalDual(start.function, start.u[kept], start.t[kept])
    if not (hold_intercept and sample.objective.has_intercept):
        return optimum(changed, start)
    if sample.objective.loss.is_hard_margin:
        raise InputError("The hard margin cannot be refitted with hold_intercept=True.")
    return optimum(
        replace(changed, objective=replace(sample.objective, has_intercept=False)), start
    )
