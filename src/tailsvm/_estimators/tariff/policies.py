"""Rows with an amount y and an exposure, and their way to the rates that the solver fits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tailsvm._additive import evidence
from tailsvm._additive.families import LogLink
from tailsvm._errors import InputError
from tailsvm._estimators.problem import read
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.response import Response, per_row
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array, spread_rows

_EXTREME = 1e50  # A rate and its weight, and products of a few such, are then finite.
_LARGEST_OFFSET = 100.0  # Likewise.


class PolicyData(NamedTuple):
    """The arguments of `fit`, as the caller gave them."""

    X: Any
    y: Any
    sample_weight: Any
    exposure: Any
    offset: Any


def read_policies(
    spec: Spec, X: Any, y: Any, sample_weight: Any, exposure: Any, offset: Any
) -> Dataset:
    """Checked training data. A row without exposure has no weight, and teaches no category."""
    data = read(spec, X, y, sample_weight, offset)
    response = with_exposure(data.response, exposure, spec.loss.power)
    if not response.weights.any():
        raise InputError("Every exposure is zero; at least one must be positive.")
    if response.weights is not data.response.weights:
        data = read(spec, X, y, response.weights, offset)
    return replace(data, response=response)


def with_exposure(response: Response, exposure: Any, power: float) -> Response:
    """Refuse what the family cannot produce, by its row."""
    y, weights, offset = response.y, response.weights, response.offset
    exposure = checked_exposure(exposure, len(y))
    is_idle, is_used = exposure == 0, weights > 0
    _refuse(y < 0, "y must not be negative", y, "Net refunds off their claims, or drop them")
    remedy = "Correct the exposure, or drop the row"
    _refuse(is_idle & is_used & (y > 0), "y must be 0 where the exposure is 0", y, remedy)
    if power == 2:
        remedy = "Use a power below 2, or keep only the rows with a claim"
        _refuse(is_used & ~is_idle & (y == 0), "y must be positive with power=2", y, remedy)
    for name, values in (("y", y), ("exposure", exposure)):
        is_extreme = (values > _EXTREME) | ((values > 0) & (values < 1 / _EXTREME))
        _refuse(is_extreme, f"{name} must be 0 or from 1e-50 to 1e50", values, "Check its unit")
    if offset is not None:
        remedy = "It is a logarithm: pass the log of a factor"
        _refuse(np.abs(offset) > _LARGEST_OFFSET, "offset must lie within ±100", offset, remedy)
    weights = weights * ~is_idle if is_idle.any() else weights
    return replace(response, weights=weights, exposure=exposure)


def refuse_exposure(model: Any, exposure: Any, offset: Any) -> None:
    """For a model that is no tariff."""
    if exposure is not None or offset is not None:
        kind = type(model).__name__
        raise InputError(f"exposure and offset are for KernelTweedieRegressor, not for {kind}.")


def checked_exposure(exposure: Any, n_rows: int) -> Array:
    values = per_row(1.0 if exposure is None else exposure, "exposure", n_rows)
    _refuse(values < 0, "exposure must not be negative", values, "Correct it, or drop the row")
    return values


def _refuse(is_bad: Array, rule: str, values: Array, remedy: str) -> None:
    if is_bad.any():
        row, count = int(is_bad.argmax()), int(is_bad.sum())
        others = f", and {count - 1:,} more break the rule" * (count > 1)
        raise InputError(f"{rule}, but row {row} has {values[row]:g}{others}. {remedy}.")


def first_rows(X: Array) -> Array:
    """The first row of each cell, among merged rows. A cell is the rows with the same X."""
    same = np.arange(1, len(X))
    for x in X.T:
        before, after = x[same - 1], x[same]
        same = same[(before == after) | (np.isnan(before) & np.isnan(after))]
    return np.delete(np.arange(len(X)), same)


@dataclass(frozen=True)
class Excess:
    """What a risk's y has beyond `rate` · exposure + `threshold` counts with this `weight`.

    `Pooling` says what a risk is. So it does not matter how a policy is cut into rows.
    """

    threshold: float
    weight: float
    rate: float
    is_by_cell: bool

    def risks(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Each risk's y, its `rate` · exposure, and its number of rows."""
        usual = self.rate * np.asarray(rows.response.exposure)
        if not self.is_by_cell:
            return rows.y, usual, np.ones(len(usual), int)
        firsts = first_rows(rows.X)
        totals, usual = (np.add.reduceat(rows.weights * v, firsts) for v in (rows.y, usual))
        return totals, usual, np.diff(firsts, append=len(rows.y))

    def __call__(self, rows: Rows) -> Array:
        totals, usual, lengths = self.risks(rows)
        kept = np.minimum(totals, usual + self.threshold) / np.where(totals > 0, totals, 1)
        return rows.y * np.repeat(kept + self.weight * (1 - kept), lengths)


