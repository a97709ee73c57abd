"""The records of `DistributionRegressor`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import Additive
from tailsvm._additive.posterior import Posterior
from tailsvm._io.models import distribution_2
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.estimators import is_fitted_machine, with_attributes
from tailsvm._io.models.values import (
    Record,
    floats,
    is_a,
    is_count,
    is_finite,
    is_flag,
    is_number,
    is_positive,
    optional,
    tuple_of,
)
from tailsvm._preparation.encoder import Column, Encoder
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails import DistributionRegressor, GPDFit
from tailsvm.tails._body import Body
from tailsvm.tails._curve import AdditiveCurve, Chance
from tailsvm.tails._format_2 import Splice
from tailsvm.tails._history import ClaimHistory
from tailsvm.tails._location_scale import LocationScale
from tailsvm.tails._model import Component, DistributionModel, Maximum
from tailsvm.tails._residuals import Residuals
from tailsvm.tails._rows import RowParameters
from tailsvm.tails._summary import DistributionFit
from tailsvm.tails._suspects import Suspects

_VECTOR = floats(1)
_POSTERIOR = ("chosen", "dense", "variances")


def _is_integers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "i"


def _split_errors(errors: Posterior | None) -> dict[str, Any]:
    return {name: getattr(errors, name, None) for name in _POSTERIOR}


def _split_curve(curve: AdditiveCurve) -> dict[str, Any]:
    function, errors = curve.function, curve.posterior
    own = {name: getattr(function, name) for name in ("kernel", "coef", "intercept")}
    return own | _split_errors(errors) | {"error_kernel": errors and errors.kernel}


def _join_curve(
    kernel: Additive, coef: Any, intercept: float, absorbed: Any, error_kernel: Any, **errors: Any
) -> AdditiveCurve:
    if len(coef) != sum(grid.rank for grid in kernel.grids):
        raise Damaged("a curve does not match its kernel")
    own = kernel if error_kernel is None else error_kernel
    posterior = None if errors["dense"] is None else Posterior(**errors, kernel=own)
    return AdditiveCurve(AdditiveFunction(kernel, coef, intercept), posterior, absorbed)


def _split_residuals(residuals: Residuals) -> dict[str, Any]:
    typical = np.concatenate([*vars(residuals.typical).values()])
    return _split_errors(residuals.posterior) | {"typical": typical}


def _join_residuals(typical: Array, **fields: Any) -> Residuals:
    posterior = Posterior(*map(fields.pop, _POSTERIOR))
    return Residuals(typical=RowParameters(*typical[:, None]), posterior=posterior, **fields)


def _split_model(model: DistributionModel) -> dict[str, Any]:
    maximum = model.maximum
    return {"columns": model.encoder.columns, "maximum": maximum.common, "is_unit": maximum.is_unit}


def _join_model(columns: Any, maximum: Any, is_unit: bool, **parts: Any) -> DistributionModel:
    return DistributionModel(Encoder(columns), maximum=Maximum(maximum, is_unit), **parts).checked()


_REGRESSOR = with_attributes(
    "DistributionRegressor",
    DistributionRegressor,
    optional(is_a(BaseEstimator)),
    {
        "estimator": optional(is_fitted_machine),
        "model": is_a(DistributionFit),
        "history": optional(is_a(ClaimHistory)),
    },
)

RECORDS = (
    *distribution_2.RECORDS,
    Record(
        "additive_curve",
        AdditiveCurve,
        {
            "kernel": is_a(Additive),
            "coef": _VECTOR,
            "intercept": is_finite,
            "chosen": optional(_is_integers),
            "dense": optional(floats(2)),
            "variances": optional(_VECTOR),
            "error_kernel": optional(is_a(Additive)),
            "absorbed": optional(_VECTOR),
        },
        _split_curve,
        _join_curve,
        added={"error_kernel": None},
    ),
    Record(
        "location_scale",
        LocationScale,
        {
            "target": is_a(TargetScaling),
            "centre": is_a(AdditiveCurve),
            "log_scale": optional(is_a(AdditiveCurve)),
            "bounds": _VECTOR,
            "quantiles": _VECTOR,
            "reach": floats(1, allow_infinite=True),
        },
        added={"reach": np.array([-np.inf, np.inf])},
    ),
    Record(
        "body",
        Body,
        {
            "models": tuple_of(LocationScale),
            "shares": floats(2),
            "ranges": optional(floats(2, allow_infinite=True)),
            "stretch": optional(is_a(AdditiveCurve)),
            "stretch_bounds": optional(_VECTOR),
        },
        added=dict.fromkeys(["ranges", "stretch", "stretch_bounds"]),
    ),
    Record(
        "atom",
        Chance,
        {"curve": optional(is_a(AdditiveCurve)), "constant": is_finite, "error": is_finite}
        | {"follows": is_finite},
        added={"follows": 0.0},
    ),
    Record(
        "residuals",
        Residuals,
        dict.fromkeys(["typical", "odds", "knots", "variances"], _VECTOR)
        | {"target": is_a(TargetScaling), "first": is_count, "start": is_count}
        | {"chosen": _is_integers, "dense": floats(2)}
        | {"least": optional(is_positive), "least_shape": is_finite},
        _split_residuals,
        _join_residuals,
    ),
    Record(
        "claim_kind",
        Component,
        {"body": optional(is_a(Body)), "residuals": is_a(Residuals, Splice)},
    ),
    Record(
        "claim_sizes",
        DistributionModel,
        {
            "columns": tuple_of(Column),
            "origin": is_finite,
            "amounts": _VECTOR,
            "chances": tuple_of(Chance),
            "components": tuple_of(Component),
            "maximum": optional(is_number),
            "is_unit": is_flag,
            "largest": optional(is_finite),
        },
        _split_model,
        _join_model,
    ),
    Record(
        "suspects",
        Suspects,
        {
            "row": _is_integers,
            "value": _VECTOR,
            "probability": _VECTOR,
            "effect": floats(1, allow_infinite=True),
        },
    ),
    Record(
        "claim_fit",
        DistributionFit,
        {
            "model": is_a(DistributionModel),
            "gpd": is_a(GPDFit),
            "level": is_finite,
            "shares": is_a(np.ndarray),
            "total_share": optional(is_finite),
            "large": optional(tuple_of(float)),
            "was_cut": is_flag,
            "suspects": is_a(Suspects),
            "clean": optional(is_a(DistributionFit)),
        },
    ),
    Record(
        "claim_history",
        ClaimHistory,
        dict.fromkeys(["exposure", "amount", "weight"], _VECTOR)
        | {"first_year": is_count, "year": _is_integers},
    ),
    replace(_REGRESSOR, added={"history": None}),
)
