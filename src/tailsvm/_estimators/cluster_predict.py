"""`predict` and `score` on Dask collections: a copy of the model visits each partition."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from tailsvm._cluster import partitions
from tailsvm._cluster.reading import weights_of
from tailsvm._runtime.arrays import Array


def lazily(model: Any, X: Any, finish: str) -> Any:
    """A Dask array of what the method named `finish` makes of the functions' values."""
    X, model = _prepared(model, X)
    like = getattr(model, finish)(np.zeros((1, len(model.functions_))))
    return partitions.map_rows(partial(_finished, finish), model, X, like)


def mean_score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A score that is a weighted mean over the rows."""
    weights, scores = _by_partition(_own_score, model, X, y, sample_weight)
    return float(np.average(scores, weights=weights))


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    weights, means, variances, errors = _by_partition(_squares, model, X, y, sample_weight)
    between = (means - np.average(means, weights=weights)) ** 2
    variance, error = weights @ (variances + between), weights @ errors
    return float(1 - error / variance if variance else error == 0)  # As scikit-learn has it.


def _prepared(model: Any, X: Any) -> tuple[Any, Any]:
    """X with its columns checked, and the model without its arrays over the training rows."""
    check_is_fitted(model)
    X, light = partitions.checked(X), copy.copy(model)
    validate_data(model, partitions.heading(X), reset=False, skip_check_array=True)
    light._fitted = replace(model._fitted, multipliers=(), support=None)
    light.n_jobs = model.n_jobs or 1  # Dask runs a task on each of a worker's threads.
    return X, light


def _finished(finish: str, model: Any, X: Any) -> Array:
    return model._evaluate(X, getattr(model, finish))


def _by_partition(function: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> Array:
    """The partitions' weights, and then each of the weighted means that `function` gives."""
    X, model = _prepared(model, X)
    tasks = partitions.tasks(partial(_weighted, function), model, X, y, sample_weight)
    found = [each for each in partitions.results(tasks) if each is not None]
    partitions.check_some([each[0] for each in found])
    return np.array([each for each in found if each[0]]).T


def _weighted(function: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> list[float]:
    weights = weights_of(sample_weight, len(X))
    return [weights.sum(), *(function(model, X, column_or_1d(y), weights) if weights.any() else ())]


def _own_score(model: Any, X: Any, y: Array, weights: Array) -> list[float]:
    return [model.score(X, y, weights)]


def _squares(model: Any, X: Any, y: Array, weights: Array) -> list[float]:
    y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    mean = y[0] + np.average(y - y[0], weights=weights)  # Exact for a constant y.
    return [mean, *(np.average((y - t) ** 2, weights=weights) for t in (mean, model.predict(X)))]
