"""An additive function of the rows with its posterior, and a probability that varies as one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit, ndtri

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.evidence import Fit
from tailsvm._additive.families import Binomial
from tailsvm._additive.learning import learn, select
from tailsvm._additive.posterior import Posterior
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.tails._claims import Claims

_MORE_STEPS, _SETTLED = 6, 0.05  # The second is a tenth of a claim that is expected but not seen.
_MULTIPLE_SPREAD = 0.3  # From one count to the next, a feature's effect changes by so much.

#: From the number of a draw to the rows' errors in it.
Errors = Callable[[int], Array]


@dataclass(frozen=True, eq=False)
class AdditiveCurve:
    """An additive function, with its posterior if that is kept.

    `absorbed` holds the rows' mean features where an error that all rows share is made good by the
    residuals' distribution, and so is counted there.
    """

    function: AdditiveFunction
    posterior: Posterior | None = None
    absorbed: Array | None = None

    @classmethod
    def with_errors(cls, fit: Fit, is_relative: bool = True) -> Self:
        posterior, shares = fit.posterior(), fit.information / fit.information.sum()
        mean = posterior.design(fit.rows.X).pull(shares) if is_relative else None
        return cls(fit.function, posterior, mean)

    def errors(self, X: Array, count: int, seed: int, resources: Resources) -> Errors:
        """Draw the function's error `count` times. The second half mirrors the first."""
        assert self.posterior is not None
        draws = self.posterior.draws(count // 2, np.random.default_rng(seed))
        if self.absorbed is not None:
            draws[:, -1] -= draws @ self.absorbed
        design, draws = self.posterior.design(X, resources), np.concatenate([draws, -draws])
        return lambda k: design.values(draws[k])


@dataclass(frozen=True, eq=False)
class Chance:
    """The log odds that a claim is not of some kind: a `curve`, or a `constant` with its error.

    To those is added the multiple `follows` of the log odds of the kind before.
    """

    curve: AdditiveCurve | None
    constant: float = 0.0
    error: float = 0.0
    follows: float = 0.0

    def log_odds(self, X: Array, resources: Resources) -> Array:
        if self.curve is None:
            return np.full(len(X), self.constant)
        return self.curve.function(X, resources)

    def errors(self, X: Array, count: int, seed: int, resources: Resources) -> Errors:
        if self.curve is None:
            return (self.error * normal_scores(count, np.random.default_rng(seed))).__getitem__
        return self.curve.errors(X, count, seed, resources)


def fit_chance(
    claims: Claims, is_other: Array, offset: Array, is_main: bool, resources: Resources
) -> Chance:
    """Fit a logistic model. The `offset` allows for kinds that are recorded unequally often.

    The chance of a claim at all `is_main`. Any other has only main effects, and only on evidence.
    """
    if claims.levels:
        grids = claims.grids(resources, offset)
        fit = (learn if is_main else select)(grids, Binomial(1.0 * is_other))
        # Where a class has none of a kind, a step gains 1 in log odds.
        for _ in range(_MORE_STEPS):
            if fit.step() < _SETTLED:
                break
        return Chance(AdditiveCurve.with_errors(fit, is_relative=False))
    weights = claims.effective(is_other).weights
    constant = brentq(lambda t: weights @ (is_other - expit(t + offset)), -100, 100)
    chances = expit(constant + offset)
    return Chance(None, constant, float(weights @ (chances * (1 - chances))) ** -0.5)


def multiple_of(before: Array, is_other: Array, weights: Array) -> float:
    """Return the slope of a logistic regression on the log odds `before`, with a prior around 1."""
    signs = np.where(is_other, 1.0, -1.0)

    def cost(line: Array) -> float:
        fitted = weights @ log_expit(signs * (line[0] + line[1] * before))
        return ((line[1] - 1) / _MULTIPLE_SPREAD) ** 2 / 2 - fitted

    return float(minimize(cost, [0.0, 1.0]).x[1])


def skewed(log_odds: Array, errors: Array) -> Array:
    """Shorten normal errors that lead towards even odds, as the binomial likelihood does.

    The result δ has the deviance of the normal error e: exp δ − 1 − δ ≈ e² / 2 for a rare kind.
    Otherwise a class without one nil claim could be drawn as mostly nil (Hauck and Donner).
    """
    inward = np.maximum(-np.tanh(log_odds / 2) * errors, 1e-12)
    return errors * np.log1p(inward + inward**2 / 3) / inward


def normal_scores(count: int, rng: np.random.Generator) -> Array:
    """Return evenly spread standard normal deviates, in random order."""
    return ndtri((rng.permutation(count) + 0.5) / count)


def left_out(fit: Fit) -> Array:
    """A constant stays as it is, so that tied responses keep tied residuals."""
    return fit.left_out() if fit.weights else fit.t


def beside(X: Array, column: Array) -> Array:
    return np.column_stack([X, column])
