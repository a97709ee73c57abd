"""The maps from the caller's units to the solver's, for features and for the response."""

from dataclasses import dataclass

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array

_LARGEST = 1e150  # Its square, and sums of squares, stay finite.
_SKEWED = 1.5  # One side of the median is this much longer than the other.


def _affine(values: Array, centre: Array | float, scale: Array | float) -> Array:
    with np.errstate(over="ignore"):
        scaled = values - centre
        scaled /= scale
    return np.clip(scaled, -_LARGEST, _LARGEST, out=scaled)


@dataclass(frozen=True, eq=False)
class FeatureScaling:
    """x becomes asinh((x − anchor) / bend) where `bend` is positive; then (x − centre) / scale."""

    anchor: Array
    bend: Array
    centre: Array
    scale: Array

    @classmethod
    def of(
        cls, X: Array, weights: Array, is_indicator: Array, standardize: bool, uses_asinh: bool
    ) -> "FeatureScaling":
        anchor, bend, centre = np.zeros((3, X.shape[1]))
        scale = np.ones(X.shape[1])
        for j in np.flatnonzero(~is_indicator) if standardize or uses_asinh else ():
            x = np.ascontiguousarray(X[:, j])
            if uses_asinh:
                anchor[j], bend[j] = _asinh_settings(x, weights)
                x = np.arcsinh(_affine(x, anchor[j], bend[j])) if bend[j] else x
            if standardize:
                centre[j] = statistics.median(x, weights)
                # A constant column tells nothing, so no later value in it should count either.
                scale[j] = statistics.feature_spread(x, weights, centre[j]) or np.inf
        return cls(anchor, bend, centre, scale)

    @property
    def is_linear(self) -> bool:
        return not self.bend.any()

    def __call__(self, X: Array) -> Array:
        if not self.is_linear:
            bent, X = self.bend > 0, X.copy()
            X[:, bent] = np.arcsinh(_affine(X[:, bent], self.anchor[bent], self.bend[bent]))
        return np.ascontiguousarray(_affine(X, self.centre, self.scale))


def _asinh_settings(x: Array, weights: Array) -> tuple[float, float]:
    """A skewed column is anchored on its short side, where asinh acts like a logarithm.
    Any other keeps its middle as it is, and has only its far tails drawn in."""
    low, middle, high = map(float, statistics.quantiles(x, weights, [0.05, 0.5, 0.95]))
    spread = statistics.feature_spread(x, weights, middle)
    if high - middle > _SKEWED * (middle - low):
        return low, max(middle - low, spread / 4)
    if middle - low > _SKEWED * (high - middle):
        return high, max(high - middle, spread / 4)
    return middle, 3 * spread


@dataclass(frozen=True)
class TargetScaling:
    """y becomes asinh(y / bend) if `bend` is positive; then (y − centre) / scale."""

    bend: float = 0.0
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array, standardize: bool, uses_asinh: bool) -> "TargetScaling":
        """The bend is the lower quartile of the nonzero |y|, so most of y is on a log scale."""
        bend = statistics.nonzero_quantile(np.abs(y), weights, 0.25) if uses_asinh else 0.0
        if not standardize:
            return cls(bend)
        bent = cls(bend)._bent(y)
        return cls(
            bend, statistics.median(bent, weights), statistics.response_spread(bent, weights)
        )

    def _bent(self, y: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.arcsinh(np.clip(y / self.bend, -1e308, 1e308)) if self.bend else y

    def __call__(self, y: Array) -> Array:
        return _affine(self._bent(y), self.centre, self.scale)

    def inverse(self, t: Array) -> Array:
        unscaled = t * self.scale + self.centre
        return self.bend * np.sinh(np.clip(unscaled, -600, 600)) if self.bend else unscaled

    def slope(self, t: Array) -> Array:
        """The derivative of `inverse` at t."""
        if not self.bend:
            return np.full(np.shape(t), self.scale)
        return self.scale * self.bend * np.cosh(np.clip(t * self.scale + self.centre, -600, 600))
