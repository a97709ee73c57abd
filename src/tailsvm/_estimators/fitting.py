"""`solve`: from a prepared problem to a fitted model, with a solve for each function."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tailsvm._additive.kernel import Additive
from tailsvm._errors import InputError, Message, Parameter
from tailsvm._estimators.additive import engine_of, solves_side_by_side
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.problem import Problem, memory_held, range_in_words
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.zeros import zero_ranges
from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update, progress
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.driver import Driver
from tailsvm._solvers.problem import TRUNCATED, Budget, Solution, Start
from tailsvm._solvers.workspace import Workspace
from tailsvm.losses import BoxLoss, EpsilonInsensitive

# Problems this small are solved almost exactly, since that costs next to nothing.
_SMALL, _POLISH = 500, 1e-10
_WIDEST_TUBE = 0.49  # In median absolute residuals: just under half, whatever the rounding.
_NARROWER_TUBES = (0.2, 0.0)  # Likewise. The residuals shrink with the tube; 0 always passes.
_WIDE_RANGE = 1e15  # In spreads of y. Beyond it, a float cannot hold both ends' digits.


class ShortOfTarget(Message, ConvergenceWarning):
    """A fit stopped before its duality gap met `tol`."""


@dataclass(frozen=True, eq=False)
class _Outcome:
    solution: Solution
    n_iter: int
    target: float
    stopped_by: str


def solve(
    problem: Problem,
    start: FittedModel | None = None,
    driver: Driver | None = None,
    began: float | None = None,
) -> FittedModel:
    """Solve each function to `tol`, or warn. `max_time` counts from `began`, if that is given.

    An earlier fit is used as a `start` if its shape suits. A `driver` may hold other rows.
    """
    spec, driver = problem.spec, driver or workspace_of(problem)
    deadline = (began or time.monotonic()) + (spec.max_time or math.inf)
    outcomes = _solve_all(problem, driver, deadline, _starts(problem, start))
    if is_word(spec.epsilon, "auto") and is_word(spec.loss, "epsilon_insensitive"):
        problem, outcomes = _with_narrow_tube(problem, driver, deadline, outcomes)
    _warn_if_short(problem, outcomes)
    solutions = [outcome.solution for outcome in outcomes]
    multipliers, support = tuple(each.multipliers for each in solutions), None
    if not problem.is_distributed:
        is_support = np.any([u != 0 for u in multipliers], axis=0)
        support = np.flatnonzero(np.append(is_support, False)[problem.rows.origin])
    counts = [len(each.function.coef) for each in solutions if each.is_restricted]
    return replace(
        FittedModel.of(problem, [each.function for each in solutions]),
        gap=max(each.gap for each in solutions),
        is_converged=all(each.solution.gap <= each.target for each in outcomes),
        n_iter=max(each.n_iter for each in outcomes),
        n_centers=max(counts, default=None),
        jitter=max(each.jitter for each in solutions),
        zero_ranges=zero_ranges(problem, solutions),
        multipliers=multipliers,
        support=support,
    )


def most_iterations(n_rows: int) -> int:
    """The default limit, which only a fit that has stalled comes near."""
    return 10_000 + 2 * n_rows


def tol_aimed_at(tol: float, n_rows: int) -> float:
    """The `tol` to solve to: tighter for a small problem, unless the caller has loosened it."""
    return min(tol, _POLISH) if n_rows <= _SMALL and tol <= Spec.tol else tol


def workspace_of(problem: Problem) -> Workspace:
    """The driver for a problem's own rows."""
    rows, resources = problem.rows, problem.spec.resources
    spare = resources.memory - memory_held(len(rows.y), len(problem.objectives))
    resources = replace(resources, memory=spare)
    kernel, n_centers = problem.kernel, problem.spec.n_centers
    return Workspace(kernel, rows.X, rows.p, resources, engine_of(kernel, n_centers), n_centers)


def _starts(problem: Problem, last: FittedModel | None) -> list[Start] | None:
    """The last fit's functions, if it had as many of them, and rows and columns like these.

    A cluster needs no multipliers, so there the rows may differ. The additive kernel differs from
    fit to fit, but learning it leaves rough fits.
    """
    if problem.proposal and problem.spec.n_centers is None:
        pairs: Any = zip(problem.proposal.starts, problem.objectives, strict=True)
        return [Start(f, np.zeros(len(problem.rows.y)), each.lam) for f, each in pairs]
    if last is None or problem.spec.is_additive or isinstance(last.kernel, Additive):
        return None
    if len(last.multipliers) != len(problem.objectives):
        return None
    if len(last.multipliers[0]) != len(problem.rows.y) and not problem.is_distributed:
        return None
    if last.units.levels != problem.units.levels:
        return None
    if last.is_precomputed != problem.spec.is_precomputed:
        return None
    if last.is_precomputed and last.fingerprint != problem.fingerprint:
        return None
    parts = zip(last.functions, last.multipliers, last.objectives, strict=True)
    return [Start(replace(f, kernel=problem.kernel), u, old.lam) for f, u, old in parts]


