"""The search for a factor that is accurate on all rows, at a rank that can be afforded.

Pivots are chosen greedily within a small pool. The other rows are then surveyed, a sample first,
and those drawn by their residual diagonal join the pivots as the next pool.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import EPS, Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.kernels import Kernel

_FIRST_POOL = 256
_MOST_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Found:
    """A factor, and its error: the weighted mean of √e over the rows last surveyed.

    It `is_complete` if that met the wish on all rows, or is as small as rounding allows.
    """

    factor: Factor
    error: float
    is_complete: bool


def find_factor(
    kernel: Kernel,
    shards: Shards,
    wanted: float,
    max_rank: int,
    resources: Resources,
    gives_up: bool = True,
) -> Found:
    """Look for a factor whose error is at most `wanted`.

    If `gives_up`, stop as soon as the error's decay shows that `max_rank` will not do. Otherwise
    return the best factor of that rank.
    """
    n_rows, scale = shards.n_rows, max(shards.mean_root, 1e-150)
    tolerance = max((wanted / scale) ** 2 / 16, 2 * EPS)
    size = _FIRST_POOL if gives_up else max_rank
    pool = np.concatenate(shards.run(Shard.sample, size / n_rows))
    fraction = 0.0
    history: list[tuple[int, float]] = []
    for turn in range(_MOST_ROUNDS):
        factor = Factor.of(kernel, pool, tolerance, max_rank, resources)
        enough = max(wanted, math.sqrt(factor.rounding) * scale)
        count = max(factor.rank, _FIRST_POOL // 2)
        fraction = min(max(fraction, 6 * count / n_rows), 1)
        error, drawn = _survey(shards, factor, fraction, count, turn)
        while error <= enough and fraction < 1:
            fraction = min(24 * fraction, 1)
            error, drawn = _survey(shards, factor, fraction, count, turn)
        if error <= enough:
            return Found(factor, error, True)
        if not history:
            history.append(_early_decay(factor))
        history.append((factor.rank, -math.log(min(error / scale, 0.99))))
        if gives_up and _rank_needed(history, -math.log(enough / scale)) > max_rank:
            break
        if history[-2][0] == max_rank:
            break
        pool = np.concatenate([factor.pivots, drawn])
    return Found(factor, error, False)


def _survey(
    shards: Shards, factor: Factor, fraction: float, count: int, seed: int
) -> tuple[float, Array]:
    parts = shards.run(Shard.survey, factor, fraction, count, seed)
    keys = np.concatenate([part.keys for part in parts])
    points = np.concatenate([part.points for part in parts])
    error = sum(part.roots for part in parts) / sum(part.weight for part in parts)
    return error, points[np.argsort(-keys, kind="stable")[:count]]


def _early_decay(factor: Factor) -> tuple[int, float]:
    """A third of the rank, and −ln(error) among the later pivots with only that many."""
    rank = factor.rank // 3
    squares = factor.L[rank:] ** 2
    error = np.mean(np.sqrt(squares[:, rank:].sum(axis=1) / squares.sum(axis=1)))
    return max(rank, 1), -math.log(min(max(error, 1e-16), 0.99))


def _rank_needed(history: list[tuple[int, float]], digits: float) -> float:
    """A hopeful guess. −ln(error) grows like a power of the rank, at best its square."""
    rank, reached = history[-1]
    power = 2.0
    if rank > 1.3 * history[-2][0]:
        seen = math.log(reached / history[-2][1]) / math.log(rank / history[-2][0])
        power = min(max(1.2 * seen, 0.2), 2.0)
    return rank * max(digits / max(reached, 0.5), 1.001) ** (1 / power)
