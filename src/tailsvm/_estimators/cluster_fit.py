"""`fit` on Dask collections: the usual steps, prepared on a sample and solved on the workers."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tailsvm._cluster import partitions, reading
from tailsvm._cluster.connection import Connection
from tailsvm._cluster.layout import Layout
from tailsvm._cluster.reading import Classes, PartitionSummary
from tailsvm._cluster.table import ClusterTable
from tailsvm._cluster.widening import Widening
from tailsvm._errors import InputError
from tailsvm._estimators.additive import engine_of
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import Problem, prepare_rows
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._preparation import labels
from tailsvm._preparation.binding import bind
from tailsvm._preparation.rows import DISTRIBUTED
from tailsvm._solvers.driver import Driver
from tailsvm.kernels import Gaussian


def fit_on_cluster(
    spec: Spec, X: Any, y: Any, sample_weight: Any, start: FittedModel | None, began: float
) -> FittedModel:
    """Fit on the workers. A fit that loses one begins again, and comes to the same result."""
    if spec.is_hard_margin:
        raise InputError('The hard margin cannot run on distributed rows. Use loss="hinge".')
    if spec.is_precomputed:
        raise InputError("A precomputed kernel cannot run on distributed rows. Name a kernel.")
    X, connection = partitions.checked(X), Connection()
    threads = spec.n_jobs if (spec.n_jobs or 0) > 0 else None
    layout = Layout.of(connection, threads, spec.max_memory)
    read = partial(reading.read, has_classes=spec.kind == "classification")

    def attempt() -> FittedModel:
        with ClusterTable(connection, layout) as table:
            table.read(partitions.tasks(read, spec.missing, X, y, sample_weight))
            classes, total = classes_and_total(spec, table.summaries)
            sample, known = table.sample(classes, total), classes.labels if classes else None
            problem = prepare_rows(spec, sample, table.encoder, DISTRIBUTED, known)
            rank = layout.largest_rank(table.resources, spec.n_centers)
            problem = _widened(problem, rank)
            shards = table.shards(problem.units, problem.kernel, problem.rows.X)
            engine = engine_of(problem.kernel, spec.n_centers)
            driver = Driver(problem.kernel, shards, rank, engine, spec.n_centers)
            return solve(problem, start, driver, began)

    return connection.persevere(attempt)


def _widened(problem: Problem, rank: int) -> Problem:
    """Widen an automatic Gaussian width until a factor of this rank will do; not with centres."""
    spec, columns = problem.spec, problem.units.encoder.columns
    if not (spec.has_auto_width and is_word(spec.kernel, "rbf")) or spec.n_centers:
        return problem
    goals = [(problem.responses(at), each) for at, each in enumerate(problem.objectives)]
    widths = Widening(problem.rows, problem.units, rank).widths(problem.width, goals)
    if widths is None:
        return problem
    return replace(problem, kernel=bind(Gaussian(widths), columns), width=widths)


def classes_and_total(
    spec: Spec, summaries: list[PartitionSummary]
) -> tuple[Classes | None, float]:
    """A classifier learns its classes from each partition's labels, as if they were rows."""
    totals = np.concatenate([summary.totals for summary in summaries])
    if spec.kind != "classification":
        return None, math.fsum(totals)
    seen = np.concatenate([summary.labels for summary in summaries])
    classes = labels.distinct_labels(seen)
    numbers = labels.class_numbers(seen, classes)
    by_class = np.bincount(numbers, totals)
    factors = labels.class_factors(spec.class_weight, classes, by_class)
    labels.check_classes(classes, by_class * factors)
    return Classes(classes, factors), math.fsum(totals * factors[numbers])
