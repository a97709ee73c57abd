"""The records of a tariff or a scorecard: what it keeps beside its function."""

import datetime
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import Additive
from tailsvm._additive.posterior import Posterior
from tailsvm._estimators.logistic import KernelLogisticRegression
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.factors import RatingFactor, Role
from tailsvm._estimators.tariff.kernel_effects import KernelEffects
from tailsvm._estimators.tariff.large_claims import Excess, LargeClaims
from tailsvm._estimators.tariff.rates import Credibility, Rates
from tailsvm._estimators.tariff.tables import Experience, OneWay, Tariff
from tailsvm._estimators.tweedie import KernelTweedieRegressor
from tailsvm._io.models.additive import COVARIANCE, posterior_of
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.estimators import machine
from tailsvm._io.models.values import (
    Record,
    anything,
    floats,
    is_a,
    is_finite,
    is_flag,
    is_matrix,
    is_positive,
    list_of,
    optional,
    tuple_of,
)
from tailsvm._runtime.arrays import Array


def _is_vector(value: Any) -> bool:
    """Of floats, which may be NaN."""
    return isinstance(value, np.ndarray) and value.dtype == float and value.ndim == 1


def _one_way(**columns: Array) -> OneWay:
    if len({each.shape for each in columns.values()}) > 1 or not columns["exposure"].sum() > 0:
        raise Damaged("a table of relativities has columns that do not match")
    return OneWay(**columns)


def _additive(joint: Any, joint_variance: float, **posterior: Any) -> AdditiveEffects:
    return AdditiveEffects(posterior_of(**posterior), joint, joint_variance)


def _experience(ids: Array, factors: Array) -> Experience:
    if len(ids) != len(factors):
        raise Damaged("its policyholders do not match their factors")
    return Experience(ids, factors)


def _with_dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_with_dates_as_text(key): each for key, each in value.items()}
    if isinstance(value, list | tuple | set | np.ndarray):
        return [*map(_with_dates_as_text, value)]
    return str(np.datetime64(value)) if isinstance(value, datetime.date | np.datetime64) else value


def _kernel(**fields: Any) -> KernelEffects:
    """The compiled loops trust that the triangle has a row for each pivot."""
    effects = KernelEffects(**fields)
    rank = len(effects.pivots)
    if (effects.triangle.shape, effects.covariance.shape) != ((rank, rank), (rank + 1, rank + 1)):
        raise Damaged("its covariance does not match its pivots")
    return effects


def _with_classes(record: Record) -> Record:
    def split(model: Any) -> dict[str, Any]:
        assert record.split is not None
        return {**record.split(model), "classes": vars(model).get("classes_")}

    are_two = optional(lambda classes: isinstance(classes, np.ndarray) and classes.shape == (2,))
    return replace(record, fields={**record.fields, "classes": are_two}, split=split)


RECORDS = (
    machine("KernelTweedieRegressor", KernelTweedieRegressor, "tariff", is_a(Tariff)),
    _with_classes(
        machine("KernelLogisticRegression", KernelLogisticRegression, "tariff", is_a(Tariff))
    ),
    Record(
        "RatingFactor",
        RatingFactor,
        dict.fromkeys(("monotone", "bands", "fixed", "base", "control"), anything),
        lambda factor: {name: _with_dates_as_text(value) for name, value in vars(factor).items()},
    ),
    Record(
        "role",
        Role,
        {"direction": (-1, 0, 1).__contains__, "base": optional(is_finite)}
        | dict.fromkeys(("is_banded", "is_control", "is_listed"), is_flag)
        | {"decimals": optional(range(7).__contains__)},
    ),
    Record("experience", Experience, {"ids": floats(1), "factors": floats(1)}, join=_experience),
    Record(
        "credibility",
        Credibility,
        {
            "pilot": is_a(AdditiveFunction),
            "ratio": is_positive,
            "key": tuple_of(int),
            "power": optional(is_finite),
        },
    ),
    Record(
        "large_claims",
        LargeClaims,
        dict.fromkeys(("log_threshold", "log_ratio"), is_a(AdditiveFunction))
        | {"posterior": is_a(Posterior), "is_by_cell": is_flag, "is_per_exposure": is_flag}
        | dict.fromkeys(("scale", "threshold", "share", "weight"), is_finite),
    ),
    Record(
        "excess",
        Excess,
        {
            "threshold": is_positive,
            "weight": is_finite,
            "rate": is_positive,
            "is_by_cell": is_a(bool),
        },
    ),
    Record(
        "rates",
        Rates,
        {
            "cap": optional(is_positive),
            "amount": is_positive,
            "exposure": is_positive,
            "excess": optional(is_a(Excess, LargeClaims)),
            "credibility": optional(is_a(Credibility)),
        },
        added={"credibility": None},
    ),
    Record(
        "one_way",
        OneWay,
        {
            "values": _is_vector,
            "exposure": floats(1),
            "observed": _is_vector,
            "expected": floats(1),
        },
        join=_one_way,
    ),
    Record(
        "additive_effects",
        AdditiveEffects,
        {
            "kernel": is_a(Additive),
            **COVARIANCE,
            "joint": is_a(dict),
            "joint_variance": is_finite,
        },
        lambda effects: vars(effects.posterior),
        _additive,
    ),
    Record(
        "kernel_effects",
        KernelEffects,
        {
            "background": is_matrix,
            "pivots": is_matrix,
            "triangle": floats(2),
            "covariance": floats(2),
            "prior": is_positive,
        },
        join=_kernel,
    ),
    Record(
        "tariff",
        Tariff,
        {
            "rates": is_a(Rates),
            "balance": is_positive,
            "loading": is_positive,
            "loading_variance": is_finite,
            "dispersion": is_positive,
            "tables": list_of(is_a(OneWay), least=1),
            "effects": is_a(AdditiveEffects, KernelEffects),
            "roles": lambda roles: isinstance(roles, dict) and all(map(is_a(Role), roles.values())),
            "heterogeneity": is_finite,
            "experience": optional(is_a(Experience)),
            "cell_exposure": optional(floats(1)),
            "has_offset": is_flag,
            "has_exposure": is_flag,
        },
        added={
            "roles": {},
            "heterogeneity": 0.0,
            "experience": None,
            "cell_exposure": None,
            "has_offset": False,
            "has_exposure": False,
        },
    ),
)
