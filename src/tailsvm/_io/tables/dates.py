"""Dates as people write them, perhaps with a time of day: 2024-01-31, 31/01/24, Jan 31, 2024.

A column has one layout. Only "numeric" dates, such as 03/04/1985, leave the order open.
Durations and times of day are counted in days: 26:30, 1 days 02:30:00 or P1DT2H30M.
"""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    spelling: number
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

_SECONDS = r"(?:[.,][0-9]+)?"
_DURATIONS = (
    # As spreadsheets, Python and pandas write them. The last two give the sign to the days alone.
    r"(?:(?P<days>-?[0-9]+) days?(?:,? \+?|$)|(?P<minus>-))?"
    rf"(?:(?P<hours>[0-9]+):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]{_SECONDS}))?)?",
    r"(?P<minus>-)?P(?:(?P<days>[0-9]+)D)?"
    rf"(?:T(?:(?P<hours>[0-9]+)H)?(?:(?P<minutes>[0-9]+)M)?(?:(?P<seconds>[0-9]+{_SECONDS})S)?)?",
)
_IN_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def is_date(cells: pl.Series) -> pl.Series:
    """Whether each plain cell has some layout."""
    return cells.str.contains("|".join(re.sub(r"\?P<\w+>", "?:", p) for p in _PATTERNS.values()))


def find_layout(cells: Collection[str]) -> str | None:
    """The layout of most plain cells, if any has one."""
    counts = {name: sum(1 for c in cells if re.match(p, c)) for name, p in _PATTERNS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def are_compact(cells: pl.Series) -> bool:
    """Whether all these plain cells are written like 20240131."""
    return cells.str.contains(_PATTERNS["compact"]).all()


def readings(cells: Sequence[str], last_year: int = LAST_YEAR) -> dict[str, list[datetime | None]]:
    """Numeric dates under the order for which most exist, and under any that fits the same ones."""
    # Only with dashes is 21-05-18 commonly written year first.
    orders = ["dmy", "mdy"] + ["ymd"] * any(re.match(r"\d\d-\d\d-\d\d\b", c) for c in cells)
    found = {order: [moment(c, "numeric", order, last_year) for c in cells] for order in orders}
    exists = {order: [each is not None for each in found[order]] for order in orders}
    best = max(exists.values(), key=sum)
    return {order: found[order] for order in orders if exists[order] == best}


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


def moment(text: str, layout: str, order: str, last_year: int = LAST_YEAR) -> datetime | None:
    """The moment in a plain cell, in UTC if it has an offset."""
    if not (parts := re.match(_PATTERNS[layout], text)):
        return None
    if layout == "serial":
        return _FIRST_DAY + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    order = order if layout == "numeric" else "dmy"
    day, month, year = (parts["abc"[order.index(field)]] for field in "dmy")
    try:
        full_year = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
        start = datetime(full_year, _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
        return start + _time_of_day(parts) if parts["hour"] else start
    except (ValueError, OverflowError):
        return None


def _time_of_day(parts: re.Match[str]) -> timedelta:
    hour, minute, second, east, east_minute = (
        float((parts[name] or "0").replace(",", "."))
        for name in ("hour", "minute", "second", "east", "east_minute")
    )
    if hour >= (13 if parts["half"] else 24) or minute >= 60 or second >= 60:
        raise ValueError("no time of day")
    hour = hour % 12 + 12 * (parts["half"].lower() == "pm") if parts["half"] else hour
    offset = (60 * east + east_minute) * (-1 if parts["sign"] == "-" else 1)
    return timedelta(hours=hour, minutes=minute - offset, seconds=second)


def duration(text: str) -> float | None:
    """The days in a plain cell, if it is a duration."""
    for parts in filter(None, (re.fullmatch(pattern, text) for pattern in _DURATIONS)):
        terms = [float(parts[u].replace(",", ".")) * n for u, n in _IN_SECONDS.items() if parts[u]]
        if terms:
            return (-1 if parts["minus"] else 1) * sum(terms) / 86_400
    return None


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
