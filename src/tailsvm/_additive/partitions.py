"""Random partitions of many columns at once, whose mean is a kernel for near neighbours.

Cut each number at the points of a Poisson process, and split by each category with some chance.
Two rows then share a cell with probability exp(−Σ distances): the Laplace kernel (Rahimi and Recht
2007). It lets a risk that recurs with much the same description borrow from its own past.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from tailsvm._additive.axes import Axis, count_below
from tailsvm._runtime.arrays import Array

#: Each name seeds one partition. More would add time, and little accuracy.
PARTITIONS = tuple(f"partition {number}" for number in range(16))

_MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, whose powers spread bins over all keys.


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

    def cells(self, X: Array) -> Array:
        pairs = zip(self.columns, self.cuts, strict=True)
        keys = reduce(np.add, (key_of(X[:, at], at, cuts) for at, cuts in pairs))
        cells = np.minimum(count_below(self.keys, keys), len(self) - 1)
        return np.where(self.keys[cells] == keys, cells, -1).astype(np.int32)
