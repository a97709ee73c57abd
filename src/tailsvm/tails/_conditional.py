"""Each row's continuous distribution: quantile curves, and a Pareto tail above the last.

Between two curves the quantile is linear in logit(level), which suits a long tail better than a
line in the level does, and has integrals in closed form. Where two curves meet there is an atom.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, logit

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled
from tailsvm.tails._pareto import excess_layer, excess_quantile, hazard


@compiled
def _locate(curves: Array, values: Array, pieces: Array, shares: Array) -> None:
    """Find the piece of its row that holds each value, and the share of it under the value."""
    for i in range(pieces.shape[0]):
        row, own = curves[min(i, len(curves) - 1)], values[min(i, len(values) - 1)]
        for j in range(len(own)):
            low, count = 0, len(row) - 1
            while count > 1:
                half = count // 2
                low += half * (row[low + half] <= own[j])
                count -= half
            width = row[low + 1] - row[low]
            pieces[i, j] = low
            shares[i, j] = min(max(own[j] - row[low], 0.0), width) / width if width > 0 else 0.0


@dataclass(frozen=True, eq=False)
class Conditional:
    """`curves` has a row for each input, and a column for each of the rising logits in `odds`.

    The last curve is the threshold, exceeded with probability `rate`. `shape` is a number or a
    column, and `scale` a column. Methods take a matrix with one row, or one for each input.
    """

    odds: Array
    curves: Array
    rate: float
    shape: Array | float
    scale: Array

    @property
    def threshold(self) -> Array:
        return self.curves[:, -1:]

    def take(self, rows: Array) -> Self:
        shape = self.shape[rows] if isinstance(self.shape, np.ndarray) else self.shape
        return replace(self, curves=self.curves[rows], shape=shape, scale=self.scale[rows])

    def in_units(self, origin: float, unit: Array | None) -> Self:
        """Return the distribution of origin + unit · Y, for a column of units."""
        found = self
        if unit is not None:
            found = replace(self, curves=self.curves * unit, scale=self.scale * unit)
        return replace(found, curves=found.curves + origin) if origin else found

    def exceeded_by(self, shares: Array) -> Array:
        """Return the value above which each share lies."""
        shares = shares.clip(np.finfo(float).tiny, 1)
        position = np.interp(-logit(shares), self.odds, np.arange(len(self.odds)))
        below = position.astype(int)
        low, high = self._pick(self.curves, below), self._pick(self.curves, np.ceil(position))
        body = np.minimum(low + (position - below) * (high - low), high)
        hazards = np.maximum(np.log(self.rate) - np.log(shares), 0)
        return body + excess_quantile(hazards, self.shape, self.scale)

    def survival(self, values: Array) -> Array:
        """Return P(Y > value)."""
        found = expit(-self._logits(values)[1])
        found[values < self.curves[:, :1]] = 1.0
        if (is_beyond := values >= self.threshold).any():
            with np.errstate(over="ignore"):
                hazards = hazard(np.maximum(values - self.threshold, 0), self.shape, self.scale)
            found = np.where(is_beyond, self.rate * np.exp(-hazards), found)
        return found

    def layers(self, limits: Array, attachments: Array) -> Array:
        """Return the integral of the survival function, from each attachment over its limit."""
        with np.errstate(over="ignore"):
            ends = attachments + limits
        certain = np.clip(self.curves[:, :1] - attachments, 0, limits)
        # Over a piece, the mean of expit(−odds) is the slope of log_expit(odds).
        steps, integrals, widths = np.diff(self.odds), log_expit(self.odds), np.diff(self.curves)
        beyond = np.zeros(widths.shape)
        areas = widths[:, :0:-1] * (np.diff(integrals) / steps)[:0:-1]
        np.cumsum(areas, axis=1, out=beyond[:, -2::-1])

        def area_above(values: Array) -> Array:
            piece, odds = self._logits(values)
            rest = (integrals[1:][piece] - log_expit(odds)) / steps[piece]
            return self._pick(beyond, piece) + self._pick(widths, piece) * rest

        in_tail = limits - np.clip(self.threshold - attachments, 0, limits)
        starts = np.maximum(attachments - self.threshold, 0)
        tail = self.rate * excess_layer(in_tail, starts, self.shape, self.scale)
        return certain + (area_above(attachments) - area_above(ends)) + tail

    def _logits(self, values: Array) -> tuple[Array, Array]:
        """Return the piece that holds each value, and the logit of the value's level."""
        values = np.array(values, float, ndmin=2, order="C")
        shape = np.broadcast_shapes(self.threshold.shape, values.shape)
        pieces, shares = np.empty(shape, int), np.empty(shape)
        _locate(np.ascontiguousarray(self.curves), values, pieces, shares)
        return pieces, self.odds[pieces] + shares * np.diff(self.odds)[pieces]

    @staticmethod
    def _pick(matrix: Array, columns: Array) -> Array:
        return matrix[np.arange(len(matrix))[:, None], columns.astype(int, copy=False)]
