"""Opening a table, in the format that its first bytes show."""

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
from tailsvm._io.tables.grid import Source
from tailsvm._io.tables.limits import TableError
from tailsvm._io.tables.parquet import joined, open_parquet, parts_of, scan_file
from tailsvm._io.tables.rules import Options
from tailsvm._io.tables.workbooks import open_workbook

Readable = str | os.PathLike[str] | BinaryIO | pl.LazyFrame


@contextmanager
def open_source(
    source: Readable, wanted: Sequence[str], options: Options, reads_all: bool = True
) -> Iterator[Source]:
    """Open a table whose header should hold the `wanted` names. Unless `reads_all`, the other
    columns of a Parquet table are not read."""
    only = None if reads_all else wanted
    if isinstance(source, str | os.PathLike) and source not in ("-", "") and Path(source).is_dir():
        source = joined([part.scan() for part in parts_of(Path(source))])
    if isinstance(source, pl.LazyFrame):
        yield open_parquet(source, only)
        return
    with ExitStack() as stack:
        try:
            path = _as_file(source, stack)
            with path.open("rb") as file:
                start = file.read(4)
        except OSError as error:
            raise TableError(f"Cannot read {source}: {error.strerror}.") from None
        if start == b"PAR1":
            yield open_parquet(scan_file(path), only)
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
