"""A width for each column, from the evidence of a Gaussian process (automatic relevance).

Validation cannot choose ten widths from a hundred rows, but the evidence can, and it has a
gradient. With K = 1 + amplitude · k(widths) + noise · diag(1 / weight), this maximises

    −½ zᵀK⁻¹z − ½ ln det K + a log prior that keeps the log widths together,

summed over a few blocks of rows. The average information ½ (K̇α)ᵀK⁻¹(K̇α), α = K⁻¹z, stands in for
the Hessian, as it costs little more than the gradient. To bound each response's influence, z is y
winsorized at a few deviations from its own leave-one-out prediction, as in Huber's algorithm.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from tailsvm._additive.maximiser import Quadratic, maximise
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._selection.inverse import factorize, invert
from tailsvm.kernels import Gaussian, Matern12, Matern32
from tailsvm.kernels._evaluation import fill
from tailsvm.kernels._standard import BY_NAME

# −2 dk/d(distance²) of these kernels is a multiple of another radial kernel.
_SLOPES = {
    "rbf": (Gaussian(), 2.0),
    "matern32": (Matern12(math.sqrt(1 / 3)), 3.0),
    "matern52": (Matern32(math.sqrt(3 / 5)), 5 / 3),
}
RADIAL = ("matern12", *_SLOPES)
# The prior on log widths: their mean, in diameters; its deviation; and theirs about it.
_USUAL_WIDTH, _MEAN_DEVIATION, _OWN_DEVIATION = 2.0, 2.0, 1.5
# Widths in diameters, and the noise over the amplitude: mostly noise, and then ever finer signals.
_STARTS = ((2.0, 3.0), (2.0, 0.05), (0.6, 0.1), (0.2, 0.1), (0.06, 0.1), (0.02, 0.1))
_WINSORIZED_AT = 3 * 1.4826  # Three deviations, in median absolute residuals.
# Limits on logarithms, for a z of variance 1. They keep K, and the later fits, well conditioned.
_NOISE, _AMPLITUDE, _WIDTH = (-11.0, 1.0), (-8.0, 3.0), (-7.0, 5.0)
_SINGLE = 2e-4  # With this share of K's diagonal as noise, single precision gets four digits.
_TOLERANCE = 2e-4  # A gain per row that would change a prediction's error by about 0.02%.
_MOST_STEPS = 12  # The ascent usually converges in half as many.
_MOST_OUTPUTS = 3  # Of many classes, so many give the information its shape.


@dataclass(frozen=True, eq=False)
class BlockedRows:
    """Rows in blocks. X's columns have spreads near 1, y has a column for each function, and the
    weights average 1. `owners` numbers each column's width, and `diameter` is a typical one."""

    X: Array
    y: Array
    weights: Array
    blocks: tuple[slice, ...]
    owners: Array
    diameter: float

    @cached_property
    def membership(self) -> Array:
        """1 where a column, by row, has a width, by column."""
        return np.eye(self.owners.max() + 1, dtype=np.float32)[self.owners]


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process for the responses `z`. `amplitude` and `noise` are variances.

    Once fitted, it has the share of z's variance that is `explained` for rows left out, the
    `residuals` of those, and a `log_evidence` that compares between processes on the same z.
    """

    kernel: str
    amplitude: float
    widths: Array
    noise: float
    z: Array
    residuals: Array
    explained: float = 0.0
    log_evidence: float = -math.inf


def winsorized(y: Array) -> Array:
    """y, no further beyond its outer deciles than they lie apart."""
    low, high = np.quantile(y, [0.1, 0.9])
    reach = max(high - low, 1.0)
    return np.clip(y, low - reach, high + reach)


def first_process(rows: BlockedRows, kernel: str, is_robust: bool) -> Process:
    """The best of a few starts. Begun too wide, an ascent would take a fine pattern for noise."""
    z = winsorized(rows.y) if is_robust else rows.y
    block, tried = rows.blocks[0], []
    centred = (z - z.mean(axis=0))[block]
    K = np.empty((len(centred),) * 2, np.float32)
    for factor, noise in _STARTS:
        fill(BY_NAME[kernel](factor * rows.diameter), rows.X[block], rows.X[block], K)
        K.flat[:: len(K) + 1] += noise / rows.weights[block]
        log_det = factorize(K) or 0.0
        whitened = solve_triangular(K, centred, "T", check_finite=False)
        size = max(float(np.mean(whitened**2)), 1e-12)  # The best multiple of K.
        prior = (math.log(factor / _USUAL_WIDTH) / _MEAN_DEVIATION) ** 2
        tried.append((len(K) * math.log(size) + log_det + prior, factor, noise, size))
    _, factor, noise, size = min(tried)
    widths = np.full(rows.owners.max() + 1, factor * rows.diameter)
    return Process(kernel, size, widths, noise * size, z, centred)


def fit_process(
    rows: BlockedRows, start: Process, is_robust: bool, resources: Resources, deadline: float
) -> Process:
    """Maximise the evidence from `start`. Its z stays as it is, unless `is_robust`."""
    centre, scale = start.z.mean(axis=0), math.sqrt(start.z.var(axis=0).mean()) or 1.0
    evidence = Evidence(replace(rows, y=(rows.y - centre) / scale), start.kernel, resources)
    used = np.concatenate([np.arange(len(rows.y))[block] for block in rows.blocks])

    def expand(point: Array, last: Expansion | None) -> Expansion:
        found = evidence(point, last.z if last else (start.z - centre) / scale, is_robust)
        return replace(found, rise=found.rise + found.value - last.value) if last else found

    first = np.log([start.noise / scale**2, start.amplitude / scale**2, *start.widths])
    tolerance = _TOLERANCE * len(used)
    point, here = maximise(expand, first, evidence.bounds, tolerance, _MOST_STEPS, deadline)
    (noise, amplitude), z = np.exp(point[:2]) * scale**2, centre + scale * here.z
    variance = here.z[used].var()
    explained = 1 - np.mean(here.residuals[used] ** 2) / variance if variance else 0.0
    fitted = z, scale * here.residuals, float(explained), here.value - len(used) * math.log(scale)
    return Process(start.kernel, amplitude, np.exp(point[2:]), noise, *fitted)


@dataclass(frozen=True, eq=False)
class Expansion(Quadratic):
    """The log evidence, `value`, of the responses `z`. Those passed in had `rise` more."""

    value: float
    z: Array
    residuals: Array


class Evidence:
    """A point holds the logarithms of the noise, the amplitude and the widths."""

    def __init__(self, rows: BlockedRows, kernel: str, resources: Resources) -> None:
        self.rows, self.kernel, self.resources = rows, kernel, resources
        count, usual = rows.membership.shape[1], math.log(_USUAL_WIDTH * rows.diameter)
        self.bounds: Array = np.array([_NOISE, _AMPLITUDE, *[np.add(usual, _WIDTH)] * count]).T
        self.prior_mean = np.array([0, 0, *[usual] * count])
        mean = np.full((count, count), 1 / count)
        of_widths = (np.eye(count) - mean) / _OWN_DEVIATION**2 + mean / count / _MEAN_DEVIATION**2
        self.precision = block_diag(0, 0, of_widths)
        # Where most responses are tied, as at 0, the others are the signal and not outliers.
        tied = np.unique(rows.y, return_counts=True)[1].max() / rows.y.size
        self.least_kept = 1 - 0.15 * (1 - tied)

    def __call__(self, point: Array, z: Array, is_robust: bool = False) -> Expansion:
        blocks = self.rows.blocks
        terms = self.resources.map(lambda at: self._of_block(point, at, z[at], is_robust), blocks)
        z, residuals = z.copy(), np.zeros(z.shape)
        for block, term in zip(blocks, terms, strict=True):
            z[block], residuals[block] = term.z, term.residuals
        pull = self.precision @ (point - self.prior_mean)
        return Expansion(
            sum(term.rise for term in terms),
            sum(term.gradient for term in terms) - pull,
            sum(term.information for term in terms) + self.precision,
            sum(term.value for term in terms) - float(pull @ (point - self.prior_mean)) / 2,
            z,
            residuals,
        )

    def _of_block(self, point: Array, block: slice, z: Array, is_robust: bool) -> Expansion:
        rows, (noise, amplitude) = self.rows, np.exp(point[:2]).tolist()
        variances = noise / rows.weights[block]
        points = rows.X[block] / np.exp(point[2:])[rows.owners]
        dtype = np.float32 if variances.min() > _SINGLE * (1 + amplitude) else float
        W, k, spare = np.empty((3, len(z), len(z)), dtype)
        fill(BY_NAME[self.kernel](), points, points, k)
        np.add(np.multiply(k, amplitude, out=W), 1, out=W)
        W.flat[:: len(z) + 1] += variances + 1e-8 * W.diagonal()
        log_det = factorize(W)
        if log_det is None:  # Only far from any good point, so the step is taken back.
            return Expansion(0.0, 0 * point, np.eye(len(point)), -math.inf, z, z)
        invert(W, spare)  # W is now K⁻¹.
        given = np.vdot(W @ z.astype(dtype), z)
        z = self._winsorized(W, rows.y[block], z) if is_robust else z
        alpha = W @ z.astype(dtype)
        trace, move = _width_derivatives(self.kernel, points, k, W, alpha, spare)
        traces = [W.diagonal() @ variances, amplitude * np.vdot(W, k)]
        traces.extend(amplitude * trace @ rows.membership)
        moves = (variances[:, None] * alpha).T, amplitude * (k @ alpha).T
        # K̇α by output, row and parameter.
        V = np.dstack([*moves, amplitude * move @ rows.membership]).astype(dtype)
        gradient = (np.einsum("ko,okp->p", alpha, V) / len(V) - np.array(traces, float)) / 2
        information = np.mean([v.T @ (W @ v) for v in V[:_MOST_OUTPUTS]], axis=0) / 2
        before, value = (-(each / len(V) + log_det) / 2 for each in (given, np.vdot(alpha, z)))
        residuals = alpha / W.diagonal()[:, None]
        return Expansion(before - value, gradient, information, value, z, residuals)

    def _winsorized(self, W: Array, y: Array, z: Array) -> Array:
        """y, brought within reach of the leave-one-out predictions from z."""
        precision = W.diagonal()[:, None]
        ranks = [y.size // 2, int(self.least_kept * (y.size - 1))]
        for share in (0.5, 0.7):  # Whole steps would let two neighbours swing.
            predicted = z - W @ z.astype(W.dtype) / precision
            errors = (y - predicted) * np.sqrt(precision)
            middle, high = np.partition(np.abs(errors).ravel(), ranks)[ranks]
            reach = max(_WINSORIZED_AT * middle, high)
            z = z + share * (predicted + np.clip(errors, -reach, reach) / np.sqrt(precision) - z)
        return z


def _width_derivatives(
    name: str, points: Array, k: Array, W: Array, alpha: Array, spare: Array
) -> tuple[Array, Array]:
    """tr(W k̇) by column, and k̇α by output, row and column, for k̇ = dk / d(ln column's width)."""
    P = (points - points.mean(axis=0)).astype(k.dtype)
    if name == "matern12":  # k / distance, with no slope at the corner.
        np.log(np.clip(k, 1e-30, 1, out=spare), out=spare)
        spare[spare > -1e-3] = -np.inf
        S, factor = np.divide(k, spare, out=spare), -1.0
    else:
        S, (kernel, factor) = spare, _SLOPES[name]
        fill(kernel, points, points, S)
    S.flat[:: len(S) + 1] = 0
    squares = P * P  # k̇ is S ∘ (x − x′)², and the square is expanded.
    moves = [
        squares * (S @ a) - 2 * P * (S @ (P * a)) + S @ (squares * a) for a in alpha.T[:, :, None]
    ]
    S *= W
    trace = 2 * (S.sum(axis=1) @ squares - np.sum(P * (S @ P), axis=0))
    return factor * trace, factor * np.array(moves)
