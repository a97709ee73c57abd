"""Deflated pair steps, against a general convex solver and against a gap from plain sums."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from tailsvm import RobustSVR, losses
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import blocks
from tailsvm._solvers.deflation import DeflatedSteps
from tailsvm._solvers.pair_steps import PairSteps, padded_size
from tailsvm._solvers.terms import terms_of

pytestmark = pytest.mark.slow


def table(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.05 * rng.standard_t(3, n_rows)


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("loss", [losses.EpsilonInsensitive(0.02), losses.Huber(0.05)], ids=repr)
def test_deflated_steps_reach_the_maximum_where_plain_ones_do_not(loss, has_intercept):
    (X, y), C, n = table(200, 4), 3000.0, 200
    K = rbf_kernel(X, gamma=0.03)
    terms, u = terms_of(loss, y, np.full(n, C)), cp.Variable(n)
    dual = y @ u - terms.epsilon * cp.norm1(u) - terms.delta / 2 * cp.sum_squares(u)
    dual -= C / 2 * cp.quad_form(u, cp.psd_wrap(K))
    limits = [u >= terms.lower, u <= terms.upper] + [cp.sum(u) == 0] * has_intercept
    best = cp.Problem(cp.Maximize(dual), limits).solve("CLARABEL")

    problem = np.pad(K, (0, padded_size(n) - n)), terms, np.zeros(n), np.zeros(n), has_intercept
    plain, deflated = PairSteps(*problem), DeflatedSteps(*problem, 80, Resources(1))
    for steps in (plain, deflated) * 10:
        steps.run(0.0, 4 * n)
    u.value = plain.u
    assert dual.value < 0.999 * best
    u.value = deflated.settled()
    assert all(limit.value(1e-10) for limit in limits)
    assert dual.value == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(("n_rows", "has_intercept"), [(900, False), (2400, True)])
def test_a_large_c_proves_a_true_gap_on_any_threads(monkeypatch, n_rows, has_intercept):
    (X, y), C, sizes = table(n_rows, 8), 1000, set()
    monkeypatch.setattr(
        blocks, "DeflatedSteps", lambda K, *rest: sizes.add(len(K)) or DeflatedSteps(K, *rest)
    )
    settings = {"gamma": 0.03, "C": C, "epsilon": 0.05, "fit_intercept": has_intercept}
    one, three = (RobustSVR(**settings, standardize=False, n_jobs=n).fit(X, y) for n in (1, 3))
    assert max(sizes) > 768
    assert (768 in sizes) == (n_rows > 1500)
    np.testing.assert_array_equal(one.predict(X), three.predict(X))

    (f,) = one.functions_
    at_centres = rbf_kernel(f.centers, gamma=0.03) @ f.coef
    own_y = y[rbf_kernel(f.centers, X).argmax(axis=1)]
    primal = C * np.maximum(abs(y - one.predict(X)) - 0.05, 0).sum() + f.coef @ at_centres / 2
    dual = f.coef @ (own_y - at_centres / 2) - 0.05 * abs(f.coef).sum()
    assert one.converged_
    assert abs(f.coef).max() <= C * (1 + 1e-12)
    assert abs(f.coef.sum()) * has_intercept < 1e-7
    assert 0 <= (primal - dual) / (C * n_rows) <= one.duality_gap_ + 1e-10


@pytest.mark.parametrize("scale", [1e-30, 1, 1e45])
def test_multipliers_without_limits_at_any_scale_give_kernel_ridge_regression(scale):
    X, y = table(700, 8)
    settings = {"fit_intercept": False, "standardize": False, "tol": 1e-8 * scale}
    model = RobustSVR("squared", gamma=0.03, lam=1e-7, **settings).fit(X, scale * y)
    ridge = KernelRidge(700 * 1e-7, kernel="rbf", gamma=0.03).fit(X, y)
    assert model.predict(X) / scale == pytest.approx(ridge.predict(X), abs=1e-3)


@pytest.mark.parametrize(
    ("n_rows", "C", "gamma", "weights_spread"), [(1700, 4400, 0.02, 0), (1800, 300, 0.05, 2)]
)
def test_stiff_blocks_with_cauchy_noise_do_not_crawl(n_rows, C, gamma, weights_spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.standard_cauchy(n_rows)
    y[:3], weights = 1e200, rng.lognormal(0, weights_spread, n_rows)
    model = RobustSVR(gamma=gamma, C=C, epsilon=0.05, standardize=False, max_iter=400)
    assert model.fit(X, y, weights).converged_
