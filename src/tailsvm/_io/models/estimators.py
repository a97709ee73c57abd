"""The records of fitted estimators and searches: what each keeps, and how it is put together."""

import dataclasses
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import Additive
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.classification import RobustSVC
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.protocol import describe, spec_of, with_fit
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.regression import RobustSVR
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.parts import is_kernel
from tailsvm._io.models.values import (
    Check,
    Record,
    anything,
    floats,
    is_a,
    is_count,
    is_finite,
    is_flag,
    is_matrix,
    is_number,
    is_positive,
    is_text,
    list_of,
    optional,
)
from tailsvm._preparation.binding import indicator_starts, on_codes, on_indicators
from tailsvm._preparation.encoder import Column, are_names
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._preparation.units import Units
from tailsvm._preparation.wide import SparseColumns, encoder_of, takes_sparse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import SparseRows
from tailsvm._selection.search import SVMSearchCV
from tailsvm._solvers.problem import Expansion, Objective
from tailsvm.kernels import Kernel
from tailsvm.kernels._codes import expand
from tailsvm.kernels._standard import Lookup
from tailsvm.losses import Loss

# The fields that a `FittedModel` and its record share.
_AS_THEY_ARE = (
    "width",
    "support",
    "gap",
    "n_iter",
    "total_weight",
    "fingerprint",
    "n_centers",
    "jitter",
    "zero_ranges",
)


@dataclass(frozen=True, eq=False)
class _Function:
    """A function, with the objective that it minimises.

    Without `centres`, `coef` holds its coordinates in an additive kernel's features.
    """

    kernel: Kernel
    centres: Array | None
    coef: Array
    intercept: float
    norm: float
    loss: Loss
    lam: float
    has_intercept: bool
    spread: float


@dataclass(frozen=True, eq=False)
class _Fit:
    """What the three estimators have in common after `fit`."""

    columns: list[Column] | SparseColumns
    has_names: bool
    feature_scaling: FeatureScaling | None
    target_scaling: TargetScaling
    functions: list[_Function]
    width: Any
    support: Array | None
    gap: float
    converged: bool
    n_iter: int
    total_weight: float
    fingerprint: str
    has_codes: bool  # Format 1 has an indicator for each category instead.
    n_centers: int | None
    jitter: float
    zero_ranges: Array | None
    shares: Array | None


def _fit_of(fitted: FittedModel) -> _Fit:
    units, columns = fitted.units, fitted.units.encoder.columns
    functions = [
        _Function(
            *(
                f.kernel,
                f.centers if isinstance(f, Expansion) else None,
                f.coef,
                f.intercept,
                f.norm,
            ),
            *(goal.loss, goal.lam, goal.has_intercept, goal.spread),
        )
        for f, goal in zip(fitted.functions, fitted.objectives, strict=True)
    ]
    return _Fit(
        columns=columns if isinstance(columns, SparseColumns) else list(columns),
        has_names=are_names(units.encoder.names),
        feature_scaling=units.features,
        target_scaling=units.target,
        functions=functions,
        converged=fitted.is_converged,
        has_codes=True,
        shares=units.shares,
        **{name: vars(fitted)[name] for name in _AS_THEY_ARE},
    )


def _fitted_of(fit: _Fit, kind: Any, **own: Any) -> FittedModel:
    if isinstance(fit.columns, SparseColumns):  # Before anything is made for so many columns.
        scaling = fit.feature_scaling
        if not (fit.has_codes and scaling and len(scaling.scale) == len(fit.columns)):
            raise Damaged("its scaling does not match its columns")
    fit = fit if fit.has_codes else _with_codes(fit)
    fitted = FittedModel(
        kind,
        Units(encoder_of(fit.columns), fit.feature_scaling, fit.target_scaling, fit.shares),
        tuple(map(_function_of, fit.functions)),
        tuple(Objective(f.loss, f.lam, f.has_intercept, f.spread) for f in fit.functions),
        is_converged=fit.converged,
        **{name: vars(fit)[name] for name in _AS_THEY_ARE},
        **own,
    )
    _check_shapes(fitted)
    return fitted


