"""The training totals by each column's values."""

from typing import Any

import numpy as np
from scipy.special import expit

from tailsvm._additive.columns import LEVELS
from tailsvm._additive.design import AdditiveFunction
from tailsvm._estimators.tariff.book import Policies, Total, distinct_values
from tailsvm._estimators.tariff.learning import Learnt
from tailsvm._estimators.tariff.policies import power_of
from tailsvm._estimators.tariff.tables import OneWay, exp, places_of
from tailsvm._preparation.encoder import Column
from tailsvm._runtime.arrays import Array

_BANDS = 100  # Into which a number with very many values is cut.
_POOLS = 20  # With rows for fewer pools, they would join values that lie far apart.


def means(policies: Policies, power: float | None, unit: float, shift: float) -> Array:
    """Each row's expected y, from the function's values in its `state`."""
    offset = policies.rows.response.offset
    t = policies.state + shift + (0.0 if offset is None else offset)
    return expit(t) if power is None else policies.exposure * unit * exp(t)


def tabulated(
    total: Total, learnt: Learnt, function: Any, shift: float
) -> tuple[list[OneWay], list[bool]]:
    """Also whether each table has all its column's values."""
    rows, columns = learnt.rows, learnt.encoder.columns
    terms = function.kernel.terms if isinstance(function, AdditiveFunction) else ()
    listed, is_listed = [], []
    for at, column in enumerate(columns):
        values = (
            np.arange(float(column.n_levels)) if column.n_levels else distinct_values(total, at)
        )
        is_listed.append(values is not None)
        if values is None:  # A number that acts as a code, such as a postcode, is not cut down.
            is_code = ((at, LEVELS),) in terms and at not in learnt.factors
            values = _some_values(rows.X[:, at], rows.weights, is_code)
        listed.append(np.append(values, [np.nan] * (column.has_gaps and not column.n_levels)))
    sums = total(_sums, listed, power_of(learnt.spec), learnt.rates.unit, shift)
    by_column = np.split(sums, np.cumsum([len(values) for values in listed])[:-1], axis=1)
    tables = []
    for at, (values, own) in enumerate(zip(listed, by_column, strict=True)):
        table = _discreet(columns[at], values, own, learnt.settings.min_rows)
        if at in learnt.factors and (order := learnt.factors[at].order) is not None:
            order = np.append(order, np.arange(len(order), len(values)))  # A gap stays last.
            table = OneWay(*(each[order] for each in vars(table).values()))
        tables.append(table)
    return tables, is_listed


def _some_values(x: Array, weights: Array, is_all: bool) -> Array:
    """Bands of equal exposure would leave out a long tail, and those of equal width the body."""
    values, inverse = np.unique(x[~np.isnan(x)], return_inverse=True)
    if is_all or len(values) <= _BANDS:
        return values
    ranks = np.cumsum(np.bincount(inverse, weights[~np.isnan(x)]))
    places = ranks / ranks[-1] + (values / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2)
    return values[np.unique(np.searchsorted(places, np.linspace(places[0], places[-1], _BANDS)))]


def _sums(
    policies: Policies, listed: list[Array], power: float | None, unit: float, shift: float
) -> Array:
    """Exposure, observed, expected and rows: a row each, along the columns' values in turn."""
    rows, weights = policies.rows, policies.rows.weights
    amounts = [
        weights * v for v in (policies.exposure, rows.y, means(policies, power, unit, shift))
    ]
    amounts.append(np.maximum(weights, 1))

    def of_column(at: int) -> Array:
        places = places_of(listed[at], rows.X[:, at]).astype(np.intp)
        return np.array([np.bincount(places, each, len(listed[at])) for each in amounts])

    return np.hstack(policies.resources.map(of_column, range(len(listed))))


def _discreet(column: Column, values: Array, sums: Array, least: int) -> OneWay:
    """No amount of fewer than `least` rows is kept, since it could be one policyholder's.

    It is left out, except that in a large table a number's neighbouring values are pooled until
    they have enough rows. They then share their amount in proportion to the expected ones.
    """
    exposure, observed, expected, counts = sums
    n_numbers = 0 if column.n_levels else int(np.count_nonzero(~np.isnan(values)))
    if counts[:n_numbers].sum() >= _POOLS * least > 0:
        pools, first, held = np.arange(len(values)), 0, 0.0
        for at in range(n_numbers):
            held += counts[at]
            if held >= least:
                pools[first:n_numbers], first, held = at, at + 1, 0.0
        _, pooled, whole, counts = (np.bincount(pools, each, len(values))[pools] for each in sums)
        observed = pooled * np.divide(expected, whole, out=np.zeros(len(whole)), where=whole > 0)
    is_hidden = (counts > 0) & (counts < least)
    return OneWay(values, exposure, np.where(is_hidden, np.nan, observed), expected)
