"""The default search: what it finds, what it leaves alone, and awkward data."""

from contextlib import suppress
from unittest import SkipTest

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV
from tailsvm.kernels import Gaussian, Linear

HALVES = [(np.arange(0, 80, 2), np.arange(1, 80, 2)), (np.arange(1, 80, 2), np.arange(0, 80, 2))]


def wave(n=80, n_features=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (n, n_features))
    return X, np.sin(2 * X[:, 0]) + 0.15 * rng.standard_t(2, n)


def test_the_cauchy_example_halves_the_error_of_the_thesis():
    def curve(x):
        return 50 * np.sin(x / 20) * np.cos(x / 10) + x

    rng, grid = np.random.default_rng(0), np.linspace(-100, 100, 500)
    x = rng.uniform(-100, 100, 1000)
    search = SVMSearchCV(RobustSVR(), cv=3).fit(x[:, None], curve(x) + rng.standard_cauchy(1000))
    assert np.abs(search.predict(grid[:, None]) - curve(grid)).mean() < 0.43 / 2


def test_idle_columns_get_wide_widths():
    X, y = wave(200, 6)
    search = SVMSearchCV(RobustSVR(kernel="matern52"), cv=3).fit(X, y)
    widths, new = search.best_estimator_.width_, wave(500, 6, seed=1)[0]
    assert widths[1:].min() > 5 * widths[0]
    assert np.abs(search.predict(new) - np.sin(2 * new[:, 0])).mean() < 0.1


def test_a_fine_pattern_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (300, 1))
    signal = np.sin(100 * x[:, 0])
    search = SVMSearchCV(RobustSVR(), cv=3).fit(x, signal + 0.2 * rng.normal(size=300))
    assert np.abs(search.predict(x) - signal).mean() < 0.12


def test_a_power_law_with_proportional_noise_gets_transforms_and_a_lam_for_each_level():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1, (300, 1))
    y = x[:, 0] ** 1.5 * rng.lognormal(0, 0.3, 300)
    search = SVMSearchCV(KernelQuantileRegressor([0.9, 0.1, 0.5])).fit(x, y)
    best, at = search.best_params_, np.array([[1.0], [3.0], [6.0]])
    assert (best["target_transform"], best["feature_transform"]) == ("asinh", "asinh")
    assert len(best["lam"]) == 3
    truth = at**1.5 * np.exp(0.3 * np.array([1.2816, -1.2816, 0]))
    np.testing.assert_allclose(search.predict(at), truth, rtol=0.2)


def test_a_column_that_moves_only_the_spread_moves_the_outer_levels():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 3))
    y = 5 * X[:, 0] + np.exp(1.2 * X[:, 1]) * rng.normal(size=400)
    search = SVMSearchCV(KernelQuantileRegressor([0.05, 0.95]), cv=3).fit(X, y)
    calm, wild = np.diff(search.predict([[0, -0.8, 0], [0, 0.8, 0]]))[:, 0]
    assert wild > 3 * calm  # The true ratio is 6.8.


def test_a_target_of_mostly_zeros_still_shows_its_upper_level():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 3))
    y = (rng.uniform(size=500) < 0.25 * (X[:, 0] > 0.2)) * rng.lognormal(7, 0.3, 500)
    search = SVMSearchCV(KernelQuantileRegressor([0.5, 0.95]), cv=3).fit(X, y)
    (_, safe), (median, risky) = search.predict([[-0.7, 0, 0], [0.7, 0, 0]])
    assert max(abs(median), abs(safe)) < 150
    assert risky == pytest.approx(1410, rel=0.3)


def test_the_best_parameters_refit_and_their_score_is_that_of_separate_fits():
    X, y = wave()
    model = KernelQuantileRegressor([0.2, 0.8], standardize=False)  # Each half has its own scale.
    search = SVMSearchCV(model, cv=HALVES).fit(X, y)
    again = clone(search.estimator).set_params(**search.best_params_)
    np.testing.assert_array_equal(again.fit(X, y).predict(X), search.predict(X))
    assert again.converged_
    assert search.cv_results_["params"][search.best_index_] == search.best_params_
    separate = cross_val_score(again, X, y, cv=HALVES).mean()
    assert search.best_score_ == pytest.approx(separate, abs=0.005)


def test_a_huge_claim_neither_decides_nor_erases_the_comparison():
    X, y = wave()

    def search(claim):
        return SVMSearchCV(RobustSVR("absolute"), cv=3).fit(X, np.append(y[:-1], claim))

    large, largest = search(1e9), search(1e300)
    assert large.best_params_ == largest.best_params_
    assert large.best_score_ == pytest.approx(largest.best_score_)
    assert np.abs(largest.predict(X) - np.sin(2 * X[:, 0])).mean() < 0.15


def test_contamination_barely_moves_the_tuned_median():
    (X, y), (new, truth) = wave(300), wave(2000, seed=1)
    wrong = np.where(np.arange(300) % 20 == 0, 1000, 1)
    clean, dirty = (
        np.abs(SVMSearchCV(KernelQuantileRegressor()).fit(X, given).predict(new) - 5 - truth).mean()
        for given in (y + 5, (y + 5) * wrong)
    )
    assert dirty < 1.1 * clean


def test_row_order_and_units_play_no_part():
    X, y = wave()
    order, search = np.random.default_rng(0).permutation(80), SVMSearchCV(RobustSVR(), cv=2)
    first = search.fit(X, y).predict(X)
    np.testing.assert_array_equal(search.fit(X[order], y[order]).predict(X), first)
    other = search.fit(10 * X, 1e6 * y, np.full(80, 365.0)).predict(10 * X) / 1e6
    np.testing.assert_allclose(other, first, atol=0.02)


