"""The additive kernel: Σ weight · Π k_j(x_j, x′_j), over parts of one column or of a few.

Each k_j is an `Axis`, so a part is a function of its columns' cells and is held as a table.
Points are encoded rows as they come: NaN for a gap, and codes for categories.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tailsvm._additive.axes import LEVELS, SHAPES, Axis, AxisData
from tailsvm._additive.partitions import PARTITIONS
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.kernels._base import Kernel

#: The columns of a part by rising position, each with its shape from `_axes.SHAPES`, or all
#: with the same one of `_partitions.PARTITIONS`.
Term = tuple[tuple[int, str], ...]


def is_partition(term: Term) -> bool:
    """Whether this is one of the terms that together make the part for near neighbours."""
    return term[0][1] in PARTITIONS


@dataclass(frozen=True, eq=False)
class Grid:
    """The product of some axes. Tables over its cells and over its features are flat."""

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, term: Term, columns: Mapping[int, AxisData]) -> "Grid":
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

    def cells(self, by_axis: Callable[[Axis], Array]) -> Array:
        """Each row's cell, from its cell on each axis; −1 if it lacks one of those."""
        cells = by_axis(self.axes[0])
        for axis in self.axes[1:]:
            own = by_axis(axis)
            cells = cells * len(axis) + own
            if own.min() < 0 or cells.min() < 0:
                cells[(own < 0) | (cells < 0)] = -1
        return cells

    def features(self, cells: Array, chosen: Array) -> Array:
        """The `chosen` features of rows in these cells."""
        on_axes = np.unravel_index(np.maximum(cells, 0), self.shape)
        wanted = np.unravel_index(chosen, self.ranks)
        product = self.axes[0].features(on_axes[0], wanted[0])
        for axis, own, some in zip(self.axes[1:], on_axes[1:], wanted[1:], strict=True):
            product *= axis.features(own, some)
        product[cells < 0] = 0
        return product


@dataclass(frozen=True)
class Additive(Kernel):
    """`terms` and their positive `weights` define the kernel; `bind` gives it its `grids`."""

    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    grids: tuple[Grid, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        is_known = all(shape in (*SHAPES, *PARTITIONS) for term in self.terms for _, shape in term)
        is_positive = all(0 < weight < math.inf for weight in self.weights)
        if not (is_known and is_positive and len(self.terms) == len(self.weights)):
            raise InputError(
                "An additive kernel needs known shapes and a positive weight for each."
            )

    def __repr__(self) -> str:
        parts: Counter[str] = Counter()
        for term, weight in zip(self.terms, self.weights, strict=True):
            name = "·".join(f"{shape}[{at}]" for at, shape in term)
            parts.update({f"neighbours{list(dict(term))}" if is_partition(term) else name: weight})
        return f"Additive({' + '.join(f'{weight:.3g}·{name}' for name, weight in parts.items())})"

    def bind(self, X: Array, weights: Array, levels: Sequence[int]) -> "Additive":
        """This kernel with its knots and centring taken from these training rows."""
        used = {at for term in self.terms for at, _ in term}
        if used and max(used) >= X.shape[1]:
            raise InputError(f"The kernel asks for column {max(used)}, but X has {X.shape[1]}.")
        columns = {at: AxisData(X, weights, at, levels[at]) for at in used}
        grids = tuple(Grid.of(term, columns) for term in self.terms)
        return Additive(self.terms, self.weights, grids)

    @property
    def bound(self) -> float:
        return math.sqrt(sum(self.weights))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(dict.fromkeys(axis for grid in self.grids for axis in grid.axes))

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
