"""CSV and its relatives, as grids of text.

polars splits each block of lines. A block that it refuses, or might misread, goes to the csv
module, which copes with more and knows in which row the trouble lies.
"""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, AnyStr, BinaryIO

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import limits
from tailsvm._io.tables.grid import RawRows, Source, Types
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.names import HEAD_ROWS, find_header, tidy
from tailsvm._io.tables.rules import Options

BLOCK = 4_000_000  # bytes
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")  # Others need the flag.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}


def open_delimited(
    path: Path, wanted: Sequence[str], options: Options, scratch: Callable[[], Path]
) -> Source:
    """`scratch` names a temporary file, for a copy in the one form that polars reads."""
    encoding = options.encoding or _encoding(path)
    with _decoding(encoding), path.open(encoding=encoding) as text:
        sample = (text.read(200_000) + _line(text)).removeprefix("\ufeff")
        if encoding != "utf-8" or text.newlines not in (None, "\n", "\r\n", ("\n", "\r\n")):
            with (path := scratch()).open("w", encoding="utf-8", newline="") as copy:
                copy.write(sample)
                shutil.copyfileobj(text, copy)
    if not tidy(sample):
        raise InputError("The file is empty.")
    if sample.count("\0", 0, 100) > 2 and "\0" in sample[:20]:
        raise InputError(
            "The file is not a CSV, Excel or Parquet table. If it is text, give its --encoding, "
            "such as utf-16-le."
        )
    separator = options.separator or _separator(sample, wanted)
    head = _head(sample, separator)
    at, _ = find_header([cells for _, cells in head], wanted)
    header_row, header = head[at]
    body = [cells for _, cells in head[at + 1 :]]
    if body and not any("".join(cells[len(header) :]).strip() for cells in body):
        header += [""] * (min(map(len, body)) - len(header))  # a separator ends each row but this
    limits.check_width(len(header))
    names = [tidy(name) for name in header]

    def read(types: Types) -> Iterator[RawRows]:
        with _decoding(encoding), path.open("rb") as stream:
            if stream.read(3) != codecs.BOM_UTF8:
                stream.seek(0)
            for _ in islice(_records(_lines(stream), separator), header_row):
                pass
            yield from _grids(stream, separator, names, types, header_row + 1)

    between = _SEPARATORS.get(separator, repr(separator))
    layout = f", separated by {between}" if len(names) > 1 else ""
    return Source(names, read, f"{encoding.upper()} text{layout}", header_row, separator)


def _encoding(path: Path) -> str:
    """By the first block that is not ASCII."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(BLOCK // 4) + file.readline(BLOCK), b"")
        sample = next((block for block in blocks if not block.isascii()), None)
    if sample is None:
        return "utf-8"
    import chardet

    guess = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)
    encoding = (guess["encoding"] or "utf-8").lower().removesuffix("-sig")
    as_utf_8 = sample.decode("utf-8", "replace")
    if encoding == "windows-1252" and re.search("[^\0-\x7f\ufffd]", as_utf_8):
        line = next((line for line in as_utf_8.splitlines() if "\ufffd" in line), "")
        raise InputError(
            f"The file mixes UTF-8 with another encoding, as in {quote(line)}. Correct such "
            "lines, or give the --encoding."
        )
    return encoding


@contextmanager
def _decoding(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"The file is not all {encoding.upper()} text. Give its --encoding."
        ) from None


def _line(stream: IO[AnyStr]) -> AnyStr:
    line = stream.readline(limits.MAX_LINE_LENGTH)
    if len(line) == limits.MAX_LINE_LENGTH:
        raise InputError(f"A line is longer than the limit of {len(line):,} bytes.")
    return line


def _lines(stream: BinaryIO) -> Iterator[str]:
    return map(bytes.decode, iter(lambda: _line(stream), b""))


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _head(sample: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first filled rows, with their numbers."""
    head: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # an endless cell; below the header it is reported with its row
        records = enumerate(_records(io.StringIO(sample), separator), 1)
        head.extend(islice((r for r in records if "".join(r[1]).strip()), HEAD_ROWS))
    return head or [(1, [sample[:100]])]


def _separator(sample: str, wanted: Sequence[str]) -> str:
    """The separator under which the header shows most of the wanted names, and then most cells."""
    ranks = {}
    for separator in (mark for mark in _SEPARATORS if mark in sample or mark == "\t"):
        head = [cells for _, cells in _head(sample, separator)]
        at, matches = find_header(head, wanted)
        ranks[separator] = (matches, len(head[at]))
    return max(ranks, key=ranks.__getitem__)  # tabs for one column, so "1,5" stays whole


