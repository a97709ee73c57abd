"""New rows for a tariff with controls. No price depends on those, so any value serves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._preparation.encoder import Column, Encoder, are_names
from tailsvm._preparation.series import Series
from tailsvm._preparation.table import Table, read_table
from tailsvm._runtime.dask_data import is_distributed


def with_controls(X: Any, encoder: Encoder, controls: Sequence[int]) -> Any:
    """X with all the columns of training, if it lacks no others than the `controls`."""
    names = encoder.names
    if is_distributed(X):  # Only the names are checked here. Each partition comes back for values.
        if not (hasattr(X, "assign") and are_names(names)):
            return X
        X = X.assign(**{str(names[at]): np.nan for at in controls})
        return X[names] if {*X.columns} == {*names} else X
    table, priced = read_table(X), [name for at, name in enumerate(names) if at not in controls]
    given = {series.name: series for series in table.columns}
    if not (are_names(names) and are_names([*given])):
        by_position = priced if len(given) == len(priced) else names
        if len(given) != len(by_position):
            return table
        given = {k: replace(v, name=k) for k, v in zip(by_position, table.columns, strict=True)}
    given |= {names[at]: _any_values(encoder.columns[at], len(table)) for at in controls}
    return Table(tuple(map(given.__getitem__, names if given.keys() == {*names} else given)))


def _any_values(column: Column, n_rows: int) -> Series:
    if column.categories:
        return Series(column.name, "category", np.zeros(n_rows, int), column.categories[:1])
    if column.is_empty:
        return Series(column.name, "number", np.full(n_rows, np.nan))
    return Series(column.name, column.kind, np.full(n_rows, column.low))
