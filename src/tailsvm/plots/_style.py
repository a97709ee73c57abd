"""What all plots share: colours, a source of axes, and text that stays text.

Nothing here touches matplotlib's global settings, and matplotlib loads only when a plot is drawn.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. Their
# yellow is left out, since it vanishes on white.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
BLACK = "#000000"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
GREY = "#6E6E6E"

BAND_ALPHA = 0.18  # Points and overlapping bands still show through.

_PANEL_INCHES = (6.0, 4.2)  # About a page's text width.
# More markers than this make a vector file slow to open.
_MOST_VECTOR_POINTS = 5000


def new_figure(rows: int = 1, columns: int = 1) -> Figure:
    """Return a pyplot figure whose `axes` are a styled grid, row by row."""
    import matplotlib.pyplot as plt

    width, height = _PANEL_INCHES
    figure, _ = plt.subplots(
        rows, columns, figsize=(width * columns, height * rows), layout="constrained"
    )
    for ax in figure.axes:
        style_axes(ax)
    return figure


def style_axes(ax: Axes) -> None:
    """Give axes the palette, a light grid and an open frame."""
    ax.set_prop_cycle(color=PALETTE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#E6E6E6", linewidth=0.6)
    ax.set_axisbelow(True)


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the caller's axes as they are, or the styled axes of a new figure."""
    return new_figure().axes[0] if ax is None else ax


def add_legend(ax: Axes, loc: Any = "upper left", title: str | None = None) -> None:
    """Put the legend in a fixed place. The search for the best one warns if it takes a second."""
    ax.legend(loc=loc, title=title, edgecolor="none", framealpha=0.7)


def point_style(count: int, color: str = BLUE) -> dict[str, Any]:
    """Return the arguments of `Axes.plot` that draw so many observations as dots."""
    return {
        "linestyle": "none",
        "marker": "o",
        "markersize": 4 if count < 1000 else 2,
        "markeredgewidth": 0,
        "alpha": 0.75,
        "color": color,
        "rasterized": count > _MOST_VECTOR_POINTS,
    }


def draw_band(ax: Axes, x: ArrayLike, ends: ArrayLike, color: str, label: str) -> None:
    """Shade the space between `ends`, a lower and an upper curve."""
    lower, upper = np.asarray(ends)
    ax.fill_between(x, lower, upper, color=color, alpha=BAND_ALPHA, linewidth=0, label=label)


def label_log_axis(axis: Axis, low: float, high: float) -> None:
    """Label a logarithmic axis in plain numbers, where its range is short enough for them."""
    from matplotlib import ticker

    if high / 1e4 > low:
        return
    if high / 4 < low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=(1, 2, 5, 10)))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / 200 < low else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def amount(value: float, digits: int = 4) -> str:
    """Write a number to so many significant digits, without an exponent at everyday sizes."""
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def percent(share: float) -> str:
    """Write a level or a confidence as a percentage, such as 99.5%."""
    return f"{100 * share:.10g}%"


def literal(text: object) -> str:
    """Return a user's text in a form that matplotlib shows as it was written.

    Dollar signs would start a formula, and a leading underscore would hide a legend's entry.
    """
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped
