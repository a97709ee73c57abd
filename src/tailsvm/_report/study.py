"""What several sections of a report need, each worked out once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tailsvm._estimators.protocol import describe
from tailsvm._evaluation.chance import Weights
from tailsvm._evaluation.forecasts import distribution_of, forecast
from tailsvm._evaluation.rows import Rows
from tailsvm._io.tables.training import keywords
from tailsvm._report import sampling, words
from tailsvm._report.averages import typical
from tailsvm._report.case import Case
from tailsvm._report.held_out import HeldOut, held_out
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.draws import DrawnInfluence
from tailsvm._robustness.influence import Influence
from tailsvm._runtime.arrays import Array, slices
from tailsvm.tails import Distribution

# Rows. An exact refit costs several ordinary fits, and matters where one row is a real share.
MOST_REFITTED_EXACTLY = 1_000
_LARGE = 2_000  # Rows, from which one curve's band costs a good part of the search.
_TYPICAL = 20_000  # Rows, enough for a median or the commonest value.
_MOST_CURVES = 5  # That a chart can tell apart.
_PROBES, _SHUFFLED = 1_000, 300  # Rows at which a change of the fit is read.
_CELLS = 2_000_000  # In one frame of shuffled copies.


@dataclass(frozen=True)
class NamedCurve:
    """One of the model's functions. `level` or `label` tells it from the others."""

    name: str
    index: int = 0
    level: float | None = None
    label: Any = None


