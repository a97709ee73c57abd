"""A caller's values and weights, checked once, and what they say about a threshold."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm.tails._distribution import Floats

WeightKind = Literal["repeats", "sampling"]

# Two parameters need more than two values.
FEWEST_EXCEEDANCES = 3


@dataclass(frozen=True)
class Sample:
    """Finite values with positive weights."""

    values: Floats
    weights: Floats
    weight_kind: WeightKind

    @property
    def counts(self) -> Floats:
        """How many observations each row stands for."""
        return self.weights if self.weight_kind == "repeats" else np.ones_like(self.weights)

    @property
    def effective_weights(self) -> Floats:
        """Repeats as they are, and sampling weights rescaled to sum to (Σw)² / Σw²."""
        if self.weight_kind == "repeats":
            return self.weights
        shares = self.weights / self.weights.sum()
        return shares / (shares**2).sum()

    def above(self, threshold: float) -> "Sample":
        """Return the rows that lie strictly above the threshold."""
        rows = self.values > threshold
        return Sample(self.values[rows], self.weights[rows], self.weight_kind)

    def threshold_for(self, n_extremes: float | Floats) -> Floats:
        """Return the largest value that at least `n_extremes` observations exceed."""
        distinct, which = np.unique(self.values, return_inverse=True)
        from_top = np.cumsum(np.bincount(which, self.counts)[::-1])
        below = np.searchsorted(from_top, n_extremes) + 1
        if np.any(below >= len(distinct)):
            available = self.above(distinct[0]).counts.sum()
            raise InputError(
                f"n_extremes is {n_extremes}, but only {available:g} values lie above the "
                "smallest one. Lower n_extremes, or give a threshold."
            )
        return distinct[::-1][below]

    def mean(self, terms: Floats) -> float:
        """Return the weighted mean of one term per row."""
        return float((self.weights / self.weights.sum() * terms).sum())

    def standard_error(self, terms: Floats) -> float:
        """Return the standard error of `mean`."""
        total = self.weights.sum()
        shares = self.weights / total
        factors = shares if self.weight_kind == "sampling" else np.sqrt(shares / total)
        # hypot does not overflow where a sum of squares would.
        return float(np.hypot.reduce(factors * (terms - self.mean(terms))))


def check_sample(
    values: ArrayLike, sample_weight: ArrayLike | None, weight_kind: WeightKind
) -> Sample:
    """Return the rows of positive weight, or raise an error that names what is wrong."""
    if weight_kind not in get_args(WeightKind):
        raise InputError(f"weight_kind must be 'repeats' or 'sampling'; got {weight_kind!r}.")
    column = finite_column(values, "values")
    if sample_weight is None:
        return Sample(column, np.ones_like(column), weight_kind)
    weights = finite_column(sample_weight, "sample_weight")
    if len(weights) != len(column):
        raise InputError(f"sample_weight has {len(weights)} entries for {len(column)} values.")
    if weights.min() < 0:
        raise InputError(
            f"sample_weight must not be negative; got {weights.min():g} at position "
            f"{weights.argmin()}."
        )
    if weights.max() == 0:
        raise InputError("sample_weight is zero everywhere; give some values a positive weight.")
    return Sample(column[weights > 0], weights[weights > 0], weight_kind)


def finite_column(numbers: ArrayLike, name: str) -> Floats:
    """Return a sequence, series or one-column table as a vector of finite doubles."""
    refuse_distributed("A Pareto tail", numbers)
    try:
        column = np.asarray(numbers, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from error
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1 or column.size == 0:
        raise InputError(f"{name} must be one column of numbers; got shape {column.shape}.")
    bad = np.flatnonzero(~np.isfinite(column))
    if bad.size:
        raise InputError(
            f"{name} must be finite; got {column[bad[0]]} at position {bad[0]} ({bad.size} in "
            "all). Remove or mend those rows."
        )
    return column


def check_confidence(confidence: float) -> None:
    """Refuse a confidence that is no probability, such as 95."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence}.")
