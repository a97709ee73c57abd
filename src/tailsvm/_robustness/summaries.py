"""Two sums of the training rows' squared influence functions, in the caller's units.

Summed over points, they rank the rows. Summed over the rows, they are the variance at a point.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from tailsvm._errors import InputError
from tailsvm._robustness import all_rows
from tailsvm._robustness.linearisations import Linearisations, warn_inaccurate
from tailsvm._robustness.results import Band
from tailsvm._runtime.arrays import Array


def ranking(linearisations: Linearisations, at: Any) -> dict[str, Array]:
    """The table of `Influence.rows`."""
    curve, linearised = linearisations.curve, linearisations.smoothed
    if at is None:
        slopes = curve.target.slope(linearised.fit.t)
        weights = linearisations.sample.p * (slopes / slopes.max()) ** 2
        squares, is_estimate = all_rows.squares_overall(linearised, weights)
    else:
        points = curve.points(at)
        slopes = curve.target.slope(curve.values(curve.function, points))
        weights = (slopes / slopes.max()) ** 2 / len(points)
        squares = all_rows.squares_at(linearised, curve.cross_kernel, points, weights)
        is_estimate = np.full(len(squares), linearised.hessian.is_approximate)
    warn_inaccurate(linearised.curvature.caveat, linearised.hessian.caveat)
    multipliers = curve.unmerged(linearised.fit.u)
    return {
        "residual": curve.residuals(),
        "multiplier": multipliers,
        "support": multipliers != 0,
        "influence": curve.shares * curve.unmerged(np.sqrt(squares)) * slopes.max(),
        "is_estimate": curve.unmerged(is_estimate),
    }


def confidence_band(linearisations: Linearisations, X_eval: Any, confidence: float) -> Band:
    """Normal limits in the solver's units, mapped back to y's."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence!r}.")
    if linearisations.sample.objective.loss.is_hard_margin:
        raise InputError(
            "The hard margin has no confidence band: it rests on the most extreme rows, and "
            'its error is not normal. Use loss="hinge".'
        )
    curve = linearisations.curve
    points, linearised = curve.points(X_eval), linearisations.smoothed
    variances = all_rows.variances(
        linearised, curve.cross_kernel, points, linearisations.variance_weights
    )
    warn_inaccurate(linearised.curvature.caveat, linearised.hessian.caveat)
    t = curve.values(curve.function, points)
    half = ndtri((1 + confidence) / 2) * np.sqrt(variances)
    band = Band((curve.target.inverse(t - half), curve.target.inverse(t + half)))
    band.prediction, band.confidence = curve.target.inverse(t), float(confidence)
    band.is_estimate = linearised.hessian.is_approximate
    return band
