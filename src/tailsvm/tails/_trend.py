"""How a tail's scale, and perhaps its shape, change along one covariate of the rows."""

from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class TailTrend:
    """The shape and the log scale rise by `slopes` as a row's `index`th covariate goes from 0 to 1.

    −1 and 1 stand for the covariate's `bounds`. `covariance` is that of the slopes.
    """

    index: int
    bounds: Array
    slopes: Array
    covariance: Array

    def changes(self, covariates: Array) -> Array:
        return np.multiply.outer(
            self.slopes, np.interp(covariates[self.index], self.bounds, [-1, 1])
        )
