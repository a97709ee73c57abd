"""The default search's cross-validation: one set of features, and rough fits of all folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailsvm._estimators.problem import Problem, least_memory, merged, prepare_rows
from tailsvm._estimators.spec import Spec
from tailsvm._preparation import statistics
from tailsvm._preparation.copies import n_observations
from tailsvm._preparation.response import Response
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._selection import calibration
from tailsvm._selection.axes import Axes
from tailsvm._selection.copies import design_effect
from tailsvm._selection.folds import Fold
from tailsvm._selection.paths import Job, Params, predictions, rounded
from tailsvm._selection.scoring import RISK
from tailsvm._selection.splitting import approximate_fits
from tailsvm._solvers.workspace import largest_rank

MOST_ROWS = 16_000  # More would hardly change a choice.
_SKEWED = 1.5  # The upper side of y is this much longer than the lower.
_LEAST_OF_FOLD = 100  # Rows that each part of a fold keeps in a sample, if it has them.


@dataclass(frozen=True, eq=False)
class SearchSample:
    """The distinct rows that a search validates on: all, or an even sample of a large table.

    `origin` gives each of the caller's rows its place in `rows`, or −1. `risks` has their codes.
    The sample has `n_observations`, which are worth `n_rows` independent ones, and the whole table
    is worth `growth` times as many.
    """

    job: Job
    rows: Rows
    origin: Array
    folds: list[Fold]
    risks: Array
    n_observations: float
    n_rows: float
    growth: float

    @classmethod
    def of(cls, job: Job, folds: list[Fold]) -> "SearchSample":
        data, n_distinct = job.data, job.data.n_distinct
        is_kept = np.zeros(n_distinct + 1, bool)  # The last place is that of rows with no weight.
        is_kept[spread_rows(n_distinct, MOST_ROWS / n_distinct)] = True
        for part in (part for fold in folds for part in (fold.train, fold.test)):
            places = data.places[part]
            if np.count_nonzero(is_kept[places]) < min(_LEAST_OF_FOLD, len(part)):
                is_kept[np.sort(places)[spread_rows(len(part), _LEAST_OF_FOLD / len(part))]] = True
        is_kept = is_kept[data.places]
        sample, origin = data.dataset.take(is_kept), np.full(len(is_kept), -1)
        rows = merged(job.spec({}), sample)
        origin[is_kept] = rows.origin
        is_kept = origin >= 0
        folds = [Fold(*(part[is_kept[part]] for part in (f.train, f.test))) for f in folds]
        weights = data.dataset.response.weights
        counts = np.bincount(origin[is_kept], weights[is_kept])
        risks = np.empty(len(rows.y), int)
        risks[origin[is_kept]] = data.risks[is_kept]
        size, effect, growth = _observations(rows, counts), design_effect(risks, rows.y), 1.0
        if n_distinct > MOST_ROWS:
            each = np.unique(data.places[data.order], return_index=True)[1]
            whole = design_effect(data.risks[data.order[each]], data.y[data.order[each]])
            growth = max(float(weights.sum() / counts.sum()) * effect / whole, 1.0)
        return cls(job, rows, origin, folds, risks, size, max(size / effect, 1.0), growth)

    @property
    def is_whole(self) -> bool:
        return self.job.data.n_distinct <= MOST_ROWS

    def prepare(self, params: Params, total: float | None = None) -> Problem:
        """The problem on these rows, with their weights scaled to `total` if that is given."""
        data, rows = self.job.data.dataset, self.rows
        if total is not None:
            rows = replace(rows, response=replace(rows.response, weights=rows.p * total))
        return prepare_rows(
            self.job.spec(params), rows, data.encoder, "", data.classes, data.lookup
        )

    def _weights(self, rows: Array) -> Array:
        return np.bincount(self.origin[rows], self.job.data.weights[rows], len(self.rows.y))

    @cached_property
    def shares(self) -> Array:
        """By fold and row, the share of the row's weight that the fold trains on."""
        whole = self._weights(np.flatnonzero(self.origin >= 0))
        return np.array([self._weights(fold.train) / whole for fold in self.folds], np.float32)

    @cached_property
    def tests(self) -> list[tuple[Array, Array]]:
        """Each fold's test rows, and their weights."""
        weights = (self._weights(fold.test) for fold in self.folds)
        return [(np.flatnonzero(each), each[each > 0]) for each in weights]

    @cached_property
    def most_centers(self) -> int:
        """As many as the memory allows the refit to all rows."""
        spec = replace(self.job.spec({}), n_centers=1)
        return largest_rank(spec.resources.memory - least_memory(spec, self.job.data.dataset))

    @cached_property
    def is_skewed(self) -> bool:
        """Whether y is a number with a long upper side."""
        y, weights = self.rows.y, self.rows.weights
        low, middle, high = statistics.quantiles(y, weights, [0.05, 0.5, 0.95]) / 4
        return not self.job.scoring.positives and high - middle > _SKEWED * (middle - low)

    def root(self, values: Array) -> Array:
        """A square-root scale for a skewed y. It has the same quantiles, and on it the pinball
        loss is not decided by the few largest claims."""
        return np.sign(values) * (np.sqrt(np.abs(values) + self._small) - np.sqrt(self._small))

    @cached_property
    def _small(self) -> float:
        return statistics.nonzero_quantile(np.abs(self.rows.y), self.rows.weights, 0.25)

    def n_tested(self, n_folds: int) -> float:
        """The observations that the first folds test, each counted once."""
        count = sum(len(rows) for rows, _ in self.tests[:n_folds])
        return self.n_rows * min(count / len(self.rows.y), 1)


