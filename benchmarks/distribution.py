"""`DistributionRegressor` on real tables, and in simulations whose truth is known.

    python benchmarks/distribution.py accuracy | speed [TABLE ...]
    python benchmarks/distribution.py prediction | threads
    python benchmarks/distribution.py limits | zeros | coverage | suspects | few [--seeds N]

`accuracy` and `speed` read the tables, their splits and the peers from ../shared. Every fit has
default settings and one thread, and `--jobs` fits run at once.
"""

import argparse
import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import integrate, optimize, stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

from tailsvm import DataWarning, DistributionRegressor
from tailsvm.tails import TailWarning, fit_gpd

SHARED = Path(__file__).parents[2] / "shared"
LEVELS = np.array([0.1, 0.5, 0.9, 0.99])
NOISES = {"Burr": stats.burr12(2, 1.4), "lognormal": stats.lognorm(1.0)}
ROW = np.array([[0.3, 0.6, 0.5], [0.85, 0.2, 0.5]])


def fit(X, y, n_jobs=1, **options):
    warnings.simplefilter("ignore", TailWarning)
    warnings.simplefilter("ignore", DataWarning)
    return DistributionRegressor(n_jobs=n_jobs).fit(X, y, **options)


def size(X):
    """The claims' scale, which varies fivefold with two of the three features."""
    return 10_000 * np.exp(X[:, 0] + 0.3 * np.sin(2 * np.pi * X[:, 1]))


def simulate(noise, n_rows, rng):
    X = rng.uniform(size=(n_rows, 3))
    return X, size(X) * NOISES[noise].rvs(n_rows, random_state=rng)


def true_survival(noise, X):
    return lambda value: NOISES[noise].sf(value / size(X)).mean()


def true_layer(noise, X, limit, attachment):
    return integrate.quad(true_survival(noise, X), attachment, attachment + limit)[0]


def true_quantile(noise, X, level):
    return optimize.brentq(lambda value: true_survival(noise, X)(value) - (1 - level), 1, 1e9)


def limits(noise, seed):
    """Relative errors of the layer 100,000 xs 50,000; a tenth of 10,000 claims are censored."""
    rng, found = np.random.default_rng(seed), {}
    for name, deductibles in [("limits", [0]), ("deductibles too", [0, 2500, 5000, 10_000])]:
        X, y = simulate(noise, 15_000, rng)
        low = rng.choice(deductibles, len(y))
        high = rng.choice([30_000, 50_000, 100_000, 500_000], len(y), p=[0.15, 0.5, 0.25, 0.1])
        rows = np.flatnonzero(y > low)[:10_000]
        seen, is_capped = np.minimum(y, high)[rows], (y >= high)[rows]
        found[f"{name}: censored"] = is_capped.mean()
        truth = true_layer(noise, X, 100_000, 50_000)
        flags = {"censored": is_capped, "truncated_at": low[rows]}
        for label, options in [("error", flags), ("if ignored", {})]:
            d = fit(X[rows], seen, **options).predict_distribution(X)
            found[f"{name}: {label}"] = d.pooled().layer(100_000, 50_000)[0] / truth - 1
    return found


def zeros(noise, seed):
    """Of 10,000 rows, 80% are zero, and the chance of a claim runs from 4% to 50%."""
    rng = np.random.default_rng(seed)
    X, y = simulate(noise, 10_000, rng)
    chances = expit(3.1 * X[:, 2] - 3.15)
    y *= rng.random(len(y)) < chances
    d, means = fit(X, y).predict_distribution(X), chances * size(X) * NOISES[noise].mean()
    return {
        "zeros": np.mean(y == 0),
        "mean absolute error of P(0)": np.abs(d.cdf(0) - (1 - chances)).mean(),
        "mean absolute log error of a row's mean": np.abs(np.log(d.mean() / means)).mean(),
        "error of the pooled mean": d.mean().mean() / means.mean() - 1,
        "0.25 quantiles that are 0": np.mean(d.quantile(0.25) == 0),
        "negative draws": np.mean(d.sample(20, rng) < 0),
    }


