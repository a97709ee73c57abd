"""What keeps huge responses from costing digits: a common constant is removed, far ones clipped.

A solve on clipped responses stands if their multipliers do not notice. The certificate then holds
for y itself, and the fit is the same to the last bit wherever those responses lie.
"""

import math
from collections.abc import Iterator

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import FAR, Objective
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.losses import BoxLoss, Logistic, Loss, Tweedie

_GLIMPSE = 2000  # Responses of a shard from which the median is taken. It only steers.


def check_size(loss: Loss, y: Array) -> None:
    if loss.lipschitz == math.inf and np.abs(y).max() > 1e100:
        raise InputError(f"y holds a value too large for {loss!r}; use a robust loss.")
    if isinstance(loss, Tweedie):
        loss.check(y)


def _is_of_residual(loss: Loss) -> bool:
    return isinstance(loss, BoxLoss | Logistic) and not loss.is_margin


def take_up(shard: Shard, y: Array | int | None, offset: Array | None, loss: Loss) -> Array:
    """Pose y, or the shard's own responses, or one of its classes against the rest.

    Returns some of the responses posed.
    """
    if not isinstance(y, np.ndarray):
        own, offset = shard.given
        assert own is not None
        y = own if y is None else np.where(own == y, 1.0, -1.0)
    check_size(loss, y)
    if offset is not None and _is_of_residual(loss):
        y, offset = y - offset, None
    shard.y = shard.unclipped = y
    shard.offset = offset
    return y[:: len(y) // _GLIMPSE + 1]


def remove_constant(shards: Shards, objective: Objective, median: float) -> float:
    """Take from the responses a constant that the intercept can absorb, and return it.

    That is a large median or, under a log link, the best constant: from far off, Newton's steps
    on an exponential are short.
    """
    loss, constant = objective.loss, 0.0
    if not objective.has_intercept:
        return constant
    if isinstance(loss, Tweedie):
        observed, expected = np.logaddexp.reduce(shards.run(_log_totals, loss.power))
        if observed == -math.inf:
            raise InputError("Every response is 0, so no mean above 0 fits best.")
        constant = float(observed - expected)
    elif _is_of_residual(loss) and abs(median) > 10 * objective.spread:  # It would cost a digit.
        constant = median
    if constant:
        shards.run(_remove, constant, loss)
    return constant


def _log_totals(shard: Shard, power: float) -> Array:
    """The logarithms of the two sums that the best constant makes equal."""
    offset = np.zeros(len(shard.y)) if shard.offset is None else shard.offset
    totals = []
    for weights, exponent in ((shard.p * shard.y, 1 - power), (shard.p, 2 - power)):
        largest = float(np.max(exponent * offset))
        with np.errstate(divide="ignore"):
            totals.append(largest + np.log(weights @ np.exp(exponent * offset - largest)))
    return np.array(totals)


def _remove(shard: Shard, constant: float, loss: Loss) -> None:
    if _is_of_residual(loss):
        shard.unclipped = shard.unclipped - constant
    else:
        shard.offset = constant + (np.zeros(len(shard.y)) if shard.offset is None else shard.offset)


def limits(objective: Objective, median: float) -> Iterator[tuple[float, float]]:
    """Ever wider limits for y, without end. A loss that is not Lipschitz gets none."""
    reach = FAR * objective.spread if objective.loss.lipschitz < math.inf else math.inf
    while True:
        yield median - reach, median + reach
        reach *= min(reach / objective.spread, 1e100)


def clip(shard: Shard, low: float, high: float) -> None:
    shard.y = np.clip(shard.unclipped, low, high)


def best_predictions(shard: Shard) -> Array:
    """What the loss sees of the best fit."""
    return shard.best[1] if shard.offset is None else shard.best[1] + shard.offset


def review(shard: Shard, loss: Loss) -> Array:
    """Of the best fit: the gap that y's true places add, |slope + u| times each distance; Σp|u|."""
    y, u, t = shard.unclipped, shard.best[0], best_predictions(shard)
    far = np.flatnonzero(shard.y != y)
    error = np.abs(loss.slopes(y[far], t[far])[0] + u[far]) if len(far) else 0.0
    return np.array([shard.p[far] @ (error * np.abs(y[far] - shard.y[far])), shard.p @ np.abs(u)])


def risk(shard: Shard, loss: Loss) -> float:
    return float(shard.p @ loss.value(shard.unclipped, best_predictions(shard)))
