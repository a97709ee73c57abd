"""Writing frames as the sheets of a workbook, in which text stays text."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import polars as pl
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from tailsvm._io.text import visible

# Excel's rules for a sheet's name.
_ILLEGAL, _LONGEST, _RESERVED = re.compile(r"[\\/?*\[\]:\t\n]"), 31, "history"
_WIDTHS = (12, 60)  # The least and the most of a column, in characters.


def write_workbook(
    out: BinaryIO, sheets: Sequence[tuple[str, pl.DataFrame]], formats: Mapping[str, str] = {}
) -> None:
    """Write each frame under its header, on a sheet with as much of its name as Excel allows.

    `formats` says, by a column's name, how Excel is to show its numbers.
    """
    book = Workbook(write_only=True)
    names = sheet_names(name for name, _ in sheets)
    for name, (_, frame) in zip(names, sheets, strict=True):
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for at, column in enumerate(frame, 1):
            longest = (
                max(map(len, column.drop_nulls()), default=0) if column.dtype == pl.String else 0
            )
            width = min(max(longest + 2, _WIDTHS[0]), _WIDTHS[1])
            sheet.column_dimensions[get_column_letter(at)].width = width
        header = [_cell(sheet, title) for title in frame.columns]
        for cell in header:
            cell.font = Font(bold=True)
        sheet.append(header)
        for row in frame.iter_rows(named=True):
            sheet.append([_cell(sheet, value, formats.get(title)) for title, value in row.items()])
    book.save(out)


def _cell(sheet: Any, value: Any, shown_as: str | None = None) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    cell = WriteOnlyCell(sheet, visible(value) if isinstance(value, str) else value)
    if isinstance(value, str):
        # Or "=A1" would be a formula, "#N/A" an error, and "0150" a number once it is edited.
        cell.data_type, cell.number_format = "s", "@"
    elif shown_as:
        cell.number_format = shown_as
    return cell


def sheet_names(wanted: Iterable[str]) -> list[str]:
    """Names that are legal in Excel, and differ in more than case."""
    names, taken = [], {_RESERVED}
    for name in wanted:
        stem = _ILLEGAL.sub("_", visible(name))
        for ending in itertools.chain([""], (f" ({n})" for n in itertools.count(2))):
            # Excel counts in UTF-16, where some characters are two.
            cut = stem.encode("utf-16-le")[: 2 * (_LONGEST - len(ending))]
            legal = (cut.decode("utf-16-le", "ignore").strip("' ") or "_") + ending
            if legal.casefold() not in taken:
                break
        names.append(legal)
        taken.add(legal.casefold())
    return names
