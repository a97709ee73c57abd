"""How many independent observations some merged rows hold.

A weight counts repeats. Where x and y are coarse, rows repeat by chance, and each repeat is news.
Where a join or an export has copied rows, or a survey has weighted them, a repeat tells nothing.
"""

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm.kernels._matrix import starts_a_site

_MOST = 0.9  # Of the weight. Some rows of any table tie in x and in y, as zeros and round sums do.
_USUAL = 0.25  # The share of rows that occur just once is larger, unless a table is mostly repeats.
_SEVERAL = 10  # Rows with one and the same count are no accident of a small table.


def copies_of(X: Array, y: Array, counts: Array) -> Array:
    """The copies of one observation in each distinct row. Equal x must be neighbours.

    Chance would not repeat rows that tie with no other in x, or with none in y: if nearly all are
    such, each is one observation. Nor would it make every count a multiple of a usual one.
    """
    if counts.max() <= 1:
        return np.ones(len(counts))
    is_new = starts_a_site(np.fmin(X, np.inf) if isinstance(X, np.ndarray) else X)
    _, value, sharing = np.unique(y, return_inverse=True, return_counts=True)
    is_alone = (is_new & np.append(is_new[1:], True)) | (sharing[value] == 1)
    if len(y) > _SEVERAL and counts @ is_alone > _MOST * counts.sum():
        return np.maximum(counts, 1)
    multiples = counts / counts.min()
    is_usual = np.count_nonzero(multiples < 1.5) >= max(_USUAL * len(counts), _SEVERAL)
    is_copied = is_usual and np.allclose(multiples, multiples.round(), rtol=1e-9)
    return np.full(len(counts), max(counts.min(), 1) if is_copied else 1.0)


def observations_in(X: Array, y: Array, weights: Array) -> Array:
    """Each distinct row's weight without its copies, and at least 1."""
    return np.maximum(weights / copies_of(X, y, weights), 1)


def n_observations(X: Array, y: Array, weights: Array) -> float:
    """Σw without the copies. Weights that only share out the rows' number leave that as it is."""
    return float(min(weights.sum(), observations_in(X, y, weights).sum()))
