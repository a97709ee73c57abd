"""A width for each column, proposed by the marginal likelihood of a Gaussian process.

Validation cannot choose ten widths from a hundred rows, but the likelihood can, and it has a
gradient. With K = 1 + Σ_parts amplitude · k(widths) + noise · diag(1 / weight), this minimises

    ½ zᵀK⁻¹z + ½ ln det K + a prior that keeps each part's log widths together,

summed over a few blocks of rows. The steps are Newton's, with the average information
½ (K̇α)ᵀK⁻¹(K̇α), α = K⁻¹z, for the Hessian: it costs little more than the gradient. So that no
response has an unbounded say, z is y winsorized at a few deviations from its own leave-one-out
prediction, as in Huber's algorithm.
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
_APART, _ASTRAY = 1.5, 2.0  # Prior deviations: of log widths from their mean; of that mean.
_USUAL_WIDTH = 2.0  # In diameters.
# Widths in diameters, and the noise over the amplitude: mostly noise, and then ever finer signals.
_STARTS = ((2.0, 3.0), (2.0, 0.05), (0.6, 0.1), (0.2, 0.1), (0.06, 0.1), (0.02, 0.1))
_REACH = 3 * 1.4826  # Three deviations, in median absolute residuals.
# Limits on logarithms, for a z of variance 1. They keep K, and the later fits, well conditioned.
_NOISE, _AMPLITUDE, _WIDTH = (-11.0, 1.0), (-8.0, 3.0), (-7.0, 5.0)
_SINGLE = 2e-4  # With this share of K's diagonal as noise, single precision gets four digits.
_SETTLED = 2e-4  # A gain per row that would change a prediction's error by about 0.02%.
_MOST_OUTPUTS = 3  # Of many classes, so many give the Hessian its shape.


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
class Component:
    """A kernel's name, its variance in the units of y, and its widths by owner."""

    name: str
    amplitude: float
    widths: Array


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process in the units of y: its parts, and the noise's variance.

    Once fitted, it has the winsorized responses `z`, their leave-one-out `residuals`, and `cost`,
    the minimised objective. Costs compare between processes that were fitted to the same z.
    """

    parts: tuple[Component, ...]
    noise: float
    z: Array
    residuals: Array
    cost: float = math.inf

    @property
    def amplitude(self) -> float:
        return sum(part.amplitude for part in self.parts)


def clipped(y: Array) -> Array:
    """A first winsorizing: no further beyond the outer deciles than they lie apart."""
    low, high = np.quantile(y, [0.1, 0.9])
    reach = max(high - low, 1.0)
    return np.clip(y, low - reach, high + reach)


def first_process(design: BlockedRows, name: str, is_robust: bool) -> Process:
    """A start for one kernel. Begun too wide, a descent would take a fine pattern for noise."""
    z = clipped(design.y) if is_robust else design.y
    block, tried = design.blocks[0], []
    centred = (z - z.mean(axis=0))[block]
    K = np.empty((len(centred),) * 2, np.float32)
    for factor, noise in _STARTS:
        fill(BY_NAME[name](factor * design.diameter), design.X[block], design.X[block], K)
        K.flat[:: len(K) + 1] += noise / design.weights[block]
        log_det = factorize(K) or 0.0
        whitened = solve_triangular(K, centred, "T", check_finite=False)
        size = max(float(np.mean(whitened**2)), 1e-12)  # The best multiple of K.
        prior = (math.log(factor / _USUAL_WIDTH) / _ASTRAY) ** 2
        tried.append((len(K) * math.log(size) + log_det + prior, factor, noise, size))
    _, factor, noise, size = min(tried)
    widths = np.full(design.owners.max() + 1, factor * design.diameter)
    return Process((Component(name, size, widths),), noise * size, z, centred)


def fit_process(
    design: BlockedRows,
    start: Process,
    is_robust: bool,
    most_steps: int,
    resources: Resources,
    deadline: float = math.inf,
) -> Process:
    """Descend from `start`. Its z stays as it is, unless `is_robust`."""
    centre, scale = start.z.mean(axis=0), math.sqrt(start.z.var(axis=0).mean()) or 1.0
    standard = replace(design, y=(design.y - centre) / scale)
    likelihood = MarginalLikelihood(standard, tuple(part.name for part in start.parts), resources)
    values = [[start.noise / scale**2]]
    values += [[part.amplitude / scale**2, *part.widths] for part in start.parts]
    n_rows, z = sum(len(design.y[block]) for block in design.blocks), (start.z - centre) / scale

    def expand(point: Array, last: Expansion | None) -> Expansion:
        found = likelihood(point, last.z if last else z, is_robust)
        return replace(found, rise=found.rise + found.value - last.value) if last else found

    first, tolerance = np.log(np.concatenate(values)), _SETTLED * n_rows
    point, here = maximise(expand, first, likelihood.bounds, tolerance, most_steps, deadline)
    rows = np.exp(point[1:]).reshape(len(start.parts), -1)
    parts = (
        Component(p.name, v[0] * scale**2, v[1:]) for p, v in zip(start.parts, rows, strict=True)
    )
    noise, z = math.exp(point[0]) * scale**2, centre + scale * here.z
    cost = n_rows * math.log(scale) - here.value
    return Process(tuple(parts), noise, z, scale * here.residuals, cost)


@dataclass(frozen=True, eq=False)
class Expansion(Quadratic):
    """The log evidence, `value`, of the responses `z`. Those passed in had `rise` more."""

    value: float
    z: Array
    residuals: Array


class MarginalLikelihood:
    """A point holds the logarithms of the noise, and then of each part's amplitude and widths."""

    def __init__(self, design: BlockedRows, names: tuple[str, ...], resources: Resources) -> None:
        self.design, self.names, self.resources = design, names, resources
        count, usual = design.membership.shape[1], math.log(_USUAL_WIDTH * design.diameter)
        limits = [_NOISE, *[_AMPLITUDE, *[np.add(usual, _WIDTH)] * count] * len(names)]
        self.bounds: Array = np.array(limits).T
        self.prior_mean = np.array([0, *[0, *[usual] * count] * len(names)])
        mean = np.full((count, count), 1 / count)
        of_widths = (np.eye(count) - mean) / _APART**2 + mean / count / _ASTRAY**2
        self.precision = block_diag(0, *[0, of_widths] * len(names))
        # Where most responses are tied, as at 0, the others are the signal and not outliers.
        tied = np.unique(design.y, return_counts=True)[1].max() / design.y.size
        self.least_kept = 1 - 0.15 * (1 - tied)

    def __call__(self, point: Array, z: Array, is_robust: bool = False) -> Expansion:
        blocks = self.design.blocks
        terms = self.resources.map(lambda rows: self._term(point, rows, z[rows], is_robust), blocks)
        pull = self.precision @ (point - self.prior_mean)
        prior, z, residuals = (
            float(pull @ (point - self.prior_mean)) / 2,
            z.copy(),
            np.zeros(z.shape),
        )
        for rows, term in zip(blocks, terms, strict=True):
            z[rows], residuals[rows] = term.z, term.residuals
        return Expansion(
            sum(term.rise for term in terms),
            sum(term.gradient for term in terms) - pull,
            sum(term.information for term in terms) + self.precision,
            sum(term.value for term in terms) - prior,
            z,
            residuals,
        )

    def _term(self, point: Array, rows: slice, z: Array, is_robust: bool) -> Expansion:
        """One block's share of the likelihood."""
        design, by_part = self.design, np.exp(point[1:]).reshape(len(self.names), -1)
        variances = math.exp(point[0]) / design.weights[rows]
        points = [design.X[rows] / values[1:][design.owners] for values in by_part]
        heights = [
            np.sum(P**2, axis=1).max() if n == "linear" else 1
            for n, P in zip(self.names, points, strict=True)
        ]
        dtype = np.float32 if variances.min() > _SINGLE * (1 + by_part[:, 0] @ heights) else float
        W, spare, *matrices = np.empty((2 + len(points), len(z), len(z)), dtype)
        W.fill(1)
        for name, P, amplitude, k in zip(self.names, points, by_part[:, 0], matrices, strict=True):
            if name == "linear":
                np.matmul(P.astype(dtype), P.T.astype(dtype), out=k)
            else:
                fill(BY_NAME[name](), P, P, k)
            W += np.multiply(k, float(amplitude), out=spare)
        W.flat[:: len(z) + 1] += variances + 1e-8 * W.diagonal()
        log_det = factorize(W)
        if log_det is None:  # Only far from any good point, so the step is taken back.
            return Expansion(0.0, 0 * point, np.eye(len(point)), -math.inf, z, z)
        invert(W, spare)
        given = np.vdot(W @ z.astype(dtype), z)
        z = self._winsorized(W, design.y[rows], z) if is_robust else z
        alpha = W @ z.astype(dtype)
        traces, moves = [[W.diagonal() @ variances]], [(variances[:, None] * alpha).T[:, :, None]]
        for name, P, amplitude, k in zip(self.names, points, by_part[:, 0], matrices, strict=True):
            traces.append([amplitude * np.vdot(W, k)])
            moves.append(amplitude * (k @ alpha).T[:, :, None])
            trace, move = _width_derivatives(name, P, k, W, alpha, spare)
            traces.append(amplitude * trace @ design.membership)
            moves.append(amplitude * (move @ design.membership))
        V = np.concatenate(moves, axis=2).astype(dtype)  # K̇α by output, row and parameter.
        gradient = np.concatenate(traces) - np.einsum("ko,okp->p", alpha, V) / len(V)
        hessian = np.mean([v.T @ (W @ v) for v in V[:_MOST_OUTPUTS]], axis=0)
        given_cost, cost = ((each / len(V) + log_det) / 2 for each in (given, np.vdot(alpha, z)))
        residuals = alpha / W.diagonal()[:, None]
        return Expansion(cost - given_cost, -gradient / 2, hessian / 2, -cost, z, residuals)

    def _winsorized(self, W: Array, y: Array, z: Array) -> Array:
        """y, brought within reach of the leave-one-out predictions from z."""
        precision = W.diagonal()[:, None]
        ranks = [y.size // 2, int(self.least_kept * (y.size - 1))]
        for share in (0.5, 0.7):  # Whole steps would let two neighbours swing.
            predicted = z - W @ z.astype(W.dtype) / precision
            errors = (y - predicted) * np.sqrt(precision)
            middle, high = np.partition(np.abs(errors).ravel(), ranks)[ranks]
            reach = max(_REACH * middle, high)
            z = z + share * (predicted + np.clip(errors, -reach, reach) / np.sqrt(precision) - z)
        return z


def _width_derivatives(
    name: str, points: Array, k: Array, W: Array, alpha: Array, spare: Array
) -> tuple[Array, Array]:
    """tr(W k̇) by column, and k̇α by output, row and column, for k̇ = dk / d(ln column's width)."""
    P = (points if name == "linear" else points - points.mean(axis=0)).astype(k.dtype)
    if name == "linear":
        return -2 * np.sum(P * (W @ P), axis=0), -2 * P * (alpha.T @ P)[:, None, :]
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
    return 2 * factor * (S.sum(axis=1) @ squares - np.sum(P * (S @ P), axis=0)), factor * np.array(
        moves
    )
