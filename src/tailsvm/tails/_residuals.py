"""The distribution of the residuals that all rows share: its quantiles, and their posterior.

In the body they are those of the product-limit estimate, and in the tail those of `_averaging`.
Where the data run out at the bottom, an exponential tail carries on. Beyond the last quantile a
generalised Pareto tail does, with the shape and the scale that the last three imply.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, exprel, log_expit, logit, ndtri

from tailsvm._additive.posterior import Posterior
from tailsvm._errors import InputError, Parameter
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails._averaging import average_tails
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._rows import LARGEST, RowParameters, standardised
from tailsvm.tails._survival import ProductLimit, censored_rows, product_limit

# Logits of the levels. Steps of 1/3 follow a Pareto quantile of shape 1/2 to within 0.3%; further
# down only the order of magnitude is known, and the first is the least level that 1 − level tells.
_ODDS = np.concatenate(
    [[-36, -18, -12, -9], np.arange(-7, -3, 0.5), np.arange(-3, 2, 0.25), np.arange(6, 120) / 3]
)
_BEYOND = 4.0  # The knots go on to a chance e⁴ = 55 times below that of the largest row.
# The lowest threshold leaves 4.5 √n rows: a tenth of 2,000, and a hundredth of 200,000. A short
# list of claims cannot spare any, so up to 200 take part whatever their share.
_TAIL_ROWS, _SHORT_LIST = 4.5, 200
_FEWEST_LEFT = 20  # By the highest threshold. Fewer could not tell one family from another.
# The lower tail is extrapolated from so many rows, which fix its slope to within a quarter.
# Among amounts of both signs, one recovery would set that slope, so it starts further down.
_LOWEST_ROWS, _LOWEST_SIGNED = 16, 4
_END_EVIDENCE = float(ndtri(0.99))  # A tail ends only if its shape is below 0 by a test at 1%.
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class TailSettings:
    """`level` is the threshold's, or None to average over several. Amounts are 0 at `ground`."""

    method: str
    min_shape: float
    level: float | None = None
    ground: float = 0.0


@dataclass(frozen=True, eq=False)
class Residuals:
    """`knots` are the quantiles at the logits `odds`. Those before `first` are extrapolated.

    The `posterior` is that of logarithms: of the lower tail's slope, of the hazard up to each knot
    from `first` to `start`, and of each further gap in the `typical` row's y. `least` is the least
    positive y in training, or None if some y was negative; then knots under −1 are linear in y.
    """

    target: TargetScaling
    typical: RowParameters
    odds: Array
    knots: Array
    first: int
    start: int
    posterior: Posterior
    least: float | None
    least_shape: float

    def at(self, parameters: RowParameters) -> Conditional:
        curves = parameters.values(self.knots, self.target)
        if self.least is not None:  # A floor that falls with the level makes no atom of its own.
            np.maximum(curves, self.least * expit(self.odds), out=curves)
        else:
            low, unit = _lower_scale(parameters, self.target)
            is_low = self.knots < -1
            curves[:, is_low] = low[:, None] + unit[:, None] * (self.knots[is_low] + 1)
        gaps = np.maximum(np.diff(curves[:, -3:]), _TINY)
        step = self.odds[-1] - self.odds[-2]
        shape = np.maximum(np.diff(np.log(gaps)) / step, self.least_shape)
        scale = gaps[:, 1:] / (step * exprel(-shape * step))
        return Conditional(self.odds, curves, float(expit(-self.odds[-1])), shape, scale)

    def draws(self, count: int, rng: np.random.Generator) -> list[Self]:
        """Return versions that the data support as well, by Latin hypercube sampling."""
        size, n_rises = len(self.posterior.variances), self.start - self.first + 1
        ranks = rng.permuted(np.tile(np.arange(count), (size, 1)), axis=1).T
        errors = self.posterior.errors(ndtri((ranks + 0.5) / count))
        errors[:, 1 : 1 + n_rises] -= self.posterior.variances[1 : 1 + n_rises] / 2  # Mean 1.
        slopes, by_rise, by_gap = np.split(np.exp(errors), [1, 1 + n_rises], axis=1)

        rises = np.tile(np.diff(-log_expit(-self.odds[self.first :]), prepend=0), (count, 1))
        rises[:, :n_rises] *= by_rise
        hazards = np.cumsum(rises, axis=1)
        odds = hazards + np.log(-np.expm1(-hazards))
        lower = odds[:, :1] + slopes * (self.odds[: self.first] - self.odds[self.first])

        (values,) = self.typical.values(self.knots[self.start :], self.target)
        knots = np.tile(self.knots, (count, 1))
        tails = values[0] + np.cumsum(np.diff(values) * by_gap, axis=1)
        knots[:, self.start + 1 :] = self.typical.standardised(self.target(tails))
        pairs = zip(np.hstack([lower, odds]), np.maximum.accumulate(knots, axis=1), strict=True)
        return [replace(self, odds=odds, knots=knots) for odds, knots in pairs]


@dataclass(frozen=True, eq=False)
class ResidualFit:
    """`moved` has the rows as the typical row's y. The likeliest threshold is at the `level`."""

    residuals: Residuals
    moved: Response
    level: float
    has_gap: bool


