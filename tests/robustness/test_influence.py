"""`Influence` in the caller's terms: units, frames, weights, levels, classes and errors."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from tailsvm import Influence, KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm.kernels import Gaussian

GRID = np.linspace(-2, 2, 9)[:, None]


def data(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 1))
    return X, 3 + np.sin(2 * X[:, 0]) + 0.3 * rng.standard_t(2, n_rows)


def curve(model, X):
    return getattr(model, "decision_function", model.predict)(X)


FIXED = {"width": 1.0, "lam": 1e-3, "standardize": False}
MODELS = {
    "tube": RobustSVR(epsilon=0.1, **FIXED),
    "huber": RobustSVR("huber", 0.4, **FIXED),
    "logistic": RobustSVR("logistic", 0.3, **FIXED),
    "squared": RobustSVR("squared", **FIXED),
    "quantile": KernelQuantileRegressor(0.8, **FIXED),
    "hinge": RobustSVC(**FIXED),
    "logistic_margin": RobustSVC("logistic", **FIXED),
    "squared_hinge": RobustSVC("squared_hinge", **FIXED),
}


def fitted(name, n_rows=121):
    X, y = data(n_rows)
    model = clone(MODELS[name])
    y = np.where(y > 3, "high", "low") if isinstance(model, RobustSVC) else y
    return model.fit(X, y), X, y


@pytest.mark.parametrize("name", MODELS)
def test_refits_are_those_of_the_estimator(name):
    model, X, y = fitted(name)
    influence, n = Influence(model, X, y), len(y)
    X_q, y_q = np.array([[0.3]]), y[[np.argmax(X)]]

    def change(*arguments):
        return curve(clone(model).fit(*arguments), GRID) - curve(model, GRID)

    joined = np.vstack([X, X_q]), np.append(y, y_q)
    expected = change(X[5:], y[5:])
    assert influence.without(range(5), GRID) == pytest.approx(expected, abs=1e-4)
    assert influence.without(np.arange(n) < 5, GRID) == pytest.approx(expected, abs=1e-4)
    expected = change(*joined, np.append(np.full(n, 0.9 / n), 0.1))
    assert influence.bias(0.1, X_q, y_q)(GRID) == pytest.approx(expected, abs=1e-4)
    expected = (n + 1) * change(*joined)
    assert influence.sensitivity_curve(X_q, y_q)(GRID) == pytest.approx(expected, abs=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_rows_points_and_the_band_agree_with_each_rows_own_function(name):
    model, X, y = fitted(name, 41)
    influence = Influence(model, X, y)
    effects = [influence.function(X[[i]], y[[i]], curvature="smoothed") for i in range(41)]
    at_rows, at_grid = (np.array([effect(where) for effect in effects]) for where in (X, GRID))
    for where, values in ((None, at_rows), (GRID, at_grid)):
        expected = np.sqrt(np.mean(values**2, axis=1)) / 41
        assert influence.rows(where)["influence"] == pytest.approx(expected, rel=1e-3, abs=1e-6)
    points = influence.points(X, y)
    assert points["norm"] == pytest.approx([effect.norm for effect in effects], rel=1e-5)
    assert points["effect"] == pytest.approx(at_rows.diagonal(), abs=1e-6)
    lower, upper = influence.confidence_band(GRID)
    half = 1.959964 * np.sqrt(np.mean(at_grid**2, axis=0) / 41)
    assert (upper - lower) / 2 == pytest.approx(half, rel=1e-3)
    assert (upper + lower) / 2 == pytest.approx(curve(model, GRID))


def test_rows_describe_the_callers_rows_and_rank_like_refits():
    X, y = data()
    X[7], y[7] = 2.6, 40.0
    model = RobustSVR("huber").fit(X, y)
    influence = Influence(model, X, y)
    rows = influence.rows()
    assert rows["residual"] == pytest.approx(y - model.predict(X))
    assert np.array_equal(np.flatnonzero(rows["support"]), model.support_)
    assert np.argmax(rows["influence"]) == 7
    assert not rows["is_estimate"].any()
    measured = [np.sqrt(np.mean(influence.without([i], X) ** 2)) for i in range(20, 40)]
    assert rows["influence"][20:40] == pytest.approx(measured, rel=0.35, abs=2e-4)


def test_effects_and_bands_are_in_the_units_of_y():
    X, y = data()
    small, large = (
        Influence(KernelQuantileRegressor(0.8).fit(a * X, b * y + 5), a * X, b * y + 5)
        for a, b in ((1, 1), (10, 1e3))
    )
    one, other = small.function([[0.3]], [99.0]), large.function([[3.0]], [99e3])
    assert other(10 * GRID) == pytest.approx(1e3 * one(GRID), rel=1e-4)
    assert other.norm == pytest.approx(one.norm, rel=1e-6)
    assert large.rows()["influence"] == pytest.approx(1e3 * small.rows()["influence"], rel=1e-4)
    widths = [np.ptp(i.confidence_band(a * GRID), axis=0) for i, a in ((small, 1), (large, 10))]
    assert widths[1] == pytest.approx(1e3 * widths[0], rel=1e-4)


def test_a_transformed_target_in_a_frame():
    X, y = data()
    frame = pd.DataFrame({"x": X[:, 0], "region": np.where(X[:, 0] % 0.2 < 0.1, "N", "S")})
    model = KernelQuantileRegressor([0.9, 0.5], "asinh").fit(frame, np.exp(y))
    influence = Influence(model, frame, np.exp(y), quantile=0.5)
    rate = influence.function(frame[:1], [1e4])(frame[:9])
    quotient = influence.bias(1e-6, frame[:1], [1e4])(frame[:9]) / 1e-6
    assert quotient == pytest.approx(rate, abs=1e-4 * rate.max())
    band = influence.confidence_band(frame[:9])
    assert band.prediction == pytest.approx(model.predict(frame[:9])[:, 1])
    assert np.all(band.upper - band.prediction > band.prediction - band.lower)
    assert "smoothing bias" in pickle.loads(pickle.dumps(band)).covers


def test_weights_count_repeats_unless_they_are_sampling_weights():
    X, y = data(60)
    weights = np.arange(60) % 4
    model = RobustSVR("huber", 0.4, **FIXED).fit(X, y, weights)
    weighted = Influence(model, X, y, weights)
    repeated = Influence(model, X.repeat(weights, axis=0), y.repeat(weights))
    assert np.allclose(weighted.confidence_band(GRID), repeated.confidence_band(GRID))
    rows = weighted.rows()
    each = (rows["influence"] / np.maximum(weights, 1)).repeat(weights)
    assert each == pytest.approx(repeated.rows()["influence"])
    assert rows["residual"] == pytest.approx(y - model.predict(X))
    assert not rows["influence"][weights == 0].any()

    sampling = Influence(model, X, y, weights, weight_kind="sampling")
    values = np.array([sampling.function(X[[i]], y[[i]])(GRID) for i in range(60)])
    half = 1.959964 * np.sqrt((weights / weights.sum()) ** 2 @ values**2)
    assert np.ptp(sampling.confidence_band(GRID), axis=0) / 2 == pytest.approx(half, rel=1e-3)


def test_class_weights_add_no_observations():
    _, X, y = fitted("hinge")
    plain, scaled = (
        Influence(RobustSVC("logistic", {"high": c, "low": c}, **FIXED).fit(X, y), X, y)
        for c in (1, 100)
    )
    assert np.allclose(plain.confidence_band(GRID), scaled.confidence_band(GRID), atol=1e-5)


def test_one_class_of_several():
    X, y = data()
    labels = np.array(["a", "b", "c"])[np.digitize(y, [2.6, 3.4])]
    several = Influence(RobustSVC(**FIXED).fit(X, labels), X, labels, label="b")
    binary = Influence(RobustSVC(**FIXED).fit(X, labels == "b"), X, labels == "b")
    expected = binary.function([[0.7]], [True])(GRID)
    assert several.function([[0.7]], ["b"])(GRID) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="'z'"):
        several.function([[0.7]], ["z"])


def test_a_precomputed_kernel():
    model, X, y = fitted("quantile")
    K, K_grid = Gaussian(1.0)(X), Gaussian(1.0)(GRID, X)
    other = KernelQuantileRegressor(0.8, kernel="precomputed", lam=1e-3, standardize=False)
    given, plain = Influence(other.fit(K, y), K, y), Influence(model, X, y)
    assert np.allclose(given.confidence_band(K_grid), plain.confidence_band(GRID), atol=1e-4)
    assert given.without([3], K_grid) == pytest.approx(plain.without([3], GRID), abs=1e-5)
    assert given.rows()["influence"] == pytest.approx(plain.rows()["influence"], rel=1e-3)
    with pytest.raises(ValueError, match="precomputed"):
        given.function(K_grid[:1], [1.0])


def test_a_search_shuffled_rows_and_a_model_without_multipliers():
    X, y = data()
    search = GridSearchCV(KernelQuantileRegressor(), {"lam": [1e-3, 1e-2]}, cv=2).fit(X, y)
    expected = Influence(search, X, y).rows()["influence"]
    bare = copy.copy(search.best_estimator_)
    bare._fitted = replace(bare._fitted, multipliers=())
    found = Influence(bare, X[::-1], y[::-1]).rows()["influence"][::-1]
    assert found == pytest.approx(expected, rel=1e-2, abs=1e-5)


def test_a_later_fit_does_not_reach_into_it():
    model, X, y = fitted("huber")
    influence = Influence(model, X, y)
    before = influence.confidence_band(GRID)
    model.fit(np.hstack([X, X]), -y)
    assert np.array_equal(influence.confidence_band(GRID), before)


def test_the_hard_margin_ranks_its_support_vectors_and_has_no_band():
    X, _ = data()
    y = np.abs(X[:, 0]) > 1
    model = RobustSVC("hard_margin", width=1.0).fit(X, y)
    influence = Influence(model, X, y)
    assert np.argmax(influence.rows()["influence"]) in model.support_
    assert np.abs(influence.without(model.support_[:1], GRID)).max() > 1e-3
    with pytest.raises(ValueError, match="hard margin"):
        influence.confidence_band(GRID)


def test_the_model_and_its_data_are_checked():
    model, X, y = fitted("huber")
    for arguments in ((X, y + 1e-9), (X[1:], y[1:]), (X, y, np.arange(len(y)))):
        with pytest.raises(ValueError, match="not the data that the model was fitted to"):
            Influence(model, *arguments)
    for unfitted in (RobustSVR(), GridSearchCV(RobustSVR(), {})):
        with pytest.raises(NotFittedError):
            Influence(unfitted, X, y)
    with pytest.raises(TypeError, match="got Ridge"):
        Influence(Ridge().fit(X, y), X, y)
    levels = KernelQuantileRegressor([0.5, 0.9]).fit(X, y)
    for chosen, settings, message in [
        (levels, {}, "pick one with quantile="),
        (levels, {"quantile": 0.7}, r"one of \[0.5, 0.9\]"),
        (model, {"label": 1}, "does not apply"),
        (model, {"weight_kind": "exposure"}, "weight_kind"),
    ]:
        with pytest.raises(ValueError, match=message):
            Influence(chosen, X, y, **settings)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda i: i.function([[0.0]], [1.0, 2.0]), "y_q has 2"),
        (lambda i: i.function([[0.0]], [np.nan]), "NaN"),
        (lambda i: i.function([[0.0, 1.0]], [1.0]), "features"),
        (lambda i: i.function([[0.0]], [1.0], [-1.0]), "negative"),
        (lambda i: i.function([[0.0]], [1.0], curvature="flat"), "curvature"),
        (lambda i: i.bias(1.5, [[0.0]], [1.0]), "from 0 to 1"),
        (lambda i: i.bias_bound(0.1, [[0.0]], hold_intercept=True), "both X_q and y_q"),
        (lambda i: i.without([121], GRID), "positions"),
        (lambda i: i.without([0.5], GRID), "positions"),
        (lambda i: i.without(range(121), GRID), "no data"),
        (lambda i: i.confidence_band(GRID, 95), "between 0 and 1"),
        (lambda i: i.sensitivity_curve([[0.0], [1.0]], [1.0, 2.0]), "one row"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(Influence(*fitted("huber")))
