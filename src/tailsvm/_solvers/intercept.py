"""The rule for an intercept that is not unique: the midpoint of the interval of minimisers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.responses import best_predictions
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.losses import BoxLoss, Loss

_FLAT = 1e-8  # A slope below this share of the loss's own counts as none.


def centre_intercept(shards: Shards, loss: Loss, spread: float) -> tuple[float, float]:
    """Shift the shards' best fit to the midpoint, if the objective is flat around it.

    Returns the shift, and what it adds to the gap.
    """
    if loss.max_curvature == np.inf:  # It grows exponentially, and has no straight stretch.
        return 0.0, 0.0
    nearby = np.array(shards.run(_slopes_nearby, loss, 1e-3 * spread))
    (before, after, n_curved), flat = nearby[:, :3].sum(axis=0), _FLAT * nearby[:, 3].max()
    # With a slope on both sides and three rows curving between, no flat stretch is worth finding.
    if min(-before, after) > flat and n_curved > 2:
        return 0.0, 0.0
    reach = max(shards.run(_farthest)) + spread + (loss.epsilon if isinstance(loss, BoxLoss) else 0)
    low = _first(lambda shift: shards.total(_slope, loss, shift, 1) >= -flat, reach)
    high = -_first(lambda shift: shards.total(_slope, loss, -shift, 0) <= flat, reach)
    if not 1e-6 * spread < high - low or max(-low, high) >= reach:
        return 0.0, 0.0
    shift = (low + high) / 2
    return shift, max(shards.total(_shift, loss, shift), 0.0)


def _slopes_nearby(shard: Shard, loss: Loss, nudge: float) -> Array:
    """The risk's slopes at ∓`nudge`, the rows that curve between, and the steepest row's slope."""
    t = best_predictions(shard)
    before, after = loss.slopes(shard.y, t - nudge)[0], loss.slopes(shard.y, t + nudge)[1]
    steepest = max(np.abs(before).max(), np.abs(after).max())
    n_curved = np.count_nonzero(after - before > _FLAT * steepest)
    return np.array([shard.p @ before, shard.p @ after, n_curved, steepest])


def _farthest(shard: Shard) -> float:
    return float(np.abs(shard.y - best_predictions(shard)).max())


def _slope(shard: Shard, loss: Loss, shift: float, side: int) -> float:
    """The risk's slope: from the left for `side` 0, and from the right for 1."""
    return float(shard.p @ loss.slopes(shard.y, best_predictions(shard) + shift)[side])


def _shift(shard: Shard, loss: Loss, shift: float) -> float:
    """Shift the best fit, and return the change in the risk."""
    t = best_predictions(shard)
    shard.best = shard.best[0], shard.best[1] + shift
    return float(shard.p @ (loss.shifted(shard.y, t + shift) - loss.shifted(shard.y, t)))


def _first(holds: Callable[[float], Any], reach: float) -> float:
    """The least shift within ±reach from which on `holds` is true, by bisection."""
    low, high = -reach, reach
    if holds(low):
        return low
    for _ in range(56):  # A double's digits, and a few more.
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
