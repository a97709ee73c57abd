"""The product-limit (Kaplan-Meier) estimate of a distribution, from censored and truncated rows."""

from dataclasses import dataclass

import numpy as np

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class ProductLimit:
    """At each distinct uncensored value: P(Y > value), and Greenwood's variance of its logarithm.

    `has_gap` says that at some value no row at risk went on, though others entered later. The
    rows then do not say how likely the two ranges are, and that value is passed over.
    """

    values: Array
    survival: Array
    variance: Array
    has_gap: bool

    def at(self, value: float) -> tuple[float, float]:
        """Return P(Y > value) and its standard error."""
        last = int(np.searchsorted(self.values, value, side="right")) - 1
        if last < 0:
            return 1.0, 0.0
        return float(self.survival[last]), float(self.survival[last] * self.variance[last] ** 0.5)


def censored_rows(sample: Response) -> Array:
    """Return the censoring flags, which are all false if none were given."""
    return np.zeros(len(sample), bool) if sample.censored is None else sample.censored


def truncation_points(sample: Response) -> Array:
    """Return the amounts under which the rows would have gone unrecorded; −∞ where unsaid."""
    return np.full(len(sample), -np.inf) if sample.truncated_at is None else sample.truncated_at


def product_limit(sample: Response) -> ProductLimit:
    """Estimate the distribution of y, given that it reaches the least truncation point."""
    weights, entries, seen = sample.p, truncation_points(sample), ~censored_rows(sample)
    values, which = np.unique(sample.y[seen], return_inverse=True)
    events = np.bincount(which, weights[seen])
    own = weights if sample.weight_kind == "sampling" else 1 / sample.total
    squares = np.bincount(which, (weights * own)[seen])

    def weight_from(points: Array, side: str) -> Array:
        reached = np.bincount(np.searchsorted(values, points, side), weights, len(values) + 1)  # type: ignore[call-overload]
        return np.cumsum(reached[::-1])[::-1][1:]

    to_come = weight_from(entries, "left")
    at_risk = weight_from(sample.y, "right") - to_come
    going_on = at_risk - events
    going_on[going_on < weights.min() / 2] = 0  # Less than any row is rounding.
    is_gap = (going_on == 0) & (to_come > 0)
    factors = np.divide(going_on, at_risk, out=1.0 * is_gap, where=going_on > 0)
    steps = np.divide(squares, at_risk * going_on, out=np.zeros_like(events), where=going_on > 0)
    return ProductLimit(values, np.cumprod(factors), np.cumsum(steps), bool(is_gap.any()))
