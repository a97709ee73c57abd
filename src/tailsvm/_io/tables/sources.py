"""Opening a table, in the format that its first bytes show."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.delimited import open_delimited
from tailsvm._io.tables.grid import Source
from tailsvm._io.tables.libsvm import is_libsvm, open_libsvm
from tailsvm._io.tables.limits import MAX_UNPACKED_BYTES
from tailsvm._io.tables.parquet import joined, open_parquet, parts_of, scan_file
from tailsvm._io.tables.rules import Options
from tailsvm._io.tables.workbooks import open_workbook

Readable = str | os.PathLike[str] | BinaryIO | pl.LazyFrame
_ZIP = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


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
            path = _unpacked(_as_file(source, stack), stack)
        except (
            OSError,
            EOFError,
            zlib.error,
            lzma.LZMAError,
            zipfile.BadZipFile,
            RuntimeError,
        ) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {source}: {reason}.") from None
        start = _first_bytes(path)
        if start == b"PAR1":
            yield open_parquet(scan_file(path), only)
        elif start in (_ZIP, b"\xd0\xcf\x11\xe0"):
            yield open_workbook(path, wanted, options)
        elif options.separator is None and is_libsvm(path):
            yield open_libsvm(path)
        else:
            yield open_delimited(path, wanted, options, lambda: _scratch(stack))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unpacked(path: Path, stack: ExitStack) -> Path:
    """A temporary copy of what gzip, bzip2, xz or a zip of one file holds; else the file itself."""
    start = _first_bytes(path)
    if start[:3] in _OPENERS:
        packed = stack.enter_context(_OPENERS[start[:3]](path))
    elif start == _ZIP and zipfile.is_zipfile(path):
        archive = stack.enter_context(zipfile.ZipFile(path))
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX" in n)]
        if len(names) != 1:
            return path
        packed = stack.enter_context(archive.open(names[0]))
    else:
        return path
    with (path := _scratch(stack)).open("wb") as copy:
        while block := packed.read(1 << 20):
            if copy.write(block) and copy.tell() > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"The file unpacks to over {MAX_UNPACKED_BYTES / 1e6:,.0f} MB, which is the "
                    "limit. Unpack it first."
                )
    return path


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
