"""The sum Σ cost_i L(y_i, t_i), as Newton's method sees it.

At fitted values t each row answers with a multiplier u(t) and its rate −du/dt. A smooth loss
answers with its slope. A box loss answers with a proximal step of size `step` from `centre`,

    u = clip( softthreshold(centre + step·r, step·ε) / (1 + step·δ), lower, upper ),   r = y − t,

which rounds each kink into a band that narrows as the step grows.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm.losses import BoxLoss, Loss, SmoothLoss


@dataclass(frozen=True, eq=False)
class Answer:
    """The rows' multipliers and Hessian weights cost · rate, with two sums over the rows.

    `brackets` is their part of the gap; `movement` is Σ cost · (u − centre)² / step.
    """

    u: Array
    weights: Array
    brackets: float
    movement: float


@inlined
def _proximal(r: float, centre: float, step: float, epsilon: float, shrink: float) -> float:
    """Before clipping. Subtracting ε first keeps the centre's digits when the step is large."""
    above, below = centre + step * (r - epsilon), centre + step * (r + epsilon)
    return (max(above, 0.0) + min(below, 0.0)) * shrink


@inlined
def _bracket(r: float, u: float, lower: float, upper: float, epsilon: float, delta: float) -> float:
    """Written in differences from the best multiplier m, so a far row with u = m gives 0."""
    beyond = r - min(max(r, -epsilon), epsilon)
    m = beyond / delta if delta > 0 else (upper if beyond > 0 else lower if beyond < 0 else 0.0)
    m = min(max(m, lower), upper)
    return (m - u) * (r - delta * (m + u) / 2) - epsilon * (abs(m) - abs(u))


@compiled
def _answer(
    rows: Array, epsilon: float, delta: float, t: Array, centre: Array, step: float, out: Array
) -> tuple[float, float]:
    shrink = 1 / (1 + step * delta)
    brackets = movement = 0.0
    for i in range(len(t)):
        r, cost, lower, upper = rows[0, i] - t[i], rows[1, i], rows[2, i], rows[3, i]
        u = min(max(_proximal(r, centre[i], step, epsilon, shrink), lower), upper)
        is_free = (lower < u) & (u < upper) & ((u != 0) | (epsilon == 0))
        out[0, i], out[1, i] = u, cost * step * shrink * is_free
        brackets += cost * _bracket(r, u, lower, upper, epsilon, delta)
        movement += cost * (u - centre[i]) ** 2
    return brackets, movement / step


@compiled
def _pulls(
    rows: Array,
    epsilon: float,
    delta: float,
    t: Array,
    centre: Array,
    step: float,
    q: Array,
    lengths: Array,
    out: Array,
) -> None:
    shrink = 1 / (1 + step * delta)
    for i in range(len(t)):
        r, lever, lower, upper = rows[0, i] - t[i], rows[1, i] * q[i], rows[2, i], rows[3, i]
        start = min(max(_proximal(r, centre[i], step, epsilon, shrink), lower), upper)
        end = _proximal(r - lengths[-1] * q[i], centre[i], step, epsilon, shrink)
        if min(max(end, lower), upper) != start:
            for k in range(len(lengths)):
                u = _proximal(r - lengths[k] * q[i], centre[i], step, epsilon, shrink)
                out[k] += lever * (start - min(max(u, lower), upper))


@compiled
def _gains(rows: Array, epsilon: float, delta: float, t: Array, u: Array, out: Array) -> float:
    brackets = 0.0
    for i in range(len(t)):
        r, lower, upper = rows[0, i] - t[i], rows[2, i], rows[3, i]
        slope = r - delta * u[i]
        out[0, i] = slope - (epsilon if u[i] >= 0 else -epsilon) if u[i] < upper else -math.inf
        out[1, i] = slope - (epsilon if u[i] > 0 else -epsilon) if u[i] > lower else math.inf
        brackets += rows[1, i] * _bracket(r, u[i], lower, upper, epsilon, delta)
    return brackets


@dataclass(frozen=True, eq=False)
class Gains:
    """The dual's slope in each α: `up` to its right and `down` to its left, infinite at a bound.

    At the optimum up ≤ 0 ≤ down in every row. `brackets` is the rows' part of the gap.
    """

    up: Array
    down: Array
    brackets: float

    @property
    def violation(self) -> Array:
        """How far each row is from optimal or, if negative, how far t can move before it is not."""
        return np.maximum(self.up, -self.down)


