"""The families of tails that a distribution averages, and the posterior of one on grouped rows.

Above a threshold u, the value with the cumulative hazard H lies at a distance in proportion to
g(H, shape). The distance is y − u for the generalised Pareto family, and ln(y / u) for the others.
Every family has the same scale, the excess at H = 1, with a flat prior on its logarithm. So their
marginal likelihoods can be compared.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from tailsvm._runtime.arrays import Array
from tailsvm.tails._pareto import excess_quantile, hazard

# Steps of under two standard errors of 2,000 excesses, which is fine enough for a sum.
_PARETO_SHAPES = np.append(np.linspace(-0.95, 0, 22)[:-1], np.expm1(np.linspace(0, 1.6, 40)))
# The prior of ln(1 + ξ) is Student's with 4 degrees of freedom. Its middle half runs from ξ = 0,
# as for gamma claims, to ξ = 0.65, as for fire and liability.
_SHAPE_CENTRE, _SHAPE_SPREAD = 0.25, 0.35
# How far the tail of a mixed book is from that of one lognormal or Weibull law with its threshold's
# level: in the threshold's normal score, or in the logarithm of its cumulative hazard.
_LEVEL_SPREAD = 0.3
# The prior odds of Pareto's own law, against each other family. A list of large claims follows it
# from its first row as a rule, but other claims do so only far out.
_LIST_ODDS, _PARETO_ODDS = 500.0, 0.5
# Or the list is the top of a lognormal law, cut at about this normal score: its top 30% to 0.5%.
_CUT_ODDS, _CUT_SCORE, _CUT_SPREAD = 60.0, 1.5, 0.5
_DEVIATES = np.linspace(-3, 3, 9)
_STEPS = np.arange(-4, 5)
_LARGEST = 1e300


@dataclass(frozen=True, eq=False)
class Bands:
    """Rows grouped between rising `edges`: the weight that ends in each band, or passes it."""

    edges: Array
    events: Array
    survivors: Array

    def above(self, first: int) -> "Bands":
        return Bands(self.edges[first:], self.events[first:], self.survivors[first:])

    def log_likelihoods(self, hazards: Array) -> Array:
        """Return each band's binomial log-likelihood, from the hazard across it."""
        return self.events * np.log(-np.expm1(-hazards)) - self.survivors * hazards


@dataclass(frozen=True, eq=False)
class TailFamily:
    """g is `distance`, and `hazard` its inverse. `log_priors` belong to the `shapes`.

    `base` is u in a family of ratios, and None in one of differences.
    """

    distance: Callable[[Array, Array], Array]
    hazard: Callable[[Array, Array], Array]
    shapes: Array
    log_priors: Array
    base: float | None = None

    def excesses(self, hazards: Array, shapes: Array, scales: Array) -> Array:
        """Return a row of excesses for each pair of a shape and a scale."""
        shapes, scales = shapes[:, None], scales[:, None]
        found = self.distance(hazards, shapes) * self._unit(shapes, scales)
        if self.base is not None:
            found = self.base * np.expm1(found)
        return np.minimum(found, _LARGEST)

    def posterior(self, bands: Bands) -> tuple[Array, Array, Array]:
        """Return shapes, scales and the logarithms of masses that sum to the marginal likelihood.

        For each shape, a grid of log scales closes in on the best, down to its standard error.
        """
        excesses, count = bands.edges - bands.edges[0], bands.events.sum()
        distances, shapes = self._measured(excesses), self.shapes[:, None, None]
        middle = excesses[1 + np.searchsorted(np.cumsum(bands.events), count / 2)]
        best = np.full((len(self.shapes), 1), math.log(middle))
        step, finest = 1.5, 1.5 / math.sqrt(count)
        while True:
            log_scales = best + step * _STEPS
            units = self._unit(shapes, np.exp(log_scales)[..., None])
            across = np.diff(self.hazard(distances / units, shapes))
            across = np.minimum(np.fmax(across, 1 / _LARGEST), 1e6)  # NaN lies past an endpoint.
            found = bands.log_likelihoods(across).sum(axis=-1)
            if step == finest:
                break
            best = np.take_along_axis(log_scales, found.argmax(axis=1)[:, None], axis=1)
            step = max(step / 5, finest)
        masses = found + self.log_priors[:, None] + math.log(step)
        return np.repeat(self.shapes, len(_STEPS)), np.exp(log_scales).ravel(), masses.ravel()

    def _measured(self, excesses: Array) -> Array:
        return excesses if self.base is None else np.log1p(excesses / self.base)

    def _unit(self, shapes: Array, scales: Array) -> Array:
        return self._measured(scales) / self.distance(np.ones(1), shapes)


def generalised_pareto(min_shape: float) -> TailFamily:
    shapes = np.append(min_shape, _PARETO_SHAPES[min_shape < _PARETO_SHAPES - 1e-3])
    shapes = shapes[shapes >= _PARETO_SHAPES[0]]
    widths = np.gradient(np.log1p(shapes)) if len(shapes) > 1 else np.ones(1)
    deviates = (np.log1p(shapes) - _SHAPE_CENTRE) / _SHAPE_SPREAD
    masses = _scaled(np.log(widths) - 2.5 * np.log1p(deviates**2 / 4))
    return TailFamily(
        lambda h, shape: excess_quantile(h, shape, 1.0),
        lambda x, shape: hazard(x, shape, 1.0),
        shapes,
        masses,
    )


def families(
    base: float, reached: float, min_shape: float, is_whole: bool, support: float = 0.0
) -> list[TailFamily]:
    """Return those above a threshold that lies `base` above 0, at the cumulative hazard `reached`.

    The tail `is_whole` if it holds every row. `support` is the Bayes factor that the rows under it
    give to Pareto's law from the first row. Ratios need a positive base, and two of their families
    have a shape of 0 in the limit.
    """
    if base <= 0 or min_shape > 0:
        return [generalised_pareto(min_shape)]
    near = _scaled(-(_DEVIATES**2) / 2)
    scores = _LEVEL_SPREAD * _DEVIATES - ndtri_exp(-reached)
    starts = reached * np.exp(_LEVEL_SPREAD * _DEVIATES)
    odds = np.log([_LIST_ODDS if is_whole else _PARETO_ODDS * (1 + support)])
    pareto = TailFamily(lambda h, _: h, lambda x, _: x, np.zeros(1), odds, base)
    log_priors = near
    if is_whole:
        scores = np.append(scores, _CUT_SCORE + _CUT_SPREAD * _DEVIATES)
        log_priors = np.append(near, near + math.log(_CUT_ODDS))
    lognormal = TailFamily(
        lambda h, z: -ndtri_exp(log_ndtr(-z) - h) - z,
        lambda x, z: log_ndtr(-z) - log_ndtr(-z - x),
        scores,
        log_priors,
        base,
    )
    weibull = TailFamily(
        lambda h, start: np.log1p(h / start),
        lambda x, start: start * np.expm1(x),
        starts,
        near,
        base,
    )
    return [generalised_pareto(min_shape), pareto, lognormal, weibull]


def _scaled(log_masses: Array) -> Array:
    return log_masses - logsumexp(log_masses)
