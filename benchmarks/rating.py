"""Rating tables: one price everywhere, a tariff that can be filed, a map, and the time of a quote.

    python benchmarks/rating.py prices [french|belgian ...]
    python benchmarks/rating.py filed [--peer]
    python benchmarks/rating.py map [--repeats N]
    python benchmarks/rating.py quote

`prices` and `filed` need the tables of ../shared, and `prices` needs LibreOffice. Scores are 100
times the mean Poisson deviance on the test rows.
"""

import argparse
import sqlite3
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest.mock import patch

import duckdb
import lightgbm
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
from openpyxl.formula.translate import Translator
from sklearn.metrics import mean_poisson_deviance

import tailsvm
from tailsvm import DataWarning, KernelTweedieRegressor, RatingFactor, RatingTable

SHARED = Path(__file__).resolve().parents[2] / "shared"
BOOKS = {
    "french": (
        "freMTPL2freq",
        "ClaimNb Exposure Area VehPower VehAge DrivAge BonusMalus VehBrand VehGas Density Region",
    ),
    "belgian": (
        "beMTPL97",
        "nclaims expo coverage ageph sex bm power agec fuel use fleet postcode long lat",
    ),
}
AWKWARD = ["O'Neil", 'a "b"', "=1+1", "*", "007"]


def load(name):
    """The features, the counts, the exposure, and which rows are for testing."""
    file, columns = BOOKS[name]
    frame = pd.read_parquet(SHARED / "data" / "claims" / f"{file}.parquet")
    y, exposure, *features = columns.split()
    is_test = frame["test"].to_numpy(bool) if "test" in frame else frame.index % 10 == 0
    return frame[features], frame[y].to_numpy(float), frame[exposure].to_numpy(float), is_test


def made_awkward(X, rng):
    """Some labels renamed, and one cell in a hundred missing."""
    X = X.copy()
    for name in X.select_dtypes(exclude="number"):
        labels = X[name].astype(str)
        X[name] = labels.replace(dict(zip(labels.unique()[1:], AWKWARD, strict=False)))
    return X.mask(rng.random(X.shape) < 0.01)


def at_the_edges(table, X, rng):
    """Rows in which a third of the numbers are band ends, and some labels are new."""
    X = X.copy()
    axes = [axis for factor in table.factors.values() for axis in factor.axes]
    for column in table.columns:
        if column.kind == "category":
            odd, share = ["never seen", "o'neil", "7", "?"], 0.05
        else:
            ends = [axis.ends for axis in axes if axis.column == column.name]
            odd, share = np.concatenate([*ends, [-1e9, 1e9]]), 1 / 3
        X[column.name] = X[column.name].mask(rng.random(len(X)) < share, rng.choice(odd, len(X)))
    return X


def recalculated(path, rows):
    """The prices of the sheet Quote, with its row copied down, by LibreOffice."""
    book = openpyxl.load_workbook(path)
    sheet = book["Quote"]
    for title, first in zip(sheet[1], sheet[2], strict=True):
        formula = first.data_type == "f" and Translator(first.value, "A2")
        for at, value in enumerate(rows.get(title.value, [1] * len(rows)), 2):
            cell = sheet.cell(at, first.column)
            if formula:
                cell.value = formula.translate_formula(f"A{at}")
            else:
                cell.value = None if pd.isna(value) else value
                cell.data_type = "s" if isinstance(value, str) else "n"
    book.save(path)
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "again", path]
    subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
    return pd.read_excel(path.parent / "again" / path.name, engine="calamine")["price"].to_numpy(
        float
    )


def prices(options):
    for name in options.names or BOOKS:
        rng, (X, y, exposure, is_test) = np.random.default_rng(0), load(name)
        X = made_awkward(X, rng)
        model = KernelTweedieRegressor(n_jobs=1)
        model.fit(X[~is_test], y[~is_test], exposure=exposure[~is_test])
        for tolerance in (0.05, 0.005):
            table = model.rating_table(tolerance)
            errors = np.abs(table.predict(X) / model.predict(X) - 1)
            print(
                f"{name}, tolerance {tolerance}: {table.n_cells:,} cells in {len(table.factors)} "
                f"factors; off by at most {errors[~is_test].max():.3%} on training rows, and "
                f"{errors[is_test].max():.2%} on test rows"
            )
        rows = at_the_edges(table, X[is_test][:10_000], rng)
        lite, duck = sqlite3.connect(":memory:"), duckdb.connect()
        rows.to_sql("policies", lite)
        duck.register("policies", pa.Table.from_pandas(rows))
        found = {
            engine: [row[-1] for row in database.execute(table.to_sql()).fetchall()]
            for engine, database in [("SQLite", lite), ("DuckDB", duck)]
        }
        with tempfile.TemporaryDirectory() as folder:
            table.save(path := Path(folder, "table.xlsx"))
            found["LibreOffice"] = recalculated(path, rows[:300])
            found["its file"] = RatingTable.read(path.parent / "again" / path.name).predict(rows)
        for engine, own in found.items():
            error = np.abs(own / table.predict(rows[: len(own)]) - 1).max()
            print(f"  {engine}: {len(own):,} rows agree to {error:.0e}")


