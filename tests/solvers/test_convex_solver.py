"""Every loss and kernel reaches a general convex solver's minimum, under a gap that is honest."""

from dataclasses import dataclass
from functools import cache

import convex
import cvxpy as cp
import numpy as np
import pytest

from tailsvm import kernels
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.workspace import Start, Workspace, memory_needed
from tailsvm.losses import HardMargin

TIGHT, LOOSE = 1e-8, 1e-2
ROUNDING = 1e-11  # Of the test's own sums.


class RationalQuadratic(kernels.Kernel):
    """A user's own kernel."""

    bound = 1.0

    def block(self, X, Y):
        return 1 / (1 + ((X[:, None] - Y) ** 2).sum(axis=2))


@dataclass(frozen=True)
class Task:
    loss: str
    kernel: kernels.Kernel
    n_rows: int
    n_features: int
    lam: float = 1e-4
    has_intercept: bool = True

    @property
    def case(self):
        return convex.CASES[self.loss]

    @property
    def data(self):
        return convex.sample(self.n_rows, self.n_features, self.case.loss.is_margin)

    def solve(self, engine, target, max_iter=20_000, resources=None, start=None):
        X, y, p = self.data
        workspace = Workspace(self.kernel, X, p, resources or Resources(), engine)
        objective = Objective(self.case.loss, self.lam, self.has_intercept)
        return workspace.solve(y, objective, target, Budget(max_iter), start)

    def check(self, solution, target=np.inf):
        """The gap meets the target and covers the excess, and the by-products are the fit's."""
        X, y, p = self.data
        values, squared_norm = convex.values_and_norm(solution.function, X)
        reached = convex.risk(self.case, y, values, p) + self.lam * squared_norm
        excess = reached - optimum(self).value
        assert excess - ROUNDING <= solution.gap <= target
        assert excess > -1e-6, "cvxpy's answer is too poor to test against"
        assert solution.fitted == pytest.approx(values, abs=1e-6)
        assert solution.function.norm**2 == pytest.approx(squared_norm, rel=1e-6, abs=1e-9)
        assert self.has_intercept or solution.function.intercept == 0


@cache
def optimum(task):
    X, y, p = task.data
    return convex.optimum(task.case, task.kernel(X), y, p, task.lam, task.has_intercept)


RANKS = {"low": (kernels.Gaussian(1.5), 150, 1), "high": (kernels.Matern32(2.0), 60, 5)}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["factor", "full"])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("loss", convex.CASES)
def test_every_loss_with_each_engine(loss, rank, has_intercept, engine):
    task = Task(loss, *RANKS[rank], has_intercept=has_intercept)
    tight = task.solve(engine, TIGHT)
    task.check(tight, TIGHT)
    assert (tight.engine == "factor") == (engine == "factor")
    task.check(task.solve(engine, LOOSE), LOOSE)
    for max_iter in (1, 3):
        task.check(task.solve(engine, TIGHT, max_iter))


