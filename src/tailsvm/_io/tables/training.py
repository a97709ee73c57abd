"""A training table: choose the columns, find their kinds, and keep the complete rows."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import polars as pl

from tailsvm._io.tables import columns, dates, numbers
from tailsvm._io.tables.columns import ColumnReader
from tailsvm._io.tables.grid import Grid, Source, Types
from tailsvm._io.tables.limits import MAX_CATEGORIES, TableError, listing, quote
from tailsvm._io.tables.names import find_name, label_key, name_key
from tailsvm._io.tables.notes import describe_column, describe_rows
from tailsvm._io.tables.rules import Column, Options, Rules
from tailsvm._io.tables.sources import Readable, open_source
from tailsvm._io.tables.totals import check_total_label, check_total_value

_ID_NAME = re.compile(r"(?i:(?:^|[ _.-])(?:id|no|nr)\.?$|^(?:rownames|unnamed: 0)$)|[a-z]I[Dd]$")
_FEW = 5  # so few values do not show what a column is for
_EMPTY = "it is empty"
_ADVICE = "; for a column of categories, give --categorical"


@dataclass(frozen=True)
class Table:
    """The complete rows of a training file."""

    X: pl.DataFrame
    y: pl.Series
    weights: pl.Series | None
    rows: pl.Series  # each row's number in the file
    rules: Rules
    notes: tuple[str, ...]
    remarks: tuple[str, ...]  # the notes, without those that describe a column
    n_left_out: int  # rows


def read_training(
    source: Readable,
    target: str,
    features: Sequence[str] | None = None,
    weights: str | None = None,
    categorical: Sequence[str] = (),
    options: Options | None = None,
) -> Table:
    """Read a table to fit. `categorical` names columns that are text whatever they look like.

    The features default to the other columns, without IDs, empty columns and constant text. They
    are sorted by name, so that the model does not depend on the file's order of columns.
    """
    roles = [target] if weights is None else [target, weights]
    options = options or Options()
    file, grid = _load(source, [*roles, *(features or [])], categorical, options)
    names = file.names
    texts = {find_name(name, names) for name in categorical}
    fixed = [find_name(name, names) for name in roles]
    notes = [file.note]
    if features is None:
        chosen = _default_features(grid, names, fixed, texts, notes)
    else:
        chosen = [find_name(name, names) for name in features]
    indices = chosen + fixed
    for index in indices:
        if indices.count(index) > 1:
            raise TableError(
                f"Column {quote(names[index])} is given twice as target, feature or weights."
            )
    if not chosen:
        raise TableError(" ".join(["No column is left to predict from.", *notes[1:]]))
    check_total_label(grid, names, range(len(names)))
    found = tuple(_rule(grid, i, names[i], i in texts, False) for i in chosen)
    goal = _rule(grid, fixed[0], names[fixed[0]], fixed[0] in texts, True)
    weight = None if weights is None else Column(names[fixed[1]], "number")
    rules = Rules(found, goal, weight, file.separator)
    reader = ColumnReader(options, lambda: [grid], advice=_ADVICE)
    return _table(grid, indices, rules, reader, notes, learn=True)


def reread_training(source: Readable, rules: Rules, options: Options | None = None) -> Table:
    """Read a model's training table again, under the rules that it gave the first time."""
    options = options or Options()
    texts = [column.name for column in rules.columns if column.kind != "number"]
    file, grid = _load(source, [column.name for column in rules.columns], texts, options)
    indices = [find_name(column.name, file.names) for column in rules.columns]
    check_total_label(grid, file.names, range(len(file.names)))
    reader = ColumnReader(options, lambda: [grid], file.separator == rules.separator)
    notes = [file.note]
    if unused := [quote(name) for i, name in enumerate(file.names) if name and i not in indices]:
        notes.append(f"The model does not use {listing(unused)}.")
    return _table(grid, indices, rules, reader, notes, learn=False)


