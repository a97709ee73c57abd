"""Newton's method on the additive kernel's own features.

They span the kernel's whole space, so ‖f − g‖ = ‖v − Zᵀα‖ and the certificate is exact.
Only rows with curvature enter a Hessian, and under a kinked loss those are few.

If the coordinates have limits, every iterate keeps them. With g = Zᵀα, and ĝ its nearest point
within the limits, the dual gains ‖g − ĝ‖², and the distance above becomes ‖v − g‖² − ‖g − ĝ‖².
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tailsvm._additive.bounded import step_within
from tailsvm._additive.design import AdditiveFunction, Design
from tailsvm._additive.hessian import Hessian, WeightedRows
from tailsvm._additive.kernel import Additive
from tailsvm._runtime.arrays import Array, slices
from tailsvm._solvers import newton
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.problem import Budget, Certified, Function, Objective, rounding_floor
from tailsvm._solvers.shard import Shard, Shards
from tailsvm._solvers.terms import BoxTerms, typical_multiplier

_DENSE = 300  # Coordinates. More would cost more than the conjugate gradients that they save.
_NARROWEST = 0.05  # The largest proximal step, over the one whose band alone would do. Measured.
_PIECE = 2**15  # Rows, of which a few vectors fit in the second cache.
_MOST_ROUNDS = 8  # Each asks for a quarter of the last gap; two nearly always do.
_FORCING = 0.25  # What is left of the gradient after a step. The rows at a kink change anyway.


class _Rows:
    """A shard's part in one solve. Its rows are taken in pieces that stay in the cache."""

    def __init__(self, shard: Shard, design: Design, objective: Objective, v: Array) -> None:
        terms, t = shard.terms(objective), design.values(v)
        self.design, self.batch, self._pieces = design, terms.batch, []
        for rows in slices(len(design), _PIECE):
            own = terms.take(np.arange(rows.start, rows.stop))
            self._pieces.append((rows, Iterate(own, t[rows], np.zeros(len(own.y)))))

    def _each(self, work: Callable[[slice, Iterate], Any]) -> Array:
        """The sum of `work` over the pieces."""
        return np.sum(self.design.resources.map(lambda piece: work(*piece), self._pieces), axis=0)

    def measure(self, length: float, recentres: bool, step: float) -> Array:
        """Move along the last direction, or recentre. Then Zᵀα, the loss's gap, the movement."""
        alpha, weights = np.empty((2, len(self.design)))

        def measure(rows: slice, iterate: Iterate) -> tuple[float, float]:
            if length:
                iterate.move(self._change[rows], length)
            if recentres:
                iterate.centre = iterate.u
            proximal = iterate.proximal(step)
            alpha[rows], weights[rows] = iterate.terms.cost * proximal.u, proximal.weights
            return proximal.loss_gap, proximal.movement

        sums = self._each(measure)
        self.curved = WeightedRows(self.design, weights)
        return np.append(self.design.pull(alpha), sums)

    def slope_change(self, direction: Array | None, lengths: Array) -> Array:
        if direction is not None:
            self._change = self.design.values(direction)
        return self._each(lambda rows, iterate: iterate.slope_change(self._change[rows], lengths))

    def try_shift(self, shift: float, nudge: float) -> Array:
        return self._each(lambda _, iterate: iterate.try_shift(shift, nudge))

    def certify(self, v: Array) -> tuple[Array, Array, Array]:
        """Afresh: the multipliers, the fitted values, and Zᵀα, the loss's gap, Σ|α| and Σ|α||t|."""
        t, (u, alpha) = self.design.values(v), np.empty((2, len(self.design)))

        def certify(rows: slice, iterate: Iterate) -> tuple[float, float, float]:
            terms, iterate.t = iterate.terms, t[rows]
            if isinstance(terms, BoxTerms):
                u[rows], loss_gap = iterate.u, terms.dual_slopes(t[rows], iterate.u).loss_gap
            else:
                u[rows], loss_gap = terms.proximal(t[rows], iterate.u, math.inf).u, 0.0
            alpha[rows] = terms.cost * u[rows]
            sizes = np.abs(alpha[rows])
            return loss_gap, sizes.sum(), float(sizes @ np.abs(t[rows]))

        sums = self._each(certify)
        return u, t, np.append(self.design.pull(alpha), sums)


def _enter(shard: Shard, kernel: Additive, objective: Objective, v: Array) -> int:
    last = shard.state.design if isinstance(shard.state, _Rows) else None
    if last is None or last.kernel != kernel or last.constant != objective.has_intercept:
        last = Design.of(kernel, shard.X, objective.has_intercept, shard.resources)
    shard.state = _Rows(shard, last, objective, v)
    return shard.state.batch


