"""Small fits that between them run every common compiled loop.

The build runs this module, which keeps those loops in the package. Only a loop that is neither
there nor in the cache is compiled, so a second run takes a few seconds.
"""

import numpy as np
import polars as pl

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV
from tailsvm._runtime import loops, machine_code

# The solver picks its method by the table's shape and by C, and each method has its own loops.
_SHAPES = [(60, 2), (1000, 1), (1000, 3), (1000, 20)]


def run_common_loops() -> None:
    rng = np.random.default_rng(0)
    for shape in _SHAPES:
        X = rng.normal(size=shape)
        y = np.sin(X[:, 0]) + rng.standard_t(2, len(X))
        for model in (
            RobustSVR(),
            RobustSVR(C=100),
            RobustSVR("huber", kernel="matern32"),
            RobustSVR("logistic"),
            RobustSVR(kernel="linear"),
            KernelQuantileRegressor([0.5, 0.9]),
        ):
            model.fit(X, y).predict(X)
        RobustSVC().fit(X, y > 0).predict(X)
    KernelQuantileRegressor([0.5, 0.9], kernel="additive").fit(X[:, :4], X[:, :3].sum(axis=1) + y)
    frame = pl.DataFrame({"x": X[:300, 0], "group": rng.choice(["a", "b", "c"], 300)})
    RobustSVR(kernel="additive").fit(frame, y[:300]).predict(frame)
    SVMSearchCV(KernelQuantileRegressor([0.5, 0.9])).fit(frame, y[:300]).predict(frame)


if __name__ == "__main__":
    run_common_loops()
    machine_code.install(loops.IN_USE)
