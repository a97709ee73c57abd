"""The records of a tariff: what `KernelTweedieRegressor` keeps beside its function."""

from typing import Any

import numpy as np

from tailsvm._additive.kernel import Additive
from tailsvm._additive.posterior import Posterior
from tailsvm._estimators.tariff.effects import AdditiveEffects, KernelEffects
from tailsvm._estimators.tariff.policies import Excess, Rates
from tailsvm._estimators.tariff.tables import OneWay, Tariff
from tailsvm._estimators.tweedie import KernelTweedieRegressor
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.estimators import machine
from tailsvm._io.models.values import (
    Record,
    floats,
    is_a,
    is_finite,
    is_matrix,
    is_positive,
    list_of,
    optional,
)
from tailsvm._runtime.arrays import Array


def _one_way(**columns: Array) -> OneWay:
    if len({each.shape for each in columns.values()}) > 1 or not columns["exposure"].sum() > 0:
        raise Damaged("a table of relativities has columns that do not match")
    return OneWay(**columns)


def _additive(
    kernel: Additive, chosen: Array, dense: Array, variances: Array, **sizes: Any
) -> AdditiveEffects:
    count = 1 + sum(grid.rank for grid in kernel.grids)
    is_rising = np.all(np.diff(chosen, prepend=-1, append=count) > 0)
    if not is_rising or len(variances) != count or dense.shape != (len(chosen), len(chosen)):
        raise Damaged("its covariance does not match its kernel")
    return AdditiveEffects(kernel, Posterior(chosen, dense, variances), **sizes)


def _kernel(**fields: Any) -> KernelEffects:
    """The compiled loops trust that the triangle has a row for each pivot."""
    effects = KernelEffects(**fields)
    rank = len(effects.pivots)
    if (effects.triangle.shape, effects.covariance.shape) != ((rank, rank), (rank + 1, rank + 1)):
        raise Damaged("its covariance does not match its pivots")
    return effects


RECORDS = (
    machine("KernelTweedieRegressor", KernelTweedieRegressor, "tariff", is_a(Tariff)),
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
            "excess": optional(is_a(Excess)),
        },
    ),
    Record(
        "one_way",
        OneWay,
        {
            "values": lambda v: isinstance(v, np.ndarray) and v.dtype == float and v.ndim == 1,
            **dict.fromkeys(("exposure", "observed", "expected"), floats(1)),
        },
        join=_one_way,
    ),
    Record(
        "additive_effects",
        AdditiveEffects,
        {
            "kernel": is_a(Additive),
            "chosen": lambda v: isinstance(v, np.ndarray) and v.dtype.kind == "i" and v.ndim == 1,
            "dense": floats(2),
            "variances": floats(1),
            "joint": is_a(dict),
            "joint_variance": is_finite,
        },
        lambda effects: vars(effects.covariance) | {"kernel": effects.kernel},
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
        },
    ),
)
