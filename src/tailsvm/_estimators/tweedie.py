"""Expected counts and costs."""

import math
import time
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.protocol import spec_of
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import scoring, tables
from tailsvm._estimators.tariff.fitting import fit_locally
from tailsvm._estimators.tariff.learning import Limits
from tailsvm._estimators.tariff.policies import PolicyData, checked_exposure
from tailsvm._preparation.response import per_row
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed, without_remote_rows
from tailsvm._runtime.threads import serial_blas
from tailsvm.kernels import Kernel
from tailsvm.losses import Tweedie


class KernelTweedieRegressor(RegressorMixin, KernelMachine):
    """Expected claim counts, sizes or costs, as a tariff: E[y] = exposure · exp(f(x) + offset).

    It needs no search: `fit` chooses the parts of f and their penalties by the evidence. Fitted
    totals equal observed totals.

    Parameters
    ----------
    power : float, default=1
        1 for counts (Poisson), 2 for sizes (gamma), and between them for costs that are mostly 0.
    kernel : str or Kernel, default="additive"
        "additive" has a part for each column, and for the interactions that the rows support.
        "linear" gives a GLM with a ridge penalty.
    interactions : "auto" or bool, default="auto"
        With False, the additive kernel gives a plain multiplicative tariff.
    cap : float, "auto" or None, default=None
        The curves see min(y, cap), and the amounts above come back as one factor, `loading_`.
        "auto" caps one claim in twenty. Without a cap, one claim can move the fit without limit.
    excess_weight : float or "auto", default="auto"
        Without a cap, the share that the curves see of what the costliest risks have above
        `excess_threshold_`. For the additive kernel and a power above 1, "auto" is the credibility
        of that excess: low while it shows no pattern of its own. 1 fits y as it is.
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
    cap_ : float or None
        The cap that was used.
    loading_ : float
        The total of y over the total of the capped y.
    excess_weight_, excess_threshold_ : float
        The weight used, and the amount above a risk's share of the total from which it applies.
        They are 1 and infinity if it applies nowhere.
    balance_ : float
        The factor that makes the fitted total equal the capped one. It is 1 for counts.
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
    interactions: bool | str
    cap: float | str | None
    excess_weight: float | str

    def __init__(
        self,
        power: float = 1.0,
        *,
        kernel: str | Kernel = "additive",
        interactions: bool | str = "auto",
        cap: float | str | None = None,
        excess_weight: float | str = "auto",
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
        cap, interactions = self.cap, self.interactions
        is_amount = isinstance(cap, Real) and not isinstance(cap, bool) and 0 < cap < math.inf
        if not (cap is None or is_amount or is_word(cap, "auto")):
            raise InputError(f'cap must be a positive amount, "auto" or None; got {cap!r}.')
        weight = self.excess_weight
        if not (is_word(weight, "auto") or (isinstance(weight, Real) and 0 <= float(weight) <= 1)):
            raise InputError(f'excess_weight must lie from 0 to 1, or be "auto"; got {weight!r}.')
        if not (is_word(interactions, "auto") or isinstance(interactions, bool | np.bool_)):
            raise InputError(f'interactions must be "auto", True or False; got {interactions!r}.')
        if is_word(self.kernel, "precomputed"):
            raise InputError(
                "A tariff needs the columns of X, so its kernel cannot be precomputed."
            )
        spec = self._spec("mean")
        if not (interactions or is_word(self.kernel, "linear") or spec.is_additive):
            raise InputError('interactions=False needs kernel="additive" or "linear".')
        return replace(spec, loss=Tweedie(self.power), interactions=bool(interactions))

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        tariff = fitted.tariff
        self.cap_, self.loading_, self.balance_ = tariff.rates.cap, tariff.loading, tariff.balance
        self.dispersion_, excess = tariff.dispersion, tariff.rates.excess
        self.excess_weight_ = excess.weight if excess else 1.0
        self.excess_threshold_ = excess.threshold if excess else math.inf

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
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

        Returns
        -------
        self
        """
        spec, began = spec_of(self), time.monotonic()
        data = PolicyData(X, y, sample_weight, exposure, offset)
        fit, limits = fit_locally, Limits.of(self)
        if is_distributed(*data) and y is not None:
            from tailsvm._estimators.tariff.cluster import fit_on_cluster as fit
        with serial_blas():
            fitted = fit(spec, limits, data, self._fitted if spec.warm_start else None, began)
        self.__tailsvm_adopt__(tables.in_declared_order(fitted, without_remote_rows(X)))
        return self

    def predict(
        self, X: Any, exposure: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Array:
        """Predict each row's mean.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask
        exposure : array of shape (n_rows,) or a number, default=1
            In the unit of training.
        offset : array of shape (n_rows,) or a number, default=0

        Returns
        -------
        array of shape (n_rows,)
            It is a lazy Dask array if X is on Dask.
        """
        return self._means(X, None, exposure=exposure, offset=offset)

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
        tables.half_width(np.zeros(1), confidence)
        limits = self._means(X, confidence, exposure=exposure, offset=offset)
        return limits[:, 0], limits[:, 1]

    def _means(self, X: Any, confidence: float | None, exposure: Any, offset: Any) -> Any:
        """The means, or with a `confidence` their limits in two columns."""
        fitted = self._model
        if is_distributed(X, exposure, offset):
            from tailsvm._estimators.tariff.cluster import lazy_means

            return lazy_means(self, X, confidence, exposure, offset)
        encoded = self._encoded(X)
        t = fitted.values(encoded, settings.resources(self))[:, 0] + fitted.tariff.log_level
        t += 0.0 if offset is None else per_row(offset, "offset", len(t))
        exposure = checked_exposure(exposure, len(t))
        if confidence is None:
            return exposure * tables.exp(t)
        with serial_blas():
            variance = fitted.tariff.effects.variance(fitted, encoded)
        reach = tables.half_width(variance + fitted.tariff.loading_variance, confidence)
        return exposure[:, None] * tables.exp(np.column_stack([t - reach, t + reach]))

    def _encoded(self, X: Any) -> Array:
        encoded, remarks = self._model.encode(X, self.missing, type(self).__name__)
        for remark in remarks:
            warnings.warn(remark, stacklevel=4)
        return encoded

    def relativities(
        self, column: str | int, at: ArrayLike | None = None, confidence: float = 0.95
    ) -> dict[str, Array]:
        """Tabulate the factor by which a column multiplies the rate.

        A relativity of 1 is the column's geometric mean over the training exposure.

        Parameters
        ----------
        column : str or int
            Its name, or its position.
        at : array-like, optional
            The values wanted. By default, all those of training, or about 100 if a number had
            more than 1,000. An ordered category keeps its order. A gap comes last,
            as None, NaN or NaT.
        confidence : float, default=0.95

        Returns
        -------
        dict of arrays
            "value", "relativity", "lower" and "upper"; and the training totals "exposure",
            "observed" and "expected", where a number counts for the nearest default value.
        """
        return tables.relativities(self._model, column, at, confidence)

    def contributions(self, X: Any) -> dict[str | int, Array]:
        """Split each row's rate into factors, whose product is `predict(X)`.

        Parameters
        ----------
        X : array or frame with the columns of training

        Returns
        -------
        dict of arrays of shape (n_rows,)
            "base", which includes the loading; each column's relativity; and "interactions".
        """
        return tables.contributions(self._model, self._encoded(X), settings.resources(self))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Score the predictions for some rows.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset
            As for `fit`.

        Returns
        -------
        float
            The share of deviance explained: 1 for a perfect fit, 0 for these rows' mean rate.
        """
        data = PolicyData(X, y, sample_weight, exposure, offset)
        if is_distributed(*data):
            from tailsvm._estimators.tariff.cluster import deviance_sums

            return scoring.explained(deviance_sums(self, data), self.power)
        return scoring.explained(scoring.deviance_sums(self, *data), self.power)

    @property
    def importances_(self) -> dict[str | int, float]:
        """Each factor's share in the summed variances of the factors' logarithms."""
        variances = tables.variances(self._model)
        whole = sum(variances.values()) or 1.0
        return {name: variance / whole for name, variance in variances.items()}

    @property
    def interactions_(self) -> list[tuple[tuple[str | int, ...], float]]:
        """The sets of columns that interact, each with its importance, the strongest first."""
        names, joint = self._model.units.encoder.names, self._model.tariff.effects.joint
        whole = sum(tables.variances(self._model).values()) if joint else 1.0
        ranked = sorted(joint, key=lambda columns: -joint[columns])
        return [(tuple(names[at] for at in each), joint[each] / whole) for each in ranked]

    @property
    def intercept_(self) -> float:
        """With the linear kernel, the log rate at X = 0, before `balance_` and `loading_`."""
        return super().intercept_ + math.log(self._model.tariff.rates.unit)
