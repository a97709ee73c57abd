"""One column of any container, read as numbers, dates or categories.

Booleans become 0 and 1, durations become days, and dates become days since 1970. Whatever the
container calls missing (NaN, None, null, NaT, NA or a mask) becomes NaN, or the code −1.
"""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

from tailsvm._errors import AtRows, InputError
from tailsvm._runtime.arrays import Array

Kind = Literal["number", "date", "category"]

_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = datetime.timedelta(days=1)
_TEXT_TYPES = re.compile(
    "String|Categorical|Enum|(?:ArrowDtype)?(?:string|large_string|dictionary)"
)
_SHORT = 50  # Rows that Python goes through in less time than a library needs to start.


@dataclass(frozen=True, eq=False)
class Series:
    """`values` are floats, or for a category positions in `labels`, which are in no order."""

    name: str | int
    kind: Kind
    values: Array
    labels: tuple[str, ...] = ()

    @property
    def is_missing(self) -> Array:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)


def read_numbers(values: Any, name: str, allow_missing: bool = False) -> Array:
    """A column as finite floats. Where `allow_missing`, NaN stands for a missing value."""
    series = read_series(values, name)
    if series.kind == "category":  # pandas' categories may be numbers.
        series = _from_array(name, _one_column(np.asarray(values), name))
    if series.kind == "category":
        raise InputError(f"{name} must hold numbers, not text like {series.labels[0]!r}.")
    refuse_rows(name, np.isinf(series.values), "infinity")
    if not allow_missing:
        refuse_rows(name, series.is_missing, "NaN or a missing value")
    return series.values


def read_array(values: Any, name: str) -> Array:
    """One value or an array of any shape as floats. Infinity is kept, and a gap becomes NaN."""
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    series = _from_array(name, array.ravel())
    if series.kind == "category":
        raise InputError(f"{name} must be numbers, not text like {series.labels[0]!r}.")
    return series.values.reshape(array.shape)


def read_labels(values: Any, name: str) -> Array:
    """A column of labels of any type, none of them missing."""
    # NumPy would turn a NaN in a list of words into the word "nan".
    cells = _one_column(np.asanyarray(values, object if isinstance(values, list) else None), name)
    if cells.dtype == object:
        is_missing = np.fromiter(map(_is_missing, cells), bool, len(cells))
    else:
        is_missing = np.ma.getmaskarray(cells) | np.asarray(cells != cells)
    refuse_rows(name, is_missing, "NaN or a missing value", "Drop them: every row needs a label")
    return np.asarray(values).ravel()


def refuse_rows(what: Any, is_bad: Array, fault: str, remedy: Any = "Fill or drop them") -> None:
    """Stop at the first bad row. `what` and `remedy` are parts of a message."""
    if is_bad.any():
        found = f" contains {fault} in {is_bad.sum():,} of {len(is_bad):,} rows, first in "
        raise InputError(what, found, AtRows(is_bad.argmax()), ". ", remedy, ".")


def read_series(values: Any, name: str | int) -> Series:
    """A series, a frame of one column, an array or a list."""
    found = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(found, nw.DataFrame) and found.shape[1] == 1:
        found = next(found.iter_columns())
    if isinstance(found, nw.Series):
        return read_column(found.to_native(), name)
    return _from_array(name, _one_column(np.asanyarray(values), name))


def columns_of(frame: Any) -> list[tuple[Any, Any]]:
    """A frame's names, each with its column as the frame's own library has it.

    pandas and polars are read directly: for one row, Narwhals would be most of the cost.
    """
    if nw.dependencies.is_pandas_dataframe(frame):
        return list(frame.items())
    if nw.dependencies.is_polars_dataframe(frame):
        return [(column.name, column) for column in frame.get_columns()]
    columns = nw.from_native(frame, eager_only=True).iter_columns()
    return [(each.name, each.to_native()) for each in columns]


def read_column(column: Any, name: str | int) -> Series:
    """A column of a frame. One of objects has the type of all its cells, wherever its gaps are."""
    if _holds_text(column):
        return read_text(column, name)
    array = _as_array(column)
    if array is None:
        return _from_objects(name, *_factorized(column))
    if array.dtype.kind in "biuf":
        return Series(name, "number", np.asarray(array, float))
    return _from_array(name, array.astype("M8[us]") if array.dtype.kind == "M" else array)


def _library(column: Any) -> str:
    """The name of its library. Any but polars and pyarrow is like pandas."""
    return type(column).__module__.partition(".")[0]


def _holds_text(column: Any) -> bool:
    dtype = column.type if _library(column) == "pyarrow" else column.dtype
    if isinstance(dtype, np.dtype):
        return False
    name = type(dtype).__name__ + str(getattr(dtype, "pyarrow_dtype", ""))
    return bool(_TEXT_TYPES.match(str(dtype) if _library(column) == "pyarrow" else name))


