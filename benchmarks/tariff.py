"""Tariffs and scorecards without settings: accuracy and time, coverage, and a million policies.

    python benchmarks/tariff.py accuracy [TASK ...]
    python benchmarks/tariff.py events [TASK ...]
    python benchmarks/tariff.py threads [TASK ...]
    python benchmarks/tariff.py coverage [--repeats N] [SCENARIO ...]
    python benchmarks/tariff.py size [--power P] [ROWS ...]

The first three need the tables, splits and tuned peers' losses of ../shared. A gain is the fall in
test loss from that of a constant. Times are CPU seconds on one thread, to fit and predict, and
LightGBM is tuned in the same run.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import megabytes
from sklearn.metrics import mean_poisson_deviance
from threadpoolctl import threadpool_limits

from tailsvm import DataWarning, KernelLogisticRegression, KernelTweedieRegressor

SHARED = Path(__file__).resolve().parents[2] / "shared"
RANDOM_SPLITS = "belgian_counts", "belgian_costs", "mines"
sys.path.append(str(SHARED))


def timed(function, *args, clock=time.process_time):
    began = clock()
    return function(*args), clock() - began


def tariff(task, X, y, exposure, at, n_jobs=1):
    model = KernelTweedieRegressor(1 if task.kind == "counts" else 1.5, n_jobs=n_jobs)
    return model.fit(X, y, exposure=exposure).predict(at)


def warm_up(task):
    """Load the compiled loops, and return the task's table."""
    import claims

    X, y, exposure = claims.load(task)
    some = slice(None, None, 1 + len(y) // 150_000)
    tariff(task, X[some], y[some], exposure[some], X[:9])
    return X, y, exposure


def compare(name, peers, ours, theirs):
    """Print a task's line from two pairs of a loss and a time. Return the share and the ratio."""
    listed = pd.read_csv(SHARED / "data" / peers).query("task == @name").set_index("peer").loss
    share = (listed["constant"] - ours[0]) / (listed["constant"] - listed.min())
    print(
        f"{name}: loss {ours[0]:.6g}, {share:.3f} of the best peer's gain; {ours[1]:.2f} s, "
        f"{ours[1] / theirs[1]:.2f} of LightGBM's {theirs[1]:.1f} s",
        flush=True,
    )
    return share, ours[1] / theirs[1]


def summarise(found):
    shares, ratios = np.transpose(found)
    print(
        f"Mean share {shares.mean():.3f}; time, geometric mean {np.exp(np.log(ratios).mean()):.2f}"
    )


def on_random_splits(task, rates):
    import claims

    (X, y, exposure), found = claims.load(task), []
    for train, test in claims.splits(len(y)):
        given = task, X.iloc[train], y[train], exposure[train], X.iloc[test]
        rate, seconds = timed(rates, *given)
        loss = claims.scores(task, y[test], rate * exposure[test], exposure[test])["deviance"]
        found.append((loss, seconds))
    return np.mean(found, axis=0)


@threadpool_limits.wrap(1)
def accuracy(options):
    import claim_peers
    import claims
    import forward

    models, found = (tariff, claim_peers.lightgbm), []
    for name in options.names or [*forward.TASKS, *RANDOM_SPLITS]:
        if name in RANDOM_SPLITS:
            warm_up(task := claims.TASKS[name])
            compare(name, "peer_claims.csv", *(on_random_splits(task, each) for each in models))
            continue
        task = forward.TASKS[name]
        X, y, exposure = warm_up(task.task)
        found.append(compare(name, "peer_forward.csv", *(forward.measure(task, m) for m in models)))
        if name == "french_counts":
            test = next(forward.test_rows(task))
            rate = tariff(task.task, X[~test], y[~test], exposure[~test], X[test])
            score = 100 * mean_poisson_deviance(y[test], rate * exposure[test])
            print(f"    100 times the mean deviance of a policy: {score:.3f}")
    if found:
        summarise(found)


@threadpool_limits.wrap(1)
def events(options):
    import events

    def scorecard(X, y, at):
        return KernelLogisticRegression(n_jobs=1).fit(X, y).predict_proba(at)[:, 1]

    events.measure(events.TASKS["credit"], scorecard)  # Loads the compiled loops.
    found = []
    for name in options.names or events.TASKS:
        runs = (events.measure(events.TASKS[name], each) for each in (scorecard, events.lightgbm))
        found.append(compare(name, "peer_events.csv", *runs))
    summarise(found)


def threads(options):
    """The best of two runs on one thread and on two, by the wall clock."""
    import forward

    for name in options.names or ("french_counts", "french_costs", "mines_next_year"):
        task = forward.TASKS[name].task
        given, seconds = (task, *(table := warm_up(task)), table[0][:1]), {1: [], 2: []}
        for n_jobs in (1, 2, 1, 2):
            seconds[n_jobs].append(timed(tariff, *given, n_jobs, clock=time.perf_counter)[1])
        one, two = min(seconds[1]), min(seconds[2])
        print(
            f"{name}: {one:.2f} s on one thread, {one / two:.2f} times as fast on two", flush=True
        )


# Rows, power, cap, the claims' law, and the size of an interaction.
SCENARIOS = {
    "counts": (20_000, 1, None, None, 0.0),
    "few_counts": (3000, 1, None, None, 0.0),
    "interaction": (20_000, 1, None, None, 0.4),
    "sizes": (3000, 2, None, "gamma", 0.0),
    "costs": (20_000, 1.5, None, "gamma", 0.0),
    "heavy_costs": (20_000, 1.5, None, "lognormal", 0.0),
    "capped_costs": (20_000, 1.5, "auto", "lognormal", 0.0),
}
SIZES = np.array([0.15, 0.0, -0.15, 0.0])  # The regions' part of the effect that lies in the sizes.


def simulated(n_rows, rng, postcodes, interaction):
    """Policies, each column's true log relativity, and the true log rate."""
    age, power = rng.integers(18, 80, n_rows), rng.lognormal(4.4, 0.3, n_rows)
    region = rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])
    postcode = rng.choice(len(postcodes), n_rows, p=rng.dirichlet(np.ones(len(postcodes))))
    X = pd.DataFrame({"age": age, "power": power, "region": region.astype(str)})
    X = X.assign(postcode=postcode.astype(str), noise=rng.normal(size=n_rows))
    effects = {
        "age": lambda x: 0.8 * np.exp((18 - x) / 10) + 0.15 * np.cos(x / 10),
        "power": lambda x: 0.5 * np.log(x),
        "region": lambda x: np.array([0.3, 0.0, -0.3, 0.1])[x.astype(int)],
        "postcode": lambda x: postcodes[x.astype(int)],
        "noise": np.zeros_like,
    }
    t = sum(effect(X[name].to_numpy()) for name, effect in effects.items()) - 4.2
    return X, effects, t + interaction * (48.5 - age) / 30 * (np.log(power) - 4.4) / 0.3


