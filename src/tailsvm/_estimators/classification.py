"""Classification, one class against the rest."""

import math
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine, evaluate
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.spec import Spec
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.losses import LogisticMargin, Loss


def _is_logistic(model: "RobustSVC") -> bool:
    return settings.is_word(model.loss, "logistic") or isinstance(model.loss, LogisticMargin)


class RobustSVC(ClassifierMixin, KernelMachine):
    """A support vector classifier for any labels.

    Parameters
    ----------
    loss : "hinge", "logistic", "squared_hinge", "hard_margin" or a `Loss`
        The first two are Lipschitz, and so robust. "logistic" gives `predict_proba`.
    class_weight : None, "balanced" or dict
        A factor on the weight of each class's rows.

    The other parameters are those of `RobustSVR`.

    Attributes
    ----------
    classes_ : array
        The sorted labels. More than two are fitted one against the rest.
    margin_ : float or array
        The geometric margin 1 / ‖f‖ of each function.

    The other attributes are those of `RobustSVR`, without `epsilon_`.

    Examples
    --------
    >>> from tailsvm import RobustSVC
    >>> model = RobustSVC().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [4.5]]).tolist()
    ['low', 'high']
    """

    loss: str | Loss
    class_weight: dict[Any, float] | str | None
    _takes_sparse_rows = True

    def __init__(
        self,
        loss: str | Loss = "hinge",
        class_weight: dict[Any, float] | str | None = None,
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
        return self._spec("classification")

    def __tailsvm_adopt__(self, fitted: FittedModel) -> None:
        super().__tailsvm_adopt__(fitted)
        self.classes_ = fitted.classes
        margins = [1 / f.norm if f.norm else math.inf for f in fitted.functions]
        self.margin_ = fitted.per_function(margins)

    def decision_function(self, X: Any) -> Array:
        """Evaluate the functions whose largest value decides the class.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows,) for two classes, or else (n_rows, n_classes)
            For two classes, a positive value means the second.
        """
        return evaluate(self, X, FittedModel.decisions)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        """Estimate the classes' probabilities. Only the logistic loss has them.

        Parameters
        ----------
        X : array or frame with the columns of training, in memory or on Dask

        Returns
        -------
        array of shape (n_rows, n_classes)
            Each class's probability against the rest, scaled so that a row sums to 1.
        """
        return evaluate(self, X, FittedModel.probabilities)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the labels predicted for some rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            The weighted share that is right.
        """
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import mean_score

            return mean_score(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)
