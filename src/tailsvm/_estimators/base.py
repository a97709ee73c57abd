"""What the estimators share: `fit` as read, prepare and solve, and the attributes it leaves."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tailsvm._estimators import settings
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import prepare, read
from tailsvm._estimators.protocol import Description, spec_of
from tailsvm._estimators.spec import Kind, Spec
from tailsvm._preparation.encoder import are_names
from tailsvm._preparation.wide import takes_sparse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm._runtime.threads import serial_blas
from tailsvm.kernels import Kernel


def evaluate(model: Any, X: Any, finish: Callable[[FittedModel, Array], Array]) -> Any:
    """What `finish` makes of an estimator's functions' values at X; lazily, if X is on Dask."""
    fitted = model.__tailsvm_describe__().fitted
    if is_distributed(X):
        from tailsvm._estimators.cluster_predict import lazily

        like = finish(fitted, np.zeros((1, len(fitted.functions))))
        return lazily(model, X, partial(evaluate, finish=finish), like)
    encoded, remarks = fitted.encode(X, model.missing, type(model).__name__)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    return finish(fitted, fitted.values(encoded, settings.resources(model)))


class KernelMachine(BaseEstimator, ABC):
    """A subclass lists its parameters, and says which `Spec` they make."""

    kernel: str | Kernel
    missing: str
    _fitted: FittedModel | None = None
    _takes_sparse_rows = False

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names, as scikit-learn requires."""
        for name, value in parameters.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed = settings.is_word(self.kernel, "precomputed")
        tags.input_tags.allow_nan = settings.is_word(self.missing, "model") and not is_precomputed
        tags.input_tags.sparse = (
            takes_sparse_rows(self.kernel, vars(self).get("feature_transform"))
            and self._takes_sparse_rows
        )
        return tags

    def _spec(self, kind: Kind) -> Spec:
        """A user's subclass may have more parameters, or fix some."""
        names = {field.name for field in fields(Spec)} - {"kind"}
        return Spec(kind, **{name: value for name, value in vars(self).items() if name in names})

    @abstractmethod
    def __tailsvm_spec__(self) -> Spec: ...

    def __tailsvm_describe__(self) -> Description:
        return Description.of_fit(self, self._model)

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        self._fitted, names = fitted, fitted.units.encoder.names
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if are_names(names):
            self.feature_names_in_ = np.array(names, object)
        self.duality_gap_, self.converged_ = fitted.gap, fitted.is_converged
        self.n_iter_, self.n_centers_, self.jitter_ = fitted.n_iter, fitted.n_centers, fitted.jitter
        self.lam_ = fitted.per_function([objective.lam for objective in fitted.objectives])
        self.width_ = fitted.width

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An error or Ctrl-C leaves the estimator as it was.

        Parameters
        ----------
        X : array or frame of shape (n_rows, n_columns), in memory or on Dask
            Numbers, dates, durations and, in a frame, text or categories. Cells may be missing.
            A SciPy sparse matrix or array is never made dense.
        y : array of shape (n_rows,)
            Numbers, or a classifier's labels.
        sample_weight : array of shape (n_rows,), optional
            A weight counts repeats of its row.

        Returns
        -------
        self
        """
        spec, began = spec_of(self), time.monotonic()
        start = self._fitted if spec.warm_start else None
        with serial_blas():
            if is_distributed(X, y, sample_weight) and y is not None:
                from tailsvm._estimators.cluster_fit import fit_on_cluster

                fitted = fit_on_cluster(spec, X, y, sample_weight, start, began)
            else:
                fitted = solve(prepare(spec, read(spec, X, y, sample_weight)), start, began=began)
        self.__tailsvm_adopt__(fitted)
        return self

    def predict(self, X: Any) -> Array:
        """Predict each row.

        A `DataWarning` names each column that holds an unseen category, a gap where training had
        none, or a value far outside the training range.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_levels) for a list of quantiles
            Numbers in y's units, or labels. It is a lazy Dask array if X is on Dask.
        """
        return evaluate(self, X, FittedModel.predictions)

    @property
    def _model(self) -> FittedModel:
        if getattr(self, "_fitted", None) is None:  # The check is slow beside one prediction.
            check_is_fitted(self)
        assert self._fitted is not None
        return self._fitted

    @property
    def functions_(self) -> list[Any]:
        """One function for each level or binary problem, in the solver's units.

        Each has `centers`, `coef`, `intercept` and `norm`. Centres are training rows, but need not
        be support vectors. A category is written out as indicators, unless one has over 1,000
        values; then all are codes. The additive kernel has no centres, unless `n_centers` is set.
        Centres of sparse rows are sparse. On those, and on over 100 columns of numbers, the linear
        kernel has one dense centre: its weights.
        """
        return self._model.functions_on_indicators

    @property
    def support_(self) -> Array:
        """The numbers of the training rows that have a nonzero multiplier; not kept on Dask."""
        if self._model.support is None:
            raise AttributeError("support_ is not kept for distributed rows: it would list them.")
        return self._model.support

    @property
    def coef_(self) -> Array:
        """With the linear kernel and no transform, the slopes in the caller's units.

        There is one for each number and each level of a category, and then one for each number
        that had gaps: what a gap adds, in place of the slope times a value.
        """
        slopes = self._model.linear_parts()[0]
        return slopes if self._model.positives else self._model.per_function(list(slopes))

    @property
    def intercept_(self) -> Any:
        """With the linear kernel, the value at X = 0 in the caller's units."""
        found = self._model.linear_parts()[1]
        return found if self._model.positives else self._model.per_function(found.tolist())
