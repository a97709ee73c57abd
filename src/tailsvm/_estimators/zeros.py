"""Quantile curves that lie on an atom of y at zero.

A smooth curve through many zeros wobbles about them, and a curve at 1e-6 leaves every zero below
it. So there the values that cannot be told from zero are predicted as exactly zero.
"""

import math

import numpy as np

from tailsvm._estimators.problem import Problem
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import Solution

_LEAST_SHARE = 0.05  # Of the weight, on zeros that a curve meets. Below that, coverage is unharmed.
_WIDEST = 0.01  # In spreads of y, however loose the fit.


def zero_ranges(problem: Problem, solutions: list[Solution]) -> Array | None:
    """The least and the largest value that count as y = 0, in two rows with a column a function.

    A gap of `tol` leaves a function uncertain by the order of √tol, which is taken as the
    tolerance. Where y is never negative, all values below it count. Where the constant 0 is itself
    within `tol` of the fit's objective, every value does.
    """
    rows, tol = problem.rows, problem.spec.tol
    if problem.spec.kind != "quantiles" or not problem.y_range[0] <= 0 <= problem.y_range[1]:
        return None
    zero, p = float(problem.units.target(np.zeros(1))[0]), rows.p
    ranges, is_zero = np.full((2, len(solutions)), zero), rows.y == zero
    for at, (solution, objective) in enumerate(zip(solutions, problem.objectives, strict=True)):
        reach = min(math.sqrt(tol), _WIDEST) * objective.spread
        is_met = is_zero & (np.abs(solution.fitted - zero) <= reach)
        if p[is_met].sum() < _LEAST_SHARE or rows.weights[is_met].sum() < 2:
            continue
        ranges[:, at] = zero - reach, zero + reach
        gain = -p @ objective.loss.shifted(rows.y - zero, solution.fitted - zero)
        gain -= objective.lam * solution.function.norm**2
        if gain <= tol * objective.spread and (objective.has_intercept or zero == 0):
            ranges[:, at] = -math.inf, math.inf
    if np.all(ranges == zero):
        return None
    if problem.y_range[0] == 0:  # For all curves: sorting would hand one's dip to the lowest.
        ranges[0] = -math.inf
    return ranges
