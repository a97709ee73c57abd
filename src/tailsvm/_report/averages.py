"""Weighted summaries of one column."""

from typing import Any

import numpy as np
import polars as pl

from tailsvm._runtime.arrays import Array


def typical(column: pl.Series, weights: Array) -> pl.Series:
    """The median, or the commonest value, as a series of one."""
    if is_categorical(column):
        return commonest(column, weights).head(1)
    values = column.to_physical().to_numpy()
    return column[[int(np.argmax(values == quantile(values, 0.5, weights)))]]


def is_categorical(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Boolean)


def commonest(column: pl.Series, weights: Array) -> pl.Series:
    """The distinct values, from the heaviest down."""
    totals = pl.DataFrame({"value": column, "weight": weights}).group_by("value").sum()
    return totals.sort("weight", "value", descending=[True, False])["value"].alias(column.name)


def quantile(values: Array, level: Any, weights: Array) -> Any:
    return np.quantile(values, level, axis=0, weights=weights, method="inverted_cdf")
