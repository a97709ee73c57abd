"""A 17 × 12 × 17 grid on the Cauchy example, judged on the training rows and on held-out rows.

The thesis keeps the knot with the least training risk, which rewards a curve that follows the
noise. Every knot is scored by one loss, the shifted absolute error, since risks at different
values of epsilon do not compare.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.colors import LogNorm

from tailsvm import RobustSVR
from tailsvm._demos.cauchy import N_ROWS
from tailsvm._demos.output import VERMILION, print_table, saved_figure, say
from tailsvm._demos.simulation import Floats, draw, errors
from tailsvm.metrics import shifted_risk

# Powers of two. The penalty falls, so that each fit starts from a smoother one.
GAMMAS = range(-16, 1)
EPSILONS = range(-8, 4)
PENALTIES = range(7, -10, -1)

_N_TRAINING = 3 * N_ROWS // 4
_MEASURES = ("Training risk", "Held-out risk", "Mean error")


def run(folder: Path) -> None:
    print()
    say(
        f"{len(PENALTIES)} x {len(EPSILONS)} x {len(GAMMAS)} values of (lam * n, epsilon, gamma), "
        f"fitted to n = {_N_TRAINING} rows, with {N_ROWS - _N_TRAINING} held out."
    )
    scores = score_grid(*draw(N_ROWS))
    choices = {
        f"Least {name.lower()}": np.unravel_index(scores[..., i].argmin(), scores.shape[:3])
        for i, name in enumerate(_MEASURES[:2])
    }
    rows = [
        [name, f"2^{PENALTIES[p]}", f"2^{EPSILONS[e]}", f"2^{GAMMAS[g]}"]
        + [f"{score:.3f}" for score in scores[g, e, p]]
        for name, (g, e, p) in choices.items()
    ]
    rows.append(["The thesis, on its own sample", "2^-9", "2^-8", "2^-4", "", "", ""])
    print_table(["Choice", "lam * n", "epsilon", "gamma", *_MEASURES], rows)
    plot_grid(folder / "cauchy_grid.png", scores, choices)


def score_grid(X: Floats, y: Floats) -> Floats:
    """Return the three measures, by gamma, epsilon and penalty."""
    tasks = (delayed(score_path)(X, y, *powers) for powers in product(GAMMAS, EPSILONS))
    paths, total = [], len(GAMMAS) * len(EPSILONS) * len(PENALTIES)
    for path in Parallel(n_jobs=-1, return_as="generator")(tasks):
        paths.append(path)
        if len(paths) % len(EPSILONS) == 0:
            print(f"Fitted {len(paths) * len(PENALTIES)} of {total}", file=sys.stderr, flush=True)
    return np.reshape(paths, (len(GAMMAS), len(EPSILONS), len(PENALTIES), len(_MEASURES)))


def score_path(X: Floats, y: Floats, gamma_power: int, epsilon_power: int) -> list[list[float]]:
    model = RobustSVR(
        epsilon=2.0**epsilon_power,
        gamma=2.0**gamma_power,
        standardize=False,
        warm_start=True,
        n_jobs=1,
    )
    training, held_out = slice(_N_TRAINING), slice(_N_TRAINING, None)
    scores = []
    for power in PENALTIES:
        model.set_params(lam=2.0**power / _N_TRAINING).fit(X[training], y[training])
        fitted = model.predict(X)
        risks = [shifted_risk(y[rows], fitted[rows]) for rows in (training, held_out)]
        scores.append([*risks, float(np.abs(errors(model)).mean())])
    return scores


def plot_grid(path: Path, scores: Floats, choices: dict[str, tuple[np.intp, ...]]) -> None:
    """Map the error over gamma and the penalty, at each choice's epsilon."""
    error = scores[..., -1]
    norm = LogNorm(error.min(), error.max())
    with saved_figure(path, 11, 5) as figure:
        axes = figure.subplots(1, 2, sharey=True)
        for ax, (name, (g, e, p)) in zip(axes, choices.items(), strict=True):
            mesh = ax.pcolormesh(GAMMAS, PENALTIES, error[:, e].T, norm=norm, cmap="cividis_r")
            ax.plot(
                GAMMAS[g], PENALTIES[p], "*", color=VERMILION, mec="black", ms=16, label="Choice"
            )
            ax.set(xlabel="log₂ gamma", xticks=GAMMAS[::2], yticks=PENALTIES[::2])
            ax.set_title(f"{name}: ε = $2^{{{EPSILONS[e]}}}$, error {error[g, e, p]:.2f}")
        axes[0].set_ylabel("log₂ λn")
        axes[0].legend(frameon=True)
        figure.colorbar(mesh, ax=axes, label="Mean distance from the true curve", format="%g")
        figure.suptitle("Choosing on the training rows, and on held-out rows")
