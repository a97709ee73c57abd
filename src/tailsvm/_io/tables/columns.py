"""Turning a column of text into values of one kind, or stopping at the cell that does not fit."""

import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import dates, numbers
from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.labels import MISSING
from tailsvm._io.tables.limits import listing, quote
from tailsvm._io.tables.names import label_key
from tailsvm._io.tables.rules import ColumnRule, Options

# A spreadsheet saves TRUE and FALSE in its user's language.
TRUTH = dict.fromkeys(["true", "wahr", "vrai", "waar", "verdadero", "vero", "sand"], True)
TRUTH |= dict.fromkeys(["false", "falsch", "faux", "onwaar", "falso", "falsk"], False)
ANSWERS = {"yes": True, "no": False}
BOOLEANS = TRUTH | ANSWERS | {"y": True, "n": False, "t": True, "f": False, "1": True, "0": False}
MARK_NAMES = {".": "a decimal point", ",": "a decimal comma"}
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NEVER_ZERO = {
    "limit": "is no limit that a loss can stay under. Empty the cell if there is none.",
    "maximum": "is no maximum that a loss can have. Empty the cell if there is none.",
    "offset": "is no factor. --offset takes factors, such as 0.9 or 1, not their logarithms.",
}


def is_filled(cells: pl.Series) -> pl.Series:
    return ~numbers.plain(cells).str.to_lowercase().is_in(MISSING).fill_null(True)


def sample(cells: pl.Series, size: int = 2_000) -> pl.Series:
    """Some filled cells, made plain, from all over a column."""
    if len(cells) > size:
        some = sample(cells.sample(size, seed=0), size)
        if 2 * len(some) >= size:
            return some
    if cells.dtype.is_numeric():
        return cells.drop_nulls().head(size).cast(pl.String)
    cells = cells.filter(is_filled(cells))
    return numbers.plain(cells.sample(size, seed=0) if len(cells) > size else cells)


def mostly(test: Callable[[pl.Series], pl.Series], cells: pl.Series) -> bool:
    """Whether half of the cells, or half of the distinct ones, pass a test."""
    return any(0 < len(part) <= 2 * test(part).sum() for part in (cells, cells.unique()))


def all_filled(columns: Iterable[pl.Series]) -> pl.Series:
    """Which rows have a value in every one of these typed columns."""
    first, *others = columns
    filled = (values.is_not_null() for values in others if values.has_nulls())
    return reduce(operator.and_, filled, first.is_not_null()).alias("complete")


