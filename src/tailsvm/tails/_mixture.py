"""Mixtures of distributions: of the kinds of claim in each row, and of rows in a pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy.optimize.elementwise import find_root

from tailsvm._runtime.arrays import EPS, Array, slices
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._rows import LARGEST

_CELLS = 2**16  # Rows times arguments, evaluated at once.
_LEAST_UNIT = 1e-6  # Of the largest quantile. Nearer to 0, a root is sought on a linear scale.
_TOLERANCE = 1e-13  # Of a quantile, or of the probability beyond it, as a share.
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Mixture:
    """For each row: atoms at the rising `amounts` and continuous `parts`, all cut at its `maximum`.

    `chances` has a column for each atom, then one for each part, which is positive. An atom at
    `LARGEST` stands for one at the `maximum`, which is a column. Methods take
    a matrix with one row, or one for each row.
    """

    amounts: Array
    parts: Sequence[Conditional]
    chances: Array
    maximum: Array

    @classmethod
    def of(cls, part: Conditional) -> Self:
        ones = np.ones((len(part.curves), 1))
        return cls(np.empty(0), [part], ones, np.inf * ones)

    def __len__(self) -> int:
        return len(self.chances)

    @property
    def highest(self) -> Array:
        return self.maximum

    def take(self, rows: Array) -> Self:
        parts = [part.take(rows) for part in self.parts]
        return type(self)(self.amounts, parts, self.chances[rows], self.maximum[rows])

    def survival(self, values: Array) -> Array:
        """Return P(Y > value)."""
        found = self._sum([values < at for at in self.amounts], Conditional.survival, values)
        return np.minimum(_certain(found), values < self.maximum)

    def layers(self, limits: Array, attachments: Array) -> Array:
        limits = np.minimum(limits, np.maximum(self.maximum - attachments, 0))
        paid = [np.clip(at - attachments, 0, limits) for at in self.amounts]
        return self._sum(paid, Conditional.layers, limits, attachments)

    def means(self) -> Array:
        lowest = np.minimum(self.maximum, self.amounts.min(initial=0))
        for part in self.parts:
            lowest = np.minimum(lowest, part.curves[:, :1])
        return np.minimum(lowest + self.layers(np.array(np.inf), lowest), self.maximum)

    def shapes(self) -> Array:
        """Return each row's largest shape."""
        return np.max([part.shape + 0 * part.scale for part in self.parts], axis=0)

    def quantiles(self, levels: Array) -> Array:
        """The least value with at most 1 − level above it, from each atom on, and then of those."""
        found, shares = self.maximum, 1 - levels
        whole = self.chances[:, len(self.amounts) :].sum(axis=1, keepdims=True)
        for j, at in reversed([*enumerate([-np.inf, *self.amounts])]):
            above = self.chances[:, j : len(self.amounts)].sum(axis=1, keepdims=True)
            with np.errstate(over="ignore"):
                left = (shares - above) / whole if len(self.amounts) else shares
            if at < LARGEST and (left > 0).any():
                least = np.where((left >= 1) & (j > 0), at, np.maximum(self._exceeded_by(left), at))
                found = np.minimum(found, np.where(left > 0, least, np.inf))
        return found + 0 * shares

    def _exceeded_by(self, shares: Array) -> Array:
        """Return the value above which each share of the continuous parts lies."""
        ends = np.array([part.exceeded_by(shares) for part in self.parts])
        low, high = ends.min(axis=0), ends.max(axis=0)
        is_open = (low < high) & (shares > 0) & (shares < 1)
        if is_open.any():
            chances = self.chances[:, len(self.amounts) :]
            chances = chances / chances.sum(axis=1, keepdims=True)
            parts = Mixture(np.empty(0), self.parts, chances, np.inf + self.maximum)
            high[is_open] = _roots(
                lambda values, rows: parts.take(rows.astype(int)).survival(values[:, None])[:, 0],
                np.stack([low[is_open], high[is_open]]),
                np.broadcast_to(shares, low.shape)[is_open],
                np.nonzero(is_open)[0],
                _TOLERANCE,
            )
        return high

    def _sum(self, of_atoms: list[Array], measure: Callable[..., Array], *given: Array) -> Array:
        figures = [*of_atoms, *(measure(part, *given) for part in self.parts)]
        if len(figures) == 1:
            return figures[0]
        pairs = zip(self.chances.T[..., None], figures, strict=True)
        return reduce(np.add, (chance * each for chance, each in pairs))