@dataclass(frozen=True)
class Rates:
    """The solver's y is what the curves see of y, per exposure. Its weight is the exposure.

    Amounts are counted in `amount` and exposures in `exposure`, so that no unit matters.
    """

    cap: float | None
    amount: float
    exposure: float
    excess: Excess | None = None

    @property
    def unit(self) -> float:
        """The rate that the solver calls 1."""
        return self.amount / self.exposure

    def seen(self, rows: Rows) -> Array:
        """The amounts up to the `cap`, or with less than all of their `excess`."""
        if self.excess is not None:
            return self.excess(rows)
        return rows.y if self.cap is None else np.minimum(rows.y, self.cap)

    def __call__(self, rows: Rows) -> Rows:
        given = rows.response
        assert given.exposure is not None
        exposure = given.exposure / self.exposure
        y = self.seen(rows) / self.amount / exposure
        response = replace(given, y=y, weights=given.weights * exposure, exposure=exposure)
        return Rows(rows.X, response, rows.origin)


@dataclass(frozen=True)
class Pooling:
    """How rows become risks. If it `is_by_cell`, a cell is one risk, however it is cut into rows.

    The loss is the same either way. But the pieces of one policy are not independent, and taken
    as such they would make the noise look smaller than it is.
    """

    rates: Rates
    power: float
    levels: tuple[int, ...]
    is_by_cell: bool


@dataclass(frozen=True, eq=False)
class Risks:
    """Independent observations of a rate, as learning takes them."""

    rows: evidence.CountedRows
    y: Array
    power: float

    @property
    def family(self) -> LogLink:
        return LogLink(self.y, self.power)

    def take(self, order: Array | slice) -> "Risks":
        rows = self.rows
        offset = np.broadcast_to(rows.offset, len(self.y))[order]
        taken = rows.X[order], rows.levels, rows.weights[order], rows.counts[order], offset
        return Risks(type(rows)(*taken), self.y[order], self.power)

    def pearson(self, t: Array) -> tuple[Array, Array]:
        """At the log rates t: each risk's information, and the sums that `dispersion` takes."""
        rows = self.rows
        score, information = (rows.weights * v for v in self.family(t + rows.offset, rows.weights))
        sums = [score @ (score / rows.counts), information.sum(), rows.counts.sum()]
        return information, np.array(sums)


def dispersion(sums: Array, freedom: float) -> float:
    """Pearson's dispersion, as a ratio of sums, so that no row of tiny exposure can decide it."""
    squares, information, count = sums.tolist()
    return max(squares / information / max(1 - freedom / count, 0.05), 1e-12)


class Policies:
    """A block of merged rows in the caller's units. Its methods give sums over those rows."""

    def __init__(self, rows: Rows) -> None:
        assert rows.response.exposure is not None
        self.rows, self.exposure = rows, rows.response.exposure
        self.state: Any = None

    @cached_property
    def firsts(self) -> Array:
        return first_rows(self.rows.X)

    def on_state(self, function: Callable[..., Any], *args: Any) -> Any:
        """`state` is what the present step of the fit keeps beside these rows."""
        return function(self.state, *args)

    def sums(self, rates: Rates) -> Array:
        """The totals of weight, of exposure and of the amounts that the curves see."""
        weights = self.rows.weights
        return np.array([weights.sum(), weights @ self.exposure, weights @ rates.seen(self.rows)])

    def cell_counts(self) -> Array:
        """The cells without a claim, and those with one."""
        return np.bincount(self._has_claim, minlength=2)

    def sample(self, chances: Array) -> list[Rows]:
        """Whole cells, by their chance without a claim and with one. Weights make up the rest."""
        if chances.min() == 1:
            return [self.rows]
        factors = np.zeros(len(self.firsts))
        for kind, chance in enumerate(chances):
            cells = np.flatnonzero(self._has_claim == kind)
            factors[cells[spread_rows(len(cells), chance)]] = 1 / chance
        factors = np.repeat(factors, np.diff(self.firsts, append=len(self.rows.y)))
        kept = np.flatnonzero(factors)
        response = self.rows.response.take(kept)
        response = replace(response, weights=response.weights * factors[kept])
        return [Rows(self.rows.X[kept], response, kept)]

    @cached_property
    def _has_claim(self) -> Array:
        return np.maximum.reduceat(self.rows.y, self.firsts) > 0

    def risks(self, pooling: Pooling) -> Risks:
        power, levels = pooling.power, pooling.levels
        rows, firsts = pooling.rates(self.rows), self.firsts
        y, weights, offset = rows.y, rows.weights, rows.response.offset
        if not pooling.is_by_cell:
            counts, given = self.rows.weights, 0.0 if offset is None else offset
            return Risks(evidence.CountedRows(rows.X, levels, weights, counts, given), y, power)
        totals = np.add.reduceat(weights, firsts)
        common: Array | float = 0.0
        if offset is not None:  # The one offset and rate that leave both terms of the loss alone.
            rate = max(2 - power, 1e-3)
            means = np.add.reduceat(weights * np.exp(rate * offset), firsts) / totals
            common = np.log(means) / rate
            own = offset - np.repeat(common, np.diff(firsts, append=len(y)))
            y = y * np.exp((1 - power) * own)
        X = rows.X if len(firsts) == len(y) else rows.X[firsts]
        pooled = evidence.CountedRows(X, levels, totals, np.ones(len(X)), common)
        return Risks(pooled, np.add.reduceat(weights * y, firsts) / totals, power)


#: `total(function, *args)` is the sum of `function(policies, *args)` over all blocks of rows.
Total = Callable[..., Any]
