"""Imputation for censored and truncated rows, so that kernel curves can be fitted as to any rows.

A censored row moves to a value beyond its limit, and a truncated row gains a twin under its
truncation point, with the weight of those that went unseen (Turnbull). Both values come from the
likeliest location-scale model. Only the quantile estimator and the blend see them.
"""

from dataclasses import replace

import numpy as np

from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._claims import Claims
from tailsvm.tails._residuals import TailSettings, fit_residuals
from tailsvm.tails._rows import LARGEST, RowParameters
from tailsvm.tails._survival import censored_rows, truncation_points
from tailsvm.tails._ties import evenly

# Twins that weigh less than this share of their row would only cost time. A row stands for at most
# its inverse, so that no single one can draw the curves down.
_LEAST_UNSEEN = 0.01


def imputed(
    claims: Claims, at: RowParameters, target: TargetScaling, settings: TailSettings
) -> tuple[Claims, Array]:
    """Return the real rows and then the twins, and for each the real row whose x it has."""
    sample = claims.sample
    residuals = fit_residuals(sample, at, target, settings).residuals

    y, capped = sample.y.copy(), np.flatnonzero(censored_rows(sample))
    rows = residuals.at(at.take(capped))
    beyond = rows.survival(y[capped, None]) * evenly(len(capped))[:, None]
    y[capped] = np.clip(rows.exceeded_by(beyond)[:, 0], y[capped], LARGEST)

    late = np.flatnonzero(np.isfinite(truncation_points(sample)))
    rows = residuals.at(at.take(late))
    unseen = 1 - rows.survival(truncation_points(sample)[late, None])[:, 0]
    twins = rows.exceeded_by(1 - (unseen * evenly(len(late)))[:, None])[:, 0]
    kept = unseen > _LEAST_UNSEEN
    odds = unseen[kept] / np.maximum(1 - unseen[kept], _LEAST_UNSEEN)
    weights = np.append(sample.weights, sample.weights[late[kept]] * odds)
    owners = np.append(np.arange(len(y)), late[kept])
    return replace(claims.take(owners), sample=Response(np.append(y, twins[kept]), weights)), owners
