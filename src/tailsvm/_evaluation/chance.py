"""How far chance can move a weighted sum, in the rows at hand and in those of training."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from tailsvm._evaluation.forecasts import weights_of
from tailsvm._io.tables import TrainingTable
from tailsvm._runtime.arrays import Array

# The chance of a false flag in one family of tests, such as the deciles. A check has about six
# families, so a model that is right gets some flag in under 3% of checks.
ALPHA = 0.005


@dataclass(frozen=True, eq=False)
class Weights:
    """A sum Σ `values` · r has variance Σ `squares` · var(r)."""

    values: Array
    squares: Array

    @classmethod
    def of(cls, table: TrainingTable, kind: str) -> Self:
        """Repeats are independent rows. Sampling weights are not, and get mean 1."""
        weights = weights_of(table)
        if kind == "repeats":
            return cls(weights, weights)
        return cls(weights / weights.mean(), (weights / weights.mean()) ** 2)

    @property
    def count(self) -> float:
        """The number of independent rows that the weighted ones are worth."""
        return float(self.values.sum() ** 2 / self.squares.sum())

    def mean(self, values: Array) -> tuple[float, float]:
        """The mean of the values that are not NaN, and its variance."""
        known = ~np.isnan(values)
        total = self.values[known].sum()
        mean = self.values[known] @ values[known] / total
        return float(mean), float(self.squares[known] @ (values[known] - mean) ** 2 / total**2)


def normal_p(excess: float, variance: float) -> float:
    """The two-sided chance of a normal deviation at least this large."""
    return float(2 * ndtr(-abs(excess) / np.sqrt(variance))) if 0 < variance < np.inf else 1.0


def critical(n_tests: int) -> float:
    """The standard errors beyond which one of a family's tests is flagged."""
    return float(-ndtri(ALPHA / n_tests / 2))


def binomial_p(fewest: float, most: float, n: float, chance: float) -> float:
    """Two-sided, for a count that is only known to lie in a range. Counts may be fractions."""
    at_least = betainc(fewest, max(n - fewest, 0) + 1, chance) if fewest > 0 else 1.0
    at_most = betainc(n - most, most + 1, 1 - chance) if most < n else 1.0
    return float(min(2 * at_least, 2 * at_most, 1.0))
