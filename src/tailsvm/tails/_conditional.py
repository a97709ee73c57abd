"""Each row's distribution: fitted quantile curves up to a threshold t, and a Pareto tail above it.

Between two curves the quantile is linear in logit(level), which suits a long tail better than a
line in the level does. Above t it is t + s·z, with z the quantile of one standardised tail.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, logit

from tailsvm.tails._distribution import Floats
from tailsvm.tails._result import GPDFit, TailWarning


@dataclass(frozen=True, eq=False)
class Conditional:
    """`curves` has a row for each input and a column for each of the rising `levels`.

    The last curve is the threshold, and `scale` is a column. Methods take a vector of levels, none
    below the first, and return a column for each.
    """

    levels: Floats
    curves: Floats
    scale: Floats
    gpd: GPDFit

    @property
    def threshold(self) -> Floats:
        return self.curves[:, -1:]

    def from_standard(self, excesses: Floats) -> Floats:
        """Return t + s·z for each standardised excess z."""
        return self.threshold + self.scale * excesses

    def tail_levels(self, levels: Floats) -> Floats:
        """Raise levels to the tail's first, which ties may put above the threshold curve's."""
        return np.maximum(levels, 1 - self.gpd.exceedance_rate)

    def quantiles(self, levels: Floats) -> Floats:
        return self._body(levels) + self.scale * self.gpd.quantile(self.tail_levels(levels))

    def shortfalls(self, levels: Floats) -> Floats:
        """Return the mean of the quantiles above each level."""
        starts = self.tail_levels(levels)
        tail = self.gpd.expected_shortfall(starts) * (1 - starts) / (1 - levels)
        areas = np.column_stack([self._area_below_threshold(level) for level in levels])
        return self.from_standard(tail) - areas / (1 - levels)

    def exceedance_probabilities(self, values: Floats) -> Floats:
        """Return P(Y > value), for a matrix of values with a row for each input."""
        with np.errstate(over="ignore"):
            excesses = np.maximum(values - self.threshold, 0) / self.scale
        odds = logit(self.levels)
        reached = np.full(values.shape, odds[0])
        for j, step in enumerate(np.diff(odds)):
            low, high = self.curves[:, [j]], self.curves[:, [j + 1]]
            # Where two curves meet, the level jumps.
            share = (values >= high).astype(float)
            np.divide(np.clip(values, low, high) - low, high - low, out=share, where=high > low)
            reached += step * share
        if n_below := np.count_nonzero(values < self.curves[:, :1]):
            warnings.warn(
                f"{n_below} values lie below the lowest curve, so their probability of "
                f"{1 - self.levels[0]:g} is only a lower bound. Add a lower level to "
                "body_quantiles.",
                TailWarning,
                stacklevel=3,
            )
        tail = self.gpd.exceedance_probability(excesses)
        return np.where(values < self.threshold, expit(-reached), tail)

    def _body(self, levels: Floats) -> Floats:
        """Interpolate between the curves; past the last level, that is the threshold."""
        position = np.interp(logit(levels), logit(self.levels), np.arange(len(self.levels)))
        below = position.astype(int)
        low, high = self.curves[:, below], self.curves[:, np.ceil(position).astype(int)]
        return np.minimum(low + (position - below) * (high - low), high)

    def _area_below_threshold(self, level: float) -> Floats:
        """Return the integral of t minus the quantile, from `level` up to the threshold's."""
        knots = np.append(level, self.levels[self.levels > level])
        depths = self.threshold - self._body(knots)
        # The integral of logit(p) is minus the entropy, which gives each piece's mean logit.
        mean_odds = -np.diff(entr(knots) + entr(1 - knots)) / np.diff(knots)
        steps = np.maximum(np.diff(logit(knots)), np.finfo(float).tiny)
        shares = np.clip(mean_odds - logit(knots[:-1]), 0, steps) / steps
        return (depths[:, :-1] + shares * np.diff(depths)) @ np.diff(knots)
