"""The distribution of a claim drawn from several rows, each with a given probability."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize.elementwise import find_root

from tailsvm._runtime.arrays import Array, slices
from tailsvm.tails._conditional import Conditional

# Rows that stand for a larger table where its errors are drawn. They err far less than the fit.
_REPRESENTATIVES = 500
_CELLS = 2**16  # Rows times arguments, evaluated at once.
_LEAST_UNIT = 1e-6  # Of the largest quantile. Nearer to 0, a root is sought on a linear scale.
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Mixture:
    """Blocks of rows, with shares that sum to 1. It answers as a `Conditional` of one row does."""

    parts: Sequence[Conditional]
    shares: Sequence[Array]
    tolerance: float = 1e-13  # Of a quantile, or of the probability beyond it, as a share.

    def quantiles(self, levels: Array) -> Array:
        return quantiles_of([self], np.ravel(levels))

    def survival(self, values: Array) -> Array:
        return np.minimum(self._mean(Conditional.survival, values), 1)

    def layers(self, limits: Array, attachments: Array) -> Array:
        return self._mean(Conditional.layers, limits, attachments)

    def means(self) -> Array:
        return self._mean(lambda part, _: part.means(), np.zeros(1))

    def span(self, levels: Array) -> Array:
        """Return the least and the largest of the rows' quantiles, as two rows."""
        ends = [
            np.hstack([[found.min(axis=0), found.max(axis=0)] for found in pieces])
            for pieces in (_in_pieces(part, Conditional.quantiles, levels) for part in self.parts)
        ]
        return np.stack([np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]])

    def _mean(self, measure: Callable[..., Array], *arguments: Array) -> Array:
        found = [
            np.concatenate([shares @ piece for piece in _in_pieces(part, measure, *arguments)])
            for part, shares in zip(self.parts, self.shares, strict=True)
        ]
        return np.sum(found, axis=0, keepdims=True)


def quantiles_of(mixtures: Sequence[Mixture], levels: Array) -> Array:
    """Return a row of quantiles for each mixture, all from one search for roots."""
    low, high = np.stack([mixture.span(levels) for mixture in mixtures], axis=1)
    owners, shares = np.broadcast_arrays(np.arange(len(mixtures))[:, None], 1 - levels)

    def surplus(values: Array, owner: Array, share: Array) -> Array:
        survival = np.empty(values.shape)
        for each in np.unique(owner):
            survival[owner == each] = mixtures[int(each)].survival(values[owner == each])[0]
        return np.log(np.maximum(survival, _TINY) / share)

    # A root search only closes in on an atom, so those at zero and at the least value are checked.
    is_least, is_zero = surplus(low, owners, shares) <= 0, (low <= 0) & (high >= 0)
    if is_zero.any():
        at, under = (surplus(0 * low - step, owners, shares) for step in (0, _TINY))
        is_zero &= (at <= 0) & (under > 0)
    found = np.where(is_zero, 0.0, np.where(is_least, low, high))
    is_open = ~(is_least | is_zero) & (low < high)
    if is_open.any():
        # On this nearly logarithmic scale, the log survival of a long tail is nearly straight.
        ends = np.stack([low[is_open], high[is_open]])
        unit = np.maximum(np.abs(ends).min(axis=0), _LEAST_UNIT * np.abs(ends).max(axis=0))
        search = find_root(
            lambda z, unit, *rest: surplus(unit * np.sinh(z), *rest),
            tuple(np.arcsinh(ends / unit)),
            args=(unit, owners[is_open], shares[is_open]),
            tolerances=dict.fromkeys(["xatol", "fatol"], mixtures[0].tolerance),
        )
        # Without a change of sign, the quantile is an end, to within rounding.
        end = np.where(search.f_bracket[0] <= 0, *ends)
        found[is_open] = np.where(search.success, unit * np.sinh(search.x), end)
    return found


def representatives(sizes: Array, weights: Array) -> tuple[Array, Array]:
    """Return rows that stand for all, evenly spread over the sizes, and their shares."""
    if len(sizes) <= _REPRESENTATIVES:
        return np.flatnonzero(weights), weights[weights > 0] / weights.sum()
    order = np.argsort(sizes)
    steps = (np.arange(_REPRESENTATIVES) + 0.5) / _REPRESENTATIVES * weights.sum()
    rows, repeats = np.unique(np.searchsorted(np.cumsum(weights[order]), steps), return_counts=True)
    return order[rows], repeats / _REPRESENTATIVES


def _in_pieces(part: Conditional, measure: Callable[..., Array], *arguments: Array) -> list[Array]:
    columns = [each.reshape(1, -1) for each in np.broadcast_arrays(*arguments)]
    pieces = slices(columns[0].size, _CELLS / len(part.curves))
    return [measure(part, *(each[:, piece] for each in columns)) for piece in pieces]
