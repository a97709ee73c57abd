"""The normal posterior from which every interval and every draw of a fit's error comes."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._additive.design import Design
from tailsvm._additive.kernel import Additive, Term
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources


@dataclass(frozen=True, eq=False)
class Posterior:
    """The error of a vector of parameters: normal, with the mean 0.

    The `chosen` parameters have the covariance `dense`, and the others only their `variances`.
    With a `kernel`, the parameters are coordinates in its features, and last the intercept.
    """

    chosen: Array
    dense: Array
    variances: Array
    kernel: Additive | None = None

    @classmethod
    def of(cls, covariance: Array) -> "Posterior":
        """The posterior of a few parameters, with all their covariances."""
        return cls(np.arange(len(covariance)), covariance, covariance.diagonal().copy())

    def design(self, X: Array, resources: Resources | None = None) -> Design:
        """The features of encoded rows: `design(X).values(draw)` is the function's error there."""
        assert self.kernel is not None
        return Design.of(self.kernel, X, True, resources or Resources())

    def variance(self, gradients: Design | Array) -> Array:
        """The variance of some figures, from a row of derivatives for each (the delta method).

        A term says nothing of a value that training lacked, so there its prior variance counts.
        """
        if not isinstance(gradients, Design):
            return gradients**2 @ self._others + self._quadratic(gradients[:, self.chosen])
        kernel, out = gradients.kernel, gradients.variances(self._others)
        priors = np.multiply(kernel.weights, [grid.variance for grid in kernel.grids])

        def add(rows: slice) -> None:
            some = gradients.take(np.arange(rows.start, rows.stop))
            out[rows] += self._quadratic(some.features(self.chosen))
            out[rows] += (some.index == some.tables.n_cells) @ priors

        gradients.resources.map(add, slices(len(gradients), 2048))
        return np.maximum(out, 0)

    def times(self, vector: Array) -> Array:
        """The covariance matrix times a vector."""
        out = self._others * vector
        out[self.chosen] = self.dense @ vector[self.chosen]
        return out

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Errors of the parameters, a row for each draw."""
        return self.errors(rng.standard_normal((count, len(self.variances))))

    def errors(self, deviates: Array) -> Array:
        """The errors that rows of standard normal deviates stand for."""
        errors = deviates * np.sqrt(self.variances)
        errors[:, self.chosen] = deviates[:, self.chosen] @ self._root.T
        return errors

    def within(self, columns: Container[int], has_intercept: bool = False) -> "Posterior":
        """The marginal posterior of the terms that need no other columns."""
        return self.where(lambda term: all(at in columns for at, _ in term), has_intercept)

    def where(self, has: Callable[[Term], bool], has_intercept: bool = False) -> "Posterior":
        """The marginal posterior of some terms."""
        assert self.kernel is not None
        is_kept = np.ones(len(self.variances), bool)
        for term, own in zip(self.kernel.terms, self.kernel.coordinates, strict=True):
            is_kept[own] = has(term)
        variances, kept = self.variances[is_kept], is_kept[self.chosen]
        variances[-1] *= has_intercept
        kept &= has_intercept | (self.chosen < len(is_kept) - 1)
        chosen, dense = np.cumsum(is_kept)[self.chosen[kept]] - 1, self.dense[np.ix_(kept, kept)]
        return Posterior(chosen, dense, variances, self.kernel.where(has))

    @cached_property
    def _others(self) -> Array:
        others = self.variances.copy()
        others[self.chosen] = 0
        return others

    @cached_property
    def _root(self) -> Array:
        variances, directions = np.linalg.eigh(self.dense)
        return directions * np.sqrt(np.maximum(variances, 0))

    def _quadratic(self, Z: Array) -> Array:
        return np.maximum(np.einsum("ij,ij->i", Z @ self.dense, Z), 0)
