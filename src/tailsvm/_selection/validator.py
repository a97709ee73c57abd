"""Runs trials on folds through joblib, and keeps the record that becomes `cv_results_`."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata

from tailsvm._estimators import settings
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update
from tailsvm._selection.folds import Fold
from tailsvm._selection.paths import Job, Params, Trial, key_of, run
from tailsvm._selection.scoring import RISK, SIZE


class OutOfTime(Exception):
    """`max_time` has passed. The record holds what was finished by then."""


@dataclass(frozen=True, eq=False)
class Path:
    """A trial's measures on the first folds: by fold, candidate, kind of measure and level."""

    trial: Trial
    measures: Array

    @property
    def risks(self) -> Array:
        """The mean over the folds, by candidate and level."""
        return self.measures[:, :, RISK].mean(axis=0)

    @property
    def pooled(self) -> Array:
        """The mean risk over the levels, by fold and candidate."""
        return self.measures[:, :, RISK].mean(axis=2)

    def only(self, is_kept: Array) -> "Path":
        penalties = list(compress(self.trial.penalties, is_kept))
        return Path(Trial(self.trial.shared, penalties), self.measures[:, is_kept])

    @property
    def sizes(self) -> Array:
        """The least size along the path, by level."""
        return self.measures[:, :, SIZE].mean(axis=0).min(axis=0)


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of `cv_results_`: a candidate, and its score on each fold that it was run on."""

    params: Params
    scores: Array


class Validator:
    """`expected` is the work that the strategy plans, in trials on all folds, for the progress bar.

    `folds` has those with the most training rows first, since screening uses only the first few.
    """

    def __init__(self, job: Job, folds: list[Fold], n_jobs: int | None, update: Update) -> None:
        self.job, self.n_jobs, self._update = job, n_jobs, update
        self._order = np.argsort([-len(fold.train) for fold in folds], kind="stable")
        self.folds = [folds[k] for k in self._order]
        self.threads = settings.threads(n_jobs)
        self.expected, self._done = 1.0, 0.0
        self._entries: dict[str, Entry] = {}
        self._places: dict[str, int] = {}

    def run(self, trials: list[Trial], tol: float, n_folds: int | None = None) -> list[Path]:
        """Score the trials on the first `n_folds` folds, or on all."""
        return self._run([(trial, []) for trial in trials], tol, self.folds[:n_folds])

    def complete(self, paths: list[Path], tol: float) -> list[Path]:
        """Score paths that were run on the same first folds on the others too."""
        folds = self.folds[len(paths[0].measures) :]
        return self._run([(path.trial, list(path.measures)) for path in paths], tol, folds)

    def _run(
        self, begun: list[tuple[Trial, list[Array]]], tol: float, folds: list[Fold]
    ) -> list[Path]:
        # The very first trial is always finished, so that there is a candidate to return.
        first = self.job if self._entries else replace(self.job, deadline=math.inf)
        threads = max(self.threads // max(len(begun) * len(folds), 1), 1)
        tasks = [
            (self.job if at else first, trial, fold, tol, threads)
            for at, (trial, _) in enumerate(begun)
            for fold in folds
        ]
        parallel = Parallel(self.n_jobs or -1, prefer="threads")  # Or the caller's backend.
        results, paths = parallel(delayed(run)(*task) for task in tasks), []
        for at, (trial, known) in enumerate(begun):
            measures = known + results[at * len(folds) : (at + 1) * len(folds)]
            if all(each is not None for each in measures):
                paths.append(Path(trial, np.array(measures)))
                for params, by_fold in zip(trial.candidates, paths[-1].pooled.T, strict=True):
                    self.record(params, -by_fold)
        self.advance(len(tasks) / len(self.folds))
        if len(paths) < len(begun):
            raise OutOfTime
        return paths

    def advance(self, work: float) -> None:
        """Report so much more of the `expected` work as done."""
        self._done += work
        self._update(min(self._done / self.expected, 0.95), f"{len(self._entries)} candidates")

    def record(self, params: Params, scores: Array) -> Entry:
        """Keep a candidate's scores, in place of any earlier ones."""
        self.reserve([params])
        entry = self._entries[key_of(params)] = Entry(params, scores)
        return entry

    def reserve(self, candidates: list[Params]) -> None:
        """Fix the order in which these will be listed, whatever the order of the work."""
        for params in candidates:
            self._places.setdefault(key_of(params), len(self._places))

    @property
    def entries(self) -> list[Entry]:
        return [self._entries[key] for key in self._places if key in self._entries]

    def means(self) -> Array:
        """Mean scores. Folds differ far more than candidates do, so one that was run on a few
        folds is taken to trail the leader on the others as it did on those."""
        with np.errstate(invalid="ignore", over="ignore"):
            all_scores = [entry.scores for entry in self.entries]
            leader = max(all_scores, key=lambda scores: (len(scores), scores.mean()))
            lifts = [leader.mean() - leader[: len(scores)].mean() for scores in all_scores]
            return np.array([s.mean() for s in all_scores]) + np.where(np.isfinite(lifts), lifts, 0)

    def ranks(self) -> Array:
        """1 for the best mean score. Candidates that were dropped after a few folds come last."""
        counts = np.array([len(entry.scores) for entry in self.entries])
        by_score = rankdata(-self.means(), method="min")
        return rankdata(by_score - counts * len(counts), method="min").astype(np.int32)

    def best(self) -> Entry:
        return self.entries[int(np.argmin(self.ranks()))]

    def results(self) -> dict[str, Any]:
        """The record in the form of scikit-learn's `cv_results_`."""
        entries, defaults = self.entries, self.job.model.get_params(deep=False)
        scores = np.full((len(self.folds), len(entries)), np.nan)
        results: dict[str, Any] = {"params": [entry.params for entry in entries]}
        for at, entry in enumerate(entries):
            scores[self._order[: len(entry.scores)], at] = entry.scores
        for name in sorted({name for entry in entries for name in entry.params}):
            results[f"param_{name}"] = [entry.params.get(name, defaults[name]) for entry in entries]
        results |= {f"split{k}_test_score": row for k, row in enumerate(scores)}
        results["mean_test_score"] = self.means()
        with np.errstate(invalid="ignore", over="ignore"):
            results["std_test_score"] = np.array([entry.scores.std() for entry in entries])
        results["rank_test_score"] = self.ranks()
        return results
