"""Products with chosen rows of a stored matrix, without copying those rows out first."""

from functools import partial

import numpy as np

from tailsvm._runtime import simd
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.threads import Resources
from tailsvm.kernels._matrix import Deferred

_RUN = 48  # Rows of a Gram matrix's update that are in the cache together.
_PIECE = 2**19  # Entries that are worth a thread.


@compiled
def _dots(Z: Array, rows: Array, v: Array, out: Array) -> None:
    width, size = simd.lanes(Z), Z.shape[1]
    whole = size - size % width
    for i in range(len(rows)):
        total, start = simd.filled(Z, 0.0), rows[i] * size
        for k in range(0, whole, width):
            total = simd.load(Z, start + k) * simd.load(v, k) + total
        out[i] = simd.total(total)
        for k in range(whole, size):
            out[i] += Z[rows[i], k] * v[k]


@compiled
def _combine(Z: Array, rows: Array, coef: Array, out: Array) -> None:
    """Four rows at a time, so that `out` is read and written less."""
    whole = len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b, c, d = Z[rows[i]], Z[rows[i + 1]], Z[rows[i + 2]], Z[rows[i + 3]]
        p, q, r, s = coef[i], coef[i + 1], coef[i + 2], coef[i + 3]
        for k in range(len(out)):
            out[k] += (p * a[k] + q * b[k]) + (r * c[k] + s * d[k])
    for i in range(whole, len(rows)):
        row, weight = Z[rows[i]], coef[i]
        for k in range(len(out)):
            out[k] += weight * row[k]


@compiled
def _gram(Z: Array, rows: Array, weights: Array, run: Array, out: Array) -> None:
    """Add to the upper triangle of `out`, a few of its rows and a vector of columns at a time.

    `run` has room for some rows of Z, and below them for the same rows weighted.
    """
    width, side, below = simd.lanes(Z), len(out), _RUN * run.shape[1]
    for first in range(0, len(rows), _RUN):
        count = min(_RUN, len(rows) - first)
        for i in range(count):
            row, weight = Z[rows[first + i]], weights[first + i]
            plain, weighted = run[i], run[_RUN + i]
            for k in range(len(row)):
                plain[k], weighted[k] = row[k], weight * row[k]
        for j in range(0, side, width):
            for k in range(0, min(j + width, Z.shape[1]), 4 if simd.IS_WIDE else 2):
                c = a = simd.load(out, k * side + j)
                d = b = simd.load(out, (k + 1) * side + j)
                if simd.IS_WIDE:
                    c, d = simd.load(out, (k + 2) * side + j), simd.load(out, (k + 3) * side + j)
                for at in range(0, count * run.shape[1], run.shape[1]):
                    z = simd.load(run, below + at + j)
                    a, b = z * simd.spread(run, at + k) + a, z * simd.spread(run, at + k + 1) + b
                    if simd.IS_WIDE:
                        c = z * simd.spread(run, at + k + 2) + c
                        d = z * simd.spread(run, at + k + 3) + d
                simd.store(out, k * side + j, a)
                simd.store(out, (k + 1) * side + j, b)
                if simd.IS_WIDE:
                    simd.store(out, (k + 2) * side + j, c)
                    simd.store(out, (k + 3) * side + j, d)


@compiled
def _square(K: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = K[rows[i]]
        for j in range(i, len(rows)):
            out[i, j] = row[rows[j]]


def _pieces(n_rows: int, entries_each: float, most: int) -> list[slice]:
    count = min(max(int(n_rows * entries_each / _PIECE) // 2 * 2, 1), most)
    return slices(n_rows, -(-n_rows // count))


def dots(Z: Array, rows: Array, v: Array, resources: Resources) -> Array:
    """Z[rows] @ v."""
    out = np.empty(len(rows))
    resources.map(lambda some: _dots(Z, rows[some], v, out[some]), _pieces(len(rows), len(v), 16))
    return out


def deferred_combination(Z: Array, rows: Array, coef: Array) -> Deferred:
    """coef @ Z[rows], summed in double precision."""
    pieces = _pieces(len(rows), Z.shape[1], 16)
    sums = np.zeros((len(pieces), Z.shape[1]))
    jobs = [partial(_combine, Z, rows[each], coef[each], sums[i]) for i, each in enumerate(pieces)]
    return Deferred(jobs, partial(sums.sum, axis=0))


def combination(Z: Array, rows: Array, coef: Array, resources: Resources) -> Array:
    """coef @ Z[rows], summed in double precision."""
    return deferred_combination(Z, rows, coef).run(resources)


class Gram:
    """A running sum of Z[rows]ᵀ diag(weights) Z[rows]. Only `upper`'s upper triangle is kept."""

    def __init__(self, rank: int) -> None:
        side = -(-rank // simd.lanes_of(float)) * simd.lanes_of(float)
        self.padded = simd.aligned(side * side, float).reshape(side, side)
        # The 8 spreads a column over the cache's sets.
        self.run = simd.aligned(2 * _RUN * (side + 8), float).reshape(2 * _RUN, -1)
        self.upper = self.padded[:rank, :rank]

    def add(self, Z: Array, rows: Array, weights: Array, resources: Resources) -> None:
        Z, rank = np.require(Z, float, "C"), len(self.upper)
        pieces = _pieces(len(rows), rank * rank / 24, 2 if len(rows) < 100 * rank else 8)

        def part(some: slice) -> "Gram":
            total = self if some.start == 0 else Gram(rank)
            _gram(Z, rows[some], weights[some], total.run, total.padded)
            return total

        for other in resources.map(part, pieces)[1:]:
            self.padded += other.padded


def gram(Z: Array, rows: Array, weights: Array, resources: Resources) -> Array:
    """Z[rows]ᵀ diag(weights) Z[rows]."""
    total = Gram(Z.shape[1])
    total.add(Z, rows, weights, resources)
    return np.triu(total.upper) + np.triu(total.upper, 1).T


def upper_square(K: Array, rows: Array) -> Array:
    """The upper triangle of K[rows, rows], in doubles; the rest is 0."""
    out = np.zeros((len(rows), len(rows)))
    _square(K, rows, out)
    return out
