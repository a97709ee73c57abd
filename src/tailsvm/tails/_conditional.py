"""Each row's distribution: quantile curves up to a threshold t, and a Pareto tail above it.

Between two curves the quantile is linear in logit(level), which suits a long tail better than a
line in the level does, and has integrals in closed form. Where two curves meet there is an atom.
The row's distribution is that, with probability `chance`, and otherwise exactly 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from tailsvm._runtime.arrays import Array
from tailsvm.tails._pareto import excess_layer, excess_quantile, hazard


@dataclass(frozen=True, eq=False)
class Conditional:
    """`curves` has a row for each input, and a column for each of the rising logits in `odds`.

    The last curve is the threshold, exceeded with probability `rate`. `shape`, `scale` and `chance`
    are numbers or columns. Methods take a matrix with one row, or one for each input.
    """

    odds: Array
    curves: Array
    rate: float
    shape: Array | float
    scale: Array
    chance: Array | None = None

    @property
    def threshold(self) -> Array:
        return self.curves[:, -1:]

    def quantiles(self, levels: Array) -> Array:
        if self.chance is None:
            return self._exceeded_by(1 - levels)
        found = np.maximum(self._exceeded_by((1 - levels) / self.chance), 0)
        if self.curves[:, 0].min() < 0:
            found += np.minimum(self._exceeded_by(1 - levels / self.chance), 0)
        return np.where((1 - levels >= self.chance) & (found > 0), 0.0, found)

    def survival(self, values: Array) -> Array:
        """Return P(Y > value)."""
        with np.errstate(over="ignore"):
            hazards = hazard(np.maximum(values - self.threshold, 0), self.shape, self.scale)
        body = np.where(values < self.curves[:, :1], 1.0, expit(-self._locate(values)[2]))
        found = np.where(values < self.threshold, body, self.rate * np.exp(-hazards))
        if self.chance is None:
            return found
        return self.chance * found + (1 - self.chance) * (values < 0)

    def layers(self, limits: Array, attachments: Array) -> Array:
        """Return the integral of the survival function, from each attachment over its limit."""
        with np.errstate(over="ignore"):
            ends = attachments + limits
        certain = np.clip(self.curves[:, :1] - attachments, 0, limits)
        # Over a piece, the mean of expit(−odds) is the slope of log_expit(odds).
        areas = np.diff(self.curves) * (np.diff(log_expit(self.odds)) / np.diff(self.odds))
        beyond = np.zeros_like(self.curves)
        np.cumsum(areas[:, ::-1], axis=1, out=beyond[:, -2::-1])
        body = self._area_above(attachments, beyond) - self._area_above(ends, beyond)
        in_tail = limits - np.clip(self.threshold - attachments, 0, limits)
        starts = np.maximum(attachments - self.threshold, 0)
        found = certain + body + self.rate * excess_layer(in_tail, starts, self.shape, self.scale)
        if self.chance is None:
            return found
        return self.chance * found + (1 - self.chance) * np.clip(-attachments, 0, limits)

    def means(self) -> Array:
        lowest = np.minimum(self.curves[:, :1], 0)
        return lowest + self.layers(np.array(np.inf), lowest)

    def _exceeded_by(self, shares: Array) -> Array:
        """Return the value above which each share lies, before any atom at zero."""
        shares = np.clip(shares, np.finfo(float).tiny, 1)
        position = np.interp(-logit(shares), self.odds, np.arange(len(self.odds)))
        below = position.astype(int)
        low, high = self._pick(self.curves, below), self._pick(self.curves, np.ceil(position))
        body = np.minimum(low + (position - below) * (high - low), high)
        hazards = np.maximum(np.log(self.rate) - np.log(shares), 0)
        return body + excess_quantile(hazards, self.shape, self.scale)

    def _locate(self, values: Array) -> tuple[Array, Array, Array]:
        """Return the piece that holds each value, the piece's width, and the value's logit."""
        piece = np.count_nonzero(self.curves[:, None, 1:-1] <= values[..., None], axis=-1)
        low, high = self._pick(self.curves, piece), self._pick(self.curves, piece + 1)
        width = high - low
        share = np.divide(np.clip(values, low, high) - low, width, where=width > 0, out=0 * width)
        return piece, width, self.odds[piece] + share * np.diff(self.odds)[piece]

    def _area_above(self, values: Array, beyond: Array) -> Array:
        """Return the survival function's integral over the part of the body above each value."""
        piece, width, odds = self._locate(values)
        rest = (log_expit(self.odds[1:])[piece] - log_expit(odds)) / np.diff(self.odds)[piece]
        return self._pick(beyond, piece + 1) + width * rest

    @staticmethod
    def _pick(matrix: Array, columns: Array) -> Array:
        return matrix[np.arange(len(matrix))[:, None], columns.astype(int)]
