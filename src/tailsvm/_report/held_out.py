"""The model refitted without some rows, and checked on those as `tailsvm evaluate` would."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailsvm._errors import InputError
from tailsvm._evaluation import Evaluation, Forecast, assess, forecast
from tailsvm._evaluation.chance import Weights
from tailsvm._io.tables import Table
from tailsvm._report import sampling
from tailsvm._report.case import Case
from tailsvm._runtime.arrays import Array
from tailsvm.kernels._additive import Additive
from tailsvm.tails import TailWarning

FOLDS = 5
TOL = 1e-4  # A gap far below what held-out rows can tell.
# No further fold is fitted once so many rows are tested. A tariff's rows are mostly zeros.
_ENOUGH, _ENOUGH_OF_MEAN = 950, 9_500
_MOST_ROWS = 200_000  # Of all folds together.
_MOST_GROUPINGS = 6
DECILES = tuple(step / 10 for step in range(1, 10))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each of the `fits` is tested on its own part of `table`, which `tests` has one by one."""

    case: Case
    fits: list[Case]
    tests: list[Table]
    table: Table

    @cached_property
    def weights(self) -> Weights:
        """Those of the tested rows."""
        return Weights.of(self.table, self.case.origin.weight_kind)

    def gather(self, predict: Callable[[Case, Table], Array]) -> Array:
        """A row for each tested row, from the fit that did not see it."""
        parts = zip(self.fits, self.tests, strict=True)
        return np.vstack([predict(fit, test).reshape(len(test.y), -1) for fit, test in parts])

    def forecast(self, levels: tuple[float, ...]) -> Forecast:
        """What the fits say of the tested rows."""
        parts = zip(self.fits, self.tests, strict=True)
        return Forecast.joined([forecast(fit.model, test, levels) for fit, test in parts])

    @cached_property
    def evaluation(self) -> Evaluation:
        """The sums and tests of that."""
        self.case.check_range()
        origin = self.case.origin
        found = self.forecast(origin.tail_levels + origin.levels)
        return assess(found, self.table, origin.weight_kind)

    @property
    def method(self) -> str:
        """How these figures came about, in words."""
        case, count = self.case, len(self.fits)
        text = (
            f"These figures come from {len(self.table.y):,} held-out rows. The model was refitted "
            f"{'once' if count == 1 else f'{count} times'} without them, on "
            f"{len(self.fits[0].y):,} of its {len(case.y):,} rows."
        )
        is_learnt = case.about.is_tuned or isinstance(case.about.fitted.kernel, Additive)
        flattery = " Its settings were chosen on all rows, which flatters it a little."
        return text + flattery * (is_learnt and case.X.width > 0)


def held_out(case: Case, order: Array, by: list[str]) -> HeldOut:
    """Deal the rows in this order into folds. A tariff is also checked `by` its main columns."""
    rows = sampling.thinned(order, _MOST_ROWS)
    hands = sampling.folds(len(rows), FOLDS)
    if case.kind == "classification":  # The fit must know each class, so its first row stays in.
        hands[np.unique(case.y[rows], return_index=True)[1]] = -1
    parts, fits = [], []
    for hand in np.unique(hands[hands >= 0]) if len(rows) > 1 else ():
        if sum(map(len, parts)) < (_ENOUGH_OF_MEAN if case.kind == "mean" else _ENOUGH):
            parts.append(rows[hands == hand])
            with warnings.catch_warnings(action="ignore", category=TailWarning):
                fits.append(case.refitted(case.table.take(rows[hands != hand]), TOL))
    if not parts:
        raise InputError("There are too few rows, or too few of each class, to hold any out.")
    table = case.table.take(np.concatenate(parts))
    if case.kind == "mean":
        table = replace(table, others=table.X[:, by[:_MOST_GROUPINGS]])
    return HeldOut(case, fits, [case.table.take(part) for part in parts], table)
