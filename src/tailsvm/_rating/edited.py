"""Reading a rating table's workbook, which a person may have edited.

What the sheet Quote would follow is read: moved blocks, more bands or levels, sorted levels, and
notes beside them. Anything else is refused by its sheet and cell.
"""

import datetime
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_rowcol_to_cell

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.series import label_of
from tailsvm._rating.document import KINDS, check_version, column_of
from tailsvm._rating.factors import Axis, Bands, Factor, Levels, Peril, joined
from tailsvm._rating.layout import RELATIVITY, title_of
from tailsvm._rating.rules import (
    FORMAT,
    LOWEST,
    MISSING,
    OTHER,
    days_of,
    depth_of,
    markers_of_depth,
)
from tailsvm._rating.workbook import BASES, COLUMNS, CONTENTS, HEADINGS, RULES
from tailsvm._runtime.workbooks import FIRST_DATE, opened_workbook


@dataclass(frozen=True)
class _Cell:
    """An empty cell's value is empty text, and so is that of an error such as #REF!."""

    sheet: str
    row: int
    column: int
    value: Any

    def refusal(self, wanted: str) -> InputError:
        found = "is empty, or has no computed value" if self.value == "" else f"holds {self.shown}"
        address = xl_rowcol_to_cell(self.row, self.column)
        return InputError(f"Sheet {self.sheet!r}, cell {address} {found}. It must be {wanted}.")

    @property
    def shown(self) -> str:
        return f"the text {self.value[:60]!r}" if isinstance(self.value, str) else self.text

    @property
    def text(self) -> str:
        return label_of(self.value)

    def reads(self, heading: str) -> bool:
        """Whether it holds a heading, in any case and spacing."""
        return self.text.casefold().split() == heading.casefold().split()

    def number(self, wanted: str = "a number", above: float = -math.inf) -> float:
        if type(self.value) not in (int, float) or not above < self.value < math.inf:
            raise self.refusal(wanted)
        return float(self.value)

    def positive(self) -> float:
        return self.number("a positive number", above=0)

    def days(self) -> float:
        """Only a date that Excel lacks may be text, since formulas would pass over any other."""
        is_iso = isinstance(self.value, str) and re.match(r"\d{4}-\d\d-\d\d", self.value)
        try:
            if isinstance(self.value, datetime.date) or (is_iso and self.value < str(FIRST_DATE)):
                return days_of(self.value)
        except ValueError:
            pass
        raise self.refusal("a date")

    def among(self, choices: Any, wanted: str | None = None) -> str:
        if self.text not in choices:
            raise self.refusal(wanted or " or ".join(map(repr, choices)))
        return self.text


class _Sheet:
    def __init__(self, book: Any, name: str) -> None:
        if name not in book.sheet_names:
            raise InputError(f"The workbook has no sheet {name!r}. Restore it, or its name.")
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        self.name, self._rows = name, sheet.to_python(skip_empty_area=False)

    def row(self, at: int, first: int = 0) -> list[_Cell]:
        return [_Cell(self.name, at, *each) for each in enumerate(self._rows[at])][first:]

    def find(self, heading: str, following: str | None = None) -> _Cell:
        """The first cell with a heading that has the `following` one, or anything, beside it."""
        for row in range(len(self._rows)):
            filled = [cell for cell in self.row(row) if cell.value != ""]
            for at, cell in enumerate(filled[:-1]):
                beside = (other.reads(following or other.text) for other in filled[at + 1 :])
                if cell.reads(heading) and any(beside):
                    return cell
        wanted = f"{heading!r} and {following!r}" if following else f"{heading!r} and its columns"
        raise InputError(f"Sheet {self.name!r} has lost its headings, {wanted}, from cell A1 on.")

    def holding(self, text: str) -> _Cell:
        cells = (cell for row in range(len(self._rows)) for cell in self.row(row))
        return next(cell for cell in cells if cell.text == text)

    def below(self, headings: Sequence[_Cell]) -> list[list[_Cell]]:
        """The cells under some headings, in the rows where any of them is filled."""
        rows = (
            [_Cell(self.name, row, h.column, self._rows[row][h.column]) for h in headings]
            for row in range(headings[0].row + 1, len(self._rows))
        )
        return [cells for cells in rows if any(cell.value != "" for cell in cells)]

    def records(self, is_open: bool = False) -> list[list[_Cell]]:
        """The rows of one of the fixed sheets. If it `is_open`, more cells follow the last."""
        titles = HEADINGS[self.name]
        first = self.find(*titles[:2])
        cells = self.row(first.row, first.column)
        by_title = {cell.value: cell for cell in reversed(cells)}
        if lost := [title for title in titles if title not in by_title]:
            raise InputError(
                f"Sheet {self.name!r} has no heading {lost[0]!r} in row {first.row + 1}."
            )
        headings = [by_title[title] for title in titles]
        return self.below(headings + self.row(first.row, headings[-1].column + 1) * is_open)


