"""The model refitted without some rows, and checked on those as `tailsvm evaluate` would.

The rows of one risk stay together, so that the figures are those for new business. Where no risk
recurs, a tariff is tested as it is used: on the last period, if the table says which that is.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tailsvm._errors import DataWarning, InputError
from tailsvm._estimators.protocol import Description
from tailsvm._evaluation import Evaluation, Forecast, forecast
from tailsvm._evaluation.assessment import assess
from tailsvm._evaluation.chance import Weights, risks
from tailsvm._evaluation.groupings import numbers, period_column
from tailsvm._evaluation.rows import Rows
from tailsvm._io.tables import TrainingTable
from tailsvm._report import sampling, words
from tailsvm._report.case import Case
from tailsvm._runtime.arrays import Array

TOL = 1e-4  # A gap far below what held-out rows can tell.
_RECURRING = 1.1  # Rows for each risk. With fewer, remembering a risk could gain next to nothing.
_CLEAR = 2.0  # standard errors


@dataclass(frozen=True)
class _Plan:
    """`most_rows` are dealt into `folds`, and these are refitted until `enough` rows are tested."""

    folds: int = 5
    enough: int = 750
    most_rows: int = 20_000  # Or a fifth of the table, if that is more.


def _plan(case: Case) -> _Plan:
    if case.about.relativities:  # A tariff's rows are mostly zeros, so it takes more of them.
        return _Plan(enough=5_000, most_rows=100_000)
    # A distribution's refit costs most of its fit, and its tail takes many rows to test.
    return _Plan(folds=2) if case.about.distribution else _Plan()


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each of the `fits` is tested on its own part of `table`, which `tests` has one by one."""

    case: Case
    fits: list[Case]
    tests: list[TrainingTable]
    table: TrainingTable
    what: str  # "other policyholders", "the last period" or "other rows"
    how: str  # A sentence on how they were chosen.

    @cached_property
    def weights(self) -> Weights:
        """Those of the tested rows. A row was held out whole, so its repeats count as one."""
        return Weights.of(self.table, self.case.origin.weight_kind).as_copies

    def forecast_by(self, models: Iterable[Description]) -> Forecast:
        """What a model for each fold says of the tested rows, beside the constant of its fit."""
        self.case.check_range()
        levels = self.case.origin.tail_levels + self.case.origin.levels
        parts = zip(models, self.tests, self.fits, strict=True)
        return Forecast.joined([forecast(m, test, levels, fit.table) for m, test, fit in parts])

    @cached_property
    def own(self) -> Forecast:
        """That of the fits."""
        return self.forecast_by(fit.about for fit in self.fits)

    def evaluation(self, by: Sequence[str] = ()) -> Evaluation:
        """The sums and tests of that, also by some features."""
        n_training = self.weights.count * len(self.fits[0].y) / len(self.table.y)
        return assess(Rows(self.table, self.own, self.weights), list(by), n_training)

    def mean(self, values: Array) -> Any:
        """Over the tested rows."""
        return np.average(values, axis=0, weights=self.weights.values)

    def standard_score(self, differences: Array) -> float:
        """Their mean, in standard errors. A difference that is only rounding has none."""
        mean, variance = self.weights.mean(differences)
        return mean / max(variance**0.5, 1e-4 * self.case.spread * bool(self.own.centre), 1e-9)

    def verdict(self, rivals: dict[str, Array]) -> tuple[str, bool]:
        """The model against rivals' losses in words, and whether that is poor. The last is flat."""
        own = self.own.loss
        scores = {name: self.standard_score(own - theirs) for name, theirs in rivals.items()}
        groups: dict[str, list[str]] = {}
        for name, score in sorted(scores.items(), key=lambda item: item[1]):
            word = "clearly better than" if score < -_CLEAR else "about as well as"
            groups.setdefault("worse than" if score > _CLEAR else word, []).append(name)
        clauses = ", and ".join(f"{word} {' and '.join(names)}" for word, names in groups.items())
        is_weak = "worse than" in groups or [*scores.values()][-1] > -_CLEAR
        what = f" ({self.what})" * (self.what != "other rows" or bool(self.case.about.relativities))
        return f"On {len(own):,} held-out rows{what} it predicts {clauses}.", is_weak

    @property
    def method(self) -> str:
        """How these figures came about, in words."""
        case, count = self.case, len(self.fits)
        times = {1: "once", 2: "twice"}.get(count, f"{count} times")
        text = (
            f"These figures come from {len(self.table.y):,} held-out rows. {self.how} The model "
            f"was refitted {times} without them, on {len(self.fits[0].y):,} of its "
            f"{len(case.y):,} rows."
        )
        text += " With all of them it should do a little better." * (
            2 * len(self.fits[0].y) <= len(case.y) + 1
        )
        flattery = " Its settings were chosen on all rows, which flatters it a little."
        return text + flattery * (case.is_learnt and not case.about.relativities)


