"""The records of `DistributionRegressor`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import Additive
from tailsvm._additive.posterior import Posterior
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.estimators import is_fitted_machine, with_attributes
from tailsvm._io.models.values import (
    Record,
    floats,
    is_a,
    is_count,
    is_finite,
    is_positive,
    optional,
    tuple_of,
)
from tailsvm._preparation.encoder import Column, Encoder
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.threads import Resources
from tailsvm.tails import DistributionRegressor, GPDFit
from tailsvm.tails._body import Body
from tailsvm.tails._location_scale import LEVELS, AdditiveCurve, LocationScale
from tailsvm.tails._model import Atom, DistributionModel
from tailsvm.tails._residuals import ResidualQuantiles
from tailsvm.tails._splice import Splice
from tailsvm.tails._suspects import Suspects
from tailsvm.tails._tail import Tail
from tailsvm.tails._training import DistributionFit
from tailsvm.tails._trend import TailTrend

_VECTOR = floats(1)


def _is_integers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "i"


def _split_curve(curve: AdditiveCurve) -> dict[str, Any]:
    function, errors = curve.function, curve.covariance
    matrices = dict.fromkeys(["chosen", "dense", "variances"]) if errors is None else vars(errors)
    return matrices | {
        "kernel": function.kernel,
        "coef": function.coef,
        "intercept": function.intercept,
    }


def _join_curve(
    kernel: Additive, coef: Any, intercept: float, absorbed: Any, **errors: Any
) -> AdditiveCurve:
    if len(coef) != sum(grid.rank for grid in kernel.grids):
        raise Damaged("a curve does not match its kernel")
    covariance = None if errors["dense"] is None else Posterior(**errors, kernel=kernel)
    return AdditiveCurve(AdditiveFunction(kernel, coef, intercept), covariance, absorbed)


def _join_model(columns: tuple[Column, ...], **parts: Any) -> DistributionModel:
    """Arrays that do not fit together fail here, on one row, and not at the first prediction."""
    model, row = DistributionModel(Encoder(columns), **parts), np.zeros((1, len(columns)))
    parameters = model.parameters(row, np.zeros((1, len(LEVELS))), Resources(1))
    model.splice.at(parameters).means()
    return model


RECORDS = (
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
            "absorbed": optional(_VECTOR),
        },
        _split_curve,
        _join_curve,
    ),
    Record(
        "location_scale",
        LocationScale,
        {
            "target": is_a(TargetScaling),
            "centre": is_a(AdditiveCurve),
            "log_scale": is_a(AdditiveCurve),
            "bounds": _VECTOR,
            "quantiles": _VECTOR,
        },
    ),
    Record("body", Body, {"models": tuple_of(LocationScale), "shares": floats(2)}),
    Record(
        "atom",
        Atom,
        {"curve": optional(is_a(AdditiveCurve)), "constant": is_finite, "error": is_finite},
    ),
    Record(
        "residual_quantiles",
        ResidualQuantiles,
        dict.fromkeys(["odds", "knots", "variances"], _VECTOR)
        | {"first": is_count, "rate": is_positive, "step": is_positive},
    ),
    Record(
        "tail_trend",
        TailTrend,
        {"index": is_count, "bounds": _VECTOR, "slopes": _VECTOR, "covariance": floats(2)},
    ),
    Record(
        "tail",
        Tail,
        {
            "gpd": is_a(GPDFit),
            "shape": is_finite,
            "scale": is_positive,
            "trend": optional(is_a(TailTrend)),
        },
    ),
    Record(
        "splice",
        Splice,
        {
            "target": is_a(TargetScaling),
            "residuals": is_a(ResidualQuantiles),
            "tail": is_a(Tail),
            "least": optional(is_positive),
        },
    ),
    Record(
        "distribution",
        DistributionModel,
        {
            "columns": tuple_of(Column),
            "origin": is_finite,
            "body": optional(is_a(Body)),
            "atom": optional(is_a(Atom)),
            "splice": is_a(Splice),
        },
        lambda model: {"columns": model.encoder.columns},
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
        "distribution_fit",
        DistributionFit,
        {"model": is_a(DistributionModel), "suspects": is_a(Suspects), "clean_tail": is_a(Tail)},
    ),
    with_attributes(
        "DistributionRegressor",
        DistributionRegressor,
        optional(is_a(BaseEstimator)),
        {"estimator": optional(is_fitted_machine), "model": is_a(DistributionFit)},
    ),
)
