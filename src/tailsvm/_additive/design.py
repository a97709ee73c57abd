"""The additive kernel's features Z on some rows, as an operator.

A vector of coordinates v holds each part's in turn, and then the intercept. ‖f‖ is their length.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from operator import iadd

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.kernel import Additive
from tailsvm._additive.tables import Tables, consecutive
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.threads import Resources

_PIECE = 2**20  # Look-ups that are worth a thread.
_MOST_PIECES = 8  # Each one sums into a table of its own.
_ROWS_AT_ONCE = 2**13  # When predicting, so that the rows stay in the cache.


@compiled
def _gather(index: Array, table: Array, out: Array) -> None:
    for i in range(index.shape[0]):
        total = 0.0
        for part in range(index.shape[1]):
            total += table[index[i, part]]
        out[i] = total


@compiled
def _scatter(index: Array, values: Array, table: Array) -> None:
    for i in range(index.shape[0]):
        if values[i] != 0:
            for part in range(index.shape[1]):
                table[index[i, part]] += values[i]


def coordinates_of(kernel: Additive) -> list[slice]:
    """Where each part's coordinates lie in v."""
    return consecutive([grid.rank for grid in kernel.grids])


@dataclass(frozen=True, eq=False)
class Design:
    """`index` has each row's place in the parts' joined tables, whose last entry is always 0.

    `constant` is the intercept's feature: 1, or 0 for a model without one.
    """

    kernel: Additive
    tables: Tables
    index: Array
    constant: float
    resources: Resources

    @classmethod
    def of(cls, kernel: Additive, X: Array, has_intercept: bool, resources: Resources) -> "Design":
        index = np.empty((len(X), len(kernel.grids)), np.uint32)

        def fill(rows: slice) -> None:
            block = np.asfortranarray(X[rows])
            index[rows] = index_of(kernel, cache(lambda axis: axis.cells(block)), len(block))

        resources.map(fill, slices(len(X), _ROWS_AT_ONCE))
        return cls(kernel, Tables(kernel.grids), index, float(has_intercept), resources)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def coordinates(self) -> list[slice]:
        return self.tables.coordinates

    @cached_property
    def _pieces(self) -> list[slice]:
        count = min(max(self.index.size // _PIECE // 2 * 2, 1), _MOST_PIECES)
        return slices(len(self), -(-len(self) // count))

    def take(self, rows: Array) -> "Design":
        return replace(self, index=self.index.take(rows, axis=0))

    def values(self, v: Array) -> Array:
        """Z v."""
        return self._look_up(self.tables.expand, v)

    def pull(self, u: Array) -> Array:
        """Zᵀ u."""
        return self._add_up(self.tables.project, u)

    def variances(self, by_coordinate: Array) -> Array:
        """The diagonal of Z diag(by_coordinate) Zᵀ."""
        return self._look_up(self.tables.expand_squares, by_coordinate)

    def diagonal(self, weights: Array) -> Array:
        """The diagonal of Zᵀ diag(weights) Z."""
        return self._add_up(self.tables.project_squares, weights)

    def features(self, chosen: Array) -> Array:
        """The columns of Z at these rising coordinates."""
        Z, kernel = np.full((len(self), len(chosen)), self.constant), self.kernel
        for part, (own, cells) in enumerate(zip(self.coordinates, self.tables.cells, strict=True)):
            first, last = np.searchsorted(chosen, [own.start, own.stop])
            if last > first:
                places = self.index[:, part].astype(int)
                places = np.where(places < cells.stop, places - cells.start, -1)
                features = kernel.grids[part].features(places, chosen[first:last] - own.start)
                np.multiply(features, math.sqrt(kernel.weights[part]), out=Z[:, first:last])
        return Z

    def _look_up(self, expand: Callable[[Array, Array], Array], v: Array) -> Array:
        table, out = expand(v, np.array(self.kernel.weights)), np.empty(len(self))
        self.resources.map(lambda rows: _gather(self.index[rows], table, out[rows]), self._pieces)
        out += self.constant * v[-1]
        return out

    def _add_up(self, project: Callable[[Array, Array], Array], u: Array) -> Array:
        u = np.require(u, float, ["C", "W"])

        def sums(rows: slice) -> Array:
            table = np.zeros(self.tables.n_cells + 1)
            _scatter(self.index[rows], u[rows], table)
            return table

        table = reduce(iadd, self.resources.map(sums, self._pieces or [slice(0)]))
        out = project(table, np.array(self.kernel.weights))
        out[-1] = self.constant * u.sum()
        return out


def index_of(kernel: Additive, by_axis: Callable[[Axis], Array], n_rows: int) -> Array:
    """A design's `index`, from the rows' cells on each axis."""
    index = np.empty((len(kernel.grids), n_rows), np.uint32)
    places = consecutive([grid.n_cells for grid in kernel.grids])
    for row, grid, own in zip(index, kernel.grids, places, strict=True):
        cells = grid.cells(by_axis)
        row[:] = cells + own.start
        row[cells < 0] = places[-1].stop
    return np.ascontiguousarray(index.T)


@dataclass(frozen=True, eq=False)
class AdditiveFunction:
    """The function with the coordinates `coef` in the kernel's features, plus `intercept`."""

    kernel: Additive
    coef: Array
    intercept: float

    @classmethod
    def of(cls, kernel: Additive, v: Array) -> "AdditiveFunction":
        return cls(kernel, v[:-1].copy(), float(v[-1]))

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.coef))

    @property
    def v(self) -> Array:
        return np.append(self.coef, self.intercept)

    def __call__(self, X: Array, resources: Resources | None = None) -> Array:
        """The values at encoded rows."""
        return Design.of(self.kernel, X, True, resources or Resources()).values(self.v)

    def on(self, kernel: Additive) -> "AdditiveFunction":
        """This function's parts that another kernel has too, in that kernel's coordinates."""
        own = zip(self.kernel.grids, self.kernel.weights, coordinates_of(self.kernel), strict=True)
        known = {grid.axes: self.coef[at] * math.sqrt(weight) for grid, weight, at in own}
        pieces = [
            known[grid.axes] / math.sqrt(weight) if grid.axes in known else np.zeros(grid.rank)
            for grid, weight in zip(kernel.grids, kernel.weights, strict=True)
        ]
        return AdditiveFunction(kernel, np.concatenate([[], *pieces]), self.intercept)

    def parts(self, X: Array) -> Array:
        """The value of each of the kernel's terms: a column for each."""
        design = Design.of(self.kernel, X, True, Resources())
        return design.tables.expand(self.coef, np.array(self.kernel.weights))[design.index]


def values_of(functions: Sequence[AdditiveFunction], X: Array, resources: Resources) -> Array:
    """A column for each function of one kernel. Finding the rows' cells is most of the work."""
    design = Design.of(functions[0].kernel, X, True, resources)
    return np.column_stack([design.values(each.v) for each in functions])
