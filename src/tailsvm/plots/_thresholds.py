"""Plots that help to choose the threshold of a generalised Pareto tail."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response, WeightKind
from tailsvm._preparation.series import read_numbers
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import (
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    axes_or_new,
    draw_band,
    label_log_axis,
    literal,
    percent,
)
from tailsvm.tails._checks import check_confidence, read_sample
from tailsvm.tails._exceedances import (
    above,
    check_exceedances,
    counts,
    standard_error,
    threshold_for,
)
from tailsvm.tails._fit import fit_tail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The default thresholds stop where fewer exceedances would show only noise.
_FEWEST_PLOTTED = 15


def plot_mean_excess(
    values: ArrayLike,
    thresholds: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    name: str = "value",
    confidence: float | None = 0.95,
    sample_weight: ArrayLike | None = None,
    weight_kind: WeightKind = "repeats",
) -> Axes:
    """Draw the mean excess against the threshold, with a normal-theory band.

    Where a Pareto tail of shape ξ < 1 holds, it is a line of slope ξ / (1 − ξ). The band needs
    a finite variance, so it is too narrow for ξ ≥ 1/2.

    Parameters
    ----------
    values : array of shape (n_rows,)
        The sample, such as the sizes of claims.
    thresholds : array, optional
        Those to try; by default, a range of the values' upper quantiles.
    ax : Axes, optional
    name : str
        What the values are, with their units, for the labels.
    confidence : float or None, default=0.95
        That of the band; None leaves it out.
    sample_weight, weight_kind
        As for `fit_gpd`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_mean_excess(values, [0.5, 1, 1.5])
    """
    sample = read_sample(values, sample_weight, weight_kind)
    grid = _thresholds(sample, thresholds, count=200)
    means, errors = np.empty((2, len(grid)))
    for i, threshold in enumerate(grid):
        tail = above(sample, threshold)
        means[i] = tail.p @ (tail.y - threshold)
        errors[i] = standard_error(tail, tail.y)
    ax = _draw_estimates(ax, grid, means, errors, confidence, "Mean excess")
    ax.set(title="Mean excess against threshold", ylabel=f"Mean excess of {literal(name)}")
    _label_thresholds(ax, sample, grid, name)
    return ax


def plot_shape_by_threshold(
    values: ArrayLike,
    thresholds: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    name: str = "value",
    confidence: float | None = 0.95,
    sample_weight: ArrayLike | None = None,
    weight_kind: WeightKind = "repeats",
) -> Axes:
    """Draw the fitted shape against the threshold, with a band from its standard error.

    Where a Pareto tail holds, the shape is constant. A fit that `fit_gpd` would warn of is
    drawn as a cross, without a band.

    Parameters
    ----------
    values, thresholds, ax, name, confidence, sample_weight, weight_kind
        As for `plot_mean_excess`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots
    >>> values = np.random.default_rng(0).pareto(2, 500)
    >>> ax = plots.plot_shape_by_threshold(values, [0.5, 1, 1.5])
    """
    sample = read_sample(values, sample_weight, weight_kind)
    grid = _thresholds(sample, thresholds, count=30)
    shapes, errors = np.empty((2, len(grid)))
    doubtful = np.empty(len(grid), dtype=bool)
    for i, threshold in enumerate(grid):
        fit, doubts = fit_tail(sample, float(threshold))
        shapes[i], errors[i], doubtful[i] = fit.shape, fit.shape_se, bool(doubts)
    sound = np.where(doubtful, np.nan, shapes)
    ax = _draw_estimates(ax, grid, sound, errors, confidence, "Fitted shape")
    if doubtful.any():
        ax.plot(grid[doubtful], shapes[doubtful], "x", color=VERMILION, label="Doubtful fit")
    ax.set(title="Shape against threshold", ylabel="Shape ξ")
    if 0 < grid[0] < grid[-1] / 5:
        ax.set_xscale("log")
        label_log_axis(ax.xaxis, grid[0], grid[-1])
    _label_thresholds(ax, sample, grid, name)
    return ax


def _thresholds(sample: Response, thresholds: ArrayLike | None, count: int) -> Array:
    """Return the caller's thresholds in order, or at most `count` from the median up."""
    if thresholds is not None:
        grid = np.unique(read_numbers(thresholds, "thresholds"))
        check_exceedances(sample, float(grid[-1]))
        return grid
    most = min(counts(sample).sum() / 2, counts(above(sample, sample.y.min())).sum())
    if most < _FEWEST_PLOTTED:
        raise InputError(
            f"Only {most:g} values lie in the upper half of the sample, and the default "
            f"thresholds need {_FEWEST_PLOTTED}. Give thresholds."
        )
    # Values piled up at a policy limit must not be all that is left above a threshold.
    tied = counts(sample)[sample.y == sample.y.max()].sum()
    fewest = min(max(_FEWEST_PLOTTED, tied + 1), most)
    grid = np.unique(threshold_for(sample, np.geomspace(fewest, most, count).clip(max=most)))
    check_exceedances(sample, float(grid[-1]))
    return grid


def _draw_estimates(
    ax: Axes | None,
    grid: Array,
    estimates: Array,
    errors: Array,
    confidence: float | None,
    label: str,
) -> Axes:
    if confidence is not None:
        check_confidence(confidence)
    ax = axes_or_new(ax)
    ax.plot(grid, estimates, color=BLUE, marker="o", markersize=3, linewidth=1, label=label)
    if confidence is not None:
        ends = estimates + ndtri((1 + confidence) / 2) * np.array([-errors, errors])
        draw_band(ax, grid, ends, BLUE, f"{percent(confidence)} interval")
    return ax


def _label_thresholds(ax: Axes, sample: Response, grid: Array, name: str) -> None:
    """Name the threshold axis, count the exceedances along the top, and add the legend."""
    scale = ax.xaxis.get_transform()
    positions = scale.transform(grid)
    # Ticks at even steps along the axis, wherever the thresholds themselves fall.
    ticks = scale.inverted().transform(np.linspace(positions[0], positions[-1], 6))
    ticks[[0, -1]] = grid[[0, -1]]
    ticks = np.unique(ticks)
    top = ax.secondary_xaxis("top")
    top.set_xticks(ticks, [f"{counts(above(sample, tick)).sum():,.0f}" for tick in ticks])
    top.minorticks_off()
    top.set_xlabel("Exceedances", color=GREY)
    top.tick_params(colors=GREY)
    note = ", log scale" if ax.get_xscale() == "log" else ""
    ax.set_xlabel(f"Threshold of {literal(name)}{note}")
    add_legend(ax)
