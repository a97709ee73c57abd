"""Small fitted models that between them use every part of the model format."""

import warnings

import numpy as np
import polars as pl
from sklearn.model_selection import KFold

from tailsvm import (
    DataWarning,
    KernelQuantileRegressor,
    ParetoTailRegressor,
    RobustSVC,
    RobustSVR,
    SVMSearchCV,
)
from tailsvm.kernels import ExpDot, Gaussian, Linear, Matern12, Matern32, Matern52, Polynomial
from tailsvm.losses import Huber
from tailsvm.tails import fit_gpd

ALGEBRA = (
    2.5 * Gaussian([0.7, 1.3]).on(["size", "region"]) * Matern12(3.0).on("day")
    + Matern32(1.5) * Polynomial(2.0, 2, 0.5).on("size")
    + 0.1 * (Linear(2.0) + ExpDot(4.0))
    + Matern52(0.8).on(0)
)


def frame(size, day, region):
    days = pl.Series(day, dtype=pl.Int32).cast(pl.Date)
    return pl.DataFrame({"size": size, "day": days, "region": region})


NEW = frame([0.3, 1.0, 2.5, 40.0], [18_010, 18_500, 18_900, 19_500], ["N", "S", "Zürich", "N"])
NEW_MATRIX = np.array([[-1.5, 0.2], [0.0, 0.0], [0.4, -0.9], [3.0, 2.0]])


def training_table():
    """X, y and the weights."""
    return _drawn(np.random.default_rng(0))[:3]


def _drawn(rng, n=30):
    X = frame(rng.lognormal(size=n), rng.integers(18_000, 19_000, n), ["N", "S", "Zürich"] * 10)
    y = X["size"].to_numpy() * (1 + rng.pareto(2, n))
    A, weights = rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n)
    return X, y, weights, A


def fitted_models():
    rng = np.random.default_rng(0)
    X, y, weights, A = _drawn(rng)
    three = np.array(["low", "middle", "high"], object)[np.digitize(y, [1, 2.5])]
    long = rng.normal(size=(200, 2))
    claims = np.exp(long[:, 0] / 3) * rng.pareto(2.5, 200)
    bent = {"target_transform": "asinh", "feature_transform": "asinh"}
    grid = {"lam": [0.1, 0.001], "kernel": [Gaussian(), Linear() + Matern32()]}
    return {
        "tube": RobustSVR().fit(X, y, weights),
        "huber_algebra": RobustSVR(Huber(0.8), kernel=ALGEBRA).fit(X, y),
        "logistic_linear": RobustSVR("logistic", kernel="linear", C=2).fit(A, y),
        "squared_unscaled": RobustSVR("squared", standardize=False, gamma=0.5).fit(A, y),
        "absolute_constant_column": RobustSVR("absolute", fit_intercept=False).fit(A * [1, 0], y),
        "precomputed": RobustSVR(kernel="precomputed").fit(Gaussian()(NEW_MATRIX), y[:4]),
        "one_level": KernelQuantileRegressor(0.8, kernel="matern32").fit(X[["size"]], y),
        "levels": KernelQuantileRegressor([0.9, 0.1, 0.5], width=[1, 2, 3], **bent).fit(X, y),
        "hinge": RobustSVC(class_weight={True: 2.0}).fit(A, y > 2),
        "three_classes": RobustSVC("logistic").fit(X, three),
        "squared_hinge": RobustSVC("squared_hinge", kernel="poly").fit(A, np.digitize(y, [1, 3])),
        "hard_margin": RobustSVC("hard_margin").fit(A, np.where(A[:, 0] > 0, "yes", "no")),
        "grid_search": SVMSearchCV(RobustSVC(), grid, cv=KFold(2), n_jobs=1).fit(X, y > 2),
        "search": SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), cv="holdout").fit(X, y),
        "tail": ParetoTailRegressor(KernelQuantileRegressor(width=4), 0.8).fit(long, claims),
        "gpd": fit_gpd(claims, n_extremes=40),
    }


def answers(model):
    """All that the model says of the new rows, as lists. One of them lies far out on purpose."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return _answers(model)


def _answers(model):
    if hasattr(model, "quantile_interval") and not hasattr(model, "predict"):
        found = {"quantile": model.quantile([0.9, 0.999]), "interval": model.shape_interval()}
        return {name: np.asarray(values).tolist() for name, values in found.items()}
    X = NEW[:, : model.n_features_in_] if hasattr(model, "feature_names_in_") else NEW_MATRIX
    if getattr(model, "kernel", None) == "precomputed":
        X = Gaussian()(NEW_MATRIX + 0.5, NEW_MATRIX)
    methods = {"predict": (), "decision_function": (), "predict_proba": ()}
    methods |= {"predict_quantiles": ([0.3, 0.999],), "expected_shortfall": (0.99,)}
    return {
        name: getattr(model, name)(X, *arguments).tolist()
        for name, arguments in methods.items()
        if hasattr(model, name)
    }
