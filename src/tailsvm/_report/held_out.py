"""The model refitted without some rows, and checked on those as `tailsvm evaluate` would."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._errors import DataWarning, InputError
from tailsvm._estimators.protocol import Description
from tailsvm._evaluation import Evaluation, Forecast, forecast
from tailsvm._evaluation.assessment import assess
from tailsvm._evaluation.chance import Weights
from tailsvm._evaluation.rows import Rows
from tailsvm._io.tables import TrainingTable
from tailsvm._report.case import Case
from tailsvm._report.splitting import Plan, Split, split
from tailsvm._runtime.arrays import Array

TOL = 1e-4  # A gap far below what held-out rows can tell.
_CLEAR = 2.0  # standard errors


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each of the `fits` is tested on its own part of `table`, which `tests` has one by one."""

    case: Case
    fits: list[Case]
    tests: list[TrainingTable]
    table: TrainingTable
    split: Split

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
        what = f" ({self.split.what})" * (self.split.what != "other rows")
        return f"On {len(own):,} held-out rows{what} it predicts {clauses}.", is_weak

    @property
    def method(self) -> str:
        """How these figures came about, in words."""
        case, count = self.case, len(self.fits)
        times = {1: "once", 2: "twice"}.get(count, f"{count} times")
        text = (
            f"These figures come from {len(self.table.y):,} held-out rows. {self.split.how} The "
            f"model was refitted {times} without them, on {len(self.fits[0].y):,} of its "
            f"{len(case.y):,} rows."
        )
        text += " With all of them it should do a little better." * (
            2 * len(self.fits[0].y) <= len(case.y) + 1
        )
        flattery = " Its settings were chosen on all rows, which flatters it a little."
        return text + flattery * (case.is_learnt and not case.about.relativities)


def held_out(case: Case, order: Array) -> HeldOut:
    """Split the rows, which come in this `order`, and refit."""
    plan = Plan(has_classes=case.has_classes)
    if case.about.relativities:  # A tariff's rows are mostly zeros, so it takes more of them.
        plan = replace(plan, enough=5_000, most_rows=100_000, is_tariff=True)
    elif (
        case.about.distribution
    ):  # A refit costs most of a fit, and a tail takes many rows to test.
        plan = replace(plan, folds=2)
    found = split(case.table, order, plan)
    if not found.pairs:
        raise InputError("There are too few rows, or too few of each class, to hold any out.")
    trains, tests = zip(*found.pairs, strict=True)
    tested = case.table.take(np.concatenate(tests))
    return HeldOut(case, _refits(case, trains), list(map(case.table.take, tests)), tested, found)


def _refits(case: Case, parts: Sequence[Array]) -> list[Case]:
    """Warnings of single rows are dropped: they go by other numbers, and have their own section."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", DataWarning)
        fits = [case.refitted(case.table.take(rows), TOL) for rows in parts]
    for each in caught:
        if not getattr(each.message, "rows", ()):
            warnings.warn(f"In a refit: {each.message}", each.category, stacklevel=1)
    return fits
