"""The caller's values, levels and layers, checked once."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response, WeightKind, per_row
from tailsvm._preparation.series import read_array, read_numbers, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm.tails._likelihood import LEAST_SHAPE


def read_response(
    values: ArrayLike,
    sample_weight: ArrayLike | None,
    weight_kind: WeightKind,
    censored: ArrayLike | None = None,
    truncated_at: ArrayLike | None = None,
    name: str = "y",
) -> Response:
    """Return all rows, of which there is at least one."""
    refuse_distributed("A Pareto tail", values, sample_weight, censored, truncated_at)
    if values is None:
        raise InputError(f"A tail requires {name} to be passed, but the target {name} is None.")
    values = read_numbers(values, name)
    if len(values) == 0:
        raise InputError(f"{name} must be one column of numbers, but it is empty.")
    if weight_kind == "sampling" and sample_weight is not None:  # These come in any unit.
        weights = per_row(sample_weight, "sample_weight", len(values))
        sample_weight = weights / weights.max() if weights.min() >= 0 < weights.max() else weights
    sample = Response.read(
        values,
        sample_weight,
        weight_kind=weight_kind,
        censored=censored,
        truncated_at=truncated_at,
        name=name,
    )
    if sample.truncated_at is not None:
        fault, remedy = "an amount under its truncated_at", "Give the loss before the deductible"
        refuse_rows(name, (sample.y < sample.truncated_at) & (sample.weights > 0), fault, remedy)
    return sample


def read_sample(
    values: ArrayLike,
    sample_weight: ArrayLike | None,
    weight_kind: WeightKind,
    censored: ArrayLike | None = None,
    truncated_at: ArrayLike | None = None,
) -> Response:
    """Return the rows of positive weight."""
    sample = read_response(values, sample_weight, weight_kind, censored, truncated_at, "values")
    return sample.take(sample.weights > 0)


def checked_levels(levels: Any, name: str = "levels") -> Array:
    """Return one level or several as a vector."""
    checked = read_numbers(np.atleast_1d(levels), name)
    if checked.size == 0:
        raise InputError(f"{name} is empty; give one or more levels between 0 and 1.")
    outside = (checked <= 0) | (checked >= 1)
    if outside.any():
        raise InputError(f"{name} must lie strictly between 0 and 1; got {checked[outside][0]:g}.")
    return checked


def like_levels(levels: ArrayLike, columns: Array) -> Array:
    """Return the columns for a list of levels, and a vector for one level."""
    return columns if np.ndim(levels) else columns[..., 0]


def checked_amounts(amounts: ArrayLike, name: str) -> Array:
    """Return a number or an array of them, which may be infinite."""
    checked = read_array(amounts, name)
    if np.isnan(checked).any():
        raise InputError(f"{name} must not be NaN.")
    return checked


def checked_layer(limit: ArrayLike, attachment: ArrayLike) -> tuple[Array, Array]:
    """Return a layer's width, which may be infinite, and its start."""
    limits, attachments = checked_amounts(limit, "limit"), checked_amounts(attachment, "attachment")
    if np.any(limits < 0):
        raise InputError(f"limit is a layer's width, so at least 0; got {limits.min():g}.")
    if np.isinf(attachments).any():
        raise InputError("attachment must be finite.")
    return limits, attachments


def checked_min_shape(min_shape: float | None) -> float:
    """Return the least shape that a fit may have."""
    if min_shape is None:
        return LEAST_SHAPE
    if not (isinstance(min_shape, Real) and LEAST_SHAPE <= min_shape < np.inf):
        raise InputError(f"min_shape must be None or a number from -1 up; got {min_shape!r}.")
    return float(min_shape)


def check_confidence(confidence: float) -> None:
    """Refuse a confidence that is no probability, such as 95."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence}.")


def by_row(amounts: Array, name: str, n_rows: int) -> Array:
    """Return a matrix with one row or `n_rows`. For a single row, a vector gives the columns."""
    matrix = amounts if amounts.ndim > 1 else amounts.reshape((1, -1) if n_rows == 1 else (-1, 1))
    if matrix.ndim > 2 or len(matrix) not in (1, n_rows) or matrix.size == 0:
        raise InputError(
            f"{name} must be a number, or have an entry for each of X's {n_rows} rows; got "
            f"shape {amounts.shape}. For several values at every row, pass [[a, b, ...]]."
        )
    return matrix
