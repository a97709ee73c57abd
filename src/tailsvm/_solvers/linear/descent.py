"""Dual coordinate descent with shrinking (Hsieh and others, 2008), for a box loss.

Each step maximises the dual in one row's multiplier, and keeps v = Σ α_i x_i in step. An intercept
asks for Σα = 0, which the method of multipliers brings about: the intercept is b + ρ Σα, and b
takes that value after each epoch. Under that constraint the rows may be centred at any m, which
removes the direction that slows the descent most. Σα and ⟨m, v⟩ do so without touching the rows.

The certificate rests on multipliers that are made feasible, and on v and t computed afresh.
"""

import math

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.sparse import Flat
from tailsvm._solvers.linear.rows import LinearRows, add, dot, fetch_ahead
from tailsvm._solvers.problem import Budget, Objective, Solution
from tailsvm._solvers.terms import BoxTerms, feasible
from tailsvm._solvers.terms.box import proximal_step, row_gap

# The columns of a row's record, which fills one cache line. LEVER is ⟨m, x⟩, and STEP is the
# inverse of the dual's curvature in u.
_Y, _COST, _LOWER, _UPPER, _U, _STEP, _LEVER = range(7)
_RECORD = 8
_PENALTY = 0.05  # ρ, as a share of the mean ‖x − m‖²: a step is shortened by as much.
_CENTRED_ON = 256  # Rows whose mean is m. Its error adds 1 / 256 to a row's ‖x − m‖².
_PASSES_BETWEEN_REVIEWS = 10  # A review costs under two, and an easy problem needs about ten.
_EPOCH_ENTRIES = 20_000  # That take as long as the calls of an epoch.


@compiled
def _epoch(
    X: Flat, records: Array, rows: Array, v: Array, sums: Array, settings: tuple[float, ...]
) -> tuple[int, float, float]:
    """One step in each of the `rows`. Those less than `margin` from a kink move to the front.

    `sums` holds b, Σα and ⟨m, v⟩, and `stiffness` is ‖m‖² + ρ. Returns how many rows stay, their
    loss gap as they were met, and the largest violation.
    """
    epsilon, delta, stiffness, margin = settings
    b, total, lever = sums[0], sums[1], sums[2]
    kept, loss_gap, worst = 0, 0.0, 0.0
    for at in range(len(rows)):
        simd.prefetch(records, _RECORD * rows[min(at + 3, len(rows) - 1)])
        fetch_ahead(X, rows, at, v)
        i = rows[at]
        row = records[i]
        u, lower, upper, step = row[_U], row[_LOWER], row[_UPPER], row[_STEP]
        r = row[_Y] - (dot(X, i, v) + b - lever + total * (stiffness - row[_LEVER]))
        slope = r - delta * u
        up = slope - (epsilon if u >= 0 else -epsilon) if u < upper else -math.inf
        down = slope - (epsilon if u > 0 else -epsilon) if u > lower else math.inf
        violation = max(up, -down)
        rows[kept] = i
        kept += violation > -margin
        if violation > 0:
            loss_gap += row[_COST] * row_gap(r, u, lower, upper, epsilon, delta)
            worst = max(worst, violation)
            row[_U] = min(
                max(proximal_step(r, u, step, epsilon, 1 / (1 + step * delta)), lower), upper
            )
            change = row[_COST] * (row[_U] - u)
            add(X, i, change, v)
            total, lever = total + change, lever + change * row[_LEVER]
    sums[1], sums[2] = total, lever
    return kept, loss_gap, worst


class CoordinateDescent:
    """Improves the multipliers u. `work` counts the passes over all rows that it has cost."""

    def __init__(
        self, rows: LinearRows, terms: BoxTerms, objective: Objective, budget: Budget, u: Array
    ) -> None:
        self.rows, self.terms, self.objective, self.budget = rows, terms, objective, budget
        self.work, self._random = 0.0, np.random.default_rng(0)
        levers, square, self._penalty = np.zeros(len(rows)), 0.0, 0.0
        if objective.has_intercept:
            shares, some = np.zeros(len(rows)), spread_rows(len(rows), _CENTRED_ON / len(rows))
            shares[some] = 1 / len(some)
            centre = rows.combination(shares)
            levers, square = rows.dots(centre), float(centre[:-1] @ centre[:-1])
        norms = np.maximum(rows.norms - 2 * levers + square, 1e-12 * square + 1e-100)
        if objective.has_intercept:
            self._penalty = _PENALTY * float(np.median(norms) + 1 / terms.cost.sum())
        self._records = simd.aligned(len(rows) * _RECORD, float).reshape(-1, _RECORD)
        steps = 1 / (terms.cost * (norms + self._penalty))
        self._records[:, : _LEVER + 1] = np.vstack([terms.rows, u, steps, levers]).T
        self._stiffness = square + self._penalty

    def solve(self, target: float, patience: float) -> Solution:
        """Descend until the gap meets `target`, or would need over `patience` more passes."""
        unit, history = 2 * self.objective.lam, []
        best, violation = self._review()
        margin, aim = math.inf, 0.8 * target / unit
        while best.gap > max(target, 2 * best.floor) and not self.budget.is_spent:
            history.append((self.work, best.gap))
            if _passes_left(history, target) > patience:
                break
            margin = self._descend(np.flatnonzero(violation > -margin), aim)
            found, violation = self._review()
            best, margin = min(best, found, key=lambda each: each.gap), max(margin, violation.max())
        return best

    def _descend(self, active: Array, aim: float) -> float:
        """Epochs over ever fewer rows, until their loss gap meets `aim` or a review is due."""
        rows, terms, margin = self.rows, self.terms, math.inf
        due = self.work + max(_PASSES_BETWEEN_REVIEWS, self.work / 2)
        while self.work < due and not self.budget.is_spent:
            self._random.shuffle(active)
            self.work += (len(active) + _EPOCH_ENTRIES / rows.size) / len(rows)
            settings = terms.epsilon, terms.delta, self._stiffness, margin
            kept, loss_gap, margin = _epoch(
                rows.flat, self._records, active, self._v, self._sums, settings
            )
            active = active[:kept]
            self._sums[0] += self._penalty * self._sums[1]
            self.budget.spend(2 * self.objective.lam * loss_gap)
            if loss_gap <= aim:
                break
        return margin

    def _review(self) -> tuple[Solution, Array]:
        """Start afresh from feasible multipliers; return their certificate, and each violation."""
        rows, terms, objective = self.rows, self.terms, self.objective
        u = feasible(self._records[:, _U], terms, objective.has_intercept)
        self._records[:, _U], alpha = u, terms.cost * u
        self._v = rows.combination(alpha)
        t = rows.dots(self._v) if u.any() else np.zeros(len(u))
        b = terms.central_shift(t, u) if objective.has_intercept else 0.0
        lever = float(alpha @ self._records[:, _LEVER])
        self._sums = np.array([b + lever, alpha.sum(), lever])
        self.work += 1
        slopes = terms.dual_slopes(t + b, u)
        function = rows.function(self._v, b)
        found = rows.solution(function, u, alpha, t + b, objective.lam, slopes.loss_gap)
        return found, slopes.violation


def _passes_left(history: list[tuple[float, float]], target: float) -> float:
    """The passes still needed at the recent rate, given the work and the gap at each review."""
    if len(history) < 3:
        return 0.0
    (before, old), (now, new) = history[1:][-3:][0], history[-1]
    return (now - before) * math.log(new / target) / max(math.log(old / new), 1e-9)
