"""Rough fits for a whole path of λ and all levels at once, to rank candidates by.

On a truncated factor turned to its principal axes, ridge regression costs two matrix products
whatever λ is. Douglas–Rachford splitting alternates that step with the loss's proximal step, so
every fit of the path is one row in the same two products. With a step ρ for each fit:

    t = ridge(s),   u = the proximal step's multipliers from 2t − s,   s += 1.7 (t − s + u/ρ).

A response enters only through u. The number of steps is fixed, and nothing is certified here:
the model that a search returns is fitted by the solvers.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._estimators.problem import Problem
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Expansion
from tailsvm.losses import BoxLoss

# ρ is set afresh for each round of steps. A small one travels far, and a large one settles.
_ROUNDS = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
_RELAXATION = 1.7
_FAR = 1e6  # In spreads: any response further out acts the same, and fits single precision.


@dataclass(frozen=True, eq=False)
class _Axes:
    """A factor's centred coordinates Z − mean, and their principal axes under the weights p.

    `basis` has a row for each axis: the rows' scores on it, times √p, scaled to length 1.
    """

    factor: Factor
    mean: Array
    directions: Array
    variances: Array
    basis: Array


def sketch(
    problem: Problem, lams: Array, rank: int, steps: int, resources: Resources
) -> list[list[Expansion]]:
    """A function for each λ in `lams`, which has a row for each step and a column for each loss."""
    first = problem.objectives[0]
    axes = _axes(problem, rank, float(lams.min()) * first.spread, resources)
    centre = np.median(problem.rows.y) if first.has_intercept and not problem.positives else 0.0
    rows = (_BoxRows if isinstance(first.loss, BoxLoss) else _SmoothRows)(
        problem, centre, len(lams)
    )
    scores, means = _iterate(axes, rows, problem, lams.reshape(-1, 1) * first.spread, steps)
    v = axes.directions @ (first.spread * scores / np.sqrt(axes.variances)).T
    coef, intercepts = axes.factor.coef(v), centre + first.spread * means - axes.mean @ v
    functions = [
        Expansion(problem.kernel, axes.factor.pivots, *parts)
        for parts in zip(coef.T, intercepts, np.linalg.norm(v, axis=0), strict=True)
    ]
    return [functions[at : at + lams.shape[1]] for at in range(0, lams.size, lams.shape[1])]


def _axes(problem: Problem, rank: int, lam: float, resources: Resources) -> _Axes:
    """What lies far below the least penalty takes no part in any fit, and is left out."""
    X, p = problem.rows.X, problem.rows.p
    rank = int(max(min(rank, resources.memory / 40 / len(X), math.sqrt(resources.memory / 80)), 1))
    pool = X[spread_rows(len(X), 2 * rank / len(X))]
    tolerance = max(lam / max(problem.kernel.diagonal(pool).max(), 1e-300), 1e-13)
    factor = Factor.of(problem.kernel, pool, min(tolerance, 1e-4), rank, resources)
    Z = np.empty((len(X), factor.rank))
    factor.residuals(X, resources, Z)
    mean = p @ Z * problem.objectives[0].has_intercept
    Z -= mean
    Z *= np.sqrt(p)[:, None]
    variances, directions = np.linalg.eigh(Z.T @ Z)
    is_kept = variances > max(1e-3 * lam, 1e-15 * variances[-1])
    variances, directions = variances[is_kept], directions[:, is_kept]
    basis = (directions / np.sqrt(variances)).T @ Z.T
    return _Axes(factor, mean, directions, variances, basis.astype(np.float32))


class _Rows:
    """The responses of every fit of the path, centred and in units of their spread."""

    def __init__(self, problem: Problem, centre: float, n_steps: int) -> None:
        self.spread, self.centre, self._n_steps = problem.objectives[0].spread, centre, n_steps
        responses = [problem.responses(k) for k in range(len(problem.objectives))]
        self.y = self.stacked([np.clip((y - centre) / self.spread, -_FAR, _FAR) for y in responses])

    def stacked(self, by_function: list) -> Array:
        return np.tile(np.array(by_function, np.float32), (self._n_steps, 1))

    def multipliers(self, point: Array, step: Array) -> Array:
        """The u that is minus the loss's slope at point + u / step."""
        raise NotImplementedError


