"""The approximations inside the default search, against exact answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._additive.maximiser import Quadratic, maximise
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import prepare, read
from tailsvm._estimators.protocol import spec_of
from tailsvm._runtime.threads import Resources
from tailsvm._selection.axes import Axes
from tailsvm._selection.evidence import BlockedRows, Evidence
from tailsvm._selection.splitting import approximate_fits
from tailsvm.kernels._standard import BY_NAME

MODELS = [
    KernelQuantileRegressor([0.1, 0.5, 0.95]),
    KernelQuantileRegressor(0.7, fit_intercept=False),
    KernelQuantileRegressor(0.3, kernel="additive"),
    KernelQuantileRegressor(0.8, n_centers=12),
    RobustSVR(epsilon=4.0, standardize=False),
    RobustSVR("huber", 4.0, standardize=False),
    RobustSVR("logistic", 2.0, standardize=False),
    RobustSVR("squared", standardize=False),
    RobustSVC("hinge"),
    RobustSVC("logistic"),
    RobustSVC("squared_hinge"),
]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_approximate_fit_comes_close_to_the_certified_minimum_of_each_fold(model):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(150, 2)), rng.integers(1, 4, 150)
    y = 30 + 20 * np.sin(2 * X[:, 0]) + 5 * rng.standard_t(3, 150)
    y = np.digitize(y, [20, 40]) if isinstance(model, RobustSVC) else y
    spec = spec_of(model)
    problem = prepare(spec, read(spec, X, y, weights))
    rows, start = problem.rows, problem.objectives[0].lam
    lams = np.outer([10 * start, start / 10], np.ones(len(problem.objectives)))
    held = 1.0 if spec.n_centers else 1e-12  # An exact fit would choose other centres for a fold.
    shares = np.array([np.ones(150), np.where(np.arange(150) % 4, 1, held)])
    axes = Axes.of(problem, 150, Resources())
    for share, path in zip(
        shares, approximate_fits(problem, axes, shares, lams, 240, Resources()), strict=True
    ):
        fold = replace(rows, response=replace(rows.response, weights=share * rows.weights))
        for lam, found in zip(lams[:, 0], path, strict=True):
            goals = tuple(replace(each, lam=lam) for each in problem.objectives)
            exact = solve(replace(problem, rows=fold, objectives=goals)).functions
            for k, pair in enumerate(zip(map(axes.function, found), exact, strict=True)):
                rough, best = (
                    fold.p @ goals[k].loss.value(problem.responses(k), f(rows.X)) + lam * f.norm**2
                    for f in pair
                )
                assert rough == pytest.approx(best, 0.01)


@pytest.mark.parametrize("kernel", ["rbf", "matern12", "matern32", "matern52"])
@pytest.mark.parametrize("log_noise", [0.0, -9.0], ids=["single", "double"])
def test_the_evidence_and_its_gradient_match_scipy(kernel, log_noise):
    rng = np.random.default_rng(0)
    X, z, weights = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40)
    owners, blocks = np.array([0, 1, 1]), (slice(0, None, 2), slice(1, None, 2))
    evidence = Evidence(BlockedRows(X, z, weights, blocks, owners, 0.5), kernel, Resources())
    point = np.append(log_noise, 0.5 * rng.normal(size=3))

    def by_scipy(point):
        noise, amplitude, *widths = np.exp(point)
        value = 20 * np.log(2 * np.pi) - point @ evidence.precision @ point / 2
        for block in blocks:
            K = 1 + amplitude * BY_NAME[kernel](np.array(widths)[owners])(X[block])
            K += np.diag(noise / weights[block])
            value += multivariate_normal(cov=K).logpdf(z[block].T).mean()
        return value

    found = evidence(point, z)
    assert found.value == pytest.approx(by_scipy(point), rel=1e-4)
    numeric = approx_fprime(point, by_scipy, 1e-7)
    np.testing.assert_allclose(found.gradient, numeric, atol=1e-4 * np.abs(numeric).max())
    assert np.linalg.eigvalsh(found.information).min() > 0


def test_the_maximiser_finds_what_scipy_finds_in_a_box():
    A, b = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 1]]), np.array([40.0, -9, 1])
    bounds = np.array([[-5.0] * 3, [3.0] * 3])

    def value(x):
        return b @ x - x @ A @ x / 2 - np.exp(x).sum()

    visited = {}

    def expand(x, last):
        rise = value(x) - visited.get(last, 0)
        found = Quadratic(rise, b - A @ x - np.exp(x), A)  # The curvature is understated.
        visited[found] = value(x)
        return found

    expected = minimize(lambda x: -value(x), np.zeros(3), bounds=bounds.T).x
    assert maximise(expand, np.zeros(3), bounds, 1e-10, 100)[0] == pytest.approx(expected, abs=1e-3)
