"""A year's total: how often it is exceeded, and what a tower of treaties costs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tailsvm._annual.total import AnnualLoss, Tower
from tailsvm._annual.treaty import layer_name, read_tower
from tailsvm._errors import InputError
from tailsvm.plots._style import (
    BAND_ALPHA,
    BLUE,
    GREY,
    amount,
    axes_or_new,
    label_log_axis,
    literal,
    percent,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORTEST = 1.1  # Return period, in years: a total that nine years in ten exceed.
_CURVE_POINTS = 200


def plot_exceedance_curve(
    total: AnnualLoss,
    treaty: Tower | None = None,
    *,
    longest: float = 1000,
    label: str = "Gross",
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """Draw the total that is exceeded once in so many years.

    Parameters
    ----------
    total : AnnualLoss
    treaty : Treaty or list of Treaty, optional
        Adds the curves of what is ceded and what is retained.
    longest : float
        The last return period, in years.
    label : str
        Of the total's own curve. Call again with the same `ax` to compare totals.
    ax : Axes, optional
    name : str, optional
        The amounts' unit.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from scipy import stats
    >>> from tailsvm import Treaty, annual_loss, plots
    >>> ax = plots.plot_exceedance_curve(annual_loss(stats.lognorm(1), 10), Treaty(20, 5))
    """
    if not 2 <= longest <= 1e9:
        raise InputError(f"longest is a return period from 2 to 1e9 years; got {longest!r}.")
    totals = [(label, total)]
    if treaty is not None:
        tower = read_tower(treaty)
        totals += [("Ceded", total.ceded(tower)), ("Retained", total.retained(tower))]
    periods = np.geomspace(_SHORTEST, longest, _CURVE_POINTS)
    curves = [(text, each.quantile(1 - 1 / periods)) for text, each in totals]
    ax = axes_or_new(ax)
    for text, curve in curves:
        ax.plot(periods, curve, label=literal(text))
    ax.set(xscale="log", xlim=(1, longest), title="A year's total")
    ax.set(xlabel="Return period (years)", ylabel=_titled("Total exceeded", name))
    label_log_axis(ax.xaxis, 1, longest)
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_tower(
    total: AnnualLoss,
    treaty: Tower,
    *,
    confidence: float = 0.95,
    ax: Axes | None = None,
    name: str | None = None,
) -> Axes:
    """Draw a tower's layers, and the gaps between them, with each layer's premium as a bar.

    Every band has the same height, so that a thin layer can be read beside a wide one.

    Parameters
    ----------
    total : AnnualLoss
    treaty : Treaty or list of Treaty
    confidence : float
        Of the premiums' intervals.
    ax : Axes, optional
    name : str, optional
        The amounts' unit.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from scipy import stats
    >>> from tailsvm import Treaty, annual_loss, plots
    >>> tower = [Treaty(5, 5, reinstatements=[1, 1]), Treaty(30, 20, reinstatements=[1])]
    >>> ax = plots.plot_tower(annual_loss(stats.lognorm(1), 10), tower)
    """
    tower = read_tower(treaty)
    table = total.layers(tower, confidence)
    starts = table["attachment"]
    # Ends are rounded, so that 0.1 + 0.2 meets 0.3.
    ends = sorted({float(f"{end:.11g}") for end in [0, *starts, *(starts + table["limit"])]})
    bands = np.searchsorted(ends, starts * (1 + 1e-10), side="right") - 1
    shown = np.append(table["premium"], table["upper"])
    right = 1.05 * shown[np.isfinite(shown)].max(initial=0) or 1.0
    premium, lower, upper = (np.minimum(table[key], right) for key in ("premium", "lower", "upper"))

    ax = axes_or_new(ax)
    ax.barh(bands + 0.3, premium, 0.36, color=BLUE, alpha=3 * BAND_ALPHA, label="Premium")
    if np.any(lower < upper):
        ax.hlines(bands + 0.3, lower, upper, color=BLUE, label=f"{percent(confidence)} interval")
    for at, (band, each) in enumerate(zip(bands, tower, strict=True)):
        price = f"{layer_name(each)}: {amount(table['premium'][at], 3)}"
        on_line = f", {table['rate_on_line'][at]:.1%} on line" * (each.limit < math.inf)
        _caption(ax, band + 0.72, f"{price}{on_line}, {_how_often(table['pays'][at])}")
    for band in sorted(set(range(len(ends) - 1)) - set(bands)):
        ax.axhspan(band, band + 1, color=GREY, alpha=BAND_ALPHA / 2, linewidth=0)
        _caption(ax, band + 0.5, "Retained")
    ax.set_yticks(range(len(ends)), [amount(e, 11) if e < math.inf else "no limit" for e in ends])
    ax.set(xlim=(0, right), ylim=(0, len(ends) - 1))
    ax.set_title("Tower", loc="left")
    ax.set(xlabel=_titled("Premium", name), ylabel="Size of a claim")
    ax.grid(False, axis="x")
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.locator_params(axis="x", nbins=6)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _titled(title: str, unit: str | None) -> str:
    return title if unit is None else f"{title} ({literal(unit)})"


def _caption(ax: Axes, y: float, text: str) -> None:
    ax.text(0.01, y, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")


def _how_often(chance: float) -> str:
    if chance >= 0.1:
        return f"pays in {chance:.0%} of years"
    return f"pays once in {amount(1 / chance, 2)} years" if chance > 1e-9 else "all but never pays"
