"""Sparse and wide tables through the estimators, model files and `Influence`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.svm import SVC, SVR

import tailsvm
from tailsvm import Influence, InputError, KernelQuantileRegressor, RobustSVC, RobustSVR, kernels
from tailsvm._preparation import columns, statistics
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.threads import Resources


def counts(n_rows, n_columns, seed=0):
    """Like counts of words: a few columns are common, and most are rare."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(3 / np.arange(1, n_columns + 1) ** 0.8, (n_rows, n_columns)).astype(float)
    return X, X[:, 1] - X[:, 2] + np.sqrt(X[:, 4:20].sum(axis=1)) + 0.3 * rng.standard_t(2, n_rows)


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


MODELS = [
    RobustSVR(),
    RobustSVR("huber", kernel="linear"),
    KernelQuantileRegressor([0.2, 0.9], kernel="matern32"),
    RobustSVC("logistic", kernel="linear"),
    RobustSVC(kernel="poly", n_centers=30),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
@pytest.mark.parametrize("n_columns", [25, 300])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_sparse_and_dense_forms_give_one_fit_that_can_be_saved(model, n_columns, tmp_path):
    (X, y), new = counts(200, n_columns), counts(30, n_columns, seed=1)[0]
    y = np.digitize(y, [2, 4]) if isinstance(model, RobustSVC) else y
    X[5], y[5], weights = X[6], y[6], np.arange(200) % 3
    # Only a polynomial kernel notices that sparse columns are not centred.
    for standardize in [False] + [True] * (model.kernel != "poly"):
        dense = clone(model).set_params(standardize=standardize).fit(X, y, weights)
        fitted = clone(dense).fit(sparse.csr_array(X), y, weights)
        assert fitted.converged_
        expected = outputs(dense, new)
        for each, rows in (
            (fitted, sparse.coo_matrix(new)),
            (fitted, new),
            (dense, sparse.csc_array(new)),
        ):
            assert outputs(each, rows) == pytest.approx(expected, abs=2e-3)
    tailsvm.save(fitted, tmp_path / "model.tsvm")
    for copy in (tailsvm.load(tmp_path / "model.tsvm"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(outputs(copy, sparse.csr_array(new)), outputs(fitted, new))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_libsvm_agrees(kernel):
    X, y = counts(600, 400)
    X, settings = sparse.csr_matrix(X / 5), {"kernel": kernel, "C": 2.0}
    settings |= {"gamma": 0.3} if kernel == "rbf" else {}
    for ours, theirs, target in ((RobustSVC(), SVC(), y > 3), (RobustSVR(epsilon=0.1), SVR(), y)):
        ours.set_params(standardize=False, tol=1e-8, **settings).fit(X, target)
        theirs.set_params(tol=1e-6, **settings).fit(X, target)
        assert outputs(ours, X) == pytest.approx(outputs(theirs, X), abs=2e-3)
        assert ours.functions_[0](X) == pytest.approx(outputs(ours, X))


def test_slopes_are_in_the_callers_units():
    X, y = counts(300, 150)
    for rows in (X, sparse.csr_array(X)):
        model = RobustSVR(kernel="linear").fit(rows, y)
        assert X @ model.coef_ + model.intercept_ == pytest.approx(model.predict(rows))


def test_a_fit_depends_neither_on_the_form_of_the_matrix_nor_on_threads():
    X, y = counts(3000, 250)
    order, model = np.random.default_rng(0).permutation(len(y)), RobustSVC(kernel="linear", C=0.01)
    halves = sparse.hstack([sparse.csr_array(X[order] / 2)] * 2, "csr")
    repeated = sparse.csr_array((halves.data, halves.indices % 250, halves.indptr), X.shape)
    before = repeated.indices.copy()
    for one, other in (
        (sparse.lil_array(X.astype(int)), repeated),
        (X, np.asfortranarray(X[order])),
    ):
        expected = clone(model).set_params(n_jobs=1).fit(one, y > 3).coef_
        assert np.array_equal(
            clone(model).set_params(n_jobs=2).fit(other, y[order] > 3).coef_, expected
        )
    assert np.array_equal(repeated.indices, before)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_million_columns_are_never_made_dense_and_the_defaults_learn(kernel, tmp_path):
    rng, n = np.random.default_rng(0), 1000
    words, y = rng.integers(10**6, size=(n, 20)), np.arange(n) % 2
    words[:, :5] = rng.integers(20, size=(n, 5)) + 20 * y[:, None]
    X = sparse.csr_array((np.ones(20 * n), words.ravel(), 20 * np.arange(n + 1)), (n, 10**6))
    tracemalloc.start()
    model = RobustSVC(kernel=kernel).fit(X[:800], y[:800])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 800 * 10**6 / 20
    tailsvm.save(model, tmp_path / "model.tsvm")
    assert tailsvm.load(tmp_path / "model.tsvm").score(X[800:], y[800:]) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("loss", ["absolute", "logistic"])
def test_influence_is_that_of_the_dense_table_and_of_a_refit(kernel, loss):
    X, y = counts(140, 120)
    model, rows = RobustSVR(loss, kernel=kernel, standardize=False, C=0.03), sparse.csr_array(X)
    dense = Influence(clone(model).fit(X, y), X, y)
    found = Influence(model.fit(rows, y), rows[::-1], y[::-1])
    assert found.rows()["influence"][::-1] == pytest.approx(dense.rows()["influence"], rel=1e-3)
    assert np.array(found.confidence_band(rows[:5])) == pytest.approx(
        np.array(dense.confidence_band(X[:5])), abs=1e-3
    )
    assert found.without([139], rows[:5]) == pytest.approx(dense.without([0], X[:5]), abs=1e-5)
    assert found.gross_error_sensitivity(rows[:3]) == pytest.approx(
        dense.gross_error_sensitivity(X[:3])
    )
    assert found.points(rows[:3], y[:3])["norm"] == pytest.approx(
        dense.points(X[:3], y[:3])["norm"], rel=1e-3
    )
    derivative = found.function(rows[:1] * 2, [50.0])(rows[:5])
    assert found.bias(1e-6, rows[:1] * 2, [50.0])(rows[:5]) / 1e-6 == pytest.approx(
        derivative, rel=0.01, abs=0.01
    )
    with pytest.raises(InputError, match="not the data"):
        Influence(model, rows[:, ::-1], y)


@pytest.mark.parametrize("is_even", [True, False])
def test_statistics_of_many_columns_are_those_of_each(is_even):
    X = counts(60, 120)[0] * np.random.default_rng(1).choice([-1, 1, 2.5], (60, 120))
    X[:, 7], X[:, 8], X[:, 9] = 0, 3, np.arange(60) % 2
    weights = np.full(60, 2.0) if is_even else 1.0 + np.arange(60) % 4
    medians = [statistics.median(x, weights) for x in X.T]
    spreads = [statistics.feature_spread(x, weights, m) for x, m in zip(X.T, medians, strict=True)]
    found = columns.medians_and_spreads(X, np.arange(120), weights, Resources(1))
    assert found == pytest.approx(np.array([medians, spreads]))
    assert columns.sparse_spreads(SparseRows.of(X), weights, Resources(1)) == pytest.approx(spreads)


def test_what_cannot_be_sparse_is_refused_by_name():
    dense, y = counts(40, 30)
    X, with_nan, broken = sparse.csr_array(dense), dense.copy(), sparse.csr_array(dense)
    with_nan[4, 7], broken.indices[3] = np.nan, 30
    for settings, rows, message in [
        ({"kernel": "additive"}, X, "sparse X needs one of the kernels"),
        ({"kernel": kernels.Linear().compose(np.sqrt)}, X, "sparse X needs"),
        ({"feature_transform": "asinh"}, X, "no feature_transform"),
        ({}, sparse.csr_array(with_nan), "Column 7 of X holds NaN or infinity in row 4"),
        ({}, X * 1j, "real numbers"),
        ({}, broken, "not a valid sparse matrix"),
        ({"max_memory": 1e5}, X, "max_memory"),
    ]:
        with pytest.raises(InputError, match=message):
            RobustSVR(**settings).fit(rows, y)
    with pytest.raises(InputError, match="X has 29 features"):
        RobustSVR().fit(X, y).predict(X[:, 1:])
    with pytest.raises(InputError, match="cannot take a sparse X"):
        RobustSVR().fit(pd.DataFrame({"kind": ["a", "b"] * 20}), y).predict(X[:, :1])
