"""How the report, the command line, model files and `Influence` learn what a model is.

A model takes part by methods with reserved names, as with scikit-learn's tags, so that users see
no attributes that are not meant for them.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeVar, runtime_checkable

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tailsvm._additive.kernel import Additive
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.response import WeightKind
from tailsvm._runtime.arrays import Array
from tailsvm.losses import LogisticMargin

ModelKind = Literal["regression", "quantiles", "classification", "mean", "tail", "distribution"]


@dataclass(frozen=True, eq=False)
class Description:
    """`estimator` is the one that holds the curves, `fitted`: the model itself, or one inside it.

    `tuned` names the parameters that a search chose, and is None without a search. If
    `weight_kind` is "sampling", the curves were fitted to weights scaled to a mean of 1.
    """

    kind: ModelKind
    estimator: Any
    fitted: FittedModel
    tuned: tuple[str, ...] | None = None
    weight_kind: WeightKind = "repeats"

    @property
    def is_tuned(self) -> bool:
        return self.tuned is not None

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.fitted.units.encoder.columns

    @property
    def levels(self) -> Array:
        """The levels of the quantile curves; empty if there are none."""
        return self.fitted.levels

    @property
    def classes(self) -> Array | None:
        return self.fitted.classes

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.fitted.objectives[0].loss, LogisticMargin)


@runtime_checkable
class Model(Protocol):
    """Any model that holds fitted curves."""

    def __tailsvm_describe__(self) -> Description:
        """Raises `NotFittedError` before `fit`."""


class Estimator(Model, Protocol):
    """A model that is one `Spec`, and after `fit` one `FittedModel`."""

    def __tailsvm_spec__(self) -> Spec:
        """The parameters as they are now, checked."""

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        """Keep a fit, and set the public attributes from it."""


AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)


def describe(model: Any) -> Description:
    """scikit-learn's own searches are known by their `best_estimator_`."""
    if isinstance(model, BaseEstimator) and not isinstance(model, Model):
        check_is_fitted(model)
        if "best_estimator_" in vars(model):
            return replace(describe(model.best_estimator_), tuned=tuple(model.best_params_))
    if isinstance(model, type) or not isinstance(model, Model):
        raise TypeError(
            "model must be a fitted RobustSVR, KernelQuantileRegressor, RobustSVC or other model "
            f"of tailsvm's, or a search over one; got {type(model).__name__}."
        )
    return model.__tailsvm_describe__()


def spec_of(estimator: Estimator) -> Spec:
    return estimator.__tailsvm_spec__()


def frozen_params(model: Description) -> dict[str, Any]:
    """The parameters with which `model.estimator` fits other rows without choosing anything."""
    fitted, kernel = model.fitted, model.fitted.kernel
    params = {"lam": fitted.per_function([each.lam for each in fitted.objectives]), "C": None}
    if fitted.width is not None:
        params |= {"width": fitted.width, "gamma": None}
    if fitted.epsilon is not None:
        params["epsilon"] = fitted.epsilon
    if isinstance(kernel, Additive):
        params["kernel"] = Additive(kernel.terms, kernel.weights)
    return {name: value for name, value in params.items() if name in model.estimator.get_params()}


def with_fit(estimator: AnyEstimator, fitted: FittedModel) -> AnyEstimator:
    """A copy of the estimator that predicts by this fit."""
    other = copy.copy(estimator)
    other.__tailsvm_adopt__(fitted)
    return other
