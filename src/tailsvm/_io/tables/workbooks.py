"""Excel workbooks, as grids of text."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tailsvm._io.tables import limits
from tailsvm._io.tables.grid import RawRows, Source, Types
from tailsvm._io.tables.limits import TableError, quote
from tailsvm._io.tables.names import HEAD_ROWS, find_header, find_name, tidy
from tailsvm._io.tables.rules import Options

_PIECE_CELLS = 500_000  # a few megabytes of text, like a piece of a CSV file
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]{0,200}>""")
_DAMAGED = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_DAMAGED_CELL = (OverflowError, UnicodeError)


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in calamine's Rust is no `Exception`, and its class cannot be imported.
        if isinstance(error, _DAMAGED + _DAMAGED_CELL) or type(error).__name__ == "PanicException":
            raise TableError(
                f"The file cannot be opened as an Excel workbook: {str(error).rstrip('.')}. "
                "Open it in a spreadsheet program, and save it anew."
            ) from None
        raise


def open_workbook(path: Path, wanted: Sequence[str], options: Options) -> Source:
    with _damage():
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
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


def _check_size(path: Path) -> None:
    """Refuse before calamine unpacks a sheet, which it holds as a full rectangle of cells."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > limits.MAX_WORKBOOK_BYTES:
            raise TableError(
                f"The workbook unpacks to {size / 1e6:,.0f} MB; the limit is "
                f"{limits.MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Save the table as CSV or Parquet."
            )
        for member in archive.infolist():
            height = width = 0
            # Reading to the end also proves that the member is no larger than it claims.
            with archive.open(member) as file:
                block = b""
                while more := file.read(1 << 20):
                    block = block[-300:] + more
                    if "worksheets/" in member.filename and (cells := _FILLED_CELL.findall(block)):
                        letters, rows = map(set, zip(*cells, strict=True))
                        height = max(height, *map(int, rows))
                        width = max(width, *map(_column_number, letters))
            if height * width > limits.MAX_SHEET_CELLS:
                raise TableError(
                    f"A sheet spans {height:,} rows and {width:,} columns; the limit is "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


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
        sheet = book.get_sheet_by_name(name)
        if head := list(islice(_filled_rows(sheet), HEAD_ROWS)):
            cells = [[_text(value) for value in values] for _, values in head]
            at, matches = find_header(cells, wanted)
            if (rank := (matches, len(head))) > best_rank:
                best, best_rank = (sheet, head[at][0], cells[at]), rank
            if matches == len(wanted) and len(cells[at]) > 1 and len(head) > at + 1:
                break
    if best is None:
        raise TableError(f"The {'sheet' if choice else 'workbook'} is empty.")
    limits.check_width(len(best[2]))
    return best


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    with _damage():
        for number, values in enumerate(sheet.iter_rows() if sheet.height else [], 1):
            if values.count("") < len(values):
                yield number, values


def _text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