@pytest.mark.parametrize(
    ("fixed", "searched"),
    [
        ({"kernel": "matern12"}, "kernel width lam feature_transform target_transform"),
        ({"width": 0.7}, "lam target_transform"),
        ({"gamma": 2.0, "C": 5.0}, ""),
        ({"lam": "consistent", "feature_transform": "asinh"}, "kernel width"),
        ({"kernel": Gaussian(0.5) + Linear(), "target_transform": "asinh"}, "lam"),
        ({"kernel": "linear"}, "lam"),
        ({"kernel": "poly", "fit_intercept": False}, "kernel width lam target_transform"),
        ({"standardize": False}, "kernel width lam"),
    ],
)
def test_what_the_user_fixed_stays(fixed, searched):
    search = SVMSearchCV(KernelQuantileRegressor(**fixed), cv=HALVES).fit(*wave())
    assert set(search.best_params_) <= set(searched.split())
    assert ("lam" in search.best_params_) == ("lam" in searched)
    assert fixed.items() <= search.best_estimator_.get_params().items()


@pytest.mark.parametrize("loss", ["huber", "logistic", "squared"])
def test_every_regression_loss_tunes(loss):
    X, y = wave()
    search = SVMSearchCV(RobustSVR(loss), cv=3).fit(1e3 * X, 50 * np.clip(y, -2, 2))
    assert np.abs(search.predict(1e3 * X) / 50 - np.sin(2 * X[:, 0])).mean() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared_hinge", "hard_margin"])
def test_every_classifier_tunes(loss):
    X, y = load_wine(return_X_y=True)
    labels = np.array(["barolo", "grignolino", "barbera"])[y]
    search = SVMSearchCV(RobustSVC(loss, "balanced"), cv=2).fit(X[::2], labels[::2])
    assert search.score(X[1::2], labels[1::2]) > 0.93
    assert hasattr(search, "predict_proba") == (loss == "logistic")


def test_a_scorer_of_the_callers_own_steers_the_choice():
    X, y = wave()

    def flatness(model, X, y):
        return -np.ptp(model.predict(X))

    search = SVMSearchCV(RobustSVR("absolute"), cv=HALVES, scoring=flatness).fit(X, y)
    assert np.ptp(search.predict(X)) < 0.1


@pytest.mark.parametrize(("library", "grid"), [(pd, None), (pl, {"lam": [1e-3, 1e-1]})])
def test_a_category_or_a_class_may_occur_once(library, grid):
    X, y = wave()
    frame = library.DataFrame(
        {"x": X[:, 0], "region": ["north", "south"] * 39 + ["south", "isles"]}
    )
    for model, target in ((RobustSVR(), y), (RobustSVC(), np.append(y[:-1] > 0, 2))):
        search = SVMSearchCV(model, grid, cv=HALVES).fit(frame, target)
        assert np.isfinite(search.cv_results_["mean_test_score"]).all()
        assert search.score(frame, target) > 0.6
        assert list(search.feature_names_in_) == ["x", "region"]


@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        (wave(20)[0], np.full(20, 7.0), 7.0),
        (wave(20)[0], np.zeros(20), 0.0),
        (np.ones((21, 2)), np.arange(21.0), 10.0),
        (wave(2)[0], np.array([3.0, 3.0]), 3.0),
    ],
)
def test_data_with_nothing_to_learn_give_the_median(X, y, expected):
    search = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), cv=2).fit(X, y)
    np.testing.assert_allclose(search.predict(X)[:, 0], expected, atol=1e-6)


def test_one_wild_cell_hardly_moves_the_other_predictions():
    X, y = wave(150)
    X[0, 0] = 1e9
    search = SVMSearchCV(RobustSVR(), cv=3).fit(X, y)
    assert np.abs(search.predict(X[1:]) - np.sin(2 * X[1:, 0])).mean() < 0.12


@pytest.mark.slow
def test_scikit_learns_checks_of_a_grid():
    check_estimator(
        SVMSearchCV(RobustSVR("absolute"), {"lam": [1e-3]}, cv=2, n_jobs=1), on_skip=None
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", [KernelQuantileRegressor(), RobustSVC()])
def test_scikit_learns_checks_of_the_default_search(model):
    for search, check in estimator_checks_generator(SVMSearchCV(model, cv=2, n_jobs=1)):
        if "sparse" not in check.func.__name__:  # Sparse rows take a grid, which is checked above.
            with suppress(SkipTest):
                check(search)


def test_a_classifier_keeps_one_width_unless_idle_columns_cost_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    search = SVMSearchCV(RobustSVC(kernel="matern52"), cv=3)
    assert (
        np.ndim(search.fit(X, X.sum(axis=1) + rng.normal(size=200) > 0).best_params_["width"]) == 0
    )
    widths = np.array(search.fit(X, X[:, 0] * X[:, 1] > 0).best_params_["width"])
    assert widths[2:].min() > 2 * widths[:2].max()


def test_a_classifier_leaves_columns_in_one_unit_unscaled_if_the_small_ones_are_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 30)) * np.where(np.arange(30) < 4, 1, 0.05)
    search = SVMSearchCV(RobustSVC(), cv=3).fit(X, np.linalg.norm(X, axis=1) > 1.85)
    assert search.best_params_["standardize"] is False