@dataclass(frozen=True, eq=False)
class Study:
    """A case, and what has been measured of it so far."""

    case: Case
    _influences: dict[NamedCurve, Any] = field(default_factory=dict)

    @cached_property
    def held_out(self) -> HeldOut:
        """Refits on folds, and their check on the rows left out."""
        return held_out(self.case, self._order)

    @cached_property
    def fitted(self) -> Rows:
        """The model's forecast for its own table."""
        case = self.case
        weights = Weights.of(case.table, case.origin.weight_kind)
        return Rows(case.table, forecast(case.about, case.table), weights)

    @property
    def is_large(self) -> bool:
        """Whether influence is worked out for fewer curves, and by random draws."""
        return len(self.case.y) > _LARGE

    def influence(self, curve: NamedCurve) -> Any:
        """That of one curve, which keeps its factors from call to call."""
        if curve not in self._influences:
            case, kind = self.case.of_curves, self.case.origin.weight_kind
            self._influences[curve] = (
                DrawnInfluence(FittedCurve(case.about, *case.training, curve.index), kind)
                if self.is_large
                else Influence(case.model, *case.training, curve.level, curve.label, kind)
            )
        return self._influences[curve]

    @cached_property
    def small(self) -> "Study":
        """This study, or one of its central curve on a sample, which is quick to refit."""
        case = self.case
        if len(case.y) <= MOST_REFITTED_EXACTLY:
            return self
        rows = self.spread(MOST_REFITTED_EXACTLY)
        if case.has_classes:
            rows = np.union1d(
                rows, self._order[np.unique(case.y[self._order], return_index=True)[1]]
            )
        return Study(case.of_curves.refitted(case.table.take(rows), only=[self._moving.index]))

    def band(self, curve: NamedCurve, X: pl.DataFrame) -> Array:
        """The ends of a curve's 95% band at these rows; NaN if it has none."""
        if self.case.loss.is_hard_margin or (self.is_large and curve not in self.tested):
            return np.full((2, len(X)), np.nan)
        return self.case.denoised(np.array(self.influence(curve).confidence_band(X)))

    @cached_property
    def curves(self) -> list[NamedCurve]:
        """The functions to draw: a few levels from the lowest up, or the commonest classes."""
        case, about = self.case, self.case.about
        if about.distribution:
            return [NamedCurve(words.level_name(level), level=level) for level in (0.5, 0.9, 0.99)]
        if about.classes is not None:
            labels = about.classes.tolist()
            counts = np.bincount(np.unique(case.y, return_inverse=True)[1], case.weights)
            shown = [1] if len(labels) == 2 else np.argsort(-counts, kind="stable")[:_MOST_CURVES]
            score = "log-odds of" if about.probabilities else "score for"
            return [
                NamedCurve(
                    f"{score} {words.quoted(labels[i])}", i * (len(labels) > 2), label=labels[i]
                )
                for i in shown
            ]
        levels, rising = about.levels, np.argsort(about.levels)
        if len(levels) == 0:
            return [NamedCurve("fitted curve")]
        shown = rising[np.linspace(0, len(levels) - 1, min(len(levels), _MOST_CURVES)).astype(int)]
        if case.about.shortfall:
            shown = np.array([np.flatnonzero(levels == 0.5)[0], rising[-1]])
        return [NamedCurve(words.level_name(levels[i]), i, float(levels[i])) for i in shown]

    @cached_property
    def tested(self) -> list[NamedCurve]:
        """The most central curve and the outermost, or the commonest class and a rarer one."""
        ranked = sorted(self.curves, key=lambda curve: round(abs((curve.level or 0.5) - 0.5), 9))
        return [ranked[0], *ranked[1:][-1:]]

    def spread(self, count: int) -> Array:
        """About so many rows from all over the target's range, whatever the file's order."""
        return sampling.thinned(self._order, count)

    @cached_property
    def _order(self) -> Array:
        return sampling.in_order(self.case.table)

    @cached_property
    def probes(self) -> Array:
        """The rows that stand for all where a figure is averaged."""
        return self.spread(_PROBES)

    @cached_property
    def pooled(self) -> Distribution:
        """A distribution model's figures for one row drawn from the table."""
        return self.pool(self.case.model)

    def pool(self, model: Any) -> Distribution:
        """Likewise, of another such model."""
        each = distribution_of(describe(model), self.case.table)
        return each.pooled(self.case.sample_weight) if len(each) > 1 else each

    def distribution(self, X: pl.DataFrame) -> Distribution:
        """Of rows that were made up. A row's maximum is its own if that is a feature."""
        maximum, options = self.case.table.maximum, {}
        if maximum is not None:
            own = (
                X.get_column(maximum.name)
                if maximum.name in X
                else maximum.sort()[[len(maximum) // 2] * len(X)]
            )
            options = keywords({"maximum": own.cast(pl.Float64)})
        return self.case.model.predict_distribution(X, **options)

    @cached_property
    def typical(self) -> pl.DataFrame:
        """One row with each feature's median, or its commonest value."""
        rows = self.spread(_TYPICAL)
        return pl.DataFrame([typical(each[rows], self.case.weights[rows]) for each in self.case.X])

    @cached_property
    def reliance(self) -> dict[str, float]:
        """By feature, the largest first: a tariff's own shares, or what shuffling it changes."""
        case = self.case
        if case.about.relativities:
            moves = list(case.about.model.importances_.values())[: case.X.width]
        else:
            moves = self._moves_when_shuffled() if case.X.width else []
        return dict(sorted(zip(case.X.columns, moves, strict=True), key=lambda item: -item[1]))

    @property
    def relying(self) -> str:
        """The name of the figure whose change `reliance` measures."""
        if self.case.about.distribution:
            return "mean"
        return "average score" if self.case.has_classes else self._moving.name

    @cached_property
    def _moving(self) -> NamedCurve:
        """The most central curve that is not flat, as a median of mostly zeros is."""
        values = self.case.values(self.case.X[self.spread(_SHUFFLED)])
        return next((c for c in self.tested if np.ptp(values[:, c.index])), self.tested[0])

    def _read(self, X: pl.DataFrame) -> Array:
        case = self.case
        if case.about.distribution:  # The mean up to the largest loss, which is finite.
            least = case.y.min()
            return self.distribution(X).layer(case.y.max() - least, least)[:, None]
        values = case.values(X)
        return values if case.has_classes else values[:, [self._moving.index]]

    def _moves_when_shuffled(self) -> list[float]:
        rows = self.spread(_SHUFFLED)
        X, weights = self.case.X[rows], self.case.weights[rows]
        shuffled, before = X[np.random.default_rng(0).permutation(len(X))], self._read(X)
        moves: list[float] = []
        for some in slices(X.width, max(_CELLS // (len(X) * X.width), 1)):
            copies = [X.with_columns(shuffled.get_column(name)) for name in X.columns[some]]
            after = self._read(pl.concat(copies)).reshape(len(copies), *before.shape)
            moves += np.average(np.abs(after - before).mean(axis=2), 1, weights).tolist()
        return moves
