"""How the default search compares candidates, and chooses λ for each level of the winner.

Few rows decide an outer level, and the minimum of a noisy curve is mostly luck. So each level's
ln λ is a posterior mean along its path, with the validation risk as minus a log likelihood and a
normal prior around the proposed value. Levels are pooled by the root of their Fisher information.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, softmax

from tailsvm._runtime.arrays import Array
from tailsvm._selection import space
from tailsvm._selection.axes import Axes
from tailsvm._selection.paths import Params, predictions, rounded, typical_slope
from tailsvm._selection.proposals import Candidate
from tailsvm._selection.scoring import ERRORS, RISK, SIZE
from tailsvm._selection.validation import SearchSample, Validation, has_open_shift, validate
from tailsvm._selection.validator import Entry, OutOfTime, Validator

# Candidates are screened on about so many test rows. Ranks and steps are those at which the risk
# comes within about 2% of an exact fit's, and then within 1%.
_SCREENED = 3000
_SCREEN_RANK, _SCREEN_STEPS, _FINAL_RANK, _FINAL_STEPS = 240, 18, 500, 30
_WIDE, _FINE = 4.0 ** np.arange(2, -3, -1), 2.0 ** np.arange(2, -3, -1)  # Multiples of λ.
_MOST_PATHS = 8  # Together they reach 65,000 times beyond the screened values.
_FLAT = 0.002  # A path that ends on a smaller slope, in shares of the risk, has gone far enough.
# Centres double while the last doubling saved this share of the risk; the next saves about half.
# The refit's work, centres² · rows, stays within that of 2,000 centres on 50,000 rows.
_WORTH_DOUBLING, _MOST_CENTERS, _MOST_WORK = 0.03, 2000, 2e11
_PRIOR_DEVIATION = 1.8  # Of ln λ around its proposed value.
_TEMPERING = 0.5  # The power of the likelihood: the folds' fits share rows, so they tell less.
_OPTIMISM = 0.25  # As in AIC: each setting that has seen the test rows adds this / rows of risk.
_LARGEST_C = 3e5  # Beyond this, fits are slow and gain little.
_LEAST_LAM = 5e-9  # Below this, rounding alone can keep the refit's gap above the default `tol`.
_MOST_LAM = 5e3  # A bounded kernel's fit then varies by about a ten-thousandth of y's spread.
# What the centres lack of the kernel may let a row lift the curve at itself by this many spreads
# of y, and the full fit still counts as the one that was validated.
_NEGLIGIBLE_LIFT = 0.01

Proposer = Callable[[], Candidate | None]


@dataclass(frozen=True, eq=False)
class Screened:
    """A candidate, validated on so many centres, or on all rows."""

    candidate: Candidate
    validation: Validation
    n_centers: int | None


class Race:
    """Screens candidates on the first folds, and validates the winner on all of them."""

    def __init__(self, validator: Validator, table: SearchSample) -> None:
        self.validator, self.table, self.job = validator, table, table.job
        self.spec = self.job.spec({})
        self.resources = replace(self.spec.resources, threads=validator.threads)
        self.counts_errors = False  # Whether kernels are compared by wrong labels, not by risk.
        tested = np.cumsum([len(rows) for rows, _ in table.tests])
        self.n_folds = min(int(np.searchsorted(tested, _SCREENED)) + 1, len(tested))
        # Repeated folds test the same rows, and so add nothing to the certainty.
        repeats = max(tested[self.n_folds - 1] / len(table.rows.y), 1)
        self._error_per_deviation = math.sqrt(repeats / max(self.n_folds - 1, 1))
        # A row's Fisher information on a quantile under Gaussian noise: φ² / τ(1 − τ).
        levels = self.spec.levels if self.spec.kind == "quantiles" else np.array([0.5])
        by_level = np.exp(-(ndtri(levels) ** 2)) / (2 * math.pi * levels * (1 - levels))
        self._information = by_level if self.job.scoring.is_by_level else by_level.mean()[None]

    def screen(self, proposers: Sequence[Proposer]) -> list[Screened]:
        """Make these candidates side by side, validate them roughly, and record them."""
        if self.validator.entries and time.time() >= self.job.deadline:
            raise OutOfTime
        found = list(filter(None, self.resources.map(self._screened, proposers)))
        for each in found:
            self._record(each)
        self.validator.advance(len(proposers))
        return found

    def _screened(self, proposer: Proposer) -> Screened | None:
        if (found := proposer()) is None:
            return None
        axes = Axes.of(found.problem, min(_SCREEN_RANK, self.table.most_centers), self.resources)
        lams = self._path(found, found.lams, _WIDE)
        return self._validated(found, axes, lams, self.n_folds, _SCREEN_STEPS)

    def best(self, field: Sequence[Screened], margin: float) -> Screened:
        """The first of these, unless another beats it by so many standard errors."""
        changes = self._risks(field)
        changes -= changes[0]
        errors = changes.std(axis=1) * self._error_per_deviation
        return field[int(np.argmin(changes.mean(axis=1) + margin * errors))]

    def lead(self, one: Screened, other: Screened) -> float:
        """The share of the risk by which one is better than the other."""
        return float(np.diff(self._risks([one, other]).mean(axis=1))[0])

    def _risks(self, field: Sequence[Screened]) -> Array:
        """By candidate and fold, the posterior mean of the risk, in shares of its least size."""
        sizes, risks = _sizes(*field), []
        kind, units = (ERRORS, 1.0) if self.counts_errors else (RISK, sizes)
        for each in field:
            weights = self._posterior(each)
            with np.errstate(over="ignore", invalid="ignore"):
                path = np.where(weights > 0, weights * each.validation.measures[:, :, kind], 0)
                shares = np.clip(path.sum(axis=1) / units, -1e13, 1e13)
            risks.append(shares + _OPTIMISM * each.candidate.n_learnt / self.table.n_rows)
        return np.average(risks, axis=2, weights=np.sqrt(self._information))

    def finish(self, winner: Screened) -> tuple[Entry, Array]:
        """Choose the winner's centres, and each level's λ and shift, on all folds.

        Also returns its predictions, by tested row and function.
        """
        if time.time() >= self.job.deadline:
            raise OutOfTime
        candidate = winner.candidate
        if self.spec.has_epsilon and candidate.radial:  # An automatic epsilon follows the kernel.
            candidate = replace(candidate, problem=self.table.prepare(candidate.params))
        axes, winner = self._with_enough_centers(replace(winner, candidate=candidate))
        found, steps = winner.validation, self._steps(winner)
        functions, spread = np.arange(len(steps)), candidate.problem.objectives[0].spread
        lam = found.lams[steps, functions].min()
        lift = axes.truncation / (2 * lam * spread * self.table.n_rows)
        if lift <= _NEGLIGIBLE_LIFT and self.table.is_whole:
            winner = replace(winner, n_centers=None)
        self._record(winner)
        scores = -found.risks[:, steps, functions * self.job.scoring.is_by_level].mean(axis=1)
        values = predictions(candidate.problem, found.values[None, steps, functions])[0].T
        return self.validator.record(self._params(winner, steps), scores), values

    def _with_enough_centers(self, found: Screened) -> tuple[Axes, Screened]:
        """The path on all folds, on as many centres as pay."""
        table, rank = self.table, min(_FINAL_RANK, self.table.most_centers)
        most = min(
            _MOST_CENTERS, table.most_centers, math.sqrt(_MOST_WORK / self.job.data.n_distinct)
        )
        is_open = self.spec.n_centers is None and not self.job.scoring.scorer
        while True:
            axes = Axes.of(found.candidate.problem, rank, self.resources)
            before, found = found, self._on_finer_path(found, axes)
            can_grow = is_open and axes.n_centers == rank and 2 * rank <= most
            pays = can_grow and self._saving(before, found) > _WORTH_DOUBLING
            if not pays or time.time() >= self.job.deadline:
                return axes, found
            rank *= 2

    def _saving(self, before: Screened, after: Screened) -> float:
        """The share of the risk saved between two paths' best steps, on the folds that both ran."""
        common = len(before.validation.measures)
        old, new = (
            each.validation.measures[:common, :, RISK].mean(axis=0).min(axis=0)
            for each in (before, after)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            shares = (old - new) / _sizes(before, after)
        return float(np.average(shares, weights=np.sqrt(self._information)))

    def _on_finer_path(self, found: Screened, axes: Axes) -> Screened:
        """A path around the last one's choice, which moves on while it ends on a slope."""
        for _ in range(_MOST_PATHS):
            lams = self._path(found.candidate, np.exp(self._mean_log_lam(found)), _FINE)
            n_folds = len(self.table.folds)
            found = self._validated(found.candidate, axes, lams, n_folds, _FINAL_STEPS)
            self.validator.advance(2)
            if len(lams) == 1:
                break
            risks = found.validation.measures[:, :, RISK].mean(axis=0)
            with np.errstate(over="ignore", invalid="ignore"):
                is_falling = (risks[[1, -2]] - risks[[0, -1]]) / _sizes(found) > _FLAT
            if not np.any(is_falling & (self._steps(found) == [[0], [len(lams) - 1]])):
                break
        return found

    def _validated(
        self, candidate: Candidate, axes: Axes, lams: Array, n_folds: int, steps: int
    ) -> Screened:
        params, problem = candidate.params, candidate.problem
        found = validate(self.table, params, problem, axes, lams, n_folds, steps, self.resources)
        return Screened(candidate, found, axes.n_centers)

    def _path(self, candidate: Candidate, centres: Array | float, multiples: Array) -> Array:
        """λ by step and function."""
        objectives = candidate.problem.objectives
        if not space.has_open_lam(self.spec):
            return np.array([[each.lam for each in objectives]])
        unit = typical_slope(objectives[0]) / objectives[0].spread
        least = unit * max(1 / (2 * _LARGEST_C * self.table.n_rows), _LEAST_LAM)
        centres = np.clip(centres, least / multiples.min(), unit * _MOST_LAM / multiples.max())
        if not self.job.scoring.is_by_level:
            centres = np.exp(np.log(centres).mean())
        path = np.outer(multiples, np.broadcast_to(centres, len(objectives)))
        return np.array([rounded(step) for step in path])

    def _params(self, screened: Screened, steps: Array) -> Params:
        """The settings with each function at its own step of the path."""
        params, found = dict(screened.candidate.params), screened.validation
        at, which = (steps, np.arange(len(steps))), np.s_[:] if self.job.scoring.is_by_level else 0
        if space.has_open_lam(self.spec):
            params["lam"] = found.lams[at][which].tolist()
        if has_open_shift(self.spec) and not self.job.scoring.scorer:
            params["shift"] = found.shifts[at][which].tolist()
        if screened.n_centers and self.spec.n_centers is None:
            params["n_centers"] = screened.n_centers
        return params

    def _record(self, screened: Screened) -> None:
        found = screened.validation
        for step, lams in enumerate(found.lams):
            params = self._params(screened, np.full(len(lams), step))
            self.validator.record(params, -found.risks[:, step].mean(axis=1))

    def _posterior(self, screened: Screened) -> Array:
        """The probability of each step of the path, by level."""
        found = screened.validation
        risks = found.measures[:, :, RISK].mean(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.fmin((risks - risks.min(axis=0)) / _sizes(screened), 1e30)
        misfit = _TEMPERING * self.table.n_tested(len(found.measures)) * self._information * excess
        distance = np.log(found.lams / screened.candidate.lams) / _PRIOR_DEVIATION
        if not self.job.scoring.is_by_level:
            distance = distance.mean(axis=1, keepdims=True)
        return softmax(-misfit - distance**2 / 2, axis=0)

    def _mean_log_lam(self, screened: Screened) -> Array:
        return np.sum(self._posterior(screened) * np.log(screened.validation.lams), axis=0)

    def _steps(self, screened: Screened) -> Array:
        """Each function's step that is nearest to its posterior mean of ln λ."""
        distances = np.log(screened.validation.lams) - self._mean_log_lam(screened)
        return np.abs(distances).argmin(axis=0)


def _sizes(*field: Screened) -> Array:
    """Each level's unit of risk. Where there is none, any difference counts as large."""
    means = np.concatenate([each.validation.measures.mean(axis=0) for each in field])
    return np.maximum(
        means[:, SIZE].min(axis=0), 1e-12 * np.abs(means[:, RISK]).min(axis=0) + 1e-300
    )
