"""Intervals on the log scale, which respect a monotone column.

If f rises, a lower limit at one value holds at all later ones, and an upper limit at all earlier.
"""

import numpy as np
from scipy.special import ndtri

from tailsvm._additive.axes import Bins
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._runtime.arrays import Array


def half_width(variance: Array, confidence: float) -> Array:
    if isinstance(confidence, str | None) or not 0 < confidence < 1:
        raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence!r}.")
    return ndtri((1 + confidence) / 2) * np.sqrt(variance)


def effect_reach(
    fitted: FittedModel, at: int, x: Array, reference: Array | None, confidence: float
) -> Array:
    """How far a column's effect may lie below its estimate, and in a second row how far above."""
    tariff = fitted.tariff
    plain = half_width(tariff.effects.effect_variance(fitted, at, x, reference), confidence)
    if not tariff.role(at).direction:
        return np.array([plain, plain])
    points, places = _along(fitted, at, x)
    reaches = _tightened(fitted, at, points, reference, confidence)
    return np.where(places < 0, plain, reaches[:, places])


def row_reach(fitted: FittedModel, X: Array, confidence: float) -> Array:
    """The same for whole rows. A monotone column's own error is taken apart from the others'."""
    tariff, rest, squares = fitted.tariff, X.copy(), np.zeros((2, len(X)))
    for at in (at for at, role in tariff.roles.items() if role.direction and not role.is_control):
        points, places = _along(fitted, at, X[:, at])
        down, up = _tightened(fitted, at, points, None, confidence)
        if (least := _least_rise(fitted, at, points)) is not None:
            # Where an interaction flattens the curve, the limits must not turn back.
            down = least - np.minimum.accumulate((least - down)[::-1])[::-1]
            up = np.maximum.accumulate(least + up) - least
        squares += np.array([down, up])[:, places] ** 2 * (places >= 0)
        rest[places >= 0, at] = points[np.argmin(down + up)]
    variance = tariff.effects.variance(fitted, rest) + tariff.loading_variance
    return np.sqrt(half_width(variance, confidence) ** 2 + squares)


def _along(fitted: FittedModel, at: int, x: Array) -> tuple[Array, Array]:
    """A value in each of a column's cells, as its effect rises; and the place of each x, or −1."""
    tariff, column = fitted.tariff, fitted.units.encoder.columns[at]
    if column.n_levels:
        points = tariff.tables[at].values[: len(column.categories)]
        places = np.append(np.argsort(points), [-1, -1])[x.astype(int)]
    else:
        axes = fitted.kernel.axes + tariff.effects.posterior.kernel.axes  # type: ignore[attr-defined]
        edges = np.unique(np.concatenate([[], *(a.bins.edges for a in axes if a.column == at)]))
        points, places = np.append(edges, np.inf), Bins(edges).cells(x, len(edges) + 1)
    if tariff.role(at).direction > 0:
        return points, places
    return points[::-1], np.where(places < 0, -1, len(points) - 1 - places)


def _tightened(
    fitted: FittedModel, at: int, points: Array, reference: Array | None, confidence: float
) -> Array:
    effects = fitted.tariff.effects
    curve = effects.effect(fitted, (at,), points[:, None])
    reach = half_width(effects.effect_variance(fitted, at, points, reference), confidence)
    lower, upper = (
        np.maximum.accumulate(curve - reach),
        np.minimum.accumulate((curve + reach)[::-1]),
    )
    return np.maximum([curve - lower, upper[::-1] - curve], 0)


def _least_rise(fitted: FittedModel, at: int, points: Array) -> Array | None:
    """A curve that rises along the points no faster than any row's. None without interactions."""
    tables = [table for table in fitted.functions[0].tables if at in dict(table.term)]
    if all(len(table.axes) == 1 for table in tables):
        return None
    steps = np.zeros(len(points) - 1)
    for table in tables:
        k = list(dict(table.term)).index(at)
        values = np.moveaxis(table.values, k, 0).reshape(len(table.axes[k]), -1)
        cells = table.axes[k].bins.cells(points, len(values))
        steps += np.diff(values[cells], axis=0).min(axis=1)
    return np.append(0, np.cumsum(np.maximum(steps, 0)))
