"""The kernel matrix among the free rows, stored once those have settled.

Late sweeps move the same rows again and again, and reading an entry costs a half to a tenth of
computing it. Entries outside the stored square are still computed.
"""

import math
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.gathered import deferred_combination
from tailsvm.kernels._matrix import Deferred, KernelMatrix, RowsOfMatrix

_MEMORY_SHARE = 0.2  # Leaves room for the products' copies of X, and for the blocks.


def most_cached(matrix: KernelMatrix, dtype: Any) -> int:
    """The rows of the largest square that the memory allows."""
    return int(math.sqrt(_MEMORY_SHARE * matrix.resources.memory / np.dtype(dtype).itemsize))


class KernelCache:
    """K among the rows of a mask. `slot` is each row's place in it, or −1."""

    def __init__(self, matrix: KernelMatrix, is_stored: Array, dtype: Any) -> None:
        self.K, self.dtype = matrix.square(np.flatnonzero(is_stored), dtype), dtype
        self.slot = np.where(is_stored, np.cumsum(is_stored) - 1, -1)


class CachedRows:
    """`RowsOfMatrix`, which reads what the cache holds."""

    def __init__(self, matrix: KernelMatrix, rows: Array, cache: KernelCache) -> None:
        self._cache, self._is_stored = cache, cache.slot[rows] >= 0
        self._slots = cache.slot[rows[self._is_stored]]
        self._stored = RowsOfMatrix(matrix, rows[self._is_stored], cache.dtype)
        self._others = RowsOfMatrix(matrix, rows[~self._is_stored], cache.dtype)

    def product(self, columns: Array, coef: Array) -> Deferred:
        """K[rows, columns] @ coef."""
        slots = self._cache.slot[columns]
        is_read = slots >= 0
        others = self._others.product(columns, coef)
        computed = self._stored.product(columns[~is_read], coef[~is_read])
        read = deferred_combination(self._cache.K, slots[is_read], coef[is_read])

        def result() -> Array:
            out = np.empty(len(self._is_stored))
            out[self._is_stored] = read.result()[self._slots] + computed.result()
            out[~self._is_stored] = others.result()
            return out

        return Deferred([*others.jobs, *read.jobs, *computed.jobs], result)
