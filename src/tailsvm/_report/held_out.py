"""Predictions for rows that took no part in the fit, by the model and by two baselines."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tailsvm import KernelQuantileRegressor, RobustSVC
from tailsvm._errors import InputError
from tailsvm._report.averages import is_categorical, quantile
from tailsvm._report.case import Case
from tailsvm._runtime.arrays import Array
from tailsvm._selection.folds import Data, Fold, folds_of

FOLDS = 5
_ENOUGH = 10_000  # No further fold is fitted once so many rows have been tested.
_SEED = 1  # Not the search's, on whose folds the settings look their best.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The tested rows, in the file's order.

    `predictions` are by "model", "linear" and "constant", with a column for each of `levels`.
    A classifier has no levels: it has a column for each class, with its chance, or with 1 for the
    predicted class if the loss gives no chances. Its `y` holds the classes' numbers.
    """

    y: Array
    weights: Array
    n_effective: float
    levels: list[float]
    predictions: dict[str, Array]
    n_folds: int
    slack: float  # Predictions that differ by less are the same, to the fits' tolerance.

    def mean(self, values: Array) -> Any:
        return np.average(values, axis=0, weights=self.weights)

    def standard_score(self, differences: Array) -> float:
        """The mean of one difference a row, in standard errors."""
        mean = self.mean(differences)
        error = np.sqrt(self.mean((differences - mean) ** 2) / self.n_effective)
        return float(mean / max(error, self.slack / 10))


def held_out(case: Case, data: Data) -> HeldOut:
    levels, folds = _levels(case), list(_folds(case, data)) if len(case.y) > 1 else []
    if not folds:
        raise InputError("There are too few rows, or too few of each category, to hold any out.")
    parts = [_predict(case, fold, levels) for fold in folds]
    rows, order = np.unique(np.concatenate([fold.test for fold in folds]), return_index=True)
    weights = case.weights[rows]
    count = weights.sum()
    if case.origin.weight_kind == "sampling":
        count = count**2 / np.sum(weights**2)
    predictions = {name: np.vstack([part[name] for part in parts])[order] for name in parts[0]}
    slack = 1e-3 * case.spread
    return HeldOut(data.y[rows], weights, float(count), levels, predictions, len(folds), slack)


def _levels(case: Case) -> list[float]:
    if case.task == "tail":
        return sorted({0.5, case.model.threshold_quantile, *case.origin.tail_levels})
    if case.task == "quantiles":
        return np.atleast_1d(case.machine.quantile_).tolist()
    return [0.5] if case.task == "regression" else []


def _folds(case: Case, data: Data) -> Iterator[Fold]:
    """A row whose category or class the other rows lack cannot be tested, and stays with them."""
    n_tested = 0
    labelled = [column for column in (*case.X, case.table.y) if is_categorical(column)]
    for fold in folds_of(FOLDS, data, case.X, None, np.random.RandomState(_SEED)):
        is_known = np.ones(len(fold.test), bool)
        for column in labelled:
            is_known &= column[fold.test].is_in(column[fold.train].unique().implode()).to_numpy()
        if is_known.any() and n_tested < _ENOUGH:
            n_tested += is_known.sum()
            yield Fold(np.append(fold.train, fold.test[~is_known]), fold.test[is_known])


def _predict(case: Case, fold: Fold, levels: list[float]) -> dict[str, Array]:
    y, weights, new = case.y[fold.train], case.weights[fold.train], case.X[fold.test]

    def fitted(model: Any) -> Any:
        return model.fit(case.X[fold.train], y, weights)

    # These gaps are far below what held-out rows can tell.
    model = clone(case.machine).set_params(tol=max(case.machine.tol, 1e-4), verbose=False)
    linear = KernelQuantileRegressor(levels) if levels else RobustSVC("logistic")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted(linear.set_params(kernel="linear", tol=1e-3, n_jobs=model.n_jobs))
    if not linear.converged_:
        message = "The linear baseline stopped short of its best fit, so it may look too poor."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    if case.task == "classification":
        shares = np.bincount(np.unique(y, return_inverse=True)[1], weights) / weights.sum()
        return {
            "model": _chances(fitted(model), new),
            "linear": _chances(linear, new),
            "constant": np.tile(shares, (len(new), 1)),
        }
    if case.task == "tail":
        own = fitted(clone(case.model).set_params(estimator=model)).predict_quantiles(new, levels)
    else:
        own = fitted(model).predict(new).reshape(len(new), -1)
    return {
        "model": own,
        "linear": linear.predict(new),
        "constant": np.tile(quantile(y, levels, weights), (len(new), 1)),
    }


def _chances(model: Any, X: Any) -> Array:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return (model.predict(X)[:, None] == model.classes_).astype(float)
