"""Kernels against scikit-learn's, the compiled loops against NumPy, and the algebra."""

import math

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise

from tailsvm._runtime.threads import Resources
from tailsvm.kernels import ExpDot, Gaussian, Linear, Matern12, Matern32, Matern52, Polynomial
from tailsvm.kernels._evaluation import multiply_both
from tailsvm.kernels._matrix import KernelMatrix, apply, block

RADIAL = [Gaussian, Matern12, Matern32, Matern52]
rbf = pairwise.rbf_kernel


class Damped(Gaussian):
    """A subclass with a new formula, which must not inherit the compiled loop."""

    def block(self, X, Y):
        return 0.5 * super().block(X, Y)


PEERS = {
    Gaussian(2.0): lambda X, Y: rbf(X, Y, gamma=0.25),
    Matern12(2.0): Matern(2.0, nu=0.5),
    Matern32((1.0, 2.0, 3.0)): Matern([1.0, 2.0, 3.0], nu=1.5),
    Matern52(0.5): Matern(0.5, nu=2.5),
    Linear(2.0): lambda X, Y: X @ Y.T / 4,
    Polynomial(2.0, 4, 0.5): lambda X, Y: pairwise.polynomial_kernel(X, Y, 4, 0.25, 0.5),
    ExpDot(2.0): lambda X, Y: np.exp(X @ Y.T / 4),
    Damped(1.0): lambda X, Y: rbf(X, Y, gamma=1) / 2,
    Gaussian() + 3 * Linear(): lambda X, Y: rbf(X, Y, gamma=1) + 3 * X @ Y.T,
    Gaussian().on([0]) * Gaussian().on([2, 1]) * np.float64(2): lambda X, Y: 2 * rbf(X, Y, gamma=1),
    Linear().compose(np.tanh): lambda X, Y: np.tanh(X) @ np.tanh(Y).T,
    Linear().compose(lambda X: X.sum(axis=1)): lambda X, Y: np.outer(X.sum(1), Y.sum(1)),
}


def points(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.mark.parametrize("kernel", PEERS, ids=lambda kernel: type(kernel).__name__)
def test_every_form_equals_the_peer(kernel):
    X, Y, coef = points(150, 3), points(531, 3), points(531, 2)
    K = PEERS[kernel](X, Y)
    close = {"rtol": 1e-11, "atol": 1e-11}
    np.testing.assert_allclose(kernel(X, Y), K, **close)
    np.testing.assert_allclose(block(kernel, X, Y, Resources()), K, **close)
    np.testing.assert_allclose(apply(kernel, X, Y, coef, Resources()), K @ coef, **close)
    np.testing.assert_allclose(
        apply(kernel, X, Y, coef[:, 0], Resources()), K @ coef[:, 0], **close
    )
    np.testing.assert_allclose(kernel.diagonal(X), PEERS[kernel](X, X).diagonal(), **close)
    assert kernel.diagonal(X).max() <= kernel.bound**2 * (1 + 1e-15)


@pytest.mark.parametrize("kind", RADIAL)
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-14), (np.float32, 1e-5)])
def test_compiled_loops_at_awkward_sizes(kind, dtype, error):
    for n, m, d in [(1, 1, 1), (2, 33, 2), (31, 7, 5), (65, 64, 9), (17, 129, 70), (300, 257, 130)]:
        kernel, X, Y, coef = kind(math.sqrt(d)), points(n, d), points(m, d, seed=1), points(m)
        K = kernel.block(X, Y)
        filled = block(kernel, X, Y, Resources(), np.empty((n, m), dtype))
        assert np.abs(filled - K).max() < error
        product = apply(kernel, X, Y, coef, Resources(), dtype)
        assert np.abs(product - K @ coef).max() < error * np.abs(coef).sum()


@pytest.mark.parametrize("kind", RADIAL)
def test_compiled_loops_at_every_distance(kind):
    X = np.append(0, [*np.geomspace(1e-12, 1e3, 2000), 1e20, 1e160, 1.7e308])[:, None]
    values = block(kind(), X, X[:1], Resources())
    np.testing.assert_allclose(values, kind().block(X, X[:1]), rtol=1e-13, atol=1e-17)
    assert values[0] == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_compiled_exponential_errs_by_a_few_roundings(dtype):
    X = np.linspace(0, 3, 5001)[:, None]
    values = block(Gaussian(), X, X[:1], Resources(), np.empty((len(X), 1), dtype))
    assert np.abs(values - np.exp(-X * X)).max() < 3 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_far_centres_among_near_ones(dtype):
    X, coef = np.round(points(100, 8) * 64) / 64, points(100)
    X[[0, 8, 9, 17, 99]] += 64
    K = Gaussian(4.0).block(X, X)
    error = 200 * np.finfo(dtype).eps
    assert (
        np.abs(block(Gaussian(4.0), X, X, Resources(), np.empty_like(K, dtype)) - K).max() < error
    )
    for product in multiply_both(Gaussian(4.0), X, X, coef, coef, dtype):
        assert np.abs(product - K @ coef).max() < 10 * error


@pytest.mark.parametrize("kind", RADIAL)
def test_digits_survive_far_from_the_origin(kind):
    X = np.round(points(40, 60) * 64) / 64
    values = block(kind(8.0), X + 2.0**16, X + 2.0**16, Resources())
    np.testing.assert_allclose(values, kind(8.0).block(X, X), atol=1e-11)


def test_products_do_not_depend_on_threads():
    X, coef = points(3000, 4), points(3000)
    one, three = (apply(Gaussian(), X, X, coef, Resources(threads)) for threads in (1, 3))
    assert np.array_equal(one, three)


def test_the_matrix_with_repeated_points():
    X = np.repeat(points(30, 2), 4, axis=0)
    matrix, K = KernelMatrix(Matern32(), X, Resources()), Matern32()(X)
    rows, columns = np.array([5, 4, 90, 6, 7]), np.arange(0, 120, 3)
    coef = points(len(columns))
    assert matrix.product(None, columns, coef) == pytest.approx(K[:, columns] @ coef)
    assert matrix.product(rows, columns, coef) == pytest.approx(K[rows][:, columns] @ coef)


@pytest.mark.parametrize(
    ("kernel", "bound", "is_dense"),
    [
        (Matern52(3.0), 1, True),
        (4 * Gaussian(), 2, True),
        (Gaussian() + 3 * Matern12().on([0]), 2, True),
        ((4 * Gaussian()) * (9 * Gaussian().compose(np.sin)), 6, False),
        (Gaussian() + Linear(), math.inf, True),
        (Polynomial(), math.inf, False),
        (ExpDot(), math.inf, False),
        (Damped(), math.inf, False),
    ],
)
def test_bounds_follow_the_algebra(kernel, bound, is_dense):
    assert kernel.bound == pytest.approx(bound)
    assert kernel.is_dense == is_dense


def test_one_column_needs_no_list():
    assert Gaussian().on("age") == Gaussian().on(["age"])
    assert Gaussian().on(2) == Gaussian().on([2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Gaussian(0), "width"),
        (lambda: Gaussian([1, math.nan]), "width"),
        (lambda: Gaussian([1, 2])(points(2, 3)), "2 values for 3 columns"),
        (lambda: Polynomial(degree=1.5), "degree"),
        (lambda: Polynomial(coef0=-1), "coef0"),
        (lambda: Polynomial(coef0="1"), "coef0"),
        (lambda: -2 * Gaussian(), "factor"),
        (lambda: Gaussian().on([]), "columns"),
        (lambda: Gaussian().on([True, False]), "columns"),
    ],
)
def test_bad_settings_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
