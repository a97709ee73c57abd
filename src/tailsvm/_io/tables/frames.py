"""A caller's frame, read as `tailsvm predict` would read the file that it came from.

Nothing here calls polars, whose threads are gone in a forked process.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tailsvm._errors import AtRows, ColumnName, InputError
from tailsvm._io.tables import dates, numbers
from tailsvm._io.tables.columns import BOOLEANS
from tailsvm._io.tables.labels import MISSING
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.names import find_name, label_key, name_key, tidy
from tailsvm._io.tables.rules import ColumnRule, Rules
from tailsvm._preparation.series import Series, columns_of, read_column, read_text, refuse_rows
from tailsvm._preparation.table import Table
from tailsvm._rating.rows import single_row

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(1)
_EXPECTED = {"number": "a number", "boolean": "true or false", "date": "a date"}


def conform(frame: Any, rules: Rules) -> Table:
    """The model's features, found by name among any others, in its order, kinds and spellings."""
    if table := _plain_quote(frame, rules):
        return table
    given = columns_of(frame)
    names, columns = [tidy(str(name)) for name, _ in given], []
    present = rules.within(names) if any(c.is_optional for c in rules.features) else rules
    for rule in rules.features:
        if present is not rules and rule not in present.features:
            columns.append(Series(rule.name, "number", np.full(len(frame), np.nan)))
            continue
        columns.append(_read(given[find_name(rule.name, names)][1], rule))
        if rules.missing == "error":
            _refuse_unknown(columns[-1], rule)
    return Table(tuple(columns))


def _plain_quote(frame: Any, rules: Rules) -> Table | None:
    """One row whose names, numbers and labels are as in training, in a fifth of the time."""
    if not nw.dependencies.is_pandas_dataframe(frame) or (cells := single_row(frame)) is None:
        return None
    columns = []
    for rule in rules.features:
        name, cell = rule.name, cells.get(rule.name)
        if rule.kind == "text" and type(cell) is str and cell in rule.vocabulary.categories:
            columns.append(Series(name, "category", np.zeros(1, int), (cell,)))
        elif rule.kind in ("number", "boolean") and isinstance(cell, int | float) and cell == cell:
            columns.append(Series(name, "number", np.array([cell], float)))
        elif name in cells and rules.missing != "error":
            columns.append(_read(frame[name], rule))
        elif rule.is_optional and name_key(name) not in map(name_key, cells):
            columns.append(Series(name, "number", np.array([np.nan])))
        else:
            return None
    return Table(tuple(columns))


def _read(column: Any, rule: ColumnRule) -> Series:
    if rule.kind == "text":
        return _categories(read_text(column, rule.name), rule)
    kind: Any = "date" if rule.kind in ("date", "datetime") else "number"
    series = None
    with suppress(InputError):  # A spreadsheet's column may mix numbers with text.
        series = read_column(column, rule.name)
    if series is None or series.kind != kind:
        series = Series(rule.name, kind, _parsed(read_text(column, rule.name), rule))
    return Series(rule.name, kind, np.floor(series.values)) if rule.kind == "date" else series


def _categories(text: Series, rule: ColumnRule) -> Series:
    labels = [*map(rule.vocabulary.label, text.labels), rule.vocabulary.missing_label]
    codes = np.array([-1 if label is None else at for at, label in enumerate(labels)])
    return Series(rule.name, "category", codes[text.values], tuple(each or "" for each in labels))


def _parsed(text: Series, rule: ColumnRule) -> np.ndarray:
    """Of the ways to read a column, those that fit most cells; of these, that of training."""
    cells = list(map(numbers.plain_text, text.labels))
    ways = (_as_dates if rule.kind in ("date", "datetime") else _as_numbers)(cells, rule)
    fewest = min(values.count(None) for values in ways.values())
    ways = {way: values for way, values in ways.items() if values.count(None) == fewest}
    values = ways.get(rule.spelling) or next(iter(ways.values()))
    for at, cell in enumerate(cells):
        if values[at] is None and cell.lower() not in MISSING:
            fault = f"is not {_EXPECTED.get(rule.kind, 'a date')}"
        elif rule.spelling not in ways and any(each[at] != values[at] for each in ways.values()):
            fault = "can be read in two ways. Convert the column to numbers or dates"
        else:
            continue
        row = AtRows(np.argmax(text.values == at))
        raise InputError("Column ", ColumnName(rule.name), ", ", row, f": {quote(cell)} {fault}.")
    return np.array([*values, None], float)[text.values]


def _as_numbers(cells: list[str], rule: ColumnRule) -> dict[Any, list[Any]]:
    ways: dict[Any, Any] = {"truth": lambda cell: BOOLEANS.get(label_key(cell))}
    if rule.kind == "number":
        ways |= {mark: partial(numbers.number, decimal=mark) for mark in ".,"}
        ways["duration"] = dates.duration
    return {way: list(map(parse, cells)) for way, parse in ways.items()}


def _as_dates(cells: list[str], rule: ColumnRule) -> dict[Any, list[Any]]:
    layout, last_year = dates.find_layout(cells) or "year first", rule.last_year or dates.LAST_YEAR
    if layout == "numeric":
        ways = dates.readings(cells, last_year)
    else:
        ways = {layout: [dates.moment(cell, layout, "dmy", last_year) for cell in cells]}
    return {way: [each and (each - _EPOCH) / _DAY for each in ways[way]] for way in ways}


def _refuse_unknown(series: Series, rule: ColumnRule) -> None:
    """For a model that was fitted with `--missing error`."""
    name, remedy = f"Column {rule.name!r}", "Correct them, or fit with --missing model"
    refuse_rows(name, series.is_missing, "a missing value", remedy)
    if rule.kind == "text":
        is_new = np.array([label not in rule.vocabulary.categories for label in series.labels])
        refuse_rows(name, is_new[series.values], "a category not seen in training", remedy)
