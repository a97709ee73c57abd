"""The rows that a table prices. Columns are found by name, among any others.

Numbers and dates are read as floats, with NaN for a missing one, and categories as cells of their
column's `Levels`. An array's columns are called x0, x1 and so on.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tailsvm._errors import ColumnName, InputError
from tailsvm._preparation.encoder import Column, ColumnWarning
from tailsvm._preparation.series import (
    Series,
    columns_of,
    label_of,
    read_column,
    read_series,
    refuse_rows,
)
from tailsvm._preparation.table import is_frame, read_table
from tailsvm._runtime.arrays import Array

_PLAIN = {float, int, bool}
_RULES = {
    "unseen": "A new level gets the relativities of (other).",
    "gap": "A missing value gets the relativities of (missing).",
    "range": "A value out of range gets those of the nearest band; check the units.",
}


def name_of(label: Any) -> str:
    return label if isinstance(label, str) else f"x{label}"


@dataclass(frozen=True, eq=False)
class Rows:
    count: int
    values: dict[str, Array]
    remarks: list[ColumnWarning]


def read_rows(X: Any, columns: Sequence[Column]) -> Rows:
    """From a frame, an array, or a dict of columns in which a single value serves every row."""
    names = [str(column.name) for column in columns]
    count, found = _series_of(X, names)
    values, remarks = {}, []
    for name, column, series in zip(names, columns, found, strict=True):
        refuse_rows(f"Column {name!r} of X", np.isinf(series.values), "infinity")
        series = _without_empty_text(series, column)
        x = column.encode(series)
        if remark := column.remark(series, x):
            remark.args += tuple(f" {_RULES[fault]}" for fault in remark.counts)
            remarks.append(remark)
        if column.kind == "category":
            missing = len(column.categories)
            x = np.where(series.is_missing, missing, np.where(x < 0, missing + 1, x)).astype(int)
        values[name] = np.broadcast_to(x, count)
    return Rows(count, values, remarks)


def _series_of(X: Any, names: list[str]) -> tuple[int, list[Series]]:
    if isinstance(X, Mapping):
        lengths = {len(each) for each in X.values() if np.ndim(each)} - {1}
        if len(lengths) > 1:
            raise InputError(f"The columns of X differ in length: {sorted(lengths)}.")
        count, given = max(lengths, default=1), {name_of(key): X[key] for key in X}
    elif is_frame(X):
        pairs = [(name_of(label), column) for label, column in columns_of(X)]
        if twice := [name for name in names if sum(name == own for own, _ in pairs) > 1]:
            raise InputError(f"X has two columns named {twice[0]!r}. Drop or rename one.")
        count, given = len(X), {n: read_column(column, n) for n, column in pairs if n in names}
    else:
        table = read_table(X)
        count, given = len(table), {name_of(series.name): series for series in table.columns}
    if absent := [name for name in names if name not in given]:
        raise InputError(
            "X has no column ",
            ColumnName(absent[0]),
            f". The table needs a frame or a dict with {', '.join(map(repr, names))}.",
        )
    return count, [_as_series(given[name], name) for name in names]


def _as_series(values: Any, name: str) -> Series:
    if isinstance(values, Series):
        return values
    if isinstance(values, str | list | tuple) or not hasattr(values, "__len__"):
        values = np.array(values, object, ndmin=1)  # Or NaN among words would become a word.
    return read_series(values, name)


def _without_empty_text(series: Series, column: Column) -> Series:
    """A spreadsheet cannot tell empty text from a missing value, so it is one if it is no level."""
    if "" not in series.labels or "" in column.categories:
        return series
    is_empty = np.array([*(not label for label in series.labels), True])
    return replace(series, values=np.where(is_empty[series.values], -1, series.values))


class RowReader:
    """Reads a single row as Python's own numbers, in a tenth of the time that arrays would take."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = [
            (str(c.name), c, {label: at for at, label in enumerate(c.categories)}, *c.usual)
            for c in columns
        ]

    def __call__(self, X: Any) -> dict[str, Any] | None:
        """What `read_rows` gives; or None for several rows, and for any that it would remark on."""
        if (cells := single_row(X)) is None:
            return None
        row: dict[str, Any] = {}
        for name, column, codes, low, high in self._columns:
            cell = cells.get(name, ...)
            is_plain = type(cell) in _PLAIN
            if cell is None or (is_plain and cell != cell):
                if not column.has_gaps:
                    return None
                value = len(codes) if column.kind == "category" else math.nan
            elif column.kind == "category":
                value = codes.get(label_of(cell), -1) if is_plain or type(cell) is str else -1
            elif is_plain and column.kind == "number":
                value = float(cell)
            elif hasattr(cell, "toordinal") and column.kind == "date" and cell == cell:
                value = read_series(np.array([cell], object), name).values.item()
            else:
                return None
            if value < low or value > high:
                return None
            row[name] = value
        return row


def single_row(X: Any) -> Mapping[str, Any] | None:
    """The cells by name, if X has one row and they can be had without making its columns."""
    if isinstance(X, dict):
        return None if any(np.ndim(cell) for cell in X.values() if type(cell) is not str) else X
    if nw.dependencies.is_pandas_dataframe(X) and len(X) == 1 and X.columns.is_unique:
        return dict(zip(map(name_of, X.columns.tolist()), X.to_numpy(object)[0], strict=True))
    if nw.dependencies.is_polars_dataframe(X) and len(X) == 1:
        return X.row(0, named=True)
    if type(X) is np.ndarray and X.ndim == 2 and len(X) == 1 and X.dtype.kind in "biuf":
        return {name_of(at): cell for at, cell in enumerate(X[0].tolist())}
    return None
