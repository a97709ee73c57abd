"""The balance property: a tariff's fitted total is the observed one."""

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from tailsvm._additive.evidence import Fit
from tailsvm._estimators.tariff import one_way
from tailsvm._estimators.tariff.book import Policies, Total
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.learning import Learnt
from tailsvm._estimators.tariff.policies import power_of
from tailsvm._runtime.arrays import Array

_DRAWN = 10_000  # Rows whose mean features stand for all, to about 1% of their spread.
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


def variance(total: Total, learnt: Learnt, effects: Any, observed: float, seen: float) -> float:
    """What the balance adds to the variance of the log level."""
    unseen = total(_squares, observed / seen) / observed**2
    if learnt.fit is None or power_of(learnt.spec) is None:
        return unseen
    return unseen + _inefficiency(learnt.fit, effects)


def _squares(policies: Policies, loading: float) -> float:
    """Of the amounts that the curves did not see in full."""
    rows = policies.rows
    return float(rows.weights @ (rows.y - loading * policies.seen) ** 2)


def _inefficiency(fit: Fit, effects: Any) -> float:
    """The observed total's relative variance, less the fitted total's (Hausman's difference).

    The fit weights large risks and large policyholders down, but the total has all their luck.
    """
    rows, noise, t = fit.rows, fit.noise, fit.t + fit.rows.offset
    shares = softmax(t + np.log(rows.weights))
    information = rows.weights * fit.family(t, rows.weights)[1]
    plain = noise.dispersion * shares**2 @ (1 / information)
    if noise.heterogeneity:
        own = np.bincount(np.asarray(rows.groups), shares / rows.multiplicity)[rows.groups]
        plain += noise.heterogeneity * shares @ own
    fitted = 1 / (noise.sampling * fit.information.sum())
    if isinstance(effects, AdditiveEffects):  # Rows are drawn by their shares, to save time.
        drawn = np.searchsorted(shares.cumsum(), (np.arange(_DRAWN) + 0.5) / _DRAWN)
        mean = effects.posterior.design(rows.X[drawn]).pull(np.full(_DRAWN, 1 / _DRAWN))
        fitted = max(fitted, mean @ effects.posterior.times(mean))
    return max(float(plain - fitted), 0.0)
