"""Durations and times of day, in days: 26:30, 1 day, 2:30:00, 1 days 02:30:00 or P1DT2H30M."""

import polars as pl

_SECONDS = r"[0-9]+(?:[.,][0-9]+)?"
# As spreadsheets, Python and pandas write them. The last two give the sign to the days alone.
_CLOCK = (
    r"^(?:(?P<days>-?[0-9]+) days?(?:,? \+?|$)|(?P<minus>-))?"
    r"(?:(?P<hours>[0-9]+):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?))?)?$"
)
_ISO = (
    r"^(?P<minus>-)?P(?:(?P<days>[0-9]+)D)?"
    rf"(?:T(?:(?P<hours>[0-9]+)H)?(?:(?P<minutes>[0-9]+)M)?(?:(?P<seconds>{_SECONDS})S)?)?$"
)
_IN_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def parse_durations(cells: pl.Series) -> pl.Series:
    """The days in each plain cell; null where it is no duration."""
    terms = [
        pl.col(unit).str.replace(",", ".").cast(pl.Float64) * seconds
        for unit, seconds in _IN_SECONDS.items()
    ]
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    days = pl.when(pl.coalesce(terms).is_not_null()).then(sign * pl.sum_horizontal(terms) / 86_400)
    clock, iso = (
        cells.str.extract_groups(pattern).struct.unnest().select(days).to_series()
        for pattern in (_CLOCK, _ISO)
    )
    return clock.fill_null(iso)
