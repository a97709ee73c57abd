"""Which rows are copies or snapshots of one risk, and how many independent rows they are worth.

A row that is tested while its copy trains is predicted from its own y, which rewards overfitting.
"""

import numpy as np
from scipy.stats import rankdata

from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.groups import same_risk
from tailsvm._preparation.rows import Rows, merge
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import SparseRows
from tailsvm.kernels._matrix import starts_a_site

MOST_ROWS = 25  # Of a risk, on average: years or months. A larger group is a place or a class.
_BY_CHANCE = 0.1  # Equal rows are no copies if chance alone would give a row so many twins.
_COMMON = 0.05  # If this share of the rows has one y, a tie in y says little.
_AGREEING, _NEARLY_EQUAL = 0.75, 0.9  # A share of the columns; an intraclass correlation.


def risks_of(data: Dataset) -> Array:
    """A code for each row, which the rows of one risk share; −1 if it has no weight."""
    rows = merge(data.X, data.response, data.encoder.levels)
    n_distinct, origin = len(rows.y), rows.origin
    X = rows.X if isinstance(rows.X, SparseRows) else np.fmin(rows.X, np.inf)
    sites = np.cumsum(starts_a_site(X)) - 1
    _, value, counts = np.unique(rows.y, return_inverse=True, return_counts=True)
    shares = counts[value] / n_distinct
    risks = _linked(rows, data.encoder.levels, bool(shares.max() <= _COMMON))
    if risks is None:
        risks = sites if _has_snapshots(sites, rows.y) else np.arange(n_distinct)
    # Where x and y both take few values, independent rows are often equal. Keeping those together
    # would take from the training rows just the values that are tested.
    by_chance = (np.bincount(sites)[sites] - 1) * shares > _BY_CHANCE
    by_chance |= np.count_nonzero(origin >= 0) > n_distinct**2
    is_alone = by_chance & (np.bincount(risks)[risks] == 1)
    codes = np.where(is_alone[origin], n_distinct + np.arange(len(origin)), risks[origin])
    return np.where(origin >= 0, codes, -1)


def _linked(rows: Rows, levels: tuple[int, ...], uses_y: bool) -> Array | None:
    """The risks that record linkage finds, if their rows agree in most of x or nearly in y.

    Rows that only resemble each other, as the houses of one street do, stay apart.
    """
    if isinstance(rows.X, SparseRows):
        return None
    X = np.column_stack([rows.X, rows.y]) if uses_y else rows.X
    risks = same_risk(X, levels + (0,) * uses_y)
    order = np.argsort(risks, kind="stable")
    pairs = np.flatnonzero(np.diff(risks[order]) == 0)
    if not len(pairs):
        return None
    one, other = (np.fmin(rows.X[order[pairs + k]], np.inf) for k in (0, 1))
    are_alike = np.mean(one == other) >= _AGREEING or _correlation(risks, rows.y) > _NEARLY_EQUAL
    return risks if are_alike else None


def _has_snapshots(sites: Array, y: Array) -> bool:
    """Whether y differs far less among sorted rows with the same x than from one x to the next."""
    if not 1 < sites[-1] + 1 < len(y) <= MOST_ROWS * (sites[-1] + 1):
        return False
    ranks, firsts = rankdata(y), np.flatnonzero(np.diff(sites, prepend=-1))
    sizes = np.diff(firsts, append=len(y))
    means = np.add.reduceat(ranks, firsts) / sizes
    within = np.sum((ranks - means[sites]) ** 2) / (len(y) - len(firsts))
    between = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    return len(y) - len(firsts) >= 10 and bool(10 * within < between)  # F > 10 is no chance.


def design_effect(risks: Array, y: Array) -> float:
    """Kish's 1 + (m − 1) ρ for rows in clusters of size m. The correlation of y is at least that
    of the residuals, so the effect errs on the safe side."""
    sizes = np.bincount(risks)
    return float(1 + (sizes @ sizes / len(y) - 1) * _correlation(risks, y))


def _correlation(risks: Array, y: Array) -> float:
    """The intraclass correlation of y's ranks, or 0 if it is negative."""
    _, risks, sizes = np.unique(risks, return_inverse=True, return_counts=True)
    ranks = rankdata(y)
    if len(sizes) == len(y) or not np.ptp(ranks):
        return 0.0
    within = np.sum((ranks - (np.bincount(risks, ranks) / sizes)[risks]) ** 2)
    return max(float(1 - within / (len(y) - len(sizes)) / ranks.var()), 0.0)


def one_of_each(risks: Array) -> Array:
    """The middle row of each risk, in the rows' order."""
    order = np.argsort(risks, kind="stable")
    _, firsts, sizes = np.unique(risks[order], return_index=True, return_counts=True)
    return np.sort(order[firsts + sizes // 2])
