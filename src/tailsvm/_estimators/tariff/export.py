"""A tariff's terms as a rating table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.kernel import consecutive, is_partition
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff.factors import encoded
from tailsvm._estimators.tariff.settings import position_of
from tailsvm._preparation.encoder import Column
from tailsvm._rating.table import RatingTable
from tailsvm._rating.tabulation import Term, Treatment, tabulate
from tailsvm._runtime.arrays import Array


def rating_table(
    fitted: FittedModel, tolerance: float, at: Mapping[Any, Any] | None, power: float | None
) -> RatingTable:
    (function,), tariff, encoder = fitted.functions, fitted.tariff, fitted.units.encoder
    if not isinstance(function, AdditiveFunction):
        raise InputError('A rating table needs kernel="additive", without n_centers.')
    if any(map(is_partition, function.kernel.terms)):
        raise InputError(
            "This stored tariff borrows from near neighbours, which no table can hold. Refit it."
        )
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must be a dict of a value by column; got {at!r}.")
    positions = {position_of(encoder, name, "at"): value for name, value in (at or {}).items()}
    folded = {k: encoded(encoder.columns[k], value, "at") for k, value in positions.items()}
    places = consecutive([grid.n_cells for grid in function.kernel.grids])
    constant, terms = function.intercept + tariff.log_level, []
    for table, own in zip(function.tables, places, strict=True):
        values, shape, edges = table.values, table.values.shape, dict[int, Array | None]()
        exposure = (
            np.ones(shape)
            if tariff.cell_exposure is None
            else tariff.cell_exposure[own].reshape(shape)
        )
        for axis in table.axes:
            k, column = len(edges), encoder.columns[axis.column]
            if axis.column in folded:
                cell = axis.bins.cells(np.array([folded[axis.column]]), len(axis))
                values, exposure = _taken(values, cell, k).squeeze(k), exposure.sum(axis=k)
                continue
            cells = axis.bins.cells(_one_in_each(column, axis.bins.edges), len(axis))
            values, exposure = _taken(values, cells, k), _taken(exposure, cells, k)
            own_edges = axis.bins.edges  # A table's band includes its lower end.
            edges[axis.column] = None if own_edges is None else np.nextafter(own_edges, np.inf)
        if edges:
            terms.append(Term(tuple(edges), tuple(edges.values()), values, exposure))
        else:
            constant += float(values)
    treatments = {k: _treatment(fitted, k) for k in range(len(encoder.columns))}
    facts: dict[str, Any] = {"power": power, "has_exposure": tariff.has_exposure}
    if fitted.classes is not None:
        facts = {"link": "logit", "classes": tuple(fitted.classes.tolist())}
    return tabulate(
        encoder.columns,
        constant,
        terms,
        treatments,
        tolerance,
        has_offset=tariff.has_offset,
        **facts,
    )


def _one_in_each(column: Column, edges: Array | None) -> Array:
    """A value in each bin. One lies on its bin's upper edge."""
    if edges is None:
        return np.arange(column.n_levels, dtype=float)
    return np.concatenate([edges, [np.inf], [np.nan] * column.has_gaps])


def _taken(table: Array, cells: Array, dimension: int) -> Array:
    """Some cells along a dimension, with 0 for the cell −1."""
    padding = [(0, int(k == dimension)) for k in range(table.ndim)]
    return np.pad(table, padding).take(cells, dimension)


def _treatment(fitted: FittedModel, at: int) -> Treatment:
    role, column = fitted.tariff.role(at), fitted.units.encoder.columns[at]
    listed = fitted.tariff.tables[at].values
    if column.n_levels:
        order = listed[: len(column.categories)].astype(int)
        return Treatment(role.direction, role.is_banded, role.base, order=order)
    numbers = listed[~np.isnan(listed)]
    values = numbers if role.is_listed else None
    decimals = None if column.kind == "date" and role.decimals else role.decimals
    return Treatment(role.direction, role.is_banded, role.base, values, decimals)
