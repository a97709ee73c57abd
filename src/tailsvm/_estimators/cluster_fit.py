"""`fit` on Dask collections: the usual steps, posed on a sample and solved on the workers."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from tailsvm._cluster import partitions
from tailsvm._cluster.connection import Connection
from tailsvm._cluster.layout import Layout
from tailsvm._cluster.reading import Classes, Summary
from tailsvm._cluster.table import ClusterTable
from tailsvm._cluster.widening import Widening
from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.fitting import DISTRIBUTED, Limits, Outcome, Problem
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.driver import Driver
from tailsvm.kernels import Gaussian
from tailsvm.losses import Loss


class _ClusterProblem(Problem):
    """`rows` are only a sample. The workers have the responses, and need just the class."""

    def responses(self, index: int, y: Array | None = None) -> Any:
        return self.positives[index] if self.positives else None


def solve(
    model: Any, X: Any, y: Any, sample_weight: Any, limits: Limits
) -> tuple[Problem, list[Outcome]]:
    """A fit that loses a worker begins again, and comes to the same result."""
    _refuse_unsuited(model)
    X = partitions.checked(X)
    validate_data(model, partitions.heading(X), skip_check_array=True)
    connection = Connection()
    threads = model.n_jobs if (model.n_jobs or 0) > 0 else None
    layout = Layout.of(connection, threads, model.max_memory)
    read_y = partial(_read_y, clone(model))

    def attempt() -> tuple[Problem, list[Outcome]]:
        with ClusterTable(connection, layout) as table:
            table.read(X, y, sample_weight, read_y)
            sample = table.sample(*_classes_and_total(model, table.summaries))
            posed = model._pose_on(sample, table.encoder, DISTRIBUTED)
            rank = layout.largest_rank(table.resources)
            problem = _ClusterProblem(**vars(_widened(model, posed, rank)))
            shards = table.shards(problem.units, problem.kernel, problem.rows.X)
            workspace = Driver(problem.kernel, shards, rank)
            return model._solve(problem, workspace, limits)

    return connection.persevere(attempt)


def _refuse_unsuited(model: Any) -> None:
    loss = getattr(model, "loss", None)
    is_hard = isinstance(loss, Loss) and loss.lipschitz == math.inf and loss.max_curvature == 0
    if is_hard or settings.is_word(loss, "hard_margin"):
        raise InputError('The hard margin cannot run on distributed rows. Use loss="hinge".')
    if model._is_precomputed:
        raise InputError("A precomputed kernel cannot run on distributed rows. Name a kernel.")


def _widened(model: Any, problem: Problem, rank: int) -> Problem:
    is_automatic = settings.is_word(model.width, "auto") and model.gamma is None
    if not (is_automatic and settings.is_word(model.kernel, "rbf")):
        return problem
    owners = problem.units.encoder.owners
    goals = [(problem.responses(at), each) for at, each in enumerate(problem.objectives)]
    widths = Widening(problem.rows, owners, rank).widths(problem.width, goals)
    if widths is None:
        return problem
    return replace(problem, kernel=Gaussian(widths[owners]), width=widths)


def _read_y(model: Any, y: Array) -> tuple[Array, Array | None]:
    if not is_classifier(model):
        return model._read_y(y, np.ones(len(y)), is_training=True)[0], None
    labels = model._distinct_labels(y)
    return np.searchsorted(labels, y), labels


def _classes_and_total(model: Any, summaries: list[Summary]) -> tuple[Classes | None, float]:
    """A classifier learns its classes from each partition's labels, as if they were rows."""
    totals = np.concatenate([summary.totals for summary in summaries])
    if not is_classifier(model):
        return None, math.fsum(totals)
    labels = np.concatenate([summary.labels for summary in summaries])
    numbers, weights = model._read_y(labels, totals, is_training=True)
    factors = model._class_factors(np.bincount(numbers.astype(int), totals))
    return Classes(model.classes_, factors), math.fsum(weights)
