"""A few rows that stand for a book's claim sizes.

Rows are split into classes of like survival functions, as by a regression tree. The row nearest a
class's centre stands for it. Their weights are then calibrated (Deville and Särndal), so that the
book's mean, and its chance of passing each of some amounts, are exact.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from tailsvm._annual.severity import Sizes
from tailsvm._annual.survival import ladder
from tailsvm._runtime.arrays import Array

# The book's chances of passing the amounts at which rows are compared.
_CHANCES = np.array([0.9, 0.6, 0.3, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5])
_SCOUTS = 128  # Rows that find those amounts, which need not be exact.


@dataclass(frozen=True, eq=False)
class Classes:
    """Row i is in class `labels[i]`, and `rows[c]` stands for class c with `factors[c]` times its
    claims. `scales` are the rows' relative mean sizes.
    """

    labels: Array
    rows: Array
    factors: Array
    scales: Array

    def shares(self, counts: Array) -> Array:
        """Return the standing rows' shares of the claims, for the classes' expected counts."""
        weights = self.factors * counts
        return weights / weights.sum()


def classes_of(sizes: Sizes, rates: Array, most: int) -> Classes:
    """Return at most so many classes. Up to that number of distinct rows, they are exact."""
    n = len(sizes)
    if n <= most:
        return Classes(np.arange(n), np.arange(n), np.ones(n), np.ones(n))
    shares, means = rates / rates.sum(), sizes.means()
    scales = means if np.isfinite(means).all() else np.ones(n)
    features = np.column_stack([sizes.survival(_amounts(sizes, shares)), scales, np.ones(n)])
    features /= np.maximum(shares @ features, np.finfo(float).tiny)
    labels, rows = np.zeros(n, int), []
    for label, members in enumerate(_partition(features, shares, most)):
        labels[members] = label
        offsets = _centred(features[members], shares[members])[0]
        rows.append(members[np.square(offsets).sum(axis=1).argmin()])
    factors = _calibrated(features[rows], np.bincount(labels, shares), shares @ features)
    return Classes(labels, np.array(rows), factors, scales)


def _amounts(sizes: Sizes, shares: Array) -> Array:
    steps = (np.arange(_SCOUTS) + 0.5) / _SCOUTS
    scouts = sizes.take(np.searchsorted(np.cumsum(shares), steps))
    rungs = ladder(lambda amounts: scouts.survival(amounts).mean(axis=0), 0.01)[0]
    amounts = np.geomspace(rungs[0], rungs[-1], 8 * len(rungs))
    chances = scouts.survival(amounts).mean(axis=0)
    return amounts[np.unique(np.searchsorted(-chances[:-1], -chances[0] * _CHANCES))]


def _centred(features: Array, weights: Array) -> tuple[Array, Array]:
    """Return the features less their means, and each one's weighted sum of squares."""
    offsets = features - weights @ features / weights.sum()
    return offsets, weights @ np.square(offsets)


def _partition(features: Array, weights: Array, most: int) -> list[Array]:
    """Split the class with the largest sum of squares at the mean of its widest feature."""

    def entry(members: Array) -> tuple[float, int, Array, Array]:
        offsets, squares = _centred(features[members], weights[members])
        is_above = offsets[:, squares.argmax()] > 0
        can_split = is_above.any() and not is_above.all()
        return -squares.sum() * can_split, int(members[0]), members, is_above

    heap = [entry(np.flatnonzero(weights))]
    while len(heap) < most and heap[0][0] < 0:
        _, _, members, is_above = heapq.heappop(heap)
        for side in (is_above, ~is_above):
            heapq.heappush(heap, entry(members[side]))
    return [members for _, _, members, _ in heap]


def _calibrated(features: Array, weights: Array, totals: Array) -> Array:
    """Return the positive factors nearest to 1 that give the totals, or most nearly do."""
    roots = np.sqrt(weights)
    for cutoff in (1e-7, 1e-5, 1e-3, 1e-1):
        moves = np.linalg.lstsq(features.T * roots, totals - weights @ features, cutoff)[0] / roots
        if moves.min() > -1:
            return 1 + moves
    return np.ones(len(weights))
