"""Numbers as people write them: 1,234.5 or 1.234,5, € 1 234, (12.50), 12.50-, 7%, 1e-3.

A cell that is a number under one decimal mark only proves that mark. One such as 1,234 or
31.100 is a number under both, and proves nothing.
"""

import re
from collections.abc import Callable
from typing import Any

import polars as pl

_CODES = "AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
_SYMBOLS = "[$¢-¥֏৳฿៛\u20a0-\u20c0\ufdfc￠￡￥￦]"
CURRENCY = rf"(?:(?:US|AU|CA|NZ|HK|[ACRS])?{_SYMBOLS}|{_CODES}|[Kk]r\.?|Fr\.|zł|Kč)"
MARKS = "[.,．，]"
_SIGN = "[-+−–]"


def _pattern(decimal: str) -> str:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = [rf"[1-9][0-9]{{0,2}}(?:{g}[0-9]{{3}})+" for g in (group, " ", "['’]")]
    lakhs = [r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if decimal == "." else []
    plain = rf"(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    amount = rf"(?:{plain}|(?:{'|'.join(grouped + lakhs)})(?:{mark}[0-9]+)?)"
    before, after = rf"(?:{CURRENCY} *)?", rf"(?: *{CURRENCY})?"
    forms = [
        rf"{_SIGN}?{plain}[eE][-+]?[0-9]+",
        rf"{_SIGN}?{amount} ?%",
        rf"\({amount} ?%\)",
        rf"(?:{_SIGN} ?{before}|{before}(?:{_SIGN} ?)?){amount}{after}",
        rf"{before}{amount}(?: ?[-−]{after}|{after} ?[-−])",
        rf"{before}\({before}{amount}{after}\){after}",
    ]
    return f"^(?:{'|'.join(forms)})$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
_NOT_DIGITS = {decimal: re.compile(rf"[KkF]r\.|[^0-9{decimal}]") for decimal in ".,"}
_EXPONENT, _NEGATIVE = re.compile("[eE][-+0-9]"), re.compile("[-−–(]")
_AS_PYTHON = str.maketrans(",−–", ".--")
_PADDING = " \t\r\n\0\u3000"
# Wide characters, fixed spaces and unseen marks. Not NFKC, which would turn 10² into 102.
_ORDINARY = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
_ORDINARY |= dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
_ORDINARY |= dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
_TO_ORDINARY = str.maketrans(_ORDINARY)


def plain(cells: pl.Series) -> pl.Series:
    """Cells without padding, and with ordinary spaces and digits in place of unusual ones."""
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        cells = cells.str.replace_many(_ORDINARY)
    return cells.str.strip_chars(_PADDING)


def plain_text(text: str) -> str:
    """`plain` for one cell."""
    return text.translate(_TO_ORDINARY).strip(_PADDING)


def number(text: str, decimal: str) -> float | None:
    """The value of a plain cell under this decimal mark, if it is a number."""
    if not re.match(_PATTERNS[decimal], text):
        return None
    if _EXPONENT.search(text):
        return float(text.translate(_AS_PYTHON))
    # An exponent, not a division, so that 7.1% is exactly the number 0.071.
    size = float(_NOT_DIGITS[decimal].sub("", text).replace(",", ".") + "e-2" * ("%" in text))
    return -size if _NEGATIVE.search(text) else size


def parse_each(cells: pl.Series, parse: Callable[[str], Any], dtype: Any) -> pl.Series:
    """`parse` of each cell, made plain. It sees each distinct one once."""
    distinct = cells.unique().drop_nulls()
    values = pl.Series(list(map(parse, plain(distinct).to_list())), dtype=dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=dtype)


def is_number(cells: pl.Series) -> pl.Series:
    """Whether each plain cell is a number under either mark."""
    return cells.str.contains("|".join(_PATTERNS.values()))


def proven_mark(cells: pl.Series) -> str | None:
    """The decimal mark that most of the telling cells prove, in a column of numbers."""
    for part in (cells.head(1_000), cells):  # the first rows nearly always settle it
        part = plain(part.filter(part.str.contains(MARKS)))
        if not len(part):
            continue
        point, comma = (part.str.contains(_PATTERNS[mark]) for mark in ".,")
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            return "." if points >= commas else ","
    return None


def plain_type(cells: pl.Series, decimal: str | None) -> type[pl.DataType] | None:
    """The type as which polars reads these cells rightly by itself, if there is one."""
    gaps = cells.null_count()
    if gaps == len(cells) or cells.cast(pl.Float64, strict=False).null_count() > gaps:
        return None
    if cells.cast(pl.Int64, strict=False).null_count() == gaps:
        return pl.Int64
    proofs = (cell for cell in cells.head(1_000).to_list() if cell and "." in cell)
    is_point = decimal == "." if decimal else any(number(cell, ",") is None for cell in proofs)
    return pl.Float64 if is_point else None


def parse_bare(cells: pl.Series, decimal: str | None) -> pl.Series:
    """A quick way for what programs write; null for the rest. With no mark, only whole numbers."""
    if decimal is None:
        return cells.cast(pl.Int64, strict=False).cast(pl.Float64)
    if decimal == ",":
        if cells.str.contains(".", literal=True).any():
            cells = cells.str.replace(".", "?", literal=True)
        cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The value of each cell; null where it is not a finite number under this decimal mark."""
    values = parse_bare(cells, decimal)
    if values.null_count() > cells.null_count():
        rest = (values.is_null() & cells.is_not_null()).arg_true()
        adorned = parse_each(cells.gather(rest), lambda text: number(text, decimal), pl.Float64)
        values = values.scatter(rest, adorned)
    return only_finite(values)


def only_finite(values: pl.Series) -> pl.Series:
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)
