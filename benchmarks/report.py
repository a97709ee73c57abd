"""A report's time over that of the tuned fit that it describes.

    python benchmarks/report.py [--rows 5000 50000 500000] [--cases quantiles tariff ...]

Both run in this process on one thread, after a small run that loads the code, and are timed by
the processor's clock. Reading the table counts for neither.
"""

import argparse
import time
import warnings

import numpy as np
import polars as pl

import tailsvm
from tailsvm._io.models import Origin
from tailsvm._io.tables import read_training
from tailsvm._report.case import Case
from tailsvm._report.page import Report


def policies(n_rows):
    """A motor portfolio with 500 postcodes, gaps in one column, and Pareto claim sizes."""
    rng = np.random.default_rng(0)
    age, power = rng.integers(18, 85, n_rows), rng.lognormal(4, 0.3, n_rows).round()
    postcode, cover = (500 * rng.random(n_rows) ** 2).astype(int), rng.integers(3, size=n_rows)
    risk = np.exp(rng.normal(0, 0.2, 500)[postcode] + np.exp((18 - age) / 9) + 0.2 * cover)
    years = rng.uniform(0.1, 1, n_rows).round(2)
    return pl.DataFrame(
        {
            "age": age,
            "power": pl.Series(np.where(rng.random(n_rows) < 0.05, np.nan, power)).fill_nan(None),
            "postcode": np.char.add("P", postcode.astype(str)),
            "cover": np.array(["basic", "partial", "full"])[cover],
            "years": years,
            "claims": rng.poisson(0.15 * risk * years),
            "size": (10 * power * risk * rng.pareto(2.5, n_rows)).round(2) + 1,
        }
    )


def surface(n_rows):
    """A smooth function of five numbers that is not a sum of parts, with heavy-tailed noise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n_rows, 5))
    y = np.sin(2 * X.sum(axis=1)) + np.cos(3 * np.linalg.norm(X, axis=1))
    columns = {f"x{at}": x for at, x in enumerate(X.T)}
    return pl.DataFrame(columns | {"y": y + 0.3 * rng.standard_t(2, n_rows)})


RATING = ["age", "power", "postcode", "cover"]
#: The table, the arguments that read it, and the model.
CASES = {
    "regression": (surface, {"target": "y"}, lambda: tailsvm.SVMSearchCV(tailsvm.RobustSVR())),
    "quantiles": (
        policies,
        {"target": "size", "features": RATING},
        lambda: tailsvm.SVMSearchCV(tailsvm.KernelQuantileRegressor([0.1, 0.5, 0.9, 0.99])),
    ),
    "tariff": (
        policies,
        {"target": "claims", "features": RATING, "exposure": "years"},
        tailsvm.KernelTweedieRegressor,
    ),
    "distribution": (
        policies,
        {"target": "size", "features": RATING},
        tailsvm.DistributionRegressor,
    ),
}


def seconds(name, n_rows):
    """Of the fit, and of its report."""
    make, reading, unfitted = CASES[name]
    table, model = read_training(make(n_rows).lazy(), **reading), unfitted().set_params(n_jobs=1)
    start = time.process_time()
    model.fit(table.features, table.y.to_numpy(), **table.fit_options)
    middle = time.process_time()
    case = Case(model, table, Origin(table.rules))
    case.about.estimator.set_params(n_jobs=1)
    assert "could not be measured" not in Report.of(case).html("a table")
    return middle - start, time.process_time() - middle


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 50_000, 500_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print("| Model | Rows | Fit, s | Report, s | Report ÷ fit |\n|---|---|---|---|---|")
    for name in options.cases:
        seconds(name, 1_100)
        for n_rows in options.rows:
            fit, report = seconds(name, n_rows)
            cells = name, f"{n_rows:,}", f"{fit:.1f}", f"{report:.1f}", f"{report / fit:.2f}"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
