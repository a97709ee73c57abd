"""Rows in a canonical order, with repeats merged into weights.

So a fit cannot depend on the order of the rows, or on whether a repeat is a row or a weight.
The order is lexicographic, which a change of units leaves as it is.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tailsvm._preparation.copies import n_observations
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.sparse import Flat, SparseRows, flat, is_wide
from tailsvm._runtime.threads import Resources
from tailsvm.kernels._codes import expand

DISTRIBUTED = "distributed"  # The fingerprint of rows on a cluster, which have no common order.
_OF_VALUES = "values:"  # Begins a fingerprint of format 2.
_OF_ROWS = "rows:"  # Begins that of a wide table of numbers, whose rows are first condensed.
_CELLS = 2**16  # Hashed at once.
_COPIED_CELLS = 2**21  # That are worth a thread.


@dataclass(frozen=True, eq=False)
class Rows:
    """Distinct rows with positive weights.

    `origin` gives each of the caller's rows its place here, or −1 if its weight was 0.
    """

    X: Array
    response: Response
    origin: Array

    @property
    def y(self) -> Array:
        return self.response.y

    @property
    def weights(self) -> Array:
        return self.response.weights

    @property
    def total(self) -> float:
        """Σw."""
        return self.response.total

    @property
    def n_observations(self) -> float:
        """Σw without the copies, which stands for the number of rows in every default."""
        return n_observations(self.X, self.y, self.weights)

    @property
    def p(self) -> Array:
        return self.response.p

    def fingerprint(self, encoder: Encoder) -> str:
        """A hash of the caller's values, and of the labels that the codes stand for."""
        if is_wide(self.X) and not any(encoder.levels):
            checksums = np.empty(len(self.X), np.uint64)
            rows = flat(self.X)
            _checksums(rows._replace(data=rows.data.view(np.uint64)), checksums)
            return _OF_ROWS + self._digest([checksums.tobytes()])
        return self._of_values(encoder)

    def has_fingerprint(self, fingerprint: str, encoder: Encoder) -> bool:
        """Format 1 hashed an indicator for each category."""
        if fingerprint.startswith(_OF_ROWS):
            return fingerprint == self.fingerprint(encoder)
        if fingerprint.startswith(_OF_VALUES):
            return fingerprint == self._of_values(encoder)
        return fingerprint == self._digest(self._cells(encoder.levels))

    def _of_values(self, encoder: Encoder) -> str:
        labels = json.dumps([column.categories for column in encoder.columns]).encode()
        return _OF_VALUES + self._digest(chain([labels], self._cells(())))

    def _cells(self, levels: Sequence[int]) -> Iterable[bytes]:
        for rows in slices(len(self.X), _CELLS / (self.X.shape[1] + sum(levels))):
            yield _canonical(expand(self.X[rows], levels) if any(levels) else self.X[rows])

    def _digest(self, parts: Iterable[bytes]) -> str:
        digest, columns = hashlib.sha256(), (*self.response.keys, self.weights.astype(np.float32))
        for part in chain(parts, map(_canonical, columns)):
            digest.update(part)
        return digest.hexdigest()


@compiled
def _checksums(bits: Flat, out: Array) -> None:
    """Each row's sum of its nonzero entries' bits, mixed with their columns as in SplitMix64."""
    one, shift, infinity = np.uint64(1), np.uint64(32), np.uint64(0x7FF << 53)
    golden, factor = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
    for i in range(len(out)):
        entries = slice(bits.starts[i], bits.starts[i + 1])
        row, columns, total = bits.data[entries], bits.columns[entries], np.uint64(0)
        for k in range(len(row)):
            size, column = row[k] << one, np.uint64(k) if bits.is_dense else np.uint64(columns[k])
            mixed = (infinity if size > infinity else row[k]) + column * golden  # All NaN agree.
            mixed = (mixed ^ (mixed >> shift)) * factor
            total += (mixed ^ (mixed >> shift)) if size else np.uint64(0)
        out[i] = total


def _canonical(values: Array) -> bytes:
    """One pattern of bits for both zeros, and one for every NaN."""
    return np.fmin(values + 0.0, np.inf).tobytes()


def sort_keys(X: Array, levels: Sequence[int] = ()) -> Iterable[Array]:
    """Columns by which the rows sort and tie. Codes sort downward, as their indicators would."""
    if isinstance(X, SparseRows):
        return [X.ranks().astype(float)]
    return (-x if levels and levels[at] else x for at, x in enumerate(X.T))


def merge(
    X: Array, response: Response, levels: Sequence[int] = (), resources: Resources | None = None
) -> Rows:
    """Columns that have `levels` are codes."""
    merged, first, origin = response.grouped(sort_keys(X, levels))
    if isinstance(X, SparseRows):
        return Rows(X[first], merged, origin)
    is_by_rows = X.flags.c_contiguous
    taken = np.empty((len(first), X.shape[1]), X.dtype, "C" if is_by_rows else "F")

    def copy(some: slice) -> None:  # "clip" spares `take` a buffer.
        if is_by_rows:
            X.take(first[some], axis=0, out=taken[some], mode="clip")
        else:
            for x, out in zip(X.T[some], taken.T[some], strict=True):
                x.take(first, out=out, mode="clip")

    count, length = taken.shape if is_by_rows else taken.T.shape
    (resources or Resources(1)).map(copy, slices(count, _COPIED_CELLS / max(length, 1)))
    return Rows(taken, merged, origin)
