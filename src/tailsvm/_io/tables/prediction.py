"""A table to predict for, read under a model's rules in pieces of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tailsvm._io.tables.columns import ColumnReader, all_filled, check_role, refuse_unknown
from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.labels import identifiers
from tailsvm._io.tables.libsvm import with_sparse_rules
from tailsvm._io.tables.limits import listing, quote
from tailsvm._io.tables.rules import ColumnRule, Options, Rules
from tailsvm._io.tables.sources import Readable, open_source
from tailsvm._io.tables.totals import check_total_labels
from tailsvm._io.tables.training import keywords

_ROLES = ("exposure", "offset", "maximum", "id")  # Those that a prediction may use.


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a file. All but `X` and `options` cover the incomplete rows too."""

    X: pl.DataFrame  # the complete rows, with the model's features in the model's order
    options: dict[str, Any]  # the keywords of `predict` that go with X
    complete: pl.Series  # whether each row has what the model needs, and so is in X
    rows: pl.Series  # each row's number in the file
    names: tuple[str, ...]  # the file's header
    cells: pl.DataFrame  # the file's own cells as text, in the order of `names`
    notes: tuple[str, ...]
    first: bool
    sparse: Any = None  # in place of X, for sparse rows

    @property
    def features(self) -> Any:
        """`X` as a model takes it."""
        return self.X if self.X.width else self.sparse


def read_pieces(
    source: Readable, rules: Rules, options: Options | None = None, max_rows: int = 100_000
) -> Iterator[Piece]:
    """Every filled row in order, in at least one piece. A bad cell raises when it is reached."""
    options = options or Options()
    roles = {role: column for role, column in rules.roles.items() if role in _ROLES}
    wanted = [*rules.features, *roles.values()]
    with open_source(source, [c.name for c in wanted or [rules.target]], options) as file:
        rules = rules.within(file.names)
        wanted = [*rules.features, *roles.values()]
        used = {file.find(c.name, rules.advice[c.name]): c for c in wanted}
        reader = ColumnReader(options, file.grids, file.separator == rules.separator)
        # One row may hold a category "Total"; a row of totals has its label in the first column.
        label_column = [] if 0 in used and used[0].kind == "text" else [0]
        notes, first = [file.note], True
        rules = with_sparse_rules(file, rules, options, notes) if rules.sparse_width else rules
        if blank := [quote(file.names[index]) for index in sorted(file.unreadable)]:
            notes.append(f"Left empty, since their type cannot be read: {listing(blank)}.")
        for whole in file.grids():
            check_total_labels(whole, file.names, label_column)
            for start in range(0, max(len(whole), 1), max_rows):
                grid = whole[start : start + max_rows]
                values, complete = _complete_rows(grid, used, roles, rules, reader)
                given = {role: values[c.name] for role, c in roles.items()}
                yield Piece(
                    X=pl.DataFrame({c.name: values[c.name] for c in rules.features}),
                    options=keywords(given, rules.waived, int(complete.sum())),
                    complete=complete,
                    rows=grid.rows,
                    names=tuple(file.names),
                    cells=grid.cells,
                    notes=(*notes, *reader.notes),
                    first=first,
                    sparse=file.sparse.rows(grid.rows, rules) if rules.sparse_width else None,
                )
                notes, reader.notes, first = [], [], False


def _complete_rows(
    grid: RawRows,
    used: dict[int, ColumnRule],
    roles: dict[str, ColumnRule],
    rules: Rules,
    reader: ColumnReader,
) -> tuple[dict[str, pl.Series], pl.Series]:
    values, needed = {}, [grid.rows]
    for index, column in used.items():
        role = next((role for role, own in roles.items() if own == column), None)
        own = identifiers(grid, index) if role == "id" else reader.read(grid, index, column)
        values[column.name] = own
        if role:
            check_role(grid, index, column, role, own)
        is_needed = role in ("exposure", "offset")
        if rules.missing == "error" and (is_needed or column in rules.features):
            refuse_unknown(grid, index, column, own)
        if is_needed or (rules.missing == "drop" and column in rules.features):
            needed.append(own)
    complete = all_filled(needed)
    if not complete.all():
        values = {name: own.filter(complete) for name, own in values.items()}
    return values, complete
