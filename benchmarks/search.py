"""The search against its targets, each beside its peers in the same run.

    python benchmarks/search.py [cauchy] [contamination] [classes] [times] [growth] [grid]

The exit status is 1 if a target is missed. Run "times", "growth" and "grid" on an idle machine.
"""

import argparse
import time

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


def report(line, is_met):
    print(f"  {line}{'' if is_met else '  MISSED'}", flush=True)
    return is_met


def seconds(model, X, y):
    clock, cpu = time.perf_counter(), time.process_time()
    model.fit(X, y)
    return time.perf_counter() - clock, time.process_time() - cpu


def cauchy():
    """Mean absolute error against the true curve: 1,000 rows, five seeds, at most 0.22."""
    x = np.linspace(-100, 100, 2001)
    for model in (RobustSVR(), KernelQuantileRegressor()):
        fits = (SVMSearchCV(model).fit(*datasets.cauchy(1000, seed)) for seed in range(5))
        errors = [np.abs(fit.predict(x[:, None]) - datasets.cauchy_curve(x)).mean() for fit in fits]
        line = f"{model}: {np.mean(errors):.3f} ({min(errors):.3f} to {max(errors):.3f})"
        yield report(line, np.mean(errors) <= 0.22)


def contamination():
    """Mean absolute test error, clean and with 5% of y times 1,000: a rise under 10%."""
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
            line = f"{table}, {name}: {clean:,.0f} to {dirty:,.0f} ({dirty / clean - 1:+,.1%})"
            yield report(line, name != "tuned median" or dirty < 1.1 * clean)


def classes():
    """Accuracy over three outer folds: within one point of a grid-searched SVC, or better."""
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
        yield report(f"{load.__name__[5:]}: {ours:.2%}, SVC {theirs:.2%}", ours >= theirs - 0.01)


def default_search(n_rows):
    SVMSearchCV(KernelQuantileRegressor(LEVELS)).fit(*datasets.friedman(50, 10))  # Compiles.
    return seconds(SVMSearchCV(KernelQuantileRegressor(LEVELS)), *datasets.friedman(n_rows, 10))


def times():
    """Seconds for four levels and 10 features: at most 5 on 300 rows, and 120 on 8,000."""
    for n_rows, most in ((300, 5), (8000, 120)):
        clock, cpu = default_search(n_rows)
        yield report(f"{n_rows:,} rows: {clock:.1f} s ({cpu:.1f} s of CPU)", clock <= most)


def growth():
    """The same on 80,000 rows: about linear, taken as at most 12 times as long as on 8,000."""
    (before, _), (clock, cpu) = default_search(8000), default_search(80_000)
    line = f"{clock:.0f} s ({cpu:.0f} s of CPU), {clock / before:.1f} times as long"
    yield report(line, clock <= 12 * before)


def grid():
    """The same grid and folds on 5,000 diamonds: at least 20 times as fast as GridSearchCV."""
    X, y = datasets.diamonds(5000)
    values = {"gamma": [0.02, 0.1, 0.5], "C": [0.3, 3, 30, 300]}
    folds = KFold(5, shuffle=True, random_state=0)
    ours = SVMSearchCV(RobustSVR(epsilon=0.1, standardize=False), values, cv=folds)
    theirs = GridSearchCV(SVR(), values, scoring="neg_mean_absolute_error", cv=folds, n_jobs=-1)
    ours.fit(X[:1000], y[:1000])  # Compiles.
    (fast, _), (slow, _) = seconds(ours, X, y), seconds(theirs, X, y)
    print(f"  chosen: {ours.best_params_}; by GridSearchCV: {theirs.best_params_}")
    yield report(f"{fast:.1f} s against {slow:.1f} s: {slow / fast:.1f} times", slow >= 20 * fast)


CHECKS = {check.__name__: check for check in (cauchy, contamination, classes, times, growth, grid)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    results = []
    for name in parser.parse_args().checks or CHECKS:
        print(CHECKS[name].__doc__)
        results += CHECKS[name]()
    return int(not all(results))


if __name__ == "__main__":
    raise SystemExit(main())
