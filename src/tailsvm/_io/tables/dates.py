"""Dates as people write them, perhaps with a time of day: 2024-01-31, 31/01/24, Jan 31, 2024.

A column has one layout. Only "numeric" dates, such as 03/04/1985, leave the order open.
"""

from datetime import datetime
from itertools import pairwise

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": "9"} | {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
}
_MONTH = f"(?P<b>{'|'.join(_MONTH_NUMBERS)})"
_DAY, _YEAR = "(?P<a>[0-9]{1,2})(?:st|nd|rd|th)?", "(?P<c>[0-9]{4}|[0-9]{2})"
_TIME = (
    r"(?:(?:t|,? +|:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<east>[0-9]{2}):?(?P<east_minute>[0-9]{2})?)?)?"
)
# a, b and c are day, month and year, but for the order of a numeric date.
_LAYOUTS = {
    "year first": "(?P<c>[0-9]{4})[-/.](?P<b>[0-9]{1,2})[-/.](?P<a>[0-9]{1,2})",
    "numeric": rf"(?P<a>[0-9]{{1,2}})(?:[-/]|\. ?)(?P<b>[0-9]{{1,2}})(?:[-/]|\. ?){_YEAR}",
    "day and name": rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
    "name and day": rf"(?:[a-z]+day, )?{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}",
    "compact": r"(?P<c>(?:19|20)[0-9]{2})(?P<b>0[1-9]|1[0-2])(?P<a>0[1-9]|[12][0-9]|3[01])(?:\.0)?",
}
_PATTERNS = {name: f"(?i)^{layout}{_TIME}$" for name, layout in _LAYOUTS.items()}
# Days since the end of 1899, which is what a spreadsheet shows once a date has lost its format.
_PATTERNS["serial"], _FIRST_DAY = r"^[1-7][0-9]{4}(?:[.,][0-9]+)?$", datetime(1899, 12, 30)
_ISO = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}
LAST_YEAR = 2049  # Two-digit years run from 1950, unless a column shows otherwise.


def find_layout(cells: pl.Series) -> tuple[str, pl.Series]:
    """The layout of most plain cells, and which cells have it."""
    matches = {name: cells.str.contains(pattern) for name, pattern in _PATTERNS.items()}
    return max(matches.items(), key=lambda item: item[1].sum())


def are_compact(cells: pl.Series) -> bool:
    """Whether all these plain cells are written like 20240131."""
    return cells.str.contains(_PATTERNS["compact"]).all()


def fitting_orders(cells: pl.Series) -> list[str]:
    """The order under which most of these numeric dates exist, and any that fits the same ones."""
    # Only with dashes is 21-05-18 commonly written year first.
    orders = ["dmy", "mdy"] + ["ymd"] * cells.str.contains(r"^\d\d-\d\d-\d\d\b").any()
    exists = {order: parse_dates(cells, "numeric", order).is_not_null() for order in orders}
    best = max(exists.values(), key=pl.Series.sum)
    return [order for order in orders if exists[order].equals(best)]


def prove_order(cells: pl.Series) -> bool:
    """Whether all these numeric dates exist under one order, and under no other."""
    order, *others = fitting_orders(cells)
    return not others and not parse_dates(cells, "numeric", order).has_nulls()


def parse_iso(cells: pl.Series, as_days: bool = False) -> pl.Series | None:
    """A quick way for what programs write: the values, if every cell is a bare ISO date or time."""
    lengths = cells.str.len_bytes()
    length = lengths.max()
    if not isinstance(length, int) or length not in _ISO or lengths.min() != length:
        return None
    if not cells.drop_nulls().head(1).str.contains("^[0-9]{4}-").all():
        return None
    if length == 10:
        values = cells.str.to_date(_ISO[10], strict=False, cache=False)
    else:
        spaced = cells.str.replace("T", " ", literal=True)
        values = spaced.str.to_datetime(_ISO[19], time_unit="us", strict=False, cache=False)
    # polars also reads 01-02-03 padded to this length, as a day in the year 1.
    if values.null_count() > cells.null_count() or str(values.min()) < "1000":
        return None
    return values.cast(pl.Date if as_days else pl.Datetime("us"))


def parse_dates(
    cells: pl.Series, layout: str, order: str = "dmy", last_year: int = LAST_YEAR
) -> pl.Series:
    """The moment of each plain cell, in UTC if it has an offset; null where there is none."""
    if layout == "serial":
        days = pl.col("cell").str.extract(_PATTERNS[layout], 0).str.replace(",", ".")
        seconds = (days.cast(pl.Float64) * 86_400).round().cast(pl.Int64)
        return cells.to_frame("cell").select(_FIRST_DAY + pl.duration(seconds=seconds)).to_series()
    fields = dict(zip(order if layout == "numeric" else "dmy", map(pl.col, "abc"), strict=True))
    short = fields["y"].cast(pl.Int32)
    full = last_year - (last_year - short) % 100
    year = pl.when(fields["y"].str.len_bytes() == 4).then(short).otherwise(full)
    month = fields["m"].str.to_lowercase().replace(_MONTH_NUMBERS)
    day = pl.format("{}-{}-{}", year, month, fields["d"]).str.to_date("%Y-%m-%d", strict=False)
    parts = cells.str.extract_groups(_PATTERNS[layout]).struct.unnest()
    moment = day.cast(pl.Datetime("us")) + _time_of_day()
    return parts.select(pl.when(moment.dt.year().is_between(1, 9999)).then(moment)).to_series()


def short_years(cells: pl.Series, layout: str, order: str) -> list[int]:
    """The distinct years that these plain cells write with two digits, in rising order."""
    if layout == "serial":
        return []
    group = "a" if (layout, order) == ("numeric", "ymd") else "c"
    years = cells.str.extract_groups(_PATTERNS[layout]).struct.field(group).unique()
    return sorted(map(int, years.filter(years.str.len_bytes() == 2)))


def fitting_last_year(years: list[int]) -> int:
    """The usual last year, unless it would tear the column apart, as births from 35 to 79.

    The hundred years are then cut at the longest stretch without a date.
    """
    placed = sorted(LAST_YEAR - (LAST_YEAR - year) % 100 for year in years)
    stretches = {a: b - a for a, b in pairwise([*placed, placed[0] + 100])}
    last = max(stretches, key=lambda year: (stretches[year], year))
    return LAST_YEAR if last == placed[-1] else last + stretches[last] // 2


def _time_of_day() -> pl.Expr:
    hour, minute, second, east, east_minute = (
        pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "east", "east_minute")
    )
    half = pl.col("half").str.to_lowercase()
    valid = (hour < pl.when(half.is_null()).then(24).otherwise(13)) & (minute < 60) & (second < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (60 * east + east_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + minute - offset) + second
    return pl.when(valid).then((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")))
