"""Compiled loops for the radial kernels, in the precision of the arrays that they are given.

One set of points lies in panels, across the lanes of a vector, so a row's value never depends on
which other rows are computed with it. The other set, the centres, lies in groups of six.

A squared distance is a sum of squared differences, which keeps its digits anywhere. For a centre
near the origin, ‖x‖² + ‖c‖² − 2⟨x, c⟩ is nearly as accurate and half the work.

A panel holds the d numbers −x and then ‖x‖²/2. A group holds c and then ‖c‖²/2, the first of which
is −1 to ask for differences. Both end in a pair for each category: its code, and its indicator's
square / 2. Points are scaled so that the kernel needs a power of 2, and not of e.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined
from tailsvm.kernels._standard import Gaussian, Matern12, Matern32, Matern52

GAUSSIAN, MATERN12, MATERN32, MATERN52 = range(4)
SHAPES: dict[type, int] = {
    Gaussian: GAUSSIAN,
    Matern12: MATERN12,
    Matern32: MATERN32,
    Matern52: MATERN52,
}
_LN2 = math.log(2)
# On each kernel's points, so that ‖x − c‖²/2 (Gaussian) or its root is the exponent of ½.
_SCALES = (math.sqrt(2 / _LN2), *(math.sqrt(2 * twice_nu) / _LN2 for twice_nu in (1, 3, 5)))
_GROUP = 6  # With half a vector each, their sums fill three quarters of the registers.
_RUN = 6 * _GROUP  # Terms summed in working precision before they are added to a double.
_NEAR = (
    16 / _LN2
)  # The largest ‖c‖²/2 for the dot product's form, which errs by 16 roundings there.
_FEW_FEATURES = 3  # Up to here it saves nothing.
_CACHED_VECTORS = 1024  # Of panels that meet all centres in turn, from the second-level cache.


class Form(NamedTuple):
    """A kernel on one kind of table. `order` lists the d columns of numbers, then those of codes.

    A point is multiplied by `factors`, held within ±`limit`, and takes `size` elements.
    """

    shape: int
    d: int
    size: int
    order: Array
    factors: Array
    limit: float
    near: float

    @classmethod
    def of(cls, shape: int, widths: Array, is_code: Array, dtype: Any) -> "Form":
        order, d = np.argsort(is_code, kind="stable"), len(is_code) - int(is_code.sum())
        limit = 1e15 if dtype == np.float32 else 1e150  # Sums of squares stay finite.
        # The corner of Matérn ½ at distance 0 would turn one rounding into its square root.
        near = _NEAR if shape != MATERN12 and d > _FEW_FEATURES else -1.0
        size = 2 * len(order) - d + 1
        return cls(shape, d, size, order, _SCALES[shape] / widths[order], limit, near)


@compiled
def _lay_out(X: Array, form: Form, sign: float, near: float, step: int, out: Array) -> None:
    """Scale the rows of X into panels or groups of `step` points."""
    d, order, factors, limit = form.d, form.order, form.factors, form.limit
    lane = start = 0
    for i in range(len(X)):
        norm, first = 0.0, i * X.shape[1]
        for k in range(d):
            value = simd.item(X, first + simd.item(order, k)) * simd.item(factors, k)
            value = value if abs(value) <= limit else math.copysign(limit, value)
            out[np.uint64(start + k * step + lane)] = sign * value
            norm += value * value
        norm /= 2
        if norm <= near:
            out[start + d * step + lane] = norm
        else:
            out[start + d * step] = -1.0
        for k in range(d, len(order)):
            code, at = X[i, order[k]], start + (2 * k - d + 1) * step + lane
            out[at], out[at + step] = code, min(factors[k], limit) ** 2 / 2 if code >= 0 else 0.0
        lane += 1
        if lane == step:
            lane, start = 0, start + form.size * step


@inlined
def _six(centres: Array, at: int) -> Any:
    a, b, c = simd.item(centres, at), simd.item(centres, at + 1), simd.item(centres, at + 2)
    d, e, f = simd.item(centres, at + 3), simd.item(centres, at + 4), simd.item(centres, at + 5)
    return a, b, c, d, e, f


@inlined
def _half_tile(panels: Array, start: int, centres: Array, group: int, d: int) -> Any:
    """‖x − c‖²/2 between half a panel and each centre of a group, in their numbers."""
    width = simd.lanes(panels)
    x, c = simd.load_half(panels, start + d * width), _six(centres, group + d * _GROUP)
    if c[0] >= 0:
        p, q, r, s, t, u = x + c[0], x + c[1], x + c[2], x + c[3], x + c[4], x + c[5]
        for k in range(d):
            x, c = simd.load_half(panels, start + k * width), _six(centres, group + k * _GROUP)
            p, q, r = x * c[0] + p, x * c[1] + q, x * c[2] + r
            s, t, u = x * c[3] + s, x * c[4] + t, x * c[5] + u
        return p, q, r, s, t, u
    p = q = r = s = t = u = x * 0.0
    for k in range(d):
        x, c = simd.load_half(panels, start + k * width), _six(centres, group + k * _GROUP)
        p, q, r = _add_square(p, x + c[0]), _add_square(q, x + c[1]), _add_square(r, x + c[2])
        s, t, u = _add_square(s, x + c[3]), _add_square(t, x + c[4]), _add_square(u, x + c[5])
    return p * 0.5, q * 0.5, r * 0.5, s * 0.5, t * 0.5, u * 0.5


@inlined
def _add_square(total: Any, value: Any) -> Any:
    return value * value + total


@inlined
def _distances(
    panels: Array, start: int, centres: Array, first: int, count: int, form: Form, tile: Array
) -> None:
    """Write ‖x − c‖²/2 between a panel and `count` centres into `tile`, a vector for each."""
    width = simd.lanes(panels)
    for j in range(0, count, _GROUP):
        group = (first + j) * form.size
        for half in range(0, width, width // 2):
            sums = _half_tile(panels, start + half, centres, group, form.d)
            for i in range(_GROUP):
                simd.store(tile, (j + i) * width + half, sums[i])
        for k in range(form.d + 1, form.size, 2):
            at = start + k * width
            code, own = simd.load(panels, at), simd.load(panels, at + width)
            for i in range(_GROUP):
                at, to = group + k * _GROUP + i, (j + i) * width
                both = own + simd.item(centres, at + _GROUP)
                added = simd.where_unequal(code, simd.item(centres, at), both)
                simd.store(tile, to, simd.load(tile, to) + added)


@inlined
def radial_profile(half: Any, shape: int) -> Any:
    """The kernel's value at half a squared distance."""
    a, limit = half, simd.most_halvings(half)
    if shape != GAUSSIAN:
        a = simd.sqrt(simd.where_above(a, 0.0, a, 0.0))
    a = simd.where_above(limit, a, a, limit)
    value = simd.half_to_the(a)
    if shape == MATERN32:
        value = value * (a * _LN2 + 1.0)
    elif shape == MATERN52:
        value = value * ((a * (_LN2**2 / 3) + _LN2) * a + 1.0)
    return value


