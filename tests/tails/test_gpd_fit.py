"""`fit_gpd` against SciPy, mpmath and R's published figures, and on awkward input."""

from dataclasses import FrozenInstanceError
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.stats import genpareto
from sklearn.svm import SVR

from tailsvm.tails import TailWarning, fit_gpd

DANISH = Path(__file__).parents[3] / "shared" / "data" / "danish.csv"


def draw(shape, n=200, seed=0):
    return genpareto.rvs(shape, scale=2.0, size=n, random_state=seed)


def summary(fit):
    return fit.shape, fit.scale, fit.shape_se, fit.scale_se, fit.correlation


def row_log_likelihood(x, shape, scale):
    return -mpmath.log(scale) - (1 + 1 / shape) * mpmath.log1p(shape * mpmath.mpf(x) / scale)


def exact_derivatives(x, weights, fit):
    """Return the rows' weighted scores and the information in (shape, scale), from mpmath."""
    with mpmath.workdps(60):
        at = mpmath.mpf(fit.shape), mpmath.mpf(fit.scale)

        def derivative(order):
            rows = [mpmath.diff(lambda *p, v=v: row_log_likelihood(v, *p), at, order) for v in x]
            return weights * np.array(rows, dtype=float)

        scores = np.array([derivative((1, 0)), derivative((0, 1))])
        second = [[derivative((2 - i - j, i + j)).sum() for i in (0, 1)] for j in (0, 1)]
    return scores, -np.array(second)


def exponential_looking(n=40):
    """Return a sample whose fitted shape is 0, since its deviation equals its mean."""
    x = draw(0, n)
    return x ** optimize.brentq(lambda p: np.std(x**p) - np.mean(x**p), 0.3, 3, xtol=1e-15)


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("shape", [-0.3, -0.05, 0, 0.2, 0.5, 1.2, 3])
def test_agrees_with_scipy(shape, n):
    x = draw(shape, n, seed=n)
    fit = fit_gpd(x + 7, threshold=7)
    theirs = genpareto.fit(x, floc=0)
    assert_allclose([fit.shape, fit.scale], theirs[::2], atol=1e-3)
    assert fit.log_likelihood == pytest.approx(genpareto.logpdf(x, fit.shape, 0, fit.scale).sum())
    assert fit.log_likelihood >= genpareto.logpdf(x, *theirs).sum() - 1e-9


@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
@pytest.mark.parametrize("seed", range(30))
def test_small_samples_reach_the_global_maximum(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng.uniform(-1, 2), rng.integers(3, 15), seed)
    shapes = np.linspace(-1, 8, 150)[:, None, None]
    scales = np.geomspace(x.min() / 10, x.max() * 2, 150)[:, None]
    on_grid = genpareto.logpdf(x, shapes, scale=scales).sum(axis=-1).max()
    fit = fit_gpd(x, 0)
    assert genpareto.logpdf(x, fit.shape, scale=fit.scale).sum() >= on_grid - 1e-9


@pytest.mark.parametrize("kind", ["repeats", "sampling"])
@pytest.mark.parametrize("x", [draw(-0.1, 40), draw(0.7, 40), exponential_looking()])
def test_score_and_errors_agree_with_mpmath(x, kind):
    weights = np.random.default_rng(1).uniform(0.5, 2, 40) if kind == "sampling" else np.ones(40)
    fit = fit_gpd(x, 0, sample_weight=weights, weight_kind=kind)
    scores, information = exact_derivatives(x, weights, fit)
    covariance = np.linalg.inv(information)
    if kind == "sampling":
        covariance = covariance @ scores @ scores.T @ covariance
    errors = np.sqrt(np.diag(covariance))
    assert_allclose(scores.sum(axis=1), 0, atol=1e-9)
    assert_allclose(summary(fit)[2:], [*errors, covariance[0, 1] / errors.prod()], rtol=1e-9)


def test_an_exponential_sample_gives_shape_zero():
    x = exponential_looking()
    fit = fit_gpd(x, 0)
    assert_allclose([fit.shape, fit.scale], [0, x.mean()], atol=1e-12)


