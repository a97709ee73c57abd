"""The influence of all training rows at once, at the price of one solve a functional.

A functional is a weighted sum of the fit's values, such as its value at one point. The Hessian is
symmetric, so if g is the change under the functional's own score, row i's influence on it is

    IF_i = (u_i g(x_i) − Σ_j p_j u_j g(x_j)) / 2λ.
"""

import numpy as np

from tailsvm._robustness.derivative import Linearised
from tailsvm._robustness.hessian import Blocks, OnFactor
from tailsvm._runtime.arrays import Array, slices
from tailsvm.kernels import Kernel
from tailsvm.kernels._matrix import block

_EXACT_ROWS = 2000  # Up to here every row is a functional; the cost is cubic.
_PROBES = 64  # The root of a sum of so many squares is good to 9%.
_REFINED = 32  # Leading rows: more than a plot or a table shows.


def column_groups(linearised: Linearised, count: int) -> list[slice]:
    """Slices of the functionals, so small that a dozen arrays of one fit in memory."""
    cells = min(linearised.sample.resources.memory / 200, 2**22)
    return slices(count, min(cells // len(linearised.sample.y), 256))


def _influences(linearised: Linearised, g: Array) -> Array:
    g *= linearised.fit.u[:, None] / (2 * linearised.sample.objective.lam)
    g -= linearised.sample.p @ g
    return g


def _at_points(linearised: Linearised, kernel: Kernel, X: Array) -> Blocks:
    """For groups of the points, g at the training rows."""
    sample = linearised.sample
    for some in column_groups(linearised, len(X)):
        scores = np.ascontiguousarray(block(kernel, X[some], sample.X, sample.resources).T)
        yield some, linearised.hessian.change_at_rows(scores, np.ones(scores.shape[1]))


def _row_scores(linearised: Linearised, hessian: OnFactor) -> Blocks:
    """On a factor IF_i(x) = z(x)ᵀ H⁻¹ score_i, with score_i = (u_i z_i − Σ p u z) / 2λ."""
    sample = linearised.sample
    u = linearised.fit.u / (2 * sample.objective.lam)
    mean = np.append(hessian.factor.pull(sample.X, sample.p * u, sample.resources), 0)
    for rows, Z in hessian.blocks(sample.X):
        Z *= u[rows, None]
        Z -= mean
        yield rows, Z


def _quadratic(hessian: OnFactor, gram: Array, blocks: Blocks) -> Array:
    """zᵀ H⁻¹ gram H⁻¹ z for each z of the blocks."""
    middle = hessian.system.solve(hessian.system.solve(gram).T)
    return np.concatenate([np.einsum("ij,ij->i", Z @ middle, Z) for _, Z in blocks]).clip(0)


def variances(linearised: Linearised, kernel: Kernel, X: Array, weights: Array) -> Array:
    """Σ_i weights_i IF_i(x)² for each point x. `kernel` pairs such points with training rows."""
    hessian, out = linearised.regular_hessian(), np.empty(len(X))
    if isinstance(hessian, OnFactor):
        gram = hessian.gram(_row_scores(linearised, hessian), weights)
        return _quadratic(hessian, gram, hessian.blocks(X, kernel))
    for some, g in _at_points(linearised, kernel, X):
        out[some] = weights @ np.square(_influences(linearised, g), out=g)
    return out


def squares_at(linearised: Linearised, kernel: Kernel, X: Array, weights: Array) -> Array:
    """Σ_x weights_x IF_i(x)² for each row i."""
    hessian, out = linearised.regular_hessian(), np.zeros(len(linearised.sample.y))
    if isinstance(hessian, OnFactor):
        gram = hessian.gram(hessian.blocks(X, kernel), weights)
        return _quadratic(hessian, gram, _row_scores(linearised, hessian))
    for some, g in _at_points(linearised, kernel, X):
        out += np.square(_influences(linearised, g), out=g) @ weights[some]
    return out


def squares_overall(linearised: Linearised, weights: Array) -> tuple[Array, Array]:
    """`squares_at` the training rows themselves, and which of the results are estimates."""
    sample = linearised.sample
    if isinstance(linearised.regular_hessian(), OnFactor) or len(weights) <= _EXACT_ROWS:
        return squares_at(linearised, sample.kernel, sample.X, weights), np.zeros(
            len(weights), bool
        )
    return _by_probes(linearised, weights)


def _by_probes(linearised: Linearised, weights: Array) -> tuple[Array, Array]:
    """Estimate each sum by Hutchinson's random signs, which is unbiased.

    The leading rows are then worked out exactly, where solves are cheap.
    """
    sample, hessian, rng = linearised.sample, linearised.hessian, np.random.default_rng(0)
    X, u, n = sample.X, linearised.fit.u, len(weights)
    squares = np.zeros(n)
    for some in column_groups(linearised, _PROBES):
        signs = rng.choice([-1.0, 1.0], (some.stop - some.start, n)).T
        functionals = np.ascontiguousarray(signs * np.sqrt(weights / _PROBES)[:, None])
        scores = sample.products(X, X, functionals, hessian.precision)
        g = _influences(linearised, hessian.change_at_rows(scores, functionals.sum(axis=0)))
        squares += np.einsum("ij,ij->i", g, g)
    is_estimate = np.ones(n, bool)
    if hessian.is_approximate:
        return squares, is_estimate
    leading = np.argsort(-squares * sample.p**2)[:_REFINED]
    without_intercept = linearised.fit.t - linearised.fit.function.intercept
    mean = hessian.change_at_rows(without_intercept[:, None], np.zeros(1))
    for some, g in _at_points(linearised, sample.kernel, X[leading]):
        g *= u[leading[some]] / (2 * sample.objective.lam)
        squares[leading[some]] = weights @ (g - mean) ** 2
    is_estimate[leading] = False
    return squares, is_estimate


def single_points(linearised: Linearised, X: Array, u: Array) -> tuple[Array, Array]:
    """For each point with its multiplier: the norm of its IF, and its IF at its own x."""
    sample, hessian = linearised.sample, linearised.regular_hessian()
    kernel, resources = sample.kernel, sample.resources
    sites, site = np.unique(X, axis=0, return_inverse=True)
    # The IF is a·g + base, where g is the change under the score k(x, ·), and base that under −f.
    base = linearised.change(*linearised.score(sample, np.zeros(len(sample.y)))).merged()
    base_at_sites = sample.values(base, sites)
    base_at_centres = sample.values(base, hessian.centres) - base.intercept
    own, square, inner = np.empty((3, len(sites)))
    for some in column_groups(linearised, len(sites)):
        scores = block(kernel, hessian.X, sites[some], resources)
        coef, intercept = hessian.solve(scores, np.ones(scores.shape[1]))
        cross = np.sum(coef * block(kernel, hessian.centres, sites[some], resources), axis=0)
        added = np.sum(coef * hessian.added(hessian.centres, coef, np.zeros(1)), axis=0)
        diagonal = kernel.diagonal(sites[some])
        own[some], square[some] = diagonal + cross + intercept, diagonal + 2 * cross + added
        inner[some] = base_at_sites[some] - base.intercept + base_at_centres @ coef
    a = u / (2 * sample.objective.lam)
    scale = np.maximum(np.abs(a), 1)  # Keeps the square of a far outlier's score finite.
    squares = (a / scale) ** 2 * square[site] + 2 * (a / scale) * inner[site] / scale
    squares += (sample.norm(base) / scale) ** 2
    return scale * np.sqrt(np.maximum(squares, 0)), a * own[site] + base_at_sites[site]