def coverage(noise, seed):
    """Whether 90% intervals from 2,000 rows hold the truth. The layer is 100,000 xs 50,000."""
    X, y = simulate(noise, 2000, np.random.default_rng(seed))
    model, found = fit(X, y), {}
    rows, pooled = model.predict_distribution(ROW), model.predict_distribution(X).pooled()
    for d, cases in [(rows, {"row 1": ROW[:1], "row 2": ROW[1:]}), (pooled, {"pooled": X})]:
        quantiles, layers = d.quantile_interval(0.99, 0.9), d.layer_interval(100_000, 50_000, 0.9)
        for j, (name, at) in enumerate(cases.items()):
            truth = true_quantile(noise, at, 0.99)
            found[f"{name}: 99% quantile"] = quantiles[0][j] <= truth <= quantiles[1][j]
            truth = true_layer(noise, at, 100_000, 50_000)
            found[f"{name}: layer"] = layers[0][j] <= truth <= layers[1][j]
    return found


def suspects(noise, seed):
    """Ten of 4,000 claims are made 100 times too large."""
    X, y = simulate(noise, 4000, np.random.default_rng(seed))
    wild = np.append(100 * y[:10], y[10:])
    clean, model = fit(X, y), fit(X, wild)
    listed = model.suspects()["row"]
    found = {
        "clean tables with a suspect": len(clean.suspects()["row"]) > 0,
        "wild rows above every true one": np.sum((wild / size(X))[:10] > (y / size(X)).max()),
        "wild rows listed": np.sum(listed < 10),
        "other rows listed": np.sum(listed >= 10),
    }
    for name, each in [
        ("clean", clean),
        ("wild", model),
        ("without suspects", model.without_suspects()),
    ]:
        pooled = each.predict_distribution(X).pooled()
        found[f"99% shortfall, {name}"] = pooled.expected_shortfall(0.99)[0]
    for method in ("likelihood", "robust"):
        before, after = (fit_gpd(each, n_extremes=400, method=method) for each in (y, wild))
        found[f"{method}: shift of the shape"] = after.shape - before.shape
        found[f"{method}: its standard error"] = before.shape_se
    return found


def few(n_seeds):
    """From 150 claims, the layer as wide as its start, which one claim in 350 reaches."""
    print("Price over the truth: the median (10% to 90%); the standard deviation of its logarithm")
    laws = {"Pareto": stats.pareto(1.5), "lognormal": stats.lognorm(1.5), "gamma": stats.gamma(2)}
    for name, law in laws.items():
        start, samples = law.isf(1 / 350), law.rvs((n_seeds, 150), random_state=0)
        prices = {
            "ours": [fit(None, y).predict_distribution().layer(start, start) for y in samples]
        }
        if name == "Pareto":
            powers = 1 - 1 / np.log(samples).mean(axis=1)
            prices["Hill's"] = start**powers * (2**powers - 1) / powers
        for label, found in prices.items():
            ratios = np.ravel(found) / integrate.quad(law.sf, start, 2 * start)[0]
            low, middle, high = np.quantile(ratios, [0.1, 0.5, 0.9])
            spread = np.log(ratios.clip(1e-3)).std()
            print(f"{name}, {label}: {middle:.2f} ({low:.2f} to {high:.2f}); {spread:.2f}")


def score_split(X, y, train, test):
    start = time.process_time()
    model = fit(X.iloc[train], y[train])
    took = time.process_time() - start
    residuals = y[test, None] - model.predict_distribution(X.iloc[test]).quantile(LEVELS)
    losses = np.maximum(LEVELS * residuals, (LEVELS - 1) * residuals).mean(axis=0)
    return [*losses, *(residuals > 0).mean(axis=0)[2:], len(test), took]


def accuracy(names, parallel):
    """Test pinball loss over the best tuned peer's, and the share of rows above two curves."""
    sys.path.append(str(SHARED))
    import claims
    import tables

    tasks = {name: task for name, task in claims.TASKS.items() if task.kind == "quantiles"}
    groups = [
        (tables, tables.TABLES, "peer_accuracy.csv", lambda table: tables.load(*table)),
        (claims, tasks, "peer_claims.csv", lambda task: claims.load(task)[:2]),
    ]
    for module, listed, peers, load in groups:
        peer = pd.read_csv(SHARED / "data" / peers)
        best, found = peer.groupby([*peer.columns[:2]])[peer.columns[3]].min(), {}
        for name in (name for name in listed if name in (names or listed)):
            X, y = load(listed[name])
            splits = parallel(delayed(score_split)(X, y, *s) for s in module.splits(len(y)))
            found[name] = np.mean(splits, axis=0) / [*best[name], 1, 1, 1, 1]
        if not found:
            continue
        above = ["above 0.9", "above 0.99"]
        frame = pd.DataFrame(found, [*LEVELS, *above, "test rows", "CPU seconds"]).T
        logs = np.log(frame[[*LEVELS]])
        print(frame.round(3).to_string())
        print(f"Geometric mean {np.exp(logs.mean(axis=None)):.3f}", end="; ")
        print(
            f"without diamonds {np.exp(logs[logs.index != 'diamonds'].mean(axis=None)):.3f}",
            end="; ",
        )
        print(f"at 0.99 {np.exp(logs[0.99].mean()):.3f}")
        for label, weights in [("table", None), ("row", frame["test rows"])]:
            print(f"Above 0.9 and 0.99, by {label}:", np.average(frame[above], 0, weights).round(4))


