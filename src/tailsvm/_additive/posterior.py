"""The normal posterior from which every interval and every draw of a fit's error comes."""

from dataclasses import dataclass

import numpy as np

from tailsvm._additive.design import Design
from tailsvm._additive.kernel import Additive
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
        """The variance of some figures, from a row of derivatives for each (the delta method)."""
        others = self.variances.copy()
        others[self.chosen] = 0
        if not isinstance(gradients, Design):
            return gradients**2 @ others + self._quadratic(gradients[:, self.chosen])
        out = gradients.variances(others)
        for rows in slices(len(gradients), 2048):
            some = gradients.take(np.arange(rows.start, rows.stop))
            out[rows] += self._quadratic(some.features(self.chosen))
        return np.maximum(out, 0)

    def _quadratic(self, Z: Array) -> Array:
        return np.maximum(np.einsum("ij,ij->i", Z @ self.dense, Z), 0)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Errors of the parameters, a row for each draw."""
        errors = rng.standard_normal((count, len(self.variances)))
        variances, directions = np.linalg.eigh(self.dense)
        together = errors[:, self.chosen] @ (directions * np.sqrt(np.maximum(variances, 0))).T
        errors *= np.sqrt(self.variances)
        errors[:, self.chosen] = together
        return errors
