"""The default search's test pinball loss on real tables, as a ratio to the best peer's.

    python benchmarks/accuracy.py [claims] [tables] [further] [TABLE ...] [--noise]

"claims" are the quantile tasks of ../shared/claims.py, whose peers are a tuned LightGBM and
CatBoost. "tables" are eight of R's, whose peers are a tuned LightGBM, a quantile forest, a GAM and
a linear fit. Their losses on the same splits are read from ../shared/data. Without that folder, and
on the "further" tables, the peer is LightGBM, tuned here for each level. With --noise, five columns
of noise are added, and the ratio is to the search without them.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from datasets import CLAIMS, FURTHER, LEVELS, SHARED, TABLES, pinball, split_table

from tailsvm import DataWarning, KernelQuantileRegressor, SVMSearchCV

GROUPS = {"claims": CLAIMS, "tables": TABLES, "further": FURTHER}


def with_noise(X):
    """Three numbers, one with gaps, and two text columns, one with 2,000 values."""
    rng, n = np.random.default_rng(1), len(X)
    return X.assign(
        normal=rng.normal(size=n),
        skewed=rng.lognormal(size=n),
        gappy=np.where(rng.random(n) < 0.2, np.nan, rng.uniform(size=n)),
        few=rng.choice(list("abcdef"), n),
        many=[f"t{code}" for code in rng.integers(2000, size=n)],
    )


def tuned_svm(X, y, X_new):
    return SVMSearchCV(KernelQuantileRegressor(LEVELS.tolist())).fit(X, y).predict(X_new)


def tuned_lightgbm(X, y, X_new):
    """The leaves, their least size and the number of trees, by three folds for each level."""
    import lightgbm

    both = pd.get_dummies(pd.concat([X, X_new])).to_numpy(float)
    known, curves = both[: len(y)], []
    for level in LEVELS:
        tried = []
        for leaves, least in product((4, 24), (5, 30)):
            params = {"objective": "quantile", "alpha": level, "learning_rate": 0.05}
            params |= {"num_leaves": leaves, "min_data_in_leaf": least, "verbose": -1}
            params |= {"num_threads": 1}  # More threads are slower on tables this small.
            stop = lightgbm.early_stopping(30, verbose=False)
            data = lightgbm.Dataset(known, y)
            history = lightgbm.cv(params, data, 1000, nfold=3, stratified=False, callbacks=[stop])
            losses = history["valid quantile-mean"]
            tried.append((losses[-1], len(losses), params))
        _, trees, params = min(tried, key=lambda each: each[0])
        booster = lightgbm.train(params, lightgbm.Dataset(known, y), trees)
        curves.append(booster.predict(both[len(y) :]))
    return np.sort(np.column_stack(curves), axis=1)


def measure(method, X, y, parts):
    """The loss and the coverage by level, as means over the splits."""
    found = []
    for train, test in parts:
        curves = method(X.iloc[train], y[train], X.iloc[test])
        found.append((pinball(y[test], curves), np.mean(y[test, None] <= curves, axis=0)))
    return np.mean(found, axis=0)


def peer_losses(name, X, y, parts):
    if name in CLAIMS:
        losses = pd.read_csv(SHARED / "data" / "peer_claims.csv").groupby(["task", "measure"])
        return "best", losses["loss"].min()[name][LEVELS.astype(str)].to_numpy()
    if name in TABLES and SHARED.exists():
        losses = pd.read_csv(SHARED / "data" / "peer_accuracy.csv").groupby(["table", "quantile"])
        return "best", losses["pinball"].min()[name][LEVELS].to_numpy()
    return "LightGBM", measure(tuned_lightgbm, X, y, parts)[0]


def compare(name, has_noise):
    """Print a table's row, and return its ratios."""
    X, y, parts = split_table(name)
    losses, coverage = measure(tuned_svm, with_noise(X) if has_noise else X, y, parts)
    if has_noise:
        peer, theirs = "no noise", measure(tuned_svm, X, y, parts)[0]
    else:
        peer, theirs = peer_losses(name, X, y, parts)
    cells = (" ".join(f"{value:5.3f}" for value in each) for each in (losses / theirs, coverage))
    print(f"{name:13} {len(parts[0][0]):6} {peer:8}", *cells, sep="  ", flush=True)
    return losses / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    known = ", ".join([*GROUPS, *CLAIMS, *TABLES, *FURTHER])
    parser.add_argument("names", nargs="*", metavar="NAME", help=known)
    parser.add_argument("--noise", action="store_true", help="measure what noise columns cost")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)  # Test rows bring new categories.
    names = options.names or ["claims"] * SHARED.exists() + ["tables"]
    levels = " ".join(f"{level:5}" for level in LEVELS)
    print(f"{'':29}  {'loss / peer':23}  share at or below")
    print(f"{'table':13} {'rows':>6} {'peer':8}  {levels}  {levels}")
    for group in [GROUPS[name] for name in names if name in GROUPS] + [
        [name for name in names if name not in GROUPS]
    ]:
        logs = np.log([compare(name, options.noise) for name in group])
        if len(logs):
            mean, median, worst = np.exp([logs.mean(), np.median(logs.mean(axis=1)), logs.max()])
            print(f"Geometric mean {mean:.3f}; median table {median:.3f}; worst cell {worst:.3f}")


if __name__ == "__main__":
    main()
