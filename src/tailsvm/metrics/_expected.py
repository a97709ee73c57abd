"""Checks of expected counts and costs: totals by group, and how well the rates rank the rows."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._preparation.response import checked_weights, per_row
from tailsvm._preparation.series import read_numbers, read_series, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed

# With so many claims a group's own scatter is good to about a half, and gets half of the say.
_POOLED = 10
_ROUNDING = (
    4 * np.finfo(np.float32).eps
)  # Of a rate that was multiplied by an exposure, and divided.


def tied_ranks(rates: Array) -> Array:
    """Dense ranks, in which rates that differ by rounding in single precision alone are tied."""
    distinct, inverse = np.unique(rates, return_inverse=True)
    steps, sizes = np.diff(distinct, prepend=-np.inf), np.abs(distinct)
    is_new = steps > _ROUNDING * sizes
    firsts = np.flatnonzero(is_new | (np.arange(len(distinct)) == 0))
    # Rates that lie densely make a long run of small steps, which is no tie.
    spans = np.maximum.reduceat(distinct, firsts) - distinct[firsts]
    is_long = np.repeat(spans > _ROUNDING * sizes[firsts], np.diff(firsts, append=len(distinct)))
    is_new |= is_long & (steps > 1e-12 * sizes)
    return np.cumsum(is_new)[inverse] - is_new[0]


def equal_bands(ranks: Array, exposure: Array, count: int) -> Array:
    """Each row's band, of about equal exposure. Equal ranks stay together."""
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"n_groups must be a whole number from 1 up; got {count!r}.")
    shares = np.bincount(ranks, exposure)
    middles = (np.cumsum(shares) - shares / 2) / shares.sum()
    return np.minimum(count * middles, count - 1).astype(int)[ranks]


def lorenz_gini(exposures: Array, amounts: Array) -> float:
    """The Gini index of groups in the order of their predicted rates."""
    heights = (np.cumsum(amounts) - amounts / 2) / _total(amounts)
    return float(1 - 2 * np.average(heights, weights=exposures))


@dataclass(frozen=True, eq=False)
class Book:
    """Checked columns. A row without exposure has no weight."""

    y: Array
    expected: Array
    exposure: Array
    weights: Array

    @classmethod
    def read(
        cls,
        y: Any,
        expected: Any,
        exposure: Any,
        sample_weight: Any,
        names: tuple[str, str] = ("y_true", "y_pred"),
    ) -> "Book":
        refuse_distributed("A check of expected amounts", y, expected, exposure, sample_weight)
        y = read_numbers(y, names[0])
        expected = per_row(expected, names[1], len(y))
        exposure = per_row(1.0 if exposure is None else exposure, "exposure", len(y))
        for name, values in zip((*names, "exposure"), (y, expected, exposure), strict=True):
            refuse_rows(name, values < 0, "a negative value", "Correct or drop them")
        refuse_rows(names[0], (y > 0) & (exposure == 0), "a claim on no exposure", "Correct them")
        if not exposure.any():
            raise InputError("No row has any exposure; at least one must.")
        return cls(y, expected, exposure, checked_weights(sample_weight, len(y)) * (exposure > 0))

    @property
    def ranks(self) -> Array:
        """Of the predicted rates."""
        return tied_ranks(self.expected / np.where(self.exposure > 0, self.exposure, 1))

    def bands(self, ranks: Array, count: int) -> Array:
        return equal_bands(ranks, self.weights * self.exposure, count)

    def groups(self, by: Any, n_groups: int) -> tuple[Array, Array]:
        """Each row's group by a caller's column, and the groups' labels."""
        series = read_series(by, "by")
        if len(series.values) != len(self.y):
            raise InputError(
                f"by has {len(series.values)} rows, but the amounts have {len(self.y)}."
            )
        keys = np.array([*series.labels, ""])[series.values] if series.labels else series.values
        distinct, groups = np.unique(
            np.where(series.is_missing, keys[0], keys), return_inverse=True
        )
        if not series.labels and len(distinct) > n_groups:
            groups = self.bands(groups, n_groups)
        groups = np.where(series.is_missing, groups.max() + 1, groups)
        order = np.argsort(keys, kind="stable")
        present, firsts = np.unique(groups[order], return_index=True)
        labels = np.asarray(by).ravel()[order[firsts]]
        return np.searchsorted(present, groups), labels

    def table(self, groups: Array, labels: Array | None = None) -> dict[str, Array]:
        """Groups without exposure are left out. Without `labels`, the others count from 1."""
        columns = self.exposure, self.y, self.expected, (self.y - self.expected) ** 2, self.y > 0
        sums = np.array([np.bincount(groups, self.weights * each) for each in columns])
        kept = np.flatnonzero(sums[0])
        exposure, actual, expected, squares, claims = sums[:, kept]
        with np.errstate(divide="ignore", invalid="ignore"):
            pooled = expected * squares.sum() / expected.sum()
            squares = (claims * squares + _POOLED * pooled) / (claims + _POOLED)
            return {
                "group": np.arange(1, len(kept) + 1) if labels is None else labels[kept],
                "exposure": exposure,
                "actual": actual,
                "expected": expected,
                "ratio": actual / expected,
                "standard_error": np.sqrt(squares) / expected,
            }


