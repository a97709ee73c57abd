"""The error of a 99.9% curve from 5,000 rows: a Pareto tail, a direct kernel fit, and LightGBM.

    python benchmarks/tails.py [--seeds 5]

The response is noise times a smooth scale that varies eightfold over two features. A shift is added
to y before the fit, and taken off again before the logarithms. Every method is tuned on its
training rows. The exit status is 1 if the Pareto tail misses its target.
"""

import argparse
import itertools
import sys
import time

import lightgbm
import numpy as np
from scipy import stats

from tailsvm import KernelQuantileRegressor, ParetoTailRegressor, SVMSearchCV

LEVEL = 0.999
N_ROWS = 5000
TARGET = 0.25
NOISES = {"Fréchet (2)": stats.invweibull(2), "Burr XII (2, 1.2)": stats.burr12(2, 1.2)}
SHIFTS = (0, 20)


def scale(X):
    """From 1 to 8, over the unit square."""
    return 8 ** (0.5 * X[:, 0] + 0.25 * (1 + np.sin(2 * np.pi * X[:, 1])))


def pareto_tail(X, y, X_new):
    return ParetoTailRegressor().fit(X, y).predict_quantiles(X_new, LEVEL)


def direct_kernel(X, y, X_new):
    return SVMSearchCV(KernelQuantileRegressor(LEVEL)).fit(X, y).predict(X_new)


def boosted_trees(X, y, X_new):
    """Choose among four shapes of tree, and the number of rounds, on five folds."""
    trials = []
    for leaves, least in itertools.product((4, 16), (20, 200)):
        params = {"objective": "quantile", "alpha": LEVEL, "learning_rate": 0.05, "verbose": -1}
        params |= {"num_leaves": leaves, "min_data_in_leaf": least, "num_threads": 1}
        stop = lightgbm.early_stopping(30, verbose=False)
        found = lightgbm.cv(
            params, lightgbm.Dataset(X, y), 1000, stratified=False, callbacks=[stop]
        )
        risks = found["valid quantile-mean"]
        trials.append((risks[-1], len(risks), params))
    _, rounds, params = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(params, lightgbm.Dataset(X, y), rounds).predict(X_new)


METHODS = {"Pareto tail": pareto_tail, "Direct kernel": direct_kernel, "LightGBM": boosted_trees}


def measure(method, noise, shift, seed):
    """Return the mean absolute log error on new inputs, and the seconds taken."""
    rng = np.random.default_rng(seed)
    X, X_new = rng.uniform(size=(2, N_ROWS, 2))
    y = scale(X) * noise.rvs(N_ROWS, random_state=rng)
    start = time.perf_counter()
    ratios = (method(X, y + shift, X_new) - shift) / (scale(X_new) * noise.ppf(LEVEL))
    # A curve that dips to zero or below has no logarithm; it counts as a hundredfold too low.
    errors = np.abs(np.log(np.where(ratios > 0, ratios, 0.01)))
    return errors.mean(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    print(f"Mean absolute log error at level {LEVEL}; the Pareto tail's target is {TARGET}.")
    print(f"{'Noise':<18} {'Shift':>5}  {'Method':<14} {'Mean':>6} {'Worst':>6} {'Seconds':>8}")
    is_missed = False
    for (name, noise), shift, label in itertools.product(NOISES.items(), SHIFTS, METHODS):
        errors, seconds = np.transpose([measure(METHODS[label], noise, shift, s) for s in seeds])
        figures = f"{errors.mean():6.3f} {errors.max():6.3f} {seconds.mean():8.1f}"
        print(f"{name:<18} {shift:>5}  {label:<14} {figures}", flush=True)
        is_missed |= METHODS[label] is pareto_tail and errors.mean() > TARGET
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
