"""Where a factor's cells lie on its sheet, and the formulas that look a row up in them.

All axes but one run down the first columns, the later ones repeating within the earlier. The
shortest axis of an interaction runs across.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from xlsxwriter.utility import xl_range_abs

from tailsvm._rating.factors import Axis, Bands, Factor, Levels
from tailsvm._rating.rules import MISSING, NO, YES, days_of, markers, shown_cells
from tailsvm._runtime.workbooks import FIRST_DATE, Cell, Sheet, headings

RELATIVITY, RATIO = "relativity", "0.0000"
_SPARE_ROWS = 100  # That look-ups cover below a list of levels, so that more can be added there.
_TWO_MILLENNIA = 730_485  # In days. The calendar repeats every 400 years.


def title_of(column: str, is_category: bool) -> str:
    return column if is_category else f"{column} from"


def on_sheet(name: str, cells: str) -> str:
    return "'" + name.replace("'", "''") + f"'!{cells}"


@dataclass(frozen=True, eq=False)
class Layout:
    """`kinds` has the kind of each of the table's columns."""

    sheet: str
    factor: Factor
    kinds: Mapping[str, str]

    @classmethod
    def of(cls, sheet: str, factor: Factor, kinds: Mapping[str, str]) -> Self:
        across = min(reversed(factor.axes), key=len)
        return cls(sheet, factor.on(sorted(factor.axes, key=lambda axis: axis is across)), kinds)

    @property
    def _down(self) -> tuple[Axis, ...]:
        return self.factor.axes[:-1] or self.factor.axes

    @property
    def _across(self) -> Axis | None:
        return self.factor.axes[-1] if len(self.factor.axes) > 1 else None

    @property
    def _top(self) -> int:
        """The first row of relativities, from 0."""
        return 2 if self._across else 1

    @cached_property
    def _height(self) -> int:
        return math.prod(map(len, self._down))

    def _shown(self, axis: Axis) -> list[Any]:
        return shown_cells(axis, self.kinds[axis.column] == "date")

    def as_sheet(self) -> Sheet:
        down, across, top = self._down, self._across, self._top
        titles = [title_of(axis.column, isinstance(axis, Levels)) for axis in self.factor.axes]
        rows: list[list[Any]] = [headings(*titles, RELATIVITY)]
        if across:
            above = [*[None] * len(down), *headings(titles[-1])]
            rows = [above, headings(*titles[:-1], *self._shown(across))]
        values = self.factor.relativities.reshape(self._height, -1)
        labels = itertools.product(*map(self._shown, down))
        for own, ratios in zip(labels, values.tolist(), strict=True):
            rows.append([*own, *(Cell(ratio, RATIO) for ratio in ratios)])
        block = xl_range_abs(top, len(down), len(rows) - 1, len(rows[-1]) - 1)
        return Sheet(self.sheet, rows, block.partition(":")[0], block if across else None)

    def choices(self) -> str | None:
        """The range of a category's labels, if this is its own sheet."""
        axis = self.factor.axes[0]
        if self._across or isinstance(axis, Bands):
            return None
        return self._range(1, 0, len(axis), 1)

    def formula(self, inputs: Mapping[str, str]) -> str:
        """The relativity of the row whose values are in these cells."""
        down, across, top = self._down, self._across, self._top
        spare = _SPARE_ROWS * (len(down) == 1 and isinstance(down[0], Levels))
        length, places = self._height, []
        for at, axis in enumerate(down):
            repeats = length // len(axis)
            labels = self._range(top, at, length + spare, 1)
            early = self._range(top + repeats, at, self._n_early(axis) * repeats, 1)
            places.append(self._place(axis, inputs[axis.column], labels, early, repeats))
            length = repeats
        row, column = "-1+".join(places), "1"
        if across:
            labels = self._range(top - 1, len(down), 1, len(across))
            early = self._range(top - 1, len(down) + 1, 1, self._n_early(across))
            column = self._place(across, inputs[across.column], labels, early, 1)
        block = self._range(top, len(down), self._height + spare, len(across) if across else 1)
        return f"INDEX({block},{row},{column})"

    def _range(self, row: int, column: int, height: int, width: int) -> str:
        if not height * width:
            return ""
        return on_sheet(self.sheet, xl_range_abs(row, column, row + height - 1, column + width - 1))

    def _n_early(self, axis: Axis) -> int:
        """How many ends are dates that Excel lacks, and so are written as text."""
        if isinstance(axis, Levels) or self.kinds[axis.column] != "date":
            return 0
        return int((axis.ends < days_of(FIRST_DATE)).sum())

    def _place(self, axis: Axis, cell: str, labels: str, early: str, repeats: int) -> str:
        """The first place among the labels of the value in a cell."""
        if isinstance(axis, Levels):
            return _level(axis, cell, labels)
        x = _number(cell, self.kinds[axis.column])
        below = f"1+SUMPRODUCT(--({_serial(early)}<={x}))" if early else "1"
        # Among repeats MATCH finds the last. It passes over text, and so does MIN.
        within = f"MATCH({x},{labels},1)" + f"-{repeats - 1}" * (repeats > 1)
        has_numbers = len(axis.ends) > self._n_early(axis)
        band = f"IF({x}<MIN({labels}),{below},{within})" if has_numbers else below
        missing = _exactly(f'"{MISSING}"', labels)
        return f'IF({cell}="",{missing},{band})'


def _exactly(text: str, labels: str) -> str:
    """A plain MATCH would ignore case, and take * and ? for wildcards."""
    return f"MATCH(TRUE,INDEX(EXACT({labels},{text}),0),0)"


def _number(cell: str, kind: str) -> str:
    """Text that stands for no number gives an error."""
    if kind == "truth":
        words = ",".join(f'"{word}"' for word in NO + YES)
        return f"IFERROR({cell}+0,--(MATCH({cell},{{{words}}},0)>{len(NO)}))"
    return f"IFERROR({cell}+0,{_serial(cell)})" if kind == "date" else f"{cell}+0"


def _level(axis: Levels, cell: str, labels: str) -> str:
    missing, other, empty = (f'"{marker}"' for marker in markers(axis.labels))
    text = f'{cell}&""'
    if set(axis.labels) <= {"True", "False"}:
        text = f'IF(ISTEXT({cell}),{cell},IF({cell},"True","False"))'
    if "" in axis.labels:
        missing = f"IF(ISBLANK({cell}),{missing},{empty})"
    label = f'IF({cell}="",{missing},{text})'
    return f"IFERROR({_exactly(label, labels)},{_exactly(other, labels)})"


def _serial(iso: str) -> str:
    """Excel's number for a date in ISO text, continued to before 1900."""
    return f"DATE(LEFT({iso},4)+2000,MID({iso},6,2),MID({iso},9,2))-{_TWO_MILLENNIA}"