def _load(
    source: Readable, wanted: Sequence[str], texts: Sequence[str], options: Options
) -> tuple[Source, Grid]:
    with open_source(source, wanted, options) as file:
        for name in wanted:  # a misspelling should not wait for a long read
            find_name(name, file.names)
        as_text = {str(find_name(name, file.names)) for name in texts}

        def find_types(cells: pl.DataFrame) -> Types:
            types = {c.name: numbers.plain_type(c, options.decimal) for c in cells}
            return {name: kind for name, kind in types.items() if kind and name not in as_text}

        grid = file.whole(find_types)
    if not len(grid):
        raise TableError("The table has no rows below its header.")
    return file, grid


def _default_features(
    grid: Grid, names: list[str], fixed: list[int], texts: set[int], notes: list[str]
) -> list[int]:
    chosen = []
    for index, name in enumerate(names):
        if index in fixed:
            continue
        reason = _why_left_out(grid, index, name, index in texts)
        if reason is None:
            if names.count(name) > 1:
                find_name(name, names)  # raises, with both positions
            chosen.append(index)
        elif name or reason != _EMPTY:  # a closing separator is not worth a note
            notes.append(f"Left out column {quote(name) if name else index + 1}: {reason}.")
    return sorted(chosen, key=lambda index: (name_key(names[index]), names[index]))


def _why_left_out(grid: Grid, index: int, name: str, is_text: bool) -> str | None:
    cells = grid.cells.to_series(index)
    if name and cells.dtype.is_numeric() and not _ID_NAME.search(name):
        return None
    some = columns.sample(cells)
    if not len(some):
        return _EMPTY
    if not name:
        return "it has no name"
    if is_text or len(some) <= _FEW:
        return None
    if _is_id(some, name):
        return f"nearly every value is distinct, as in an ID ({quote(some[0])})"
    if some.n_unique() == 1 and _kind(some, is_target=False) == "text":
        only = len(columns.common_spellings(grid, index)) == 1
        return f"its only value is {quote(some[0])}" if only else None
    return None


def _is_id(some: pl.Series, name: str) -> bool:
    """Distinct text; or distinct whole numbers under a name such as policy_id."""
    if not _nearly_all_distinct(some):
        return False
    if _ID_NAME.search(name) and some.str.contains(r"^[0-9]+(\.0)?$").all():
        return True
    return _kind(some, is_target=False) == "text"


def _nearly_all_distinct(some: pl.Series) -> bool:
    return len(some) > _FEW and some.n_unique() > 0.9 * len(some)


def _kind(some: pl.Series, is_target: bool) -> str:
    """Half of the cells decide, so that a stray word is an error and not a category."""
    if columns.mostly(numbers.is_number, some):
        return "number"
    if columns.mostly(lambda cells: dates.find_layout(cells)[1], some):
        return "datetime"
    # A target keeps its yes and no, to be predicted in the same words.
    words = columns.TRUTH if is_target else columns.TRUTH | columns.ANSWERS
    return "boolean" if all(label_key(text) in words for text in some.unique()) else "text"


def _rule(grid: Grid, index: int, name: str, is_text: bool, is_target: bool) -> Column:
    cells = grid.cells.to_series(index)
    if not (is_text or is_target) and _holds_compact_dates(grid, index):
        return Column(name, "datetime")
    if cells.dtype.is_numeric():
        return Column(name, "number")
    some = columns.sample(cells)
    if not len(some):
        raise TableError(f"Column {quote(name)} is empty.")
    kind = "text" if is_text else _kind(some, is_target)
    if kind == "datetime" and is_target:
        raise TableError(f"The target {quote(name)} holds dates; it must hold numbers or classes.")
    if kind == "boolean":  # the sample may have missed a third answer
        known = [*columns.TRUTH, *columns.ANSWERS, *columns.MISSING]
        kind = kind if all(label_key(t) in known for t in grid.distinct(index)) else "text"
    if kind == "text" and not is_text and _nearly_all_distinct(some):
        raise TableError(
            f"Column {quote(name)} holds text such as {quote(some[0])}, with nearly every value "
            "distinct, as in an ID. A model needs numbers, dates or categories."
        )
    # Refused before any work on the labels: case and padding cannot account for so many.
    if kind == "text" and len(grid.distinct(index)) > 20 * MAX_CATEGORIES:
        raise _too_many_categories(name)
    return Column(name, kind)