class _BoxRows(_Rows):
    def __init__(self, problem: Problem, centre: float, n_steps: int) -> None:
        super().__init__(problem, centre, n_steps)
        losses = [each.loss for each in problem.objectives if isinstance(each.loss, BoxLoss)]
        limits = [loss.limits(problem.responses(k)) for k, loss in enumerate(losses)]
        self.lower, self.upper = (self.stacked(list(side)) for side in zip(*limits, strict=True))
        self.epsilon, self.delta = losses[0].epsilon / self.spread, losses[0].delta / self.spread

    def multipliers(self, point: Array, step: Array) -> Array:
        u = self.y - point
        if self.epsilon:
            u -= np.clip(u, -self.epsilon, self.epsilon)
        u *= step / (1 + step * self.delta)
        return np.minimum(np.maximum(u, self.lower, out=u), self.upper, out=u)


class _SmoothRows(_Rows):
    """One Newton step for each proximal step, from where the last one ended."""

    def __init__(self, problem: Problem, centre: float, n_steps: int) -> None:
        super().__init__(problem, centre, n_steps)
        self.loss, self.at = problem.objectives[0].loss, np.zeros(self.y.shape)
        # Near y the curvature changes little over this distance; far from y, over more.
        self.reach = self.loss.lipschitz / self.loss.max_curvature / self.spread / 2

    def multipliers(self, point: Array, step: Array) -> Array:
        y, t = (self.centre + self.spread * each.astype(float) for each in (self.y, self.at))
        u, curvature = -self.loss.slopes(y, t)[0], self.loss.curvature(y, t) * self.spread
        move = (u - step * (self.at - point)) / (curvature + step)
        reach = np.maximum(self.reach, np.abs(self.y - self.at) / 2)
        self.at += np.clip(move, -reach, reach)
        most = self.loss.lipschitz
        return np.clip(u - curvature * move, -most, most).astype(np.float32)


def _iterate(
    axes: _Axes, rows: _Rows, problem: Problem, lam: Array, steps: int
) -> tuple[Array, Array]:
    """Each fit's scores on the axes, and its mean. The mean is one more axis, with no penalty."""
    root = np.sqrt(np.maximum(problem.rows.p, 1e-30)).astype(np.float32)
    basis = np.vstack([axes.basis, root * problem.objectives[0].has_intercept])
    push, pull = basis / root, np.ascontiguousarray((basis * root).T)
    variances = np.append(axes.variances, np.inf)
    s, t = np.zeros((2, *rows.y.shape), np.float32)
    step: Array = np.ones((len(s), 1), np.float32)
    u = rows.multipliers(t, step)
    for factor in _ROUNDS:
        last, step = step, factor * _balanced_step(rows.y, t, u)
        s = t + (s - t) * (last / step)
        shrinkage = (1 / (1 + 2 * lam / (step * variances))).astype(np.float32)
        for _ in range(steps // len(_ROUNDS)):
            scores = (s @ pull) * shrinkage
            t = scores @ push
            move = t - s
            u = rows.multipliers(t + move, step)
            move += u / step
            move *= _RELAXATION
            s += move
    return scores[:, :-1].astype(float), scores[:, -1].astype(float)


def _balanced_step(y: Array, t: Array, u: Array) -> Array:
    """ρ: the size of the multipliers over that of the residuals."""
    some = spread_rows(t.shape[1], 500 / t.shape[1])
    residuals = np.abs(y[:, some] - t[:, some])
    middle = int(0.7 * len(some))
    residual = np.partition(residuals, middle, axis=1)[:, middle, None]
    size = np.sqrt(np.mean(u * u, axis=1, keepdims=True))
    return np.maximum(size, 1e-4) / np.clip(residual, 1e-3, 1e3)
