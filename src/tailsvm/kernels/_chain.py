"""Matérn kernels on one feature, where products and solves take linear time.

At a scaled distance d ≥ 0 such a kernel is hᵀ A(d) g, with h = (1, 0, 0) and

    A(d) = exp(−d) · [[1, d, d²/2], [0, 1, d], [0, 0, 1]],    A(d) A(d′) = A(d + d′).

So three numbers, carried along the sorted points, sum up everything to one side.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm.kernels._standard import Matern12, Matern32, Matern52

_FAR = 300.0  # A distance at which the kernel is 0 for all purposes, short of underflow.
# Each kernel's factor on distances, and its g.
_FORMS: dict[type, tuple[float, tuple[float, float, float]]] = {
    Matern12: (1.0, (1.0, 0.0, 0.0)),
    Matern32: (3**0.5, (1.0, 1.0, 0.0)),
    Matern52: (5**0.5, (1.0, 1.0, 2 / 3)),
}


@inlined
def _carry(d: float, decay: float, a: float, b: float, c: float) -> tuple[float, float, float]:
    """A(d) (a, b, c)."""
    return decay * (a + d * (b + d / 2 * c)), decay * (b + d * c), decay * c


@compiled
def _states(gaps: Array, decays: Array, g: Any, coef: Array, out: Array) -> None:
    """out[0, :, i + 1] sums the points up to i, and out[1, :, i] those from i on, as seen at i."""
    n = len(coef)
    a = b = c = p = q = r = 0.0
    for i in range(n):
        j = n - 1 - i
        a, b, c = _carry(gaps[i], decays[i], a, b, c)
        p, q, r = _carry(gaps[j + 1], decays[j + 1], p, q, r)
        a, b, c = a + g[0] * coef[i], b + g[1] * coef[i], c + g[2] * coef[i]
        p, q, r = p + g[0] * coef[j], q + g[1] * coef[j], r + g[2] * coef[j]
        out[0, 0, i + 1], out[0, 1, i + 1], out[0, 2, i + 1] = a, b, c
        out[1, 0, j], out[1, 1, j], out[1, 2, j] = p, q, r


@compiled
def _factorise(gaps: Array, decays: Array, g: Any, ridge: Array, out: Array) -> None:
    """K + diag(ridge) = L D Lᵀ, with L_ij = hᵀ A w_j. Row i of `out` is w_i, and then 1 / D_i."""
    aa = ab = ac = bb = bc = cc = 0.0  # S = Σ_j D_j (A w_j)(A w_j)ᵀ
    for i in range(len(ridge)):
        d, decay = gaps[i], decays[i]
        one, two = _carry(d, decay, aa, ab, ac), _carry(d, decay, ab, bb, bc)
        three = _carry(d, decay, ac, bc, cc)
        aa, ab, ac = _carry(d, decay, one[0], two[0], three[0])
        _, bb, bc = _carry(d, decay, one[1], two[1], three[1])
        cc = decay * three[2]
        inverse = 1 / (max(1 - aa, 0.0) + max(ridge[i], 1e-14))
        a, b, c = g[0] - aa, g[1] - ab, g[2] - ac
        x, y, z = a * inverse, b * inverse, c * inverse
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = x, y, z, inverse
        aa, ab, ac, bb, bc, cc = (
            aa + a * x,
            ab + a * y,
            ac + a * z,
            bb + b * y,
            bc + b * z,
            cc + c * z,
        )


@compiled
def _substitute(gaps: Array, decays: Array, w: Array, s: Array) -> None:
    a = b = c = 0.0
    for i in range(len(s)):
        a, b, c = _carry(gaps[i], decays[i], a, b, c)
        s[i] -= a
        a, b, c = a + w[i, 0] * s[i], b + w[i, 1] * s[i], c + w[i, 2] * s[i]
    a = b = c = 0.0
    for i in range(len(s) - 1, -1, -1):
        c, b, a = _carry(gaps[i + 1], decays[i + 1], c, b, a)  # The transpose of A.
        s[i] = s[i] * w[i, 3] - (w[i, 0] * a + w[i, 1] * b + w[i, 2] * c)
        a += s[i]


class Chain:
    """A Matérn kernel on increasing points x, whose distances are multiplied by `rate`."""

    def __init__(self, x: Array, rate: float, g: tuple[float, float, float]) -> None:
        self._x, self._rate, self._g = x, rate, g
        self._gaps, self._decays = self._links(x)

    @classmethod
    def of(cls, kernel: Any, X: Array) -> "Chain | None":
        """None unless the kernel is a Matérn one, and X a single sorted column."""
        is_column = isinstance(X, np.ndarray) and X.shape[1] == 1
        if type(kernel) not in _FORMS or not is_column or np.any(X[1:] < X[:-1]):
            return None
        factor, g = _FORMS[type(kernel)]
        return cls(X[:, 0], factor / float(np.ravel(kernel.width)[0]), g)

    def _distances(self, differences: Array) -> Array:
        return np.minimum(differences, _FAR / self._rate) * self._rate

    def _links(self, x: Array) -> tuple[Array, Array]:
        """The distance d before each point and after the last, and exp(−d)."""
        gaps = self._distances(np.diff(x, prepend=-np.inf, append=np.inf))
        return gaps, np.exp(-gaps)

    def _states(self, coef: Array) -> Array:
        out = np.zeros((2, 3, len(coef) + 1))
        _states(self._gaps, self._decays, self._g, np.ascontiguousarray(coef, float), out)
        return out

    def product(self, coef: Array) -> Array:
        """K @ coef."""
        states = self._states(coef)
        return states[0, 0, 1:] + states[1, 0, :-1] - coef

    def values(self, x: Array, coef: Array) -> Array:
        """Σ_j coef_j k(x, x_j) at any points x."""
        after, out = np.searchsorted(self._x, x), np.zeros(len(x))
        ends = np.concatenate([[-np.inf], self._x, [np.inf]])
        for (a, b, c), d in zip(
            self._states(coef), (x - ends[after], ends[after + 1] - x), strict=True
        ):
            d = self._distances(d)
            out += np.exp(-d) * (a[after] + d * (b[after] + d / 2 * c[after]))
        return out

    def solver(self, rows: Array, ridge: Array) -> Callable[[Array], Array]:
        """The function that solves with K[rows, rows] + diag(ridge), for increasing rows."""
        (gaps, decays), w = self._links(self._x[rows]), np.empty((len(rows), 4))
        _factorise(gaps, decays, self._g, ridge, w)

        def solve(rhs: Array) -> Array:
            s = np.array(rhs, float)
            _substitute(gaps, decays, w, s)
            return s

        return solve
