"""Claims as they are recorded: copied, capped at a sum insured, cut by deductibles, or few."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score

from tailsvm import DistributionRegressor, InputError, KernelQuantileRegressor
from tailsvm.tails import TailWarning, fit_gpd

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")


def quick():
    return DistributionRegressor(KernelQuantileRegressor(kernel="linear"), n_jobs=1)


def plain(y, **options):
    return DistributionRegressor().fit(None, y, **options).predict_distribution()


@pytest.mark.slow
@pytest.mark.parametrize("as_weights", [False, True])
def test_the_levels_hold_on_new_rows_when_each_row_is_there_three_times(as_weights):
    rng, n = np.random.default_rng(0), 1500
    X = rng.random((n + 10_000, 4))
    y, model = rng.lognormal(9 + X[:, 0]), DistributionRegressor(n_jobs=1)
    rows = np.arange(n) if as_weights else rng.permutation(3 * n) % n
    model.fit(X[rows], y[rows], np.full(n, 3) if as_weights else None)
    quantiles = model.predict_distribution(X[n:]).quantile([0.1, 0.9, 0.99])
    above = np.mean(y[n:, None] > quantiles, axis=0)
    errors = np.sqrt(np.array([0.09, 0.09, 0.0099]) / n)
    assert np.all(np.abs(above - [0.9, 0.1, 0.01]) < 3 * errors)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
def test_a_real_file_that_is_there_twice_gives_the_same_figures(outside_data):
    table = pd.read_parquet(outside_data / "claims/fremarine.parquet")[:700]
    X, y = table.filter(regex="^Ship|InsuredValue|ClaimCateg|Deductible"), table.ClaimCharge
    once, twice = (
        DistributionRegressor(n_jobs=1).fit(X.iloc[rows], y.iloc[rows]).predict_distribution(X)
        for rows in (np.arange(700), np.arange(1400) % 700)
    )
    for d in (once, twice):
        assert d.pooled().layer(y.max()) == pytest.approx(y.mean(), rel=0.25)
    assert_allclose(twice.quantile([0.01, 0.99]), once.quantile([0.01, 0.99]), rtol=0.1)


@pytest.mark.slow
def test_amounts_of_both_signs_with_unequal_spreads_have_the_samples_mean():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 1))
    y = rng.lognormal(5 * X[:, 0], 1.2) - rng.lognormal(0, 1.5, 3000)
    d = quick().fit(X, y).predict_distribution(X).pooled()
    assert d.mean() == pytest.approx(y.mean(), rel=0.1)
    assert d.quantile(0.01) == pytest.approx(np.quantile(y, 0.01), rel=0.3)


def test_total_losses_among_damage_ratios_are_an_atom_with_nothing_above():
    rng = np.random.default_rng(0)
    ratios = np.where(rng.random(3000) < 0.03, 1, rng.beta(0.6, 4, 3000))
    d = plain(ratios)
    assert d.exceedance_probability(1) == 0
    assert d.exceedance_probability(1 - 1e-9) == pytest.approx(np.mean(ratios == 1), rel=0.05)
    assert d.quantile(0.99) == d.sample(1000, 0).max() == 1
    assert d.mean() == pytest.approx(ratios.mean(), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("follows_the_maximum", [False, True])
def test_no_figure_passes_a_rows_maximum(follows_the_maximum):
    rng = np.random.default_rng(1)
    X, insured = rng.random((1500, 1)), rng.lognormal(11, 1, 1500).round(-2)
    y = np.minimum(rng.pareto(1.1, 1500) * (insured / 20 if follows_the_maximum else 3000), insured)
    model = quick().fit(X, y, maximum=insured)
    every = model.predict_distribution(X, insured)
    totals = every.exceedance_probability(insured * (1 - 1e-9)).sum()
    assert totals == pytest.approx(np.sum(y == insured), rel=0.2)

    tops = np.array([10, 2e4, 3e5, 1e8])
    rows = model.predict_distribution(X[:4], tops)
    for d, top in [(rows, tops), (rows.pooled(), tops[-1:])]:
        figures = [d.quantile(1 - 1e-12), d.sample(500, 0).max(axis=1), d.layer(np.inf)]
        figures += [d.expected_shortfall(0.999), d.mean_interval()[1], d.layer_interval(np.inf)[1]]
        figures += [each.quantile(1 - 1e-9) for each in d.draws(3, 0)]
        assert np.all(figures <= top)
        assert not d.layer(1e9, top).any()
    with pytest.raises(InputError, match="needs maximum to predict"):
        model.predict(X)


@pytest.mark.slow
def test_a_segment_that_is_seen_only_far_out_borrows_from_the_other():
    rng, law = np.random.default_rng(0), stats.pareto(1.5)
    low = np.where(np.arange(1500) % 3, 1.0, 5.0)
    X = pd.DataFrame({"segment": np.where(low > 1, "b", "a")})
    model = DistributionRegressor(n_jobs=1).fit(X, low * law.rvs(1500, rng), truncated_at=low)
    d, truth = model.predict_distribution(X[:2]), 2 * (10**-0.5 - 20**-0.5)
    assert_allclose(d.layer(10, 10), truth, rtol=0.25)
    lower, upper = d.layer_interval(10, 10, 0.9)
    assert np.all((lower < truth) & (truth < upper))
    assert upper[0] / lower[0] > 1.5 * upper[1] / lower[1]


@pytest.mark.parametrize("seed", range(5))
def test_36_losses_give_an_interval_of_the_profile_likelihoods_order(seed):
    y = np.random.default_rng(seed).exponential(1e5, 36)
    with pytest.warns(TailWarning, match="rests on only"):
        (upper,) = plain(y).quantile_interval(0.99)[1]
    profile = fit_gpd(y, 0, min_shape=0).quantile_interval(0.99)[1]
    assert profile / 3 < upper < 3 * profile


def test_a_mean_that_lies_mostly_beyond_the_claims_says_so():
    y = stats.genpareto(0.93).ppf((np.arange(5000) + 0.5) / 5000)
    with pytest.warns(TailWarning, match=r"\d\d% of the mean lies beyond the largest claim"):
        plain(y).mean()


@pytest.mark.slow
def test_the_plain_tail_is_in_the_units_of_y():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 1))
    y = 1e4 * np.exp(X[:, 0]) * rng.pareto(2.5, 2000)
    assert quick().fit(X, y).gpd_.quantile(0.995) == pytest.approx(np.quantile(y, 0.995), rel=0.2)


def test_a_score_with_censored_rows_prefers_the_fit_that_allows_for_them():
    rng = np.random.default_rng(0)
    y, limits = 1000 * rng.pareto(2, 4000), rng.choice([300, 5000], 4000)
    seen, X, flags = np.minimum(y, limits), np.zeros((4000, 1)), {"censored": y >= limits}
    right = DistributionRegressor().fit(None, seen, **flags)
    naive = DistributionRegressor().fit(None, seen, censored=False)
    assert right.score(None, seen, **flags) > naive.score(None, seen, **flags)
    with pytest.warns(TailWarning, match="scored as complete"):
        assert right.score(None, seen) < naive.score(None, seen)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(quick(), X, seen, cv=KFold(2), params=flags)
    assert scores.mean() == pytest.approx(right.score(None, seen, **flags), rel=0.05)


def test_a_loss_at_its_limit_is_no_suspect():
    y = np.append(np.random.default_rng(0).exponential(1, 500), [300, 300, 300])
    assert len(DistributionRegressor().fit(None, y, censored=y == 300).suspects()["row"]) == 0


def test_increased_limit_factors_are_ratios_of_limited_means():
    y, limits = 1e4 * np.random.default_rng(0).pareto(2, 5000), np.array([5e4, 1e5, 1e6])
    table = plain(y).increased_limit_factors(limits, base=5e4)
    truth = limits / (1e4 + limits) / (5 / 6)
    assert_allclose(table["factor"], truth, rtol=0.05)
    assert np.all((table["lower"] <= truth + 1e-12) & (truth - 1e-12 <= table["upper"]))
    assert table["lower"][0] == table["upper"][0] == 1
