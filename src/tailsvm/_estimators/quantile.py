"""Quantile curves."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.metrics import shifted_risk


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
    shift : float, or one for each level
        Moves a curve up by this much of the transformed, standardised y, by fitting it to
        y + shift. The default search sets it so that each curve keeps its level on new rows.

    The other parameters are those of `RobustSVR`.

    Attributes
    ----------
    quantile_ : float or array
        The levels, in the order given. `lam_` and `functions_` have an entry for each.

    The other attributes are those of `RobustSVR`, without `epsilon_`.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(400, 1))
    >>> y = X[:, 0] + rng.standard_cauchy(400)
    >>> low, high = KernelQuantileRegressor([0.1, 0.9]).fit(X, y).predict(X).T
    >>> print(np.mean((low <= y) & (y <= high)).round(1))
    0.8
    """

    quantile: float | Sequence[float]
    target_transform: str | None
    _takes_sparse_rows = True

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
        missing: str = "model",
        n_centers: int | None = None,
        shift: float | ArrayLike = 0.0,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The score is not R².
        return tags

    def __tailsvm_spec__(self) -> Spec:
        return self._spec("quantiles")

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        self.quantile_ = fitted.quantile

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the curves on some rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            Minus the shifted pinball risk, averaged over the levels. Higher is better.
        """
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import mean_score

            return mean_score(self, X, y, sample_weight)
        predictions = self.predict(X)
        return -shifted_risk(y, predictions, quantile=self.quantile_, sample_weight=sample_weight)
