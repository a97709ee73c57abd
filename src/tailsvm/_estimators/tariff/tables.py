"""A fit as a tariff: a base rate, a table of factors for each column, and a loading."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tailsvm._additive.axes import Bins
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff import settings
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.factors import Role
from tailsvm._estimators.tariff.intervals import effect_reach
from tailsvm._estimators.tariff.kernel_effects import KernelEffects
from tailsvm._estimators.tariff.rates import Rates
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.series import read_series
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources

BASE, INTERACTIONS = "base", "interactions"
_LARGEST_EXPONENT = 700.0  # exp is finite up to here.
_MICROSECONDS = 864e8  # In a day.


@dataclass(frozen=True, eq=False)
class OneWay:
    """Training totals by a column's encoded `values`. A number counts for the nearest of them."""

    values: Array
    exposure: Array
    observed: Array
    expected: Array


def places_of(values: Array, x: Array) -> Array:
    """The place of each x among listed values; one beyond them for a missing one that they lack."""
    numbers = values[~np.isnan(values)]
    places = Bins(numbers[:-1] / 2 + numbers[1:] / 2).cells(x, len(numbers) + 2)
    return np.minimum(places, len(numbers))


@dataclass(frozen=True, eq=False)
class Experience:
    """The known policyholders' rising identifiers, and each one's own credibility factor."""

    ids: Array
    factors: Array

    def __call__(self, ids: Array) -> Array:
        """It is 1 for a policyholder who is not known."""
        places = np.searchsorted(self.ids, ids)
        is_known = np.append(self.ids, np.nan)[places] == ids
        return np.where(is_known, np.append(self.factors, 1.0)[places], 1.0)


@dataclass(frozen=True, eq=False)
class Tariff:
    """The mean is exposure · `rates.unit` · exp(f + offset) · `balance` · `loading`.

    `dispersion` is in the caller's units, and `loading_variance` is that of the loading's log.
    `cell_exposure` has the training exposure in the joined tables of the function's terms.
    """

    rates: Rates
    balance: float
    loading: float
    loading_variance: float
    dispersion: float
    tables: list[OneWay]
    effects: AdditiveEffects | KernelEffects
    roles: dict[int, Role] = field(default_factory=dict)
    heterogeneity: float = 0.0
    experience: Experience | None = None
    cell_exposure: Array | None = None
    has_offset: bool = False
    has_exposure: bool = False

    @property
    def log_level(self) -> float:
        return math.log(self.rates.unit * self.balance * self.loading)

    def role(self, at: int) -> Role:
        return self.roles.get(at, Role())


def exp(x: Any) -> Array:
    return np.exp(np.clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


def position_of(fitted: FittedModel, column: str | int) -> int:
    """A column by its name, or else by its position."""
    return settings.position_of(fitted.units.encoder, column)


def main_effect(fitted: FittedModel, at: int, x: Array) -> Array:
    """A column's log relativities."""
    return fitted.tariff.effects.effect(fitted, (at,), x[:, None]) - _at_one(fitted, at)


def _at_one(fitted: FittedModel, at: int) -> float:
    """The effect whose relativity is 1: the base's, or else the mean over the exposure."""
    tariff, base = fitted.tariff, fitted.tariff.role(at).base
    values, weights = tariff.tables[at].values, tariff.tables[at].exposure
    if base is not None:
        values, weights = np.array([base]), np.ones(1)
    return float(np.average(tariff.effects.effect(fitted, (at,), values[:, None]), weights=weights))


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
    effect, base = main_effect(fitted, at, x), tariff.role(at).base
    down, up = effect_reach(
        fitted, at, x, None if base is None else np.array([[base], [1]]), confidence
    )
    return {
        "value": shown,
        "relativity": exp(effect),
        "lower": exp(effect - down),
        "upper": exp(effect + up),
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
    part, grid = partial(fitted.tariff.effects.effect, fitted), np.meshgrid(*values, indexing="ij")
    X = np.column_stack([each.ravel() for each in grid])
    mains = sum(part((at,), X[:, [k]]) for k, at in enumerate(positions))
    joint = part(positions, X) - mains
    if isinstance(fitted.tariff.effects, KernelEffects):  # Its effects each hold a constant.
        joint -= joint.mean()
    return exp(joint).reshape(grid[0].shape)


def _base(fitted: FittedModel) -> float:
    """f where every relativity is 1 and nothing interacts."""
    at_one = sum(_at_one(fitted, at) for at in range(len(fitted.tariff.tables)))
    return fitted.tariff.effects.level(fitted) + at_one


def variances(fitted: FittedModel) -> dict[str | int, float]:
    """Of each factor's logarithm, over the exposure."""
    found = {}
    for at, (name, table) in enumerate(
        zip(factor_names(fitted), fitted.tariff.tables, strict=True)
    ):
        effect = main_effect(fitted, at, table.values)
        effect -= np.average(effect, weights=table.exposure)
        found[name] = float(np.average(effect**2, weights=table.exposure))
    return found | {INTERACTIONS: fitted.tariff.effects.interaction_variance(fitted)}
