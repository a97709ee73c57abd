"""A tariff with a kernel that has no terms: its penalty, its columns' effects and their errors.

The penalty acts as a normal prior of variance σ² = φ / (2 λ Σw) on the coordinates of f in a
factor of the kernel, and the loss over the dispersion φ as minus a log likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tailsvm._additive.families import Family
from tailsvm._additive.noise import CountedRows, Dispersion, Noise, estimate_noise
from tailsvm._additive.posterior import Posterior
from tailsvm._additive.variances import best_factor
from tailsvm._estimators.fitted import FittedModel
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.centers import choose_centers, restricted_factor
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Expansion
from tailsvm._solvers.system import Cholesky
from tailsvm.kernels import Kernel, Linear
from tailsvm.kernels._codes import OnCodes

_PILOT_RISKS, _PILOT_CENTRES, _PILOT_STEPS = 20_000, 200, 25  # Enough for λ within a factor of 2.
_TRIED = 4.0 ** np.arange(-5, 16)  # Prior variances, over that of the best-known coordinate.
_MOST_PIVOTS = 1000  # Whose covariances are kept: 8 MB.
_BACKGROUND = 64  # Rows over which the other columns are averaged.
_CELLS = 2**20  # Of features held at once.


@dataclass(frozen=True, eq=False)
class KernelEffects:
    """A column's effect is the mean over `background` rows that are given its value.

    The `covariance` is that of a factor's coordinates and the intercept. What the factor leaves of
    k(x, x) has the `prior` variance.
    """

    background: Array
    pivots: Array
    triangle: Array
    covariance: Array
    prior: float

    @property
    def joint(self) -> dict[tuple[int, ...], float]:
        return {}

    def effect(self, fitted: FittedModel, columns: tuple[int, ...], values: Array) -> Array:
        """What these columns alone add to the log rate, up to a constant."""
        distinct, inverse = np.unique(values, axis=0, return_inverse=True)
        at = partial(fitted.values, resources=Resources())
        return self._averaged(at, columns, distinct)[inverse, 0]

    def level(self, fitted: FittedModel) -> float:
        """The constant that the columns' effects leave over. Each holds the background's mean."""
        mean = float(fitted.values(self.background, Resources()).mean())
        return (1 - self.background.shape[1]) * mean

    def effect_variance(
        self, fitted: FittedModel, at: int, values: Array, reference: Array | None
    ) -> Array:
        """Of a column's effect less a `reference`: a row of values, and one of their weights."""
        if reference is None:
            table = fitted.tariff.tables[at]
            reference = np.array([table.values, table.exposure / table.exposure.sum()])
        mean = partial(self._averaged, partial(self._features, fitted), (at,))
        Z = mean(values[:, None])
        Z[:, :-1] -= (reference[1] @ mean(reference[0, :, None]))[:-1]
        return self._variance(Z)

    def variance(self, fitted: FittedModel, X: Array) -> Array:
        """Of the log rate at encoded rows."""
        return np.concatenate(
            [self._variance(self._features(fitted, X[k])) for k in self._pieces(X)]
        )

    def errors(self, fitted: FittedModel, X: Array) -> Callable[[np.random.Generator], Array]:
        """The function that draws an error of the log rate at encoded rows."""
        Z = np.concatenate([self._features(fitted, X[rows])[:, :-1] for rows in self._pieces(X)])
        posterior = Posterior.of(self.covariance)
        return lambda rng: Z @ posterior.draws(1, rng)[0]

    def interaction_variance(self, fitted: FittedModel) -> float:
        X = self.background
        mains = sum(self.effect(fitted, (at,), X[:, [at]]) for at in range(X.shape[1]))
        return float(np.var(fitted.values(X, Resources())[:, 0] - mains))

    def _pieces(self, X: Array) -> list[slice]:
        return slices(len(X), _CELLS / len(self.covariance))

    def _features(self, fitted: FittedModel, X: Array) -> Array:
        """The coordinates, and last the prior variance that they leave out."""
        factor, points = Factor(fitted.kernel, self.pivots, self.triangle), fitted.units.points(X)
        Z, left = _features(factor, points, Resources())
        is_rounding = left < 1e-8 * fitted.kernel.diagonal(points)
        return np.column_stack([Z, self.prior * left * ~is_rounding])

    def _variance(self, Z: Array) -> Array:
        return Posterior.of(self.covariance).variance(Z[:, :-1]) + Z[:, -1]

    def _averaged(
        self, function: Callable[[Array], Array], columns: tuple[int, ...], values: Array
    ) -> Array:
        count, means = len(self.background), []
        for rows in slices(len(values), _CELLS / count / len(self.covariance)):
            X = np.tile(self.background, (len(values[rows]), 1))
            X[:, columns] = np.repeat(values[rows], count, axis=0)
            means.append(function(X).reshape(len(values[rows]), count, -1).mean(axis=1))
        return np.concatenate(means)