def read(path: Path) -> dict[str, Any]:
    """The fields of the table in a workbook."""
    with opened_workbook(path) as book:
        if not {RULES, CONTENTS} & set(book.sheet_names):
            raise InputError(
                f"The workbook holds no rating table: it has no sheets {RULES!r} and {CONTENTS!r}."
            )
        facts = {key.text: cell for key, cell in _Sheet(book, RULES).records()}
        if lost := [key for key in ("format", "version", "link", "factors") if key not in facts]:
            raise InputError(f"Sheet {RULES!r} has no row {lost[0]!r} in column A.")
        facts["format"].among([FORMAT])
        check_version(facts["version"].value)
        columns = tuple(map(_column, _Sheet(book, COLUMNS).records()))
        perils = _perils(book, {str(column.name): column.kind for column in columns})
    if (count := sum(len(peril.factors) for peril in perils)) != facts["factors"].value:
        raise facts["factors"].refusal(
            f"the number of rows of {CONTENTS!r}, {count}. To take a factor out, set its "
            "relativities to 1"
        )
    classes = [facts[key].value for key in ("other outcome", "probability of") if key in facts]
    return {
        "perils": perils,
        "columns": columns,
        "link": facts["link"].among(["log", "logit"]),
        "offset_column": facts["offset column"].text if "offset column" in facts else None,
        "has_exposure": "fitted with exposure" in facts,
        "power": facts["power"].number() if "power" in facts else None,
        "classes": tuple(int(c) if type(c) is float and c % 1 == 0 else c for c in classes) or None,
    }


def _column(cells: list[_Cell]) -> Column:
    name, kind, *figures, had_missing = cells
    entry = {"name": name.text, "kind": kind.among(KINDS), "had_missing": had_missing.value}
    for key, cell in zip(HEADINGS[COLUMNS][2:], figures, strict=False):
        if cell.value != "":
            cell.days() if kind.text == "date" else cell.number()
        entry[key] = None if cell.value == "" else cell.value
    return column_of(entry)


def _perils(book: Any, kinds: Mapping[str, str]) -> tuple[Peril, ...]:
    bases = _Sheet(book, BASES).records()
    _refuse_repeats([name for name, *_ in bases])
    factors: dict[str, list[Factor]] = {name.text: [] for name, *_ in bases}
    for sheet, peril, first, *more in _Sheet(book, CONTENTS).records(is_open=True):
        named = [first, *itertools.takewhile(lambda cell: cell.value != "", more)]
        columns = [cell.among(kinds, f"a name on sheet {COLUMNS!r}") for cell in named]
        name = sheet.among(book.sheet_names, "a sheet's name. Restore that sheet, or its name")
        factor = _factor(own := _Sheet(book, name), columns, kinds)
        _refuse_respelling(own, factor, [each for some in factors.values() for each in some])
        factors[peril.among(factors, f"a peril on sheet {BASES!r}")].append(factor)
    return tuple(
        Peril(
            base.positive(),
            tuple(factors[name.text]),
            re.sub(r"^peril \d+$", "", name.text),
            has_offset.among(["True", "False", "1", "0"], "TRUE or FALSE") in ("True", "1"),
        )
        for name, base, has_offset in bases
    )


def _refuse_respelling(sheet: _Sheet, factor: Factor, earlier: list[Factor]) -> None:
    """A label that lost its spelling on one sheet would get the relativity of (other) there."""
    known = joined(axis for each in earlier for axis in each.axes)
    for axis in factor.axes:
        if isinstance(axis, Levels) and isinstance(other := known.get(axis.column), Levels):
            for label, usual in axis.respelt_in(other).items():
                raise sheet.holding(label).refusal(f"spelt as on the other sheets: {usual!r}")


