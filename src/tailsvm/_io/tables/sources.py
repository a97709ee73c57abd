"""Opening a table, in the format that its first bytes show. Parquet is simple enough to be here."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from tailsvm._io.tables.delimited import open_delimited
from tailsvm._io.tables.folders import joined, parts_of, scan_file
from tailsvm._io.tables.grid import Grid, Source, Types
from tailsvm._io.tables.limits import TableError, check_width
from tailsvm._io.tables.names import tidy
from tailsvm._io.tables.rules import Options
from tailsvm._io.tables.workbooks import open_workbook

Readable = str | os.PathLike[str] | BinaryIO | pl.LazyFrame
_PIECE_CELLS = 2_000_000


@contextmanager
def open_source(source: Readable, wanted: Sequence[str], options: Options) -> Iterator[Source]:
    """Open a table whose header should hold the `wanted` names."""
    if isinstance(source, str | os.PathLike) and source not in ("-", "") and Path(source).is_dir():
        source = joined([part.scan() for part in parts_of(Path(source))])
    if isinstance(source, pl.LazyFrame):
        yield _open_parquet(source)
        return
    with ExitStack() as stack:
        try:
            path = _as_file(source, stack)
            with path.open("rb") as file:
                start = file.read(4)
        except OSError as error:
            raise TableError(f"Cannot read {source}: {error.strerror}.") from None
        if start == b"PAR1":
            yield _open_parquet(scan_file(path))
        elif start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield open_workbook(path, wanted, options)
        else:
            yield open_delimited(path, wanted, options, lambda: _scratch(stack))


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"


def _as_file(source: str | os.PathLike[str] | BinaryIO, stack: ExitStack) -> Path:
    """A file that can be read twice: the one named, or a temporary copy of a stream or pipe."""
    if source == "-":
        source = sys.stdin.buffer
    if isinstance(source, str | os.PathLike):
        if Path(source).is_file():
            return Path(source)
        source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    path = _scratch(stack)
    with path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return path


@contextmanager
def parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise TableError(f"The file cannot be read as Parquet: {reason}.") from None


def _open_parquet(table: pl.LazyFrame) -> Source:
    with parquet_errors():
        schema = table.collect_schema()
    check_width(len(schema))
    types = schema.dtypes()
    text = [_as_text(pl.nth(i), dtype).alias(str(i)) for i, dtype in enumerate(types)]
    stored = [pl.lit(dtype.is_numeric()).alias(str(i)) for i, dtype in enumerate(types)]

    def read(_: Types) -> Iterator[Grid]:
        start, step = 0, _PIECE_CELLS // max(len(types), 1)
        with parquet_errors():
            while len(cells := table.slice(start, step).select(text).collect()):
                rows = pl.int_range(start + 1, start + 1 + len(cells), eager=True)
                yield Grid(rows, cells, cells.with_columns(stored))
                start += step

    return Source([tidy(name) for name in schema], read, "Parquet")


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        # No cell can hold these, so the column counts as empty.
        return pl.when(column.is_null()).then(pl.lit(None, pl.String))
    return column.cast(pl.String)
