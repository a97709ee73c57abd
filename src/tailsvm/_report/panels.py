"""One panel of curves along one feature: a number, a date or a category."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from tailsvm._report import words
from tailsvm._report.averages import commonest, is_categorical, quantile
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import BAND_ALPHA, GREY, literal

MOST_CATEGORIES = 12
_STEPS = 80
_DOTS = "#9aa4ae"

Kind = Literal["linear", "log", "percent", "score"]


@dataclass(frozen=True, eq=False)
class Line:
    """`band` has a row for each of its ends, which are NaN where there is none."""

    name: str
    values: Array
    band: Array
    colour: str = GREY

    def __getitem__(self, part: slice) -> "Line":
        return replace(self, values=self.values[part], band=self.band[:, part])


@dataclass(frozen=True)
class Scale:
    name: str
    low: float
    high: float
    kind: Kind

    @classmethod
    def around(cls, name: str, low: float, high: float, kind: Kind) -> "Scale":
        if kind == "log":
            margin = (high / low) ** 0.06
            return cls(name, low / margin, high * margin, kind)
        margin = max(0.08 * (high - low), 1e-3 * abs(high)) or 1.0
        return cls(name, low - margin, high + margin, kind)


@dataclass(frozen=True, eq=False)
class Panel:
    """`seen` holds the feature in some training rows, and `dots` their targets, if wanted."""

    grid: pl.Series
    lines: list[Line]
    scale: Scale
    seen: pl.Series
    dots: Array | None


def grid_of(column: pl.Series, weights: Array) -> pl.Series:
    """The values at which to draw. A few far rows must not take the room of all others."""
    if is_categorical(column):
        return commonest(column, weights).head(MOST_CATEGORIES).sort()
    values = column.to_physical().to_numpy().astype(float)
    lower, upper = quantile(values, [0.02, 0.98], weights)
    reach = (upper - lower) / 2 or np.inf
    near = values[(values >= lower - reach) & (values <= upper + reach)]
    low, high = near.min(), near.max()
    is_long = column.dtype.is_numeric() and low > 0 and high > 6 * np.median(near) > 9 * low
    steps = (np.geomspace if is_long else np.linspace)(low, high, _STEPS)
    if len(distinct := np.unique(near)) <= MOST_CATEGORIES:
        steps = distinct
    return pl.Series(column.name, steps).cast(column.to_physical().dtype).cast(column.dtype)


def draw_panel(panel: Panel, ax: Axes) -> None:
    _set_scale(ax, panel.scale)
    (_draw_categories if is_categorical(panel.grid) else _draw_curves)(panel, ax)
    unit = ", log scale" if ax.get_xscale() == "log" else ""
    ax.set_xlabel(literal(words.shortened(panel.grid.name, 36)) + unit, fontweight="bold")


def _set_scale(ax: Axes, scale: Scale) -> None:
    name = literal(words.shortened(scale.name, 24))
    if scale.kind == "log":
        ax.set(yscale="log", ylabel=f"{name}, log scale")
        _label_logs(ax.yaxis, scale.high / scale.low)
    else:
        ax.set_ylabel(name)
        ax.yaxis.set_major_formatter("{x:.0%}" if scale.kind == "percent" else _tick)
    if scale.kind == "score":
        ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set_ylim(scale.low, scale.high)


def _draw_curves(panel: Panel, ax: Axes) -> None:
    x, seen = panel.grid.to_numpy(), panel.seen.to_numpy()
    is_inside = (seen >= x[0]) & (seen <= x[-1])
    if panel.dots is not None:
        _draw_dots(ax, seen[is_inside], panel.dots[is_inside])
    else:
        ticks = np.unique(seen[is_inside])
        ax.vlines(ticks, 0, 0.025, GREY, linewidth=0.5, transform=ax.get_xaxis_transform())
    for line in panel.lines:
        band = np.clip(line.band, panel.scale.low, panel.scale.high)
        ax.fill_between(x, *band, color=line.colour, alpha=BAND_ALPHA, linewidth=0)
        marker = "o" if len(x) < _STEPS else ""
        ax.plot(x, line.values, color=line.colour, linewidth=1.8, marker=marker, markersize=4)
    if panel.grid.dtype.is_temporal():
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif len(x) == _STEPS and x[-1] - x[-2] > 2 * (x[1] - x[0]):
        ax.set_xscale("log")
        _label_logs(ax.xaxis, x[-1] / x[0])
    else:
        is_whole = bool(np.all(x == x.round()))
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=is_whole, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(_tick)


def _label_logs(axis: Axis, ratio: float) -> None:
    steps = (1, 2, 5) if ratio < 60 else (1, 3) if ratio < 1_000 else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=8))
    axis.set_major_formatter(lambda value, position: _tick(value, position, least=1e3))
    axis.set_minor_locator(ticker.NullLocator())


def _tick(value: float, position: float, least: float = 1e4) -> str:
    """Short enough for neighbours not to touch. Below `least` a value, such as a year, is whole."""
    for unit, letter in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if max(unit, least) <= abs(value) < 1e3 * unit and value % (unit / 100) == 0:
            return f"{value / unit:g}{letter}"
    return words.label(value)


def _draw_categories(panel: Panel, ax: Axes) -> None:
    values, places = panel.grid.to_list(), np.arange(len(panel.grid))
    if panel.dots is not None:
        at = panel.seen.replace_strict(values, places, default=-1, return_dtype=pl.Int64).to_numpy()
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(at))
        _draw_dots(ax, (at + jitter)[at >= 0], panel.dots[at >= 0])
    for i, line in enumerate(panel.lines):
        x = places + 0.1 * (i - (len(panel.lines) - 1) / 2)
        band = np.clip(line.band, panel.scale.low, panel.scale.high)
        ax.vlines(x, *band, color=line.colour, alpha=2 * BAND_ALPHA, linewidth=6)
        ax.plot(x, line.values, "o", color=line.colour, markersize=5)
    names = [words.shortened(words.label(value), 14) for value in values]
    is_crowded = len(names) * max(map(len, names)) > 42
    ax.set_xticks(places, list(map(literal, names)))
    if is_crowded:
        for text in ax.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(names) - 0.4)
    ax.grid(axis="x", visible=False)


def _draw_dots(ax: Axes, x: Array, y: Array) -> None:
    low, high = ax.get_ylim()
    size = float(np.clip(120 / np.sqrt(len(x) + 1), 1.5, 4))
    dots: dict[str, Any] = {"color": _DOTS, "markeredgewidth": 0, "rasterized": len(x) > 3_000}
    is_inside = (y >= low) & (y <= high)
    ax.plot(x[is_inside], y[is_inside], "o", markersize=size, alpha=0.7, zorder=0.8, **dots)
    for is_beyond, edge, marker in ((y > high, high, "^"), (y < low, low, "v")):
        edges = np.full(is_beyond.sum(), edge)
        ax.plot(x[is_beyond], edges, marker, markersize=4, clip_on=False, in_layout=False, **dots)
