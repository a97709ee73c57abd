"""How often `tailsvm evaluate` flags fresh rows, inflated claims and a shifted column.

    python benchmarks/evaluation.py [repeats]

Each repeat simulates a training table and a test table of the same size, fits one model, and checks
it by decile and by 200 brokers that have no effect. Claim sizes are Pareto with shape 0.6, so they
have no variance. The whole takes about two minutes.
"""

import io
import json
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import polars as pl

from tailsvm._cli import main

MODELS = {
    "Counts": ("claims", 10_000, "--family poisson --exposure years"),
    "Costs": ("cost", 10_000, "--family tweedie --exposure years"),
    "Sizes": ("size", 2_000, "--family gamma"),
    "Distribution": ("size", 2_000, "--distribution --no-tune"),
}


def portfolio(n_rows, rng):
    age, region = rng.integers(18, 85, n_rows), rng.integers(0, 5, n_rows)
    years = rng.uniform(0.1, 1, n_rows)
    claims = rng.poisson(years * 0.8 * np.exp(-age / 60))
    scale = 1000 * 1.1**region
    owners = np.repeat(np.arange(n_rows), claims)
    return pl.DataFrame(
        {
            "age": age,
            "region": [f"R{code}" for code in region],
            "broker": [f"B{code}" for code in rng.zipf(1.3, n_rows) % 200],
            "years": years,
            "claims": claims,
            "cost": scale * np.bincount(owners, 0.1 + rng.pareto(1 / 0.6, len(owners)), n_rows),
            "size": scale * (0.1 + rng.pareto(1 / 0.6, n_rows)),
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
    tailsvm("fit", table, "-t", target, "--features", "age,region", "-o", model, *options.split())
    fresh, found = portfolio(n_rows, rng), []
    for change in (pl.col("age"), pl.col(target) * 1.2, pl.col("age") + 5):
        fresh.with_columns(change).write_parquet(table)
        found.append(bool(tailsvm("evaluate", model, table, "--by", "broker")["flags"]))
    return found


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 25
    print("| Model | Rows | Fresh rows | Claims × 1.2 | Age + 5 |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for seed, (name, (target, n_rows, options)) in enumerate(MODELS.items()):
            rng = np.random.default_rng(seed)
            found = [flags(target, n_rows, options, rng, Path(folder)) for _ in range(repeats)]
            counts = " | ".join(f"{count} of {repeats}" for count in np.sum(found, axis=0))
            print(f"| {name} | {n_rows:,} | {counts} |", flush=True)
