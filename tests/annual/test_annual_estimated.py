"""Counts from past years and from tariffs, and totals that carry the errors of fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from tailsvm import (
    DistributionRegressor,
    Frequency,
    InputError,
    KernelTweedieRegressor,
    Treaty,
    annual_loss,
    plots,
)

ONE = stats.randint(1, 2)  # With claims of size 1, the total is the count.


def fitted(means, swing, **settings):
    rng = np.random.default_rng(0)
    swings = rng.gamma(swing**-2, swing**2, (40, len(means))) if swing else np.ones((40, 1))
    return [Frequency.from_counts(counts, **settings) for counts in rng.poisson(means * swings)]


def test_poisson_counts_stay_poisson():
    found = fitted(np.full(10, 100), 0)
    assert np.mean([each.variance == each.mean and each.trend is None for each in found]) > 0.75


def test_wide_swings_are_not_taken_as_poisson():
    found = fitted(np.full(10, 100), 0.3)
    assert min(each.variance / each.mean for each in found) > 2
    assert np.median([each.variance for each in found]) == pytest.approx(1000, rel=0.25)
    assert np.mean([each.trend is None for each in found]) > 0.85


@pytest.mark.parametrize("growth", [0.08, -0.08, 0.6])
def test_a_trend_is_not_taken_as_variance(growth):
    found = fitted(200 * (1 + growth) ** np.arange(-10.0, 0), 0)
    assert np.median([each.trend for each in found]) == pytest.approx(growth, rel=0.05)
    assert np.median([each.mean for each in found]) == pytest.approx(200, rel=0.03)
    assert np.median([each.variance / each.mean for each in found]) == 1


def test_exposure_explains_counts_and_scales_next_year():
    counts, exposure = [50, 0, 210, 395, 800], [1, 0, 4, 8, 16]
    found = Frequency.from_counts(counts, exposure, 32)
    assert (found.trend, found.variance) == (None, found.mean)
    assert found.mean == pytest.approx(32 * sum(counts) / sum(exposure))
    assert Frequency.from_counts(counts, exposure).mean == pytest.approx(found.mean / 2)
    assert Frequency.from_counts(counts, trend=False).variance > 100 * np.mean(counts)


def test_a_short_history_widens_the_count_as_the_conjugate_formula_does():
    counts = [3, 2, 4, 3, 2, 3, 4, 3]
    year, amounts = annual_loss(ONE, Frequency.from_counts(counts, trend=False)), np.arange(8)
    assert year.mean() == pytest.approx(3)
    assert_allclose(year.cdf(amounts), stats.nbinom.cdf(amounts, 24, 8 / 9), atol=0.008)
    plain = annual_loss(ONE, Frequency.from_counts(counts), parameter_error=False)
    assert_allclose(plain.cdf(amounts), stats.poisson.cdf(amounts, 3), atol=1e-9)
    assert_allclose(
        year.premium_interval(Treaty(1), 0.9), stats.gamma.interval(0.9, 24, 0, 1 / 8), 0.04
    )


@pytest.mark.parametrize("counts", [[0] * 10, [7], [0, 0, 0, 0, 9], [1e6, 2e6, 5e5], [0.5, 1.5]])
def test_odd_histories_give_a_count_with_an_error(counts):
    means = [each.mean for each in Frequency.from_counts(counts).draws(50, 0)]
    assert 0 < min(means) < max(means) < 100 * (max(counts) + 1)


def test_thresholds_that_varied_are_allowed_for():
    rng = np.random.default_rng(0)
    years = np.repeat(np.arange(2015, 2025), rng.poisson(400, 10))
    sizes, thresholds = stats.pareto(1.5).rvs(len(years), rng), np.where(years < 2020, 3.0, 1.0)
    seen = sizes > thresholds
    model = DistributionRegressor().fit(
        None, sizes[seen], truncated_at=thresholds[seen], dates=years[seen]
    )
    count = Frequency.from_history(model)
    assert count.trend is None
    assert count.mean == pytest.approx(400, rel=0.05)
    assert count.variance < 2 * count.mean
    assert Frequency.from_history(model, growth=1.1).mean == pytest.approx(1.1 * count.mean)


def test_a_year_that_is_only_partly_on_record_counts_for_its_part():
    rng = np.random.default_rng(1)
    days = np.datetime64("2019-10-01") + rng.integers(0, 365 * 4 + 183, 1350).astype("m8[D]")
    model = DistributionRegressor().fit(None, rng.lognormal(size=1350), dates=days)
    assert_allclose(model.history_.exposure, [0.25, 1, 1, 1, 1, 0.25], atol=0.02)
    count = Frequency.from_history(model)
    assert (count.trend, count.mean) == (None, pytest.approx(300, rel=0.01))


def test_the_burning_cost_has_every_year_and_the_annual_terms():
    treaty = Treaty(10, 5, aggregate_deductible=3, reinstatements=[])
    dates = pd.to_datetime(["2020-12-31", "2020-01-01", "2022-06-30", "2022-01-01"])
    table = treaty.burning_cost([30, 12, 9, 2], dates)
    expected = {"year": [2020, 2021, 2022], "claims": [2, 0, 2], "gross": [42, 0, 11]}
    assert {k: v.tolist() for k, v in table.items()} == expected | {"ceded": [10, 0, 1]}
    with pytest.raises(InputError, match="dates contains a missing value"):
        treaty.burning_cost([1, 2], [2020, None])


@pytest.fixture(scope="module")
def claim():
    losses = stats.pareto(1.5).rvs(150, np.random.default_rng(3))
    return DistributionRegressor().fit(None, losses).predict_distribution(None)


def test_without_error_the_total_is_that_of_the_fit(claim):
    year = annual_loss(claim, 15, parameter_error=False)
    assert year.premium(Treaty(20, 10)) == pytest.approx(15 * claim.layer(20, 10)[0], rel=1e-5)
    assert year.mean() == pytest.approx(15 * claim.mean()[0], rel=1e-5)


def test_the_predictive_total_is_the_mixture_of_the_draws(claim):
    year, rng = annual_loss(claim, 15, n_draws=64, random_state=5), np.random.default_rng(0)
    draws, totals = claim.draws(64, np.random.default_rng(5)), []
    for each in draws:
        owners = np.repeat(np.arange(1000), rng.poisson(15, 1000))
        totals.append(np.bincount(owners, each.sample(len(owners), rng)[0], 1000))
    levels = np.array([0.1, 0.5, 0.9, 0.995])
    shares = np.mean(np.ravel(totals) <= year.quantile(levels)[:, None], axis=1)
    assert np.all(np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / 64_000))
    assert year.quantile(0.995) > annual_loss(claim, 15, False).quantile(0.995)

    prices = 15 * np.ravel([each.layer(20, 10) for each in draws])
    assert year.premium(Treaty(20, 10)) == pytest.approx(prices.mean(), rel=1e-4)
    assert_allclose(year.premium_interval(Treaty(20, 10), 0.8), np.sort(prices)[[6, 57]], 1e-3)


def test_a_fit_with_a_mean_keeps_one_and_its_stated_error_holds_other_draws(claim):
    years = [annual_loss(claim, 15, random_state=seed) for seed in range(3)]
    assert years[0].mean() < years[0].expected_shortfall(0.5) < np.inf
    assert np.ptp([each.quantile(0.995) for each in years]) < 4 * years[0].numerical_error()
    assert repr(annual_loss(claim, 15)) == repr(years[0])


@pytest.mark.slow
def test_a_book_from_a_tariff_and_sizes_by_row():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"region": rng.choice(list("AB"), 6000), "age": rng.uniform(20, 70, 6000)})
    exposure, is_b = rng.uniform(0.5, 1, 6000), (X["region"] == "B").to_numpy()
    counts = rng.poisson(exposure * np.where(is_b, 0.1, 0.3))
    rows = np.repeat(np.arange(6000), counts)
    amounts = rng.lognormal(np.where(is_b, 2, 0)[rows], 0.7)
    tariff = KernelTweedieRegressor().fit(X, counts, exposure=exposure)
    sizes = DistributionRegressor().fit(X.iloc[rows], amounts).predict_distribution(X)
    count = Frequency.from_tariff(tariff, X, exposure)

    plain = annual_loss(sizes, count, parameter_error=False)
    assert plain.mean() == pytest.approx(count.rates @ sizes.mean(), rel=1e-5)
    pooled = annual_loss(sizes.pooled(count.rates), Frequency(count.mean, count.variance), False)
    assert pooled.quantile(0.995) == pytest.approx(plain.quantile(0.995), rel=1e-5)

    # One year's data: the error of the fit is about as large as the year's own noise.
    year = annual_loss(sizes, count, n_draws=64)
    spreads = [np.ptp(each.quantile([0.1, 0.9])) for each in (year, plain)]
    assert 1.2 < spreads[0] / spreads[1] < 1.8
    table = year.allocation(0.99, by=X["region"])
    assert table["expected_shortfall"].sum() == pytest.approx(year.expected_shortfall(0.99))
    assert table["share"][1] > amounts[is_b[rows]].sum() / amounts.sum()
    with pytest.raises(InputError, match="severity has 6,000 rows, but claims has 10"):
        annual_loss(sizes, count.rates[:10])


def test_a_tariffs_error_and_swings_reach_the_count():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": np.repeat(range(2010, 2022), 500), "age": rng.integers(20, 70, 6000)})
    counts = rng.poisson(np.repeat(np.exp(0.2 * np.tile([1, -1, -1, 1], 3)), 500))
    swinging = Frequency.from_tariff(
        KernelTweedieRegressor().fit(X, counts), X[:500].assign(year=2022)
    )
    assert swinging.contagion**0.5 == pytest.approx(0.22, abs=0.04)

    counts, book = rng.poisson(0.1, 6000), X[["age"]].sample(50_000, replace=True, random_state=0)
    steady = Frequency.from_tariff(KernelTweedieRegressor().fit(X[["age"]], counts), book, 0.5)
    totals = [each.mean for each in steady.draws(400, 0, np.zeros(50_000, int))]
    assert np.mean(totals) == pytest.approx(25_000 * counts.mean(), rel=0.01)
    assert np.std(totals) / steady.mean == pytest.approx(counts.sum() ** -0.5, rel=0.15)


def test_the_plots_show_the_figures():
    year, tower = annual_loss(stats.lognorm(1), 10), [Treaty(30, 20), Treaty(5, 5)]
    ax = plots.plot_exceedance_curve(year, tower, longest=200, ax=Figure().subplots())
    ends = [each.quantile(0.995) for each in (year, year.ceded(tower), year.retained(tower))]
    assert_allclose([line.get_ydata()[-1] for line in ax.lines], ends)
    ax = plots.plot_tower(year, tower, ax=Figure().subplots())
    assert_allclose([bar.get_width() for bar in ax.containers[0]], list(map(year.premium, tower)))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "5", "10", "20", "50"]
    assert [text.get_text() for text in ax.texts].count("Retained") == 2
