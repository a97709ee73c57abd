"""Excel workbooks: writing one in which text stays text, and opening one that may be damaged."""

import datetime
import io
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_cell_to_rowcol

from tailsvm._errors import InputError
from tailsvm._runtime.atomic import replacing

MAX_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
MAX_SHEET_CELLS = 50_000_000  # From A1 to the last filled row and column.
FIRST_DATE = datetime.date(1900, 3, 1)  # Excel has none before 1900, and gives that a leap day.

# Excel's limits, and its rules for a sheet's name.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _LONGEST_NAME = 2**20, 2**14, 32_767, 31
_ILLEGAL, _RESERVED = re.compile(r"[\\/?*\[\]:\x00-\x1f\ufffe\uffff]"), "history"
_LIKE_AN_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")
_WIDTHS = (12, 60)  # The least and the most of a column, in characters.
_PAGE = 180  # Characters that can still be read across a page that lies on its side.
_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "heading": {"bold": True, "bg_color": "#E8ECF1"},
    "input": {"bg_color": "#FFF6D5", "border": 1, "border_color": "#BFBFBF"},
    "result": {"bold": True, "border": 1},
    "prose": {"text_wrap": True, "valign": "top"},
}
_SHADES = {  # The same on every sheet, so that a faint interaction looks faint.
    "type": "3_color_scale",
    **{"min_type": "num", "min_value": 0.5, "min_color": "#5B9BD5"},
    **{"mid_type": "num", "mid_value": 1, "mid_color": "#FFFFFF"},
    **{"max_type": "num", "max_value": 2, "max_color": "#ED7D31"},
}
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]{0,200}>""")
_DAMAGED = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_DAMAGED_CELL = (OverflowError, UnicodeError)


@dataclass(frozen=True)
class Cell:
    """A value with more to it. Text is never a formula: only `formula` is, and gives `value`.

    `shown_as` is one of Excel's number formats, and `choices` a range to offer as a list.
    """

    value: Any
    shown_as: str | None = None
    style: Literal["plain", "heading", "input", "result", "prose"] = "plain"
    formula: str | None = None
    choices: str | None = None


@dataclass(frozen=True)
class Sheet:
    """Rows of values or `Cell`s. Scrolling starts at `frozen`; `shaded` is a range of ratios."""

    name: str
    rows: Sequence[Sequence[Any]]
    frozen: str = "A2"
    shaded: str | None = None


def headings(*titles: Any) -> list[Cell]:
    return [Cell(title, style="heading") for title in titles]


def write_workbook(path: Path, sheets: Sequence[Sheet]) -> None:
    """Each sheet gets as much of its name as Excel allows. NaN and None are empty cells."""
    content = io.BytesIO()
    book = Workbook(content, {"in_memory": True})

    @cache
    def look(shown_as: str | None, style: str) -> Any:
        number = {"align": "left", "num_format": shown_as or "General"}
        return book.add_format(_STYLES[style] | number)

    for name, sheet in zip(sheet_names(each.name for each in sheets), sheets, strict=True):
        _fill(book.add_worksheet(name), sheet, look)
    book.close()
    with replacing(path) as file:
        file.write(content.getvalue())


def _fill(out: Any, sheet: Sheet, look: Callable[[str | None, str], Any]) -> None:
    widths = [_WIDTHS[0]] * max(map(len, sheet.rows))
    if len(sheet.rows) > _MOST_ROWS or len(widths) > _MOST_COLUMNS:
        raise InputError(
            f"Sheet {sheet.name!r} would have {len(sheet.rows):,} rows and {len(widths):,} "
            f"columns, and Excel allows {_MOST_ROWS:,} and {_MOST_COLUMNS:,}. Use another format."
        )
    for row, values in enumerate(sheet.rows):
        for column, value in enumerate(values):
            cell = value if isinstance(value, Cell) else Cell(value)
            _write(out, row, column, cell, look)
            if isinstance(cell.value, str | datetime.datetime):
                widths[column] = max(widths[column], len(str(cell.value)) + 3)
            if cell.choices:
                offer = {"validate": "list", "source": f"={cell.choices}", "show_error": False}
                out.data_validation(row, column, row, column, offer)
    for column, width in enumerate(widths):
        out.set_column(column, column, min(width, _WIDTHS[1]))
    width = sum(min(each, _WIDTHS[1]) for each in widths)
    if 2 * width > _PAGE:
        out.set_landscape()
    out.fit_to_pages(math.ceil(width / _PAGE), 0)
    out.set_header("&C&A")  # The sheet's name.
    top, left = xl_cell_to_rowcol(sheet.frozen)
    out.freeze_panes(top, left)
    out.repeat_rows(0, top - 1)
    if left:
        out.repeat_columns(0, left - 1)
    if sheet.shaded:
        out.conditional_format(sheet.shaded, dict(_SHADES))


class _AllDigits(float):
    """XlsxWriter keeps 16 digits, and a band's end may need 17 to read back the same."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _write(out: Any, row: int, column: int, cell: Cell, look: Callable[..., Any]) -> None:
    value, shown_as = cell.value, cell.shown_as
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    if isinstance(value, datetime.date):
        shown_as = "yyyy-mm-dd" + " hh:mm:ss" * isinstance(value, datetime.datetime)
        value = str(value) if value.toordinal() < FIRST_DATE.toordinal() else value
    if isinstance(value, str):
        shown_as = "@"  # Or "0150" would become a number once it is edited.
        if len(value) > _LONGEST_TEXT:
            raise InputError(f"The text {value[:30]!r}... is too long for a workbook's cell.")
    style = look(shown_as, cell.style)
    if cell.formula:
        out.write_formula(row, column, f"={cell.formula}", style, "" if value is None else value)
    elif isinstance(value, str):
        out.write_string(row, column, value, style)
    else:
        out.write(row, column, _AllDigits(value) if isinstance(value, float) else value, style)


