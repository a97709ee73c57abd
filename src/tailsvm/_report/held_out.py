"""The model refitted without some rows, and checked on those as `tailsvm evaluate` would."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._errors import DataWarning, InputError
from tailsvm._estimators.protocol import Description
from tailsvm._evaluation import Evaluation, Forecast, assess, forecast
from tailsvm._evaluation.chance import Weights
from tailsvm._io.tables import TrainingTable
from tailsvm._report import sampling
from tailsvm._report.case import Case
from tailsvm._runtime.arrays import Array

TOL = 1e-4  # A gap far below what held-out rows can tell.
_MOST_GROUPINGS = 6  # Charts, which fill a page.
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

    @cached_property
    def weights(self) -> Weights:
        """Those of the tested rows."""
        return Weights.of(self.table, self.case.origin.weight_kind)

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

    @cached_property
    def evaluation(self) -> Evaluation:
        """The sums and tests of that."""
        kind = self.case.origin.weight_kind
        return assess(
            self.own, self.table, kind, n_training=Weights.of(self.fits[0].table, kind).count
        )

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
        return f"On {len(own):,} held-out rows it predicts {clauses}.", is_weak

    @property
    def method(self) -> str:
        """How these figures came about, in words."""
        case, count = self.case, len(self.fits)
        times = {1: "once", 2: "twice"}.get(count, f"{count} times")
        text = (
            f"These figures come from {len(self.table.y):,} held-out rows. The model was refitted "
            f"{times} without them, on {len(self.fits[0].y):,} of its {len(case.y):,} rows."
        )
        text += " With all of them it should do a little better." * (
            2 * len(self.fits[0].y) <= len(case.y) + 1
        )
        flattery = " Its settings were chosen on all rows, which flatters it a little."
        return text + flattery * (case.is_learnt and not case.about.relativities)


def held_out(case: Case, order: Array, by: list[str]) -> HeldOut:
    """Deal the rows in this order into folds. A tariff is also checked `by` its main columns."""
    plan = _plan(case)
    rows = sampling.thinned(order, max(plan.most_rows, len(order) // 5))
    hands = sampling.folds(len(rows), plan.folds if len(rows) > 2 * plan.enough else _Plan.folds)
    if case.has_classes:  # One fold could take all of a class of two rows.
        _, firsts, counts = np.unique(case.y[rows], return_index=True, return_counts=True)
        hands[firsts[counts <= 2]] = -1
    splits: list[tuple[Array, Array]] = []
    for hand in np.unique(hands[hands >= 0]) if len(rows) > 1 else ():
        if sum(len(test) for _, test in splits) < plan.enough:
            splits.append((rows[hands != hand], rows[hands == hand]))
    if not splits:
        raise InputError("There are too few rows, or too few of each class, to hold any out.")
    fits = _refits(case, [train for train, _ in splits])
    table = case.table.take(np.concatenate([test for _, test in splits]))
    if case.about.relativities:
        table = replace(table, others=table.X[:, by[:_MOST_GROUPINGS]])
    return HeldOut(case, fits, [case.table.take(test) for _, test in splits], table)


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
