"""Relativities, contributions and intervals, on portfolios whose truth is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from portfolios import REGIONS, age_effect, portfolio

from tailsvm import DataWarning, InputError, KernelTweedieRegressor

BOOK = portfolio(3000, frequency=1.0, interaction=1.0)


@pytest.fixture(scope="module")
def model():
    return KernelTweedieRegressor().fit(BOOK.X, BOOK.counts, exposure=BOOK.exposure)


@pytest.mark.parametrize("kernel", ["additive", "linear", "rbf"])
def test_contributions_multiply_to_the_prediction(kernel):
    X = BOOK.X[:400].assign(age=lambda X: X.age.where(X.index % 9 > 0))
    model = KernelTweedieRegressor(1.5, kernel=kernel, cap="auto").fit(X, BOOK.costs[:400])
    factors = model.contributions(X[:40])
    assert list(factors) == ["base", *X, "interactions"]
    assert np.allclose(np.prod(list(factors.values()), axis=0), model.predict(X[:40]), rtol=1e-12)
    assert np.allclose(factors["age"], model.relativities("age", at=X.age[:40])["relativity"])


def test_the_interaction_is_found_and_can_be_refused(model):
    assert model.interactions_[0][0] == ("age", "power")
    assert sum(model.importances_.values()) == pytest.approx(1)
    assert model.importances_["interactions"] > 0.1 > 0.01 > model.importances_["noise"]
    plain = KernelTweedieRegressor(interactions=False).fit(BOOK.X, BOOK.counts)
    assert plain.interactions_ == []
    assert np.all(plain.contributions(BOOK.X)["interactions"] == 1)


@pytest.mark.parametrize("column", ["age", "region"])
def test_the_totals_and_the_geometric_mean(model, column):
    table = pd.DataFrame(model.relativities(column)).set_index("value")
    expected = model.predict(BOOK.X, BOOK.exposure)
    rows = BOOK.X.assign(exposure=BOOK.exposure, observed=BOOK.counts, expected=expected)
    names = ["exposure", "observed", "expected"]
    assert np.allclose(table[names], rows.groupby(column)[names].sum())
    assert table.exposure @ np.log(table.relativity) == pytest.approx(0, abs=1e-9)


def test_noise_gets_relativities_near_one(model):
    table = model.relativities("noise")
    assert np.abs(np.log(table["relativity"])).max() < 0.1
    assert np.all((table["lower"] < 1) & (table["upper"] > 1))


def test_a_rare_level_is_shrunk_more_than_a_common_one():
    rng = np.random.default_rng(0)
    level = np.repeat(["rare", "common", *"abcdef"], [3, 3000, *[500] * 6])
    rates = pd.Series(level).map({"a": 0.5, "b": 0.7, "c": 1.4}).fillna(1.0).to_numpy()
    y = np.where(np.isin(level, ["rare", "common"]), 2, rng.poisson(rates))
    X = pd.DataFrame({"level": level, "noise": rng.normal(size=len(y))})
    table = KernelTweedieRegressor().fit(X, y).relativities("level", at=["rare", "common"])
    (rare, common), widths = table["expected"] / table["exposure"], table["upper"] / table["lower"]
    assert common == pytest.approx(2, rel=0.01)
    assert rare < 1.85
    assert widths[0] > 1.5 * widths[1]


@pytest.mark.slow
def test_intervals_cover_the_truth():
    relativities, means = [], []
    for seed in range(25):
        book = portfolio(2000, seed, frequency=1.0)
        model = KernelTweedieRegressor().fit(book.X, book.counts, exposure=book.exposure)
        for name, effect in (("age", age_effect), ("region", np.vectorize(REGIONS.get))):
            table = model.relativities(name)
            truth = effect(table["value"])
            truth = np.exp(truth - np.average(truth, weights=table["exposure"]))
            relativities.append(np.mean((table["lower"] < truth) & (truth < table["upper"])))
        lower, upper = model.predict_interval(book.X)
        means.append(np.mean((lower < book.rate) & (book.rate < upper)))
    assert 0.92 < np.mean(relativities) < 0.98
    assert 0.92 < np.mean(means) < 0.98


def test_an_unseen_level_has_no_exposure_and_a_wide_interval(model):
    table = model.relativities("region", at=["south", "moon"])
    assert table["exposure"][1] == 0
    assert table["lower"][1] < table["lower"][0] < table["upper"][0] < 1 < table["upper"][1]
    with pytest.warns(DataWarning, match="moon"):
        model.predict(BOOK.X[:1].assign(region="moon"))


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_an_ordered_category_keeps_its_order(container):
    order, text = ["south", "unused", "west", "east", "north"], BOOK.X[["region"]]
    X = text.astype(pd.CategoricalDtype(order, ordered=True))
    if container == "polars":
        X = pl.DataFrame({"region": text.region.tolist()}, {"region": pl.Enum(order)})
    ordered, plain = (KernelTweedieRegressor().fit(each, BOOK.counts) for each in (X, text))
    order.remove("unused")
    for table in (ordered.relativities("region"), ordered.relativities("region", at=order)):
        expected = plain.relativities("region", at=order)
        assert list(table["value"]) == list(expected.pop("value")) == order
        for name, values in expected.items():
            np.testing.assert_allclose(table[name], values, rtol=0.05)


def test_a_clear_effect_in_a_small_aggregated_table_is_kept():
    cells = pd.MultiIndex.from_product([list("abcd")] * 3).to_frame(index=False)
    rng, codes = np.random.default_rng(0), np.indices((4, 4, 4)).reshape(3, -1)
    exposure = rng.lognormal(5.5, 1, 64) / (1 + codes[0])
    y = rng.poisson(exposure * 0.1 * np.exp(0.3 * (codes[0] == 3) + 0.3 * (codes[1] - codes[2])))
    table = KernelTweedieRegressor().fit(cells, y, exposure=exposure).relativities(0)
    assert table["lower"][3] > 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("ages",), "no column 'ages'"), (("age", []), "at is empty"), (("age", None, 95), "got 95")],
)
def test_refusals(model, arguments, words):
    with pytest.raises(InputError, match=words):
        model.relativities(*arguments)


@pytest.mark.parametrize("min_rows", [1, 5, 30])
def test_no_observed_total_has_fewer_rows_than_asked(min_rows):
    counts = {"lone": 1, "four": 4, "five": 5, "many": 290}
    X = pd.DataFrame(
        {"trade": np.repeat([*counts], [*counts.values()]), "value": BOOK.X.power[:300]}
    )
    model = KernelTweedieRegressor(2, min_rows=min_rows).fit(X, BOOK.sizes[:300])
    observed = model.relativities("trade", at=[*counts])["observed"]
    assert list(np.isnan(observed)) == [count < min_rows for count in counts.values()]
    table = model.relativities("value")
    n_shown = np.isclose(table["observed"][:, None], BOOK.sizes[:300], rtol=1e-12).sum()
    assert n_shown == (300 if min_rows == 1 else 0)
    assert np.all(table["exposure"] == 1)
    if min_rows <= 5:  # A small table withholds them all.
        assert table["observed"].sum() == pytest.approx(BOOK.sizes[:300].sum())
