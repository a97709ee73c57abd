"""A caller's rows, read and encoded once, and still in the caller's order and units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from tailsvm._errors import InputError
from tailsvm._preparation import labels
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import Response
from tailsvm._preparation.series import read_labels
from tailsvm._runtime.arrays import Array
from tailsvm.kernels import Kernel


@dataclass(frozen=True, eq=False)
class Dataset:
    """The encoder has learnt from all rows, and never from y, so any of them may be taken.

    With `classes`, y holds positions in them. With a precomputed kernel, that is `lookup`, and X
    holds row numbers.
    """

    X: Array
    response: Response
    encoder: Encoder
    classes: Array | None = None
    lookup: Kernel | None = None

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Any) -> Self:
        return replace(self, X=self.X[rows], response=self.response.take(rows))


def read_response(
    y: Any,
    sample_weight: Any,
    n_rows: int,
    has_classes: bool,
    classes: Array | None = None,
    offset: Any = None,
) -> tuple[Response, Array | None]:
    """The response of `n_rows` rows, and its classes, which are found here unless given."""
    if y is None:
        raise InputError("The model requires y to be passed, but the target y is None.")
    try:
        flat = column_or_1d(y, warn=True)
    except ValueError as error:
        raise InputError(str(error)) from None
    if len(flat) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has {len(flat)}.")
    if has_classes:
        flat = read_labels(y, "y")
        classes = labels.distinct_labels(flat) if classes is None else classes
        y = labels.class_numbers(flat, classes)
    elif isinstance(flat[0], str):
        raise InputError(
            f"y must hold numbers, not text like {flat[0]!s}; for labels use RobustSVC."
        )
    return Response.read(y, sample_weight, offset=offset), classes


def row_numbers(n_rows: int) -> Array:
    """The points of a precomputed kernel."""
    return np.arange(n_rows, dtype=float)[:, None]
