"""A partition as a worker reads it, the little that the client learns of it, and their joining."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from tailsvm._errors import InputError
from tailsvm._preparation import columns
from tailsvm._preparation.columns import Encoder, Table
from tailsvm._preparation.rows import checked_weights
from tailsvm._runtime.arrays import Array

#: Checks a partition's y. Returns it as numbers, or else each row's place among the distinct
#: labels, and those labels.
ReadY = Callable[[Array], tuple[Array, Array | None]]


@dataclass(frozen=True, eq=False)
class Summary:
    """`totals` has the weight of each of the `labels`, or for a numeric y the one total weight."""

    n_rows: int
    encoder: Encoder
    labels: Array | None
    totals: Array


@dataclass(frozen=True, eq=False)
class Partition:
    table: Table
    y: Array
    weights: Array
    summary: Summary

    def __sizeof__(self) -> int:
        """Dask decides by this what to move and to spill."""
        return 8 * len(self.y) * (len(self.table.columns) + 2)


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted labels of all rows, and the factor on the weights of each."""

    labels: Array
    factors: Array


@dataclass(frozen=True, eq=False)
class Block:
    """Encoded rows of positive weight, in the caller's units, and their positions in the table."""

    X: Array
    y: Array
    weights: Array
    positions: Array

    def take(self, rows: Array | slice) -> "Block":
        return Block(*(values[rows] for values in vars(self).values()))

    @classmethod
    def of(cls, blocks: list["Block"]) -> "Block":
        fields = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(*map(np.concatenate, fields))


def read(read_y: ReadY, X: Any, y: Any, sample_weight: Any) -> Partition:
    table = columns.read(X)
    values, labels = read_y(column_or_1d(y))
    weights = weights_of(sample_weight, len(table))
    totals = weights.sum(keepdims=True) if labels is None else np.bincount(values, weights)
    summary = Summary(len(table), Encoder.of(table, weights > 0), labels, totals)
    return Partition(table, values, weights, summary)


def weights_of(sample_weight: Any, n_rows: int) -> Array:
    """`checked_weights`, except that a partition may have no weight at all."""
    if sample_weight is None:
        return np.ones(n_rows)
    given = np.broadcast_to(np.asarray(sample_weight, float).ravel(), n_rows)
    return checked_weights(given, n_rows) if given.any() else np.zeros(n_rows)


def summary_of(partition: Partition | None) -> Summary | None:
    return None if partition is None else partition.summary


def common_encoder(summaries: list[Summary]) -> Encoder:
    """The encoder that knows the categories of every partition."""
    common: list[Any] = []
    for seen in zip(*(summary.encoder.columns for summary in summaries), strict=True):
        kinds = sorted({column.kind for column in seen})
        if len(kinds) > 1:
            raise InputError(
                f"Column {seen[0].name!r} of X is a {kinds[0]} in some partitions, but a "
                f"{kinds[1]} in others; it must be all numbers, all dates or all text."
            )
        values = np.array([value for column in seen for value in column.categories], object)
        common += Encoder.of(Table(seen[:1], None, (values,)), np.ones(len(values), bool)).columns
    return Encoder(tuple(common))


def join(
    partitions: list[tuple[int, Partition]], encoder: Encoder, classes: Classes | None
) -> Block:
    """Partitions, each with the position of its first row, as one block."""
    blocks = []
    for first, partition in partitions:
        y, weights, labels = partition.y, partition.weights, partition.summary.labels
        if classes is not None and labels is not None:
            y = np.searchsorted(classes.labels, labels)[y]
            weights = weights * classes.factors[y]
        is_used = weights > 0
        X = encoder.encode(partition.table, is_used=is_used)
        block = Block(X, y.astype(float), weights, first + np.arange(len(y)))
        blocks.append(block if is_used.all() else block.take(is_used))
    return Block.of(blocks)
