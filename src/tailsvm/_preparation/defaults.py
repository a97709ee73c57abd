"""The automatic width, λ and noise level. Each scales with the data, so units do not matter.

A `count` is that of the independent observations, which leaves out copies of a row.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._preparation.dataset import row_numbers
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.sparse import WIDE, SparseRows, is_wide
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import Workspace
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import KernelMatrix, block
from tailsvm.kernels._standard import BY_NAME, RADIAL, Lookup
from tailsvm.losses import Absolute, Loss

_DEFAULT_C = 3.0  # Cherkassky and Ma's three deviations of y.
_PILOT_ROWS = 800  # A median of half as many is good to about 6%.
_COVERING = 20  # Centres that cover the rows, tails included, at a width of one diameter.
_MANY_LEVELS = 1001  # A thousand values and the gap.
_MANY_WIDTH = 5.0  # Rows that differ only there still share over 90% of a Gaussian kernel.
_SPREAD_ROWS = 4000  # A column's spread from so many is good to about 2%.
_PAIRS = 100  # Distances in many dimensions differ little, so a few give their median.


def diameter(rows: Rows, levels: Sequence[int] = ()) -> float:
    """The root of the summed robust variances: a typical row's distance from the centre."""
    if rows.X.shape[1] > WIDE and not any(levels):
        return _typical_distance(rows) / math.sqrt(2) or 1.0
    some = spread_rows(len(rows.y), _SPREAD_ROWS / len(rows.y))
    X, weights, spreads = rows.X[some], rows.weights[some], []
    for x, count in zip_longest((X.scipy.toarray() if isinstance(X, SparseRows) else X).T, levels):
        if count:
            shares = np.bincount(x.astype(int) + 1, weights)[1:] / weights.sum()
            spreads.append(math.sqrt(max(shares @ (1 - shares), 0)))
        elif x.min() == 0 and x.max() == 1 and np.all((x == 0) | (x == 1)):
            share = float(np.average(x, weights=weights))
            spreads.append(math.sqrt(share * (1 - share)))
        else:
            spreads.append(statistics.feature_spread(x, weights, statistics.median(x, weights)))
    return math.hypot(*spreads) or 1.0


def _typical_distance(rows: Rows) -> float:
    """The median distance of pairs of unequal rows. Where many columns are mostly 0, the sum of
    their robust variances would be many times too large."""
    some = spread_rows(len(rows.y), _PAIRS / len(rows.y))
    left = np.random.default_rng(0).permutation(some)
    right, X = np.roll(left, 1), rows.X.scipy if isinstance(rows.X, SparseRows) else rows.X
    differences = X[left] - X[right]
    distances = np.sqrt((differences * differences).sum(axis=1))
    return statistics.nonzero_quantile(distances, rows.weights[left] * rows.weights[right])


def _n_varying(X: Array, units: Units) -> int:
    """The input columns that are not constant; all of a wide table's, where it hardly matters."""
    if X.shape[1] > WIDE and not any(units.levels):
        return X.shape[1]
    ranges = (
        (X.scipy.max(0) - X.scipy.min(0)).toarray() if isinstance(X, SparseRows) else np.ptp(X, 0)
    )
    return max(len(np.unique(units.owners[np.ravel(ranges) > 0])), 1)


def automatic_width(
    name: str, rows: Rows, units: Units, n_centers: int | None, count: float
) -> float:
    """A radial kernel's width shrinks as rows accumulate, and the faster the fewer inputs vary."""
    if name == "linear":
        return 1.0
    if name in ("poly", "exp_dot"):
        return diameter(rows, units.levels) * (2 if name == "exp_dot" else 1)
    d = _n_varying(rows.X, units)
    # A bandwidth's usual form n^(−1 / (a + b·d)). The constants here and below are empirical.
    shrinkage = max(count / (10 * d**2), 1) ** (-1 / (2 + 3 * d))
    if n_centers is not None and n_centers < len(rows.y):  # A narrower kernel sags between centres.
        shrinkage = max(shrinkage, min(_COVERING / n_centers, 1) ** (1 / d))
    return diameter(rows, units.levels) * shrinkage * (1 if name == "rbf" else 1.5)


def automatic_widths(
    name: str, rows: Rows, units: Units, n_centers: int | None, count: float
) -> float | Array:
    """`automatic_width`, or one for each column if a category has very many values.

    Nearly any two rows differ in such a column, so under a narrow radial kernel no row would tell
    of another. It gets a wide width of its own, and has no say in that of the others.
    """
    if BY_NAME[name] not in RADIAL or max(units.levels) <= _MANY_LEVELS:
        return automatic_width(name, rows, units, n_centers, count)
    is_many = np.greater(units.levels, _MANY_LEVELS)
    some = spread_rows(len(rows.y), _SPREAD_ROWS / len(rows.y))
    X, response = np.where(is_many, 0, rows.X[some]), rows.response.take(some)
    width = automatic_width(name, Rows(X, response, some), units, n_centers, count)
    return np.where(is_many[: len(units.encoder.columns)], max(width, _MANY_WIDTH), width)


def automatic_lam(loss: Loss, spread: float, count: float, is_consistent: bool = False) -> float:
    """C = 3 for a loss of slope 1 and a y of spread 1; other sizes are converted to those.

    The consistent schedule is n^−0.45 / 500, which has λ → 0 and λ² n / ln n → ∞.
    """
    slope = typical_multiplier(loss, spread)
    size = slope / spread if slope < math.inf else 1.0
    return size * (count**-0.45 / 500 if is_consistent else 1 / (2 * _DEFAULT_C * count))


def noise_level(
    rows: Rows, count: float, kernel: Kernel, spread: float, resources: Resources
) -> float:
    """An estimate of the median absolute noise in y, from a sample of the rows.

    Both the differences between nearest neighbours and the held-out errors of a rough median fit
    add some signal to the noise, so the smaller of the two counts.
    """
    some = spread_rows(len(rows.y), _PILOT_ROWS / len(rows.y))
    if len(some) < 4:
        return spread
    X, y, weights = rows.X[some], rows.y[some], rows.weights[some]
    Workspace(kernel, X, weights / weights.sum(), resources)  # Refuses a kernel that overflows.
    if is_wide(X):  # Its entries are dear, and all are needed.
        kernel, X = Lookup(KernelMatrix(kernel, X, resources).whole()), row_numbers(len(X))
    train, test = slice(0, None, 2), slice(1, None, 2)
    total = float(weights[train].sum())
    workspace = Workspace(kernel, X[train], weights[train] / total, resources)
    lam = automatic_lam(Absolute(), spread, total * (count / rows.total))
    objective = Objective(Absolute(), lam, True, spread)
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
