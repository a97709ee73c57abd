"""Second-order pair steps on a stored block of the kernel matrix.

Each step raises the α with the steepest dual slope and lowers the α that then gains most, so Σα
stays fixed. Without an intercept, a spare variable with no kernel and no limits is the partner of
any α that should move alone.
"""

import math

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm._solvers.terms import Terms

# Rows of the vectorised state. UP and DOWN turn the residual into the slopes of `terms.DualSlopes`.
_RESIDUAL, _UP, _DOWN, _DIAGONAL, _NUMBER = range(5)
_SHUT = math.inf


def padded_size(n_rows: int) -> int:
    """The side of the matrix that a block needs: whole vectors, with room for the spare."""
    return (n_rows // simd.PADDING + 1) * simd.PADDING


@inlined
def _open(state: Array, i: int, alpha: float, lower: float, upper: float, epsilon: float) -> None:
    state[_UP, i] = (-epsilon if alpha >= 0 else epsilon) if alpha < upper else -_SHUT
    state[_DOWN, i] = (-epsilon if alpha > 0 else epsilon) if alpha > lower else _SHUT


@inlined
def _steepest(K: Array, state: Array, i: int, j: int, move: float) -> tuple[int, float]:
    """Apply the last move to the residuals; return the row with the steepest slope up, and that."""
    m, width = len(K), simd.lanes(K)
    top, where = simd.filled(K, -_SHUT), simd.filled(K, 0.0)
    for k in range(0, m, width):
        r = simd.load(state, k) - (simd.load(K, i * m + k) - simd.load(K, j * m + k)) * move
        simd.store(state, k, r)
        up = r + simd.load(state, _UP * m + k)
        where = simd.where_above(up, top, simd.load(state, _NUMBER * m + k), where)
        top = simd.where_above(up, top, up, top)
    steepest = simd.largest(top)
    return int(simd.largest(simd.where_above(simd.filled(K, steepest), top, 0.0, where))), steepest


@inlined
def _partner(K: Array, state: Array, i: int, steepest: float, flat: float) -> tuple[int, float]:
    """The row whose fall gains most with row i's rise, and about twice that gain."""
    m, width = len(K), simd.lanes(K)
    top = where = simd.filled(K, 0.0)
    level, own = simd.filled(K, steepest), simd.filled(K, state[_DIAGONAL, i])
    for k in range(0, m, width):
        slope = level - simd.load(state, k) - simd.load(state, _DOWN * m + k)
        slope = simd.where_above(slope, 0.0, slope, 0.0)
        curvature = simd.load(K, i * m + k) * -2.0 + simd.load(state, _DIAGONAL * m + k) + own
        gain = simd.rough_quotient(
            slope * slope, simd.where_above(curvature, flat, curvature, flat)
        )
        where = simd.where_above(gain, top, simd.load(state, _NUMBER * m + k), where)
        top = simd.where_above(gain, top, gain, top)
    best = simd.largest(top)
    return int(simd.largest(simd.where_above(simd.filled(K, best), top, 0.0, where))), best


@inlined
def _violation(state: Array, steepest: float) -> float:
    """The slope of the steepest pair."""
    m, widest = state.shape[1], simd.filled(state, 0.0)
    for k in range(0, m, simd.lanes(state)):
        slope = simd.filled(state, steepest) - simd.load(state, k) - simd.load(state, _DOWN * m + k)
        widest = simd.where_above(slope, widest, slope, widest)
    return simd.largest(widest)


@compiled
def _steps(
    K: Array,
    state: Array,
    rows: Array,
    epsilon: float,
    tolerance: float,
    flat: float,
    relaxation: float,
    most: int,
) -> tuple[int, float, float]:
    """`rows` stacks α, its limits and the ridge δ / cost.

    Returns the steps taken, the violation that is left and the dual's gain.
    """
    i = j = 0
    move = total = 0.0
    for step in range(most + 1):
        i, steepest = _steepest(K, state, i, j, move)
        j, gain = _partner(K, state, i, steepest, flat)
        slope, is_last = steepest - state[_RESIDUAL, j] - state[_DOWN, j], step == most
        if slope <= tolerance or is_last or not gain > 0:
            violation = _violation(state, steepest)
            if violation <= tolerance or is_last or not gain > 0:
                return step, violation, total

        a, b = rows[0, i], rows[0, j]
        a_limit = 0.0 if a < 0 and epsilon > 0 else rows[2, i]
        b_limit = 0.0 if b > 0 and epsilon > 0 else rows[1, j]
        curvature = max(state[_DIAGONAL, i] + state[_DIAGONAL, j] - 2.0 * K[i, j], flat)
        move = min(relaxation * slope / curvature, min(a_limit - a, b - b_limit))
        total += move * (slope - curvature * move / 2)
        rows[0, i] = a_limit if move == a_limit - a else a + move
        rows[0, j] = b_limit if move == b - b_limit else b - move
        state[_RESIDUAL, i] -= rows[3, i] * move
        state[_RESIDUAL, j] += rows[3, j] * move
        _open(state, i, rows[0, i], rows[1, i], rows[2, i], epsilon)
        _open(state, j, rows[0, j], rows[1, j], rows[2, j], epsilon)
    return most, math.inf, total


class PairSteps:
    """A block's subproblem. The last row and column of K, the spare's, must be 0.

    `gain` is the dual's so far.
    """

    def __init__(self, K: Array, terms: Terms, t: Array, u: Array, has_intercept: bool) -> None:
        self._K, self._terms, self._start, n = K, terms, u, len(u)
        model = terms.quadratic(t, u)
        self.gain = 0.0
        self._epsilon = epsilon = model.epsilon
        self._rows = np.zeros((4, len(K)))
        self._rows[0, :n] = terms.cost * u
        self._rows[1:3, :n] = terms.cost * terms.rows[2:4]
        self._rows[3, :n] = model.delta / terms.cost
        state = self._state = simd.aligned(5 * len(K), K.dtype).reshape(5, -1)
        largest = float(np.finfo(K.dtype).max) ** 0.4  # A gain squares a slope.
        state[_RESIDUAL, :n] = np.clip(model.slope, -largest, largest)
        state[_UP], state[_DOWN] = -_SHUT, _SHUT
        np.copysign(epsilon, -u - 1e-300, out=state[_UP, :n], where=u < terms.upper)
        np.copysign(epsilon, 1e-300 - u, out=state[_DOWN, :n], where=u > terms.lower)
        state[_DIAGONAL] = K.diagonal() + np.minimum(self._rows[3], largest)
        state[_NUMBER] = np.arange(len(K))
        if not has_intercept:
            # It starts so far above 0 that it never meets the tube, whose ε its residual cancels.
            self._rows[:3, -1] = 1e100, -math.inf, math.inf
            state[:3, -1] = epsilon, -epsilon, -epsilon
        self._flat = 8 * float(np.finfo(K.dtype).eps) * max(float(K.diagonal().mean()), 1e-20)

    def run(self, tolerance: float, most: int, relaxation: float = 1.0) -> tuple[int, float]:
        """Take up to `most` steps; return how many, and the violation that is left.

        Each goes `relaxation` times as far as is best for its pair. Below 2, that still gains.
        """
        settings = self._epsilon, tolerance, self._flat, relaxation, most
        taken, violation, gain = _steps(self._K, self._state, self._rows, *settings)
        self.gain += gain
        return taken, violation

    def raise_values(self, change: Array) -> None:
        """Add to the fitted values, as a change of the offsets would."""
        self._state[_RESIDUAL] -= change

    @property
    def t(self) -> Array:
        """A box loss's fitted values, in the steps' own precision."""
        ridge = self._rows[3] * self._rows[0]
        return self._terms.y - (self._state[_RESIDUAL] + ridge)[: len(self._start)]

    @property
    def alpha(self) -> Array:
        """The coefficients, padded like K."""
        return self._rows[0]

    @property
    def u(self) -> Array:
        """The multipliers: exactly at their limits where α is, and as given where α stayed."""
        terms, (alpha, lower, upper, _) = self._terms, self._rows[:, : len(self._start)]
        u = np.where(alpha == terms.cost * self._start, self._start, alpha / terms.cost)
        return np.where(alpha <= lower, terms.lower, np.where(alpha >= upper, terms.upper, u))
