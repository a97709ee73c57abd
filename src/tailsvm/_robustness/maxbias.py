"""The search for the point that, as contamination, moves the fit most."""

import math

import numpy as np

from tailsvm._robustness import all_rows, refits
from tailsvm._robustness.derivative import Linearised
from tailsvm._robustness.linearisations import Linearisations
from tailsvm._robustness.sample import Points, RKHSFunction, Sample
from tailsvm._runtime.arrays import Array, spread_rows

_SITES = 100  # Of each sort; each costs one solve of the Newton system.
_FAR = 1e100  # In spreads of y. It stands for infinity, and its square is finite.


def default_sites(sample: Sample) -> Array:
    """Training rows spread through the sample, and those least like the spread ones."""
    if len(sample.y) <= 2 * _SITES:
        return sample.X
    spread = sample.X[spread_rows(len(sample.y), _SITES / len(sample.y))]
    similarity = sample.values(RKHSFunction(spread, np.ones(len(spread))), sample.X) / np.maximum(
        sample.diagonal, 1 / _FAR
    )
    return np.vstack([spread, sample.X[np.argsort(similarity)[:_SITES]]])


def outliers(sample: Sample, sites: Array, distance: float = _FAR) -> Points:
    """Each site with a response far above, and then each with one far below; or either label."""
    size = 1.0 if sample.objective.loss.is_margin else distance * sample.objective.spread
    centre = 0.0 if sample.objective.loss.is_margin else float(np.median(sample.y))
    y = centre + np.repeat([size, -size], len(sites))
    return Points(np.vstack([sites, sites]), y, np.full(len(y), 1 / len(y)))


def is_unbounded(sample: Sample) -> bool:
    """Whether one response's multiplier has no limit."""
    loss = sample.objective.loss
    return loss.lipschitz == math.inf and not loss.is_margin


def largest_biases(
    linearisations: Linearisations, fractions: Array, sites: Array, hold: bool
) -> Array:
    """For each fraction, the largest change found: in norm, and in y's units."""
    biases = np.zeros((2, len(fractions)))
    if is_unbounded(linearisations.sample):
        return np.where(fractions > 0, math.inf, biases)
    for point in _candidates(linearisations.smoothed, sites):
        for i in np.flatnonzero(fractions):
            biases[:, i] = np.maximum(
                biases[:, i], _bias(linearisations, fractions[i], point, hold)
            )
    return biases


def _candidates(linearised: Linearised, sites: Array) -> list[Points]:
    """Outliers to try in either direction: the most influential, and one amid the data."""
    sample = linearised.sample
    # A Lipschitz loss cannot lift the curve further than this without the intercept, so ten
    # times as far acts as infinity, and yet leaves a refit its digits.
    rise = min(sample.size, 1e6) * float(sample.diagonal.max()) / sample.objective.lam
    points = outliers(sample, sites, 1e3 + 10 * rise / sample.objective.spread)
    t = sample.values(linearised.fit.function, points.X)
    u = np.clip(-sample.objective.loss.slopes(points.y, t)[1], -_FAR, _FAR)
    norms = (
        np.abs(u) if linearised.is_singular else all_rows.single_points(linearised, points.X, u)[0]
    )
    ranked = np.argsort(-norms.reshape(2, -1), axis=1) + np.array([[0], [len(sites)]])
    chosen = np.unique(ranked[:, [0, 3 * len(sites) // 4]])
    return [Points(points.X[[i]], points.y[[i]], np.ones(1)) for i in chosen]


def _bias(
    linearisations: Linearisations, fraction: float, point: Points, hold: bool
) -> tuple[float, float]:
    sample, fit, target = linearisations.sample, linearisations.optimum, linearisations.curve.target
    found = refits.contaminated(sample, fit, fraction, point, hold).function
    X = np.vstack([sample.X, point.X])
    before, after = sample.values(fit.function, X), sample.values(found, X)
    change = float(np.abs(target.inverse(after) - target.inverse(before)).max())
    y = point.y[0]
    if not sample.objective.loss.is_margin and abs(y - after[-1]) < abs(y - before[-1]) / 2:
        change = math.inf  # The fit has followed the outlier, and would follow it anywhere.
    return sample.norm(found + -fit.function), change
