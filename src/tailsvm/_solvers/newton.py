"""Proximal-point steps on the dual, each solved by semismooth Newton on the primal.

The loop knows nothing of how f is stored: a `Space` does that, on a factor or on the kernel itself.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import FAR, Budget, Objective
from tailsvm._solvers.terms import typical_multiplier

_GROWTH = 3.0  # Of the proximal step: each subproblem then starts close to its solution.
_SLACK = 0.3  # A subproblem is solved once Newton's decrement is this share of its movement.
_MOST_INNER = 30  # Newton steps on one subproblem. If it needs more, a smaller step is cheaper.
_PATIENCE = 6  # Steps that may pass without progress, once they cannot grow.
# Beyond this value of step · cost · k(x, x) the Newton system's ridge drowns in rounding.
_STIFFEST = {4: 3e4, 8: 1e11}


@dataclass(frozen=True)
class Measure:
    """`distance` is ‖f − g‖², plus (Σα)² if there is an intercept. See `terms.Proximal`."""

    loss_gap: float
    movement: float
    distance: float

    @property
    def gap(self) -> float:
        return self.loss_gap + self.distance / 2


@dataclass(frozen=True)
class Line:
    """The objective along a Newton direction: its slope at length s is
    slope_change(s) + s · curvature − decrement."""

    decrement: float
    curvature: float
    slope_change: Callable[[Array], Array]
    batch: int
    jitter: float = 0.0


class Space(Protocol):
    def measure(self, step: float) -> Measure:
        """Take the rows' proximal step at the present f."""

    def direction(self) -> Line:
        """Solve the Newton system of the last measure."""

    def move(self, length: float) -> None:
        """Go along the last direction."""

    def recentre(self) -> None:
        """Make the last measure's multipliers the centre of the next proximal step."""


def largest_step(objective: Objective, stiffness: float, itemsize: int = 8) -> float:
    """The largest useful step, where `stiffness` is the typical cost · k(x, x).

    A band must also stay far wider than the rounding of a fitted value.
    """
    size = typical_multiplier(objective.loss, objective.spread)
    return min(_STIFFEST[itemsize] / max(stiffness, 1e-200), 1e11 * size / objective.spread)


def minimise(
    space: Space, step: float, most: float, target: float, budget: Budget, unit: float
) -> float:
    """Iterate until the gap meets `target`, stalls or the budget ends; return the last step.

    The space is left at its last measure. `unit` turns gaps into the caller's, for reports.
    """
    step = min(step, most)
    best, stalls = math.inf, 0
    while True:
        state, is_solved = _solve_step(space, step, target, budget, unit)
        if state.gap <= target or budget.is_spent or not math.isfinite(state.gap):
            return step
        if state.gap < 0.9 * best:
            best, stalls = state.gap, 0
        elif step >= most or not is_solved:
            stalls += 1
        if stalls >= _PATIENCE:
            return step
        if is_solved:
            space.recentre()
        step = min(step * _GROWTH, most) if is_solved else step / _GROWTH


def _solve_step(
    space: Space, step: float, target: float, budget: Budget, unit: float
) -> tuple[Measure, bool]:
    """Newton steps on one proximal subproblem, and whether they solved it well enough."""
    state = space.measure(step)
    for _ in range(_MOST_INNER):
        if state.gap <= target or budget.is_spent:
            break
        budget.spend(unit * state.gap)
        line = space.direction()
        length, budget.jitter = search(line), max(budget.jitter, line.jitter)
        space.move(length)
        state = space.measure(step)
        if state.movement == math.inf and 0 < length < 0.5:
            continue  # A smooth loss keeps its damping while the line search cuts steps short.
        # Near the end the multipliers must be accurate too, since they are the certificate.
        is_last = state.loss_gap <= target and state.movement < math.inf
        if length == 0 or (line.decrement <= _SLACK * state.movement and not is_last):
            return state, True
        if state.distance <= 1e-3 * min(state.movement, target):
            return state, True
    return state, False


def search(line: Line) -> float:
    """A length near the line's minimum, found from slopes alone: values would cancel."""
    if not line.decrement > 0:
        return 0.0
    low, low_slope, high, high_slope = 0.0, -line.decrement, math.inf, math.inf
    lengths = 1.5 ** np.arange(1.0 - line.batch, 1.0)
    for _ in range(60):
        slopes = line.slope_change(lengths) + lengths * line.curvature - line.decrement
        first = int(np.searchsorted(slopes, 0))
        if first > 0:
            low, low_slope = lengths[first - 1], slopes[first - 1]
        if first < len(lengths):
            high, high_slope = lengths[first], slopes[first]
        if high == math.inf and low_slope >= -0.2 * line.decrement:
            return float(low)
        if high <= 1.51 * low or high_slope <= 0.2 * line.decrement:
            return float(low + (high - low) * low_slope / (low_slope - high_slope))
        lengths = _next_lengths(low, high, line.batch)
    return float(low)


def _next_lengths(low: float, high: float, count: int) -> Array:
    powers = np.arange(1.0, count + 1)
    if high == math.inf:
        return low * (1.5 if count > 1 else 2) ** powers
    if low == 0:
        return high / (1.5 if count > 1 else 3) ** powers[::-1]
    return low * (high / low) ** (powers / (count + 1))


def balance(pull: Callable[[float, float], Array], scale: float) -> tuple[float, float]:
    """The shift of the intercept at which Σα = 0, and what to add to the gap if that fails.

    `pull` is like `Iterate.try_shift`, and is last called at the result. An imbalance that is more
    than rounding counts against a move of the intercept as far as any response can lie.
    """
    low, high, shift, reach = -math.inf, math.inf, 0.0, 1e-6 * scale
    for _ in range(200):
        total, slope, size = pull(shift, 0.0)
        if not abs(total) > 1e-13 * size:
            return float(shift), 0.0
        low, high = (shift, high) if total > 0 else (low, shift)
        guess = shift + total / slope if slope * 1e3 * reach > abs(total) else math.nan
        if abs(guess - shift) <= 1e-13 * scale or high - low <= 1e-15 * scale:
            break
        if not low < guess < high:
            reach *= 4
            is_bracketed = high - low < math.inf
            guess = (low + high) / 2 if is_bracketed else shift + math.copysign(reach, total)
        shift = guess
    total, _, size = pull(shift, total / slope if slope > 0 else 0.0)
    return float(shift), float(abs(total) * FAR * scale) if abs(total) > 1e-11 * size else 0.0
