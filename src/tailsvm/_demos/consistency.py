"""Consistency without moments: the thesis's theorems 2.2.1 and 2.2.2, on the Cauchy example.

As n grows, the median curve's shifted risk falls to the Bayes risk and the curve nears the true
median, although the plain risk is infinite.
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from tailsvm import KernelQuantileRegressor, SVMSearchCV
from tailsvm._demos.output import BLUE, VERMILION, print_table, saved_figure, say
from tailsvm._demos.simulation import Floats, draw, errors, true_curve
from tailsvm.losses import Pinball

# Even steps on a log axis.
SIZES = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
WIDTH = 20  # A tenth of x's range. The theorem needs one width for every size.

_RULES = ('lam="consistent"', "Tuned lam")
_LOSS = Pinball(0.5)
_N_SAMPLES = 5  # One sample's errors are too noisy to show the trend.


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    say(
        "Median curves on the first n rows of one sample with Cauchy noise. Excess is the shifted "
        "risk above the least possible, and d0 the mean of min(1, distance from the true median). "
        "The plain risk is the tuned curve's mean loss on its rows; its expectation is infinite."
    )
    X, y = draw(SIZES[-1])
    measures, rows = [], []
    for n in SIZES:
        models = fit_both(X[:n], y[:n])
        measures.append([[excess_risk(error), d0(error)] for error in map(errors, models)])
        plain = _LOSS.value(y[:n], models[-1].predict(X[:n])).mean()
        rows.append([f"{n:,}", *(f"{m:.5f}" for m in np.ravel(measures[-1], "F")), f"{plain:.2f}"])
    header = [f"{what}, {rule}" for what in ("Excess", "d0") for rule in ("consistent", "tuned")]
    print_table(["n", *header, "Plain risk"], rows)
    plot(folder / "consistency.png", np.array(measures))


def fit_both(X: Floats, y: Floats) -> list[KernelQuantileRegressor]:
    """Fit the theorem's problem, with a fixed kernel and no intercept, by both rules for λ."""
    model = KernelQuantileRegressor(width=WIDTH, fit_intercept=False, standardize=False)
    grid = {"lam": 4.0 ** np.arange(-2, -10, -1) / len(y)}
    search = SVMSearchCV(model, grid, cv=5 if len(y) < 10_000 else "holdout").fit(X, y)
    return [model.set_params(lam="consistent").fit(X, y), search.best_estimator_]


def excess_risk(error: Floats) -> float:
    """Return the shifted risk above the Bayes risk, exactly.

    An error d adds the integral of F − 1/2 from 0 to d, with F the Cauchy distribution function.
    """
    return float(np.mean(error * np.arctan(error) - np.log1p(error**2) / 2) / np.pi)


def d0(error: Floats) -> float:
    return float(np.minimum(np.abs(error), 1).mean())


def plot(path: Path, measures: Floats) -> None:
    titles = {
        "The shifted risk falls to the Bayes risk": "Excess shifted risk",
        "The curve nears the true median": "d₀ = E min(1, |error|)",
    }
    with saved_figure(path, 14, 4.4) as figure:
        *axes, last = figure.subplots(1, 3, sharex=True)
        for ax, (title, label), values in zip(axes, titles.items(), measures.T, strict=True):
            ax.loglog(SIZES, values[0], "o-", color=BLUE, label=_RULES[0])
            ax.loglog(SIZES, values[1], "s--", color=VERMILION, label=_RULES[1])
            ax.set(title=title, ylabel=f"{label}, log scale")
        _draw_running_risks(last)
        for ax in figure.axes:
            ax.set_xlabel("Rows n, log scale")
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:g}")
            ax.yaxis.set_minor_formatter("")
            ax.legend()
        figure.suptitle("Median regression under Cauchy noise, as the sample grows")


def _draw_running_risks(ax: Axes) -> None:
    """Draw the true curve's empirical risk in several samples: no fit is to blame for its jumps."""
    sizes = np.geomspace(SIZES[0], SIZES[-1], 1000).astype(int)
    for seed in range(_N_SAMPLES):
        X, y = draw(SIZES[-1], seed)
        risks = np.cumsum(_LOSS.value(y, true_curve(X)))[sizes - 1] / sizes
        colour, label = ("black", "The fitted sample") if seed == 0 else ("0.65", "Other samples")
        ax.loglog(sizes, risks, color=colour, label=label if seed < 2 else None, zorder=9 - seed)
    ax.set(title="The plain risk never settles", ylabel="Mean loss of the true curve, log scale")