def _factor(sheet: _Sheet, columns: list[str], kinds: Mapping[str, str]) -> Factor:
    down, is_interaction = columns[:-1] or columns, len(columns) > 1
    titles = [title_of(name, kinds[name] == "category") for name in down]
    first = sheet.find(titles[0], None if is_interaction else RELATIVITY)
    header = [cell for cell in sheet.row(first.row, first.column) if cell.value != ""]
    labelled, rest = header[: len(down)], header[len(down) :]
    for cell, title in zip(labelled, titles, strict=False):
        if not cell.reads(title):
            raise cell.refusal(repr(title))
    if is_interaction:
        across = _adjacent(sheet, rest or labelled[-1:])
        if kinds[columns[-1]] != "category":
            across = _before_notes(across)
        elif across[-1].value and not depth_of(across[-1].text):  # Quote looks no further.
            raise across[-1].refusal(
                f"{OTHER!r}. Insert a level before that, and a note further off"
            )
    else:
        across = [next(cell for cell in rest if cell.reads(RELATIVITY))]
    rows = sheet.below([*labelled, *across])
    if not rows:
        raise _Cell(sheet.name, first.row + 1, first.column, "").refusal("a band or a level")
    if len(down) == 1 and kinds[down[0]] != "category":
        rows = rows[: len(_before_notes([row[0] for row in rows]))]
    labels = [*_repeating([row[: len(down)] for row in rows]), *[across] * is_interaction]
    axes, orders = zip(*map(_axis, columns, map(kinds.get, columns), labels), strict=True)
    values = np.array([[cell.positive() for cell in row[len(down) :]] for row in rows])
    return Factor(axes, values.reshape([len(each) for each in labels])[np.ix_(*orders)])


def _adjacent(sheet: _Sheet, filled: list[_Cell]) -> list[_Cell]:
    """The headings from the first on, up to an empty column. A heading left out is among them."""
    cells = sheet.row(filled[0].row, filled[0].column)
    return list(itertools.takewhile(lambda c: c.value != "" or sheet.below([c]), cells))


def _before_notes(cells: list[_Cell]) -> list[_Cell]:
    """The bands, up to the one for missing values. A band added after that would be lost."""
    count = next((at for at, cell in enumerate(cells, 1) if cell.value == MISSING), len(cells))
    for cell in cells[count : count + 1]:
        if not isinstance(cell.value, str):
            raise cell.refusal(f"inserted among the bands, before {MISSING!r}")
    return cells[:count]


def _repeating(rows: list[list[_Cell]]) -> list[list[_Cell]]:
    """Each axis's cells, from rows that list every combination of them in order."""
    if len(rows[0]) == 1:
        return [[row[0] for row in rows]]
    length = len(list(itertools.takewhile(lambda row: row[0].value == rows[0][0].value, rows)))
    for at, row in enumerate(rows):
        for cell, like in zip(
            row, [rows[at - at % length][0], *rows[at % length][1:]], strict=True
        ):
            if cell.value != like.value:
                address = xl_rowcol_to_cell(like.row, like.column)
                raise cell.refusal(f"the same as {address}, since every block has the same rows")
    if len(rows) % length:
        raise rows[-1][0].refusal(f"the last row of a block of {length}, but rows are missing")
    return [[row[0] for row in rows[::length]], *_repeating([row[1:] for row in rows[:length]])]


def _axis(column: str, kind: str | None, cells: list[_Cell]) -> tuple[Axis, list[int]]:
    """The axis, and the place among the cells of each of its own."""
    if kind == "category":
        return _levels(column, cells)
    cells[0].among([LOWEST], f"{LOWEST!r}, the first band")
    cells[-1].among([MISSING], f"followed by {MISSING!r}, which comes last")
    ends = [cell.days() if kind == "date" else cell.number() for cell in cells[1:-1]]
    for before, cell, low, high in zip(cells[1:], cells[2:], ends, ends[1:], strict=False):
        if high <= low:
            address = xl_rowcol_to_cell(before.row, before.column)
            raise cell.refusal(f"above {before.text}, the end in {address}")
    return Bands(column, np.array(ends)), list(range(len(cells)))


def _levels(column: str, cells: list[_Cell]) -> tuple[Axis, list[int]]:
    _refuse_repeats(cells)
    places = {cell.text: at for at, cell in enumerate(cells)}
    missing, other, empty = markers_of_depth(max(1, *map(depth_of, places)))
    if other not in places:
        raise cells[-1].refusal(f"followed by {other!r}, for labels that are not listed")
    unlisted = places.pop(other)
    last = [places.pop(missing, unlisted), unlisted]  # Quote does the same without that row.
    labels = tuple(label if label != empty else "" for label in places)
    return Levels(column, labels), [*places.values(), *last]


def _refuse_repeats(cells: Sequence[_Cell]) -> None:
    seen: dict[str, _Cell] = {}
    for cell in cells:
        if cell.value == "":
            raise cell.refusal("a label")
        if (first := seen.setdefault(cell.text, cell)) is not cell:
            raise cell.refusal(
                f"another label than in {xl_rowcol_to_cell(first.row, first.column)}"
            )
