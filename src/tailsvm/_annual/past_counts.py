"""Next year's count from past years': a negative binomial with a log-linear trend on evidence.

The count of year t has the mean exposure · exp(a + b t) and the contagion c. The posterior of c is
found on a grid, with a and b integrated out by Laplace's method. The estimate is that of the
likelier model, with b or without. Draws come from both, so a doubtful trend widens the count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaincinv, logsumexp, softmax, voigt_profile, xlogy

from tailsvm._runtime.arrays import Array

# The swing √c is 0 with prior probability 1/2, and otherwise exponential with this mean.
_USUAL_SWING = 0.25
_SWINGS = np.geomspace(1e-4, 4, 160)
_SHOWN = np.append(0, _SWINGS**2)
_CONTAGIONS = np.maximum(_SHOWN, 1e-14)  # So that one formula serves Poisson too.
_USUAL_TREND = 0.1  # A year: the scale of a trend's Cauchy prior.
_TREND_ODDS = 1 / 3  # A priori. A trend then needs a Bayes factor of 3, the usual "positive" one.
_FEWEST_FOR_TREND = 4  # Years, which leave two degrees of freedom for the swings.
_RIDGE = 4.0  # The precision that keeps b finite when all claims fall in an end year.


@dataclass(frozen=True, eq=False)
class _Model:
    """For each contagion: its log evidence, next year's rate, that rate's squared relative error,
    and the slope b, which is None without a trend.
    """

    evidence: Array
    rates: Array
    errors: Array
    slopes: Array | None


@dataclass(frozen=True, eq=False)
class CountPosterior:
    """The models with and without a trend, or one of them."""

    models: Sequence[_Model]

    def estimate(self) -> tuple[float, float, float | None]:
        """Return the likelier model's rate, contagion and slope, at its median contagion."""
        best = max(self.models, key=lambda model: logsumexp(model.evidence))
        at = int(_positions(best.evidence, np.array(0.5)))
        return best.rates[at], _SHOWN[at], None if best.slopes is None else best.slopes[at]

    def draws(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return n rates and contagions, from a Latin hypercube over all the models."""
        evidence, rates, errors = np.hstack([[m.evidence, m.rates, m.errors] for m in self.models])
        at, levels = _positions(evidence, _shuffled_levels(n, rng)), _shuffled_levels(n, rng)
        drawn = rates[at] * errors[at] * gammaincinv(1 / errors[at], levels)
        return drawn * (softmax(evidence) @ rates / drawn.mean()), _SHOWN[at % len(_SHOWN)]


def fit_counts(counts: Array, exposure: Array, trend: bool | None) -> CountPosterior:
    """Fit consecutive years, of which some may have no exposure. None lets the evidence decide."""
    seen = np.flatnonzero(exposure)
    times, counts, exposure = seen - len(counts), counts[seen], exposure[seen]
    if trend is None and (len(seen) < _FEWEST_FOR_TREND or not counts.any()):
        trend = False
    if not counts.any():  # Jeffreys' half a claim: none so far does not mean none ever.
        counts = 0.5 * exposure / exposure.sum()
    options: dict[bool | None, list[Array | None]] = {
        None: [None, times],
        False: [None],
        True: [times],
    }
    return CountPosterior([_model(counts, exposure, each) for each in options[trend]])


def _positions(evidence: Array, levels: Array) -> Array:
    return np.searchsorted(np.cumsum(softmax(evidence))[:-1], levels)


def _shuffled_levels(n: int, rng: np.random.Generator) -> Array:
    return (rng.permutation(n) + 0.5) / n


def _model(counts: Array, exposure: Array, times: Array | None) -> _Model:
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
        occam = np.sqrt(2 * np.pi) * error * voigt_profile(slopes, error, _USUAL_TREND)
        evidence += np.log(_TREND_ODDS * occam)
    return _Model(evidence, np.exp(coefficients[:, 0]), covariance[:, 0, 0], slopes)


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
