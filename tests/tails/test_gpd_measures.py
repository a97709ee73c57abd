"""Risk measures against mpmath and SciPy, and their intervals against a direct profile."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, logit
from scipy.stats import binom, chi2, genpareto

from tailsvm.tails import TailWarning, fit_gpd


def fitted(shape=0.3, n=1000, n_extremes=100, seed=0):
    return fit_gpd(genpareto.rvs(shape, size=n, random_state=seed), n_extremes=n_extremes)


def tail(shape, scale=1.0, threshold=0.0):
    return replace(fitted(), shape=shape, scale=scale, threshold=threshold, exceedance_rate=0.1)


def deviance(fit, shape, scale):
    with np.errstate(all="ignore"):
        return 2 * (fit.log_likelihood - genpareto.logpdf(fit.excesses, shape, 0, scale).sum())


def least(function, start):
    return optimize.minimize(function, start, method="Nelder-Mead", options={"fatol": 1e-8}).fun


@pytest.mark.parametrize("shape", [-0.9, -0.2, -1e-12, 0, 1e-320, 1e-12, 1e-6, 0.5, 0.99])
def test_measures_agree_with_mpmath_and_are_continuous_at_shape_zero(shape):
    fit = tail(shape, scale=3.0, threshold=10.0)
    for level in 0.95, 0.999, 1 - 1e-7:
        with mpmath.workdps(400):
            xi = mpmath.mpf(shape or "1e-330")
            q = 10 + 3 * (((1 - mpmath.mpf(level)) / 0.1) ** -xi - 1) / xi
            expected = [float(q), float((q + 3 - xi * 10) / (1 - xi))]
        assert_allclose([fit.quantile(level), fit.expected_shortfall(level)], expected, rtol=1e-13)
        assert fit.exceedance_probability(float(q)) == pytest.approx(1 - level, rel=1e-9, abs=0)


@pytest.mark.parametrize("shape", [-0.4, 0, 0.4])
def test_shortfall_is_the_mean_beyond_the_quantile(shape):
    law = genpareto(shape, 10, 3)
    expected = law.expect(lb=law.isf(0.01 / 0.1), conditional=True)
    assert tail(shape, 3.0, 10.0).expected_shortfall(0.99) == pytest.approx(expected)


def test_shortfall_is_infinite_from_shape_one_on_and_says_so():
    fit = fitted(1.2, n_extremes=900)
    assert fit.shape == pytest.approx(1.2, abs=0.15)
    for heavy in fit, tail(1.0):
        with pytest.warns(TailWarning, match="shortfall is infinite"):
            assert np.all(heavy.expected_shortfall([0.95, 0.99]) == np.inf)
    assert np.isfinite(fit.quantile(0.999))


def test_far_probabilities_are_exact():
    assert_allclose(tail(0.5).exceedance_probability(1e12), 4e-25, rtol=1e-10)
    assert_allclose(tail(4.0, 1e-10).exceedance_probability(2.5e305), 1e-80, rtol=1e-10)
    assert tail(-0.5).exceedance_probability([2, 3, np.inf]).tolist() == [0, 0, 0]
    assert tail(0.5).exceedance_probability([0, np.inf]).tolist() == [0.1, 0]
    assert tail(0.0).exceedance_probability(np.inf) == 0


def test_the_tail_starts_at_the_threshold():
    assert tail(0.5, threshold=10.0).quantile(0.9) == pytest.approx(10, rel=1e-15)


def test_answers_have_the_shape_of_the_question():
    fit, levels = fitted(), np.array([[0.95, 0.99, 0.999], [0.96, 0.97, 0.98]])
    for method in (
        fit.quantile,
        fit.expected_shortfall,
        lambda level: fit.exceedance_probability(level * 10),
        lambda level: fit.quantile_interval(level)[0],
        lambda level: fit.expected_shortfall_interval(level)[1],
    ):
        assert isinstance(method(0.97), float)
        assert method(levels).shape == (2, 3)
        assert method(levels)[1, 1] == pytest.approx(method(0.97))


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        *(("quantile", level, "strictly between 0 and 1") for level in (0, 1, 95, np.nan)),
        ("expected_shortfall", [0.99, 0.5], "at least 0.9.*got 0.5"),
        ("quantile_interval", 0.5, "at least 0.9"),
        ("shape_interval", 95, "confidence must lie"),
        ("exceedance_probability", -1, "at least the threshold"),
        ("exceedance_probability", [1, np.nan], "got nan"),
    ],
)
def test_questions_outside_the_tail_are_refused(method, argument, message):
    with pytest.raises(ValueError, match=message):
        getattr(tail(0.5), method)(argument)


@pytest.mark.parametrize("confidence", [0.5, 0.99])
@pytest.mark.parametrize("shape", [-0.2, 0, 0.5, 2])
def test_shape_interval_ends_where_the_profile_says(shape, confidence):
    fit = fitted(shape)
    lower, upper = fit.shape_interval(confidence)
    assert lower < fit.shape < upper
    for end in lower, upper:
        profile = least(lambda s, end=end: deviance(fit, end, fit.scale * np.exp(s[0])), [1.0])
        assert profile == pytest.approx(chi2.ppf(confidence, 1), rel=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("fixed_rate", [True, False])
@pytest.mark.parametrize("measure", ["quantile", "expected_shortfall"])
@pytest.mark.parametrize(("shape", "level"), [(-0.2, 0.999), (0, 0.95), (0.4, 0.999)])
def test_intervals_end_where_the_profile_says(shape, level, measure, fixed_rate):
    fit = fitted(shape)

    def constrained_deviance(free, target):
        xi, rate = free[0], 0.1 if fixed_rate else expit(free[1])
        unit = genpareto.isf((1 - level) / rate, xi)
        if measure == "expected_shortfall":
            unit = (unit + 1) / (1 - xi)
        of_rate = 2 * (binom.logpmf(100, 1000, 0.1) - binom.logpmf(100, 1000, rate))
        total = deviance(fit, xi, (target - fit.threshold) / unit) + of_rate
        return total if np.isfinite(total) else 1e9

    lower, upper = getattr(fit, measure + "_interval")(level, fixed_rate=fixed_rate)
    assert lower < getattr(fit, measure)(level) < upper
    start = [0.1] if fixed_rate else [0.1, logit(0.1)]
    for end in lower, upper:
        profile = least(lambda free, end=end: constrained_deviance(free, end), start)
        assert profile == pytest.approx(chi2.ppf(0.95, 1), rel=1e-3)


def test_shortfall_interval_is_open_when_the_shape_may_reach_one():
    fit = fitted(0.8, n_extremes=40, seed=3)
    assert fit.shape < 1 < fit.shape_interval()[1]
    lower, upper = fit.expected_shortfall_interval(0.99)
    assert lower < fit.expected_shortfall(0.99) < upper == np.inf


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
@pytest.mark.parametrize("seed", range(20))
def test_small_samples_intervals_match_a_grid_over_the_region(seed):
    fit = fitted(0.5, n_extremes=4 + seed, seed=seed)
    if fit.at_boundary:
        assert np.isnan(fit.shape_interval()).all()
        return
    shapes = np.linspace(-1, 9, 201)
    scales = fit.excesses.max() * np.geomspace(1e-5, 10, 301)[:, None]
    logs = genpareto.logpdf(fit.excesses, shapes[:, None, None], scale=scales).sum(axis=-1)
    inside = shapes[(2 * (fit.log_likelihood - logs) <= chi2.ppf(0.95, 1)).any(axis=1)]
    assert_allclose(fit.shape_interval(), inside[[0, -1]], atol=0.1)


def test_with_sampling_weights_a_large_samples_interval_follows_the_sandwich():
    x = genpareto.rvs(0.3, size=10_000, random_state=0)
    # Weights that grow with the value make the sandwich differ from any effective count.
    fit = fit_gpd(x, 0, sample_weight=1 + np.log1p(x), weight_kind="sampling")
    naive = fit_gpd(x, 0, sample_weight=fit.weights)
    assert fit.shape_se > 1.1 * naive.shape_se
    assert np.ptp(fit.shape_interval()) == pytest.approx(2 * 1.96 * fit.shape_se, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["repeats", "sampling"])
def test_intervals_cover_the_true_quantiles(kind):
    rng, levels, trials = np.random.default_rng(0), [0.92, 0.999], 150
    law = genpareto(0.4)
    covered = np.zeros(2)
    for _ in range(trials):
        weights = rng.exponential(size=2000) if kind == "sampling" else None
        fit = fit_gpd(law.rvs(2000, rng), law.ppf(0.85), sample_weight=weights, weight_kind=kind)
        lower, upper = fit.quantile_interval(levels, 0.8)
        covered += (lower <= law.ppf(levels)) & (law.ppf(levels) <= upper)
    assert_allclose(covered / trials, 0.8, atol=3 * np.sqrt(0.8 * 0.2 / trials))
