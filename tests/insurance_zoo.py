"""Tariffs and distributions of every sort, on an invented book, and all that is asked of them.

`python tests/insurance_zoo.py` writes those that `tests/io/format_N/insurance` lacks, each with its
answers, where N is the format of the tailsvm that runs it. Released files are never written anew.
Format 2 has all of `WRITERS`. Format 3 has those named in `THIRD`, and what it added.
"""

import json
import shlex
import tempfile
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from command_line import tailsvm

from tailsvm import (
    DistributionRegressor,
    KernelQuantileRegressor,
    KernelTweedieRegressor,
    ParetoTailRegressor,
    SVMSearchCV,
    load,
    save,
)
from tailsvm._io.models import archive

GRADES = pl.Enum(["low", "middle", "high"])
# Two ordinary rows, two beyond the training range, one of missing values and one of new categories.
NEW = pl.DataFrame(
    {
        "age": [25.0, 58.0, 5.0, 110.0, None, 40.0],
        "day": [date(year, 7, 1) for year in (2017, 2019, 2009, 2027, 2018, 2020)],
        "grade": pl.Series(["low", "high", "middle", "high", None, "low"], dtype=GRADES),
        "power": [1.0, 8.0, 0.1, 400.0, None, 4.0],
        "region": ["N", "S", "Zürich", "S", None, "unseen"],
    }
)
YEARS, OFFSETS = np.linspace(0.5, 2, len(NEW)), np.linspace(-0.3, 0.4, len(NEW))


