"""A table's prices in Python, and its products and sums, against the stated rules."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rating_tables import AXES, LABEL, awkward_rows, priced_by_hand, random_table

from tailsvm import DataWarning, InputError
from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Bands, Factor, Levels, Peril
from tailsvm._rating.table import RatingTable

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
ROWS = awkward_rows(150)
OTHER_AXES = AXES | {
    "age": Bands("age", np.array([0.0, 21, 30])),
    "zone": Levels("zone", ("3", "1")),
}


def small_table():
    columns = (Column("age", low=18, high=80, mean=45), Column("region", "category"))
    age = Factor((Bands("age", np.array([25.0])),), np.array([2.0, 1.0, 1.5]))
    region = Factor((Levels("region", ("N", "S")),), np.array([1.1, 0.9, 1.2, 1.3]))
    return RatingTable((Peril(100.0, (age, region)),), columns)


@pytest.mark.parametrize("link", ["log", "logit"])
def test_every_container_and_every_single_row_gets_the_price_of_the_rules(link):
    table = random_table(link=link)
    prices = table.predict(ROWS)
    assert_allclose(prices, priced_by_hand(table, ROWS), rtol=1e-14)
    frame = ROWS.to_pandas()
    for X in (frame, frame[frame.columns[::-1]], ROWS.to_arrow(), ROWS.to_dict(as_series=False)):
        assert_array_equal(table.predict(X), prices)
    for at in range(40):
        for X in (ROWS[at], frame.iloc[[at]], ROWS.row(at, named=True)):
            assert_array_equal(table.predict(X), prices[at : at + 1])
    assert_array_equal(table.predict(ROWS, ROWS["years"]), prices * ROWS["years"].to_numpy())
    assert_array_equal(pickle.loads(pickle.dumps(table)).predict(ROWS), prices)
    assert table.predict(ROWS.clear()).shape == (0,)


def test_the_explanation_multiplies_to_the_price():
    table = random_table(offset_column="k")
    parts = table.explain(ROWS, offset=ROWS["k"].log())
    assert_allclose(np.prod([*parts.values()], axis=0), priced_by_hand(table, ROWS))
    assert {"base", "base (2)", "age", "built × zone", "offset"} <= parts.keys()
    cells = small_table().relativities("age")
    assert {name: each.tolist() for name, each in cells.items()} == {
        "age": ["(lowest)", 25, "(missing)"],
        "relativity": [2, 1, 1.5],
    }


@pytest.mark.parametrize(
    ("row", "price", "words"),
    [
        ({"age": 30, "region": "n"}, 130, r"'n'.* \(other\)"),
        ({"age": None, "region": "S"}, 135, r"'age'.* \(missing\)"),
        ({"age": 30, "region": ""}, 120, r"'region'.* \(missing\)"),
        ({"age": 1985, "region": "S"}, 90, "nearest band"),
    ],
)
def test_what_training_did_not_show_is_priced_by_rule_and_remarked_on(row, price, words):
    with pytest.warns(DataWarning, match=words):
        assert small_table().predict(pd.DataFrame([row])) == pytest.approx([price])


def test_a_dict_may_vary_one_column_and_an_array_has_numbered_ones():
    with warnings.catch_warnings(action="error"):
        assert_allclose(small_table().predict({"age": [24, 25], "region": "N"}), [220, 110])
    factor = Factor((Bands("x1", np.array([5.0])),), np.array([2.0, 3.0, 4.0]))
    table, X = RatingTable((Peril(1.0, (factor,)),), (Column("x1"),)), np.array([[9, 4], [0, 5]])
    assert [table.predict(each).tolist() for each in (X, X[1:], pd.DataFrame(X))] == [
        [2, 3],
        [3],
        [2, 3],
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: t.predict({"age": 30}), "no column 'region'"),
        (lambda t: t.predict(pd.DataFrame([[1, 2]], columns=["age"] * 2)), "two columns named"),
        (lambda t: t.predict(np.ones((1, 2))), "no column 'age'"),
        (lambda t: t.predict({"age": "old", "region": "N"}), "'age' was a number"),
        (lambda t: t.predict({"age": np.inf, "region": "N"}), "infinity"),
        (lambda t: t.predict({"age": [1, 2], "region": ["N"] * 3}), "differ in length"),
        (lambda t: t.predict({"age": 30, "region": "N"}, -1), "exposure .* negative"),
        (lambda t: t.rebased({"age": 30, "region": "N"}, 0), "total must be"),
        (lambda t: t.rebased({"age": 30, "region": "N"}, 1, exposure=0), "no exposure"),
        (lambda t: t * -1, "positive number"),
        (lambda t: t * replace(t, link="logit"), "probabilities"),
        (lambda t: replace(t, link="logit").rebased({"age": 30, "region": "N"}, 1), "less than 1"),
        (lambda t: t.save("t.csv"), "ends in .xlsx"),
        (lambda t: t.relativities("power"), "no factor 'power'"),
        (lambda t: random_table(offset_column="k").predict(ROWS), "need offset"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call(small_table())


def test_a_column_cannot_be_a_number_in_one_table_and_a_category_in_the_other():
    factor = Factor((Levels("age", ("young",)),), np.ones(3))
    with pytest.raises(InputError, match="'age' is a number in one table, but a category"):
        small_table() + RatingTable((Peril(1.0, (factor,)),), (Column("age", "category"),))


def test_products_and_sums_are_those_of_the_prices():
    a = random_table(1)
    b = random_table(2, [("age",), ("zone",), ("zone", "built"), (LABEL, "age")], OTHER_AXES)
    c = random_table(3, [("zone",), ("flat",)], OTHER_AXES)
    x, y, z = (priced_by_hand(table, ROWS) for table in (a, b, c))
    for table, prices in [
        (a * b + c, x * y + z),
        ((a + b) * (b + c), (x + y) * (y + z)),
        (np.float64(1.1) * sum([a, b, c]) + 25, 1.1 * (x + y + z) + 25),
    ]:
        assert_allclose(table.predict(ROWS), prices, rtol=1e-13)
    assert [name for name in (a * b).factors if "×" not in name] == list(a.factors)[: len(AXES)]
    assert list((c.named("glass") + 25).explain(ROWS)) == [
        *("glass: base", "glass: zone", "glass: flat"),
        "peril 2: base",
    ]


def test_an_offset_reaches_only_the_perils_that_were_fitted_with_one():
    table = random_table(1, offset_column="k") + random_table(2)
    assert_allclose(table.predict(ROWS, offset=ROWS["k"].log()), priced_by_hand(table, ROWS))


@pytest.mark.parametrize("table", [random_table(link="logit"), random_table(1) + random_table(2)])
def test_rebasing_meets_the_total_and_keeps_the_relativities(table):
    rebased = table.rebased(ROWS, 60, ROWS["years"])
    assert rebased.predict(ROWS, ROWS["years"]).sum() == pytest.approx(60, rel=1e-12)
    before, after = table.explain(ROWS), rebased.explain(ROWS)
    assert all((before[name] == after[name]).all() for name in table.factors)


@pytest.mark.slow
def test_dask_frames_are_priced_lazily():
    dd = pytest.importorskip("dask.dataframe")
    table, rows = small_table(), pl.DataFrame({"age": [20, 30] * 5, "region": ["N"] * 10})
    frame = dd.from_pandas(rows.to_pandas(), npartitions=3)
    prices = table.predict(frame, exposure=frame["age"] / 10)
    assert_allclose(prices.compute(), [440, 330] * 5)
    assert table.rebased(frame, 165).perils[0].base == pytest.approx(10)


def test_zones_find_three_plateaus_and_keep_each_one_s_premium():
    rng = np.random.default_rng(0)
    ends = np.arange(1, 20) / 20
    middles = np.append(ends, [1, 0.5]) - 0.025
    distance = np.hypot(*np.meshgrid(middles - 0.5, middles - 0.5))
    plateaus = np.exp(np.digitize(distance, [0.2, 0.4]) / 2)
    slope = np.exp(middles)
    north = Factor((Bands("north", ends),), slope)
    surface = plateaus / slope[:, None] * rng.lognormal(0, 0.02, plateaus.shape)
    both = Factor((Bands("north", ends), Bands("east", ends)), surface)
    age = Factor((Bands("age", ends),), slope)
    table = RatingTable(
        (Peril(1.0, (north, age, both)),), tuple(map(Column, ["north", "east", "age"]))
    )
    X, years = {name: rng.random(2000) for name in ("north", "east", "age")}, rng.random(2000)
    zoned = table.zoned(X, ["east", "north"], 3, years)
    assert list(zoned.factors) == ["age", "north × east"]
    ratios, zones = np.unique(zoned.explain(X)["north × east"], return_inverse=True)
    assert_allclose(ratios, np.exp([0, 0.5, 1]), rtol=0.01)
    assert_allclose(zoned.predict(X), table.predict(X), rtol=0.1)
    assert_allclose(*(np.bincount(zones, each.predict(X, years)) for each in (zoned, table)))
    assert zoned.n_cells < table.n_cells - len(slope)
    with pytest.raises(InputError, match="no factor on"):
        table.zoned(X, ["east"], 3)
