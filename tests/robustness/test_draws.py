"""The drawn estimates against `Influence`, which solves for every point and row."""

import numpy as np
import pytest

from tailsvm import Influence, KernelQuantileRegressor, RobustSVR
from tailsvm._estimators.protocol import describe
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.draws import DrawnInfluence

MODELS = {
    "full": RobustSVR("huber"),
    "centres": KernelQuantileRegressor(0.8, n_centers=40, target_transform="asinh"),
    "additive": KernelQuantileRegressor(0.5, kernel="additive"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_bands_and_leading_rows_are_those_of_influence(name):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 2)), rng.integers(1, 4, 600) / 3
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.standard_t(3, 600)
    model = MODELS[name].fit(X, y, weights)
    exact = Influence(model, X, y, weights)
    drawn = DrawnInfluence(FittedCurve(describe(model), X, y, weights, 0), "repeats")
    ratios = np.diff(drawn.confidence_band(X), axis=0) / np.diff(exact.confidence_band(X), axis=0)
    assert np.quantile(ratios, [0.05, 0.5, 0.95]) == pytest.approx([0.85, 1, 1.15], abs=0.17)
    (rows, sizes), every = drawn.leading_rows(8), exact.rows()["influence"]
    assert sizes == pytest.approx(every[rows], rel=0.15)
    assert sizes[0] > 0.8 * every.max()
