"""Inputs that trouble other SVM and quantile tools, each with its right result."""

import warnings

import convex
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR

ROBUST = [
    *(RobustSVR(loss) for loss in ("epsilon_insensitive", "absolute", "huber", "logistic")),
    KernelQuantileRegressor([0.25, 0.9]),
]
REGRESSORS = [*ROBUST, RobustSVR("squared"), KernelQuantileRegressor(0.75, "asinh")]
CLASSIFIERS = [RobustSVC(loss) for loss in ("hinge", "logistic", "squared_hinge")]


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def fitted(model, X, y, weights=None, **settings):
    return clone(model).set_params(**settings).fit(X, y, weights)


def values(model, X):
    return model.decision_function(X) if isinstance(model, RobustSVC) else model.predict(X)


def data(model, n_rows=80, n_features=2):
    return convex.sample(n_rows, n_features, isinstance(model, RobustSVC))[:2]


@pytest.mark.slow
@each(ROBUST)
@pytest.mark.parametrize(
    ("shape", "standardize"),
    [((80, 2), True), ((80, 2), False), ((900, 1), True), ((600, 6), True)],
)
def test_a_far_outlier_may_move_further(model, shape, standardize):
    X, y = data(model, *shape)
    predictions = []
    for far in (1e6, 1e20, 1e300):
        y[3], y[4] = far, -far
        predictions.append(fitted(model, X, y, standardize=standardize).predict(X))
    assert np.ptp(predictions, axis=0).max() < 1e-9
    assert np.abs(predictions).max() < 20


def test_the_squared_loss_follows_an_outlier_or_refuses_it():
    X, y, _ = convex.sample(80, 2)
    y[3] = 1e4
    assert RobustSVR("squared").fit(X, y).predict(X).max() > 100
    y[3] = 1e300
    with pytest.raises(ValueError, match="use a robust loss"):
        RobustSVR("squared").fit(X, y)


@pytest.mark.parametrize(
    "settings",
    [{"standardize": False, "width": 1.0}, {"degree": 8, "lam": 1e-10}],
    ids=["unscaled", "degree 8"],
)
@each([RobustSVR(), RobustSVC()])
def test_an_ill_conditioned_polynomial_ends_and_says_why(model, settings):
    X, y = data(model)
    X[:, 1] = 1e5 + 1e3 * X[:, 1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = fitted(model, X, y, kernel="poly", **settings)
    assert np.isfinite(values(model, X)).all()
    assert len(caught) == (not model.converged_)
    for warning in caught:
        assert all(word in str(warning.message) for word in ("gap", "scaling", "λ"))


@each(REGRESSORS + CLASSIFIERS)
def test_weights_count_repeats(model):
    X, y = np.array([[1e12], [0], [1], [2], [3], [5]]), np.array([1e15, 1, 4, 4, 1, 4])
    y[0] = 1 if isinstance(model, RobustSVC) else y[0]
    counts, grid = [0, 2, 1, 0, 3, 1], np.linspace(-1, 6, 9)[:, None]
    weighted = fitted(model, X, y, counts)
    repeated = fitted(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert np.array_equal(values(weighted, grid), values(repeated, grid))
    assert (weighted.width_, *np.ravel(weighted.lam_)) == (
        repeated.width_,
        *np.ravel(repeated.lam_),
    )
    assert {0, 3}.isdisjoint(weighted.support_)


@each(REGRESSORS)
def test_tied_rows_equal_the_weighted_distinct_rows(model):
    X, y = np.array([[0.0], [1], [3]]), np.array([2.0, 2, 5])
    tied, weighted = fitted(model, np.tile(X, (10, 1)), np.tile(y, 10)), fitted(model, X, y, 10)
    assert np.array_equal(tied.predict(X), weighted.predict(X))


@each([RobustSVR(), KernelQuantileRegressor(0.9), RobustSVC()])
def test_neither_row_order_nor_threads_change_a_fit(model):
    X, y = data(model, 1800, 4)
    X, order = X.round(1), np.random.default_rng(0).permutation(len(y))
    first, second = fitted(model, X, y, n_jobs=1), fitted(model, X[order], y[order], n_jobs=3)
    assert np.array_equal(values(first, X), values(second, X))
    assert np.array_equal(first.support_, np.sort(order[second.support_]))


@each(REGRESSORS)
@pytest.mark.parametrize("factor", [1e-3, 1e6])
def test_units_do_not_matter(model, factor):
    X, y = data(model)
    other = X * [10, 1e-4] + [0, 7]
    scaled = fitted(model, other, factor * y).predict(other) / factor
    assert scaled == pytest.approx(fitted(model, X, y).predict(X), abs=1e-4)


@each([RobustSVR(), KernelQuantileRegressor(0.75), RobustSVC("logistic")])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_wild_cell_or_a_constant_column_hardly_counts(model, standardize):
    X, y = data(model, 500)
    clean = fitted(model, X, y, standardize=standardize)
    wild, wider = X.copy(), np.column_stack([X, np.full(500, 7.0)])
    wild[0, 1] = 1e9
    for table, change in ((wild, 0.02), (wider, 1e-5)):
        other = fitted(model, table, y, standardize=standardize)
        assert other.width_ == pytest.approx(clean.width_, rel=change)
        assert np.abs(values(other, table) - values(clean, X))[1:].mean() < 2 * change


@each(REGRESSORS)
@pytest.mark.parametrize("constant", [0.0, -3e9])
@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_constant_response_or_a_single_row(model, constant, n_rows):
    X, _ = data(model, 30)
    predictions = fitted(model, X[:n_rows], np.full(n_rows, constant)).predict(X)
    assert predictions == pytest.approx(np.full_like(predictions, constant), rel=1e-6, abs=1e-6)


def test_a_response_that_is_mostly_zero():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 1))
    y = np.where(rng.uniform(size=400) < 0.3, rng.lognormal(8 + X[:, 0]), 0)
    median, high = KernelQuantileRegressor([0.5, 0.9]).fit(X, y).predict(X).T
    assert np.abs(median).max() < 1
    assert np.mean(y < high) == pytest.approx(0.9, abs=0.02)
    assert np.median(np.abs(RobustSVR().fit(X, y).predict(X))) < 10


