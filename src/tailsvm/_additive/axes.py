"""One column's share of a term: its cells, and a feature vector for each cell.

Features are centred over the training rows. A value that has no cell has the features 0, which is
their mean.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled

_SOUGHT_AT_ONCE = 512  # Values that stay in the first cache.


@dataclass(frozen=True, eq=False)
class Bins:
    """A number falls in the bin after the `edges` below it, and a missing one in a last bin.

    A category has no `edges`, and its bins are its codes. `merged` gives each bin's cell, or −1
    for none, and ends in a −1 for the code of an unseen level. Without it, a bin is a cell.
    """

    edges: Array | None = None
    merged: Array | None = None

    def cells(self, x: Array, n_cells: int) -> Array:
        """Each value's cell, or −1."""
        out = np.zeros((1, len(x)), np.int32)
        Locator([(0, self, n_cells)])(x[:, None], out)
        return out[0]


class Locator:
    """Finds the cells of several columns at once. Each is a position, its bins and its cells."""

    def __init__(self, columns: list[tuple[int, Bins, int]]) -> None:
        plan, edges, merged, n_edges, n_merged = [], [np.zeros(0)], [np.zeros(0, np.int32)], 0, 0
        for at, bins, n_cells in columns:
            count = -1 if bins.edges is None else len(bins.edges)
            edges.append(np.full(1 << max(count, 0).bit_length(), np.inf))
            edges[-1][: max(count, 0)] = () if bins.edges is None else bins.edges
            cells = np.arange(n_cells + 1) if bins.merged is None else bins.merged
            merged.append(np.where(cells < n_cells, cells, -1))
            plan.append([at, count, n_edges, len(edges[-1]), n_merged, len(merged[-1])])
            n_edges, n_merged = n_edges + len(edges[-1]), n_merged + len(merged[-1])
        self._plan, self._edges = np.array(plan, int).reshape(-1, 6), np.concatenate(edges)
        self._merged = np.concatenate(merged).astype(np.int32)
        self._n_columns = int(self._plan[:, 0].max(initial=-1)) + 1

    def __call__(self, X: Array, out: Array) -> None:
        """Fill the first rows of `out`, which are 0, with the cells of each column."""
        if self._n_columns > X.shape[1]:
            raise IndexError(f"The terms need {self._n_columns} columns, but X has {X.shape[1]}.")
        columns = np.require(X.T, float, ["C", "W"])
        _locate(self._plan, self._edges, self._merged, columns, out)


@compiled
def _locate(plan: Array, all_edges: Array, all_merged: Array, columns: Array, out: Array) -> None:
    """Bisection without branches, a step at a time for many values, in a power of 2 of edges."""
    for k in range(len(plan)):
        x, count, edges = columns[plan[k, 0]], plan[k, 1], all_edges[plan[k, 2] :]
        merged, last = all_merged[plan[k, 4] :], plan[k, 5] - 1
        for first in range(0, len(x), _SOUGHT_AT_ONCE):
            some = x[first : first + _SOUGHT_AT_ONCE]
            found, step = out[k][first : first + _SOUGHT_AT_ONCE], plan[k, 3] // 2
            while step:
                for i in range(len(some)):  # `found` gains a binary digit.
                    middle = (2 * np.uint32(found[i]) + np.uint32(1)) * step - 1
                    found[i] = 2 * found[i] + (edges[np.uint64(middle)] < some[i])
                step //= 2
            for i in range(len(some)):
                if count < 0:
                    place = int(some[i]) if 0 <= some[i] < last else last
                else:
                    place = min(found[i] if some[i] == some[i] else count + 1, last)
                found[i] = merged[place]


@dataclass(frozen=True, eq=False)
class Axis:
    """`shares` has each cell's share of the training weight, and `basis` a row for each cell.

    Without a `basis`, the features are the cells' indicators less their `shares`, over √2.
    """

    column: int
    bins: Bins = field(repr=False)
    shares: Array
    basis: Array | None

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def rank(self) -> int:
        return len(self) if self.basis is None else self.basis.shape[1]

    @property
    def place(self) -> Hashable:
        """Axes with the same place put every row in the same cell."""
        return self.column, self.bins, len(self)

    def cells(self, X: Array) -> Array:
        """Each row's cell, or −1."""
        return self.bins.cells(X[:, self.column], len(self))

    def features(self, cells: Array, chosen: Array) -> Array:
        """The `chosen` features of rows in these cells."""
        if self.basis is None:
            return ((cells[:, None] == chosen) - self.shares[chosen]) * math.sqrt(0.5)
        return self.basis[:, chosen].take(cells, axis=0)

    def block(self, left: Array, right: Array) -> Array:
        """The kernel between rows in the cells `left` and rows in the cells `right`."""
        if self.basis is not None:
            padded = np.vstack([self.basis, np.zeros(self.rank)])
            return padded[left] @ padded[right].T
        shares = self.shares
        centred = (left[:, None] == right) - shares[left, None] - shares[right] + shares @ shares
        return centred * np.outer(left >= 0, right >= 0) / 2

    @cached_property
    def diagonal(self) -> Array:
        """k(x, x) by cell, and last for a value that has none."""
        if self.basis is None:
            return np.append(1 - 2 * self.shares + self.shares @ self.shares, 0.0) / 2
        return np.append(np.sum(self.basis**2, axis=1), 0.0)

    @cached_property
    def variance(self) -> float:
        """The features' summed variances over the training rows."""
        means = np.zeros(1) if self.basis is None else self.shares @ self.basis
        return float(self.shares @ self.diagonal[:-1] - means @ means)
