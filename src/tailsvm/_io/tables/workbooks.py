"""Excel workbooks, as grids of text."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tailsvm._errors import InputError
from tailsvm._io.tables import limits
from tailsvm._io.tables.grid import RawRows, Source, Types
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.names import HEAD_ROWS, find_header, find_name, tidy
from tailsvm._io.tables.rules import Options
from tailsvm._runtime.workbooks import opened_workbook, refusing_damage

_PIECE_CELLS = 500_000  # a few megabytes of text, like a piece of a CSV file


def open_workbook(path: Path, wanted: Sequence[str], options: Options) -> Source:
    with opened_workbook(path) as book:
        sheet, header_row, header = _choose_sheet(book, wanted, options.sheet)
        others = len(book.sheet_names) - 1

    def read(_: Types) -> Iterator[RawRows]:
        rows = (row for row in _filled_rows(sheet) if row[0] > header_row)
        while piece := list(islice(rows, _PIECE_CELLS // len(header))):
            numbers, values = zip(*piece, strict=True)
            columns = {str(i): column for i, column in enumerate(zip(*values, strict=True))}
            text = {i: [_text(value) for value in column] for i, column in columns.items()}
            stored = {i: [type(v) in (int, float) for v in column] for i, column in columns.items()}
            yield RawRows(pl.Series(numbers), pl.DataFrame(text), pl.DataFrame(stored))

    description = f"an Excel workbook, sheet {quote(sheet.name)}"
    if others and not options.sheet:
        description += f" (of {others + 1}; --sheet picks another)"
    return Source([tidy(name) for name in header], read, description, header_row)


def _choose_sheet(
    book: CalamineWorkbook, wanted: Sequence[str], choice: str | None
) -> tuple[Any, int, list[str]]:
    """The chosen sheet, or the first that has the wanted columns; its header's row and cells."""
    names = book.sheet_names
    if choice is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown]
    elif choice not in names and choice.isdecimal() and 1 <= int(choice) <= len(names):
        names = [names[int(choice) - 1]]
    else:
        names = [names[find_name(choice, names, "sheet")]]
    best, best_rank = None, (-1, 0)
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if head := list(islice(_filled_rows(sheet), HEAD_ROWS)):
            cells = [[_text(value) for value in values] for _, values in head]
            at, matches = find_header(cells, wanted)
            if (rank := (matches, len(head))) > best_rank:
                best, best_rank = (sheet, head[at][0], cells[at]), rank
            if matches == len(wanted) and len(cells[at]) > 1 and len(head) > at + 1:
                break
    if best is None:
        raise InputError(f"The {'sheet' if choice else 'workbook'} is empty.")
    limits.check_width(len(best[2]))
    return best


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    with refusing_damage():
        for number, values in enumerate(sheet.iter_rows() if sheet.height else [], 1):
            if values.count("") < len(values):
                yield number, values


def _text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
