"""Searches on sparse matrices, and on dense tables of many columns."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import LinearSVC

from tailsvm import InputError, KernelLogisticRegression, RobustSVC, RobustSVR, SVMSearchCV


def documents(n_rows, n_words=1000):
    """Rows of length 1 with 30 words each, and a noisy linear score."""
    rng = np.random.default_rng(0)
    words = (n_words * rng.random((n_rows, 30)) ** 3).astype(int).ravel()
    X = sparse.coo_array((np.full(len(words), 30**-0.5), (np.arange(n_rows).repeat(30), words)))
    score = X @ rng.normal(size=X.shape[1])
    return X.tocsr(), score - np.median(score) + 0.3 * rng.normal(size=n_rows)


@pytest.mark.slow
def test_the_default_search_on_text_matches_a_tuned_liblinear():
    X, y = documents(3600)
    known, new = (X[:600], y[:600] > 0), (X[600:], y[600:] > 0)
    search = SVMSearchCV(RobustSVC(), cv=3).fit(*known)
    peer = GridSearchCV(LinearSVC(), {"C": [0.1, 1, 10]}, cv=3)
    peer.fit(known[0].toarray(), known[1])
    assert set(search.cv_results_["param_kernel"]) == {"linear", "rbf"}
    assert search.score(*new) > peer.score(new[0].toarray(), new[1]) - 0.015


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_grid_scores_sparse_rows_as_it_does_dense_ones(scoring):
    X, y = documents(90, 40)
    model, grid = RobustSVR("squared", width=1, standardize=False), {"C": [0.1, 10]}
    search = SVMSearchCV(model, grid, cv=KFold(2), scoring=scoring)
    dense = search.fit(X.toarray(), y).cv_results_["mean_test_score"]
    assert search.fit(X.tocoo(), y).cv_results_["mean_test_score"] == pytest.approx(dense, abs=0.02)


@pytest.mark.slow
def test_a_linear_function_of_many_columns_is_not_restricted_to_centres():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(600, 120)), rng.normal(size=120)
    search = SVMSearchCV(RobustSVR("squared", kernel="linear"), cv=2)
    best = search.fit(X, X @ slopes + rng.normal(size=600)).best_estimator_
    assert np.abs(best.coef_ - slopes).mean() < 0.06  # Least squares has 0.036.


def test_a_model_that_tunes_itself_is_refused():
    with pytest.raises(InputError, match="tunes itself"):
        SVMSearchCV(KernelLogisticRegression()).fit([[0], [1]], [0, 1])
