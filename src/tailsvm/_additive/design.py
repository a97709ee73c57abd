"""The additive kernel's features Z on some rows, as an operator.

A vector of coordinates v holds each term's in turn, and then the intercept. ‖f‖ is their length.
"""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from operator import iadd

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.kernel import Additive, Grid, Term
from tailsvm._additive.tables import Tables
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.threads import Resources

_PIECE = 2**19  # Look-ups that are worth a thread.
_MOST_PIECES, _PER_CELL = 8, 20  # Each one sums into a table of its own, which must repay itself.
_ROWS_AT_ONCE = 2**13  # When predicting, so that the rows stay in the cache.


@compiled
def _gather(index: Array, table: Array, out: Array) -> None:
    for i in range(index.shape[0]):
        total = 0.0
        for term in range(index.shape[1]):
            total += table[index[i, term]]
        out[i] = total


@compiled
def _scatter(index: Array, values: Array, table: Array) -> None:
    for i in range(index.shape[0]):
        if values[i] != 0:
            for term in range(index.shape[1]):
                table[index[i, term]] += values[i]


@dataclass(frozen=True, eq=False)
class Design:
    """`index` has each row's place in the terms' joined tables, whose last entry is always 0.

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
            index[rows] = kernel.index(X[rows])

        resources.map(fill, slices(len(X), _ROWS_AT_ONCE))
        return cls(kernel, Tables(kernel.grids), index, float(has_intercept), resources)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def coordinates(self) -> list[slice]:
        return self.tables.coordinates

    @cached_property
    def _pieces(self) -> list[slice]:
        count = self.index.size // max(_PIECE, _PER_CELL * self.tables.n_cells)
        count = min(max(count // 2 * 2, 1 + (self.index.size > _PIECE)), _MOST_PIECES)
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
        for term, (own, cells) in enumerate(zip(self.coordinates, self.tables.cells, strict=True)):
            first, last = np.searchsorted(chosen, [own.start, own.stop])
            if last > first:
                places = self.index[:, term].astype(int)
                places = np.where(places < cells.stop, places - cells.start, -1)
                features = kernel.grids[term].features(places, chosen[first:last] - own.start)
                np.multiply(features, math.sqrt(kernel.weights[term]), out=Z[:, first:last])
        return Z

    def look_up(self, table: Array) -> Array:
        """Each row's sum of its entries in the joined tables."""
        out = np.empty(len(self))
        self.resources.map(lambda rows: _gather(self.index[rows], table, out[rows]), self._pieces)
        return out

    def cell_sums(self, u: Array) -> Array:
        """The sum of u in each cell of the joined tables."""
        u = np.require(u, float, ["C", "W"])

        def sums(rows: slice) -> Array:
            table = np.zeros(self.tables.n_cells + 1)
            _scatter(self.index[rows], u[rows], table)
            return table

        return reduce(iadd, self.resources.map(sums, self._pieces or [slice(0)]))

    def _look_up(self, expand: Callable[[Array, Array], Array], v: Array) -> Array:
        out = self.look_up(expand(v, np.array(self.kernel.weights)))
        out += self.constant * v[-1]
        return out

    def _add_up(self, project: Callable[[Array, Array], Array], u: Array) -> Array:
        out = project(self.cell_sums(u), np.array(self.kernel.weights))
        out[-1] = self.constant * u.sum()
        return out


@dataclass(frozen=True, eq=False)
class TermTable:
    """A term's value in each cell: `values` has a dimension for each of the `axes`."""

    term: Term
    axes: tuple[Axis, ...]
    values: Array


