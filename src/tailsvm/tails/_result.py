"""A fitted generalised Pareto tail, and the risk measures that follow from it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError, Message
from tailsvm._preparation.response import WeightKind
from tailsvm._preparation.series import read_array
from tailsvm._runtime.arrays import Array
from tailsvm.tails._checks import check_confidence, checked_layer
from tailsvm.tails._likelihood import LEAST_SHAPE, Excesses, Likelihood
from tailsvm.tails._pareto import excess_layer, excess_quantile, excess_shortfall, hazard
from tailsvm.tails._region import Contour, normal_contour, trace_contour
from tailsvm.tails._robust import TailEstimate

METHODS = ["likelihood", "robust"]


class TailWarning(Message, UserWarning):
    """A tail's estimate is infinite, or is not to be trusted as it stands."""


@dataclass(frozen=True, eq=False)
class GPDFit:
    """The tail P(Y > y) = ζ (1 + ξ (y − t) / β)^(−1/ξ) for y ≥ t, as `fit_gpd` returns it.

    Levels and probabilities refer to the whole distribution, not to the excesses. Every method
    takes a number or an array, and answers in the same shape. Intervals are those of the profile
    likelihood, or of the normal approximation for a robust fit.

    Attributes
    ----------
    threshold, shape, scale : float
        t, ξ and β. Moments of order 1/ξ and above are infinite; a negative shape has an endpoint.
    exceedance_rate : float
        ζ, the probability of a value above the threshold. If every row is truncated above the
        threshold, it is the factor over 1 that makes the least `truncated_at` certain.
    shape_se, scale_se, correlation, exceedance_rate_se : float
        Standard errors, and the correlation of shape and scale.
    n_exceedances : float
        How many values lie above the threshold, repeats included.
    at_boundary : bool
        The likelihood is highest at ξ = −1, the edge of the search. Shape and scale are then no
        estimates, and their errors and all intervals are NaN.
    log_likelihood : float
        Of the excesses, under `weights`.
    excesses, weights : ndarray
        The values above the threshold, less the threshold, in the order given, and their weights.
        Sampling weights are rescaled to sum to `effective_exceedances`.
    censored, entries : ndarray or None
        Which excesses are censored, and how far above the threshold each is truncated.
    weight_kind, method, min_shape
        As given to `fit_gpd`.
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
    excesses: Array = field(repr=False)
    weights: Array = field(repr=False)
    censored: Array | None = field(default=None, repr=False)
    entries: Array | None = field(default=None, repr=False)
    method: str = "likelihood"
    min_shape: float = LEAST_SHAPE

    @property
    def effective_exceedances(self) -> float:
        """`n_exceedances`, or (Σw)² / Σw² over the exceedances for sampling weights."""
        return float(self.weights.sum())

    @property
    def endpoint(self) -> float:
        """The largest possible value, t − β/ξ; infinite unless the shape is negative."""
        return self.threshold - self.scale / self.shape if self.shape < 0 else np.inf

    def quantile(self, level: ArrayLike) -> Any:
        """Compute the value at risk, q = t + β (((1 − level) / ζ)^−ξ − 1) / ξ.

        Parameters
        ----------
        level : float or array
            From 1 − ζ up to, but not including, 1.

        Returns
        -------
        float or ndarray
        """
        return self.threshold + excess_quantile(self._hazard_at(level), self.shape, self.scale)

    def expected_shortfall(self, level: ArrayLike) -> Any:
        """Compute the mean beyond the quantile q, (q + β − ξt) / (1 − ξ).

        Parameters
        ----------
        level : float or array
            As for `quantile`.

        Returns
        -------
        float or ndarray
            Infinite for ξ ≥ 1, and a `TailWarning` says so.
        """
        hazards = self._hazard_at(level)
        if self.shape >= 1:
            warn_of_no_mean("expected shortfall", self.shape)
        return self.threshold + excess_shortfall(hazards, self.shape, self.scale)

    def exceedance_probability(self, value: ArrayLike) -> Any:
        """Compute P(Y > value).

        Parameters
        ----------
        value : float or array
            At or above the threshold.

        Returns
        -------
        float or ndarray
        """
        hazards = hazard(self._excess(value, "value"), self.shape, self.scale)
        return np.minimum(self.exceedance_rate * np.exp(-hazards), 1)

    def layer(self, limit: ArrayLike, attachment: ArrayLike) -> Any:
        """Compute a layer's expected cost for each value, E min(max(Y − attachment, 0), limit).

        Parameters
        ----------
        limit : float or array
            The layer's width. It may be infinite.
        attachment : float or array
            Where the layer starts, at or above the threshold.

        Returns
        -------
        float or ndarray
            Finite for any finite limit.
        """
        limits, starts = self._layer_bounds(limit, attachment)
        if self.shape >= 1 and np.isinf(limits).any():
            warn_of_no_mean("unlimited layer", self.shape)
        return self._layer(limits, starts, self.shape, self.scale, self.exceedance_rate)

    def shape_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Compute the shape's confidence interval.

        Parameters
        ----------
        confidence : float

        Returns
        -------
        lower, upper : float
        """
        shapes = self._contour(confidence, fixed_rate=True).shape
        return float(shapes.min()), float(shapes.max())

    def quantile_interval(
        self, level: ArrayLike, confidence: float = 0.95, *, fixed_rate: bool = False
    ) -> tuple[Any, Any]:
        """Compute the confidence interval of `quantile`.

        Parameters
        ----------
        level : float or array
        confidence : float
        fixed_rate : bool
            Take the exceedance rate as known, and allow only for error in the shape and scale.

        Returns
        -------
        lower, upper : float or ndarray
        """
        return self._level_interval(excess_quantile, level, confidence, fixed_rate)

    def expected_shortfall_interval(
        self, level: ArrayLike, confidence: float = 0.95, *, fixed_rate: bool = False
    ) -> tuple[Any, Any]:
        """Compute the confidence interval of `expected_shortfall`.

        Parameters
        ----------
        level, confidence, fixed_rate
            As for `quantile_interval`.

        Returns
        -------
        lower, upper : float or ndarray
            The upper end is infinite when `shape_interval` reaches 1.
        """
        return self._level_interval(excess_shortfall, level, confidence, fixed_rate)

    def layer_interval(
        self,
        limit: ArrayLike,
        attachment: ArrayLike,
        confidence: float = 0.95,
        *,
        fixed_rate: bool = False,
    ) -> tuple[Any, Any]:
        """Compute the confidence interval of `layer`.

        Parameters
        ----------
        limit, attachment : float or array
        confidence, fixed_rate
            As for `quantile_interval`.

        Returns
        -------
        lower, upper : float or ndarray
        """
        bounds, contour = (
            self._layer_bounds(limit, attachment),
            self._contour(confidence, fixed_rate),
        )
        rates = np.exp(contour.log_rate)
        layers = partial(self._layer, shape=contour.shape, scale=contour.scale, rate=rates)
        return _ranges(layers, *bounds)

    @property
    def _start(self) -> float:
        """The excess that every value reaches, if all rows are truncated above the threshold."""
        return self.entries.min() if self.entries is not None and self.exceedance_rate > 1 else 0.0

    def _excess(self, value: ArrayLike, name: str) -> Array:
        values = read_array(value, name)
        outside = ~(values >= self.threshold)
        if outside.any():
            raise InputError(
                f"{name} must be at least the threshold, {self.threshold}, where the tail starts; "
                f"got {values[outside][0]}."
            )
        return values - self.threshold

    def _layer_bounds(self, limit: ArrayLike, attachment: ArrayLike) -> tuple[Array, Array]:
        limits, attachments = checked_layer(limit, attachment)
        return limits, self._excess(attachments, "attachment")

    def _layer(self, limit: Array, start: Array, shape: Any, scale: Any, rate: Any) -> Array:
        certain = np.clip(self._start - start, 0, limit)
        return certain + rate * excess_layer(limit - certain, start + certain, shape, scale)

    def _hazard_at(self, level: ArrayLike) -> Array:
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

    def _level_interval(
        self, measure: Callable[..., Array], level: ArrayLike, confidence: float, fixed_rate: bool
    ) -> tuple[Any, Any]:
        hazards, contour = self._hazard_at(level), self._contour(confidence, fixed_rate)
        change = contour.log_rate - np.log(self.exceedance_rate)
        lower, upper = _ranges(
            lambda at: measure(at + change, contour.shape, contour.scale), hazards
        )
        return self.threshold + lower, self.threshold + upper

    def _contour(self, confidence: float, fixed_rate: bool) -> Contour:
        check_confidence(confidence)
        rate, error = self.exceedance_rate, self.exceedance_rate_se
        if self.at_boundary:
            return Contour(*np.full((3, 1), np.nan))
        trials = None if fixed_rate or error == 0 else rate * (1 - rate) / error**2
        if self.method == "robust":
            contour = normal_contour(
                estimate_of(self), self.min_shape, confidence, rate=rate, trials=trials
            )
        else:
            likelihood = Likelihood(excesses_of(self), self.min_shape)
            is_sampling = self.weight_kind == "sampling"
            contour = trace_contour(
                likelihood, confidence, rate=rate, trials=trials, sandwich=is_sampling
            )
        if self._start:
            return replace(contour, log_rate=hazard(self._start, contour.shape, contour.scale))
        return contour


