"""The claims of past years, which give a year's count and a treaty's burning cost.

A claim that had the chance p of passing its threshold stands for 1 / p claims (Horvitz and
Thompson). A year's exposure is its count over the sum of those, times the part of it observed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.series import read_series, refuse_rows
from tailsvm._runtime.arrays import Array

# A year is incomplete if claims are absent at its end for this many mean waits: by chance, 0.1%.
_SILENT_WAITS = 7.0
_MOST_YEARS = 500  # A longer span is a mistyped date, or a column that holds no years.


@dataclass(frozen=True, eq=False)
class ClaimHistory:
    """`exposure` has an entry for each year from `first_year` on; the rest, one for each claim.

    The exposure is the share of a whole year's claims that could be recorded. `year` counts from 0.
    """

    first_year: int
    exposure: Array
    year: Array
    amount: Array
    weight: Array

    @property
    def years(self) -> Array:
        return self.first_year + np.arange(len(self.exposure))

    def totals(self, amounts: Array | float = 1.0) -> Array:
        """Return each year's sum of one amount for each claim; by default, its count."""
        return np.bincount(self.year, self.weight * amounts, len(self.exposure))


def read_dates(dates: Any, n_rows: int) -> Array:
    """Return dates as years with a fraction, such as 1984.5. Numbers are years already."""
    series = read_series(dates, "dates")
    if series.kind == "category":
        example = f" like {series.labels[0]!r}" if series.labels else ""
        raise InputError(f"dates must hold dates or years, not text{example}.")
    if len(series.values) != n_rows:
        raise InputError(f"dates has {len(series.values):,} rows, but y has {n_rows:,}.")
    refuse_rows("dates", ~np.isfinite(series.values), "a missing value")
    times = series.values
    if series.kind == "date":
        years = np.floor(times).astype("int64").astype("M8[D]").astype("M8[Y]")
        ends = years, years + np.timedelta64(1, "Y")
        start, end = (each.astype("M8[D]").astype(float) for each in ends)
        times = 1970 + years.astype(float) + (np.floor(times) + 0.5 - start) / (end - start)
    if np.ptp(times) > _MOST_YEARS:
        raise InputError(
            f"dates runs from the year {times.min():.0f} to {times.max():.0f}. Give dates or "
            f"years, within {_MOST_YEARS} years of each other."
        )
    return times


def claim_history(times: Array, amounts: Array, weights: Array, recorded: Array) -> ClaimHistory:
    """Summarise claims at `read_dates`' times. `recorded` is P(Y ≥ its threshold) for each."""
    used = weights > 0
    times, amounts, weights, recorded = (each[used] for each in (times, amounts, weights, recorded))
    first = int(np.floor(times.min()))
    year = np.floor(times).astype(int) - first
    counts = np.bincount(year, weights)
    whole = np.bincount(year, weights / np.maximum(recorded, np.finfo(float).eps))
    # A year without claims shows no threshold, and takes its neighbours'.
    seen = np.flatnonzero(counts)
    shares = np.interp(np.arange(len(counts)), seen, counts[seen] / whole[seen])
    order = np.lexsort((amounts, year))
    exposure = shares * _observed_parts(times - first, len(counts))
    return ClaimHistory(first, exposure, year[order], amounts[order], weights[order])


def _observed_parts(times: Array, n_years: int) -> Array:
    """Return 1 for each year, but less for a first or last year that the records only reach into.

    The wait is the mean one between distinct dates in that year and its neighbour.
    """
    parts, times = np.ones(n_years), np.unique(times)
    if len(times) <= n_years and np.ptp(times % 1) < 0.01:  # Only the years are known.
        return parts
    for year, since_edge in ((0, times), (-1, n_years - times[::-1])):
        near = since_edge[since_edge < 2]
        wait = np.ptp(near) / (len(near) - 1) if len(near) > 1 else np.inf
        if near[0] > _SILENT_WAITS * wait:
            parts[year] -= near[0] - wait
    return parts
