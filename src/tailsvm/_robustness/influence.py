"""`Influence`: the questions that can be asked of a fit, in the caller's units."""

import copy
import math
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from tailsvm._errors import InputError
from tailsvm._estimators.settings import check_choice
from tailsvm._robustness import all_rows, refits, worst
from tailsvm._robustness.bounds import Bounds
from tailsvm._robustness.readings import Readings, warn_of
from tailsvm._robustness.results import Band, Effect
from tailsvm._robustness.sample import Points
from tailsvm._robustness.subject import Subject, fitted_estimator, function_index
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import serial_blas

Curvature = Literal["exact", "smoothed", "zero"]


class Influence:
    """How one fitted function depends on its data. Scaling, kernel, epsilon and λ stay fixed.

    Parameters
    ----------
    model : a fitted estimator or search
    X, y, sample_weight
        Its training data, in any order of the rows.
    quantile, label
        The level or class whose function is meant, if there are several. A level's function is
        the one fitted to it, before `predict` sorts curves that cross.
    weight_kind : "repeats" or "sampling"
        Whether a weight counts observations, or only says how much its one observation matters,
        as exposure does. The variance is Σ p_i IF_i² / Σw or Σ p_i² IF_i².
    """

    @serial_blas()
    def __init__(
        self,
        model: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        quantile: float | None = None,
        label: Any = None,
        weight_kind: Literal["repeats", "sampling"] = "repeats",
    ) -> None:
        check_choice("weight_kind", weight_kind, ("repeats", "sampling"))
        estimator = copy.copy(fitted_estimator(model))  # A later fit must not reach in here.
        index = function_index(estimator, quantile, label)
        self._subject = subject = Subject(estimator, X, y, sample_weight, index)
        self._sample = subject.sample
        counts = np.where(subject.shares > 0, subject.repeats if weight_kind == "repeats" else 1, 0)
        self._count = float(counts.sum())
        squares = np.divide(subject.shares**2, counts, out=np.zeros(len(counts)), where=counts > 0)
        self._readings = Readings(subject, subject.merged(squares))

    @serial_blas()
    def function(
        self,
        X_q: Any,
        y_q: ArrayLike,
        weights: ArrayLike | None = None,
        curvature: Curvature = "exact",
    ) -> Effect:
        """The derivative of the fit under (1 − ε)P + εQ at ε = 0+, where Q is these rows.

        That is the Bouligand influence function, and for one row Hampel's. At a kink of the loss,
        "exact" is how this very fit moves; "smoothed" estimates how the population's fit does;
        "zero" ignores kinks and holds the intercept, as the published formula does.
        Raises `ValueError` where there is no derivative.
        """
        points = self._subject.distribution(X_q, y_q, weights)
        state = self._readings.named(curvature)
        derivative = self._readings.derivative(state, points)
        return Effect(self._subject, state.fit.function, derivative, _is_rate=True)

    @serial_blas()
    def points(
        self, X_q: Any, y_q: ArrayLike, curvature: Curvature = "smoothed"
    ) -> dict[str, Array]:
        """The influence function of each row on its own: its "norm", and its "effect" at its x."""
        points = self._subject.distribution(X_q, y_q, None)
        state = self._readings.named(curvature)
        norms, values = self._readings.single_points(state, points)
        slopes = self._subject.target.slope(self._sample.values(state.fit.function, points.X))
        return {"norm": norms, "effect": slopes * values}

    @serial_blas()
    def rows(self, at: Any = None) -> dict[str, Array]:
        """Arrays with an entry for each training row, in the order given.

        "residual" is y less the prediction, "multiplier" the row's pull u, and "support" whether
        that is nonzero. "influence" is the row's share of the weight times the root mean square of
        its smoothed influence function, over the training inputs or those in `at`: about how far
        predictions move without it, in y's units. "is_estimate" marks the values that are only
        estimated, as most are for over 2,000 rows whose kernel matrix has high rank.
        """
        subject, state = self._subject, self._readings.smoothed
        if at is None:
            slopes = subject.target.slope(state.fit.t)
            weights = self._sample.p * (slopes / slopes.max()) ** 2
            squares, is_estimate = all_rows.squares_overall(state, weights)
        else:
            points = subject.points(at)
            slopes = subject.target.slope(subject.values(subject.function, points))
            weights = (slopes / slopes.max()) ** 2 / len(points)
            squares = all_rows.squares_at(state, subject.reader, points, weights)
            is_estimate = np.full(len(squares), state.hessian.is_rough)
        warn_of(state.curvature.doubt, state.hessian.doubt)
        multipliers = subject.unmerged(state.fit.u)
        return {
            "residual": subject.residuals(),
            "multiplier": multipliers,
            "support": multipliers != 0,
            "influence": subject.shares * subject.unmerged(np.sqrt(squares)) * slopes.max(),
            "is_estimate": subject.unmerged(is_estimate),
        }

    @serial_blas()
    def without(self, rows: ArrayLike, X_eval: Any) -> Array:
        """The change in prediction when rows, given by position or a mask, are left out."""
        subject, sample = self._subject, self._sample
        shares = subject.shares.copy()
        shares[_positions(rows, len(shares))] = 0
        p = subject.merged(shares)
        if not p.any() or (sample.objective.loss.is_margin and np.ptp(sample.y[p > 0]) == 0):
            left = "only one class" if p.any() else "no data"
            raise InputError(f"Without those rows {left} would be left to fit.")
        subject.points(X_eval)
        before = self._readings.optimum
        after = refits.refit(sample, Points(sample.X, sample.y, p), before)
        change = (after.function + -before.function).merged()
        return Effect(subject, before.function, change, _is_rate=False)(X_eval)

    @serial_blas()
    def bias(
        self,
        fraction: float,
        X_q: Any,
        y_q: ArrayLike,
        weights: ArrayLike | None = None,
        hold_intercept: bool = False,
    ) -> Effect:
        """The change of the fit, by refit, when that fraction of the data is replaced by Q."""
        fraction, points = _fraction(fraction), self._subject.distribution(X_q, y_q, weights)
        before = after = self._readings.optimum
        if fraction > 0:
            after = refits.contaminated(self._sample, before, fraction, points, hold_intercept)
        change = (after.function + -before.function).merged()
        return Effect(self._subject, before.function, change, _is_rate=False)

    def sensitivity_curve(self, X_q: Any, y_q: ArrayLike) -> Effect:
        """Tukey's curve: n + 1 times the change of the fit when this one row joins the n."""
        if np.size(y_q) != 1:
            raise InputError(f"The sensitivity curve adds one row; y_q has {np.size(y_q)}.")
        return replace(self.bias(1 / (self._count + 1), X_q, y_q), _factor=self._count + 1)

    @serial_blas()
    def bias_bound(
        self,
        fraction: float,
        X_q: Any = None,
        y_q: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        hold_intercept: bool = False,
    ) -> float:
        """A bound on the `norm` of `bias`: ε‖v‖ for this Q, or ε ‖k‖∞ |L|₁ / λ for any.

        Raises `ValueError` where the theorem does not apply.
        """
        fraction, failures = _fraction(fraction), self._bound_failures(hold_intercept)
        if failures:
            raise InputError(f"No bias bound applies: {'; '.join(failures)}.")
        if X_q is None and y_q is None and weights is None:
            return fraction * Bounds(self._sample.objective, self._sample.kernel).bias
        points = self._subject.distribution(X_q, y_q, weights)
        v = self._readings.derivative(self._readings.unresisted, points)
        return fraction * self._sample.norm(v)

    @serial_blas()
    def gross_error_sensitivity(self, X_q: Any = None, curvature: Curvature = "exact") -> float:
        """The largest norm of the influence function of one point, whatever its y.

        Its x runs over `X_q`, or over 200 training rows that include the most isolated.
        """
        sites, state = self._sites(X_q), self._readings.named(curvature)
        if worst.is_unbounded(self._sample) or self._sample.is_hard_margin:
            return math.inf
        outliers = worst.outliers(self._sample, sites)
        return float(self._readings.single_points(state, outliers)[0].max())

    @serial_blas()
    def largest_bias(
        self, fractions: ArrayLike, X_q: Any = None, hold_intercept: bool = False
    ) -> dict[str, Array]:
        """The worst that one far point was found to do, for each "fraction" of the data at it.

        "bias" is the norm of the change, and "bound" its limit, or infinity if none applies.
        "change" is the largest change of a prediction in y's units, infinite once the fit breaks
        down. Four points are refitted for each fraction, so both only bound the worst from below.
        """
        sample, sites = self._sample, self._sites(X_q)
        shares = np.array([_fraction(share) for share in np.ravel(fractions).tolist()])
        found = worst.largest_harms(self._readings, shares, sites, hold_intercept)
        bound = np.full(len(shares), math.inf)
        if not self._bound_failures(hold_intercept):
            bound = shares * Bounds(sample.objective, sample.kernel).bias
        return {"fraction": shares, "bias": found[0], "bound": bound, "change": found[1]}

    @serial_blas()
    def confidence_band(self, X_eval: Any, confidence: float = 0.95) -> Band:
        """(lower, upper): pointwise limits for the population's fit at this λ, in y's units."""
        if not (isinstance(confidence, Real) and 0 < confidence < 1):
            raise InputError(f"confidence must lie strictly between 0 and 1; got {confidence!r}.")
        if self._sample.is_hard_margin:
            raise InputError(
                "The hard margin has no confidence band: it rests on the most extreme rows, and "
                'its error is not normal. Use loss="hinge".'
            )
        subject, readings = self._subject, self._readings
        points, state = subject.points(X_eval), readings.smoothed
        variances = all_rows.variances(state, subject.reader, points, readings.variance_weights)
        warn_of(state.curvature.doubt, state.hessian.doubt)
        t = subject.values(subject.function, points)
        half = ndtri((1 + confidence) / 2) * np.sqrt(variances)
        band = Band((subject.target.inverse(t - half), subject.target.inverse(t + half)))
        band.prediction, band.confidence = subject.target.inverse(t), float(confidence)
        band.is_estimate = state.hessian.is_rough
        return band

    def _sites(self, X: Any) -> Array:
        return worst.default_sites(self._sample) if X is None else self._subject.new_points(X)

    def _bound_failures(self, hold_intercept: bool) -> list[str]:
        failures = Bounds(self._sample.objective, self._sample.kernel).failures
        if not failures and self._sample.objective.has_intercept and not hold_intercept:
            return ["the intercept is free. Pass hold_intercept=True, here and to bias()"]
        return failures


def _fraction(value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"The fraction of contamination must be from 0 to 1; got {value!r}.")
    return float(value)


def _positions(rows: ArrayLike, n_rows: int) -> Array:
    chosen = np.atleast_1d(rows)
    if chosen.dtype == bool and chosen.shape == (n_rows,):
        return np.flatnonzero(chosen)
    is_whole = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or chosen.size == 0)
    if not is_whole or np.any((chosen < -n_rows) | (chosen >= n_rows)):
        raise InputError(f"rows must be positions among the {n_rows} training rows, or a mask.")
    return chosen.astype(int)
