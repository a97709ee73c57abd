"""The records of fitted estimators and searches: what each keeps, and how it is put together."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.classification import RobustSVC
from tailsvm._estimators.fitting import Fitted
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.regression import RobustSVR
from tailsvm._estimators.settings import check_shared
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
    is_number,
    is_positive,
    is_text,
    list_of,
    optional,
)
from tailsvm._preparation.columns import Column, Encoder
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._selection.search import SVMSearchCV
from tailsvm._solvers.problem import Expansion, Objective
from tailsvm.kernels import Kernel
from tailsvm.kernels._standard import Lookup
from tailsvm.losses import Loss


@dataclass(frozen=True, eq=False)
class _Function:
    """A kernel expansion, with the objective that it minimises."""

    kernel: Kernel
    centres: Array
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

    columns: list[Column]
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


def _fit_of(model: Any) -> _Fit | None:
    if not hasattr(model, "_fitted"):
        return None
    fitted, units = model._fitted, model._fitted.units
    functions = [
        _Function(
            *(f.kernel, f.centers, f.coef, f.intercept, f.norm),
            *(goal.loss, goal.lam, goal.has_intercept, goal.spread),
        )
        for f, goal in zip(model.functions_, fitted.objectives, strict=True)
    ]
    return _Fit(
        columns=list(units.encoder.columns),
        has_names=hasattr(model, "feature_names_in_"),
        feature_scaling=units.features,
        target_scaling=units.target,
        functions=functions,
        width=model.width_,
        support=fitted.support,
        gap=model.duality_gap_,
        converged=model.converged_,
        n_iter=model.n_iter_,
        total_weight=fitted.total_weight,
        fingerprint=fitted.fingerprint,
    )


def _restore(model: Any, fit: _Fit, n_functions: int) -> None:
    encoder, functions = Encoder(tuple(fit.columns)), fit.functions
    if len(functions) != n_functions:
        raise Damaged(f"it has {len(functions)} functions instead of {n_functions}")
    _check_shapes(fit, len(encoder.owners))
    model._fitted = Fitted(
        units=Units(encoder, fit.feature_scaling, fit.target_scaling),
        objectives=tuple(Objective(f.loss, f.lam, f.has_intercept, f.spread) for f in functions),
        positives=model._positives(),
        fingerprint=fit.fingerprint,
        total_weight=fit.total_weight,
        multipliers=(),
        support=fit.support,
    )
    model.functions_ = [
        Expansion(f.kernel, f.centres, f.coef, f.intercept, f.norm) for f in functions
    ]
    model.n_features_in_ = len(fit.columns)
    if fit.has_names:
        model.feature_names_in_ = np.array([column.name for column in fit.columns], object)
    model.lam_, model.width_ = model._per_function([f.lam for f in functions]), fit.width
    model.duality_gap_, model.converged_, model.n_iter_ = fit.gap, fit.converged, fit.n_iter


def _check_shapes(fit: _Fit, n_encoded: int) -> None:
    """The compiled loops trust their arrays' lengths."""
    scaling = fit.feature_scaling
    sizes = [] if scaling is None else [scaling.anchor, scaling.bend, scaling.centre, scaling.scale]
    if any(len(each) != n_encoded for each in sizes):
        raise Damaged("its scaling does not match its columns")
    for f in fit.functions:
        if f.centres.shape != (len(f.coef), 1 if scaling is None else n_encoded):
            raise Damaged("its centres do not match its columns and coefficients")
        if scaling is not None:
            f.kernel(np.zeros((1, n_encoded)))  # Raises if its widths or columns do not match.
        elif not isinstance(f.kernel, Lookup) or np.any((f.centres < 0) | (f.centres >= n_encoded)):
            raise Damaged("its centres are not rows of the precomputed kernel")


def _finish_regressor(model: Any, fit: _Fit, epsilon: float | None) -> None:
    model.epsilon_ = epsilon
    _restore(model, fit, 1)


def _finish_quantiles(model: Any, fit: _Fit, quantile: Any) -> None:
    model.quantile_ = quantile
    _restore(model, fit, np.size(quantile))


def _finish_classifier(model: Any, fit: _Fit, classes: Array) -> None:
    model.classes_ = classes
    _restore(model, fit, len(model._positives()))
    model.margin_ = model._per_function([1 / f.norm if f.norm else math.inf for f in fit.functions])


def _split_machine(own: str, model: Any) -> dict[str, Any]:
    settings = model.get_params(deep=False)
    return {"settings": settings, "fit": _fit_of(model), own: getattr(model, f"{own}_", None)}


def _join_machine(kind: type, finish: Any, settings: Any, fit: _Fit | None, **own: Any) -> Any:
    model = kind(**settings)
    if fit is not None:
        check_shared(model)
        finish(model, fit, **own)
    return model


def _machine(name: str, kind: type, own: str, check: Check, finish: Any) -> Record:
    """`own` names the one fitted attribute that this estimator adds to the common ones."""
    fields = {"settings": is_a(dict), "fit": optional(is_a(_Fit)), own: optional(check)}
    split, join = partial(_split_machine, own), partial(_join_machine, kind, finish)
    return Record(name, kind, fields, split, join)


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
    return isinstance(model, KernelMachine) and hasattr(model, "_fitted")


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
            "centres": floats(2),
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
            "columns": list_of(is_a(Column), least=1),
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
        },
    ),
    _machine("RobustSVR", RobustSVR, "epsilon", is_finite, _finish_regressor),
    _machine(
        "KernelQuantileRegressor",
        KernelQuantileRegressor,
        "quantile",
        _is_levels,
        _finish_quantiles,
    ),
    _machine("RobustSVC", RobustSVC, "classes", _is_classes, _finish_classifier),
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
