"""Stopping at rows of totals and subtotals, which would pass for the largest claims of all."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.limits import listing, quote

_WORD = "(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|gesamtsumme|i alt)"
_ENDING = r"(?:\s*:|\s+(?:général|general|\(.*\)|[0-9]+))?"
_TOTAL = f"(?:(?:grand|sub|sous|zwischen)[- ]?)?{_WORD}{_ENDING}"
_OF_GROUP = rf"(?:.*\s)?{_TOTAL}|sub-?{_WORD}\b.*"  # As in "North Total" and "Subtotal North".
_LAST_ROWS = 3  # an average or a footnote may follow the total
_FEW = 5  # Among so few distinct values, such as counts, one can equal a sum by chance.
_ROUNDING = 1e-7


def check_total_labels(grid: RawRows, names: Sequence[str], indices: Iterable[int]) -> None:
    """Stop at "Total" if it occurs only at the end, or in rows that lack half of the usual cells.

    Otherwise it is a category, as in total and partial losses.
    """
    for index in (at for at in indices if grid.cells.to_series(at).dtype == pl.String):
        cells = grid.column(index)
        rows = cells.str.contains(rf"(?i)^\s*(?:{_OF_GROUP})\s*$").arg_true()
        if not len(rows):
            continue
        is_filled = grid.cells.select(
            pl.all().cast(pl.String).str.strip_chars().str.len_bytes() > 0
        )
        others = is_filled.fill_null(False).sum_horizontal().cast(pl.Int64) - 2  # Label and amount.
        usual = others.median()
        is_closing = len(rows) == 1 and rows[0] >= len(grid) - _LAST_ROWS
        if not (is_closing and cells.gather(rows).str.contains(rf"(?i)^\s*{_TOTAL}\s*$").all()):
            rows = rows.filter((2 * others.gather(rows) <= usual) & (others.gather(rows) < usual))
        if len(rows):
            label = quote(cells[rows[0]].strip())
            raise _error(names[index], grid.rows.gather(rows), f"{label} marks a row of totals")


def check_total_values(grid: RawRows, values: pl.Series, name: str) -> None:
    """Rows of totals need not have a label."""
    if values.dtype != pl.Float64 or values.n_unique() <= _FEW + 1:
        return
    known = values.is_not_null()
    y, rows = values.filter(known).to_numpy(), grid.rows.filter(known)
    with np.errstate(over="ignore", invalid="ignore"):
        found = _subtotals(y) or _subtotals(y[:-1])
        if found and math.isclose(y[-1], y[found].sum(), rel_tol=_ROUNDING):
            found = sorted({*found, len(y) - 1})
    if found:
        raise _error(name, rows.gather(found), f"{y[found[0]]:.15g} is the sum of those above")


def _subtotals(y: np.ndarray) -> list[int]:
    """The rows, up to the last, of which each is the sum of those since the one before; or none."""
    before = np.concatenate([[0], np.cumsum(y)])
    order, found = np.argsort(before, kind="stable"), [len(y) - 1]
    ordered = before[order]
    while 3 * len(found) <= len(y) and y[at := found[-1]]:  # Each row twice is no such table.
        wanted, slack = before[at] - y[at], _ROUNDING * abs(y[at])
        start = order[min(np.searchsorted(ordered, wanted - slack), len(y))]
        if start >= at or not abs(before[start] - wanted) <= slack:
            break
        if start == 0:
            return found[::-1]
        found.append(int(start) - 1)
    return []


def _error(name: str, rows: pl.Series, reason: str) -> InputError:
    first, *others = rows.cast(pl.String).to_list()
    remedy = (
        f"Delete that row, and likewise row {listing(others, 20)}" if others else "Delete that row"
    )
    return InputError(f"Column {quote(name)}, row {first}: {reason}. {remedy}.")
