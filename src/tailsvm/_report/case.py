"""A model together with its training table, whichever kind of model it is."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from sklearn.base import clone

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import training_problem
from tailsvm._estimators.protocol import describe, spec_of
from tailsvm._io.models import Origin
from tailsvm._io.tables import Table
from tailsvm._preparation.statistics import response_spread
from tailsvm._runtime.arrays import Array
from tailsvm.losses import HardMargin

_LARGEST = 1e150  # Its square can be summed over a hundred million rows.
Task = Literal["regression", "quantiles", "tail", "classification"]


def machine_of(model: Any) -> Any:
    """The estimator that holds the fitted functions, inside a search or a tail model."""
    return getattr(model, "best_estimator_", getattr(model, "estimator_", model))


def task_of(model: Any) -> Task:
    if hasattr(model, "gpd_"):
        return "tail"
    if hasattr(model, "classes_"):
        return "classification"
    return "quantiles" if hasattr(machine_of(model), "quantile_") else "regression"


def sample_weight(table: Table, weight_kind: str) -> Array | None:
    """Sampling weights get mean 1, so that their unit does not set the amount of smoothing."""
    if table.weights is None:
        return None
    weights = table.weights.to_numpy()
    if weight_kind == "repeats":
        return weights
    # An exact sum, so that the order of the rows cannot matter.
    return weights / (math.fsum(weights) / len(weights))


@dataclass(frozen=True, eq=False)
class Case:
    model: Any
    table: Table
    origin: Origin

    @property
    def machine(self) -> Any:
        return machine_of(self.model)

    @property
    def task(self) -> Task:
        return task_of(self.model)

    @property
    def target(self) -> str:
        return self.table.rules.target.name

    @property
    def X(self) -> pl.DataFrame:
        return self.table.X

    @cached_property
    def y(self) -> Array:
        return self.table.y.to_numpy()

    @cached_property
    def sample_weight(self) -> Array | None:
        """As `fit` was given them."""
        return sample_weight(self.table, self.origin.weight_kind)

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def spread(self) -> float:
        """A robust spread of the target, or of a classifier's scores. It is never zero."""
        return 1.0 if self.task == "classification" else response_spread(self.y, self.weights)

    def check_range(self) -> None:
        """Refuse a target so large that its squares, and so means and errors, overflow."""
        if self.task != "classification" and np.abs(self.y).max() > _LARGEST:
            raise InputError(
                f"The target {self.target!r} runs from {self.y.min():.3g} to {self.y.max():.3g}, "
                f"and sums of squares overflow beyond {_LARGEST:g}. Correct or remove those rows."
            )

    def denoised(self, values: Array) -> Array:
        """With zero for what is only the solver's rounding."""
        return np.where(np.abs(values) < 1e-6 * self.spread, 0.0, values)

    def refitted_to(self, rows: Array) -> "Case":
        """The same curves on some of the rows, with the automatic settings frozen as they are."""
        old, whole = self.machine, self.table
        frozen = {"lam": old.lam_, "C": None, "verbose": False}
        if old.width_ is not None:
            frozen |= {"width": old.width_, "gamma": None}
        if getattr(old, "epsilon_", None) is not None:
            frozen |= {"epsilon": old.epsilon_}
        weights = None if whole.weights is None else whole.weights[rows]
        table = replace(
            whole, X=self.X[rows], y=whole.y[rows], weights=weights, rows=whole.rows[rows]
        )
        model = machine = clone(old).set_params(**frozen)
        machine.fit(table.X, self.y[rows], sample_weight(table, self.origin.weight_kind))
        if self.task == "tail":
            model = copy.copy(self.model)
            model.estimator_ = machine
        return Case(model, table, self.origin)

    def values(self, X: pl.DataFrame) -> Array:
        """A column for each function: predictions, or a classifier's decision values."""
        method = "decision_function" if self.task == "classification" else "predict"
        return self.denoised(getattr(self.machine, method)(X).reshape(len(X), -1))

    @property
    def is_training_table(self) -> bool:
        try:
            training_problem(
                spec_of(self.machine),
                describe(self.machine).fitted,
                self.X,
                self.y,
                self.sample_weight,
            )
        except InputError:
            return False
        return True

    @property
    def loss(self) -> Any:
        return describe(self.machine).fitted.objectives[0].loss

    @property
    def is_robust(self) -> bool:
        return self.loss.lipschitz < math.inf

    @property
    def is_hard_margin(self) -> bool:
        return isinstance(self.loss, HardMargin)

    @property
    def has_chances(self) -> bool:
        return hasattr(self.machine, "predict_proba")

    @property
    def is_tuned(self) -> bool:
        if self.task == "tail":
            return self.model.estimator is None or hasattr(self.model.estimator, "strategy")
        return hasattr(self.model, "best_params_")
