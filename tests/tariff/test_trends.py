"""Trends as a rate a year, and prices beyond the range of the data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from tailsvm import DataWarning, KernelTweedieRegressor, RatingFactor


def inflated(seed, as_dates=False, rate=0.06, swing=0.0, n=4000, n_years=6, **settings):
    rng = np.random.default_rng(seed)
    years = rng.uniform(0, n_years, n) if as_dates else rng.integers(n_years, size=n)
    days = np.datetime64("2019-01-01") + (years * 365.25).astype(int)
    X = pd.DataFrame({"when": days if as_dates else 2019 + years, "age": rng.integers(18, 80, n)})
    level = (1 + rate) ** years * np.exp(rng.normal(0, swing, n_years))[years.astype(int)]
    return KernelTweedieRegressor(2, **settings).fit(X, rng.gamma(2, 500 * level))


@pytest.mark.parametrize("as_dates", [False, True])
@pytest.mark.parametrize("rate", [0.06, -0.1])
def test_a_trend_is_a_rate_a_year_with_the_error_of_a_regression(as_dates, rate):
    trends = inflated(0, as_dates, rate).trends_
    assert list(trends) == ["when"]
    error = np.sqrt(0.5 / 4000 / 3)  # The dispersion, the rows, and the variance of the years.
    assert trends["when"]["rate"] == pytest.approx(rate, abs=3 * error)
    assert trends["when"]["lower"] < trends["when"]["rate"] < trends["when"]["upper"]
    # It is wider than the regression's, since six years leave their own swings in doubt.
    assert 1 < (trends["when"]["upper"] - trends["when"]["lower"]) / (2 * 1.96 * error) < 2


@pytest.mark.parametrize("as_dates", [False, True])
def test_a_monotone_column_keeps_its_trend(as_dates):
    trend = inflated(1, as_dates, factors={"when": RatingFactor("increasing")}).trends_["when"]
    assert 0.02 < trend["lower"] < 0.06 < trend["upper"] < 0.1


def test_a_curve_that_turns_up_at_its_end_does_not_fall_beyond_it():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 76, 30_000)
    y = rng.poisson(0.3 * (1 + 2 * np.exp((18 - age) / 6) + np.maximum(age - 60, 0) / 40))
    prices = KernelTweedieRegressor().fit(age[:, None], y).predict([[60], [75], [80], [88]])
    assert np.all(np.diff(prices) >= 0)


@pytest.mark.slow
def test_its_interval_covers():
    n_covered = 0
    for seed, rate in enumerate([0, 0.015, 0.06] * 15):
        found = inflated(seed, rate=rate, n=1000).trends_["when"]
        n_covered += found["lower"] <= rate <= found["upper"]
    assert n_covered >= binom.ppf(0.01, 45, 0.95)


@pytest.mark.slow
def test_intervals_allow_for_the_swings_of_years():
    covered, next_year = [], pd.DataFrame({"when": [2027], "age": 40})
    for seed, luck in enumerate(np.random.default_rng(0).normal(0, 0.05, 25)):
        model = inflated(seed, swing=0.05, n=8000, n_years=8)
        trend, (lower, upper) = model.trends_["when"], model.predict_interval(next_year)
        truth = 1000 * 1.06**8 * np.exp(luck)
        covered.append([trend["lower"] < 0.06 < trend["upper"], lower[0] < truth < upper[0]])
    assert np.all(np.mean(covered, axis=0) >= 0.8)


def test_swings_from_year_to_year_are_told_from_the_trend():
    assert inflated(0, n_years=20).period_variance_ < 0.04**2
    assert 0.12**2 < inflated(0, swing=0.2, n_years=20).period_variance_ < 0.3**2


def test_a_trend_goes_on_for_twice_the_range_and_is_then_held_with_a_warning():
    model = inflated(0)

    def prices(years):
        return model.predict(pd.DataFrame({"when": years, "age": 40}))

    growth = np.diff(np.log(prices(np.arange(2024, 2035))))
    np.testing.assert_allclose(np.expm1(growth), model.trends_["when"]["rate"], atol=0.004)
    with pytest.warns(DataWarning, match="when"):
        np.testing.assert_allclose(prices([2036, 2100]) / prices([2034]), 1, rtol=0.01)


@pytest.mark.parametrize("skewed", [False, True])
def test_sums_insured_several_times_the_largest_follow_their_trend(skewed):
    rng = np.random.default_rng(0)
    insured = rng.lognormal(12, 0.8, 4000) if skewed else rng.uniform(5e4, 1e6, 4000)
    model = KernelTweedieRegressor(2).fit(insured[:, None], rng.gamma(2, insured / 40))
    at = insured.max() * np.array([[1], [2.5], [5]])
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        prices, (lower, upper) = model.predict(at), model.predict_interval(at)
    truth = at[:, 0] / 20
    np.testing.assert_allclose(prices, truth, rtol=0.15)
    assert np.all((lower < truth) & (truth < upper))
    assert np.all(np.diff(upper / lower) > 0)
