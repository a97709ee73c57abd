"""What the three estimators share: the steps of `fit`, and the attributes that it leaves."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from tailsvm._errors import InputError
from tailsvm._estimators import evaluation, settings
from tailsvm._estimators.fitting import Fitted, Limits, Outcome, Problem, solve_all, warn_if_short
from tailsvm._preparation import columns, statistics
from tailsvm._preparation.columns import Encoder, Table
from tailsvm._preparation.precomputed import lookup_of
from tailsvm._preparation.rows import Rows, checked_weights
from tailsvm._preparation.units import Recipe, Units, merged_rows, units_of
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed, refuse_distributed
from tailsvm._runtime.threads import serial_blas
from tailsvm._solvers.problem import Objective
from tailsvm._solvers.responses import check_size
from tailsvm._solvers.workspace import Start, Workspace, memory_needed
from tailsvm.kernels import Kernel
from tailsvm.kernels._standard import Lookup
from tailsvm.losses import Loss


class KernelMachine(BaseEstimator, ABC):
    """A subclass reads its y, and says which losses to fit. docs/api.md has the parameters."""

    kernel: str | Kernel
    tol: float
    fit_intercept: bool
    standardize: bool
    feature_transform: str | None
    max_iter: int | None
    max_time: float | None
    warm_start: bool
    verbose: bool

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names, as scikit-learn requires."""
        for name, value in parameters.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @abstractmethod
    def _check_own(self) -> None:
        """Refuse bad values of the subclass's own parameters."""

    @abstractmethod
    def _losses(self, rows: Rows, units: Units, kernel: Kernel, spread: float) -> list[Loss]:
        """One loss for each function, in the solver's units."""

    def _read_y(self, y: Array, weights: Array, is_training: bool) -> tuple[Array, Array]:
        """y as floats, and the weights to fit with."""
        if isinstance(y[0], str):
            raise InputError(
                f"y must hold numbers, not text like {y[0]!s}; for labels use RobustSVC."
            )
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), weights

    def _positives(self) -> tuple[int, ...]:
        return ()

    def _recipe(self) -> Recipe:
        return Recipe(
            self.standardize,
            asinh_features=self.feature_transform is not None,
            asinh_target=getattr(self, "target_transform", None) is not None,
            is_classifier=bool(self._positives()),
            is_precomputed=self._is_precomputed,
        )

    @property
    def _is_precomputed(self) -> bool:
        return settings.is_word(self.kernel, "precomputed")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to an array or a frame, in memory or on Dask. A weight counts repeats of its row."""
        draft = copy.copy(self)  # An error or Ctrl-C must leave this estimator as it was.
        with serial_blas():
            draft._fit(X, y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._check_own()
        settings.check_shared(self)
        deadline = time.monotonic() + (self.max_time or math.inf)
        limits = Limits(self.tol, self.max_iter, deadline, bool(self.verbose))
        if is_distributed(X, y, sample_weight) and y is not None:
            from tailsvm._estimators import cluster_fit

            problem, outcomes = cluster_fit.solve(self, X, y, sample_weight, limits)
        else:
            problem = self._pose(X, y, sample_weight)
            problem, outcomes = self._solve(problem, self._workspace(problem), limits)
        self._adopt(problem, outcomes)
        warn_if_short(outcomes, problem.objectives)

    def _workspace(self, problem: Problem) -> Workspace:
        rows, resources = problem.rows, settings.resources(self)
        resources = replace(resources, memory=resources.memory - self._memory_held(len(rows.y)))
        return Workspace(problem.kernel, rows.X, rows.p, resources)

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, is_training: bool
    ) -> tuple[Table, Array, Array]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        table = self._read_X(X, is_training)
        labels = column_or_1d(y, warn=True)
        if len(labels) != len(table):
            raise InputError(f"X has {len(table)} rows, but y has {len(labels)}.")
        return table, *self._read_y(labels, checked_weights(sample_weight, len(table)), is_training)

    def _read_X(self, X: Any, is_training: bool = False) -> Table:
        if not is_training:
            check_is_fitted(self)
        # Wrong names explain more than the bad values that they cause.
        if columns.is_frame(X):
            validate_data(self, X, reset=is_training, skip_check_array=True)
            return columns.read(X)
        table = columns.read(X)
        validate_data(self, table.matrix, reset=is_training, skip_check_array=True)
        return table

    def _pose(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        """The problem that the parameters and the data define."""
        table, responses, weights = self._read(X, y, sample_weight, is_training=True)
        encoder = Encoder.of(table, weights > 0)
        self._check_memory(len(table), 1 if self._is_precomputed else len(encoder.owners))
        raw = merged_rows(table, responses, weights, encoder, self._is_precomputed)
        lookup = lookup_of(encoder.encode(table)) if self._is_precomputed else None
        return self._pose_on(raw, encoder, raw.fingerprint(), lookup)

    def _pose_on(
        self, raw: Rows, encoder: Encoder, fingerprint: str, lookup: Kernel | None = None
    ) -> Problem:
        """The problem on merged rows. `lookup` is the kernel, if that is precomputed."""
        units = units_of(raw, encoder, self._recipe())
        rows, kernel, width = units.scaled(raw), lookup, None
        if kernel is None:
            kernel, width = settings.kernel_and_width(self, rows, encoder)
        objectives = self._objectives(rows, units, kernel)
        return Problem(rows, units, kernel, objectives, fingerprint, self._positives(), width)

    def _objectives(self, rows: Rows, units: Units, kernel: Kernel) -> tuple[Objective, ...]:
        spread = 1.0 if self._positives() else statistics.response_spread(rows.y, rows.weights)
        if not 1e-100 < spread < 1e100:
            raise InputError(f"y's spread of {spread:.3g} is too extreme; use standardize=True.")
        losses = self._losses(rows, units, kernel, spread)
        check_size(losses[0], rows.y)
        lams = settings.lams(self, losses, spread, rows.total)
        return tuple(
            Objective(loss, float(lam), bool(self.fit_intercept), spread)
            for loss, lam in zip(losses, lams, strict=True)
        )

    def _pose_again(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        """The fitted problem, with all its settings frozen, from the same training data."""
        refuse_distributed("Influence, and whatever rests on it,", X, y, sample_weight)
        if self._fitted.is_distributed:
            raise InputError(
                "Influence, and whatever rests on it, cannot run on a model of distributed rows. "
                "Fit the same settings to rows that fit in memory."
            )
        table, responses, weights = self._read(X, y, sample_weight, is_training=False)
        fitted, kernel = self._fitted, self.functions_[0].kernel
        units = fitted.units
        raw = merged_rows(table, responses, weights, units.encoder, units.features is None)
        if raw.fingerprint() != fitted.fingerprint:
            raise InputError(
                "X, y and sample_weight are not the data that the model was fitted to."
            )
        if units.features is None:
            kernel = lookup_of(units.encoder.encode(table))
        rows = units.scaled(raw)
        return Problem(rows, units, kernel, fitted.objectives, fitted.fingerprint, fitted.positives)

    def _memory_held(self, n_rows: int) -> int:
        """The bytes that finished functions keep for each row while the last one is solved."""
        count = len(self._positives()) or np.size(getattr(self, "quantile", 0.5))
        return 18 * n_rows * (count - 1)

    def _check_memory(self, n_rows: int, n_features: int) -> None:
        needed = memory_needed(n_rows, n_features) + self._memory_held(n_rows)
        allowed = settings.resources(self).memory
        if needed > allowed:
            raise InputError(
                f"{n_rows:,} rows of {n_features} features need max_memory of at least "
                f"{needed} bytes ({needed / 1e6:,.0f} MB), but it is {allowed:.0f}."
            )

    def _solve(
        self, problem: Problem, workspace: Workspace, limits: Limits
    ) -> tuple[Problem, list[Outcome]]:
        return problem, solve_all(problem, workspace, limits, self._warm_starts(problem))

    def _warm_starts(self, problem: Problem) -> list[Start] | None:
        """The last fit's functions, if it had as many of them, and as many rows and columns.

        A cluster needs no multipliers, so there the rows may differ.
        """
        last = getattr(self, "_fitted", None)
        if not self.warm_start or last is None:
            return None
        if len(last.multipliers) != len(problem.objectives):
            return None
        if len(last.multipliers[0]) != len(problem.rows.y) and not problem.is_distributed:
            return None
        if self.functions_[0].centers.shape[1] != problem.rows.X.shape[1]:
            return None
        if self._is_precomputed and last.fingerprint != problem.fingerprint:
            return None
        parts = zip(self.functions_, last.multipliers, last.objectives, strict=True)
        return [Start(replace(f, kernel=problem.kernel), u, old.lam) for f, u, old in parts]

    def _adopt(self, problem: Problem, outcomes: list[Outcome]) -> None:
        solutions = [outcome.solution for outcome in outcomes]
        self._fitted: Fitted = Fitted.of(problem, tuple(each.multipliers for each in solutions))
        self.functions_: list[Any] = [solution.function for solution in solutions]
        if self._is_precomputed:  # The training matrix is of no use for predictions.
            self.functions_ = [replace(f, kernel=Lookup(np.empty((0, 0)))) for f in self.functions_]
        self.duality_gap_ = max(solution.gap for solution in solutions)
        self.converged_ = all(outcome.is_converged for outcome in outcomes)
        self.n_iter_ = max(outcome.n_iter for outcome in outcomes)
        self.lam_ = self._per_function([objective.lam for objective in problem.objectives])
        self.width_ = problem.width

    def _per_function(self, values: list[Any]) -> Any:
        return np.array(values) if len(values) > 1 else values[0]

    def _evaluate(self, X: Any, finish: Callable[[Array], Array]) -> Any:
        """A method `finish` of the functions' values at X; lazily, if X is a Dask collection."""
        if is_distributed(X):
            from tailsvm._estimators.cluster_predict import lazily

            return lazily(self, X, finish.__name__)
        table, resources = self._read_X(X), settings.resources(self)
        return finish(evaluation.values(self.functions_, self._fitted.units, table, resources))

    def _linear_parts(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        return evaluation.linear_parts(self.functions_, self._fitted.units)

    @property
    def support_(self) -> Array:
        """The numbers of the training rows that have a nonzero multiplier."""
        check_is_fitted(self)
        if self._fitted.support is None:
            raise AttributeError("support_ is not kept for distributed rows: it would list them.")
        return self._fitted.support

    @property
    def coef_(self) -> Array:
        """With the linear kernel, the slopes in the caller's units; one for each indicator."""
        slopes = self._linear_parts()[0]
        return slopes if self._positives() else self._per_function(list(slopes))

    @property
    def intercept_(self) -> Any:
        """With the linear kernel, the value at X = 0 in the caller's units."""
        intercepts = self._linear_parts()[1]
        return intercepts if self._positives() else self._per_function(intercepts.tolist())
