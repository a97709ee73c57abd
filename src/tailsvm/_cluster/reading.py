"""A partition as a worker reads it, the little that the client learns of it, and their joining."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tailsvm._preparation.dataset import read_response
from tailsvm._preparation.encoder import Column, Encoder
from tailsvm._preparation.response import Response, checked_weights
from tailsvm._preparation.table import Table, read_table
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class PartitionSummary:
    """`totals` has the weight of each of the `labels`, or for a numeric y the one total weight."""

    n_rows: int
    encoder: Encoder
    labels: Array | None
    totals: Array


@dataclass(frozen=True, eq=False)
class PartitionData:
    table: Table
    response: Response
    summary: PartitionSummary

    def __sizeof__(self) -> int:
        """Dask decides by this what to move and to spill."""
        return 8 * len(self.table) * (len(self.table.columns) + 2)


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted labels of all rows, and the factor on the weights of each."""

    labels: Array
    factors: Array


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Encoded rows of positive weight, in the caller's units, and their positions in the table."""

    X: Array
    response: Response
    positions: Array

    def take(self, rows: Array | slice) -> "EncodedRows":
        return EncodedRows(self.X[rows], self.response.take(rows), self.positions[rows])

    @classmethod
    def of(cls, blocks: list["EncodedRows"]) -> "EncodedRows":
        X, responses, positions = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(np.concatenate(X), Response.concatenate(responses), np.concatenate(positions))


def read(missing: str, X: Any, y: Any, sample_weight: Any, has_classes: bool) -> PartitionData:
    """Read one partition. A classifier's y becomes positions among the partition's own labels."""
    table = read_table(X)
    response, labels = read_response(
        y if np.ndim(y) == 1 else np.ravel(y), None, len(table), has_classes
    )
    weights = weights_of(sample_weight, len(table))
    totals = (
        np.bincount(response.y.astype(int), weights) if has_classes else weights.sum(keepdims=True)
    )
    summary = PartitionSummary(len(table), Encoder.of(table, weights > 0, missing), labels, totals)
    return PartitionData(table, replace(response, weights=weights), summary)


def weights_of(sample_weight: Any, n_rows: int) -> Array:
    """A partition's checked weights, which may all be 0, or come as a table of one column."""
    given = np.ravel(sample_weight) if np.ndim(sample_weight) > 1 else sample_weight
    return checked_weights(given, n_rows, allow_all_zero=True)


def summary_of(partition: PartitionData | None) -> PartitionSummary | None:
    return None if partition is None else partition.summary


def common_encoder(summaries: list[PartitionSummary]) -> Encoder:
    """The encoder that knows the categories of every partition."""
    by_column = zip(*(summary.encoder.columns for summary in summaries), strict=True)
    return Encoder(tuple(map(Column.union, by_column)))


def join(
    partitions: list[tuple[int, PartitionData]], encoder: Encoder, classes: Classes | None
) -> EncodedRows:
    """Partitions, each with the position of its first row, as one block."""
    blocks = []
    for first, partition in partitions:
        response, labels = partition.response, partition.summary.labels
        if classes is not None and labels is not None:
            y = np.searchsorted(classes.labels, labels)[response.y.astype(int)]
            weights = response.weights * classes.factors[y]
            response = replace(response, y=y.astype(float), weights=weights)
        is_used = response.weights > 0
        block = EncodedRows(
            encoder.encode(partition.table), response, first + np.arange(len(is_used))
        )
        blocks.append(block if is_used.all() else block.take(is_used))
    return EncodedRows.of(blocks)
