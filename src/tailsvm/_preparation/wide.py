"""Sparse tables, and dense ones with too many columns to be taken one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._errors import AtRows, InputError
from tailsvm._preparation.encoder import Column, Encoder
from tailsvm._preparation.table import Table
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.sparse import SparseRows
from tailsvm._runtime.sparse import is_wide as is_wide
from tailsvm._runtime.threads import Resources
from tailsvm.kernels._base import Product, Scaled, Sum
from tailsvm.kernels._standard import BY_NAME, OF_DOT_PRODUCT, RADIAL

CACHED_CELLS = 2**17  # That stay in the second-level cache through several operations.


@dataclass(frozen=True)
class SparseColumns(Sequence[Column]):
    """Columns of numbers, named by position. There may be millions, so none is kept."""

    n_columns: int

    def __len__(self) -> int:
        return self.n_columns

    def __getitem__(self, at: Any) -> Any:
        names = range(self.n_columns)[at]
        return tuple(map(Column, names)) if isinstance(at, slice) else Column(names)


@dataclass(frozen=True)
class SparseEncoder(Encoder):
    """Its `columns` are `SparseColumns`. Sparse rows need no encoding."""

    @property
    def names(self) -> Any:
        return range(len(self.columns))

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return (0,) * len(self.columns)

    @cached_property
    def flagged(self) -> tuple[int, ...]:
        return ()


def encoder_of(columns: Any) -> Encoder:
    is_sparse = isinstance(columns, SparseColumns)
    return SparseEncoder(columns) if is_sparse else Encoder(tuple(columns))


def read_sparse(X: Any) -> SparseRows:
    """A caller's sparse matrix or array, or a dense one for a model of sparse rows."""
    if len(X.shape) != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}; it needs at least one row and one column.")
    if X.dtype.kind not in "biuf":
        raise InputError(f"A sparse X must hold real numbers, not {X.dtype}.")
    try:
        rows = SparseRows.of(X)
    except ValueError as error:
        raise InputError(f"X is not a valid sparse matrix: {error}.") from None
    with np.errstate(over="ignore", invalid="ignore"):
        is_finite = np.isfinite(rows.data.sum())
    faults = np.empty(0, int) if is_finite else np.flatnonzero(~np.isfinite(rows.data))
    if len(faults):
        raise InputError(
            f"Column {rows.indices[faults[0]]} of X holds NaN or infinity in ",
            AtRows(int(np.searchsorted(rows.indptr, faults[0], side="right")) - 1),
            ". Sparse rows cannot have missing values: fill them, or fit a dense table.",
        )
    return rows


def takes_sparse_rows(kernel: Any, feature_transform: str | None = None) -> bool:
    """Whether an estimator with these parameters accepts a sparse X."""
    if feature_transform is not None or isinstance(kernel, str):
        return feature_transform is None and kernel in BY_NAME
    if isinstance(kernel, Sum | Product):
        return takes_sparse_rows(kernel.left) and takes_sparse_rows(kernel.right)
    if isinstance(kernel, Scaled):
        return takes_sparse_rows(kernel.kernel)
    return type(kernel) in RADIAL + OF_DOT_PRODUCT


def learn_encoder(table: Table, is_used: Array, missing: str, resources: Resources) -> Encoder:
    """`Encoder.of`, in one pass over the rows of a wide array that has no missing value."""
    X = table.matrix
    if X is None or not is_wide(X):
        return Encoder.of(table, is_used, missing)
    n_used, height = np.count_nonzero(is_used), max(CACHED_CELLS // X.shape[1], 8)

    def summary(part: slice) -> Array:
        low, high, mean = out = np.repeat([[np.inf], [-np.inf], [0.0]], X.shape[1], axis=1)
        for some in slices(len(X[part]), height):
            rows, used = X[part][some], is_used[part][some]
            rows = rows if used.all() else rows[used]
            np.minimum(low, rows.min(axis=0, initial=np.inf), out=low)
            np.maximum(high, rows.max(axis=0, initial=-np.inf), out=high)
            mean += np.full(len(rows), 1 / n_used) @ rows
        return out

    parts = np.array(resources.map(summary, slices(len(X), max(len(X) / 8, 4 * height))))
    low, high, mean = parts[:, 0].min(axis=0), parts[:, 1].max(axis=0), parts[:, 2].sum(axis=0)
    if np.isnan(mean).any() or (missing == "error" and not is_used.all()):
        return Encoder.of(table, is_used, missing)
    summaries = zip(table.columns, low.tolist(), high.tolist(), mean.tolist(), strict=True)
    return Encoder(tuple(Column(x.name, "number", (), False, *rest) for x, *rest in summaries))
