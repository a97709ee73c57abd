"""Wide and sparse rows reach a general convex solver's minimum, under a gap that is honest."""

from functools import cache

import convex
import numpy as np
import pytest

from tailsvm import kernels
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.linear import primal
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.workspace import Workspace

# Tall rows at a small λ end in Newton's method on the weights, and wide ones on the stored matrix.
SHAPES = {"tall": (150, 105), "wide": (50, 300)}


@cache
def table(shape, is_margin):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=SHAPES[shape]) * (rng.uniform(size=SHAPES[shape]) < 0.3)
    X[:, 0] += 5  # Far from the origin.
    X[7], X[9] = 0, X[8]
    y = X[:, 1:9].sum(axis=1) - 1 + 0.3 * rng.standard_t(2, len(X))
    p = rng.uniform(0.5, 2, len(X))
    return X, np.sign(y) if is_margin else y, p / p.sum()


def check(name, kernel, shape, lam, has_intercept):
    case = convex.CASES[name]
    X, y, p = table(shape, case.loss.is_margin)
    least = convex.optimum(case, kernel(X), y, p, lam, has_intercept).value
    for rows in (X, SparseRows.of(X)):
        for target, max_iter in ((1e-8, 20_000), (np.inf, 2)):
            workspace = Workspace(kernel, rows, p, Resources(1))
            objective = Objective(case.loss, lam, has_intercept)
            found = workspace.solve(y, objective, 1e-8, Budget(max_iter))
            f = found.function
            centres = f.centers.scipy.toarray() if isinstance(f.centers, SparseRows) else f.centers
            values = kernel(X, centres) @ f.coef + f.intercept
            reached = convex.risk(case, y, values, p) + lam * f.coef @ kernel(centres) @ f.coef
            assert -1e-6 < reached - least <= found.gap + 1e-11
            assert found.gap <= target
            assert found.fitted == pytest.approx(values, abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", convex.CASES)
def test_every_loss_on_the_weights(name):
    turn = sorted(convex.CASES).index(name)
    check(name, kernels.Linear(2.0), "wide" if turn % 2 else "tall", 1e-2, turn % 3 > 0)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "has_room"), [("tall", True), ("wide", True), ("tall", False)])
def test_a_penalty_too_small_for_coordinate_descent(shape, has_room, monkeypatch):
    if not has_room:  # For a Hessian, as with a million columns.
        monkeypatch.setattr(primal._WeightSpace, "_direct_cost", lambda *_: np.inf)
    check("absolute", kernels.Linear(), shape, 1e-5, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [kernels.Gaussian(5.0), kernels.Polynomial(6.0), kernels.Matern12(9.0) + kernels.Linear(9.0)],
    ids=repr,
)
def test_other_kernels_on_a_stored_matrix_and_on_sparse_rows(kernel):
    check("absolute", kernel, "wide", 1e-3, True)
