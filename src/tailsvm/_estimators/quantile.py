"""Quantile curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.losses import Loss
from tailsvm.metrics import pinball_losses, shifted_risk


def uncrossed(values: Array, levels: Array) -> Array:
    """Each row's values sorted into the order of the levels. That never raises the summed loss."""
    ordered = np.empty_like(values)
    ordered[:, np.argsort(levels, kind="stable")] = np.sort(values, axis=1)
    return ordered


class KernelQuantileRegressor(RegressorMixin, KernelMachine):
    """Conditional quantiles by the pinball loss. The curves of several levels never cross.

    Parameters
    ----------
    quantile : float or list of floats
        Levels strictly between 0 and 1. With a list, `predict` has a column for each.
    target_transform : None or "asinh"
        Fit to asinh(y / s), which is like a logarithm but allows zero and negative y.
    lam, C
        One value, or one for each level.

    The other parameters are those of `RobustSVR`.

    Attributes
    ----------
    functions_, support_, duality_gap_, converged_, n_iter_, lam_, width_, quantile_
    """

    quantile: float | Sequence[float]
    target_transform: str | None

    def __init__(
        self,
        quantile: float | Sequence[float] = 0.5,
        target_transform: str | None = None,
        *,
        kernel: str | Kernel = "rbf",
        width: float | ArrayLike | str = "auto",
        gamma: float | ArrayLike | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        lam: float | ArrayLike | str = "auto",
        C: float | ArrayLike | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        feature_transform: str | None = None,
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
        tags.regressor_tags.poor_score = True  # The score is not R².
        return tags

    def _check_own(self) -> None:
        levels = [loss.level for loss in pinball_losses(self.quantile)]
        settings.check_transform("target_transform", self.target_transform)
        self.quantile_: Any = np.array(levels) if np.ndim(self.quantile) else levels[0]

    def _losses(self, rows: Rows, units: Units, kernel: Kernel, spread: float) -> list[Loss]:
        return list(pinball_losses(self.quantile))

    def _per_function(self, values: list[Any]) -> Any:
        return np.array(values) if np.ndim(self.quantile_) else values[0]

    def predict(self, X: Any) -> Array:
        return self._evaluate(X, self._predictions)

    def _predictions(self, values: Array) -> Array:
        values = uncrossed(values, np.atleast_1d(self.quantile_))
        return self._fitted.units.target.inverse(
            values if np.ndim(self.quantile_) else values[:, 0]
        )

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the shifted pinball risk, averaged over the levels. Higher is better."""
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import mean_score

            return mean_score(self, X, y, sample_weight)
        predictions = self.predict(X)
        return -shifted_risk(y, predictions, quantile=self.quantile_, sample_weight=sample_weight)
