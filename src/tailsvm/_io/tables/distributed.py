"""A folder of Parquet files read on a Dask cluster, a file to a task, by the usual rules.

The columns and their kinds come from a seeded sample, and the categories from all rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import polars as pl

from tailsvm._cluster import sample
from tailsvm._cluster.connection import Connection
from tailsvm._errors import InputError
from tailsvm._io.tables.features import too_many_categories
from tailsvm._io.tables.labels import common_spellings
from tailsvm._io.tables.limits import MAX_CATEGORIES, quote
from tailsvm._io.tables.names import label_key
from tailsvm._io.tables.parquet import Part, joined, parquet_errors, parts_of
from tailsvm._io.tables.prediction import Piece, read_pieces
from tailsvm._io.tables.rules import ColumnRule, Options, Rules
from tailsvm._io.tables.sources import open_source

_TASK_ROWS = 200_000  # Of a table to predict for.


@dataclass(frozen=True, eq=False)
class FolderRows:
    """A Dask frame of the usable rows, their number, their weight, and the rules for all."""

    frame: Any
    count: int
    weight: float
    rules: Rules


class Folder:
    def __init__(self, path: Path, options: Options) -> None:
        self._connection, self._options = Connection(), options
        self.parts = parts_of(path)
        self._lengths = self._each(_length, self.parts)
        self.n_rows = sum(self._lengths)

    def _each(self, function: Callable[..., Any], *columns: list[Any]) -> list[Any]:
        connection = self._connection
        return connection.persevere(
            lambda: connection.gather(connection.client.map(function, *columns, pure=False))
        )

    def sample(self) -> pl.LazyFrame:
        """Rows drawn evenly from all files; all of them, if they are few."""
        rng, ends = np.random.default_rng(sample.SEED), np.cumsum(self._lengths)
        drawn = np.sort(rng.choice(self.n_rows, min(self.n_rows, sample.SIZE), replace=False))
        by_part = np.split(drawn, np.searchsorted(drawn, ends[:-1]))
        rows = [each - start for each, start in zip(by_part, ends - self._lengths, strict=True)]
        return joined([frame.lazy() for frame in self._each(_rows_at, self.parts, rows)])

    def rows(self, rules: Rules) -> FolderRows:
        """Read all files onto the workers, under a sample's rules."""
        texts = [column for column in rules.columns if column.kind == "text"]
        found = self._each(partial(_categories, texts, self._options), self.parts) if texts else []
        widened = {c.name: _with_all(c, [each[c.name] for each in found]) for c in texts}
        rules = rules.map(lambda column: widened.get(column.name, column))
        weights = rules.weights.name if rules.weights else None
        read = partial(_usable_rows, rules, self._options)
        meta = self._each(partial(read, most=0), self.parts[:1])[0]
        frame = dd.from_map(read, self.parts, meta=meta, enforce_metadata=False).persist()
        sizes = self._each(partial(_size, weights), self._connection.client.futures_of(frame))
        return FolderRows(
            frame, sum(size[0] for size in sizes), sum(size[1] for size in sizes), rules
        )

    def visit(self, rules: Rules, work: Callable[[Piece], Any]) -> Iterator[tuple[Piece, Any]]:
        """Each piece of the table in order, with `work` of it done where it was read."""
        tasks, first = [], 0
        for part, length in zip(self.parts, self._lengths, strict=True):
            tasks += [(part, start, first) for start in range(0, max(length, 1), _TASK_ROWS)]
            first += length
        batch = 2 * sum(worker["nthreads"] for worker in self._connection.workers().values())
        visit, is_first = partial(_visit, rules, self._options, work), True
        header: tuple[str, ...] = ()
        for at in range(0, len(tasks), batch):
            for results in self._each(visit, *map(list, zip(*tasks[at : at + batch], strict=True))):
                for piece, result in results:
                    if header and piece.names != header:
                        raise InputError("The folder's files do not all have the same columns.")
                    notes, header = piece.notes if is_first else (), piece.names
                    yield replace(piece, first=is_first, notes=notes), result
                    is_first = False


@contextmanager
def _errors_of(part: Part) -> Iterator[None]:
    try:
        with parquet_errors():
            yield
    except InputError as error:
        raise InputError(f"In {part.name}: {error}") from None


def _length(part: Part) -> int:
    with _errors_of(part):
        return part.scan().select(pl.len()).collect().item()


def _rows_at(part: Part, rows: np.ndarray) -> pl.DataFrame:
    with _errors_of(part):
        return part.scan().collect()[rows]


def _categories(texts: list[ColumnRule], options: Options, part: Part) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {column.name: set() for column in texts}
    with _errors_of(part), open_source(part.scan(), list(found), options, False) as file:
        for grid in file.grids():
            for name, seen in found.items():
                if len(seen) <= MAX_CATEGORIES:
                    seen.update(common_spellings(grid, file.find(name)))
    return found


def _with_all(column: ColumnRule, found: list[set[str]]) -> ColumnRule:
    """Of a category's spellings, the sample's is kept."""
    labels = [*sorted(set().union(*found)), *column.categories]
    spellings = {label_key(label): label for label in labels}
    if len(spellings) > MAX_CATEGORIES:
        raise too_many_categories(column.name)
    return replace(column, categories=tuple(spellings[key] for key in sorted(spellings)))


def _usable_rows(rules: Rules, options: Options, part: Part, most: int | None = None) -> Any:
    weights = rules.weights.name if rules.weights else None
    as_features = Rules(rules.columns, rules.target, missing=rules.missing)
    with _errors_of(part):
        pieces = read_pieces(part.scan().slice(0, most), as_features, options)
        rows = pl.concat([piece.X for piece in pieces])
        rows = rows.filter(rows[rules.target.name].is_not_null())
        if weights and (rows[weights] < 0).any():
            raise InputError(f"Column {quote(weights)} holds a negative weight.")
    return (rows.filter(rows[weights] > 0) if weights else rows).to_pandas()


def _size(weights: str | None, rows: Any) -> tuple[int, float]:
    return len(rows), float(rows[weights].sum() if weights else len(rows))


def _visit(
    rules: Rules, options: Options, work: Any, part: Part, start: int, first: int
) -> list[tuple[Piece, Any]]:
    """Rows are numbered through the whole folder; `first` rows come before this file."""
    try:
        with parquet_errors():
            pieces = list(read_pieces(part.scan().slice(start, _TASK_ROWS), rules, options))
    except InputError as error:
        where = f", after its first {start:,} rows" if start else ""
        raise InputError(f"In {part.name}{where}: {error}") from None
    return [(replace(piece, rows=piece.rows + first + start), work(piece)) for piece in pieces]
