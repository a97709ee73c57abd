"""Parquet as grids of text: one file, or a folder the way Dask, Spark and pandas write it."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.grid import RawRows, Source, Types
from tailsvm._io.tables.limits import check_width
from tailsvm._io.tables.names import name_key, tidy

_SUFFIXES = (".parquet", ".parq", ".pq")
_INDEX = re.compile(r"__null_dask_index__|__index_level_[0-9]+__")  # Row labels, saved as columns.
_LOGS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
_NULL = "__HIVE_DEFAULT_PARTITION__"
_PIECE_CELLS = 2_000_000  # About 50 MB of text.
_MOST_DIGITS = 38  # Of a decimal in polars.
_PERIOD_STEPS = {"D": "d", "M": "mo", "Q-DEC": "q", "Y-DEC": "y", "A-DEC": "y"}
_UNREADABLE = pl.lit(None, pl.Binary)


def scan_file(path: Path) -> pl.LazyFrame:
    """A file's columns in ordinary types. One that polars cannot decode becomes binary nulls."""
    # Or polars panics at a zone such as +05:30, even in a column that nobody asks for.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    scan = partial(pl.scan_parquet, path.resolve(), glob=False, hive_partitioning=False)
    with parquet_errors():
        stored = scan().collect_schema()
    # INT96 is read as nanoseconds by default, and those end in 2262.
    wanted = {
        name: pl.Datetime("us") if dtype == pl.Datetime("ns", None) else dtype
        for name, dtype in stored.items()
        if not (isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DIGITS)
    }
    downcast = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    table = scan(schema=wanted, cast_options=downcast, extra_columns="ignore")
    places = {name: at for at, name in enumerate(wanted)}
    return table.select(
        (_ordinary(pl.nth(places[name]), wanted[name]) if name in wanted else _UNREADABLE).alias(
            name
        )
        for name in stored
        if not _INDEX.fullmatch(name)
    )


def _ordinary(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() != "pandas.period":
            return column.ext.storage()
        step = _PERIOD_STEPS.get(json.loads(dtype.ext_metadata() or "{}").get("freq"))
        if step is None:
            return _UNREADABLE
        return pl.date(1970, 1, 1).dt.offset_by(column.ext.storage().cast(pl.String) + step)
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    return column


@dataclass(frozen=True)
class Part:
    """One file, by its `name` within the folder. A subfolder like region=North adds a column."""

    folder: Path
    name: Path

    def scan(self) -> pl.LazyFrame:
        """The file's columns, and those that its subfolders name."""
        pairs = (map(unquote, each.split("=", 1)) for each in self.name.parent.parts if "=" in each)
        keys = [pl.lit(None if text == _NULL else text, pl.String).alias(k) for k, text in pairs]
        return scan_file(self.folder / self.name).with_columns(keys)


def parts_of(folder: Path) -> list[Part]:
    """The files in order, part.2 before part.10. Names that start with . or _ are not data."""
    _refuse_versioned(folder.resolve())
    names = [
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file()
    ]
    names = [name for name in names if not any(each[0] in "._" for each in name.parts)]
    if not names:
        raise InputError(f"The folder {folder} holds no Parquet files.")
    names.sort(key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name.as_posix()))
    return [Part(folder.resolve(), name) for name in names]


def _refuse_versioned(folder: Path) -> None:
    """The folder may be such a table, hold one, or be a part of one."""
    above = takewhile(
        lambda each: "=" in each.name or each.name == "data", [folder, *folder.parents]
    )
    parents = [each.parent for each in above]
    for log, name in _LOGS.items():
        if any(folder.rglob(log)) or any(any(each.glob(log)) for each in parents):
            raise InputError(
                f"The folder holds {name} table, whose files include rows that were later changed "
                "or deleted. Export its current version as plain Parquet."
            )


def joined(tables: list[pl.LazyFrame]) -> pl.LazyFrame:
    """The rows of all tables, which need not have the same columns."""
    return pl.concat(tables, how="diagonal_relaxed")


@contextmanager
def parquet_errors() -> Iterator[None]:
    """Within this, polars' complaints about a file become a `InputError`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The file cannot be read as Parquet: {reason}.") from None


def open_parquet(table: pl.LazyFrame, only: Collection[str] | None = None) -> Source:
    """A scan as a source. Columns that `only` does not name are not read, and look empty."""
    with parquet_errors():
        schema = table.collect_schema()
    check_width(len(schema))
    names, types = list(map(tidy, schema)), schema.dtypes()
    unreadable = frozenset(i for i, t in enumerate(types) if t.is_nested() or t == pl.Binary)
    keys = set(map(name_key, names if only is None else only))
    wanted = [i not in unreadable and name_key(name) in keys for i, name in enumerate(names)]
    stored = [pl.lit(dtype.is_numeric()).alias(str(i)) for i, dtype in enumerate(types)]

    def column(i: int, as_numbers: Types) -> pl.Expr:
        if not wanted[i]:
            return pl.repeat(None, pl.len(), dtype=pl.String)
        if str(i) in as_numbers:
            return pl.nth(i).fill_nan(None) if types[i] == pl.Float64 else pl.nth(i)
        return _as_text(pl.nth(i), types[i])

    def read(as_numbers: Types) -> Iterator[RawRows]:
        start, step = 0, _PIECE_CELLS // max(len(types), 1)
        columns = [column(i, as_numbers).alias(str(i)) for i in range(len(types))]
        with parquet_errors():
            while len(cells := table.slice(start, step).select(columns).collect()):
                rows = pl.int_range(start + 1, start + 1 + len(cells), eager=True)
                yield RawRows(rows, cells, cells.with_columns(stored))
                start += step

    # Single precision goes by way of text, so that 0.1 is the 0.1 of any other file.
    exact = {str(i): type(t) for i, t in enumerate(types) if t.is_integer() or t == pl.Float64}
    return Source(names, read, "Parquet", unreadable=unreadable, types=exact)


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype in (pl.Date, pl.Datetime):
        # polars panics at a year that no calendar has. As a raw count, it is refused by its row.
        is_sane = column.dt.year().is_between(1, 9999).fill_null(False)
        text = pl.when(is_sane).then(column).cast(pl.String)
        return text.fill_null(column.to_physical().cast(pl.String))
    return column.cast(pl.String)
