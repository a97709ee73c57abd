"""One function of a fitted model with its data, and the way to and from the caller's units."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._additive.kernel import Additive
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import training_problem
from tailsvm._estimators.fitting import tol_aimed_at
from tailsvm._estimators.problem import Problem, class_weighted
from tailsvm._estimators.protocol import Description, spec_of
from tailsvm._preparation.copies import copies_of
from tailsvm._preparation.dataset import Dataset, read_response
from tailsvm._preparation.response import checked_weights
from tailsvm._robustness.features import AdditiveFeatures, Nystroem
from tailsvm._robustness.sample import Points, PrimalDual, RKHSFunction, Sample
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._solvers.centers import restricted_factor
from tailsvm.kernels import Kernel

_SECOND_TOL = 1e-7  # Of a solve for lost multipliers: tight enough to tell the free rows.


def check_covered(model: Description) -> None:
    if model.distribution:
        raise InputError(
            "Influence does not cover a model of the distribution, which has intervals of its "
            "own. Give it one of the other estimators, or a tail model."
        )


def function_index(model: Description, quantile: float | None, label: Any) -> int:
    """The position among the functions of the level or class asked for.

    A tail model's threshold is its last curve, and the one meant by default.
    """
    own = "quantile" if len(model.levels) else "label" * (model.classes is not None)
    for name, value in (("quantile", quantile), ("label", label)):
        if value is not None and name != own:
            raise InputError(
                f"{name}={value!r} does not apply to {type(model.estimator).__name__}."
            )
    wanted, count = quantile if label is None else label, len(model.fitted.functions)
    if wanted is None and (count == 1 or model.shortfall):
        return count - 1
    choices = (model.levels if model.classes is None else model.classes).tolist()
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


class _PrecomputedRows(Kernel):
    """Pairs a row of precomputed kernel values with a training row's number."""

    def block(self, X: Array, Y: Array) -> Array:
        return X[:, Y[:, 0].astype(np.intp)]


class FittedCurve:
    """Per-row arrays of the caller's go by `origin`, each row's place among the merged rows.

    `cross_kernel` is the kernel between points to evaluate at and those of the `sample`.
    """

    def __init__(
        self, model: Description, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, index: int
    ) -> None:
        check_covered(model)
        if model.weight_kind == "sampling" and sample_weight is not None:
            given = checked_weights(sample_weight, np.shape(y)[0])
            sample_weight = given / given[given > 0].mean()
        self.fitted, self.spec, self.index = model.fitted, spec_of(model.estimator), index
        self.problem, self._data, weights = self._training(X, y, sample_weight)
        rows, resources = self.problem.rows, self.spec.resources
        self.origin, self.repeats = rows.origin, self._data.response.weights
        self.target = self.problem.units.target
        self.shares = np.where(self.origin >= 0, weights / rows.total, 0)
        units = self.problem.units
        kernel, found = self.problem.kernel, self.fitted.functions[index]
        self.cross_kernel = (
            _PrecomputedRows() if self.fitted.is_precomputed else units.for_new_points(kernel)
        )
        if self.fitted.n_centers is not None:
            factor = restricted_factor(kernel, found.centers, resources)
            kernel = Nystroem(factor, kernel)
            self.cross_kernel = Nystroem(factor, self.cross_kernel)
        elif isinstance(kernel, Additive):
            self.cross_kernel = kernel = AdditiveFeatures(kernel)
        y, objective = self.problem.responses(index), self.problem.objectives[index]
        self.sample = Sample(rows.X, y, rows.p, kernel, objective, resources)
        self.function = self.sample.function_of(found)

    def _training(self, X: Any, y: Any, sample_weight: Any) -> tuple[Problem, Dataset, Array]:
        """The training problem, and the weight that each of the caller's rows has in it."""
        problem, data = training_problem(self.spec, self.fitted, X, y, sample_weight)
        return problem, data, class_weighted(self.spec, data)

    @property
    def _multipliers(self) -> tuple[Array, ...]:
        return self.fitted.multipliers

    @cached_property
    def fit(self) -> PrimalDual:
        """The model's own fit. One from a file has lost its multipliers, and is solved again."""
        sample, kept = self.sample, self._multipliers
        t = sample.values(self.function, sample.X)
        if len(kept) > self.index and len(kept[self.index]) == len(t):
            return PrimalDual(self.function, kept[self.index], t)
        u = np.nan_to_num(-sample.objective.loss.slopes(sample.y, t)[1], posinf=0, neginf=0)
        gap = tol_aimed_at(min(self.spec.tol, _SECOND_TOL), len(t)) * sample.objective.spread
        return sample.solve(gap, PrimalDual(self.function, u, t))[0]

    def merged(self, values: Array) -> Array:
        """The sums of a per-row array over each merged row."""
        return np.bincount(self.origin + 1, values, len(self.sample.y) + 1)[1:]

    def variance_weights(self, weight_kind: str, may_be_copies: bool = True) -> tuple[Array, float]:
        """Each merged row's weight on its squared influence in a variance, and the observations."""
        counts = np.where(self.shares > 0, self.repeats if weight_kind == "repeats" else 1, 0)
        squares = np.divide(self.shares**2, counts, out=np.zeros(len(counts)), where=counts > 0)
        counts, sample = self.merged(counts), self.sample
        copies = copies_of(sample.X, sample.y, counts) if may_be_copies else 1
        return self.merged(squares) * copies, float(np.sum(counts / copies))

    def unmerged(self, values: Array) -> Array:
        """A merged row's value for each of the caller's rows; 0 for one without weight."""
        return np.append(values, np.zeros(1, values.dtype))[self.origin]

    def residuals(self) -> Array:
        """y less the prediction, in y's units; for a classifier, ±1 less the decision value."""
        y = self._data.response.y
        y = self.problem.responses(self.index, y) if self.problem.positives else y
        return y - self.target.inverse(self._fitted_values())

    def _fitted_values(self) -> Array:
        t, is_used = self.unmerged(self.fit.t), self.origin >= 0
        if not is_used.all():
            points = self.problem.units.points(self._data.X[~is_used])
            with np.errstate(over="ignore", invalid="ignore"):
                t[~is_used] = self.values(self.function, points)
        return t

    def points(self, X: Any) -> Array:
        """Rows at which to evaluate, as `cross_kernel` takes them."""
        refuse_distributed("Influence", X)
        encoded, remarks = self.fitted.encode(X, self.spec.missing)
        for remark in remarks:
            if remark.counts.keys() != {"range"}:  # Far points are what is asked about here.
                warnings.warn(remark, stacklevel=3)
        return self.problem.units.points(encoded)

    def values(self, function: RKHSFunction, points: Array) -> Array:
        return function.values(self.cross_kernel, points, self.sample.resources)

    def new_points(self, X: Any) -> Array:
        """Rows that are to join the training data."""
        if self.fitted.is_precomputed:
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
