"""Stopping at rows of totals and subtotals, which would pass for the largest claims of all."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.limits import listing, quote

_WORD = "(?:totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt\\w*|i alt)"
_ENDING = r"(?:\s*:|\s+(?:général|general|\(.*\)|[0-9]+))?"
_TOTAL = f"(?:(?:grand|sub|sous|zwischen)[- ]?)?{_WORD}{_ENDING}"
_OF_GROUP = rf"(?:.*\s)?{_TOTAL}|sub-?{_WORD}\b.*"  # As in "North Total" and "Subtotal North".
_LAST_ROWS = 3  # an average or a footnote may follow the total
_FEW = 5  # Among so few distinct values, such as counts, one can equal a sum by chance.
_ROUNDING = 1e-3  # Of a total, which is often shown with fewer digits than its rows.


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
    """Rows of totals need no label. They stand below their rows, or above as in a pivot table."""
    if values.dtype != pl.Float64:
        return
    is_amount = (values != 0).fill_null(False)
    y, rows = values.filter(is_amount).to_numpy(), grid.rows.filter(is_amount)
    if len(y) <= _FEW + 1:
        return
    every = np.arange(len(y))
    with np.errstate(over="ignore", invalid="ignore"):
        for body, grand in ((every, None), (every[:-1], every[-1]), (every[1:], 0)):
            for order, side in ((body, "above"), (body[::-1], "below")):
                if not (found := order[_subtotals(y[order])].tolist()):
                    continue
                reason = f"{y[min(found)]:.15g} is the sum of those {side}"
                if grand is not None and math.isclose(y[grand], y[found].sum(), rel_tol=_ROUNDING):
                    found.append(grand)
                    reason = reason if grand else f"{y[0]:.15g} is the sum of those below"
                raise _error(name, rows.gather(sorted(found)), reason)


def _subtotals(y: np.ndarray) -> list[int]:
    """The rows, up to the last, of which each is the sum of those since the one before; or none."""
    before, found = np.concatenate([[0], np.cumsum(y)]), [len(y) - 1]
    order = np.argsort(before, kind="stable")
    ordered = before[order]
    while 3 * len(found) <= len(y):  # Each row twice is no such table.
        at = found[-1]
        wanted = before[at] - y[at]
        place = np.searchsorted(ordered, wanted)
        start = min(order[max(place - 1, 0) : place + 1], key=lambda k: abs(before[k] - wanted))
        if start >= at or not abs(before[start] - wanted) <= _ROUNDING * abs(y[at]):
            break
        if start == 0:  # Among small counts, a few rows can add up to the next by chance.
            return found[::-1] if len(np.unique(y)) > _FEW or len(y) > 20 * len(found) else []
        found.append(int(start) - 1)
    return []


def _error(name: str, rows: pl.Series, reason: str) -> InputError:
    first, *others = rows.cast(pl.String).to_list()
    remedy = (
        f"Delete that row, and likewise row {listing(others, 20)}" if others else "Delete that row"
    )
    return InputError(f"Column {quote(name)}, row {first}: {reason}. {remedy}.")
