"""The sum of a year's claims, each figure from a grid of its own that is halved until it settles.

No one grid serves a median and a 1-in-1,000 of a tail without variance. An amount of up to 2^b
above the floor lies in band b, whose window is twice that wide.
"""

import math
import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tailsvm._annual.counts import Counts
from tailsvm._annual.lattice import TILT, Lattice, Window, atom_step, transform
from tailsvm._annual.survival import Survival
from tailsvm._errors import DataWarning
from tailsvm._runtime.arrays import Array

# The change at the last halving, as a share of the band. Draws' own error allows a wider one.
_TOLERANCE, _DRAWN_TOLERANCE = 1e-5, 2e-4
_FIRST_SIZE, _LAST_SIZE, _MOST_CELLS = 2**9, 2**21, 2**23  # The last is draws times points.
_SHARED_BANDS = 3  # A treaty's deductible and its refills mostly lie within so many.
_UNDER_FLOOR = 1e-14  # The total's chance of lying under its floor, at most.
_NOISE = 1e-11  # Of a probability: rounding, as the tilt magnifies it.
_LARGEST_BAND = 1010  # Its window is still a float.

#: Takes a lattice. Returns figures, with a column for each, and the change that each may show.
Measure = Callable[[Lattice], tuple[Array, Array | float]]


