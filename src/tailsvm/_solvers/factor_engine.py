"""Newton's method on a factor's coordinates, for kernels of low numerical rank.

A large table is first solved on nested subsamples. Rows far from a kink are frozen, and each round
ends with a pass over all rows, which gives the certificate and wakes those frozen wrongly.
The certificate is for the true kernel: ‖f − g‖² ≤ ‖v − Zᵀα‖² + (Σ|α_i|√e_i)².
In the problem that is restricted to the pivots' span, the last term drops out.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import EPS, Array
from tailsvm._solvers import factor_rows, newton
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.factor_rows import FactorRows
from tailsvm._solvers.problem import (
    Budget,
    Certified,
    Expansion,
    Function,
    Objective,
    rounding_floor,
)
from tailsvm._solvers.shard import Shards
from tailsvm._solvers.system import FactorSystem
from tailsvm._solvers.terms import BoxTerms, SmoothTerms, typical_multiplier
from tailsvm.losses import BoxLoss, Loss

_THINNING = 6  # Rows in a subsample, per row in the one before.
_LEAST_ROWS = 12  # In the first subsample, per unit of rank.
_MOST_ROUNDS = 30  # A safeguard: a few rounds are usual, and three that stall end the solve.


class _FactorSpace:
    """f as coordinates v. Moves reach the shards with the next measure, to save a round trip."""

    def __init__(self, shards: Shards, v: Array, batch: int) -> None:
        self.shards, self.v, self._batch = shards, v, batch
        self._length, self._recentres = 0.0, False

    def total(self, method: Callable[..., Array], *args: Any) -> Array:
        return self.shards.total(factor_rows.call, method, *args)

    def measure(self, step: float) -> newton.Measure:
        parts = self.shards.run(
            factor_rows.call, FactorRows.measure, self._length, self._recentres, step
        )
        self._length, self._recentres = 0.0, False
        self._gram = reduce(add, (part.gram for part in parts))
        self._descent = sum(part.pull for part in parts) - self.v
        self._descent[-1] += self.v[-1]
        return newton.Measure(
            sum(part.loss_gap for part in parts),
            sum(part.movement for part in parts),
            self._descent @ self._descent,
        )

    def direction(self) -> newton.Line:
        system = FactorSystem(self._gram)
        d = self._direction = system.solve(self._descent)
        unsent = [d]

        def slope_change(lengths: Array) -> Array:
            return self.total(FactorRows.slope_change, unsent.pop() if unsent else None, lengths)

        decrement, curvature = float(d @ self._descent), float(d[:-1] @ d[:-1])
        return newton.Line(decrement, curvature, slope_change, self._batch, system.jitter)

    def move(self, length: float) -> None:
        self.v, self._length = self.v + length * self._direction, length

    def recentre(self) -> None:
        self._recentres = True


def rounds(
    factor: Factor,
    is_restricted: bool,
    shards: Shards,
    objective: Objective,
    target: float,
    budget: Budget,
    start: Function | None = None,
) -> Iterator[Certified]:
    """Yield the result of each round on all rows, until the target or the limit of progress.

    While one is in the caller's hands, the shards' `u` and `fitted` belong to it.
    """
    engine = _Engine(shards, factor, objective, budget, start, is_restricted)
    fractions = [1.0]
    least = _LEAST_ROWS * max(factor.rank, 50) / _evenness(objective.loss)
    while start is None and fractions[0] * shards.n_rows >= _THINNING * least:
        fractions.insert(0, fractions[0] / _THINNING)
    for fraction in fractions[:-1]:
        # A subsample need be no more accurate than its own sampling error.
        noise = 0.02 * engine.scale * factor.rank / (fraction * shards.n_rows)
        for result in engine.solve(fraction, max(target, min(noise, 1e3 * target))):
            del result
    yield from engine.solve(1.0, target)


def _evenness(loss: Loss) -> float:
    """4τ(1 − τ) for a quantile: at an extreme level few rows decide, so samples must be larger."""
    if not isinstance(loss, BoxLoss) or loss.lower == 0 or loss.lipschitz == math.inf:
        return 1.0
    return -4 * loss.lower * loss.upper / (loss.upper - loss.lower) ** 2


class _Engine:
    def __init__(
        self,
        shards: Shards,
        factor: Factor,
        objective: Objective,
        budget: Budget,
        start: Function | None,
        is_restricted: bool,
    ) -> None:
        self.is_restricted = is_restricted
        self.shards, self.factor, self.objective, self.budget = shards, factor, objective, budget
        v = np.zeros(factor.rank + 1)
        if start is not None:
            v[:-1] = factor.coordinates(start(factor.pivots) - start.intercept)
            v[-1] = start.intercept * objective.has_intercept
        batch = BoxTerms.batch if isinstance(objective.loss, BoxLoss) else SmoothTerms.batch
        self.space = _FactorSpace(shards, v, batch)
        self.size = typical_multiplier(objective.loss, objective.spread)
        self.scale = self.size * objective.spread
        self.is_cold = start is None
        self.share = 1.0 if self.is_cold else self._share(factor.rank, shards.n_rows)

    def _share(self, n_free: float, n_rows: float) -> float:
        """The share of rows that the sampling error of a fit to `n_rows` could put on a kink."""
        share = 3 * math.sqrt((min(n_free, self.factor.rank) + 10) / n_rows)
        return share if share < 0.6 else 1.0

    def solve(self, fraction: float, target: float) -> Iterator[Certified]:
        objective, space, unit = self.objective, self.space, 2 * self.objective.lam
        n_rows = fraction * self.shards.n_rows
        most = newton.largest_step(objective, self.shards.mean_root**2 / (unit * n_rows))
        self.shards.run(factor_rows.enter, self.factor, objective, fraction, space.v)
        count, distances = space.total(FactorRows.activate, self.share, 0.0)
        band = objective.spread
        if not self.is_cold:
            band = min(max(distances / max(count, 1), 1e-3 * band), band)
        step, aim, best, stalls = 2 * self.size / band, target / 2, math.inf, 0
        self.is_cold = False
        for _ in range(_MOST_ROUNDS):
            step = newton.minimise(space, step, most, aim / unit, self.budget, unit)
            result, n_free = self._certify(fraction)
            yield result
            self.share = self._share(n_free, n_rows)
            removable = result.gap - result.truncation - result.floor
            stalls = 0 if removable < 0.8 * best else stalls + 1
            best = min(best, removable)
            if result.gap <= target or self.budget.is_spent or stalls > 2:
                return
            if removable <= max(0.6 * target, result.floor):
                if result.truncation + result.floor > 0.9 * target:
                    return
                aim /= 4
            is_far = removable > 100 * target
            self.share = min(1.0, self.share * 2**stalls * (2 if is_far else 0.5))
            space.total(FactorRows.activate, self.share, None)
            step /= 27 if is_far else 3

    def _certify(self, fraction: float) -> tuple[Certified, float]:
        space, lam = self.space, self.objective.lam
        infeasibility = 0.0
        if self.objective.has_intercept:
            pull = partial(space.total, FactorRows.try_shift)
            shift, infeasibility = newton.balance(pull, self.objective.spread)
            space.v[-1] += shift
        else:
            space.total(FactorRows.try_shift, 0.0, 0.0)
        sums = self.shards.total(
            factor_rows.certify, space.v, fraction == 1 and not self.is_restricted
        )
        v, (loss_gap, roots, reach, values, n_free) = space.v[:-1], sums[-5:]
        coef = self.factor.coef(v)
        distance = float(np.linalg.norm(v - sums[: len(v)]))
        truncation, floor = lam * roots**2, rounding_floor(lam, reach, values)
        if self.is_restricted:  # No ‖g‖² is needed then, only coordinates, which err far less.
            error = EPS * reach * self.factor.amplification
            size = np.abs(coef) @ np.sqrt(self.factor.kernel.diagonal(self.factor.pivots))
            direct = error * (error + 2 * distance) + EPS * (size + 2 * reach) * size
            floor = min(floor, float(lam * (direct + 2 * EPS * values)))
        gap = 2 * lam * (loss_gap + infeasibility) + lam * distance**2 + truncation + floor
        function = Expansion(
            self.factor.kernel, self.factor.pivots, coef, float(space.v[-1]), math.sqrt(v @ v)
        )
        return Certified(function, float(gap), truncation, floor), n_free
