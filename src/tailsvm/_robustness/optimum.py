"""The exact minimiser, which tells the rows on a kink from those merely near one.

The solver goes to a tight gap. For a box loss the equations on the undecided rows are then solved
outright, and every row's optimality condition is checked. A large fit with curvature, whose
certificate meets its floor long before its error does, gets two more Newton steps instead,
and so does one by conjugate gradients.
"""

import numpy as np

from tailsvm._robustness import curvature
from tailsvm._robustness.box_qp import BoxQP
from tailsvm._robustness.derivative import Linearised
from tailsvm._robustness.kkt import KKT, TIE
from tailsvm._robustness.sample import Optimum, PrimalDual, RKHSFunction, Sample
from tailsvm._runtime.arrays import EPS
from tailsvm._solvers.workspace import is_on_weights
from tailsvm.losses import BoxLoss

_TIGHT, _TIGHT_SMOOTH = 1e-11, 1e-14  # At 1e-6 the rows on a kink are often misread.
_LOOSEST = 1e-6  # Even where rounding forbids more, aim a little below the default `tol`.
_MOST_ROUNDS = 8  # Of polishing. From a tight gap, one or two are usual.
_MANY = 1000  # Rows from which a function is shorter on a factor's pivots.


def optimum(sample: Sample, start: PrimalDual) -> Optimum:
    objective = sample.objective
    scale, is_box = sample.size * objective.spread, isinstance(objective.loss, BoxLoss)
    largest_norm = sample.size * float(sample.cost @ np.sqrt(sample.diagonal))
    # A factor's rounding sets a floor some tens of times that of the full kernel.
    gap = max(
        (_TIGHT if is_box else _TIGHT_SMOOTH) * scale, 64 * objective.lam * EPS * largest_norm**2
    )
    if sample.objective.loss.is_hard_margin:
        gap = _TIGHT * objective.lam
    fit, reached = sample.solve(min(gap, _LOOSEST * scale), start)
    roots = np.sqrt(sample.diagonal)
    rounding = 8 * EPS * float((sample.cost * np.abs(fit.u)) @ roots) * float(np.median(roots))
    tie = TIE * objective.spread + 10 * rounding
    is_iterative = is_on_weights(sample.kernel, sample.X) and not is_box
    is_large = objective.loss.max_curvature > 0 and len(fit.u) > _MANY
    if is_iterative or (is_large and sample.factor(gap) is not None):
        polished: PrimalDual | None = _by_newton(sample, fit, gap)
    else:
        polished = _polished(sample, fit, gap, tie / 10) if is_box else None
    if polished is not None:
        return Optimum(polished.function, polished.u, polished.t, tie)
    caveat = ""
    if objective.loss.max_curvature == 0:
        caveat = "it stays ambiguous which rows sit on a kink"
    elif reached > max(100 * gap, 1e-9 * scale):
        caveat = f"the solver stopped at a gap of {reached:.1e}"
    return Optimum(fit.function, fit.u, fit.t, tie, caveat)


def _by_newton(sample: Sample, fit: PrimalDual, gap: float) -> PrimalDual | None:
    linearised = Linearised.of(sample, fit, curvature.of_loss(sample, fit))
    if linearised.is_singular:
        return None

    def fit_of(function: RKHSFunction) -> PrimalDual:
        t = sample.values(function, sample.X)
        return PrimalDual(function, -sample.objective.loss.slopes(sample.y, t)[1], t)

    fit = fit_of(fit.function)
    for _ in range(2):
        descent = (_of_multipliers(sample, fit, gap) + -fit.function).merged()
        fit = fit_of(
            (fit.function + linearised.change(descent, float(sample.cost @ fit.u))).merged()
        )
    return fit


def _polished(sample: Sample, fit: PrimalDual, gap: float, tolerance: float) -> PrimalDual | None:
    """A fit whose rows are all optimal within `tolerance`, if one is in reach."""
    loss, cost, has_intercept = sample.objective.loss, sample.cost, sample.objective.has_intercept
    assert isinstance(loss, BoxLoss)
    if np.count_nonzero(KKT.of(loss, sample.y, fit.t, fit.u).is_free(fit.u)) > sample.dense_rows:
        return None
    function, u = _of_multipliers(sample, fit, gap), fit.u.copy()
    t = sample.values(function, sample.X)
    for _ in range(_MOST_ROUNDS):
        kkt = KKT.of(loss, sample.y, t, u)
        violation, is_free = kkt.violation(u), kkt.is_free(u)
        total = -float(cost @ u) * has_intercept
        is_balanced = abs(total) <= 1e-9 * float((cost * np.abs(u)).max()) or not is_free.any()
        if violation.max() <= 2 * tolerance and is_balanced:
            return PrimalDual(function.merged(), u, t)
        rows = np.flatnonzero(is_free | (violation > tolerance))
        if len(rows) > sample.dense_rows:
            break
        matrix = sample.workspace.matrix.block(rows)
        matrix.flat[:: len(rows) + 1] += loss.delta / cost[rows]
        lower, upper = ((cost * (end - u))[rows] for end in (kkt.lower, kkt.upper))
        found = BoxQP(
            matrix, -kkt.excess[rows], lower, upper, total if has_intercept else None, tolerance
        ).solve(is_free[rows])
        if not found.is_found:
            break
        at_end = [found.s <= lower, found.s >= upper]
        ends = [kkt.lower[rows], kkt.upper[rows]]
        u[rows] = np.select(at_end, ends, u[rows] + found.s / cost[rows])
        change = RKHSFunction(sample.X[rows], found.s, found.intercept)
        function, t = function + change, t + sample.values(change, sample.X)
    return None


def _of_multipliers(sample: Sample, fit: PrimalDual, gap: float) -> RKHSFunction:
    """Σ α_i k(x_i, ·) plus the fit's intercept, on a factor's pivots if the rows are many."""
    support = np.flatnonzero(fit.u)
    X, alpha = sample.X[support], (sample.cost * fit.u)[support]
    factor = sample.factor(gap) if len(fit.u) > _MANY else None
    if factor is None:
        return RKHSFunction(X, alpha, fit.function.intercept)
    coef = factor.coef(factor.pull(X, alpha, sample.resources))
    return RKHSFunction(factor.pivots, coef, fit.function.intercept)
