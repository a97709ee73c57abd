"""`DistributionRegressor`: scikit-learn's interface to the whole conditional distribution."""

import copy
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.settings import check_choice, is_word, threads
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.encoder import Encoder, are_names
from tailsvm._preparation.response import WeightKind
from tailsvm._preparation.table import read_table
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._selection.search import SVMSearchCV
from tailsvm.metrics import crps
from tailsvm.tails._checks import checked_min_shape, read_response
from tailsvm.tails._curves import CurveSearch, describe_curves
from tailsvm.tails._distribution import Distribution
from tailsvm.tails._measures import PredictedRows
from tailsvm.tails._result import METHODS, GPDFit
from tailsvm.tails._suspects import of_suspects
from tailsvm.tails._tail import TailSettings
from tailsvm.tails._training import DistributionFit, train
from tailsvm.tails._warnings import warn_of


class DistributionRegressor(RegressorMixin, BaseEstimator):
    """The whole distribution of y given X: robust curves for the body, and a Pareto tail beyond.

    It tunes itself, and allows for zeros, policy limits and deductibles.

    Parameters
    ----------
    estimator : KernelQuantileRegressor, an SVMSearchCV of one, or None
        Fits curves at the levels 0.1, 0.5 and 0.9, which are blended with those of location-scale
        models by held-out loss. None tunes one: by the full search up to 500 rows, and beyond
        that a Matérn kernel on 300 centres.
    threshold_quantile : float or "auto"
        The level where the tail starts, among the values that are not 0. "auto" gives the tail
        4.5 √n rows, and at most a quarter.
    min_shape : float or None
        The least shape allowed. In any case a tail gets an end only on clear evidence.
    tail_method : "likelihood" or "robust"
        As `method` in `fit_gpd`.
    missing : "model" or "error"
        Whether gaps and unseen categories in X are information, or refused.
    weight_kind : "repeats" or "sampling"
        Whether a weight counts observations, or is an importance in any unit, such as exposure.
    n_jobs : int or None
        Threads; all cores by default. It never changes the result.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    estimator_ : KernelQuantileRegressor or None
        The quantile curves of the values that are not 0, before blending. None without X.
    gpd_ : GPDFit
        The fit to the standardised excesses, with its errors; its threshold is 0.
    threshold_quantile_ : float
    n_exceedances_ : float
        How many observations the tail rests on.
    has_atom_ : bool
        Whether y is exactly 0 with a positive probability.

    Examples
    --------
    >>> import numpy as np
    >>> losses = 1000 * np.random.default_rng(0).pareto(3, size=5000)  # The mean is 500.
    >>> model = DistributionRegressor().fit(None, losses.clip(max=4321), censored=losses > 4321)
    >>> model.predict_distribution(None).mean().round(-2)
    array([500.])
    """

    def __init__(
        self,
        estimator: KernelQuantileRegressor | SVMSearchCV | None = None,
        threshold_quantile: float | str = "auto",
        min_shape: float | None = None,
        tail_method: str = "likelihood",
        *,
        missing: str = "model",
        weight_kind: WeightKind = "repeats",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.threshold_quantile = threshold_quantile
        self.min_shape = min_shape
        self.tail_method = tail_method
        self.missing = missing
        self.weight_kind = weight_kind
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The score is not R².
        tags.input_tags.allow_nan = self.missing == "model"
        return tags

    def __tailsvm_describe__(self) -> Description:
        check_is_fitted(self)
        columns = self.model_.model.encoder.columns
        if self.estimator_ is None:
            return Description(model=self, columns=columns)
        return replace(describe_curves(self), columns=columns)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        censored: ArrayLike | None = None,
        truncated_at: ArrayLike | None = None,
    ) -> Self:
        """Fit the distribution of the uncapped loss, given that it exceeds the least deductible.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns), or None
        y : array of shape (n_rows,)
            The loss from the ground up, capped at its limit.
        sample_weight : array of shape (n_rows,), optional
        censored : array of bool, optional
            True where the loss is at least y, as at a policy limit.
        truncated_at : float or array, optional
            The amount under which a row would not have been recorded, as with a deductible.

        Returns
        -------
        self

        Warns
        -----
        TailWarning
            If the tail rests on few rows, values pile up at limits that are not flagged, or
            `suspects` raise the mean.
        """
        refuse_distributed("DistributionRegressor", X, y, sample_weight)
        level, settings, resources = self._checked()
        search = CurveSearch(self.estimator, X, resources, n_jobs=self.n_jobs, verbose=self.verbose)
        table = None if X is None else read_table(X)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        response = read_response(y, sample_weight, self.weight_kind, censored, truncated_at)
        encoder, encoded = Encoder(()), np.empty((len(response), 0))
        if table is not None:
            if len(table) != len(response):
                raise InputError(f"X has {len(table)} rows, but y has {len(response)}.")
            encoder = Encoder.of(table, response.weights > 0, self.missing)
            encoded = encoder.encode(table)
        with serial_blas():
            data = Dataset(encoded, response, encoder)
            trained, doubts = train(data, search.fit, level, settings, resources, self.verbose)
        self.model_: DistributionFit = trained
        self.estimator_: KernelQuantileRegressor | None = search.estimator
        warn_of(doubts + of_suspects(trained.suspects, self.tail_method))
        return self

    def _checked(self) -> tuple[float | None, TailSettings, Resources]:
        level: Any = None if is_word(self.threshold_quantile, "auto") else self.threshold_quantile
        if not (
            is_word(self.threshold_quantile, "auto")
            or (isinstance(level, Real) and 0.5 <= float(level) < 1)
        ):
            raise InputError(
                f"threshold_quantile must be 'auto', or from 0.5 up to below 1; got {level!r}."
            )
        check_choice("tail_method", self.tail_method, METHODS)
        check_choice("missing", self.missing, ["model", "error"])
        settings = TailSettings(self.tail_method, checked_min_shape(self.min_shape))
        return level, settings, Resources(threads(self.n_jobs))

    def predict_distribution(self, X: Any = None) -> Distribution:
        """Predict each row's distribution.

        Parameters
        ----------
        X : array or frame, or None
            None gives one row, for a model that was fitted without X.

        Returns
        -------
        Distribution
        """
        check_is_fitted(self)
        refuse_distributed("DistributionRegressor", X)
        model, resources = self.model_.model, Resources(threads(self.n_jobs))
        if self.estimator_ is None:
            encoded = curves = np.empty((1 if X is None else np.shape(X)[0], 0))
        elif X is None:
            raise InputError(
                "This model was fitted with X, so it needs rows to predict. For one distribution "
                "of them all, use predict_distribution(X).pooled()."
            )
        else:
            fitted = describe(self.estimator_).fitted
            table = fitted.table(X, type(self).__name__)
            encoded, remarks = model.encoder.encode_new(table, self.missing)
            for remark in remarks:
                warnings.warn(remark, stacklevel=2)
            # The curves saw no rows of 0, so they may know fewer categories.
            is_same = fitted.units.encoder == model.encoder
            theirs = encoded if is_same else fitted.units.encoder.encode(table)
            curves = fitted.predict(theirs, resources)
        with serial_blas():
            parameters = model.parameters(encoded, curves, resources)
        return Distribution(PredictedRows(model, encoded.copy(), parameters, resources))

    def predict(self, X: Any) -> Array:
        """Predict the median.

        Parameters
        ----------
        X : array or frame, or None

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.predict_distribution(X).quantile(0.5)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the distributions by minus `metrics.crps`. Higher is better.

        Parameters
        ----------
        X : array or frame, or None
        y, sample_weight : array of shape (n_rows,)

        Returns
        -------
        float
        """
        return -crps(y, self.predict_distribution(X), sample_weight=sample_weight)

    def suspects(self) -> dict[str, Array]:
        """List the training rows that are too large for the tail of the others, worst first.

        Returns
        -------
        dict of arrays
            "row" is the position in the training data, "value" its y, "probability" the chance
            that such a row is as large, and "effect" how much it raises the pooled mean.
        """
        check_is_fitted(self)
        return {name: column.copy() for name, column in vars(self.model_.suspects).items()}

    def without_suspects(self) -> Self:
        """Make a copy whose tail is fitted without `suspects`. They hardly move the curves.

        Returns
        -------
        DistributionRegressor
        """
        check_is_fitted(self)
        other = copy.copy(self)
        other.model_ = self.model_.without_suspects()
        return other

    @property
    def gpd_(self) -> GPDFit:
        return self.model_.model.splice.tail.gpd

    @property
    def n_exceedances_(self) -> float:
        return self.gpd_.n_exceedances

    @property
    def threshold_quantile_(self) -> float:
        return self.model_.model.splice.residuals.level

    @property
    def has_atom_(self) -> bool:
        return self.model_.model.atom is not None

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.model.encoder.columns)

    @property
    def feature_names_in_(self) -> Array:
        names = self.model_.model.encoder.names
        if not (names and are_names(names)):
            raise AttributeError("feature_names_in_ needs a frame with named columns.")
        return np.array(names, object)
