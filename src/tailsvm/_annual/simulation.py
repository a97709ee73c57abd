"""A total of several sums with annual terms of their own, which no one transform gives.

A year's largest claims are drawn one by one. The rest, if there are many, enter each sum as
correlated normal amounts given their number (Asmussen and Rosiński). In some years one claim is
drawn from far in the tail, and importance weights make up for it. The sum before annual terms is
known exactly, and the years are post-stratified on it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from tailsvm._annual.book import Book
from tailsvm._annual.cover import Cover, share_of
from tailsvm._annual.survival import NEGLIGIBLE
from tailsvm._runtime.arrays import Array

_LARGE_CLAIMS = 32  # A year, on average. Sums of the others are close to normal, and vary little.
# Claims drawn in all, where a year costs as much as 8. It makes 200,000 to a million years.
_WORK, _YEAR_WORK = 2**23, 8
_FAR_SHARE = 0.25  # Of the years. No weight then exceeds 4/3.
_STRATA = expit(np.arange(-3, 11, 0.1))  # Levels from 5% to 1 in 50,000, a tenth apart in odds.
_TIED = 1e-10  # Relative. Sums that differ by rounding are one atom.
_BLOCKS = 64  # Without draws, whose scatter gives the error.


@dataclass(frozen=True)
class Part:
    """The amount year(Σ claim(Y))."""

    claim: Cover
    year: Cover


@dataclass(frozen=True, eq=False)
class _Years:
    """Large claim i has `amounts[i]` and falls in `owners[i]`. Sums have a row for each part.

    `small_means` is what each piece of the sizes' polygon adds to a small claim's mean.
    """

    weights: Array
    owners: Array
    amounts: Array
    sums: Array
    small_sums: Array
    small_means: Array


class Simulation:
    """The sum of some parts, with the methods of `Compound`. `by_draw` gives blocks of years."""

    def __init__(self, book: Book, parts: Sequence[Part], mean: float) -> None:
        self._book, self._parts, self._mean = book, parts, mean
        least = min(part.claim.spans[0][0] for part in parts)
        self._shares = np.broadcast_to(book.sizes.at(np.array([least]))[:, 0], len(book.counts))
        large = min(np.mean(book.counts.mean * self._shares), _LARGE_CLAIMS)
        self._n_blocks = len(book.counts) if len(book.counts) > 1 else _BLOCKS
        self._block_years = int(_WORK / (large + _YEAR_WORK) / self._n_blocks) + 1

    def quantiles(self, levels: Array, slack: float = 1.0) -> tuple[Array, Array]:
        """There is no grid, so its error is 0. The simulation's shows in the blocks."""
        totals, cumulative = self._ordered
        return totals[np.searchsorted(cumulative[1:-1], levels)], np.zeros(len(levels))

    def survival(self, amounts: Array, by_draw: bool = False) -> Array:
        amounts = amounts * (1 + _TIED)
        if by_draw:
            return np.transpose([self._by_block(self._sample[0] > each) for each in amounts])
        totals, cumulative = self._ordered
        return 1 - cumulative[np.searchsorted(totals, amounts, side="right")][None]

    def layers(self, starts: Array, ends: Array, by_draw: bool = False) -> Array:
        layer = self._layer_by_block if by_draw else self._layer
        return np.column_stack([layer(*span) for span in zip(starts, ends, strict=True)])

    def shortfall_by_cell(self, outer: Cover, level: float) -> Array:
        """Share outer(total) in the worst years among the claims, by the cell of their size.

        What annual terms take or leave is shared in proportion to the claims' amounts.
        """
        totals, weights = self._sample
        paid, threshold = outer(totals), outer(self.quantiles(np.array([level]))[0])
        is_tied = np.isclose(paid, threshold, rtol=_TIED, atol=0)
        is_above = (paid > threshold) & ~is_tied
        tied = (1 - level - self._by_block(is_above).mean()) / self._by_block(is_tied).mean()
        tail = weights * (is_above + np.clip(tied, 0, 1) * is_tied) * share_of(paid, totals)
        sizes = self._book.sizes
        found = np.zeros(len(sizes.edges) - 1)
        for block, years in enumerate(self._blocks()):
            # An atom at a cell's end belongs to that cell.
            cells = np.searchsorted(sizes.edges[1:-1], years.amounts)
            for at, part in enumerate(self._parts):
                counted = tail[block] * share_of(part.year(years.sums[at]), years.sums[at])
                large = counted[years.owners] * part.claim(years.amounts)
                small = sizes.by_cell(share_of(years.small_means[at], years.small_means[at].sum()))
                found += np.bincount(cells, large, len(found))
                found += (counted @ years.small_sums[at]) * small
        return found

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """The totals and their weights, which average 1, with a row for each block."""
        totals, plain, weights = [], [], []
        for years in self._blocks():
            totals.append(sum(p.year(z) for p, z in zip(self._parts, years.sums, strict=True)))
            plain.append(years.sums.sum(axis=0))
            weights.append(years.weights)
        return np.array(totals), self._stratified(np.array(plain), np.array(weights))

    def _stratified(self, plain: Array, weights: Array) -> Array:
        """Reweight the years so that their sum before annual terms has its exact distribution."""
        exact = self._book.compound(Cover.of(s for part in self._parts for s in part.claim.spans))
        cuts = np.unique(exact.quantiles(_STRATA, slack=100)[0])
        cuts = np.append(0, (cuts[1:] + cuts[:-1]) / 2)  # Which keeps most of them off the atoms.
        chances = -np.diff(exact.survival(cuts)[0], prepend=1, append=0).clip(max=0)
        strata = np.searchsorted(cuts * (1 + _TIED), plain)
        drawn = np.bincount(strata.ravel(), weights.ravel(), len(chances))
        weights = weights * share_of(chances, drawn)[strata]
        return weights / weights.mean()

    @cached_property
    def _ordered(self) -> tuple[Array, Array]:
        totals, weights = (each.ravel() for each in self._sample)
        order = np.argsort(totals)
        cumulative = np.append(0, np.cumsum(weights[order]))
        return totals[order], cumulative / cumulative[-1]

    def _layer(self, start: float, end: float) -> float:
        """From 0, it is the exact mean less what lies above, so that the two add up."""
        if start == 0 and end == np.inf:
            return self._mean
        if start == 0 and self._mean < np.inf:
            return min(max(self._mean - self._layer(end, np.inf), 0), end)
        return self._layer_by_block(start, end).mean()

    def _layer_by_block(self, start: float, end: float) -> Array:
        found = self._by_block(np.clip(self._sample[0] - start, 0, end - start))
        if end == np.inf and any(p.claim.is_unlimited and p.year.is_unlimited for p in self._parts):
            found += self._book.counts.mean * self._book.sizes.beyond
        return found

    def _by_block(self, values: Array) -> Array:
        return (values * self._sample[1]).mean(axis=1)

    def _blocks(self) -> Iterator[_Years]:
        """Yield the same years at each call."""
        rng = np.random.default_rng(0)
        for block in range(self._n_blocks):
            yield self._years(block % len(self._book.counts), rng)

    def _years(self, draw: int, rng: np.random.Generator) -> _Years:
        n, share, counts = self._block_years, self._shares[draw], self._book.counts
        amounts, chances = self._book.sizes.polygon(draw)
        felt, weights = counts.sample(draw, share, n, rng)
        large_share = _LARGE_CLAIMS / max(counts.mean[draw] * share, _LARGE_CLAIMS)
        n_large, cut = rng.binomial(felt, large_share), large_share * share

        owners = np.repeat(np.arange(n), n_large)
        # The far claims must reach past the table's end, unless nothing is left there.
        rarest = chances[-2] / 100 if chances[-2] > NEGLIGIBLE**2 else NEGLIGIBLE
        depth = max(np.log(cut / rarest), 1.0) if cut else 1.0
        ranks, far_weights = _ranks(owners, n_large, depth, rng)
        large = np.interp(-cut * ranks, -chances, amounts)

        masses = -np.diff(np.clip(chances, cut, share))
        masses, n_small = share_of(masses, masses.sum()), felt - n_large
        paid = np.array([part.claim((amounts[1:] + amounts[:-1]) / 2) for part in self._parts])
        means = paid @ masses
        offsets = np.where(masses > 0, paid - means[:, None], 0)
        variances, axes = np.linalg.eigh((offsets * masses) @ offsets.T)
        noise = (axes * np.sqrt(variances.clip(0))) @ rng.standard_normal((len(means), n))
        small = np.maximum(n_small * means[:, None] + np.sqrt(n_small) * noise, 0)

        sums = small + [np.bincount(owners, part.claim(large), n) for part in self._parts]
        return _Years(weights * far_weights, owners, large, sums, small, paid * masses)


def _ranks(
    owners: Array, counts: Array, depth: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each claim's place from the top, between 0 and 1, and the years' weights.

    In a share of the years, the first claim's place has a logarithm that is uniform down to −depth.
    """
    ranks = 1 - rng.random(len(owners))
    firsts = (np.cumsum(counts) - counts)[(counts > 0) & (rng.random(len(counts)) < _FAR_SHARE)]
    ranks[firsts] = np.exp(-depth * rng.random(len(firsts)))
    densities = np.bincount(owners, (ranks > np.exp(-depth)) / (depth * ranks), len(counts))
    mixed = 1 - _FAR_SHARE + _FAR_SHARE * densities / np.maximum(counts, 1)
    return ranks, np.where(counts > 0, 1 / mixed, 1)
