"""Plots of predicted distributions: their quantiles, their calibration and the price of layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, expit, logit

from tailsvm._errors import InputError
from tailsvm._preparation.response import per_row
from tailsvm._preparation.series import read_numbers, read_series
from tailsvm._runtime.arrays import Array
from tailsvm.metrics import pit
from tailsvm.plots._style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    amount,
    axes_or_new,
    draw_band,
    label_log_axis,
    literal,
    percent,
    point_style,
)
from tailsvm.tails import Distribution
from tailsvm.tails._checks import check_confidence, checked_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 40
_MILLISECONDS = 864e5  # In a day.


def plot_quantile_fan(
    distribution: Distribution,
    x: ArrayLike | None = None,
    levels: ArrayLike = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99),
    *,
    ax: Axes | None = None,
    x_name: str = "x",
    name: str = "value",
) -> Axes:
    """Draw the rows' quantiles as nested bands.

    Parameters
    ----------
    distribution : Distribution
        Of rows that differ in one column, for a smooth fan.
    x : array of shape (n_rows,), optional
        That column, of numbers or dates. By default the rows are ranked by their medians.
    levels : list of floats
        The outermost two make a band, and so on inwards. A middle one is drawn as a line.
    ax : Axes, optional
    x_name, name : str
        What x and y are, with their units.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import DistributionRegressor, KernelQuantileRegressor, plots
    >>> X = np.linspace(1, 2, 300)[:, None]
    >>> y = X[:, 0] * np.random.default_rng(0).lognormal(size=300)
    >>> model = DistributionRegressor(KernelQuantileRegressor()).fit(X, y)
    >>> ax = plots.plot_quantile_fan(model.predict_distribution(X[::30]), X[::30, 0])
    """
    ordered = np.unique(checked_levels(levels))
    quantiles = distribution.quantile(ordered)
    if x is None:
        places = np.argsort(np.argsort(distribution.quantile(0.5))) + 1.0
        x_name = "Row, in the order of the medians"
    else:
        places = per_row(x, "x", len(distribution))
        if read_series(x, "x").kind == "date":
            places = (places * _MILLISECONDS).astype("datetime64[ms]")
    order = np.argsort(places)
    places, quantiles, n_bands = places[order], quantiles[order], len(ordered) // 2
    ax = axes_or_new(ax)
    for j in range(n_bands):
        shade = 1 - 0.6 * (j + 1) / n_bands  # Opaque, so that the legend shows the same colours.
        color = shade + (1 - shade) * np.array(list(bytes.fromhex(BLUE[1:]))) / 255
        label = f"{percent(ordered[j])} to {percent(ordered[-1 - j])}"
        ax.fill_between(places, *quantiles.T[[j, -1 - j]], color=color, linewidth=0, label=label)
    if len(ordered) % 2:
        ax.plot(places, quantiles[:, n_bands], color=BLACK, label=percent(ordered[n_bands]))
    ax.set(title="Predicted quantiles", xlabel=literal(x_name), ylabel=literal(name))
    add_legend(ax)
    return ax


def plot_pit(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    ax: Axes | None = None,
    confidence: float | None = 0.95,
    censored: ArrayLike | None = None,
    truncated_at: ArrayLike | None = None,
) -> Axes:
    """Draw the share of new rows under their predicted quantile, against its level.

    Both axes are on a logit scale, so that the tails show. Points under the diagonal mean that the
    quantiles are too low.

    Parameters
    ----------
    y_true, distribution, censored, truncated_at
        As for `metrics.pit`. The rows should be new to the model.
    ax : Axes, optional
    confidence : float or None
        Of the band, which holds each single point if the distributions are right.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import DistributionRegressor, plots
    >>> past, new = np.random.default_rng(0).pareto(3, (2, 500))
    >>> distribution = DistributionRegressor().fit(None, past).predict_distribution(None)
    >>> ax = plots.plot_pit(new, distribution)
    """
    if confidence is not None:
        check_confidence(confidence)
    found = np.sort(pit(y_true, distribution, censored=censored, truncated_at=truncated_at))
    count = len(found)
    reach = logit((count + 1) / (count + 2))
    ranks = np.unique(np.round((count + 1) * expit(np.linspace(-reach, reach, 400))).clip(1, count))
    shares, edge = ranks / (count + 1), expit(-reach - 2)
    ax = axes_or_new(ax)
    ax.set(xscale="logit", yscale="logit", xlim=(edge, 1 - edge))
    if confidence is not None:
        ends = betaincinv(
            ranks, count + 1 - ranks, np.array([[1 - confidence], [1 + confidence]]) / 2
        )
        label = f"{percent(confidence)} pointwise band"
        ax.fill_betweenx(shares, *ends, color=GREY, alpha=0.2, linewidth=0, label=label)
    ax.plot(shares, shares, color=VERMILION, label="Perfect calibration")
    # Levels beyond the frame are drawn on it.
    levels = found[ranks.astype(int) - 1].clip(edge, 1 - edge)
    ax.plot(levels, shares, label=f"{count:,} rows", clip_on=False, **point_style(len(ranks)))
    tails = 10.0 ** -np.arange(1, np.log10(count + 1) + 0.1)
    ticks = np.concatenate([tails[::-1], [0.5], 1 - tails])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [percent(tick) for tick in ticks])
        axis.set_ticks([], minor=True)
    ax.set(title="Calibration", xlabel="Predicted level", ylabel="Share of rows at or below it")
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_layer_prices(
    distribution: Distribution,
    limit: float,
    attachments: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    confidence: float | None = 0.95,
    name: str = "value",
) -> Axes:
    """Draw a layer's expected cost against its attachment, with a band.

    Parameters
    ----------
    distribution : Distribution
        Several rows are pooled.
    limit : float
        The layer's width. It may be infinite.
    attachments : list of floats, optional
        By default they run from the median to the 99.9% quantile.
    ax : Axes, optional
    confidence : float or None
    name : str
        What the amounts are, with their units.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import DistributionRegressor, plots
    >>> past, new = np.random.default_rng(0).pareto(3, (2, 500))
    >>> distribution = DistributionRegressor().fit(None, past).predict_distribution(None)
    >>> ax = plots.plot_layer_prices(distribution, limit=1.0, attachments=[1, 2, 4])
    """
    if np.ndim(limit):
        raise InputError("limit must be one number; call again with the same ax for another.")
    pooled = distribution.pooled()
    if attachments is None:
        first, last = pooled.quantile([0.5, 0.999])[0]
        starts = np.linspace(first, last, _CURVE_POINTS)
    else:
        starts = np.unique(read_numbers(attachments, "attachments"))
    prices: Array = pooled.layer(limit, starts)
    ends = None if confidence is None else pooled.layer_interval(limit, starts, confidence)
    ax = axes_or_new(ax)
    width = "Unlimited" if np.isinf(limit) else f"Limit {amount(limit, 10)}"
    (line,) = ax.plot(starts, prices, label=width)
    if ends is not None and confidence is not None:
        from matplotlib.colors import to_hex

        draw_band(ax, starts, ends, to_hex(line.get_color()), f"{percent(confidence)} interval")
    if 0 < 10 * prices.min() < prices.max():
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], prices.min() / 10))
        label_log_axis(ax.yaxis, *ax.get_ylim())
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.locator_params(axis="x", nbins=6)
    ax.set(title="Price of a layer", xlabel=f"Attachment ({literal(name)})")
    ax.set_ylabel("Expected cost for each row")
    add_legend(ax, "upper right")
    return ax
