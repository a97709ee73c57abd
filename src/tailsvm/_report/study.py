"""What several sections of a report need, each worked out once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from tailsvm._report import words
from tailsvm._report.averages import typical
from tailsvm._report.case import Case
from tailsvm._report.held_out import HeldOut, held_out
from tailsvm._robustness.influence import Influence
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._selection.folds import Data

MOST_REFITTED = 5_000  # rows; an exact refit costs several ordinary fits, and a report makes ten
_MOST_CURVES = 5
_PROBES, _SHUFFLED = 2_000, 400  # Rows at which a change of the fit is read.
_CELLS = 2_000_000  # in one frame of shuffled copies


@dataclass(frozen=True, eq=False)
class Curve:
    """One of the model's functions. `level` or `label` tells it from the others."""

    case: Case
    name: str
    index: int = 0
    level: float | None = None
    label: Any = None

    @cached_property
    def influence(self) -> Influence:
        case = self.case
        data = (case.machine, case.X, case.y, case.sample_weight)
        return Influence(*data, self.level, self.label, case.origin.weight_kind)

    def __call__(self, X: pl.DataFrame) -> Array:
        return self.case.values(X)[:, self.index]


@dataclass(frozen=True, eq=False)
class Study:
    case: Case

    @cached_property
    def data(self) -> Data:
        """The rows as numbers, as a search sees them."""
        case = self.case
        return Data.of(clone(case.machine), case.X, case.y, case.sample_weight)

    @cached_property
    def held_out(self) -> HeldOut:
        return held_out(self.case, self.data)

    @cached_property
    def affordable(self) -> "Study":
        """This study, or for a large table that of the same model on a sample with every class."""
        if len(self.case.y) <= MOST_REFITTED:
            return self
        rows = self.spread(MOST_REFITTED)
        if self.case.task == "classification":
            rows = np.union1d(rows, np.unique(self.data.y, return_index=True)[1])
        return Study(self.case.refitted_to(rows))

    @cached_property
    def curves(self) -> list[Curve]:
        """The functions to draw: a few levels from the lowest up, or the commonest classes."""
        case = self.case
        if case.task == "regression":
            return [Curve(case, "fitted curve")]
        if case.task == "classification":
            labels = case.machine.classes_.tolist()
            score = "log-odds of" if case.has_chances else "score for"
            if len(labels) == 2:
                return [Curve(case, f"{score} {words.quoted(labels[1])}", 0, label=labels[1])]
            common = np.argsort(-np.bincount(self.data.y.astype(int), case.weights), kind="stable")
            return [
                Curve(case, f"{score} {words.quoted(labels[i])}", i, label=labels[i])
                for i in common[:_MOST_CURVES]
            ]
        levels = np.atleast_1d(case.machine.quantile_)
        rising = np.argsort(levels)
        if case.task == "tail":
            shown = np.array([np.flatnonzero(levels == 0.5)[0], rising[-1]])
        else:
            steps = np.linspace(0, len(levels) - 1, min(len(levels), _MOST_CURVES))
            shown = rising[steps.round().astype(int)]
        return [Curve(case, words.level_name(levels[i]), i, float(levels[i])) for i in shown]

    @cached_property
    def tested(self) -> list[Curve]:
        """The curves that are refitted: the most central and the outermost, or of the classes the
        commonest and the rarest. The second rests on the fewest rows."""
        ranked = sorted(self.curves, key=lambda curve: abs((curve.level or 0.5) - 0.5))
        return [ranked[0], *ranked[1:][-1:]]

    def spread(self, count: int) -> Array:
        """About so many rows from all over the target's range, whatever the file's order."""
        return self._in_order[spread_rows(len(self._in_order), min(count / len(self.case.y), 1))]

    @cached_property
    def _in_order(self) -> Array:
        return self.data.in_order(np.arange(len(self.case.y)))

    @cached_property
    def probes(self) -> Array:
        return self.spread(_PROBES)

    @cached_property
    def typical(self) -> pl.DataFrame:
        """One row with each feature's median, or its commonest value."""
        return pl.DataFrame([typical(column, self.case.weights) for column in self.case.X])

    @cached_property
    def reliance(self) -> dict[str, float]:
        """By feature, the largest first: how far shuffling it moves the central curve, or the
        average class's score."""
        case, rows = self.case, self.spread(_SHUFFLED)
        read = case.values if case.task == "classification" else self.tested[0]
        X, weights = case.X[rows], case.weights[rows]
        shuffled = X[np.random.default_rng(0).permutation(len(X))]
        before = read(X).reshape(len(X), -1)
        moves: list[float] = []
        for some in slices(X.width, max(_CELLS // (len(X) * X.width), 1)):
            copies = [X.with_columns(shuffled.get_column(name)) for name in X.columns[some]]
            sizes = np.abs(read(pl.concat(copies)).reshape(len(copies), *before.shape) - before)
            moves += np.average(sizes.mean(axis=2), axis=1, weights=weights).tolist()
        return dict(sorted(zip(X.columns, moves, strict=True), key=lambda item: -item[1]))
