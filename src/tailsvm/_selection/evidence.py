"""A width for each column, proposed by the marginal likelihood of a Gaussian process.

Validation cannot choose ten widths from a hundred rows, but the likelihood can, and it has a
gradient. With K = 1 + Σ_parts amplitude · k(widths) + noise · diag(1 / weight), this minimises

    ½ zᵀK⁻¹z + ½ ln det K + a prior that keeps each part's log widths together,

summed over a few blocks of rows. So that no response has an unbounded say, z is y drawn in to a
few deviations of its own leave-one-out prediction, as in Huber's algorithm.
"""

import math
import time
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tailsvm._runtime.arrays import Array
from tailsvm._selection.inverse import invert
from tailsvm.kernels import Gaussian, Matern12, Matern32
from tailsvm.kernels._evaluation import fill
from tailsvm.kernels._standard import BY_NAME

_SLOPES = {
    "rbf": (Gaussian(), 2.0),
    "matern32": (Matern12(math.sqrt(1 / 3)), 3.0),
    "matern52": (Matern32(math.sqrt(3 / 5)), 5 / 3),
}
RADIAL = ("matern12", *_SLOPES)
_APART, _ASTRAY = 1.5, 2.0  # Prior deviations: of log widths from their mean; of that mean.
_ROUNDS, _EVALUATIONS = 3, 12  # z is drawn in afresh for each round of L-BFGS.
_START_NOISE, _START_AMPLITUDES, _START_WIDTHS = 0.1, (1.0, 0.1), (2.0, 0.7)  # In diameters.
_START_FACTORS = (1.0, 0.3, 0.1, 0.03, 0.01)
_REACH = 3 * 1.4826  # Three deviations, in median absolute residuals.
# Limits on logarithms, for a z of variance 1. They keep K, and the later fits, well conditioned.
_NOISE, _AMPLITUDE, _WIDTH = (-11.0, 1.0), (-8.0, 3.0), (-7.0, 5.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in blocks. X's columns have spreads near 1, y has a column for each function, and the
    weights average 1. `owners` numbers each column's width, and `diameter` is a typical one."""

    X: Array
    y: Array
    weights: Array
    blocks: tuple[slice, ...]
    owners: Array
    diameter: float


@dataclass(frozen=True, eq=False)
class Part:
    """A kernel's name, its variance in the units of y, and its widths by owner."""

    name: str
    amplitude: float
    widths: Array


@dataclass(frozen=True, eq=False)
class Guess:
    """The parts, the noise's variance, and each row's leave-one-out residual, drawn in."""

    parts: tuple[Part, ...]
    noise: float
    residuals: Array

    @property
    def amplitude(self) -> float:
        return sum(part.amplitude for part in self.parts)


def guess(sample: Sample, names: tuple[str, ...], is_robust: bool, deadline: float) -> Guess:
    """Fit a sum of the named kernels. The first starts broad and large, a second fine and small."""
    low, high = np.quantile(sample.y, [0.1, 0.9])
    reach = max(high - low, 1.0) if is_robust else math.inf
    near = np.clip(sample.y, low - reach, high + reach)
    centre, scale = near.mean(axis=0), math.sqrt(near.var(axis=0).mean()) or 1.0
    y, z = (sample.y - centre) / scale, (near - centre) / scale

    starts = np.log(sample.diameter * np.array(_START_WIDTHS[: len(names)]))
    likelihood = Likelihood(sample, names, starts)
    # Begun too wide, the descent would take a fine pattern for noise, and stay there.
    best = min(map(likelihood.start, _START_FACTORS), key=lambda point: likelihood.rough(point, z))
    bounds, options = likelihood.bounds, {"maxfun": _EVALUATIONS, "ftol": 1e-4}
    for _ in range(_ROUNDS):
        if time.time() >= deadline:
            break
        if is_robust:
            z = likelihood.drawn_in(best, y, z)[0]
        best = minimize(likelihood, best, z, "L-BFGS-B", True, bounds=bounds, options=options).x
    values = np.exp(best[1:]).reshape(len(names), -1)
    parts = (Part(n, v[0] * scale**2, v[1:]) for n, v in zip(names, values, strict=True))
    residuals = likelihood.drawn_in(best, y, z)[1] * scale
    return Guess(tuple(parts), math.exp(best[0]) * scale**2, residuals)


def _fill_slope(name: str, points: Array, k: Array, out: Array) -> float:
    """−2 dk/d(distance²) is `out` times the number returned: mostly another radial kernel."""
    if name == "matern12":
        np.log(np.clip(k, 1e-100, 1, out=out), out=out)
        out[out > -1e-5] = -np.inf  # The corner has no slope.
        np.divide(k, out, out=out)
        return -1.0
    kernel, factor = _SLOPES[name]
    fill(kernel, points, points, out)
    return factor


class Likelihood:
    """A point holds the logarithms of the noise, and then of each part's amplitude and widths."""

    def __init__(self, sample: Sample, names: tuple[str, ...], starts: Array) -> None:
        self.sample, self.names, self.starts = sample, names, starts
        self._count = int(sample.owners.max()) + 1
        largest = max(len(sample.y[block]) for block in sample.blocks)
        self._storage = np.empty((2 + len(names), largest**2))

    def start(self, factor: float) -> Array:
        """A starting point, with the radial parts' widths so many times their usual start."""
        point = [math.log(_START_NOISE)]
        for name, amplitude, width in zip(self.names, _START_AMPLITUDES, self.starts, strict=False):
            shift = math.log(factor) if name in RADIAL else 0.0
            point += [math.log(amplitude), *[width + shift] * self._count]
        return np.array(point)

    @property
    def bounds(self) -> list[tuple[float, float]]:
        limits = [_NOISE]
        for width in self.starts:
            limits += [_AMPLITUDE, *[(width + _WIDTH[0], width + _WIDTH[1])] * self._count]
        return limits

    def rough(self, point: Array, z: Array) -> float:
        """The objective on the first block alone, with K multiplied by whatever suits it best."""
        block = self.sample.blocks[0]
        W, log_det, _ = self._inverse(point, block)
        misfit = max(np.vdot(W @ z[block], z[block]), 1e-300)
        return (len(W) * math.log(misfit) + log_det) / 2 + self._prior(point)[0]

    def _matrices(self, size: int) -> Array:
        """Room for K, a spare, and each part's matrix. Fresh memory costs more than its use."""
        return self._storage[:, : size * size].reshape(-1, size, size)

    def _inverse(self, point: Array, block: slice) -> tuple[Array, float, list[tuple]]:
        """K⁻¹ and ln det K on a block, and each part's amplitude, scaled points and matrix."""
        X, parts = self.sample.X[block], []
        K, spare, *matrices = self._matrices(len(X))
        K.fill(1)
        for name, values, k in zip(self.names, np.exp(self._by_part(point)), matrices, strict=True):
            points = X / values[1:][self.sample.owners]
            if name == "linear":
                np.matmul(points, points.T, out=k)
            else:
                fill(BY_NAME[name](), points, points, k)
            parts.append((values[0], points, k))
            K += np.multiply(k, values[0], out=spare)
        K.flat[:: len(K) + 1] += math.exp(point[0]) / self.sample.weights[block]
        K.flat[:: len(K) + 1] *= 1 + 1e-8
        log_det = invert(K, spare)
        if log_det is None:  # Only far from any good point; the line search turns back.
            return np.eye(len(K)), 1e3 * len(K), parts
        return K, log_det, parts

    def _by_part(self, point: Array) -> Array:
        return point[1:].reshape(len(self.names), -1)

    def __call__(self, point: Array, z: Array) -> tuple[float, Array]:
        """The objective and its gradient, over √rows, which suits L-BFGS's first step."""
        value, gradient = self._prior(point)
        for block in self.sample.blocks:
            W, log_det, parts = self._inverse(point, block)
            alpha = W @ z[block]
            value += (np.vdot(alpha, z[block]) / z.shape[1] + log_det) / 2
            spare = self._matrices(len(W))[1]
            W -= np.dot(alpha, alpha.T / z.shape[1], out=spare)  # The derivative in K is W / 2.
            variances = math.exp(point[0]) / self.sample.weights[block]
            gradient[0] += W.diagonal() @ variances / 2
            rows = self._by_part(gradient)
            for name, row, (amplitude, points, k) in zip(self.names, rows, parts, strict=True):
                if name == "linear":
                    by_column = -np.sum(points * (W @ points), axis=0)
                else:
                    factor = _fill_slope(name, points, k, spare)
                    spare *= W
                    by_column = spare.sum(axis=1) @ points**2
                    by_column = factor * (by_column - np.sum(points * (spare @ points), axis=0))
                row[0] += amplitude * np.vdot(W, k) / 2
                row[1:] += amplitude * np.bincount(self.sample.owners, by_column)
        return value / math.sqrt(len(z)), gradient / math.sqrt(len(z))

    def _prior(self, point: Array) -> tuple[float, Array]:
        logs, gradient = self._by_part(point)[:, 1:], np.zeros(len(point))
        means = logs.mean(axis=1, keepdims=True)
        apart, astray = (logs - means) / _APART, (means - self.starts[:, None]) / _ASTRAY
        self._by_part(gradient)[:, 1:] = apart / _APART + astray / _ASTRAY / logs.shape[1]
        return float(np.sum(apart**2) + np.sum(astray**2)) / 2, gradient

    def drawn_in(self, point: Array, y: Array, z: Array) -> tuple[Array, Array]:
        """New pseudo-responses z, and their leave-one-out residuals."""
        z, residuals = z.copy(), np.empty_like(z)
        # Where most responses are tied, as at 0, the others are the signal and not outliers.
        levels = [0.5, 1 - 0.15 * (1 - np.unique(y, return_counts=True)[1].max() / y.size)]
        for block in self.sample.blocks:
            W = self._inverse(point, block)[0]
            precision = W.diagonal()[:, None]
            for share in (0.5, 0.5, 1.0):  # Whole steps would let two neighbours swing.
                predicted = z[block] - W @ z[block] / precision
                errors = (y[block] - predicted) * np.sqrt(precision)
                middle, high = np.quantile(np.abs(errors), levels, method="lower")
                reach = max(_REACH * middle, high)
                residuals[block] = np.clip(errors, -reach, reach) / np.sqrt(precision)
                z[block] += share * (predicted + residuals[block] - z[block])
        return z, residuals
