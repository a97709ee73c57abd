"""The unit of work: one trial on one fold, along its whole path of penalties, for all levels.

`run` is a plain function of picklable values, and its result depends on nothing else.
"""

import copy
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel, uncrossed
from tailsvm._estimators.problem import Problem
from tailsvm._estimators.problem import lams as lams_of
from tailsvm._estimators.protocol import spec_of, with_fit
from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._selection.folds import Data, Fold
from tailsvm._selection.scoring import Scoring
from tailsvm._selection.sketch import sketch
from tailsvm._solvers.problem import Budget, Expansion, Objective
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import Start, Workspace
from tailsvm.kernels._matrix import apply

Params = dict[str, Any]

# The best λ falls about like this power of the number of rows. A thinned fold makes up for that.
LAM_POWER = 0.75
_MOST_ITERATIONS = 2000  # Of one loose fit.


@dataclass(frozen=True)
class Effort:
    """By the solvers to `tol`, or by a sketch of some `rank` and `steps`; on at most `rows`."""

    tol: float = 1e-3
    rank: int | None = None
    steps: int = 0
    rows: float = math.inf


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
        return self.data.X.nbytes + 4 * self.data.y.nbytes


def key_of(params: Params) -> str:
    """Text that is the same for equal settings, which may hold arrays and so have no hash."""
    with np.printoptions(floatmode="unique", threshold=2**31):
        return repr(sorted(params.items()))


def configured(model: KernelMachine, params: Params) -> KernelMachine:
    """A copy of a model that has read its data, with other settings."""
    other = copy.copy(model)
    other.__dict__.update(params)
    return other


def run(job: Job, trial: Trial, fold: Fold, effort: Effort, threads: int) -> Array | None:
    """`Scoring.measure` of each of the trial's candidates; None if time ran out."""
    if time.time() >= job.deadline:
        return None
    data, model = job.data, configured(job.model, trial.candidates[0])
    resources = replace(settings.resources(model), threads=threads)
    train, test = data.thinned(fold.train, effort.rows), data.thinned(fold.test, effort.rows)
    with serial_blas():
        problem = data.pose(model, train)
        total = float(data.weights[fold.train].sum())
        lams = _lams(
            model, trial, problem, total if train is not fold.train else problem.rows.total
        )
        lams *= (len(fold.train) / len(train)) ** LAM_POWER
        if effort.rank:
            path = sketch(problem, lams, effort.rank, effort.steps, resources)
        else:
            seconds_left = job.deadline - time.time()
            limits = Budget(model.max_iter or _MOST_ITERATIONS, time.monotonic() + seconds_left)
            path = _solved(problem, lams, effort.tol, limits, resources)
            if time.time() >= job.deadline:
                return None
        if job.scoring.scorer:
            steps = zip(trial.penalties, path, strict=True)
            models = (_fitted(configured(model, each), problem, found) for each, found in steps)
            return np.array([job.scoring.by_scorer(fitted, data, test) for fitted in models])
        values = _predictions(problem, path, data.X[test], resources)
        if problem.spec.kind == "quantiles":
            values = np.array([uncrossed(each, problem.spec.levels) for each in values])
        return job.scoring.measure(values, data, test)


def _lams(model: KernelMachine, trial: Trial, problem: Problem, total: float) -> Array:
    """λ for each candidate and function."""
    losses, spread = [each.loss for each in problem.objectives], problem.objectives[0].spread
    models = (configured(model, penalty) for penalty in trial.penalties)
    return np.array([lams_of(spec_of(each), losses, spread, total) for each in models])


def _solved(
    problem: Problem, lams: Array, tol: float, limits: Budget, resources: Resources
) -> list[list[Expansion]]:
    """Each function's fits from the largest λ down, each begun from the last, on one workspace."""
    rows = problem.rows
    workspace = Workspace(problem.kernel, rows.X, rows.p, resources)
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
                found = workspace.solve(y, aim, target, replace(limits), start)
                start = Start(found.function, found.multipliers, aim.lam)
                residual = statistics.median(np.abs(y - found.fitted), rows.weights)
                noise = min(max(residual, 0.01 * aim.spread), aim.spread)
            path[step][index] = found.function
    return path


def typical_slope(objective: Objective) -> float:
    """The loss's slope at a typical residual; 1 for the hard margin."""
    slope = typical_multiplier(objective.loss, objective.spread)
    return slope if slope < math.inf else 1.0


def _predictions(
    problem: Problem, path: list[list[Expansion]], X: Array, resources: Resources
) -> Array:
    """Values in y's units, by candidate, row and function."""
    units, functions = problem.units, [f for step in path for f in step]
    points = units.points(X)
    centres = functions[0].centers
    with np.errstate(over="ignore", invalid="ignore"):
        if all(f.centers is centres for f in functions):
            coef = np.column_stack([f.coef for f in functions])
            values = apply(problem.kernel, points, centres, coef, resources)
            values += [f.intercept for f in functions]
        else:
            values = np.column_stack([f(points, resources) for f in functions])
        return units.target.inverse(values).reshape(len(X), len(path), -1).swapaxes(0, 1)


def _fitted(model: KernelMachine, problem: Problem, functions: list[Expansion]) -> KernelMachine:
    """A model that predicts by these functions, for a caller's scorer."""
    return with_fit(model, FittedModel.of(problem, functions))
