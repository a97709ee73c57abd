"""Whether each column's relativities hold from one period to the next.

If they hold, a cell's actual ÷ expected is a factor for its group times one for its period. That
product is fitted by weighted least squares, and what is left is tested as a chi-square.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc

from tailsvm._evaluation.assessment import Tests
from tailsvm._evaluation.chance import ALPHA, Tally
from tailsvm._evaluation.groupings import Grouping, years
from tailsvm._evaluation.results import Cell, Periods, Stability
from tailsvm._evaluation.rows import Rows, Totals
from tailsvm._runtime.arrays import Array

_MOST_PERIODS = 6  # That a chart can tell apart. More are joined.
_BANDS, _MOST_GROUPS = 5, 8  # Finer cells would hold little but noise.
_SWEEPS = 50  # Of alternating least squares, which settles in a few.


@dataclass(frozen=True, eq=False)
class ByPeriod:
    """What is settled before any rows are summed."""

    name: str
    totals: Totals
    periods: Grouping
    columns: dict[str, Grouping]

    @classmethod
    def of(cls, name: str, sample: Rows, totals: Totals, columns: list[str]) -> Self:
        periods = Grouping.of(
            years(sample.column(name)), sample.sizes, _MOST_PERIODS, _MOST_PERIODS
        )
        groupings = {
            each: Grouping.of(sample.column(each), sample.sizes, _BANDS, _MOST_GROUPS)
            for each in columns
            if each != name
        }
        return cls(name, totals, periods, groupings)

    def tally(self, rows: Rows) -> Tally:
        periods, count = self.periods.codes(years(rows.column(self.name))), len(self.periods)
        cells = {
            name: rows.sums(
                g.codes(rows.column(name)) * count + periods, len(g) * count, self.totals, None
            )
            for name, g in self.columns.items()
        }
        return {"periods": rows.sums(periods, count, self.totals, None), "cells": cells}

    def result(self, tally: Tally, tests: Tests) -> Periods:
        whole = tally["periods"]
        found = [self._of_column(name, sums, whole, tests) for name, sums in tally["cells"].items()]
        tested = [each for each in found if each is not None]
        levels = tests.groups(whole, self.periods.labels)
        return Periods(self.name, levels, tuple(sorted(tested, key=lambda each: each.p_value)))

    def _of_column(self, name: str, sums: Tally, whole: Tally, tests: Tests) -> Stability | None:
        """None if the column's groups and the periods do not cross."""
        sums = sums | {"variance": tests.variances(sums)}
        table = {key: values.reshape(-1, len(self.periods)) for key, values in sums.items()}
        largest = np.argsort(-table["expected"].sum(axis=1), kind="stable")[:_MOST_GROUPS]
        groups = np.sort(largest)
        actual, expected, variance, rows = (
            table[key][groups] for key in ("actual", "expected", "variance", "rows")
        )
        used = (expected > 0) & (variance > 0) & (whole["actual"] > 0)
        freedom = used.sum() - used.any(axis=0).sum() - used.any(axis=1).sum() + 1
        if freedom < 1 or not used.any():
            return None
        precision = used / np.where(used, variance, 1)
        p_value = float(chdtrc(freedom, _misfit(actual, expected, precision)))
        at_level = expected * whole["actual"] / np.maximum(whole["expected"], 1e-300)
        labels, periods = self.columns[name].labels, self.periods.labels
        cells = tuple(
            Cell(
                *(labels[groups[g]], periods[p], int(rows[g, p])),
                float(actual[g, p] / at_level[g, p]),
                float(np.sqrt(variance[g, p]) / at_level[g, p]),
            )
            for g, p in np.argwhere(used)
        )
        return Stability(name, cells, p_value, p_value < ALPHA / len(self.columns))


def _misfit(actual: Array, expected: Array, precision: Array) -> float:
    """The least Σ precision · (actual − expected · row's factor · column's factor)²."""
    fitted = expected
    for axis in (0, 1) * _SWEEPS:
        cross, squares = (
            (precision * fitted * v).sum(axis, keepdims=True) for v in (actual, fitted)
        )
        fitted = fitted * cross / np.maximum(squares, 1e-300)
    return float((precision * (actual - fitted) ** 2).sum())
