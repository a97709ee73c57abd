"""A tariff as a whole: its lift, and its interactions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff import tables
from tailsvm._runtime.arrays import Array
from tailsvm.metrics import gini, lift
from tailsvm.plots._relativities import label_of, label_x, name_of, tariff_of
from tailsvm.plots._style import BLUE, GREY, VERMILION, add_legend, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS, _STEPS, _TICKS = 20, 40, 8  # Shown of a category; and of a number, with its labels.


def plot_lift(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    exposure: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_groups: int = 10,
    ax: Axes | None = None,
    name: str = "y",
) -> Axes:
    """Draw observed and predicted rates, in bands of equal exposure ranked by the prediction.

    Use rows that the model has not seen. The whiskers span two standard errors each way.

    Parameters
    ----------
    y_true, y_pred, exposure, sample_weight, n_groups
        As for `tailsvm.metrics.lift`.
    ax : Axes, optional
    name : str
        What y is, with its unit.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import plots
    >>> expected = np.linspace(0.1, 1, 500)
    >>> ax = plots.plot_lift(np.random.default_rng(0).poisson(expected), expected)
    """
    given: dict[str, Any] = {"exposure": exposure, "sample_weight": sample_weight}
    table, ax = lift(y_true, y_pred, n_groups=n_groups, **given), axes_or_new(ax)
    x, actual, expected = table["group"], table["actual_rate"], table["expected_rate"]
    reach = 2 * table["standard_error"] * expected
    ax.plot(x, expected, "D-", color=BLUE, markersize=5, label="Predicted")
    whiskers = np.fmin(reach, actual), reach
    label = "Observed, ± 2 standard errors"
    ax.errorbar(x, actual, whiskers, fmt="o", color=VERMILION, markersize=4, lw=1, label=label)
    overall = np.average(actual, weights=table["exposure"])
    ax.axhline(overall, color=GREY, linewidth=0.8, label="All rows")
    ax.set_xticks(x[:: -(-len(x) // _LEVELS)])
    ax.set(xlabel="Band of equal exposure, by predicted rate", ylim=(0, None))
    ax.set_ylabel(literal(name) + " per exposure" * (exposure is not None))
    ax.set_title(f"Lift (Gini {gini(y_true, y_pred, **given):.3f})", loc="left")
    add_legend(ax)
    return ax


def plot_interaction(
    model: Any, columns: Sequence[str | int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the factor by which two columns together multiply the rate, beyond their relativities.

    A number's axis has equal exposure in each step. A category shows its 20 largest values.

    Parameters
    ----------
    model : KernelTweedieRegressor
        Fitted, or a search over one.
    columns : list of two or more names or positions, optional
        By default, the first of `interactions_`. A third column is held at its commonest value.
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
    >>> ax = plots.plot_interaction(model, [0, 1])
    """
    from matplotlib.colors import LogNorm

    fitted = tariff_of(model)
    positions = _positions(fitted, columns)
    known = [fitted.units.encoder.columns[at] for at in positions]
    held = [fitted.tariff.tables[at] for at in positions[2:]]
    values = [_steps(fitted, at) for at in positions[:2]]
    values += [table.values[[table.exposure.argmax()]] for table in held]
    labels = [list(map(label_of, each)) for each in map(tables.shown_values, known, values)]
    factors, ax = tables.interaction(fitted, positions, values), axes_or_new(ax)
    reach = max(factors.max(), 1 / factors.min(), 1.01)
    colours: dict[str, Any] = {"cmap": "RdBu_r", "norm": LogNorm(1 / reach, reach)}
    mesh = ax.imshow(factors.squeeze(tuple(range(2, len(known)))).T, origin="lower", **colours)
    bar = ax.figure.colorbar(mesh, ax=ax, label="Factor beyond the relativities", format="{x:.3g}")
    bar.set_ticks(list(reach ** np.linspace(-1, 1, 5)))
    bar.minorticks_off()
    x, y = (_ticks(len(values[k]), bool(known[k].n_levels)) for k in (0, 1))
    label_x(ax, x, [labels[0][k] for k in x])
    ax.set_yticks(y, [labels[1][k] for k in y])
    ax.set(xlabel=name_of(known[0]), ylabel=name_of(known[1]), aspect="auto")
    others = (f", at {name_of(known[k])} = {labels[k][0]}" for k in range(2, len(known)))
    ax.set_title("Interaction" + "".join(others), loc="left")
    ax.grid(False)
    return ax


def _positions(fitted: FittedModel, columns: Sequence[str | int] | None) -> tuple[int, ...]:
    joint = fitted.tariff.effects.joint
    if columns is None:
        if not joint:
            raise InputError("The model lists no interactions_. Name two columns to draw.")
        return max(joint, key=joint.get)
    named = [columns] if isinstance(columns, str | int) else columns
    positions = tuple(dict.fromkeys(tables.position_of(fitted, each) for each in named))
    if len(positions) < 2:
        raise InputError(f"columns must name two or more different columns; got {columns!r}.")
    return positions


def _steps(fitted: FittedModel, at: int) -> Array:
    """The encoded values to draw."""
    table = fitted.tariff.tables[at]
    if fitted.units.encoder.columns[at].n_levels:
        return table.values[np.sort(np.argsort(-table.exposure, kind="stable")[:_LEVELS])]
    if len(table.values) <= _LEVELS:
        return table.values
    is_gap = np.isnan(table.values)
    shares = np.cumsum(table.exposure * ~is_gap)
    places = np.searchsorted(shares, (np.arange(_STEPS) + 0.5) / _STEPS * shares[-1])
    return np.append(table.values[places], table.values[is_gap])


def _ticks(count: int, is_category: bool) -> Array:
    return np.unique(np.linspace(0, count - 1, count if is_category else _TICKS).round()).astype(
        int
    )
