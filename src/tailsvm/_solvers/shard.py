"""A block of rows, and all that the factor engine asks of it.

Each answer is a sum over the block's rows, of size r or r × r, or a few candidate pivots. So the
blocks may live anywhere: a `Shards` only has to call a method on each and gather the answers.
A vector of coordinates has r + 1 entries; the last is the intercept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.gathered import Gram, combination, dots
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.problem import Objective
from tailsvm._solvers.terms import BoxTerms, Terms, terms_of

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Survey:
    """Σ p √e and Σ p over some rows, and candidate pivots with the keys that rank them."""

    roots: float
    weight: float
    keys: Array
    points: Array


@dataclass(frozen=True, eq=False)
class Sums:
    """Over the rows: the gap's brackets, the proximal movement, Zᵀα and ZᵀWZ's upper half."""

    brackets: float
    movement: float
    pull: Array
    gram: Array


class Shard:
    """Rows X with responses y and weights p, which sum to 1 over all shards."""

    def __init__(self, X: Array, y: Array, p: Array, resources: Resources) -> None:
        self.X, self.y, self.p, self.resources = X, y, p, resources
        self.u = self.fitted = np.empty(0)
        self._surveyed = np.empty(0), np.empty(0)

    def sample(self, fraction: float) -> Array:
        return self.X[spread_rows(len(self.X), fraction)]

    def survey(self, factor: Factor, fraction: float, count: int, seed: int) -> Survey:
        """Measure e on a fraction of the rows, and draw `count` of them in proportion to it."""
        rows = spread_rows(len(self.X), fraction) if fraction < 1 else slice(None)
        X, p = self.X[rows], self.p[rows]
        e = factor.residuals(X, self.resources)
        if fraction >= 1:
            self._surveyed = factor.pivots, e
        keys = e / np.random.default_rng(seed).standard_exponential(len(e))
        best = np.argpartition(-keys, count)[:count] if count < len(e) else slice(None)
        return Survey(float(p @ np.sqrt(e)), float(p.sum()), keys[best], X[best])

    def enter(self, factor: Factor, objective: Objective, fraction: float, v: Array) -> None:
        """Begin work on a fraction of the rows, from the function v."""
        rows = spread_rows(len(self.X), fraction) if fraction < 1 else slice(None)
        self._factor, self._constant = factor, float(objective.has_intercept)
        self._points, self._width = self.X[rows], factor.rank + 1
        cost = self.p[rows] / (2 * objective.lam * fraction)
        self._all = terms_of(objective.loss, self.y[rows], cost)
        self.fitted = self._values(v)
        self.u = self._all.answer(self.fitted, np.zeros(len(cost)), 1e100).u
        self._stays = np.zeros(len(cost), bool)

    def activate(self, share: float, centre: Array | float | None) -> Array:
        """Freeze all rows but the violators and the `share` nearest to a kink.

        The rows at work start from the multipliers `centre`, or else their own. Returns their
        number, and that times their median distance from a kink.
        """
        terms, count = self._all, math.ceil(share * len(self.u))
        self._active, distance = np.arange(len(self.u)), 0.0
        if isinstance(terms, BoxTerms) and count:
            violation = terms.gains(self.fitted, self.u).violation
            if share < 1:
                self._stays |= violation > 0  # A row once frozen wrongly is not frozen again.
                edge = np.partition(violation, -count)[-count]
                self._active = np.flatnonzero((violation >= edge) | self._stays)
            distance = float(np.median(np.abs(violation[self._active])))
        if centre is not None:
            self.u[self._active] = centre
        self._work_on(terms.take(self._active), self.fitted[self._active])
        self._pull = self._full_pull()
        return np.array([1.0, distance]) * len(self._active)

    def _work_on(self, terms: Terms, t: Array) -> None:
        self._now, self._t_before = Iterate(terms, t, self.u[self._active]), t
        self._weights, self._gram = np.zeros(len(t)), Gram(self._width)
        self._Z, self._slots = None, np.arange(len(t))  # Each active row's place in Z.
        if 8 * len(t) * self._width <= 0.6 * self.resources.memory:
            self._Z = self._features(self._active)

    def _features(self, rows: Array) -> Array:
        Z = np.empty((len(rows), self._width))
        Z[:, -1] = self._constant
        self._factor.residuals(self._points[rows], self.resources, Z)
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
        return self._factor.values(self._points[rows], v[:-1], self.resources) + v[-1]

    def _full_pull(self) -> Array:
        alpha = self._all.cost * self.u
        pull = self._factor.pull(self._points, alpha, self.resources)
        return np.append(pull, self._constant * alpha.sum())

    def measure(self, length: float, recentres: bool, step: float) -> Sums:
        """Move along the last direction, or recentre; then sum the rows' answers."""
        if length:
            self._now.move(self._q, length)
        if recentres:
            self._recentre()
        before, answer = self._now.u, self._now.answer(step)
        changed = np.flatnonzero(answer.u != before)
        change = (self._now.terms.cost * (answer.u - before))[changed]
        for Z, rows, some in self._blocks(changed):
            self._pull = self._pull + combination(Z, rows, change[some], self.resources)
        self._update_gram(answer.weights)
        return Sums(answer.brackets, answer.movement, self._pull, self._gram.upper)

    def _update_gram(self, weights: Array) -> None:
        """Add and remove the rows whose weight changed, unless starting afresh is less work."""
        change = weights - self._weights
        if np.count_nonzero(change) >= np.count_nonzero(weights):
            self._gram.upper[:], change = 0, weights
        self._weights = weights
        changed = np.flatnonzero(np.abs(change) > 1e-9 / max(len(change), 1))
        for Z, rows, some in self._blocks(changed):
            self._gram.add(Z, rows, change[changed[some]], self.resources)

    def _recentre(self) -> None:
        """Also freeze the rows that are far from a kink, compared with how far they just moved."""
        now, moved = self._now, np.abs(self._now.t - self._t_before)
        now.centre, self._t_before = now.u, now.t
        if not isinstance(now.terms, BoxTerms) or len(moved) < 2 * self._width:
            return
        reach = 2 * moved + 2 * np.median(moved[:: len(moved) // 256 + 1])
        is_near = now.terms.gains(now.t, now.u).violation >= -reach
        keep = np.flatnonzero(is_near | (self._weights > 0) | self._stays[self._active])
        if len(keep) < 0.8 * len(moved):
            self.u[self._active] = now.u
            now.keep(keep)
            self._active, self._weights = self._active[keep], self._weights[keep]
            self._t_before, self._slots = now.t, self._slots[keep]

    def aim(self, direction: Array | None, lengths: Array) -> Array:
        """The rise in the loss's slope along a new direction, or along the last one."""
        if direction is not None and self._Z is not None:
            self._q = dots(self._Z, self._slots, direction, self.resources)
        elif direction is not None:
            self._q = self._values(direction, self._active)
        return self._now.rise(self._q, lengths)

    def try_shift(self, shift: float, nudge: float) -> Array:
        """`Iterate.try_shift`, with the frozen rows counted in."""
        weight = self._now.try_shift(shift, nudge)[1]
        self.u[self._active] = self._now.u
        alpha = self._all.cost * self.u
        return np.array([alpha.sum(), weight, np.abs(alpha).sum()])

    def certify(self, v: Array, is_final: bool) -> Array:
        """Afresh, over all rows: Zᵀα, the brackets, Σ|α|√e, Σ|α|√k, Σ|α||t| and the free rows."""
        self._Z = None
        self.fitted, terms = self._values(v), self._all
        if isinstance(terms, BoxTerms):
            brackets = terms.gains(self.fitted, self.u).brackets
            n_free = int(terms.is_free(self.u).sum())
        else:
            self.u = terms.answer(self.fitted, self.u, math.inf).u
            brackets, n_free = 0.0, len(self.u)
        size = terms.cost * np.abs(self.u)
        diagonal = self._factor.kernel.diagonal(self._points)
        roots = (
            size @ np.sqrt(self._leftover() + self._factor.rounding * diagonal) if is_final else 0
        )
        sums = [brackets, roots, size @ np.sqrt(diagonal), size @ np.abs(self.fitted), n_free]
        return np.append(self._full_pull(), sums)

    def _leftover(self) -> Array:
        """e in all rows, which the factor's last survey has usually measured."""
        if not np.array_equal(self._surveyed[0], self._factor.pivots):
            self._surveyed = self._factor.pivots, self._factor.residuals(self.X, self.resources)
        return self._surveyed[1]


class Shards(Protocol):
    """All the rows of a problem, wherever they are. `mean_root` is Σ p √k(x, x)."""

    n_rows: int
    mean_root: float

    def run(self, method: Callable[..., Result], *args: Any) -> list[Result]:
        """`method(shard, *args)` of every shard, always in the same order."""


@dataclass(eq=False)
class LocalShards:
    """All rows as one shard, in this process."""

    shard: Shard
    n_rows: int
    mean_root: float

    def run(self, method: Callable[..., Result], *args: Any) -> list[Result]:
        return [method(self.shard, *args)]
