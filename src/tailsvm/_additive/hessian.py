"""The Hessian I + ZᵀWZ, of which the intercept has no share in I.

The coordinates of which the rows tell most, a few hundred, are held together in a dense block, and
all others by their diagonal. That preconditions conjugate gradients. Its inverse also stands for
the posterior covariance, in the evidence and in intervals.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._additive.design import Design
from tailsvm._additive.posterior import Posterior
from tailsvm._runtime.arrays import Array, slices
from tailsvm._solvers.system import Cholesky

_INFORMED = 0.25  # Of the prior's precision. Below this a coordinate hardly affects the others.
_ROWS_PER_COORDINATE = 10  # In the dense block's sample, whose error is the root of one over this.
_LEAST_SAMPLE = 2000  # Rows that cost less than drawing fewer would save.
_MOST_STEPS = 200  # Of conjugate gradients. Any number gives a direction of descent.


class WeightedRows:
    """A design's rows of positive weight, and their share in the sums that a `Hessian` needs."""

    def __init__(self, design: Design, weights: Array) -> None:
        rows = np.flatnonzero(weights)
        is_sparse = len(rows) < 0.7 * len(weights)  # Then the copy repays itself in two products.
        self.design = design.take(rows) if is_sparse else design
        self.weights = weights[rows] if is_sparse else weights

    def diagonal(self) -> Array:
        return self.design.diagonal(self.weights)

    def product(self, v: Array) -> Array:
        return self.design.pull(self.weights * self.design.values(v))

    def gram(self, chosen: Array, rates: Array | None) -> Array:
        """ZᵀWZ on the chosen coordinates: from all rows, or from a sample drawn by leverage.

        A row's chance is its weight times Σ `rates` · z², so that a rare level is never missed.
        """
        design, weights = self.design, self.weights
        if rates is not None and len(design) > _LEAST_SAMPLE:
            chances = np.clip(weights * design.variances(rates), 0, 1)
            rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
            design, weights = design.take(rows), weights[rows] / chances[rows]

        def part(rows: slice) -> Array:
            Z = design.take(np.arange(rows.start, rows.stop)).features(chosen)
            Z *= np.sqrt(weights[rows, None])
            return Z.T @ Z

        total = np.zeros((len(chosen), len(chosen)))
        count = 2 * -(-len(design) * len(chosen) // 2**20)  # An even number suits two threads.
        pieces = slices(len(design), max(-(-len(design) // max(count, 1)), 512))
        for wave in slices(len(pieces), 8):
            total += sum(design.resources.map(part, pieces[wave]))
        return total


#: `total(method, *args)` is the sum of a method of `WeightedRows` over all blocks of rows.
Total = Callable[..., Any]


def locally(rows: WeightedRows) -> Total:
    return lambda method, *args: method(rows, *args)


class Hessian:
    """The dense block has up to `size` coordinates, and those that are `included` beside them.

    It is summed over about so many `rows` for each coordinate, or over all if that is infinite.
    """

    def __init__(
        self,
        total: Total,
        size: int,
        rows: float = _ROWS_PER_COORDINATE,
        included: Array | None = None,
    ) -> None:
        self._total = total
        information = self.information = np.maximum(total(WeightedRows.diagonal), 0)
        # An intercept that no row holds gets a unit penalty, and the line search finds its step.
        self._prior = np.append(np.ones(len(information) - 1), information[-1] < 1e-8)
        self._diagonal = information + self._prior

        chosen = np.flatnonzero(information[:-1] > _INFORMED * _ROWS_PER_COORDINATE / rows)
        if len(chosen) > size:
            chosen = chosen[np.argpartition(-information[chosen], size)[:size]]
        chosen = np.sort(chosen) if included is None else np.union1d(chosen, included)
        chosen = self.chosen = np.append(chosen, len(information) - 1)
        rates = np.zeros(len(information))
        rates[chosen] = max(rows, _LEAST_SAMPLE / len(chosen))
        dense = total(WeightedRows.gram, chosen, rates / self._diagonal if rows < np.inf else None)
        dense.flat[:: len(dense) + 1] += self._prior[chosen]
        dense[-1, -1] = dense[-1, -1] or 1.0
        self.dense, self._cholesky = dense, Cholesky(dense)

    def solve(self, rhs: Array, tolerance: float) -> Array:
        """H⁻¹ rhs, until the residual's preconditioned length has shrunk by `tolerance`."""
        return self.conjugate_gradients(rhs, tolerance, self.roughly)

    def conjugate_gradients(
        self, rhs: Array, tolerance: float, precondition: Callable[[Array], Array]
    ) -> Array:
        x, residual = np.zeros(len(rhs)), rhs
        direction = precondition(residual)
        first = size = float(direction @ residual)
        for _ in range(_MOST_STEPS):
            if not size > tolerance**2 * first:
                break
            image = self.times(direction)
            length = size / float(direction @ image)
            x, residual = x + length * direction, residual - length * image
            rough, last = precondition(residual), size
            size = float(rough @ residual)
            direction = rough + size / last * direction
        return x

    def times(self, v: Array) -> Array:
        return self._total(WeightedRows.product, v) + self._prior * v

    def roughly(self, rhs: Array) -> Array:
        """The preconditioner's solution."""
        x = rhs / self._diagonal
        x[self.chosen] = self._cholesky.solve(rhs[self.chosen])
        return x

    @cached_property
    def covariance(self) -> Posterior:
        dense, variances = self._cholesky.inverse(), 1 / self._diagonal
        variances[self.chosen] = dense.diagonal()
        return Posterior(self.chosen, dense, variances)
