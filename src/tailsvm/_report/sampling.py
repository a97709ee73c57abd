"""Samples and folds of a table that do not depend on the order of its rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from tailsvm._evaluation.chance import Weights
from tailsvm._io.tables import Table
from tailsvm._report.averages import is_categorical
from tailsvm._runtime.arrays import Array, spread_rows

_UNUSUAL = 0.1  # The share of a weighted sample that goes to the most unusual rows.


def in_order(table: Table) -> Array:
    """The rows' positions, sorted by the target and then by all else that they hold."""
    others = [each for each in (table.weights, table.exposure, table.limit) if each is not None]
    columns = {str(i): each for i, each in enumerate([table.y, *table.X, *others])}
    return pl.DataFrame(columns).select(pl.arg_sort_by(list(columns))).to_series().to_numpy()


def thinned(order: Array, count: int) -> Array:
    """About `count` of these rows, evenly spread along them."""
    return order[spread_rows(len(order), min(count / max(len(order), 1), 1))].astype(int)


def folds(n_rows: int, count: int) -> Array:
    """A fold for each row. Every run of `count` neighbours is dealt one to each fold."""
    draws = np.random.default_rng(0).random((-(-n_rows // count), count))
    return draws.argsort(axis=1).ravel()[:n_rows]


def weighted_sample(
    table: Table, order: Array, count: int, weight_kind: str
) -> tuple[Table, Array]:
    """A sample whose weights, as repeats, stand for the whole table, and each row's multiple.

    Influence is greatest where a row has few like it, so the most unusual rows are all taken. Each
    other row of the sample stands for several.
    """
    surprise = sum(map(_surprise, [table.y, *table.X]))[order]  # type: ignore[index]
    is_unusual = np.zeros(len(order), bool)
    is_unusual[np.argsort(-surprise, kind="stable")[: int(_UNUSUAL * count)]] = True
    if table.rules.target.kind != "number":
        is_unusual[np.unique(table.y.to_numpy()[order], return_index=True)[1]] = True
    unusual, rest = order[is_unusual].astype(int), order[~is_unusual]
    usual = thinned(rest, count - len(unusual))
    multiples = np.repeat([1.0, len(rest) / len(usual)], [len(unusual), len(usual)])
    rows, weights = np.append(unusual, usual), Weights.of(table, weight_kind)
    repeats = multiples * weights.values[rows] * (weights.count / weights.values.sum())
    return replace(table.take(rows), weights=pl.Series(repeats)), multiples


def _surprise(column: pl.Series) -> Array:
    """One over the number of rows with the same label or gap, or with a number as far out."""
    alike = column.alias("x").to_frame().select(pl.len().over("x")).to_series()
    if not is_categorical(column):
        beyond = pl.DataFrame({"a": column.rank("max"), "b": column.rank("max", descending=True)})
        alike = beyond.min_horizontal().zip_with(column.is_not_null(), alike)
    return 1 / alike.to_numpy()
