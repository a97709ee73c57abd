"""`predict` and `score` on Dask collections: a copy of the model visits each partition."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tailsvm._cluster import partitions
from tailsvm._cluster.reading import weights_of
from tailsvm._estimators.protocol import describe, with_fit
from tailsvm._preparation.series import read_numbers
from tailsvm._runtime.arrays import Array


def lazily(model: Any, X: Any, evaluate: Callable[..., Array], like: Array, **others: Any) -> Any:
    """A Dask array of `evaluate(model, partition, *others)`, whose rows are `like` those given."""
    X, model = prepared(model, X)
    return partitions.map_rows(evaluate, model, X, like, **others)


def mean_score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A score that is a weighted mean over the rows."""
    weights, scores = _by_partition(_own_score, model, X, y, sample_weight)
    return float(np.average(scores, weights=weights))


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    weights, means, variances, errors = _by_partition(_squares, model, X, y, sample_weight)
    between = (means - np.average(means, weights=weights)) ** 2
    variance, error = weights @ (variances + between), weights @ errors
    return float(1 - error / variance if variance else error == 0)  # As scikit-learn has it.


def prepared(model: Any, X: Any) -> tuple[Any, Any]:
    """X with its columns checked, and the model without its arrays over the training rows."""
    fitted, X = describe(model).fitted, partitions.checked(X)
    if fitted.reader is None:
        fitted.units.encoder.check_names(partitions.names(X), type(model).__name__)
    light = with_fit(model, replace(fitted, multipliers=(), support=None))
    light.n_jobs = model.n_jobs or 1  # Dask runs a task on each of a worker's threads.
    return X, light


def _by_partition(function: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> Array:
    """The partitions' weights, and then each of the weighted means that `function` gives."""
    X, model = prepared(model, X)
    tasks = partitions.tasks(partial(_weighted, function), model, X, y, sample_weight)
    found = [each for each in partitions.results(tasks) if each is not None]
    partitions.check_some([each[0] for each in found])
    return np.array([each for each in found if each[0]]).T


def _weighted(function: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> list[float]:
    weights = weights_of(sample_weight, len(X))
    return [weights.sum(), *(function(model, X, np.ravel(y), weights) if weights.any() else ())]


def _own_score(model: Any, X: Any, y: Array, weights: Array) -> list[float]:
    return [model.score(X, y, weights)]


def _squares(model: Any, X: Any, y: Array, weights: Array) -> list[float]:
    y = read_numbers(y, "y")
    mean = y[0] + np.average(y - y[0], weights=weights)  # Exact for a constant y.
    return [mean, *(np.average((y - t) ** 2, weights=weights) for t in (mean, model.predict(X)))]
