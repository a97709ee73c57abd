"""The maximiser of the log evidence: Newton's method in a box, with a trust region.

A point holds the logarithms of some hyperparameters, such as variances and widths. A model gives
the gradient there, and a positive stand-in for minus the Hessian, such as the average information.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tailsvm._runtime.arrays import Array

LONGEST_STEP = 1.5  # In a logarithm. The quadratic model holds no further.
_LEAST_DAMPING = 0.1  # So that a direction of no information gets a finite step.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log evidence around a point. `rise` is what it gained over the point before."""

    rise: float
    gradient: Array
    information: Array


Q = TypeVar("Q", bound=Quadratic)


def maximise(
    expand: Callable[[Array, Q | None], Q],
    start: Array,
    bounds: Array,
    tolerance: float,
    most_steps: int,
    deadline: float = math.inf,
) -> tuple[Array, Q]:
    """Ascend until a step would gain less than `tolerance`. Returns the point and its expansion.

    `expand` gets a point and the last accepted expansion. `bounds` has a row of lower bounds, and
    one of upper ones. `deadline` is by the wall clock.
    """
    point, reach = np.clip(start, *bounds), LONGEST_STEP
    here = expand(point, None)
    for _ in range(most_steps):
        step, gain = newton_step(point, here, bounds, reach)
        if gain < tolerance or time.time() >= deadline:
            break
        there = expand(point + step, here)
        if there.rise > 0:
            point, here, reach = point + step, there, min(2 * reach, LONGEST_STEP)
        else:
            reach = np.abs(step).max() / 3
    return point, here


def newton_step(
    point: Array, here: Quadratic, bounds: Array, reach: float = LONGEST_STEP
) -> tuple[Array, float]:
    """A step within the bounds, damped until none of it exceeds `reach`, and its expected gain."""
    g, (low, high) = here.gradient, bounds
    is_free = ~((point <= low) & (g < 0) | (point >= high) & (g > 0))
    curvatures, axes = np.linalg.eigh(here.information[np.ix_(is_free, is_free)])
    step, damping = np.zeros(len(point)), _LEAST_DAMPING
    while True:
        step[is_free] = axes @ (g[is_free] @ axes / (np.abs(curvatures) + damping))
        if not np.abs(step).max(initial=0) > reach:
            return np.clip(point + step, low, high) - point, float(g @ step) / 2
        damping *= 2
