"""Newton's step when some coordinates have limits: a quadratic programme on a box.

The limited coordinates all lie in the Hessian's dense block, where the programme is solved exactly.
That tells which limits bind. Conjugate gradients then improve the step on the others.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from tailsvm._additive.hessian import Hessian, Total
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.system import Cholesky


def step_within(total: Total, size: int, descent: Array, room: Array, tolerance: float) -> Array:
    """A step d of descent with room[0] ≤ d ≤ room[1], near the best. The intercept is free."""
    hessian = Hessian(total, size, included=np.flatnonzero(np.isfinite(room).any(axis=0)))
    chosen = hessian.chosen
    low, high = np.append(room, [[-np.inf], [np.inf]], axis=1)[:, chosen]
    box = _Box(hessian.dense, low, high)
    rough = hessian.roughly(descent)
    rough[chosen], is_bound = box.nearest(rough[chosen])
    free = chosen[~is_bound]
    on_face = Cholesky(hessian.dense[np.ix_(~is_bound, ~is_bound)])

    def precondition(rhs: Array) -> Array:
        x = hessian.roughly(rhs)
        x[chosen], x[free] = 0, on_face.solve(rhs[free])
        return x

    held = np.zeros(len(descent))
    held[chosen[is_bound]] = rough[chosen[is_bound]]
    step = held + hessian.conjugate_gradients(
        descent - hessian.times(held), tolerance, precondition
    )
    step[chosen] = box.nearest(step[chosen])[0]

    def gain(d: Array) -> float:
        """Of the quadratic model, at the best length up to 1."""
        slope, curvature = float(descent @ d), float(d @ hessian.times(d))
        length = min(max(slope, 0) / (curvature + 1e-300), 1)
        return length * (slope - length * curvature / 2)

    return max(step, rough, key=gain)


class _Box:
    """The points from `low` to `high`, with distances by a positive definite `metric`."""

    def __init__(self, metric: Array, low: Array, high: Array) -> None:
        self._low, self._high = low, high
        lows, highs = np.flatnonzero(low > -np.inf), np.flatnonzero(high < np.inf)
        self._at, self._signs = np.append(lows, highs), np.repeat([1, -1], [len(lows), len(highs)])
        self._limits = np.append(low[lows], high[highs])
        self._root = cholesky(metric + 1e-13 * np.diag(metric.diagonal()))
        self._inverse = solve_triangular(self._root, np.eye(len(metric)))

    def nearest(self, x: Array) -> tuple[Array, Array]:
        """The projection of x, and which limits bind: Lawson and Hanson's least distance."""
        is_bound, short = np.zeros(len(x), bool), self._signs * (self._limits - x[self._at])
        if short.max(initial=0) <= 0:
            return x, is_bound
        normals = self._signs[:, None] * self._inverse[self._at]
        lengths = np.linalg.norm(normals, axis=1)
        unit = np.max(short / lengths)
        system = np.vstack([normals.T, short / unit]) / lengths
        target = np.append(np.zeros(len(x)), 1.0)
        multipliers = nnls(system, target, maxiter=30 * len(short))[0]
        residual, binding = system @ multipliers - target, multipliers > 0
        x = np.clip(x - unit * self._inverse @ residual[:-1] / residual[-1], self._low, self._high)
        x[self._at[binding]], is_bound[self._at[binding]] = self._limits[binding], True
        return x, is_bound
