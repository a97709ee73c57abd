"""The rule for an intercept that is not unique: the midpoint of the interval of minimisers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import Solution
from tailsvm.losses import Loss

_FLAT = 1e-8  # A slope below this share of the loss's own counts as none.


def centre_intercept(solution: Solution, loss: Loss, y: Array, p: Array, spread: float) -> Solution:
    """The same f with the midpoint intercept, if the objective is flat there."""
    t = solution.fitted
    before, after = loss.slopes(y, t - 1e-3 * spread)[0], loss.slopes(y, t + 1e-3 * spread)[1]
    flat = _FLAT * float(max(np.abs(before).max(), np.abs(after).max()))
    # With a slope on both sides and three rows bending between, no flat stretch is worth finding.
    if min(-(p @ before), p @ after) > flat and np.count_nonzero(after - before > flat) > 2:
        return solution
    reach = float(np.abs(y - t).max()) + spread + getattr(loss, "epsilon", 0.0)
    low = _first(lambda shift: p @ loss.slopes(y, t + shift)[1] >= -flat, reach)
    high = -_first(lambda shift: p @ loss.slopes(y, t - shift)[0] <= flat, reach)
    if not 1e-6 * spread < high - low or max(-low, high) >= reach:
        return solution
    shift = (low + high) / 2
    rise = float(p @ (loss.shifted(y, t + shift) - loss.shifted(y, t)))
    function = replace(solution.function, intercept=solution.function.intercept + shift)
    return replace(solution, function=function, fitted=t + shift, gap=solution.gap + max(rise, 0))


def _first(holds: Callable[[float], Any], reach: float) -> float:
    """The least shift within ±reach from which on `holds` is true, by bisection."""
    low, high = -reach, reach
    if holds(low):
        return low
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
