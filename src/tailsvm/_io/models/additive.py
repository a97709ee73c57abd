"""The records of the additive kernel. Its terms share their axes, which are stored once."""

from typing import Any

import numpy as np

from tailsvm._additive.axes import Axis, Bins
from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import Additive, Grid
from tailsvm._additive.partitions import Partition
from tailsvm._additive.posterior import Posterior
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.values import (
    Record,
    floats,
    is_a,
    is_count,
    is_finite,
    list_of,
    optional,
    tuple_of,
)
from tailsvm._runtime.arrays import Array


def _axis(
    column: int,
    knots: Array | None,
    edges: Array | None,
    merged: Array | None,
    shares: Array,
    basis: Array | None,
) -> Axis:
    """The compiled look-ups trust that a table has an entry for every cell.

    Format 2 has `knots`, whose midpoints are the edges.
    """
    is_mapped = merged is None or (len(merged) and merged.min() >= -1)
    is_whole = len(shares) and (basis is None or len(basis) == len(shares))
    if column < 0 or not (is_mapped and is_whole):
        raise Damaged("an axis does not match its cells")
    edges = edges if knots is None else knots[:-1] / 2 + knots[1:] / 2
    return Axis(column, Bins(edges, merged), shares, basis)


def is_integers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "i"


def posterior_of(chosen: Array, dense: Array, variances: Array, kernel: Any) -> Posterior:
    count = len(variances) if kernel is None else 1 + sum(grid.rank for grid in kernel.grids)
    is_rising = np.all(np.diff(chosen, prepend=-1, append=count) > 0)
    if not is_rising or len(variances) != count or dense.shape != (len(chosen), len(chosen)):
        raise Damaged("its covariance does not match its kernel")
    return Posterior(chosen, dense, variances, kernel)


def _function(kernel: Additive, coef: Array, intercept: float) -> AdditiveFunction:
    if len(coef) != sum(grid.rank for grid in kernel.grids):
        raise Damaged("its coefficients do not match its kernel")
    return AdditiveFunction(kernel, coef, intercept)


#: The fields of a posterior, but for its kernel.
COVARIANCE = {"chosen": is_integers, "dense": floats(2), "variances": floats(1)}


def _partition(columns: tuple[int, ...], cuts: Any, keys: Array, shares: Array) -> Partition:
    if len(cuts) != len(columns) or min(columns) < 0 or not 0 < len(keys) == len(shares):
        raise Damaged("a partition does not match its cells")
    return Partition(columns[0], Bins(), shares, None, columns, cuts, keys)


def _split(kernel: Additive) -> dict[str, Any]:
    places = {axis: at for at, axis in enumerate(kernel.axes)}
    grids = [tuple(places[axis] for axis in grid.axes) for grid in kernel.grids]
    return {"axes": list(kernel.axes), "grids": grids}


def _join(terms: Any, weights: Any, axes: list[Axis], grids: list[tuple[int, ...]]) -> Additive:
    if len(grids) not in (0, len(terms)) or not all(grids):
        raise Damaged("an additive kernel does not match its terms")
    return Additive(terms, weights, tuple(Grid(tuple(axes[at] for at in each)) for each in grids))


RECORDS = (
    Record(
        "axis",
        Axis,
        {
            "column": is_count,
            "knots": optional(floats(1)),
            "edges": optional(floats(1, allow_infinite=True)),
            "merged": optional(is_integers),
            "shares": floats(1),
            "basis": optional(floats(2)),
        },
        lambda axis: {"knots": None, **vars(axis.bins)},
        _axis,
        added={"edges": None, "merged": None},
    ),
    Record(
        "additive_function",
        AdditiveFunction,
        {"kernel": is_a(Additive), "coef": floats(1), "intercept": is_finite},
        join=_function,
    ),
    Record(
        "posterior", Posterior, COVARIANCE | {"kernel": optional(is_a(Additive))}, join=posterior_of
    ),
    Record(
        "partition",
        Partition,
        {
            "columns": tuple_of(int),
            "cuts": lambda cuts: isinstance(cuts, tuple) and all(map(optional(floats(1)), cuts)),
            "keys": lambda keys: isinstance(keys, np.ndarray) and keys.dtype == np.uint64,
            "shares": floats(1),
        },
        join=_partition,
    ),
    Record(
        "additive",
        Additive,
        {
            "terms": tuple_of(tuple),
            "weights": tuple_of(float),
            "axes": list_of(is_a(Axis)),
            "grids": list_of(tuple_of(int)),
        },
        _split,
        _join,
    ),
)
