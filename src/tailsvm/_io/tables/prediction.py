"""A table to predict for, read under a model's rules in pieces of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tailsvm._io.tables.columns import ColumnReader, all_filled
from tailsvm._io.tables.names import find_name
from tailsvm._io.tables.rules import Options, Rules
from tailsvm._io.tables.sources import Readable, open_source
from tailsvm._io.tables.totals import check_total_label


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a file. All but `X` cover the incomplete rows too."""

    X: pl.DataFrame  # the complete rows, with the model's features in the model's order
    complete: pl.Series  # whether each row is in X
    rows: pl.Series  # each row's number in the file
    names: tuple[str, ...]  # the file's header
    cells: pl.DataFrame  # the file's own cells as text, in the order of `names`
    notes: tuple[str, ...]
    first: bool


def read_pieces(
    source: Readable, rules: Rules, options: Options | None = None, max_rows: int = 100_000
) -> Iterator[Piece]:
    """Every filled row of a table, in order. Columns that the model does not use are not typed."""
    options = options or Options()
    names = [column.name for column in rules.features]
    with open_source(source, names, options) as file:
        used = {find_name(column.name, file.names): column for column in rules.features}
        reader = ColumnReader(options, file.grids, file.separator == rules.separator)
        # One row may hold a category "Total"; a row of totals has its label in the first column.
        label_column = [] if 0 in used and used[0].kind == "text" else [0]
        notes, first = [file.note], True
        for whole in file.grids():
            check_total_label(whole, file.names, label_column)
            for start in range(0, max(len(whole), 1), max_rows):
                grid = whole[start : start + max_rows]
                values = [reader.read(grid, index, column) for index, column in used.items()]
                complete = all_filled(values)
                if not complete.all():
                    values = [column.filter(complete) for column in values]
                yield Piece(
                    X=pl.DataFrame(dict(zip(names, values, strict=True))),
                    complete=complete,
                    rows=grid.rows,
                    names=tuple(file.names),
                    cells=grid.cells,
                    notes=(*notes, *reader.notes),
                    first=first,
                )
                notes, reader.notes, first = [], [], False
