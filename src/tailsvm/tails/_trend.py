"""How a tail's scale, and perhaps its shape, change along one covariate of the rows.

Each change is kept only if held-out excesses bear it out.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array
from tailsvm.tails._likelihood import Excesses, log_densities, log_density_slopes
from tailsvm.tails._result import GPDFit, excesses_of

# With fewer exceedances, only a doubling of the scale or 0.4 more in the shape could be told.
_FEWEST_EXCEEDANCES = 100
_FOLDS = 5
_TOLERANCE = 1e-6  # Of the mean log-likelihood, and so far below one unit of the deviance.
# Twice the gain in log-likelihood from one more slope that is worth validating: a test at 1%.
_WORTH_VALIDATING = 6.6
# Which of the shape, the log scale and their two slopes a fit may move.
_NEITHER, _SCALE, _BOTH = np.array([1, 1, 0, 0]), np.array([1, 1, 0, 1]), np.ones(4)


@dataclass(frozen=True, eq=False)
class TailTrend:
    """The shape and the log scale rise by `slopes` as a row's `index`th covariate goes from 0 to 1.

    −1 and 1 stand for the covariate's `bounds`. `covariance` is that of the slopes.
    """

    index: int
    bounds: Array
    slopes: Array
    covariance: Array

    def changes(self, covariates: Array) -> Array:
        return np.multiply.outer(
            self.slopes, np.interp(covariates[self.index], self.bounds, [-1, 1])
        )


@dataclass(frozen=True, eq=False)
class _Regression:
    """Excesses at positions from −1 to 1. Parameters are the shape, log scale and their slopes."""

    excesses: Excesses
    positions: Array
    start: Array

    def terms(self, parameters: Array) -> Array:
        shape, log_scale = parameters[:2, None] + parameters[2:, None] * self.positions
        return log_densities(self.excesses, np.maximum(shape, 0), np.exp(log_scale))

    def scores(self, parameters: Array) -> Array:
        """Return the derivatives of `terms`, a row for each parameter."""
        shape, log_scale = parameters[:2, None] + parameters[2:, None] * self.positions
        found = log_density_slopes(self.excesses, np.maximum(shape, 0), np.exp(log_scale))
        found[0] *= shape > 0
        return np.vstack([found, found * self.positions])

    def fit(self, is_free: Array) -> Array:
        shares = self.excesses.weights / self.excesses.weights.sum()
        return minimize(
            lambda p: -self.terms(p) @ shares,
            self.start,
            jac=lambda p: -self.scores(p) @ shares,
            bounds=self.start[:, None] + np.outer(is_free, [-2, 2]),
            tol=_TOLERANCE,
        ).x

    def deviance(self, parameters: Array) -> float:
        return float(-2 * self.excesses.weights @ self.terms(parameters))

    def covariance(self, parameters: Array, is_free: Array) -> Array:
        """Return that of the slopes, from the scores. A unit prior keeps it finite."""
        scores = self.scores(parameters) * is_free[:, None]
        found = np.linalg.inv((scores * self.excesses.weights) @ scores.T + np.eye(4))
        return (found * is_free)[2:, 2:]

    def prefers(self, richer: Array, simpler: Array) -> bool:
        """Whether more slopes gain on held-out excesses, by more than a standard error."""
        if self.deviance(self.fit(simpler)) - self.deviance(self.fit(richer)) < _WORTH_VALIDATING:
            return False
        weights, gains = self.excesses.weights, np.empty(len(self.positions))
        folds = np.argsort(np.argsort(self.positions)) % _FOLDS
        for is_held in folds == np.arange(_FOLDS)[:, None]:
            others = replace(self, excesses=replace(self.excesses, weights=weights * ~is_held))
            gain = self.terms(others.fit(richer)) - self.terms(others.fit(simpler))
            gains[is_held] = gain[is_held]
        return bool(weights @ gains > np.sqrt(weights @ gains**2))


def find_trend(gpd: GPDFit, covariates: Array) -> TailTrend | None:
    """Return the change along the covariate that explains most. `covariates` has a row for each."""
    excesses, found = excesses_of(gpd), []
    if gpd.effective_exceedances < _FEWEST_EXCEEDANCES or gpd.shape + 2 * gpd.shape_se < 0:
        return None
    # Just inside the shapes allowed here, so that the slopes can be felt.
    start = np.array([max(gpd.shape, 0.01), math.log(gpd.scale), 0, 0])
    for index, covariate in enumerate(covariates):
        bounds = statistics.quantiles(covariate, excesses.weights, [0.05, 0.95])
        if bounds[1] - bounds[0] < 1e-6:
            continue
        regression = _Regression(excesses, np.interp(covariate, bounds, [-1, 1]), start)
        is_free = _NEITHER
        for richer in (_SCALE, _BOTH):
            is_free = richer if regression.prefers(richer, is_free) else is_free
        if is_free is not _NEITHER:
            best = regression.fit(is_free)
            trend = TailTrend(index, bounds, best[2:], regression.covariance(best, is_free))
            found.append((regression.deviance(best), index, trend))
    return min(found)[2] if found else None
