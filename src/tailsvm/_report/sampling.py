"""Samples and folds of a table that do not depend on the order of its rows."""

import numpy as np
import polars as pl

from tailsvm._io.tables import TrainingTable
from tailsvm._runtime.arrays import Array, spread_rows


def in_order(table: TrainingTable) -> Array:
    """The rows' positions, sorted by the target and then by all else that they hold."""
    others = [
        each for each in (table.weights, table.exposure, table.limit, table.id) if each is not None
    ]
    columns = {str(i): each for i, each in enumerate([table.y, *table.X, *others])}
    return pl.DataFrame(columns).select(pl.arg_sort_by(list(columns))).to_series().to_numpy()


def thinned(order: Array, count: int) -> Array:
    """About `count` of these rows, evenly spread along them."""
    return order[spread_rows(len(order), min(count / max(len(order), 1), 1))].astype(int)


def folds(n_rows: int, count: int) -> Array:
    """A fold for each row. Every run of `count` neighbours is dealt one to each fold."""
    draws = np.random.default_rng(0).random((-(-n_rows // count), count))
    return draws.argsort(axis=1).ravel()[:n_rows]
