"""`SVMSearchCV`: scikit-learn's interface to the searches."""

import copy
import math
import time
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError, Message, Parameter
from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.logistic import KernelLogisticRegression
from tailsvm._estimators.protocol import Description, describe, spec_of
from tailsvm._estimators.tariff.policies import PolicyData
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._runtime.progress import Update, progress
from tailsvm._runtime.threads import serial_blas
from tailsvm._selection import automatic, space, tariffs
from tailsvm._selection.folds import Data, folds_of
from tailsvm._selection.paths import Job
from tailsvm._selection.scoring import Scoring
from tailsvm._selection.strategies import STRATEGIES
from tailsvm._selection.validator import Entry, OutOfTime, Validator
from tailsvm.losses._base import positive


class _SearchStopped(Message, ConvergenceWarning):
    """A search ran out of time."""


class SVMSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Choose an estimator's settings on held-out rows, then refit it to all rows.

    Parameters
    ----------
    estimator : KernelQuantileRegressor, RobustSVR, RobustSVC or KernelTweedieRegressor
        Without a `param_grid`, only settings left at their defaults are searched.
    param_grid : dict, list of dicts or None
        Lists of values by parameter name, as for `GridSearchCV`. "random" takes distributions too.
        "nelder_mead" and "pattern" move between the least and the largest value of each list.
    strategy : "auto", "grid", "two_stage", "random", "nelder_mead" or "pattern"
        "auto" chooses transforms, the kernel, its centres, and λ and a shift for each level; given
        a `param_grid`, it is "grid". The others search the width and λ if no grid is given.
    cv : int, "holdout", a splitter or a list of splits
        A number means shuffled folds that share out the classes or the sizes of y, and keep
        `groups` whole. "holdout" validates on a quarter of the rows.
    scoring : None, or a scikit-learn scorer or its name
        None is minus the shifted risk: pinball, absolute, or the classifier's own loss.
        For a tariff it is minus the mean deviance, and a scorer gets rates, weighted by exposure.
    n_jobs : int or None
        Tasks run at once; all cores by default. It never changes the result.
    random_state : int, RandomState or None
        Seeds the folds, and the draws of "random".
    max_time : float or None
        Seconds after which the best candidate so far is refitted, with a warning.
    n_iter : int
        The most candidates that "random", "nelder_mead" or "pattern" scores.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    best_estimator_ : estimator
        The estimator with `best_params_`, fitted to all rows.
    best_params_ : dict
        The settings that the search chose.
    best_score_ : float
        Their mean score on the held-out rows.
    best_index_ : int
        Their row in `cv_results_`.
    cv_results_ : dict
        Every candidate and its scores, as from `GridSearchCV`.
    n_splits_ : int
        The number of folds.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelQuantileRegressor, SVMSearchCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (300, 1))
    >>> y = 10 * np.sin(X[:, 0]) + rng.normal(size=300)
    >>> search = SVMSearchCV(KernelQuantileRegressor([0.15, 0.85])).fit(X, y)
    >>> search.predict([[np.pi / 2]]).round()
    array([[ 9., 11.]])
    """

    # Under metadata routing, the search asks for these without being told to.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: KernelMachine,
        param_grid: Any = None,
        strategy: str = "auto",
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        max_time: float | None = None,
        *,
        n_iter: int = 40,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.strategy = strategy
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.max_time = max_time
        self.n_iter = n_iter
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        return copy.deepcopy(get_tags(self.estimator))

    def __tailsvm_describe__(self) -> Description:
        return replace(describe(self._best), tuned=tuple(self.best_params_))

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Search, and refit the best candidate to all rows.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_columns)
            As the estimator takes it, in memory.
        y : array of shape (n_rows,)
            Numbers, or a classifier's labels.
        sample_weight : array of shape (n_rows,), optional
            Weights count in both fitting and scoring.
        groups : array of shape (n_rows,), optional
            Rows of one group stay in one fold, and a tariff is fitted with them. Without groups,
            copies of a row and rows that are plainly one risk again stay in one fold.
        exposure, offset : arrays of shape (n_rows,), optional
            For a `KernelTweedieRegressor`.

        Returns
        -------
        self
        """
        fit_search(self, X, y, sample_weight, groups, **_given(exposure=exposure, offset=offset))
        return self

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def classes_(self) -> Array:
        return self._best.classes_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._best.feature_names_in_

    def predict(
        self,
        X: Any,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Array:
        """Predict by the best estimator.

        Parameters
        ----------
        X : array or frame with the columns of training
        exposure, offset, groups : arrays of shape (n_rows,), optional
            For a `KernelTweedieRegressor`.

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_levels) for a list of quantiles
        """
        return self._best.predict(X, **_given(exposure=exposure, offset=offset, groups=groups))

    @available_if(lambda self: callable(_inner(self).decision_function))
    def decision_function(self, X: Any) -> Array:
        """The best classifier's decision values.

        Parameters
        ----------
        X : array or frame with the columns of training

        Returns
        -------
        array of shape (n_rows,) for two classes, or else (n_rows, n_classes)
        """
        return self._best.decision_function(X)

    @available_if(lambda self: callable(_inner(self).predict_proba))
    def predict_proba(self, X: Any) -> Array:
        """The best classifier's class probabilities, if its loss is the logistic one.

        Parameters
        ----------
        X : array or frame with the columns of training

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        return self._best.predict_proba(X)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Score the best estimator on these rows.

        Parameters
        ----------
        X : array or frame with the columns of training
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
        exposure, offset : arrays of shape (n_rows,), optional
            For a `KernelTweedieRegressor`.

        Returns
        -------
        float
            The score by `scoring`, or else the best estimator's own `score`.
        """
        if self.scoring is not None:
            refuse_distributed("A search's own scoring", X, y, sample_weight)
        extra = _given(sample_weight=sample_weight, exposure=exposure, offset=offset)
        if self.scoring is not None and describe(self).mean:
            return tariffs.score(
                self._best, self.scoring, PolicyData(X, y, sample_weight, exposure, offset)
            )
        return check_scoring(self._best, self.scoring)(self._best, X, y, **extra)


def _given(**columns: Any) -> dict[str, Any]:
    return {name: column for name, column in columns.items() if column is not None}


def _inner(search: SVMSearchCV) -> Any:
    return vars(search).get("best_estimator_", search.estimator)


def fit_search(
    search: SVMSearchCV,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    **columns: Any,
) -> Array | None:
    """Fit `search`. The default search returns its winner's out-of-fold predictions.

    They are by row and function, in y's units, and NaN where a row was not tested. Other
    strategies, and a search that runs out of time, return None. So does that of a tariff, whose
    further `columns` are its exposure and its offset.
    """
    _check(search)
    refuse_distributed("SVMSearchCV.fit", X, y, sample_weight, groups, *columns.values())
    with serial_blas(), progress("Tuning", bool(search.verbose)) as update:
        found, out_of_fold = _choose(search, (X, y, sample_weight), groups, update, columns)
        update(1.0, f"best of {len(found['cv_results_']['params'])} candidates")
    model = clone(search.estimator).set_params(**found["best_params_"])
    own = {"n_jobs": model.n_jobs, "verbose": model.verbose}
    model.set_params(n_jobs=search.n_jobs or model.n_jobs, verbose=search.verbose or model.verbose)
    if spec_of(model).kind == "mean":
        columns |= _given(groups=groups)
    model.fit(X, y, sample_weight, **columns)
    for name, value in (found | {"best_estimator_": model.set_params(**own)}).items():
        setattr(search, name, value)
    return out_of_fold


def _check(search: SVMSearchCV) -> None:
    if not isinstance(search.estimator, KernelMachine):
        raise InputError(
            "estimator must be a KernelQuantileRegressor, RobustSVR, RobustSVC or "
            f"KernelTweedieRegressor; got {search.estimator!r}. In a pipeline, make the search the "
            "last step."
        )
    if isinstance(search.estimator, KernelLogisticRegression):
        raise InputError(
            "A KernelLogisticRegression tunes itself, so it needs no search. To compare its "
            "settings, use scikit-learn's GridSearchCV."
        )
    settings.check_choice("strategy", search.strategy, ["auto", *STRATEGIES])
    settings.threads(search.n_jobs)
    if search.max_time is not None:
        positive("max_time", search.max_time)
    if not isinstance(search.n_iter, Integral) or search.n_iter < 1:
        raise InputError(f"n_iter must be a whole number from 1 up; got {search.n_iter!r}.")
    if isinstance(search.param_grid, list | tuple) and not search.param_grid:
        raise InputError("param_grid is an empty list; give some values, or None.")


def _choose(
    search: SVMSearchCV,
    rows: tuple[Any, Any, Any],
    groups: Any,
    update: Update,
    columns: dict[str, Any],
) -> tuple[dict[str, Any], Array | None]:
    """The fitted attributes but for the estimator. The encoded rows are freed before its refit."""
    (X, _, sample_weight), deadline = rows, time.time() + (search.max_time or math.inf)
    model, rng = clone(search.estimator), check_random_state(search.random_state)
    is_automatic = search.strategy == "auto" and search.param_grid is None
    is_automatic &= not space.needs_exact_fits(spec_of(model), X)
    data = Data.of(model, *rows, groups, **columns, may_restrict=is_automatic)
    scoring = Scoring.of(model, data, search.scoring, X, sample_weight is not None)
    folds = folds_of(search.cv, data, X, groups, rng, automatic.LEAST_TESTED * is_automatic)
    job, out_of_fold = Job(model, data, scoring, deadline), None
    validator = Validator(job, folds, search.n_jobs or model.n_jobs, update)
    try:
        if is_automatic:
            best, out_of_fold = automatic.search(validator)
        else:
            best = _by_strategy(search, validator, rng)
    except OutOfTime:
        best = validator.best()
        warnings.warn(
            _SearchStopped(
                "The search reached ",
                Parameter("max_time", search.max_time),
                f" after {len(validator.entries)} candidates. The best so far is kept, and may "
                "differ between runs.",
            ),
            stacklevel=4,
        )
    if not np.isfinite(best.scores.mean()):
        raise InputError("No candidate has a finite score on every fold. Check scoring and cv.")
    found = {
        "best_params_": dict(best.params),
        "best_score_": float(best.scores.mean()),
        "best_index_": validator.entries.index(best),
        "cv_results_": validator.results(),
        "n_splits_": len(folds),
    }
    return found, out_of_fold


def _by_strategy(search: SVMSearchCV, validator: Validator, rng: np.random.RandomState) -> Entry:
    grid = search.param_grid
    if grid is None and search.strategy == "auto":
        grid = space.automatic_grid(validator.job)
    elif grid is None:
        grid = space.default_grid(validator.job)
        if search.strategy == "random":
            grid = {name: loguniform(min(v), max(v)) for name, v in grid.items()}
    strategy = STRATEGIES["grid" if search.strategy == "auto" else search.strategy]
    strategy(validator, grid, search.n_iter, rng)
    return validator.best()
