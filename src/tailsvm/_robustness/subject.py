"""One function of a fitted model with its data, and the way to and from the caller's units."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import training_problem
from tailsvm._estimators.problem import class_weighted
from tailsvm._estimators.protocol import describe, spec_of
from tailsvm._preparation.dataset import read_response
from tailsvm._preparation.response import checked_weights
from tailsvm._robustness.sample import Fit, Function, Points, Sample
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import apply


def fitted_estimator(model: Any) -> Any:
    """The estimator itself, or the best one of a search."""
    return describe(model).estimator


def function_index(model: Any, quantile: float | None, label: Any) -> int:
    """The position in `functions_` of the level or class asked for."""
    own = "quantile" if hasattr(model, "quantile_") else "label" * hasattr(model, "classes_")
    for name, value in (("quantile", quantile), ("label", label)):
        if value is not None and name != own:
            raise InputError(f"{name}={value!r} does not apply to {type(model).__name__}.")
    wanted = quantile if label is None else label
    if wanted is None and len(model.functions_) == 1:
        return 0
    choices = np.atleast_1d(model.quantile_ if own == "quantile" else model.classes_).tolist()
    if wanted is None:
        raise InputError(f"The model has a function for each of {choices}; pick one with {own}=.")
    if own == "quantile" and isinstance(wanted, float):
        wanted = next((level for level in choices if abs(level - wanted) < 1e-12), wanted)
    if np.ndim(wanted) or wanted not in choices:
        raise InputError(f"{own} must be one of {choices}; got {wanted!r}.")
    if own == "label" and len(choices) == 2:
        if wanted != choices[1]:
            raise InputError(
                f"Two classes share one decision function, which is positive for {choices[1]!r}. "
                "Leave label out."
            )
        return 0
    return choices.index(wanted)


class _Given(Kernel):
    """Pairs a row of precomputed kernel values with a training row's number."""

    def block(self, X: Array, Y: Array) -> Array:
        return X[:, Y[:, 0].astype(np.intp)]


class Subject:
    """Per-row arrays of the caller's go by `origin`, each row's place among the merged rows."""

    def __init__(
        self, model: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, index: int
    ) -> None:
        self.model, self.index = model, index
        self.fitted, spec = describe(model).fitted, spec_of(model)
        problem, self._data = training_problem(spec, self.fitted, X, y, sample_weight)
        self.problem, weights = problem, class_weighted(spec, self._data)
        self.origin, rows = problem.rows.origin, problem.rows
        self.repeats = self._data.response.weights
        self.shares = np.where(self.origin >= 0, weights / rows.total, 0)
        self.target, self.is_precomputed = problem.units.target, self.fitted.is_precomputed
        self.reader = _Given() if self.is_precomputed else problem.kernel
        self.sample = Sample(
            rows.X,
            problem.responses(index),
            rows.p,
            problem.kernel,
            problem.objectives[index],
            spec.resources,
        )
        f = self.fitted.functions[index]
        self.function = Function(f.centers, f.coef, f.intercept)

    @cached_property
    def fit(self) -> Fit:
        """The model's own fit. One from a file has lost its multipliers, and is solved again."""
        sample, kept = self.sample, self.fitted.multipliers
        t = sample.values(self.function, sample.X)
        if len(kept) > self.index and len(kept[self.index]) == len(t):
            return Fit(self.function, kept[self.index], t)
        u = np.nan_to_num(-sample.objective.loss.slopes(sample.y, t)[1], posinf=0, neginf=0)
        gap = min(self.model.tol, 1e-7) * sample.objective.spread
        return sample.solve(gap, Fit(self.function, u, t))[0]

    def merged(self, values: Array) -> Array:
        """The sums of a per-row array over each merged row."""
        return np.bincount(self.origin + 1, values, len(self.sample.y) + 1)[1:]

    def unmerged(self, values: Array) -> Array:
        """A merged row's value for each of the caller's rows; 0 for one without weight."""
        return np.append(values, np.zeros(1, values.dtype))[self.origin]

    def residuals(self) -> Array:
        """y less the prediction, in y's units; for a classifier, ±1 less the decision value."""
        t, is_used = self.unmerged(self.fit.t), self.origin >= 0
        if not is_used.all():
            points = self.problem.units.points(self._data.X[~is_used])
            with np.errstate(over="ignore", invalid="ignore"):
                t[~is_used] = self.values(self.function, points)
        return self.problem.responses(self.index, self._data.response.y) - self.target.inverse(t)

    def points(self, X: Any) -> Array:
        """Rows at which to evaluate, as `reader` takes them."""
        refuse_distributed("Influence", X)
        return self.problem.units.points(self.fitted.encode(X)[0])

    def values(self, function: Function, points: Array) -> Array:
        centres, coef = function.centres, function.coef
        return apply(self.reader, points, centres, coef, self.sample.resources) + function.intercept

    def new_points(self, X: Any) -> Array:
        """Rows that are to join the training data."""
        if self.is_precomputed:
            raise InputError(
                "A precomputed kernel gives no values between new points, so they cannot "
                "contaminate the fit. rows(), without() and confidence_band() still apply."
            )
        return self.points(X)

    def distribution(self, X: Any, y: ArrayLike | None, weights: ArrayLike | None) -> Points:
        if X is None or y is None:
            raise InputError("Give both X_q and y_q.")
        points, labels = self.new_points(X), np.atleast_1d(y)
        if len(labels) != len(points):
            raise InputError(f"X_q has {len(points)} rows, but y_q has {len(labels)}.")
        classes = self.fitted.classes
        responses = read_response(labels, None, len(labels), classes is not None, classes)[0].y
        p = checked_weights(weights, len(labels))
        return Points(
            points, self.problem.responses(self.index, self.target(responses)), p / p.sum()
        )
