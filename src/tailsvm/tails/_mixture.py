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
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Mixture:
    """Blocks of rows, with shares that sum to 1. It answers as a `Conditional` of one row does."""

    parts: Sequence[Conditional]
    shares: Sequence[Array]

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
    is_least = surplus(low, owners, shares) <= 0
    is_zero = (surplus(0 * low, owners, shares) <= 0) & (
        surplus(0 * low - _TINY, owners, shares) > 0
    )
    found = np.where(is_zero, 0.0, np.where(is_least, low, high))
    is_open = ~(is_least | is_zero) & (surplus(high, owners, shares) < 0)
    if is_open.any():
        ends, arguments = (low[is_open], high[is_open]), (owners[is_open], shares[is_open])
        tolerances = {"xrtol": 1e-12, "fatol": 1e-12}
        found[is_open] = find_root(surplus, ends, args=arguments, tolerances=tolerances).x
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
