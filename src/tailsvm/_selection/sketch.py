"""Rough fits for a whole path of λ and all levels at once, to rank candidates by.

On a truncated factor turned to its principal axes, ridge regression costs two matrix products
whatever λ is. Douglas–Rachford splitting alternates that step with the loss's proximal step, so
every fit of the path is one column in the same two products. With a step ρ for each column:

    t = ridge(s),    u = multipliers at 2t − s,    s ← s + relaxation · (t − s + u/ρ).

A response enters only through u, which is bounded. The number of steps is fixed, and nothing is
certified here: the model that a search returns is fitted by the solvers.
"""

from dataclasses import dataclass

import numpy as np

from tailsvm._estimators.fitting import Problem
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Expansion
from tailsvm._solvers.workspace import Workspace
from tailsvm.losses import BoxLoss

_ROUNDS, _STEPS = 6, 10  # ρ is set afresh for each round of steps.
_RELAXATION = 1.7
_FAR = 1e6  # In spreads: any response further out acts the same, and fits single precision.


def can_sketch(loss: object) -> bool:
    """Whether a loss is piecewise linear with bounded slopes."""
    return isinstance(loss, BoxLoss) and loss.delta == 0 and loss.lipschitz < np.inf


@dataclass(frozen=True, eq=False)
class _Columns:
    """Every fit of the path, as a row of each array. y is centred, and in units of its spread."""

    y: Array
    lower: Array
    upper: Array
    epsilon: Array
    lam: Array


def sketch(problem: Problem, lams: Array, rank: int, resources: Resources) -> list[list[Expansion]]:
    """A function for each λ in `lams`, which has a row for each step and a column for each loss."""
    rows, first = problem.rows, problem.objectives[0]
    factor = Workspace(problem.kernel, rows.X, rows.p, resources).truncated_factor(rank)
    Z = np.empty((len(rows.y), factor.rank))
    factor.residuals(rows.X, resources, Z)
    mean = rows.p @ Z * first.has_intercept
    Z -= mean
    root = np.sqrt(rows.p)
    Z *= root[:, None]
    variances, axes = np.linalg.eigh(Z.T @ Z)
    # An axis far below the least penalty takes no part in any fit.
    is_kept = variances > min(1e-5 * lams.min() * first.spread, variances[-1] / 2)
    variances, axes = variances[is_kept], axes[:, is_kept]
    basis = ((Z @ (axes / np.sqrt(variances))).T).astype(np.float32, order="C")

    centre = np.median(rows.y) if first.has_intercept and not problem.positives else 0.0
    columns = _columns(problem, lams, float(centre))
    weights, level = _iterate(basis, variances, root, columns, first.has_intercept)
    v = axes @ (first.spread * weights / np.sqrt(variances)).T
    coef, intercepts = factor.coef(v), centre + first.spread * level - mean @ v
    functions = [
        Expansion(problem.kernel, factor.pivots, *parts)
        for parts in zip(coef.T, intercepts, np.linalg.norm(v, axis=0), strict=True)
    ]
    return [functions[at : at + lams.shape[1]] for at in range(0, lams.size, lams.shape[1])]


def _columns(problem: Problem, lams: Array, centre: float) -> _Columns:
    spread, parts = problem.objectives[0].spread, []
    for index, objective in enumerate(problem.objectives):
        loss, y = objective.loss, problem.responses(index)
        assert isinstance(loss, BoxLoss)
        near = np.clip((y - centre) / spread, -_FAR, _FAR)
        parts.append((near, *loss.limits(y), [loss.epsilon / spread]))
    stacked = (
        np.tile(np.array(part, np.float32), (len(lams), 1)) for part in zip(*parts, strict=True)
    )
    y, lower, upper, epsilon = stacked
    return _Columns(y, lower, upper, epsilon, lams.reshape(-1, 1) * spread)


def _iterate(
    basis: Array, variances: Array, root: Array, columns: _Columns, has_intercept: bool
) -> tuple[Array, Array]:
    """Each fit's coordinates on the orthonormal rows of `basis`, and its mean."""
    root = root.astype(np.float32)
    if has_intercept:
        basis, variances = np.vstack([basis, root]), np.append(variances, np.inf)
    push, pull = basis / root, np.ascontiguousarray((basis * root).T)
    s, t = np.zeros((2, *columns.y.shape), np.float32)
    u = np.clip(columns.y, columns.lower, columns.upper)
    step = np.ones_like(columns.epsilon)
    for _ in range(_ROUNDS):
        last, step = step, _step(columns, t, u)
        s = t + (s - t) * (last / step)
        shrinkage = np.float32(1 / (1 + 2 * columns.lam / (step * variances)))
        for _ in range(_STEPS):
            coordinates = (s @ pull) * shrinkage
            t = coordinates @ push
            back = t - s
            u = columns.y - t
            u -= back
            if columns.epsilon.any():
                u -= np.clip(u, -columns.epsilon, columns.epsilon)
            u *= step
            np.minimum(np.maximum(u, columns.lower, out=u), columns.upper, out=u)
            back += u / step
            s += _RELAXATION * back
    if has_intercept:
        return coordinates[:, :-1].astype(float), coordinates[:, -1].astype(float)
    return coordinates.astype(float), np.zeros(len(coordinates))


def _step(columns: _Columns, t: Array, u: Array) -> Array:
    """ρ: the size of the multipliers over that of the residuals, which balances the two."""
    some = spread_rows(t.shape[1], 500 / t.shape[1])
    residual = np.quantile(np.abs(columns.y[:, some] - t[:, some]), 0.7, axis=1, keepdims=True)
    size = np.sqrt(np.mean(u * u, axis=1, keepdims=True))
    return (np.maximum(size, 1e-3) / np.clip(residual, 1e-3, 1e3)).astype(np.float32)
