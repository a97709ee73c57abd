"""Which claims are large ones, whose chance and size follow the features in a way of their own.

In the upper quarter of the residuals, a mixture is fitted by maximum likelihood. Ordinary claims
have a hazard that does not fall with the residual. The logarithm of a large claim is a normal plus
an exponential variable (Reed's Pareto-lognormal), which covers both of the usual laws. Its odds and
its location are linear in the ordinary centre and in the tail's stretch.

The mixture only sorts the claims. Each kind then gets a distribution like any other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr
from scipy.stats import rankdata

from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._rows import RowParameters, standardised
from tailsvm.tails._survival import censored_rows, truncation_points
from tailsvm.tails._ties import evenly

_START = 0.5  # The residual above which claims may be large: about the upper quartile.
_FEWEST_LARGE = 20
# Standard errors by which the largest residuals must lie at particular rows, for a mixture to be
# tried, and the log-likelihood that it must gain beyond its number of parameters.
_SIGN, _GAIN = 3.0, 6.0
_LARGE_LEVEL = 0.8  # Of all claims, which the median large one must exceed.
_MOST_ROWS = 800  # Of the largest residuals. As many again stand for the others.
_MOST_STEPS, _SETTLED = 40, 0.02
_LEAST_SPREAD = 0.05  # Of a large claim's logarithm, so that a Pareto law's edge can be found.
# The priors' standard deviations, in the order of `_Rows.parts`. They only keep parameters finite.
_PRIORS = np.array([2, 2, 2, 0.5, 8, 4, 4, 2, 1, 1, 1, 1])
_SLOPES = [8, 9]  # Of the large claims' location. They stay 0 unless they gain `_GAIN` too.


@dataclass(frozen=True, eq=False)
class _Rows:
    """`excess` is the residual over `_START`, and `logs` the amount's logarithm less a constant.

    Each has the rows' ends, then their starts. `slopes` are those of the first in the second.
    """

    excess: Array
    logs: Array
    slopes: Array
    is_exact: Array
    centre: Array
    stretch: Array

    def take(self, rows: Array) -> "_Rows":
        return _Rows(*(each[..., rows] for each in vars(self).values()))

    def parts(self, parameters: Array) -> tuple[Array, Array]:
        """Return the ordinary and the large claims' log masses: of each row, and past its start."""
        a, b, c, width, odds, odds_c, odds_s, mean, mean_c, mean_s, spread, rate = parameters
        a, b, c, rate = np.exp([a, b, c, rate])
        factor = np.exp(-width * self.stretch)
        u = self.excess * factor
        rise = -np.expm1(-u)
        ordinary = -(a * u + b * (u - rise) + c * u**2 / 2)
        ordinary[0] += self.is_exact * np.log((a + b * rise[0] + c * u[0]) * factor * self.slopes)

        spread = _LEAST_SPREAD + math.exp(spread)
        w = (self.logs - mean - mean_c * self.centre - mean_s * self.stretch) / spread
        shifted = rate * spread * (rate * spread / 2 - w) + log_ndtr(w - rate * spread)
        large = np.logaddexp(log_ndtr(-w), shifted)
        large[0] = np.where(self.is_exact, math.log(rate) + shifted[0], large[0])
        return ordinary, large + odds + odds_c * self.centre + odds_s * self.stretch

    def log_likelihoods(self, parameters: Array) -> Array:
        ends, starts = np.logaddexp(*self.parts(parameters))
        return ends - starts


