"""The Danish fire claims: quantile curves, a Pareto tail, and the pull of the largest claims.

These are figures 3.4 and 3.5 of the thesis.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression

from tailsvm import Influence, KernelQuantileRegressor, ParetoTailRegressor, plots
from tailsvm._demos.data import r_table
from tailsvm._demos.output import DOTS, VERMILION, print_table, save, saved_figure, say
from tailsvm.tails import GPDFit, fit_gpd

Floats = NDArray[np.float64]

LEVELS = (0.5, 0.75, 0.9, 0.99, 0.995)  # The thesis's.
# With these, R's kernlab and evir give the thesis's tail.
SETTINGS: dict[str, Any] = {"gamma": 15.69867, "C": 0.85075, "standardize": False}
THRESHOLD = 10  # The thesis's, in million kroner.

_NAMES = [*(f"{100 * level:g}% curve" for level in LEVELS), "Least-squares line"]
_CLAIM = "Claim (million kroner)"
_YEAR = "Approximate year (claims evenly spaced, in order)"


@dataclass(frozen=True)
class Claims:
    """The losses in time order, in millions of kroner."""

    loss: Floats

    @property
    def year(self) -> Floats:
        """Even steps from the start of 1980 to the end of 1990; the package ships no dates."""
        return 1980 + 11 * (np.arange(len(self.loss)) + 0.5) / len(self.loss)

    @property
    def X(self) -> Floats:
        """The standardised row number."""
        return ((self.year - self.year.mean()) / self.year.std(ddof=1))[:, None]


def run(folder: Path) -> None:
    claims = Claims(r_table("evir", "danish")["dat"].to_numpy())
    folder.mkdir(parents=True, exist_ok=True)
    say(f"Quantile curves of {len(claims.loss)} Danish fire claims, 1980 to 1990, against time.")
    models = fit_curves(claims)
    curves = predict_all(models, claims, claims.loss)
    below = [100 * np.mean(curve < curves[-1]) for curve in curves[:2]]
    say(
        "The gap is a proven bound on the objective's distance from its minimum. The "
        f"least-squares line lies above the median curve at {below[0]:.0f}% of the claims (thesis: "
        f"all), and above the 75% curve at {below[1]:.0f}% (thesis: most)."
    )
    gpd = fit_residual_tail(claims.loss - curves[0])
    changes = move_largest_claims(models, claims, curves)

    plot_overview(folder / "danish.png", claims, curves)
    plot_zooms(folder / "danish_zooms.png", claims, curves)
    figure = plots.plot_gpd_diagnostics(gpd, name="Residual claim (million kroner)")
    save(figure, folder / "danish_tail.png")
    pyplot.close(figure)
    plot_changes(folder / "danish_influence.png", claims, changes)
    table, path = np.column_stack([claims.year, claims.loss]), folder / "danish.csv"
    np.savetxt(path, table, fmt=["%.4f", "%.15g"], delimiter=",", header="year,loss", comments="")
    print(f"Saved {path}")


def fit_curves(claims: Claims) -> list[KernelQuantileRegressor]:
    """Fit each level on its own, and print how it went."""
    X, y = claims.X, claims.loss
    KernelQuantileRegressor(**SETTINGS).fit(X, y)  # Keeps the compiler's time out of the table.
    models, rows = [], []
    for level in LEVELS:
        start = time.perf_counter()
        model = KernelQuantileRegressor(level, **SETTINGS).fit(X, y)
        seconds = time.perf_counter() - start
        share = np.mean(y < model.predict(X))
        models.append(model)
        rows.append([f"{level:g}", f"{share:.4f}", f"{model.duality_gap_:.1e}", f"{seconds:.3f}"])
    print_table(["Level", "Share below the curve", "Duality gap", "Seconds"], rows)
    return models


def predict_all(models: list[KernelQuantileRegressor], claims: Claims, y: Floats) -> Floats:
    """Return a row for each model's curve, and a last one for y's least-squares line."""
    line = LinearRegression().fit(claims.X, y)
    return np.array([model.predict(claims.X) for model in (*models, line)])


def fit_residual_tail(residuals: Floats) -> GPDFit:
    gpd = fit_gpd(residuals, threshold=THRESHOLD)
    say(
        f"A generalised Pareto tail, fitted to the {gpd.n_exceedances} residuals of the median "
        f"curve that exceed {THRESHOLD} million kroner."
    )
    rows = [
        ["Shape (standard error)", f"{gpd.shape:.4f} ({gpd.shape_se:.4f})", "0.498 (0.149)"],
        ["Scale (standard error)", f"{gpd.scale:.4f} ({gpd.scale_se:.4f})", "7.824 (1.377)"],
    ]
    print_table(["", "Here", "Thesis"], rows)
    return gpd


def move_largest_claims(
    models: list[KernelQuantileRegressor], claims: Claims, curves: Floats
) -> dict[str, Floats]:
    """Return how the curves and the line change when the three largest claims do."""
    X, y = claims.X, claims.loss
    is_largest = y >= np.sort(y)[-3]
    left_out = [Influence(model, X, y).without(is_largest, X) for model in models]
    line = LinearRegression().fit(X[~is_largest], y[~is_largest]).predict(X)
    inflated = np.where(is_largest, 10 * y, y)
    refits = [KernelQuantileRegressor(level, **SETTINGS).fit(X, inflated) for level in LEVELS]
    changes = {
        "Left out": np.array([*left_out, line - curves[-1]]),
        "Ten times as large": predict_all(refits, claims, inflated) - curves,
    }
    sizes = ", ".join(f"{size:.0f}" for size in np.sort(y[is_largest]))
    say(
        f"How far the three largest claims ({sizes}) move each fit at most, in million kroner. A "
        "curve feels that they lie above it, but not how far. The top curves have few other "
        "claims above them, so they feel that most."
    )
    rows = [
        [name, *(f"{np.abs(change[i]).max():.3f}" for change in changes.values())]
        for i, name in enumerate(_NAMES)
    ]
    print_table(["", *changes], rows)
    return changes


def plot_overview(path: Path, claims: Claims, curves: Floats) -> None:
    """Draw all claims on a log axis, with a curve that only a Pareto tail can reach."""
    tail = ParetoTailRegressor(KernelQuantileRegressor(**SETTINGS)).fit(claims.X, claims.loss)
    far = tail.predict_quantiles(claims.X, 0.999)
    with saved_figure(path, 9, 4.6) as figure:
        ax = figure.subplots()
        ax.scatter(claims.year, claims.loss, label="Claims", **DOTS)
        _draw_fits(ax, claims, curves)
        ax.plot(claims.year, far, "-.", color="black", linewidth=1.2, label="99.9%, by Pareto tail")
        ax.set(yscale="log", xlabel=_YEAR, ylabel=f"{_CLAIM}, log scale", xlim=(1980, 1991))
        ax.set_title(f"{len(claims.loss)} Danish fire claims and their quantile curves")
        ax.yaxis.set_major_formatter("{x:g}")
        _add_legend(ax)


def plot_zooms(path: Path, claims: Claims, curves: Floats) -> None:
    tops = {"All claims": 275, "Up to 50 million": 50, "Up to 8 million": 8}
    with saved_figure(path, 10, 9) as figure:
        for ax, (title, top) in zip(figure.subplots(3, sharex=True), tops.items(), strict=True):
            ax.scatter(claims.year, claims.loss, label="Claims", **DOTS)
            _draw_fits(ax, claims, curves)
            ax.set(title=title, ylabel=_CLAIM, ylim=(0, top))
        ax.set_xlabel(_YEAR)
        figure.suptitle("Danish fire claims: quantile curves and least squares at three zooms")
        _add_legend(ax)


def plot_changes(path: Path, claims: Claims, changes: dict[str, Floats]) -> None:
    with saved_figure(path, 12, 4.4) as figure:
        for ax, (title, change) in zip(figure.subplots(1, 2), changes.items(), strict=True):
            _draw_fits(ax, claims, change)
            ax.set(title=title, xlabel=_YEAR, ylabel="Change of the fit (million kroner)")
        largest = np.abs(change[:-1]).max()
        ax.annotate(f"No curve moves by more than {largest:.3f}", (1980, 0.08))
        figure.suptitle("The influence of the three largest claims")
        _add_legend(ax)


def _draw_fits(ax: Axes, claims: Claims, curves: Floats) -> None:
    ax.plot(claims.year, curves[-1], "--", color=VERMILION, linewidth=2, label=_NAMES[-1], zorder=3)
    # The levels have an order, so their colours run from dark to light.
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(LEVELS)))
    for curve, colour, name in zip(curves[:-1], colours, _NAMES[:-1], strict=True):
        ax.plot(claims.year, curve, color=colour, linewidth=2, label=name)


def _add_legend(ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    ax.figure.legend(handles, labels, loc="outside right center", reverse=True, markerscale=2)
