"""Imputation for censored and truncated rows, so that curves can be fitted as to any rows.

A censored row moves to a value beyond its limit, and a truncated row gains a twin under its
truncation point, with the weight of those that went unseen (Turnbull). Both values come from the
distribution so far. Only the curves see them: the residuals and the tail rest on the real rows.
"""

import numpy as np
from scipy.special import expit, logit

from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._body import RowParameters
from tailsvm.tails._residuals import fit_residuals
from tailsvm.tails._splice import standardised
from tailsvm.tails._survival import censored_rows, truncation_points

# A row stands for at most nine unseen ones, so that no single row can draw the curves down.
_MOST_UNSEEN = 0.9
# Twins that weigh less than this share of their row would only cost time.
_LEAST_UNSEEN = 0.01


def imputed(
    sample: Response, parameters: RowParameters, target: TargetScaling
) -> tuple[Response, Array]:
    """Return the real rows and then the twins, and for each the real row whose x it has."""
    standard = standardised(sample, parameters, target)
    residuals, _ = fit_residuals(standard, None)
    # Beyond the last knot an exponential tail is good enough for robust curves.
    odds = np.append(residuals.odds, residuals.odds[-1] + 20)
    knots = np.append(residuals.knots, residuals.threshold + 20 * residuals.step)

    def level_of(values: Array) -> Array:
        return expit(np.interp(values, knots, odds))

    def value_at(rows: Array, levels: Array) -> Array:
        drawn = np.interp(logit(levels), odds, knots)
        return target.inverse(parameters.take(rows).at(drawn[:, None])[:, 0])

    y, capped = sample.y.copy(), np.flatnonzero(censored_rows(sample))
    reached = level_of(standard.y[capped])
    drawn = value_at(capped, reached + (1 - reached) * _evenly(len(capped)))
    y[capped] = np.clip(drawn, y[capped], 1e300)

    unseen = level_of(truncation_points(standard))
    late = np.flatnonzero(unseen > _LEAST_UNSEEN)
    twins = value_at(late, unseen[late] * _evenly(len(late)))
    twins = np.maximum(twins, sample.y.min()) if sample.y.min() > 0 else twins
    unseen = np.minimum(unseen[late], _MOST_UNSEEN)
    weights = np.append(sample.weights, sample.weights[late] * unseen / (1 - unseen))
    whole = Response(np.append(y, twins), weights, sample.weight_kind)
    return whole, np.append(np.arange(len(y)), late)


def _evenly(count: int) -> Array:
    """Levels that cover (0, 1) evenly in any run of neighbouring rows: golden-ratio steps."""
    return (np.arange(count) + 0.5) * (5**0.5 - 1) / 2 % 1
