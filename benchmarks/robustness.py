"""The cost of ranking rows and of a band, in fits; and the coverage of the bands.

    python benchmarks/robustness.py scale [--cases factor full large] [--losses quantile huber]
    python benchmarks/robustness.py coverage [--samples 300] [--rows 1000]

Each time is the best of two, and includes building the `Influence`. Memory is the peak of traced
allocations, in a third run.
"""

import argparse
import math
import tracemalloc

import datasets
import measure
import numpy as np
from sklearn.base import clone

from tailsvm import Influence, KernelQuantileRegressor, RobustSVR

# One feature gives a kernel matrix of low rank; nine do not.
CASES = {
    "factor": lambda: draw(20_000, 1, np.random.default_rng(0)),
    "large": lambda: draw(200_000, 1, np.random.default_rng(0)),
    "full": lambda: draw(20_000, 9, np.random.default_rng(0)),
    "diamonds": lambda: datasets.diamonds(20_000),
}
LOSSES = {
    "quantile": KernelQuantileRegressor(0.8),
    "tube": RobustSVR(),
    "huber": RobustSVR("huber"),
    "logistic": RobustSVR("logistic"),
}
FIXED = {"width": 0.8, "lam": 1e-3, "standardize": False}
COVERED = {
    "level 0.5": KernelQuantileRegressor(0.5, **FIXED),
    "level 0.8": KernelQuantileRegressor(0.8, **FIXED),
    "Huber": RobustSVR("huber", 0.5, **FIXED),
}


def draw(n_rows, n_features, rng):
    """A wave, with Cauchy noise whose scale grows sixfold from left to right."""
    X = rng.uniform(-2, 2, (n_rows, n_features))
    signal = np.sin(2 * X[:, 0]) + 0.3 * X[:, -1]
    return X, signal + (0.35 + 0.125 * X[:, 0]) * rng.standard_cauchy(n_rows)


def seconds(work):
    return measure.best_time(work, math.inf, most=2)


def megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def scale(case, loss):
    X, y = CASES[case]()
    points, model = X[:200], clone(LOSSES[loss])
    fit = seconds(lambda: model.fit(X, y))
    line = f"{case:9}{loss:10}{fit:8.2f}"
    for work in (
        lambda: Influence(model, X, y).rows(),
        lambda: Influence(model, X, y).confidence_band(points),
    ):
        line += f"{seconds(work) / fit:12.1f}{megabytes(work):6.0f}"
    print(line, flush=True)


def coverage(name, n_samples, n_rows):
    """The population's fit is that to a million rows, whose own error is negligible beside it."""
    rng, points = np.random.default_rng(0), np.linspace(-1.9, 1.9, 20)[:, None]
    model = clone(COVERED[name])
    truth = model.fit(*draw(10**6, 1, rng)).predict(points)
    hits = np.zeros(len(points))
    for _ in range(n_samples):
        X, y = draw(n_rows, 1, rng)
        lower, upper = Influence(model.fit(X, y), X, y).confidence_band(points)
        hits += ((lower <= truth) & (truth <= upper)) / n_samples
    print(f"{name:10}{n_rows:7,}{hits.mean():9.1%}{hits.min():9.1%}{hits.max():9.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("task", choices=["scale", "coverage"])
    parser.add_argument("--cases", choices=CASES, nargs="+", default=list(CASES))
    parser.add_argument("--losses", choices=LOSSES, nargs="+", default=list(LOSSES))
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000])
    arguments = parser.parse_args()
    if arguments.task == "scale":
        print(f"{'case':9}{'loss':10}{'fit, s':>8}{'rows, fits':>12}{'MB':>6}", end="")
        print(f"{'band, fits':>12}{'MB':>6}")
        for case in arguments.cases:
            for loss in arguments.losses:
                scale(case, loss)
    else:
        print(f"{'':10}{'rows':>7}{'covered':>9}{'least':>9}{'most':>9}  (of the 20 points)")
        for n_rows in arguments.rows:
            for name in COVERED:
                coverage(name, arguments.samples, n_rows)


if __name__ == "__main__":
    main()