@each([RobustSVR(), RobustSVR("huber", kernel="linear"), KernelQuantileRegressor()])
def test_more_columns_than_rows(model):
    X, y = data(model, 12, 200)
    assert np.corrcoef(fitted(model, X, y).predict(X), y)[0, 1] > 0.8


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_intercept_that_is_not_unique_is_the_midpoint(kernel, standardize):
    model = KernelQuantileRegressor(0.75, kernel=kernel, standardize=standardize)
    assert model.fit(np.ones((100, 1)), np.arange(1, 101)).predict([[1]]) == pytest.approx(75.5)


@pytest.mark.parametrize("n_rows", [40, 1000])
def test_the_midpoint_where_many_rows_end_the_flat_stretch(n_rows):
    X, y = np.linspace(0, 1, n_rows)[:, None], np.resize([0, 0, 0, 8], n_rows)
    model = KernelQuantileRegressor(0.75, lam=1e3).fit(X, y)
    assert model.predict(X) == pytest.approx(np.full(n_rows, 4), abs=0.01)


def test_close_levels_never_cross():
    X, y, _ = convex.sample(30, 1)
    model = KernelQuantileRegressor([0.55, 0.45, 0.5], lam=1e-7, standardize=False).fit(X, y)
    grid = np.linspace(-6, 6, 2001)[:, None]
    high, low, middle = model.predict(grid).T
    assert np.all((low <= middle) & (middle <= high))
    assert np.any(model.functions_[0](grid) < model.functions_[1](grid)), "nothing had to be sorted"


def test_the_hard_margin_is_the_widest_whatever_the_weights():
    X, y = [[0, 0], [0, 1], [3, 0], [4, 5]], ["a", "a", "b", "b"]
    for weights in (None, [1e-12, 1, 1e6, 1]):
        model = RobustSVC("hard_margin", kernel="linear", standardize=False).fit(X, y, weights)
        assert model.margin_ == pytest.approx(1.5, rel=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_hard_margin_on_classes_that_overlap(kernel):
    X, y, _ = convex.sample(200, 3, is_margin=True)
    if kernel == "rbf":
        X[1], y[1] = X[0], -y[0]
    with pytest.raises(ValueError, match="cannot be separated: "):
        RobustSVC("hard_margin", kernel=kernel).fit(X, y)


def test_the_prediction_is_the_most_probable_class():
    X, numbers = make_blobs([200, 30, 6], cluster_std=3, random_state=0)
    model = RobustSVC("logistic").fit(X, np.array(["z", "a", "m"])[numbers])
    grid = np.random.default_rng(0).uniform(-10, 12, (2000, 2))
    probabilities = model.predict_proba(grid)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(model.predict(grid), model.classes_[probabilities.argmax(axis=1)])
    assert not hasattr(RobustSVC(), "predict_proba")