def _function_of(f: _Function) -> Expansion | AdditiveFunction:
    if f.centres is not None:
        return Expansion(f.kernel, f.centres, f.coef, f.intercept, f.norm)
    if not isinstance(f.kernel, Additive) or len(f.coef) != sum(g.rank for g in f.kernel.grids):
        raise Damaged("its coefficients do not match its kernel")
    return AdditiveFunction(f.kernel, f.coef, f.intercept)


def _with_codes(fit: _Fit) -> _Fit:
    """A fit of format 1, with each category's indicators read back as its code."""
    scaling, levels = fit.feature_scaling, [column.n_levels for column in fit.columns]
    if scaling is None:
        return fit
    starts, functions = indicator_starts(levels), []
    if len(scaling.scale) != starts[-1]:
        raise Damaged("its scaling does not match its columns")
    for f in fit.functions:
        if f.centres is None:
            raise Damaged("its centres are missing")
        parts = zip(np.split(f.centres, starts[1:-1], axis=1), levels, strict=True)
        centres = np.column_stack([x.argmax(axis=1) if count else x[:, 0] for x, count in parts])
        if not np.array_equal(expand(centres, levels), f.centres):
            raise Damaged("its centres do not match its columns and coefficients")
        functions.append(replace(f, kernel=on_codes(f.kernel, levels), centres=centres * 1.0))
    scaling = FeatureScaling(*(values[starts[:-1]] for values in _arrays(scaling)))
    centres = np.vstack([f.centres for f in functions if f.centres is not None])
    if len(centres) and np.all(scaling.scale == 1):  # No median was kept; the centres' stands in.
        scaling = replace(scaling, fill=np.median(centres, axis=0))
    return replace(fit, feature_scaling=scaling, functions=functions)


def _arrays(scaling: FeatureScaling) -> list[Array]:
    return [getattr(scaling, field.name) for field in dataclasses.fields(scaling)]


def _check_shapes(fitted: FittedModel) -> None:
    """The compiled loops trust their arrays' lengths."""
    units, count = fitted.units, len(fitted.positives) or len(fitted.levels) or 1
    scaling, levels = units.features, np.array(units.levels)
    if len(fitted.functions) != count:
        raise Damaged(f"it has {len(fitted.functions)} functions instead of {count}")
    if fitted.zero_ranges is not None and fitted.zero_ranges.shape != (2, count):
        raise Damaged("its ranges of zero do not match its functions")
    if units.shares is not None and len(units.shares) != levels.sum():
        raise Damaged("its shares do not match its categories")
    if scaling and any(len(each) != len(units.encoder.columns) for each in _arrays(scaling)):
        raise Damaged("its scaling does not match its columns")
    for f in fitted.functions:
        if isinstance(f, Expansion):
            _check_centres(f, levels)
        if units.is_sparse and not takes_sparse_rows(f.kernel):
            raise Damaged("its kernel does not match its sparse columns")
        if (scaling is None) != isinstance(f.kernel, Lookup | Additive):
            raise Damaged("its scaling does not match its kernel")
        if scaling and on_codes(on_indicators(f.kernel, units.levels), units.levels) != f.kernel:
            raise Damaged("its kernel does not match its categories")
        if not isinstance(f.kernel, Lookup):
            f.kernel(np.zeros((1, len(levels))))  # Raises if its widths or columns do not match.


def _check_centres(f: Expansion, levels: Array) -> None:
    centres, is_precomputed = f.centers, isinstance(f.kernel, Lookup)
    if centres.shape != (len(f.coef), 1 if is_precomputed else len(levels)):
        raise Damaged("its centres do not match its columns and coefficients")
    if isinstance(centres, SparseRows):
        is_valid = np.array(takes_sparse_rows(f.kernel))
    elif is_precomputed:
        is_valid = (centres >= 0) & (centres < len(levels))
    else:
        is_number = ~np.isinf(centres) if isinstance(f.kernel, Additive) else np.isfinite(centres)
        is_valid = np.where(levels > 0, (centres >= -1) & (centres < levels), is_number)
    if not is_valid.all():
        raise Damaged("its centres are not rows that its columns could hold")


