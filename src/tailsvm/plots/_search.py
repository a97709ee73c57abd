"""The validation scores of a search's candidates."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._selection.search import SVMSearchCV
from tailsvm.kernels._base import Scaled, Sum
from tailsvm.kernels._standard import BY_NAME
from tailsvm.plots._style import GREY, VERMILION, axes_or_new, label_log_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORTFALL = "Validation score below the best"
_NAMES = {kind: name for name, kind in BY_NAME.items()}
_STAR: dict[str, Any] = {"marker": "*", "markersize": 15, "markeredgecolor": "white", "zorder": 4}


def plot_validation_surface(search: SVMSearchCV, *, ax: Axes | None = None) -> Axes:
    """Show how far each candidate's score falls short of the best, and mark the one chosen.

    One searched number gives a line, and two a surface. Otherwise each kernel or other group of
    settings gets a row, along λ or C. A number after a kernel's name is its least width.

    Parameters
    ----------
    search : SVMSearchCV
        A fitted search.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import RobustSVR, SVMSearchCV, plots
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> search = SVMSearchCV(RobustSVR(), {"C": [0.1, 1, 10]}, cv=2).fit(X, y)
    >>> ax = plots.plot_validation_surface(search)
    """
    if not isinstance(search, SVMSearchCV):
        raise InputError(f"search must be a fitted SVMSearchCV; got {search!r}.")
    check_is_fitted(search)
    results, chosen = search.cv_results_, search.best_index_
    varied = {
        key.removeprefix("param_"): values
        for key, values in results.items()
        if key.startswith("param_") and key != "param_shift" and len(set(map(repr, values))) > 1
    }
    if "kernel" in varied:  # Its centres are a matter of cost, and would split its row in two.
        varied.pop("n_centers", None)
    sizes = {name: _sizes(name, values) for name, values in varied.items()}
    scales = sorted((n for n in varied if len(sizes[n])), key=lambda n: n not in ("lam", "C"))
    if not scales:
        raise InputError("The search varied no positive number, such as lam, to plot along.")
    ax, shortfalls = axes_or_new(ax), results["mean_test_score"].max() - results["mean_test_score"]
    x, others = sizes[scales[0]], [name for name in varied if name != scales[0]]
    if not others:
        y, order = shortfalls, np.argsort(x)
        ax.plot(x[order], y[order], "o-", markersize=4)
        ax.set_ylabel(_SHORTFALL)
    elif others == scales[1:] == others[:1] and _spans_a_plane(x, sizes[others[0]]):
        y = sizes[others[0]]
        _draw_surface(ax, x, y, shortfalls)
        ax.set_ylabel(others[0])
    else:
        groups = [{name: varied[name][k] for name in others} for k in range(len(x))]
        y = _draw_rows(ax, x, groups, shortfalls)
    ax.plot(x[chosen], y[chosen], color=VERMILION, linestyle="none", label="Chosen", **_STAR)
    ax.set(xscale="log", xlabel="λ" if scales[0] == "lam" else scales[0])
    ax.set_title("Validation surface", loc="left")
    if x.min() >= 0.01:  # Smaller numbers are shorter as powers of ten.
        label_log_axis(ax.xaxis, x.min(), x.max())
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def _sizes(name: str, values: list[Any]) -> Array:
    """The values, if all are positive numbers. Penalties by level count by their geometric mean."""
    if name in ("lam", "C") and not any(v is None or isinstance(v, str) for v in values):
        return np.exp([np.log(value).mean() for value in values])
    are_positive = all(isinstance(value, Real) and float(value) > 0 for value in values)
    return np.array(values if are_positive else [], float)


def _spans_a_plane(x: Array, y: Array) -> bool:
    points = np.log([x, y])
    return bool(np.linalg.matrix_rank(points - points[:, :1], tol=1e-9) == 2)


def _colours(shortfalls: Array) -> dict[str, Any]:
    """The worst candidates are far worse than the rest, and would leave all those one colour."""
    from matplotlib.colors import PowerNorm

    top = float(np.quantile(shortfalls[np.isfinite(shortfalls)], 0.75)) or 1.0
    return {"cmap": "viridis_r", "norm": PowerNorm(0.5, 0, top)}


def _draw_surface(ax: Axes, x: Array, y: Array, shortfalls: Array) -> None:
    """Interpolates between the logarithms, in which the candidates lie evenly."""
    colours = _colours(shortfalls)
    steps = colours["norm"].inverse(np.linspace(0, 1, 13))
    shown = np.minimum(shortfalls, 10 * steps[-1])
    ax.set(xscale="log", yscale="log")
    ax.set(xlim=(x.min() / 1.2, x.max() * 1.2), ylim=(y.min() / 1.1, y.max() * 1.1))
    colours["transform"] = ax.transLimits + ax.transAxes
    mesh = ax.tricontourf(np.log10(x), np.log10(y), shown, steps, extend="max", **colours)
    ax.plot(x, y, "o", color="white", markeredgecolor=GREY, markersize=3, markeredgewidth=0.5)
    ax.figure.colorbar(mesh, ax=ax, label=_SHORTFALL, format="{x:.2g}")
    label_log_axis(ax.yaxis, y.min(), y.max())


def _draw_rows(ax: Axes, x: Array, groups: list[dict[str, Any]], shortfalls: Array) -> Array:
    """A row of dots for each group of settings, in the order tried. Returns each dot's row."""
    distinct = {repr(group): group for group in groups}
    rows = np.array([list(distinct).index(repr(group)) for group in groups])
    colours = _colours(shortfalls)
    dots = ax.scatter(x, rows, 60, np.minimum(shortfalls, colours["norm"].vmax), **colours)
    ax.figure.colorbar(dots, ax=ax, label=_SHORTFALL, extend="max")
    labels = [", ".join(filter(None, map(_words, g, g.values()))) for g in distinct.values()]
    ax.set_yticks(range(len(labels)), map(literal, labels), fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return rows


def _words(name: str, value: Any) -> str:
    """A setting in a few words; none for one that is left as it was."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return ""
    if isinstance(value, Sum):
        return f"{_words(name, value.left)} + {_words(name, value.right)}"
    if isinstance(value, Scaled):
        return _words(name, value.kernel)
    if name.endswith("_transform"):
        return f"{value} {'y' if name == 'target_transform' else 'X'}"
    if type(value) in _NAMES:
        return f"{_NAMES[type(value)]} {np.min(value.width):.2g}"
    if name == "kernel":
        return value if isinstance(value, str) else type(value).__name__.lower()
    if name in ("width", "gamma") and np.ndim(value):
        return f"{name}s from {min(value):.2g}"
    return f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
