"""Runs trials on folds through joblib, and keeps the record that becomes `cv_results_`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata

from tailsvm._estimators import settings
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update
from tailsvm._selection.folds import Fold
from tailsvm._selection.paths import Effort, Job, Params, Trial, key_of, run
from tailsvm._selection.scoring import RISK, SIZE


class OutOfTime(Exception):
    """`max_time` has passed. The record holds what was finished by then."""


@dataclass(frozen=True, eq=False)
class Path:
    """A trial's measures on the first folds: by fold, candidate, RISK or SIZE, and level."""

    trial: Trial
    measures: Array

    @property
    def risks(self) -> Array:
        """The mean over the folds, by candidate and level."""
        return self.measures[:, :, RISK].mean(axis=0)

    @property
    def sizes(self) -> Array:
        """The least size along the path, by level."""
        return self.measures[:, :, SIZE].mean(axis=0).min(axis=0)


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of `cv_results_`: a candidate, and its score on each fold that it was run on."""

    params: Params
    scores: Array


class Judge:
    """`expected` is the number of trials that the strategy plans, for the progress bar."""

    def __init__(self, job: Job, folds: list[Fold], n_jobs: int | None, update: Update) -> None:
        self.job, self.folds, self._n_jobs, self._update = job, folds, n_jobs, update
        self.expected, self._done = 1, 0
        self._entries: dict[str, Entry] = {}
        self._places: dict[str, int] = {}

    def map(self, work: Any, arguments: list[tuple[Any, ...]]) -> list[Any]:
        """`work` of each tuple of arguments: in threads, unless the caller chose a backend."""
        parallel = Parallel(self._n_jobs or -1, prefer="threads")
        return parallel(delayed(work)(*each) for each in arguments)

    def run(self, trials: list[Trial], effort: Effort, n_folds: int | None = None) -> list[Path]:
        """Score the trials on the first `n_folds` folds, or on all."""
        folds, paths = self.folds[:n_folds], []
        # The very first trial is always finished, so that there is a candidate to return.
        jobs = [
            self.job if self._entries or at else replace(self.job, deadline=math.inf)
            for at in range(len(trials))
        ]
        threads = max(settings.threads(self._n_jobs) // max(len(trials) * len(folds), 1), 1)
        tasks = [
            (job, trial, fold, effort, threads)
            for job, trial in zip(jobs, trials, strict=True)
            for fold in folds
        ]
        results = self.map(run, tasks)
        for at, trial in enumerate(trials):
            measures = results[at * len(folds) : (at + 1) * len(folds)]
            if all(each is not None for each in measures):
                paths.append(Path(trial, np.array(measures)))
                risks = paths[-1].measures[:, :, RISK].mean(axis=2).T
                for params, by_fold in zip(trial.candidates, risks, strict=True):
                    self.record(params, -by_fold)
        self._done += len(trials)
        self._update(min(self._done / self.expected, 0.95), f"{len(self._entries)} candidates")
        if len(paths) < len(trials):
            raise OutOfTime
        return paths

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

    def ranks(self) -> Array:
        """1 for the best mean score. Candidates that were dropped after a few folds come last."""
        counts = np.array([len(entry.scores) for entry in self.entries])
        by_score = rankdata([-entry.scores.mean() for entry in self.entries], method="min")
        return rankdata(by_score - counts * len(counts), method="min").astype(np.int32)

    def best(self) -> Entry:
        return self.entries[int(np.argmin(self.ranks()))]

    def results(self) -> dict[str, Any]:
        """The record in the form of scikit-learn's `cv_results_`."""
        entries = self.entries
        scores = np.full((len(self.folds), len(entries)), np.nan)
        results: dict[str, Any] = {"params": [entry.params for entry in entries]}
        for at, entry in enumerate(entries):
            scores[: len(entry.scores), at] = entry.scores
        for name in sorted({name for entry in entries for name in entry.params}):
            default = getattr(self.job.model, name)
            results[f"param_{name}"] = [entry.params.get(name, default) for entry in entries]
        results |= {f"split{k}_test_score": row for k, row in enumerate(scores)}
        with np.errstate(invalid="ignore", over="ignore"):
            results["mean_test_score"] = np.array([entry.scores.mean() for entry in entries])
            results["std_test_score"] = np.array([entry.scores.std() for entry in entries])
        results["rank_test_score"] = self.ranks()
        return results
