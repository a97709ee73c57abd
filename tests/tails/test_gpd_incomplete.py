"""`fit_gpd` with limits, deductibles, wild values and a bound on the shape."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.tools.numdiff import approx_hess

from tailsvm.tails import TailWarning, fit_gpd

LOSSES = Path(__file__).parents[3] / "shared/data/claims/lossalaefull.parquet"


def claims(seed, n=1500, shape=0.4, deductibles=(0.0,), limits=(np.inf,)):
    rng = np.random.default_rng(seed)
    losses = stats.genpareto(shape, scale=10).rvs(n, random_state=rng)
    low, high = rng.choice(deductibles, n), rng.choice(limits, n)
    seen = losses > low
    return np.minimum(losses, high)[seen], (losses >= high)[seen], low[seen]


def cost_of(y, censored, low, threshold):
    tail = y > threshold

    def cost(shape, scale):
        law = stats.genpareto(shape, threshold, scale)
        terms = np.where(censored[tail], law.logsf(y[tail]), law.logpdf(y[tail]))
        return -np.sum(terms - law.logsf(low[tail]))

    return cost


def minimum(cost, start):
    options = {"xatol": 1e-8, "fatol": 1e-10}
    return optimize.minimize(cost, start, method="Nelder-Mead", options=options)


def scipy_fit(y, censored, threshold):
    tail = y > threshold
    data = stats.CensoredData.right_censored(y[tail] - threshold, censored[tail])
    return stats.genpareto.fit(data, 0.3, floc=0, scale=np.mean(y[tail] - threshold))[::2]


def test_censoring_equals_scipy():
    y, censored, _ = claims(0, limits=(30, 60, 200))
    fit = fit_gpd(y, 5, censored)
    assert (fit.shape, fit.scale) == pytest.approx(scipy_fit(y, censored, 5), rel=1e-3)


@pytest.mark.skipif(not LOSSES.exists(), reason="needs ../shared")
def test_liability_claims_at_their_limits():
    table = pd.read_parquet(LOSSES)
    fit = fit_gpd(table.Loss, 100_000, censored=table.Censored)
    expected = scipy_fit(table.Loss.to_numpy(), table.Censored.to_numpy(bool), 100_000)
    assert (fit.shape, fit.scale) == pytest.approx(expected, rel=1e-3)
    assert round(fit.shape, 3) == 0.469
    with pytest.warns(TailWarning, match="round amounts .*7 at 500,000"):
        naive = fit_gpd(table.Loss, 100_000)
    assert naive.layer(500_000, 500_000) < 0.7 * fit.layer(500_000, 500_000)


@pytest.mark.parametrize(
    ("shape", "deductibles", "threshold"),
    [(0.4, (0, 3, 12), 5), (-0.2, (0, 8), 2), (0.3, (4, 9), 0)],
)
def test_truncation_equals_a_direct_maximisation(shape, deductibles, threshold):
    y, censored, low = claims(1, 600, shape, deductibles, limits=(25, 80))
    fit, cost = fit_gpd(y, threshold, censored, low), cost_of(y, censored, low, threshold)
    best = minimum(lambda p: cost(*p), [shape + 0.1, 11])
    assert (fit.shape, fit.scale) == pytest.approx(best.x, rel=1e-5)
    assert fit.log_likelihood == pytest.approx(-best.fun)
    covariance = np.linalg.inv(approx_hess(best.x, lambda p: cost(*p)))
    assert (fit.shape_se, fit.scale_se) == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-3)
    end = fit.shape_interval(0.9)[1]
    profile = minimum(lambda p: cost(end, p[0]), [fit.scale])
    assert 2 * (profile.fun - best.fun) == pytest.approx(stats.chi2(1).ppf(0.9), rel=5e-3)


def test_the_rate_is_kaplan_and_meiers():
    y, censored, low = claims(2, deductibles=(0, 3, 12), limits=(14, 40, 90))
    fit = fit_gpd(y, 20, censored, low)
    curve = SurvfuncRight(y, ~censored, entry=low)
    last = np.searchsorted(curve.surv_times, 20) - 1
    assert fit.exceedance_rate == pytest.approx(curve.surv_prob[last])
    assert fit.exceedance_rate_se == pytest.approx(curve.surv_prob_se[last])


def test_figures_are_given_the_least_deductible():
    y, _, low = claims(3, deductibles=(4, 9))
    below, at = fit_gpd(y, 0, truncated_at=low), fit_gpd(y, 4, truncated_at=low)
    assert below.exceedance_probability([1, 4, 30]) == pytest.approx(
        [1, 1, at.exceedance_probability(30)]
    )
    assert below.layer(10, 1) == pytest.approx(3 + at.layer(7, 4))
    assert below.quantile_interval(0.99) == pytest.approx(at.quantile_interval(0.99), rel=1e-3)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.5, 1.3])
def test_layers_are_integrals_and_add(shape):
    fit = fit_gpd(claims(4, shape=shape)[0], 5)
    area = integrate.quad(fit.exceedance_probability, 12, 52)[0]
    assert fit.layer(40, 12) == pytest.approx(area)
    assert fit.layer([10, 30], [12, 22]).sum() == pytest.approx(area)
    if shape > 1:
        with pytest.warns(TailWarning, match="unlimited layer is infinite"):
            assert fit.layer(np.inf, 12) == np.inf
    else:
        q = fit.quantile(0.9)
        assert q + fit.layer(np.inf, q) / 0.1 == pytest.approx(fit.expected_shortfall(0.9))


def test_a_layers_interval_is_its_profile_likelihoods():
    y, censored, low = claims(5, 400, limits=(40, 90))
    fit, cost = fit_gpd(y, 0, censored), cost_of(y, censored, low, 0)

    def price(shape, scale):
        ends = (1 + shape * np.array([50, 150]) / scale) ** (1 - 1 / shape)
        return scale / (1 - shape) * (ends[0] - ends[1])

    for end in fit.layer_interval(100, 50, 0.9):

        def profile(shape, end=end):
            return cost(shape, optimize.brentq(lambda s: price(shape, s) - end, 0.1, 100))

        deviance = 2 * (optimize.minimize_scalar(profile, bounds=(0.05, 0.9)).fun)
        assert deviance + 2 * fit.log_likelihood == pytest.approx(2.7055, rel=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("least", [-0.1, 0, 0.2])
@pytest.mark.parametrize("method", ["likelihood", "robust"])
def test_min_shape_binds(least, method):
    y, censored, low = claims(6, 200, shape=-0.25)
    fit, cost = fit_gpd(y, 0, method=method, min_shape=least), cost_of(y, censored, low, 0)
    best = minimum(lambda p: cost(least, p[0]), [10])
    assert fit.shape == least
    assert fit.scale == pytest.approx(best.x[0], rel=1e-5 if method == "likelihood" else 0.1)
    lower, upper = fit.shape_interval()
    assert lower == pytest.approx(least, abs=1e-9)
    assert fit.quantile_interval(0.99)[0] < fit.quantile(0.99) < fit.quantile_interval(0.99)[1]
    if method == "likelihood":
        profile = minimum(lambda p: cost(upper, p[0]), [10])
        assert 2 * (profile.fun - best.fun) == pytest.approx(3.8415, rel=2e-2)


def test_min_shape_that_does_not_bind_changes_nothing():
    y = claims(7)[0]
    assert fit_gpd(y, 5, min_shape=0.1).shape == pytest.approx(fit_gpd(y, 5).shape)


def test_the_robust_fit_is_consistent_under_limits_and_deductibles():
    y, censored, low = claims(8, 200_000, deductibles=(0, 5, 15), limits=(20, 50, 300))
    fit = fit_gpd(y, 0, censored, low, "robust")
    assert abs(fit.shape - 0.4) < 3 * fit.shape_se < 0.02
    assert abs(fit.scale - 10) < 3 * fit.scale_se < 0.2


@pytest.mark.slow
def test_the_robust_fit_resists_wild_claims_at_a_small_price():
    found = []
    for seed in range(30):
        y = claims(seed, 4000)[0] + 10
        wild = np.append(100 * y[:10], y[10:])
        fits = [
            fit_gpd(values, n_extremes=400, method=method)
            for method in ("likelihood", "robust")
            for values in (y, wild)
        ]
        found.append([(fit.shape, fit.shape_se) for fit in fits])
    (plain, plain_wild, robust, robust_wild), errors = np.transpose(found)
    assert np.mean(robust_wild - robust) < np.mean(plain_wild - plain) / 2
    assert errors[2].mean() < 1.15 * errors[0].mean()
    assert robust.std() == pytest.approx(errors[2].mean(), rel=0.3)


@pytest.mark.parametrize("shape", [0.01, 0.1])
def test_wild_values_leave_a_light_robust_tail_alone(shape):
    y = stats.genpareto(shape).ppf((np.arange(4000) + 0.5) / 4000)
    fit = fit_gpd(np.append(y, 100 * y[1000::300]), n_extremes=400, method="robust")
    assert fit.shape == pytest.approx(shape, abs=0.05)
    assert fit.shape_se == pytest.approx(1.13 * (1 + shape) / 20, rel=0.1)


def test_the_robust_fit_ignores_how_wild_a_value_is():
    y = claims(9)[0]
    near, far = (fit_gpd(np.append(y, top), 5, method="robust") for top in (1e6, 1e300))
    assert near.shape == pytest.approx(far.shape, abs=1e-6)


def test_an_endpoint_below_a_seen_value_is_announced():
    y = np.append(claims(10, shape=-0.3)[0], 500)
    with pytest.warns(TailWarning, match="500 was seen.* set min_shape=0"):
        fit_gpd(y, 0, method="robust")
    assert fit_gpd(y, 0, method="robust", min_shape=0).exceedance_probability(500) > 0


def test_piles_at_round_amounts_are_announced_unless_flagged():
    y, censored, _ = claims(11, limits=(25, 50, np.inf))
    with pytest.warns(TailWarning, match="tied at 2 round amounts"):
        fit_gpd(y, 5)
    assert fit_gpd(y, 5, censored=False).shape < fit_gpd(y, 5, censored).shape
    assert fit_gpd(np.round(claims(11)[0]), 5).n_exceedances > 800


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": True}, "5 of the 5 exceedances of 0 are censored"),
        ({"censored": [0, 0, 0, 0, 2]}, "censored must be true or false"),
        ({"truncated_at": [0, 0, 9, 0, 0], "censored": [0, 0, 1, 0, 0]}, "under its truncated_at"),
        ({"truncated_at": [1, 2, 4, 9, 30]}, "equal their truncated_at"),
        ({"method": "mle"}, "method must be"),
        ({"min_shape": -2}, "min_shape must be"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit_gpd([1, 2, 4, 9, 30], 0, **options)


def test_durations_are_days_in_any_unit():
    seconds = (claims(12)[0] * 86_400).astype("timedelta64[s]")
    expected = fit_gpd(seconds.astype(float) / 86_400, 5).scale
    for values in (seconds, seconds.astype("timedelta64[ms]"), pd.Series(seconds)):
        assert fit_gpd(values, np.timedelta64(120, "h")).scale == pytest.approx(expected)
    with pytest.raises(ValueError, match="missing"):
        fit_gpd(np.append(seconds, np.timedelta64("NaT", "s")), 5)
