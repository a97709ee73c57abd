"""Each column's `Role` in a fitted tariff, from its settings and its training values."""

import numpy as np

from tailsvm._additive.forms import Form
from tailsvm._estimators.tariff.book import Policies, Total
from tailsvm._estimators.tariff.factors import Factor, Role
from tailsvm._estimators.tariff.learning import Learnt
from tailsvm._estimators.tariff.tables import OneWay
from tailsvm._runtime.arrays import Array


def roles_of(
    total: Total, learnt: Learnt, tables: list[OneWay], is_listed: list[bool]
) -> dict[int, Role]:
    decimals = [int(np.argmin(each)) if 0 in each else None for each in total(_finer)]
    return {
        at: _role(learnt, at, *each)
        for at, each in enumerate(zip(tables, is_listed, decimals, strict=True))
    }


def _role(learnt: Learnt, at: int, table: OneWay, is_listed: bool, decimals: int | None) -> Role:
    factor, column = learnt.factors.get(at, Factor(Form())), learnt.encoder.columns[at]
    form, base = factor.form, factor.base
    if isinstance(base, str):
        is_known = (
            table.values < len(column.categories) if column.n_levels else ~np.isnan(table.values)
        )
        exposure = table.exposure * is_known
        if form.bands is not None:  # The band with most exposure, and in it the value with most.
            bands = form.bands.cells(table.values, form.n_bands + 1)
            exposure = exposure * (bands == np.bincount(bands, exposure).argmax())
        base = float(table.values[exposure.argmax()])
    return Role(form.direction, form.bands is not None, base, form.is_control, is_listed, decimals)


def _finer(policies: Policies) -> Array:
    """For each column, whether some value has more than 0, 1, 2, ... decimals."""

    def of(x: Array) -> Array:
        found = np.ones(7, int)
        for decimals in range(len(found)):  # The first rows spare most passes.
            if not any((abs(some.round(decimals) - some) > 0).any() for some in (x[:99], x)):
                found[decimals:] = 0
                break
        return found

    with np.errstate(over="ignore"):
        return np.array([of(x) for x in policies.rows.X.T])
