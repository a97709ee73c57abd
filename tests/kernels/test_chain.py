"""The linear-time forms of the Matérn kernels on one feature, against the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import Matern
from sklearn.svm import SVR

from tailsvm import RobustSVR
from tailsvm.kernels import Gaussian, Matern12, Matern32, Matern52
from tailsvm.kernels._chain import Chain

KINDS = {0.5: Matern12, 1.5: Matern32, 2.5: Matern52}


@pytest.mark.parametrize("nu", KINDS)
def test_products_values_and_solves(nu):
    rng = np.random.default_rng(0)
    X = np.sort(np.append(rng.normal(size=200).round(2), [-1e9, 40]))[:, None]
    chain, reference = Chain.of(KINDS[nu](0.7), X), Matern(0.7, nu=nu)
    coef, new = rng.normal(size=len(X)), np.append(3 * rng.normal(size=50), [X[5, 0], -2e9, 1e12])
    assert_allclose(chain.product(coef), reference(X) @ coef, atol=1e-12)
    assert_allclose(chain.values(new, coef), reference(new[:, None], X) @ coef, atol=1e-12)
    rows = np.flatnonzero(rng.random(len(X)) < 0.6)
    ridge = 10 ** rng.uniform(-6, 2, len(rows))
    s = chain.solver(rows, ridge)(coef[rows])
    assert_allclose(reference(X[rows]) @ s + ridge * s, coef[rows], atol=1e-7)


def test_other_kernels_and_points_get_no_chain():
    X = np.arange(6.0)[:, None]
    assert Chain.of(Gaussian(), X) is None
    assert Chain.of(Matern32(), X[::-1]) is None
    assert Chain.of(Matern32(), X.reshape(3, 2)) is None


@pytest.mark.parametrize("nu", KINDS)
def test_a_fit_matches_libsvm(nu):
    rng = np.random.default_rng(1)
    X = rng.uniform(-3, 3, (900, 1))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.standard_cauchy(900)
    ours = RobustSVR(epsilon=0.05, kernel=KINDS[nu](0.8), C=5, standardize=False, tol=1e-10)
    K = Matern(0.8, nu=nu)(X)
    theirs = SVR(kernel="precomputed", epsilon=0.05, C=5, tol=1e-7).fit(K, y)
    predictions = ours.fit(X, y).predict(X)
    assert_allclose(predictions, theirs.predict(K), atol=1e-3)
    assert_array_equal(ours.predict(X[7:8]), predictions[7:8])
