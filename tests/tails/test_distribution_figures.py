"""A distribution's figures agree with each other, and with numerical integration."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from tailsvm import DistributionRegressor, KernelQuantileRegressor, load, metrics, save
from tailsvm.tails import TailWarning

POINTS = np.array([[0.1], [0.5], [0.9]])
KINDS = ["positive", "zeros", "signed", "signed zeros", "bounded", "deductible", "counts"]
# A midpoint rule in the logit of the level.
ODDS = np.arange(-30, 34, 0.004)
LEVELS, MASSES = expit(ODDS), 0.004 * expit(ODDS) * expit(-ODDS)


@cache
def model_of(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    X = rng.uniform(size=(600, 1))
    claims, noise = 10 * np.exp(X[:, 0]) * rng.pareto(4, 600), rng.standard_t(4, 600)
    is_claim = rng.random(600) < 0.2 + 0.6 * X[:, 0]
    y = {
        "positive": claims,
        "zeros": claims * is_claim,
        "signed": 3 * X[:, 0] + noise,
        "signed zeros": noise * is_claim,
        "bounded": X[:, 0] + rng.beta(2, 3, 600),
        "deductible": 5 + claims,
        "counts": rng.geometric(0.15, 600) - 1.0,
    }[kind]
    model = DistributionRegressor(KernelQuantileRegressor(kernel="linear"), n_jobs=1)
    options = {"truncated_at": 5} if kind == "deductible" else {"censored": False}
    return model.fit(None if kind == "counts" else X, y, **options)


@pytest.fixture(
    params=[(kind, is_pooled) for kind in KINDS for is_pooled in (False, True)], ids=str
)
def d(request):
    kind, is_pooled = request.param
    rows = model_of(kind).predict_distribution(POINTS)
    return rows.pooled([1, 2, 5]) if is_pooled else rows


@pytest.mark.slow
def test_the_cdf_inverts_the_quantile(d):
    levels = np.sort(np.append(np.random.default_rng(0).random(40), [1e-4, 0.999, 1 - 1e-7]))
    quantiles = d.quantile(levels)
    assert np.all(np.diff(quantiles) >= 0)
    nudge = 1e-9 * (1 + np.abs(quantiles))
    assert np.all(d.cdf(quantiles + nudge) >= levels - 1e-12)
    assert np.all(d.cdf(quantiles - nudge) <= levels + 1e-12)


@pytest.mark.slow
def test_means_layers_and_shortfalls_are_integrals_of_the_quantile(d):
    quantiles = d.quantile(LEVELS)
    close = {"rtol": 2e-3, "atol": 1e-3}
    assert_allclose(d.mean(), quantiles @ MASSES, **close)
    for limit, attachment in [(1, -2), (4, 0), (7, 3), (100, 12), (np.inf, 20)]:
        paid = np.clip(quantiles - attachment, 0, limit) @ MASSES
        assert_allclose(d.layer(limit, attachment), paid, **close)
    for first in (7000, 7600, 8700):
        level, masses = expit(ODDS[first] - 0.002), MASSES[first:]
        assert_allclose(
            d.expected_shortfall(level), quantiles[:, first:] @ masses / masses.sum(), **close
        )


def test_adjacent_layers_add(d):
    cuts = np.sort(np.random.default_rng(1).uniform(-5, 80, 12))
    pieces = d.layer([np.diff(cuts)], [cuts[:-1]])
    assert_allclose(pieces.sum(axis=1), d.layer(cuts[-1] - cuts[0], cuts[0]), rtol=1e-10)


def test_samples_follow_the_distribution(d):
    draws = d.sample(4000, random_state=0)
    assert draws.shape == (len(d), 4000)
    values = np.sort(draws)[:, 100::200]
    observed = (draws[:, None] <= values[..., None]).mean(axis=2)
    assert np.abs(observed - d.cdf(values)).max() < 2 / np.sqrt(4000)
    assert_allclose(d.sample(4000, random_state=0), draws)


def test_crps_is_twice_the_mean_shifted_pinball_loss(d):
    y, quantiles = np.array([-3.0, 0.0, 14.0]), d.quantile(LEVELS)

    def pinball(residuals):
        return np.maximum(LEVELS * residuals, (LEVELS - 1) * residuals) @ MASSES

    expected = 2 * np.mean(pinball(y[:, None] - quantiles) - pinball(y[:, None]))
    # The score sums over 201 levels, which place each step of a count's quantile only roughly.
    steps = 1e-3 * np.count_nonzero(d.atoms())
    assert metrics.crps(y, d) == pytest.approx(expected, rel=2e-3, abs=5e-3 + steps)


def test_pooling_averages_the_rows():
    rows, shares = model_of("zeros").predict_distribution(POINTS), np.array([0.25, 0, 0.75])
    pooled = rows.pooled(4 * shares)
    assert_allclose(pooled.mean(), shares @ rows.mean())
    assert_allclose(pooled.cdf([0, 5, 50]), shares @ rows.cdf([[0, 5, 50]]))
    assert pooled.quantile(0.2) == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_pooled", [False, True])
def test_intervals_enclose_the_estimate_and_grow_with_confidence(is_pooled):
    d = model_of("zeros").predict_distribution(POINTS)
    d = d.pooled() if is_pooled else d
    for estimate, interval in [
        (d.quantile(0.99), lambda c: d.quantile_interval(0.99, c)),
        (d.expected_shortfall([0.9]), lambda c: d.expected_shortfall_interval([0.9], c)),
        (d.mean(), d.mean_interval),
        (d.layer(30, 10), lambda c: d.layer_interval(30, 10, c)),
    ]:
        (low, high), (lowest, highest) = interval(0.8), interval(0.999)
        assert np.all(np.diff([0 * low, lowest, low, estimate, high, highest], axis=0) > 0)


def test_an_infinite_mean_says_so_and_layers_stay_finite():
    y = np.random.default_rng(0).pareto(0.7, 3000)
    d = DistributionRegressor().fit(None, y).predict_distribution(None)
    for figure in (d.mean, lambda: d.expected_shortfall(0.9), lambda: d.layer(np.inf)):
        with pytest.warns(TailWarning, match="is infinite: a tail of shape 1"):
            assert figure() == np.inf
    assert d.layer(100, 50) == pytest.approx(np.clip(y - 50, 0, 100).mean(), rel=0.15)
    assert np.isfinite(d.layer_interval(100, 50)).all()
    assert np.isfinite(metrics.crps(np.append(y, 1e300), d))


def test_pit_is_uniform_with_atoms_limits_and_deductibles():
    d, rng = model_of("counts").predict_distribution(None), np.random.default_rng(0)
    y, low = d.sample(5000, 1)[0], rng.choice([0, 3], 5000)
    assert stats.kstest(metrics.pit(y, d), "uniform").pvalue > 0.01
    y, low = y[y >= low], low[y >= low]
    levels = metrics.pit(y.clip(max=9), d, censored=y >= 9, truncated_at=low)
    assert stats.kstest(levels, "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", ["zeros", "deductible", "counts"])
def test_a_saved_model_gives_the_same_figures(kind, tmp_path):
    save(model_of(kind), tmp_path / "model.tsvm")
    before, after = (
        m.predict_distribution(POINTS) for m in (model_of(kind), load(tmp_path / "model.tsvm"))
    )
    assert_allclose(after.mean(), before.mean(), rtol=1e-12)
    assert_allclose(after.quantile_interval(0.99), before.quantile_interval(0.99), rtol=1e-9)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda d: d.quantile(99), "levels must lie strictly between 0 and 1; got 99"),
        (lambda d: d.cdf([1, 2]), "an entry for each of X's 3 rows"),
        (lambda d: d.cdf(np.nan), "must not be NaN"),
        (lambda d: d.layer(-1), "limit is a layer's width"),
        (lambda d: d.layer([[1, 2]], [[1, 2, 3]]), "2 limits, but 3 attachments"),
        (lambda d: d.mean_interval(95), "confidence must lie"),
        (lambda d: d.sample(0), "n must be a whole number"),
        (lambda d: d.pooled([1, -1, 1]), "must not be negative"),
        (lambda d: metrics.crps([1, 2], d), "2 rows, but there are 3 distributions"),
        (lambda d: metrics.pit([1, 2], np.ones(2)), "what predict_distribution returns"),
    ],
)
def test_bad_arguments_are_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(model_of("positive").predict_distribution(POINTS))
