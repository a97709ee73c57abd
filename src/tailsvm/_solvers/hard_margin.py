"""The hard margin, as the hinge loss at a falling λ.

Any hinge solution bounds the hard problem from both sides. Divided by its smallest margin, if that
is positive, its function is feasible. Its α are feasible for the hard dual, and they prove that no
margin exceeds ‖g‖ / Σ|α|.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tailsvm._errors import InputError, Parameter
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import Budget, Expansion, Objective, Solution
from tailsvm.losses import Hinge

LEAST_MARGIN = 1e-6  # Below it α passes 1e12, and rounding hides whether a row is separated.
_COSTS = 10.0 ** np.arange(2, 15)  # A margin of LEAST_MARGIN needs α up to 1 / LEAST_MARGIN².


def solve_hard_margin(
    solve: Callable[[Objective, float], Solution],
    y: Array,
    offset: Array | None,
    objective: Objective,
    target: float,
    budget: Budget,
) -> Solution:
    """`solve(objective, target)` fits these rows, whose p are equal, with another objective."""
    if offset is not None and offset.any():
        raise InputError('The hard margin takes no offsets. Use loss="hinge" with a small lam.')
    p = np.full(len(y), 1 / len(y))
    best, upper = None, math.inf
    for cost in _COSTS:
        lam = 1 / (2 * cost * len(y))
        soft = replace(objective, loss=Hinge(), lam=lam)
        # While the classes overlap, a rough fit proves as much as an exact one.
        found = solve(soft, 1e-4 / len(y))
        if np.min(y * found.fitted) > 0.5:
            aim = 0.1 * min(target / objective.lam, 1e-6 * found.function.norm**2)
            found = solve(soft, lam * aim / (1 + found.function.norm**2) ** 0.5)
        norm, total = found.function.norm, float(p @ np.abs(found.multipliers)) / (2 * lam)
        g_norm = norm + math.sqrt(found.gap / lam)
        upper = min(upper, g_norm / total if total else math.inf)
        margin = float(np.min(y * found.fitted))
        if margin > 0:
            dual = norm**2 + (p @ np.maximum(1 - y * found.fitted, 0) - found.gap) / lam
            best = _rescaled(found, margin, objective.lam, lam, dual)
            # λ does not change this fit, so a small λ must not make a rough one pass.
            share = min(objective.lam * best.function.norm**2, 1)
            if best.gap <= share * target or np.abs(found.multipliers).max() < 1:
                return best
        if upper < LEAST_MARGIN or budget.is_spent:
            break
    if best is not None and upper >= LEAST_MARGIN:
        return best
    cause = "cannot be separated"
    if upper >= LEAST_MARGIN and budget.is_spent:
        cause = f"were not separated within {budget.limit_reached}"
    elif upper >= LEAST_MARGIN:
        cause += " in floating point"
    raise InputError(
        f"The classes {cause}: with this kernel no margin exceeds {upper:.1e}. Use ",
        Parameter("loss", "hinge"),
        ", which allows overlap.",
    )


def _rescaled(found: Solution, margin: float, lam: float, soft_lam: float, dual: float) -> Solution:
    f, scale = found.function, (1 + 1e-12) / margin
    function = replace(f, coef=f.coef * scale, intercept=f.intercept * scale)
    if isinstance(f, Expansion):  # Other functions work out their own norm.
        function = replace(function, norm=f.norm * scale)
    gap = lam * max(function.norm**2 - dual, 0)
    ratio = lam / soft_lam
    multipliers, fitted = found.multipliers * ratio, found.fitted * scale
    certificate = gap, found.floor * ratio, found.engine, found.is_restricted, found.jitter
    return Solution(function, multipliers, fitted, *certificate)
