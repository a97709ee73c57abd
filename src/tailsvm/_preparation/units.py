"""Everything that takes a caller's rows to the solver's, frozen at the time of the fit."""

from dataclasses import dataclass, replace

import numpy as np

from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._preparation.unseen import Averaged, treats_levels_alike
from tailsvm._runtime.arrays import Array, slices
from tailsvm.kernels import Kernel

_CELLS = 2**16  # Scaled at once, so that the temporaries stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Units:
    """A point is an encoded row, scaled and with its gaps filled, and then a flag for each number
    or date that had gaps in training. Without `features`, it is the encoded row itself.

    `shares` has the share of the weight at each level of each category in turn; equal if None.
    """

    encoder: Encoder
    features: FeatureScaling | None
    target: TargetScaling
    shares: Array | None = None

    @property
    def flagged(self) -> tuple[int, ...]:
        return () if self.features is None else self.encoder.flagged

    @property
    def owners(self) -> Array:
        """For each column of the points, the position of the input column that it came from."""
        return np.array([*range(len(self.encoder.columns)), *self.flagged])

    @property
    def levels(self) -> tuple[int, ...]:
        """For each column of the points, its number of codes, or 0 if it holds numbers."""
        return self.encoder.levels + (0,) * len(self.flagged)

    def points(self, X: Array) -> Array:
        if self.features is None:
            return np.ascontiguousarray(X)
        (n_rows, n_inputs), flagged = X.shape, list(self.flagged)
        points = np.empty((n_rows, n_inputs + len(flagged)))
        for rows in slices(n_rows, _CELLS / n_inputs):
            points[rows, :n_inputs] = self.features(X[rows])
            points[rows, n_inputs:] = np.isnan(X[rows, flagged])
        return points

    def for_new_points(self, kernel: Kernel) -> Kernel:
        """A bound kernel, made fit for a first argument that may hold unseen categories."""
        counts = {at: count for at, count in enumerate(self.levels) if count}
        if self.features is None or not counts or not treats_levels_alike(kernel):
            return kernel
        shares = np.ones(sum(counts.values())) if self.shares is None else self.shares
        parts = np.split(shares, np.cumsum(list(counts.values()))[:-1])
        return Averaged(kernel, {at: s / s.sum() for at, s in zip(counts, parts, strict=True)})

    def scaled(self, rows: Rows) -> Rows:
        offset = rows.response.offset
        offset = None if offset is None else offset / self.target.scale
        response = replace(rows.response, y=self.target(rows.y), offset=offset)
        return replace(rows, X=self.points(rows.X), response=response)


def level_shares(rows: Rows, levels: tuple[int, ...]) -> Array | None:
    codes = [(rows.X[:, at].astype(int), count) for at, count in enumerate(levels) if count]
    return np.concatenate([np.bincount(x, rows.p, count) for x, count in codes]) if codes else None
