"""`DistributionRegressor`: scikit-learn's interface to the whole conditional distribution."""

import copy
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from tailsvm._errors import InputError, Parameter
from tailsvm._estimators.protocol import Description, describe
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.settings import check_choice, is_word, threads
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.encoder import Encoder, are_names
from tailsvm._preparation.groups import read_groups
from tailsvm._preparation.response import WeightKind
from tailsvm._preparation.table import read_table
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._runtime.progress import progress
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._selection.search import SVMSearchCV
from tailsvm.metrics import crps
from tailsvm.tails._checks import checked_min_shape, read_response
from tailsvm.tails._curves import CurveSearch, describe_curves
from tailsvm.tails._distribution import Distribution
from tailsvm.tails._exceedances import counts
from tailsvm.tails._history import ClaimHistory, claim_history, read_dates
from tailsvm.tails._incomplete import is_incomplete
from tailsvm.tails._maximum import checked_maxima, maxima_for
from tailsvm.tails._measures import PredictedRows
from tailsvm.tails._residuals import TailSettings
from tailsvm.tails._result import METHODS, GPDFit, TailWarning
from tailsvm.tails._rows import LARGEST
from tailsvm.tails._scoring import cut_crps
from tailsvm.tails._summary import DistributionFit
from tailsvm.tails._training import Training
from tailsvm.tails._warnings import warn_of

_BY_ROW = dict.fromkeys(["sample_weight", "censored", "truncated_at", "maximum"], True)
_UNFLAGGED = (
    "The model was fitted to censored or truncated rows, but these are scored as complete. Pass ",
    Parameter("censored"),
    " and ",
    Parameter("truncated_at"),
    ", or censored=False if none is cut. In cross-validation, first call "
    "sklearn.set_config(enable_metadata_routing=True).",
)


