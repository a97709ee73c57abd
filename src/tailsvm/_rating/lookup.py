"""Finding rows' relativities. Each column is searched once, among the ends of all its factors."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tailsvm._rating.factors import Axis, Bands, Factor, Peril, joined
from tailsvm._rating.rows import Rows
from tailsvm._runtime.arrays import Array

#: A factor's flat relativities, and for each of its columns how far each cell moves a row in them.
_Plan = tuple[Array, list[tuple[str, Array]]]


class Lookup:
    def __init__(self, perils: Sequence[Peril]) -> None:
        self._axes = axes = joined(a for p in perils for factor in p.factors for a in factor.axes)
        self._ends = {name: a.ends.tolist() for name, a in axes.items() if isinstance(a, Bands)}
        self._perils = [(p.base, [_plan(factor, axes) for factor in p.factors]) for p in perils]

    def parts(self, rows: Rows) -> list[Iterator[Array]]:
        """For each peril, its base and then each factor's relativities, as they are asked for."""
        cells = {name: axis.cells(rows.values[name]) for name, axis in self._axes.items()}

        def of(base: float, plans: list[_Plan]) -> Iterator[Array]:
            yield np.full(rows.count, base)
            for relativities, moves in plans:
                yield relativities.take(sum(by.take(cells[name]) for name, by in moves))

        return [of(*peril) for peril in self._perils]

    def rates(self, row: Mapping[str, Any]) -> list[Any]:
        """Each peril's rate for one row, without the cost of making arrays."""
        cells, rates = dict(row), []
        for name, ends in self._ends.items():
            cells[name] = len(ends) + 1 if math.isnan(row[name]) else bisect_right(ends, row[name])
        for rate, plans in self._perils:
            for relativities, moves in plans:
                place = 0
                for name, by in moves:
                    place += by.item(cells[name])
                rate *= relativities.item(place)
            rates.append(rate)
        return rates


def _plan(factor: Factor, axes: Mapping[str, Axis]) -> _Plan:
    shape = factor.relativities.shape
    moves = [
        (axis.column, axis.cells_of(axes[axis.column]) * math.prod(shape[at + 1 :]))
        for at, axis in enumerate(factor.axes)
    ]
    return factor.relativities.ravel(), moves