@pytest.mark.skipif(not DANISH.exists(), reason="needs the Danish fire claims")
def test_danish_residuals_give_the_figures_of_the_thesis():
    loss = pd.read_csv(DANISH)["loss"].to_numpy()
    rows = np.arange(len(loss))[:, None]
    x = (rows - rows.mean()) / rows.std(ddof=1)
    # The absolute loss is twice the median's pinball loss.
    median = SVR(gamma=15.69867, C=0.85075 / 2, epsilon=0).fit(x, loss).predict(x)
    fit = fit_gpd(loss - median, threshold=10)
    assert fit.n_exceedances == 86
    assert_allclose(summary(fit)[:4], [0.498, 7.824, 0.149, 1.377], rtol=0.004)


@pytest.mark.parametrize("unit", [1e6, 1e-300, 1e300])
def test_the_shape_ignores_units(unit):
    x = draw(0.4)
    plain, scaled = fit_gpd(x, 1), fit_gpd(x * unit, unit)
    assert_allclose(summary(scaled), np.multiply(summary(plain), [1, unit, 1, unit, 1]), rtol=1e-10)
    assert_allclose(
        np.divide(scaled.quantile_interval(0.999), unit), plain.quantile_interval(0.999)
    )


def test_an_outlier_at_the_largest_double_is_fitted_exactly():
    x = np.append(draw(0.5, 30) / 1000, 1.7e308)
    fit = fit_gpd(x, 0)
    assert_allclose(exact_derivatives(x, 1, fit)[0].sum(axis=1) * [1, fit.scale], 0, atol=1e-9)
    assert fit.shape_interval()[0] < fit.shape < fit.shape_interval()[1]


def test_weights_count_repeats():
    x = np.append(1e300, draw(0.3, 300))
    weights = np.append(0, np.random.default_rng(0).integers(0, 4, 300))
    for choice in {"threshold": 1}, {"n_extremes": 100}:
        weighted = fit_gpd(x, **choice, sample_weight=weights)
        repeated = fit_gpd(np.repeat(x, weights), **choice)
        assert weighted.n_exceedances == repeated.n_exceedances
        assert_allclose(summary(weighted), summary(repeated))
        assert_allclose(weighted.quantile_interval(0.99), repeated.quantile_interval(0.99))


def test_sampling_weights_have_no_units():
    x, weights = draw(0.3), np.random.default_rng(0).exponential(size=200)
    small, large = (
        fit_gpd(x, n_extremes=80, sample_weight=weights * unit, weight_kind="sampling")
        for unit in (1e-200, 1e200)
    )
    assert small.n_exceedances == 80 > small.effective_exceedances
    assert_allclose(summary(small), summary(large))
    assert_allclose(small.quantile_interval(0.99), large.quantile_interval(0.99))


def test_n_extremes_takes_the_next_value_down_and_keeps_ties_together():
    x = np.sort(draw(0.5))
    assert fit_gpd(x, n_extremes=86).threshold == x[-87]
    x[-88:-85] = x[-86]
    fit = fit_gpd(x, n_extremes=86)
    assert (fit.threshold, fit.n_exceedances, fit.exceedance_rate) == (x[-89], 88, 0.44)


def test_rounded_values_are_fitted_without_a_warning():
    x = np.ceil(draw(0.2, 2000) * 5) / 5
    assert fit_gpd(x, 0).shape == pytest.approx(genpareto.fit(x, floc=0)[0], abs=1e-3)


@pytest.mark.parametrize("wrap", [list, pd.Series, pd.DataFrame, pl.Series, lambda x: x[::-1]])
def test_containers_and_order_do_not_matter(wrap):
    x = draw(0.5)
    assert_allclose(summary(fit_gpd(wrap(x), 1)), summary(fit_gpd(x, 1)))


def test_the_result_is_frozen_and_owns_its_arrays():
    x, weights = draw(0.5), np.ones(200)
    fit = fit_gpd(x, 0, sample_weight=weights)
    x[0] = weights[0] = 0
    assert fit.excesses[0] > 0 < fit.weights[0]
    with pytest.raises(FrozenInstanceError):
        fit.shape = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.excesses[0] = 0


