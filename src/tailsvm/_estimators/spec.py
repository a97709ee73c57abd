"""An estimator's settings as one checked value."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from tailsvm import losses
from tailsvm._additive.kernel import Additive
from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.settings import check_choice, check_positive, is_word
from tailsvm._preparation.wide import takes_sparse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.kernels import Kernel
from tailsvm.kernels._standard import BY_NAME
from tailsvm.losses import Loss
from tailsvm.losses._base import positive
from tailsvm.metrics import pinball_losses

#: "mean" is a regression on y as it is, such as one with a log link.
Kind = Literal["regression", "quantiles", "classification", "mean"]

# Each loss with an epsilon, and its automatic value in median absolute residuals.
# Huber's is the usual 1.345 deviations of Gaussian noise.
WITH_EPSILON: dict[str, tuple[Any, float]] = {
    "epsilon_insensitive": (losses.EpsilonInsensitive, 0.25),
    "huber": (losses.Huber, 2.0),
    "logistic": (losses.Logistic, 0.75),
}
_WITHOUT_EPSILON: dict[str, Any] = {"absolute": losses.Absolute, "squared": losses.Squared}
_MARGINS: dict[str, Any] = {
    "hinge": losses.Hinge,
    "logistic": losses.LogisticMargin,
    "squared_hinge": losses.SquaredHinge,
    "hard_margin": losses.HardMargin,
}


@dataclass(frozen=True, eq=False)
class Spec:
    """The fields are the estimators' parameters. `dataclasses.replace` checks new ones too."""

    kind: Kind
    loss: Any = "absolute"
    epsilon: Any = "auto"
    quantile: Any = None
    shift: Any = 0.0
    target_transform: str | None = None
    class_weight: Any = None
    kernel: Any = "rbf"
    width: Any = "auto"
    gamma: Any = None
    degree: int = 3
    coef0: float = 1.0
    lam: Any = "auto"
    C: Any = None
    fit_intercept: bool = True
    standardize: bool = True
    feature_transform: str | None = None
    missing: str = "model"
    n_centers: int | None = None
    interactions: bool = True
    tol: float = 1e-5
    max_iter: int | None = None
    max_time: float | None = None
    max_memory: float | None = None
    n_jobs: int | None = None
    warm_start: bool = False
    verbose: bool = False

    def __post_init__(self) -> None:
        self._check_loss()
        self._check_kernel()
        check_choice("missing", self.missing, ["model", "error"])
        for name in ("fit_intercept", "standardize", "warm_start"):
            if not isinstance(vars(self)[name], bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {vars(self)[name]!r}.")
        positive("tol", self.tol)
        for name in ("max_iter", "max_time", "max_memory"):
            limit = vars(self)[name]
            if limit is not None and not (isinstance(limit, Real) and float(limit) > 0):
                raise InputError(f"{name} must be a positive number or None; got {limit!r}.")
        settings.threads(self.n_jobs)

    def _check_loss(self) -> None:
        if self.kind == "quantiles":
            self._check_shift(len(pinball_losses(self.quantile)))
        elif self.kind == "classification":
            settings.check_loss(self.loss, _MARGINS, is_margin=True)
        else:
            settings.check_loss(self.loss, [*WITH_EPSILON, *_WITHOUT_EPSILON], is_margin=False)
        settings.check_transform("target_transform", self.target_transform)
        if not is_word(self.epsilon, "auto"):
            positive('epsilon, unless "auto",', self.epsilon, allow_zero=True)
        if not isinstance(self.class_weight, dict | None):
            check_choice("class_weight", self.class_weight, ["balanced"], ", a dict or None")

    def _check_shift(self, n_levels: int) -> None:
        shift = np.asarray(self.shift)
        is_usable = shift.dtype.kind in "iuf" and shift.shape in ((), (n_levels,))
        if not (is_usable and np.isfinite(shift).all()):
            raise InputError(
                f"shift must be a finite number, or one for each level; got {self.shift!r}."
            )
        if shift.any() and not self.fit_intercept:
            raise InputError("shift moves the intercept, so it needs fit_intercept=True.")

    def _check_kernel(self) -> None:
        if not isinstance(self.kernel, Kernel):
            names = [*BY_NAME, "additive", "precomputed"]
            check_choice("kernel", self.kernel, names, " or an object from tailsvm.kernels")
        check_positive("width", self.width, ("auto",))
        check_positive("lam", self.lam, ("auto", "consistent"))
        for ours, theirs in (("width", "gamma"), ("lam", "C")):
            if vars(self)[theirs] is not None:
                check_positive(theirs, vars(self)[theirs])
                if not is_word(vars(self)[ours], "auto"):
                    raise InputError(f"Give either {ours} or {theirs}, not both.")
        if not self.has_auto_width and not is_word(self.kernel, *BY_NAME):
            raise InputError(
                "An additive or precomputed kernel, or an object, takes no width or gamma."
            )
        settings.check_transform("feature_transform", self.feature_transform)
        if self.feature_transform and (self.is_precomputed or self.is_additive):
            raise InputError("An additive or precomputed kernel takes no feature_transform.")
        count = self.n_centers
        is_count = isinstance(count, Integral) and not isinstance(count, bool) and count > 0
        if count is not None and not is_count:
            raise InputError(f"n_centers must be a whole number from 1 up, or None; got {count!r}.")

    @property
    def resources(self) -> Resources:
        return settings.resources(self)

    @property
    def is_precomputed(self) -> bool:
        return is_word(self.kernel, "precomputed")

    @property
    def is_additive(self) -> bool:
        return is_word(self.kernel, "additive") or isinstance(self.kernel, Additive)

    @property
    def takes_sparse_rows(self) -> bool:
        return self.kind != "mean" and takes_sparse_rows(self.kernel, self.feature_transform)

    @property
    def has_auto_width(self) -> bool:
        return is_word(self.width, "auto") and self.gamma is None

    @property
    def has_auto_lam(self) -> bool:
        return is_word(self.lam, "auto") and self.C is None

    @property
    def levels(self) -> Array:
        """The quantiles' levels in the caller's order; empty for any other kind."""
        given = pinball_losses(self.quantile) if self.kind == "quantiles" else ()
        return np.array([loss.level for loss in given])

    def shift_of(self, index: int) -> float:
        """What is added to y for function `index`, in the solver's units."""
        return float(np.asarray(self.shift)[index] if np.ndim(self.shift) else self.shift)

    @property
    def has_epsilon(self) -> bool:
        return self.kind != "classification" and is_word(self.loss, *WITH_EPSILON)

    @property
    def fixed_loss(self) -> Loss | None:
        """The one loss, unless the levels or an epsilon go into making it."""
        if self.kind == "quantiles" or isinstance(self.loss, Loss):
            return None if self.kind == "quantiles" else self.loss
        named = (_MARGINS if self.kind == "classification" else _WITHOUT_EPSILON).get(self.loss)
        return named and named()

    @property
    def is_hard_margin(self) -> bool:
        return self.fixed_loss is not None and self.fixed_loss.is_hard_margin
