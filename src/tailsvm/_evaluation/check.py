"""The whole of `evaluate`: on a table in memory, or on one whose parts stay on a cluster.

Groups are settled on a sample, which in memory is the whole table. Each part then gives only its
sums by group, and those are added up.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe
from tailsvm._evaluation import layers
from tailsvm._evaluation.assessment import Assessment, Tests
from tailsvm._evaluation.chance import Tally, Weights, added
from tailsvm._evaluation.comparison import Comparing, PriceColumn, Rival, named
from tailsvm._evaluation.forecasts import distribution_of, exposure_of, forecast, power_for
from tailsvm._evaluation.groupings import period_column
from tailsvm._evaluation.results import Evaluation
from tailsvm._evaluation.rows import Rows, Totals
from tailsvm._evaluation.stability import ByPeriod
from tailsvm._io.models import Origin
from tailsvm._io.models.profile import Profile
from tailsvm._io.tables import TrainingTable

EachPart = Callable[[Callable[[TrainingTable], Tally]], Iterable[Tally]]


@dataclass(frozen=True, eq=False)
class Check:
    """What is asked. The last three fields are filled in from the rows, for all parts alike."""

    about: Description
    origin: Origin
    by: Sequence[str] = ()
    rival: Rival | None = None
    period: str | None = None
    power: float | None = None
    reference: TrainingTable | None = None
    weight_unit: float | None = None

    def __post_init__(self) -> None:
        needs = "a model of a mean, or of the chance of yes or no"
        if self.rival and not _has_price(self.rival.about):
            raise InputError(f"--against needs {needs}, unlike {self.rival.name}.")
        if (self.rival or self.period) and not _has_price(self.about):
            raise InputError(f"{'--against' if self.rival else '--period'} needs {needs}.")

    @property
    def columns(self) -> list[str]:
        """Those to read into a table's `others`."""
        return [*self.by, *filter(None, [self.period]), *(self.rival.columns if self.rival else ())]

    @np.errstate(over="ignore", invalid="ignore")
    def run(self, sample: TrainingTable, each_part: EachPart | None = None) -> Evaluation:
        """Check the `sample` itself; or the parts, with one pass more for their totals."""
        check = replace(self, power=power_for(self.about, sample), rival=self._suited(sample))
        rows = check.rows(sample)
        totals = rows.totals if each_part is None else reduce(added, each_part(check.totals))
        plans = check.plans(rows, totals)
        if each_part is None:
            tally = {key: plan.tally(rows) for key, plan in plans.items()}
        else:
            unit, reference = totals["weight"] / totals["rows"], self._reference(sample, totals)
            check = replace(check, weight_unit=unit, reference=reference)
            tally = reduce(added, each_part(partial(check.tally, plans)))
        result = plans["all"].result(tally["all"], rows)
        if "against" in plans:
            result = replace(result, comparison=plans["against"].result(tally["against"]))
        if "period" in plans:
            tests = Tests(tally["all"], rows, None, np.inf)  # All periods share the fit's error.
            periods = plans["period"].result(tally["period"], tests)
            is_wanted = self.period or len(periods.levels) > 1
            result = replace(result, periods=periods if is_wanted else None)
        if result.drift and (period := self._period(rows)) is not None:  # Time has moved on.
            result = replace(
                result, drift=tuple(d for d in result.drift if d.column != period.name)
            )
        return (
            self._with_layers(result, rows) if self.about.distribution and not each_part else result
        )

    def _suited(self, sample: TrainingTable) -> Rival | None:
        rival = self.rival
        if rival is None or not self.about.mean or not isinstance(rival.about.model, PriceColumn):
            return rival
        rates = forecast(self.about, sample).expected / exposure_of(sample)
        return replace(rival, about=describe(rival.about.model.suited_to(sample, rates)))

    def _reference(self, sample: TrainingTable, totals: Totals) -> TrainingTable:
        """Rows that have the best constant of all rows. A mean's rests on the rare large claims."""
        if not self.about.mean:
            return replace(sample, X=pl.DataFrame(), others=pl.DataFrame())
        y, exposure = (
            pl.Series([totals[key] / totals["weight"]]) for key in ("actual", "exposure")
        )
        offset = pl.Series([totals["with offset"] / totals["exposure"]])
        return replace(sample.take([0]), y=y, exposure=exposure, offset=offset, weights=None)

    @np.errstate(over="ignore", invalid="ignore")
    def rows(self, table: TrainingTable) -> Rows:
        levels = self.origin.tail_levels + self.origin.levels
        found = forecast(self.about, table, levels, self.reference, self.power)
        weights = Weights.of(table, self.origin.weight_kind, self.weight_unit)
        return Rows(table, found, weights, self.rival.prices(table) if self.rival else None)

    def totals(self, part: TrainingTable) -> Tally:
        return self.rows(part).totals

    @np.errstate(over="ignore", invalid="ignore")
    def tally(self, plans: dict[str, Any], part: TrainingTable) -> Tally:
        rows = self.rows(part)
        return {key: plan.tally(rows) for key, plan in plans.items()}

    def plans(self, sample: Rows, totals: Totals) -> dict[str, Any]:
        table = sample.table
        by, columns = self._names(table)
        plans: dict[str, Any] = {"all": Assessment.of(sample, totals, by, self._profile(table))}
        if self.rival:
            plans["against"] = Comparing.of(self.rival, sample, totals, columns)
        if _has_price(self.about) and (period := self._period(sample)) is not None:
            plans["period"] = ByPeriod.of(period.name, sample, totals, columns)
        return plans

    def _names(self, table: TrainingTable) -> tuple[list[str], list[str]]:
        """Those of the `by` columns as the table spells them; and with the features before them."""
        by = [named(table.others, name).name for name in self.by]
        return by, list(dict.fromkeys([*table.X.columns, *by]))

    def _period(self, rows: Rows) -> pl.Series | None:
        if self.period:
            return named(rows.table.others, self.period)
        return period_column(list(map(rows.column, self._names(rows.table)[1])))

    def _profile(self, table: TrainingTable) -> Profile | None:
        """That of the table's features. Without a control, its rows have other hashes."""
        profile, names = self.origin.profile, [each.name for each in self.origin.rules.features]
        if profile is None or names == table.X.columns:
            return profile
        columns = tuple(profile.columns[names.index(name)] for name in table.X.columns)
        return replace(profile, columns=columns, marks=())

    def _with_layers(self, result: Evaluation, rows: Rows) -> Evaluation:
        """The layers of the fit or a tower, over the total that is limited where they end."""
        table, origin, weights = rows.table, self.origin, rows.weights
        each = distribution_of(self.about, table)
        usual = layers.tower(each.pooled(weights.values if len(each) > 1 else None))
        limited = [(usual[-1][1], 0.0)] * (usual[-1][1] > 0)
        n_training = origin.profile.count if origin.profile else weights.count
        asked = [*limited, *(origin.layers or usual)]
        checks = layers.layer_checks(self.about, table, asked, origin.weight_kind, n_training)
        amount, share = layers.share_beyond(each, table, weights)
        is_untested = share == 1 or (
            share > 0.5 and result.total.actual < result.total.expected / 2
        )
        return replace(result, layers=checks, beyond=(amount, share) if is_untested else None)


def _has_price(about: Description) -> bool:
    return bool(about.mean or (about.probabilities and np.asarray(about.classes).size == 2))