def test_five_evenly_spaced_excesses_are_a_boundary_fit():
    with pytest.warns(TailWarning, match="Boundary fit, not an estimate: the 5 excesses"):
        fit = fit_gpd([11, 12, 13, 14, 15], 10)
    assert fit.at_boundary
    assert (fit.shape, fit.endpoint) == (-1, 15)
    intervals = (
        fit.shape_interval(),
        fit.quantile_interval(0.9),
        fit.expected_shortfall_interval(0.9),
    )
    assert np.isnan([(fit.shape_se, fit.scale_se), *intervals]).all()


def test_a_shape_below_minus_one_half_is_found_and_flagged():
    x = draw(-0.8, 1000)
    with pytest.warns(TailWarning, match="only rough"):
        fit = fit_gpd(x, 0)
    assert not fit.at_boundary
    assert fit.shape == pytest.approx(genpareto.fit(x, -0.8, floc=0, scale=3)[0], abs=1e-3)
    assert fit.endpoint > x.max()


def test_one_dominant_sampling_weight_is_flagged():
    x, weights = [0.981, 1.912, 1.484, 0.553], [21.246, 0.343, 33.007, 154.914]
    with pytest.warns(TailWarning) as caught:
        fit = fit_gpd(x, 0, sample_weight=weights, weight_kind="sampling")
    assert any("4 exceedances count as 1.7" in str(warning.message) for warning in caught)
    lower, upper = fit.quantile_interval(0.9999)
    assert lower <= fit.quantile(0.9999) * (1 + 1e-12) < upper


def test_a_policy_limit_is_flagged():
    with pytest.warns(TailWarning, match=r"\d+ values are tied at the largest, 30"):
        fit_gpd(np.minimum(draw(0.5, 1000), 30), 0)


def test_values_a_rounding_error_above_the_threshold_are_flagged():
    with pytest.warns(TailWarning, match="barely above the threshold"):
        fit_gpd(np.append(draw(0.3, 80), np.full(20, 1e-16)), 0)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 3], {"threshold": 5}, "leaves 0 exceedances.*largest value is 3.*Lower"),
        ([1, 2, 3], {"threshold": 1}, "leaves 2 exceedances"),
        ([1, 2] + [50] * 10, {"threshold": 5}, "All 10 exceedances are tied at 50.*Lower"),
        ([1, 2, 3], {}, "one of threshold and n_extremes"),
        ([1, 2, 3], {"threshold": 0, "n_extremes": 3}, "one of threshold and n_extremes"),
        ([1, 2, 3], {"threshold": np.nan}, "threshold contains NaN"),
        ([1, 2, 3], {"n_extremes": 3}, "only 2 values lie above"),
        ([1, 2, 3], {"n_extremes": 0.1}, "n_extremes must be an integer"),
        ([1, np.nan, np.nan], {"threshold": 0}, "2 of 3 rows, first in row 1"),
        ([1, 2, np.inf], {"threshold": 0}, "infinity in 1 of 3 rows, first in row 2"),
        (["1", "n/a"], {"threshold": 0}, "values must hold numbers"),
        ([], {"threshold": 0}, "one column"),
        (np.ones((4, 2)), {"threshold": 0}, r"shape \(4, 2\)"),
        ([1, 2, 1e308], {"threshold": -1e308}, "overflows"),
        ([1, 2, 3], {"threshold": 0, "weight_kind": "exposure"}, "weight_kind must be"),
        ([1, 2, 3], {"threshold": 0, "sample_weight": [1, 1]}, "but there are 3 rows"),
        ([1, 2, 3], {"threshold": 0, "sample_weight": [1, -1, 1]}, "negative; row 1 has -1"),
        ([1, 2, 3], {"threshold": 0, "sample_weight": [0, 0, 0]}, "Every sample_weight is zero"),
        ([1, 2, 3], {"threshold": 0, "sample_weight": [0.2, 0.3, 0.5]}, "weight_kind='sampling'"),
    ],
)
def test_bad_input_is_refused_by_name(values, options, message):
    with pytest.raises(ValueError, match=message):
        fit_gpd(values, **options)
