"""A tariff's course over time: its trend as a rate a year, and the years' swings about it."""

from dataclasses import replace

import numpy as np

from tailsvm._additive.columns import LEVELS, MONTHS, OUTLIERS, YEARS
from tailsvm._additive.forms import Form
from tailsvm._additive.kernel import Term
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.intervals import half_width
from tailsvm._estimators.tariff.tables import main_effect
from tailsvm._preparation.encoder import Column
from tailsvm._runtime.arrays import Array

_YEAR = 365.2425  # Days.
_LEAST_SPAN = 1.9  # Years. The dates of two whole years lie a little under two apart.
_FIRST_YEAR, _LAST_YEAR = 1900, 2200  # Whole numbers between these are taken for years.


def _is_time(column: Column, values: Array) -> bool:
    is_year = _FIRST_YEAR <= column.low < column.high <= _LAST_YEAR and not np.any(values % 1 > 0)
    return column.kind == "date" or is_year


def with_swings(form: Form, column: Column, values: Array) -> Form:
    """A free column of time gets a random effect for each year, and a date one for the seasons.

    Two years are needed to tell either from a trend.
    """
    if not _is_time(column, values) or form.bands or form.direction or form.is_control:
        return form
    is_date = column.kind == "date"
    span = (column.high - column.low) / (_YEAR if is_date else 1)
    if not _LEAST_SPAN <= span <= _LAST_YEAR - _FIRST_YEAR:
        return form
    return replace(form, swings=(YEARS, MONTHS) if is_date else (LEVELS,))


def _without_swings(fitted: FittedModel, at: int) -> FittedModel:
    """The model without a column's seasons and its values' own effects, which are no trend."""
    tariff, (function,) = fitted.tariff, fitted.functions
    if not isinstance(tariff.effects, AdditiveEffects) or tariff.role(at).is_banded:
        return fitted

    def is_trend(term: Term) -> bool:
        return not dict(term).get(at, "").startswith((LEVELS, YEARS, MONTHS, OUTLIERS))

    effects = replace(tariff.effects, posterior=tariff.effects.posterior.where(is_trend))
    functions = (function.on(function.kernel.where(is_trend)),)
    return replace(fitted, functions=functions, tariff=replace(tariff, effects=effects))


def _years(fitted: FittedModel) -> dict[int, Array]:
    """The listed values of each column of dates or years, in years."""
    found = {}
    for at, column in enumerate(fitted.units.encoder.columns):
        table = fitted.tariff.tables[at]
        values = table.values[~np.isnan(table.values)]
        varies = np.count_nonzero(table.exposure[: len(values)]) > 1
        if varies and _is_time(column, values) and not fitted.tariff.role(at).is_control:
            found[at] = 1970 + values / _YEAR if column.kind == "date" else values
    return found


def trends(fitted: FittedModel, confidence: float = 0.95) -> dict[str | int, dict[str, float]]:
    """The least-squares slope of each such column's effect, which is what goes on beyond it."""
    found, tariff = {}, fitted.tariff
    for at, years in _years(fitted).items():
        values, exposure = (
            each[: len(years)] for each in (tariff.tables[at].values, tariff.tables[at].exposure)
        )
        lever = exposure * (years - np.average(years, weights=exposure))
        lever /= lever @ years
        trend = _without_swings(fitted, at)
        slope = lever @ main_effect(trend, at, values)
        # The slope is the first value's effect less this weighted mean of all.
        reference = np.array([values, (np.arange(len(years)) == 0) - lever])
        reach = half_width(
            trend.tariff.effects.effect_variance(trend, at, values[:1], reference), confidence
        )[0]
        rates = np.expm1(np.minimum(slope + reach * np.array([0, -1, 1]), 700)).tolist()
        found[fitted.units.encoder.names[at]] = dict(
            zip(("rate", "lower", "upper"), rates, strict=True)
        )
    return found


def period_variance(fitted: FittedModel, power: float) -> float:
    """DerSimonian and Laird's estimate, from the years' observed levels about their line.

    The period is the column of dates or years that spans the fewest.
    """
    columns, tariff = _years(fitted), fitted.tariff
    if not columns:
        return 0.0
    at = min(columns, key=lambda at: np.ptp(columns[at]))
    table, count = tariff.tables[at], len(columns[at])
    years, places = np.unique(np.floor(columns[at]), return_inverse=True)
    flat = table.expected[:count] / np.exp(main_effect(fitted, at, table.values[:count]))
    figures = table.exposure[:count], table.observed[:count], table.expected[:count], flat
    sums = np.array([np.bincount(places, each) for each in figures])
    is_used = sums[1] > 0
    if is_used.sum() < 3:
        return 0.0
    exposure, observed, expected, flat = sums[:, is_used]
    sampling = tariff.dispersion * (expected / exposure) ** (power - 2) / exposure
    weights = 1 / (sampling + tariff.loading_variance * expected.sum() / expected)
    line = np.column_stack([np.ones(len(weights)), years[is_used] - years.mean()])
    basis = np.linalg.qr(line * np.sqrt(weights[:, None]))[0]
    levels = np.log(observed / flat) * np.sqrt(weights)
    surplus = np.sum((levels - basis @ (levels @ basis)) ** 2) - (len(weights) - 2)
    return max(float(surplus / (weights @ (1 - np.sum(basis**2, axis=1)))), 0.0)
