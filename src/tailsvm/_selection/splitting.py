"""Approximate fits for all folds, levels and values of λ at once, to rank candidates.

On the principal axes of a kernel's features, ridge regression costs two matrix products
whatever λ is. Douglas–Rachford splitting alternates that step with the loss's proximal step. A row
that a fold holds out has no loss there, so every fit is one row in the same two products. With a
step ρ for each fit:

    t = ridge(s),   u = the proximal step's multipliers from 2t − s,   s += 1.7 (t − s + u/ρ).

A response enters only through u, which is 0 where it is held out. The number of steps is fixed,
and nothing is certified here: the model that a search returns is fitted by the solvers.
"""

import math

import numpy as np

from tailsvm._estimators.problem import Problem
from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._selection.axes import Axes
from tailsvm.losses import BoxLoss, Pinball

# ρ is set afresh for each round of steps. A small one travels far, and a large one settles.
_ROUNDS = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
_RELAXATION = 1.7
_FAR = 1e6  # In spreads: any response further out acts the same, and fits single precision.
# The smallest axes take no part while together they have fewer degrees of freedom than this share
# of the rows, which moves the risk by about as much.
_NEGLIGIBLE = 5e-4
_BATCH = 40  # Fits in one product: enough for nearly its full speed, and of about one λ.
_SPREAD_ROWS = 500  # Enough to measure the residuals' size within a tenth.


def approximate_fits(
    problem: Problem, axes: Axes, shares: Array, lams: Array, steps: int, resources: Resources
) -> Array:
    """Coefficients of the axes' scores, by fold, step of the path, function and axis.

    `shares` has, by fold and row, the share of the row's weight that the fold trains on. `lams`
    has a row for each step and a column for each function.
    """
    spread, shape = problem.objectives[0].spread, (len(lams), len(shares), lams.shape[1])
    step, fold, function = np.indices(shape).reshape(3, -1)
    shares = shares / (shares @ problem.rows.p)[:, None]
    terms = _BoxTerms if isinstance(problem.objectives[0].loss, BoxLoss) else _SmoothTerms
    centres = _centres(problem, shares)[fold, function]
    coef = np.zeros((len(step), len(axes.scores)))

    def work(some: slice) -> None:
        rows = terms(problem, function[some], shares[fold[some]], centres[some])
        lam = lams[step[some], function[some]][:, None] * spread
        found = _iterate(axes, rows, problem.rows.p, lam, steps)
        coef[some, : found.shape[1]] = found * spread

    resources.map(work, slices(len(step), math.ceil(len(step) / math.ceil(len(step) / _BATCH))))
    coef[:, 0] += centres
    return coef.reshape(*shape, -1).swapaxes(0, 1)


def _centres(problem: Problem, shares: Array) -> Array:
    """By fold and function, a constant to start from: its level's quantile, or the median."""
    if problem.positives or not problem.objectives[0].has_intercept:
        return np.zeros((len(shares), len(problem.objectives)))
    losses, y = [each.loss for each in problem.objectives], problem.rows.y
    levels = [loss.level if isinstance(loss, Pinball) else 0.5 for loss in losses]
    return np.array(
        [statistics.quantiles(y[s > 0], (s * problem.rows.p)[s > 0], levels) for s in shares]
    )


class _Terms:
    """For each fit, the responses less its centre, in spreads, and the factors on their losses."""

    def __init__(self, problem: Problem, functions: Array, shares: Array, centres: Array) -> None:
        self.spread, self.centres = problem.objectives[0].spread, centres[:, None]
        responses = np.array([problem.responses(k) for k in range(len(problem.objectives))])
        scaled = (responses[functions] - self.centres) / self.spread
        self.y, self.shares = (
            np.clip(scaled, -_FAR, _FAR).astype(np.float32),
            shares.astype(np.float32),
        )

    def multipliers(self, point: Array, step: Array) -> Array:
        """The u that is minus the loss's slope at point + u / step. It may overwrite `point`."""
        raise NotImplementedError


