"""What `Influence` hands back, beside plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.sample import RKHSFunction
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import serial_blas


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """A change of the fitted function, or its rate. Call it on rows, as you would `predict`.

    The values are in y's units, or are decision values. `norm` is the norm in the kernel's space,
    in the solver's units; it leaves out the change of the intercept.
    """

    _curve: FittedCurve
    _base: RKHSFunction
    _change: RKHSFunction
    _is_rate: bool
    _factor: float = 1.0

    def __call__(self, X: Any) -> Array:
        """Evaluate the change.

        Parameters
        ----------
        X : rows like those of training

        Returns
        -------
        array
            One value for each row.
        """
        curve, target = self._curve, self._curve.target
        points = curve.points(X)
        with serial_blas():
            change = curve.values(self._change, points)
            if target.is_linear:
                return self._factor * target.scale * change
            base = curve.values(self._base, points)
        if self._is_rate:
            return self._factor * target.slope(base) * change
        return self._factor * (target.inverse(base + change) - target.inverse(base))

    @cached_property
    def norm(self) -> float:
        """The size of the change in the kernel's space."""
        with serial_blas():
            return self._factor * self._curve.sample.norm(self._change)

    def __repr__(self) -> str:
        return f"Effect(norm={self.norm:.6g})"


class Band(tuple[Array, Array]):
    """The pair (lower, upper), which also has the curve between them and says what it covers.

    If it `is_estimate`, its width comes from an iteration stopped early, within a few per cent.
    """

    prediction: Array
    confidence: float
    is_estimate: bool

    @property
    def lower(self) -> Array:
        """The lower limit at each point."""
        return self[0]

    @property
    def upper(self) -> Array:
        """The upper limit at each point."""
        return self[1]

    @property
    def covers(self) -> str:
        """What the band means, in words."""
        return (
            f"At each point separately, with about {100 * self.confidence:.10g}% confidence, the "
            "band covers the curve that the whole population would give at this λ and kernel. "
            "It leaves out smoothing bias and the choice of those settings, and it is not a "
            "range for new observations."
            + " Its width is an estimate, good to a few per cent."
            * self.is_estimate
        )
