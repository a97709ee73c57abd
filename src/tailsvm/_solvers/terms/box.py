"""The terms of a box loss. With r = y − t, a row takes the proximal step

    u = clip( softthreshold(centre + step·r, step·ε) / (1 + step·δ), lower, upper ),

which rounds each kink into a band that narrows as the step grows.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm._solvers.terms.base import DualSlopes, Proximal, Quadratic, Terms


@inlined
def proximal_step(r: float, centre: float, step: float, epsilon: float, shrink: float) -> float:
    """Before clipping. Subtracting ε first keeps the centre's digits when the step is large."""
    above, below = centre + step * (r - epsilon), centre + step * (r + epsilon)
    return (max(above, 0.0) + min(below, 0.0)) * shrink


@inlined
def row_gap(r: float, u: float, lower: float, upper: float, epsilon: float, delta: float) -> float:
    """Written in differences from the best multiplier m, so a far row with u = m gives 0."""
    beyond = r - min(max(r, -epsilon), epsilon)
    m = beyond / delta if delta > 0 else (upper if beyond > 0 else lower if beyond < 0 else 0.0)
    m = min(max(m, lower), upper)
    return (m - u) * (r - delta * (m + u) / 2) - epsilon * (abs(m) - abs(u))


@compiled
def _proximal_rows(
    rows: Array, epsilon: float, delta: float, t: Array, centre: Array, step: float, out: Array
) -> tuple[float, float]:
    shrink = 1 / (1 + step * delta)
    loss_gap = movement = 0.0
    for i in range(len(t)):
        r, cost, lower, upper = rows[0, i] - t[i], rows[1, i], rows[2, i], rows[3, i]
        u = min(max(proximal_step(r, centre[i], step, epsilon, shrink), lower), upper)
        is_free = (lower < u) & (u < upper) & ((u != 0) | (epsilon == 0))
        out[0, i], out[1, i] = u, cost * step * shrink * is_free
        loss_gap += cost * row_gap(r, u, lower, upper, epsilon, delta)
        movement += cost * (u - centre[i]) ** 2
    return loss_gap, movement / step


@compiled
def _slope_changes(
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
        start = min(max(proximal_step(r, centre[i], step, epsilon, shrink), lower), upper)
        end = proximal_step(r - lengths[-1] * q[i], centre[i], step, epsilon, shrink)
        if min(max(end, lower), upper) != start:
            for k in range(len(lengths)):
                u = proximal_step(r - lengths[k] * q[i], centre[i], step, epsilon, shrink)
                out[k] += lever * (start - min(max(u, lower), upper))


@compiled
def _dual_slopes(rows: Array, epsilon: float, delta: float, t: Array, u: Array, out: Array) -> None:
    """Each result has a loop of its own, without a sum, so that it can be vectorised."""
    y, cost, lower, upper, up, down, gaps = (
        rows[0],
        rows[1],
        rows[2],
        rows[3],
        out[0],
        out[1],
        out[2],
    )
    for i in range(len(t)):
        slope = y[i] - t[i] - delta * u[i] - (epsilon if u[i] >= 0 else -epsilon)
        up[i] = slope if u[i] < upper[i] else -math.inf
    for i in range(len(t)):
        slope = y[i] - t[i] - delta * u[i] - (epsilon if u[i] > 0 else -epsilon)
        down[i] = slope if u[i] > lower[i] else math.inf
    for i in range(len(t)):
        gaps[i] = cost[i] * row_gap(y[i] - t[i], u[i], lower[i], upper[i], epsilon, delta)


@dataclass(frozen=True, eq=False)
class BoxTerms(Terms):
    epsilon: float
    delta: float
    batch = 16
    is_quadratic = True

    def proximal(self, t: Array, centre: Array, step: float) -> Proximal:
        out = np.empty((2, len(t)))
        sums = _proximal_rows(self.rows, self.epsilon, self.delta, t, centre, step, out)
        return Proximal(out[0], out[1], *sums)

    def slope_change(self, t: Array, centre: Array, step: float, q: Array, lengths: Array) -> Array:
        out = np.zeros(len(lengths))
        _slope_changes(self.rows, self.epsilon, self.delta, t, centre, step, q, lengths, out)
        return out

    def steepest_rate(self, step: float) -> float:
        return step / (1 + step * self.delta)

    def dual_slopes(self, t: Array, u: Array) -> DualSlopes:
        out = np.empty((3, len(t)))
        _dual_slopes(self.rows, self.epsilon, self.delta, t, u, out)
        return DualSlopes(out[0], out[1], float(out[2].sum()))

    def is_free(self, u: Array) -> Array:
        return (self.lower < u) & (u < self.upper) & ((u != 0) | (self.epsilon == 0))

    def dual_change(self, t: Array, u: Array, new_t: Array, new_u: Array) -> float:
        slope = self.y - (t + new_t) / 2 - self.delta * (u + new_u) / 2
        return float(self.cost @ ((new_u - u) * slope - self.epsilon * (abs(new_u) - abs(u))))

    def quadratic(self, t: Array, u: Array) -> Quadratic:
        return Quadratic(self.y - t - self.delta * u, self.delta, self.epsilon)

    def central_shift(self, t: Array, u: Array) -> float:
        slopes = self.dual_slopes(t, u)
        free = slopes.up[slopes.up == slopes.down]
        if len(free):
            return float(np.partition(free, len(free) // 2)[len(free) // 2])
        ends = [end for end in (slopes.up.max(), slopes.down.min()) if math.isfinite(end)]
        return float(np.mean(ends)) if ends else 0.0
