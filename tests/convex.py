"""The independent answer: the same problem handed to cvxpy, with every formula written anew.

The objective of cvxpy's function is an upper bound on the minimum. So a fit's objective less that
one can only understate its true excess, and a valid gap is never below it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import expit

from tailsvm import losses


class SoftPinball(losses.SmoothLoss):
    """A user's own smooth loss: softplus on either side of 0, with unequal weights."""

    lipschitz, max_curvature = 0.7, 0.25

    def value(self, y, t):
        return 0.7 * np.logaddexp(0, np.subtract(y, t)) + 0.3 * np.logaddexp(0, np.subtract(t, y))

    def shifted(self, y, t):
        return self.value(y, t) - self.value(y, 0.0)

    def slope(self, y, t):
        return expit(np.subtract(t, y)) - 0.7

    def curvature(self, y, t, side=1):
        return expit(np.subtract(t, y)) * expit(np.subtract(y, t))


class LopsidedTube(losses.BoxLoss):
    """A user's own box loss, with all four numbers at work."""

    lower, upper, epsilon, delta = -0.5, 2.0, 0.1, 0.3


def _lopsided_tube(y, t):
    above, below = cp.pos(y - t - 0.1), cp.pos(t - y - 0.1)
    return (cp.huber(above, 0.6) + cp.huber(below, 0.15)) / 0.6


@dataclass(frozen=True)
class Case:
    """A loss, and its formula for cvxpy in terms of y and t."""

    loss: losses.Loss
    formula: Callable


CASES = {
    "absolute": Case(losses.Absolute(), lambda y, t: cp.abs(y - t)),
    "tube": Case(losses.EpsilonInsensitive(0.2), lambda y, t: cp.pos(cp.abs(y - t) - 0.2)),
    "pinball": Case(losses.Pinball(0.9), lambda y, t: cp.maximum(0.9 * (y - t), 0.1 * (t - y))),
    "huber": Case(losses.Huber(0.4), lambda y, t: cp.huber(y - t, 0.4) / 2),
    "squared": Case(losses.Squared(), lambda y, t: cp.square(y - t)),
    "logistic": Case(
        losses.Logistic(0.5), lambda y, t: cp.logistic(2 * (y - t)) - (y - t) - np.log(2)
    ),
    "hinge": Case(losses.Hinge(), lambda y, t: cp.pos(1 - cp.multiply(y, t))),
    "squared_hinge": Case(
        losses.SquaredHinge(), lambda y, t: cp.square(cp.pos(1 - cp.multiply(y, t)))
    ),
    "logistic_margin": Case(losses.LogisticMargin(), lambda y, t: cp.logistic(-cp.multiply(y, t))),
    "own_box": Case(LopsidedTube(), _lopsided_tube),
    "own_smooth": Case(
        SoftPinball(), lambda y, t: 0.7 * cp.logistic(y - t) + 0.3 * cp.logistic(t - y)
    ),
}


def sample(n_rows, n_features, is_margin=False, seed=0):
    """X, a heavy-tailed y or overlapping classes, and unequal weights that sum to 1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_features))
    y = np.sin(2 * X[:, 0]) + 0.3 * X[:, -1] + 0.5 + 0.3 * rng.standard_t(2, n_rows)
    weights = rng.lognormal(size=n_rows)
    return X, np.where(y > 0.3, 1.0, -1.0) if is_margin else y, weights / weights.sum()


def features(K):
    """Z with ZZᵀ = K up to rounding."""
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-15 * values[-1] * np.sqrt(len(K))
    return vectors[:, kept] * np.sqrt(values[kept])


def solved(problem):
    """Ask for more digits than Clarabel may reach; its answer is evaluated afresh anyway."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


@dataclass(frozen=True)
class Optimum:
    """The least value of Σ p L(y, t) + λ‖f‖², and the fitted values t that reach it."""

    value: float
    fitted: np.ndarray


def optimum(case, K, y, p, lam, has_intercept):
    Z = features(K)
    v, b, t = cp.Variable(Z.shape[1]), cp.Variable(), cp.Variable(len(y))
    goal = cp.Minimize(p @ case.formula(y, t) + lam * cp.sum_squares(v))
    solved(cp.Problem(goal, [t == Z @ v + float(has_intercept) * b]))
    fitted = Z @ v.value + has_intercept * b.value
    return Optimum(risk(case, y, fitted, p) + lam * v.value @ v.value, fitted)


def risk(case, y, t, p):
    return float(p @ case.formula(y, cp.Constant(t)).value)


def values_and_norm(function, X):
    """A fitted function's values at X and its ‖f‖², from its coefficients and NumPy's kernel."""
    coef, centres = function.coef.astype(np.longdouble), function.centers
    if len(coef) == 0:
        return np.full(len(X), function.intercept), 0.0
    values = function.kernel.block(X, centres) @ coef + function.intercept
    return values.astype(float), float(coef @ function.kernel.block(centres, centres) @ coef)


def objective(case, function, X, y, p, lam):
    values, squared_norm = values_and_norm(function, X)
    return risk(case, y, values, p) + lam * squared_norm
