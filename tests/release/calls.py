"""Small calls with fixed settings, written against the first release's public interface.

Each returns a dict of figures. `python tests/release/calls.py` records them in `recorded.json`,
and must only ever be run with that release, commit 4ea69ae, on the path.
"""

import json
import tempfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold

import tailsvm
from tailsvm import Influence, KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._cli import main
from tailsvm.kernels import Gaussian, Kernel, Linear, Matern32, Polynomial
from tailsvm.losses import Huber
from tailsvm.tails import fit_gpd

RECORDED = Path(__file__).with_name("recorded.json")


class OwnKernel(Kernel):
    """Weighs each column that it is shown differently, so it notices their number and order."""

    bound = 1.0

    def block(self, X, Y):
        scale = np.linspace(0.3, 1, X.shape[1])
        return 1 / (1 + cdist(X * scale, Y * scale, "sqeuclidean"))


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "region": rng.choice(["north", "east", "south", "west"], n_rows),
            "size": rng.lognormal(0, 0.6, n_rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
            "cover": pd.Categorical(rng.choice([3, 10, 20], n_rows)),
            "is_new": rng.random(n_rows) < 0.3,
        }
    )
    signal = np.sin(2 * frame["size"]) + (frame["region"] == "east") + frame["is_new"] / 2
    return frame, (3 + signal + 0.3 * rng.standard_t(2, n_rows)).to_numpy()


def matrix(n_rows, seed, n_columns=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_columns))
    return X, 50 + 10 * (np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.standard_t(2, n_rows))


def labelled(data, cuts):
    X, y = data
    return X, np.array(["low", "middle", "top"])[np.digitize(y, np.quantile(y, cuts))]


FRAME, MATRIX = table(70, 0), matrix(60, 1)
WEIGHTS = np.random.default_rng(2).choice([0, 0.5, 1, 2, 3], 70)
TWO, THREE = labelled(MATRIX, [0.5]), labelled(FRAME, [0.3, 0.7])
GRAM = Gaussian(1.5)(MATRIX[0]), MATRIX[1]
ALGEBRA = 2 * Gaussian([0.7, 1.3]).on(["size", "region"]) * Matern32(3.0).on("day") + Polynomial(
    2.0, 2
).on([3, -1])


def new_rows(X):
    if isinstance(X, pd.DataFrame):
        return table(6, 9)[0]
    return X[:6] if X.shape[0] == X.shape[1] else matrix(6, 9, X.shape[1])[0]


def fit(model, data, weights=None):
    X, y = data
    model.fit(X, y, weights)
    method = model.decision_function if isinstance(model, RobustSVC) else model.predict
    found = {"values": method(new_rows(X)), "score": model.score(X, y, weights)}
    for name in ("lam_", "width_", "epsilon_", "margin_", "coef_", "intercept_"):
        if getattr(model, name, None) is not None:
            found[name] = getattr(model, name)
    if hasattr(model, "predict_proba"):
        found["probabilities"] = model.predict_proba(new_rows(X))
    found["converged"], found["gap"] = model.converged_, model.duality_gap_
    found["norms"] = [f.norm for f in model.functions_]
    if getattr(model, "kernel", None) != "precomputed":
        # The functions are read as a user would: by their kernel, on points of their own width.
        points = np.random.default_rng(3).random((3, model.functions_[0].centers.shape[1])).round()
        found["functions"] = [
            f.kernel(points, f.centers) @ f.coef + f.intercept for f in model.functions_
        ]
    return found


def support(model, data, weights=None):
    return {"support": model.fit(*data, weights).support_}


def influence(model, data, weights=None, **which):
    X, y = data
    new, found = new_rows(X), Influence(model.fit(X, y, weights), X, y, weights, **which)
    rows, effect = found.rows(), found.bias(0.1, new[:1], y[:1], hold_intercept=True)
    return {
        **{name: values[:12] for name, values in rows.items() if values.dtype == float},
        "band": np.array(found.confidence_band(new)),
        "bias": effect(new),
        "bias_norm": effect.norm,
        "function": found.function(new[1:2], y[1:2])(new),
        "without": found.without([1, 5], new),
        "sensitivity": found.gross_error_sensitivity(new),
    }


def guarantees():
    model = RobustSVR("logistic", 2.0, width=1.5, lam="consistent", fit_intercept=False)
    found = tailsvm.guarantees(model.fit(*FRAME), *FRAME)
    constants = {
        f"{name} {key}": value for name in found for key, value in found[name].constants.items()
    }
    return {"holds": [each.holds for each in found.values()], **constants}


def grid_search():
    grid = {"lam": [0.3, 0.01, 1e-5], "width": [0.1, 1.5]}
    search = tailsvm.SVMSearchCV(KernelQuantileRegressor(0.7), grid, cv=KFold(3), n_jobs=1)
    return {"values": search.fit(*MATRIX).predict(new_rows(MATRIX[0])), **search.best_params_}


def gpd(**settings):
    found = fit_gpd(np.random.default_rng(4).pareto(2.5, 400), **settings)
    return {
        "parameters": [found.threshold, found.shape, found.scale, found.shape_se],
        "quantiles": found.quantile([0.95, 0.999]),
        "shortfall": found.expected_shortfall(0.99),
        "shape_interval": found.shape_interval(),
        "quantile_interval": found.quantile_interval(0.99),
    }


