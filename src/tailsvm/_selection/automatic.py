"""The default search: a fixed number of proposals, judged on the folds, then λ for each level.

Few rows decide an outer level, and the lowest point of a noisy curve is mostly luck. So each
level's λ is a mean along its path, weighted by the validation risk and by a prior around the
proposed value; levels are pooled by how much they can tell; and a rival must win by a margin.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

from tailsvm._estimators import settings
from tailsvm._runtime.arrays import Array
from tailsvm._selection import space
from tailsvm._selection.evidence import RADIAL
from tailsvm._selection.judge import Entry, Judge, Path
from tailsvm._selection.paths import Effort, Params, Trial
from tailsvm._selection.proposals import Proposal, propose, rounded, with_spread
from tailsvm._selection.scoring import ERRORS, RISK

LEAST_TESTED = 400  # A small table's folds are dealt again until about so many rows are tested.
_SCREENED = 3000  # A large table's proposals are compared on about so many rows.
_SCREEN, _FINAL = Effort(rank=450, steps=60, rows=8000), Effort(rank=900, steps=120, rows=16_000)

_WIDE, _FINE = 3.0 ** np.arange(4.0, -4, -1), 2.0 ** np.arange(3.0, -4, -1)  # Multiples of λ.
_PRIOR = 1.8  # The deviation of ln λ around its proposed value.
# Widths have seen the validation rows, which flatters a small λ, and most where a row tells least.
# So the prior's centre is raised: twofold for the median, and fourfold for level 0.99.
_CAUTION, _CAUTION_POWER = 1.7, 0.35
_TRUST = 0.5  # Validation's weight against the prior, as a share of an ideal likelihood's.
# A rival's margin, in standard errors. Raw features extrapolate badly, which folds seldom show.
_MARGIN, _MARGIN_OF_RAW = 0.5, 1.5
_COST_OF_WIDTH = 0.25  # Widths have seen the validation rows. Each costs this / rows of the risk.

Wish = tuple[Params, tuple[str, ...], bool]  # The arguments of `propose`.
_PLAIN = ("matern52",)
_TREND = ("linear", "matern32")  # Carries on beyond the data.
_RIVALS = (("rbf",), ("matern52", "matern12"))  # Very smooth; and smooth with fine detail.


@dataclass(frozen=True, eq=False)
class _Tried:
    proposal: Proposal
    path: Path


def search(judge: Judge) -> Entry:
    """The entry of the chosen candidate."""
    contest, job = _Contest(judge), judge.job
    model: Any = job.model
    names = (model.kernel,) if space.has_open_width(model) else ()
    is_radial = bool(names) and model.kernel in RADIAL
    is_free = is_radial and model.kernel == "rbf"
    bends = is_radial and model.standardize and model.feature_transform is None
    features = {"feature_transform": "asinh"} if bends else {}
    judge.expected = (12 if is_free else 7) * contest.n_screening / len(judge.folds) + 1.5

    firsts: list[tuple[str, ...]] = [_PLAIN, _TREND][: 1 + bends] if is_free else [names]
    if job.scoring.positives and is_radial:
        _for_classes(contest, features, names, firsts)
        return contest.finish()
    contest.propose([(features | t, each, False) for t in _targets(model) for each in firsts], 0.0)
    best = contest.leader
    rivals: list[Wish] = [(best.transforms, each, False) for each in _RIVALS if is_free]
    if is_radial and len(job.data.encoder.columns) > 1:
        rivals.append((best.transforms, firsts[0], True))
    contest.propose(rivals, _MARGIN)
    if bends:
        raw = best.transforms | {"feature_transform": None}
        contest.propose([(raw, firsts[0], False)], _MARGIN_OF_RAW)
    best = contest.leader
    variants = [best.stretched(factor) for factor in (0.5, 2.0) if names]
    if is_free and np.any(np.asarray(getattr(model, "quantile", 0.5)) != 0.5):
        variants += filter(None, [with_spread(job, best)])
    contest.enter(variants, _MARGIN)
    return contest.finish()


def _for_classes(
    contest: "_Contest", features: Params, names: tuple[str, ...], rivals: list[tuple[str, ...]]
) -> None:
    """A label tells less than a number, so one width for all columns leads until clearly beaten.

    Columns in one unit, such as pixels, may do better unscaled. The hinge loss rewards wide margins
    that change no label, so rival kernels are judged by their errors.
    """
    job = contest.job
    contest.propose([(features, names, True)], 0.0)
    if features and len(job.data.encoder.columns) > 1:
        contest.propose([({"standardize": False}, names, True)], _MARGIN)
    contest.counts_errors = not (job.scoring.scorer or hasattr(job.model, "predict_proba"))
    contest.propose([(features, each, False) for each in rivals], 2 * _MARGIN)
    contest.enter([contest.leader.stretched(factor) for factor in (0.5, 2.0)], 2 * _MARGIN)


def _targets(model: Any) -> list[Params]:
    """The target's transform is open only if no other setting depends on y's scale."""
    is_open = getattr(model, "target_transform", "") is None and model.standardize
    if is_open and space.has_open_lam(model) and not settings.is_word(model.kernel, "linear"):
        return [{"target_transform": None}, {"target_transform": "asinh"}]
    return [{}]


class _Contest:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.job = judge, judge.job
        self._leading: list[_Tried] = []  # Empty until the first round.
        self.counts_errors = False  # Whether kernels are compared by wrong labels, not by risk.
        tested = np.cumsum([len(fold.test) for fold in judge.folds])
        self.n_screening = min(int(np.searchsorted(tested, _SCREENED)) + 1, len(tested))
        # Folds that are dealt again test the same rows, and so add nothing to the certainty.
        repeats = max(tested[self.n_screening - 1] / np.count_nonzero(self.job.data.weights), 1)
        self._error_per_deviation = math.sqrt(repeats / max(self.n_screening - 1, 1))
        # What a row at level τ tells of its quantile, under Gaussian noise: φ² / τ(1 − τ).
        levels = np.atleast_1d(getattr(self.job.model, "quantile", 0.5))
        worth = np.exp(-(ndtri(levels) ** 2)) / (2 * math.pi * levels * (1 - levels))
        self.worth = worth if self.job.scoring.is_by_level else worth.mean(keepdims=True)

    def propose(self, wishes: list[Wish], margin: float) -> None:
        self.enter(self.judge.map(propose, [(self.job, *wish) for wish in wishes]), margin)

    def enter(self, proposals: list[Proposal], margin: float) -> None:
        """The best of these takes the lead if it wins by `margin` standard errors."""
        trials = [self._trial(each, np.array([each.lam]), _WIDE) for each in proposals]
        paths = self.judge.run(trials, _SCREEN, self.n_screening)
        field = self._leading + list(map(_Tried, proposals, paths))
        sizes = _sizes([each.path for each in field])
        risks = np.array([self._pooled(each, sizes) for each in field])
        changes = risks - risks[0]
        errors = changes.std(axis=1) * self._error_per_deviation
        self._leading = [field[int(np.argmin(changes.mean(axis=1) + margin * errors))]]

    @property
    def leader(self) -> Proposal:
        return self._leading[0].proposal

    def _pooled(self, tried: _Tried, sizes: Array) -> Array:
        """By fold, the risk to be expected along the path, pooled over the levels."""
        belief, path = self._belief(tried.proposal, tried.path, sizes), tried.path
        with np.errstate(over="ignore", invalid="ignore"):
            kind, units = (ERRORS, 1.0) if self.counts_errors else (RISK, sizes)
            risks = np.where(belief > 0, belief * path.measures[:, :, kind], 0).sum(axis=1) / units
        n_widths = sum(len(p.widths) for p in tried.proposal.parts if p.name != "linear")
        cost = _COST_OF_WIDTH * n_widths / self.job.data.effective_rows
        return np.average(np.clip(risks, -1e13, 1e13), axis=1, weights=np.sqrt(self.worth)) + cost

    def finish(self) -> Entry:
        """Run the winner on all folds, on a finer path, which moves on if it ends too soon."""
        proposal, path = self.leader, self._leading[0].path
        for _ in range(4):
            trial = self._trial(proposal, np.exp(self._mean_log(proposal, path)), _FINE)
            (path,) = self.judge.run([trial], _FINAL)
            steps = np.abs(_logs(path) - self._mean_log(proposal, path)).argmin(axis=0)
            if len(trial.penalties) < len(_FINE) or np.abs(steps - len(_FINE) // 2).max() < 2:
                break
        params = trial.candidates[steps[0]]
        if len(steps) > 1 and "lam" in params:
            params["lam"] = [trial.penalties[step]["lam"][k] for k, step in enumerate(steps)]
        risks = path.measures[:, steps, RISK, np.arange(len(steps))]
        return self.judge.record(params, -risks.mean(axis=1))

    def _trial(self, proposal: Proposal, centres: Array, multiples: Array) -> Trial:
        if not space.has_open_lam(self.job.model):
            return Trial(proposal.params)
        least = proposal.least_lam / multiples.min()
        lams = np.outer(multiples, np.maximum(centres, least))
        penalties = [{"lam": rounded(row if len(row) > 1 else row[0])} for row in lams]
        return Trial(proposal.params, penalties)

    def _belief(self, proposal: Proposal, path: Path, sizes: Array) -> Array:
        """The weight of each step of the path, by level."""
        tested = sum(len(fold.test) for fold in self.judge.folds[: len(path.measures)])
        n_rows = min(tested, self.job.data.effective_rows)
        misfit = _TRUST * n_rows * self.worth * _excess(path, path.risks.min(axis=0), sizes)
        centres = np.log(proposal.lam * _CAUTION / self.worth**_CAUTION_POWER)
        return softmax(-misfit - ((_logs(path) - centres) / _PRIOR) ** 2 / 2, axis=0)

    def _mean_log(self, proposal: Proposal, path: Path) -> Array:
        return np.sum(self._belief(proposal, path, _sizes([path])) * _logs(path), axis=0)


def _logs(path: Path) -> Array:
    """ln λ, by step and level; one column may serve all levels."""
    lams = [penalty.get("lam", 1.0) for penalty in path.trial.penalties]
    return np.log(lams).reshape(len(lams), -1)


def _sizes(paths: list[Path]) -> Array:
    """Each level's unit of risk. Where there is none, any difference counts as large."""
    least = np.min([path.sizes for path in paths], axis=0)
    return np.maximum(least, 1e-12 * np.abs(paths[0].risks).min(axis=0) + 1e-300)


def _excess(path: Path, floor: Array, sizes: Array) -> Array:
    """The risk above `floor` in units of `sizes`, kept finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.fmin((path.risks - floor) / sizes, 1e30)