def _grids(
    stream: BinaryIO, separator: str, names: list[str], types: Types, row: int
) -> Iterator[RawRows]:
    size = BLOCK // 10  # the first block is read twice in training, so it is short
    while block := stream.read(size) + _line(stream):
        size = 4 * BLOCK if types else BLOCK  # with types, the whole file is kept anyway
        cells = _split_quickly(block, separator, len(names), types)
        if cells is None:
            grid, row = _split_carefully(block, stream, separator, names, row)
        else:
            rows = pl.int_range(row, row + len(cells), eager=True)
            grid = RawRows(rows, cells, is_short=_has_short_lines(block))
            row += len(cells)
        yield grid


def _has_short_lines(block: bytes) -> bool:
    """A line longer than a cell's limit would cover one of these stretches whole."""
    step = limits.MAX_CELL_LENGTH // 2
    return all(block.find(b"\n", at, at + step) >= 0 for at in range(0, len(block), step))


def _split_quickly(block: bytes, separator: str, width: int, types: Types) -> pl.DataFrame | None:
    if separator == " ":
        return None
    if len(block) * width > limits.MAX_CELLS < block.count(b"\n") * width:
        return None  # nearly empty lines, which polars would fill to the full width
    data = separator.join(map(str, range(width))).encode() + b"\n" + block
    try:
        cells = pl.read_csv(data, separator=separator, infer_schema=False, schema_overrides=types)
    except pl.exceptions.PolarsError:
        return None
    if b'"' in block:  # a stray quote can swallow rows, and one after padding is not seen
        lines = block.count(b"\n") + (not block.endswith(b"\n"))
        padded = cells.select(pl.col(pl.String).str.contains('^ +"').any()).rows()
        if len(cells) != lines or block.count(b'"') % 2 or any(chain(*padded)):
            return None
    return cells


def _split_carefully(
    block: bytes, stream: BinaryIO, separator: str, names: list[str], row: int
) -> tuple[RawRows, int]:
    """The block's rows, and the next row's number. A quoted cell may run on into the stream."""
    lines, more = io.StringIO(block.decode(), newline=None).readlines(), _lines(stream)
    reader = csv.reader(chain(lines, more), delimiter=separator, skipinitialspace=True, strict=True)
    rows, records = [], []
    while (start := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            raise _bad_quote(lines[start], separator, names, row) from None
        if "".join(cells).strip():
            if len(cells) > len(names):
                raise _too_many_cells(cells, separator, names, row)
            rows.append(row)
            records.append(cells + [""] * (len(names) - len(cells)))
            if len(rows) * len(names) > limits.MAX_CELLS:
                raise InputError(f"Row {row} and those above have far fewer cells than the header.")
        row += 1
    return RawRows.from_rows(rows, records, len(names)), row


def _bad_quote(line: str, separator: str, names: list[str], row: int) -> InputError:
    cells: list[str] = []
    for part in line.rstrip("\n").split(separator, 10 * len(names)):
        if cells and cells[-1].startswith('"') and cells[-1].count('"') % 2:
            cells[-1] += separator + part
        else:
            cells.append(part.lstrip())
    for name, cell in zip(names, cells, strict=False):
        if cell.startswith('"') and (cell.count('"') % 2 or not cell.endswith('"')):
            return InputError(
                f"Column {quote(name)}, row {row}: the quote that opens {quote(cell)} is not "
                "closed at the end of the cell. Close it, or remove it."
            )
    return InputError(
        f"Row {row}: a quote is not closed, or a cell is longer than the limit of "
        f"{limits.MAX_CELL_LENGTH:,} characters: {quote(line)}."
    )


def _too_many_cells(cells: list[str], separator: str, names: list[str], row: int) -> InputError:
    """Name the likeliest culprit: a number that the separator has cut in two."""
    counts = f"{len(cells):,} cells where the header has {len(names):,}"
    cuts = [
        (len(right.partition(".")[0]) == 3, "." in right, index)
        for index, (left, right) in enumerate(pairwise(cells[: len(names) + 1]))
        if left.lstrip("-($€£ ").isdigit() and right[:1].isdigit()
    ]
    if separator == "," and cuts:
        index = max(cuts)[-1]
        return InputError(
            f"Column {quote(names[index])}, row {row}: {counts}. If "
            f"{quote(','.join(cells[index : index + 2]))} is one number, put it in quotes."
        )
    return InputError(
        f"Row {row} has {counts}: {quote(separator.join(cells))}. Put quotes around a cell that "
        f"holds {separator!r}, or give the right --separator."
    )