def _call(shard: Shard, method: Callable[..., Any], *args: Any) -> Any:
    return method(shard.state, *args)


def _call_curved(shard: Shard, method: Callable[..., Any], *args: Any) -> Any:
    return method(shard.state.curved, *args)


def _certify(shard: Shard, v: Array) -> Array:
    shard.u, shard.fitted, sums = shard.state.certify(v)
    return sums


class _Space:
    """A `newton.Space`. Moves reach the shards with the next measure, to save a round trip."""

    def __init__(self, shards: Shards, v: Array, batch: int, limits: Array | None) -> None:
        self.shards, self.v, self._batch, self._limits = shards, v, batch, limits
        self._length, self._recentres = 0.0, False

    def measure(self, step: float) -> newton.Measure:
        sums = self.shards.total(_call, _Rows.measure, self._length, self._recentres, step)
        self._length, self._recentres = 0.0, False
        self._descent = sums[:-2] - np.append(self.v[:-1], 0)
        return newton.Measure(sums[-2], sums[-1], self.distance(sums[:-3]) + sums[-3] ** 2)

    def distance(self, g: Array) -> float:
        """‖v − g‖² − ‖g − ĝ‖², in a form that does not cancel."""
        v, nearest = self.v[:-1], g if self._limits is None else np.clip(g, *self._limits)
        return float((v - nearest) @ (v - g + nearest - g))

    def direction(self) -> newton.Line:
        total = partial(self.shards.total, _call_curved)
        if self._limits is None:
            d = Hessian(total, _DENSE).solve(self._descent, _FORCING)
        else:
            d = step_within(total, _DENSE, self._descent, self._limits - self.v[:-1], _FORCING)
        self._direction, unsent = d, [d]

        def slope_change(lengths: Array) -> Array:
            new = unsent.pop() if unsent else None
            return self.shards.total(_call, _Rows.slope_change, new, lengths)

        decrement, curvature = float(d @ self._descent), float(d[:-1] @ d[:-1])
        return newton.Line(decrement, curvature, slope_change, self._batch)

    def move(self, length: float) -> None:
        self._length = length if self._limits is None else min(length, 1.0)
        self.v = self.v + self._length * self._direction
        if self._limits is not None:  # Only rounding can have crossed one.
            self.v[:-1] = np.clip(self.v[:-1], *self._limits)

    def recentre(self) -> None:
        self._recentres = True


def rounds(
    kernel: Additive,
    shards: Shards,
    objective: Objective,
    target: float,
    budget: Budget,
    start: Function | None = None,
) -> Iterator[Certified]:
    """Yield each round's result, until the target or the limit of progress."""
    v, lam = _coordinates(kernel, start), objective.lam
    v[-1] *= objective.has_intercept
    space = _Space(shards, v, shards.run(_enter, kernel, objective, v)[0], kernel.limits)
    most = newton.largest_step(objective, shards.mean_root**2 / (2 * lam * shards.n_rows))
    step = 2 * typical_multiplier(objective.loss, objective.spread) / objective.spread
    # Rounding a kink over a band costs about the band's square. A far narrower one than the target
    # needs would only slow the conjugate gradients.
    enough = _NARROWEST * step * math.sqrt(step * objective.spread**2 / max(target, 1e-300))
    aim, best = 0.8 * target, math.inf
    for _ in range(_MOST_ROUNDS):
        step = newton.minimise(space, step, min(most, enough), aim / (2 * lam), budget, 2 * lam)
        infeasibility = 0.0
        if objective.has_intercept:
            pull = partial(shards.total, _call, _Rows.try_shift)
            shift, infeasibility = newton.balance(pull, objective.spread)
            space.v[-1] += shift
        sums = shards.total(_certify, space.v)
        loss_gap, size, values = sums[-3:]
        floor = rounding_floor(lam, size * kernel.bound, values)
        distance = space.distance(sums[:-4])
        gap = float(2 * lam * (loss_gap + infeasibility) + lam * distance + floor)
        yield Certified(AdditiveFunction.of(kernel, space.v), gap, 0.0, floor)
        if gap <= max(target, 2 * floor) or budget.is_spent or not gap < 0.8 * best:
            return
        aim, best, enough = aim / 4, gap, 10 * enough


def _coordinates(kernel: Additive, start: Function | None) -> Array:
    """Those of a start on the same grids, whatever its weights; any other gives its intercept."""
    v = np.zeros(sum(grid.rank for grid in kernel.grids) + 1)
    if isinstance(start, AdditiveFunction):
        return start.on(kernel).v
    v[-1] = start.intercept if start else 0.0
    return v