def fit_residuals(
    sample: Response, parameters: RowParameters, target: TargetScaling, settings: TailSettings
) -> ResidualFit:
    """Fit to rows with the `parameters` that each would have had if it were held out."""
    typical, standard = parameters.typical(sample.weights), standardised(sample, parameters, target)
    if not (is_positive := sample.y.min() > 0):
        standard = _linear_below(sample, standard, *_lower_scale(parameters, target))
    moved = _as_values(standard, typical, target)
    ground = settings.ground if is_positive else math.inf
    estimated = product_limit(moved)
    firsts = _thresholds(moved, estimated, settings)

    reach = max(math.log(sample.total), estimated.hazards[-2]) + _BEYOND
    odds = _ODDS[: np.searchsorted(_ODDS, reach) + 1]
    hazards = -log_expit(-odds)
    n_lowest = _LOWEST_ROWS if is_positive else _LOWEST_SIGNED
    lowest = min(n_lowest / sample.total, 0.2, -math.expm1(-estimated.hazards[-2]) / 2)
    first = int(np.searchsorted(odds, logit(lowest)))
    start = max(first, int(np.searchsorted(hazards, estimated.hazards[firsts[0]])) - 1)
    tail = average_tails(
        moved, estimated, firsts, hazards[start:], ground, settings.min_shape, settings.method
    )
    values = estimated.quantiles(hazards)
    values[start + 1 :] = values[start] + np.cumsum(np.exp(tail.log_gaps))
    knots = typical.standardised(target(values))

    under = estimated.values[: max(np.searchsorted(estimated.values, values[first]), 1)]
    masses = -np.diff(estimated.survival[: len(under)], prepend=1) + _TINY
    deficit = np.average(knots[first] - typical.standardised(target(under)), weights=masses)
    knots[:first] = knots[first] + abs(deficit) * (log_expit(odds[:first]) - log_expit(odds[first]))

    by_rise = estimated.relative_variances(np.append(0, hazards[first : start + 1]))
    variances = np.concatenate([[1 / n_lowest], by_rise, tail.covariance.diagonal()])
    posterior = Posterior(np.arange(1 + len(by_rise), len(variances)), tail.covariance, variances)
    last = np.append(np.zeros(len(tail.log_gaps) - 2), [-1, 1])
    may_end = last @ tail.log_gaps + _END_EVIDENCE * abs(last @ tail.covariance @ last) ** 0.5 < 0
    least_shape = settings.min_shape if may_end else max(settings.min_shape, 0.0)
    least = float(sample.y.min()) if is_positive else None
    found = Residuals(target, typical, odds, knots, first, start, posterior, least, least_shape)
    likeliest = firsts[int(tail.threshold_shares.argmax())]
    level = -math.expm1(-estimated.hazards[likeliest])
    return ResidualFit(found, moved, level, estimated.has_gap)


def _lower_scale(parameters: RowParameters, target: TargetScaling) -> tuple[Array, Array]:
    """Return each row's y at the residual −1, and a unit for the distances under it.

    With asinh that is about the size of this y, so positive rows all reach 0 at one residual.
    """
    low, middle = parameters.values(np.array([-1.0, 0.0]), target).T
    if target.asinh_scale:
        return low, np.hypot(low, target.asinh_scale)
    return low, np.maximum(middle - low, np.spacing(np.abs(low)))


def _linear_below(sample: Response, standard: Response, low: Array, unit: Array) -> Response:
    """Measure the residuals under −1 in y itself.

    Past 0, asinh would turn one row's wider spread into a power of the negative amounts.
    """

    def measured(values: Array, residuals: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.where(residuals < -1, (values - low) / unit - 1, residuals)

    found = replace(standard, y=measured(sample.y, standard.y).clip(-LARGEST))
    if sample.truncated_at is None or standard.truncated_at is None:
        return found
    entries = measured(sample.truncated_at, standard.truncated_at)
    return replace(found, truncated_at=np.minimum(entries, found.y))


def _as_values(standard: Response, typical: RowParameters, target: TargetScaling) -> Response:
    (y,) = typical.values(standard.y, target)
    if standard.truncated_at is None:
        return replace(standard, y=y)
    is_late = np.isfinite(standard.truncated_at)
    (entries,) = typical.values(np.where(is_late, standard.truncated_at, 0), target)
    return replace(standard, y=y, truncated_at=np.where(is_late, entries, -np.inf))


def usual_tail_count(total: float) -> float:
    """Return how many of so many rows one generalised Pareto fit should take."""
    return min(_TAIL_ROWS * math.sqrt(total), total / 4)


def _thresholds(sample: Response, estimated: ProductLimit, settings: TailSettings) -> list[int]:
    """Return the first distinct value above each. Each leaves half the rows of the last one."""
    highest = len(estimated.values) - FEWEST_EXCEEDANCES
    if settings.level is not None:
        first = int(np.searchsorted(estimated.hazards[:-1], -math.log1p(-settings.level) - 1e-9))
        if first > highest:
            raise InputError(
                f"A tail needs {FEWEST_EXCEEDANCES} distinct uncensored values above the "
                f"{settings.level:.3g} quantile, and there are {len(estimated.values) - first}. "
                "Give more rows of varied y, or lower ",
                Parameter("threshold_quantile"),
                ".",
            )
        return [first]
    if highest < 1:
        raise InputError("y does not vary enough to have a tail. Give more rows of varied y.")
    counts = np.array([usual_tail_count(estimated.counts_from[0])])
    if settings.method != "robust":
        # What limits hide of the tail, more rows under them must make good.
        hidden = sample.weights @ censored_rows(sample)
        most = max(_TAIL_ROWS * math.sqrt(sample.total) + hidden, _SHORT_LIST)
        most = min(most, estimated.counts_from[0])
        counts = most * 0.5 ** np.arange(max(round(math.log2(most / _FEWEST_LEFT)), 0) + 1)
    return np.unique(np.minimum(estimated.firsts(counts), highest)).tolist()