def large_claims(
    sample: Response, at: RowParameters, indexes: tuple[Array, Array], target: TargetScaling
) -> Array:
    """Return whether each row is a large claim; none is, unless a mixture clearly fits better.

    `indexes` are each row's fitted centre and log stretch. A row that could be of
    either kind is given one by systematic sampling.
    """
    is_large, standard = np.zeros(len(sample), bool), standardised(sample, at, target)
    upper = np.flatnonzero(standard.y > _START)
    upper = upper[np.argsort(-standard.y[upper], kind="stable")]
    weights, (centre, stretch) = sample.weights[upper], (each[upper] for each in indexes)
    sign, count = max(_concentration(each, weights) for each in (centre, stretch))
    if sign < _SIGN or not target.asinh_scale or sample.y.min() < 0:
        return is_large

    residuals = standard.take(upper)
    ends = np.stack([residuals.y, np.maximum(truncation_points(residuals), _START)])
    widths = at.upper[upper] * target.scale
    logs = at.centre[upper] * target.scale + widths * ends
    level = statistics.quantiles(logs[0, :count], weights[:count], [0.5])
    features = (_standard(centre, weights), _standard(stretch, weights))
    rows = _Rows(ends - _START, logs - level, 1 / widths, ~censored_rows(residuals), *features)

    stride = max((len(upper) - _MOST_ROWS) // _MOST_ROWS, 1)
    some = np.append(np.arange(len(upper))[:_MOST_ROWS], np.arange(_MOST_ROWS, len(upper), stride))
    few, totals = rows.take(some), np.add.reduceat(weights, some)
    start = np.zeros(len(_PRIORS))
    start[[2, 4, 10, 11]] = -1, math.log(weights[:count].sum() / weights.sum() / 2), -1.2, 0.7
    start[[5, 6]] = [np.average(each[:count], weights=weights[:count]) for each in features]
    priors = np.where(np.isin(np.arange(len(start)), _SLOPES), 1e-3, _PRIORS)
    best, value = _maximised(few.log_likelihoods, totals, start, start, priors)
    freer, higher = _maximised(few.log_likelihoods, totals, best, start, _PRIORS)
    best = freer if higher > value + _GAIN else best
    single = _of_one_kind(few, totals, stretch[some])
    if totals @ few.log_likelihoods(best) - len(best) / 2 < single + _GAIN:
        return is_large

    ordinary, large = rows.parts(best)
    by_size = np.argsort(sample.y[upper], kind="stable")
    is_large[upper[by_size]] = evenly(len(upper)) < expit(large[0] - ordinary[0])[by_size]
    found = sample.take(is_large & ~censored_rows(sample))
    if (
        not _FEWEST_LARGE <= found.total < weights.sum() / 2
        or len(np.unique(found.y)) < _FEWEST_LARGE
    ):
        return np.zeros_like(is_large)
    (usual,) = statistics.quantiles(sample.y, sample.weights, [_LARGE_LEVEL])
    return is_large & (statistics.median(found.y, found.weights) > usual)


def _standard(values: Array, weights: Array) -> Array:
    centred = values - np.average(values, weights=weights)
    return centred / (np.average(centred**2, weights=weights) ** 0.5 + 1e-9)


def _concentration(values: Array, weights: Array) -> tuple[float, int]:
    """How far the first rows' ranks lie from the others', in standard errors, and how many rows."""
    totals = np.cumsum(weights)
    counts = np.flatnonzero((totals >= _FEWEST_LARGE / 2) & (totals <= totals[-1:] / 3))
    if len(counts) == 0:
        return 0.0, 0
    sums = np.cumsum(weights * _standard(rankdata(values), weights))[counts]
    scores = np.abs(sums) / np.sqrt(totals[counts] * (1 - totals[counts] / totals[-1]))
    return float(scores.max()), int(counts[scores.argmax()]) + 1


def _maximised(
    terms: Callable[[Array], Array], weights: Array, best: Array, means: Array, priors: Array
) -> tuple[Array, float]:
    """Climb from `best` to a posterior mode, by damped Berndt-Hall-Hall-Hausman steps."""

    def evaluated(parameters: Array) -> tuple[Array, float]:
        with np.errstate(all="ignore"):
            found = terms(parameters)
            return found, weights @ found - np.sum(((parameters - means) / priors) ** 2) / 2

    (found, value), damping = evaluated(best), 10.0
    for _ in range(_MOST_STEPS):
        scores = np.array([terms(best + step) - found for step in 1e-6 * np.eye(len(best))]) * 1e6
        gradient = scores @ weights - (best - means) / priors**2
        curvature = (scores * weights) @ scores.T + np.diag(priors**-2.0)
        while damping < 1e6:
            tried = best + np.linalg.solve(curvature + damping * np.eye(len(best)), gradient)
            new, higher = evaluated(tried)
            if higher > value:
                break
            damping *= 8
        if not higher > value + _SETTLED:
            break
        best, found, value, damping = tried, new, higher, damping / 4
    return best, value


def _of_one_kind(rows: _Rows, weights: Array, stretch: Array) -> float:
    """Return the log-likelihood under one free hazard, less half of its number of steps."""
    knee, factor = 1 - _START, np.exp(-stretch)
    ends, starts = np.where(rows.excess > knee, knee + (rows.excess - knee) * factor, rows.excess)
    slopes = rows.slopes * np.where(rows.excess[0] > knee, factor, 1)
    levels = 1 - 0.5 ** np.arange(0, max(math.log2(weights.sum() / 5), 1), 0.5)
    edges = np.unique([0, *statistics.quantiles(ends, weights, levels[1:].tolist()), np.inf])
    exposures = np.diff(np.minimum(ends[:, None], edges) - np.minimum(starts[:, None], edges))
    events = np.histogram(ends, edges, weights=weights * rows.is_exact)[0]
    fitted = events @ (np.log((events + 1e-9) / (weights @ exposures + 1e-9)) - 1)
    return float(fitted + weights @ (rows.is_exact * np.log(slopes)) - len(events) / 2)
