"""A tariff on Dask collections. Each worker holds a block of policies, and gives sums over it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from tailsvm._cluster import partitions, reading
from tailsvm._cluster.connection import Connection
from tailsvm._cluster.layout import Layout
from tailsvm._cluster.sample import WeightedSample
from tailsvm._cluster.shard import ClusterShards
from tailsvm._cluster.table import ClusterTable
from tailsvm._estimators.additive import engine_of
from tailsvm._estimators.cluster_fit import classes_and_total as classes_and_total
from tailsvm._estimators.cluster_predict import lazily, prepared
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import scoring
from tailsvm._estimators.tariff.book import Policies
from tailsvm._estimators.tariff.fitting import with_tariff
from tailsvm._estimators.tariff.learning import learn_tariff, pose
from tailsvm._estimators.tariff.policies import (
    PolicyData,
    check_two,
    power_of,
    with_exposure,
    with_groups,
)
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._estimators.tariff.wild_claims import warn_of_wild_claims
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import Response, per_row
from tailsvm._preparation.rows import DISTRIBUTED, merge
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.driver import Driver
from tailsvm._solvers.shard import Shard


class _PolicyShards(ClusterShards):
    """The policies are needed again after the solve, so they stay, and each holds its shard."""

    def run(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return super().run(Policies.on_state, function, *args)


def fit_on_cluster(
    spec: Spec, settings: Settings, book: PolicyData, start: FittedModel | None, began: float
) -> FittedModel:
    """A fit that loses a worker begins again."""
    book, connection = book._replace(X=partitions.checked(book.X)), Connection()
    layout = Layout.of(connection, spec.n_jobs if (spec.n_jobs or 0) > 0 else None, spec.max_memory)

    def attempt() -> FittedModel:
        with ClusterTable(connection, layout) as table:
            table.read(partitions.tasks(_read, (spec.missing, power_of(spec)), **book._asdict()))
            return _fit(spec, settings, table, layout, start, began)

    return connection.persevere(attempt)


def _fit(
    spec: Spec,
    settings: Settings,
    table: ClusterTable,
    layout: Layout,
    start: FittedModel | None,
    began: float,
) -> FittedModel:
    classes = classes_and_total(spec, table.summaries)[0]
    if classes is not None:
        check_two(classes.labels)
    blocks = table.deal(classes)
    blocks.replace(_policies, table.encoder, table.resources)

    def total(function: Any, *args: Any) -> Any:
        return reduce(add, blocks.run(function, *args))

    learnt = learn_tariff(spec, settings, table.encoder, total)
    risks, weight, n_centers = learnt.risks, total(Policies.weight), learnt.spec.n_centers
    sample = Response(risks.y, risks.exposure * risks.multiplicity)
    rows = WeightedSample(risks.X, sample, np.arange(len(sample)), whole=weight)
    problem = pose(learnt, rows, DISTRIBUTED, classes.labels if classes else None)
    blocks.run(_hold_shard, problem.units, weight)
    kernel, rank = problem.kernel, layout.largest_rank(table.resources, n_centers)
    shards = _PolicyShards(kernel, blocks, problem.rows.X)
    driver = Driver(kernel, shards, rank, engine_of(kernel, n_centers), n_centers)
    fitted = with_tariff(solve(problem, start, driver, began), learnt, total)
    if classes is None:
        warn_of_wild_claims(total, fitted.tariff, None)
    return fitted


def _read(
    settings: tuple[str, float | None],
    X: Any,
    y: Any,
    sample_weight: Any,
    exposure: Any,
    offset: Any,
    groups: Any,
) -> reading.PartitionData:
    """A row without exposure has no weight, and teaches no category."""
    missing, power = settings
    partition = reading.read(missing, X, y, sample_weight, power is None)
    offset = None if offset is None else per_row(offset, "offset", len(X))
    response = with_groups(replace(partition.response, offset=offset), groups)
    if power is not None:
        response = with_exposure(response, exposure, power)
    if response.weights is not partition.response.weights:
        partition = reading.read(missing, X, y, response.weights, False)
    return replace(partition, response=response)


def _policies(block: reading.EncodedRows, encoder: Encoder, resources: Resources) -> Policies:
    return Policies(merge(block.X, block.response, encoder.levels), resources)


def _hold_shard(policies: Policies, units: Units, total: float) -> None:
    rows = units.scaled(policies.posed)
    given = rows.y, rows.response.offset
    policies.state = Shard(rows.X, rows.weights / total, policies.resources, *given)


def lazy_means(model: Any, X: Any, confidence: float | None, **columns: Any) -> Any:
    """The means, or with a `confidence` their limits in two columns."""
    like = np.empty(0 if confidence is None else (0, 2))
    return lazily(model, X, partial(_means, confidence), like, **columns)


def _means(
    confidence: float | None, model: Any, X: Any, exposure: Any, offset: Any, groups: Any
) -> Array:
    if confidence is None:
        return model.predict(X, exposure, offset, groups)
    return np.column_stack(model.predict_interval(X, confidence, exposure, offset))


def deviance_sums(model: Any, book: PolicyData) -> Array:
    X, model = prepared(model, book.X)
    tasks = partitions.tasks(scoring.deviance_sums, model, **book._replace(X=X)._asdict())
    found = [sums for sums in partitions.results(tasks) if sums is not None]
    partitions.check_some([sums[0] for sums in found])
    return np.sum(found, axis=0)
