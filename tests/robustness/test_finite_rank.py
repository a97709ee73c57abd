"""`Influence` with gaps, centres and the additive kernel, against the same problem posed plainly.

A kernel of finite rank is the linear kernel on its features, whose results other tests compare
with cvxpy's.
"""

import numpy as np
import pandas as pd
import pytest
from convex import features

from tailsvm import (
    DataWarning,
    Influence,
    KernelQuantileRegressor,
    ParetoTailRegressor,
    RobustSVR,
    guarantees,
    load,
    save,
)
from tailsvm._estimators.protocol import describe
from tailsvm.kernels import Gaussian
from tailsvm.losses import Huber, Logistic, Pinball

N = 70


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, N), "group": rng.choice(["a", "b", "c"], N)})
    y = np.sin(2 * X["x"]) + (X["group"] == "a") + 0.3 * rng.standard_t(3, N)
    return X.mask(rng.random(X.shape) < 0.15), y.to_numpy()


def answers(influence, X):
    rows, held = X[:8], influence.bias(0.05, X[3:4], [9.0], hold_intercept=True)
    return {
        "curve": influence.curve(rows),
        "derivative": influence.function(X[1:3], [4.0, -4.0])(rows),
        "ranking": influence.rows()["influence"],
        "band": np.ptp(influence.confidence_band(rows), axis=0),
        "without": influence.without([2, 5], rows),
        "bias": np.append(held(rows), held.norm),
        "sensitivity": np.array(influence.gross_error_sensitivity(rows)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("loss", [Pinball(0.68), Huber(0.4), Logistic(0.3)], ids=repr)
@pytest.mark.parametrize(
    "settings",
    [
        {"width": 1.5},
        {"n_centers": 9},
        {"kernel": "additive"},
        {"kernel": "additive", "n_centers": 9},
    ],
    ids=str,
)
def test_the_same_as_on_explicit_features(settings, loss, tmp_path):
    (X, y), shared = table(), {"loss": loss, "lam": 2e-3, "standardize": False}
    model = RobustSVR(**shared, **settings).fit(X, y)
    fitted = describe(model).fitted
    points = fitted.units.points(fitted.encode(X)[0])
    K = fitted.kernel(points)
    if model.n_centers_:
        centres = fitted.functions[0].centers
        cross = fitted.kernel(points, centres)
        K = cross @ np.linalg.solve(fitted.kernel(centres), cross.T)
    Z = features(K)
    expected = answers(Influence(RobustSVR(kernel="linear", **shared).fit(Z, y), Z, y), Z)
    save(model, tmp_path / "model.tsvm")
    for name, found in answers(Influence(load(tmp_path / "model.tsvm"), X, y), X).items():
        assert found == pytest.approx(expected[name], abs=2e-3 * np.abs(found).max()), name


def test_centres_of_a_precomputed_kernel():
    X = np.sort(np.random.default_rng(1).uniform(-2, 2, (N, 1)), axis=0)
    y, K = table()[1], Gaussian(0.7)(X)
    shared = {"loss": Huber(0.5), "standardize": False, "n_centers": 6}
    given = Influence(RobustSVR(kernel="precomputed", **shared).fit(K, y), K, y)
    plain = Influence(RobustSVR(width=0.7, **shared).fit(X, y), X, y)
    assert np.allclose(given.confidence_band(K[:5]), plain.confidence_band(X[:5]), atol=1e-5)
    assert np.allclose(given.without([3], K[:5]), plain.without([3], X[:5]), atol=1e-5)


def test_theorems_that_need_a_fixed_kernel_do_not_cover_chosen_centres():
    (X, y), settings = table(), {"width": 1.0, "lam": "consistent", "fit_intercept": False}
    assert all(each.holds for each in guarantees(RobustSVR(**settings).fit(X, y)).values())
    found = guarantees(RobustSVR(n_centers=9, **settings).fit(X, y), X, y)
    assert [name for name in found if not found[name].holds] == ["consistency", "finite_sample"]


@pytest.mark.parametrize("settings", [{}, {"n_centers": 9}, {"kernel": "additive"}], ids=str)
def test_the_band_at_an_unseen_category_lies_about_the_prediction(settings):
    X, y = table()
    model, new = RobustSVR("huber", **settings).fit(X, y), X[:3].assign(group="z")
    with pytest.warns(DataWarning, match="'group' .* 'z'"):
        band = Influence(model, X, y).confidence_band(new)
    with pytest.warns(DataWarning):
        assert (band.lower + band.upper) / 2 == pytest.approx(model.predict(new))


@pytest.mark.parametrize("weight_kind", ["repeats", "sampling"])
def test_a_tail_model_is_studied_by_its_curves(weight_kind):
    rng = np.random.default_rng(2)
    X, y, weights = rng.uniform(size=(300, 1)), rng.pareto(3, 300), rng.uniform(1, 3, 300)
    curves = KernelQuantileRegressor(width=3, lam=0.01)
    model = ParetoTailRegressor(curves, 0.8, weight_kind=weight_kind).fit(X, y, weights)
    expected, levels = model.estimator_.predict(X), model.estimator_.quantile_
    assert Influence(model, X, y, weights).curve(X) == pytest.approx(expected[:, -1])
    lowest = Influence(model, X, y, weights, quantile=levels[0])
    assert lowest.curve(X) == pytest.approx(expected[:, 0])