def book(n_rows=1500):
    """Young drivers in the south claim most, claims inflate, and their sizes have a Pareto tail."""
    rng = np.random.default_rng(0)
    age, year = rng.choice(np.arange(20.0, 80, 10), n_rows), rng.integers(2016, 2021, n_rows)
    grade, power = rng.integers(3, size=n_rows), 2.0 ** rng.integers(5, size=n_rows)
    region = rng.choice(["N", "S", "Zürich"], n_rows)
    years, offset = rng.uniform(0.2, 1, n_rows).round(2), rng.choice([-0.2, 0, 0.5], n_rows)
    rate = np.exp(offset - age / 60 + 0.3 * grade + 1.5 * (age < 40) * (region == "S"))
    scale = 800 * power**0.4 * 1.1 ** (year - 2016) * np.where(region == "Zürich", 2, 1)
    claims, size = rng.poisson(years * rate), (scale * (0.3 + rng.pareto(2.2, n_rows))).round(2)
    return pl.DataFrame(
        {
            "age": pl.Series(age).scatter(range(0, n_rows, 40), None),
            "day": [date(each, 1, 1) for each in year],
            "grade": pl.Series(GRADES.categories[grade], dtype=GRADES),
            "power": power,
            "region": pl.Series(region).scatter(range(1, n_rows, 50), None),
            "years": years,
            "offset": offset,
            "claims": claims,
            "size": size,
            "cost": claims * size,
            "limit": rng.choice([8000.0, 30_000.0], n_rows),
            "deductible": rng.choice([300.0, 900.0], n_rows),
            "holder": np.arange(n_rows) // 5,
            "panel": rng.poisson(rate * rng.gamma(1, 2, n_rows)[np.arange(n_rows) // 5]),
            "has_claim": claims > 0,
        }
    ).with_columns(paid=pl.min_horizontal("size", "limit"))


def tariff(model, target, columns=NEW.columns, rows=True, **given):
    """`given` has the column of the book for each further argument of `fit`."""

    def write(path):
        table = book().filter(rows)
        extra = {name: table[column] for name, column in given.items()}
        save(model.fit(table[columns], table[target], **extra), path)

    return write


def with_neighbours(path):
    """Each combination of four columns has a rate of its own.

    To keep it small, the file of format 2 has a dense covariance of 60 coordinates, not 1,000.
    """
    table, rng = book(3000), np.random.default_rng(1)
    cells = table.select(pl.struct(NEW.columns[:4]).rank("dense")).to_series().to_numpy()
    claims = rng.poisson(3 * rng.lognormal(0, 0.5, cells.max() + 1)[cells])
    save(KernelTweedieRegressor().fit(table[NEW.columns], claims), path)


def distribution(model, y=lambda table: table["size"], columns=NEW.columns, n_rows=600, cuts=""):
    def write(path):
        table, extra = book(n_rows), {}
        if "deductible" in cuts:
            table = table.filter(pl.col("size") > pl.col("deductible"))
            extra["truncated_at"] = table["deductible"]
        if "limit" in cuts:
            extra["censored"] = table["size"] >= table["limit"]
            table = table.with_columns(size=pl.min_horizontal("size", "limit"))
        if "weights" in cuts:
            extra["sample_weight"] = table["years"]
        save(model.fit(table[columns] if columns else None, y(table), **extra), path)

    return write


def command(options, n_rows=600):
    def write(path):
        table = book(n_rows).filter(pl.col("size") > pl.col("deductible"))
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder) / "book.csv"
            table.with_columns(size=pl.min_horizontal("size", "limit")).write_csv(data)
            tailsvm(f"fit {shlex.join([str(data), '--output', str(path)])} {options}")

    return write


def mistyped(table):
    return table["size"].scatter([3, 30], [4e12, 7e12])


def with_zeros(table):
    return table["size"] * (table["claims"] > 0)


def of_both_signs(table):
    return (table["size"] - 1500) * (table["claims"] < 2)


Tariff, FEW = KernelTweedieRegressor, ["age", "power", "region"]
ALL, CURVES = f"--features {','.join(NEW.columns)}", KernelQuantileRegressor(n_centers=12)
WRITERS = {
    "counts": tariff(Tariff(), "claims", exposure="years", offset="offset"),
    "counts_plain": tariff(Tariff(interactions=False), "claims", sample_weight="years"),
    "counts_neighbours": with_neighbours,
    "counts_fixed": tariff(Tariff(lam=0.01, standardize=False), "claims", FEW, offset="offset"),
    "counts_centres": tariff(Tariff(n_centers=12), "claims", FEW, exposure="years"),
    "counts_linear": tariff(Tariff(kernel="linear"), "claims", exposure="years", offset="offset"),
    "counts_searched": tariff(SVMSearchCV(Tariff(), cv=2), "claims", FEW, exposure="years"),
    "sizes": tariff(Tariff(2), "cost", rows=pl.col("claims") > 0, exposure="claims"),
    "sizes_matern": tariff(
        Tariff(2, kernel="matern32", feature_transform="asinh", n_centers=12, cap=9000), "size"
    ),
    "costs": tariff(Tariff(1.5), "cost", exposure="years", offset="offset"),
    "costs_capped": tariff(Tariff(1.6, cap="auto"), "cost", exposure="years"),
    "costs_excess": tariff(Tariff(1.5, excess_weight=0.3), "cost", FEW, exposure="years"),
    "command_counts": command(f"{ALL} --target claims --family poisson --exposure years", 1500),
    "command_costs": command(
        f"{ALL} --target cost --family tweedie --exposure years --cap 9000 --categorical power"
    ),
    "command_distribution": command(
        "--features age,region --target size --distribution --limit limit "
        "--deductible deductible --layer 5000xs5000",
        200,
    ),
    "command_no_features": command("--target size --distribution --no-features --limit limit"),
    "command_tail": command("--features power --target size --tail 0.99 --no-tune"),
    "alone": distribution(DistributionRegressor(), columns=None),
    "alone_atom": distribution(DistributionRegressor(), with_zeros, None),
    "alone_cut": distribution(DistributionRegressor(), columns=None, cuts="limit deductible"),
    "alone_signs": distribution(DistributionRegressor(), of_both_signs, None),
    "alone_suspects": distribution(DistributionRegressor(), mistyped, None, 3000),
    "alone_bounded": distribution(DistributionRegressor(), lambda t: t["years"] ** 2, None),
    "default": distribution(DistributionRegressor(), n_rows=200),
    "atom": distribution(DistributionRegressor(CURVES), with_zeros),
    "censored": distribution(DistributionRegressor(CURVES), columns=FEW, cuts="limit"),
    "truncated": distribution(DistributionRegressor(CURVES), columns=FEW, cuts="deductible"),
    "signs": distribution(DistributionRegressor(CURVES), of_both_signs, FEW),
    "suspects": distribution(DistributionRegressor(CURVES), mistyped, FEW[1:], 3000),
    "robust": distribution(
        DistributionRegressor(CURVES, 0.8, 0.0, "robust", weight_kind="sampling"),
        mistyped,
        FEW,
        cuts="weights",
    ),
    "pareto_tail": distribution(ParetoTailRegressor(CURVES, 0.85, min_shape=0.0)),
    "pareto_tail_searched": distribution(ParetoTailRegressor(), columns=FEW, n_rows=250),
}


THIRD = "counts counts_linear sizes_matern costs alone_cut alone_suspects atom pareto_tail"


def added_by_format_3():
    from tailsvm import KernelLogisticRegression, RatingFactor

    factors = {
        "age": RatingFactor(bands=[35, 55], base=40),
        "grade": RatingFactor(monotone="increasing"),
        "region": RatingFactor(fixed={"N": 1.0, "S": 1.4}),
        "power": RatingFactor(control=True),
    }
    controlled = Tariff(factors=factors, interactions=[("age", "grade")])
    on_record = {"dates": "day", "maximum": "limit"}
    return {
        "counts_controlled": tariff(controlled, "claims", exposure="years"),
        "counts_grouped": tariff(Tariff(), "panel", FEW, groups="holder"),
        "scorecard": tariff(KernelLogisticRegression(), "has_claim", FEW),
        "dated": tariff(DistributionRegressor(CURVES), "paid", FEW, **on_record),
        "command_grouped": command(
            "--features age,region --target panel --family poisson --id holder"
        ),
    }


def answers(model):
    """What the model says of the new rows and of itself, as plain values by name."""
    model = getattr(model, "best_estimator_", model)
    X = NEW[list(model.feature_names_in_)] if hasattr(model, "feature_names_in_") else None
    with warnings.catch_warnings(action="ignore"):  # Of the rows beyond the training range.
        found = _QUESTIONS[type(model).__name__](model, X)
    return {name: _plain(values) for name, values in found.items()}


def _plain(values):
    values = np.asarray(values)
    return (values if values.dtype.kind in "biuf" else values.astype(str)).tolist()


def _attributes(model, names):
    return {name: getattr(model, name) for name in names.split()}


def _of_tariff(model, X):
    found = _attributes(model, "cap_ loading_ balance_ dispersion_ excess_weight_ lam_")
    found["predict"] = model.predict(X, YEARS, OFFSETS)
    found["predict_interval"] = model.predict_interval(X, 0.9, YEARS, OFFSETS)
    if getattr(model, "heterogeneity_", 0):
        found["experience"] = model.predict(X, YEARS, OFFSETS, groups=[0, 1, 2, 3, 4, -1])
    return found | _of_factors(model, X)


def _of_scorecard(model, X):
    return {"predict_proba": model.predict_proba(X)} | _of_factors(model, X)


def _of_factors(model, X):
    found = {f"contribution {name}": each for name, each in model.contributions(X).items()}
    found |= {f"importance {name}": each for name, each in model.importances_.items()}
    if getattr(model, "kernel", "additive") == "additive":
        found |= {f"interaction {names}": share for names, share in model.interactions_}
    for column in X.columns:
        found |= {f"{column} {name}": each for name, each in model.relativities(column).items()}
    return found


def _of_distribution(model, X):
    found = _attributes(model, "threshold_quantile_ n_exceedances_ has_atom_")
    limits = {"maximum": 25_000} if getattr(model, "has_maximum_", False) else {}
    rows = model.predict_distribution(X, **limits)
    for name, each in {"rows": rows, "pooled": rows.pooled()}.items():
        found |= {
            f"{name} quantile": each.quantile([0.02, 0.3, 0.5, 0.9, 0.9995]),
            f"{name} cdf": each.cdf([[-100, 0, 0.5, 2000, 50_000]]),
            f"{name} mean": each.mean(),
            f"{name} layer": each.layer(20_000, 5000),
            f"{name} expected_shortfall": each.expected_shortfall(0.99),
        }
    found["tail_shape"], found["gpd_"] = rows.tail_shape(), [model.gpd_.shape, model.gpd_.scale]
    found["quantile_interval"] = rows.quantile_interval(0.99, 0.9)
    found["layer_interval"] = rows.pooled().layer_interval(20_000, 5000, 0.9)
    found |= {f"suspects {name}": each for name, each in model.suspects().items()}
    found["without_suspects"] = (
        model.without_suspects().predict_distribution(X, **limits).quantile(0.999)
    )
    return found


def _of_tail(model, X):
    return {
        "predict": model.predict(X),
        "predict_quantiles": model.predict_quantiles(X, [0.3, 0.95, 0.9995]),
        "expected_shortfall": model.expected_shortfall(X, 0.99),
        "exceedance_probability": model.exceedance_probability(X, 50_000),
        "quantile_interval": model.quantile_interval(X, 0.99),
    }


_QUESTIONS = {
    "KernelTweedieRegressor": _of_tariff,
    "KernelLogisticRegression": _of_scorecard,
    "DistributionRegressor": _of_distribution,
    "ParetoTailRegressor": _of_tail,
}

if __name__ == "__main__":
    folder = Path(__file__).with_name("io") / f"format_{archive.VERSION}" / "insurance"
    folder.mkdir(parents=True, exist_ok=True)
    writers = WRITERS
    if archive.VERSION > 2:
        writers = {name: WRITERS[name] for name in THIRD.split()} | added_by_format_3()
    for name, write in writers.items():
        if not (path := folder / f"{name}.tsvm").exists():
            write(path)
        if not (recorded := path.with_suffix(".json")).exists():
            recorded.write_text(json.dumps(answers(load(path))) + "\n")