def held_out(case: Case, order: Array) -> HeldOut:
    """Split the rows, which come in this `order`, and refit."""
    plan, risk, table = _plan(case), risks(case.table.take(order)), case.table
    risk = np.arange(len(order)) if risk is None else risk
    budget, n_risks = max(plan.most_rows, len(order) // 5), len(np.unique(risk))
    what, how, splits = "other rows", "They are drawn from the whole table.", []
    if len(order) > _RECURRING * n_risks:
        what = "other policyholders" if case.about.relativities else "other risks"
        same = "are plainly one risk again" if table.id is None else f"share a {table.id.name}"
        how = f"They are {what}, as new business would be: rows that {same} were kept together."
    elif case.about.relativities:
        period = period_column([table.date] if table.date is not None else list(table.X))
        if period is not None and (splits := _last_period(period, order, budget)):
            first = words.label(period[splits[0][1]].min())
            what, how = (
                "the last period",
                f"They are the last period: {period.name} from {first} on.",
            )
        else:
            what, how = (
                "other policyholders",
                "No risk plainly recurs, so they count as other policyholders.",
            )
    if not (splits := splits or _folds(case, order, risk, plan, budget)):
        raise InputError("There are too few rows, or too few of each class, to hold any out.")
    fits = _refits(case, [train for train, _ in splits])
    tested = table.take(np.concatenate([test for _, test in splits]))
    return HeldOut(case, fits, [table.take(test) for _, test in splits], tested, what, how)


def _last_period(period: pl.Series, order: Array, budget: int) -> list[tuple[Array, Array]]:
    """About the last fifth of the rows, unless too few are left to show a trend."""
    times = numbers(period)[order]
    is_last = times >= np.quantile(times, 1 - 1 / _Plan.folds, method="higher")
    if is_last.mean() > 0.5 or len(np.unique(times[~is_last])) < 2:
        return []
    train, test = (sampling.thinned(order[rows], budget) for rows in (~is_last, is_last))
    return [(train, test)]


def _folds(
    case: Case, order: Array, risk: Array, plan: _Plan, budget: int
) -> list[tuple[Array, Array]]:
    """Deal whole risks into folds, in the order of their last rows."""
    last = np.zeros(risk.max() + 1, int)
    last[risk] = np.arange(len(risk))
    chosen = sampling.thinned(np.argsort(last), round(len(last) * budget / len(order)))
    folds, count = (
        np.full(len(last), -1),
        plan.folds if len(order) > 2 * plan.enough else _Plan.folds,
    )
    folds[chosen] = sampling.folds(len(chosen), count)
    rows, hands = order[folds[risk] >= 0], folds[risk][folds[risk] >= 0]
    splits: list[tuple[Array, Array]] = []
    for hand in np.unique(hands) if len(chosen) > 1 else ():
        is_test = hands == hand
        if case.has_classes:  # A class that the fit would not see stays with it.
            is_test &= np.isin(case.y[rows], case.y[rows[~is_test]])
        if is_test.any() and sum(len(test) for _, test in splits) < plan.enough:
            splits.append((rows[~is_test], rows[is_test]))
    return splits


def _refits(case: Case, parts: list[Array]) -> list[Case]:
    """Warnings of single rows are dropped: they go by other numbers, and have their own section."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", DataWarning)
        fits = [case.refitted(case.table.take(rows), TOL) for rows in parts]
    for each in caught:
        if not getattr(each.message, "rows", ()):
            warnings.warn(f"In a refit: {each.message}", each.category, stacklevel=1)
    return fits