@dataclass(frozen=True, eq=False)
class AdditiveFunction:
    """The function with the coordinates `coef` in the kernel's features, plus `intercept`."""

    kernel: Additive
    coef: Array
    intercept: float

    @classmethod
    def of(cls, kernel: Additive, v: Array) -> "AdditiveFunction":
        return cls(kernel, v[:-1].copy(), float(v[-1]))

    @classmethod
    def of_tables(cls, tables: Sequence[TermTable], intercept: float) -> "AdditiveFunction":
        """The sum of any tables, as centred terms (the functional analysis of variance)."""
        found: dict[tuple[Axis, ...], Array] = {}
        plain, shapes = cache(lambda axis: replace(axis, basis=None)), dict[Axis, str]()
        for table in tables:
            shapes |= {plain(axis): s for axis, (_, s) in zip(table.axes, table.term, strict=True)}
            pieces: list[tuple[tuple[Axis, ...], Array]] = [((), table.values)]
            for axis in table.axes:  # Each piece splits into its mean over the axis, and the rest.
                whole, pieces = pieces, []
                for kept, values in whole:
                    mean = np.tensordot(values, axis.shares, (len(kept), 0))
                    rest = values - np.expand_dims(mean, len(kept))
                    pieces += [(kept, mean), ((*kept, plain(axis)), rest)]
            for axes, values in pieces:
                found[axes] = found.get(axes, 0.0) + values
        intercept += float(found.pop((), 0.0))
        found = {axes: values for axes, values in found.items() if np.abs(values).max() > 1e-14}
        terms = tuple(tuple((axis.column, shapes[axis]) for axis in axes) for axes in found)
        coef = [values.ravel() * 2 ** (len(axes) / 2) for axes, values in found.items()]
        kernel = Additive(terms, (1.0,) * len(terms), tuple(map(Grid, found)))
        return cls(kernel, np.concatenate([[], *coef]), intercept)

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.coef))

    @property
    def v(self) -> Array:
        return np.append(self.coef, self.intercept)

    @cached_property
    def joined(self) -> Array:
        """The terms' tables one after another, and a 0."""
        return Tables(self.kernel.grids).expand(self.coef, np.array(self.kernel.weights))

    @property
    def tables(self) -> list[TermTable]:
        grids = self.kernel.grids
        places = zip(self.kernel.terms, grids, Tables(grids).cells, strict=True)
        return [
            TermTable(t, grid.axes, self.joined[at].reshape(grid.shape)) for t, grid, at in places
        ]

    def __call__(self, X: Array, resources: Resources | None = None) -> Array:
        """The values at encoded rows."""
        return values_of([self], X, resources or Resources())[:, 0]

    def on(self, kernel: Additive) -> "AdditiveFunction":
        """This function's terms that another kernel has too, in that kernel's coordinates."""
        own = zip(self.kernel.grids, self.kernel.weights, self.kernel.coordinates, strict=True)
        known = {grid.axes: self.coef[at] * math.sqrt(weight) for grid, weight, at in own}
        pieces = [
            known[grid.axes] / math.sqrt(weight) if grid.axes in known else np.zeros(grid.rank)
            for grid, weight in zip(kernel.grids, kernel.weights, strict=True)
        ]
        return AdditiveFunction(kernel, np.concatenate([[], *pieces]), self.intercept)

    def within(self, columns: Container[int]) -> "AdditiveFunction":
        """The terms that need no other columns: the mean over those others."""
        return self.on(self.kernel.within(columns))

    def by_term(self, X: Array) -> Array:
        """The value of each of the kernel's terms: a column for each."""
        return self.joined[self.kernel.index(X)]


def values_of(functions: Sequence[AdditiveFunction], X: Array, resources: Resources) -> Array:
    """A column for each function of one kernel. Finding the rows' cells is most of the work."""
    out, tables = np.empty((len(functions), len(X))), [each.joined for each in functions]

    def fill(rows: slice) -> None:
        index = functions[0].kernel.index(X[rows])
        for table, values in zip(tables, out, strict=True):
            _gather(index, table, values[rows])

    resources.map(fill, slices(len(X), _ROWS_AT_ONCE))
    return out.T + [each.intercept for each in functions]