def _solve_all(
    problem: Problem, driver: Driver, deadline: float, starts: list[Start] | None
) -> list[_Outcome]:
    """Solve each function. The smallest λ goes first, since its factor serves all the others."""
    spec, count, n_rows = problem.spec, len(problem.objectives), len(problem.rows.y)
    order = sorted(range(count), key=lambda i: problem.objectives[i].lam)
    budgets = [Budget(spec.max_iter or most_iterations(n_rows), deadline) for _ in order]
    has_own_rows = isinstance(driver, Workspace) and driver.X is problem.rows.X
    is_side_by_side = has_own_rows and solves_side_by_side(spec, n_rows)

    def one(turn: int) -> _Outcome:
        index, own = order[turn], workspace_of(problem) if is_side_by_side and turn else driver
        title = "Fitting" + (f" {turn + 1} of {count}" if count > 1 else "")
        with progress(title, bool(spec.verbose)) as update:
            return _solve_one(problem, index, own, budgets[turn], starts and starts[index], update)

    try:
        outcomes = (spec.resources if is_side_by_side else Resources(1)).map(one, range(count))
    finally:
        for budget in budgets:  # After Ctrl-C, the other threads stop at their next step.
            budget.deadline = -math.inf
    return [outcomes[turn] for turn in np.argsort(order)]


def _solve_one(
    problem: Problem, index: int, driver: Driver, budget: Budget, start: Any, update: Update
) -> _Outcome:
    spec, objective = problem.spec, problem.objectives[index]
    # At a kink, the additive kernel's conjugate gradients would make the polish dear.
    is_dear = spec.is_additive and isinstance(objective.loss, BoxLoss)
    tol = spec.tol if is_dear else tol_aimed_at(spec.tol, len(problem.rows.y))
    y: Array | int | None
    if problem.is_distributed:  # The workers have the responses, and need just the class.
        y, offset = problem.positives[index] if problem.positives else None, None
    else:
        y, offset = problem.responses(index), problem.rows.response.offset
    budget.report = _Reporter(tol * objective.spread, update) if spec.verbose else None
    solution = driver.solve(y, objective, tol * objective.spread, budget, start, offset)
    if problem.is_distributed and spec.shift_of(index):  # The workers' y is unshifted.
        moved = solution.function.intercept + spec.shift_of(index)
        solution = replace(solution, function=replace(solution.function, intercept=moved))
    status = f"gap {solution.gap:.1e} after {budget.n_iter} iterations"
    update(1.0, f"{status} on the {solution.engine}{_with_jitter(solution)}")
    if not math.isfinite(solution.gap + solution.function.intercept):
        raise InputError(
            f"The fit overflowed at λ = {objective.lam:.3g}; "
            f"{range_in_words(problem.y_range)}. Check the scaling of X and y."
        )
    target = spec.tol * objective.spread
    return _Outcome(solution, max(budget.n_iter, 1), target, budget.limit_reached)


@dataclass
class _Reporter:
    """The share of work done is shown as the share of the gap's digits won, of six at most."""

    target: float
    update: Update
    first: float = math.nan
    share: float = 0.0

    def __call__(self, n_iter: int, gap: float) -> None:
        gap = min(max(gap, self.target), 1e6 * self.target)
        self.first = gap if math.isnan(self.first) else self.first
        won = math.log(self.first / gap) / math.log(2 * self.first / self.target)
        self.share = max(self.share, won)
        self.update(self.share, f"iteration {n_iter}, gap {gap:.1e}, target {self.target:.1e}")


def _with_narrow_tube(
    problem: Problem, driver: Driver, deadline: float, outcomes: list[_Outcome]
) -> tuple[Problem, list[_Outcome]]:
    """Narrow an automatic tube until it is at most half the median absolute residual."""
    rows, scale = problem.rows, problem.units.target.scale
    y = rows.y if rows.response.offset is None else rows.y - rows.response.offset
    for share in _NARROWER_TUBES:
        (objective,), found = problem.objectives, outcomes[0].solution
        residual = statistics.median(np.abs(y - found.fitted), rows.weights)
        if problem.epsilon is None or problem.epsilon <= _WIDEST_TUBE * residual * scale:
            break
        narrower = replace(objective, loss=EpsilonInsensitive(share * residual))
        problem = replace(problem, objectives=(narrower,), epsilon=share * residual * scale)
        start = Start(found.function, found.multipliers, objective.lam)
        outcomes = _solve_all(problem, driver, deadline, [start])
    return problem, outcomes


def _with_jitter(solution: Solution) -> str:
    return f", with a jitter of {solution.jitter:.1g}" if solution.jitter else ""


def _warn_if_short(problem: Problem, outcomes: list[_Outcome]) -> None:
    pairs = zip(outcomes, problem.objectives, strict=True)
    outcome, objective = max(pairs, key=lambda pair: pair[0].solution.gap)
    solution, target, limit = outcome.solution, outcome.target, outcome.stopped_by
    if solution.gap <= target:
        return
    cause = ["reached ", Parameter(limit)] if limit else ["was stopped by rounding"]
    remedy = [Parameter(limit), " or tol"] if limit else ["tol"]
    message = [
        *("The fit ", *cause, f" with a duality gap of {solution.gap:.3g}, short of {target:.3g}"),
        *(f"{_with_jitter(solution)}. Raise ", *remedy),
        f", use a larger lam (λ is {objective.lam:.3g}), or check the scaling of X.",
    ]
    if np.abs(problem.rows.y).max() > _WIDE_RANGE * objective.spread:
        span = range_in_words(problem.y_range)
        message.append(f" Also, {span}: check its largest values, or fit its logarithm.")
    if solution.engine == TRUNCATED and not limit:
        message = [
            "The kernel's rank is too high for a factor of these distributed rows, so the fit is "
            f"the best on {len(solution.function.coef):,} centres. The duality gap that can be "
            f"proven is {solution.gap:.3g}, short of {target:.3g}. Judge the model on held-out "
            "rows, set n_centers, raise max_memory for more centres, or use a larger width."
        ]
    warnings.warn(ShortOfTarget(*message), stacklevel=4)
