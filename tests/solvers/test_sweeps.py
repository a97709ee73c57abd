"""The working sets' cache, overlapped blocks and updated certificates, against plain sums."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from tailsvm import RobustSVR
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import blocks, working_sets
from tailsvm._solvers.cache import CachedRows, KernelCache
from tailsvm._solvers.fitted_values import FittedValues
from tailsvm._solvers.sweep import Sweep
from tailsvm.kernels import Gaussian, Polynomial
from tailsvm.kernels._matrix import KernelMatrix


@pytest.mark.parametrize("kernel", [Gaussian(2.0), Polynomial(3.0)])
@pytest.mark.parametrize("stored_share", [0.02, 0.7, 1.0])
def test_a_cached_product_is_the_plain_one(kernel, stored_share):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(200, 5)), rng.integers(1, 3, 200), axis=0)
    matrix, rows = KernelMatrix(kernel, X, Resources(2)), np.flatnonzero(rng.random(len(X)) < 0.8)
    cache = KernelCache(matrix, rng.random(len(X)) < stored_share, float)
    for columns in (rows[::3], rows[:0]):
        coef = rng.normal(size=len(columns))
        found = CachedRows(matrix, rows, cache).product(columns, coef).run(matrix.resources)
        np.testing.assert_allclose(found, kernel.block(X[rows], X)[:, columns] @ coef, atol=1e-11)


def test_updated_values_keep_no_rounding_from_larger_coefficients():
    rng = np.random.default_rng(0)
    X, alpha = rng.normal(size=(300, 4)), rng.normal(size=300)
    values = FittedValues(KernelMatrix(Gaussian(1.0), X, Resources(1)), alpha, float)
    for size in (0.1, 1e12, 0.1):
        values.alpha = np.append(size * rng.normal(size=10), alpha[10:])
        values.refresh(float)
        expected = rbf_kernel(X, gamma=1.0) @ values.alpha
        np.testing.assert_allclose(values.t, expected, rtol=0, atol=1e-13 * max(size, 1))


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
def test_overlapped_and_cached_sweeps_prove_a_true_gap(monkeypatch, has_intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1800, 12))
    y = np.sin(X[:, 0]) + 0.3 * rng.standard_t(2, len(X))
    seen, next_step = set(), Sweep._next_step

    def watched(self, goal, pending=None):
        seen.add("plain" if pending is None else "overlapped")
        return next_step(self, goal, pending)

    monkeypatch.setattr(blocks, "_BLOCK", 127)
    monkeypatch.setattr(Sweep, "_next_step", watched)
    monkeypatch.setattr(
        working_sets, "KernelCache", lambda *a: seen.add("cache") or KernelCache(*a)
    )
    settings = {"gamma": 0.2, "C": 2, "epsilon": 0.05, "fit_intercept": has_intercept}
    one, three = (RobustSVR(**settings, standardize=False, n_jobs=n).fit(X, y) for n in (1, 3))
    assert seen == {"plain", "overlapped", "cache"}
    np.testing.assert_array_equal(one.predict(X), three.predict(X))

    (f,) = one.functions_
    at_centres = rbf_kernel(f.centers, gamma=0.2) @ f.coef
    own_y = y[rbf_kernel(f.centers, X).argmax(axis=1)]
    primal = 2 * np.maximum(abs(y - one.predict(X)) - 0.05, 0).sum() + f.coef @ at_centres / 2
    dual = f.coef @ (own_y - at_centres / 2) - 0.05 * abs(f.coef).sum()
    assert one.converged_
    assert 0 <= (primal - dual) / (2 * len(y)) <= one.duality_gap_ + 1e-12