class ColumnReader:
    """Types the columns of one file, and keeps each column's spelling from piece to piece.

    A spelling (decimal mark or date order) comes from the options, else from the column, else for
    a decimal mark from the other columns, else from the training file if `saved_alike`.
    `whole_file` is read only when a piece does not settle it.
    """

    def __init__(
        self,
        options: Options,
        whole_file: Callable[[], Iterable[RawRows]],
        saved_alike: bool = False,
        advice: str = "",
    ) -> None:
        self.options, self.whole_file, self.saved_alike = options, whole_file, saved_alike
        self.advice = advice  # ends the message about a cell that does not fit
        self.spellings: dict[int, str] = {}
        self.layouts: dict[int, str] = {}
        self.orders: dict[int, str] = {}  # also where any order would do, as for 01/01/2024
        self.last_years: dict[int, int] = {}
        self.notes: list[str] = []

    def read(self, grid: RawRows, index: int, column: ColumnRule) -> pl.Series:
        """The values of the grid's column `index`; null where a cell is empty.

        The series does not get the column's name: polars takes a name such as "*" for a pattern.
        """
        if column.kind == "text":
            return column.vocabulary.labels(grid, index)
        if column.kind == "number":
            values = self._numbers(grid, index, column)
            if values.null_count() == len(values):  # True and false may stand for 1 and 0.
                values = _booleans(grid, index).cast(pl.Float64)
            if values.null_count() == len(values):
                values = self._durations(grid, index, column)
        elif column.kind == "boolean":
            values = _booleans(grid, index)
        else:
            values = self._dates(grid, index, column)
        if values.has_nulls():
            self._refuse_strays(grid, index, column, values.is_null().arg_true())
        return values.cast(pl.Date) if column.kind == "date" else values

    def _durations(self, grid: RawRows, index: int, column: ColumnRule) -> pl.Series:
        values = numbers.parse_each(grid.column(index), dates.duration, pl.Float64)
        if values.null_count() < len(values) and index not in self.layouts:
            self.layouts[index] = "duration"
            self.notes.append(f"Column {quote(column.name)} was read in days: 36:00 is 1.5.")
        return values

    def _refuse_strays(
        self, grid: RawRows, index: int, column: ColumnRule, gaps: pl.Series
    ) -> None:
        unread = grid.cells.to_series(index).gather(gaps).cast(pl.String)
        if len(strays := gaps.filter(is_filled(unread))):
            more = f" (nor are {len(strays) - 1:,} more cells)" if len(strays) > 1 else ""
            problem = f"is not {self._expected(index, column)}{more}. Correct it or empty it"
            raise cell_error(grid, index, strays[0], column, f"{problem}{self.advice}.")

    def _expected(self, index: int, column: ColumnRule) -> str:
        if column.kind == "number":
            mark = self.spellings.get(index)
            return f"a number with {MARK_NAMES[mark]}" if mark else "a number"
        return "true or false" if column.kind == "boolean" else "a date in the column's format"

    def _numbers(self, grid: RawRows, index: int, column: ColumnRule) -> pl.Series:
        if (ready := grid.cells.to_series(index)).dtype.is_numeric():
            mark = self.options.decimal or ("." if ready.dtype.is_float() else None)
            if mark and grid.stored is None:
                self.spellings[index] = mark
            return numbers.only_finite(ready.cast(pl.Float64))
        cells = grid.typed_in(index)
        mark = self.options.decimal or self.spellings.get(index)
        if grid.stored is None:
            mark = mark or numbers.proven_mark(cells.head(1_000))
            if (values := numbers.parse_bare(cells, mark)).null_count() == cells.null_count():
                self.spellings |= {index: mark} if mark else {}
                return numbers.only_finite(values) if mark else values
        mark = mark or numbers.proven_mark(cells)
        values = numbers.parse_numbers(cells, mark or ".")
        if not mark and cells.str.contains(numbers.MARKS).any():
            doubtful = (values != numbers.parse_numbers(cells, ",")).arg_true()
            if len(doubtful):
                mark = self._mark_from_elsewhere(grid, index, doubtful[0], column)
                values = numbers.parse_numbers(cells, mark)
        if mark:
            self.spellings[index] = mark
        if grid.stored is not None:
            stored = numbers.parse_numbers(grid.column(index), ".")
            values = stored.zip_with(grid.stored.to_series(index), values)
        _check_one_currency(grid, index, column, values)
        return values

    def _mark_from_elsewhere(self, grid: RawRows, index: int, at: int, column: ColumnRule) -> str:
        marks = {self._marks[index]} if index in self._marks else set(self._marks.values())
        if len(marks) == 1:
            return marks.pop()
        if not marks and self.saved_alike and column.spelling:
            return self._as_in_training(column, MARK_NAMES, "--decimal")
        problem = (
            "has one value with a decimal point and another with a decimal comma, and the file "
            "does not show which it uses. Give --decimal point or --decimal comma."
        )
        raise cell_error(grid, index, at, column, problem)

    @cached_property
    def _marks(self) -> dict[int, str]:
        """The decimal mark that each column of numbers proves, whether the model uses it or not."""
        marks: dict[int, str] = {}
        for grid in self.whole_file():
            for index in set(range(grid.cells.width)) - set(marks):
                if (dtype := grid.cells.to_series(index).dtype).is_numeric():
                    marks |= {index: "."} if dtype.is_float() and grid.stored is None else {}
                    continue
                cells = grid.typed_in(index)
                if (mark := numbers.proven_mark(cells)) and mostly(
                    numbers.is_number, sample(cells)
                ):
                    marks[index] = mark
        return marks

    def _dates(self, grid: RawRows, index: int, column: ColumnRule) -> pl.Series:
        cells = grid.column(index)
        if self.layouts.get(index, "year first") == "year first":
            values = dates.parse_iso(cells, as_days=column.kind == "date")
            if values is not None:
                self.layouts[index] = "year first"
                return values
        layout = self.layouts.get(index) or self._layout(cells, index, column)
        if layout == "numeric" and index not in self.orders:
            self.orders[index] = self._order(grid, index, column)
        cleaned, order = numbers.plain(grid.distinct(index)), self.orders.get(index, "dmy")
        if index not in self.last_years and (years := dates.short_years(cleaned, layout, order)):
            last = self.options.last_year or column.last_year or dates.fitting_last_year(years)
            self.last_years[index] = last
            self.notes.append(
                f"Column {quote(column.name)} has two-digit years. They were read as {last - 99} "
                f"to {last}; --last-year changes that."
            )
        last = self.last_years.get(index, dates.LAST_YEAR)
        parse = partial(dates.moment, layout=layout, order=order, last_year=last)
        return numbers.parse_each(cells, parse, pl.Datetime("us"))

    def last_year_around(self, moments: pl.Series) -> int | None:
        """For later files: the end of the hundred years that are centred on a training column."""
        years = moments.drop_nulls().dt.year().to_numpy()
        if self.options.last_year or not len(years):
            return self.options.last_year
        # The end of a policy that is still open, 9999-12-31, says nothing of the others.
        years = years[abs(years - np.median(years)) < 100]
        return int(years.min() + years.max()) // 2 + 50 if len(years) else None

    def _layout(self, cells: pl.Series, index: int, column: ColumnRule) -> str:
        if layout := dates.find_layout(sample(cells).to_list()):
            self.layouts[index] = layout
        if layout == "serial":
            self.notes.append(f"Column {quote(column.name)} was read as a spreadsheet's days.")
        return layout or "year first"

    def _order(self, grid: RawRows, index: int, column: ColumnRule) -> str:
        if order := self.options.date_order:
            self.spellings[index] = order
            return order
        days = _days(grid.distinct(index)).unique().to_list()
        found = dates.readings(days)
        # A piece in which only one order fits every date spares a pass over the file.
        if len(found) > 1 or any(None in moments for moments in found.values()):
            days = list(
                {day for piece in self.whole_file() for day in _days(piece.distinct(index))}
            )
            found = dates.readings(days)
        orders = list(found)
        doubtful = [
            day for day, *ways in zip(days, *found.values(), strict=True) if len({*ways}) > 1
        ]
        if not doubtful:
            order = orders[0]
        elif self.saved_alike and column.spelling in orders:
            order = self._as_in_training(column, ORDER_NAMES, "--date-order")
        else:
            at = _days(grid.column(index)).is_in(doubtful).arg_max() or 0
            problem = (
                f"and the other dates can be read {' or '.join(ORDER_NAMES[o] for o in orders)}. "
                f"Give {' or '.join(f'--date-order {order}' for order in orders)}."
            )
            raise cell_error(grid, index, at, column, problem)
        if doubtful or len(orders) == 1:
            self.spellings[index] = order
        return order

    def _as_in_training(self, column: ColumnRule, names: dict[str, str], flag: str) -> str:
        assert column.spelling
        self.notes.append(
            f"Column {quote(column.name)} can be read in two ways. It was read as in the training "
            f"file ({names[column.spelling]}); {flag} changes that."
        )
        return column.spelling