def responses(X, t, exposure, power, law, rng):
    """y, whose mean is exposure · exp(t)."""
    sizes = np.exp(SIZES[X.region.astype(int)]) if law else 1.0
    if power == 2:
        return exposure * np.exp(t) * rng.gamma(2, 0.5, len(t))
    counts = rng.poisson(exposure * np.exp(t) / sizes)
    if law is None:
        return counts
    n = counts.sum()
    claims = rng.gamma(2, 0.5, n) if law == "gamma" else rng.lognormal(-(1.3**2) / 2, 1.3, n)
    return sizes * np.bincount(np.repeat(np.arange(len(t)), counts), claims, len(t))


def covered(scenario, seed):
    """The share of the exposure whose true relativity, by column, or true mean is covered."""
    n_rows, power, cap, law, interaction = SCENARIOS[scenario]
    rng = np.random.default_rng(seed)
    X, effects, t = simulated(n_rows + 1000, rng, rng.normal(0, 0.2, 200), interaction)
    X, t, new, new_t = X[:n_rows], t[:n_rows], X[n_rows:], t[n_rows:]
    exposure = np.ones(n_rows) if power == 2 else rng.uniform(0.1, 1, n_rows)
    model = KernelTweedieRegressor(power, cap=cap, n_jobs=1)
    model.fit(X, responses(X, t, exposure, power, law, rng), exposure=exposure)
    shares = {}
    for name, effect in effects.items():
        table = model.relativities(name)
        truth = np.exp(
            effect(table["value"]) - np.average(effect(X[name].to_numpy()), weights=exposure)
        )
        is_in = (table["lower"] <= truth) & (truth <= table["upper"])
        shares[name] = np.average(is_in, weights=table["exposure"])
    lower, upper = np.log(model.predict_interval(new))
    real = np.mean([shares[name] for name in effects if name != "noise"])
    return shares | {"all but noise": real, "means": np.mean((lower <= new_t) & (new_t <= upper))}


def coverage(options):
    for name in options.names or SCENARIOS:
        found = pd.DataFrame([covered(name, seed) for seed in range(options.repeats)])
        shares = (f"{key} {each.mean():.1%} ± {each.sem():.1%}" for key, each in found.items())
        print(f"{name}: {', '.join(shares)}", flush=True)


def size(options):
    """28 numbers and 12 categories, ten of which have an effect. Sizes must rise, for memory."""
    for n_rows in map(int, options.names or (125_000, 250_000, 500_000, 1_000_000)):
        rng = np.random.default_rng(0)
        X, _, t = simulated(n_rows, rng, rng.normal(0, 0.2, 2000), 0.2)
        for k in range(25):
            X[f"number {k}"] = x = rng.normal(size=n_rows)
            t = t + 0.1 * np.tanh(x) * (k < 4)
        for k in range(10):
            X[f"category {k}"] = pd.Categorical(codes := rng.integers(0, 3 + 4 * k, n_rows))
            t = t + 0.1 * np.sin(codes) * (k < 2)
        exposure = rng.uniform(0.1, 1, n_rows)
        y = responses(X, t, exposure, options.power, "gamma" if options.power > 1 else None, rng)
        model = KernelTweedieRegressor(options.power, n_jobs=1)
        model.fit(X[:3000], y[:3000], exposure=exposure[:3000])  # Loads the compiled loops.
        before = megabytes("VmRSS")
        _, seconds = timed(partial(model.fit, exposure=exposure), X, y)
        growth = megabytes("VmHWM") - before
        error = np.std(np.log(model.predict(X[:50_000])) - t[:50_000])
        print(
            f"{n_rows:,} rows: {seconds:.1f} s, {growth:,.0f} MB beside the frame, gap "
            f"{model.duality_gap_:.1e}, error of the log rate {error:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {each.__name__: each for each in (accuracy, events, threads, coverage, size)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--power", type=float, default=1.0)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", DataWarning)
    parts[options.part](options)
