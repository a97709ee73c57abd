"""Classification, one class against the rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitting import Outcome, Problem
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm.kernels import Kernel
from tailsvm.losses import HardMargin, Hinge, LogisticMargin, Loss, SquaredHinge
from tailsvm.losses._base import positive

_LOSSES: dict[str, Any] = {
    "hinge": Hinge,
    "logistic": LogisticMargin,
    "squared_hinge": SquaredHinge,
    "hard_margin": HardMargin,
}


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
    classes_, functions_, support_, duality_gap_, converged_, n_iter_, lam_, width_, margin_
    """

    loss: str | Loss
    class_weight: dict[Any, float] | str | None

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
    ) -> None:
        self._keep(locals())

    def _check_own(self) -> None:
        settings.check_loss(self.loss, _LOSSES, is_margin=True)
        if not isinstance(self.class_weight, dict | None):
            settings.check_choice(
                "class_weight", self.class_weight, ["balanced"], ", a dict or None"
            )

    def _read_y(self, y: Array, weights: Array, is_training: bool) -> tuple[Array, Array]:
        if is_training:
            self.classes_ = self._distinct_labels(y)
            if len(self.classes_) < 2:
                label = self.classes_.tolist()[0]
                raise InputError(f"y has only one class, {label!r}; a classifier needs two.")
        numbers = self._class_numbers(y)
        totals = np.bincount(numbers, weights, len(self.classes_))
        factors = self._class_factors(totals)
        if is_training and not np.all(totals * factors > 0):
            label = self.classes_.tolist()[np.argmin(totals * factors)]
            raise InputError(f"All rows of class {label!r} have weight zero; leave them out.")
        return numbers.astype(float), weights * factors[numbers]

    @staticmethod
    def _distinct_labels(y: Array) -> Array:
        try:
            labels = np.unique(y)
        except TypeError:
            raise InputError("y mixes labels of different types, or has missing ones.") from None
        if np.any(labels != labels) or (y.dtype.kind == "f" and np.isinf(labels).any()):
            raise InputError("Input y contains NaN or infinity; every row needs a label.")
        if y.dtype.kind == "f" and len(labels) > 2 and type_of_target(labels[:20]) == "continuous":
            raise InputError("Unknown label type: continuous. To predict a number, use RobustSVR.")
        return labels

    def _class_numbers(self, y: Array) -> Array:
        """Each label's position in `classes_`."""
        labels, inverse = np.unique(y, return_inverse=True)
        known = {label: number for number, label in enumerate(self.classes_.tolist())}
        for label in labels.tolist():
            if label not in known:
                raise InputError(f"y holds the class {label!r}, which was not seen in training.")
        return np.array([known[label] for label in labels.tolist()])[inverse]

    def _class_factors(self, totals: Array) -> Array:
        if isinstance(self.class_weight, str):
            return totals.mean() / np.where(totals > 0, totals, 1)
        given, labels = self.class_weight or {}, self.classes_.tolist()
        unknown = [label for label in given if label not in labels]
        if unknown and any(label not in given for label in labels):
            raise InputError(f"class_weight names {unknown}, but the classes are {labels}.")
        return np.array(
            [positive(f"class_weight[{c!r}]", given.get(c, 1.0), allow_zero=True) for c in labels]
        )

    def _positives(self) -> tuple[int, ...]:
        return (1,) if len(self.classes_) == 2 else tuple(range(len(self.classes_)))

    def _losses(self, rows: Rows, units: Units, kernel: Kernel, spread: float) -> list[Loss]:
        loss = _LOSSES[self.loss]() if isinstance(self.loss, str) else self.loss
        # Rows are distinct and sorted, so neighbours with the same x differ in their class.
        if isinstance(loss, HardMargin) and np.all(rows.X[1:] == rows.X[:-1], axis=1).any():
            raise InputError(
                "The classes cannot be separated: identical rows of X have different labels. "
                'Use loss="hinge", which allows overlap.'
            )
        return [loss] * len(self._positives())

    def _adopt(self, problem: Problem, outcomes: list[Outcome]) -> None:
        super()._adopt(problem, outcomes)
        self.margin_ = self._per_function(
            [1 / f.norm if f.norm else math.inf for f in self.functions_]
        )

    def decision_function(self, X: Any) -> Array:
        """For two classes one value a row, positive for the second; else one for each class."""
        return self._evaluate(X, self._decisions)

    def predict(self, X: Any) -> Array:
        return self._evaluate(X, self._predictions)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability against the rest, scaled so that a row sums to 1."""
        return self._evaluate(X, self._probabilities)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import mean_score

            return mean_score(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def _decisions(self, values: Array) -> Array:
        return values[:, 0] if len(self.classes_) == 2 else values

    def _scores(self, values: Array) -> Array:
        return np.hstack([-values, values]) if len(self.classes_) == 2 else values

    def _predictions(self, values: Array) -> Array:
        return self.classes_[self._scores(values).argmax(axis=1)]

    def _probabilities(self, values: Array) -> Array:
        return softmax(log_expit(self._scores(values)), axis=1)
