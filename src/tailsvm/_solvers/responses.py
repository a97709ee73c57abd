"""What keeps huge responses from costing digits: a common offset, and far ones drawn in.

A solve on drawn-in responses stands if their multipliers do not notice. The certificate then holds
for y itself, and the fit is the same to the last bit wherever those responses lie.
"""

import math
from collections.abc import Iterator

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import FAR, Objective
from tailsvm.losses import BoxLoss, Logistic, Loss


def check_size(loss: Loss, y: Array) -> None:
    if loss.lipschitz == math.inf and np.abs(y).max() > 1e100:
        raise InputError(f"y holds a value too large for {loss!r}; use a robust loss.")


def offset_of(objective: Objective, median: float) -> float:
    """A large constant in y, which the intercept can absorb."""
    loss = objective.loss
    is_of_residual = isinstance(loss, BoxLoss | Logistic) and not loss.is_margin
    is_large = abs(median) > 10 * objective.spread
    return median if objective.has_intercept and is_of_residual and is_large else 0.0


def limits(objective: Objective, median: float) -> Iterator[tuple[float, float]]:
    """Ever wider limits for y, without end. A loss that is not Lipschitz gets none."""
    reach = FAR * objective.spread if objective.loss.lipschitz < math.inf else math.inf
    while True:
        yield median - reach, median + reach
        reach *= min(reach / objective.spread, 1e100)


def far_part(loss: Loss, y: Array, near: Array, p: Array, t: Array, u: Array) -> float:
    """The gap that y's true places add to that of `near`: |slope + u| times each distance."""
    far = np.flatnonzero(near != y)
    error = np.abs(loss.slopes(y[far], t[far])[0] + u[far])
    return float(p[far] @ (error * np.abs(y[far] - near[far])))
