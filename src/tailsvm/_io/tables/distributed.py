"""A folder of Parquet files read on a Dask cluster, a file to a task, by the usual rules.

The columns and their kinds come from a seeded sample, and the categories from all rows.
"""

from collections.abc import Callable, Iterator, Sequence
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
from tailsvm._io.tables.limits import MAX_CATEGORIES
from tailsvm._io.tables.names import label_key
from tailsvm._io.tables.notes import NoRows
from tailsvm._io.tables.parquet import Part, joined, parquet_errors, parts_of
from tailsvm._io.tables.prediction import Piece, read_pieces
from tailsvm._io.tables.rules import ColumnRule, Options, Rules
from tailsvm._io.tables.sources import open_source
from tailsvm._io.tables.training import TrainingTable, reread_training

_OWN = "\0"  # Starts the name of a column that is no feature; no table's names have it.
_TASK_ROWS = 200_000  # Of a table to predict for.


@dataclass(frozen=True, eq=False)
class FolderRows:
    """The usable rows as Dask collections. `options` are the keywords of a model's `fit`."""

    X: Any
    y: Any
    weights: Any
    options: dict[str, Any]
    count: int
    rules: Rules  # With the categories of all rows.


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

    def rows(self, rules: Rules, weight_kind: str) -> FolderRows:
        """Read all files onto the workers, under a sample's rules."""
        texts = [column for column in rules.columns if column.kind == "text" and column != rules.id]
        found = self._each(partial(_categories, texts, self._options), self.parts) if texts else []
        widened = {c.name: _with_all(c, [each[c.name] for each in found]) for c in texts}
        rules = rules.map(lambda column: widened.get(column.name, column))
        read = partial(_of_table, rules, self._options, (), _as_frame)
        frames = self._connection.client.map(read, self.parts, pure=False)
        outlines = self._each(_outline, frames)
        kept = [frame for frame, outline in zip(frames, outlines, strict=True) if outline]
        metas, lengths, sums = zip(*filter(None, outlines), strict=True)
        frame = dd.from_delayed(kept, meta=metas[0], verify_meta=False)
        own = {name[1:]: frame[name] for name in frame.columns if name.startswith(_OWN)}
        weights = own.pop("weights", None)
        if weights is not None and weight_kind == "sampling":
            weights = weights / (sum(sums) / sum(lengths))
        X = frame[[column.name for column in rules.features]]
        return FolderRows(X, own.pop("y"), weights, own, sum(lengths), rules)

    def each_table(
        self, rules: Rules, others: Sequence[str], work: Callable[[TrainingTable], Any]
    ) -> list[Any]:
        """`work` of each file that has usable rows, done where it was read. It is not None."""
        found = self._each(partial(_of_table, rules, self._options, others, work), self.parts)
        return [each for each in found if each is not None]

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


def _of_table(rules: Rules, options: Options, others: Sequence[str], work: Any, part: Part) -> Any:
    with _errors_of(part):
        try:
            table = reread_training(part.scan(), rules, options, others)
        except NoRows:
            return None
        return work(table)


def _as_frame(table: TrainingTable) -> Any:
    own = {"y": table.y.to_numpy(), "weights": table.sample_weight("repeats")} | table.fit_options
    named = {_OWN + name: values for name, values in own.items() if values is not None}
    return table.X.to_pandas().assign(**named)


def _outline(frame: Any) -> tuple[Any, int, float] | None:
    """No row of a frame, its length, and its weight."""
    if frame is None:
        return None
    return frame[:0].copy(), len(frame), float(np.sum(frame.get(f"{_OWN}weights", 0)))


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
