"""Dask collections cut into partitions of whole rows, and lazy work on each partition."""

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from tailsvm._cluster.connection import Connection, current_client
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed


def checked(X: Any) -> Any:
    """X as a Dask frame, or as a Dask array in chunks of whole rows."""
    if not is_distributed(X):
        raise InputError(
            "y or sample_weight is a Dask collection, but X is not. Distribute X too, "
            "or call .compute() on the others."
        )
    if not hasattr(type(X), "ndim") or X.ndim != 2:
        raise InputError(
            f"X must be a Dask frame or a two-dimensional Dask array; got a {type(X).__name__} "
            "that is neither."
        )
    return X.rechunk({1: -1}) if isinstance(X, da.Array) else X


def check_some(totals: list[float]) -> None:
    """Refuse a table without rows or weight, given the weight of each partition that has rows."""
    if not totals:
        raise InputError("Every partition of X is empty; it needs at least one row.")
    if not any(totals):
        raise InputError("Every sample_weight is zero; at least one must be positive.")


def names(X: Any) -> list[str | int]:
    """The names of the columns of X, which for an array are their positions."""
    return list(range(X.shape[1]) if isinstance(X, da.Array) else X.columns)


def map_rows(function: Callable[..., Array], model: Any, X: Any, like: Array, **others: Any) -> Any:
    """The lazy array of `function(model, X, *others)` by partition, with rows `like` these."""
    shared, like = dask.delayed(model, traverse=False), like[:0]
    parts = [
        da.from_delayed(
            dask.delayed(_unless_empty)(function, shared, like, list(others), *part),
            (length, *like.shape[1:]),
            meta=like,
        )
        for length, *part in zip(_known_lengths(X), _parts(X), *_beside(X, others), strict=True)
    ]
    return da.concatenate(parts)


def _unless_empty(
    function: Any, model: Any, like: Array, names: list[str], X: Any, *columns: Any
) -> Array:
    _check_aligned(X, names, columns)
    return function(model, X, *columns) if len(X) else like


def tasks(
    function: Any, shared: Any, X: Any, y: Any, sample_weight: Any, **others: Any
) -> list[Any]:
    """Lazily, `function(shared, X, y, sample_weight, *others)` by partition, or None if empty."""
    shared, others = dask.delayed(shared, traverse=False), {"sample_weight": sample_weight} | others
    parts = zip(_parts(X), _parts(_cut_like(X, "y", y)), *_beside(X, others), strict=True)
    return [
        dask.delayed(_on_partition)(function, shared, number, ["y", *others], *part)
        for number, part in enumerate(parts)
    ]


def _beside(X: Any, columns: dict[str, Any]) -> list[list[Any]]:
    """Each column in the partitions of X. None, or one number, serves them all."""
    count = len(_known_lengths(X))
    return [
        [each] * count if each is None or np.isscalar(each) else _parts(_cut_like(X, name, each))
        for name, each in columns.items()
    ]


def results(lazy: list[Any]) -> list[Any]:
    """The small results of some tasks, from the cluster or else from Dask's own threads."""
    if current_client() is None:
        return list(dask.compute(*lazy))
    connection = Connection()
    return connection.persevere(lambda: connection.gather(connection.client.compute(lazy)))


def _on_partition(
    function: Any, shared: Any, number: int, names: list[str], X: Any, *columns: Any
) -> Any:
    try:
        _check_aligned(X, names, columns)
        return function(shared, X, *columns) if len(X) else None
    except ValueError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _check_aligned(X: Any, names: list[str], columns: tuple[Any, ...]) -> None:
    """Refuse a partition whose columns differ from X in length or index, as after a shuffle."""
    for name, values in zip(names, columns, strict=True):
        advice = f"Take X and {name} from one frame, and persist it first if it was shuffled."
        if np.ndim(values) and len(values) != len(X):
            raise InputError(f"X has {len(X)} rows, but {name} has {len(values)}. {advice}")
        if hasattr(X, "iloc") and hasattr(values, "iloc") and not X.index.equals(values.index):
            raise InputError(f"The indexes of X and {name} differ. {advice}")


def _parts(collection: Any) -> list[Any]:
    """A collection's partitions, unoptimised, so that X and y are read and shuffled alike."""
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts.ravel()) if isinstance(collection, da.Array) else parts


def _known_lengths(collection: Any) -> tuple[Any, ...]:
    """The rows in each partition, or NaN where only computing it would tell."""
    if isinstance(collection, da.Array):
        return collection.chunks[0]
    return (math.nan,) * collection.npartitions


def _lengths(collection: Any) -> tuple[int, ...]:
    known = _known_lengths(collection)
    if np.isnan(known).any():
        return tuple(results([dask.delayed(len)(part) for part in _parts(collection)]))
    return known


def _cut_like(X: Any, name: str, values: Any) -> Any:
    """One value a row, in the partitions of X. Equally many of unknown length are trusted."""
    if not is_distributed(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    if not hasattr(type(values), "ndim") or values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be one column, with a value for each row of X.")
    ours, theirs = _known_lengths(X), _known_lengths(values)
    if ours == theirs or (len(ours) == len(theirs) and np.isnan(theirs).any()):
        return values
    ours, theirs = _lengths(X), _lengths(values)
    if sum(ours) != sum(theirs):
        raise InputError(f"X has {sum(ours)} rows, but {name} has {sum(theirs)}.")
    parts = [
        da.from_delayed(dask.delayed(np.ravel)(part), (length,), meta=np.empty(0, object))
        for part, length in zip(_parts(values), theirs, strict=True)
    ]
    return da.concatenate(parts).rechunk((ours,))
