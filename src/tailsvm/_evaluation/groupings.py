"""Rows put into groups by a column: its values, or bands of about equal exposure."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tailsvm._runtime.arrays import Array
from tailsvm.metrics._expected import equal_bands, tied_ranks

FEWEST_ROWS = 5  # A page gives no amounts of a group with fewer, which could be one person's.
_YEARS = 1900, 2100  # Whole numbers between these are taken for years.
_LONGEST_RECORD = 15  # Years. Dates of birth, or of a vehicle's making, span more.


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each group's least and largest value. Two more groups follow: missing values, new labels.

    A grouping that was made from a sample serves all rows, so their sums can be added up.
    """

    lows: pl.Series
    highs: pl.Series

    @classmethod
    def of(cls, column: pl.Series, exposure: Array, count: int = 10, most: int = 25) -> Self:
        """A number or date with more than `most` values is cut into `count` bands."""
        rows = pl.DataFrame({"value": column, "exposure": exposure}).drop_nulls()
        values, totals = rows.group_by("value").sum().sort("value")
        codes = np.arange(len(values))
        if column.dtype != pl.String and len(values) > most:
            codes = equal_bands(codes, totals.to_numpy(), count)
        return cls._of_codes(values, codes)

    @classmethod
    def of_rates(cls, rates: Array, exposure: Array, count: int | None = None) -> Self:
        """So many bands, or a group for each rate. Those that differ by rounding stay together."""
        codes = tied_ranks(rates)
        if count:
            codes = _joined(equal_bands(codes, exposure, count))
        return cls._of_codes(pl.Series(rates), codes)

    @classmethod
    def _of_codes(cls, values: pl.Series, codes: Array) -> Self:
        groups = pl.DataFrame({"code": codes, "value": values}).group_by("code")
        ends = groups.agg(low=pl.min("value"), high=pl.max("value")).sort("code")
        return cls(ends["low"], ends["high"])

    def __len__(self) -> int:
        return len(self.lows) + 2

    def codes(self, column: pl.Series) -> Array:
        """Each row's group."""
        column, count = column.alias(""), len(self.lows)
        if pl.String in (column.dtype, self.lows.dtype):
            labels, known = column.cast(pl.String), self.lows.cast(pl.String)
            found = labels.replace_strict(
                known, range(count), default=count + 1, return_dtype=pl.Int64
            ).to_numpy()
        else:
            edges = numbers(self.highs)[:-1] / 2 + numbers(self.lows)[1:] / 2
            found = np.searchsorted(edges, numbers(column))
        return np.where(column.is_null().to_numpy(), count, found)

    @property
    def labels(self) -> list[str]:
        pairs = zip(self.lows, self.highs, strict=True)
        own = [" to ".join(dict.fromkeys(map(_label, pair))) for pair in pairs]
        return [*own, "(empty)", "(other)"]


def _joined(bands: Array) -> Array:
    """The bands, where one of too few rows is joined to a neighbour."""
    sizes, starts, count = np.bincount(bands), [], 0
    for band, size in enumerate(sizes):
        count += size
        if count >= FEWEST_ROWS and sizes[band + 1 :].sum() >= FEWEST_ROWS:
            starts.append(band + 1)
            count = 0
    return np.searchsorted(starts, bands, side="right")


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def numbers(values: pl.Series) -> Array:
    """Dates in days since 1970, and NaN for a missing value."""
    if values.dtype.is_temporal():
        return values.cast(pl.Datetime("us")).to_physical().to_numpy() / 864e8
    return values.cast(pl.Float64).to_numpy()


def years(column: pl.Series) -> pl.Series:
    """A date's year; other values as they are."""
    return column.alias("").dt.year() if column.dtype.is_temporal() else column.alias("")


def period_column(columns: list[pl.Series]) -> pl.Series | None:
    """The column of dates or years that says when the rows were observed, if one seems to.

    It has no missing value and spans a few years. Of several, it is the latest.
    """
    found = []
    for column in columns:
        if (column.dtype.is_temporal() or column.dtype.is_numeric()) and not column.has_nulls():
            x = numbers(years(column))
            is_years = _YEARS[0] < x.min() <= x.max() < _YEARS[1] and not (x % 1).any()
            found += [(x.mean(), column)] * bool(is_years and np.ptp(x) < _LONGEST_RECORD)
    return max(found, key=lambda each: each[0])[1] if found else None