@dataclass(frozen=True, eq=False)
class BoxTerms:
    """`rows` stacks y, cost and the lower and upper limits of u."""

    rows: Array
    epsilon: float
    delta: float
    #: Step lengths that cost about as much to try together as one alone.
    batch: ClassVar[int] = 16

    @property
    def y(self) -> Array:
        return self.rows[0]

    @property
    def cost(self) -> Array:
        return self.rows[1]

    @property
    def lower(self) -> Array:
        return self.rows[2]

    @property
    def upper(self) -> Array:
        return self.rows[3]

    def take(self, index: Array) -> "BoxTerms":
        return BoxTerms(self.rows.take(index, axis=1), self.epsilon, self.delta)

    def answer(self, t: Array, centre: Array, step: float) -> Answer:
        out = np.empty((2, len(t)))
        sums = _answer(self.rows, self.epsilon, self.delta, t, centre, step, out)
        return Answer(out[0], out[1], *sums)

    def rise(self, t: Array, centre: Array, step: float, q: Array, lengths: Array) -> Array:
        """How much the sum's slope along q has grown at each of the increasing `lengths`."""
        out = np.zeros(len(lengths))
        _pulls(self.rows, self.epsilon, self.delta, t, centre, step, q, lengths, out)
        return out

    def steepest_rate(self, step: float) -> float:
        return step / (1 + step * self.delta)

    def gains(self, t: Array, u: Array) -> Gains:
        out = np.empty((2, len(t)))
        brackets = _gains(self.rows, self.epsilon, self.delta, t, u, out)
        return Gains(out[0], out[1], brackets)

    def is_free(self, u: Array) -> Array:
        """The rows whose multiplier is neither at a limit nor at the tube's 0."""
        return (self.lower < u) & (u < self.upper) & ((u != 0) | (self.epsilon == 0))

    def dual_change(self, t: Array, u: Array, new_t: Array, new_u: Array) -> float:
        """The gain in the dual from u to `new_u`, given the values that either one implies."""
        slope = self.y - (t + new_t) / 2 - self.delta * (u + new_u) / 2
        return float(self.cost @ ((new_u - u) * slope - self.epsilon * (abs(new_u) - abs(u))))


@dataclass(frozen=True, eq=False)
class SmoothTerms:
    loss: SmoothLoss
    y: Array
    cost: Array
    batch: ClassVar[int] = 1

    def take(self, index: Array) -> "SmoothTerms":
        return replace(self, y=self.y[index], cost=self.cost[index])

    def answer(self, t: Array, centre: Array, step: float) -> Answer:
        """Far from the fit the curvature is nearly 0 and Newton's steps overshoot. So a share of
        the secant's curvature |u / r| is kept, which shrinks as the step grows."""
        u, rate = -self.loss.slope(self.y, t), self.loss.curvature(self.y, t)
        if step < math.inf:
            r = np.abs(self.y - t)
            secant = np.abs(u) / (r * (1 + step * r) + 1e-300)
            rate = np.maximum(rate, np.minimum(secant, self.loss.max_curvature) * (step * r > 1))
        return Answer(u, self.cost * rate, 0.0, math.inf)

    def rise(self, t: Array, centre: Array, step: float, q: Array, lengths: Array) -> Array:
        start, lever = self.loss.slope(self.y, t), self.cost * q
        return np.array([lever @ (self.loss.slope(self.y, t + s * q) - start) for s in lengths])

    def steepest_rate(self, step: float) -> float:
        return min(step, self.loss.max_curvature)


Terms = BoxTerms | SmoothTerms


def terms_of(loss: Loss, y: Array, cost: Array) -> Terms:
    if isinstance(loss, BoxLoss):
        rows = np.stack([y, cost, *loss.limits(y)])
        return BoxTerms(rows, float(loss.epsilon), float(loss.delta))
    assert isinstance(loss, SmoothLoss)
    return SmoothTerms(loss, y, cost)


def typical_multiplier(loss: Loss, spread: float) -> float:
    """The size of u in a row whose residual is `spread`."""
    return min(loss.lipschitz, loss.max_curvature * spread if loss.max_curvature else math.inf)