def filed(options):
    X, y, exposure, is_test = load("french")
    book, at = (X[~is_test], y[~is_test]), X[is_test]

    def show(name, rates, more=""):
        score = 100 * mean_poisson_deviance(y[is_test], rates * exposure[is_test])
        print(f"{name}: {score:.3f}{more}", flush=True)

    def fit(**settings):
        return KernelTweedieRegressor(n_jobs=1, **settings).fit(*book, exposure=exposure[~is_test])

    show("Unconstrained", (free := fit()).predict(at))
    factors = {name: RatingFactor(bands="auto") for name in X.select_dtypes("number")}
    factors["BonusMalus"] = RatingFactor(bands="auto", monotone="increasing")
    strongest = [names for names, _ in free.interactions_ if len(names) == 2][:5]
    table = fit(factors=factors, interactions=strongest).rating_table()
    shapes = {name: factor.relativities.shape for name, factor in table.factors.items()}
    show("Banded and monotone", table.predict(at), f", {table.n_cells:,} cells: {shapes}")
    if options.peer:
        sys.path.insert(0, str(SHARED))
        import claim_peers
        import forward

        def constrained(settings, *args, tune=lightgbm.cv, **more):
            """The peer trains its winner with these same settings."""
            settings["monotone_constraints"] = [int(name == "BonusMalus") for name in X]
            return tune(settings, *args, **more)

        with patch.object(lightgbm, "cv", constrained):
            task = forward.TASKS["french_counts"].task
            show("LightGBM, monotone", claim_peers.lightgbm(task, *book, exposure[~is_test], at))


def country(rng, n_policies=200_000, n_postcodes=1500):
    """Postcodes crowd round twelve towns, in each of which the risk differs from the land's."""
    towns, heights = rng.uniform(0.1, 0.9, (12, 2)), rng.normal(0.2, 0.4, 12)
    radii = rng.uniform(0.05, 0.15, 12)
    near = towns[rng.integers(12, size=n_postcodes)] + rng.normal(0, 0.05, (n_postcodes, 2))
    places = np.where(rng.random((n_postcodes, 1)) < 0.5, near, rng.random((n_postcodes, 2)))
    distances = np.linalg.norm(places[:, None] - towns, axis=2)
    risk = np.exp(-((distances / radii) ** 2) / 2) @ heights + 0.3 * places[:, 0]
    sizes = rng.lognormal(0, 1, n_postcodes)
    homes = rng.choice(n_postcodes, n_policies, p=sizes / sizes.sum())
    latitude, longitude = ([49.5, 2.5] + places[homes] * [2, 4]).round(4).T
    X = pd.DataFrame({"latitude": latitude, "longitude": longitude})
    return X.assign(age=rng.integers(18, 85, n_policies)), risk[homes]


def map_(options):
    pair = ("latitude", "longitude")
    for seed in range(options.repeats):
        rng = np.random.default_rng(seed)
        X, risk = country(rng)
        y = rng.poisson(np.exp(risk - 2.3) * (1 + np.exp((18 - X.age) / 8)))
        table = KernelTweedieRegressor(interactions=[pair], n_jobs=1).fit(X, y).rating_table()
        for name, each in [("table", table), ("20 zones", table.zoned(X, pair, 20))]:
            found = np.log(each.predict(X.assign(age=40)))
            share = 1 - np.var(found - risk) / np.var(risk)
            print(f"Map {seed}, {name}: {share:.1%} of the variance, {each.n_cells:,} cells")
    for seed in range(options.repeats):
        rng = np.random.default_rng(seed)
        is_man = rng.random(100_000) < 0.5
        is_large = rng.random(len(is_man)) < np.where(is_man, 0.8, 0.2)
        X = pd.DataFrame({"sex": np.where(is_man, "m", "f"), "car": np.where(is_large, "L", "S")})
        y = rng.poisson(np.where(is_man, 0.15, 0.1))
        controlled = KernelTweedieRegressor(factors={"sex": RatingFactor(control=True)}, n_jobs=1)
        tables = [controlled.fit(X, y), KernelTweedieRegressor(n_jobs=1).fit(X[["car"]], y)]
        ratios = [np.divide(*m.rating_table().predict({"car": ["L", "S"]})) for m in tables]
        print("Stand-in {}: {:.3f} with control, {:.3f} without the column".format(seed, *ratios))


def quote(options):
    """The files are those of `tailsvm fit`. LightGBM is small here, with 100 trees."""
    rng = np.random.default_rng(0)
    X, risk = country(rng, 50_000)
    X["power"], X["bonus"] = rng.integers(4, 15, len(X)), rng.integers(50, 150, len(X))
    X["brand"] = pd.Categorical(rng.choice(list("ABCDEFGH"), len(X)))
    y = rng.poisson(np.exp(risk - 2 + X.power * X.bonus / 2000 + X.brand.cat.codes / 20))
    for label, frame in [("with a category", X), ("numbers only", X.drop(columns="brand"))]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            frame.assign(claims=y).to_csv("book.csv", index=False)
            line = "fit book.csv -t claims --family poisson -o m.tsvm --table t.xlsx"
            command = [sys.executable, "-m", "tailsvm", *line.split()]
            subprocess.run(command, check=True, capture_output=True)
            model, table = tailsvm.load("m.tsvm"), RatingTable.read("t.xlsx")
        settings = {"objective": "poisson", "verbose": -1, "num_threads": 1}
        peer = lightgbm.train(settings, lightgbm.Dataset(frame, y))
        row = frame.iloc[[0]]
        calls = {
            "LightGBM": partial(peer.predict, row, num_threads=1),
            "model": partial(model.predict, row),
            "table": partial(table.predict, row),
            "table from polars": partial(table.predict, pl.from_pandas(row)),
            "table from a dict": partial(table.predict, row.to_dict("records")[0]),
        }
        times = {
            name: min(timeit.repeat(call, number=100, timer=time.process_time)) / 100
            for name, call in calls.items()
        }
        shown = (f"{n} {1e6 * t:.0f} µs ({t / times['LightGBM']:.2f})" for n, t in times.items())
        print(f"One row, {label}: {', '.join(shown)}")


if __name__ == "__main__":
    parts = {"prices": prices, "filed": filed, "map": map_, "quote": quote}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    parts[arguments.part](arguments)
