"""A folder of Parquet files as one table, the way Dask, Spark and pandas write it."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tailsvm._io.tables.limits import TableError

_SUFFIXES = (".parquet", ".parq", ".pq")
_INDEXES = ("__null_dask_index__", "__index_level_0__")  # Row labels, saved as if columns.
_NULL = "__HIVE_DEFAULT_PARTITION__"


def scan_file(path: Path) -> pl.LazyFrame:
    table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    return table.drop(_INDEXES, strict=False)


@dataclass(frozen=True)
class Part:
    """One file, by its `name` within the folder. A subfolder like region=North adds a column."""

    folder: Path
    name: Path

    def scan(self) -> pl.LazyFrame:
        pairs = (map(unquote, each.split("=", 1)) for each in self.name.parent.parts if "=" in each)
        keys = [pl.lit(None if text == _NULL else text, pl.String).alias(k) for k, text in pairs]
        return scan_file(self.folder / self.name).with_columns(keys)


def parts_of(folder: Path) -> list[Part]:
    """The files in order, part.2 before part.10. Names that start with . or _ are not data."""
    names = [
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file()
    ]
    names = [name for name in names if not any(each[0] in "._" for each in name.parts)]
    if not names:
        raise TableError(f"The folder {folder} holds no Parquet files.")
    names.sort(key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name.as_posix()))
    return [Part(folder.resolve(), name) for name in names]


def joined(tables: list[pl.LazyFrame]) -> pl.LazyFrame:
    return pl.concat(tables, how="diagonal_relaxed")
