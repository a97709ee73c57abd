"""From a row's parameters to its distribution: the residuals' quantiles, then the Pareto tail.

The body's knots are centre + width · residual, taken back to y's units. Above the threshold t the
excess is counted in the distance from t to the value one mean residual excess higher.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._body import RowParameters
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._residuals import ResidualQuantiles
from tailsvm.tails._tail import Tail

_LARGEST = 1e300  # Leaves room to add and subtract.


@dataclass(frozen=True, eq=False)
class Splice:
    """`least` is the least positive y in training, or None if some y was negative."""

    target: TargetScaling
    residuals: ResidualQuantiles
    tail: Tail
    least: float | None

    def at(self, parameters: RowParameters) -> Conditional:
        curves = values_at(parameters, self.residuals.knots, self.target)
        if self.least is not None:  # A floor that falls with the level makes no atom of its own.
            np.maximum(curves, self.least * expit(self.residuals.odds), out=curves)
        shape, scale = self.tail.parameters(covariates_of(parameters))
        scale = scale * tail_frame(parameters, self.residuals, self.target)[1][:, None]
        chance = None if parameters.log_odds is None else expit(parameters.log_odds)[:, None]
        return Conditional(self.residuals.odds, curves, self.residuals.rate, shape, scale, chance)

    def redrawn(self, deviates: Array, rng: np.random.Generator) -> "Splice":
        return replace(
            self, residuals=self.residuals.redrawn(rng), tail=self.tail.redrawn(deviates)
        )


def values_at(parameters: RowParameters, residuals: Array, target: TargetScaling) -> Array:
    with np.errstate(over="ignore"):
        return np.clip(target.inverse(parameters.at(residuals)), -_LARGEST, _LARGEST)


def covariates_of(parameters: RowParameters) -> Array:
    """Return what a tail's shape may vary with: a row's width and its centre."""
    return np.stack([np.log(parameters.upper), parameters.centre])


def tail_frame(
    parameters: RowParameters, residuals: ResidualQuantiles, target: TargetScaling
) -> tuple[Array, Array]:
    """Return each row's threshold, and the unit of its excesses."""
    steps = residuals.threshold + residuals.step * np.arange(2)
    threshold, beyond = values_at(parameters, steps, target).T
    return threshold, np.maximum(beyond - threshold, np.spacing(np.abs(threshold)))


def standardised(sample: Response, parameters: RowParameters, target: TargetScaling) -> Response:
    """Return the rows with y and their truncation points as residuals."""
    y = np.clip(parameters.standardised(target(sample.y)), -_LARGEST, _LARGEST)
    if sample.truncated_at is None:
        return replace(sample, y=y)
    is_late = np.isfinite(sample.truncated_at)
    entries = parameters.standardised(target(np.where(is_late, sample.truncated_at, 0)))
    return replace(sample, y=y, truncated_at=np.where(is_late, np.minimum(entries, y), -np.inf))


def excesses_over(
    sample: Response, parameters: RowParameters, residuals: ResidualQuantiles, target: TargetScaling
) -> tuple[Response, Array]:
    """Return the standardised excesses, and the rows that they belong to."""
    threshold, unit = tail_frame(parameters, residuals, target)
    is_above = parameters.standardised(target(sample.y)) > residuals.threshold
    rows = np.flatnonzero(is_above & (sample.y > threshold))
    if len(rows) == 0:
        raise InputError("y does not vary enough to have a tail. Give more rows of varied y.")
    tail, threshold, unit = sample.take(rows), threshold[rows], unit[rows]

    def in_units(values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((values - threshold) / unit, 0, _LARGEST)

    entries = None if tail.truncated_at is None else in_units(tail.truncated_at)
    # Flags, even if all false, say that piles of standardised values need no warning.
    flags = np.zeros(len(rows), bool) if tail.censored is None else tail.censored
    return replace(tail, y=in_units(tail.y), censored=flags, truncated_at=entries), rows