def _holds_compact_dates(grid: Grid, index: int) -> bool:
    """As a number, 20240101 would lie 8,870 after 20231231."""
    if not dates.are_compact(columns.sample(grid.cells.to_series(index).head(100))):
        return False
    distinct = grid.distinct(index)
    distinct = numbers.plain(distinct.filter(columns.is_filled(distinct)))
    return len(distinct) > _FEW and dates.are_compact(distinct)


def _too_many_categories(name: str) -> TableError:
    return TableError(
        f"Column {quote(name)} has more categories than the limit of {MAX_CATEGORIES:,}. "
        "Group them, or leave the column out of --features."
    )


def _table(
    grid: Grid,
    indices: list[int],
    rules: Rules,
    reader: ColumnReader,
    notes: list[str],
    learn: bool,
) -> Table:
    """Type the columns and drop incomplete rows. With `learn`, fit the rules to what remains."""

    def first_reading(index: int, column: Column) -> pl.Series:
        # Labels wait until the rows are chosen: a category counts only if a complete row has it.
        if column.kind == "text":
            return columns.filled_labels(grid, index)
        return reader.read(grid, index, column)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        read = pool.map(first_reading, indices, rules.columns)
        values = {column.name: series for column, series in zip(rules.columns, read, strict=True)}
    check_total_value(grid, values[rules.target.name], rules.target.name)
    if rules.weights:
        for at in (values[rules.weights.name] < 0).arg_true():
            raise columns.cell_error(grid, indices[-1], at, rules.weights, "is a negative weight.")
    complete = columns.all_filled(values.values())
    used = complete & (values[rules.weights.name] > 0) if rules.weights else complete
    row_note = describe_rows(grid.rows, complete, used, values)
    if not used.all():
        grid = grid[used.arg_true()]
        values = {name: series.filter(used) for name, series in values.items()}
    final = []
    for index, column in zip(indices, rules.columns, strict=True):
        if learn:
            column = _learn(grid, index, column, values[column.name], reader.spellings.get(index))
        if column.kind == "text":
            values[column.name] = reader.read(grid, index, column)
        elif column.kind == "date":
            values[column.name] = values[column.name].cast(pl.Date)
        final.append(column)
    features, (target, *weights) = final[: len(rules.features)], final[len(rules.features) :]
    described = [describe_column(column, values[column.name]) for column in final]
    closing = (*sorted(reader.notes), *notes[1:], row_note)
    return Table(
        X=pl.DataFrame({column.name: values[column.name] for column in features}),
        y=values[target.name].alias(target.name),
        weights=values[weights[0].name].alias(weights[0].name) if weights else None,
        rows=grid.rows.alias("row"),
        rules=Rules(tuple(features), target, weights[0] if weights else None, rules.separator),
        notes=(notes[0], *described, *closing),
        remarks=(notes[0], *closing),
        n_left_out=len(used) - len(grid),
    )


def _learn(
    grid: Grid, index: int, column: Column, values: pl.Series, spelling: str | None
) -> Column:
    if column.kind == "text":
        categories = columns.common_spellings(grid, index)
        if len(categories) > MAX_CATEGORIES:
            raise _too_many_categories(column.name)
        return replace(column, categories=categories)
    if column.kind == "datetime" and (values.dt.truncate("1d") == values).all():
        column = replace(column, kind="date")
    return replace(column, spelling=spelling)
