"""One column's kernel, as cells and a feature vector for each cell.

A number belongs to the cell of its nearest knot, a gap to a cell of its own, and a category to
the cell of its code. Features are centred over the training rows and have length at most 1.
A value that has no cell has the features 0, which is their mean.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.simd import compiled
from tailsvm.kernels._base import Kernel
from tailsvm.kernels._standard import Matern12, Matern32

SHAPES = LINEAR, GENTLE, SMOOTH, ROUGH, LEVELS = "linear", "gentle", "smooth", "rough", "levels"

# By resolution: a main effect, a surface, a volume. Steps between cells are then far below the
# noise of such a part, and its table stays in the processor's cache.
_KNOTS, _RANKS = (1024, 64, 24), (24, 10, 5)
_GENTLE_KNOTS, _GENTLE_RANK = 16, 4  # For a faint surface, of which the rows show only the outline.
# Widths on a column that spans 0 to 1. A part's weight does the smoothing, as for a spline.
_PRIORS: dict[str, Kernel] = {GENTLE: Matern32(0.6), SMOOTH: Matern32(0.6), ROUGH: Matern12(0.6)}
_ANCHORS = np.linspace(0, 1, 2 * _RANKS[0] + 1)[:, None]  # As many as the largest rank needs.
_ROTATED_LEVELS = 8  # Up to here centring correlates the indicators too much to treat them apart.
_SUMMARISED_ROWS = 50_000  # Enough to place a thousand knots.
_SOUGHT_AT_ONCE = 512  # Values that stay in the first cache.


@dataclass(frozen=True, eq=False)
class Axis:
    """`shares` has each cell's share of the training weight, and `basis` a row for each cell.

    A category has no `knots`. Without a `basis`, the features are indicators less their `shares`,
    over √2.
    """

    column: int
    knots: Array | None
    shares: Array
    basis: Array | None

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def rank(self) -> int:
        return len(self) if self.basis is None else self.basis.shape[1]

    def cells(self, X: Array) -> Array:
        """Each row's cell, or −1."""
        return _cells(X[:, self.column], self.knots, len(self))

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


@compiled
def _bisect(edges: Array, x: Array, out: Array) -> None:
    """Without branches, and a step at a time for many values. `edges` has a power of 2 entries."""
    for first in range(0, len(x), _SOUGHT_AT_ONCE):
        some, found = x[first : first + _SOUGHT_AT_ONCE], out[first : first + _SOUGHT_AT_ONCE]
        step = len(edges) // 2
        while step:
            for i in range(len(some)):  # `found` gains a binary digit.
                middle = (2 * np.uint32(found[i]) + np.uint32(1)) * step - 1
                found[i] = 2 * found[i] + (edges[np.uint64(middle)] < some[i])
            step //= 2


def count_below(edges: Array, x: Array) -> Array:
    """As `np.searchsorted`, but six times as fast, and 0 for NaN."""
    largest = np.inf if edges.dtype == float else np.iinfo(edges.dtype).max
    padded = np.full(1 << len(edges).bit_length(), largest, edges.dtype)
    padded[: len(edges)], out = edges, np.zeros(len(x), np.int32)
    _bisect(padded, np.require(x, edges.dtype, ["C", "W"]), out)
    return out


def _cells(x: Array, knots: Array | None, n_cells: int) -> Array:
    if knots is None:
        cells = x.astype(np.int32)
    else:
        x = np.ascontiguousarray(x)
        cells = count_below(knots[:-1] / 2 + knots[1:] / 2, x) + np.isnan(x) * np.int32(len(knots))
    cells[cells >= n_cells] = -1
    return cells


