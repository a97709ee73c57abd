"""Sparse and very wide rows against the same kernels' plain formulas on dense ones."""

import numpy as np
import pytest

from tailsvm import kernels
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.threads import Resources
from tailsvm.kernels._matrix import KernelMatrix, apply, block, starts_a_site


def ragged(n_rows, n_columns, seed=0):
    """Columns from full to nearly empty, with ties, negative values, repeats and an empty row."""
    rng = np.random.default_rng(seed)
    is_entry = rng.uniform(size=(n_rows, n_columns)) < 2 / np.arange(1, n_columns + 1)
    X = is_entry * rng.choice([-2.0, -0.5, 1.0, 3.0], is_entry.shape)
    X[3], X[5] = 0, X[4]
    return X


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Gaussian(9.0),
        kernels.Matern12(9.0),
        kernels.Matern52(np.linspace(5, 20, 1100)),
        kernels.Linear(np.linspace(5, 20, 1100)),
        kernels.Polynomial(9.0) * kernels.Matern32(9.0) + 2 * kernels.ExpDot(9.0),
    ],
    ids=lambda kernel: type(kernel).__name__,
)
def test_blocks_and_products(kernel):
    X, coef, one = ragged(70, 1100), np.linspace(-1, 2, 60).reshape(30, 2), Resources(1)
    K = kernel(X)
    for rows in (X, SparseRows.of(X)):
        assert block(kernel, rows, rows[:30], one) == pytest.approx(K[:, :30], abs=1e-13)
        assert KernelMatrix(kernel, rows, one).whole() == pytest.approx(K, abs=1e-13)
        assert kernel.diagonal(rows) == pytest.approx(K.diagonal())
        for centres in (X[:30], rows[:30]):
            assert apply(kernel, rows, centres, coef, one) == pytest.approx(K[:, :30] @ coef)


def test_rows_far_from_the_origin_keep_their_digits():
    X, kernel = ragged(20, 1100), kernels.Matern12(9.0)
    far = X + 1e7 * (np.arange(1100) < 2) * np.where(np.arange(20) < 10, 1, -1)[:, None]
    for table in (far, np.abs(far)):
        for rows in (table, SparseRows.of(table)):
            assert block(kernel, rows, rows, Resources(1)) == pytest.approx(kernel(table), abs=1e-9)


def test_the_whole_matrix_of_sparse_rows_over_several_strips():
    X = np.random.default_rng(0).poisson(0.1, (1300, 40)).astype(float)
    kernel = kernels.Gaussian(3.0)
    whole = KernelMatrix(kernel, SparseRows.of(X), Resources(2)).whole()
    assert np.allclose(whole, kernel(X), rtol=0, atol=1e-13)


def test_a_symmetric_product_over_several_tiles_and_indexes():
    X, kernel = np.unique(ragged(2600, 60), axis=0), kernels.Gaussian(4.0)
    coef, rows = np.random.default_rng(0).normal(size=len(X)), np.arange(len(X))
    found = KernelMatrix(kernel, SparseRows.of(X), Resources(2)).product(None, rows, coef)
    assert found[::20] == pytest.approx(kernel(X[::20], X) @ coef, abs=1e-11)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_rows_sort_and_tie_as_dense_ones(seed):
    X = ragged(200, 2 + 3 * seed, seed)
    X[::2, 0] = 0
    distinct, inverse = np.unique(X, axis=0, return_inverse=True)
    found, places = np.unique(SparseRows.of(X), axis=0, return_inverse=True)
    assert np.array_equal(found.scipy.toarray(), distinct)
    assert np.array_equal(places, inverse)
    ordered = distinct[np.sort(inverse)]
    for rows in (ordered, SparseRows.of(ordered)):
        assert np.array_equal(starts_a_site(rows), np.diff(np.sort(inverse), prepend=-1) > 0)
