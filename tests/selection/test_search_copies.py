"""Copies of a row mislead no search, and equal rows that are independent still mix."""

import numpy as np
import pytest
from scipy.special import ndtr

from tailsvm import KernelQuantileRegressor, KernelTweedieRegressor, RobustSVC, SVMSearchCV
from tailsvm._selection.copies import design_effect
from tailsvm._selection.folds import Data, folds_of

LEVELS = [0.5, 0.9, 0.99]


def claims(n_rows, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    return X, np.exp(X[:, 0] + rng.normal(size=n_rows))


def listed(form, X, y):
    """Each claim three times: X, y, and the further arguments of `fit`."""
    rng, thrice, amounts = np.random.default_rng(1), np.tile(X, (3, 1)), np.tile(y, 3)
    revised, age = amounts * rng.uniform(0.95, 1.05, len(amounts)), np.repeat([0, 1, 2], len(y))
    blurred = thrice + rng.normal(0, 0.002, thrice.shape)
    return {
        "weights": (X, y, {"sample_weight": np.full(len(y), 3)}),
        "repeats": (thrice, amounts, {}),
        "snapshots": (thrice, revised, {}),
        "ageing": (np.column_stack([thrice[:, :-1], thrice[:, -1] + age / 50]), revised, {}),
        "groups": (blurred, revised, {"groups": [f"c{k}" for k in range(len(y))] * 3}),
    }[form]


def folds(X, y, groups=None, model=None):
    data = Data.of(model or KernelQuantileRegressor(), X, y, None, groups)
    return folds_of(5, data, X, groups, np.random.RandomState(0))


@pytest.mark.parametrize(
    ("form", "n_columns"),
    [("repeats", 1), ("snapshots", 1), ("snapshots", 4), ("ageing", 4), ("groups", 4)],
)
def test_no_claim_is_on_both_sides_of_a_fold(form, n_columns):
    X, y, given = listed(form, *claims(200, n_columns))
    for fold in folds(X, y, **given):
        assert len(fold.test) == 120
        assert not set(fold.test % 200) & set(fold.train % 200)


def test_copies_of_labelled_rows_stay_together():
    X, y = claims(100, 1)
    for fold in folds(np.tile(X, (2, 1)), np.tile(y > 2, 2), model=RobustSVC()):
        assert not set(fold.test % 100) & set(fold.train % 100)


@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_are_equal_by_chance_are_shared_out(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2000, 2))
    y = X.sum(axis=1) + noise * rng.integers(3, size=2000)
    distinct = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)[1]
    for fold in folds(X, y):
        assert np.bincount(distinct[fold.test]) == pytest.approx(np.bincount(distinct) / 5, abs=2)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_the_design_effect_is_that_of_the_mean(correlation):
    rng, risks = np.random.default_rng(0), np.repeat(np.arange(2000), 4)
    shared, own = rng.normal(size=2000)[risks], rng.normal(size=8000)
    y = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    assert design_effect(risks, y) == pytest.approx(1 + 3 * correlation, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["weights", "repeats", "snapshots", "ageing", "groups"])
def test_the_levels_hold_on_new_claims(form):
    (X, y, given), new = listed(form, *claims(400)), claims(2000, seed=2)[0]
    curves = SVMSearchCV(KernelQuantileRegressor(LEVELS, tol=1e-4)).fit(X, y, **given).predict(new)
    true_levels = ndtr(np.log(curves.clip(1e-9)) - new[:, :1])
    errors = np.sqrt(np.multiply(LEVELS, np.subtract(1, LEVELS)) / 400)
    assert np.all(np.abs(true_levels.mean(axis=0) - LEVELS) < 2.5 * errors)
    assert true_levels[:, 0].std() < 0.08  # A constant has 0.11.


@pytest.mark.slow
def test_a_tariff_is_fitted_with_the_groups():
    rng = np.random.default_rng(0)
    holder, X = np.repeat(np.arange(300), 4), rng.integers(3, size=(1200, 1))
    counts = rng.poisson(rng.gamma(2, 1 / 2, 300)[holder] * (1 + X[:, 0]))
    search = SVMSearchCV(KernelTweedieRegressor(), cv=2).fit(X, counts, groups=holder)
    assert search.best_estimator_.heterogeneity_ == pytest.approx(0.5, abs=0.15)
    known = search.predict(X, groups=holder)
    assert np.abs(known - counts).mean() < 0.9 * np.abs(search.predict(X) - counts).mean()
