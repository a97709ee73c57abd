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
from tailsvm._estimators.cluster_predict import lazily, prepared
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import scoring
from tailsvm._estimators.tariff.fitting import with_tariff
from tailsvm._estimators.tariff.learning import Limits, pose, sample_of, with_centers
from tailsvm._estimators.tariff.policies import Policies, PolicyData, Rates, with_exposure
from tailsvm._estimators.tariff.wild_claims import warn_of_wild_claims
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import per_row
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
    spec: Spec, limits: Limits, book: PolicyData, start: FittedModel | None, began: float
) -> FittedModel:
    """A fit that loses a worker begins again."""
    book, connection = book._replace(X=partitions.checked(book.X)), Connection()
    layout = Layout.of(connection, spec.n_jobs if (spec.n_jobs or 0) > 0 else None, spec.max_memory)

    def attempt() -> FittedModel:
        with ClusterTable(connection, layout) as table:
            table.read(partitions.tasks(_read, (spec.missing, spec.loss.power), **book._asdict()))
            return _fit(spec, limits, table, layout, start, began)

    return connection.persevere(attempt)


def _fit(
    spec: Spec,
    limits: Limits,
    table: ClusterTable,
    layout: Layout,
    start: FittedModel | None,
    began: float,
) -> FittedModel:
    blocks, weight = table.deal(None), float(sum(each.totals.sum() for each in table.summaries))
    blocks.replace(_policies, table.encoder)

    def total(function: Any, *args: Any) -> Any:
        return reduce(add, blocks.run(function, *args))

    sample = sample_of(total, table.encoder, spec, limits)
    spec, rates = with_centers(spec, total(Policies.cell_counts).sum()), sample.pooling.rates
    rows = WeightedSample(**vars(rates(sample.rows)), whole=weight)
    problem = pose(spec, rows, DISTRIBUTED, sample, total, table.resources)
    blocks.run(_hold_shard, rates, problem.units, weight, table.resources)
    kernel, rank = problem.kernel, layout.largest_rank(table.resources, spec.n_centers)
    shards = _PolicyShards(kernel, blocks, problem.rows.X)
    driver = Driver(kernel, shards, rank, engine_of(kernel, spec.n_centers), spec.n_centers)
    fitted = with_tariff(solve(problem, start, driver, began), sample, total, table.resources)
    warn_of_wild_claims(total, fitted.tariff, None)
    return fitted


def _read(
    settings: tuple[str, float], X: Any, y: Any, sample_weight: Any, exposure: Any, offset: Any
) -> reading.PartitionData:
    """A row without exposure has no weight, and teaches no category."""
    missing, power = settings
    partition = reading.read(missing, X, y, sample_weight, False)
    offset = None if offset is None else per_row(offset, "offset", len(X))
    response = with_exposure(replace(partition.response, offset=offset), exposure, power)
    if response.weights is not partition.response.weights:
        partition = reading.read(missing, X, y, response.weights, False)
    return replace(partition, response=response)


def _policies(block: reading.EncodedRows, encoder: Encoder) -> Policies:
    return Policies(merge(block.X, block.response, encoder.levels))


def _hold_shard(
    policies: Policies, rates: Rates, units: Units, total: float, resources: Resources
) -> None:
    rows = units.scaled(rates(policies.rows))
    policies.state = Shard(rows.X, rows.weights / total, resources, rows.y, rows.response.offset)


def lazy_means(model: Any, X: Any, confidence: float | None, exposure: Any, offset: Any) -> Any:
    """The means, or with a `confidence` their limits in two columns."""
    like = np.empty(0 if confidence is None else (0, 2))
    return lazily(model, X, partial(_means, confidence), like, exposure=exposure, offset=offset)


def _means(confidence: float | None, model: Any, X: Any, exposure: Any, offset: Any) -> Array:
    if confidence is None:
        return model.predict(X, exposure, offset)
    return np.column_stack(model.predict_interval(X, confidence, exposure, offset))


def deviance_sums(model: Any, book: PolicyData) -> Array:
    X, model = prepared(model, book.X)
    tasks = partitions.tasks(scoring.deviance_sums, model, **book._replace(X=X)._asdict())
    found = [sums for sums in partitions.results(tasks) if sums is not None]
    partitions.check_some([sums[0] for sums in found])
    return np.sum(found, axis=0)
