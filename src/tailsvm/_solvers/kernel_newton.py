"""Newton's method on the full kernel, for losses with curvature at any rank.

A small problem stores its matrix. A large one starts from the solution on a truncated factor,
which then preconditions conjugate gradients.
"""

import math
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers import newton
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.kernel_space import IterativeSpace, KernelSpace, StoredSpace
from tailsvm._solvers.problem import Budget, Expansion, Objective, Solution, rounding_floor
from tailsvm._solvers.terms import terms_of, typical_multiplier
from tailsvm.kernels._matrix import KernelMatrix

_MOST_CHECKS = 5


def solve_stored(
    matrix: KernelMatrix,
    y: Array,
    p: Array,
    objective: Objective,
    target: float,
    budget: Budget,
    alpha: Array,
    intercept: float,
) -> Solution:
    """Start from the function with coefficients `alpha` on the rows."""
    terms = terms_of(objective.loss, y, p / (2 * objective.lam))
    K = matrix.block(np.arange(len(matrix)))
    total = 0.0 if objective.has_intercept else None

    def space_at(a: Array, b: float, u: Array, is_exact: bool) -> KernelSpace:
        return StoredSpace(K, matrix.resources, terms, a, K @ a + b, u, total)

    step = (1e3 if alpha.any() else 1) / objective.spread
    return _iterate(matrix, space_at, alpha, intercept, step, objective, target, budget)


def solve_iteratively(
    matrix: KernelMatrix,
    y: Array,
    p: Array,
    objective: Objective,
    target: float,
    budget: Budget,
    factor: Factor,
    start: Expansion,
) -> Solution:
    """Start from `start`, whose centres join the rows with weight 0."""
    n, extra = len(y), len(start.coef)
    joined = KernelMatrix(matrix.kernel, np.vstack([matrix.X, start.centers]), matrix.resources)
    cost = np.append(p, np.zeros(extra)) / (2 * objective.lam)
    terms = terms_of(objective.loss, np.append(y, np.ones(extra)), cost)
    Z = np.empty((n, factor.rank))
    leftover = factor.residuals(matrix.X, matrix.resources, Z)
    total = 0.0 if objective.has_intercept else None
    stiffness = objective.loss.max_curvature * float(cost[:n] @ matrix.diagonal)
    guide = np.float32 if 0 < stiffness * matrix.single_error < 2 else float

    def space_at(a: Array, b: float, u: Array, is_exact: bool) -> KernelSpace:
        support = np.flatnonzero(a)
        t = joined.product(None, support, a[support]) + b
        space = IterativeSpace(joined, Z, leftover, budget, terms, a, t, u, total)
        space.dtype = float if is_exact else guide
        return space

    a = np.append(np.zeros(n), start.coef)
    found = _iterate(joined, space_at, a, start.intercept, math.inf, objective, target, budget)
    return Solution(
        found.function, found.multipliers[:n], found.fitted[:n], found.gap, found.floor, "newton"
    )


def _iterate(
    matrix: KernelMatrix,
    space_at: Any,
    a: Array,
    b: float,
    step: float,
    objective: Objective,
    target: float,
    budget: Budget,
) -> Solution:
    """Minimise, then certify from fitted values computed afresh; again if rounding had misled."""
    unit = 2 * objective.lam
    step *= typical_multiplier(objective.loss, objective.spread)
    space = space_at(a, b, np.zeros(len(a)), False)
    most = newton.largest_step(objective, float(space.rows.terms.cost @ matrix.diagonal) / len(a))
    best: Solution | None = None
    for _ in range(_MOST_CHECKS):
        step = newton.minimise(space, step, most, 0.8 * target / unit, budget, unit)
        b += space.shift
        space = space_at(space.a, b, space.rows.centre, True)
        charge = space.settle(step, objective.spread)
        sizes = np.abs(space.a)
        reach, values = sizes @ np.sqrt(matrix.diagonal), sizes @ np.abs(space.rows.t)
        floor = rounding_floor(objective.lam, reach, values)
        gap = unit * (space.gap() + charge) + floor
        if best is None or gap < best.gap:
            rows, coef = matrix.merged(np.flatnonzero(space.a), space.a[space.a != 0])
            intercept = b + space.shift
            norm = math.sqrt(max(space.a @ (space.rows.t - intercept), 0))
            function = Expansion(matrix.kernel, matrix.X[rows], coef, intercept, norm)
            best = Solution(function, space.rows.u, space.rows.t, gap, floor, "newton")
        if best.gap <= max(target, 2 * best.floor) or budget.is_spent:
            break
    assert best is not None
    return best
