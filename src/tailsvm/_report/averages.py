"""Weighted summaries of one column, which may have gaps."""

from typing import Any

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import numbers
from tailsvm._runtime.arrays import Array

_DAY = 86_400_000  # milliseconds


def is_categorical(column: pl.Series) -> bool:
    """Whether its values are labels."""
    return column.dtype in (pl.String, pl.Boolean)


def like(column: pl.Series, values: Array) -> pl.Series:
    """The inverse of `numbers`, with the name and type of this column."""
    if not column.dtype.is_temporal():
        return pl.Series(column.name, values).cast(column.dtype)
    moments = pl.Series(column.name, np.round(values * _DAY).astype(int))
    return moments.cast(pl.Datetime("ms")).cast(column.dtype)


def typical(column: pl.Series, weights: Array) -> pl.Series:
    """The median, or the commonest value, as a series of one. A gap if most rows have that."""
    is_known = column.is_not_null().to_numpy()
    if is_categorical(column):
        return commonest(column, weights).head(1)
    if np.average(is_known, weights=weights) < 0.5:
        return column.clear(1)
    values = numbers(column)
    return column[[int(np.argmax(values == quantile(values[is_known], 0.5, weights[is_known])))]]


def commonest(column: pl.Series, weights: Array) -> pl.Series:
    """The distinct values, a gap among them, from the heaviest down."""
    totals = pl.DataFrame({"value": column, "weight": weights}).group_by("value").sum()
    return totals.sort("weight", "value", descending=[True, False])["value"].alias(column.name)


def quantile(values: Array, level: Any, weights: Array) -> Any:
    """One of the values, for each level and each column."""
    return np.quantile(values, level, axis=0, weights=weights, method="inverted_cdf")
