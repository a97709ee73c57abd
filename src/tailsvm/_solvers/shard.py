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
from tailsvm._solvers.problem import Objective
from tailsvm._solvers.system import gram
from tailsvm._solvers.terms import BoxTerms, Terms, terms_of

Result = TypeVar("Result")

_PIECE = 2**19  # Entries of Z that one thread multiplies at a time.


@dataclass(frozen=True, eq=False)
class Survey:
    """Σ p √e and Σ p over some rows, and candidate pivots with the keys that rank them."""

    roots: float
    weight: float
    keys: Array
    points: Array


@dataclass(frozen=True, eq=False)
class Sums:
    """Over the rows: the gap's brackets, the proximal movement, Zᵀα and ZᵀWZ."""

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
        self._points = self.X[rows]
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
        self._terms, self._t, self._t_before = terms, t, t
        self._centre = self._u = self.u[self._active]
        self._weights, self._gram = np.zeros(len(t)), np.zeros((self._factor.rank + 1,) * 2)
        self._Z = None
        if 8 * len(t) * len(self._gram) <= 0.6 * self.resources.memory:
            self._Z = self._features(self._active)

    def _features(self, rows: Array) -> Array:
        Z = np.empty((len(rows), self._factor.rank + 1))
        Z[:, -1] = self._constant
        self._factor.residuals(self._points[rows], self.resources, Z)
        return Z

    def _blocks(self, rows: Array) -> Iterator[tuple[Array, Array, slice]]:
        """Z and the positions in it of some active rows: the stored Z, or one made in pieces."""
        if self._Z is not None:
            yield self._Z, rows, slice(None)
            return
        for some in slices(len(rows), min(self.resources.memory / 40, 2**22) // len(self._gram)):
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
            self._t = self._t + length * self._q
        if recentres:
            self._recentre()
        self._step = step
        answer = self._terms.answer(self._t, self._centre, step)
        changed = np.flatnonzero(answer.u != self._u)
        change = (self._terms.cost * (answer.u - self._u))[changed]
        for Z, rows, some in self._blocks(changed):
            self._pull = self._pull + _transposed_product(Z, rows, change[some], self.resources)
        self._u = answer.u
        self._update_gram(answer.weights)
        return Sums(answer.brackets, answer.movement, self._pull, self._gram)

    def _update_gram(self, weights: Array) -> None:
        """Add and remove the rows whose weight changed, unless starting afresh is less work."""
        change = weights - self._weights
        if np.count_nonzero(change) >= np.count_nonzero(weights):
            self._gram, change = np.zeros_like(self._gram), weights
        self._weights = weights
        for sign in (1, -1):
            changed = np.flatnonzero(sign * change > 1e-9 / max(len(change), 1))
            for Z, rows, some in self._blocks(changed) if len(changed) else ():
                part = gram(Z, rows, sign * change[changed[some]], self.resources)
                self._gram = self._gram + part if sign > 0 else self._gram - part

    def _recentre(self) -> None:
        """Also freeze the rows that are far from a kink, compared with how far they just moved."""
        self._centre, moved = self._u, np.abs(self._t - self._t_before)
        self._t_before = self._t
        if not isinstance(self._terms, BoxTerms) or len(moved) < 4 * len(self._gram):
            return
        reach = 2 * moved + 2 * np.median(moved[:: len(moved) // 256 + 1])
        is_near = self._terms.gains(self._t, self._u).violation >= -reach
        keep = np.flatnonzero(is_near | (self._weights > 0) | self._stays[self._active])
        if len(keep) < 0.6 * len(moved):
            self.u[self._active] = self._u
            self._active, self._terms = self._active[keep], self._terms.take(keep)
            self._t = self._t_before = self._t[keep]
            self._centre = self._u = self._u[keep]
            self._weights = self._weights[keep]
            self._Z = None if self._Z is None else self._Z[keep]

    def aim(self, direction: Array | None, lengths: Array) -> Array:
        """The rise in the loss's slope along a new direction, or along the last one."""
        if direction is not None and self._Z is None:
            self._q = self._values(direction, self._active)
        elif direction is not None:
            self._q = _product(self._Z, direction, self.resources)
        return self._terms.rise(self._t, self._centre, self._step, self._q, lengths)

    def imbalance(self, shift: float) -> Array:
        """Σα, the sum of the Hessian weights and Σ|α|, were the intercept to move by `shift`."""
        answer = self._terms.answer(self._t + shift, self._centre, self._step)
        self.u[self._active] = answer.u
        alpha = self._all.cost * self.u
        return np.array([alpha.sum(), answer.weights.sum(), np.abs(alpha).sum()])

    def certify(self, v: Array, is_final: bool) -> Array:
        """Afresh, over all rows: Zᵀα, then the brackets, Σ|α|√e, Σ|α|√k and the free rows."""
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
        return np.append(self._full_pull(), [brackets, roots, size @ np.sqrt(diagonal), n_free])

    def _leftover(self) -> Array:
        """e in all rows, which the factor's last survey has usually measured."""
        if not np.array_equal(self._surveyed[0], self._factor.pivots):
            self._surveyed = self._factor.pivots, self._factor.residuals(self.X, self.resources)
        return self._surveyed[1]


def _product(Z: Any, v: Array, resources: Resources) -> Array:
    if Z.size <= 2 * _PIECE:
        return Z @ v
    size = max(_PIECE // len(v), len(Z) // 16 + 1)
    return np.concatenate(resources.map(lambda some: Z[some] @ v, slices(len(Z), size)))


def _transposed_product(Z: Array, rows: Array, alpha: Array, resources: Resources) -> Array:
    pieces = slices(len(rows), _PIECE // 4 // Z.shape[1])
    if len(rows) == len(Z):
        return sum(resources.map(lambda some: alpha[some] @ Z[some], pieces), np.zeros(1))
    return sum(resources.map(lambda some: alpha[some] @ Z[rows[some]], pieces), np.zeros(1))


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
