"""A fit as data: the problem that an estimator poses, and its solution."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tailsvm._errors import InputError
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update, progress
from tailsvm._solvers.problem import TRUNCATED, Budget, Objective, Solution
from tailsvm._solvers.workspace import Start, Workspace
from tailsvm.kernels import Kernel

# Problems this small are solved almost exactly, since that costs next to nothing.
_SMALL, _POLISH = 500, 1e-10
DISTRIBUTED = "distributed"  # The fingerprint of rows on a cluster, which have no common order.


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows in the solver's units, and one objective for each function.

    For a classifier, `positives` has the number of the class that each function calls +1.
    """

    rows: Rows
    units: Units
    kernel: Kernel
    objectives: tuple[Objective, ...]
    fingerprint: str
    positives: tuple[int, ...] = ()
    width: Any = None

    @property
    def is_distributed(self) -> bool:
        return self.fingerprint == DISTRIBUTED

    def responses(self, index: int, y: Array | None = None) -> Array:
        """What function `index` is fitted to: the rows' y, or another y in the same units."""
        y = self.rows.y if y is None else y
        return np.where(y == self.positives[index], 1.0, -1.0) if self.positives else y


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fitted estimator keeps beside its public attributes.

    `multipliers` has one array a function, over the merged rows; it may be empty.
    `support` is None for distributed rows.
    """

    units: Units
    objectives: tuple[Objective, ...]
    positives: tuple[int, ...]
    fingerprint: str
    total_weight: float
    multipliers: tuple[Array, ...]
    support: Array | None

    @classmethod
    def of(cls, problem: Problem, multipliers: tuple[Array, ...]) -> "Fitted":
        rows, support = problem.rows, None
        if not problem.is_distributed:
            is_support = np.any([u != 0 for u in multipliers], axis=0)
            support = np.flatnonzero(np.append(is_support, False)[rows.origin])
        posed = problem.units, problem.objectives, problem.positives, problem.fingerprint
        return cls(*posed, rows.total, multipliers, support)

    @property
    def is_distributed(self) -> bool:
        return self.fingerprint == DISTRIBUTED


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: float | None
    deadline: float
    is_verbose: bool

    def budget(self, n_rows: int, target: float, update: Update) -> Budget:
        """The share of work done is reported as the share of the gap's digits won."""
        first, share = math.nan, 0.0

        def report(n_iter: int, gap: float) -> None:
            nonlocal first, share
            gap = min(max(gap, target), 1e6 * target)
            first = gap if math.isnan(first) else first
            share = max(share, math.log(first / gap) / math.log(2 * first / target))
            update(share, f"iteration {n_iter}, gap {gap:.1e}, target {target:.1e}")

        most = self.max_iter or 10_000 + 2 * n_rows
        return Budget(most, self.deadline, report if self.is_verbose else None)


@dataclass(frozen=True, eq=False)
class Outcome:
    solution: Solution
    n_iter: int
    target: float
    stopped_by: str

    @property
    def is_converged(self) -> bool:
        return self.solution.gap <= self.target


def solve_all(
    problem: Problem, workspace: Workspace, limits: Limits, starts: list[Start] | None
) -> list[Outcome]:
    """Solve each function. The smallest λ goes first, since its factor serves all the others."""
    outcomes: dict[int, Outcome] = {}
    count, n_rows = len(problem.objectives), len(problem.rows.y)
    for index in sorted(range(count), key=lambda i: problem.objectives[i].lam):
        objective = problem.objectives[index]
        target = aim = limits.tol * objective.spread
        if n_rows <= _SMALL and limits.tol <= 1e-5:
            aim = min(target, _POLISH * objective.spread)
        title = "Fitting" + (f" {len(outcomes) + 1} of {count}" if count > 1 else "")
        with progress(title, limits.is_verbose) as update:
            budget = limits.budget(n_rows, aim, update)
            start = starts[index] if starts else None
            solution = workspace.solve(problem.responses(index), objective, aim, budget, start)
            status = f"gap {solution.gap:.1e} after {budget.n_iter} iterations"
            update(1.0, f"{status} on the {solution.engine}")
        if not math.isfinite(solution.gap + solution.function.intercept):
            raise InputError(
                f"The fit overflowed at λ = {objective.lam:.3g}. Check the scaling of X and y."
            )
        outcomes[index] = Outcome(solution, max(budget.n_iter, 1), target, budget.limit_reached)
    return [outcomes[index] for index in range(count)]


def warn_if_short(outcomes: list[Outcome], objectives: tuple[Objective, ...]) -> None:
    outcome, objective = max(
        zip(outcomes, objectives, strict=True), key=lambda pair: pair[0].solution.gap
    )
    if outcome.is_converged:
        return
    cause = f"reached {outcome.stopped_by}" if outcome.stopped_by else "was stopped by rounding"
    remedy = f"Raise {outcome.stopped_by} or tol" if outcome.stopped_by else "Raise tol"
    solution, target = outcome.solution, outcome.target
    message = (
        f"The fit {cause} with a duality gap of {solution.gap:.3g}, short of {target:.3g}. "
        f"{remedy}, use a larger lam (λ is {objective.lam:.3g}), or check the scaling of X."
    )
    if solution.engine == TRUNCATED and not outcome.stopped_by:
        message = (
            "The kernel's rank is too high for a factor of these distributed rows, so the fit is "
            f"the best on {len(solution.function.coef):,} centres. The duality gap that can be "
            f"proven is {solution.gap:.3g}, short of {target:.3g}. Judge the model on held-out "
            "rows, raise max_memory for more centres, or use a larger width."
        )
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
