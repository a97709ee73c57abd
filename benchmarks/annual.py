"""A year's total: its speed beside `aggregate`, and whether its bad years come as often as it says.

    python benchmarks/annual.py speed
    python benchmarks/annual.py calibration [--histories 200]
    python benchmarks/annual.py counts
    python benchmarks/annual.py book FOLDER [--parts 40]

FOLDER holds freMTPL2freq.parquet and freMTPL2sev.parquet, from the R package CASdatasets.
"""

import argparse
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

from tailsvm import DistributionRegressor, Frequency, KernelTweedieRegressor, Treaty, annual_loss

ACCURACY = 5e-4
LOGNORMAL, PARETO = ("lognorm 2", stats.lognorm(2)), ("genpareto 1", stats.genpareto(1))
# The size for `aggregate` and for SciPy, the claims a year, a level and its quantile.
QUANTILES = [
    (*LOGNORMAL, 100, 0.999, 5853.1),
    ("12000 * genpareto 1 + 7000", stats.genpareto(1, 7000, 12_000), 18, 0.9, 3_132_643),
    (*LOGNORMAL, 0.1, 0.999, 105.36),
    (*LOGNORMAL, 10, 0.999, 1779.2),
    (*LOGNORMAL, 1000, 0.999, 21_149),
    (*PARETO, 0.1, 0.999, 99.35),
    (*PARETO, 10, 0.999, 10_081),
    (*PARETO, 1000, 0.999, 1_012_800),
]
REINSTATEMENTS = ([], [0], [1], [1, 1])
PREMIUMS = [27.848, 31.936, 24.980, 24.506, 4.088, 4.485, 4.309, 4.319]


def milliseconds(work):
    return 1e3 * min(timeit.repeat(work, number=1, repeat=5, timer=time.process_time))


def peer_total(program):
    """Return a function from a grid to the peer's total. Its parser's time is left out."""
    from aggregate import Aggregate, build

    spec = build(program, update=False).spec

    def on_grid(log2, step):
        total = Aggregate(**spec)
        total.update(log2=log2, bs=step, normalize=False)
        return total

    return on_grid


def cheapest(figure, expected, span):
    """Give the peer its smallest grid that is accurate enough, which needs the answer."""
    for log2 in range(6, 23):
        for reach in (1.1, 1.5, 2, 4, 8):
            step = span * reach / 2**log2
            step = 2 ** np.ceil(np.log2(step)) if reach > 1.5 else float(f"{step:.2g}")
            if np.abs(figure(log2, step) / expected - 1).max() <= ACCURACY:
                return log2, milliseconds(lambda: figure(log2, step))  # noqa: B023
    return None, np.inf


def race(name, ours, theirs, expected, span):
    error = np.abs(np.divide(ours(), expected) - 1).max()
    own, (log2, peer) = milliseconds(ours), cheapest(theirs, np.array(expected), span)
    print(
        f"{name:44} {error:8.0e} {own:7.1f} {peer:8.1f} {log2!s:>5} {own / peer:6.2f}", flush=True
    )


def speed(_):
    print(f"{'Case':44} {'Error':>8} {'ms':>7} {'Peer ms':>8} {'log2':>5} {'Ratio':>6}")
    for text, size, claims, level, expected in QUANTILES:
        peer = peer_total(f"agg A {claims} claims sev {text} poisson")
        race(
            f"{claims} claims, {text}, {level}",
            lambda: annual_loss(size, claims, False).quantile(level),  # noqa: B023
            lambda *grid: peer(*grid).q(level),  # noqa: B023
            expected,
            expected,
        )
    terms = [(deductible, prices) for deductible in (0, 100) for prices in REINSTATEMENTS]
    size = stats.pareto(1.2, scale=100)
    layer = peer_total("agg A 0.5 claims 100 xs 100 sev 100 * pareto 1.2 poisson")

    def ours():
        year = annual_loss(size, 0.5, False)
        return [year.premium(Treaty(100, 100, d, reinstatements=r)) for d, r in terms]

    def theirs(*grid):
        total, found = layer(*grid), []
        for deductible, prices in terms:
            starts = deductible + 100 * np.arange(len(prices) + 1)
            uses = np.clip(total.xs - starts[:, None], 0, 100) @ total.agg_density
            found.append(uses.sum() / (1 + uses[:-1] @ prices / 100))
        return np.array(found)

    race("Eight premiums of 100 xs 100", ours, theirs, PREMIUMS, 400)


def calibration(arguments):
    """Fit ten years. The truth gives the exact chance that a new year passes the 1 in 200."""
    print("Sizes, claims a year: % of years over the 99.5% total; % of 90% intervals that cover")
    for name, size in {
        "Pareto(1.5)": stats.pareto(1.5),
        "lognormal(1.5)": stats.lognorm(1.5),
    }.items():
        for claims in (15, 100):
            truth = annual_loss(size, claims)
            # Histories take turns at layers that a claim reaches twice a year, and once in five.
            starts = size.isf(np.array([2, 0.2]) / claims)
            treaties = [Treaty(start, start, reinstatements=[1, 1]) for start in starts]
            premiums, found = list(map(truth.premium, treaties)), []
            for seed in range(arguments.first, arguments.first + arguments.histories):
                rng = np.random.default_rng(seed)
                counts = rng.poisson(claims, 10)
                fit = DistributionRegressor(n_jobs=1).fit(None, size.rvs(counts.sum(), rng))
                row = []
                for has_error in (True, False):
                    year = annual_loss(
                        fit.predict_distribution(), Frequency.from_counts(counts), has_error
                    )
                    lower, upper = year.premium_interval(treaties[seed % 2], 0.9)
                    covers = lower <= premiums[seed % 2] <= upper
                    row += [truth.exceedance_probability(year.quantile(0.995)), covers]
                found.append(row)
            mean, error = 100 * np.mean(found, axis=0), 100 * stats.sem(found)
            print(
                f"{name}, {claims}: {mean[0]:.2f} ± {error[0]:.2f}; {mean[1]:.1f}. "
                f"Without parameter error {mean[2]:.2f}; {mean[3]:.0f}",
                flush=True,
            )


