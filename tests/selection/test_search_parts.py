"""The two approximations inside the default search, against exact answers."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._runtime.threads import Resources
from tailsvm._selection.evidence import Likelihood, Sample
from tailsvm._selection.folds import Data
from tailsvm._selection.sketch import sketch
from tailsvm.kernels._standard import BY_NAME

MODELS = [
    KernelQuantileRegressor([0.1, 0.5, 0.95]),
    KernelQuantileRegressor(0.7, fit_intercept=False),
    RobustSVR(epsilon=4.0, standardize=False),
    RobustSVR("huber", 4.0, standardize=False),
    RobustSVR("logistic", 2.0, standardize=False),
    RobustSVR("squared", standardize=False),
    RobustSVC("hinge"),
    RobustSVC("logistic"),
    RobustSVC("squared_hinge"),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_sketch_comes_close_to_the_certified_minimum(model):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(150, 2)), rng.integers(1, 4, 150)
    y = 30 + 20 * np.sin(2 * X[:, 0]) + 5 * rng.standard_t(3, 150)
    y = np.digitize(y, [20, 40]) if isinstance(model, RobustSVC) else y
    problem = Data.of(model, X, y, weights).pose(model, np.arange(150))
    rows, start = problem.rows, problem.objectives[0].lam
    lams = np.outer([10 * start, start / 10], np.ones(len(problem.objectives)))

    def objective(k, f, lam):
        losses = problem.objectives[k].loss.value(problem.responses(k), f(rows.X))
        return rows.p @ losses + lam * f.norm**2

    for step, functions in zip(lams, sketch(problem, lams, 150, 120, Resources()), strict=True):
        exact = model.set_params(lam=step[0]).fit(X, y, weights).functions_
        for k, (rough, best) in enumerate(zip(functions, exact, strict=True)):
            assert objective(k, rough, step[k]) == pytest.approx(objective(k, best, step[k]), 0.01)


@pytest.mark.parametrize("names", [("rbf",), ("linear", "matern32"), ("matern52", "matern12")])
def test_the_likelihood_and_its_gradient_match_scipy(names):
    rng = np.random.default_rng(0)
    X, z, weights = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40)
    owners, blocks = np.array([0, 1, 1]), (slice(0, None, 2), slice(1, None, 2))
    likelihood = Likelihood(Sample(X, z, weights, blocks, owners, 1.0), names, np.zeros(len(names)))
    point = 0.5 * rng.normal(size=1 + 3 * len(names))
    value, gradient = likelihood(point, z)

    expected = likelihood._prior(point)[0] - 20 * np.log(2 * np.pi)
    for block in blocks:
        K = 1 + np.diag(np.exp(point[0]) / weights[block])
        for name, (size, *widths) in zip(names, np.exp(point[1:]).reshape(-1, 3), strict=True):
            K += size * BY_NAME[name](np.array(widths)[owners])(X[block])
        expected -= multivariate_normal(cov=K).logpdf(z[block].T).mean()
    assert value * np.sqrt(40) == pytest.approx(expected, rel=1e-6)
    numeric = approx_fprime(point, lambda at: likelihood(at, z)[0], 1e-6)
    np.testing.assert_allclose(gradient, numeric, atol=1e-4)
