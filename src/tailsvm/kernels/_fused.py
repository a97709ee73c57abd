"""Compiled loops for the radial kernels, in the precision of the arrays that they are given.

One set of points lies across the lanes of a vector, in
panels, so a row's value never depends on which other rows are computed with it.

A squared distance is a sum of squared differences, which keeps its digits anywhere. For a centre
near the origin, ‖x‖² + ‖c‖² − 2⟨x, c⟩ is nearly as accurate and half the work.
"""

from typing import Any

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined

GAUSSIAN, MATERN12, MATERN32, MATERN52 = range(4)
_RUN = 32  # Terms summed in working precision before they are added to a double.
_NEAR = 16.0  # The largest ‖c‖²/2 for the dot product's form, which errs by that many roundings.
_FEW_FEATURES = 3  # Up to here it saves nothing.


@inlined
def _profile(half: Any, shape: int) -> Any:
    """The kernel's value at half a squared distance, which the points' scale makes up for."""
    a, limit = half, simd.exp_limit(half)
    if shape != GAUSSIAN:
        a = simd.sqrt(simd.where_above(a, 0.0, a, 0.0))
    a = simd.where_above(limit, a, a, limit)
    value = simd.exp_minus(a)
    if shape == MATERN32:
        value = value * a + value
    elif shape == MATERN52:
        value = value * ((a * (1 / 3) + 1.0) * a + 1.0)
    return value


@inlined
def _two_rows(panels: Array, start: int, centres: Array, i: int, form: Any) -> Any:
    """Centres i and i + 1 against one panel. Two at a time halve the loads.

    A panel holds the d numbers −x and then ‖x‖²/2. A centre holds c and then ‖c‖²/2, or −1 to ask
    for differences. Both end in a pair for each category: its code, and its indicator's square / 2.
    """
    (shape, d), size, width = form, centres.shape[1], simd.lanes(centres)
    one, two = i * size, (i + 1) * size
    if centres[i, d] >= 0 and centres[i + 1, d] >= 0:
        norms = simd.load(panels, start + d * width)
        first, second = norms + simd.spread(centres, one + d), norms + simd.spread(centres, two + d)
        for k in range(d):
            column = simd.load(panels, start + k * width)
            first = column * simd.spread(centres, one + k) + first
            second = column * simd.spread(centres, two + k) + second
    else:
        first = second = simd.filled(centres, 0.0)
        for k in range(d):
            column = simd.load(panels, start + k * width)
            a = column + simd.spread(centres, one + k)
            b = column + simd.spread(centres, two + k)
            first, second = a * a + first, b * b + second
        first, second = first * 0.5, second * 0.5
    for k in range(d + 1, size, 2):
        code, own = simd.load(panels, start + k * width), simd.load(panels, start + (k + 1) * width)
        a, b = own + simd.spread(centres, one + k + 1), own + simd.spread(centres, two + k + 1)
        first = first + simd.where_unequal(code, simd.spread(centres, one + k), a)
        second = second + simd.where_unequal(code, simd.spread(centres, two + k), b)
    return _profile(first, shape), _profile(second, shape)


@compiled
def _lay_out(
    X: Array, factors: Array, order: Array, d: int, limit: float, near: float, step: int, out: Array
) -> None:
    """Scale the rows of X into panels of `step` lanes, or with `step` = 1 into centres.

    `order` lists the d columns of numbers, and then those of codes.
    """
    sign, size = -1.0 if step > 1 else 1.0, 2 * len(order) - d + 1
    lane = start = 0
    for i in range(len(X)):
        norm = 0.0
        for k in range(d):
            value = min(max(X[i, order[k]] * factors[k], -limit), limit)
            out[start + k * step + lane] = sign * value
            norm += value * value / 2
        out[start + d * step + lane] = norm if norm <= near else -1.0
        for k in range(d, len(order)):
            code, at = X[i, order[k]], start + (2 * k - d + 1) * step + lane
            out[at], out[at + step] = code, min(factors[k], limit) ** 2 / 2 if code >= 0 else 0.0
        lane += 1
        if lane == step:
            lane, start = 0, start + size * step


