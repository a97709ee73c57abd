"""Cells and groups of merged rows. A cell is the rows with the same X, which lie side by side."""

from collections.abc import Sequence

import numpy as np

from tailsvm._preparation.groups import identifiers
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array


def first_rows(X: Array) -> Array:
    """The first row of each cell."""
    same = np.arange(1, len(X))
    for x in X.T[::-1]:  # Sorted neighbours differ most often in the last columns.
        before, after = x[same - 1], x[same]
        same = same[(before == after) | (np.isnan(before) & np.isnan(after))]
    return np.delete(np.arange(len(X)), same)


def by_row(values: Array, firsts: Array, n_rows: int) -> Array:
    """Each cell's value for each of its rows."""
    return np.repeat(values, np.diff(firsts, append=n_rows))


def exposure_of(rows: Rows) -> Array:
    exposure = rows.response.exposure
    return np.ones(len(rows.y)) if exposure is None else exposure


def group_ids(rows: Rows, key: Sequence[int]) -> Array:
    """The caller's groups. Rows without one are grouped by their values in the `key` columns."""
    if rows.response.groups is None:
        return identifiers(rows.X, key)
    ids = rows.response.groups.copy()
    unlabelled = np.flatnonzero(np.isnan(ids))
    ids[unlabelled] = identifiers(rows.X[unlabelled], key)
    return ids


def taken(rows: Rows, kept: Array) -> Rows:
    return rows if len(kept) == len(rows.y) else Rows(rows.X[kept], rows.response.take(kept), kept)