def _observations(rows: Rows, weights: Array) -> float:
    """A count that depends neither on the weights' unit, nor on whether repeats are rows.

    Whole weights are repeats, less any copies. Others count as in Kish's formula.
    """
    counts = weights / weights.min()
    if np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
        return n_observations(rows.X, rows.y, counts.round())
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True, eq=False)
class Validation:
    """A path of `lams`, by step and function, on the first folds.

    `values` are the shifted out-of-fold values in the solver's units, by step, function and tested
    row. `measures` guide the choice, and are by fold, step, kind and level. `risks` are on y's own
    scale, by fold, step and level.
    """

    lams: Array
    shifts: Array
    values: Array
    measures: Array
    risks: Array


def validate(
    table: SearchSample,
    params: Params,
    problem: Problem,
    axes: Axes,
    lams: Array,
    n_folds: int,
    steps: int,
    resources: Resources,
) -> Validation:
    """Fit the path on the first folds by so many `steps` of operator splitting, and score it."""
    job, tests, spec = table.job, table.tests[:n_folds], problem.spec
    coef = approximate_fits(problem, axes, table.shares[:n_folds], lams, steps, resources)
    by_fold = [axes.values(each, rows) for each, (rows, _) in zip(coef, tests, strict=True)]
    values, shifts = np.concatenate(by_fold, axis=2), np.zeros(lams.shape)
    if job.scoring.scorer:
        by_scorer = [
            [job.score(params, problem, list(map(axes.function, step)), fold.test) for step in path]
            for path, fold in zip(coef, table.folds, strict=False)
        ]
        measures: Array = np.array(by_scorer)
        return Validation(lams, shifts, values, measures, measures[:, :, RISK])
    rows, weights = map(np.concatenate, zip(*tests, strict=True))
    if has_open_shift(spec):
        spread, n_tested = problem.objectives[0].spread, table.n_tested(n_folds)
        residuals = (problem.rows.y[rows] - values) / spread
        found = calibration.shifts(residuals, weights, spec.levels, n_tested)
        # The final fit has more rows than a fold's, and lies less far in by that ratio.
        found *= spread * np.mean(table.shares[:n_folds] @ problem.rows.p)
        shifts = np.array([rounded(step) for step in found])
        values += shifts[:, :, None]
    starts = np.cumsum([0, *(len(rows) for rows, _ in tests[:-1])])
    test = Response(table.rows.y[rows], weights)
    predicted = predictions(problem, values)
    own = measures = job.scoring.measure(predicted, test, starts)
    if table.is_skewed:
        measures = job.scoring.measure(
            table.root(predicted), replace(test, y=table.root(test.y)), starts
        )
    return Validation(lams, shifts, values, measures, own[:, :, RISK])


def has_open_shift(spec: Spec) -> bool:
    """A shift belongs with λ, so it is chosen only where that is."""
    is_open = spec.has_auto_lam and spec.fit_intercept and not np.any(spec.shift)
    return is_open and bool(np.any(spec.levels != 0.5))
