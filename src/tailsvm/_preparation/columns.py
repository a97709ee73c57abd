"""A caller's array or frame as a matrix of finite numbers.

Numbers stay, booleans become 0 and 1, dates and durations become days, and a column of text or
categories becomes one indicator for each value seen in training, in sorted order.
"""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed

MAX_CATEGORIES = 1000
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = datetime.timedelta(days=1)


@dataclass(frozen=True)
class Column:
    """`kind` is "number", "date" or "category". An array's columns are named by position."""

    name: str | int
    kind: str = "number"
    categories: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.categories) or 1


@dataclass(frozen=True, eq=False)
class Table:
    """A caller's X, read but not encoded: `matrix` if all is numeric, else one array a column."""

    columns: tuple[Column, ...]
    matrix: Array | None = None
    values: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.values[0] if self.matrix is None else self.matrix)

    def column(self, position: int) -> Array:
        return self.values[position] if self.matrix is None else self.matrix[:, position]


def is_frame(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def read(X: Any) -> Table:
    refuse_distributed("Anything but an estimator's fit, predict and score", X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise InputError("X is a lazy frame; pass X.collect().")
    if np.ma.isMaskedArray(X):  # Or the values under the mask would be read as data.
        X = np.ma.filled(X.astype(float), np.nan)
    if not is_frame(X):
        matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
        with np.errstate(over="ignore", invalid="ignore"):
            is_suspect = not np.isfinite(matrix.sum())
        for position in range(matrix.shape[1] if is_suspect else 0):
            _refuse_missing(position, ~np.isfinite(matrix[:, position]))
        return Table(tuple(map(Column, range(matrix.shape[1]))), matrix)
    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise InputError(f"X has shape {frame.shape}; it needs at least one row and one column.")
    columns, values = zip(*map(_read_series, frame.iter_columns()), strict=True)
    return Table(columns, None, values)


def _refuse_missing(name: str | int, is_missing: Array) -> None:
    if is_missing.any():
        raise InputError(
            f"Column {name!r} of X holds NaN, infinity or a missing value in {is_missing.sum()} "
            f"of {len(is_missing)} rows, first in row {is_missing.argmax()}. Fill or drop them."
        )


def _read_series(series: Any) -> tuple[Column, Array]:
    name, dtype = series.name, series.dtype
    _refuse_missing(name, series.is_null().to_numpy())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return Column(name, "category"), np.array(list(map(_label, series.to_list())), object)
    if dtype == nw.Datetime:
        kind, values = "date", series.dt.timestamp("us").to_numpy() / 864e8
    elif dtype.is_numeric() or dtype == nw.Boolean:
        kind, values = "number", np.asarray(series.to_numpy(), float)
    else:
        kind, values = _read_objects(name, series.to_list())
    if kind != "category":
        _refuse_missing(name, ~np.isfinite(values))
    return Column(name, kind), values


def _read_objects(name: str | int, cells: list[Any]) -> tuple[str, Array]:
    types = set(map(type, cells))
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in types):
        return "number", np.array(cells, float)
    if all(issubclass(kind, datetime.timedelta) for kind in types):
        return "number", np.array([cell / _DAY for cell in cells])
    if all(issubclass(kind, datetime.date) for kind in types):
        return "date", np.array(list(map(_days, cells)))
    if all(hasattr(kind, "start_time") for kind in types):  # pandas' months, quarters and so on.
        return "date", np.array([_days(cell.start_time) for cell in cells])
    if all(issubclass(kind, str) for kind in types):
        return "category", np.array(cells, object)
    found = ", ".join(sorted(kind.__name__ for kind in types))
    raise InputError(
        f"Column {name!r} of X holds {found}; it must be all numbers, all dates or all text."
    )


def _days(moment: datetime.date) -> float:
    if not isinstance(moment, datetime.datetime):
        return (moment - _EPOCH.date()) / _DAY
    return (moment - _EPOCH.replace(tzinfo=moment.tzinfo and datetime.UTC)) / _DAY


def _label(value: Any) -> str:
    """A category's name, which for a number is the same whether it came as 3 or as 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, table: Table, is_used: Array) -> "Encoder":
        """Learn the categories from the rows that `is_used` marks."""
        columns = list(table.columns)
        for position, column in enumerate(columns):
            if column.kind == "category":
                seen = tuple(sorted(set(table.column(position)[is_used])))
                if len(seen) > MAX_CATEGORIES:
                    raise InputError(
                        f"Column {column.name!r} has {len(seen)} distinct values, and the limit is "
                        f"{MAX_CATEGORIES}. Leave an identifier out, or group the rare values."
                    )
                columns[position] = Column(column.name, "category", seen)
        return cls(tuple(columns))

    @property
    def owners(self) -> Array:
        """For each encoded column, the position of the input column that it came from."""
        return np.repeat(np.arange(len(self.columns)), [column.size for column in self.columns])

    @property
    def is_indicator(self) -> Array:
        return np.array([column.kind == "category" for column in self.columns])[self.owners]

    def encode(
        self, table: Table, rows: slice = slice(None), is_used: Array | None = None
    ) -> Array:
        """The matrix of some rows. Those that `is_used` leaves out may hold unseen categories."""
        if table.matrix is not None and all(column.kind == "number" for column in self.columns):
            return table.matrix[rows]
        parts = []
        for position, (column, given) in enumerate(zip(self.columns, table.columns, strict=True)):
            values = table.column(position)[rows]
            if column.kind == "category":
                parts.append(_indicators(column, values, is_used))
            elif given.kind == column.kind:
                parts.append(values[:, None])
            else:
                raise InputError(
                    f"Column {column.name!r} was a {column.kind} in training, "
                    f"but is a {given.kind} here."
                )
        return np.hstack(parts, dtype=float)


def _indicators(column: Column, values: Array, is_used: Array | None) -> Array:
    code = {category: index for index, category in enumerate(column.categories)}
    labels = values if values.dtype == object else list(map(_label, values.tolist()))
    codes = np.array([code.get(label, -1) for label in labels])
    is_unseen = codes < 0 if is_used is None else (codes < 0) & is_used
    if is_unseen.any():
        known = ", ".join(map(repr, column.categories[:8])) + (", …" if column.size > 8 else "")
        raise InputError(
            f"Column {column.name!r} holds {labels[is_unseen.argmax()]!r}, a category not seen "
            f"in training. The model knows {known}."
        )
    return codes[:, None] == np.arange(column.size)
