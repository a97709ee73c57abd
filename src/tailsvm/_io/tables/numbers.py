"""Numbers as people write them: 1,234.5 or 1.234,5, € 1 234, (12.50), 12.50-, 7%, 1e-3.

A cell that is a number under one decimal mark only proves that mark. One such as 1,234 or
31.100 is a number under both, and proves nothing.
"""

import polars as pl

_CODES = "AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
CURRENCY = rf"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\p{{Sc}}|{_CODES}|[Kk]r\.?|Fr\.|zł|Kč)"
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


def plain(cells: pl.Series) -> pl.Series:
    """Cells without padding, and with ordinary spaces and digits in place of unusual ones."""
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        # Not NFKC, which would turn 10² into 102.
        wide = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
        spaces = dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
        unseen = dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
        cells = cells.str.replace_many(wide | spaces | unseen)
    return cells.str.strip_chars(" \t\r\n\0\u3000")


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
    return pl.Float64 if (decimal or proven_mark(cells)) == "." else None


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
        values = values.scatter(rest, _parse_adorned(plain(cells.gather(rest)), decimal))
    return only_finite(values)


def only_finite(values: pl.Series) -> pl.Series:
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)


def _parse_adorned(cells: pl.Series, decimal: str) -> pl.Series:
    cell = pl.col("cell")
    digits = cell.str.replace_all(f"{CURRENCY}|[^0-9{decimal}]", "").str.replace(",", ".")
    # An exponent, not a division, so that 7.1% is exactly the number 0.071.
    digits += pl.when(cell.str.contains("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))
    size = digits.cast(pl.Float64, strict=False)
    scientific = cell.str.replace_many({",": ".", "−": "-", "–": "-"})
    value = (
        pl.when(~cell.str.contains(_PATTERNS[decimal]))
        .then(None)
        .when(cell.str.contains("[eE][-+0-9]"))
        .then(scientific.cast(pl.Float64, strict=False))
        .when(cell.str.contains("[-−–(]"))
        .then(-size)
        .otherwise(size)
    )
    return cells.to_frame("cell").select(value).to_series()