class _BoxTerms(_Terms):
    def __init__(self, problem: Problem, functions: Array, shares: Array, centres: Array) -> None:
        super().__init__(problem, functions, shares, centres)
        losses = [each.loss for each in problem.objectives if isinstance(each.loss, BoxLoss)]
        limits = np.array([loss.limits(problem.responses(k)) for k, loss in enumerate(losses)])
        limits = np.clip(limits, -1e30, 1e30).astype(np.float32)  # So that 0 · ∞ is 0.
        self.lower, self.upper = (limits[functions, side] * self.shares for side in (0, 1))
        self.epsilon, self.delta = losses[0].epsilon / self.spread, losses[0].delta / self.spread

    def multipliers(self, point: Array, step: Array) -> Array:
        u = np.subtract(self.y, point, out=point)
        if self.epsilon:
            u -= np.clip(u, -self.epsilon, self.epsilon)
        u *= step * self.shares / (self.shares + step * self.delta) if self.delta else step
        return np.minimum(np.maximum(u, self.lower, out=u), self.upper, out=u)


class _SmoothTerms(_Terms):
    """One Newton step for each proximal step, from where the last one ended."""

    def __init__(self, problem: Problem, functions: Array, shares: Array, centres: Array) -> None:
        super().__init__(problem, functions, shares, centres)
        self.loss, self.at = problem.objectives[0].loss, np.zeros(self.y.shape)
        # Near y the curvature changes little over this distance; far from y, over more.
        self.reach = self.loss.lipschitz / self.loss.max_curvature / self.spread / 2

    def multipliers(self, point: Array, step: Array) -> Array:
        y, t = (self.centres + self.spread * each.astype(float) for each in (self.y, self.at))
        u = -self.shares * self.loss.slopes(y, t)[0]
        curvature = self.shares * self.loss.curvature(y, t) * self.spread
        move = (u - step * (self.at - point)) / (curvature + step)
        reach = np.maximum(self.reach, np.abs(self.y - self.at) / 2)
        self.at += np.clip(move, -reach, reach)
        most = self.loss.lipschitz * self.shares.max()
        return np.clip(u - curvature * move, -most, most).astype(np.float32)


def _iterate(axes: Axes, terms: _Terms, p: Array, lam: Array, steps: int) -> Array:
    """Each fit's coefficients of the scores that matter. The constant has no penalty."""
    tails, p = np.cumsum(axes.variances[::-1]), p.astype(np.float32)
    s, t, move, spare = np.zeros((4, *terms.y.shape), np.float32)
    step: Array = np.ones((len(s), 1), np.float32)
    u = terms.multipliers(spare, step)
    for factor in _ROUNDS:
        last, step = step, factor * _balanced_step(terms, t, u)
        s = t + (s - t) * (last / step)
        freedom = tails * np.max(step / factor / (2 * lam))  # The balanced ρ is about a curvature.
        variances = np.append(np.inf, axes.variances[: np.sum(freedom > _NEGLIGIBLE * len(p))])
        scores = axes.scores[: len(variances)]
        shrinkage = (1 / (1 + 2 * lam / (step * variances))).astype(np.float32)
        for _ in range(steps // len(_ROUNDS)):
            coef = (np.multiply(s, p, out=spare) @ scores.T) * shrinkage
            np.subtract(np.matmul(coef, scores, out=t), s, out=move)
            u = terms.multipliers(np.add(t, move, out=spare), step)
            move += u / step
            move *= _RELAXATION
            s += move
    return coef.astype(float)


def _balanced_step(terms: _Terms, t: Array, u: Array) -> Array:
    """ρ: the size of the multipliers over that of the residuals, among the training rows."""
    some = spread_rows(t.shape[1], _SPREAD_ROWS / t.shape[1])
    is_trained = terms.shares[:, some] > 0
    residuals = np.sort(np.where(is_trained, np.abs(terms.y[:, some] - t[:, some]), np.inf), axis=1)
    places = (0.7 * is_trained.sum(axis=1, keepdims=True)).astype(int)  # About one deviation.
    size = np.sqrt(np.mean(u * u, axis=1, keepdims=True))
    return np.maximum(size, 1e-4) / np.clip(np.take_along_axis(residuals, places, 1), 1e-3, 1e3)
