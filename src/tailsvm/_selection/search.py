"""`SVMSearchCV`: scikit-learn's interface to the searches."""

import copy
import math
import time
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.problem import positives_of
from tailsvm._estimators.protocol import Description, describe
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._runtime.progress import progress
from tailsvm._runtime.threads import serial_blas
from tailsvm._selection import automatic, space
from tailsvm._selection.folds import Data, folds_of
from tailsvm._selection.judge import Entry, Judge, OutOfTime
from tailsvm._selection.paths import Job
from tailsvm._selection.scoring import Scoring
from tailsvm._selection.strategies import STRATEGIES
from tailsvm.losses._base import positive


def _model_has(method: str) -> Any:
    return available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), method)
    )


class SVMSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Choose an estimator's settings on held-out rows, then refit it to all rows.

    Parameters
    ----------
    estimator : KernelQuantileRegressor, RobustSVR or RobustSVC
        Without a `param_grid`, only settings left at their defaults are searched.
    param_grid : dict, list of dicts or None
        Lists of values by parameter name, as for `GridSearchCV`. "random" takes distributions too.
        "nelder_mead" and "pattern" move between the least and the largest value of each list.
    strategy : "auto", "grid", "two_stage", "random", "nelder_mead" or "pattern"
        "auto" chooses transforms, the kernel, a width for each column and λ for each level; given
        a `param_grid`, it is "grid". The others search the width and λ if no grid is given.
    cv : int, "holdout", a splitter or a list of splits
        A number means shuffled folds that share out the classes or the sizes of y, and keep
        `groups` whole. "holdout" validates on a quarter of the rows.
    scoring : None, or a scikit-learn scorer or its name
        None is minus the shifted risk: pinball, absolute, or the classifier's own loss.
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
    best_estimator_, best_params_, best_score_, best_index_, cv_results_, n_splits_
    """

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
    ) -> Self:
        """Search, and refit. Weights count in both fitting and scoring."""
        self._check()
        refuse_distributed("SVMSearchCV.fit", X, y, sample_weight, groups)
        deadline = time.time() + (self.max_time or math.inf)
        model, rng = clone(self.estimator), check_random_state(self.random_state)
        data = Data.of(model, X, y, sample_weight)
        job = Job(
            model,
            data,
            Scoring.of(
                model,
                positives_of(data.dataset.classes),
                self.scoring,
                X,
                sample_weight is not None,
            ),
            deadline,
        )
        least_tested = automatic.LEAST_TESTED if self._is_automatic else 0
        folds = folds_of(self.cv, data, X, groups, rng, least_tested)
        with serial_blas(), progress("Tuning", bool(self.verbose)) as update:
            judge = Judge(job, folds, self.n_jobs or model.n_jobs, update)
            best = self._choose(judge, rng)
            update(0.95, "fitting the best to all rows")
            refitted = self._refit(best, X, y, sample_weight)
            update(1.0, f"best of {len(judge.entries)} candidates")
        self.best_estimator_ = refitted
        self.best_params_ = dict(best.params)
        self.best_score_ = float(best.scores.mean())
        self.best_index_ = judge.entries.index(best)
        self.cv_results_ = judge.results()
        self.n_splits_ = len(folds)
        return self

    @property
    def _is_automatic(self) -> bool:
        return self.strategy == "auto" and self.param_grid is None

    def _check(self) -> None:
        if not isinstance(self.estimator, KernelMachine):
            raise InputError(
                "estimator must be a KernelQuantileRegressor, RobustSVR or RobustSVC; got "
                f"{self.estimator!r}. In a pipeline, make the search the last step."
            )
        settings.check_choice("strategy", self.strategy, ["auto", *STRATEGIES])
        settings.threads(self.n_jobs)
        if self.max_time is not None:
            positive("max_time", self.max_time)
        if not isinstance(self.n_iter, Integral) or self.n_iter < 1:
            raise InputError(f"n_iter must be a whole number from 1 up; got {self.n_iter!r}.")
        if isinstance(self.param_grid, list | tuple) and not self.param_grid:
            raise InputError("param_grid is an empty list; give some values, or None.")

    def _choose(self, judge: Judge, rng: np.random.RandomState) -> Entry:
        try:
            if self._is_automatic:
                return automatic.search(judge)
            grid = self.param_grid
            if grid is None:
                grid = space.default_grid(judge.job)
                if self.strategy == "random":
                    grid = {name: loguniform(min(v), max(v)) for name, v in grid.items()}
            strategy = STRATEGIES["grid" if self.strategy == "auto" else self.strategy]
            strategy(judge, grid, self.n_iter, rng)
        except OutOfTime:
            warnings.warn(
                f"The search reached max_time={self.max_time:g} after {len(judge.entries)} "
                "candidates. The best so far is kept, and may differ between runs.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return judge.best()

    def _refit(self, best: Entry, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        if not np.isfinite(best.scores.mean()):
            raise InputError("No candidate has a finite score on every fold. Check scoring and cv.")
        model = clone(self.estimator).set_params(**best.params)
        own = model.n_jobs
        model.set_params(n_jobs=self.n_jobs or own).fit(X, y, sample_weight)
        return model.set_params(n_jobs=own)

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

    def predict(self, X: Any) -> Array:
        return self._best.predict(X)

    @_model_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self._best.decision_function(X)

    @_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self._best.predict_proba(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score by `scoring`, or else the best estimator's own `score`."""
        if self.scoring is not None:
            refuse_distributed("A search's own scoring", X, y, sample_weight)
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self._best, self.scoring)(self._best, X, y, **extra)
