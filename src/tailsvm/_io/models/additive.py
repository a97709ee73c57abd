"""The records of the additive kernel. Its parts share their axes, which are stored once."""

from typing import Any

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.kernel import Additive, Grid
from tailsvm._additive.partitions import Partition
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.values import Record, floats, is_a, is_count, list_of, optional, tuple_of
from tailsvm._runtime.arrays import Array


def _axis(column: int, knots: Array | None, shares: Array, basis: Array | None) -> Axis:
    """The compiled look-ups trust that a table has an entry for every cell."""
    if column < 0 or len(shares) == 0 or (basis is not None and len(basis) != len(shares)):
        raise Damaged("an axis does not match its cells")
    return Axis(column, knots, shares, basis)


def _partition(columns: tuple[int, ...], cuts: Any, keys: Array, shares: Array) -> Partition:
    if len(cuts) != len(columns) or min(columns) < 0 or not 0 < len(keys) == len(shares):
        raise Damaged("a partition does not match its cells")
    return Partition(columns[0], None, shares, None, columns, cuts, keys)


def _split(kernel: Additive) -> dict[str, Any]:
    places = {axis: at for at, axis in enumerate(kernel.axes)}
    grids = [tuple(places[axis] for axis in grid.axes) for grid in kernel.grids]
    return {"axes": list(kernel.axes), "grids": grids}


def _join(terms: Any, weights: Any, axes: list[Axis], grids: list[tuple[int, ...]]) -> Additive:
    if len(grids) not in (0, len(terms)) or not all(grids):
        raise Damaged("an additive kernel does not match its parts")
    return Additive(terms, weights, tuple(Grid(tuple(axes[at] for at in each)) for each in grids))


RECORDS = (
    Record(
        "axis",
        Axis,
        {
            "column": is_count,
            "knots": optional(floats(1)),
            "shares": floats(1),
            "basis": optional(floats(2)),
        },
        join=_axis,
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
