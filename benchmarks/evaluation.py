"""How often `tailsvm evaluate` flags fresh rows, inflated claims and a shifted column.

    python benchmarks/evaluation.py [--fits 10] [--models Counts Costs]

Each fit has its own simulated table, and is checked on five fresh ones of the same size, by decile
and by 200 brokers that have no effect. Claim sizes are Pareto with shape 0.6, so they have no
variance. One of the five is checked again with its claims inflated, and with its ages shifted.
A model of a mean or a probability is also checked over three years: as they are, and with twice the
claims in one region of the last.
"""

import argparse
import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from tailsvm._cli import main

MODELS = {
    "Counts": ("claims", 10_000, "--family poisson --exposure years"),
    "Costs": ("cost", 10_000, "--family tweedie --exposure years"),
    "Sizes": ("size", 2_000, "--family gamma"),
    "Distribution": ("size", 2_000, "--distribution"),
    "Quantiles": ("size", 2_000, "--quantiles 0.5,0.9,0.99"),
    "Tail": ("size", 2_000, "--tail 0.99"),
    "Regression": ("size", 2_000, ""),
    "Probabilities": ("claimed", 2_000, "--loss logistic"),
    "Scorecard": ("claimed", 10_000, "--family binomial"),
}
FRESH_TABLES = 5


def portfolio(n_rows, rng, surge=1):
    age, region, year = (rng.integers(*ends, n_rows) for ends in ((18, 85), (0, 5), (2021, 2024)))
    years, surge = rng.uniform(0.1, 1, n_rows), np.where((region == 0) & (year == 2023), surge, 1)
    claims = rng.poisson(years * 0.8 * np.exp(-age / 60) * surge)
    scale = 1000 * 1.1**region
    owners = np.repeat(np.arange(n_rows), claims)
    return pl.DataFrame(
        {
            "age": age,
            "region": [f"R{code}" for code in region],
            "broker": [f"B{code}" for code in rng.zipf(1.3, n_rows) % 200],
            "year": year,
            "years": years,
            "claims": claims,
            "claimed": claims > 0,
            "cost": scale * np.bincount(owners, 0.1 + rng.pareto(1 / 0.6, len(owners)), n_rows),
            "size": surge * scale * (0.1 + rng.pareto(1 / 0.6, n_rows)),
        }
    )


def tailsvm(*words):
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(io.StringIO()), suppress(SystemExit):
        main([*map(str, words), "--json"])
    return json.loads(out.getvalue())


def flags(target, n_rows, options, rng, folder):
    table, model = folder / "table.parquet", folder / "model.tsvm"
    portfolio(n_rows, rng).write_parquet(table)
    options = f"-t {target} --features age,region --jobs 1 {options}"
    tailsvm("fit", table, "-o", model, *options.split())

    period = ["--period", "year"] * ("--family" in options or "logistic" in options)

    def flagged(rows):
        rows.write_parquet(table)
        return tailsvm("evaluate", model, table, "--by", "broker", *period)["flags"]

    fresh = [portfolio(n_rows, rng) for _ in range(FRESH_TABLES)]
    is_amount = fresh[0][target].dtype.is_numeric()
    inflated = [fresh[0].with_columns(pl.col(target) * 1.2)] if is_amount else []
    shifted = [fresh[0].with_columns(pl.col("age") + 5)]
    surges = [portfolio(n_rows, rng, surge=2)] if period else []
    changes = [[flag for flag in flagged(rows) if "relativities" in flag] for rows in surges]
    return [*(list(map(flagged, tables)) for tables in (fresh, inflated, shifted)), changes]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=10)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--verbose", action="store_true", help="print each false flag")
    asked = parser.parse_args()
    print("| Model | Rows | Fresh rows | Claims × 1.2 | Age + 5 | A region doubles |")
    print("|---" * 6 + "|")
    for name in asked.models:
        (target, n_rows, options), rng = (
            MODELS[name],
            np.random.default_rng(list(MODELS).index(name)),
        )
        with tempfile.TemporaryDirectory() as folder:
            fits = [flags(target, n_rows, options, rng, Path(folder)) for _ in range(asked.fits)]
        columns = [list(chain(*each)) for each in zip(*fits, strict=True)]
        counts = [f"{sum(map(bool, each))} of {len(each)}" if each else "" for each in columns]
        print(f"| {name} | {n_rows:,} | {' | '.join(counts)} |", flush=True)
        for sentences in filter(None, columns[0] if asked.verbose else []):
            print(*sentences, flush=True)
