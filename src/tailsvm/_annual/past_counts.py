"""Next year's count from past years': a negative binomial with a log-linear trend on evidence.

The count of year t has the mean exposure · exp(a + b t) and the contagion c. The posterior of c is
found on a grid, with a and b integrated out by Laplace's method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaincinv, logsumexp, softmax, voigt_profile, xlogy

from tailsvm._runtime.arrays import Array

# The swing √c is 0 with prior probability 1/2, and otherwise exponential with this mean.
_USUAL_SWING = 0.25
_SWINGS = np.geomspace(1e-4, 4, 160)
_CONTAGIONS = np.append(1e-14, _SWINGS**2)  # The first stands for Poisson.
_USUAL_TREND = 0.1  # A year: the scale of a trend's Cauchy prior.
_TREND_EVIDENCE = 3.0  # The Bayes factor that a trend needs, which is the usual "positive" one.
FEWEST_FOR_TREND = 4  # Years, which leave two degrees of freedom for the swings.
_RIDGE = 4.0  # The precision that keeps b finite when all claims fall in an end year.


@dataclass(frozen=True, eq=False)
class CountPosterior:
    """For each contagion: its log evidence, next year's rate, that rate's squared relative error,
    and the slope b, which is None without a trend.
    """

    evidence: Array
    rates: Array
    errors: Array
    slopes: Array | None

    def at(self, levels: Array) -> tuple[Array, Array]:
        """Return the grid's positions at these posterior quantiles, and their contagions."""
        found = np.searchsorted(np.cumsum(softmax(self.evidence))[:-1], levels)
        return found, np.where(found == 0, 0.0, _CONTAGIONS[found])

    def draws(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return n rates, as factors with mean 1, and contagions, from a Latin hypercube."""
        found, contagions = self.at((rng.permutation(n) + 0.5) / n)
        errors = self.errors[found]
        rates = self.rates[found] * errors * gammaincinv(1 / errors, (rng.permutation(n) + 0.5) / n)
        return rates / rates.mean(), contagions


def fit_counts(counts: Array, exposure: Array, trend: bool | None) -> CountPosterior:
    """Fit consecutive years, of which some may have no exposure. None lets the evidence decide."""
    seen = np.flatnonzero(exposure)
    times, counts, exposure = seen - len(counts), counts[seen], exposure[seen]
    if not counts.any():  # Jeffreys' half a claim: none so far does not mean none ever.
        counts = 0.5 * exposure / exposure.sum()
    level = _posterior(counts, exposure, None)
    if trend is False or (trend is None and len(seen) < FEWEST_FOR_TREND):
        return level
    sloped = _posterior(counts, exposure, times)
    gain = logsumexp(sloped.evidence) - logsumexp(level.evidence)
    return sloped if trend or gain > np.log(_TREND_EVIDENCE) else level


def _posterior(counts: Array, exposure: Array, times: Array | None) -> CountPosterior:
    """Next year is at time 0."""
    design = np.ones((len(counts), 1))
    if times is not None:
        design = np.column_stack([design, times])
    coefficients, information = _newton(counts, exposure, design)
    covariance = np.linalg.inv(information)
    swung = _CONTAGIONS[:, None] * exposure * np.exp(coefficients @ design.T)
    shape = 1 / _CONTAGIONS[:, None]
    likelihood = xlogy(counts, swung) - (counts + shape) * np.log1p(swung)
    likelihood -= betaln(counts + 1, shape) + np.log(counts + shape)
    slab = _SWINGS * np.exp(-_SWINGS / _USUAL_SWING)
    evidence = likelihood.sum(axis=1) + np.log(np.append(1, slab / slab.sum()))
    evidence -= np.log(information[:, 0, 0]) / 2
    slopes = None
    if times is not None:
        slopes, error = coefficients[:, 1], np.sqrt(covariance[:, 1, 1])
        evidence += np.log(np.sqrt(2 * np.pi) * error * voigt_profile(slopes, error, _USUAL_TREND))
    return CountPosterior(evidence, np.exp(coefficients[:, 0]), covariance[:, 0, 0], slopes)


def _newton(counts: Array, exposure: Array, design: Array) -> tuple[Array, Array]:
    """Return the likeliest coefficients for each contagion, and their information."""
    contagion, ridge = _CONTAGIONS[:, None], np.diag([0, _RIDGE][: design.shape[1]])
    coefficients = np.zeros((len(contagion), design.shape[1]))
    coefficients[:, 0] = np.log(counts.sum() / exposure.sum())
    while True:
        means = exposure * np.exp(coefficients @ design.T)
        spread = 1 + contagion * means
        gradient = ((counts - means) / spread) @ design - coefficients @ ridge
        weights = means * (1 + contagion * counts) / spread**2
        information = np.einsum("gt,ti,tj->gij", weights, design, design) + ridge
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        # The log likelihood is concave, and a step that moves no log mean by over 1 raises it.
        moves = np.abs(step @ design.T).max(axis=1, keepdims=True)
        coefficients += step / np.maximum(moves, 1)
        if not moves.max() > 1e-8:
            return coefficients, information
