"""Plots of what an `Influence` measures."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import (
    BLACK,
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

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tailsvm._robustness.influence import CurvatureKind, Influence

_SURFACE_ROWS = 120  # Each is a few pixels high.
_FRACTIONS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)  # Two to a decade, short of a majority.


def plot_confidence_band(
    influence: Influence,
    X: Any,
    *,
    column: int | str | None = None,
    confidence: float = 0.95,
    ax: Axes | None = None,
    name: str = "y",
    label: str = "Fit",
) -> Axes:
    """Draw the curve at the rows of X, with its pointwise band, against one of X's columns.

    Parameters
    ----------
    influence : Influence
    X : array or frame
        The rows along which to draw.
    column : int or str, optional
        The column to draw along; by default, the only one that varies.
    confidence : float, default=0.95
        That of the band.
    ax : Axes, optional
    name : str
        What y is, with its units, for the labels.
    label : str
        The curve's entry in the legend.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import Influence, RobustSVR, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> influence = Influence(RobustSVR("huber").fit(X, y), X, y)
    >>> ax = plots.plot_confidence_band(influence, X)
    """
    from matplotlib.colors import to_hex

    X, x, x_name = _in_order(X, column)
    band = influence.confidence_band(X, confidence)
    ax = axes_or_new(ax)
    (line,) = ax.plot(x, band.prediction, label=literal(label))
    draw_band(ax, x, band, to_hex(line.get_color()), f"{percent(confidence)} pointwise band")
    ax.set(title="Band for the population's fit at this λ", xlabel=x_name)
    ax.set_ylabel(_value_name(influence, name))
    add_legend(ax)
    return ax


def plot_influence_surface(
    influence: Influence,
    X: Any,
    y: ArrayLike | None = None,
    *,
    column: int | str | None = None,
    curvature: CurvatureKind = "smoothed",
    ax: Axes | None = None,
    name: str = "y",
) -> Axes:
    """Colour each (x, y) by how a little weight there moves the curve at that x.

    A classifier gets a line for each class.

    Parameters
    ----------
    influence : Influence
    X : array or frame
        The rows along which to draw.
    y : array, optional
        The responses to try; by default, to well past the curve on either side.
    column : int or str, optional
        The column to draw along; by default, the only one that varies.
    curvature : "exact", "smoothed" or "zero"
        As for `Influence.function`.
    ax : Axes, optional
    name : str
        What y is, with its units, for the labels.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import Influence, RobustSVR, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> influence = Influence(RobustSVR("huber").fit(X, y), X, y)
    >>> ax = plots.plot_influence_surface(influence, X)
    """
    X, x, x_name = _in_order(X, column)
    is_classifier, curve = influence.classes is not None, influence.curve(X)
    if y is None:
        y = influence.classes if is_classifier else _responses_around(influence, curve)
    responses = np.unique(np.asarray(y))
    pairs = _take(X, np.tile(np.arange(len(x)), len(responses))), responses.repeat(len(x))
    effects = influence.points(*pairs, curvature)["effect"].reshape(-1, len(x)) / 100
    ax, measure = axes_or_new(ax), f"Change in {_value_name(influence, name)} at x, per 1% of data"
    ax.set(title="Influence of one point", xlabel=x_name)
    if is_classifier:
        for label, effect in zip(responses.tolist(), effects, strict=True):
            ax.plot(x, effect, label=f"A point of class {literal(label)}")
        ax.set_ylabel(measure)
    else:
        # The ends of the data are far the most sensitive, and would leave the rest blank.
        limit = float(np.quantile(np.abs(effects), 0.95)) or 1.0
        mesh = ax.pcolormesh(
            x, responses, effects, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
        )
        ax.figure.colorbar(mesh, ax=ax, label=measure, extend="both")
        ax.plot(x, curve, color=BLACK, label="Fit")
        ax.set(ylabel=literal(name), ylim=responses[[0, -1]])
        ax.grid(visible=False)
    add_legend(ax)
    return ax


def plot_influential_rows(
    influence: Influence,
    at: Any = None,
    *,
    count: int = 12,
    labels: Sequence[Any] | None = None,
    ax: Axes | None = None,
    name: str = "y",
) -> Axes:
    """Draw the training rows that `Influence.rows` ranks highest.

    Parameters
    ----------
    influence : Influence
    at : array or frame, optional
        Where the change is averaged; by default, over the training inputs.
    count : int, default=12
        How many rows to show.
    labels : sequence, optional
        A name for each training row.
    ax : Axes, optional
    name : str
        What y is, with its units, for the labels.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import Influence, RobustSVR, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> influence = Influence(RobustSVR("huber").fit(X, y), X, y)
    >>> ax = plots.plot_influential_rows(influence, count=5)
    """
    if not (isinstance(count, Integral) and count > 0):
        raise InputError(f"count must be a positive whole number; got {count!r}.")
    rows = influence.rows(at)
    names = [f"Row {i}" for i in range(len(rows["influence"]))] if labels is None else list(labels)
    if len(names) != len(rows["influence"]):
        raise InputError(f"labels has {len(names)} entries for {len(rows['influence'])} rows.")
    top = np.argsort(-rows["influence"], kind="stable")[:count]
    ax, places = axes_or_new(ax), np.arange(len(top))
    is_up = rows["multiplier"][top] > 0
    for chosen, color, way in ((is_up, VERMILION, "up"), (~is_up, BLUE, "down")):
        if chosen.any():
            ax.barh(
                places[chosen], rows["influence"][top][chosen], color=color, label=f"Pulls {way}"
            )
    ticks = [literal(names[i]) + " (estimate)" * bool(rows["is_estimate"][i]) for i in top]
    ax.set_yticks(places, ticks)
    ax.set(title="Most influential rows", ylim=(len(top) - 0.4, -0.6))
    ax.set_xlabel(f"Typical change in {_value_name(influence, name)} without the row")
    ax.grid(axis="y", visible=False)
    ax.margins(x=0.3)
    ax.legend(loc="lower right", frameon=False)
    return ax


def plot_bias(
    influence: Influence,
    X_q: Any = None,
    y_q: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    fractions: ArrayLike = _FRACTIONS,
    ax: Axes | None = None,
) -> Axes:
    """Draw the norm of the measured bias against the contamination, under its bounds.

    Where the bounds apply, any intercept is held, as they require.

    Parameters
    ----------
    influence : Influence
    X_q, y_q, weights : optional
        The rows of the contaminating distribution Q, and their weights. Without `y_q`, Q is the
        worst point that `Influence.largest_bias` finds.
    fractions : array
        The shares of the data to replace by Q. Each costs a refit.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import Influence, RobustSVR, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> influence = Influence(RobustSVR("huber").fit(X, y), X, y)
    >>> ax = plots.plot_bias(influence, [[0.5]], [1e6], fractions=[0.01, 0.1])
    """
    from matplotlib.ticker import FuncFormatter

    shares, failures = np.unique(np.asarray(fractions, float)), influence.bound_failures(True)
    if len(shares) == 0 or shares[0] <= 0:
        raise InputError(f"fractions must be positive, for a logarithmic axis; got {fractions!r}.")
    hold = not failures
    if y_q is None:
        biases = influence.largest_bias(shares, X_q, hold)["bias"]
    else:
        biases = np.array([influence.bias(s, X_q, y_q, weights, hold).norm for s in shares])
    if np.isinf(biases).any():
        raise InputError(f"One point can bias this fit without limit: {failures[0]}. Give y_q.")
    ax = axes_or_new(ax)
    if hold:
        worst = shares * influence.bias_bound(1, hold_intercept=True)
        ax.plot(shares, worst, "--", color=GREY, label="Bound for any contamination")
    if hold and y_q is not None:
        sharp = shares * influence.bias_bound(1, X_q, y_q, weights, hold_intercept=True)
        ax.plot(shares, sharp, color=VERMILION, label="Bound for this contamination")
    measured = "Largest bias found" if y_q is None else "Measured bias"
    ax.plot(shares, biases, "o-", color=BLUE, markersize=4, label=measured)
    is_held = hold and bool(influence.bound_failures(hold_intercept=False))
    ax.set_title("Bias under contamination" + ", intercept held" * is_held)
    ax.set(xscale="log", xlabel="Share of the data", ylabel="Norm of the change in the fit")
    if biases.min() > 0:
        ax.set_yscale("log")
        label_log_axis(ax.yaxis, *ax.get_ylim())
    label_log_axis(ax.xaxis, shares[0], shares[-1])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
    add_legend(ax, title=f"No bound: {failures[0]}" if failures else None)
    return ax


def _value_name(influence: Influence, name: str) -> str:
    return literal(name) if influence.classes is None else "decision value"


def _responses_around(influence: Influence, curve: Array) -> Array:
    typical = np.quantile(np.abs(influence.residuals()), 0.75, method="lower")
    reach = 3 * float(typical) or float(np.ptp(curve)) or float(np.abs(curve).max()) or 1.0
    return np.linspace(curve.min() - reach, curve.max() + reach, _SURFACE_ROWS)


def _take(X: Any, rows: Array) -> Any:
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    return np.asarray(X)[rows]


def _in_order(X: Any, column: int | str | None) -> tuple[Any, Array, str]:
    """The rows sorted by one column, with that column's values and name."""
    import narwhals.stable.v2 as nw

    columns: dict[Any, Array]
    is_frame = nw.dependencies.is_into_dataframe(X)
    if is_frame:
        columns = {s.name: s.to_numpy() for s in nw.from_native(X, eager_only=True).iter_columns()}
    elif np.ndim(X) == 2:
        columns = dict(enumerate(np.asarray(X).T))
    else:
        raise InputError("X must be a table, with a row for each point; use X[:, None].")
    varying = [key for key, values in columns.items() if np.any(values != values[:1])]
    if column is None and len(varying) != 1:
        raise InputError(f"{len(varying)} columns of X vary; name one to plot along with column=.")
    key = varying[0] if column is None else column
    if key not in columns:
        raise InputError(f"column must be one of {list(columns)}; got {column!r}.")
    order = np.argsort(columns[key], kind="stable")
    return _take(X, order), columns[key][order], literal(key) if is_frame else "x"
