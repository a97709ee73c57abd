"""A fit as a tariff: a base rate, a table of factors for each column, and a loading."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import ndtri

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff.effects import Effects, KernelEffects
from tailsvm._estimators.tariff.policies import Rates
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.series import label_of, read_series
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources

BASE, INTERACTIONS = "base", "interactions"
_LISTED, _BANDS = 1000, 100  # A number with more values than the first is cut into the second.
_LARGEST_EXPONENT = 700.0  # exp is finite up to here.
_MICROSECONDS = 864e8  # In a day.


@dataclass(frozen=True, eq=False)
class OneWay:
    """Training totals by a column's encoded `values`. A number counts for the nearest of them."""

    values: Array
    exposure: Array
    observed: Array
    expected: Array


def listed_values(column: Column, x: Array, weights: Array, is_all: bool) -> Array:
    """A category's codes; or rising numbers, and then NaN if the column has gaps."""
    if column.n_levels:
        return np.arange(column.n_levels, dtype=float)
    values, inverse = np.unique(x[~np.isnan(x)], return_inverse=True)
    if len(values) > _LISTED and not is_all:
        # Bands of equal exposure would leave out a long tail, and those of equal width the body.
        ranks = np.cumsum(np.bincount(inverse, weights[~np.isnan(x)]))
        places = ranks / ranks[-1] + (values / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2)
        chosen = np.searchsorted(places, np.linspace(places[0], places[-1], _BANDS))
        values = values[np.unique(chosen)]
    values = values if len(values) or column.is_empty else np.array([column.low])
    return np.append(values, [np.nan] * column.has_gaps)


def places_of(values: Array, x: Array) -> Array:
    """The place of each x among listed values; one beyond them for a gap that they lack."""
    numbers = values[~np.isnan(values)]
    places = np.searchsorted(numbers[:-1] / 2 + numbers[1:] / 2, x)
    return np.where(np.isnan(x), len(numbers), places)


@dataclass(frozen=True, eq=False)
class Tariff:
    """The mean is exposure · `rates.unit` · exp(f + offset) · `balance` · `loading`.

    `dispersion` is in the caller's units, and `loading_variance` is that of the loading's log.
    """

    rates: Rates
    balance: float
    loading: float
    loading_variance: float
    dispersion: float
    tables: list[OneWay]
    effects: Effects

    @property
    def log_level(self) -> float:
        return math.log(self.rates.unit * self.balance * self.loading)


def in_declared_order(fitted: FittedModel, X: Any) -> FittedModel:
    """The tables of a frame's ordered categories follow that order. A gap stays last."""
    frame, ordered = nw.from_native(X, pass_through=True), list(fitted.tariff.tables)
    dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    for at, (dtype, column) in enumerate(zip(dtypes, fitted.units.encoder.columns, strict=False)):
        if isinstance(dtype, nw.Enum) and column.n_levels:
            ranks = {label_of(label): rank for rank, label in enumerate(dtype.categories)}
            keys = [
                ranks.get(label, len(ranks)) for label in shown_values(column, ordered[at].values)
            ]
            order = np.argsort(keys, kind="stable")
            ordered[at] = OneWay(*(each[order] for each in vars(ordered[at]).values()))
    return replace(fitted, tariff=replace(fitted.tariff, tables=ordered))


def exp(x: Any) -> Array:
    return np.exp(np.clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


def half_width(variance: Array, confidence: float) -> Array:
    if isinstance(confidence, str | None) or not 0 < confidence < 1:
        raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence!r}.")
    return ndtri((1 + confidence) / 2) * np.sqrt(variance)


def position_of(fitted: FittedModel, column: str | int) -> int:
    """A column by its name, or else by its position."""
    names = fitted.units.encoder.names
    if column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
    raise InputError(f"The model has no column {column!r}. Its columns are {shown}.")


def main_effect(fitted: FittedModel, at: int, x: Array) -> Array:
    """A column's log relativities: its part, less that part's mean over the exposure."""
    table = fitted.tariff.tables[at]
    parts = fitted.tariff.effects.part(fitted, (at,), np.append(x, table.values)[:, None])
    return parts[: len(x)] - np.average(parts[len(x) :], weights=table.exposure)


