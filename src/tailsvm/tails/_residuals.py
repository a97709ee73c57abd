"""The quantiles of the standardised residuals up to the tail's threshold, and their errors.

They are those of the product-limit estimate. Where the data run out at the bottom, an exponential
tail carries on. An error is drawn as an error in the knots' levels, by Greenwood's formula.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit, logit

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._survival import ProductLimit, censored_rows, product_limit

# Logits of the levels. Steps of 1/4 follow a Pareto quantile of shape 1/2 to within 0.2%; further
# down only the order of magnitude is known, and the last is the least level that 1 − level tells.
_ODDS = np.concatenate([[-36, -18, -12, -9], np.arange(-7, -3, 0.5), np.arange(-3, 12, 0.25)])
# The tail gets 4.5 √n rows: a tenth of 2,000, a hundredth of 200,000, and never over a quarter.
_TAIL_ROWS, _LARGEST_TAIL = 4.5, 0.25
# The lower tail is extrapolated from so many rows, which fix its slope to within a quarter.
_LOWEST_ROWS = 16


@dataclass(frozen=True, eq=False)
class ResidualQuantiles:
    """`knots` are the quantiles at the logits `odds`, and the last is exceeded with `rate`.

    `variances` are those of the cumulative hazard at the knots. Before `first`, knots extrapolate.
    `step` is the mean excess over the last knot.
    """

    odds: Array
    knots: Array
    variances: Array
    first: int
    rate: float
    step: float

    @property
    def threshold(self) -> float:
        return float(self.knots[-1])

    @property
    def level(self) -> float:
        return float(expit(self.odds[-1]))

    def redrawn(self, rng: np.random.Generator) -> "ResidualQuantiles":
        """Return the same knots at levels that the data would support as well."""
        hazards = -log_expit(-self.odds[self.first :])
        rises = np.diff(hazards, prepend=0)
        spreads = np.maximum(np.diff(self.variances[self.first :], prepend=0) / rises**2, 1e-12)
        drawn = np.cumsum(rises * np.maximum(rng.gamma(1 / spreads, spreads), 1e-6))
        odds = drawn + np.log(-np.expm1(-drawn))
        slope = math.exp(rng.standard_normal() / math.sqrt(_LOWEST_ROWS))
        lower = odds[0] + slope * (self.odds[: self.first] - self.odds[self.first])
        rate = self.rate * math.exp(hazards[-1] - drawn[-1])
        return replace(self, odds=np.append(lower, odds), rate=rate)


def fit_residuals(
    residuals: Response, level: float | None
) -> tuple[ResidualQuantiles, ProductLimit]:
    """Summarise residuals up to the `level` of the threshold, or choose one."""
    estimated = product_limit(residuals)
    top = logit(_automatic_level(residuals, estimated) if level is None else level)
    odds = np.append(_ODDS[: np.searchsorted(_ODDS, top - 0.1)], top)
    # The slack keeps a level that is reached exactly from going to the next value by rounding.
    reached = np.searchsorted(-estimated.survival, -expit(-odds) * (1 + 1e-9))
    if (n_above := len(estimated.values) - 1 - reached[-1]) < FEWEST_EXCEEDANCES:
        raise InputError(
            f"A tail needs {FEWEST_EXCEEDANCES} distinct uncensored values above the "
            f"{expit(top):.3g} quantile, and there are {max(n_above, 0)}. Give more rows of "
            "varied y, or lower threshold_quantile."
        )
    knots, threshold = estimated.values[reached], estimated.values[reached[-1]]
    first = int(np.searchsorted(odds, logit(min(_LOWEST_ROWS / residuals.count, 0.2))))
    first = min(first, len(odds) - 1)
    masses = -np.diff(estimated.survival[: reached[first] + 1], prepend=1)
    deficit = masses @ (knots[first] - estimated.values[: len(masses)]) / masses.sum()
    knots[:first] = knots[first] + deficit * (log_expit(odds[:first]) - log_expit(odds[first]))

    going = estimated.survival > 0
    hazards = np.append(0, -np.log(estimated.survival[going]))
    variances = np.interp(-log_expit(-odds), hazards, np.append(0, estimated.variance[going]))
    rate = min(float(estimated.survival[reached[-1]]), float(expit(-top)))
    step = _mean_excess(residuals.take(residuals.y > threshold), threshold)
    return ResidualQuantiles(odds, knots, variances, first, rate, step), estimated


def _automatic_level(residuals: Response, estimated: ProductLimit) -> float:
    """Go lower than usual if limits or ties would hide over half of the tail's rows."""
    share = min(_TAIL_ROWS / math.sqrt(residuals.count), _LARGEST_TAIL)
    exact = residuals.take(~censored_rows(residuals))
    masses = np.bincount(np.searchsorted(estimated.values, exact.y), exact.weights)
    above = (masses.sum() - np.cumsum(masses)) / residuals.total
    enough = np.flatnonzero(above[:-FEWEST_EXCEEDANCES] >= share / 2)
    most = 1 - estimated.survival[enough[-1]] if len(enough) else 1.0
    return float(np.clip(most, 0.05, 1 - share))


def _mean_excess(tail: Response, threshold: float) -> float:
    """An exponential's estimate, with the top tenth censored so that no wild row moves it."""
    is_exact = ~censored_rows(tail)
    cap = np.quantile(tail.y[is_exact], 0.9, method="higher")
    starts = threshold if tail.truncated_at is None else np.clip(tail.truncated_at, threshold, cap)
    exposure = tail.weights @ (np.minimum(tail.y, cap) - starts)
    return float(exposure / (tail.weights @ (is_exact & (tail.y <= cap)))) or float(cap - threshold)
