"""The factor, conjugate gradients and random probes, against the stored system."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.base import clone

from tailsvm import Influence, KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._robustness import all_rows, hessian


def draw(n_rows, n_features, seed=0):
    """Cauchy noise whose scale varies with x."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_features))
    return X, np.sin(2 * X[:, 0]) + (0.35 + 0.125 * X[:, 0]) * rng.standard_cauchy(n_rows)


def answers(influence, points, y_q):
    effect = influence.function(points[:2], y_q, curvature="smoothed")
    return {
        "rows": influence.rows()["influence"],
        "rows at": influence.rows(points)["influence"],
        "band": np.ptp(influence.confidence_band(points), axis=0),
        "effect": effect(points),
        "norms": np.append(influence.points(points[:2], y_q)["norm"], effect.norm),
    }


def stored(monkeypatch, model, X, y):
    """An `Influence` held to the dense system."""
    with monkeypatch.context() as patch:
        patch.setattr(hessian, "_ALWAYS_DENSE", 10**6)
        influence = Influence(model, X, y)
        assert isinstance(influence._linearisations.smoothed.hessian, hessian.Dense)
    return influence


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("model", [RobustSVR("huber"), RobustSVC("logistic")], ids=repr)
@pytest.mark.parametrize(("form", "n_features"), [("OnFactor", 1), ("Iterative", 6)])
def test_each_form_of_the_system(monkeypatch, form, n_features, model, has_intercept):
    X, y = draw(700, n_features)
    y = np.sign(y) if isinstance(model, RobustSVC) else y
    model = clone(model).set_params(fit_intercept=has_intercept).fit(X, y)
    points = 1.2 * draw(10, n_features, seed=1)[0]
    expected = answers(stored(monkeypatch, model, X, y), points, [1, -1])
    influence = Influence(model.set_params(max_memory=8e6), X, y)
    assert type(influence._linearisations.smoothed.hessian).__name__ == form
    for name, found in answers(influence, points, [1, -1]).items():
        assert found == pytest.approx(expected[name], abs=2e-3 * np.abs(found).max()), name
    assert not influence.rows()["is_estimate"].any()


def test_probes_are_named_and_near_the_exact_ranking(monkeypatch):
    X, y = draw(1500, 6)
    influence = Influence(KernelQuantileRegressor(0.8).fit(X, y), X, y)
    exact = influence.rows()["influence"]
    monkeypatch.setattr(all_rows, "_EXACT_ROWS", 0)
    rows = influence.rows()
    found, is_estimate = rows["influence"], rows["is_estimate"]
    assert np.count_nonzero(~is_estimate) == 32
    assert found[~is_estimate] == pytest.approx(exact[~is_estimate], rel=1e-4)
    assert np.median(np.abs(found / exact - 1)) < 0.08
    assert spearmanr(found, exact).statistic > 0.97
    assert not is_estimate[np.argmax(exact)]


def test_an_iteration_stopped_early_is_named_and_near(monkeypatch):
    X, y = draw(1500, 6)
    model, points = RobustSVR("huber").fit(X, y), draw(20, 6, seed=1)[0]
    exact = stored(monkeypatch, model, X, y).confidence_band(points)
    monkeypatch.setattr(hessian, "_MOST_EXACT", 0)
    influence = Influence(model.set_params(max_memory=3e7), X, y)
    band = influence.confidence_band(points)
    assert (band.is_estimate, exact.is_estimate) == (True, False)
    assert "estimate" in band.covers
    assert influence.rows(points)["is_estimate"].all()
    assert np.ptp(band, axis=0) == pytest.approx(np.ptp(exact, axis=0), rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_features"), [(20_000, 1), (3000, 6)])
@pytest.mark.parametrize("model", [KernelQuantileRegressor(0.8), RobustSVR("huber")], ids=repr)
def test_memory_stays_within_the_limit(model, n_rows, n_features):
    X, y = draw(n_rows, n_features)
    model = clone(model).fit(X, y).set_params(max_memory=2e7)
    tracemalloc.start()
    influence = Influence(model, X, y)
    influence.rows(), influence.confidence_band(X[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_features"), [(30_000, 1), (3000, 6)])
@pytest.mark.parametrize("model", [KernelQuantileRegressor(0.8), RobustSVR("huber")], ids=repr)
def test_the_exact_derivative_of_a_large_fit_matches_its_refit(model, n_rows, n_features):
    X, y = draw(n_rows, n_features)
    influence, question = Influence(clone(model).fit(X, y), X, y), (X[:1] / 2, [50.0])
    rate, step = influence.function(*question)(X[:200]), 1e-3 / n_rows
    quotient = influence.bias(step, *question)(X[:200]) / step
    assert quotient == pytest.approx(rate, abs=5e-3 * np.abs(rate).max())


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [KernelQuantileRegressor(0.5), KernelQuantileRegressor(0.8), RobustSVR("huber", 0.5)],
    ids=repr,
)
def test_bands_cover_the_populations_fit(model):
    model = clone(model).set_params(width=0.8, lam=1e-3, standardize=False)
    points, hits = np.linspace(-1.9, 1.9, 20)[:, None], []
    truth = model.fit(*draw(200_000, 1, seed=10**6)).predict(points)
    for seed in range(80):
        X, y = draw(600, 1, seed)
        lower, upper = Influence(model.fit(X, y), X, y).confidence_band(points)
        hits.append((lower <= truth) & (truth <= upper))
    assert 0.91 <= np.mean(hits) <= 0.98
