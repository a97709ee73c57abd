"""The fewest bands in which a function of some numbers varies by no more than a width.

The function is constant on slices of each number. A band end lies between two slices, or inside
one, which then counts for both bands. Along one axis the best ends are a shortest path, in which
an end costs 1 and a little for each of its digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._rating.rules import SECONDS
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.rounding import DIGITS, first_within, roundest

_COST_OF_A_DIGIT = 0.1  # In bands: an end of 13 digits is as bad as two ends of one or two.
_DATE_STEPS = ("10Y", "Y", "6M", "3M", "M", "D", "h", "m", "s")


@dataclass(frozen=True, eq=False)
class Slices:
    """Rising intervals that do not overlap. Each includes its `low` and its `high`."""

    low: Array
    high: Array
    is_date: bool

    def __len__(self) -> int:
        return len(self.low)

    def reduced(self, operation: np.ufunc, table: Array, ends: Array, axis: int) -> Array:
        """From a table by slice to one by band. A last cell, for missing values, stays."""
        first = np.append(0, np.searchsorted(self.high, ends))
        lengths = np.append(np.searchsorted(self.low, ends), len(self)) - first
        starts = np.append(0, np.cumsum(lengths))
        members = np.repeat(first - starts[:-1], lengths) + np.arange(starts[-1])
        return operation.reduceat(table.take(np.append(members, len(self)), axis), starts, axis)

    def fewest_ends(self, reach: Array) -> Array:
        """`reach` has, for a band that starts with each slice, the last slice that it may hold."""
        firsts, last = [0], reach.tolist()
        while (following := last[firsts[-1]] + 1) < len(self):
            firsts.append(following)
        return self.low[firsts[1:]]

    def round_ends(self, reach: Array) -> Array:
        """As `fewest_ends`, unless one more band saves ten digits."""
        ends, digits = self._candidates
        costs, last = 1 + _COST_OF_A_DIGIT * digits, reach.tolist()

        def best_after(end: int) -> int | None:
            furthest = last[(end + 1) // 2]
            if furthest == len(self) - 1:
                return None
            return end + 1 + int(costs[end + 1 : 2 * furthest + 2].argmin())

        for end in reversed(range(len(ends))):
            if (following := best_after(end)) is not None:
                costs[end] += costs[following]
        path = [-1]
        while (following := best_after(path[-1])) is not None:
            path.append(following)
        return ends[path[1:]]

    @cached_property
    def _candidates(self) -> tuple[Array, Array]:
        """The roundest end inside the first slice, between it and the second, and so on."""
        limits = np.column_stack([self.low, self.high]).ravel()
        return (_roundest_dates if self.is_date else roundest)(limits[:-1], limits[1:])


def _roundest_dates(above: Array, most: Array) -> tuple[Array, Array]:
    """Ends are whole seconds."""
    seconds = np.round(most * SECONDS).astype(np.int64)
    moments = (seconds - (seconds / SECONDS > most)).astype("datetime64[s]")

    def floor(step: int) -> Array:
        floored = moments.astype(f"datetime64[{_DATE_STEPS[step]}]").astype("datetime64[s]")
        return floored.astype(np.int64) / SECONDS

    found, digits = first_within(above, most, floor, len(_DATE_STEPS), 1.0)
    return found, np.where(digits < DIGITS, digits, np.inf)


def reach_of(highest: Array, lowest: Array, width: float) -> Array:
    """For each row, the last row up to which no column's range exceeds the width.

    It is found by binary lifting, on the extremes of runs of 1, 2, 4, ... rows.
    """
    n, runs = len(highest), [(1, highest, lowest)]
    while 2 * runs[-1][0] < n:
        size, high, low = runs[-1]
        later = np.minimum(np.arange(n) + size, n - 1)
        runs.append((2 * size, np.maximum(high, high[later]), np.minimum(low, low[later])))
    reach = np.arange(n)
    for size, high, low in reversed(runs):
        following = np.minimum(reach + 1, n - 1)
        top, bottom = np.maximum(highest, high[following]), np.minimum(lowest, low[following])
        fits = ((top - bottom).max(axis=1) <= width)[:, None]
        highest, lowest = np.where(fits, top, highest), np.where(fits, bottom, lowest)
        reach = np.minimum(reach + size * fits[:, 0], n - 1)
    return reach


@dataclass(frozen=True, eq=False)
class Surface:
    """The range that a table must stay near in each cell; from +∞ down to −∞ where it need not.

    `slices` are those of the axes that may be banded, by their positions.
    """

    highest: Array
    lowest: Array
    slices: dict[int, Slices]

    def reduced(self, operation: np.ufunc, table: Array, ends: dict[int, Array]) -> Array:
        for axis, own in ends.items():
            table = self.slices[axis].reduced(operation, table, own, axis)
        return table

    def extremes(self, ends: dict[int, Array]) -> tuple[Array, Array]:
        highest = self.reduced(np.maximum, self.highest, ends)
        return highest, self.reduced(np.minimum, self.lowest, ends)

    def banded(self, width: float, is_round: bool = False) -> dict[int, Array]:
        """Each axis in turn takes its share of the width. Then the earlier ones take the rest."""
        ends: dict[int, Array] = {}
        axes = list(self.slices)
        shares = [(axis, (at + 1) / len(axes)) for at, axis in enumerate(axes)]
        for axis, share in shares + [(axis, 1.0) for axis in axes[:-1]]:
            ends.pop(axis, None)
            slices = self.slices[axis]
            high, low = (np.moveaxis(each, axis, 0)[:-1] for each in self.extremes(ends))
            shape = (len(slices), -1)
            reach = reach_of(high.reshape(shape), low.reshape(shape), share * width)
            ends[axis] = slices.round_ends(reach) if is_round else slices.fewest_ends(reach)
        return ends
