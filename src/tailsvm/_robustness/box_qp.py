"""A small quadratic programme with bounds, by the primal active-set method:

    minimise ½ sᵀ M s + gradientᵀ s,    lower ≤ s ≤ upper,    Σs = total (if there is an intercept).

Each step is the Newton system on the free variables. The constraint's multiplier is the intercept.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import EPS, Array
from tailsvm._solvers.system import DenseSystem

# The search gives up after this many operations, a second or two, and at least so many steps.
_MOST_WORK, _LEAST_STEPS = 5e10, 15
_ROUNDING = 1e-9  # Relative, and generous: s comes from systems that are nearly singular.


class ShiftedSystem:
    """The dense Newton system, which may be regular although K_JJ alone is singular.

    A constant added to the kernel mends that, and with Σs fixed it changes no solution.
    """

    def __init__(self, block: Array, ridge: Array, has_intercept: bool) -> None:
        diagonal = block.diagonal().copy()
        self._constant = has_intercept * (float(np.median(diagonal)) or 1.0)
        block += self._constant
        floor = 16 * EPS * (diagonal + self._constant) + 1e-150
        self._system = DenseSystem(block, np.maximum(ridge, floor), has_intercept)

    def solve(self, rhs: Array, total: Array | float) -> tuple[Array, Array]:
        return self._system.solve(rhs + self._constant * total, total)


@dataclass(frozen=True, eq=False)
class Minimum:
    """`slack` is the length of the interval of valid intercepts; infinite if Σs cannot be met."""

    s: Array
    intercept: float
    slack: float
    is_found: bool


@dataclass(frozen=True, eq=False)
class BoxQP:
    """The bounds include 0. A slope within `tolerance` of 0 counts as none."""

    matrix: Array
    gradient: Array
    lower: Array
    upper: Array
    total: float | None
    tolerance: float

    def solve(self, is_free: Array) -> Minimum:
        """Start from s = 0, with these variables free."""
        s, b, is_free, work = np.zeros(len(is_free)), 0.0, is_free.copy(), 0.0
        for steps in range(100 + 10 * len(s)):
            count = float(is_free.sum())
            # A factorisation, and the slower passes over its block and the whole matrix.
            work += count**3 / 3 + 300 * count**2 + 30 * len(s) ** 2
            if work > _MOST_WORK and steps > _LEAST_STEPS:
                break
            if is_free.any():
                b, blocked = self._step(s, np.flatnonzero(is_free))
                if blocked is not None:
                    is_free[blocked] = False
                    continue
            slope = self.gradient + self.matrix @ s
            residual = self._residual(s)
            if residual and not is_free.any():
                can_give = s < self.upper if residual > 0 else s > self.lower
                if not can_give.any():
                    return Minimum(s, 0.0, math.inf, True)
                is_free[
                    np.argmin(np.where(can_give, math.copysign(1, residual) * slope, np.inf))
                ] = 1
                continue
            low, high = self._intercepts(s, slope)
            if self.total is not None and not is_free.any():
                b = min(max(0.0, low), high)
            gain = np.maximum(-(slope + b) * (s < self.upper), (slope + b) * (s > self.lower))
            if gain[~is_free].max(initial=0) <= self.tolerance and not residual:
                return Minimum(s, b, 0.0 if self.total is None else high - low, True)
            is_free[np.argmax(np.where(is_free, -1, gain))] = True
        return Minimum(s, b, 0.0, False)

    def _residual(self, s: Array) -> float:
        """What Σs lacks of its total, or 0 if that is only rounding."""
        if self.total is None:
            return 0.0
        residual, widths = self.total - float(s.sum()), self.upper - self.lower
        scale = np.abs(s).sum() + abs(self.total) + widths[np.isfinite(widths)].max(initial=0)
        return residual if abs(residual) > _ROUNDING * scale else 0.0

    def _intercepts(self, s: Array, slope: Array) -> tuple[float, float]:
        """The ends of the interval of intercepts at which no variable gains by moving."""
        near = _ROUNDING * np.abs(s).max()
        low = (-slope[s < self.upper - near]).max(initial=-math.inf)
        return float(low), float((-slope[s > self.lower + near]).min(initial=math.inf))

    def _step(self, s: Array, free: Array) -> tuple[float, int | None]:
        """Move s towards the minimum over `free`. Return b, and any variable that blocks."""
        slope, has_intercept = self.gradient[free] + self.matrix[free] @ s, self.total is not None
        b = -float(np.median(slope)) * has_intercept
        # Among tied rows the matrix is singular, and a step would only chase rounding.
        if np.abs(slope + b).max() <= self.tolerance and not self._residual(s):
            return b, None
        # This ridge damps such a step, and costs the slopes less than the tolerance.
        ridge = 0.1 * self.tolerance / (self.upper - self.lower)[free]
        system = ShiftedSystem(self.matrix[np.ix_(free, free)], ridge, has_intercept)
        step, shift = system.solve(-slope, 0.0 if self.total is None else self.total - s.sum())
        ends = np.where(step > 0, self.upper[free], self.lower[free])
        room = np.divide(ends - s[free], step, out=np.full(len(free), np.inf), where=step != 0)
        first = int(np.argmin(room))
        s[free] += min(room[first], 1) * step
        if room[first] >= 1:
            return float(shift), None
        s[free[first]] = ends[first]
        return float(shift), int(free[first])
