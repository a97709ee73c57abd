"""The influence of all training rows at once, at the price of one solve a reading.

A reading is a weighted sum of the fit's values, such as its value at one point. The Hessian is
symmetric, so if g is the answer to a push by the reading itself, row i's influence on it is

    IF_i = (u_i g(x_i) − Σ_j p_j u_j g(x_j)) / 2λ.
"""

from collections.abc import Iterator

import numpy as np

from tailsvm._robustness.derivative import Linearised, no_row_holds_the_intercept
from tailsvm._robustness.hessian import ROUGH, OnFactor
from tailsvm._runtime.arrays import Array, slices
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import apply, block

_EXACT_ROWS = 2000  # Up to here every row is a reading; the cost is cubic.
_PROBES, _REFINED = 64, 32


def column_groups(state: Linearised, count: int) -> list[slice]:
    """Readings that are worked together; a dozen arrays of their size must fit in memory."""
    cells = min(state.sample.resources.memory / 200, 2**22)
    return slices(count, min(cells // len(state.sample.y), 256))


def answers(state: Linearised, pushes: Array, mass: Array) -> Array:
    """g at the training rows, in place of the pushes' values there."""
    if state.is_loose:
        raise no_row_holds_the_intercept()
    hessian = state.hessian
    pushes += hessian.added(state.sample.X, *hessian.solve(pushes[hessian.rows], mass, ROUGH))
    return pushes


def _influences(state: Linearised, g: Array) -> Array:
    g *= state.fit.u[:, None] / (2 * state.sample.objective.lam)
    g -= state.sample.p @ g
    return g


def _at_points(state: Linearised, kernel: Kernel, X: Array) -> Iterator[tuple[slice, Array]]:
    sample = state.sample
    for some in column_groups(state, len(X)):
        pushes = np.ascontiguousarray(block(kernel, X[some], sample.X, sample.resources).T)
        yield some, answers(state, pushes, np.ones(pushes.shape[1]))


def variances(state: Linearised, kernel: Kernel, X: Array, weights: Array) -> Array:
    """Σ_i weights_i IF_i(x)² for each point x. `kernel` pairs such points with training rows."""
    out = np.empty(len(X))
    for some, g in _at_points(state, kernel, X):
        out[some] = weights @ np.square(_influences(state, g), out=g)
    return out


def squares_at(state: Linearised, kernel: Kernel, X: Array, weights: Array) -> Array:
    """Σ_x weights_x IF_i(x)² for each row i."""
    out = np.zeros(len(state.sample.y))
    for some, g in _at_points(state, kernel, X):
        out += np.square(_influences(state, g), out=g) @ weights[some]
    return out


def squares_overall(state: Linearised, weights: Array) -> tuple[Array, Array]:
    """`squares_at` the training rows themselves, and which of the results are estimates."""
    sample, hessian = state.sample, state.hessian
    if isinstance(hessian, OnFactor):
        squares = _on_factor(state, hessian, weights)
    elif len(sample.y) <= _EXACT_ROWS:
        squares = squares_at(state, sample.kernel, sample.X, weights)
    else:
        return _by_probes(state, weights)
    return squares, np.zeros(len(squares), bool)


def _on_factor(state: Linearised, hessian: OnFactor, weights: Array) -> Array:
    """With IF_i = zᵀ H⁻¹ (u_i z_i − E u z) / 2λ, the sum of squares is a quadratic form."""
    sample, u = state.sample, state.fit.u
    values, vectors = np.linalg.eigh(hessian.gram(sample.X, weights))
    readings = hessian.system.solve(vectors * np.sqrt(np.maximum(values, 0)))
    pull = hessian.factor.pull(sample.X, sample.p * u, sample.resources)
    mean, out = pull @ readings[:-1], np.empty(len(u))
    for rows, Z in hessian.Z(sample.X):
        g = Z @ readings
        g *= u[rows, None]
        g -= mean
        out[rows] = np.einsum("ij,ij->i", g, g)
    return out / (2 * sample.objective.lam) ** 2


def _by_probes(state: Linearised, weights: Array) -> tuple[Array, Array]:
    """Readings with random signs estimate each sum without bias. The leading rows are redone."""
    sample, rng = state.sample, np.random.default_rng(0)
    X, u, n = sample.X, state.fit.u, len(weights)
    squares = np.zeros(n)
    for some in column_groups(state, _PROBES):
        signs = rng.choice([-1.0, 1.0], (some.stop - some.start, n)).T
        readings = np.ascontiguousarray(signs * np.sqrt(weights / _PROBES)[:, None])
        pushes = apply(sample.kernel, X, X, readings, sample.resources)
        g = _influences(state, answers(state, pushes, readings.sum(axis=0)))
        squares += np.einsum("ij,ij->i", g, g)
    leading = np.argsort(-squares * sample.p**2)[:_REFINED]
    unpushed = state.fit.t - state.fit.function.intercept
    mean = answers(state, unpushed[:, None], np.zeros(1))
    for some, g in _at_points(state, sample.kernel, X[leading]):
        g *= u[leading[some]] / (2 * sample.objective.lam)
        squares[leading[some]] = weights @ (g - mean) ** 2
    is_estimate = np.ones(n, bool)
    is_estimate[leading] = False
    return squares, is_estimate


def single_points(state: Linearised, X: Array, u: Array) -> tuple[Array, Array]:
    """For each point with its multiplier: the norm of its IF, and its IF at its own x."""
    if state.is_loose:
        raise no_row_holds_the_intercept()
    sample, hessian = state.sample, state.hessian
    kernel, resources = sample.kernel, sample.resources
    sites, site = np.unique(X, axis=0, return_inverse=True)
    # The IF is a·g + base, where g answers a unit push at x and base answers −f.
    base = state.answer(*state.push(sample, np.zeros(len(sample.y)))).merged()
    base_at_sites = sample.values(base, sites)
    base_at_centres = sample.values(base, hessian.centres) - base.intercept
    own, square, inner = np.empty((3, len(sites)))
    for some in column_groups(state, len(sites)):
        pushes = block(kernel, hessian.X, sites[some], resources)
        coef, intercept = hessian.solve(pushes, np.ones(pushes.shape[1]))
        cross = np.sum(coef * block(kernel, hessian.centres, sites[some], resources), axis=0)
        added = np.sum(coef * hessian.added(hessian.centres, coef, np.zeros(1)), axis=0)
        diagonal = kernel.diagonal(sites[some])
        own[some], square[some] = diagonal + cross + intercept, diagonal + 2 * cross + added
        inner[some] = base_at_sites[some] - base.intercept + base_at_centres @ coef
    a, site = u / (2 * sample.objective.lam), site.ravel()
    scale = np.maximum(np.abs(a), 1)  # Keeps the square of a far outlier's pull finite.
    squares = (a / scale) ** 2 * square[site] + 2 * (a / scale) * inner[site] / scale
    squares += (sample.norm(base) / scale) ** 2
    return scale * np.sqrt(np.maximum(squares, 0)), a * own[site] + base_at_sites[site]