@inlined
def _weighted_sum(tile: Array, count: int, shape: int, coef: Array, first: int) -> Any:
    """Turn the tile's distances into kernel values, and add them up with their coefficients."""
    width, total = simd.lanes(tile), simd.filled(tile, 0.0)
    for j in range(count):
        value = radial_profile(simd.load(tile, j * width), shape)
        simd.store(tile, j * width, value)
        total = value * simd.item(coef, first + j) + total
    return total


@compiled
def _products(
    panels: Array, centres: Array, form: Form, coef: Array, out: Array, back: Any, tile: Array
) -> None:
    """out += K coef. If `back` = (coef on the rows, out for the centres) is not empty, Kᵀ too.

    `tile` has a vector for each centre of a run, and as many again, all 0, for the sums of Kᵀ.
    """
    width, (row_coef, centre_out) = simd.lanes(panels), back
    n_rows, chunk = len(panels) // form.size, width * max(1, _CACHED_VECTORS // form.size)
    for top in range(0, n_rows, chunk):
        for first in range(0, len(coef), _RUN):
            count = min(_RUN, len(coef) - first)
            n_back = count if len(row_coef) else 0
            for row in range(top, min(top + chunk, n_rows), width):
                _distances(panels, row * form.size, centres, first, count, form, tile)
                if form.shape == GAUSSIAN:  # A constant gives this loop its own, shorter code.
                    simd.accumulate(out, row, _weighted_sum(tile, count, GAUSSIAN, coef, first))
                else:
                    simd.accumulate(out, row, _weighted_sum(tile, count, form.shape, coef, first))
                for j in range(n_back):
                    value, at = simd.load(tile, j * width), (_RUN + j) * width
                    simd.store(tile, at, value * simd.load(row_coef, row) + simd.load(tile, at))
            for j in range(n_back):
                centre_out[first + j] += simd.total(simd.load(tile, (_RUN + j) * width))
                simd.store(tile, (_RUN + j) * width, simd.filled(tile, 0.0))


