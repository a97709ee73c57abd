"""The automatic width, λ and noise level. Each scales with the data, so units do not matter."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import Workspace
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import block
from tailsvm.losses import Absolute, Loss

_DEFAULT_C = 3.0  # Cherkassky and Ma's three deviations of y.
_PILOT_ROWS = 800  # A median of half as many is good to about 6%.
_SPREAD_ROWS = 4000  # A column's spread from so many is good to about 2%.


def diameter(rows: Rows, levels: Sequence[int] = ()) -> float:
    """The root of the summed robust variances: a typical row's distance from the centre."""
    some = spread_rows(len(rows.y), _SPREAD_ROWS / len(rows.y))
    weights, spreads = rows.weights[some], []
    for x, count in zip_longest(rows.X[some].T, levels):
        if count:
            shares = np.bincount(x.astype(int) + 1, weights)[1:] / weights.sum()
            spreads.append(math.sqrt(max(shares @ (1 - shares), 0)))
        elif x.min() == 0 and x.max() == 1 and np.all((x == 0) | (x == 1)):
            share = float(np.average(x, weights=weights))
            spreads.append(math.sqrt(share * (1 - share)))
        else:
            spreads.append(statistics.feature_spread(x, weights, statistics.median(x, weights)))
    return math.hypot(*spreads) or 1.0


def automatic_width(name: str, rows: Rows, units: Units) -> float:
    """A radial kernel's width shrinks as rows accumulate, and the faster the fewer inputs vary."""
    if name == "linear":
        return 1.0
    if name in ("poly", "exp_dot"):
        return diameter(rows, units.levels) * (2 if name == "exp_dot" else 1)
    d = max(len(np.unique(units.owners[np.ptp(rows.X, axis=0) > 0])), 1)
    shrinkage = max(rows.total / (10 * d**2), 1) ** (-1 / (2 + 3 * d))
    return diameter(rows, units.levels) * shrinkage * (1 if name == "rbf" else 1.5)


def automatic_lam(loss: Loss, spread: float, total: float, is_consistent: bool = False) -> float:
    """C = 3 for a loss of slope 1 and a y of spread 1; other sizes are converted to those.

    The consistent schedule is n^−0.45 / 500, which has λ → 0 and λ² n / ln n → ∞.
    """
    slope = typical_multiplier(loss, spread)
    size = slope / spread if slope < math.inf else 1.0
    return size * (total**-0.45 / 500 if is_consistent else 1 / (2 * _DEFAULT_C * total))


def noise_level(rows: Rows, kernel: Kernel, spread: float, resources: Resources) -> float:
    """An estimate of the median absolute noise in y, from a sample of the rows.

    Both the differences between nearest neighbours and the held-out errors of a rough median fit
    add some signal to the noise, so the smaller of the two counts.
    """
    some = spread_rows(len(rows.y), _PILOT_ROWS / len(rows.y))
    if len(some) < 4:
        return spread
    X, y, weights = rows.X[some], rows.y[some], rows.weights[some]
    Workspace(kernel, X, weights / weights.sum(), resources)  # Refuses a kernel that overflows.
    train, test = slice(0, None, 2), slice(1, None, 2)
    total = float(weights[train].sum())
    workspace = Workspace(kernel, X[train], weights[train] / total, resources)
    objective = Objective(Absolute(), automatic_lam(Absolute(), spread, total), True, spread)
    pilot = workspace.solve(y[train], objective, 1e-9 * spread, Budget(max_iter=300)).function
    errors = np.abs(y[test] - pilot(X[test], resources))
    differences = np.abs(y - y[_nearest(kernel, X, resources)]) / math.sqrt(2)
    return min(statistics.median(errors, weights[test]), statistics.median(differences, weights))


def _nearest(kernel: Kernel, X: Array, resources: Resources) -> Array:
    """Each row's nearest other row, in the kernel's own distance.

    Rows with the same x lie sorted by y, so ties are broken by a fixed shuffle, not by position.
    """
    order = np.random.default_rng(0).permutation(len(X))
    shuffled, nearest = X[order], np.empty(len(X), int)
    halves, places = kernel.diagonal(shuffled) / 2, np.argsort(order)
    for rows in slices(len(X), _PILOT_ROWS / 4):
        closeness = block(kernel, X[rows], shuffled, resources)
        closeness -= halves
        closeness[np.arange(len(closeness)), places[rows]] = -math.inf
        best = closeness.max(axis=1, keepdims=True)
        nearest[rows] = order[np.argmax(closeness >= best - 1e-9 * np.abs(best), axis=1)]
    return nearest