def tail():
    rng = np.random.default_rng(5)
    X = rng.uniform(-2, 2, (300, 2))
    y, new = np.exp(X[:, 0] / 3) * rng.pareto(2.5, 300), new_rows(X)
    model = tailsvm.ParetoTailRegressor(KernelQuantileRegressor(width=4, lam=0.01), 0.8).fit(X, y)
    return {
        "quantiles": model.predict_quantiles(new, [0.5, 0.99]),
        "shortfall": model.expected_shortfall(new, 0.99),
        "shape": model.gpd_.shape,
    }


def commands(fit_flags, predict_flags=""):
    X, y = table(300, 9)
    rows = X.assign(loss=y, times=1 + np.arange(300) % 3, big=np.where(y > np.median(y), "a", "b"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows.to_csv("t.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
        for line in (
            f"fit t.csv --features size,region,day,cover --no-tune -o m.tsvm {fit_flags}",
            f"predict m.tsvm t.csv --decimal comma --date-order dmy -o p.csv {predict_flags}",
        ):
            with suppress(SystemExit):
                main(line.split())
        return dict(pd.read_csv("p.csv").iloc[:5, rows.shape[1] :].select_dtypes("number").items())


def _calls():
    Quantiles, bent = KernelQuantileRegressor, {"feature_transform": "asinh"}
    for loss in ("epsilon_insensitive", "huber", "logistic", "absolute", "squared"):
        yield f"regression {loss}", partial(fit, RobustSVR(loss), MATRIX)
        yield f"regression {loss} frame", partial(fit, RobustSVR(loss), FRAME, WEIGHTS)
    for loss in ("hinge", "logistic", "squared_hinge", "hard_margin"):
        yield f"two classes {loss}", partial(fit, RobustSVC(loss, width=0.7), TWO)
        yield f"three classes {loss}", partial(fit, RobustSVC(loss, "balanced"), THREE)
    for kernel in ("rbf", "matern12", "matern32", "matern52", "linear", "poly", "exp_dot"):
        yield f"kernel {kernel}", partial(fit, Quantiles([0.75, 0.21], kernel=kernel), FRAME)
    fits = {
        "algebra": (RobustSVR(Huber(0.8), kernel=ALGEBRA), FRAME),
        "own kernel": (RobustSVR("huber", kernel=OwnKernel()), FRAME),
        "own kernel on": (Quantiles(0.33, kernel=OwnKernel().on(["cover", "size"])), FRAME),
        "composed": (RobustSVR(kernel=Linear().compose(lambda X: X[:, 1:6] ** 2)), FRAME),
        "widths": (Quantiles(0.62, "asinh", width=[1, 2, 3, 0.5, 4], **bent), FRAME, WEIGHTS),
        "linear classes": (RobustSVC("logistic", {"top": 2.0}, kernel="linear", C=2), THREE),
        "unscaled": (RobustSVR(epsilon=1.0, standardize=False, gamma=0.5, C=10), MATRIX),
        "no intercept": (RobustSVR("absolute", fit_intercept=False, lam="consistent"), MATRIX),
        "precomputed": (RobustSVR(kernel="precomputed"), GRAM),
        "long frame": (RobustSVR("huber", tol=1e-8), table(900, 6)),
        "long line": (Quantiles(0.9, kernel="matern32", tol=1e-8), matrix(1501, 7, 1)),
        "long factor": (RobustSVR("logistic", 3.0, tol=1e-8), matrix(4500, 8, 1)),
    }
    yield from ((name, partial(fit, *arguments)) for name, arguments in fits.items())
    yield "support tube", partial(support, RobustSVR(epsilon=0.3), FRAME, WEIGHTS)
    yield "support hinge", partial(support, RobustSVC(), TWO)
    yield "influence huber", partial(influence, RobustSVR("huber"), FRAME, WEIGHTS)
    yield "influence logistic", partial(influence, RobustSVR("logistic"), MATRIX)
    yield "influence level", partial(influence, Quantiles([0.21, 0.72]), MATRIX, quantile=0.72)
    yield "influence class", partial(influence, RobustSVC("logistic"), THREE, label="top")
    yield "guarantees", guarantees
    yield "grid search", grid_search
    yield "gpd", partial(gpd, threshold=0.8)
    yield "gpd weighted", partial(gpd, n_extremes=90, sample_weight=np.arange(400) % 3)
    yield "tail", tail
    for flags in (
        ["-t loss --categorical cover"],
        ["-t loss --loss huber --kernel matern32 --width 2 --lam 0.01 --weights times"],
        ["-t loss --quantiles 50%,0.9 --lam 0.01 --weights times --weight-kind repeats"],
        ["-t loss --tail 0.99 --threshold-quantile 0.8 --width 4 --lam 0.01", "--tail 0.995"],
        ["-t big --loss logistic"],
    ):
        yield f"command {flags[0]}", partial(commands, *flags)


CALLS = dict(_calls())

if __name__ == "__main__":
    figures = {
        name: {key: np.asarray(value).tolist() for key, value in call().items()}
        for name, call in CALLS.items()
    }
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in figures.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
