"""The tables of fitted models, against those models."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailsvm
from tailsvm import KernelLogisticRegression, KernelTweedieRegressor, RatingFactor


def book(seed=0, n=4000):
    rng = np.random.default_rng(seed)
    age, value, year = rng.integers(18, 80, n), rng.lognormal(9, 1, n), rng.integers(2018, 2025, n)
    region, excess = rng.choice(["N", "S", "W"], n), rng.choice([0, 250, 500], n)
    days, garage = rng.integers(0, 2000, n), rng.random(n) < 0.3
    t = np.sin(age / 9) * (region == "N") + np.log(value) / 4 + (year - 2020) / 12 - garage / 3 - 2
    X = pl.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.03, np.nan, age),
            "value": value,
            "year": year,
            "region": np.where(rng.random(n) < 0.03, None, region).tolist(),
            "excess": excess,
            "built": np.datetime64("1990-01-01") + days.astype("m8[D]"),
            "garage": garage,
        }
    )
    return X, rng.poisson(np.exp(t - days / 4000)), rng


@pytest.fixture(scope="module")
def model():
    X, y, _ = book()
    return KernelTweedieRegressor(n_jobs=1).fit(X, y)


def test_every_training_row_is_within_the_tolerance_also_after_saving(model, tmp_path):
    X = book()[0]
    tailsvm.save(model, tmp_path / "m.tsvm")
    for tolerance in (0.005, 0.1):
        prices = model.rating_table(tolerance).predict(X)
        assert tolerance / 4 < np.abs(prices / model.predict(X) - 1).max() <= tolerance
    assert_array_equal(tailsvm.load(tmp_path / "m.tsvm").rating_table(0.1).predict(X), prices)


def test_no_end_has_more_decimals_than_its_column_even_in_an_interaction():
    X, y, _ = book(n=8000)
    X = X.select("region", pl.col("value").round(2))
    model = KernelTweedieRegressor(interactions=[("region", "value")], n_jobs=1).fit(X, y)
    table = model.rating_table(0.001)
    assert_allclose(table.predict(X), model.predict(X), rtol=0.001)
    for name in ("value", "region × value"):
        ends = table.factors[name].axes[-1].ends
        assert_array_equal(ends, ends.round(2))


def test_next_year_is_priced_by_the_trend_or_folded_into_the_base(model):
    X = book()[0].with_columns(year=2026)
    assert_allclose(model.rating_table().predict(X), model.predict(X), rtol=0.025)
    folded = model.rating_table(at={"year": 2026})
    assert_allclose(folded.predict(X.drop("year")), model.predict(X), rtol=0.005)


@pytest.mark.slow
def test_a_table_keeps_each_setting_exactly():
    X, y, _ = book(1)
    factors = {
        "value": RatingFactor("increasing", base=10_000),
        "built": RatingFactor(bands=[dt.date(1992, 1, 1)]),
        "excess": RatingFactor(fixed={0: 1, 500: 0.8}),
        "garage": RatingFactor(control=True),
    }
    pairs = [("value", "age"), ("value", "region")]
    model = KernelTweedieRegressor(factors=factors, interactions=pairs, n_jobs=1).fit(X, y)
    table = model.rating_table(0.02)
    assert_allclose(table.predict(X.drop("garage")), model.predict(X), rtol=0.02)
    row = X.row(0, named=True)
    assert table.explain(row | {"value": 10_000})["value"] == 1
    assert np.divide(*table.predict(row | {"excess": [500, 0]})) == pytest.approx(0.8, rel=1e-12)
    assert table.relativities("built")["built"][1:-1].tolist() == [dt.date(1992, 1, 1)]
    values = pl.DataFrame({"value": np.geomspace(X["value"].min(), X["value"].max(), 300)})
    grid = X.head(200).drop("value").join(values, how="cross", maintain_order="left")
    assert (np.diff(table.predict(grid).reshape(200, -1)) >= 0).all()


@pytest.mark.slow
def test_costs_and_probabilities_have_tables_too():
    X, counts, rng = book(2, 2000)
    costs = counts * 500 * (1 + rng.pareto(1.5, len(X)))
    model = KernelTweedieRegressor(1.5, n_jobs=1).fit(X, costs)
    assert_allclose(model.rating_table().predict(X), model.predict(X), rtol=0.005)
    model = KernelLogisticRegression(n_jobs=1).fit(X, np.where(counts > 0, "yes", "no"))
    table = model.rating_table()
    assert table.classes == ("no", "yes")
    assert_allclose(table.predict(X), model.predict_proba(X)[:, 1], rtol=0.005)
