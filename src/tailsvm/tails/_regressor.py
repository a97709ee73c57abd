"""Conditional tails: one generalised Pareto distribution above a fitted quantile curve.

With t(x) the threshold curve and s(x) its distance from the median curve, the standardised
excesses (y − t(x)) / s(x) share one tail. So adding a constant to y, or changing its units, moves
every answer along with it.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._preparation.response import WeightKind
from tailsvm._robustness.influence import Influence
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._selection.search import SVMSearchCV
from tailsvm.metrics import shifted_risk
from tailsvm.tails._backtest import Backtest, count_exceedances
from tailsvm.tails._checks import (
    by_row,
    checked_amounts,
    checked_levels,
    checked_min_shape,
    like_levels,
    read_response,
)
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._curves import at_levels, describe_curves
from tailsvm.tails._measures import shortfalls
from tailsvm.tails._mixture import Mixture
from tailsvm.tails._result import GPDFit, TailWarning, warn_of_no_mean
from tailsvm.tails._standardised import fit_standard_tail, scale_floor, with_curve_errors
from tailsvm.tails._warnings import warn_of


class ParetoTailRegressor(RegressorMixin, BaseEstimator):
    """Quantiles, expected shortfall and exceedance probabilities beyond the reach of the data.

    Parameters
    ----------
    estimator : KernelQuantileRegressor, an SVMSearchCV of one, or None
        Fits the curves; its own `quantile` is replaced. None tunes a default one.
    threshold_quantile : float
        The level, above 0.5, of the curve where the Pareto tail starts.
    body_quantiles : list of floats
        The levels of the other curves. The median is always fitted, and levels from the
        threshold's up are left to the tail.
    weight_kind : "repeats" or "sampling"
        Whether a weight counts observations, or is an importance in any unit, such as exposure.
    min_shape : float or None
        The least shape allowed; −1 by default. From 0 up the tail has no endpoint.

    Attributes
    ----------
    estimator_ : KernelQuantileRegressor
        The fitted curves, at the rising levels `estimator_.quantile_`; the last is the threshold.
    scale_floor_ : float
        The least value of s(x), in y's units.
    gpd_ : GPDFit
        The tail of the standardised excesses, with its errors; its threshold is 0.
    n_exceedances_ : float
        How many observations the tail rests on.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(1000, 1))
    >>> y = (1 + 3 * X[:, 0]) * rng.pareto(2.5, size=1000)
    >>> model = ParetoTailRegressor(KernelQuantileRegressor(kernel="linear")).fit(X, y)
    >>> small, large = model.predict_quantiles([[0.1], [0.9]], 0.999)
    >>> bool(small < large)
    True
    """

    def __init__(
        self,
        estimator: KernelQuantileRegressor | SVMSearchCV | None = None,
        threshold_quantile: float = 0.9,
        *,
        body_quantiles: Sequence[float] = (0.1, 0.25, 0.5, 0.75),
        weight_kind: WeightKind = "repeats",
        min_shape: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.threshold_quantile = threshold_quantile
        self.body_quantiles = body_quantiles
        self.weight_kind = weight_kind
        self.min_shape = min_shape

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The score is not R².
        return tags

    def __tailsvm_describe__(self) -> Description:
        check_is_fitted(self)
        return replace(describe_curves(self), weight_kind=self.weight_kind)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the curves, and then the tail to the rows above them.

        Parameters
        ----------
        X : array or frame
        y, sample_weight : array of shape (n_rows,)

        Returns
        -------
        self
        """
        refuse_distributed("ParetoTailRegressor", X, y, sample_weight)
        levels = self._curve_levels()
        fitter = at_levels(self.estimator, levels)
        least = checked_min_shape(self.min_shape)
        response = read_response(y, sample_weight, self.weight_kind)
        sample, weights = response.take(response.weights > 0), response.weights
        if self.weight_kind == "sampling":
            weights = weights / sample.weights.mean()
        fitter.fit(X, y, None if sample_weight is None else weights)
        model = fitter.best_estimator_ if isinstance(fitter, SVMSearchCV) else fitter

        curves = model.predict(X)[weights > 0]
        threshold, distance = curves[:, -1], curves[:, -1] - curves[:, levels.index(0.5)]
        floor = scale_floor(distance, sample)
        gpd, doubts = fit_standard_tail(
            sample, threshold, np.maximum(distance, floor), levels[-1], least
        )
        warn_of(doubts)
        self.estimator_: KernelQuantileRegressor = model
        self.scale_floor_: float = floor
        self.gpd_: GPDFit = gpd
        return self

    def _curve_levels(self) -> list[float]:
        top = self.threshold_quantile
        if not (isinstance(top, Real) and 0.5 < top < 1):
            raise InputError(
                f"threshold_quantile must lie strictly between 0.5 and 1; got {top!r}."
            )
        body = checked_levels(np.append(self.body_quantiles, 0.5), "body_quantiles")
        return [*np.unique(body[body < top]).tolist(), float(top)]

    @property
    def n_exceedances_(self) -> float:
        check_is_fitted(self)
        return self.gpd_.n_exceedances

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def predict(self, X: Any) -> Array:
        """Predict the median.

        Parameters
        ----------
        X : array or frame

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.predict_quantiles(X, 0.5)

    def predict_quantiles(self, X: Any, levels: ArrayLike) -> Array:
        """Predict the value at risk.

        Parameters
        ----------
        X : array or frame
        levels : float or list of floats
            From the lowest curve's level up.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_levels) for a list
        """
        return like_levels(levels, self._at(X).exceeded_by(1 - self._covered(levels)))

    def expected_shortfall(self, X: Any, levels: ArrayLike) -> Array:
        """Predict the mean beyond each quantile; infinite, with a warning, from shape 1 up.

        Parameters
        ----------
        X : array or frame
        levels : float or list of floats

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_levels) for a list
        """
        (found,) = shortfalls([Mixture.of(self._at(X))], self._covered(levels))
        if self.gpd_.shape >= 1:
            warn_of_no_mean("expected shortfall", self.gpd_.shape)
        return like_levels(levels, found)

    def exceedance_probability(self, X: Any, value: ArrayLike) -> Array:
        """Predict P(Y > value).

        Parameters
        ----------
        X : array or frame
        value : float or array
            A number, one value for each row, or a matrix of such columns. Below the lowest curve
            only a lower bound is known, and a `TailWarning` says so.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_values) for a matrix
        """
        rows, values = self._at(X), checked_amounts(value, "value")
        columns = by_row(values, "value", len(rows.curves))
        lowest = self.estimator_.quantile_[0]
        if n_below := np.count_nonzero(columns < rows.curves[:, :1]):
            warnings.warn(
                f"{n_below} values lie below the lowest curve, so their probability of "
                f"{1 - lowest:g} is only a lower bound. Add a lower level to body_quantiles.",
                TailWarning,
                stacklevel=2,
            )
        found = np.minimum(rows.survival(columns), 1 - lowest)
        return found if values.ndim == 2 else found.ravel()

    def quantile_interval(
        self,
        X: Any,
        levels: ArrayLike,
        confidence: float = 0.95,
        *,
        training: tuple[Any, ...] | None = None,
    ) -> tuple[Array, Array]:
        """Compute the confidence interval of quantiles in the tail.

        Parameters
        ----------
        X : array or frame
        levels : float or list of floats
            From the threshold's level up.
        confidence : float
        training : (X, y) or (X, y, sample_weight), optional
            The training data, from which the curves' error is added. Without them the curves count
            as known, and the interval is too narrow wherever they rest on few rows.

        Returns
        -------
        lower, upper : ndarray
        """
        return self._interval(
            GPDFit.quantile, GPDFit.quantile_interval, X, levels, confidence, training
        )

    def expected_shortfall_interval(
        self,
        X: Any,
        levels: ArrayLike,
        confidence: float = 0.95,
        *,
        training: tuple[Any, ...] | None = None,
    ) -> tuple[Array, Array]:
        """Compute the confidence interval of `expected_shortfall`.

        Parameters
        ----------
        X, levels, confidence, training
            As for `quantile_interval`.

        Returns
        -------
        lower, upper : ndarray
        """
        return self._interval(
            GPDFit.expected_shortfall,
            GPDFit.expected_shortfall_interval,
            X,
            levels,
            confidence,
            training,
        )

    def backtest(
        self,
        X: Any,
        y: ArrayLike,
        levels: ArrayLike = (0.95, 0.99, 0.999),
        sample_weight: ArrayLike | None = None,
    ) -> Backtest:
        """Count the new rows that exceed each quantile, beside the number expected.

        Parameters
        ----------
        X : array or frame
        y, sample_weight : array of shape (n_rows,)
        levels : float or list of floats

        Returns
        -------
        Backtest
        """
        response = read_response(y, sample_weight, self.weight_kind)
        sample, weights = response.take(response.weights > 0), response.weights
        rows, covered = self._at(X), self._covered(levels)
        if len(rows.curves) != len(weights):
            raise InputError(f"X has {len(rows.curves)} rows, but y has {len(weights)}.")
        return count_exceedances(sample, rows.exceeded_by(1 - covered)[weights > 0], covered)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the median by minus its shifted pinball risk; `backtest` judges the tail.

        Parameters
        ----------
        X : array or frame
        y, sample_weight : array of shape (n_rows,)

        Returns
        -------
        float
        """
        return -shifted_risk(y, self.predict(X), quantile=0.5, sample_weight=sample_weight)

    def _at(self, X: Any) -> Conditional:
        check_is_fitted(self)
        refuse_distributed("ParetoTailRegressor", X)
        levels, curves = self.estimator_.quantile_, self.estimator_.predict(X)
        scale = np.maximum(curves[:, -1:] - curves[:, levels == 0.5], self.scale_floor_)
        gpd = self.gpd_
        return Conditional(logit(levels), curves, gpd.exceedance_rate, gpd.shape, gpd.scale * scale)

    def _covered(self, levels: ArrayLike) -> Array:
        checked, lowest = checked_levels(levels, "levels"), self.estimator_.quantile_[0]
        if checked.min() < lowest:
            raise InputError(
                f"levels must be at least {lowest:g}, the lowest curve's; got {checked.min():g}. "
                "Add a lower level to body_quantiles."
            )
        return checked

    def _interval(
        self,
        estimate: Callable[..., Any],
        interval: Callable[..., Any],
        X: Any,
        levels: ArrayLike,
        confidence: float,
        training: tuple[Any, ...] | None,
    ) -> tuple[Array, Array]:
        rows, checked = self._at(X), checked_levels(levels, "levels")
        if checked.min() < (top := self.estimator_.quantile_[-1]):
            raise InputError(
                f"Intervals are for the tail, from level {top:g} up; got "
                f"{checked.min():g}. Influence.confidence_band gives a band for a curve."
            )
        ends, scale = (
            np.array(interval(self.gpd_, checked, confidence)),
            rows.scale / self.gpd_.scale,
        )
        if training is None:
            lower, upper = rows.threshold + scale * ends[:, None]
        else:
            curves: list[dict[str, Any]] = [
                {"quantile": level, "weight_kind": self.weight_kind} for level in (0.5, top)
            ]
            influences = (Influence(self.estimator_, *training, **curve) for curve in curves)
            bands = [influence.confidence_band(X, confidence) for influence in influences]
            middle = estimate(self.gpd_, checked)
            lower, upper = with_curve_errors(rows.threshold, scale, middle, ends, bands, top)
        return like_levels(levels, lower), like_levels(levels, upper)