@compiled
def _products(
    panels: Array, centres: Array, form: Any, coef: Array, out: Array, back: Any, scratch: Array
) -> None:
    """out += K coef. If `back` = (coef on the rows, out for the centres) is not empty, Kᵀ too."""
    width, stride = simd.lanes(centres), simd.lanes(centres) * centres.shape[1]
    row_coef, centre_out = back
    for run in range(0, len(centres), _RUN):
        stop = min(run + _RUN, len(centres))
        for panel in range(len(panels) // stride):
            total = simd.filled(centres, 0.0)
            for j in range(run, stop, 2):
                a, b = _two_rows(panels, panel * stride, centres, j, form)
                total = b * simd.spread(coef, j + 1) + (a * simd.spread(coef, j) + total)
                if len(row_coef):
                    at, weights = (j - run) * width, simd.load(row_coef, panel * width)
                    simd.store(scratch, at, a * weights + simd.load(scratch, at))
                    simd.store(scratch, at + width, b * weights + simd.load(scratch, at + width))
            simd.accumulate(out, panel * width, total)
        for j in range(run, stop if len(row_coef) else run):
            centre_out[j] += simd.total(simd.load(scratch, (j - run) * width))
            simd.store(scratch, (j - run) * width, simd.filled(centres, 0.0))


@compiled
def _block(panels: Array, centres: Array, form: Any, tail: Array, out: Array) -> None:
    width, (m, n) = simd.lanes(centres), out.shape
    for i in range(0, m, 2):
        for column in range(0, n, width):
            a, b = _two_rows(panels, column * centres.shape[1], centres, i, form)
            if column + width <= n and i + 1 < m:
                simd.store(out, i * n + column, a)
                simd.store(out, (i + 1) * n + column, b)
            else:
                simd.store(tail, 0, a)
                simd.store(tail, width, b)
                for row in range(min(2, m - i)):
                    for lane in range(min(width, n - column)):
                        out[i + row, column + lane] = tail[row * width + lane]


class Loops:
    """The loops for the rows X and one kernel, whose points are multiplied by `factors`."""

    def __init__(self, X: Array, shape: int, factors: Array, is_code: Array, dtype: Any) -> None:
        self._order, d = np.argsort(is_code, kind="stable"), len(is_code) - int(is_code.sum())
        self._form, self._size = (shape, d), 2 * len(is_code) - d + 1
        self._factors, self._dtype = np.sqrt(2) * factors[self._order], dtype
        self._lanes = simd.lanes_of(dtype)
        self._limit = 1e15 if dtype == np.float32 else 1e150
        # The corner of Matérn ½ at distance 0 would turn one rounding into its square root.
        self._near = _NEAR if shape != MATERN12 and d > _FEW_FEATURES else -1.0
        self._n_rows, self._panels = len(X), self._laid_out(X, np.inf, self._lanes, self._lanes)

    def _laid_out(self, X: Array, near: float, step: int, multiple: int) -> Array:
        out = simd.aligned(-(-len(X) // multiple) * multiple * self._size, self._dtype)
        points = np.ascontiguousarray(X, float)
        _lay_out(points, self._factors, self._order, self._form[1], self._limit, near, step, out)
        return out

    def _centres(self, X: Array, near: float) -> Array:
        return self._laid_out(X, near, 1, 2).reshape(-1, self._size)

    def _padded(self, coef: Array) -> Array:
        padded = np.zeros(len(coef) + simd.PADDING, self._dtype)
        padded[: len(coef)] = coef
        return padded

    def products(self, Y: Array, coef: Array, back: Array | None) -> tuple[Array, Array]:
        """K coef, and Kᵀ back if that is given, where K = k(X, Y). Both are doubles."""
        out, back_out = np.zeros(self._n_rows + simd.PADDING), np.zeros(len(Y) + 1)
        centres, coef = self._centres(Y, self._near), self._padded(coef)
        scratch = coef if back is None else simd.aligned(_RUN * self._lanes, self._dtype)
        back = coef[:0] if back is None else self._padded(back)
        panels, size = self._panels, centres.shape[1]
        rows = self._lanes * max(1, 1024 // size)  # Their panels stay in the second-level cache.
        for start in range(0, self._n_rows, rows):
            some, pair = panels[start * size : (start + rows) * size], (back[start:], back_out)
            _products(some, centres, self._form, coef, out[start:], pair, scratch)
        return out[: self._n_rows], back_out[:-1]

    def fill(self, Y: Array, out: Array) -> None:
        """Write k(Y, X) into the C-contiguous `out`. Doubles get every digit, for the factor."""
        centres = self._centres(Y, self._near if self._dtype == np.float32 else -1.0)
        _block(self._panels, centres, self._form, np.empty(2 * self._lanes, self._dtype), out)
