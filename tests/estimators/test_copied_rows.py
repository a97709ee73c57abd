"""Copies of a row tell nothing new, but repeats that come by chance do."""

import numpy as np
import pytest

from tailsvm import Influence, KernelQuantileRegressor, RobustSVC, RobustSVR


def table(kind, n_rows=300):
    rng = np.random.default_rng(0)
    X = (
        rng.integers(4, size=(n_rows, 2)) * 1.0
        if "coarse x" in kind
        else rng.normal(size=(n_rows, 2))
    )
    y = X[:, 0] + rng.standard_t(3, n_rows)
    return X, y.round(1) if "rounded" in kind else y


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (RobustSVR(), "fine"),
        (RobustSVC(), "fine"),
        (KernelQuantileRegressor(0.9), "coarse x"),
        (KernelQuantileRegressor(0.9), "coarse x, rounded"),
    ],
)
def test_copies_change_neither_a_default_fit_nor_its_band(model, kind):
    X, y = table(kind)
    y, bands = y > 0 if isinstance(model, RobustSVC) else y, []
    for data in ((X, y), (np.tile(X, (3, 1)), np.tile(y, 3)), (X, y, np.full(len(y), 1000.0))):
        bands.append(np.array(Influence(model.fit(*data), *data).confidence_band(X[:5])))
    assert bands[1] == pytest.approx(bands[0], abs=1e-3)
    assert bands[2] == pytest.approx(bands[0], abs=1e-3)


def test_uneven_copies_count_once_unless_they_are_declared_repeats():
    (X, y), copies = table("fine"), 1 + np.arange(300) % 9
    model = RobustSVR("huber").fit(X, y, copies)
    assert (
        KernelQuantileRegressor().fit(X, y, copies).lam_ == KernelQuantileRegressor().fit(X, y).lam_
    )
    default, sampled, declared = (
        np.diff(Influence(model, X, y, copies, weight_kind=kind).confidence_band(X[:5]), axis=0)
        for kind in (None, "sampling", "repeats")
    )
    assert default == pytest.approx(sampled)
    assert np.all(declared < 0.6 * default)


def test_every_row_of_a_coarse_table_counts():
    X, y = table("coarse x", 5000)
    model = RobustSVC("logistic").fit(X, y > 1)
    assert model.lam_ == pytest.approx(
        RobustSVC("logistic").fit(*table("fine", 50)[:1], np.arange(50) % 2).lam_ / 100
    )
    bands = [
        Influence(model, X, y > 1, weight_kind=kind).confidence_band(X[:5])
        for kind in (None, "repeats")
    ]
    assert np.array_equal(*bands)