def counts(arguments):
    """Ten years' counts, with every claim of size 1."""
    print("Mean, swing, trend: % with a trend; % of years over the 99.5% count, and as Poisson")
    for mean, swing, trend in [
        (100, 0, 0),
        (100, 0.3, 0),
        (100, 0, 0.08),
        (100, 0.15, 0.08),
        (3, 0, 0),
    ]:

        def law(mean, variance):
            if variance <= mean * (1 + 1e-9):
                return stats.poisson(mean)
            return stats.nbinom(mean**2 / (variance - mean), mean / variance)

        means, found = mean * (1 + trend) ** np.arange(-10.0, 1), []
        truths = [law(each, each + (swing * each) ** 2) for each in means]
        for seed in range(arguments.histories):
            rng = np.random.default_rng(seed)
            past = [each.rvs(random_state=rng) for each in truths[:-1]]
            count = Frequency.from_counts(past)
            worst = annual_loss(stats.randint(1, 2), count).quantile(0.995)
            naive = stats.poisson(np.mean(past)).ppf(0.995)
            found.append([count.trend is not None, *truths[-1].sf([worst, naive])])
        shares = 100 * np.mean(found, axis=0)
        print(
            f"{mean}, {swing}, {trend}: {shares[0]:.0f}; {shares[1]:.2f}, {shares[2]:.1f}",
            flush=True,
        )


def book(arguments):
    """Time the whole book's total, and then place held-out parts' totals in their forecasts."""
    import polars as pl

    policies = pl.read_parquet(arguments.folder / "freMTPL2freq.parquet")
    claims = pl.read_parquet(arguments.folder / "freMTPL2sev.parquet").select(
        "IDpol", "ClaimAmount"
    )
    features = ["Area", "VehPower", "VehAge", "DrivAge", "BonusMalus"]
    features += ["VehBrand", "VehGas", "Density", "Region"]

    def fits(rows):
        began = time.perf_counter()
        tariff = KernelTweedieRegressor(1, n_jobs=arguments.jobs)
        tariff.fit(rows[features], rows["ClaimNb"], exposure=rows["Exposure"])
        seconds, paid = (
            time.perf_counter() - began,
            claims.join(rows, "IDpol", maintain_order="left"),
        )
        sizes = DistributionRegressor(n_jobs=arguments.jobs).fit(
            paid[features], paid["ClaimAmount"]
        )
        return tariff, sizes, seconds

    def total(tariff, sizes, rows):
        count = Frequency.from_tariff(tariff, rows[features], rows["Exposure"])
        return annual_loss(sizes.predict_distribution(rows[features]), count)

    if not arguments.parts:
        tariff, sizes, seconds = fits(policies)
        began = time.perf_counter()
        year = total(tariff, sizes, policies)
        figures = year.mean(), year.quantile(0.995), year.expected_shortfall(0.995)
        shares = year.allocation(0.995, by=policies["Region"])
        took = time.perf_counter() - began
        print(
            f"Tariff {seconds:.1f} s; total and allocation {took:.1f} s: {took / seconds:.2f} times"
        )
        print("Mean {:,.0f}; 1 in 200 {:,.0f}; mean beyond it {:,.0f}".format(*figures))
        print(f"Actual {policies['ClaimTotal'].sum():,.0f}; {len(shares['group'])} regions")
        return
    parts = np.random.default_rng(0).permutation(len(policies)) % (2 * arguments.parts)
    tariff, sizes, _ = fits(policies.filter(parts >= arguments.parts))
    held_out = [policies.filter(parts == part) for part in range(arguments.parts)]
    places = np.array(
        [total(tariff, sizes, rows).cdf(rows["ClaimTotal"].sum()) for rows in held_out]
    )
    inside = [np.mean(np.abs(places - 0.5) < share / 2) for share in (0.5, 0.9)]
    print(f"{len(places)} parts of {len(held_out[0]):,} policies; by fifth of the forecast:")
    print(np.histogram(places, np.linspace(0, 1, 6))[0], f"highest level {places.max():.4f}")
    print(f"In the central 50% and 90%: {inside[0]:.0%} and {inside[1]:.0%}")
    print(f"Kolmogorov-Smirnov p = {stats.kstest(places, 'uniform').pvalue:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {each.__name__: each for each in (speed, calibration, counts, book)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--histories", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="The first history's seed.")
    parser.add_argument("--parts", type=int, default=0, help="Held-out parts, in place of timing.")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        parts[arguments.part](arguments)
