"""The records of a distribution of format 2, which is read as a model with one kind of claim."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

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
from tailsvm.tails import GPDFit
from tailsvm.tails._body import Body
from tailsvm.tails._curve import AdditiveCurve, Chance
from tailsvm.tails._format_2 import CURVE_ERRORS, ResidualQuantiles, Splice, Tail, TailTrend
from tailsvm.tails._model import Component, DistributionModel, Maximum
from tailsvm.tails._summary import DistributionFit
from tailsvm.tails._suspects import Suspects

_VECTOR = floats(1)


def _with_stated_errors(curve: AdditiveCurve) -> AdditiveCurve:
    errors, factor = curve.posterior, CURVE_ERRORS**2
    if errors is not None:
        errors = replace(errors, dense=factor * errors.dense, variances=factor * errors.variances)
    return replace(curve, posterior=errors)


def _join_model(columns: Any, origin: float, body: Any, atom: Any, splice: Splice) -> Any:
    if body is not None:
        first, *others = body.models
        curves = {name: _with_stated_errors(vars(first)[name]) for name in ("centre", "log_scale")}
        body = replace(body, models=(replace(first, **curves), *others))
    chances, kinds = (atom,) * (atom is not None), (Component(body, splice),)
    amounts = np.full(len(chances), float(origin))
    model = DistributionModel(Encoder(columns), origin, amounts, chances, kinds, Maximum(), None)
    return model.checked()


def _join_fit(model: Any, suspects: Suspects, clean_tail: Tail) -> DistributionFit:
    (kind,), none = model.components, Suspects.none()
    level = float(expit(kind.residuals.residuals.odds[-1]))
    shares = np.array([np.nan if each.curve else expit(-each.constant) for each in model.chances])

    def fit_of(tail: Tail) -> DistributionFit:
        own = replace(model, components=(Component(kind.body, replace(kind.residuals, tail=tail)),))
        return DistributionFit(own, tail.gpd, level, shares, None, None, False, none)

    clean = fit_of(clean_tail) if len(suspects.row) else None
    return replace(fit_of(kind.residuals.tail), suspects=suspects, clean=clean)


RECORDS = (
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
    # No object is written as one of these two.
    Record(
        "distribution",
        dict,
        {
            "columns": tuple_of(Column),
            "origin": is_finite,
            "body": optional(is_a(Body)),
            "atom": optional(is_a(Chance)),
            "splice": is_a(Splice),
        },
        join=_join_model,
    ),
    Record(
        "distribution_fit",
        dict,
        {
            "model": lambda model: (
                isinstance(model, DistributionModel)
                and isinstance(model.components[0].residuals, Splice)
            ),
            "suspects": is_a(Suspects),
            "clean_tail": is_a(Tail),
        },
        join=_join_fit,
    ),
)
