"""New prices beside current ones: which is right where they differ, and who moves by how much."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._preparation.series import read_numbers, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm.metrics._expected import Book, tied_ranks

_MOVES = np.array([0.02, 0.05, 0.1, 0.25, 0.5])  # The steps of a usual rate filing's exhibit.
_ENDS = np.append(-_MOVES[::-1], _MOVES)
CHANGES = [
    f"below {_ENDS[0]:+.0%}",
    *(f"{low:+.0%} to {high:+.0%}" for low, high in pairwise(_ENDS)),
    f"above {_ENDS[-1]:+.0%}",
]
# The bands of over 10%, a change that policyholders notice.
RISES, FALLS = np.append(False, _ENDS >= 0.1), np.append(_ENDS <= -0.1, False)


def change_bands(ratios: Array) -> Array:
    """Each ratio's place among the `CHANGES`. One on an end counts for the milder band."""
    changes = np.round(ratios - 1, 9)
    return len(_MOVES) + np.sign(changes).astype(int) * np.searchsorted(_MOVES, np.abs(changes))


def _read(
    y: ArrayLike, new: ArrayLike, current: ArrayLike, exposure: ArrayLike | None, weights: object
) -> tuple[Book, Book, Array]:
    """A book for each set of prices, and the ratio of the two."""
    ours, theirs = (
        Book.read(y, prices, exposure, weights, ("y", name))
        for name, prices in (("new", new), ("current", current))
    )
    is_free = theirs.expected == 0
    refuse_rows("current", is_free & (ours.weights > 0), "a price of 0", "Correct or drop them")
    return ours, theirs, ours.expected / np.where(is_free, 1, theirs.expected)


def double_lift(
    y: ArrayLike,
    new: ArrayLike,
    current: ArrayLike,
    exposure: ArrayLike | None = None,
    n_groups: int = 10,
    *,
    sample_weight: ArrayLike | None = None,
) -> dict[str, Array]:
    """Tabulate actual amounts and two sets of prices, in bands of equal exposure by new ÷ current.

    The outer bands hold the rows on which the two disagree most. The better prices follow the
    actual amounts there.

    Parameters
    ----------
    y, new, current : arrays of shape (n_rows,)
        Each row's total, and its two prices for the row's exposure.
    exposure : array of shape (n_rows,), optional
    n_groups : int, default=10
        Tied ratios share a band, so there may be fewer.
    sample_weight : array of shape (n_rows,), optional

    Returns
    -------
    dict of arrays
        "group" and "exposure"; the totals "actual", "new" and "current", and their "ratio",
        new ÷ current; and "actual_rate", "new_rate" and "current_rate" for a unit of exposure,
        with the "standard_error" of the first.

    Examples
    --------
    >>> from tailsvm.metrics import double_lift
    >>> table = double_lift([0, 1, 1, 2], [0.4, 0.6, 1.4, 1.6], [1, 1, 1, 1], n_groups=2)
    >>> [table[name].tolist() for name in ("actual", "new", "current")]
    [[1.0, 3.0], [1.0, 3.0], [2.0, 2.0]]
    """
    ours, theirs, ratios = _read(y, new, current, exposure, sample_weight)
    bands = ours.bands(tied_ranks(ratios), n_groups)
    table = ours.table(bands)
    totals = {"actual": table["actual"], "new": table["expected"]}
    totals["current"] = theirs.table(bands)["expected"]
    rates = {f"{name}_rate": total / table["exposure"] for name, total in totals.items()}
    return {
        "group": table["group"],
        "exposure": table["exposure"],
        **totals,
        "ratio": totals["new"] / totals["current"],
        **rates,
        "standard_error": table["standard_error"] * rates["new_rate"],
    }


def dislocation(
    new: ArrayLike,
    current: ArrayLike,
    exposure: ArrayLike | None = None,
    by: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_groups: int = 10,
) -> dict[str, Array]:
    """Tabulate how much exposure moves by how much, from its current price to the new one.

    Parameters
    ----------
    new, current : arrays of shape (n_rows,)
        Each row's two prices. To leave out a change of level, scale them to the same total.
    exposure : array of shape (n_rows,), optional
    by : array of shape (n_rows,), optional
        A group for each row, as in `actual_vs_expected`. By default, rows are grouped by their
        change, cut at 2%, 5%, 10%, 25% and 50% each way. Empty groups are left out.
    sample_weight : array of shape (n_rows,), optional
    n_groups : int, default=10
        The bands of a `by` of numbers or dates.

    Returns
    -------
    dict of arrays
        "group", its "exposure" and its "share" of all; its "current" and "new" totals and their
        "change", which is 0.1 for 10% more; and "share_up" and "share_down", the shares of its
        exposure that move by more than 10%.

    Examples
    --------
    >>> from tailsvm.metrics import dislocation
    >>> table = dislocation([80, 100, 101, 130], [100, 100, 100, 100])
    >>> table["group"].tolist(), table["share"].tolist()
    (['-25% to -10%', '-2% to +2%', '+25% to +50%'], [0.25, 0.5, 0.25])
    """
    nothing = np.zeros(len(read_numbers(new, "new")))
    ours, theirs, ratios = _read(nothing, new, current, exposure, sample_weight)
    bands = change_bands(ratios)
    groups = (bands, np.array(CHANGES)) if by is None else ours.groups(by, n_groups)
    table, before = ours.table(*groups), theirs.table(*groups)["expected"]
    up, down = (
        replace(ours, y=ours.exposure * moves).table(*groups)["actual"] / table["exposure"]
        for moves in (RISES[bands], FALLS[bands])
    )
    return {
        "group": table["group"],
        "exposure": table["exposure"],
        "share": table["exposure"] / table["exposure"].sum(),
        "current": before,
        "new": table["expected"],
        "change": table["expected"] / before - 1,
        "share_up": up,
        "share_down": down,
    }
