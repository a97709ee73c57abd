"""A chart of curves along one feature: a number, a date or a category."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import numbers
from tailsvm._report import words
from tailsvm._report.averages import commonest, is_categorical, like, quantile
from tailsvm._report.axes import ChartAxis
from tailsvm._report.charts import LABEL, VOLUME, Chart, Mark, estimates
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import GREY

MOST_CATEGORIES = 12  # In a chart about as tall as its neighbour.
_STEPS = 40  # Along a chart 400 pixels wide, so many straight pieces look smooth.
_BINS = 30  # Bars that stay apart on a phone.


@dataclass(frozen=True, eq=False)
class Trace:
    """`band` has a row for each of its ends, which are NaN where there is none."""

    name: str
    values: Array
    band: Array
    colour: str = GREY

    def __getitem__(self, part: slice | Array) -> Self:
        return replace(self, values=self.values[part], band=self.band[:, part])


def grid_of(column: pl.Series, weights: Array) -> pl.Series:
    """The values at which to draw, and last a gap if the column has any."""
    if is_categorical(column):
        return commonest(column, weights).head(MOST_CATEGORIES).sort(nulls_last=True)
    is_known = column.is_not_null().to_numpy()
    known = numbers(column)[is_known]
    steps = steps_along(known, weights[is_known]) if len(known) else known
    return like(column, np.asarray(steps, float)).extend_constant(None, int(column.has_nulls()))


def steps_along(values: Array, weights: Array) -> Array:
    """The few distinct values, or even steps. A few far rows do not take the room of all others."""
    lower, upper = quantile(values, [0.02, 0.98], weights)
    reach = (upper - lower) / 2 or np.inf
    near = values[(values >= lower - reach) & (values <= upper + reach)]
    distinct = np.unique(near)
    low, high = distinct[[0, -1]]
    is_long = low > 0 and high > 6 * np.median(near) > 9 * low
    # Each whole number may have an effect of its own, which even steps would miss.
    is_whole = not is_long and not (distinct % 1).any() and high - low <= 3 * _STEPS
    if len(distinct) <= MOST_CATEGORIES or is_whole:
        return distinct
    return (np.geomspace if is_long else np.linspace)(low, high, _STEPS)


def axis_along(grid: pl.Series) -> ChartAxis:
    """The axis for a grid without its gap, or for any grid of categories."""
    if is_categorical(grid):
        return ChartAxis.of_categories("", [words.shortened(words.label(v), LABEL) for v in grid])
    x = numbers(grid)
    if grid.dtype.is_temporal():
        return ChartAxis.around("", x, "date")
    is_geometric = (
        len(x) == _STEPS
        and x[0] > 0
        and np.allclose(x, np.geomspace(x[0], x[-1], _STEPS), rtol=1e-6)
    )
    is_whole = len(x) <= MOST_CATEGORIES and (x == x.round()).all()
    return ChartAxis.around("", x, "log" if is_geometric else "whole" if is_whole else "linear")


def panel(
    grid: pl.Series, lines: Sequence[Trace], y: ChartAxis, behind: Sequence[Mark] = ()
) -> Chart:
    """The lines at a grid's values. What they give for a number's gap goes into a note."""
    note = ""
    if not is_categorical(grid) and grid.has_nulls():
        write = words.share if y.scale == "percent" else lambda value: words.number(value, 3)
        note = f"Where it is empty: {words.joined([write(line.values[-1]) for line in lines])}."
        grid, lines = grid[:-1], [line[:-1] for line in lines]
    is_labelled = is_categorical(grid)
    x = np.arange(len(grid)) if is_labelled else numbers(grid)
    marks = list(behind)
    if any(mark.kind == "volume" for mark in marks):
        y = replace(y, start=VOLUME + 2)
    for line in lines:
        marks += estimates(x, line.values, line.band, line.colour, len(x) > MOST_CATEGORIES)
    return Chart(words.shortened(grid.name, 70), axis_along(grid), y, marks, note)


def positions(grid: pl.Series, column: pl.Series) -> Array:
    """Where each of a column's values lies along the grid's axis; NaN if it is not on it."""
    if is_categorical(grid):
        places = pl.DataFrame({"value": grid.cast(column.dtype)}).with_row_index("at")
        rows = column.alias("value").to_frame()
        found = rows.join(places, "value", "left", nulls_equal=True, maintain_order="left")
        return found["at"].cast(pl.Float64).to_numpy(writable=True)
    x, ends = numbers(column), numbers(grid.drop_nulls())
    return np.where((x >= ends.min(initial=np.inf)) & (x <= ends.max(initial=-np.inf)), x, np.nan)


def volume(grid: pl.Series, column: pl.Series, weights: Array) -> list[Mark]:
    """Bars for where the weight lies along the grid."""
    x = positions(grid, column)
    x, weights = x[~np.isnan(x)], weights[~np.isnan(x)]
    places, which = np.unique(x, return_inverse=True)
    if len(places) > 3 * _BINS:
        is_log = axis_along(grid.drop_nulls()).is_log
        steps = (np.geomspace if is_log else np.linspace)(places[0], places[-1], 2 * _BINS + 1)
        places, which = steps[1::2], np.searchsorted(steps[2:-1:2], x)
    return [Mark("volume", places, np.bincount(which, weights, len(places)))] if len(x) else []