def excesses_of(fit: GPDFit) -> Excesses:
    """Return the data that a tail was fitted to."""
    censored = np.zeros(len(fit.excesses), bool) if fit.censored is None else fit.censored
    entries = np.zeros(len(fit.excesses)) if fit.entries is None else fit.entries
    return Excesses(fit.excesses, fit.weights, censored, entries)


def estimate_of(fit: GPDFit) -> TailEstimate:
    """Return a tail's shape and scale with their covariance."""
    errors = np.array([fit.shape_se, fit.scale_se / fit.scale])
    correlations = np.array([[1, fit.correlation], [fit.correlation, 1]])
    return TailEstimate(fit.shape, fit.scale, np.outer(errors, errors) * correlations)


def warn_of_no_mean(figure: str, shape: float) -> None:
    """Warn, from the line that asked for it, that a figure is infinite."""
    warnings.warn(
        f"The {figure} is infinite: a tail of shape {shape:.3g} (1 or more) has no mean. Its "
        "quantiles and limited layers are finite.",
        TailWarning,
        stacklevel=3,
    )


def _ranges(on_contour: Callable[..., Array], *arguments: Array) -> tuple[Any, Any]:
    """Return the least and largest value on the contour, for each entry of the arguments."""
    entries = np.broadcast(*arguments)
    ends = np.array([(found.min(), found.max()) for found in (on_contour(*at) for at in entries)])
    lower, upper = ends.T.reshape(2, *entries.shape)
    return lower, upper
