"""One column of a tariff: its relativities and their band, the observations, and the exposure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.protocol import describe
from tailsvm._estimators.tariff import tables
from tailsvm._preparation.encoder import Column
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import (
    BLUE,
    GREY,
    VERMILION,
    axes_or_new,
    draw_band,
    label_log_axis,
    literal,
    percent,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 30  # More values are grouped: labels would collide, and observations be mostly noise.
_LETTERS = 18  # Of a label.
_ROOM = 60  # Letters that fit side by side along an axis.
_SKEWED = 0.1  # A number gets a logarithmic axis if 90% of the exposure is in this much of it.
_BAR_SHARE = 0.22  # Of the plot's height.


@dataclass(frozen=True, eq=False)
class _Layout:
    """Some `rows` of the table, their places `x`, and the `edges` of the groups that they fill."""

    rows: Array
    x: Array
    edges: Array
    is_curve: bool


def tariff_of(model: Any) -> FittedModel:
    if not describe(model).relativities:
        kind = type(model).__name__
        raise InputError(f"model must be a KernelTweedieRegressor, or a search of one; got {kind}.")
    return describe(model).fitted


def name_of(column: Column) -> str:
    return f"Column {column.name}" if isinstance(column.name, int) else literal(column.name)


def label_of(value: Any) -> str:
    """A column's value as a short text."""
    if value is None or value != value:
        return "missing"
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return literal(text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…")


def label_x(ax: Axes, places: Any, labels: list[str]) -> None:
    is_crowded = len(labels) * (max(map(len, labels)) + 2) > _ROOM
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    slant["fontsize"] = "small"
    ax.set_xticks(places, labels, **(slant if is_crowded else {}))


def plot_relativities(
    model: Any, column: str | int, *, confidence: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw a column's relativities with their band, over bars of its training exposure.

    An observed point is the relativity times actual over expected in training, so it allows for
    the other columns. A category with more than 30 values is ranked by relativity.

    Parameters
    ----------
    model : KernelTweedieRegressor
        Fitted, or a search over one.
    column : str or int
        Its name, or its position.
    confidence : float, default=0.95
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelTweedieRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(300, 2))
    >>> model = KernelTweedieRegressor().fit(X, rng.poisson(np.exp(4 * X[:, 0] * X[:, 1])))
    >>> ax = plots.plot_relativities(model, 0)
    """
    fitted = tariff_of(model)
    table = tables.relativities(fitted, column, None, confidence)
    at, ax = tables.position_of(fitted, column), axes_or_new(ax)
    known = fitted.units.encoder.columns[at]
    ratio = "Relativity" if fitted.classes is None else "Odds ratio"
    ax.set(xlabel=name_of(known), ylabel=ratio, yscale="log")
    ax.set_title(f"Relativities of {name_of(known)}", loc="left")
    if known.n_levels or np.isnan(fitted.tariff.tables[at].values).all():
        layouts = [_by_level(ax, table)]
    else:
        layouts = _by_number(ax, table, fitted.tariff.tables[at].values, known)
    bars = ax.twinx()
    for layout in layouts:
        _draw_fit(ax, table, layout, f"{percent(confidence)} interval")
    observed = np.concatenate([_draw_groups(ax, bars, table, layout) for layout in layouts])
    _frame(ax, bars, table, observed)
    return ax


def _by_level(ax: Axes, table: dict[str, Array]) -> _Layout:
    count = len(table["value"])
    x = np.arange(count, dtype=float)
    if count <= _BARS:
        label_x(ax, x, [label_of(value) for value in table["value"]])
        return _Layout(np.arange(count), x, np.arange(count + 1) - 0.5, False)
    rows = np.argsort(table["relativity"], kind="stable")
    ticks = np.linspace(0, count - 1, 7).round().astype(int)
    label_x(ax, ticks, [label_of(value) for value in table["value"][rows[ticks]]])
    ax.set_xlabel(f"{ax.get_xlabel()}: {count:,} values, by rising relativity")
    return _Layout(rows, x, np.arange(0, count + _BARS, -(-count // _BARS)) - 0.5, True)


def _by_number(ax: Axes, table: dict[str, Array], values: Array, known: Column) -> list[_Layout]:
    """The numbers, and then a gap to their right. Groups are equally wide as drawn."""
    rows = np.flatnonzero(~np.isnan(values))
    x, shares = values[rows], np.cumsum(table["exposure"][rows])
    bulk = x[np.searchsorted(shares, 0.9 * shares[-1])]
    if known.kind == "date":
        _label_dates(ax)
    elif len(x) > _BARS and 0 <= x[0] < bulk < x[0] + _SKEWED * np.ptp(x):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(max(x[x > 0][0], bulk / 100))))
        ax.xaxis.set_major_formatter("{x:,.10g}")
    elif 1e4 <= x[-1] < 1e10:  # Long labels need room.
        ax.locator_params("x", nbins=4)
        ax.xaxis.set_major_formatter("{x:,.10g}")
    scale = ax.xaxis.get_transform()
    low, high = scale.transform(x[[0, -1]])
    least = np.diff(scale.transform(x)).min() if len(x) > 1 else 1.0
    step = least * np.ceil(max(high - low, least) / least / _BARS)  # Whole numbers fill bars alike.
    edges = low - least / 2 + step * np.arange(np.ceil((high - low + least / 2) / step) + 1)
    layouts = [_Layout(rows, x, scale.inverted().transform(edges), len(x) > 2)]
    if len(rows) < len(values):
        left, middle, right = scale.inverted().transform(edges[-1] + step * np.array([1, 1.5, 2]))
        layouts.append(_Layout(rows[-1:] + 1, np.array([middle]), np.array([left, right]), False))
        ax.text(middle, 0.99, "missing", transform=ax.get_xaxis_transform(), ha="center", va="top")
    if len(x) <= 2:
        label_x(ax, x, [label_of(value) for value in table["value"][rows]])
    return layouts


def _label_dates(ax: Axes) -> None:
    """An encoded date counts days from 1970, as matplotlib's do."""
    from matplotlib import dates

    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _draw_fit(ax: Axes, table: dict[str, Array], layout: _Layout, band: str) -> None:
    fit, *ends = (table[name][layout.rows] for name in ("relativity", "lower", "upper"))
    if layout.is_curve:
        ax.plot(layout.x, fit, color=BLUE, linewidth=1.8 if len(fit) < 300 else 1, label="Fitted")
        draw_band(ax, layout.x, ends, BLUE, band)
    else:
        ax.plot(layout.x, fit, "D", color=BLUE, markersize=5, label="Fitted")
        ax.vlines(layout.x, ends[0], ends[1], color=BLUE, alpha=0.3, linewidth=5, label=band)


def _draw_groups(ax: Axes, bars: Axes, table: dict[str, Array], layout: _Layout) -> Array:
    """The exposure and the observed relativity of each group. Returns the latter."""
    groups = np.searchsorted(layout.edges[1:-1], layout.x)
    exposure, observed, expected, fit = (
        table[name][layout.rows] for name in ("exposure", "observed", "expected", "relativity")
    )
    columns = exposure, exposure * layout.x, observed, expected / fit
    # The amounts of a level with very few rows are withheld, as NaN.
    sums = np.array([np.bincount(groups, np.nan_to_num(each)) for each in columns])
    kept = np.flatnonzero(sums[0])
    exposure, moments, observed, at_one = sums[:, kept]
    widths = np.diff(layout.edges)[kept]
    bars.bar(layout.edges[kept] + widths / 2, exposure, 0.85 * widths, color=GREY, alpha=0.3)
    ratios = np.maximum(observed[at_one > 0] / at_one[at_one > 0], 1e-300)
    ax.plot(
        (moments / exposure)[at_one > 0],
        ratios,
        "o",
        color=VERMILION,
        markersize=3.5,
        label="Observed",
    )
    return ratios


def _frame(ax: Axes, bars: Axes, table: dict[str, Array], observed: Array) -> None:
    """A group with few claims may lie anywhere, so the view holds only the points near the band."""
    fit = np.log(table["relativity"])
    low = max(np.log(table["lower"].min()), fit.min() - 3)
    high = min(np.log(table["upper"].max()), fit.max() + 3)
    spare, points = max((high - low) / 2, 0.25), np.log(observed)
    is_near = (points > low - spare) & (points < high + spare)
    low, high = min([low, -0.05, *points[is_near]]), max([high, 0.05, *points[is_near]])
    view = np.exp([low - (high - low) * 1.6 * _BAR_SHARE, high + (high - low) * 0.1])
    for line in ax.lines:
        if line.get_label() == "Observed":
            y = np.asarray(line.get_ydata())
            line.set_ydata(np.where(np.isin(y, observed[is_near]), y, np.nan))
    ax.set_ylim(*view)
    ax.axhline(1, color=GREY, linewidth=0.8, zorder=1)
    label_log_axis(ax.yaxis, *np.exp([low, high]))
    top = bars.get_ylim()[1]
    bars.set_ylim(0, top / _BAR_SHARE)
    bars.set_yticks([0, float(f"{top / 1.05:.2g}")])
    bars.yaxis.set_major_formatter("{x:,.10g}" if top < 1e6 else "{x:.2g}")
    bars.tick_params(colors=GREY, labelsize="small")
    bars.set_ylabel("Exposure", color=GREY, loc="bottom")
    bars.spines[:].set_visible(False)
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    if n_far := np.count_nonzero(~is_near):
        entries[f"Observed ({n_far} out of view)"] = entries.pop("Observed")
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    ax.legend(entries.values(), entries, frameon=False, ncols=3, fontsize="small", **place)
    ax.set_title(ax.get_title("left"), loc="left", pad=22)
