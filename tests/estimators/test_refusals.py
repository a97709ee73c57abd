"""Bad parameters and bad data get a ValueError that names the cause."""

import convex
import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from tailsvm import DataWarning, KernelQuantileRegressor, RobustSVC, RobustSVR, losses
from tailsvm.kernels import Gaussian

X, y, _ = convex.sample(20, 2)
LABELS = np.where(y > 0.3, "high", "low")


def changed(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": losses.Hinge()}, "for classification"),
        ({"epsilon": -1}, "epsilon"),
        ({"loss": "huber", "epsilon": 0}, "epsilon"),
        ({"kernel": "sigmoid"}, "kernel must be one of"),
        ({"kernel": Gaussian(), "width": 2}, "takes no width"),
        ({"kernel": Gaussian().on([2])}, "column 2"),
        ({"kernel": "poly", "degree": 0}, "degree"),
        ({"width": 1, "gamma": 1}, "either width or gamma"),
        ({"width": [1, 2, 3]}, "3 values for 2 columns"),
        ({"gamma": "scale"}, "gamma"),
        ({"lam": 1, "C": 1}, "either lam or C"),
        ({"lam": 0}, "lam"),
        ({"lam": [1, 2]}, "lam has 2 values"),
        ({"C": np.inf}, "C must"),
        ({"standardize": "no"}, "standardize"),
        ({"feature_transform": "log"}, "feature_transform"),
        ({"tol": 0}, "tol"),
        ({"max_iter": -1}, "max_iter"),
        ({"max_time": np.nan}, "max_time"),
        ({"max_memory": "2GB"}, "max_memory"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_parameters(settings, cause):
    with pytest.raises(ValueError, match=cause):
        RobustSVR(**settings).fit(X, y)


@pytest.mark.parametrize("levels", [0, 1, 95, np.nan, [], [0.5, 1.5], "0.5", None])
def test_bad_levels_are_refused_before_the_data_are_read(levels):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        KernelQuantileRegressor(levels).fit(None, None)


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        (RobustSVR(missing="error"), (changed(X, (4, 1), np.nan), y), "Column 1 .* row 4"),
        (RobustSVR(), (changed(X, (4, 0), -np.inf), y), "Column 0 .* row 4"),
        (RobustSVR(missing="error"), (np.ma.masked_equal(X, X[4, 1]), y), "Column 1 .* row 4"),
        (RobustSVR(), (pl.DataFrame(X).lazy(), y), "collect"),
        (RobustSVR(), (X, changed(y, 2, np.nan)), "y contains NaN"),
        (RobustSVR(), (X, changed(y, 2, np.inf)), "y contains infinity"),
        (RobustSVR(), (X, y[1:]), "20 rows, but y has 19"),
        (RobustSVR(), (X, LABELS), "y must hold numbers"),
        (RobustSVR(), (X, y, changed(np.ones(20), 5, -1)), "sample_weight .* row 5"),
        (RobustSVR(), (X, y, np.zeros(20)), "sample_weight is zero"),
        (RobustSVR(), (X, y, changed(np.ones(20), 5, np.nan)), "sample_weight"),
        (
            RobustSVR(kernel="exp_dot", missing="error"),
            (changed(X, (4, 0), 1e9), y),
            "scaling of X",
        ),
        (RobustSVR(kernel="precomputed"), (X, y), "square"),
        (RobustSVR(kernel="precomputed"), (np.tri(20), y), "symmetric"),
        (RobustSVR(kernel="precomputed"), (cdist(X, X), y), "positive semidefinite"),
        (RobustSVC(), (X, LABELS, LABELS == "low"), "class 'high' have weight zero"),
        (RobustSVC(class_weight={"low": 0}), (X, LABELS), "class 'low' have weight zero"),
        (RobustSVC(class_weight={"LOW": 2}), (X, LABELS), "class_weight names"),
        (RobustSVC(), (X, ["a"] * 20), "only one class"),
        (RobustSVC(), (X, y), "continuous"),
        (RobustSVC(), (X, changed(LABELS.astype(object), 0, None)), "missing"),
        (RobustSVC(), (X, changed((y > 0).astype(object), 0, np.nan)), "every row needs a label"),
    ],
)
def test_bad_data(model, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)


def test_a_prediction_is_never_dropped_or_infinite():
    model = RobustSVR(kernel="exp_dot", missing="error").fit(X, y)
    with pytest.raises(ValueError, match=r"Column 1 .* row 4"):
        model.predict(changed(X, (4, 1), np.nan))
    many = changed(np.tile(X, (2000, 1)), 39_000, 1e9)
    with pytest.raises(ValueError, match="Row 39000 of X"), pytest.warns(DataWarning):
        model.predict(many)
