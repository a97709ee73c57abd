"""Expected counts and costs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._errors import InputError, Parameter
from tailsvm._estimators import settings
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import intervals, scoring, tables, trends
from tailsvm._estimators.tariff.estimator import TariffModel
from tailsvm._estimators.tariff.factors import RatingFactor
from tailsvm._estimators.tariff.large_claims import LargeClaims
from tailsvm._estimators.tariff.policies import PolicyData, checked_exposure
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._preparation.groups import read_groups
from tailsvm._preparation.response import per_row
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.losses import Tweedie

_ROUTING = (
    "In GridSearchCV or cross_val_score, first call "
    "sklearn.set_config(enable_metadata_routing=True), so that it reaches `score` too."
)


class KernelTweedieRegressor(RegressorMixin, TariffModel):
    """Expected claim counts, sizes or costs, as a tariff: E[y] = exposure · exp(f(x) + offset).

    It needs no search: `fit` chooses the terms of f and their penalties by the evidence. Fitted
    totals equal observed totals.

    Parameters
    ----------
    power : float, default=1
        1 for counts (Poisson), 2 for sizes (gamma), and between them for costs that are mostly 0.
    kernel : str or Kernel, default="additive"
        "additive" has a term for each column, and for the interactions that the rows support.
        "linear" gives a GLM with a ridge penalty.
    factors : dict of `RatingFactor` by column, optional
        Constraints, bands, bases and controls. Columns that are not named are learnt.
    interactions : "auto", bool or list of tuples of columns, default="auto"
        Those that the rows support, none, or just these.
    cap : float, "auto" or None, default=None
        With an amount, the curves see min(y, cap), and the rest comes back as one factor,
        `loading_`. "auto" treats large claims as `excess_weight` does, however light their tail.
    excess_weight : float or "auto", default="auto"
        For the additive kernel and a power above 1, "auto" gives each risk a threshold if the tail
        is heavy. What lies above it follows the ordinary claims, and departs from them on evidence.
        A number is the share that the curves see of the excess over one threshold, and 1
        fits y as it is.
    min_rows : int, default=5
        The model keeps no observed total of fewer rows.
    lam : float or "auto", default="auto"
        The penalty λ on ‖f‖², beside the mean half deviance.
    width, gamma, degree, coef0, feature_transform
        As for `RobustSVR`. The additive kernel takes none of them.
    standardize : bool, default=True
        Whether y is counted in its mean, and for other kernels than the additive, X is scaled.
    missing : "model" or "error", default="model"
        Whether a gap in X, or an unseen category, is information or is refused.
    n_centers : int, optional
        Restrict f to so many centres. By default, kernels other than the additive and the linear
        get 500 on more than 5,000 distinct rows.
    tol, max_iter, max_time, max_memory, n_jobs, warm_start, verbose
        The duality gap to reach, and the means allowed.

    Attributes
    ----------
    large_claims_ : dict or None
        The median claim's "threshold", and the "share" of the price that lies above the thresholds.
    cap_ : float or None
        The cap, or for "auto" the median claim's.
    loading_ : float
        The total of y over the total of the capped y.
    excess_weight_, excess_threshold_ : float
        The weight, or for "auto" the credibility of the excess's own pattern, and its threshold.
        They are 1 and infinity if y is fitted as it is.
    balance_ : float
        The factor that makes the fitted total equal the capped one.
    trends_ : dict
        For each column of dates or years, the "rate" a year, with its 95% "lower" and "upper".
    heterogeneity_, period_variance_ : float
        The variance of a policyholder's own factor, and of a year's log level about the trend.
    has_exposure_, has_offset_ : bool
        Whether `score` needs an exposure, and whether it and `predict` need an offset.
    controls_ : list
        The columns that were averaged out, and that X may lack.
    dispersion_ : float
        Pearson's φ, where the capped y has the variance φ · exposure · rate ** power.
    importances_ : dict
        Each column's share, and the "interactions"' share, in the variance of the log factors.
    interactions_ : list of (tuple of column names, float)
        The additive kernel's interactions, each with its share, the strongest first.
    coef_, intercept_
        With the linear kernel, the log rate's terms, before `balance_` and `loading_`.
    lam_, duality_gap_, converged_, n_iter_, n_centers_
        As for `RobustSVR`.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelTweedieRegressor
    >>> rng = np.random.default_rng(0)
    >>> age, years = rng.integers(18, 80, (5000, 1)), rng.uniform(0.5, 1, 5000)
    >>> claims = rng.poisson(years * np.where(age[:, 0] < 30, 0.8, 0.4))
    >>> model = KernelTweedieRegressor().fit(age, claims, exposure=years)
    >>> young, old = model.relativities(0, at=[22, 60])["relativity"]
    >>> round(young / old)
    2
    >>> bool(np.isclose(model.predict(age, exposure=years).sum(), claims.sum()))
    True
    """

    power: float
    __metadata_request__fit: ClassVar = {"exposure": True, "offset": True, "groups": True}
    __metadata_request__score: ClassVar = {"exposure": True, "offset": True, "groups": False}

    def __init__(
        self,
        power: float = 1.0,
        *,
        kernel: str | Kernel = "additive",
        factors: Mapping[str | int, RatingFactor] | None = None,
        interactions: bool | str | Sequence[Sequence[str | int]] = "auto",
        cap: float | str | None = None,
        excess_weight: float | str = "auto",
        min_rows: int = 5,
        lam: float | str = "auto",
        width: float | ArrayLike | str = "auto",
        gamma: float | ArrayLike | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        standardize: bool = True,
        feature_transform: str | None = None,
        missing: str = "model",
        n_centers: int | None = None,
        tol: float = 1e-5,
        max_iter: int | None = None,
        max_time: float | None = None,
        max_memory: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def __tailsvm_spec__(self) -> Spec:
        own = Settings.of(self)
        if is_word(self.kernel, "precomputed"):
            raise InputError(
                "A tariff needs the columns of X, so its kernel cannot be precomputed."
            )
        spec = self._spec("mean")
        if own.needs_terms and not (is_word(self.kernel, "additive") and spec.n_centers is None):
            raise InputError(
                'factors and a list of interactions need kernel="additive", and no n_centers.'
            )
        if not (own.interactions or is_word(self.kernel, "linear") or spec.is_additive):
            raise InputError('interactions=False needs kernel="additive" or "linear".')
        return replace(spec, loss=Tweedie(self.power), interactions=bool(own.interactions))

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        tariff = fitted.tariff
        self.cap_, self.loading_, self.balance_ = tariff.rates.cap, tariff.loading, tariff.balance
        self.has_exposure_, self.has_offset_ = tariff.has_exposure, tariff.has_offset
        self.dispersion_, excess = tariff.dispersion, tariff.rates.excess
        self.excess_weight_ = excess.weight if excess else 1.0
        self.excess_threshold_ = excess.threshold if excess else math.inf
        self.large_claims_ = None
        if isinstance(excess, LargeClaims):
            self.large_claims_ = {"threshold": excess.threshold, "share": excess.share}
        elif self.cap_ is not None:
            self.large_claims_ = {"threshold": self.cap_, "share": 1 - 1 / tariff.loading}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
    ) -> Self:
        """Fit y / exposure with the weight exposure. A `DataWarning` names claims that dominate.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns), in memory or on Dask
            Numbers, dates, durations and, in a frame, text or categories. Cells may be missing.
        y : array of shape (n_rows,)
            Each row's total count or amount.
        sample_weight : array of shape (n_rows,), optional
            A weight counts repeats of its row.
        exposure : array of shape (n_rows,), optional
            Years insured, hours worked or, for sizes, the number of claims; in any unit.
        offset : array of shape (n_rows,), optional
            The logarithm of a factor that is known beforehand.
        groups : array of shape (n_rows,), optional
            Each row's policyholder. Without it, rows that are plainly one risk again count as one.

        Returns
        -------
        self
        """
        self._fit(PolicyData(X, y, sample_weight, exposure, offset, groups))
        return self

    def predict(
        self,
        X: Any,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
    ) -> Array:
        """Predict each row's mean.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask
        exposure : array of shape (n_rows,) or a number, default=1
            In the unit of training.
        offset : array of shape (n_rows,) or a number
            It is needed if the fit had one; 0 says that there is none.
        groups : array of shape (n_rows,), optional
            A policyholder that the fit knew gets its own credibility factor. Without it, and for
            any other, the price is that of a new risk.

        Returns
        -------
        array of shape (n_rows,)
            It is a lazy Dask array if X is on Dask.
        """
        return self._means(X, None, exposure, offset, groups)

    def predict_interval(
        self,
        X: Any,
        confidence: float = 0.95,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> tuple[Array, Array]:
        """Bound each row's mean. The row's own y varies far more.

        Parameters
        ----------
        X, exposure, offset
            As for `predict`.
        confidence : float, default=0.95
            The share of rows whose true mean the intervals should hold.

        Returns
        -------
        lower, upper : arrays of shape (n_rows,)
        """
        intervals.half_width(np.zeros(1), confidence)
        limits = self._means(X, confidence, exposure, offset, None)
        return limits[:, 0], limits[:, 1]

    def _means(
        self, X: Any, confidence: float | None, exposure: Any, offset: Any, groups: Any
    ) -> Any:
        """The means, or with a `confidence` their limits in two columns."""
        experience = self._model.tariff.experience
        self._check_offset(offset)
        if groups is not None and experience is None:
            raise InputError(
                "This tariff was fitted without ",
                Parameter("groups"),
                ", so it knows no policyholder.",
            )
        if is_distributed(X, exposure, offset, groups):
            from tailsvm._estimators.tariff.cluster import lazy_means

            columns = {"exposure": exposure, "offset": offset, "groups": groups}
            return lazy_means(self, self._with_controls(X), confidence, **columns)
        encoded = self._encoded(X)
        t, exposure = self._log_rates(encoded, offset), checked_exposure(exposure, len(encoded))
        if confidence is not None:
            return exposure[:, None] * tables.exp(self._log_limits(encoded, t, confidence))
        own = 1.0 if groups is None else experience(read_groups(groups, len(t)))
        return exposure * own * tables.exp(t)

    def _log_rates(self, encoded: Array, offset: Any) -> Array:
        fitted = self._model
        t = fitted.values(encoded, settings.resources(self))[:, 0] + fitted.tariff.log_level
        return t if offset is None else t + per_row(offset, "offset", len(t))

    def _check_offset(self, offset: Any, advice: str = "") -> None:
        if offset is None and self._model.tariff.has_offset:
            raise InputError(
                "This tariff was fitted with an offset, so its prices need one. Pass ",
                Parameter("offset"),
                f", or 0 if there is none. {advice}".rstrip(),
            )

    def draw_means(
        self,
        X: Any,
        n: int,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        random_state: Any = None,
    ) -> Iterator[Array]:
        """Draw the rows' means as they might be, given the error of the fit.

        Parameters
        ----------
        X, exposure, offset
            As for `predict`.
        n : int
            The number of draws.
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        iterator of n arrays of shape (n_rows,)
        """
        self._check_offset(offset)
        fitted, encoded, rng = self._model, self._encoded(X), np.random.default_rng(random_state)
        t, exposure = self._log_rates(encoded, offset), checked_exposure(exposure, len(encoded))
        error, level = (
            fitted.tariff.effects.errors(fitted, encoded),
            fitted.tariff.loading_variance**0.5,
        )
        return (exposure * tables.exp(t + error(rng) + level * rng.normal()) for _ in range(n))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
    ) -> float:
        """Score the predictions for some rows.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset
            As for `fit`. An exposure or an offset is needed if the fit had one.
        groups : array of shape (n_rows,), optional
            As for `predict`.

        Returns
        -------
        float
            The share of deviance explained: 1 for a perfect fit, 0 for these rows' mean rate.
        """
        if exposure is None and self._model.tariff.has_exposure:
            raise InputError(
                "This tariff was fitted with an exposure, so its score needs one. Pass ",
                Parameter("exposure"),
                f", or 1 for rates. {_ROUTING}",
            )
        self._check_offset(offset, _ROUTING)
        data = PolicyData(self._with_controls(X), y, sample_weight, exposure, offset, groups)
        if is_distributed(*data):
            from tailsvm._estimators.tariff.cluster import deviance_sums

            return scoring.explained(deviance_sums(self, data), self.power)
        return scoring.explained(scoring.deviance_sums(self, *data), self.power)

    @property
    def period_variance_(self) -> float:
        """The variance of a year's log level about the trend; 0 with fewer than three years."""
        return trends.period_variance(self._model, self.power)

    @property
    def intercept_(self) -> float:
        """With the linear kernel, the log rate at X = 0, before `balance_` and `loading_`."""
        return super().intercept_ + math.log(self._model.tariff.rates.unit)
