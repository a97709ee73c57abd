"""Regression under Cauchy noise, which has no mean: figure 3.3 of the thesis, and some rivals."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

from tailsvm import RobustSVR, SVMSearchCV
from tailsvm._demos.output import BLUE, DOTS, VERMILION, print_table, saved_figure, say
from tailsvm._demos.simulation import GRID, Floats, draw, errors, true_curve

N_ROWS = 1000  # As in the thesis.

_THESIS = "Robust SVM, the thesis's settings"


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    X, y = draw(N_ROWS)
    say(
        f"{N_ROWS} rows of y = 50 sin(x/20) cos(x/10) + x + Cauchy noise, from {y.min():.0f} to "
        f"{y.max():.0f}. Errors are distances from the true curve; the thesis gives none. Tuning "
        "is by absolute error on five folds."
    )
    with threadpool_limits(1):  # The rivals' small matrices lose time to BLAS's threads.
        models = {name: model.fit(X, y) for name, model in candidates().items()}
    sizes = {name: np.abs(errors(model)) for name, model in models.items()}
    rows = [[name, f"{size.mean():.3f}", f"{size.max():.2f}"] for name, size in sizes.items()]
    print_table(["Method", "Mean error", "Largest error"], rows)
    plot_views(folder / "cauchy.png", X, y, models[_THESIS])
    plot_methods(folder / "cauchy_methods.png", X, y, models)


def candidates() -> dict[str, Any]:
    def tuned(model: Any, **grid: Any) -> GridSearchCV:
        return GridSearchCV(model, grid, scoring="neg_mean_absolute_error")

    return {
        _THESIS: RobustSVR(epsilon=2**-8, lam=2**-9 / N_ROWS, gamma=2**-4, standardize=False),
        "Robust SVM, tuned": SVMSearchCV(RobustSVR()),
        "Squared-loss SVM (KernelRidge), tuned": tuned(
            KernelRidge(kernel="rbf"),
            alpha=10.0 ** np.arange(-5, 2),
            gamma=2.0 ** np.arange(-13, -4, 2),
        ),
        "Nearest neighbours, tuned": tuned(KNeighborsRegressor(), n_neighbors=2 ** np.arange(8)),
        "Least-squares line": LinearRegression(),
    }


def plot_views(path: Path, X: Floats, y: Floats, model: RobustSVR) -> None:
    with saved_figure(path, 9, 7.5) as figure:
        full, zoomed = figure.subplots(2, sharex=True)
        for ax in (full, zoomed):
            ax.scatter(X, y, label="Data", **DOTS)
            ax.plot(GRID, model.predict(GRID), color=BLUE, linewidth=2.5, label=_THESIS)
            ax.plot(GRID, true_curve(GRID), "--", color=VERMILION, label="True curve")
        full.set(title="All rows", ylabel="y")
        zoomed.set(title="Zoomed in", xlabel="x", ylabel="y", ylim=(-175, 175))
        zoomed.legend(loc="lower right", markerscale=2, frameon=True)
        figure.suptitle("A robust SVM under Cauchy noise")


def plot_methods(path: Path, X: Floats, y: Floats, models: dict[str, Any]) -> None:
    with saved_figure(path, 9, 10) as figure:
        axes = figure.subplots(len(models), sharex=True)
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            error = errors(model)
            reach = max(8, 1.1 * np.abs(error).max())
            ax.scatter(X, y - true_curve(X), label="Noise", **DOTS)
            ax.plot(GRID, error, color=BLUE, label="Fit less the true curve")
            ax.set(ylabel="Error in y", ylim=(-reach, reach))
            ax.set_title(f"{name}: mean error {np.abs(error).mean():.2f}")
        ax.set_xlabel("x")
        figure.suptitle("Errors under Cauchy noise (the vertical scales differ)")
        figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
