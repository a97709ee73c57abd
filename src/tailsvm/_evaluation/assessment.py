"""A forecast summed over all rows, deciles and groups, with a flag on what chance does not explain.

A group's residuals are summed, and the sum is divided by its standard error. Two things keep that
honest for heavy-tailed costs. The variance is at least the group's own sum of squares, so a few
large claims cannot raise a flag. It is also at least what all rows, and the training rows, suggest
for such a group, so neither can their absence. It is then widened for the error of the fit itself.

The overall level is tested once, and the groups against the level that they share.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tailsvm._evaluation import profiles
from tailsvm._evaluation.chance import (
    ALPHA,
    Tally,
    binomial_p,
    common_level,
    critical,
    mean_of,
    normal_p,
)
from tailsvm._evaluation.groupings import Grouping
from tailsvm._evaluation.results import Coverage, Evaluation, Group, Sizes
from tailsvm._evaluation.rows import Rows, Totals
from tailsvm._io.models.profile import Profile
from tailsvm._runtime.arrays import Array
from tailsvm.metrics._expected import lorenz_gini

_BANDS = 10  # Deciles, as in a lift chart.
_FEWEST_SIZES = 30  # For the mean of their logarithms to be about normal.


def assess(rows: Rows, by: list[str], n_training: float | None = None) -> Evaluation:
    """Sum and test some rows, also by these columns of theirs."""
    plan = Assessment.of(rows, rows.totals, by, None)
    return plan.result(plan.tally(rows), rows, n_training)


@dataclass(frozen=True, eq=False)
class Assessment:
    """What is settled before any rows are summed. Without a `profile`, drift is not checked."""

    totals: Totals
    ranks: Grouping
    deciles: Grouping
    by: dict[str, Grouping]
    profile: Profile | None

    @classmethod
    def of(cls, sample: Rows, totals: Totals, by: list[str], profile: Profile | None) -> Self:
        ranks, deciles = (Grouping.of_rates(sample.rates, sample.sizes, n) for n in (None, _BANDS))
        groupings = {name: Grouping.of(sample.column(name), sample.sizes) for name in by}
        return cls(totals, ranks, deciles, groupings, profile)

    def tally(self, rows: Rows) -> Tally:
        found, weights, rates = rows.found, rows.weights, pl.Series(rows.rates)

        def sums(grouping: Grouping, column: pl.Series) -> Tally:
            return rows.sums(grouping.codes(column), len(grouping), self.totals, self.profile)

        ranks, logs = self.ranks.codes(rates), found.log_size
        return {
            "all": rows.sums(np.zeros(len(rates), int), 1, self.totals, self.profile),
            "deciles": sums(self.deciles, rates),
            "by": {name: sums(each, rows.column(name)) for name, each in self.by.items()},
            "ranks": weights.sums(ranks, len(self.ranks), exposure=rows.exposure, y=found.actual),
            "negative": np.count_nonzero(found.actual < 0),
            "squares": weights.squares.sum(),
            "losses": np.array([weights.values @ v for v in (found.loss, found.constant_loss)]),
            "excess": weights.moments(found.loss - found.constant_loss),
            "above": weights.values @ found.above if found.levels else 0,
            "tied": weights.values @ found.tied if found.levels else 0,
            "independent": weights.squares @ rows.scatter(self.totals, self.profile) ** 2,
            "n_sizes": 0 if logs is None else np.count_nonzero(~np.isnan(logs)),
            "sizes": 0 if logs is None else weights.moments(logs),
            "profile": profiles.tally(self.profile, rows.table) if self.profile else {},
        }

    def result(self, tally: Tally, sample: Rows, n_training: float | None = None) -> Evaluation:
        """Without a profile, the fit had `n_training` independent rows, or as many as these."""
        found, profile = sample.found, self.profile
        tests = Tests(tally, sample, profile, profile.count if profile else n_training)
        (total,) = tests.groups(tally["all"], ["all rows"], is_whole=True)
        deciles = tests.groups(tally["deciles"], [str(n + 1) for n in range(len(self.deciles))])
        loss, constant_loss = (tally["losses"] / tests.weight).tolist()
        excess, variance = mean_of(tally["excess"])
        is_worse = excess > 0 and normal_p(excess, variance * tests.widening) < ALPHA
        can_rank = len(deciles) > 1 and total.actual > 0 and not tally["negative"]
        top, ranks = deciles[-1], tally["ranks"]
        return Evaluation(
            target=sample.table.rules.target.name,
            rows=total.rows,
            loss_name=found.loss_name,
            loss=loss,
            constant_loss=constant_loss,
            is_worse_than_constant=is_worse and constant_loss > 0,
            measure=found.measure,
            centre=found.centre,
            total=total,
            deciles=deciles,
            by={n: tests.groups(tally["by"][n], each.labels) for n, each in self.by.items()},
            lift=top.actual / top.exposure * total.exposure / total.actual if can_rank else None,
            gini=lorenz_gini(ranks["exposure"], ranks["y"]) if can_rank else None,
            coverage=tests.coverage(),
            sizes=_sizes(tally, profile),
            drift=profiles.drift(profile, tally["profile"], sample.table.rules)
            if profile
            else None,
            has_training_rows=bool(
                profile and profiles.has_training_rows(profile, tally["profile"])
            ),
        )


@dataclass(frozen=True, eq=False)
class Tests:
    """The tests of an `Assessment`'s tally. The `sample` says what kind of forecast it sums."""

    tally: Tally
    sample: Rows
    profile: Profile | None
    n_training: float | None

    @property
    def weight(self) -> float:
        return float(self.tally["all"]["weight"][0])

    @property
    def count(self) -> float:
        """The independent rows that these are worth."""
        return self.weight**2 / self.tally["squares"]

    @property
    def widening(self) -> float:
        """A fit to n rows adds about 1/n to the variance 1/m of a mean over m new rows."""
        return 1 + self.count / (self.n_training or self.count)

    @cached_property
    def _dispersion(self) -> float:
        """The factor by which squared residuals exceed the forecast's variances."""
        found, whole = self.sample.found, self.tally["all"]
        own = float(whole["scatter"][0] / max(whole["variance"][0], np.finfo(float).tiny))
        trained = self.profile.dispersion if self.profile else 0.0
        return max(own, found.least_dispersion, trained if found.basis == "totals" else 1.0)

    def variances(self, sums: Tally) -> Array:
        """Of each group's sum of residuals, if the fit is exact."""
        is_totals = self.sample.found.basis == "totals"
        return np.maximum(
            sums["variance"] * (self._dispersion if is_totals else 1), sums["scatter"]
        )

    def groups(self, sums: Tally, labels: list[str], is_whole: bool = False) -> tuple[Group, ...]:
        """One family of tests. Groups without rows are left out."""
        found, present = self.sample.found, np.flatnonzero(sums["rows"])
        sums = {name: values[present] for name, values in sums.items()}
        is_totals, is_tested = found.basis == "totals", found.basis != "nothing"
        if found.basis == "ranks as in training":  # That share need not hold in every group.
            is_tested = is_whole and self.profile is not None
        sizes, level = sums["expected" if is_totals else "weight"], 0.0
        variances = self.variances(sums) * self.widening
        if not is_whole:
            level, variances = common_level(sums["low"], sums["high"], sizes, variances)
        excess = np.clip(0, sums["low"] - level * sizes, sums["high"] - level * sizes)
        reach = critical(len(present)) * np.sqrt(variances) / np.maximum(sizes, 1e-300)
        return tuple(
            Group(
                label=labels[present[at]],
                rows=int(sums["rows"][at]),
                exposure=float(sums["exposure"][at]),
                actual=float(sums["actual"][at]),
                expected=float(sums["expected"][at]),
                lower=float(max(1 + level - reach[at], 0)) if is_totals else None,
                upper=float(1 + level + reach[at]) if is_totals else None,
                share_above=float(sums["central"][at] / sizes[at]) if found.centre else None,
                p_value=p_value if is_tested else None,
                is_flagged=is_tested and p_value < ALPHA / len(present),
            )
            for at, p_value in enumerate(map(normal_p, excess, variances))
        )

    def coverage(self) -> tuple[Coverage, ...]:
        """Exact binomial tests, on as many rows as these are worth beside the fit's own error."""
        tally, levels, n, results = self.tally, self.sample.found.levels, self.weight, []
        # Kish's design effect: three copies of each row count as one.
        effect = max(tally["all"]["scatter"][0] / (tally["independent"] or np.inf), 1)
        worth = self.count / self.widening / effect / n
        for at, level in enumerate(levels):
            above, tied = float(tally["above"][at]), float(tally["tied"][at])
            p_value = binomial_p(above * worth, (above + tied) * worth, n * worth, 1 - level)
            is_flagged = p_value < ALPHA / len(levels)
            results.append(
                Coverage(level, above, tied, n * (1 - level), 1 - above / n, p_value, is_flagged)
            )
        return tuple(results)


def _sizes(tally: Tally, profile: Profile | None) -> Sizes | None:
    if profile is None or profile.log_size is None or tally["n_sizes"] < _FEWEST_SIZES:
        return None
    (now, now_variance), (then, then_variance) = mean_of(tally["sizes"]), profile.log_size
    variance = now_variance + then_variance
    reach = critical(1) * np.sqrt(variance)
    ratio, lower, upper = np.exp(now - then + np.array([0, -reach, reach])).tolist()
    p_value = normal_p(now - then, variance)
    return Sizes(ratio, lower, upper, p_value, is_flagged=p_value < ALPHA)
