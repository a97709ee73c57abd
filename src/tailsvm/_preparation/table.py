"""A caller's X, read column by column but not yet encoded."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from tailsvm._errors import InputError
from tailsvm._preparation.series import Series, columns_of, read_column, read_series, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed


@dataclass(frozen=True, eq=False)
class Table:
    """An array's columns are named by position. Those of a plain one are views of `matrix`."""

    columns: tuple[Series, ...]
    matrix: Array | None = None

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def refuse_gaps(self, remedy: str) -> None:
        for each in self.columns:
            refuse_rows(
                f"Column {each.name!r} of X", each.is_missing, "NaN or a missing value", remedy
            )


def is_frame(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def read_table(X: Any) -> Table:
    """Gaps are kept, and infinity is refused."""
    refuse_distributed("Anything but an estimator's fit, predict and score", X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise InputError("X is a lazy frame; pass X.collect().")
    table = X if isinstance(X, Table) else _from_frame(X) if is_frame(X) else _from_array(X)
    with np.errstate(over="ignore", invalid="ignore"):
        is_suspect = table.matrix is None or not np.isfinite(table.matrix.sum())
    for each in table.columns if is_suspect else ():
        if each.kind != "category":
            refuse_rows(f"Column {each.name!r} of X", np.isinf(each.values), "infinity")
    return table


def _from_frame(X: Any) -> Table:
    try:
        given = columns_of(X)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Give each column of X a name of its own. {error}") from None
    if len(names := Counter(name for name, _ in given)) < len(given):
        twice = names.most_common(1)[0][0]
        raise InputError(f"Give each column of X a name of its own; {twice!r} is repeated.")
    if not given or not len(given[0][1]):
        raise InputError(f"X has shape {X.shape}; it needs at least one row and one column.")
    return Table(tuple(read_column(column, name) for name, column in given))


def _from_array(X: Any) -> Table:
    """Read an array; by column if it has times or a mask, which a cast to float would misread."""
    try:
        array = np.asanyarray(X)
        if array.ndim == 2 and array.size and not _is_plain(array):
            return Table(tuple(read_series(cells, at) for at, cells in enumerate(array.T)))
        matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        advice = ". An array must hold numbers; pass text in a frame." * ("string" in str(error))
        raise InputError(f"{error}{advice}") from None
    return Table(tuple(Series(at, "number", x) for at, x in enumerate(matrix.T)), matrix)


def _is_plain(array: Array) -> bool:
    """Whether it has no mask, and no cell is a date, a duration or pandas' NA."""
    if np.ma.isMaskedArray(array) or array.dtype != object:
        return not (np.ma.isMaskedArray(array) or array.dtype.kind in "mM")
    modules = {kind.__module__.partition(".")[0] for kind in set(map(type, array.flat))}
    return not modules & {"datetime", "numpy", "pandas"}