class DistributionRegressor(RegressorMixin, BaseEstimator):
    """The whole distribution of y given X: robust curves for the body, and a long tail beyond.

    It tunes itself, and allows for zeros, fixed benefits, rounded amounts, large claims of a kind
    of their own, repeated rows, trends, policy limits, deductibles and sums insured.

    Parameters
    ----------
    estimator : KernelQuantileRegressor, an SVMSearchCV of one, or None
        Fits curves at the levels 0.1, 0.5 and 0.9, which are blended with those of location-scale
        models by held-out loss. None tunes one: by the full search up to 500 rows, and beyond
        that a Matérn kernel on 150 centres.
    threshold_quantile : float or "auto"
        The level where the tail starts, among the ordinary claims. "auto" averages over several.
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
        The quantile curves of the ordinary claims, before blending. None without X.
    atoms_ : dict of arrays
        Each "value" that has a chance of its own, and its "share" of the training rows.
    has_atom_ : bool
        Whether y is exactly 0, or the least deductible, with a positive probability.
    total_loss_share_ : float or None
        The share of training rows at their maximum; None if there is no maximum.
    has_maximum_ : bool
        Whether the maximum varied by row, so that predictions need it.
    large_claims_ : dict or None
        If large claims follow X in a way of their own: their "share" of the rows, and "median".
    threshold_quantile_ : float
        The level of the likeliest threshold.
    gpd_ : GPDFit
        One plain fit to all the claims above that level, in y's units, for checks and plots.
    n_exceedances_ : float
        How many observations lie above it.
    history_ : object or None
        The claims by year, if `fit` was given `dates`.

    Examples
    --------
    >>> import numpy as np
    >>> losses = 1000 * np.random.default_rng(0).pareto(3, size=5000)  # The mean is 500.
    >>> model = DistributionRegressor().fit(None, losses.clip(max=4321), censored=losses > 4321)
    >>> model.predict_distribution(None).mean().round(-2)
    array([500.])
    """

    __metadata_request__fit: ClassVar = _BY_ROW | {"groups": True}
    __metadata_request__score: ClassVar = _BY_ROW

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
        maximum: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        dates: ArrayLike | None = None,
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
        maximum : float or array, optional
            What no loss can exceed, such as the sum insured; infinite for none. A loss that reaches
            it is a total loss. Without it, a pile of claims at the largest amount is taken as one.
        groups : array of shape (n_rows,), optional
            Labels of the rows that belong to one claim or policyholder. They are held out together,
            and count for as much as they differ. By default, rows that plainly recur are grouped.
        dates : array of shape (n_rows,), optional
            Dates or years of the claims, for `Frequency.from_history`.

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
        settings, resources = self._checked()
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
        if groups is not None:
            response = replace(response, groups=read_groups(groups, len(response)))
        maxima = None if maximum is None else checked_maxima(maximum, response)
        times = None if dates is None else read_dates(dates, len(response))
        with serial_blas(), progress("Distribution", self.verbose) as update:
            data = Dataset(encoded, response, encoder)
            trained, doubts = Training(data, maxima, search, settings, resources, update).run()
        self.model_: DistributionFit = trained
        self.estimator_: KernelQuantileRegressor | None = search.estimator
        self.history_: ClaimHistory | None = None
        if times is not None:
            recorded = np.ones(len(response))
            if (entries := response.truncated_at) is not None:
                with warnings.catch_warnings(action="ignore"):  # Of rows without weight.
                    rows = self.predict_distribution(X, maximum)
                recorded = rows.exceedance_probability(np.nextafter(entries, -np.inf))
                recorded[entries <= trained.model.origin] = 1
            repeats = counts(response) * (response.weights > 0)
            self.history_ = claim_history(times, response.y, repeats, recorded)
        warn_of(doubts)
        return self

    def _checked(self) -> tuple[TailSettings, Resources]:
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
        settings = TailSettings(self.tail_method, checked_min_shape(self.min_shape), level)
        return settings, Resources(threads(self.n_jobs))

    def predict_distribution(self, X: Any = None, maximum: ArrayLike | None = None) -> Distribution:
        """Predict each row's distribution.

        Parameters
        ----------
        X : array or frame, or None
            None gives one row, or one for each maximum, if the model was fitted without X.
        maximum : float or array, optional
            Each row's, as in `fit`. It is needed if it varied there.

        Returns
        -------
        Distribution
        """
        check_is_fitted(self)
        refuse_distributed("DistributionRegressor", X)
        model, resources = self.model_.model, Resources(threads(self.n_jobs))
        if self.estimator_ is None:
            n_rows = np.asarray(maximum).size if X is None else np.shape(X)[0]
            encoded = curves = np.empty((n_rows, 0))
        elif X is None:
            raise InputError(
                "This model was fitted with X, so it needs rows to predict. For one distribution "
                "of them all, use predict_distribution(X).pooled()."
            )
        else:
            fitted = describe(self.estimator_).fitted
            table = fitted.table(X, type(self).__name__)
            encoded, remarks = model.encoder.encode_new(table, self.missing, is_held=True)
            for remark in remarks:
                warnings.warn(remark, stacklevel=2)
            # The curves saw no rows of 0, so they may know fewer categories.
            is_same = fitted.units.encoder == model.encoder
            theirs = encoded if is_same else fitted.units.encoder.encode(table)
            body = model.components[0].body
            curves = fitted.predict(body.inside(theirs) if body else theirs, resources)
        maxima = maxima_for(model.maximum, maximum, len(encoded))
        with serial_blas():
            rows = model.rows(encoded, maxima, curves, resources)
        return Distribution(PredictedRows(model, rows, resources))

    def predict(self, X: Any, maximum: ArrayLike | None = None) -> Array:
        """Predict the median.

        Parameters
        ----------
        X : array or frame, or None
        maximum : float or array, optional
            Each row's, as in `fit`. It is needed if it varied there.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.predict_distribution(X, maximum).quantile(0.5)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        censored: ArrayLike | None = None,
        truncated_at: ArrayLike | None = None,
        maximum: ArrayLike | None = None,
    ) -> float:
        """Score the distributions by minus `metrics.crps`. Higher is better.

        Parameters
        ----------
        X : array or frame, or None
        y, sample_weight : array of shape (n_rows,)
        censored, truncated_at, maximum : array, optional
            As in `fit`. Rows that limits or deductibles have cut are scored on what they show.

        Returns
        -------
        float

        Warns
        -----
        TailWarning
            If the training rows were cut, and neither `censored` nor `truncated_at` is given.
        """
        predicted = self.predict_distribution(X, maximum)
        sample = read_response(y, sample_weight, "sampling", censored, truncated_at)
        if self.model_.was_cut and censored is None and truncated_at is None:
            warnings.warn(TailWarning(*_UNFLAGGED), stacklevel=2)
        if is_incomplete(sample):
            return -cut_crps(sample, predicted)
        return -crps(sample.y, predicted, sample_weight=sample.weights)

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
        other.model_ = self.model_.clean or self.model_
        return other

    @property
    def gpd_(self) -> GPDFit:
        return self.model_.gpd

    @property
    def n_exceedances_(self) -> float:
        return self.gpd_.n_exceedances

    @property
    def threshold_quantile_(self) -> float:
        return self.model_.level

    @property
    def has_atom_(self) -> bool:
        return self.model_.model.origin in self.model_.model.amounts

    @property
    def atoms_(self) -> dict[str, Array]:
        model = self.model_.model
        is_fixed = model.amounts < min(model.maximum.common or np.inf, LARGEST)
        return {"value": model.amounts[is_fixed], "share": self.model_.shares[is_fixed]}

    @property
    def total_loss_share_(self) -> float | None:
        return self.model_.total_share

    @property
    def has_maximum_(self) -> bool:
        return self.model_.model.maximum.common is None

    @property
    def large_claims_(self) -> dict[str, float] | None:
        large = self.model_.large
        return large and dict(zip(["share", "median"], large, strict=True))

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.model.encoder.columns)

    @property
    def feature_names_in_(self) -> Array:
        names = self.model_.model.encoder.names
        if not (names and are_names(names)):
            raise AttributeError("feature_names_in_ needs a frame with named columns.")
        return np.array(names, object)
