"""The balance property: a tariff's fitted total is the observed one."""

import math

import numpy as np

from tailsvm._additive.evidence import Fit
from tailsvm._estimators.tariff import one_way
from tailsvm._estimators.tariff.book import Policies, Total
from tailsvm._runtime.arrays import Array

_MOST_STEPS = 30  # Of Newton's method on the log odds. Three or four reach the rounding.


def shift(total: Total, power: float | None, unit: float, observed: float) -> float:
    """What f must gain for the fitted total to be the observed one."""
    if power is not None:
        return math.log(observed / total(_expected, power, unit, 0.0)[0])
    gain = 0.0
    for _ in range(_MOST_STEPS):
        expected, slope = total(_expected, power, unit, gain)
        gain += (step := float(np.clip((observed - expected) / (slope + 1e-300), -1, 1)))
        if abs(step) < 1e-10:
            break
    return gain


def _expected(policies: Policies, power: float | None, unit: float, shift: float) -> Array:
    """The fitted total, and for probabilities its derivative."""
    means, weights = one_way.means(policies, power, unit, shift), policies.rows.weights
    return np.array([weights @ means, weights @ (means * (1 - means)) if power is None else 0.0])


def variance(total: Total, fit: Fit | None, observed: float, seen: float) -> float:
    """Of the log level, from the amounts that the curves did not see in full."""
    return total(_squares, observed / seen) / observed**2 + _of_large_groups(fit)


def _squares(policies: Policies, loading: float) -> float:
    rows = policies.rows
    return float(rows.weights @ (rows.y - loading * policies.seen) ** 2)


def _of_large_groups(fit: Fit | None) -> float:
    """The fit weights large policyholders down, but the total that it must meet has their luck."""
    if fit is None or not fit.noise.heterogeneity:
        return 0.0
    rows, noise = fit.rows, fit.noise
    information = rows.weights * fit.family(fit.t + rows.offset, rows.weights)[1]
    own = np.bincount(np.asarray(rows.groups), information / rows.multiplicity)[rows.groups]
    plain = information @ (noise.dispersion + noise.heterogeneity * own) / information.sum() ** 2
    return max(float(plain - 1 / (noise.sampling * fit.information.sum())), 0.0)