def cell_error(grid: RawRows, index: int, at: int, column: ColumnRule, problem: str) -> InputError:
    value = quote(grid.column(index)[at].strip())
    return InputError(f"Column {quote(column.name)}, row {grid.rows[at]}: {value} {problem}")


def check_role(grid: RawRows, index: int, column: ColumnRule, role: str, values: pl.Series) -> None:
    """Stop at an amount that cannot be a weight, an exposure, an offset, a limit or the like."""
    for at in values.is_null().arg_true() if role == "date" else ():
        raise InputError(f"Column {quote(column.name)}, row {grid.rows[at]}: --date needs a date.")
    if role in ("id", "date"):
        return
    for at in (values < 0).arg_true():
        raise cell_error(grid, index, at, column, f"is a negative {role.removesuffix('s')}.")
    for at in (values == 0).arg_true() if role in _NEVER_ZERO else ():
        raise cell_error(grid, index, at, column, _NEVER_ZERO[role])


def _days(cells: pl.Series) -> pl.Series:
    """Dates without their times, so that few are distinct."""
    return numbers.plain(cells).str.replace(r"[Tt,: ]+[0-9]{1,2}:[0-9]{2}.*", "")


def is_new(column: ColumnRule, values: pl.Series) -> pl.Series:
    """Which of a column's values are categories that the model has not seen."""
    if not column.categories:
        return pl.repeat(False, len(values), eager=True)
    return ~values.is_in(column.categories).fill_null(True)


def refuse_unknown(grid: RawRows, index: int, column: ColumnRule, values: pl.Series) -> None:
    """Stop at the first gap or new category, for `--missing error`."""
    for at in values.is_null().arg_true():
        raise InputError(
            f"Column {quote(column.name)}, row {grid.rows[at]}: the cell is empty or NA "
            f"({values.null_count():,} such). Fill it, or give --missing model or --missing drop."
        )
    for at in is_new(column, values).arg_true():
        choices = listing([quote(category) for category in column.categories], most=12)
        problem = f"was not seen in training. The model knows {choices}. Or give --missing model."
        raise cell_error(grid, index, at, column, problem)


def _booleans(grid: RawRows, index: int) -> pl.Series:
    cells, distinct = grid.column(index), grid.distinct(index)
    meanings = {text: BOOLEANS.get(label_key(text)) for text in distinct}
    values = cells.is_in([text for text, meaning in meanings.items() if meaning])
    others = [text for text, meaning in meanings.items() if meaning is None]
    return values.set(cells.is_in(others).fill_null(False), None) if others else values


def _check_one_currency(grid: RawRows, index: int, column: ColumnRule, values: pl.Series) -> None:
    cells = grid.column(index)
    if not cells.str.contains("[^-+.,0-9 ]").any():
        return
    marked = (cells.str.contains(numbers.CURRENCY) & values.is_not_null()).arg_true()
    if len(marked):
        signs = cells.gather(marked).str.extract(numbers.CURRENCY, 0).str.strip_suffix(".")
        signs = signs.replace({"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "Kr": "kr"})
        for at in marked.filter(signs != signs[0]):
            problem = f"is in another currency than row {grid.rows[marked[0]]} ({signs[0]})."
            raise cell_error(grid, index, at, column, f"{problem} Convert it.")
