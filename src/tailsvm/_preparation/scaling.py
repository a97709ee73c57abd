"""The maps from the caller's units to the solver's, for features and for the response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailsvm._preparation import columns, statistics
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import SparseRows, is_wide
from tailsvm._runtime.threads import Resources

LARGEST = 1e150  # Its square, and sums of squares, stay finite.
_LARGEST_LOG = 600  # Its exponential leaves room for a factor of 1e47.
_SKEWED = 1.5  # One side of the median is this much longer than the other.


def _affine(values: Array, centre: Array | float, scale: Array | float) -> Array:
    with np.errstate(over="ignore"):
        scaled = values - centre
        scaled /= scale
    return np.clip(scaled, -LARGEST, LARGEST, out=scaled)


@dataclass(frozen=True, eq=False)
class FeatureScaling:
    """x becomes asinh((x − anchor) / asinh_scale) where that scale is positive, and then
    (x − centre) / scale. A gap becomes `fill`, the median of the results. Codes are left alone.

    Sparse columns have the scale that they would have if dense, and the centre 0.
    """

    anchor: Array
    asinh_scale: Array
    centre: Array
    scale: Array
    fill: Array

    @classmethod
    def of(
        cls,
        X: Array,
        weights: Array,
        levels: Sequence[int],
        standardize: bool,
        uses_asinh: bool,
        flagged: Sequence[int],
        resources: Resources,
    ) -> "FeatureScaling":
        """The `flagged` columns have missing values."""
        anchor, asinh_scale, centre, fill = np.zeros((4, X.shape[1]))
        scale = np.ones(X.shape[1])
        if isinstance(X, SparseRows):
            scale = columns.sparse_spreads(X, weights, resources) if standardize else scale
            return cls(anchor, asinh_scale, centre, np.where(scale > 0, scale, np.inf), fill)
        singly = np.flatnonzero(np.equal(levels, 0))
        if is_wide(X) and not uses_asinh:
            plain, singly = np.setdiff1d(singly, flagged), np.array(flagged, int)
            if standardize:
                centre[plain], spreads = columns.medians_and_spreads(X, plain, weights, resources)
                scale[plain] = np.where(spreads > 0, spreads, np.inf)
            else:
                fill[plain] = columns.rough_medians(X, plain, weights)
        for j in singly:
            x, w = np.ascontiguousarray(X[:, j]), weights
            is_known = ~np.isnan(x)
            if not is_known.all():
                x, w = (x[is_known], w[is_known]) if is_known.any() else (np.zeros(1), np.ones(1))
            if uses_asinh:
                anchor[j], asinh_scale[j] = _asinh_settings(x, w)
                x = np.arcsinh(_affine(x, anchor[j], asinh_scale[j])) if asinh_scale[j] else x
            if standardize:
                centre[j] = statistics.median(x, w)
                # A constant column tells nothing, so no later value in it should count either.
                scale[j] = statistics.feature_spread(x, w, centre[j]) or np.inf
            else:
                fill[j] = statistics.median(x, w)
        return cls(anchor, asinh_scale, centre, scale, fill)

    @cached_property
    def is_linear(self) -> bool:
        return not self.asinh_scale.any()

    @cached_property
    def is_identity(self) -> bool:
        """Whether it leaves every number of ordinary size as it is."""
        return self.is_linear and not self.centre.any() and bool(np.all(self.scale == 1))

    def of_sparse(self, X: SparseRows) -> SparseRows:
        if self.is_identity and max(X.data.max(initial=0), -X.data.min(initial=0)) <= LARGEST:
            return X
        return replace(X, data=_affine(X.data, 0.0, self.scale[X.indices]))

    def __call__(self, X: Array) -> Array:
        if not self.is_linear:
            some, X = self.asinh_scale > 0, X.copy()
            X[:, some] = np.arcsinh(_affine(X[:, some], self.anchor[some], self.asinh_scale[some]))
        scaled = _affine(X, self.centre, self.scale)
        np.copyto(scaled, self.fill, where=np.isnan(scaled))
        return scaled


def _asinh_settings(x: Array, weights: Array) -> tuple[float, float]:
    """A skewed column is anchored on its short side, where asinh acts like a logarithm.
    Any other keeps its middle as it is, and has only its far tails shortened."""
    low, middle, high = map(float, statistics.quantiles(x, weights, [0.05, 0.5, 0.95]))
    spread = statistics.feature_spread(x, weights, middle)
    if high - middle > _SKEWED * (middle - low):
        return low, max(middle - low, spread / 4)
    if middle - low > _SKEWED * (high - middle):
        return high, max(high - middle, spread / 4)
    return middle, 3 * spread


@dataclass(frozen=True)
class TargetScaling:
    """y becomes asinh(y / asinh_scale) if that scale is positive, and then (y − centre) / scale."""

    asinh_scale: float = 0.0
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array, standardize: bool, uses_asinh: bool) -> "TargetScaling":
        """The lower quartile of the nonzero |y| as `asinh_scale` puts most of y on a log scale."""
        s = statistics.nonzero_quantile(np.abs(y), weights, 0.25) if uses_asinh else 0.0
        if not standardize:
            return cls(s)
        z = _asinh(y, s)
        return cls(s, statistics.median(z, weights), statistics.response_spread(z, weights))

    @property
    def is_linear(self) -> bool:
        return not self.asinh_scale

    def __call__(self, y: Array) -> Array:
        return _affine(_asinh(y, self.asinh_scale), self.centre, self.scale)

    def inverse(self, t: Array) -> Array:
        z, s = t * self.scale + self.centre, self.asinh_scale
        return s * np.sinh(np.clip(z, -_LARGEST_LOG, _LARGEST_LOG)) if s else z

    def slope(self, t: Array) -> Array:
        """The derivative of `inverse` at t."""
        if not self.asinh_scale:
            return np.full(np.shape(t), self.scale)
        z = np.clip(t * self.scale + self.centre, -_LARGEST_LOG, _LARGEST_LOG)
        return self.scale * self.asinh_scale * np.cosh(z)


def _asinh(y: Array, scale: float) -> Array:
    with np.errstate(over="ignore"):
        return np.arcsinh(np.clip(y / scale, -1e308, 1e308)) if scale else y
