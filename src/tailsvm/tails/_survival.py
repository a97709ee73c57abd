"""The product-limit (Kaplan-Meier) estimate of a distribution, from censored and truncated rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class ProductLimit:
    """At each distinct uncensored value: P(Y > value), and Greenwood's variance of its logarithm.

    `events` has the weight at each value.

    `has_gap` says that at some value no row at risk went on, though others entered later. The
    rows then do not say how likely the two ranges are, and that value is passed over.
    """

    values: Array
    survival: Array
    variance: Array
    has_gap: bool
    events: Array

    def at(self, value: float) -> tuple[float, float]:
        """Return P(Y > value) and its standard error."""
        last = int(np.searchsorted(self.values, value, side="right")) - 1
        if last < 0:
            return 1.0, 0.0
        return float(self.survival[last]), float(self.survival[last] * self.variance[last] ** 0.5)

    @cached_property
    def edges(self) -> Array:
        """The points halfway between the values, and one as far beyond each end."""
        values = self.values
        middles = values[:-1] / 2 + values[1:] / 2
        low, high = 2 * values[[0, -1]] - middles[[0, -1]]
        return np.concatenate(
            [[max(low, values[0] / 2) if values[0] > 0 else low], middles, [high]]
        )

    @cached_property
    def hazards(self) -> Array:
        """The cumulative hazard at the `edges`. Where no row goes on, it rises by 1."""
        survival = np.append(1, self.survival)
        return -np.log(np.where(survival > 0, survival, survival[survival > 0][-1] / np.e))

    @cached_property
    def counts_from(self) -> Array:
        """The uncensored weight at each value or above it."""
        return np.cumsum(self.events[::-1])[::-1]

    def firsts(self, counts: Array) -> Array:
        """Return the last value from which there is each count of uncensored rows."""
        return np.maximum(np.searchsorted(-self.counts_from, -counts * (1 - 1e-9), "right") - 1, 0)

    def quantiles(self, hazards: Array) -> Array:
        """Return the values at cumulative hazards, with each mass spread between its `edges`."""
        return np.interp(hazards, self.hazards, self.edges)

    def relative_variances(self, hazards: Array) -> Array:
        """Return the variance of ln(rise) for each rise between cumulative hazards (Greenwood)."""
        variances = np.interp(hazards, self.hazards, np.append(0, self.variance))
        return np.log1p(np.diff(variances) / np.diff(hazards) ** 2)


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
    return ProductLimit(
        values, np.cumprod(factors), np.cumsum(steps), bool(is_gap.any()), events * sample.total
    )
