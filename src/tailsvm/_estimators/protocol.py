"""How the report, the command line, model files and `Influence` learn what a model can do.

Its abilities are its public methods, as in scikit-learn. What users are not meant to see, it gives
by methods with reserved names.
"""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tailsvm._additive.kernel import Additive
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.response import WeightKind
from tailsvm._rating.table import RatingTable
from tailsvm._runtime.arrays import Array

Method = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Description:
    """What `model` can do. An ability is the function that does it, or None if the model lacks it.

    `model` is the one described, or the winner of a search. If it rests on a kernel fit, that is
    `curves`, and `estimator` holds it: the model itself, or one inside it.

    `tuned` names the parameters that a search chose, and is None without a search. If
    `weight_kind` is "sampling", the curves were fitted to weights scaled to a mean of 1.
    """

    model: Any
    columns: tuple[Column, ...] = ()
    estimator: Any = None
    curves: FittedModel | None = None
    tuned: tuple[str, ...] | None = None
    weight_kind: WeightKind = "repeats"

    @classmethod
    def of_fit(cls, estimator: Any, fitted: FittedModel) -> Self:
        """The description of an estimator that is one kernel fit."""
        return cls(estimator, fitted.units.encoder.columns, estimator, fitted)

    @property
    def mean(self) -> Method | None:
        """`(X, exposure=None)`: expected counts or amounts, which add up. Tariffs take `offset`."""
        takes_exposure = "exposure" in inspect.signature(self.model.predict).parameters
        return self.model.predict if takes_exposure and self.classes is None else None

    @property
    def mean_interval(self) -> Method | None:
        """`(X, confidence, exposure=None, offset=None)`: the two ends."""
        return self._method("predict_interval")

    @property
    def distribution(self) -> Method | None:
        """`(X, maximum=None)`: a `Distribution`. X is None if there are no `columns`."""
        return self._method("predict_distribution")

    @property
    def quantiles(self) -> Method | None:
        """`(X, levels)`: a column for each. Without `shortfall`, only its own `levels` will do."""
        if distribution := self.distribution:
            return lambda X, levels: distribution(X).quantile(levels)
        return self._method("predict_quantiles") or (self._own_curves if len(self.levels) else None)

    def _own_curves(self, X: Any, levels: Any) -> Array:
        columns = list(map(self.levels.tolist().index, levels))
        return self.model.predict(X).reshape(-1, len(self.levels))[:, columns]

    @property
    def shortfall(self) -> Method | None:
        """`(X, levels)`: the expected shortfall, of a model that has a tail."""
        if distribution := self.distribution:
            return lambda X, levels: distribution(X).expected_shortfall(levels)
        return self._method("expected_shortfall")

    @property
    def classes(self) -> Array | None:
        if isinstance(self.model, RatingTable) and self.model.link == "logit":
            return np.array(self.model.classes or (0, 1))
        return getattr(self.model, "classes_", None)

    @property
    def probabilities(self) -> Method | None:
        """`(X)`: a column for each of the `classes`."""
        if isinstance(self.model, RatingTable) and self.model.link == "logit":
            return self._no_and_yes
        return self._method("predict_proba")

    def _no_and_yes(self, X: Any, **options: Any) -> Array:
        chances = self.model.predict(X, **options)
        return np.column_stack([1 - chances, chances])

    @property
    def relativities(self) -> Method | None:
        """`(column, at=None)`. Such a model also has `contributions` and `importances_`."""
        return self._method("relativities") if self.curves else None

    @property
    def rating_table(self) -> Method | None:
        """`(tolerance=..., at=None)`: a `RatingTable`."""
        return self._method("rating_table")

    @property
    def explain(self) -> Method | None:
        """`(X)`: the base and each factor, by name."""
        return self._method("explain") or self._method("contributions")

    @property
    def can_refit(self) -> bool:
        """Whether its training rows can be had in memory, and it can be fitted to some of them."""
        return bool(self._method("fit")) and not (self.curves and self.curves.is_distributed)

    def _method(self, name: str) -> Method | None:
        return getattr(self.model, name, None)

    @property
    def task(self) -> str:
        """A word for titles and for JSON. To decide anything, ask for an ability."""
        abilities = {
            "classification": self.classes is not None,
            "mean": self.mean,
            "distribution": self.distribution,
            "tail": self.shortfall,
            "quantiles": self.quantiles,
        }
        return next((word for word, ability in abilities.items() if ability), "regression")

    @property
    def fitted(self) -> FittedModel:
        """The `curves`, for callers that need a kernel fit."""
        if self.curves is None:
            raise InputError(f"This {type(self.model).__name__} has no curves in X to work on.")
        return self.curves

    @property
    def is_tuned(self) -> bool:
        return self.tuned is not None

    @property
    def levels(self) -> Array:
        """The levels of the quantile curves; empty if there are none."""
        return self.curves.levels if self.curves else np.empty(0)


@runtime_checkable
class Model(Protocol):
    """Any model of the library's."""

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
    """What a model can do. A scikit-learn search is described by its `best_estimator_`."""
    if isinstance(model, RatingTable):  # Its package lies below this one.
        return Description(model, model.columns)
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
