"""The additive kernel: Σ weight · Π k_j(x_j, x′_j), over terms of one column or of a few.

Each k_j is an `Axis`, so a term is a function of its columns' cells and is held as a table.
Points are encoded rows as they come: NaN for a missing value, and codes for categories.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tailsvm._additive.axes import Axis, Locator
from tailsvm._additive.columns import LEVELS, LINEAR, LOG, OUTLIERS, SHAPES, AxisData
from tailsvm._additive.partitions import PARTITION, Partition
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled
from tailsvm.kernels._base import Kernel

#: The columns of a term by rising position, each with its shape from `columns.SHAPES`.
Term = tuple[tuple[int, str], ...]


def is_partition(term: Term) -> bool:
    """Whether this is one of the terms for near neighbours in a model file of format 2."""
    return term[0][1].startswith(PARTITION)


def consecutive(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]


@dataclass(frozen=True, eq=False)
class Grid:
    """The product of some axes. Tables over its cells and over its features are flat."""

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, term: Term, columns: Mapping[int, AxisData] | Sequence[AxisData]) -> "Grid":
        n_curved = sum(shape != LEVELS for _, shape in term)
        resolution = 0 if len(term) == 1 else 1 if n_curved <= 2 else 2
        return cls(tuple(columns[at].axis(shape, resolution) for at, shape in term))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        return tuple(axis.rank for axis in self.axes)

    @cached_property
    def n_cells(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def rank(self) -> int:
        return math.prod(self.ranks)

    @cached_property
    def variance(self) -> float:
        """The prior variance over the rows of a term with the weight 1."""
        return math.prod(axis.variance for axis in self.axes)

    def features(self, cells: Array, chosen: Array) -> Array:
        """The `chosen` features of rows in these cells."""
        on_axes = np.unravel_index(np.maximum(cells, 0), self.shape)
        wanted = np.unravel_index(chosen, self.ranks)
        product = self.axes[0].features(on_axes[0], wanted[0])
        for axis, own, some in zip(self.axes[1:], on_axes[1:], wanted[1:], strict=True):
            product *= axis.features(own, some)
        product[cells < 0] = 0
        return product


@compiled
def _join(plan: Array, cells: Array, nowhere: int, places: Array, index: Array) -> None:
    """A row of `plan` is an axis of a term: its row of `cells`, its length, and where the term's
    table starts if it is the last, or else −1."""
    for first in range(0, cells.shape[1], len(places)):
        count, term = min(len(places), cells.shape[1] - first), 0
        places[:] = 0
        for step in range(len(plan)):
            own, length, start = cells[plan[step, 0]][first:], plan[step, 1], plan[step, 2]
            for i in range(count):
                places[i] = -1 if min(own[i], places[i]) < 0 else places[i] * length + own[i]
            if start >= 0:
                for i in range(count):
                    index[first + i, term] = nowhere if places[i] < 0 else start + places[i]
                places[:] = 0
                term += 1


@dataclass(frozen=True)
class Additive(Kernel):
    """`terms` and their positive `weights` define the kernel; `bind` gives it its `grids`.

    `limits` has a row of least and a row of greatest values for the coordinates, if any has one.
    """

    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    grids: tuple[Grid, ...] = field(default=(), compare=False)
    limits: Array | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        known = (*SHAPES, OUTLIERS, PARTITION)
        is_known = all(shape.startswith(known) for term in self.terms for _, shape in term)
        is_positive = all(0 < weight < math.inf for weight in self.weights)
        if not (is_known and is_positive and len(self.terms) == len(self.weights)):
            raise InputError(
                "An additive kernel needs known shapes and a positive weight for each."
            )

    def __repr__(self) -> str:
        terms: Counter[str] = Counter()
        for term, weight in zip(self.terms, self.weights, strict=True):
            name = "·".join(f"{shape}[{at}]" for at, shape in term)
            terms.update({f"neighbours{list(dict(term))}" if is_partition(term) else name: weight})
        return f"Additive({' + '.join(f'{weight:.3g}·{name}' for name, weight in terms.items())})"

    def bind(self, X: Array, weights: Array, levels: Sequence[int]) -> "Additive":
        """This kernel with its knots and centring taken from these training rows."""
        kernel = self.where(lambda term: not is_partition(term))
        used = {at for term in kernel.terms for at, _ in term}
        if used and max(used) >= X.shape[1]:
            raise InputError(f"The kernel asks for column {max(used)}, but X has {X.shape[1]}.")
        columns = {at: AxisData(X, weights, at, levels[at]) for at in used}
        for (at, shape), *_ in kernel.terms:
            columns[at] = columns[at].with_trend(shape) if shape in (LINEAR, LOG) else columns[at]
        return Additive(
            kernel.terms, kernel.weights, tuple(Grid.of(t, columns) for t in kernel.terms)
        )

    def where(self, is_kept: Callable[[Term], bool]) -> "Additive":
        """Some of the terms."""
        kept = [k for k, term in enumerate(self.terms) if is_kept(term)]
        grids = tuple(self.grids[k] for k in kept) if self.grids else ()
        return Additive(
            tuple(self.terms[k] for k in kept), tuple(self.weights[k] for k in kept), grids
        )

    def within(self, columns: Container[int]) -> "Additive":
        """The terms that need no other columns."""
        return self.where(lambda term: all(at in columns for at, _ in term))

    @cached_property
    def bound(self) -> float:
        longest = [math.prod(axis.diagonal.max() for axis in grid.axes) for grid in self.grids]
        return math.sqrt(np.dot(self.weights, longest) if longest else sum(self.weights))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(dict.fromkeys(axis for grid in self.grids for axis in grid.axes))

    @cached_property
    def located(self) -> list[Axis]:
        """One axis for each way in which the rows are put in cells."""
        return [*{axis.place: axis for axis in self.axes}.values()]

    @cached_property
    def coordinates(self) -> list[slice]:
        """Where each term's coordinates lie in a vector of all."""
        return consecutive([grid.rank for grid in self.grids])

    def index(self, X: Array) -> Array:
        """Each row's place in each term's table. The tables are joined, and end in one for none."""
        cells = np.zeros((len(self.located), len(X)), np.int32)
        self._locator(X, cells)
        for row, axis in zip(cells, self.located, strict=True):
            if isinstance(axis, Partition):
                row[:] = axis.cells(X)
        return self.index_of(cells)

    def index_of(self, cells: Array) -> Array:
        """`index`, from a contiguous row of cells for each of the `located` axes."""
        index = np.empty((cells.shape[1], len(self.grids)), np.uint32)
        _join(self._plan[0], cells, self._plan[1], np.empty(256, np.int64), index)
        return index

    @cached_property
    def _locator(self) -> Locator:
        return Locator([(axis.column, axis.bins, len(axis)) for axis in self.located])

    @cached_property
    def _plan(self) -> tuple[Array, int]:
        rows, plan, start = {axis.place: k for k, axis in enumerate(self.located)}, [], 0
        for grid in self.grids:
            plan += [[rows[axis.place], len(axis), -1] for axis in grid.axes]
            plan[-1][2], start = start, start + grid.n_cells
        return np.array(plan, int).reshape(-1, 3), start

    def block(self, X: Array, Y: Array) -> Array:
        blocks = {axis: axis.block(axis.cells(X), axis.cells(Y)) for axis in self.axes}
        return self._combined(blocks, (len(X), len(Y)))

    def diagonal(self, X: Array) -> Array:
        return self._combined({axis: axis.diagonal[axis.cells(X)] for axis in self.axes}, len(X))

    def _combined(self, by_axis: dict[Axis, Array], shape: int | tuple[int, int]) -> Array:
        total = np.zeros(shape)
        for grid, weight in zip(self.grids, self.weights, strict=True):
            total += math.prod((by_axis[axis] for axis in grid.axes), start=weight)
        return total
