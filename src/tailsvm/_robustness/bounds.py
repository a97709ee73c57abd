"""The constants of the theorems, which need a Lipschitz loss and a bounded kernel."""

import math
from dataclasses import dataclass

from tailsvm._solvers.problem import Objective
from tailsvm.kernels import Kernel
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._standard import Lookup


@dataclass(frozen=True)
class Bounds:
    objective: Objective
    kernel: Kernel

    @property
    def failures(self) -> list[str]:
        """The conditions on the loss and the kernel that do not hold."""
        loss, failures = self.objective.loss, []
        if loss.lipschitz == math.inf:
            failures.append(f"the loss {type(loss).__name__} is not Lipschitz")
        if isinstance(self.kernel, Lookup):
            failures.append("a precomputed kernel is not known to be bounded")
        elif self.kernel.bound == math.inf:
            named = self.kernel.kernel if isinstance(self.kernel, OnCodes) else self.kernel
            failures.append(f"the kernel {type(named).__name__} is unbounded")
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
