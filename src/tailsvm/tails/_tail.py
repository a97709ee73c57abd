"""The tail of a whole distribution: one fit to the standardised excesses, and how it varies."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._likelihood import Excesses, log_densities
from tailsvm.tails._pareto import excess_quantile, hazard
from tailsvm.tails._region import displaced
from tailsvm.tails._result import GPDFit, estimate_of, excesses_of

# Errors are normal, and so intervals exist, only above −1/2.
LEAST_SHAPE = -0.45
# A tail is given an end only if its shape is this many standard errors below 0: a test at 1%.
_END_EVIDENCE = float(ndtri(0.99))
# The shape that the body implies counts as so many exceedances.
_PRIOR_ROWS = 25
# With fewer exceedances, only a difference in shape of more than 0.4 could be told.
_FEWEST_TO_VARY = 100
_FOLDS = 5
# The held-out gain of a varying shape must be this many standard errors.
_VARYING_EVIDENCE = 1.0
# Twice the gain in log-likelihood that is worth validating: chi-squared with 2 degrees at 1%.
_WORTH_VALIDATING = 9.2


@dataclass(frozen=True, eq=False)
class Trend:
    """The shape and the log scale rise by `slopes` as a row's `index`th trait goes from −1 to 1.

    Those ends stand for the trait's `bounds`. `covariance` is that of the slopes.
    """

    index: int
    bounds: Array
    slopes: Array
    covariance: Array

    def changes(self, traits: Array) -> Array:
        return np.multiply.outer(self.slopes, np.interp(traits[self.index], self.bounds, [-1, 1]))


@dataclass(frozen=True, eq=False)
class Tail:
    """`shape` and `scale` predict. `gpd` is the plain fit, from which errors are drawn."""

    gpd: GPDFit
    shape: float
    scale: float
    trend: Trend | None = None

    def parameters(self, traits: Array) -> tuple[Array | float, Array | float]:
        """Return the shape and the standardised scale, as numbers or as columns."""
        if self.trend is None:
            return self.shape, self.scale
        by_shape, by_scale = self.trend.changes(traits)[..., None]
        least = max(min(self.shape, 0), self.gpd.min_shape)
        return np.maximum(self.shape + by_shape, least), self.scale * np.exp(by_scale)

    def redrawn(self, deviates: Array) -> "Tail":
        """Return the tail that four standard normal deviates stand for."""
        shape, scale = displaced(estimate_of(self.gpd), deviates[:2])
        trend = self.trend
        if trend is not None:
            errors = np.linalg.cholesky(trend.covariance) @ deviates[2:]
            trend = replace(trend, slopes=trend.slopes + errors)
        return Tail(self.gpd, max(float(shape), self.gpd.min_shape), float(scale), trend)


@dataclass(frozen=True)
class TailSettings:
    """`prior` is the shape that the body's transform implies, if there is a body.

    A tail may end only beyond the standardised excess `reach`.
    """

    method: str
    min_shape: float
    prior: float | None = None
    reach: float = 0.0


def fit_shared_tail(excesses: Response, settings: TailSettings) -> tuple[Tail, list[str]]:
    """Fit one tail, which ends only on clear evidence."""
    gpd, doubts = fit_tail(excesses, 0.0, settings.method, max(settings.min_shape, LEAST_SHAPE))
    shape = gpd.shape
    if settings.prior is not None:
        pull = (settings.prior - shape) * _PRIOR_ROWS / (_PRIOR_ROWS + gpd.effective_exceedances)
        shape = max(shape + float(np.clip(pull, -gpd.shape_se, gpd.shape_se)), gpd.min_shape)
    if shape < 0:
        is_clear = gpd.shape + _END_EVIDENCE * gpd.shape_se < 0
        reaches = -_scale_at(gpd, shape) / shape > max(settings.reach, gpd.excesses.max())
        shape = shape if is_clear and reaches else 0.0
    doubts = [doubt for doubt in doubts if "count as impossible" not in doubt]
    return Tail(gpd, shape, _scale_at(gpd, shape)), doubts


def _scale_at(gpd: GPDFit, shape: float) -> float:
    """Keep the excess of hazard 2, where the data hold the fitted curve most firmly."""
    pivot = np.array(2.0)
    return float(excess_quantile(pivot, gpd.shape, gpd.scale) / excess_quantile(pivot, shape, 1.0))


def find_trend(tail: Tail, traits: Array) -> Trend | None:
    """Return the trait along which the shape changes, if held-out excesses bear that out."""
    excesses = excesses_of(tail.gpd)
    if tail.gpd.effective_exceedances < _FEWEST_TO_VARY or tail.gpd.shape < 0:
        return None
    start = np.array([max(tail.gpd.shape, 0.05), math.log(tail.gpd.scale), 0, 0])
    found = []
    for index, trait in enumerate(traits):
        bounds = statistics.quantiles(trait, excesses.weights, [0.05, 0.95])
        if bounds[1] - bounds[0] > 1e-6:
            positions = np.interp(trait, bounds, [-1, 1])
            best = _most_likely(excesses, positions, start)
            gain = excesses.weights @ (
                _terms(best, excesses, positions) - _terms(start, excesses, 0)
            )
            found.append((gain, index, bounds, positions, best))
    if not found or 2 * max(found)[0] < _WORTH_VALIDATING:
        return None
    _, index, bounds, positions, best = max(found)
    if not _holds_out(excesses, positions, best):
        return None
    nudges = 1e-6 * np.eye(4)
    scores = [_terms(best + each, excesses, positions) for each in nudges]
    scores = (scores - _terms(best, excesses, positions)) / 1e-6
    covariance = np.linalg.inv((scores * excesses.weights) @ scores.T + np.eye(4))
    return Trend(index, bounds, best[2:], covariance[2:, 2:])


def without_trend(excesses: Response, tail: Tail, traits: Array) -> Response:
    """Return the excesses that have the same hazards in the middle of the trend."""
    shape, scale = (np.ravel(each) for each in tail.parameters(traits))

    def moved(values: Array) -> Array:
        found = excess_quantile(hazard(np.maximum(values, 0), shape, scale), tail.shape, tail.scale)
        return np.minimum(found, 1e300)

    entries = None if excesses.truncated_at is None else moved(excesses.truncated_at)
    return replace(excesses, y=moved(excesses.y), truncated_at=entries)


def _terms(parameters: Array, excesses: Excesses, positions: Array | float) -> Array:
    shape = np.maximum(parameters[0] + parameters[2] * positions, 0)
    return log_densities(excesses, shape, np.exp(parameters[1] + parameters[3] * positions))


def _most_likely(excesses: Excesses, positions: Array | float, start: Array) -> Array:
    shares = excesses.weights / excesses.weights.sum()
    bounds = [(each - 2, each + 2) for each in start]
    return minimize(lambda p: -shares @ _terms(p, excesses, positions), start, bounds=bounds).x


def _holds_out(excesses: Excesses, positions: Array, start: Array) -> bool:
    folds, gains = np.argsort(np.argsort(positions)) % _FOLDS, np.empty(len(positions))
    for fold in range(_FOLDS):
        others = replace(excesses, weights=excesses.weights * (folds != fold))
        varying, shared = (
            _terms(_most_likely(others, at, start), excesses, at) for at in (positions, 0.0)
        )
        gains[folds == fold] = (varying - shared)[folds == fold]
    return bool(excesses.weights @ gains > _VARYING_EVIDENCE * np.sqrt(excesses.weights @ gains**2))
