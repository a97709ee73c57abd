"""How far chance can move a weighted sum, where the rows of one risk move together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import betainc, ndtr, ndtri

from tailsvm._evaluation.forecasts import weights_of
from tailsvm._evaluation.groupings import numbers
from tailsvm._io.tables import TrainingTable
from tailsvm._preparation.groups import codes_of, identifiers, risk_key
from tailsvm._runtime.arrays import Array

# The chance of a false flag in one family of tests, such as the deciles. A check has about six
# families, so a model that is right gets some flag in under 3% of checks.
ALPHA = 0.005
_MOST_COUNTS = 50  # A target with more distinct values holds amounts, which seldom tie by chance.

Tally = dict[Any, Any]  # Sums, or tallies of sums. Those of a table's parts add up to the table's.


def added(first: Tally, second: Tally) -> Tally:
    return {
        key: added(value, second[key]) if isinstance(value, dict) else value + second[key]
        for key, value in first.items()
    }


def risks(table: TrainingTable, repeats: Array | None = None) -> Array | None:
    """Each row's risk, numbered from 0: by its ID, or because it plainly recurs or is a copy.

    None means that no risk recurs, not even by the rows' `repeats`.
    """
    if table.id is not None:
        return codes_of(_encoded(table.id))
    repeats = np.ones(len(table.y)) if repeats is None else repeats
    choices = [list(table.X), [*table.X, table.y] * (table.y.n_unique() > _MOST_COUNTS)]
    for columns in filter(None, choices):
        X = np.column_stack(list(map(_encoded, columns)))
        levels = [each.n_unique() * (each.dtype == pl.String) for each in columns]
        if key := risk_key(X, levels, repeats):
            return codes_of(identifiers(X, key))
    return None


def _encoded(column: pl.Series) -> Array:
    return numbers(column.alias("").rank("dense") if column.dtype == pl.String else column)


@dataclass(frozen=True, eq=False)
class Weights:
    """A sum Σ `values` · r over independent rows has the variance Σ `squares` · var(r).

    The rows of one of the `risks` are not independent, and neither are a row's repeats then.
    """

    values: Array
    squares: Array
    risks: Array | None

    @classmethod
    def of(cls, table: TrainingTable, kind: str, unit: float | None = None) -> Self:
        """Repeats count as rows. Sampling weights do not, and their mean is the `unit`."""
        weights = weights_of(table)
        if kind == "repeats":
            return cls(weights, weights, risks(table, weights))
        weights = weights / (unit or weights.mean())
        return cls(weights, weights**2, risks(table))

    @property
    def as_copies(self) -> Self:
        """These weights, if a row's repeats are copies of it in any case."""
        return replace(self, risks=np.arange(len(self.values))) if self.risks is None else self

    @property
    def count(self) -> float:
        """The number of independent rows that the weighted ones are worth (Kish)."""
        return float(self.values.sum() ** 2 / self.squares.sum())

    def sums(self, codes: Array, size: int, **columns: Any) -> Tally:
        """Each group's "rows", and its weighted sum of each column."""
        sums = {name: np.bincount(codes, self.values * v, size) for name, v in columns.items()}
        return sums | {"rows": np.bincount(codes, minlength=size)}

    def scatter(self, codes: Array, size: int, residuals: Array) -> Array:
        """The cluster-robust variance of each group's sum of residuals."""
        if self.risks is None:
            return np.bincount(codes, self.squares * residuals**2, size)
        cells, which = np.unique(self.risks * size + codes, return_inverse=True)
        return np.bincount(cells % size, np.bincount(which, self.values * residuals) ** 2, size)

    def moments(self, values: Array) -> Array:
        """Sums from which `mean_of` gives the mean of the values that are not NaN."""
        known = ~np.isnan(values)
        values = np.where(known, values, 0)
        if self.risks is None:
            ones, terms = np.sqrt(self.squares) * [known, values]
        else:
            ones, terms = (np.bincount(self.risks, self.values * each) for each in (known, values))
        products = ones @ ones, ones @ terms, terms @ terms
        return np.array([self.values @ known, self.values @ values, *products])

    def mean(self, values: Array) -> tuple[float, float]:
        return mean_of(self.moments(values))


def mean_of(moments: Array) -> tuple[float, float]:
    """A mean, and its cluster-robust variance."""
    weight, total, ones, cross, squares = moments
    mean = total / weight
    return float(mean), float(max(squares - 2 * mean * cross + mean**2 * ones, 0) / weight**2)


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


@np.errstate(divide="ignore", invalid="ignore")
def common_level(low: Array, high: Array, sizes: Array, variances: Array) -> tuple[float, Array]:
    """The excess for a unit of size that the groups share, and each one's variance about it.

    A group's excess lies between `low` and `high`. Groups that stand out are set aside one by one,
    so that they do not make the others look wrong. Of two that disagree, the one nearer 0 stays.
    """
    kept, alone = np.ones(len(sizes), bool), np.abs(np.clip(0, low, high)) / np.sqrt(variances)
    while True:
        level = np.clip(0, low[kept].sum(), high[kept].sum()) / sizes[kept].sum()
        shares = sizes / sizes[kept].sum()
        about = variances * (1 - 2 * shares * kept) + shares**2 * variances[kept].sum()
        scores = np.clip(0, low - level * sizes, high - level * sizes) / np.sqrt(about)
        scores = np.nan_to_num(np.abs(scores), posinf=0) * kept
        worst = np.lexsort((alone, scores.round(6)))[-1]
        if kept.sum() < 2 or scores[worst] <= critical(len(sizes)):
            return float(np.nan_to_num(level)), np.maximum(about, 0)
        kept[worst] = False
