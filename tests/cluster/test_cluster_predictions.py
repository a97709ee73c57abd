"""Lazy predictions and distributed scores, and the search through joblib."""

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from distributed import get_task_stream

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV

pytestmark = pytest.mark.usefixtures("client")

FEATURES = ["age", "region"]
GRID = {"width": [0.5, 1.0, 2.0], "lam": [1e-5, 1e-4, 1e-3, 1e-2]}


@pytest.mark.parametrize(
    ("model", "target", "methods"),
    [
        (RobustSVR(), "loss", ["predict"]),
        (KernelQuantileRegressor([0.9, 0.5]), "loss", ["predict"]),
        (RobustSVC("logistic"), "size", ["predict", "predict_proba", "decision_function"]),
        (RobustSVC(), "urban", ["predict", "decision_function"]),
    ],
    ids=["curve", "quantiles", "classes", "two classes"],
)
def test_predictions_and_scores_equal_those_in_memory(model, target, methods, claims):
    frame = dd.from_pandas(claims.assign(exposure=claims["exposure"] * (claims.index < 2500)), 6)
    frame = frame[~frame["row"].between(500, 999)]  # Empties a partition.
    rows = frame.compute()
    model.fit(claims[FEATURES], claims[target])
    for method in methods:
        lazy, expected = (getattr(model, method)(each[FEATURES]) for each in (frame, rows))
        assert isinstance(lazy, da.Array)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert np.array_equal(lazy.compute(), expected)
    for extra in ([], ["exposure"]):
        ours, theirs = (
            model.score(each[FEATURES], *(each[name] for name in [target, *extra]))
            for each in (frame, rows)
        )
        assert ours == pytest.approx(theirs, rel=1e-12)


def test_predict_computes_nothing_and_keeps_the_model_of_its_time(spread):
    X = np.linspace(0, 1, 200)[:, None]
    model = RobustSVR(missing="error").fit(X, X[:, 0])
    expected, lazy = model.predict(X), model.predict(*spread(X))
    broken = model.predict(*spread(np.where(X > 0.9, np.nan, X)))
    model.fit(X, -X[:, 0])

    assert lazy.shape == (200,)
    assert np.array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="NaN"):
        broken.compute()


def test_r_squared_of_a_constant_is_scikit_learns(spread):
    X, y = np.linspace(0, 1, 200)[:, None], np.full(200, 0.5)
    model = RobustSVR().fit(X, X[:, 0])
    assert model.score(*spread(X, y)) == model.score(X, y) == 0


@pytest.mark.parametrize(
    "grid",
    [None, {"width": [0.5, 1.0, 2.0], "lam": [1e-5, 1e-4, 1e-3, 1e-2]}],
    ids=["auto", "grid"],
)
def test_a_search_on_the_cluster_picks_the_same_settings(grid, claims):
    X, y = claims[FEATURES][::6], claims["loss"][::6]
    one = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), grid, cv=3).fit(X, y)
    with joblib.parallel_config(backend="dask"), get_task_stream() as stream:
        many = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), grid, cv=3).fit(X, y)

    assert repr(many.best_params_) == repr(one.best_params_)
    assert np.array_equal(many.cv_results_["mean_test_score"], one.cv_results_["mean_test_score"])
    assert len({task["worker"] for task in stream.data}) == (2 if grid else 0)
    if grid:  # A task is a width on a fold, at one of two efforts. All λ and levels share it.
        assert len(stream.data) <= 3 * 3 * 2
    lazy = many.predict(dd.from_pandas(X, 2))
    assert np.array_equal(lazy.compute(), one.predict(X))
