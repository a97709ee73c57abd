"""The arguments of a tariff's `fit`, read and checked."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailsvm._errors import AtRows, InputError
from tailsvm._estimators.problem import read
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.groups import read_groups
from tailsvm._preparation.response import Response, per_row
from tailsvm._runtime.arrays import Array

_EXTREME = 1e50  # A rate and its weight, and products of a few such, are then finite.
_LARGEST_OFFSET = 100.0  # Likewise.


class PolicyData(NamedTuple):
    """The arguments of `fit`, as the caller gave them."""

    X: Any
    y: Any
    sample_weight: Any
    exposure: Any
    offset: Any
    groups: Any = None


def power_of(spec: Spec) -> float | None:
    """The Tweedie power, or None for outcomes of yes or no."""
    return None if spec.kind == "classification" else spec.loss.power


def read_policies(
    spec: Spec,
    X: Any,
    y: Any,
    sample_weight: Any,
    exposure: Any,
    offset: Any,
    groups: Any = None,
) -> Dataset:
    """Checked training data. A row without exposure has no weight, and teaches no category."""
    data = read(spec, X, y, sample_weight, offset)
    response, power = with_groups(data.response, groups), power_of(spec)
    if power is None:
        check_two(data.classes)
        return replace(data, response=response)
    response = with_exposure(response, exposure, power)
    if not response.weights.any():
        raise InputError("Every exposure is zero; at least one must be positive.")
    if response.weights is not data.response.weights:
        data = read(spec, X, y, response.weights, offset)
    return replace(data, response=response)


def check_two(classes: Any) -> None:
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported, but y has {len(classes)} classes. "
            'For more, use RobustSVC(loss="logistic").'
        )


def with_groups(response: Response, groups: Any) -> Response:
    return (
        response if groups is None else replace(response, groups=read_groups(groups, len(response)))
    )


def with_exposure(response: Response, exposure: Any, power: float) -> Response:
    """Refuse what the family cannot produce, by its row."""
    y, weights, offset = response.y, response.weights, response.offset
    exposure = checked_exposure(exposure, len(y))
    is_idle, is_used = exposure == 0, weights > 0
    _refuse(y < 0, "y must not be negative", y, "Net refunds off their claims, or drop them")
    remedy = "Correct the exposure, or drop the row"
    _refuse(is_idle & is_used & (y > 0), "y must be 0 where the exposure is 0", y, remedy)
    if power == 2:
        remedy = "Use a power below 2, or keep only the rows with a claim"
        _refuse(is_used & ~is_idle & (y == 0), "y must be positive with power=2", y, remedy)
    for name, values in (("y", y), ("exposure", exposure)):
        is_extreme = (values > _EXTREME) | ((values > 0) & (values < 1 / _EXTREME))
        _refuse(is_extreme, f"{name} must be 0 or from 1e-50 to 1e50", values, "Check its unit")
    if offset is not None:
        remedy = "It is a logarithm: pass the log of a factor"
        _refuse(np.abs(offset) > _LARGEST_OFFSET, "offset must lie within ±100", offset, remedy)
    weights = weights * ~is_idle if is_idle.any() else weights
    return replace(response, weights=weights, exposure=exposure)


def refuse_exposure(model: Any, exposure: Any, offset: Any) -> None:
    """For a model that is no tariff."""
    if exposure is not None or offset is not None:
        kind = type(model).__name__
        raise InputError(f"exposure and offset are for KernelTweedieRegressor, not for {kind}.")


def checked_exposure(exposure: Any, n_rows: int) -> Array:
    if exposure is None:
        return np.ones(n_rows)
    values = per_row(exposure, "exposure", n_rows)
    _refuse(values < 0, "exposure must not be negative", values, "Correct it, or drop the row")
    return values


def _refuse(is_bad: Array, rule: str, values: Array, remedy: str) -> None:
    if is_bad.any():
        row, count = int(is_bad.argmax()), int(is_bad.sum())
        others = f", and {count - 1:,} more break the rule" * (count > 1)
        raise InputError(f"{rule}, but ", AtRows(row), f" has {values[row]:g}{others}. {remedy}.")
