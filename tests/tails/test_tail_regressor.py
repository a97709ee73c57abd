"""ParetoTailRegressor, against known distributions, SciPy and numerical integration."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tailsvm import KernelQuantileRegressor, ParetoTailRegressor, RobustSVR
from tailsvm.tails import TailWarning

NOISE = stats.genpareto(0.4)
POINTS = np.linspace(0.1, 0.9, 5)[:, None]


def scale(X):
    return 1 + 3 * X[:, 0]


def draw(n_rows, seed=0, noise=NOISE):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 1))
    return X, scale(X) * noise.rvs(n_rows, random_state=rng)


def untuned(**settings):
    return ParetoTailRegressor(KernelQuantileRegressor(width=3.0, tol=1e-8), **settings)


@pytest.fixture(scope="module")
def model():
    return untuned().fit(*draw(20_000))


def test_it_recovers_a_known_tail(model):
    for level in (0.5, 0.8, 0.99, 0.999):
        truth = scale(POINTS) * NOISE.ppf(level)
        assert model.predict_quantiles(POINTS, level) == pytest.approx(truth, rel=0.12)
    truth = scale(POINTS) * NOISE.expect(lb=NOISE.ppf(0.99), conditional=True)
    assert model.expected_shortfall(POINTS, 0.99) == pytest.approx(truth, rel=0.12)
    assert model.n_exceedances_ == pytest.approx(2000, abs=10)


def test_the_tail_is_scipys_fit_to_the_standardised_excesses(model):
    X, y = draw(20_000)
    median, threshold = model.predict_quantiles(X, [0.5, 0.9]).T
    excesses = (y - threshold) / (threshold - median)
    shape, _, beta = stats.genpareto.fit(excesses[excesses > 2e-3], floc=0)
    assert (model.gpd_.shape, model.gpd_.scale) == pytest.approx((shape, beta), rel=1e-3)


@pytest.mark.slow
def test_the_default_estimator_tunes_itself():
    noise = stats.invweibull(2)
    far = ParetoTailRegressor().fit(*draw(1500, noise=noise)).predict_quantiles(POINTS, 0.99)
    assert np.abs(np.log(far / (scale(POINTS) * noise.ppf(0.99)))).mean() < 0.25


@pytest.mark.filterwarnings("ignore:Column 0 holds a value far outside")
def test_quantiles_are_continuous_and_ordered_across_the_threshold(model):
    X = np.linspace(-3, 4, 50)[:, None]
    quantiles = model.predict_quantiles(X, np.linspace(0.1, 0.9999, 500))
    assert np.all(np.diff(quantiles) >= 0)
    near = [0.9 - 1e-9, 0.9 + 1e-9]
    for measure in (model.predict_quantiles, model.expected_shortfall):
        below, above = measure(X, near).T
        assert below == pytest.approx(above, rel=1e-6)


def test_the_probability_inverts_the_quantile(model):
    levels = np.array([0.11, 0.3, 0.5, 0.85, 0.9, 0.99, 1 - 1e-9])
    found = model.exceedance_probability(POINTS, model.predict_quantiles(POINTS, levels))
    assert found == pytest.approx(np.tile(1 - levels, (len(POINTS), 1)), rel=1e-6)
    with pytest.warns(TailWarning, match="only a lower bound"):
        assert model.exceedance_probability(POINTS, -5) == pytest.approx(0.9)


@pytest.mark.parametrize("level", [0.2, 0.75, 0.9, 0.995])
def test_the_shortfall_is_the_mean_of_the_quantiles_beyond(model, level):
    depths = np.linspace(0, 30, 30_001)
    quantiles = model.predict_quantiles(POINTS, 1 - (1 - level) * np.exp(-depths))
    mean = integrate.simpson(quantiles * np.exp(-depths), x=depths)
    assert model.expected_shortfall(POINTS, level) == pytest.approx(mean, rel=1e-5)


def test_a_tail_without_a_mean_says_so():
    heavy = untuned().fit(*draw(3000, noise=stats.genpareto(1.5)))
    with pytest.warns(TailWarning, match="infinite"):
        assert np.isinf(heavy.expected_shortfall(POINTS, [0.5, 0.99])).all()


def test_intervals_hold_the_estimate_and_widen_with_fewer_rows(model):
    widths = []
    for tail in (model, untuned().fit(*draw(2000))):
        lower, upper = tail.quantile_interval(POINTS, 0.999)
        estimate = tail.predict_quantiles(POINTS, 0.999)
        assert np.all((lower < estimate) & (estimate < upper))
        assert np.all(tail.expected_shortfall_interval(POINTS, 0.999)[0] > lower)
        widths.append(np.log(upper / lower).mean())
    assert widths[1] / widths[0] == pytest.approx(np.sqrt(10), rel=0.3)


def test_the_backtest_accepts_new_rows_and_rejects_inflated_ones(model):
    X, y = draw(5000, seed=1)
    test = model.backtest(X, y, [0.95, 0.99])
    counts = (y[:, None] > model.predict_quantiles(X, test.levels)).sum(axis=0)
    assert test.observed.tolist() == counts.tolist()
    assert test.expected == pytest.approx([250, 50])
    law = stats.binom(5000, 1 - test.levels)
    two_sided = np.minimum(2 * np.minimum(law.cdf(counts), law.sf(counts - 1)), 1)
    assert test.p_value == pytest.approx(two_sided)
    assert test.p_value.min() > 0.01 > model.backtest(X, 1.5 * y, [0.95, 0.99]).p_value.max()
    assert "observed" in str(test)


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1, 20), (1e-3, -5)])
def test_answers_follow_the_units_and_origin_of_y(factor, shift):
    X, y = draw(800)
    plain, moved = (untuned().fit(X, each) for each in (y, factor * y + shift))
    far = (moved.predict_quantiles(POINTS, 0.999) - shift) / factor
    assert far == pytest.approx(plain.predict_quantiles(POINTS, 0.999), rel=1e-3)


def test_weights_count_repeats_unless_they_are_sampling_weights():
    X, y = draw(600)
    weights = np.random.default_rng(0).integers(0, 4, 600)
    weighted = untuned().fit(X, y, weights)
    repeated = untuned().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.n_exceedances_ == repeated.n_exceedances_
    expected = np.array(repeated.quantile_interval(POINTS, 0.99))
    assert np.array(weighted.quantile_interval(POINTS, 0.99)) == pytest.approx(expected, rel=1e-4)
    small, large = (untuned(weight_kind="sampling").fit(X, y, c * weights) for c in (1e-3, 1e3))
    assert small.gpd_.shape_se == pytest.approx(large.gpd_.shape_se, rel=1e-4)
    assert small.gpd_.shape_se > weighted.gpd_.shape_se


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_with_text(Frame):
    rng = np.random.default_rng(0)
    region = rng.choice(["north", "south"], 4000)
    y = np.where(region == "south", 5, 1) * NOISE.rvs(4000, random_state=rng)
    tail = pickle.loads(pickle.dumps(untuned().fit(Frame({"region": region}), y)))
    north, south = tail.predict_quantiles(Frame({"region": ["north", "south"]}), 0.999)
    assert south / north == pytest.approx(5, rel=0.25)
    assert tail.feature_names_in_.tolist() == ["region"]


def test_claims_that_are_nearly_all_zero():
    X, y = draw(5000)
    y[np.random.default_rng(1).uniform(size=5000) > 0.03] = 0
    with pytest.warns(TailWarning, match="tied on the 0.9 curve"):
        tail = untuned().fit(X, y)
    assert tail.predict_quantiles(POINTS, 0.95) == pytest.approx(0, abs=1e-3)
    assert np.mean(y > tail.predict_quantiles(X, 0.99)) == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.predict_quantiles(POINTS, 0.05), "at least 0.1"),
        (lambda m: m.expected_shortfall(POINTS, 99), "strictly between 0 and 1"),
        (lambda m: m.quantile_interval(POINTS, 0.5), "from level 0.9 up"),
        (lambda m: m.exceedance_probability(POINTS, [1, 2]), "each of X's 5 rows"),
        (lambda m: m.exceedance_probability(POINTS, np.nan), "NaN"),
        (lambda m: m.backtest(POINTS, [1, 2]), "5 rows, but y has 2"),
        (lambda m: untuned(threshold_quantile=0.5).fit(*draw(99)), "threshold_quantile"),
        (lambda m: ParetoTailRegressor(RobustSVR()).fit(*draw(99)), "KernelQuantileRegressor"),
        (lambda m: untuned().fit(*draw(12)), "exceedances among 12"),
    ],
)
def test_bad_questions_are_refused(model, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(model)


def test_an_unfitted_model_says_so(model):
    with pytest.raises(NotFittedError):
        clone(model).predict(POINTS)


def test_an_end_below_a_seen_claim_is_announced_and_min_shape_lifts_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 1))
    y = X[:, 0] + stats.genpareto(-0.4).rvs(400, random_state=rng)
    curves = KernelQuantileRegressor(kernel="linear")
    with pytest.warns(TailWarning, match="count as impossible"):
        ended = ParetoTailRegressor(curves).fit(X, y)
    assert ended.exceedance_probability(X, y.max()).min() == 0
    endless = ParetoTailRegressor(curves, min_shape=0).fit(X, y)
    assert endless.exceedance_probability(X, y.max()).min() > 0


@pytest.mark.slow
def test_intervals_with_the_training_data_include_the_curves_error():
    points, covered = np.array([[0.02], [0.5], [0.98]]), []
    truth = (1 + points[:, 0]) * stats.expon.ppf(0.95)
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(500, 1))
        y = (1 + X[:, 0]) * rng.exponential(size=500)
        curves = KernelQuantileRegressor(width=0.3, lam=1e-4)
        model = ParetoTailRegressor(curves, body_quantiles=[], min_shape=0).fit(X, y)
        ends = [model.quantile_interval(points, 0.95, 0.9, training=t) for t in (None, (X, y))]
        covered.append([(lower < truth) & (truth < upper) for lower, upper in ends])
    without, with_curves = np.mean(covered, axis=(0, 2))
    assert without < 0.6 < 0.8 < with_curves
