"""Random partitions of many columns at once, whose mean is a kernel for near neighbours.

Cut each number at the points of a Poisson process, and split by each category with some chance.
Two rows then share a cell with probability exp(−Σ distances): the Laplace kernel (Rahimi and Recht
2007). It lets a risk that recurs with much the same description borrow from its own past.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tailsvm._additive.axes import Axis, AxisData, count_below
from tailsvm._runtime.arrays import Array

#: Each name seeds one partition. More would add time, and little accuracy.
PARTITIONS = tuple(f"partition {number}" for number in range(16))

_RATE = 10.0  # Cuts of a number over its span. Coarser patterns belong to the other parts.
_SPLIT = 0.85  # The chance that a category splits the cells.
_MOST_CELLS = 8192  # The heaviest are kept. The lighter ones would be shrunk to nothing anyway.
_MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, whose powers spread bins over all keys.


def cuts_of(column: AxisData, name: str) -> Array | None:
    """Where this partition cuts a column; None for between all the codes of a category."""
    rng = np.random.default_rng([PARTITIONS.index(name), column.position])
    if column.is_category:
        return None if rng.random() < _SPLIT else np.zeros(0)
    return column.at(np.sort(rng.random(rng.poisson(_RATE))))


def key_of(x: Array, position: int, cuts: Array | None) -> Array:
    """One column's term in the key of each row's cell. Terms add up modulo 2⁶⁴."""
    bins = x if cuts is None else count_below(cuts, x) - np.isnan(x)
    return (bins + 2).astype(np.uint64) * np.uint64(pow(_MIXER, position + 1, 2**64))


@dataclass(frozen=True, eq=False)
class Partition(Axis):
    """An axis of several `columns`, each with its `cuts`. Its cells have the rising `keys`."""

    columns: tuple[int, ...]
    cuts: tuple[Array | None, ...]
    keys: Array

    @classmethod
    def of(cls, columns: Sequence[AxisData], name: str) -> "Partition":
        cuts = tuple(cuts_of(column, name) for column in columns)
        terms = (key_of(c.x, c.position, own) for c, own in zip(columns, cuts, strict=True))
        keys, inverse = np.unique(sum(terms, np.uint64(0)), return_inverse=True)
        shares = np.bincount(inverse, columns[0].weights) / math.fsum(columns[0].weights)
        kept = np.sort(np.argsort(-shares.astype(np.float32), kind="stable")[:_MOST_CELLS])
        positions = tuple(column.position for column in columns)
        return cls(positions[0], None, shares[kept], None, positions, cuts, keys[kept])

    def cells(self, X: Array) -> Array:
        pairs = zip(self.columns, self.cuts, strict=True)
        keys = reduce(np.add, (key_of(X[:, at], at, cuts) for at, cuts in pairs))
        cells = np.minimum(count_below(self.keys, keys), len(self) - 1)
        return np.where(self.keys[cells] == keys, cells, -1).astype(np.int32)