@dataclass(frozen=True, eq=False)
class Pool:
    """Blocks of rows, with shares that sum to 1. It answers as a `Mixture` of one row does."""

    blocks: Sequence[Mixture]
    shares: Sequence[Array]
    tolerance: float = _TOLERANCE

    @property
    def highest(self) -> Array:
        return np.array([[max(block.maximum.max() for block in self.blocks)]])

    def quantiles(self, levels: Array) -> Array:
        return quantiles_of([self], np.ravel(levels))

    def survival(self, values: Array) -> Array:
        return _certain(self._mean(Mixture.survival, values))

    def layers(self, limits: Array, attachments: Array) -> Array:
        found = self._mean(Mixture.layers, limits, attachments)
        return np.minimum(found, np.clip(self.highest - attachments, 0, limits))

    def means(self) -> Array:
        return np.minimum(self._mean(lambda block, _: block.means(), np.zeros(1)), self.highest)

    def shapes(self) -> Array:
        return np.array([[max(block.shapes().max() for block in self.blocks)]])

    def span(self, levels: Array) -> Array:
        """Return the least and the largest of the rows' quantiles, as two rows."""
        ends = [
            np.hstack([[found.min(axis=0), found.max(axis=0)] for found in pieces])
            for pieces in (_in_pieces(block, _bounds, levels) for block in self.blocks)
        ]
        return np.stack([np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]])

    def _mean(self, measure: Callable[..., Array], *arguments: Array) -> Array:
        found = [
            np.concatenate([shares @ piece for piece in _in_pieces(block, measure, *arguments)])
            for block, shares in zip(self.blocks, self.shares, strict=True)
        ]
        return np.sum(found, axis=0, keepdims=True)


def quantiles_of(pools: Sequence[Pool], levels: Array) -> Array:
    """Return a row of quantiles for each pool of the same rows, all from one search for roots."""
    low, high = np.stack([pool.span(levels) for pool in pools], axis=1)
    owners, shares = np.broadcast_arrays(np.arange(len(pools))[:, None], 1 - levels)

    def survival(values: Array, owner: Array) -> Array:
        found = np.empty(values.shape)
        for each in np.unique(owner):
            found[owner == each] = pools[int(each)].survival(values[owner == each])[0]
        return found

    # A root search only closes in on an atom, so the quantile is first placed among those.
    amounts = pools[0].blocks[0].amounts
    for at in [*amounts[amounts < LARGEST], *pools[0].highest[pools[0].highest < np.inf]]:
        steps = np.array([at, np.nextafter(at, -np.inf)])
        above, reached = np.array([pool.survival(steps)[0] for pool in pools]).T[..., None]
        high = np.where(above <= shares, np.minimum(high, at), high)
        low = np.where(reached > shares, np.maximum(low, at), low)
    found = high.copy()
    if (is_open := low < high).any():
        ends = np.stack([low[is_open], high[is_open]])
        roots = _roots(survival, ends, shares[is_open], owners[is_open], pools[0].tolerance)
        maxima = np.unique(np.concatenate([block.maximum[:, 0] for block in pools[0].blocks]))
        near = maxima[np.searchsorted(maxima, roots * (1 - 1e-9)).clip(max=len(maxima) - 1)]
        found[is_open] = np.where(np.isclose(near, roots, rtol=1e-9, atol=0), near, roots)
    return found


def _certain(chances: Array) -> Array:
    """Shares sum to 1 only within rounding."""
    return np.where(chances > 1 - 4 * EPS, 1.0, chances)


def _bounds(rows: Mixture, levels: Array) -> Array:
    """Return rows of values between which the quantiles lie, without a search for roots."""
    parts = [part.exceeded_by(1 - levels) for part in rows.parts]
    # A row without a maximum has no atom there.
    atoms = [np.where(np.minimum(at, rows.maximum) < LARGEST, at, parts[0]) for at in rows.amounts]
    return np.minimum([*parts, *atoms], rows.maximum).reshape(-1, levels.size)


def _roots(
    survival: Callable[[Array, Array], Array],
    ends: Array,
    shares: Array,
    owners: Array,
    tolerance: float,
) -> Array:
    """Return where each owner's survival falls to its share, between two rows of `ends`."""
    # On this nearly logarithmic scale, the log survival of a long tail is nearly straight.
    ends = ends.clip(-LARGEST, LARGEST)
    unit = np.maximum(np.abs(ends).min(axis=0), _LEAST_UNIT * np.abs(ends).max(axis=0))

    def surplus(z: Array, unit: Array, owner: Array, share: Array) -> Array:
        return np.log(np.maximum(survival(unit * np.sinh(z), owner), _TINY) / share)

    search = find_root(
        surplus,
        tuple(np.arcsinh(ends / unit)),
        args=(unit, owners, shares),
        tolerances=dict.fromkeys(["xatol", "fatol"], tolerance),
    )
    # Without a change of sign, the quantile is an end, to within rounding.
    end = np.where(search.f_bracket[0] <= 0, *ends)
    return np.where(search.success, unit * np.sinh(search.x), end).clip(*ends)


def _in_pieces(rows: Mixture, measure: Callable[..., Array], *arguments: Array) -> list[Array]:
    columns = [each.reshape(1, -1) for each in np.broadcast_arrays(*arguments)]
    pieces = slices(columns[0].size, _CELLS / len(rows))
    return [measure(rows, *(each[:, piece] for each in columns)) for piece in pieces]