def _as_array(column: Any) -> Array | None:
    """Numbers, dates or durations, with NaN or NaT where one is missing; else None."""
    if _library(column) == "pyarrow":
        return np.asarray(column)
    dtype = column.dtype
    if _library(column) == "polars":
        if dtype.is_decimal():  # By way of text, which is rounded correctly.
            return column.cast(str).cast(float).to_numpy()
        if dtype.is_numeric() or dtype.to_python() is bool:
            return column.cast(float).to_numpy()
        return column.to_numpy() if dtype.is_temporal() else None
    if dtype.kind not in "biufMm":
        return None
    if isinstance(dtype, np.dtype):
        return column.to_numpy()
    if hasattr(dtype, "pyarrow_dtype"):
        return np.asarray(column.array.__arrow_array__())
    missing = np.datetime64("NaT", "us") if dtype.kind == "M" else np.float64("nan")
    return column.to_numpy(missing.dtype, na_value=missing)


def read_text(column: Any, name: str | int) -> Series:
    """A column of a frame as categories, whatever its cells are."""
    codes, cells = _factorized(column)
    return Series(name, "category", codes, tuple(map(label_of, cells)))


def label_of(value: Any) -> str:
    """A category's name, which for a number is the same whether it came as 3 or as 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _one_column(array: Array, name: str | int) -> Array:
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column of values; it has shape {array.shape}.")
    return array[:, 0] if array.ndim == 2 else array


def _factorized(column: Any) -> tuple[Array, list[Any]]:
    """Each row's position among some cells, which is −1 if it is missing; and those cells."""
    if _library(column) not in ("polars", "pyarrow"):
        if len(column) <= _SHORT:
            return _numbered(np.asarray(column.array, object).tolist())
        codes, distinct = column.factorize()
        return codes, distinct.tolist()
    if len(column) <= _SHORT or not _holds_text(column):
        return _numbered(column.to_list() if _library(column) == "polars" else column.to_pylist())
    if _library(column) == "pyarrow":
        encoded = column.cast("large_string").combine_chunks().dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    import polars as pl

    labels = (text := column.cast(pl.String)).drop_nulls().unique()
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Float64).to_numpy()
    return np.nan_to_num(codes, nan=-1).astype(int), labels.to_list()


def _numbered(cells: list[Any]) -> tuple[Array, list[Any]]:
    """As `_factorized`, with a position for every cell that is not missing."""
    present = [at for at, cell in enumerate(cells) if not _is_missing(cell)]
    codes = np.full(len(cells), -1)
    codes[present] = np.arange(len(present))
    return codes, [cells[at] for at in present]


def _from_array(name: str | int, array: Array) -> Series:
    is_masked, cells = np.ma.getmaskarray(array), np.ma.getdata(array)
    if cells.dtype.kind not in "biufmM":
        return _from_objects(name, *_numbered(array.tolist()))
    values = _days(cells) if cells.dtype.kind in "mM" else np.asarray(cells, float)
    values = np.where(is_masked, np.nan, values) if is_masked.any() else values
    return Series(name, "date" if cells.dtype.kind == "M" else "number", values)


def _from_objects(name: str | int, codes: Array, cells: list[Any]) -> Series:
    """The series whose row i is `cells[codes[i]]`, or is missing where that code is −1."""
    types = set(map(type, cells))
    kinds = set(map(_kind_of, types)) or {"number"}
    if len(kinds) > 1 or None in kinds:
        found = ", ".join(sorted(kind.__name__ for kind in types))
        raise InputError(
            f"Column {name!r} holds {found}; it must be all numbers, all dates or all text."
        )
    if kinds == {"category"}:
        return Series(name, "category", codes, tuple(map(str, cells)))
    values = np.array([*map(_number, cells), np.nan])[codes]
    return Series(name, "date" if kinds == {"date"} else "number", values)


def _kind_of(kind: type) -> str | None:
    if issubclass(kind, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(kind, datetime.date | np.datetime64) or kind.__name__ == "Period":
        return "date"
    if issubclass(kind, Real | Decimal | np.bool_):
        return "number"
    return "category" if issubclass(kind, str) else None


def _is_missing(cell: Any) -> bool:
    """pandas' NA and NumPy's masked constant give themselves when compared."""
    if cell is None or cell is np.ma.masked:
        return True
    differs = cell != cell
    return differs is True or differs is np.True_ or type(cell).__name__ == "NAType"


def _number(cell: Any) -> float:
    if isinstance(cell, np.timedelta64 | np.datetime64):
        return float(_days(np.asarray(cell)))
    if isinstance(cell, datetime.timedelta):
        return cell / _DAY
    if isinstance(cell, datetime.datetime):
        return (cell - _EPOCH.replace(tzinfo=cell.tzinfo and datetime.UTC)) / _DAY
    if isinstance(cell, datetime.date):
        return (cell - _EPOCH.date()) / _DAY
    return _number(cell.start_time) if type(cell).__name__ == "Period" else float(cell)


def _days(times: Array) -> Array:
    """NumPy's dates or durations in days, whatever their unit. NaT becomes NaN."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):  # These have no fixed length in days.
        times = times.astype(f"{times.dtype.kind}8[s]")
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    return times / np.timedelta64(1, "D")
