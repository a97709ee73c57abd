"""Predictions for a category that training never showed: the mean over the levels that it did.

Indicators that are all 0 would lie nearer to every level than levels lie to each other, and give
a value that no level has. A built-in kernel only asks whether two codes are equal, so the mean is

    k̄(x, c) = s · k(x, c | equal) + (1 − s) · k(x, c | unequal),

where s is the share of the training weight at the level of c.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm.kernels import Kernel
from tailsvm.kernels._base import OnColumns, Product, Scaled, Sum
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._evaluation import fill, multiply
from tailsvm.kernels._standard import OF_DOT_PRODUCT, RADIAL

# Each doubles the work. In a row with more, the others take their most frequent level.
_MOST_COLUMNS = 5


@dataclass(frozen=True, eq=False)
class Averaged(Kernel):
    """`kernel`, averaged where the first argument holds the code −1. `shares` go by column."""

    kernel: Kernel
    shares: dict[int, Array]

    def terms(self, X: Array, Y: Array) -> Iterator[tuple[Any, Array, Array, Array]]:
        """Some rows of X, stand-ins for them and for Y, and a factor for each row of Y."""
        columns = np.array(sorted(self.shares, key=lambda at: -len(self.shares[at])))
        is_unseen = X[:, columns] < 0
        if not is_unseen.any():
            yield slice(None), X, Y, np.ones(len(Y))
            return
        patterns, which = np.unique(is_unseen, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows, unseen = np.flatnonzero(which == number), columns[pattern].tolist()
            left, averaged = X[rows], unseen[:_MOST_COLUMNS]
            left[:, unseen] = [0 if at in averaged else self.shares[at].argmax() for at in unseen]
            # A point of Y that is itself unseen has no share.
            equal = [np.append(self.shares[at], 0)[Y[:, at].astype(int)] for at in averaged]
            for codes in product((0, 1), repeat=len(averaged)):
                right, factors = Y.copy(), np.ones(len(Y))
                right[:, averaged] = codes
                for share, code in zip(equal, codes, strict=True):
                    factors *= 1 - share if code else share
                if factors.any():
                    yield rows, left, right, factors

    def block(self, X: Array, Y: Array) -> Array:
        out = np.zeros((len(X), len(Y)))
        for rows, left, right, factors in self.terms(X, Y):
            term = np.empty((len(left), len(Y)))
            fill(self.kernel, left, right, term)
            out[rows] += term * factors
        return out


@multiply.register
def _multiply(kernel: Averaged, X: Array, Y: Array, coef: Array, dtype: Any = float) -> Array:
    out = np.zeros((len(X), *coef.shape[1:]))
    for rows, left, right, factors in kernel.terms(X, Y):
        out[rows] += multiply(kernel.kernel, left, right, (coef.T * factors).T, dtype)
    return out


def treats_levels_alike(kernel: Kernel) -> bool:
    """Whether the kernel is symmetric in a category's values, which a user's own may not be."""
    if isinstance(kernel, Sum | Product):
        return treats_levels_alike(kernel.left) and treats_levels_alike(kernel.right)
    if isinstance(kernel, Scaled | OnColumns):
        return treats_levels_alike(kernel.kernel)
    return not isinstance(kernel, OnCodes) or type(kernel.kernel) in RADIAL + OF_DOT_PRODUCT
