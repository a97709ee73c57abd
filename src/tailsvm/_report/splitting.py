"""Which rows a report holds out.

The rows of one risk stay together, so that the figures are those for new business. Where no risk
recurs, a tariff is tested as it is used: on the last period, if the table says which that is.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailsvm._evaluation.chance import risks
from tailsvm._evaluation.groupings import numbers, period_column
from tailsvm._io.tables import TrainingTable
from tailsvm._report import sampling, words
from tailsvm._runtime.arrays import Array

_RECURRING = 1.1  # Rows for each risk. With fewer, remembering a risk could gain next to nothing.
_OTHERS = "other policyholders"

Pairs = list[tuple[Array, Array]]  # The positions of each refit's rows, and of its test's.


@dataclass(frozen=True)
class Plan:
    """`most_rows` are dealt into `folds`, and these are refitted until `enough` rows are tested."""

    folds: int = 5
    enough: int = 750
    most_rows: int = 20_000  # Or a fifth of the table, if that is more.
    is_tariff: bool = False
    has_classes: bool = False


@dataclass(frozen=True, eq=False)
class Split:
    """`what` names the held-out rows, and `how` is a sentence on their choice."""

    pairs: Pairs
    what: str
    how: str


def split(table: TrainingTable, order: Array, plan: Plan) -> Split:
    """Split the rows, which come in this `order`. There are no pairs if they are too few."""
    risk = risks(table.take(order))
    risk = np.arange(len(order)) if risk is None else risk
    budget = max(plan.most_rows, len(order) // 5)
    pairs = _folds(table, order, risk, plan, budget)
    if len(order) > _RECURRING * (risk.max() + 1):
        what = _OTHERS if plan.is_tariff else "other risks"
        same = "are plainly one risk again" if table.id is None else f"share a {table.id.name}"
        how = f"They are {what}, as new business would be: rows that {same} were kept together."
        return Split(pairs, what, how)
    if not plan.is_tariff:
        return Split(pairs, "other rows", "They are drawn from the whole table.")
    period = period_column(list(table.X) if table.date is None else [table.date])
    if period is not None and (last := _last_period(period, order, budget)):
        first = words.label(period[last[0][1]].min())
        return Split(
            last, "the last period", f"They are the last period: {period.name} from {first} on."
        )
    how = f"No risk plainly recurs, so they count as {_OTHERS}."
    return Split(
        pairs, _OTHERS, how + " If some do, name their column with --id." * (table.id is None)
    )


def _last_period(period: pl.Series, order: Array, budget: int) -> Pairs:
    """About the last fifth of the rows, unless too few are left to show a trend."""
    times = numbers(period)[order]
    is_last = times >= np.quantile(times, 1 - 1 / Plan.folds, method="higher")
    if is_last.mean() > 0.5 or len(np.unique(times[~is_last])) < 2:
        return []
    return [(sampling.thinned(order[~is_last], budget), sampling.thinned(order[is_last], budget))]


def _folds(table: TrainingTable, order: Array, risk: Array, plan: Plan, budget: int) -> Pairs:
    """Deal whole risks into folds, in the order of their last rows."""
    last, folds = np.zeros(risk.max() + 1, int), np.full(risk.max() + 1, -1)
    last[risk] = np.arange(len(risk))
    chosen = sampling.thinned(np.argsort(last), round(len(last) * budget / len(order)))
    count = plan.folds if len(order) > 2 * plan.enough else Plan.folds
    folds[chosen] = sampling.folds(len(chosen), count)
    rows, hands = order[folds[risk] >= 0], folds[risk][folds[risk] >= 0]
    pairs: Pairs = []
    for hand in np.unique(hands) if len(chosen) > 1 else ():
        is_test = hands == hand
        if plan.has_classes:  # A class that the fit would not see stays with it.
            y = table.y.to_numpy()[rows]
            is_test &= np.isin(y, np.unique(y[~is_test]))
        if is_test.any() and sum(len(test) for _, test in pairs) < plan.enough:
            pairs.append((rows[~is_test], rows[is_test]))
    return pairs
