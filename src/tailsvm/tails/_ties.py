"""Why amounts are tied: they are small counts, lumps such as a fixed benefit, or rounded.

The first two become atoms. Rounded amounts are spread over the intervals that they stand for, so
that the curves and the tail see what would have been recorded without rounding.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from tailsvm._runtime.arrays import Array
from tailsvm.tails._claims import Claims
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._survival import censored_rows, truncation_points

FEWEST_ROWS = 4 * FEWEST_EXCEEDANCES  # Of which a tail can take a quarter.
_MOST_ATOMS = 10  # Each costs an additive fit.
_TIED, _LUMP = 3, 5  # The fewest claims at one amount that are spread, and that make an atom.
# A lump is so many times as common as the median of seven amounts around it, and as any two amounts
# that would make an evenly spaced run with it. It holds at least this share of claims or of cost.
_PROMINENCE, _NEIGHBOURS, _LEAST_SHARE = 3, 7, 0.005
# Spreading a count that ends this share of the claims which reach it would move a layer by 0.3%.
_COARSE = 0.15
_MOST_PIECES = 16  # Into which a merged row is cut, to be spread.
_GOLDEN = (5**0.5 - 1) / 2


def evenly(count: int) -> Array:
    """Return levels that cover (0, 1) evenly in any run of neighbours: golden-ratio steps."""
    return (np.arange(count) + 0.5) * _GOLDEN % 1


def frequencies(claims: Claims) -> tuple[Array, Array]:
    """Return the distinct uncensored amounts, and how many claims have each."""
    exact = claims.take(~censored_rows(claims.sample))
    values, which = np.unique(exact.sample.y, return_inverse=True)
    counts = exact.counts
    if exact.groups is not None:  # A claim that is listed again with its amount counts once.
        pairs = np.unique(exact.groups * len(values) + which, return_inverse=True)[1]
        counts = counts / np.bincount(pairs)[pairs]
    return values, np.bincount(which, counts, len(values))


def is_enough(counts: Array) -> bool:
    """Whether amounts with these counts can support a distribution with a tail."""
    return len(counts) > FEWEST_EXCEEDANCES and counts.sum() >= FEWEST_ROWS * (1 - 1e-9)


def is_zero_an_atom(values: Array, counts: Array) -> bool:
    """Among amounts of both signs, 0 must stand out."""
    others = counts[values != 0].max(initial=0) * (values.min(initial=0) < 0)
    return bool(counts[values == 0].sum() > _PROMINENCE * others)


def has_ceiling(values: Array, counts: Array) -> bool:
    """Whether claims pile up at the largest amount, as total losses do."""
    if not (is_enough(counts[:-1]) and values[-1] > 0):
        return False
    rivals = counts[-1 - _NEIGHBOURS // 2 : -1].max()
    least = _TIED if counts[:-1].max() < 2 else _LUMP
    return bool(counts[-1] >= max(least, _PROMINENCE * rivals))


def atoms_among(values: Array, counts: Array) -> Array:
    """Return the amounts that get a chance of their own, and leave enough others."""
    places = _small_counts(values, counts)
    places = places if len(places) else _lumps(values, counts)
    while len(places) and not is_enough(np.delete(counts, places)):
        places = places[:-1]
    return np.sort(values[places])


def _small_counts(values: Array, counts: Array) -> Array:
    """The lowest of consecutive whole numbers, up to the last that is too coarse to spread."""
    first = values[: _MOST_ATOMS + 1]
    run = np.logical_and.accumulate((np.diff(first) == 1) & (counts[: len(first) - 1] >= _LUMP))
    hazards = (counts / np.cumsum(counts[::-1])[::-1])[: len(run)]
    coarse = np.flatnonzero(run & (hazards >= _COARSE))
    return np.arange(coarse[-1] + 1 if len(coarse) and not (values % 1).any() else 0)


def _lumps(values: Array, counts: Array) -> Array:
    """The weightiest first. Where few amounts are tied at all, rounding explains none of them."""
    costs = counts * (np.abs(values) / np.abs(values).max())
    shares = np.maximum(counts / counts.sum(), costs / costs.sum())
    usual = median_filter(counts, _NEIGHBOURS, mode="mirror")
    is_prominent = counts >= np.maximum(_LUMP, _PROMINENCE * usual)
    found = np.flatnonzero(is_prominent & (shares >= _LEAST_SHARE))
    if np.count_nonzero(counts >= _TIED) > _MOST_ATOMS:
        found = found[[not _is_in_a_run(values, counts, at) for at in found.tolist()]]
    return found[np.argsort(-shares[found], kind="stable")][:_MOST_ATOMS]


def _is_in_a_run(values: Array, counts: Array, at: int) -> bool:
    """Whether it and two other heaps are evenly spaced, as multiples of a rounding's unit are."""
    steps = values[counts >= max(counts[at] / _PROMINENCE**2 * 2, 2)] - values[at]
    steps = steps[steps != 0]
    wanted = np.append(-steps, 2 * steps)
    nearest = np.searchsorted(steps, wanted - 1e-6 * np.abs(wanted)).clip(max=len(steps) - 1)
    return bool(np.isclose(steps[nearest], wanted, rtol=2e-6, atol=0).any())


def spread(claims: Claims, maxima: Array) -> Claims:
    """Return the rows with tied amounts spread evenly, over each one's share of the weight.

    `maxima` are by source. No amount passes its row's maximum or its truncation point.
    """
    values, counts = frequencies(claims)
    if counts.max() < _TIED:
        return claims
    lower, upper = _rounding_intervals(values, counts)
    place = np.searchsorted(values, claims.sample.y).clip(max=len(values) - 1)
    is_tied = ~censored_rows(claims.sample) & (counts[place] >= _TIED)
    pieces = np.where(is_tied, np.round(claims.counts).clip(1, _MOST_PIECES), 1).astype(int)
    rows = np.repeat(np.arange(len(claims)), pieces)
    found, tied = claims.take(rows), np.flatnonzero(is_tied[rows])
    weights, y = found.sample.weights / pieces[rows], found.sample.y.copy()

    tied = tied[np.lexsort((evenly(len(tied)), place[rows[tied]]))]
    at = place[rows[tied]]
    totals = np.bincount(at, weights[tied])
    shares = np.cumsum(weights[tied]) - weights[tied] / 2 - (np.cumsum(totals) - totals)[at]
    low = np.maximum(lower[at], truncation_points(found.sample)[tied])
    high = np.minimum(upper[at], maxima[found.source[tied]])
    y[tied] = low + (high - low) * (shares / totals[at]).clip(0, 1)
    sample = replace(found.sample, y=y, weights=weights)
    return replace(found, sample=sample, counts=found.counts / pieces[rows])


def _rounding_intervals(values: Array, counts: Array) -> tuple[Array, Array]:
    """Each reaches halfway to the nearest amounts that are a quarter to an eighth as common."""
    gaps = np.full((2, len(values)), np.nan)
    for least in [0, *2 ** np.arange(1, np.log2(counts.max()) - 1)]:
        heaps = np.flatnonzero(counts >= least)
        steps, is_served = np.diff(values[heaps]), counts[heaps] >= 4 * least
        found = np.array([np.append(np.nan, steps), np.append(steps, np.nan)])
        found = np.where(np.isnan(found), found[::-1], found)
        is_served &= ~np.isnan(found[0])
        gaps[:, heaps[is_served]] = found[:, is_served]
    # No rounding takes an amount further than its own size.
    halves = np.minimum(gaps, np.where(values == 0, np.diff(values).min(), np.abs(values))) / 2
    return values - halves[0], values + halves[1]
