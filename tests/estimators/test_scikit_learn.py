"""The estimators behave as scikit-learn expects, and agree with LIBSVM and kernlab."""

import pickle

import convex
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, kernels

KINDS = [RobustSVR, KernelQuantileRegressor, RobustSVC]
RAW = {"standardize": False, "tol": 1e-9}


@pytest.mark.slow
@pytest.mark.parametrize("model", [*(kind() for kind in KINDS), RobustSVC("logistic")], ids=repr)
def test_every_estimator_check_passes(model, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check is skipped.
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"} == {}
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_the_median_has_the_r2_that_the_checks_ask_of_other_regressors():
    X, y = make_regression(200, 10, n_informative=1, bias=5.0, noise=20, random_state=42)
    X, y = scale(X), scale(y)
    assert r2_score(y, KernelQuantileRegressor().fit(X, y).predict(X)) > 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_pipeline_search_and_pickle(kind):
    X, y, _ = convex.sample(120, 2, is_margin=kind is RobustSVC)
    name = f"{kind.__name__.lower()}__lam"
    pipeline = make_pipeline(StandardScaler(), kind())
    search = GridSearchCV(pipeline, {name: [1e3, 1e-3]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {name: 1e-3}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf", "gamma": 0.7},
        {"kernel": "linear"},
        {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 1.0},
    ],
    ids=lambda settings: settings["kernel"],
)
def test_libsvm_regression_and_classification(settings):
    X, y, p = convex.sample(200, 3)
    weights, labels = 200 * p, np.where(y > 0.3, "high", "low")
    ours = RobustSVR(epsilon=0.2, C=2, **settings, **RAW).fit(X, y, weights)
    theirs = SVR(epsilon=0.2, C=2, tol=1e-7, **settings).fit(X, y, weights)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)
    assert np.array_equal(ours.support_, theirs.support_)

    costs = {"C": 2, "class_weight": {"low": 3}, **settings}
    ours = RobustSVC(**costs, **RAW).fit(X, labels, weights)
    theirs = SVC(**costs, tol=1e-7).fit(X, labels, weights)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)
    if settings["kernel"] == "linear":
        assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
        assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)
        assert ours.margin_ == pytest.approx(1 / np.linalg.norm(theirs.coef_), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("n_features", "C"), [(1, 10), (8, 3)])
def test_libsvm_on_thousands_of_rows(n_features, C):
    """Large enough for subsamples, frozen rows, several blocks and single precision."""
    X, y, _ = convex.sample(3000, n_features)
    model = RobustSVR(epsilon=0.2, C=C, gamma=1 / n_features, standardize=False).fit(X, y)
    theirs = SVR(epsilon=0.2, C=C, gamma=1 / n_features, tol=1e-4).fit(X, y)
    (ours,), case, p = model.functions_, convex.CASES["tube"], np.full(3000, 1 / 3000)
    coef = theirs.dual_coef_[0]
    penalty = model.lam_ * coef @ ours.kernel(theirs.support_vectors_) @ coef
    least = convex.risk(case, y, theirs.predict(X), p) + penalty
    excess = convex.objective(case, ours, X, y, p, model.lam_) - least
    assert excess <= model.duality_gap_ <= 1e-5 * np.median(np.abs(y - np.median(y)))


def test_several_classes_go_one_against_the_rest():
    X, y = make_blobs([60, 25, 10], cluster_std=3, random_state=0)
    ours = RobustSVC(C=1, gamma=0.1, **RAW).fit(X, y)
    theirs = OneVsRestClassifier(SVC(gamma=0.1, tol=1e-8)).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)


def test_smooth_losses_match_their_classical_estimators():
    X, y, p = convex.sample(100, 3)
    ours = RobustSVR("squared", lam=0.01, gamma=0.5, fit_intercept=False, **RAW).fit(X, y, p)
    ridge = KernelRidge(0.01, kernel="rbf", gamma=0.5).fit(X, y, p)
    assert ours.predict(X) == pytest.approx(ridge.predict(X), abs=1e-4)
    ours = RobustSVC("logistic", "balanced", kernel="linear", C=2, **RAW).fit(X, y > 0)
    # Weights of 2 stand for C = 2, a parameter that scikit-learn 1.10 deprecates there.
    logit = LogisticRegression(tol=1e-10, class_weight="balanced").fit(X, y > 0, np.full(100, 2.0))
    assert ours.predict_proba(X) == pytest.approx(logit.predict_proba(X), abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_precomputed_kernel_gives_the_same_model(kind):
    X, y, _ = convex.sample(90, 2, is_margin=kind is RobustSVC)
    kernel, weights = kernels.Matern52(2.0), np.arange(90) % 3
    model = kind(kernel=kernel, **RAW, **({"epsilon": 0.1} if kind is RobustSVR else {}))
    settings = {"cv": 2, "params": {"sample_weight": weights}}
    direct = cross_val_predict(model, X, y, **settings)
    model = clone(model).set_params(kernel="precomputed")
    assert cross_val_predict(model, kernel(X), y, **settings) == pytest.approx(direct, abs=1e-4)


def test_kernlab_on_the_danish_claims(outside_data):
    table = pd.read_csv(outside_data / "danish_kernlab.csv")
    curves = table.filter(regex="^q")
    levels = [float(name[1:]) for name in curves]
    model = KernelQuantileRegressor(levels, gamma=16, C=1, **RAW).fit(table[["x"]], table["loss"])
    assert len(levels) == 5
    assert np.abs(model.predict(table[["x"]]) - curves.to_numpy()).max() < 0.02