class Compound:
    """Σ Y over N claims, as an even mixture of the draws. `by_draw` gives a row for each."""

    def __init__(self, counts: Counts, sizes: Survival) -> None:
        self.counts, self.sizes = counts, sizes
        self._tolerance = _TOLERANCE if len(counts) == 1 else _DRAWN_TOLERANCE
        self._last_size = min(_LAST_SIZE, _MOST_CELLS // len(counts))
        self._windows: dict[int, Window] = {}
        self._lattices: dict[Window, Lattice] = {}

    def means(self, by_draw: bool = False) -> Array:
        found = self.counts.mean * np.where(self.counts.mean > 0, self.sizes.means, 0)
        return found if by_draw else found.mean(keepdims=True)

    def quantiles(self, levels: Array, slack: float = 1.0) -> tuple[Array, Array]:
        """Return the quantiles and their errors. `slack` widens the tolerance."""
        found = np.zeros((2, len(levels)))
        (open_,) = np.nonzero(1 - levels < self._positive.mean())
        bands = self._bands(self._guesses(levels[open_]))
        for band in np.unique(bands).tolist():
            here = open_[bands == band]
            found[:, here] = self._quantiles(levels[here], band, slack, may_descend=True)
        return found[0], found[1]

    def survival(self, amounts: Array, by_draw: bool = False) -> Array:
        """Return P(total > amount), in rows."""
        positive = self._positive if by_draw else self._positive.mean(keepdims=True)
        found = np.where(amounts == 0, positive[:, None], amounts < np.inf)
        for band, here in self._by_band(amounts):

            def measure(lattice: Lattice, at: Array = amounts[here]) -> tuple[Array, Array]:
                chances = lattice.survival(at)
                allowed = 3 * self._tolerance * chances.mean(axis=0) + _NOISE
                # Two grids can agree on half of an atom, so that never counts as settled.
                return chances, np.where(lattice.blurred(at) > 30 * allowed, -1, allowed)

            found[:, here] = self._refined(band, measure, by_draw)[0].clip(0, positive[:, None])
        return found

    def layers(self, starts: Array, ends: Array, by_draw: bool = False) -> Array:
        """Return the integral of the survival function between each start and end, in rows."""
        limits, means = np.append(starts, ends), self.means(by_draw)[:, None]
        found = np.where(limits < np.inf, limits, means)
        for band, here in self._by_band(limits, _SHARED_BANDS):

            def measure(lattice: Lattice, at: Array = limits[here]) -> tuple[Array, Array]:
                areas, chances = lattice.limited(at), lattice.survival(at).mean(axis=0)
                reach = 2.0 ** self._bands(at)
                return areas, self._tolerance * reach * chances + _NOISE * areas.mean(axis=0)

            # From one grid, the errors at a thin layer's two ends cancel.
            found[:, here] = self._refined(band, measure, by_draw, together=True)[0]
        low, high = np.split(np.minimum(found, means), 2, axis=1)
        return np.clip(high - low, 0, ends - starts)

    def beside_one(self, amount: float) -> Lattice:
        """Return each draw's total of the other claims in a claim's year, up to an amount."""
        window = self._window(int(self._bands(np.array([amount]))[0])).halved(1)
        return transform(self.counts.beside_one(), self.sizes, window, by_draw=True)

    @cached_property
    def _positive(self) -> Array:
        return -np.expm1(self.counts.log_pgf(-self.sizes.positive[:, None])[:, 0])

    @cached_property
    def _floor(self) -> tuple[float, float]:
        """An amount that the total exceeds, by Chernoff's bound, and the least reach above it.

        P(total ≤ x) ≤ e^(sx) E e^(−s total). A window is wide enough if that bound falls across it
        faster than the tilt grows.
        """
        if self._positive.min() < 1 - _UNDER_FLOOR:
            return 0.0, 0.0
        floor, reach = 0.0, 0.0
        rate = -math.log(_UNDER_FLOOR) / self._guesses(np.array([0.5]))[0]
        # The bound is log-convex in s, so it has one best value.
        for s in rate * 2.0 ** np.arange(24):
            laplace = self.sizes.mean_of(lambda y, s=s: -s * np.exp(-s * y))  # type: ignore[misc]
            logs = self.counts.log_pgf(np.maximum(laplace, -1)[:, None])
            if (bound := (math.log(_UNDER_FLOOR) - logs.max()) / s) > floor:
                floor, reach = bound, 0.8 * TILT / s
            elif floor:
                break
        return floor, reach

    def _guesses(self, levels: Array) -> Array:
        """Return one claim of that rarity, plus the mean of the others limited to it."""
        claims, sizes = self.counts.mean.mean(), self.sizes
        cells = np.searchsorted(-claims * sizes.values[2].mean(axis=0)[:-1], levels - 1) + 1
        return sizes.edges[cells] + claims * sizes.areas.mean(axis=0)[cells]

    def _bands(self, amounts: Array) -> Array:
        floor, reach = self._floor
        bands = np.ceil(np.log2(np.maximum(amounts - floor, max(reach, 2.0**-_LARGEST_BAND))))
        return np.minimum(bands, _LARGEST_BAND).astype(int)

    def _by_band(self, amounts: Array, shared: int = 1) -> list[tuple[int, Array]]:
        """Group the amounts that need a grid. Up to `shared` bands use the highest one's."""
        (open_,) = np.nonzero((amounts > 0) & (amounts < np.inf))
        if len(open_) == 0:
            return []
        open_ = open_[amounts[open_] > self._floor[0]]
        bands = self._bands(amounts[open_])
        bands += (bands.max(initial=-_LARGEST_BAND) - bands) % shared
        return [(band, open_[bands == band]) for band in np.unique(bands).tolist()]

    def _window(self, band: int) -> Window:
        """Return a band's coarsest window. It has room under the floor for the grid's own blur."""
        if band not in self._windows:
            floor, reach = self._floor[0], 2.0**band
            start, width = max(floor - reach / 4, 0), 2 * reach
            # That blur has a variance of up to step · floor, and must stay well inside.
            step = width / max(_FIRST_SIZE, _power_of_two(2 * _FIRST_SIZE * floor / width))
            unit = atom_step(self.counts, self.sizes, width, 4 * width / self._last_size)
            if unit is not None:
                step = unit / max(_power_of_two(unit / step / 2), 1)
            first = math.floor(start / step)
            used = math.ceil((floor + 1.125 * reach) / step) - first + 1
            self._windows[band] = Window(step, first, int(_power_of_two(width / step)), used)
        return self._windows[band]

    def _lattice(self, window: Window, by_draw: bool = False) -> Lattice:
        if by_draw:
            return transform(self.counts, self.sizes, window, by_draw)
        if window not in self._lattices:
            self._lattices[window] = transform(self.counts, self.sizes, window)
        return self._lattices[window]

    def _quantiles(self, levels: Array, band: int, slack: float, may_descend: bool) -> Array:
        """Return the quantiles and their errors as two rows, from this band or the right one."""
        found = np.full((2, len(levels)), np.inf)
        rough = self._lattice(self._window(band)).quantiles(levels)
        # A coarse grid can miss by some steps, so a quantile near a band's top stays above it.
        bands = np.minimum(self._bands(rough + 2.0**band / 64), band) if may_descend else band
        is_lower = np.broadcast_to(bands < band, len(levels))
        for lower in np.unique(np.extract(is_lower, bands)).tolist() if may_descend else ():
            here = bands == lower
            found[:, here] = self._quantiles(levels[here], lower, slack, may_descend=True)
        if (here := ~is_lower & (rough < np.inf)).any():
            allowed = slack * self._tolerance * 2.0**band
            found[:, here] = np.vstack(
                self._refined(band, lambda each: (each.quantiles(levels[here])[None], allowed))
            )
        if band < _LARGEST_BAND and (here := ~is_lower & (found[0] == np.inf)).any():
            found[:, here] = self._quantiles(levels[here], band + 1, slack, may_descend=False)
        return found

    def _refined(
        self, band: int, measure: Measure, by_draw: bool = False, together: bool = False
    ) -> tuple[Array, Array]:
        """Halve the step until each figure settles. Return the figures and their last changes."""
        window = self._window(band)
        found = measure(self._lattice(window, by_draw))[0]
        changes, is_open = np.zeros(found.shape[1]), np.ones(found.shape[1], bool)
        last_size = max(self._last_size, 4 * window.size)
        while is_open.any() and window.size < last_size:
            window = window.halved(1)
            finer, allowed = measure(self._lattice(window, by_draw))
            changes[is_open] = np.abs(finer[:, is_open] - found[:, is_open]).mean(axis=0)
            found[:, is_open] = finer[:, is_open]
            is_open &= (changes > allowed) & (changes < np.inf)
            is_open |= together and is_open.any()
        if np.any(is_open & (changes > 10 * allowed)):
            warnings.warn(
                f"A figure of the total has not settled on the finest grid, of {window.size:,} "
                "points. At an atom that shares no step with the others, a probability may count "
                "only a part of it.",
                DataWarning,
                stacklevel=4,
            )
        return found, changes


def _power_of_two(least: float) -> float:
    return 2.0 ** math.ceil(math.log2(least) - 1e-9) if least > 0 else 0.0
