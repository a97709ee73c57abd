"""The training rows of a distribution, and how many independent claims they are worth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import rankdata

from tailsvm._additive.evidence import CountedRows, Grids
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.groups import codes_of
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._selection.copies import risks_of

_MANY_VALUES = 30  # Fewer are a table of counts or of bands, whose frequencies may well be equal.
_SHARING = 3  # Rows that may have one amount by chance, where amounts are continuous.
_CLEAR = 2.0  # Standard errors by which a group's rows must be more alike than others.


@dataclass(frozen=True, eq=False)
class Claims:
    """Encoded rows, each of which stands for `counts` observations and has a `source`.

    That is its place among the merged rows. Rows with the same code in `groups` may be one claim.
    """

    X: Array
    levels: tuple[int, ...]
    sample: Response
    counts: Array
    groups: Array | None
    source: Array

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """From sorted rows whose repeats have been merged. Weights are rescaled to Kish's count."""
        X, levels, merged = data.X, data.encoder.levels, data.response
        weights, counts = merged.weights, np.ones(len(merged))
        if merged.weight_kind == "repeats":
            counts = _independent_repeats(X, merged)
        weights = weights * (weights.sum() / (weights**2 / counts).sum())
        groups = None if merged.groups is None else codes_of(merged.groups)
        if groups is None and levels:
            groups = codes_of(risks_of(replace(data, response=Response(merged.y, np.ones(len(X))))))
        if groups is not None and groups.max() + 1 == len(groups):
            groups = None
        sample = replace(merged, weights=weights, weight_kind="repeats", groups=None)
        return cls(X, levels, sample, counts, groups, np.arange(len(merged)))

    def __len__(self) -> int:
        return len(self.sample)

    def take(self, rows: Array) -> Self:
        groups = None if self.groups is None else codes_of(self.groups[rows])
        sample, counts = self.sample.take(rows), self.counts[rows]
        return type(self)(self.X[rows], self.levels, sample, counts, groups, self.source[rows])

    def with_column(self, numbers: Array) -> Self:
        return replace(self, X=np.column_stack([self.X, numbers]), levels=(*self.levels, 0))

    def grids(self, resources: Resources, offset: Array | float = 0.0) -> Grids:
        weights = self.sample.weights
        rows = CountedRows(self.X, self.levels, weights, self.counts, offset, groups=self.groups)
        return Grids(rows, resources)

    def effective(self, residuals: Array) -> Response:
        """Return the sample with its weights divided by the design effect of the groups.

        That is the variance of the sum of the residuals' ranks, over that of independent rows.
        """
        sample = self.sample
        if self.groups is None:
            return sample
        ranks = rankdata(residuals)
        terms = sample.weights * (ranks - sample.p @ ranks)
        products = np.bincount(self.groups, terms) ** 2 - np.bincount(self.groups, terms**2)
        if not products.sum() > _CLEAR * np.linalg.norm(products):
            return sample
        effect = 1 + products.sum() / (terms**2 / self.counts).sum()
        return replace(sample, weights=sample.weights / effect)


def _independent_repeats(X: Array, merged: Response) -> Array:
    """Return how many of each merged row's repeats are claims of their own, and not copies.

    A table is copied if most rows recur equally often and none less. A row is if the features tell
    most rows apart, and hardly any other has its amount.
    """
    weights = merged.weights
    if weights.max() <= 1:
        return weights
    if len(weights) >= _MANY_VALUES and np.median(weights) == weights.min() > 1:
        weights = weights / weights.min()
    known = np.fmin(X, np.inf)
    is_fine = 2 * np.count_nonzero((known[1:] != known[:-1]).any(axis=1)) >= len(X)
    _, which, sharing = np.unique(merged.y, return_inverse=True, return_counts=True)
    return np.where(is_fine & (sharing[which] <= _SHARING), np.minimum(weights, 1), weights)