def kernel_effects(
    fitted: FittedModel, rows: CountedRows, family: Family, given: Dispersion, resources: Resources
) -> tuple[KernelEffects, Noise]:
    function, points = fitted.functions[0], fitted.units.points(rows.X)
    pool = function.centers if isinstance(function, Expansion) else points
    pool = pool[spread_rows(len(pool), _MOST_PIVOTS / len(pool))]
    factor = restricted_factor(function.kernel, pool, resources)
    score, information = (
        rows.weights * v for v in family(function(points, resources), rows.weights)
    )
    penalty = 2 * fitted.objectives[0].lam * fitted.total_weight
    hessian = np.diag([1.0] * factor.rank + [0.0])
    for some in slices(len(points), _CELLS / factor.rank):
        Z = _features(factor, points[some], resources)[0]
        hessian += Z.T @ (Z * (information[some, None] / penalty))
    inverse = Cholesky(hessian).solve(np.eye(len(hessian)))
    edf = len(inverse) - np.trace(inverse[:-1, :-1])
    noise = estimate_noise(rows, score, information, edf, given, Noise(1.0))[0]
    # Rows drawn by exposure. One is enough for the linear kernel, which has no interactions.
    kernel = function.kernel.kernel if isinstance(function.kernel, OnCodes) else function.kernel
    places = np.random.default_rng(0).random(1 if type(kernel) is Linear else _BACKGROUND)
    background = rows.X[np.searchsorted(np.cumsum(rows.weights), places * rows.weights.sum())]
    prior = noise.dispersion / penalty
    return KernelEffects(background, factor.pivots, factor.L, prior * inverse, prior), noise


def penalty(
    kernel: Kernel,
    units: Units,
    rows: CountedRows,
    family: Family,
    given: Dispersion,
    resources: Resources,
) -> float:
    """φ / σ² with the best evidence, on a few of the kernel's features as one term."""
    some = spread_rows(len(rows.X), _PILOT_RISKS / len(rows.X))
    copies = np.broadcast_to(rows.multiplicity, len(rows.X))[some]
    rows = replace(
        rows,
        X=rows.X[some],
        weights=rows.weights[some],
        counts=rows.counts[some],
        multiplicity=copies,
    )
    family, points = replace(family, y=family.y[some]), units.points(rows.X)  # type: ignore[type-var,attr-defined]
    centres = points[choose_centers(np.fmin(points, np.inf), rows.weights, _PILOT_CENTRES)]
    Z = _features(restricted_factor(kernel, centres, resources), points, resources)[0][:, :-1]
    t, edf = np.full(len(Z), family.start(rows.weights)), 1.0
    for _ in range(_PILOT_STEPS):
        score, information = (rows.weights * each for each in family(t, rows.weights))
        noise = estimate_noise(rows, score, information, edf, given, Noise(1.0))[0]
        weights, working = (
            information / (noise.dispersion * noise.sampling),
            t + score / information,
        )
        centred = Z - np.average(Z, axis=0, weights=weights)
        h, directions = np.linalg.eigh(centred.T @ (centred * weights[:, None]))
        g, h = (weights * working) @ centred @ directions, np.maximum(h, 0)
        variance = best_factor(g, h, _TRIED / max(h.max(), 1e-100))[0]
        change = centred @ (directions @ (g / (h + 1 / variance))) - t
        change += np.average(working, weights=weights)
        largest, edf = np.abs(change).max(), 1 + np.sum(h / (h + 1 / variance))
        t = t + change * min(1.0, family.reach / (largest + 1e-300))
        if largest < 0.01:
            break
    return noise.dispersion / variance


def _features(factor: Factor, points: Array, resources: Resources) -> tuple[Array, Array]:
    """The factor's coordinates of some points, then a 1; and what they leave of k(x, x)."""
    Z = np.ones((len(points), factor.rank + 1))
    return Z, factor.residuals(np.ascontiguousarray(points), resources, Z)
