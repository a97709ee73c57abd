"""The models in `tests/io/format_2`, which between them use all that format 2 added.

`python tests/format_2_zoo.py` writes those that are absent, each with its answers. Until the format
is released, `python tests/format_2_zoo.py NAME ...` writes the named ones anew.
"""

import json
import shlex
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from command_line import tailsvm

from tailsvm import (
    DataWarning,
    DistributionRegressor,
    KernelQuantileRegressor,
    KernelTweedieRegressor,
    RobustSVC,
    RobustSVR,
    load,
    save,
)
from tailsvm._additive.kernel import Additive
from tailsvm.kernels import Gaussian, Linear
from tailsvm.losses import Gamma, Poisson

FOLDER = Path(__file__).with_name("io") / "format_2"
NEAR = ((0, "partition 0"), (1, "partition 0"))
NEW = pl.DataFrame({"size": [0.3, None, 2.5, 1.0], "region": ["N", "S", None, "unseen"]})


def table(n_rows=120):
    """Two columns with gaps, and a positive y that depends on both."""
    rng = np.random.default_rng(0)
    size, region = rng.lognormal(0, 0.5, n_rows), rng.choice(["N", "S", "Zürich"], n_rows)
    y = size * (1 + 2 * (region == "S")) * rng.lognormal(0, 0.3, n_rows)
    X = pl.DataFrame({"size": size, "region": region})
    return X.with_columns(X["size"].scatter([1, 8, 20], None), X["region"].scatter([2, 8], None)), y


def by_command_line(path, options):
    X, y = table()
    with tempfile.TemporaryDirectory() as folder:
        X.with_columns(loss=y).write_csv(data := Path(folder) / "claims.csv")
        tailsvm(f"fit {shlex.join([str(data), '--output', str(path)])} --target loss {options}")


def saved(model, response=lambda y: y):
    X, y = table()
    return lambda path: save(model.fit(X, response(y)), path)


def with_tail_trend(path):
    """The tail's shape is 0 in one region, and 0.7 in the other."""
    rng = np.random.default_rng(0)
    region = np.repeat(["N", "S"], 2000)
    y = np.append(rng.exponential(size=2000), rng.pareto(1 / 0.7, 2000))
    X = pl.DataFrame({"size": np.ones(4000), "region": region})
    save(DistributionRegressor(LINEAR).fit(X, y), path)


LINEAR = KernelQuantileRegressor(kernel="linear")
WRITERS = {
    "gaps": saved(RobustSVR(kernel=Gaussian([1, 2]) + Linear().on("size"), standardize=False)),
    "centres": saved(RobustSVC("logistic", n_centers=8), lambda y: y > 2),
    "zeros": saved(KernelQuantileRegressor([0.2, 0.9]), lambda y: y * (y > 2)),
    "additive": saved(KernelQuantileRegressor([0.5, 0.9], "asinh", kernel="additive")),
    "neighbours": saved(RobustSVR(kernel=Additive((NEAR,), (1.0,)))),
    "additive_centres": saved(RobustSVR("huber", kernel="additive", n_centers=8)),
    "tariff": saved(KernelTweedieRegressor(1.5, cap=6.0, excess_weight=0.5)),
    "tariff_excess": saved(KernelTweedieRegressor(2, kernel="linear", excess_weight=0.5)),
    "tariff_kernel": saved(KernelTweedieRegressor(kernel="rbf", n_centers=8), np.floor),
    "poisson": saved(RobustSVR(Poisson(), standardize=False, n_centers=8)),
    "gamma": saved(RobustSVR(Gamma(), standardize=False, n_centers=8)),
    "distribution": saved(DistributionRegressor(LINEAR), lambda y: y * (y > 0.8)),
    "distribution_trend": with_tail_trend,
    "command_line": lambda path: by_command_line(path, "--quantiles 0.5,0.9 --no-tune"),
}
# What is asked of a model that has the method.
QUESTIONS = {
    "predict": lambda model: model.predict(NEW),
    "predict_proba": lambda model: model.predict_proba(NEW),
    "predict_interval": lambda model: model.predict_interval(NEW),
    "predict_distribution": lambda model: model.predict_distribution(NEW).quantile([0.1, 0.999]),
}


def answers(model):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        found = {name: ask(model) for name, ask in QUESTIONS.items() if hasattr(model, name)}
    return {name: np.asarray(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    for name, write in WRITERS.items():
        path = FOLDER / f"{name}.tsvm"
        if name in sys.argv[1:] or not path.exists():
            write(path)
            path.with_suffix(".json").write_text(json.dumps(answers(load(path))) + "\n")
