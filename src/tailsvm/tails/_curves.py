"""The quantile estimator inside a tail model."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.settings import is_word
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._preparation.table import is_frame
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._selection.search import SVMSearchCV
from tailsvm._solvers.additive.design import AdditiveFunction
from tailsvm._solvers.problem import Objective
from tailsvm.kernels._additive import Additive
from tailsvm.losses import Pinball
from tailsvm.tails._location_scale import LEVELS


def at_levels(estimator: Any, levels: Sequence[float]) -> Any:
    """Return a copy of a quantile estimator or of its search, by default a search, for `levels`."""
    given = SVMSearchCV(KernelQuantileRegressor()) if estimator is None else estimator
    is_search = isinstance(given, SVMSearchCV)
    if not isinstance(given.estimator if is_search else given, KernelQuantileRegressor):
        raise InputError(
            "estimator must be a KernelQuantileRegressor, an SVMSearchCV of one, or None; "
            f"got {given!r}."
        )
    return clone(given).set_params(
        **{"estimator__quantile" if is_search else "quantile": [*levels]}
    )


class CurveSearch:
    """Fits an estimator to some rows of the caller's X, and keeps it as `estimator`."""

    def __init__(self, fitter: Any, X: Any) -> None:
        inner = fitter.estimator if isinstance(fitter, SVMSearchCV) else fitter
        if is_word(inner.kernel, "precomputed"):
            raise InputError("A distribution needs the columns of X, not a precomputed kernel.")
        self._fitter, self._X = fitter, X
        self.estimator: KernelQuantileRegressor | None = None

    def fit(self, rows: Array, response: Response) -> tuple[Array, Array]:
        """Return each row's curves when it is held out, and whether it was."""
        X, weights = _rows_of(self._X, rows), response.weights
        if response.weight_kind == "sampling":
            weights = weights / weights.mean()
        self.estimator, curves = held_out(self._fitter, X, response.y, weights)
        is_tested = ~np.isnan(curves[:, 0])
        # Only large tables have untested rows, and there a fitted value is as good as held out.
        if not is_tested.all():
            curves[~is_tested] = self.estimator.predict(_rows_of(X, np.flatnonzero(~is_tested)))
        return curves, is_tested


def held_out(fitter: Any, X: Any, y: Array, weights: Array) -> Any:
    import warnings

    from sklearn.model_selection import KFold, cross_val_predict

    model = fitter.fit(X, y, weights)
    model = model.best_estimator_ if isinstance(model, SVMSearchCV) else model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        folds = KFold(5, shuffle=True, random_state=0)
        return model, cross_val_predict(model, X, y, cv=folds, params={"sample_weight": weights})


def constant_curves(quantiles: Array) -> FittedModel:
    """Return the curves of a distribution without X."""
    functions = tuple(AdditiveFunction(Additive((), ()), np.empty(0), q) for q in quantiles)
    objectives = tuple(Objective(Pinball(level), 1.0, True, 1.0) for level in LEVELS)
    units = Units(Encoder(()), None, TargetScaling())
    exact = {"quantile": np.array(LEVELS), "gap": 0.0, "is_converged": True}
    return FittedModel("quantiles", units, functions, objectives, "", 1.0, **exact)


def _rows_of(X: Any, rows: Array) -> Any:
    return (
        nw.from_native(X, eager_only=True)[rows].to_native()
        if is_frame(X)
        else np.asanyarray(X)[rows]
    )
