"""A shard's rows as the factor engine works on them.

Each result is a sum over the rows, of size r or r × r. A vector of coordinates has r + 1 entries;
the last is the intercept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.gathered import Gram, combination, dots
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.problem import Objective
from tailsvm._solvers.shard import Shard
from tailsvm._solvers.terms import BoxTerms, Terms

_SLACK = 0.25  # Of a row's weight. The rows' errors differ in sign, and mostly cancel.
_LEAST_LAZY = 2e7  # Rows × rank² below which a Hessian costs less than one more step.
_MOST_ADDED = 30.0  # Times the present weight: the Hessian then has lost a digit and a half.


@dataclass(frozen=True, eq=False)
class Sums:
    """Over the rows: the loss gap, the proximal movement, Zᵀα and ZᵀWZ's upper half."""

    loss_gap: float
    movement: float
    pull: Array
    gram: Array


def enter(shard: Shard, factor: Factor, objective: Objective, fraction: float, v: Array) -> None:
    """Begin work on a fraction of the rows, from the function v."""
    shard.state = None  # Frees the old before the new is made.
    shard.state = FactorRows(shard, factor, objective, fraction, v)


def call(shard: Shard, method: Callable[..., Any], *args: Any) -> Any:
    """A method of the shard's `FactorRows`."""
    return method(shard.state, *args)


def certify(shard: Shard, v: Array, needs_residuals: bool) -> Array:
    """`FactorRows.certify`, whose multipliers and fitted values become the shard's."""
    rows = shard.state
    sums = rows.certify(v, shard.survey(rows.factor).residuals if needs_residuals else None)
    shard.u, shard.fitted = rows.u, rows.fitted
    return sums


