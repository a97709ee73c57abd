"""The terms of a smooth loss. A row's multiplier is its slope, m(t) = −L′(t), whatever the centre.

A multiplier u belongs to the value s at which m(s) = u. The dual's slope is then s − t, and by
convexity the row's part of the gap is at most (m(t) − u)(s − t).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._runtime.arrays import EPS, Array
from tailsvm._solvers.terms.base import DualSlopes, Proximal, Quadratic, Terms
from tailsvm.losses import SmoothLoss


@dataclass(frozen=True, eq=False)
class SmoothTerms(Terms):
    loss: SmoothLoss
    batch = 1
    is_quadratic = False

    @property
    def offset(self) -> Array:
        return self.rows[4]

    @property
    def has_bounded_rates(self) -> bool:
        return self.loss.max_curvature < math.inf

    def _slope(self, t: Array) -> Array:
        return self.loss.slope(self.y, t + self.offset)

    def _curvature(self, t: Array) -> Array:
        return self.loss.curvature(self.y, t + self.offset)

    def proximal(self, t: Array, centre: Array, step: float) -> Proximal:
        """Far from the fit the curvature is nearly 0 and Newton's steps overshoot. So a share of
        the secant's curvature |u / r| is kept, which shrinks as the step grows."""
        u, rate = -self._slope(t), self._curvature(t)
        if step < math.inf:
            # Where the curvature is exponential, it changes much within a distance of 1.
            r = np.abs(self.y - self.offset - t) if self.has_bounded_rates else 1.0
            secant = np.abs(u) / (r * (1 + 0.1 * step * r) + 1e-300)
            rate = np.maximum(rate, np.minimum(secant, self.loss.max_curvature))
        return Proximal(u, self.cost * rate, 0.0, math.inf)

    def slope_change(self, t: Array, centre: Array, step: float, q: Array, lengths: Array) -> Array:
        start, lever = self._slope(t), self.cost * q
        return np.array([lever @ (self._slope(t + s * q) - start) for s in lengths])

    def steepest_rate(self, step: float) -> float:
        return min(step, self._curvature_scale)

    @cached_property
    def _inner_limits(self) -> Array:
        size = self.loss.lipschitz if self.loss.lipschitz < math.inf else 1.0
        return self.rows[2:4] + EPS * np.maximum(abs(self.rows[2:4]), size) * [[1], [-1]]

    @cached_property
    def _known(self) -> Array:
        """The last u that `_source` was asked for, and its s: few rows change between calls."""
        return np.full((2, len(self.y)), math.nan)

    def _source(self, u: Array) -> Array:
        """s, which is finite even at a limit, since the slope reaches that within rounding."""
        (known, source), (lower, upper) = self._known, self._inner_limits
        new = np.flatnonzero(u != known)
        if len(new):
            inside = np.minimum(np.maximum(u[new], lower[new]), upper[new])
            source[new] = self.loss.inverse_slope(self.y[new], -inside) - self.offset[new]
            known[new] = u[new]
        return source.copy()

    def _disagreement(self, t: Array, u: Array) -> tuple[Array, Array]:
        """s − t and m(t) − u."""
        return self._source(u) - t, -self._slope(t) - u

    def dual_slopes(self, t: Array, u: Array) -> DualSlopes:
        """The dual's slopes, discounted where the loss is straight and u can hardly move."""
        slope, room = self._disagreement(t, u)
        loss_gap = np.abs(slope * room)
        steepness = np.copysign(np.sqrt(loss_gap / self._curvature_scale), room)
        return DualSlopes(steepness, steepness, float(self.cost @ loss_gap))

    @property
    def _curvature_scale(self) -> float:
        return self.loss.max_curvature if self.has_bounded_rates else 1.0

    def _rates(self, t: Array, u: Array) -> tuple[Array, Array]:
        """s − t, and the steeper of m's tangent at s and its secant from s to t."""
        slope, room = self._disagreement(t, u)
        secant = np.minimum(np.abs(room) / (np.abs(slope) + 1e-100), self.loss.max_curvature)
        rate = np.maximum(secant, self._curvature(t + slope))
        return slope, np.maximum(rate, 1e-12 * self._curvature_scale)

    def quadratic(self, t: Array, u: Array) -> Quadratic:
        slope, rate = self._rates(t, u)
        return Quadratic(slope, 1 / rate, 0.0)

    def is_free(self, u: Array) -> Array:
        return self._curvature(self._source(u)) > 0.2 * self._curvature_scale

    def central_shift(self, t: Array, u: Array) -> float:
        rate = np.maximum(self._rates(t, u)[1], self._curvature(t))
        return float(self.cost @ (-self._slope(t) - u) / (self.cost @ rate))

    def dual_change(self, t: Array, u: Array, new_t: Array, new_u: Array) -> float:
        s, new_s, middle = self._source(u), self._source(new_u), (t + new_t) / 2
        # Neither loss is huge, since a source lies near its y.
        after, before = (self.loss.value(self.y, each + self.offset) for each in (new_s, s))
        rise = after - before
        return float(self.cost @ (rise + new_u * (new_s - middle) - u * (s - middle)))
