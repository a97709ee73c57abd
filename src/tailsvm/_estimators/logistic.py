"""Outcomes of yes or no, as a scorecard."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassifierMixin

from tailsvm._estimators import settings
from tailsvm._estimators.base import evaluate
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff.estimator import TariffModel
from tailsvm._estimators.tariff.factors import RatingFactor
from tailsvm._estimators.tariff.intervals import half_width
from tailsvm._estimators.tariff.policies import PolicyData
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed


class KernelLogisticRegression(ClassifierMixin, TariffModel):
    """The chance of a default, a lapse or any other event, as a scorecard: odds = exp(f(x)).

    It is the model of `KernelTweedieRegressor` with the logit link, and needs no search. Its
    relativities are odds ratios. The fitted number of events equals the observed one.

    Parameters
    ----------
    factors : dict of `RatingFactor` by column, optional
        Constraints, bands and bases. Columns that are not named are learnt.
    interactions : "auto", bool or list of tuples of columns, default="auto"
        Those that the rows support, none, or just these.
    min_rows : int, default=5
        The model keeps no observed total of fewer rows.
    missing : "model" or "error", default="model"
        Whether a missing value in X, or an unseen category, is information or is refused.
    tol, max_iter, max_time, max_memory, n_jobs, verbose
        The duality gap to reach, and the means allowed.

    Attributes
    ----------
    classes_ : array
        The two labels, sorted. The second is the event.
    importances_, interactions_, trends_, heterogeneity_, controls_
        As for `KernelTweedieRegressor`, of the log odds.
    lam_, duality_gap_, converged_, n_iter_
        As for `RobustSVR`.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelLogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> debt = rng.uniform(0, 1, (5000, 1))
    >>> defaulted = rng.random(5000) < np.where(debt[:, 0] > 0.5, 0.5, 0.1)
    >>> model = KernelLogisticRegression().fit(debt, defaulted)
    >>> model.predict_proba([[0.2], [0.8]])[:, 1].round(1)
    array([0.1, 0.5])
    """

    kernel = "additive"

    def __init__(
        self,
        factors: Mapping[str | int, RatingFactor] | None = None,
        interactions: bool | str | Sequence[Sequence[str | int]] = "auto",
        *,
        min_rows: int = 5,
        missing: str = "model",
        tol: float = 1e-5,
        max_iter: int | None = None,
        max_time: float | None = None,
        max_memory: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __tailsvm_spec__(self) -> Spec:
        names = "missing", "tol", "max_iter", "max_time", "max_memory", "n_jobs", "verbose"
        given = {name: vars(self)[name] for name in names}
        interactions = bool(Settings.of(self).interactions)
        return Spec(
            "classification", "logistic", kernel="additive", interactions=interactions, **given
        )

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        self.classes_ = fitted.classes

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Fit the log odds of the second class.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns), in memory or on Dask
            Numbers, dates, durations and, in a frame, text or categories. Cells may be missing.
        y : array of shape (n_rows,)
            Any two labels.
        sample_weight : array of shape (n_rows,), optional
            A weight counts repeats of its row.
        groups : array of shape (n_rows,), optional
            Each row's client. Without it, rows that are plainly one client again are taken as one.

        Returns
        -------
        self
        """
        self._fit(PolicyData(X, y, sample_weight, None, None, groups))
        return self

    def predict(self, X: Any) -> Array:
        """Predict each row's likelier label.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows,)
        """
        return evaluate(self, self._with_controls(X), FittedModel.predictions)

    def decision_function(self, X: Any) -> Array:
        """Predict the log odds of the second class.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows,)
        """
        return evaluate(self, self._with_controls(X), FittedModel.decisions)

    def predict_proba(self, X: Any) -> Array:
        """Predict the probabilities of both classes.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows, 2)
        """
        return evaluate(self, self._with_controls(X), FittedModel.probabilities)

    def predict_interval(self, X: Any, confidence: float = 0.95) -> tuple[Array, Array]:
        """Bound the probability of the second class.

        Parameters
        ----------
        X : array or frame with the columns of training
        confidence : float, default=0.95

        Returns
        -------
        lower, upper : arrays of shape (n_rows,)
        """
        half_width(np.zeros(1), confidence)
        encoded = self._encoded(X)
        t = self._model.values(encoded, settings.resources(self))[:, 0]
        lower, upper = expit(self._log_limits(encoded, t, confidence)).T
        return lower, upper

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the labels predicted for some rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            The weighted share that is right.
        """
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import mean_score

            return mean_score(self, self._with_controls(X), y, sample_weight)
        return super().score(X, y, sample_weight)
