"""The calendar's cells for a date, which counts days from 1970.

A date outside the days given, or a missing one, has no cell.
"""

import numpy as np

from tailsvm._additive.axes import Bins
from tailsvm._runtime.arrays import Array


def years(first: float, last: float) -> tuple[Bins, int]:
    """A cell for each year, and their number."""
    periods, edges = _periods(first, last, "Y")
    return Bins(edges, np.array([-1, *range(len(periods)), -1, -1, -1])), len(periods)


def months(first: float, last: float) -> Bins:
    """Twelve cells, from January."""
    periods, edges = _periods(first, last, "M")
    return Bins(edges, np.array([-1, *periods % 12, -1, -1, -1]))


def harmonics() -> Array:
    """The months' features: waves whose size falls with their frequency."""
    frequencies = np.arange(1, 7)
    angles = np.outer(np.arange(12), frequencies) * np.pi / 6
    return np.hstack([wave(angles) / frequencies**1.5 for wave in (np.cos, np.sin)])


def _periods(first: float, last: float, unit: str) -> tuple[Array, Array]:
    """The periods' numbers from 1970, and the edges around them."""
    ends = np.floor([first, last]).astype("datetime64[D]").astype(f"datetime64[{unit}]")
    starts = np.arange(ends.astype(int)[0], ends.astype(int)[1] + 2)
    days = starts.astype(ends.dtype).astype("datetime64[D]").astype(float)
    return starts[:-1], np.nextafter(days, -np.inf)
