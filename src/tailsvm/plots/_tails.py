"""Plots that check a generalised Pareto fit against the excesses that it was fitted to."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import (
    BAND_ALPHA,
    BLACK,
    VERMILION,
    amount,
    axes_or_new,
    draw_band,
    label_log_axis,
    literal,
    new_figure,
    percent,
    point_style,
)
from tailsvm.tails import GPDFit
from tailsvm.tails._checks import check_confidence
from tailsvm.tails._pareto import hazard

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_POINTS = 100  # Enough for a smooth line.


def plot_excess_distribution(gpd: GPDFit, *, ax: Axes | None = None, name: str = "value") -> Axes:
    """Draw the distribution function of the exceedances, observed and fitted.

    Parameters
    ----------
    gpd : GPDFit
    ax : Axes, optional
    name : str
        What the values are, with their units, for the labels.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots, tails
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_excess_distribution(tails.fit_gpd(values, threshold=1))
    """
    ax = axes_or_new(ax)
    excesses, survival = observed_survival(gpd)
    origin = _log_value_axis(ax, gpd, name)
    ax.plot(origin + excesses, 1 - survival, label="Observed", **point_style(len(excesses)))
    curve = np.geomspace(origin + excesses[0], origin + excesses[-1], _CURVE_POINTS)
    fitted = -np.expm1(-hazard(curve - origin, gpd.shape, gpd.scale))
    ax.plot(curve, fitted, color=VERMILION, label=_fit_label(gpd))
    ax.set(title="Excess distribution", ylabel="Share of exceedances at or below")
    ax.legend(loc="lower right", frameon=False)
    return ax


def plot_tail(
    gpd: GPDFit, *, ax: Axes | None = None, name: str = "value", confidence: float | None = 0.95
) -> Axes:
    """Draw the exceedance probability on log axes, with the quantiles' intervals as a band.

    Parameters
    ----------
    gpd : GPDFit
    ax : Axes, optional
    name : str
        What the values are, with their units, for the labels.
    confidence : float or None, default=0.95
        That of the band; None leaves it out.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots, tails
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_tail(tails.fit_gpd(values, threshold=1))
    """
    excesses, survival = observed_survival(gpd)
    observed = gpd.exceedance_rate * survival
    # Levels closer to 1 than this cannot be told apart in double precision.
    rarest = max(observed[-1] / 2, 1e-15)
    probabilities = np.geomspace(observed[0], rarest, _CURVE_POINTS)
    levels = 1 - probabilities
    if confidence is not None:
        check_confidence(confidence)

    ax = axes_or_new(ax)
    origin = _log_value_axis(ax, gpd, name)
    shift = origin - gpd.threshold
    ax.set(title="Tail of the distribution", ylabel="Exceedance probability", yscale="log")
    ax.plot(origin + excesses, observed, label="Observed", **point_style(len(excesses)))
    ax.plot(gpd.quantile(levels) + shift, probabilities, color=VERMILION, label=_fit_label(gpd))
    if confidence is not None and not gpd.at_boundary:
        band = np.array(gpd.quantile_interval(levels, confidence))
        # The band may run far past the data, which should keep the room.
        ax.set_xlim(ax.get_xlim())
        ax.fill_betweenx(
            probabilities,
            *np.clip(band + shift, *ax.get_xlim()),
            color=VERMILION,
            alpha=BAND_ALPHA,
            linewidth=0,
            label=f"{percent(confidence)} interval of the quantile",
        )
    ax.legend(loc="lower left", frameon=False)
    return ax


def plot_tail_residuals(gpd: GPDFit, *, ax: Axes | None = None) -> Axes:
    """Draw the residuals ln(1 + ξx/β) / ξ in the order of the data, with their running mean.

    Under the model they are standard exponential: the mean stays near 1, without a trend.

    Parameters
    ----------
    gpd : GPDFit
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots, tails
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_tail_residuals(tails.fit_gpd(values, threshold=1))
    """
    ax = axes_or_new(ax)
    residuals = hazard(gpd.excesses, gpd.shape, gpd.scale)
    order = np.arange(1, len(residuals) + 1)
    finite = np.isfinite(residuals)
    ax.plot(order[finite], residuals[finite], label="Residual", **point_style(len(order)))
    centres = np.linspace(1, len(order), _CURVE_POINTS)
    bandwidth = max(len(order) / 10, 1)
    trend = [
        np.average(
            residuals[finite],
            weights=gpd.weights[finite] * np.exp(-0.5 * ((order[finite] - at) / bandwidth) ** 2),
        )
        for at in centres
    ]
    ax.plot(centres, trend, color=VERMILION, label="Running mean")
    ax.axhline(1, color=BLACK, linestyle="--", linewidth=1, label="Expected mean")
    ax.set(title="Residuals", xlabel="Exceedance, in the order of the data")
    ax.set_ylabel("Residual (exponential scale)")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylim(0, 1.2 * max(residuals[finite].max(), 1))
    _mark_endpoint(ax, order[~finite])
    ax.legend(loc="upper center", ncols=4, frameon=False, columnspacing=1, handletextpad=0.4)
    return ax


def plot_tail_qq(gpd: GPDFit, *, ax: Axes | None = None, confidence: float | None = 0.95) -> Axes:
    """Draw the ordered residuals against the standard exponential distribution's quantiles.

    The band holds each single point with the given probability, if the fitted tail is true.

    Parameters
    ----------
    gpd : GPDFit
    ax : Axes, optional
    confidence : float or None, default=0.95
        That of the band; None leaves it out.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots, tails
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_tail_qq(tails.fit_gpd(values, threshold=1))
    """
    if confidence is not None:
        check_confidence(confidence)
    ax = axes_or_new(ax)
    excesses, survival = observed_survival(gpd)
    expected, residuals = -np.log(survival), hazard(excesses, gpd.shape, gpd.scale)
    finite = np.isfinite(residuals)
    ax.plot(expected[finite], residuals[finite], label="Residual", **point_style(len(expected)))
    line = np.linspace(expected[0], expected[-1], _CURVE_POINTS)
    ax.plot(line, line, color=VERMILION, label="Perfect fit")
    if confidence is not None:
        # The survival probability at the k-th largest of n is Beta(k, n + 1 − k).
        ranks = (gpd.effective_exceedances + 1) * np.array([np.exp(-line), -np.expm1(-line)])
        ends = betaincinv(*ranks, np.array([[1 + confidence], [1 - confidence]]) / 2)
        # A light sampling weight ranks below the first, where the band has no meaning.
        ends[:, ranks[0] < 0.99] = np.nan
        draw_band(ax, line, -np.log(ends), VERMILION, f"{percent(confidence)} pointwise band")
    _mark_endpoint(ax, expected[~finite])
    ax.set(title="QQ plot of the residuals", xlabel="Exponential quantile")
    ax.set_ylabel("Ordered residual")
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_gpd_diagnostics(gpd: GPDFit, *, name: str = "value") -> Figure:
    """Draw the excess distribution, the tail, the residuals and their QQ plot in a new figure.

    Parameters
    ----------
    gpd : GPDFit
    name : str
        What the values are, with their units, for the labels.

    Returns
    -------
    matplotlib.figure.Figure
        The figure of four panels.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots, tails
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> figure = plots.plot_gpd_diagnostics(tails.fit_gpd(values, threshold=1))
    """
    figure = new_figure(2, 2)
    plot_excess_distribution(gpd, ax=figure.axes[0], name=name)
    plot_tail(gpd, ax=figure.axes[1], name=name)
    plot_tail_residuals(gpd, ax=figure.axes[2])
    plot_tail_qq(gpd, ax=figure.axes[3])
    count, threshold = amount(gpd.n_exceedances, 10), amount(gpd.threshold, 6)
    figure.suptitle(f"Generalised Pareto fit to {count} exceedances of {threshold}")
    return figure


def observed_survival(gpd: GPDFit) -> tuple[Array, Array]:
    """Return the sorted excesses and their plotting positions, rank from the top over n + 1.

    A row of weight w stands at the middle one of its w ranks.
    """
    order = np.argsort(gpd.excesses)
    weights = gpd.weights[order]
    ranks = np.cumsum(weights[::-1])[::-1] - (weights - 1) / 2
    return gpd.excesses[order], ranks / (gpd.effective_exceedances + 1)


def _log_value_axis(ax: Axes, gpd: GPDFit, name: str) -> float:
    """Set up a logarithmic x axis, and return what to add to an excess to place it there."""
    ax.set_xscale("log")
    if gpd.threshold > 0:
        ax.set_xlabel(f"{literal(name)}, log scale")
        origin = gpd.threshold
    else:
        ax.set_xlabel(f"Excess of {literal(name)} over {amount(gpd.threshold, 6)}, log scale")
        origin = 0.0
    label_log_axis(ax.xaxis, origin + gpd.excesses.min(), origin + gpd.excesses.max())
    return origin


def _fit_label(gpd: GPDFit) -> str:
    if gpd.at_boundary:
        return "Boundary fit, not an estimate"
    return f"Fit: shape {gpd.shape:.3f}, scale {amount(gpd.scale)}"


def _mark_endpoint(ax: Axes, positions: ArrayLike) -> None:
    """Mark at the top edge the infinite residuals of a boundary fit's largest excesses."""
    if np.size(positions):
        ax.plot(
            positions,
            np.ones_like(positions),
            "^",
            color=BLACK,
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            label="Infinite",
        )