def speed(names):
    """CPU seconds on a table's first split, beside tuned LightGBM at four levels."""
    sys.path.append(str(SHARED))
    import claim_peers
    import claims
    import lightgbm  # noqa: F401  (Its import is not to be timed.)
    import tables

    fit(*simulate("Burr", 600, np.random.default_rng(0)))
    tasks = {name: task for name, task in claims.TASKS.items() if task.kind == "quantiles"}
    for name in names or [*tasks, "diamonds", "wages", "ames"]:
        X, y = claims.load(tasks[name])[:2] if name in tasks else tables.load(*tables.TABLES[name])
        train, test = (claims if name in tasks else tables).splits(len(y))[0]
        start = time.process_time()
        fit(X.iloc[train], y[train]).predict_distribution(X.iloc[test]).quantile(LEVELS)
        middle = time.process_time()
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            claim_peers.lightgbm(tasks["marine"], X.iloc[train], y[train], None, X.iloc[test])
        ours, theirs = middle - start, time.process_time() - middle
        print(
            f"{name}: {ours:.1f} s, LightGBM {theirs:.1f} s, ratio {ours / theirs:.2f}", flush=True
        )


def seconds(work):
    start = time.perf_counter()
    found = work()
    return found, time.perf_counter() - start


def prediction(n_rows=100_000):
    """Each figure of the training rows, as a share of the fit's time."""
    rng = np.random.default_rng(0)
    fit(*simulate("Burr", 600, rng)).predict_distribution(ROW).mean_interval()
    X, y = simulate("Burr", n_rows, rng)
    model, whole = seconds(lambda: fit(X, y))
    print(f"The fit: {whole:.1f} s")
    for name, figure in {
        "four quantiles of each row": lambda d: d.quantile(LEVELS),
        "pooled mean_interval": lambda d: d.pooled().mean_interval(),
        "pooled layer_interval": lambda d: d.pooled().layer_interval(100_000, 50_000),
        "pooled quantile_interval": lambda d: d.pooled().quantile_interval(0.99),
        "pooled expected_shortfall_interval": lambda d: d.pooled().expected_shortfall_interval(
            0.99
        ),
    }.items():
        _, took = seconds(lambda figure=figure: figure(model.predict_distribution(X)))
        print(f"{name}: {took:.1f} s, ratio {took / whole:.2f}", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def threads():
    """What a second thread gains on a fit."""
    rng = np.random.default_rng(0)
    fit(*simulate("Burr", 600, rng))
    for n_rows in (5000, 30_000, 200_000):
        X, y = simulate("Burr", n_rows, rng)
        one, two = (seconds(partial(fit, X, y, n_jobs))[1] for n_jobs in (1, 2))
        print(f"{n_rows:,} rows: {one:.1f} s and {two:.1f} s, gain {one / two:.2f}", flush=True)


SIMULATIONS = {
    "limits": (limits, 5),
    "zeros": (zeros, 5),
    "coverage": (coverage, 100),
    "suspects": (suspects, 10),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {
        "accuracy": lambda: accuracy(arguments.names, parallel),
        "speed": lambda: speed(arguments.names),
        "prediction": prediction,
        "threads": threads,
        "few": lambda: few(arguments.seeds or 200),
    }
    parser.add_argument("part", choices=[*parts, *SIMULATIONS])
    parser.add_argument("names", nargs="*", help="tables, or noises; all by default")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    parallel = Parallel(arguments.jobs)
    if arguments.part in parts:
        return parts[arguments.part]()
    study, n_seeds = SIMULATIONS[arguments.part]
    seeds = range(arguments.seeds or n_seeds)
    means = {
        noise: pd.DataFrame(parallel(delayed(study)(noise, seed) for seed in seeds)).mean()
        for noise in arguments.names or NOISES
    }
    print(f"{study.__doc__} Means over {len(seeds)} seeds:")
    return print(pd.DataFrame(means).to_string(float_format="{:,.3f}".format))


if __name__ == "__main__":
    main()
