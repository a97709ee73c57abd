"""A fitted generalised Pareto tail, and the risk measures that follow from it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm.tails._distribution import Floats, excess_quantile, excess_shortfall, hazard
from tailsvm.tails._likelihood import Likelihood
from tailsvm.tails._region import Rim, trace_rim
from tailsvm.tails._sample import WeightKind, check_confidence


class TailWarning(UserWarning):
    """A tail's estimate is infinite, or is not to be trusted as it stands."""


@dataclass(frozen=True, eq=False)
class GPDFit:
    """The tail P(Y > y) = ζ (1 + ξ (y − t) / β)^(−1/ξ) for y ≥ t, as `fit_gpd` returns it.

    Levels and probabilities refer to the whole distribution, not to the excesses. Every method
    takes a number or an array, and answers in the same shape.

    Attributes:
        threshold: t.
        shape: ξ. Moments of order 1/ξ and above are infinite; a negative shape has an endpoint.
        scale: β, in the units of the values.
        exceedance_rate: ζ, the weighted share of the values that lie above the threshold.
        shape_se, scale_se, correlation: the two estimates' standard errors and their correlation.
        exceedance_rate_se: the rate's standard error.
        n_exceedances: how many values lie above the threshold, repeats included.
        at_boundary: the likelihood is highest at ξ = −1, the edge of the search. Shape and scale
            are then no estimates, and their errors and all intervals are NaN.
        log_likelihood: of the excesses, under `weights`.
        weight_kind: what the caller's weights meant.
        excesses: the values above the threshold, less the threshold, in the order given.
        weights: one per excess. Sampling weights are rescaled to sum to `effective_exceedances`.
    """

    threshold: float
    shape: float
    scale: float
    exceedance_rate: float
    shape_se: float
    scale_se: float
    correlation: float
    exceedance_rate_se: float
    n_exceedances: float
    at_boundary: bool
    log_likelihood: float
    weight_kind: WeightKind
    excesses: Floats = field(repr=False)
    weights: Floats = field(repr=False)

    @property
    def effective_exceedances(self) -> float:
        """`n_exceedances`, or (Σw)² / Σw² over the exceedances for sampling weights."""
        return float(self.weights.sum())

    @property
    def endpoint(self) -> float:
        """The largest possible value, t − β/ξ; infinite unless the shape is negative."""
        return self.threshold - self.scale / self.shape if self.shape < 0 else np.inf

    def quantile(self, level: ArrayLike) -> Any:
        """Return the value at risk, q = t + β (((1 − level) / ζ)^−ξ − 1) / ξ."""
        return self.threshold + excess_quantile(self._hazard_at(level), self.shape, self.scale)

    def expected_shortfall(self, level: ArrayLike) -> Any:
        """Return the mean beyond the quantile q, (q + β − ξt) / (1 − ξ).

        It is infinite for ξ ≥ 1, and a `TailWarning` says so.
        """
        hazards = self._hazard_at(level)
        if self.shape >= 1:
            warnings.warn(
                f"The expected shortfall is infinite: a tail of shape {self.shape:.3g} (1 or "
                "more) has no mean. Its quantiles are finite.",
                TailWarning,
                stacklevel=2,
            )
        return self.threshold + excess_shortfall(hazards, self.shape, self.scale)

    def exceedance_probability(self, value: ArrayLike) -> Any:
        """Return P(Y > value), for values at or above the threshold."""
        values = np.asarray(value, dtype=float)
        outside = ~(values >= self.threshold)
        if outside.any():
            raise InputError(
                f"value must be at least the threshold, {self.threshold}, where the tail starts; "
                f"got {values[outside][0]}."
            )
        hazards = hazard(values - self.threshold, self.shape, self.scale)
        return self.exceedance_rate * np.exp(-hazards)

    def shape_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return the profile-likelihood interval (lower, upper) of the shape."""
        shapes = self._rim(confidence, fixed_rate=True).shape
        return float(shapes.min()), float(shapes.max())

    def quantile_interval(
        self, level: ArrayLike, confidence: float = 0.95, *, fixed_rate: bool = False
    ) -> tuple[Any, Any]:
        """Return the profile-likelihood interval (lower, upper) of `quantile`.

        It allows for error in the shape, the scale and, unless `fixed_rate`, the exceedance rate.
        """
        return self._interval(excess_quantile, level, confidence, fixed_rate)

    def expected_shortfall_interval(
        self, level: ArrayLike, confidence: float = 0.95, *, fixed_rate: bool = False
    ) -> tuple[Any, Any]:
        """Return the interval of `expected_shortfall`, as `quantile_interval` does.

        The upper end is infinite when `shape_interval` reaches 1.
        """
        return self._interval(excess_shortfall, level, confidence, fixed_rate)

    def _hazard_at(self, level: ArrayLike) -> Floats:
        levels = np.asarray(level, dtype=float)
        outside = ~((levels > 0) & (levels < 1))
        if outside.any():
            raise InputError(f"level must lie strictly between 0 and 1; got {levels[outside][0]}.")
        lowest = 1 - self.exceedance_rate
        # The slack lets the threshold's own level through, however it was rounded.
        if (levels < lowest - 4 * np.finfo(float).eps).any():
            raise InputError(
                f"level must be at least {lowest}, where the tail starts; got {levels.min()}. "
                "Use the sample's own quantile, or lower the threshold."
            )
        return np.maximum(np.log(self.exceedance_rate) - np.log1p(-levels), 0)

    def _interval(
        self,
        measure: Callable[[Floats, Floats, Floats], Floats],
        level: ArrayLike,
        confidence: float,
        fixed_rate: bool,
    ) -> tuple[Any, Any]:
        hazards = self._hazard_at(level)
        rim = self._rim(confidence, fixed_rate)
        rate_change = rim.log_rate - np.log(self.exceedance_rate)
        lower, upper = np.empty_like(hazards), np.empty_like(hazards)
        for index, at_level in np.ndenumerate(hazards):
            on_rim = measure(at_level + rate_change, rim.shape, rim.scale)
            lower[index], upper[index] = on_rim.min(), on_rim.max()
        return self.threshold + lower, self.threshold + upper

    def _rim(self, confidence: float, fixed_rate: bool) -> Rim:
        check_confidence(confidence)
        rate, error = self.exceedance_rate, self.exceedance_rate_se
        if self.at_boundary:
            return Rim(*np.full((3, 1), np.nan))
        return trace_rim(
            Likelihood(self.excesses, self.weights),
            confidence,
            rate=rate,
            trials=None if fixed_rate or error == 0 else rate * (1 - rate) / error**2,
            sandwich=self.weight_kind == "sampling",
        )