def _split_machine(own: str, model: Any) -> dict[str, Any]:
    fitted = describe(model).fitted if is_fitted_machine(model) else None
    parts = {"fit": _fit_of(fitted), own: vars(fitted)[own]} if fitted else {"fit": None, own: None}
    return {"settings": model.get_params(deep=False), **parts}


def _join_machine(kind: type, settings: Any, fit: _Fit | None, **own: Any) -> Any:
    model = kind(**settings)
    return model if fit is None else with_fit(model, _fitted_of(fit, spec_of(model).kind, **own))


def machine(name: str, kind: type, own: str, check: Check) -> Record:
    """`own` names the one field of the `FittedModel` that only this estimator has."""
    fields = {"settings": is_a(dict), "fit": optional(is_a(_Fit)), own: optional(check)}
    return Record(name, kind, fields, partial(_split_machine, own), partial(_join_machine, kind))


def with_attributes(
    name: str,
    kind: type[BaseEstimator],
    is_estimator: Check,
    fitted: dict[str, Check],
    lenient: tuple[str, ...] = (),
) -> Record:
    """A model around an `estimator`, whose fit is all in public attributes. The fields are their
    names without "_"."""

    def split(model: Any) -> dict[str, Any]:
        attributes = {field: getattr(model, f"{field}_", None) for field in fitted}
        return {"settings": model.get_params(deep=False), **attributes}

    def join(settings: dict[str, Any], **attributes: Any) -> Any:
        model = kind(**settings)
        if not is_estimator(model.estimator):
            raise Damaged(f"the estimator of a {name} is missing or wrong")
        if any(value is not None for value in attributes.values()):
            for field, value in attributes.items():
                if not fitted[field](value):
                    raise Damaged(f"the field {field!r} of a {name} is missing or wrong")
                setattr(model, f"{field}_", value)
        return model

    fields = {"settings": is_a(dict)} | dict.fromkeys(fitted, anything)
    return Record(name, kind, fields, split, join, lenient)


def is_fitted_machine(model: Any) -> bool:
    try:
        return isinstance(model, KernelMachine) and describe(model).estimator is model
    except NotFittedError:
        return False


def _is_levels(value: Any) -> bool:
    return is_finite(value) or floats(1)(value)


def _is_classes(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 1


RECORDS = (
    Record(
        "function",
        _Function,
        {
            "kernel": is_kernel,
            "centres": optional(lambda value: is_matrix(value) or isinstance(value, SparseRows)),
            "coef": floats(1),
            "intercept": is_finite,
            "norm": is_number,
            "loss": is_a(Loss),
            "lam": is_positive,
            "has_intercept": is_flag,
            "spread": is_positive,
        },
    ),
    Record(
        "fit",
        _Fit,
        {
            "columns": lambda value: (
                isinstance(value, SparseColumns) or list_of(is_a(Column), least=1)(value)
            ),
            "has_names": is_flag,
            "feature_scaling": optional(is_a(FeatureScaling)),
            "target_scaling": is_a(TargetScaling),
            "functions": list_of(is_a(_Function), least=1),
            "width": optional(_is_levels),
            "support": optional(is_a(np.ndarray)),
            "gap": is_number,
            "converged": is_flag,
            "n_iter": is_count,
            "total_weight": is_positive,
            "fingerprint": is_text,
            "has_codes": is_flag,
            "n_centers": optional(is_count),
            "jitter": is_number,
            "zero_ranges": optional(floats(2, allow_infinite=True)),
            "shares": optional(floats(1)),
        },
        added={
            "has_codes": False,
            "n_centers": None,
            "jitter": 0.0,
            "zero_ranges": None,
            "shares": None,
        },
    ),
    machine("RobustSVR", RobustSVR, "epsilon", is_finite),
    machine("KernelQuantileRegressor", KernelQuantileRegressor, "quantile", _is_levels),
    machine("RobustSVC", RobustSVC, "classes", _is_classes),
    with_attributes(
        "SVMSearchCV",
        SVMSearchCV,
        is_a(KernelMachine),
        {
            "best_estimator": is_fitted_machine,
            "best_params": is_a(dict),
            "best_score": is_number,
            "best_index": is_count,
            "cv_results": is_a(dict),
            "n_splits": is_count,
        },
        lenient=("settings", "cv_results"),
    ),
)
