"""The search for a factor that is accurate on all rows, at a rank that can be afforded.

Pivots are chosen greedily within a small pool. The other rows are then surveyed, a sample first,
and those drawn by their residual diagonal join the pivots as the next pool.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import EPS, Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.kernels import Kernel

_FIRST_POOL = 256  # Cheap to pivot, and enough to show how fast the error decays.
_MOST_ROUNDS = 12  # The rank can double in each, so the memory sets the limit first.
_COARSE = 0.01  # A factor's error, as a share of the mean √k(x, x).


@dataclass(frozen=True, eq=False)
class Found:
    """A factor, and its error: the weighted mean of √e over the rows last surveyed.

    It `is_complete` if that met what was wanted on all rows, or is as small as rounding allows.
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
    pool = np.concatenate(shards.run(_sample, size / n_rows))
    fraction = 0.0
    history: list[tuple[int, float]] = []
    for turn in range(_MOST_ROUNDS):
        factor = Factor.of(kernel, pool, tolerance, max_rank, resources)
        enough = max(wanted, math.sqrt(factor.rounding) * scale)
        count = max(factor.rank, _FIRST_POOL // 2)
        fraction = max(fraction, 6 * count / n_rows)
        fraction = fraction if fraction < 0.5 else 1  # Then the rest had better come at once.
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


def truncated_factor(
    kernel: Kernel, shards: Shards, wanted: float, rank: int, resources: Resources
) -> Found:
    """The best factor of a rank that is too low. Far from complete, centres that are spread like
    the rows predict better than greedy ones, which go to the outskirts."""
    pool = np.concatenate(shards.run(_sample, rank / shards.n_rows))
    even = Factor.of(kernel, pool, 1e-12, rank, resources)
    error = _survey(shards, even, min(6 * rank / shards.n_rows, 1), 1, 0)[0]
    if error > _COARSE * shards.mean_root:
        return Found(even, error, False)
    return find_factor(kernel, shards, wanted, rank, resources, gives_up=False)


def _sample(shard: Shard, fraction: float) -> Array:
    return shard.X[spread_rows(len(shard.X), fraction)]


def _survey(
    shards: Shards, factor: Factor, fraction: float, count: int, seed: int
) -> tuple[float, Array]:
    """The mean √e on a fraction of the rows, and `count` of them drawn in proportion to e."""
    parts = shards.run(_survey_shard, factor, fraction, count, seed)
    roots, weights, keys, points = zip(*parts, strict=True)
    best = np.argsort(-np.concatenate(keys), kind="stable")[:count]
    return sum(roots) / sum(weights), np.concatenate(points)[best]


def _survey_shard(
    shard: Shard, factor: Factor, fraction: float, count: int, seed: int
) -> tuple[float, float, Array, Array]:
    """Σ p √e, Σ p, and the keys that rank some candidate pivots, with those."""
    rows = spread_rows(len(shard.X), fraction) if fraction < 1 else slice(None)
    X, p = shard.X[rows], shard.p[rows]
    e = factor.residuals(X, shard.resources) if fraction < 1 else shard.survey(factor).residuals
    keys = e / np.random.default_rng(seed).standard_exponential(len(e))
    best = np.argpartition(-keys, count)[:count] if count < len(e) else slice(None)
    return float(p @ np.sqrt(e)), float(p.sum()), keys[best], X[best]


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
