"""Robust regression."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.series import read_numbers
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.losses import Loss


class RobustSVR(RegressorMixin, KernelMachine):
    """Support vector regression that a wild response cannot drag far.

    Parameters
    ----------
    loss : "epsilon_insensitive", "huber", "logistic", "absolute", "squared" or a `Loss`
        All but "squared" are Lipschitz, and so robust. An object acts on the scaled y.
    epsilon : float or "auto"
        The tube's half-width, Huber's c or the logistic scale, in y's units. "auto" follows a
        robust estimate of the noise.
    kernel, width, gamma, degree, coef0
        The kernel's name or object, and its width (or `gamma` = 1 / width²).
    lam, C
        The penalty λ on ‖f‖², or LIBSVM's C = 1 / (2 λ Σw).
    fit_intercept, standardize, feature_transform
        Whether there is an unpenalised intercept, and how the data are scaled.
    tol, max_iter, max_time, max_memory, n_jobs, warm_start, verbose
        The duality gap to reach, as a share of y's spread, and the means allowed.

    Attributes
    ----------
    functions_, support_, duality_gap_, converged_, n_iter_, lam_, width_, epsilon_
    """

    loss: str | Loss
    epsilon: float | str

    def __init__(
        self,
        loss: str | Loss = "epsilon_insensitive",
        epsilon: float | str = "auto",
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
    ) -> None:
        self._keep(locals())

    def __tailsvm_spec__(self) -> Spec:
        return self._spec("regression")

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        self.epsilon_ = fitted.epsilon

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions for some rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            R², as in scikit-learn.
        """
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import r_squared

            return r_squared(self, X, y, sample_weight)
        return super().score(X, read_numbers(y, "y"), sample_weight)
