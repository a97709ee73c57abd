"""Everything that takes a caller's rows to the solver's, frozen at the time of the fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.scaling import LARGEST, FeatureScaling, TargetScaling
from tailsvm._preparation.unseen import Averaged, treats_levels_alike
from tailsvm._preparation.wide import SparseEncoder
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.sparse import SparseRows, is_wide
from tailsvm._runtime.threads import Resources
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

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """For each column of the points, its number of codes, or 0 if it holds numbers."""
        return self.encoder.levels + (0,) * len(self.flagged)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.encoder, SparseEncoder)

    def points(self, X: Any) -> Any:
        """Sparse rows for a model of dense ones become dense, so few should come at once."""
        if self.is_sparse and self.features is not None:
            return self.features.of_sparse(X)
        X = X.scipy.toarray() if isinstance(X, SparseRows) else X
        if self.features is None:
            return np.ascontiguousarray(X)
        (n_rows, n_inputs), flagged = X.shape, list(self.flagged)
        points = np.empty((n_rows, n_inputs + len(flagged)))
        for rows in slices(n_rows, _CELLS / n_inputs):
            points[rows, :n_inputs] = self.features(X[rows])
            points[rows, n_inputs:] = np.isnan(X[rows, flagged])
        return points

    def _points_in_place(self, X: Any, resources: Resources) -> Any:
        """`points` of training rows, in their own array if that is wide and has the same form."""
        features = self.features
        if features is None or self.is_sparse or self.flagged:
            return self.points(X)
        if not (is_wide(X) and X.flags.c_contiguous):
            return self.points(X)
        if not features.is_identity or any(
            max(-c.low, c.high) > LARGEST for c in self.encoder.columns
        ):
            pieces = slices(len(X), _CELLS / X.shape[1])
            resources.map(lambda rows: np.copyto(X[rows], features(X[rows])), pieces)
        return X

    def for_new_points(self, kernel: Kernel) -> Kernel:
        """A bound kernel, made fit for a first argument that may hold unseen categories."""
        if self.features is None or not any(self.levels) or not treats_levels_alike(kernel):
            return kernel
        counts = {at: count for at, count in enumerate(self.levels) if count}
        shares = np.ones(sum(counts.values())) if self.shares is None else self.shares
        parts = np.split(shares, np.cumsum(list(counts.values()))[:-1])
        return Averaged(kernel, {at: s / s.sum() for at, s in zip(counts, parts, strict=True)})

    def scaled(self, rows: Rows, overwriting: Resources | None = None) -> Rows:
        """Given resources for `overwriting`, it may use the rows' own array for their points."""
        offset = rows.response.offset
        offset = None if offset is None else offset / self.target.scale
        response = replace(rows.response, y=self.target(rows.y), offset=offset)
        X = self._points_in_place(rows.X, overwriting) if overwriting else self.points(rows.X)
        return replace(rows, X=X, response=response)


def level_shares(rows: Rows, levels: tuple[int, ...]) -> Array | None:
    if not any(levels):
        return None
    codes = [(rows.X[:, at].astype(int), count) for at, count in enumerate(levels) if count]
    return np.concatenate([np.bincount(x, rows.p, count) for x, count in codes])
