"""The unit of work: one trial solved on one fold, along its path of penalties, for all levels.

`run` is a plain function of picklable values, and its result depends on nothing else.
"""

import copy
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import workspace_of
from tailsvm._estimators.problem import Problem, prepare
from tailsvm._estimators.problem import lams as lams_of
from tailsvm._estimators.protocol import spec_of, with_fit
from tailsvm._estimators.spec import Spec
from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import serial_blas
from tailsvm._selection import tariffs
from tailsvm._selection.folds import Data, Fold
from tailsvm._selection.scoring import Scoring
from tailsvm._solvers.problem import Budget, Expansion, Objective, Start
from tailsvm._solvers.terms import typical_multiplier
from tailsvm.kernels._matrix import apply

Params = dict[str, Any]

_MOST_ITERATIONS = 2000  # Of one loose fit.


@dataclass(frozen=True, eq=False)
class Trial:
    """Candidates that differ only in `lam` or `C`: the shared settings, and each one's penalty."""

    shared: Params
    penalties: list[Params] = field(default_factory=lambda: [{}])

    @property
    def candidates(self) -> list[Params]:
        return [self.shared | penalty for penalty in self.penalties]


@dataclass(frozen=True, eq=False)
class Job:
    """What all tasks of a search share. `deadline` is by the wall clock, as machines share it."""

    model: KernelMachine
    data: Data
    scoring: Scoring
    deadline: float

    def __sizeof__(self) -> int:
        """joblib's Dask backend sends what is large once, and what is small with every task."""
        return self.data.dataset.X.nbytes + 4 * self.data.y.nbytes

    def spec(self, params: Params) -> Spec:
        """The estimator's settings with these changes, checked."""
        return spec_of(self.configured(params))

    def score(self, params: Params, problem: Problem, functions: list[Any], rows: Array) -> Array:
        """The measures of these functions by the caller's scorer."""
        model = with_fit(self.configured(params), FittedModel.of(problem, functions))
        return self.scoring.by_scorer(model, self.data, rows)

    def configured(self, params: Params) -> KernelMachine:
        return copy.copy(self.model).set_params(**params)


def key_of(params: Params) -> str:
    """Text that is the same for equal settings, which may hold arrays and so have no hash."""
    with np.printoptions(floatmode="unique", threshold=2**31):
        return repr(sorted(params.items()))


def run(job: Job, trial: Trial, fold: Fold, tol: float, threads: int) -> Array | None:
    """The measures of each of the trial's candidates, by kind and level; None if time ran out."""
    if time.time() >= job.deadline:
        return None
    data, specs = job.data, [job.spec(params) for params in trial.candidates]
    with serial_blas():
        if specs[0].kind == "mean":
            models = map(job.configured, trial.candidates)
            return np.array([tariffs.measures(m, data, job.scoring, fold, threads) for m in models])
        problem = prepare(replace(specs[0], n_jobs=threads), data.dataset.take(fold.train))
        lams = np.array([_lams(spec, problem) for spec in specs])
        deadline = time.monotonic() + job.deadline - time.time()
        path = _solved(problem, lams, tol, Budget(specs[0].max_iter or _MOST_ITERATIONS, deadline))
        if time.time() >= job.deadline:
            return None
        if job.scoring.scorer:
            steps = zip(trial.candidates, path, strict=True)
            return np.array([job.score(each, problem, found, fold.test) for each, found in steps])
        values = _values(problem, path, data.dataset.X[fold.test])
    test = replace(data.dataset.response, weights=data.weights).take(fold.test)
    return job.scoring.measure(predictions(problem, values), test, np.zeros(1, int))[0]


def _lams(spec: Spec, problem: Problem) -> Array:
    """λ for each function."""
    first, losses = problem.objectives[0], [each.loss for each in problem.objectives]
    if spec.has_auto_lam and problem.spec.has_auto_lam:
        return np.array([each.lam for each in problem.objectives])
    return lams_of(spec, losses, first.spread, problem.rows.total)


def _solved(problem: Problem, lams: Array, tol: float, limits: Budget) -> list[list[Any]]:
    """Each function's fits from the largest λ down, each begun from the last, on one workspace."""
    rows, workspace = problem.rows, workspace_of(problem)
    path: list[list[Any]] = [[None] * lams.shape[1] for _ in lams]
    for index, objective in enumerate(problem.objectives):
        y, start, noise = problem.responses(index), None, objective.spread
        for step in np.argsort(-lams[:, index], kind="stable"):
            if problem.positives and y.min() == y.max():  # The fold lacks a class.
                path[step][index] = Expansion(problem.kernel, rows.X[:1], np.zeros(1), y[0], 0.0)
                continue
            aim, assumed = replace(objective, lam=float(lams[step, index])), math.inf
            # Candidates differ by a share of the residuals, which may be far below y's spread.
            while noise < assumed / 3:
                assumed, target = noise, tol * noise * typical_slope(aim)
                found = workspace.solve(
                    y, aim, target, replace(limits), start, rows.response.offset
                )
                start = Start(found.function, found.multipliers, aim.lam)
                residual = statistics.median(np.abs(y - found.fitted), rows.weights)
                noise = min(max(residual, 0.01 * aim.spread), aim.spread)
            path[step][index] = found.function
    return path


def typical_slope(objective: Objective) -> float:
    """The loss's slope at a typical residual; 1 for the hard margin."""
    slope = typical_multiplier(objective.loss, objective.spread)
    return slope if slope < math.inf else 1.0


def _values(problem: Problem, path: list[list[Any]], X: Array) -> Array:
    """Values in the solver's units, by candidate, function and row."""
    points, functions = problem.units.points(X), [f for step in path for f in step]
    resources, first = problem.spec.resources, functions[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if all(isinstance(f, Expansion) and f.centers is first.centers for f in functions):
            coef = np.column_stack([f.coef for f in functions])
            values = apply(problem.kernel, points, first.centers, coef, resources)
            values = (values + [f.intercept for f in functions]).T
        else:
            values = np.array([f(points, resources) for f in functions])
    return values.reshape(len(path), -1, len(X))


def predictions(problem: Problem, values: Array) -> Array:
    """Values by candidate, function and row, in y's units and with quantiles uncrossed."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = problem.units.target.inverse(values)
    levels = problem.spec.levels
    return np.sort(found, axis=1)[:, levels.argsort().argsort()] if len(levels) > 1 else found


def rounded(values: Any) -> Any:
    """Plain numbers of three digits: easy to read, and the same on machines that round apart."""
    if np.ndim(values):
        return [float(f"{value:.3g}") for value in np.asarray(values)]
    return float(f"{values:.3g}")
