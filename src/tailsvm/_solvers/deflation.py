"""Pair steps on a block whose largest eigenvalues are deflated by a proximal term.

Pair steps are slow at a large C because a few large eigenvalues of K swamp the rest. Adding
‖f(A) − a‖² / 2σ to the primal, for some anchor rows A, gives the same dual with the matrix

    K − YᵀY,    Y = L⁻¹ K_A·,    LLᵀ = K_AA + σI,

which is a Gaussian process's covariance after noisy observations at A, and lacks those eigenvalues.
The centre a follows f(A) as the steps go on, so the term vanishes at the solution. For a change d
of α, and μ = L⁻¹a, the fitted values move by (K − YᵀY) d + Yᵀμ, and μ by σ L⁻¹L⁻ᵀ (Y d − μ).

With an intercept, K is first centred at the anchors' mean, which Σd = 0 does not notice. Otherwise
a nearly constant function would be deflated too, and its share of μ would hardly move.
"""

import numpy as np
from scipy.linalg import lapack

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.cholesky import Cholesky
from tailsvm._solvers.pair_steps import PairSteps
from tailsvm._solvers.terms import BoxTerms

# The deflated eigenvalues, as a multiple of the variance that the anchors leave in a row. With
# less, the centre overshoots.
_LEVEL = 3.0
_LEAST_NOISE = {4: 1e-4, 8: 1e-5}  # σ ÷ k(x, x), by the bytes of an entry: far above its rounding.
_STEPS_AN_ANCHOR = 3  # Between moves of the centre.
_EXTREME = 1e10  # Of k(x, x) and of residuals: squares and quotients stay within single precision.
_STRIP = 192  # Rows of K that are deflated at once, within the processor's cache.


class DeflatedSteps(PairSteps):
    """With `rank` anchors, and a deflated matrix in single precision.

    Raises `LinAlgError` if the anchors' matrix has no factor, or the numbers are too extreme.
    """

    def __init__(
        self,
        K: Array,
        terms: BoxTerms,
        t: Array,
        u: Array,
        has_intercept: bool,
        rank: int,
        resources: Resources,
    ) -> None:
        anchors = np.arange(rank) * len(u) // rank
        sizes = K.diagonal().max(), np.median(K[anchors, anchors]), np.abs(terms.y - t).max()
        if not all(1 / _EXTREME < size < _EXTREME for size in sizes):
            raise np.linalg.LinAlgError
        rows = K[anchors]
        least = _LEAST_NOISE[K.itemsize] * float(sizes[1])
        means = rows.mean(axis=0) * has_intercept
        means -= means[anchors].mean() / 2
        rows -= means
        rows -= means[anchors, None]
        inner = rows[:, anchors].astype(float)
        # The last pivots are the variances that the other anchors leave in typical rows.
        left = float(np.median(_factor(inner, least).diagonal()[-rank // 4 :])) ** 2 - least
        left = max(left, 0) + terms.delta / float(np.median(terms.cost))  # The loss's own ridge.
        self._noise = least + _LEVEL * left * rank / len(u)
        self._inverse = lapack.dtrtri(_factor(inner, self._noise), lower=True)[0].astype(K.dtype)
        self._Y = np.empty((len(K), rank), K.dtype)  # Transposed, so that a row's part is together.
        self._centre, self._has_intercept = np.zeros(rank), has_intercept
        deflated = simd.aligned(K.size, np.float32, np.empty).reshape(K.shape)

        def whiten(some: slice) -> None:
            np.matmul(rows[:, some].T, self._inverse.T, out=self._Y[some])

        def deflate(some: slice) -> None:
            square = self._Y[some] @ self._Y[some.start :].T
            square += means[some.start :]
            square += means[some, None]
            strip = np.subtract(K[some, some.start :], square, out=deflated[some, some.start :])
            deflated[some.stop :, some] = strip[:, len(strip) :].T

        for work in (whiten, deflate):
            resources.map(work, slices(len(K), _STRIP))
        super().__init__(deflated, terms, t, u, has_intercept)
        self._first = self.alpha.copy()
        self._single = self._Y.astype(np.float32, copy=False)

    def run(self, tolerance: float, most: int, relaxation: float = 1.0) -> tuple[int, float]:
        total, lag = 0, self._lag()
        while True:
            before = self.alpha.copy()
            count = min(_STEPS_AN_ANCHOR * len(self._centre), most - total)
            taken, violation = super().run(tolerance, count, relaxation)
            lag += (self.alpha - before).astype(np.float32) @ self._single
            move = self._noise * (self._inverse @ (lag.astype(self._Y.dtype) @ self._inverse))
            self._centre, lag = self._centre + move, lag - move
            self.raise_values(self._single @ move.astype(np.float32))
            total += taken
            if taken == 0 or total >= most:
                return total, violation

    def _lag(self) -> Array:
        """Y d − μ."""
        return (self.alpha - self._first).astype(self._Y.dtype) @ self._Y - self._centre

    def settled(self) -> Array:
        """The multipliers, with the least change of the free ones that makes Y d = μ.

        The steps hardly notice that difference, but K itself magnifies it.
        """
        terms, u = self._terms, self.u
        room = np.minimum(np.minimum(u - terms.lower, terms.upper - u), np.abs(u).max())
        room = terms.cost * (np.minimum(room, np.abs(u)) if self._epsilon else room)
        free = np.flatnonzero(room > 0)
        if len(free) < 2:
            return u
        weights = np.minimum(room[free] / np.median(room[free]), 1) ** 2
        Z = self._Y[free].astype(float, copy=False)
        Z -= self._has_intercept * (weights @ Z) / weights.sum()
        Z *= np.sqrt(weights)[:, None]
        gram = Z.T @ Z + self._noise * np.eye(Z.shape[1])
        change = -np.sqrt(weights) * (Z @ Cholesky(gram).solve(self._lag()))
        u[free] += change / terms.cost[free] / max(1.01 * np.max(np.abs(change) / room[free]), 1)
        return u


def _factor(matrix: Array, ridge: float) -> Array:
    factor, status = lapack.dpotrf(matrix + ridge * np.eye(len(matrix)), lower=True)
    if status:
        raise np.linalg.LinAlgError
    return factor
