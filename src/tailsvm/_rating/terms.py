"""A fit's terms as tables of log relativities, on the axes of a rating table."""

import decimal
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tailsvm._preparation.encoder import Column
from tailsvm._rating.banding import Slices
from tailsvm._rating.factors import Axis, Bands, Levels, joined
from tailsvm._rating.rows import name_of
from tailsvm._rating.rules import SECONDS
from tailsvm._runtime.arrays import Array

_ROUNDING = 1e-10  # A step against a constraint that is smaller than this is a rounding error.
# A spreadsheet keeps 15 digits, and takes numbers that differ only in the last two for equal.
_TWELVE_DIGITS = decimal.Context(12, decimal.ROUND_CEILING)


@dataclass(frozen=True, eq=False)
class Term:
    """Log relativities over the cells of some columns, which are given by their positions.

    A number's cells lie between its `edges`, include their lower ends, and may be followed by one
    for missing values. A category has None for edges, and its codes for cells. A value without a
    cell has the log relativity 0. `exposure` is positive in every cell that holds a training row.
    """

    columns: tuple[int, ...]
    edges: tuple[Array | None, ...]
    values: Array
    exposure: Array


@dataclass(frozen=True, eq=False)
class Treatment:
    """What a table must keep of a column, and what is known of its training values.

    `monotone` is 1, −1 or 0. The cells of a column that `is_exact` are kept as they are. `base` is
    the encoded value whose relativity is 1. `values` are all of a number's distinct values, if
    they are known, and none has more than so many `decimals`. `order` is a category's codes in
    their order, if it has one.
    """

    monotone: int = 0
    is_exact: bool = False
    base: float | None = None
    values: Array | None = None
    decimals: int | None = None
    order: Sequence[int] | None = None


@dataclass(frozen=True, eq=False)
class Grid:
    """The sum of the terms on one set of columns. `exposure` is at least that of each cell."""

    axes: tuple[Axis, ...]
    values: Array
    exposure: Array

    @classmethod
    def of(cls, term: Term, columns: Sequence[Column], levels: Mapping[int, Levels]) -> "Grid":
        axes = [
            Levels(name_of(columns[at].name), columns[at].categories)
            if edges is None
            else Bands(name_of(columns[at].name), np.asarray(edges, float))
            for at, edges in zip(term.columns, term.edges, strict=True)
        ]
        padding = [(0, len(axis) - n) for axis, n in zip(axes, term.values.shape, strict=True)]
        order = np.argsort(term.columns)
        tables = (np.pad(each, padding).transpose(order) for each in (term.values, term.exposure))
        grid = cls(tuple(axes[k] for k in order), *tables)
        return grid.on([levels.get(term.columns[k], axes[k]) for k in order])

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(axis.column for axis in self.axes)

    def on(self, axes: Sequence[Axis]) -> "Grid":
        cells = np.ix_(*(own.cells_of(axis) for own, axis in zip(self.axes, axes, strict=True)))
        return Grid(tuple(axes), self.values[cells], self.exposure[cells])

    def plus(self, other: Self) -> "Grid":
        axes = [*joined(self.axes + other.axes).values()]
        a, b = self.on(axes), other.on(axes)
        return Grid(a.axes, a.values + b.values, np.minimum(a.exposure, b.exposure))

    def margin(self, at: int) -> Array:
        """The exposure of each cell of one axis."""
        return np.moveaxis(self.exposure, at, 0).reshape(len(self.axes[at]), -1).sum(axis=1)

    def least_steps(self, at: int, direction: int) -> Array:
        """From each ordered cell of one axis to the next, the least step in a direction."""
        axis = self.axes[at]
        rows = np.moveaxis(self.values, at, 0).reshape(len(axis), -1)[: n_ordered(axis)]
        return (direction * np.diff(rows, axis=0)).min(axis=1)


def n_ordered(axis: Axis) -> int:
    """The cells that come before those for missing values and for other labels."""
    return len(axis) - (1 if isinstance(axis, Bands) else 2)


def levels_of(column: Column, order: Sequence[int] | None) -> Levels:
    """In the category's own order, or else with the numbers in labels counted as numbers."""

    def key(label: str) -> list[str]:
        parts = re.split("([0-9]+)", label.casefold())
        return [part.zfill(20) if at % 2 else part for at, part in enumerate(parts)]

    labels = column.categories
    ordered = sorted(labels, key=key) if order is None else [labels[code] for code in order]
    return Levels(name_of(column.name), tuple(ordered))


