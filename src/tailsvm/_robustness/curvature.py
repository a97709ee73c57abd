"""Which rows give the objective its curvature, and how much: the J and D of the Newton system.

D_j = 1 / (cost_j · L''_j), and 0 for a row that a kink holds in place.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from tailsvm._preparation.statistics import quantiles
from tailsvm._robustness.kkt import KKT
from tailsvm._robustness.sample import Optimum, PrimalDual, Sample
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.workspace import is_on_weights
from tailsvm.losses import BoxLoss

_AT_END = 1e-6  # A multiplier this near the end of its range, relatively, is at the end.
_LEAST_WINDOW = 1e-6  # In spreads of y. It keeps the density finite where all residuals tie.
_CUT_OFF = 3.5  # Deviations from a kink, beyond which lies 0.05% of the smoothed curvature.


@dataclass(frozen=True, eq=False)
class Degenerate:
    """Points without strict complementarity: their coefficient s is confined to an interval."""

    X: Array
    ridge: Array
    lower: Array
    upper: Array

    def __add__(self, other: "Degenerate") -> "Degenerate":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Degenerate(*map(np.concatenate, pairs))


@dataclass(frozen=True, eq=False)
class Curvature:
    rows: Array = field(default_factory=lambda: np.empty(0, int))
    ridge: Array = field(default_factory=lambda: np.empty(0))
    degenerate: Degenerate | None = None
    caveat: str = ""


def exact(sample: Sample, fit: Optimum) -> Curvature:
    loss, u = sample.objective.loss, fit.u
    if not isinstance(loss, BoxLoss):
        return of_loss(sample, fit)
    kkt, ridge = KKT.of(loss, sample.y, fit.t, u), loss.delta / sample.cost
    size = float(np.abs(u).max()) if sample.objective.loss.is_hard_margin else sample.size
    is_free = kkt.is_free(u, _AT_END * size)
    is_degenerate = ~is_free & ((np.abs(kkt.excess) <= fit.tie) | kkt.is_free(u))
    is_degenerate &= kkt.lower < kkt.upper
    can_rise = (u - kkt.lower < kkt.upper - u)[is_degenerate]
    lower, upper = np.where(can_rise, 0, -np.inf), np.where(can_rise, np.inf, 0)
    degenerate = (
        Degenerate(sample.X[is_degenerate], ridge[is_degenerate], lower, upper)
        if is_degenerate.any()
        else None
    )
    return Curvature(np.flatnonzero(is_free), ridge[is_free], degenerate)


def of_loss(sample: Sample, fit: PrimalDual) -> Curvature:
    """The loss's own second derivative, with its kinks ignored."""
    return _of_weights(sample.cost * sample.objective.loss.curvature(sample.y, fit.t))


def smoothed(sample: Sample, fit: PrimalDual, variance_weights: Array) -> Curvature:
    """Each kink's jump in slope, times an estimate of the residuals' density there."""
    loss = sample.objective.loss
    if not isinstance(loss, BoxLoss) or loss.delta > 0:
        return of_loss(sample, fit)
    p = _not_interpolated(sample, loss, fit, sample.p**2 / variance_weights)
    others = np.flatnonzero(p)
    if len(others) < 3:
        caveat = "the fit passes through nearly every row, so the noise cannot be estimated"
        return Curvature(np.flatnonzero(p == 0), np.zeros(len(p) - len(others)), caveat=caveat)
    r = (sample.y - fit.t) * (sample.y if loss.is_margin else 1)
    kinks = {loss.epsilon: loss.upper, -loss.epsilon: -loss.lower}
    if loss.epsilon == 0:
        kinks = {0.0: loss.upper - loss.lower}
    curvature = np.zeros(len(r))
    for place, jump in kinks.items():
        # The hard margin is the hinge loss at the least cost that keeps its solution.
        jump = jump if jump < math.inf else float(np.abs(fit.u).max())
        distances = r[others] - place
        # A few often repeated rows could fill the window, so it must span enough distinct ones.
        deviation = max(
            _deviation(distances, p[others], 1 / variance_weights.sum()),
            _deviation(distances, np.ones(len(others)), len(p)),
            _LEAST_WINDOW * sample.objective.spread,
        )
        curvature[others] += jump * _density(distances, deviation)
    return _of_weights(p * curvature / (2 * sample.objective.lam))


def _not_interpolated(sample: Sample, loss: BoxLoss, fit: PrimalDual, counts: Array) -> Array:
    """p, less the rows that the fit has put on a kink, where they would overstate the density.

    A fit with m centres interpolates at most m + 1 rows. Further rows on the kink are real ties,
    and so are a row's repeats beyond the usual number.
    """
    kkt, p = KKT.of(loss, sample.y, fit.t, fit.u), sample.p.copy()
    met = np.flatnonzero(kkt.is_free(fit.u))
    n_terms = sample.X.shape[1] if is_on_weights(sample.kernel, sample.X) else fit.function.n_terms
    met = met[np.argsort(np.abs(kkt.excess[met]))[: n_terms + 1]]
    tied = 1 - np.median(counts) / counts[met]
    p[met] *= np.where(tied > 1e-9, tied, 0)
    return p


def _deviation(distances: Array, p: Array, n: float) -> float:
    """That of a uniform window over 2h of the rows, with Hall and Sheather's bandwidth h."""
    edge = min(1 / len(p), 0.25)
    level = min(max(float(p @ (distances < 0) / p.sum()), edge), 1 - edge)
    z = float(ndtri(level))
    shape = 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1)
    h = (ndtri(0.975) ** 2 * shape / n) ** (1 / 3)
    low, high = quantiles(distances, p, [max(level - h, 0), min(level + h, 1)])
    return (max(high, 0) - min(low, 0)) / (2 * math.sqrt(3))


def _density(distances: Array, deviation: float) -> Array:
    z = np.minimum(np.abs(distances), 2 * _CUT_OFF * deviation) / deviation
    return (z < _CUT_OFF) * np.exp(-z * z / 2) / (deviation * math.sqrt(2 * math.pi))


def _of_weights(weights: Array) -> Curvature:
    """The curvature of these Hessian weights, without those that are lost in rounding."""
    rows = np.flatnonzero(weights > max(1e-12 * weights.max(), 1e-150))
    return Curvature(rows, 1 / weights[rows])
