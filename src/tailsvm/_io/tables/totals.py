"""Stopping at a closing row of totals, which would pass for the largest claim of all."""

import math
import re
from collections.abc import Iterable, Sequence

import polars as pl

from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.limits import TableError, quote

_TOTAL = (
    r"(?i)^\s*(?:(?:grand|sub)[- ]?)?"
    r"(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|gesamtsumme|i alt)"
    r"(?:\s*:|\s+(?:général|general|\(.*\)|[0-9]+))?\s*$"
)
_LAST_ROWS = 3  # an average or a footnote may follow the total


def check_total_label(grid: RawRows, names: Sequence[str], indices: Iterable[int]) -> None:
    """A label that also occurs higher up is a category, as in total and partial losses."""
    last = grid[-_LAST_ROWS:]
    for index in indices:
        for row, text in zip(last.rows, last.column(index), strict=True):
            if (
                text
                and re.match(_TOTAL, text)
                and grid.column(index).str.count_matches(_TOTAL).sum() == 1
            ):
                raise _total_error(names[index], row, quote(text.strip()), "marks a row of totals")


def check_total_value(grid: RawRows, values: pl.Series, name: str) -> None:
    """A row of totals need not have a label."""
    if values.dtype != pl.Float64 or values[-1] is None:
        return
    above, last = values[:-1], values[-1]
    # Among few or tied values, such as counts, the last can equal the sum by chance.
    if last and math.isclose(above.sum(), last, rel_tol=1e-7) and above.n_unique() > 5:
        raise _total_error(name, grid.rows[-1], f"{last:.15g}", "is the sum of those above")


def _total_error(name: str, row: int, value: str, reason: str) -> TableError:
    return TableError(f"Column {quote(name)}, row {row}: {value} {reason}. Delete that row.")