class FactorRows:
    """A fraction of a shard's rows. Those far from a kink are frozen, and the rest are active."""

    def __init__(
        self, shard: Shard, factor: Factor, objective: Objective, fraction: float, v: Array
    ) -> None:
        rows = spread_rows(len(shard.X), fraction) if fraction < 1 else slice(None)
        self.factor, self.resources = factor, shard.resources
        self._points, self._width = shard.X[rows], factor.rank + 1
        self._constant = float(objective.has_intercept)
        self._all = shard.terms(objective, rows, fraction)
        self._whole_Z, self._rows = shard.stored_features(factor), np.arange(len(shard.X))[rows]
        if self._whole_Z is None:
            self.fitted = self._values(v)
        else:
            self._whole_Z[:, -1] = self._constant
            self.fitted = dots(self._whole_Z, self._rows, v, self.resources)
        self.u = self._all.proximal(self.fitted, np.zeros(len(self.fitted)), 1e100).u
        self._stays = np.zeros(len(self.u), bool)

    def activate(self, share: float, centre: Array | float | None) -> Array:
        """Freeze all rows but the violators and the `share` nearest to a kink.

        The rows at work start from the multipliers `centre`, or else their own. Returns their
        number, and that times their median distance from a kink.
        """
        terms, count = self._all, math.ceil(share * len(self.u))
        self._active, distance = np.arange(len(self.u)), 0.0
        if isinstance(terms, BoxTerms) and count:
            violation = terms.dual_slopes(self.fitted, self.u).violation
            if share < 1:
                self._stays |= violation > 0  # A row once frozen wrongly is not frozen again.
                edge = np.partition(violation, -count)[-count]
                self._active = np.flatnonzero((violation >= edge) | self._stays)
            distance = float(np.median(np.abs(violation[self._active])))
        if centre is not None:
            self.u[self._active] = centre
        self._work_on(terms.take(self._active), self.fitted[self._active])
        if self._whole_Z is None:
            self._pull = self._full_pull()
        else:
            support = np.flatnonzero(self.u)
            alpha = (terms.cost * self.u)[support]
            self._pull = combination(self._whole_Z, self._rows[support], alpha, self.resources)
        return np.array([1.0, distance]) * len(self._active)

    def _work_on(self, terms: Terms, t: Array) -> None:
        self._now, self._t_before = Iterate(terms, t, self.u[self._active]), t
        self._weights, self._gram = np.zeros(len(t)), Gram(self._width)
        self._added = 0.0  # All the weight ever added or removed, which sets the rounding.
        self._Z, self._slots = None, np.arange(len(t))  # Each active row's place in Z.
        if self._whole_Z is not None:
            self._Z, self._slots = self._whole_Z, self._rows[self._active]
        elif 8 * len(t) * self._width <= 0.6 * self.resources.memory:
            self._Z = self._features(self._active)

    def _features(self, rows: Array) -> Array:
        Z = np.empty((len(rows), self._width))
        Z[:, -1] = self._constant
        self.factor.residuals(self._points[rows], self.resources, Z)
        return Z

    def _blocks(self, rows: Array) -> Iterator[tuple[Array, Array, slice]]:
        """Z and the positions in it of some active rows: the stored Z, or one made in pieces."""
        if self._Z is not None:
            yield self._Z, self._slots[rows], slice(None)
            return
        for some in slices(len(rows), min(self.resources.memory / 40, 2**22) // self._width):
            Z = self._features(self._active[rows[some]])
            yield Z, np.arange(len(Z)), some

    def _values(self, v: Array, rows: Array | slice = slice(None)) -> Array:
        return self.factor.values(self._points[rows], v[:-1], self.resources) + v[-1]

    def _full_pull(self) -> Array:
        alpha = self._all.cost * self.u
        pull = self.factor.pull(self._points, alpha, self.resources)
        return np.append(pull, self._constant * alpha.sum())

    def measure(self, length: float, recentres: bool, step: float) -> Sums:
        """Move along the last direction, or recentre; then sum over the rows."""
        if length:
            self._now.move(self._q, length)
        if recentres:
            self._recentre()
        before, proximal = self._now.u, self._now.proximal(step)
        changed = np.flatnonzero(proximal.u != before)
        change = (self._now.terms.cost * (proximal.u - before))[changed]
        for Z, rows, some in self._blocks(changed):
            self._pull = self._pull + combination(Z, rows, change[some], self.resources)
        self._update_gram(proximal.weights)
        return Sums(proximal.loss_gap, proximal.movement, self._pull, self._gram.upper)

    def _update_gram(self, weights: Array) -> None:
        """Update ZᵀWZ by a common factor and then row by row, or afresh if that is less work.

        A new proximal step multiplies most weights by one factor. A large table's smooth loss moves
        every weight a little, which Newton's direction hardly notices.
        """
        both = np.flatnonzero((weights > 0) & (self._weights > 0))
        some = both[:: len(both) // 64 + 1]
        scale = np.sort(weights[some] / self._weights[some])[len(some) // 2] if len(some) else 1.0
        is_lazy = not self._all.is_quadratic and len(weights) * self._width**2 > _LEAST_LAZY
        held, slack = scale * self._weights, (_SLACK if is_lazy else 1e-12) * weights
        changed = np.flatnonzero(np.abs(weights - held) > slack + 1e-9 / max(len(weights), 1))
        self._added = scale * self._added + np.abs(weights[changed] - held[changed]).sum()
        if len(changed) >= np.count_nonzero(weights) or self._added > _MOST_ADDED * weights.sum():
            changed = np.flatnonzero(weights > 1e-9 / max(len(weights), 1))
            self._gram.upper[:], held, self._added = 0, np.zeros(len(held)), weights.sum()
        elif scale != 1:
            self._gram.upper *= scale
        change = weights[changed] - held[changed]
        held[changed], self._weights = weights[changed], held
        for Z, rows, part in self._blocks(changed):
            self._gram.add(Z, rows, change[part], self.resources)

    def _recentre(self) -> None:
        """Also freeze the rows that are far from a kink, compared with how far they just moved."""
        now, moved = self._now, np.abs(self._now.t - self._t_before)
        now.centre, self._t_before = now.u, now.t
        if not isinstance(now.terms, BoxTerms) or len(moved) < 2 * self._width:
            return
        reach = 2 * moved + 2 * np.median(moved[:: len(moved) // 256 + 1])
        is_near = now.terms.dual_slopes(now.t, now.u).violation >= -reach
        keep = np.flatnonzero(is_near | (self._weights > 0) | self._stays[self._active])
        if len(keep) < 0.8 * len(moved):
            self.u[self._active] = now.u
            now.keep(keep)
            self._active, self._weights = self._active[keep], self._weights[keep]
            self._t_before, self._slots = now.t, self._slots[keep]

    def slope_change(self, direction: Array | None, lengths: Array) -> Array:
        """The change in the loss's slope along a new direction, or along the last one."""
        if direction is not None and self._Z is not None:
            self._q = dots(self._Z, self._slots, direction, self.resources)
        elif direction is not None:
            self._q = self._values(direction, self._active)
        return self._now.slope_change(self._q, lengths)

    def try_shift(self, shift: float, nudge: float) -> Array:
        """`Iterate.try_shift`, with the frozen rows counted in."""
        weight = self._now.try_shift(shift, nudge)[1]
        self.u[self._active] = self._now.u
        alpha = self._all.cost * self.u
        return np.array([alpha.sum(), weight, np.abs(alpha).sum()])

    def certify(self, v: Array, residuals: Array | None) -> Array:
        """Afresh, over all rows: Zᵀα, the loss gap, Σ|α|√e, Σ|α|√k, Σ|α||t| and the free rows."""
        self._Z = None
        self.fitted, terms = self._values(v), self._all
        if isinstance(terms, BoxTerms):
            loss_gap = terms.dual_slopes(self.fitted, self.u).loss_gap
            n_free = int(terms.is_free(self.u).sum())
        else:
            self.u = terms.proximal(self.fitted, self.u, math.inf).u
            loss_gap, n_free = 0.0, len(self.u)
        size = terms.cost * np.abs(self.u)
        diagonal = self.factor.kernel.diagonal(self._points)
        roots = 0.0
        if residuals is not None:
            roots = size @ np.sqrt(residuals + self.factor.rounding * diagonal)
        sums = [loss_gap, roots, size @ np.sqrt(diagonal), size @ np.abs(self.fitted), n_free]
        return np.append(self._full_pull(), sums)