KERNELS = {
    "gaussian": kernels.Gaussian([1.0, 2.0, 4.0]),
    "matern12": kernels.Matern12(2.0),
    "matern32": kernels.Matern32(2.0),
    "matern52": kernels.Matern52(2.0),
    "linear": kernels.Linear(),
    "polynomial": kernels.Polynomial(2.0, degree=3, coef0=0.5),
    "exp_dot": kernels.ExpDot(3.0),
    "sum": 2 * kernels.Gaussian(0.7).on([0]) + kernels.Linear().on([1, 2]),
    "product": kernels.Matern52(3.0) * kernels.Linear().compose(np.cos),
    "own": RationalQuadratic(),
}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["factor", "full"])
@pytest.mark.parametrize("loss", ["pinball", "huber"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_with_each_engine(kernel, loss, engine):
    task = Task(loss, KERNELS[kernel], 50, 3, lam=1e-3)
    for target in (TIGHT, LOOSE):
        task.check(task.solve(engine, target), target)


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("loss", convex.CASES)
def test_in_the_least_memory(loss, has_intercept):
    """K does not fit, which leaves several blocks or conjugate gradients."""
    task = Task(loss, kernels.Gaussian(1.5), 700, 1, 1e-5, has_intercept)
    for engine, memory in (("full", memory_needed(700, 1)), ("factor", memory_needed(700, 1))):
        resources = Resources(memory=memory)
        task.check(task.solve(engine, 1e-7, resources=resources), 1e-7)
        task.check(task.solve(engine, 1e-7, max_iter=2, resources=resources))


@pytest.mark.parametrize("engine", ["factor", "full"])
@pytest.mark.parametrize("loss", ["tube", "huber", "logistic", "hinge"])
def test_a_start_from_another_lam_reaches_the_same_minimum(loss, engine):
    earlier = Task(loss, *RANKS["low"], lam=1e-2).solve(engine, 1e-4)
    task = Task(loss, *RANKS["low"])
    start = Start(earlier.function, earlier.multipliers, 1e-2)
    task.check(task.solve(engine, TIGHT, start=start), TIGHT)
    task.check(task.solve(engine, TIGHT, max_iter=1, start=start))


@pytest.mark.parametrize("engine", ["factor", "full"])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("rank", RANKS)
def test_hard_margin(rank, has_intercept, engine):
    kernel, n_rows, n_features = RANKS[rank]
    X, _, p = convex.sample(n_rows, n_features)
    wave = np.sin(2 * X[:, 0]) + 0.2
    X, y, p = (part[np.abs(wave) > 0.2] for part in (X, np.sign(wave), p))
    Z = convex.features(kernel(X))
    v, b = cp.Variable(Z.shape[1]), cp.Variable()
    margins = cp.multiply(y, Z @ v + float(has_intercept) * b)
    convex.solved(cp.Problem(cp.Minimize(cp.sum_squares(v)), [margins >= 1]))
    least = v.value @ v.value / margins.value.min() ** 2

    workspace = Workspace(kernel, X, p / p.sum(), Resources(), engine)
    solution = workspace.solve(y, Objective(HardMargin(), 1e-3, has_intercept), 1e-7, Budget(1e4))
    values, squared_norm = convex.values_and_norm(solution.function, X)
    assert np.min(y * values) >= 1 - 1e-9
    assert 1e-3 * (squared_norm - least) - ROUNDING <= solution.gap <= 1e-7
    assert squared_norm == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("loss", ["pinball", "huber"])
def test_a_factor_too_large_to_store(loss):
    """Too many rows for cvxpy's matrix, but a polynomial's features are known."""
    case, (X, y, p) = convex.CASES[loss], convex.sample(6000, 8)
    kernel, least = kernels.Polynomial(2.0, degree=2), memory_needed(*X.shape)
    lifted = np.column_stack([X / 2, np.ones(len(X))])
    i, j = np.triu_indices(9)
    Z = lifted[:, i] * lifted[:, j] * np.where(i == j, 1, np.sqrt(2))
    workspace = Workspace(kernel, X, p, Resources(memory=least), "factor")
    assert Z.nbytes > workspace.resources.memory
    solution = workspace.solve(y, Objective(case.loss, 1e-3), 1e-7, Budget(20_000))

    # Weak duality, with g = Σ α k(x, ·) written out in those features.
    u = solution.multipliers
    assert abs(p @ u) < 1e-12
    assert case.loss.lower <= u.min() <= u.max() <= case.loss.upper
    g = Z.T @ (p * u) / 2e-3
    dual = p @ (u * y - case.loss.delta * u**2 / 2) - 1e-3 * g @ g
    reached = convex.objective(case, solution.function, X, y, p, 1e-3)
    assert -ROUNDING <= reached - dual <= solution.gap + ROUNDING <= 1e-7
