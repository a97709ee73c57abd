"""Robust regression."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitting import Limits, Outcome, Problem, solve_all
from tailsvm._preparation import defaults, statistics
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed
from tailsvm._solvers.workspace import Start, Workspace
from tailsvm.kernels import Kernel
from tailsvm.losses import Absolute, EpsilonInsensitive, Huber, Logistic, Loss, Squared
from tailsvm.losses._base import positive

# Each loss with an epsilon, and its automatic value in median absolute residuals.
# Huber's is the usual 1.345 deviations of Gaussian noise.
WITH_EPSILON: dict[str, tuple[Any, float]] = {
    "epsilon_insensitive": (EpsilonInsensitive, 0.25),
    "huber": (Huber, 2.0),
    "logistic": (Logistic, 0.75),
}
_WITHOUT_EPSILON = {"absolute": Absolute, "squared": Squared}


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
    ) -> None:
        self._keep(locals())

    def _check_own(self) -> None:
        settings.check_loss(self.loss, [*WITH_EPSILON, *_WITHOUT_EPSILON], is_margin=False)
        if not settings.is_word(self.epsilon, "auto"):
            positive('epsilon, unless "auto",', self.epsilon, allow_zero=True)

    def _losses(self, rows: Rows, units: Units, kernel: Kernel, spread: float) -> list[Loss]:
        self.epsilon_: float | None = None
        if isinstance(self.loss, Loss):
            return [self.loss]
        if self.loss in _WITHOUT_EPSILON:
            return [_WITHOUT_EPSILON[self.loss]()]
        kind, share = WITH_EPSILON[self.loss]
        if isinstance(self.epsilon, str):
            noise = defaults.noise_level(rows, kernel, spread, settings.resources(self))
            self.epsilon_ = share * noise * units.target.scale
        else:
            self.epsilon_ = float(self.epsilon)
        return [kind(self.epsilon_ / units.target.scale)]

    def _solve(
        self, problem: Problem, workspace: Workspace, limits: Limits
    ) -> tuple[Problem, list[Outcome]]:
        """Narrow an automatic tube until it is at most half the median absolute residual."""
        problem, outcomes = super()._solve(problem, workspace, limits)
        if not (self.epsilon == "auto" and self.loss == "epsilon_insensitive"):
            return problem, outcomes
        rows, scale = problem.rows, problem.units.target.scale
        for share in (0.2, 0.0):
            (objective,), found = problem.objectives, outcomes[0].solution
            residual = statistics.median(np.abs(rows.y - found.fitted), rows.weights)
            if self.epsilon_ is None or self.epsilon_ <= 0.49 * residual * scale:
                break
            self.epsilon_ = share * residual * scale
            narrower = replace(objective, loss=EpsilonInsensitive(self.epsilon_ / scale))
            problem = replace(problem, objectives=(narrower,))
            start = Start(found.function, found.multipliers, objective.lam)
            outcomes = solve_all(problem, workspace, limits, [start])
        return problem, outcomes

    def _predictions(self, values: Array) -> Array:
        return self._fitted.units.target.inverse(values[:, 0])

    def predict(self, X: Any) -> Array:
        return self._evaluate(X, self._predictions)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R²."""
        if is_distributed(X, y, sample_weight):
            from tailsvm._estimators.cluster_predict import r_squared

            return r_squared(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)
