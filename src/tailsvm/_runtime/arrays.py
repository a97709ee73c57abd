"""Names for the arrays that pass between layers, and two small ways of cutting them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPS = float(np.finfo(float).eps)
_GOLDEN = (math.sqrt(5) - 1) / 2


def slices(length: int, size: float) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    step = max(int(size), 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def spread_rows(n_rows: int, fraction: float) -> Array:
    """About `fraction` of the row numbers, evenly spread and nested as the fraction grows.

    The golden ratio's multiples stand in for a stride, which would fall in step with a grid.
    """
    turns = np.arange(n_rows) * _GOLDEN
    return np.flatnonzero(turns - np.floor(turns) < fraction)