def summed(grids: Iterable[Grid]) -> list[Grid]:
    """One grid for each set of columns."""
    sums: dict[tuple[str, ...], Grid] = {}
    for grid in grids:
        sums[grid.columns] = sums[grid.columns].plus(grid) if grid.columns in sums else grid
    return list(sums.values())


def each_monotone(grids: list[Grid], column: str, direction: int) -> list[Grid] | None:
    """Grids with the same sum, each of which is monotone in a column; None if that fails.

    An interaction's steepest step the wrong way moves into the column's own term. Then each can be
    coarsened on its own, and the price stays monotone.
    """
    found = []
    for grid in grids:
        if column in grid.columns and len(grid.axes) > 1:
            at = grid.columns.index(column)
            steps, axis = grid.least_steps(at, direction), grid.axes[at]
            if (steps < -_ROUNDING).any():
                curve = direction * np.append(0, np.cumsum(np.minimum(steps, 0)))
                curve -= np.average(curve, weights=grid.margin(at)[: len(curve)] + 1e-300)
                curve = np.pad(curve, (0, len(axis) - len(curve)))
                found.append(Grid((axis,), curve, grid.margin(at)))
                along = [-1 if k == at else 1 for k in range(len(grid.axes))]
                grid = replace(grid, values=grid.values - curve.reshape(along))
        found.append(grid)
    found = summed(found)
    mains = (grid for grid in found if grid.columns == (column,))
    return None if any((g.least_steps(0, direction) < -_ROUNDING).any() for g in mains) else found


def as_saved(axis: Axis, column: Column, treatment: Treatment) -> Axis:
    """The axis with its ends rounded up to what every file keeps: a second, or twelve digits."""
    if isinstance(axis, Levels):
        return axis
    ends = axis.ends
    if column.kind == "date":
        seconds = np.round(ends * SECONDS)
        ends = (seconds + (seconds / SECONDS < ends)) / SECONDS
    elif not treatment.is_exact and treatment.values is None:
        ends = np.array([float(_TWELVE_DIGITS.create_decimal(repr(end))) for end in ends.tolist()])
    return replace(axis, ends=np.unique(ends))


def slices_of(
    ends: Array, exposure: Array, column: Column, treatment: Treatment, goes_beyond: bool
) -> Slices:
    """Where training values may lie in each cell. A curve that `goes_beyond` them has more."""
    if not len(ends):
        return Slices(np.zeros(1), np.zeros(1), False)
    values = None if treatment.values is None else np.sort(treatment.values)
    low = np.append(min(ends[0], column.low) - 1, ends)
    high = np.append(np.nextafter(ends, -np.inf), max(ends[-1], column.high) + 1)
    is_inside = (high >= column.low) & (low <= column.high)
    first, last = np.maximum(low, column.low), np.minimum(high, column.high)
    if values is not None:
        first = np.append(values, np.inf)[np.searchsorted(values, low)]
        last = np.append(-np.inf, values)[np.searchsorted(values, high, "right")]
    decimals = 0 if values is not None and not (values % 1 > 0).any() else treatment.decimals
    room = high / 4 - low / 4 if decimals is None else 0  # For a round end between empty cells.
    low, high = np.where(is_inside, first, low + room), np.where(is_inside, last, high - room)
    if decimals is not None:
        low, high = _rounded_up(low, decimals), -_rounded_up(-high, decimals)
    is_truth = decimals == 0 and (column.low, column.high) == (0, 1)
    is_possible = (low >= 0) | (column.low < 0) | (column.kind == "date")
    is_followed = ~is_inside & is_possible & (goes_beyond and not is_truth)
    if not (kept := (low <= high) & ((exposure[:-1] > 0) | is_followed)).any():
        return Slices(ends[:1], ends[:1], False)
    return Slices(np.nan_to_num(low[kept]), np.nan_to_num(high[kept]), column.kind == "date")


def _rounded_up(x: Array, decimals: int) -> Array:
    nearest = np.round(x, decimals)
    return np.where(nearest < x, np.round(nearest + 10.0**-decimals, decimals), nearest)
