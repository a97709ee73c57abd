"""The rows' side of a Newton iterate: their fitted values, proximal centre and last proximal.

Newton's method sees no curvature in a row just outside its band, steps through it, and is cut
short by the line search: rows would enter a few at a time. So every row that a
somewhat longer step would have met lends its secant curvature to the next Hessians, fading by
halves. That saves about two steps in three.
"""

from dataclasses import replace

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.terms import Proximal, Terms

_FORESIGHT = 3.0  # Times the length that the line search accepted.
_NEGLIGIBLE = 0.01  # Of a free row's weight.


class Iterate:
    def __init__(self, terms: Terms, t: Array, centre: Array) -> None:
        self.terms, self.t, self.centre, self.u = terms, t, centre, centre
        self.step = 1.0
        self._anticipated = np.zeros(len(t))
        self._ahead: Array | None = None

    def keep(self, rows: Array) -> None:
        """Forget all other rows."""
        self.terms, self.t, self._anticipated = (
            self.terms.take(rows),
            self.t[rows],
            self._anticipated[rows],
        )
        self.centre, self.u = self.centre[rows], self.u[rows]

    def slope_change(self, q: Array, lengths: Array) -> Array:
        return self.terms.slope_change(self.t, self.centre, self.step, q, lengths)

    def move(self, q: Array, length: float) -> None:
        self.t = self.t + length * q
        is_full = length >= 0.9
        self._ahead = (
            None if is_full or not self.terms.has_bounded_rates else min(_FORESIGHT * length, 1) * q
        )
        self._anticipated *= 0.25 if is_full else 0.5

    def proximal(self, step: float) -> Proximal:
        """The rows' proximal step of this size, with the anticipated curvature in its weights."""
        terms, proximal = self.terms, self.terms.proximal(self.t, self.centre, step)
        self.step, self.u = step, proximal.u
        if self._ahead is not None:
            change = terms.proximal(self.t + self._ahead, self.centre, step).u - proximal.u
            secant = np.abs(change) / (np.abs(self._ahead) + 1e-300)
            self._anticipated, self._ahead = np.maximum(self._anticipated, secant), None
        self._anticipated *= self._anticipated > _NEGLIGIBLE * terms.steepest_rate(step)
        return replace(
            proximal, weights=np.maximum(proximal.weights, terms.cost * self._anticipated)
        )

    def try_shift(self, shift: float, nudge: float) -> Array:
        """Set u as if t were larger by `shift` + `nudge`; return Σα, the summed weights and Σ|α|.

        The nudge, too small to show in t, acts through the centre.
        """
        centre = self.centre - self.step * nudge if nudge else self.centre
        proximal = self.terms.proximal(self.t + shift, centre, self.step)
        self.u, alpha = proximal.u, self.terms.cost * proximal.u
        return np.array([alpha.sum(), proximal.weights.sum(), np.abs(alpha).sum()])