def relativities(
    fitted: FittedModel, column: str | int, values: Any, confidence: float
) -> dict[str, Array]:
    at, tariff = position_of(fitted, column), fitted.tariff
    known, table = fitted.units.encoder.columns[at], tariff.tables[at]
    x, shown, totals = table.values, shown_values(known, table.values), table
    if values is not None:
        shown = np.atleast_1d(np.asarray(values, object if known.n_levels else None))
        if shown.size == 0:
            raise InputError("at is empty; give one or more values, or None for all.")
        series = read_series(shown, known.name)
        if known.kind == "date" and series.kind == "category":
            series = read_series(shown.astype("datetime64[us]"), known.name)
        x = known.encode(series).astype(float)
        is_outside = x < 0 if known.n_levels else (x < known.low) | (x > known.high)
        places = (
            np.argsort(table.values)[x.astype(int)]
            if known.n_levels
            else places_of(table.values, x)
        )
        places = np.where(is_outside, len(table.values), places)
        totals = OneWay(*(np.append(each, 0.0)[places] for each in vars(table).values()))
    effect = main_effect(fitted, at, x)
    reach = half_width(tariff.effects.part_variance(fitted, at, x, table), confidence)
    return {
        "value": shown,
        "relativity": exp(effect),
        "lower": exp(effect - reach),
        "upper": exp(effect + reach),
        **{name: each.copy() for name, each in vars(totals).items() if name != "values"},
    }


def shown_values(column: Column, values: Array) -> Array:
    """Encoded values as the caller knows them. A gap is None, NaN or NaT."""
    if column.n_levels:
        return np.array([*column.categories, None], object)[values.astype(int)]
    if column.kind == "number":
        return values.copy()
    times = np.datetime64(0, "us") + np.round(values * _MICROSECONDS).astype("timedelta64[us]")
    return times if np.nanmax(values % 1) else times.astype("datetime64[D]")


def factor_names(fitted: FittedModel) -> list[str | int]:
    """A column that has a reserved name gets an underscore or more."""
    names = fitted.units.encoder.names
    for at, name in enumerate(names):
        while name in (BASE, INTERACTIONS) or name in names[:at] + names[at + 1 :]:
            name = names[at] = f"{name}_"
    return names


def contributions(fitted: FittedModel, X: Array, resources: Resources) -> dict[str | int, Array]:
    tariff: Tariff = fitted.tariff
    mains = [main_effect(fitted, at, x) for at, x in enumerate(X.T)]
    base = _base(fitted)
    joint = fitted.values(X, resources)[:, 0] - base - sum(mains)
    joint[np.abs(joint) < 1e-12] = 0  # Rounding, in a tariff that has no interactions.
    return {
        BASE: np.full(len(X), math.exp(base + tariff.log_level)),
        **dict(zip(factor_names(fitted), map(exp, mains), strict=True)),
        INTERACTIONS: exp(joint),
    }


def interaction(fitted: FittedModel, positions: tuple[int, ...], values: list[Array]) -> Array:
    """The factor that some columns add to their relativities, on the grid of their `values`."""
    part, grid = partial(fitted.tariff.effects.part, fitted), np.meshgrid(*values, indexing="ij")
    X = np.column_stack([each.ravel() for each in grid])
    mains = sum(part((at,), X[:, [k]]) for k, at in enumerate(positions))
    joint = part(positions, X) - mains
    if isinstance(fitted.tariff.effects, KernelEffects):  # Its parts each hold a constant.
        joint -= joint.mean()
    return exp(joint).reshape(grid[0].shape)


def _base(fitted: FittedModel) -> float:
    """f where every relativity is 1 and nothing interacts."""
    return fitted.tariff.effects.level(fitted) + sum(
        np.average(fitted.tariff.effects.part(fitted, (at,), t.values[:, None]), weights=t.exposure)
        for at, t in enumerate(fitted.tariff.tables)
    )


def variances(fitted: FittedModel) -> dict[str | int, float]:
    """Of each factor's logarithm, over the exposure."""
    found = {}
    for at, (name, table) in enumerate(
        zip(factor_names(fitted), fitted.tariff.tables, strict=True)
    ):
        effect = main_effect(fitted, at, table.values)
        found[name] = float(np.average(effect**2, weights=table.exposure))
    return found | {INTERACTIONS: fitted.tariff.effects.interaction_variance(fitted)}
