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
    kernel : str or Kernel
        "rbf", "matern12", "matern32", "matern52", "linear", "poly", "exp_dot", "precomputed", an
        object from `tailsvm.kernels`, or "additive", which learns a part for each column.
    width, gamma : float, one for each column, or "auto" and None
        The kernel's width, or else scikit-learn's gamma = 1 / width².
    degree, coef0
        Of the "poly" kernel, (⟨x, x′⟩ / width² + coef0)^degree.
    lam, C : float, or "auto" and None
        The penalty λ on ‖f‖², or else LIBSVM's C = 1 / (2 λ Σw). `lam` may be "consistent" too.
        A model of several levels or classes takes a list, with one for each.
    fit_intercept : bool
        Whether there is an unpenalised intercept. Without one, it is 0 in the solver's units, which
        with `standardize` is y's median.
    standardize : bool
        Centre and scale X and y robustly. Widths, λ, C, kernel objects and loss objects then refer
        to the scaled data. False takes the numbers as given, as LIBSVM does. Sparse columns are
        scaled but not centred.
    feature_transform : None or "asinh"
        Shorten the long tails of numeric columns.
    tol : float
        The duality gap to reach, as a share of y's median absolute deviation (1 for a classifier).
    max_iter : int or None
        Iterations for each solve; by default 10,000 plus twice the distinct rows.
    max_time : float or None
        Seconds for the whole fit, checked between iterations.
    max_memory : float or None
        Bytes of working memory beyond the caller's data and `functions_`; by default 2 GB. Less
        makes a fit slower. Too little is refused at once, with the amount needed.
    n_jobs : int or None
        Threads. None and -1 mean all cores, and -2 all but one.
    warm_start : bool
        Start from the last fit, if it had as many distinct rows, columns and functions.
    verbose : bool
        Show progress on standard error.
    missing : "model" or "error"
        Whether a gap in X is information, or is refused, as an unseen category then is too.
    n_centers : int or None
        Restrict the function to at most this many centres, so that time grows linearly with the
        rows. None solves the full problem.

    Attributes
    ----------
    duality_gap_ : float
        A proven bound on the objective's distance from its minimum, in the solver's units; the
        largest over the functions.
    converged_, n_iter_, jitter_
        Whether the gap met `tol`, the iterations taken, and the largest relative ridge that a
        Newton system needed. That is mostly 0, and the gap holds regardless.
    n_centers_ : int or None
        The number of centres if the function was restricted to them. The gap is then for that
        restricted problem.
    lam_, width_, epsilon_
        The values used, or None where they do not apply.
    functions_, support_, coef_, intercept_
        See each one's own description.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import RobustSVR
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> y = 3 * X[:, 0]
    >>> y[20] = 1e9
    >>> RobustSVR().fit(X, y).predict([[0.4]]).round(1)
    array([1.2])
    """

    loss: str | Loss
    epsilon: float | str
    _takes_sparse_rows = True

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
