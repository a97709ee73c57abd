"""Rows in a canonical order, with repeats merged into weights.

So a fit cannot depend on the order of the rows, or on whether a repeat is a row or a weight.
The order is lexicographic, which a change of units leaves as it is.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array, slices
from tailsvm.kernels._codes import expand

DISTRIBUTED = "distributed"  # The fingerprint of rows on a cluster, which have no common order.
_OF_VALUES = "values:"  # Begins a fingerprint of format 2.
_CELLS = 2**16  # Hashed at once.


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
        """Σw, which stands for the number of rows in every default."""
        return self.response.total

    @property
    def p(self) -> Array:
        return self.response.p

    def fingerprint(self, encoder: Encoder) -> str:
        """A hash of the caller's values, and of the labels that the codes stand for."""
        labels = json.dumps([column.categories for column in encoder.columns]).encode()
        return _OF_VALUES + self._digest(labels, ())

    def has_fingerprint(self, fingerprint: str, encoder: Encoder) -> bool:
        """Format 1 hashed an indicator for each category."""
        if fingerprint.startswith(_OF_VALUES):
            return fingerprint == self.fingerprint(encoder)
        return fingerprint == self._digest(b"", encoder.levels)

    def _digest(self, heading: bytes, levels: Sequence[int]) -> str:
        digest = hashlib.sha256(heading)
        for rows in slices(len(self.X), _CELLS / (self.X.shape[1] + sum(levels))):
            digest.update(_canonical(expand(self.X[rows], levels) if any(levels) else self.X[rows]))
        for column in (*self.response.keys, self.weights.astype(np.float32)):
            digest.update(_canonical(column))
        return digest.hexdigest()


def _canonical(values: Array) -> bytes:
    """One pattern of bits for both zeros, and one for every NaN."""
    return np.fmin(values + 0.0, np.inf).tobytes()


def merge(X: Array, response: Response, levels: Sequence[int] = ()) -> Rows:
    """Columns that have `levels` are codes. They sort downward, as their indicators would."""
    codes = {at for at, count in enumerate(levels) if count}
    merged, first, origin = response.grouped(-x if at in codes else x for at, x in enumerate(X.T))
    if X.flags.c_contiguous:
        return Rows(X.take(first, axis=0), merged, origin)
    taken = np.empty((len(first), X.shape[1]), order="F")
    for at, x in enumerate(X.T):
        taken[:, at] = x.take(first)
    return Rows(taken, merged, origin)
