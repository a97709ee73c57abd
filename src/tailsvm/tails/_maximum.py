"""Each row's maximum, such as its sum insured, and what the losses that reach it are."""

from typing import Any

import numpy as np

from tailsvm._errors import InputError, Parameter
from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._preparation.series import read_array, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm.tails._model import Maximum

SLACK = 1e-9  # By which rounding may leave a total loss short of its maximum, or past it.
# Claims that a maximum has cut have a Pareto index of at least this under it. With less, total
# losses are a kind of their own.
_LEAST_INDEX = 1 / 3
_NEAREST = 10  # The fewest partial losses from which that index is taken, or a fifth of the total.


def _read_maxima(maximum: Any, n_rows: int) -> Array:
    """Return one for each row, from a column or a number. Infinity stands for none."""
    maxima, name = read_array(maximum, "maximum"), Parameter("maximum")
    if maxima.shape not in ((), (n_rows,), (n_rows, 1)):
        raise InputError(name, f" has shape {maxima.shape}, but there are {n_rows} rows.")
    maxima = np.resize(maxima, n_rows).astype(float)
    refuse_rows(name, np.isnan(maxima), "a missing value", "Give infinity where there is none")
    refuse_rows(name, maxima <= 0, "an amount of 0 or less", "Correct or drop them")
    return maxima


def checked_maxima(maximum: Any, sample: Response) -> Array:
    """Return the training rows' maxima."""
    maxima = _read_maxima(maximum, len(sample))
    is_over = (sample.y > maxima * (1 + SLACK)) & (sample.weights > 0)
    refuse_rows("y", is_over, "an amount above its maximum", "Correct the one or the other")
    return maxima


def maxima_for(fitted: Maximum, maximum: Any, n_rows: int) -> Array:
    """Return the maxima of rows to predict."""
    if maximum is None and fitted.common is None:
        raise InputError(
            "This model was fitted with a maximum for each row, so it needs ",
            Parameter("maximum"),
            " to predict.",
        )
    if maximum is None:
        return np.full(n_rows, fitted.common)
    maxima = _read_maxima(maximum, n_rows)
    remedy = "This model's losses are shares of their maxima, so give a finite one"
    refuse_rows(Parameter("maximum"), np.isinf(maxima) & fitted.is_unit, "infinity", remedy)
    return maxima


def maximum_of(sample: Response, maxima: Array) -> Maximum:
    """Amounts are shares of the maximum if those vary less, on a log scale, than the amounts."""
    if maxima.min() == maxima.max():
        return Maximum(float(maxima[0]))
    rows = sample.y > 0
    if maxima.max() == np.inf or not rows.any():
        return Maximum(None)
    logs, weights = np.log(sample.y[rows]), sample.weights[rows]
    plain, shares = (
        np.average(np.abs(each - statistics.median(each, weights)), weights=weights)
        for each in (logs, logs - np.log(maxima[rows]))
    )
    return Maximum(None, bool(shares < plain))


def are_cut_claims(shares: Array, weights: Array, is_total: Array) -> bool:
    """Whether the partial losses, as `shares` of their maxima, lead up to the total ones.

    If so, a total loss is an ordinary one that is censored at its maximum.
    """
    total, order = weights[is_total].sum(), np.argsort(-shares[~is_total])
    nearer = np.cumsum(weights[~is_total][order])
    at = min(np.searchsorted(nearer, max(_NEAREST, total / 5)), len(order) - 1)
    return bool(shares[~is_total][order[at]] ** _LEAST_INDEX * (1 + nearer[at] / total) >= 1)