class AxisData:
    """A training column, from which axes are made. `n_levels` is 0 for a number."""

    def __init__(self, X: Array, weights: Array, position: int, n_levels: int) -> None:
        self.position, self.is_category, x = position, n_levels > 0, X[:, position]
        self.x, self.weights, x = x, weights, np.ascontiguousarray(x)
        self._axes: dict[tuple[str, int], Axis] = {}
        if self.is_category:
            self._values = np.arange(n_levels, dtype=float)
            self._shares = np.bincount(x.astype(int), weights, n_levels) / weights.sum()
            return
        rows = np.arange(len(x))
        if len(x) > _SUMMARISED_ROWS:
            is_gap = np.isnan(x)
            ends = [np.where(is_gap, np.inf, sign * x).argmin() for sign in (1, -1)]
            some = spread_rows(len(x), _SUMMARISED_ROWS / len(x))
            rows = np.union1d(some, [*ends, is_gap.argmax()])
        self._values, inverse = np.unique(x[rows], return_inverse=True)  # NaN comes last.
        self._shares = np.bincount(inverse, weights[rows]) / weights[rows].sum()

    @property
    def n_values(self) -> int:
        """The distinct values seen, a gap among them."""
        return int(np.count_nonzero(self._shares))

    def axis(self, shape: str, resolution: int) -> Axis:
        key = (LEVELS, 0) if shape == LEVELS or self.is_category else (shape, resolution)
        if key not in self._axes:
            self._axes[key] = self._make(*key)
        return self._axes[key]

    def at(self, places: Array) -> Array:
        """A number's values at these places from 0 to 1."""
        if len(self._numbers) < 2:
            return np.zeros(0)
        return np.interp(places, self._places, self._numbers)

    @cached_property
    def _numbers(self) -> Array:
        return self._values[~np.isnan(self._values)]

    @cached_property
    def _places(self) -> Array:
        """Ranks alone would squeeze a long tail into a point, and values alone would the body."""
        shares = self._shares[: len(self._numbers)]
        return (_spans(self._numbers) + _spans(np.cumsum(shares) - shares / 2)) / 2

    def _make(self, shape: str, resolution: int) -> Axis:
        if self.is_category:
            return self._levels(None, self._shares)
        numbers = self._numbers
        if len(numbers) < 2 or shape == LEVELS:
            knots = numbers if len(numbers) else np.zeros(1)
            return self._levels(knots, self._binned(knots))
        places = self._places
        knots = _knots(numbers, places, _GENTLE_KNOTS if shape == GENTLE else _KNOTS[resolution])
        if shape == LINEAR:
            features = _spans(knots)[:, None]
        else:
            features = _features(_PRIORS[shape], np.interp(knots, numbers, places))
        binned = self._binned(knots)
        features -= np.average(features, axis=0, weights=binned[: len(knots)])
        if len(binned) > len(knots):  # A gap has the mean features, and one of its own.
            features = np.pad(features, (0, 1))
            features[-1, -1] = shape != LINEAR
        rank = _GENTLE_RANK if shape == GENTLE else _RANKS[resolution] * (1 + (shape == ROUGH))
        return Axis(self.position, knots, binned, _principal(features, binned, rank))

    def _binned(self, knots: Array) -> Array:
        size = len(knots) + int(np.isnan(self._values[-1]))
        return np.bincount(_cells(self._values, knots, size), self._shares, size).astype(float)

    def _levels(self, knots: Array | None, shares: Array) -> Axis:
        basis = None
        if len(shares) <= _ROTATED_LEVELS:
            basis = _principal(np.eye(len(shares)), shares, len(shares))
        return Axis(self.position, knots, shares, basis)


def _spans(rising: Array) -> Array:
    """From 0 to 1. Halves cannot overflow."""
    return (rising / 2 - rising[0] / 2) / (rising[-1] / 2 - rising[0] / 2)


def _knots(numbers: Array, places: Array, most: int) -> Array:
    """The numbers themselves and some between them, or else `most` at even places."""
    if len(numbers) <= most:
        between = np.interp(np.linspace(0, 1, most // 4), places, numbers)
        return np.union1d(numbers, between if most == _KNOTS[0] else numbers)
    return np.unique(np.interp(np.linspace(0, 1, most), places, numbers))


def _features(prior: Kernel, places: Array) -> Array:
    """Nyström features of the prior."""
    return prior.block(places[:, None], _ANCHORS) @ _whitening(prior)


@cache
def _whitening(prior: Kernel) -> Array:
    return np.linalg.inv(np.linalg.cholesky(prior.block(_ANCHORS, _ANCHORS))).T


def _principal(features: Array, shares: Array, rank: int) -> Array:
    """The features' leading principal components over the rows, scaled to length at most 1."""
    centred = features - shares @ features
    variances, directions = np.linalg.eigh(centred.T @ (centred * shares[:, None]))
    count = min(rank, max(int(np.count_nonzero(variances > 1e-12 * variances[-1])), 1))
    basis = centred @ directions[:, : -count - 1 : -1]
    longest = math.sqrt(np.max(np.sum(basis**2, axis=1)))
    return basis / longest if variances[-1] > 1e-24 else np.zeros_like(basis)
