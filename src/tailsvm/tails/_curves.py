"""The quantile estimator inside a tail model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.settings import is_word
from tailsvm._preparation.response import Response
from tailsvm._preparation.table import is_frame
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._selection.search import SVMSearchCV, fit_search
from tailsvm.tails._location_scale import LEVELS

# Where no search gives held-out values. They only weigh the curves, so few folds will do.
_FOLDS = 3
# The location-scale models are additive and use every row, so on larger tables one radial kernel on
# a few centres adds as much to the blend as the full search does, in a third of its time.
_FULL_SEARCH_ROWS, _CENTERS = 500, 150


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


def describe_curves(model: Any) -> Description:
    """Describe a model by its `estimator_`. A search's choices are not kept, but it chose λ."""
    is_tuned = model.estimator is None or isinstance(model.estimator, SVMSearchCV)
    return replace(describe(model.estimator_), model=model, tuned=("lam",) if is_tuned else None)


def _complement(n_rows: int, uses_asinh: bool) -> SVMSearchCV:
    """The default search, less what the location-scale models have settled or can do themselves."""
    if n_rows <= _FULL_SEARCH_ROWS:
        return SVMSearchCV(KernelQuantileRegressor())
    transform = "asinh" if uses_asinh else None
    return SVMSearchCV(
        KernelQuantileRegressor(target_transform=transform, kernel="matern52", n_centers=_CENTERS)
    )


class CurveSearch:
    """Fits the `given` estimator, or a default search, to some rows of the caller's X.

    The result is kept as `estimator`.
    """

    def __init__(self, given: Any, X: Any, resources: Resources, **settings: Any) -> None:
        checked = at_levels(given, LEVELS)
        inner = checked.estimator if isinstance(checked, SVMSearchCV) else checked
        if is_word(inner.kernel, "precomputed"):
            raise InputError("A distribution needs the columns of X, not a precomputed kernel.")
        self._given, self._X, self._resources, self._settings = given, X, resources, settings
        self.estimator: KernelQuantileRegressor | None = None

    def fit(
        self, rows: Array, response: Response, groups: Array | None, uses_asinh: bool
    ) -> tuple[Array, Array]:
        """Return each row's curves when its group is held out, and whether it was."""
        X, y, weights = _rows_of(self._X, rows), response.y, response.weights
        given = _complement(len(y), uses_asinh) if self._given is None else self._given
        fitter = at_levels(given, LEVELS).set_params(**self._settings)
        if isinstance(fitter, SVMSearchCV):
            curves = fit_search(fitter, X, y, weights, groups)
            self.estimator = fitter.best_estimator_
        else:
            curves, self.estimator = None, fitter.fit(X, y, weights)
        if curves is None:
            curves = self._by_refits(X, response, np.arange(len(y)) if groups is None else groups)
        is_tested = ~np.isnan(curves[:, 0])
        # Only large tables have untested rows, and there a fitted value is as good as held out.
        if not is_tested.all():
            curves[~is_tested] = self._predict(self.estimator, X, np.flatnonzero(~is_tested))
        return curves, is_tested

    def curves(self, rows: Array) -> Array:
        """Return the fitted curves at rows of the caller's X; no columns if there are none."""
        if self.estimator is None:
            return np.empty((len(rows), 0))
        return self._predict(self.estimator, self._X, rows)

    def _by_refits(self, X: Any, response: Response, groups: Array) -> Array:
        curves = np.empty((len(response), len(LEVELS)))
        folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            model = clone(self.estimator).set_params(verbose=False)
            model.fit(_rows_of(X, train), response.y[train], response.weights[train])
            curves[test] = self._predict(model, X, test)
        return curves

    def _predict(self, model: Any, X: Any, rows: Array) -> Array:
        """These are training rows, so a category that the model lacks needs no warning."""
        fitted = describe(model).fitted
        return fitted.predict(fitted.encode(_rows_of(X, rows))[0], self._resources)


def _rows_of(X: Any, rows: Array) -> Any:
    return (
        nw.from_native(X, eager_only=True)[rows].to_native()
        if is_frame(X)
        else np.asanyarray(X)[rows]
    )
