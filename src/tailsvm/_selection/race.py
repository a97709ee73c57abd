"""How the default search compares proposals, and chooses λ for each level of the winner.

Few rows decide an outer level, and the lowest point of a noisy curve is mostly luck. So each
level's λ is a mean along its path, weighted by the validation risk and by a prior around the
proposed value; levels are pooled by how much they can tell; and a rival must win by a margin.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from tailsvm._runtime.arrays import Array
from tailsvm._selection import space
from tailsvm._selection.axes import Axes
from tailsvm._selection.paths import Params, predictions, rounded, typical_slope
from tailsvm._selection.proposals import ProposedModel, Radial, information
from tailsvm._selection.scoring import ERRORS, RISK, SIZE
from tailsvm._selection.validation import SearchSample, Validation, has_open_shift, validate
from tailsvm._selection.validator import Entry, OutOfTime, Validator

# Proposals are screened on about so many test rows. Ranks and steps are those at which the risk
# comes within about 2% of an exact fit's, and then within 1%.
_SCREENED = 3000
_SCREEN_RANK, _SCREEN_STEPS, _FINAL_RANK, _FINAL_STEPS = 240, 18, 500, 30
_WIDE, _FINE = 4.0 ** np.arange(2, -3, -1), 2.0 ** np.arange(2, -3, -1)  # Multiples of λ.
_MOST_PATHS = 4  # Together they reach 64 times beyond the screened values.
_FLAT = 0.002  # A path that ends on a smaller slope, in shares of the risk, has gone far enough.
# Centres double while the last doubling saved this share of the risk; the next saves about half.
# The refit's work, centres² · rows, stays within that of 2,000 centres on 50,000 rows.
_WORTH_DOUBLING, _MOST_CENTERS, _MOST_WORK = 0.03, 2000, 2e11
_PRIOR = 1.8  # The deviation of ln λ around its proposed value.
_TRUST = 0.5  # Validation's weight against the prior, as a share of an ideal likelihood's.
_COST_OF_LEARNING = 0.25  # A width or weight has seen the test rows: it costs this / rows of risk.
_COST_OF_NO_BOUND = 0.03  # An unbounded kernel has no bias bound, so it must be clearly better.
_LARGEST_C = 3e5  # Beyond this, fits are slow and gain little.
_LEAST_LAM = 5e-9  # Below this, rounding alone can keep the refit's gap above the default `tol`.
_FLAT_LAM = 1e4  # A bounded kernel's fit then varies by under a ten-thousandth of y's spread.
# What the centres lack of the kernel may let a row lift the curve at itself by this many spreads
# of y, and the full fit still counts as the one that was validated.
_NEGLIGIBLE_LIFT = 0.01


@dataclass(frozen=True, eq=False)
class Screened:
    """A screened proposal, and the process that it came from if it is radial."""

    proposal: ProposedModel
    radial: Radial | None
    validation: Validation
    n_centers: int | None


@dataclass(frozen=True, eq=False)
class Choice:
    """The chosen candidate, and its predictions by tested row and function."""

    entry: Entry
    predictions: Array


Proposer = Callable[[], ProposedModel | Radial | None]


class Race:
    """Screens proposals on the first folds, and settles the winner on all of them."""

    def __init__(self, validator: Validator, table: SearchSample) -> None:
        self.validator, self.table, self.job = validator, table, table.job
        self.spec = self.job.spec({})
        self.resources = replace(self.spec.resources, threads=validator.threads)
        self.counts_errors = False  # Whether kernels are compared by wrong labels, not by risk.
        tested = np.cumsum([len(rows) for rows, _ in table.tests])
        self.n_folds = min(int(np.searchsorted(tested, _SCREENED)) + 1, len(tested))
        # Folds that are dealt again test the same rows, and so add nothing to the certainty.
        repeats = max(tested[self.n_folds - 1] / len(table.rows.y), 1)
        self._error_per_deviation = math.sqrt(repeats / max(self.n_folds - 1, 1))

    def screen(self, proposers: Sequence[Proposer]) -> list[Screened | None]:
        """Make these proposals side by side, validate them roughly, and record them."""
        if self.validator.entries and time.time() >= self.job.deadline:
            raise OutOfTime
        found = self.resources.map(self._screened, proposers)
        for each in filter(None, found):
            self._record(each.proposal, each.validation, each.n_centers)
        self.validator.advance(len(proposers))
        return found

    def _screened(self, proposer: Proposer) -> Screened | None:
        found = proposer()
        if found is None:
            return None
        proposal, radial = (found.proposal, found) if isinstance(found, Radial) else (found, None)
        axes = Axes.of(proposal.problem, min(_SCREEN_RANK, self.table.most_centers), self.resources)
        lams = self._path(proposal, proposal.lams, _WIDE)
        validation = self._validate(proposal, axes, lams, self.n_folds, _SCREEN_STEPS)
        return Screened(proposal, radial, validation, axes.n_centers)

    def best(self, field: Sequence[Screened | None], margins: Sequence[float]) -> Screened:
        """The first of these, unless another beats it by its margin in standard errors."""
        entered = [(each, margin) for each, margin in zip(field, margins, strict=True) if each]
        changes = self.risks([each for each, _ in entered])
        changes -= changes[0]
        errors = changes.std(axis=1) * self._error_per_deviation
        return entered[np.argmin(changes.mean(axis=1) + [m for _, m in entered] * errors)][0]

    def risks(self, field: Sequence[Screened]) -> Array:
        """By candidate and fold, the risk to be expected along the path, pooled over the levels.

        The unit is the least size of the risk, so 0.01 is a difference of 1%.
        """
        sizes, risks = _sizes(*(each.validation.measures for each in field)), []
        kind, units = (ERRORS, 1.0) if self.counts_errors else (RISK, sizes)
        for each in field:
            weights = self._posterior(each.proposal, each.validation)
            with np.errstate(over="ignore", invalid="ignore"):
                path = np.where(weights > 0, weights * each.validation.measures[:, :, kind], 0)
                by_level = np.clip(path.sum(axis=1) / units, -1e13, 1e13)
            pooled = np.average(by_level, axis=1, weights=np.sqrt(self._worth(each.proposal)))
            pooled += _COST_OF_LEARNING * each.proposal.n_learnt / self.table.n_rows
            risks.append(
                pooled + _COST_OF_NO_BOUND * math.isinf(each.proposal.problem.kernel.bound)
            )
        return np.array(risks)

    def gain(self, candidate: Screened) -> float:
        """The share of a constant's risk that the candidate saves, pooled over the levels."""
        found = candidate.validation
        if self.job.scoring.scorer or len(found.lams) == 1:
            return math.inf  # Unknown: there is no size of the risk, or no constant on the path.
        constant = replace(found, measures=found.measures[:, :1])
        return self._saving(candidate.proposal, constant, found)

    def _saving(self, proposal: ProposedModel, before: Validation, after: Validation) -> float:
        """The share of the risk saved between two paths' best steps, on the folds that both ran."""
        common = len(before.measures)
        old, new = (
            each.measures[:common, :, RISK].mean(axis=0).min(axis=0) for each in (before, after)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            shares = (old - new) / _sizes(before.measures, after.measures)
        return float(np.average(shares, weights=np.sqrt(self._worth(proposal))))

    def _settled(self, proposal: ProposedModel, found: Validation) -> tuple[Axes, Validation]:
        """The path on all folds, on as many centres as pay."""
        table, rank = self.table, min(_FINAL_RANK, self.table.most_centers)
        n_rows = len(table.rows.y) * table.growth
        most = min(_MOST_CENTERS, table.most_centers, math.sqrt(_MOST_WORK / n_rows))
        is_open = self.spec.n_centers is None and not self.job.scoring.scorer
        while True:
            axes = Axes.of(proposal.problem, rank, self.resources)
            before, found = found, self._followed(proposal, axes, found)
            can_grow = is_open and axes.n_centers == rank and 2 * rank <= most
            if not (can_grow and self._saving(proposal, before, found) > _WORTH_DOUBLING):
                return axes, found
            if time.time() >= self.job.deadline:
                return axes, found
            rank *= 2

    def _followed(self, proposal: ProposedModel, axes: Axes, found: Validation) -> Validation:
        """A finer path around the last one's choice, which moves on while it ends on a slope."""
        for _ in range(_MOST_PATHS):
            lams = self._path(proposal, np.exp(self._mean_log(proposal, found)), _FINE)
            found = self._validate(proposal, axes, lams, len(self.table.folds), _FINAL_STEPS)
            self.validator.advance(2)
            if len(lams) == 1:
                break
            risks, steps = found.measures[:, :, RISK].mean(axis=0), self._steps(proposal, found)
            with np.errstate(over="ignore", invalid="ignore"):
                is_falling = (risks[[2, -2]] - risks[[1, -1]]) / _sizes(found.measures) > _FLAT
            if not np.any(is_falling & (steps == [[1], [len(_FINE)]])):
                break
        return found

    def _steps(self, proposal: ProposedModel, found: Validation) -> Array:
        """Each function's step that is nearest to its mean ln λ."""
        return np.abs(np.log(found.lams) - self._mean_log(proposal, found)).argmin(axis=0)

    def finish(self, winner: Screened) -> Choice:
        """Run the winner on all folds, and choose its centres, and each level's λ and shift."""
        if time.time() >= self.job.deadline:
            raise OutOfTime
        proposal = winner.proposal
        if self.spec.has_epsilon and winner.radial:  # An automatic epsilon depends on the kernel.
            proposal = replace(proposal, problem=self.table.prepare(self.job.spec(proposal.params)))
        axes, found = self._settled(proposal, winner.validation)
        steps = self._steps(proposal, found)
        risks, levels = found.risks.mean(axis=0), np.arange(len(steps))
        at = levels if self.job.scoring.is_by_level else 0
        steps = np.where(risks[steps, at] < risks[0, at], steps, 0)  # Leave a constant on evidence.
        lam, spread = found.lams[steps, levels].min(), proposal.problem.objectives[0].spread
        lift = axes.truncation / (2 * lam * spread * self.table.n_rows)
        is_restricted = lift > _NEGLIGIBLE_LIFT or self.table.growth > 1
        n_centers = axes.n_centers if is_restricted else None
        self._record(proposal, found, n_centers)
        params = self._params(proposal, found, steps, n_centers)
        scores = -found.risks[:, steps, at].mean(axis=1)
        values = predictions(proposal.problem, found.values[None, steps, levels])[0].T
        return Choice(self.validator.record(params, scores), values)

    def _validate(
        self, proposal: ProposedModel, axes: Axes, lams: Array, n_folds: int, steps: int
    ) -> Validation:
        params, problem = proposal.params, proposal.problem
        return validate(self.table, params, problem, axes, lams, n_folds, steps, self.resources)

    def _path(self, proposal: ProposedModel, centres: Array, multiples: Array) -> Array:
        """λ by step and function. The first step is so large that the fit is a constant."""
        objectives = proposal.problem.objectives
        if not space.has_open_lam(self.spec):
            return np.array([[each.lam for each in objectives]])
        unit = typical_slope(objectives[0]) / objectives[0].spread
        least = unit * max(1 / (2 * _LARGEST_C * self.table.n_rows), _LEAST_LAM)
        centres = np.clip(centres, least / multiples.min(), unit * _FLAT_LAM / 2 / multiples.max())
        if not self.job.scoring.is_by_level:
            centres = np.full(len(objectives), np.exp(np.log(centres).mean()))
        path = [np.full(len(objectives), unit * _FLAT_LAM), *np.outer(multiples, centres)]
        return np.array([rounded(step) for step in path])

    def _params(
        self, proposal: ProposedModel, found: Validation, steps: Array, n_centers: int | None
    ) -> Params:
        """The candidate with each function at its own step."""
        params, at = dict(proposal.params), (steps, np.arange(len(steps)))
        which = slice(None) if self.job.scoring.is_by_level else 0
        if space.has_open_lam(self.spec):
            params["lam"] = found.lams[at][which].tolist()
        if has_open_shift(self.spec) and not self.job.scoring.scorer:
            params["shift"] = found.shifts[at][which].tolist()
        if n_centers and self.spec.n_centers is None:
            params["n_centers"] = n_centers
        return params

    def _record(self, proposal: ProposedModel, found: Validation, n_centers: int | None) -> None:
        """Record each step of the path, without the constant."""
        for step in range(len(found.lams) > 1, len(found.lams)):
            params = self._params(proposal, found, np.full(found.lams.shape[1], step), n_centers)
            self.validator.record(params, -found.risks[:, step].mean(axis=1))

    def _worth(self, proposal: ProposedModel) -> Array:
        worth = information(proposal.problem)
        return worth if self.job.scoring.is_by_level else worth.mean(keepdims=True)

    def _posterior(self, proposal: ProposedModel, found: Validation) -> Array:
        """The weight of each step of the path, by level. The constant has none, unless alone."""
        risks, first = found.measures[:, :, RISK].mean(axis=0), int(len(found.lams) > 1)
        sizes = _sizes(found.measures)
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.fmin((risks - risks[first:].min(axis=0)) / sizes, 1e30)
        n_tested = self.table.n_tested(len(found.measures))
        misfit = _TRUST * n_tested * self._worth(proposal) * excess
        distance = np.log(found.lams / proposal.lams) / _PRIOR
        if not self.job.scoring.is_by_level:
            distance = distance.mean(axis=1, keepdims=True)
        misfit[:first] = np.inf
        return softmax(-misfit - distance**2 / 2, axis=0)

    def _mean_log(self, proposal: ProposedModel, found: Validation) -> Array:
        weights = self._posterior(proposal, found)
        return np.sum(weights * np.log(found.lams), axis=0)


def _sizes(*measures: Array) -> Array:
    """Each level's unit of risk. Where there is none, any difference counts as large."""
    means = np.concatenate([each.mean(axis=0) for each in measures])
    return np.maximum(
        means[:, SIZE].min(axis=0), 1e-12 * np.abs(means[:, RISK]).min(axis=0) + 1e-300
    )
