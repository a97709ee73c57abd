"""A restricted fit, and a fit with offsets, reach a convex solver's minimum under an honest gap."""

import convex
import cvxpy as cp
import numpy as np
import pytest

from tailsvm import kernels, losses
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.centers import choose_centers
from tailsvm._solvers.driver import Driver
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.shard import Shard, Shards
from tailsvm._solvers.system import Cholesky
from tailsvm._solvers.workspace import Workspace

KERNEL, LAM, ROUNDING = kernels.Matern32(2.0), 1e-4, 1e-11


class Split(Shards):
    """Several shards that hold their own responses, as a cluster's do."""

    def __init__(self, X, y, p, offset):
        parts = np.array_split(np.arange(len(X)), 3)
        self.parts = [Shard(X[at], p[at], Resources(1), y[at], offset[at]) for at in parts]
        super().__init__(KERNEL)

    def run(self, function, *args):
        return [function(shard, *args) for shard in self.parts]

    def by_row(self, function):
        return np.empty(0), np.empty(0)


def excess(case, function, centers, X, y, p, offset):
    """The objective, less that of cvxpy's function on the same centres."""
    Z = np.linalg.solve(np.linalg.cholesky(KERNEL(centers)), KERNEL(centers, X)).T
    v, b = cp.Variable(Z.shape[1]), cp.Variable()
    goal = p @ case.formula(y, Z @ v + b + offset) + LAM * cp.sum_squares(v)
    convex.solved(cp.Problem(cp.Minimize(goal)))
    values, squared_norm = convex.values_and_norm(function, X)
    return convex.risk(case, y, values + offset, p) + LAM * squared_norm - goal.value


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("loss", ["pinball", "huber", "logistic", "hinge", "logistic_margin"])
def test_the_gap_certifies_the_restricted_problem(loss, is_split):
    case = convex.CASES[loss]
    X, y, p = convex.sample(120, 4, case.loss.is_margin)
    offset, objective = np.cos(np.arange(120)), Objective(case.loss, LAM)
    for target, budget in ((1e-8, Budget(1000)), (np.inf, Budget(2))):
        if is_split:
            driver = Driver(KERNEL, Split(X, y, p, offset), 100, n_centers=15)
            found = driver.solve(None, objective, 1e-8, budget)
        else:
            workspace = Workspace(KERNEL, X, p, Resources(1), n_centers=15)
            found = workspace.solve(y, objective, 1e-8, budget, offset=offset)
        assert found.is_restricted
        assert len(found.function.centers) == 15
        above = excess(case, found.function, found.function.centers, X, y, p, offset)
        assert -1e-7 < above - ROUNDING <= found.gap <= target


@pytest.mark.parametrize("engine", ["factor", "full"])
@pytest.mark.parametrize("loss", ["tube", "hinge", "logistic_margin", "own_smooth"])
def test_offsets_in_the_full_problem(loss, engine):
    case = convex.CASES[loss]
    X, y, p = convex.sample(50, 4, case.loss.is_margin)
    offset = 3 * np.cos(np.arange(50))
    workspace = Workspace(KERNEL, X, p, Resources(1), engine, n_centers=50)
    found = workspace.solve(y, Objective(case.loss, LAM), 1e-8, Budget(5000), offset=offset)
    assert not found.is_restricted
    assert -1e-7 < excess(case, found.function, X, X, y, p, offset) - ROUNDING <= found.gap <= 1e-8
    assert found.fitted == pytest.approx(found.function(X), abs=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_centres_are_distinct_and_as_many_as_asked(seed):
    rng = np.random.default_rng(seed)
    X = np.sort(rng.integers(0, 60, 100))[:, None].astype(float)
    weights, count = 10 ** rng.uniform(-seed / 3, seed / 3, 100), int(rng.integers(1, 70))
    chosen = X[choose_centers(X, weights, count), 0]
    assert len(set(chosen)) == len(chosen) == min(count, len(np.unique(X)))


def test_centres_follow_the_weights_and_not_a_grid():
    X = np.stack(np.meshgrid(np.arange(100.0), np.arange(100.0), indexing="ij"), -1).reshape(-1, 2)
    assert len(np.unique(X[choose_centers(X, np.ones(len(X)), 100), 1])) > 50
    chosen = X[choose_centers(X, np.where(X[:, 0] < 50, 9.0, 1.0), 100)]
    assert np.mean(chosen[:, 0] < 50) == pytest.approx(0.9, abs=0.011)


def test_more_centres_than_the_memory_holds_are_refused():
    X, _, p = convex.sample(1000, 2)
    with pytest.raises(ValueError, match="n_centers is 900"):
        Workspace(KERNEL, X, p, Resources(1, 1e7), n_centers=900)


@pytest.mark.parametrize("engine", ["factor", "full"])
def test_jitter_is_reported(engine, monkeypatch):
    assert Cholesky(np.ones((3, 3))).jitter > 0 == Cholesky(np.eye(3)).jitter
    X, y, p = convex.sample(50, 2)
    workspace = Workspace(KERNEL, X, p, Resources(1), engine)
    objective, plain = Objective(losses.Logistic(), LAM), Cholesky.__init__
    assert workspace.solve(y, objective, 1e-6, Budget()).jitter == 0

    def jittered(self, *arguments):
        plain(self, *arguments)
        self.jitter = 1e-12

    monkeypatch.setattr(Cholesky, "__init__", jittered)
    assert workspace.solve(y, objective, 1e-6, Budget()).jitter == 1e-12


@pytest.mark.parametrize("size", [1, 40, 750])
def test_the_inverse_of_a_matrix_given_by_its_upper_triangle(size):
    root = np.random.default_rng(0).normal(size=(size, 2 * size))
    matrix = root @ root.T
    assert np.allclose(Cholesky(np.triu(matrix)).inverse(), np.linalg.inv(matrix), atol=1e-12)
