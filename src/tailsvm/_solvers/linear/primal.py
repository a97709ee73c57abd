"""Newton's method on the weights and the intercept, for any loss.

The Hessian is I + Z_Jᵀ W Z_J over the rows J that have curvature, with Z = [X, 1].
Conjugate gradients solve with it while they cost less than forming and factorising it.
"""

import math
from functools import partial

import numpy as np

from tailsvm._runtime.arrays import Array, slices
from tailsvm._solvers import newton
from tailsvm._solvers.iterate import Iterate
from tailsvm._solvers.linear.rows import LinearRows
from tailsvm._solvers.problem import Budget, Objective, Solution, Start
from tailsvm._solvers.system import FactorSystem
from tailsvm._solvers.terms import Terms, typical_multiplier

_MOST_CHECKS = 5  # Certificates. Each restart removes the rounding that the updates gathered.
_FORCING = 0.03  # The share of the gradient's norm that conjugate gradients may leave.
_MOST_PRODUCTS = 1000  # Of one Newton step, which is a descent direction wherever it stops.
_FLOPS_AN_ENTRY = 40  # That BLAS does while a product reads one entry of X.


class _WeightSpace:
    """f as its weights w, whose last entry is the intercept."""

    def __init__(
        self, rows: LinearRows, terms: Terms, has_intercept: bool, w: Array, u: Array
    ) -> None:
        self.rows, self.w, self._has_intercept = rows, w, has_intercept
        self.iterate = Iterate(terms, rows.dots(w) + w[-1], u)
        self._alpha, self._pull = np.zeros(len(u)), rows.zeros()
        self._is_direct = False

    def measure(self, step: float) -> newton.Measure:
        proximal = self.iterate.proximal(step)
        alpha, self._weights = self.iterate.terms.cost * proximal.u, proximal.weights
        self._pull += self.rows.combination(alpha - self._alpha)
        self._alpha, self._descent = alpha, self._pull - self.w
        self._descent[-1] = self._pull[-1] * self._has_intercept
        return newton.Measure(proximal.loss_gap, proximal.movement, self._descent @ self._descent)

    def direction(self) -> newton.Line:
        curved = np.flatnonzero(self._weights > 1e-12 * self._weights.max())
        weights, jitter = self._weights[curved], 0.0
        d = None if self._is_direct else self._by_gradients(curved, weights)
        if d is None:
            self._is_direct = True
            system = FactorSystem(self._gram(curved, weights), self.rows.resources)
            d, jitter = system.solve(self._descent), system.jitter
        self._d, self._q = d, self.rows.dots(d) + d[-1]
        change = partial(self.iterate.slope_change, self._q)
        batch = self.iterate.terms.batch
        return newton.Line(float(d @ self._descent), float(d[:-1] @ d[:-1]), change, batch, jitter)

    def move(self, length: float) -> None:
        self.w = self.w + length * self._d
        self.iterate.move(self._q, length)

    def recentre(self) -> None:
        self.iterate.centre = self.iterate.u

    def _direct_cost(self, n_curved: int) -> float:
        """The cost of factorising the Hessian, in products with it; infinite if it does not fit."""
        rows, d = self.rows, len(self.w)
        if 32 * d**2 > rows.resources.memory:
            return math.inf
        forming = 10 * rows.size if rows.is_sparse else d / _FLOPS_AN_ENTRY
        return forming + d**3 / 3 / _FLOPS_AN_ENTRY / (n_curved * rows.size + 5 * d)

    def _by_gradients(self, curved: Array, weights: Array) -> Array | None:
        """None if they have not converged by the time that they cost what a factorisation does.

        The intercept is eliminated, which centres the rows at their weighted mean.
        """
        rows, total, most = self.rows, weights.sum(), self._direct_cost(len(curved))
        mean = rows.zeros()
        if self._has_intercept and total > 0:
            mean = rows.combination(self._weights) / self._weights.sum()
        residual = self._descent - self._descent[-1] * mean
        d, residual[-1], mean[-1] = rows.zeros(), 0, 0
        search, size = residual.copy(), residual @ residual
        # The share falls with the root of the gradient, which keeps convergence superlinear.
        goal = size * min(_FORCING**2, math.sqrt(size / (self.w[:-1] @ self.w[:-1] + 1e-300)))
        for count in range(_MOST_PRODUCTS):
            if size <= goal:
                break
            if count > most:
                return None
            search[-1] = -(mean @ search)
            image = rows.curvature(curved, weights, search)
            image[-1] = search[-1] = 0
            image += search
            length = size / (search @ image)
            d += length * search
            residual -= length * image
            size, last = residual @ residual, size
            search *= size / last
            search += residual
        d[-1] = self._descent[-1] / (total if total > 1e-8 else 1) - mean @ d
        return d

    def _gram(self, curved: Array, weights: Array) -> Array:
        rows, roots = self.rows, np.sqrt(weights)

        def part(some: slice) -> Array:
            if rows.is_sparse:
                Z = rows.X[curved[some]].scipy * roots[some, None]
                return (Z.T @ Z).toarray()
            Z = rows.X[curved[some]]
            Z *= roots[some, None]
            return Z.T @ Z

        gram = np.zeros((len(self.w), len(self.w)))
        pieces = slices(len(curved), min(math.ceil(len(curved) / 2), 2**22 // rows.size))
        for wave in slices(len(pieces), 2):
            for each in rows.resources.map(part, pieces[wave]):
                gram[:-1, :-1] += each
        if self._has_intercept:
            gram[-1] = gram[:, -1] = rows.combination(self._weights)
        return gram


def solve(
    rows: LinearRows,
    terms: Terms,
    objective: Objective,
    target: float,
    budget: Budget,
    start: Start | None,
) -> Solution:
    """Minimise by Newton's method, and certify from fitted values that are computed afresh."""
    unit, has_intercept = 2 * objective.lam, objective.has_intercept
    w, u = rows.zeros(), np.zeros(len(rows))
    if start is not None:
        w, u = rows.weights_of(start.function), np.clip(start.multipliers, terms.lower, terms.upper)
        w[-1] *= has_intercept
    step = typical_multiplier(objective.loss, objective.spread) / objective.spread
    most = newton.largest_step(objective, float(terms.cost @ rows.norms) / len(rows))
    space, found = _WeightSpace(rows, terms, has_intercept, w, u), []
    for _ in range(_MOST_CHECKS):
        step = newton.minimise(space, step, most, 0.8 * target / unit, budget, unit)
        space = _WeightSpace(rows, terms, has_intercept, space.w, space.iterate.centre)
        iterate, shift, charge = space.iterate, 0.0, 0.0
        iterate.proximal(step)
        if has_intercept:
            shift, charge = newton.balance(iterate.try_shift, objective.spread)
        iterate.t, space.w[-1], u = iterate.t + shift, space.w[-1] + shift, iterate.u
        loss_gap = terms.dual_slopes(iterate.t, u).loss_gap if terms.is_quadratic else 0.0
        distance = (rows.combination(terms.cost * u) - space.w)[:-1]
        gap = max(loss_gap, 0) + charge + float(distance @ distance) / 2
        function = rows.function(space.w, space.w[-1])
        found.append(rows.solution(function, u, terms.cost * u, iterate.t, objective.lam, gap))
        if found[-1].gap <= max(target, 2 * found[-1].floor) or budget.is_spent:
            break
    return min(found, key=lambda solution: solution.gap)