def actual_vs_expected(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    by: ArrayLike | None = None,
    *,
    exposure: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_groups: int = 10,
) -> dict[str, Array]:
    """Compare observed with predicted totals, in groups of rows.

    Parameters
    ----------
    y_true, y_pred : arrays of shape (n_rows,)
        Each row's total, and its prediction for the row's exposure.
    by : array of shape (n_rows,), optional
        A group for each row. Numbers or dates with more than `n_groups` values are cut into bands
        of equal exposure, each named by its lowest value. By default the predicted rates are.
    exposure, sample_weight : arrays of shape (n_rows,), optional
    n_groups : int, default=10

    Returns
    -------
    dict of arrays
        "group", "exposure", "actual", "expected", their "ratio" and its "standard_error".
        The error comes from the scatter of the group's rows, or where few of them have a claim,
        from that of all rows.

    Examples
    --------
    >>> from tailsvm.metrics import actual_vs_expected
    >>> table = actual_vs_expected([1, 0, 3, 3], [1, 1, 2, 2], by=["N", "N", "S", "S"])
    >>> table["group"].tolist(), table["ratio"].tolist()
    (['N', 'S'], [0.5, 1.5])
    """
    book = Book.read(y_true, y_pred, exposure, sample_weight)
    if by is None:
        return book.table(book.bands(book.ranks, n_groups))
    return book.table(*book.groups(by, n_groups))


def lift(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    exposure: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_groups: int = 10,
) -> dict[str, Array]:
    """Tabulate the rates in bands of equal exposure, from the lowest prediction to the highest.

    Parameters
    ----------
    y_true, y_pred, exposure, sample_weight, n_groups
        As for `actual_vs_expected`. Tied predictions share a band, so there may be fewer.

    Returns
    -------
    dict of arrays
        Those of `actual_vs_expected`; "actual_rate" and "expected_rate"; and "lift", the actual
        rate over that of all rows.

    Examples
    --------
    >>> from tailsvm.metrics import lift
    >>> lift([0, 1, 1, 2], [0.4, 0.6, 1.4, 1.6], n_groups=2)["lift"].tolist()
    [0.5, 1.5]
    """
    book = Book.read(y_true, y_pred, exposure, sample_weight)
    table = book.table(book.bands(book.ranks, n_groups))
    rates = {f"{name}_rate": table[name] / table["exposure"] for name in ("actual", "expected")}
    overall = _total(table["actual"]) / table["exposure"].sum()
    return table | rates | {"lift": rates["actual_rate"] / overall}


def gini(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    exposure: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Measure how well the predicted rates rank the rows.

    Parameters
    ----------
    y_true, y_pred, exposure, sample_weight
        As for `actual_vs_expected`.

    Returns
    -------
    float
        Twice the area between the diagonal and the Lorenz curve, which plots the share of y
        against the share of exposure in the order of the predicted rates. A constant gets 0.

    Examples
    --------
    >>> from tailsvm.metrics import gini
    >>> gini([0, 0, 0, 4], [1, 2, 3, 4])
    0.75
    """
    book = Book.read(y_true, y_pred, exposure, sample_weight)
    ranks = book.ranks
    return lorenz_gini(*(np.bincount(ranks, book.weights * v) for v in (book.exposure, book.y)))


def _total(amounts: Array) -> float:
    if not amounts.any():
        raise InputError("y_true is 0 in every row, so the rows cannot be ranked by it.")
    return float(amounts.sum())
