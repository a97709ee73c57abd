"""What sets one row's distribution apart from another's: a centre and three widths.

On the transformed scale, the residual r stands for centre + width · r. The widths are the distances
from the median to the 0.1 and the 0.9 quantile, and past r = 1 the tail has a third.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array

LARGEST = 1e300  # Leaves room to add and subtract.


@dataclass(frozen=True, eq=False)
class RowParameters:
    centre: Array
    lower: Array
    upper: Array
    outer: Array

    @classmethod
    def plain(cls, n_rows: int) -> Self:
        """Those under which a residual is y itself."""
        return cls(np.zeros(n_rows), *np.ones((3, n_rows)))

    def __len__(self) -> int:
        return len(self.centre)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.centre[rows], self.lower[rows], self.upper[rows], self.outer[rows])

    def typical(self, weights: Array) -> Self:
        """Return one row with the median of each."""
        return type(self)(*(statistics.quantiles(x, weights, [0.5]) for x in vars(self).values()))

    def standardised(self, transformed: Array) -> Array:
        """Return each row's transformed value as a residual."""
        with np.errstate(over="ignore"):
            distance = transformed - self.centre
            near = distance / np.where(distance > 0, self.upper, self.lower)
            found = np.where(near > 1, 1 + (distance - self.upper) / self.outer, near)
        return np.clip(found, -LARGEST, LARGEST)

    def values(self, residuals: Array, target: TargetScaling) -> Array:
        """Return the y with these residuals: a column for each."""
        parts = np.stack(
            [np.minimum(residuals, 0), residuals.clip(0, 1), np.maximum(residuals - 1, 0)]
        )
        with np.errstate(over="ignore"):
            found = np.einsum("wr,wk->rk", [self.lower, self.upper, self.outer], parts)
            found += self.centre[:, None]
            found = target.inverse(found)
        return np.clip(found, -LARGEST, LARGEST, out=found)


def standardised(sample: Response, parameters: RowParameters, target: TargetScaling) -> Response:
    """Return the rows with y and their truncation points as residuals."""
    y = parameters.standardised(target(sample.y))
    if sample.truncated_at is None:
        return replace(sample, y=y)
    is_late = np.isfinite(sample.truncated_at)
    entries = parameters.standardised(target(np.where(is_late, sample.truncated_at, 0)))
    return replace(sample, y=y, truncated_at=np.where(is_late, np.minimum(entries, y), -np.inf))
