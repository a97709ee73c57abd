"""What the engines ask of the loss terms.

Newton's method works from the fitted values t: each row has a multiplier u(t) and its
rate −du/dt. The working sets work from the multipliers: each row tells the dual's slope in its α.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Proximal:
    """The rows' multipliers and Hessian weights cost · rate, with two sums over the rows.

    `loss_gap` is their part of the gap; `movement` is Σ cost · (u − centre)² / step.
    """

    u: Array
    weights: Array
    loss_gap: float
    movement: float


@dataclass(frozen=True, eq=False)
class DualSlopes:
    """The dual's slope in each α: `up` to its right and `down` to its left, infinite at a bound.

    At the optimum up ≤ 0 ≤ down in every row. `loss_gap` is the rows' part of the gap.
    """

    up: Array
    down: Array
    loss_gap: float

    @cached_property
    def violation(self) -> Array:
        """How far each row is from optimal or, if negative, how far t can move before it is not."""
        return np.maximum(self.up, -self.down)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The dual near u: its slope at u + h is `slope` − `delta`·h − `epsilon`·sign(u + h)."""

    slope: Array
    delta: Array | float
    epsilon: float


@dataclass(frozen=True, eq=False)
class Terms(ABC):
    """`rows` stacks y, cost and the lower and upper limits of u."""

    rows: Array
    #: Step lengths that cost about as much to try together as one alone.
    batch: ClassVar[int]
    #: Whether `quadratic` is the dual itself, and not a local model of it.
    is_quadratic: ClassVar[bool]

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

    def take(self, index: Array) -> Self:
        return replace(self, rows=self.rows.take(index, axis=1))

    @abstractmethod
    def proximal(self, t: Array, centre: Array, step: float) -> Proximal:
        """At t, the proximal step of size `step` from the multipliers `centre`."""

    @abstractmethod
    def slope_change(self, t: Array, centre: Array, step: float, q: Array, lengths: Array) -> Array:
        """How much the sum's slope along q has grown at each of the increasing `lengths`."""

    @property
    def has_bounded_rates(self) -> bool:
        """False if a secant over a long step could be out of all proportion to the tangent."""
        return True

    @abstractmethod
    def steepest_rate(self, step: float) -> float:
        """The largest rate that a row can have."""

    @abstractmethod
    def dual_slopes(self, t: Array, u: Array) -> DualSlopes: ...

    @abstractmethod
    def quadratic(self, t: Array, u: Array) -> Quadratic: ...

    @abstractmethod
    def is_free(self, u: Array) -> Array:
        """The rows whose multiplier follows a small change in their fitted value."""

    @abstractmethod
    def central_shift(self, t: Array, u: Array) -> float:
        """The change of intercept with which t agrees best with u."""

    @abstractmethod
    def dual_change(self, t: Array, u: Array, new_t: Array, new_u: Array) -> float:
        """The gain in the dual from u to `new_u`, given the values that either one implies."""