def sheet_names(wanted: Iterable[str]) -> list[str]:
    """Names that are legal in Excel, and differ in more than case. Such names stay as they are."""
    names, taken = [], {_RESERVED}
    for name in wanted:
        stem = _LIKE_AN_ESCAPE.sub("-", _ILLEGAL.sub("_", name))
        for ending in itertools.chain([""], (f" ({n})" for n in itertools.count(2))):
            # Excel counts in UTF-16, where some characters are two.
            cut = stem.encode("utf-16-le")[: 2 * (_LONGEST_NAME - len(ending))]
            legal = (cut.decode("utf-16-le", "ignore").strip("' ") or "_") + ending
            if legal.casefold() not in taken:
                break
        names.append(legal)
        taken.add(legal.casefold())
    return names


@contextmanager
def opened_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    """A workbook to read, unless it is damaged or too large."""
    with path.open("rb") as file, refusing_damage():
        if zipfile.is_zipfile(path):
            _check_size(path)
        with CalamineWorkbook.from_filelike(file) as book:
            yield book


@contextmanager
def refusing_damage() -> Iterator[None]:
    """For reading a workbook or its cells."""
    try:
        yield
    except BaseException as error:
        # A panic in calamine's Rust is no `Exception`, and its class cannot be imported.
        if isinstance(error, _DAMAGED + _DAMAGED_CELL) or type(error).__name__ == "PanicException":
            raise InputError(
                f"The file cannot be opened as an Excel workbook: {str(error).rstrip('.')}. "
                "Open it in a spreadsheet program, and save it anew."
            ) from None
        raise


def _check_size(path: Path) -> None:
    """Refuse before calamine unpacks a sheet, which it holds as a full rectangle of cells."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"The workbook unpacks to {size / 1e6:,.0f} MB; the limit is "
                f"{MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Save the table as CSV or Parquet."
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
            if height * width > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet spans {height:,} rows and {width:,} columns; the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
