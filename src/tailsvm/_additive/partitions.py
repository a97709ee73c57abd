"""The axis of a random partition of many columns, which model files of format 2 may hold."""

from dataclasses import dataclass

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._runtime.arrays import Array

#: Begins the shape of each column of such a term.
PARTITION = "partition"

_MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, whose powers spread bins over all keys.


@dataclass(frozen=True, eq=False)
class Partition(Axis):
    """Each of the `columns` has its `cuts`, or None for all codes. Cells have the rising `keys`."""

    columns: tuple[int, ...]
    cuts: tuple[Array | None, ...]
    keys: Array

    def cells(self, X: Array) -> Array:
        keys = np.zeros(len(X), np.uint64)
        for at, cuts in zip(self.columns, self.cuts, strict=True):
            x = X[:, at]
            bins = x if cuts is None else np.where(np.isnan(x), -1, np.searchsorted(cuts, x))
            keys += (bins + 2).astype(np.uint64) * np.uint64(pow(_MIXER, at + 1, 2**64))
        cells = np.minimum(np.searchsorted(self.keys, keys), len(self) - 1)
        return np.where(self.keys[cells] == keys, cells, -1).astype(np.int32)