@compiled
def _block(panels: Array, centres: Array, form: Form, tile: Array, out: Array) -> None:
    width, (m, n) = simd.lanes(panels), out.shape
    for first in range(0, m, _GROUP):
        count = min(_GROUP, m - first)
        for column in range(0, n, width):
            _distances(panels, column * form.size, centres, first, count, form, tile)
            for j in range(count):
                value = radial_profile(simd.load(tile, j * width), form.shape)
                if column + width <= n:
                    simd.store(out, (first + j) * n + column, value)
                else:
                    simd.store(tile, j * width, value)
                    for lane in range(n - column):
                        out[first + j, column + lane] = tile[j * width + lane]


def distance_factor(shape: int, width: float) -> float:
    """What turns a squared distance into the argument of `radial_profile`."""
    return min(_SCALES[shape] / width, 1e150) ** 2 / 2


class Loops:
    """The loops for one kernel and the rows X, which are laid out once."""

    def __init__(self, X: Array, form: Form, dtype: Any) -> None:
        self._form, self._dtype, self._lanes = form, dtype, simd.lanes_of(dtype)
        self._n_rows = len(X)
        self._panels = simd.aligned(self._room(X, self._lanes), dtype)
        _lay_out(np.ascontiguousarray(X, float), form, -1.0, math.inf, self._lanes, self._panels)

    def _room(self, X: Array, step: int) -> int:
        return -(-len(X) // step) * step * self._form.size

    def _centres_and_tile(self, Y: Array, near: float) -> tuple[Array, Array]:
        size = 2 * _RUN * self._lanes
        both = simd.aligned(size + self._room(Y, _GROUP), self._dtype)
        _lay_out(np.ascontiguousarray(Y, float), self._form, 1.0, near, _GROUP, both[size:])
        return both[size:], both

    def products(self, Y: Array, coef: Array, back: Array | None) -> tuple[Array, Array]:
        """K coef, and Kᵀ back if that is given, where K = k(X, Y). Both are doubles."""
        out, back_out = np.zeros(self._n_rows + simd.PADDING), np.zeros(len(Y))
        centres, tile = self._centres_and_tile(Y, self._form.near)
        row_coef = np.zeros(0 if back is None else len(out), self._dtype)
        if back is not None:
            row_coef[: len(back)] = back
        coef = np.ascontiguousarray(coef, self._dtype)
        _products(self._panels, centres, self._form, coef, out, (row_coef, back_out), tile)
        return out[: self._n_rows], back_out

    def adder(self, Y: Array, coef: Array, out: Array) -> Callable[[slice], None]:
        """A function that adds k(X[rows], Y) @ coef to `out[rows]`, on any thread.

        The rows must start at a multiple of `simd.PADDING`, and `out` be that much longer than X.
        """
        centres, form = self._centres_and_tile(Y, self._form.near)[0], self._form
        coef, no_back = np.ascontiguousarray(coef, self._dtype), (centres[:0], out[:0])

        def add(rows: slice) -> None:
            stop = -(-rows.stop // self._lanes) * self._lanes
            panels = self._panels[rows.start * form.size : stop * form.size]
            tile = simd.aligned(2 * _RUN * self._lanes, self._dtype)
            _products(panels, centres, form, coef, out[rows.start :], no_back, tile)

        return add

    def fill(self, Y: Array, out: Array) -> None:
        """Write k(Y, X) into the C-contiguous `out`. Doubles get every digit, for the factor."""
        near = self._form.near if self._dtype == np.float32 else -1.0
        centres, tile = self._centres_and_tile(Y, near)
        _block(self._panels, centres, self._form, tile, out)
