"""Every model reads a table by the same rules, whatever it wraps."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from tailsvm import (
    DataWarning,
    DistributionRegressor,
    InputError,
    KernelQuantileRegressor,
    KernelTweedieRegressor,
    ParetoTailRegressor,
    RobustSVR,
    SVMSearchCV,
    load,
    plots,
    save,
)
from tailsvm.metrics import shifted_risk
from tailsvm.tails import fit_gpd

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")

MODELS = {
    "regression": RobustSVR(),
    "search": SVMSearchCV(KernelQuantileRegressor(), {"C": [1.0, 10.0]}, cv=2),
    "tariff": KernelTweedieRegressor(power=2),
    "tail": ParetoTailRegressor(KernelQuantileRegressor(), threshold_quantile=0.7),
    "distribution": DistributionRegressor(KernelQuantileRegressor()),
}
every_model = pytest.mark.parametrize("name", MODELS)

RNG = np.random.default_rng(0)
X = pl.DataFrame(
    {
        "age": np.where(RNG.random(200) < 0.1, np.nan, RNG.uniform(20, 80, 200)),
        "size": RNG.uniform(1, 2, 200),
        "region": RNG.choice(["east", "north", "west"], 200),
    }
)
HOURS = np.ceil(500 * X["size"].to_numpy() * RNG.lognormal(0, 0.5, 200))
Y = HOURS / 24


@cache
def fitted(name):
    return clone(MODELS[name]).fit(X, Y)


@every_model
@pytest.mark.parametrize("Frame", [pl.DataFrame, pd.DataFrame], ids=["pl", "pd"])
def test_swapped_columns_are_refused(name, Frame):
    with pytest.raises(InputError, match="same order"):
        fitted(name).predict(Frame(X.select("size", "age", "region").to_dict(as_series=False)))


@every_model
def test_durations_are_days_and_nat_is_missing(name):
    durations = HOURS.astype("m8[h]").astype("m8[ns]")
    model = clone(MODELS[name]).fit(X.to_pandas(), durations)
    assert model.predict(X) == pytest.approx(fitted(name).predict(X))
    assert model.score(X, durations) == pytest.approx(fitted(name).score(X, Y))
    durations[3] = np.timedelta64("NaT", "ns")
    with pytest.raises(InputError, match=r"^y contains .* row 3"):
        model.fit(X, durations)
    with pytest.raises(InputError, match=r"^sample_weight contains .* row 3"):
        model.fit(X, Y, sample_weight=durations)


@every_model
def test_a_saved_model_warns_once_a_column_of_what_is_new(name, tmp_path):
    save(fitted(name), tmp_path / "model.tsvm")
    new = X[:3].with_columns(size=pl.Series([None, 1.5, 1.5]), region=pl.lit("Mars"))
    expected = fitted(name).predict(new)
    with pytest.warns(DataWarning) as caught:
        assert np.array_equal(load(tmp_path / "model.tsvm").predict(new), expected)
    assert [str(each.message).split("'")[1] for each in caught] == ["size", "region"]


@every_model
def test_gaps_can_be_refused_by_column(name):
    model = clone(MODELS[name])
    own = "missing" if "missing" in model.get_params() else "estimator__missing"
    with pytest.raises(InputError, match=r"Column 'age' .* missing"):
        model.set_params(**{own: "error"}).fit(X, Y)


@every_model
def test_too_many_categories_are_refused_by_column(name):
    policies = pl.DataFrame({"policy": pl.arange(100_001, eager=True).cast(pl.String)})
    with pytest.raises(InputError, match=r"'policy' has 100,001 distinct .* limit is 100,000"):
        clone(MODELS[name]).fit(policies, np.resize(Y, len(policies)))


def test_an_amount_that_is_a_duration_is_in_days():
    amount, tail = np.timedelta64(2400, "h"), fitted("tail")
    distribution, gpd = fitted("distribution").predict_distribution(X[:2]), fit_gpd(Y, 40)
    assert distribution.cdf(amount) == pytest.approx(distribution.cdf(100))
    assert tail.exceedance_probability(X, amount) == pytest.approx(
        tail.exceedance_probability(X, 100)
    )
    assert gpd.exceedance_probability(amount) == pytest.approx(gpd.exceedance_probability(100))
    assert shifted_risk([amount], [2 * amount]) == shifted_risk([100], [200]) == 0


@pytest.mark.parametrize("dtype", ["M8[D]", "m8[D]"])
def test_curves_are_drawn_along_an_array_of_times(dtype):
    times, y = np.arange(30).astype(dtype)[:, None], np.arange(30).astype("m8[D]").astype("m8[h]")
    ax = plots.plot_curves(RobustSVR().fit(times, y), times, y)
    curve, points = (line.get_ydata() for line in ax.lines)
    assert curve[[0, -1]] == pytest.approx([0, 29], abs=1)
    assert points.tolist() == list(range(30))
