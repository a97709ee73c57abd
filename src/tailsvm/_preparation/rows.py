"""Rows in a canonical order, with repeats merged into weights.

So a fit cannot depend on the order of the rows, or on whether a repeat is a row or a weight.
The order is lexicographic, which a change of units leaves as it is.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Distinct rows and their positive weights.

    `origin` gives each of the caller's rows its place here, or −1 if its weight was 0.
    """

    X: Array
    y: Array
    weights: Array
    origin: Array

    @property
    def total(self) -> float:
        """Σw, which stands for the number of rows in every default."""
        return float(self.weights.sum())

    @property
    def p(self) -> Array:
        return self.weights / self.total

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in (self.X, self.y, self.weights.astype(np.float32)):
            digest.update(np.ascontiguousarray(part + 0.0).data)  # Adding 0 turns −0 into 0.
        return digest.hexdigest()


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        row = int(np.argmin(weights))
        raise InputError(f"sample_weight must not be negative; row {row} has {weights[row]:g}.")
    if weights.max() == 0:
        raise InputError("Every sample_weight is zero; at least one must be positive.")
    if not 1e-100 < weights.max() < 1e100:
        raise InputError(f"sample_weight counts repeats; {weights.max():g} is too extreme a count.")
    return weights


def merge(X: Array, y: Array, weights: Array) -> Rows:
    kept = np.flatnonzero(weights > 1e-100 * weights.max())
    order, is_new = _sorted(kept, [*X.T, y])
    if not is_new.all():  # Sum each row's weights in a fixed order.
        order = order[np.lexsort((weights[order], np.cumsum(is_new)))]
    origin = np.full(len(y), -1)
    origin[order] = np.cumsum(is_new) - 1
    first = order[is_new]
    totals = np.add.reduceat(weights[order], np.flatnonzero(is_new))
    return Rows(X.take(first, axis=0), y[first], totals, origin)


def _sorted(rows: Array, columns: list[Array]) -> tuple[Array, Array]:
    """The rows in order, and where each new distinct row begins. Only ties meet later columns."""
    is_new = np.zeros(len(rows), bool)
    is_new[0] = True
    tied = np.arange(len(rows))
    for column in columns:
        values, group = column[rows[tied]], np.cumsum(is_new[tied])
        order = np.argsort(values)
        if group[-1] > 1:
            rank = np.empty(len(order), int)
            rank[order] = np.arange(len(order))
            order = np.argsort(group * len(order) + rank)
        rows[tied], values = rows[tied[order]], values[order]
        is_new[tied[1:]] |= values[1:] != values[:-1]
        tied = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
        if len(tied) == 0:
            break
    return rows, is_new
