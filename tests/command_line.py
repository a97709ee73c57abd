"""Running `tailsvm` inside the tests' process, on small invented tables."""

import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import polars as pl

from tailsvm._cli import main


@dataclass(frozen=True)
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def frame(self):
        return pl.read_csv(self.out.encode())


def tailsvm(line, stdin=b"", code=0):
    """Run one command line, and check its exit code. A traceback would fail the test."""
    out, err, given = (io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (b"", b"", stdin))
    with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "stdin", given):
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
    out.flush()
    err.flush()
    run = Run(found, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert run.code == code, run.err
    return run


def claims(n_rows=60, seed=0):
    """Claims that rise with age and are dearer in Zürich, with a Pareto tail of shape 0.4."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 85, n_rows), rng.choice(["North", "South", "Zürich"], n_rows)
    scale = 400 * (1 + ((age - 40) / 20) ** 2) * np.where(region == "Zürich", 2, 1)
    return pl.DataFrame(
        {
            "age": age,
            "day": pl.Series(rng.integers(17_000, 19_500, n_rows)).cast(pl.Date),
            "exposure": rng.uniform(0.1, 1, n_rows).round(2),
            "fraud": np.where(rng.logistic(size=n_rows) > (age - 40) / 8, "yes", "no"),
            "region": region,
            "loss": (scale * (1 + rng.pareto(2.5, n_rows))).round(2),
        }
    )


def policies(n_rows, seed=0):
    """Policies whose claims fall with age, with heavy-tailed costs that are higher in Zürich."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 85, n_rows), rng.choice(["North", "South", "Zürich"], n_rows)
    years = rng.uniform(0.1, 1, n_rows).round(2)
    counts = rng.poisson(years * 2 * np.exp(-age / 50))
    sizes = 500 * (0.5 + rng.pareto(2.2, counts.sum()))
    cost = np.bincount(np.repeat(np.arange(n_rows), counts), sizes, n_rows)
    cost = (cost * np.where(region == "Zürich", 1.5, 1)).round(2)
    broker = [f"B{code}" for code in rng.integers(0, 200, n_rows)]
    columns = {"age": age, "region": region, "broker": broker, "years": years, "claims": counts}
    return pl.DataFrame(columns | {"cost": cost})
