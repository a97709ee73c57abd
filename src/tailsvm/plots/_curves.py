"""A fitted regressor's curves along one column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._preparation.series import read_array, read_numbers
from tailsvm._preparation.table import Table, is_frame, read_table
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm.plots._style import GREY, add_legend, axes_or_new, literal, percent, point_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 300  # Of each spacing: about one for every two pixels.


def plot_curves(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    column: int | str | None = None,
    at: Any = None,
    ax: Axes | None = None,
    name: str = "y",
) -> Axes:
    """Draw a regressor's curves along one column of X, over the points (X, y).

    Parameters
    ----------
    model : a fitted regressor or search
        Its predictions are drawn, with a curve for each level.
    X : array or frame
        Rows like those of training, whose range the curves span.
    y : array of shape (n_rows,), optional
        Responses to draw as points. Those far beyond the curves are only counted.
    column : int or str, optional
        The column to draw along, if there are several.
    at : a table of one row, optional
        Where the other columns are held; by default, at their medians and most frequent
        categories in X.
    ax : Axes, optional
    name : str
        What y is, with its units, for the labels.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelQuantileRegressor, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> ax = plots.plot_curves(KernelQuantileRegressor([0.1, 0.9]).fit(X, y), X, y)
    """
    check_is_fitted(model)
    if is_classifier(model):
        raise InputError("plot_curves draws a regressor's curves; this model is a classifier.")
    refuse_distributed("plot_curves", X, y)
    table = read_table(X)
    position = _position(table, column)
    if y is not None and np.shape(y) != (len(table),):
        raise InputError(f"y must have a value for each of {len(table)} rows; got {np.shape(y)}.")
    rows = _along(X, table, position, at)
    no_offset = {"offset": 0} if getattr(model, "has_offset_", False) else {}
    curves = model.predict(rows, **no_offset).reshape(len(rows), -1)
    along, ax = table.columns[position], axes_or_new(ax)
    is_category = along.kind == "category"
    x = _drawable(read_table(rows), position)
    style: dict[str, Any] = {"marker": "D", "linestyle": "none"} if is_category else {}
    levels = _levels(model)
    labels = ["Fit"] if levels is None else [percent(level) for level in np.atleast_1d(levels)]
    for k in [0] if levels is None else np.argsort(-np.atleast_1d(levels)):
        ax.plot(x, curves[:, k], label=labels[k], zorder=3, **style)
    if y is not None:
        responses = read_numbers(y, "y")[_known(table, position)[0]]
        _draw_points(ax, _drawable(table, position), responses, curves)
    if is_category:
        ax.set_xlim(-0.6, len(x) - 0.4)
    held = "as given" if at is not None else "typical"
    title = "Fitted curve" if levels is None else "Quantile curves"
    ax.set_title(title + f", other columns {held}" * (len(table.columns) > 1))
    is_named = is_frame(X)
    ax.set(xlabel=literal(along.name) if is_named else f"Column {position}", ylabel=literal(name))
    add_legend(ax)
    return ax


def _levels(model: Any) -> Any:
    """Those of the predictions' columns, if they are quantiles. A pipeline's are not known."""
    try:
        found = describe(model)
    except TypeError:
        return None
    return found.levels if found.quantiles and not found.shortfall else None


def _position(table: Table, column: int | str | None) -> int:
    names = [each.name for each in table.columns]
    if column is None and len(names) == 1:
        return 0
    if column not in names:
        raise InputError(f"column must be one of {names}; got {column!r}.")
    return names.index(column)


def _heading(table: Table) -> list[tuple[str | int, str]]:
    return [(each.name, each.kind) for each in table.columns]


def _known(table: Table, position: int) -> tuple[Array, Array]:
    """The rows that have a value in this column, and their values or labels."""
    series = table.columns[position]
    rows = np.flatnonzero(~series.is_missing)
    values = series.values[rows]
    return rows, np.array(series.labels, object)[values] if series.kind == "category" else values


def _typical(table: Table, position: int) -> int:
    """The number of a row that holds this column's median, or its most frequent category."""
    rows, values = _known(table, position)
    if len(rows) == 0:
        return 0
    if table.columns[position].kind == "category":
        _, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        return int(rows[firsts[counts.argmax()]])
    return int(rows[np.argsort(values)[(len(values) - 1) // 2]])


def _along(X: Any, table: Table, position: int, at: Any) -> Any:
    """Rows of X's own type, in which one column runs over its range and the others stand still."""
    if at is not None and _heading(read_table(at)) != _heading(table):
        raise InputError("at must have the same columns as X.")
    if at is not None and len(at) != 1:
        raise InputError(f"at must be a table of one row; it has {len(at)}.")
    typical = [_typical(table, j) if at is None else 0 for j in range(len(table.columns))]
    source, along = X if at is None else at, table.columns[position]
    known, values = _known(table, position)
    values, firsts = np.unique(values, return_index=True)
    if along.kind == "number" and len(values) > 2:
        # Even steps serve the sparse stretches, and quantiles the crowded ones.
        shares = np.linspace(0, 1, _POINTS)
        values = np.union1d(np.quantile(values[[0, -1]], shares), np.quantile(values, shares))
    if not is_frame(X):
        has_dates = any(each.kind == "date" for each in table.columns)
        cells = np.asanyarray(source) if has_dates else read_array(source, "X")
        rows = np.tile(cells[typical, range(len(typical))], (len(values), 1))
        is_date = along.kind == "date"
        rows[:, position] = np.asanyarray(X)[known[firsts], position] if is_date else values
        return rows
    frame = nw.from_native(source, eager_only=True)
    held = [
        each[[row] * len(values)] for each, row in zip(frame.iter_columns(), typical, strict=True)
    ]
    if along.kind == "number":
        held[position] = nw.new_series(held[position].name, values, backend=frame.implementation)
    else:
        held[position] = nw.from_native(X, eager_only=True)[:, position][known[firsts]]
    return frame[[0] * len(values)].with_columns(*held).to_native()


def _drawable(table: Table, position: int) -> Any:
    values, kind = _known(table, position)[1], table.columns[position].kind
    if kind == "category":
        return [literal(label) for label in values]
    return np.round(values * 86_400).astype("datetime64[s]") if kind == "date" else values


def _draw_points(ax: Axes, x: Any, y: Array, curves: Array) -> None:
    """One huge claim would flatten every curve, so the view stops a little past the bulk."""
    bulk = np.append(np.quantile(y, [0.02, 0.98], method="nearest"), curves)
    is_near = np.abs(y - np.clip(y, bulk.min(), bulk.max())) <= np.ptp(bulk) / 2
    n_far = np.count_nonzero(~is_near)
    label = "Data" + f" ({n_far:,} out of view)" * bool(n_far)
    style: dict[str, Any] = point_style(len(y), GREY) | {"alpha": 0.4}
    ax.plot(np.asarray(x)[is_near], y[is_near], label=label, **style)
