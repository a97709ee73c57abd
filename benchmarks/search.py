"""The search beside its peers in the same run.

    python benchmarks/search.py [CHECK ...] [--tables NAME ...] [--rows N] [--release SRC]

"cauchy", "contamination" and "classes" measure errors. The other checks measure times, so run them
on an idle machine. "boosting" needs ../shared.
"""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
import warnings

import datasets
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV

LEVELS = [0.1, 0.5, 0.9, 0.99]


def seconds(work, *arguments):
    """By the clock and of CPU, and the result."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments)
    return time.perf_counter() - clock, time.process_time() - cpu, result


def default_search(levels=LEVELS, n_jobs=None):
    return SVMSearchCV(KernelQuantileRegressor(levels), n_jobs=n_jobs)


def cauchy(options):
    """Mean absolute error against the true curve: 1,000 rows, five seeds."""
    x = np.linspace(-100, 100, 2001)
    for model in (RobustSVR(), KernelQuantileRegressor()):
        fits = (SVMSearchCV(model).fit(*datasets.cauchy(1000, seed)) for seed in range(5))
        errors = [np.abs(fit.predict(x[:, None]) - datasets.cauchy_curve(x)).mean() for fit in fits]
        yield f"{model}: {np.mean(errors):.3f} ({min(errors):.3f} to {max(errors):.3f})"


def contamination(options):
    """Mean absolute test error, clean and with 5% of y times 1,000."""
    ridge = {"alpha": np.logspace(-3, 2, 6), "gamma": [0.003, 0.02, 0.1]}
    models = {
        "tuned median": SVMSearchCV(KernelQuantileRegressor()),
        "tuned KernelRidge": GridSearchCV(KernelRidge(kernel="rbf"), ridge, cv=3),
        "HistGradientBoostingRegressor": HistGradientBoostingRegressor(random_state=0),
    }
    for table in ("ames", "diamonds"):
        frame, y = datasets.real_table(*datasets.TABLES[table])
        rows = np.random.RandomState(0).permutation(len(y))[:2900]
        X, y = datasets.sample_of(frame, y, len(rows))[0], y[rows]
        wrong = np.where(np.arange(1500) % 20 == 0, 1000, 1)
        for name, model in models.items():
            clean, dirty = (
                np.abs(model.fit(X[:1500], given).predict(X[1500:]) - y[1500:]).mean()
                for given in (y[:1500], y[:1500] * wrong)
            )
            yield f"{table}, {name}: {clean:,.0f} to {dirty:,.0f} ({dirty / clean - 1:+,.1%})"


def classes(options):
    """Accuracy over three outer folds, beside a grid-searched SVC."""
    grid = {
        "standardscaler": [StandardScaler(), "passthrough"],
        "svc__C": np.logspace(-1, 3, 5),
        "svc__gamma": ["scale", 1e-4, 1e-3, 1e-2, 1e-1],
    }
    peer = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=5, n_jobs=-1)
    for load in (load_wine, load_breast_cancer, load_digits):
        X, y = load(return_X_y=True)
        folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
        ours, theirs = (
            np.mean([model.fit(X[a], y[a]).score(X[b], y[b]) for a, b in folds])
            for model in (SVMSearchCV(RobustSVC()), peer)
        )
        yield f"{load.__name__[5:]}: {ours:.2%}, SVC {theirs:.2%}"


def boosting(options):
    """CPU time on one thread, for four levels, beside LightGBM as ../shared tunes it."""
    peers, claims = datasets.from_shared("claim_peers"), datasets.from_shared("claims")
    for name in options.tables:
        X, y, ((train, test), *_) = datasets.split_table(name)
        known, new = (X.iloc[train], y[train]), X.iloc[test]
        _, fast, search = seconds(default_search(n_jobs=1).fit, *known)
        _, slow, curves = seconds(peers.lightgbm, claims.TASKS["marine"], *known, None, new)
        losses = datasets.pinball(y[test], search.predict(new)) / datasets.pinball(y[test], curves)
        yield (
            f"{name}: {fast:.1f} s against {slow:.1f} s, a ratio of {fast / slow:.2f}; "
            f"loss ratio {np.exp(np.log(losses).mean()):.3f}"
        )


def small(options):
    """Four levels of 300 rows and 10 features: the mean of five tables."""
    times = [seconds(default_search().fit, *datasets.friedman(n, 10))[:2] for n in range(298, 303)]
    yield "{:.2f} s, {:.2f} s of CPU".format(*np.mean(times, axis=0))
    if options.release:
        command, paths = [sys.executable, __file__, "small"], {"PYTHONPATH": options.release}
        run = subprocess.run(command, env=os.environ | paths, capture_output=True, check=True)
        yield f"{options.release}: {run.stdout.decode().splitlines()[-1].strip()}"


def threads(options):
    """What a second thread gains on the clock."""
    for name in options.tables:
        X, y, ((train, _), *_) = datasets.split_table(name)
        one, two = (seconds(default_search(n_jobs=n).fit, X.iloc[train], y[train]) for n in (1, 2))
        assert one[2].best_params_ == two[2].best_params_
        yield f"{name}: {one[0]:.1f} s to {two[0]:.1f} s, a gain of {one[0] / two[0]:.2f}"


def stopped_early(X, y, levels):
    """LightGBM for each level, on the logarithm of y, stopped by a held-out fifth of the rows."""
    import lightgbm

    cut, boosters = 4 * len(y) // 5, []
    known = lightgbm.Dataset(X[:cut], np.log(y[:cut]))
    held = [known.create_valid(X[cut:], np.log(y[cut:]))]
    for level in levels:
        params = {"objective": "quantile", "alpha": level, "verbose": -1}
        stop = [lightgbm.early_stopping(40, verbose=False)]
        boosters.append(lightgbm.train(params, known, 1500, held, callbacks=stop))
    return lambda new: np.exp(np.column_stack([each.predict(new) for each in boosters]))


def large(options):
    """Three levels of 30 numbers and 10 categories, with gaps: to fit, and to predict as many."""
    levels, (X, y) = np.array(LEVELS[:3]), datasets.wide_claims(options.rows)
    tenth = seconds(default_search(LEVELS[:3]).fit, X[: len(y) // 10], y[: len(y) // 10])[0]
    ours, _, search = seconds(default_search(LEVELS[:3]).fit, X, y)
    yield f"{len(y):,} rows: {ours:.0f} s, {ours / tenth:.1f} times as long as a tenth of them"
    theirs, _, boosted = seconds(stopped_early, X, y, levels)
    yield f"LightGBM: {theirs:.0f} s, a ratio of {ours / theirs:.2f}"
    X, y = datasets.wide_claims(options.rows, seed=1)
    for name, predict in (("the search", search.predict), ("LightGBM", boosted)):
        clock, _, curves = seconds(predict, X)
        losses = datasets.pinball(y, curves, levels)
        yield f"{name} predicts in {clock:.1f} s, with losses of {losses.round(1)}"


def memory(options):
    """The most that the same search and refit allocate at once, beyond the table itself."""
    X, y = datasets.wide_claims(options.rows)
    tracemalloc.start()
    default_search(LEVELS[:3]).fit(X, y)
    yield f"{len(y):,} rows: {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB"
    tracemalloc.stop()


def grid(options):
    """The same grid and folds on 5,000 diamonds, beside GridSearchCV."""
    X, y = datasets.diamonds(5000)
    values = {"gamma": [0.02, 0.1, 0.5], "C": [0.3, 3, 30, 300]}
    folds = KFold(5, shuffle=True, random_state=0)
    ours = SVMSearchCV(RobustSVR(epsilon=0.1, standardize=False), values, cv=folds)
    theirs = GridSearchCV(SVR(), values, scoring="neg_mean_absolute_error", cv=folds, n_jobs=-1)
    ours.fit(X[:1000], y[:1000])  # Compiles.
    fast, slow = (seconds(each.fit, X, y)[0] for each in (ours, theirs))
    yield f"chosen: {ours.best_params_}; by GridSearchCV: {theirs.best_params_}"
    yield f"{fast:.1f} s against {slow:.1f} s: {slow / fast:.1f} times"


ERRORS, TIMES = (cauchy, contamination, classes), (boosting, small, threads, large, memory, grid)
CHECKS = {check.__name__: check for check in ERRORS + TIMES}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    tables = [*datasets.CLAIMS[:3], "diamonds", "wages", "ames"]
    parser.add_argument("--tables", nargs="+", default=tables, help="flights may be added")
    parser.add_argument("--rows", type=int, default=1_000_000, help='of "large" and "memory"')
    parser.add_argument("--release", metavar="SRC", help='another version\'s source, for "small"')
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Column")  # Test rows bring new categories.
    default_search().fit(*datasets.friedman(100, 10))  # Loads the compiled loops.
    for name in options.checks or CHECKS:
        print(CHECKS[name].__doc__)
        for line in CHECKS[name](options):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
