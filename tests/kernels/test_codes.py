"""Kernels on codes against the same kernels on indicators made by scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from sklearn.preprocessing import OneHotEncoder

from tailsvm._runtime.threads import Resources
from tailsvm.kernels import (
    ExpDot,
    Gaussian,
    Kernel,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Polynomial,
    _codes,
)
from tailsvm.kernels._codes import OnCodes, linear_coef
from tailsvm.kernels._evaluation import fill, multiply, multiply_both
from tailsvm.kernels._matrix import apply

BUILT_IN = [Gaussian, Matern12, Matern32, Matern52, Linear, Polynomial, ExpDot]
LEVELS = [(3, 0, 7, 0, 0, 0, 0), (4, 1), (0, 2)]


class Damped(Gaussian):
    def block(self, X, Y):
        return 0.5 * super().block(X, Y)


class Manhattan(Kernel):
    def block(self, X, Y):
        return np.exp(-np.abs(X[:, None] - Y).sum(axis=2))


def table(n_rows, levels):
    """Codes, some of them −1, and the same rows with indicators."""
    rng = np.random.default_rng(n_rows)
    columns = [
        rng.integers(-1, k, (n_rows, 1)) if k else rng.normal(size=(n_rows, 1)) for k in levels
    ]
    dense = [
        OneHotEncoder(categories=[range(k)], handle_unknown="ignore").fit_transform(x).toarray()
        if k
        else x
        for x, k in zip(columns, levels, strict=True)
    ]
    return np.hstack(columns, dtype=float), np.hstack(dense)


def assert_same(kernel, on_indicators, levels):
    (X, left), (Y, right) = table(70, levels), table(45, levels)
    coded, K = OnCodes(kernel, levels), on_indicators.block(left, right)
    coef, back = np.sin(np.arange(90.0)).reshape(45, 2), np.cos(np.arange(70.0))
    np.testing.assert_allclose(coded.block(X, Y), K, atol=1e-12)
    np.testing.assert_allclose(coded.diagonal(X), on_indicators.block(left, left).diagonal())
    np.testing.assert_allclose(multiply(coded, X, Y, coef), K @ coef, atol=1e-11)
    for dtype, error in [(np.float64, 1e-12), (np.float32, 1e-5)]:
        out = np.empty(K.shape, dtype)
        fill(coded, X, Y, out)
        np.testing.assert_allclose(out, K, rtol=error, atol=error)
        one, other = multiply_both(coded, X, Y, coef[:, 0], back, dtype)
        np.testing.assert_allclose(one, K @ coef[:, 0], atol=10 * error)
        np.testing.assert_allclose(other, back @ K, atol=10 * error)
    assert (coded.bound, coded.is_dense) == (kernel.bound, kernel.is_dense)


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("kind", [*BUILT_IN, Damped])
def test_codes_give_the_values_of_indicators(kind, levels):
    widths = np.linspace(1.5, 3, len(levels))
    assert_same(kind(2.0), kind(2.0), levels)
    assert_same(kind(widths), kind(np.repeat(widths, np.maximum(levels, 1))), levels)


@pytest.mark.parametrize("kernel", [Manhattan(), Gaussian().compose(lambda X: X[:, 1:] * X[:, :1])])
def test_other_kernels_see_the_indicators_a_tile_at_a_time(kernel, monkeypatch):
    monkeypatch.setattr(_codes, "_MOST_CELLS", 300)
    assert_same(kernel, kernel, LEVELS[0])


def test_linear_coefficients():
    (X, dense), coef = table(50, LEVELS[0]), np.sin(np.arange(100.0)).reshape(50, 2)
    assert linear_coef(X, LEVELS[0], coef) == pytest.approx(dense.T @ coef)
    assert linear_coef(X, LEVELS[0], coef[:, 0]) == pytest.approx(dense.T @ coef[:, 0])


@pytest.mark.parametrize("kind", BUILT_IN)
def test_many_levels_are_never_written_out(kind):
    X = np.array([[99_999.0], [99_998.0], [-1.0]] * 40)
    kernel, coef = OnCodes(kind(), (100_000,)), np.arange(120.0)
    expected = kind()(np.tile([[1, 0], [0, 1], [0, 0]], (40, 1))) @ coef
    assert apply(kernel, X, X, coef, Resources(1), np.float32) == pytest.approx(expected, rel=1e-5)
    tracemalloc.start()
    apply(kernel, X, X, coef, Resources(1), np.float32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * 100_000
