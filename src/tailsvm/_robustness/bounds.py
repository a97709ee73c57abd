"""The constants of the theorems, which need a Lipschitz loss and a bounded kernel."""

import math
from dataclasses import dataclass
from typing import Self

from tailsvm._solvers.problem import Objective
from tailsvm.kernels import Kernel
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._standard import Lookup


class Failure(str):
    """A condition that does not hold. Its `remedy` completes "It would apply with ..."."""

    remedy: str

    def __new__(cls, cause: str, remedy: str = "") -> Self:
        failure = super().__new__(cls, cause)
        failure.remedy = remedy
        return failure


@dataclass(frozen=True)
class Bounds:
    objective: Objective
    kernel: Kernel

    @property
    def failures(self) -> list[Failure]:
        """The conditions on the loss and the kernel that do not hold."""
        loss, failures = self.objective.loss, []
        if loss.lipschitz == math.inf:
            robust = "hinge" if loss.is_margin else "huber"
            cause = f"the loss {type(loss).__name__} is not Lipschitz"
            failures.append(Failure(cause, f"a Lipschitz loss, such as {robust}"))
        if self.kernel.bound == math.inf:
            named = self.kernel.kernel if isinstance(self.kernel, OnCodes) else self.kernel
            cause = f"the kernel {type(named).__name__} is unbounded"
            if isinstance(named, Lookup):
                cause = "a precomputed kernel is not known to be bounded"
            failures.append(Failure(cause, "a bounded kernel, such as matern52"))
        return failures

    @property
    def norm(self) -> float:
        """‖f‖ ≤ ‖k‖∞ |L|₁ / 2λ, under any distribution."""
        return self.kernel.bound * self.objective.loss.lipschitz / (2 * self.objective.lam)

    @property
    def bias(self) -> float:
        """‖f_ε − f‖ / ε ≤ ‖v‖ ≤ ‖k‖∞ |L|₁ / λ, unless the intercept is free."""
        return 2 * self.norm

    def deviation(self, n: float, confidence: float) -> float:
        """How far a fit to n rows can be from the population's, by Hoeffding's inequality."""
        tau = -math.log1p(-confidence)
        return self.norm * (math.sqrt(2 * tau / n) + math.sqrt(1 / n) + 4 * tau / (3 * n))
