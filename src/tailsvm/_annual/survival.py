"""A claim's survival function S(y) = P(Y > y), tabulated once as a parabola on each cell.

Everything else is exact for that table: a layer's cost is an integral of S, a treaty cuts cells
out, and an atom is a step between two cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._annual.cover import Cover
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array

NEGLIGIBLE = 1e-15  # A claim's chance that is not resolved: 1 − cdf has no digits left there.
_INSIDE = 1e-12  # Relative. A cell's ends are read this far inside, so an atom there is a step.
_LEAST_ATOM = 1e-8  # Of S. Reading inside leaves smaller steps everywhere.
_MOST_PIECES = 16  # That a cell is cut into at once.
_OCTAVES = 1000  # Each way from 1, which is nearly all that a float spans.
_PIECES = 8  # Of a cell, where a straight line stands in for the parabola.
_NO_MEAN = 1.001  # A tail index up to this is 1, to within the error of reading it.


@dataclass(frozen=True, eq=False)
class Survival:
    """`values` has shape (3, n_draws, n_cells): S at each cell's start, middle and end.

    What is left at the last edge is an atom there. `beyond` is the integral of S past it.
    """

    edges: Array
    values: Array
    beyond: Array

    @classmethod
    def of(cls, edges: Array, values: Array, index: Array) -> "Survival":
        """Make the parabolas monotone, and go on as a Pareto tail of each draw's `index`."""
        start, middle, end = values
        drop = np.maximum(start - end, 0)
        values = np.stack([start, np.clip(middle, end + drop / 4, end + 3 * drop / 4), end])
        has_mean = index > _NO_MEAN
        beyond = end[:, -1] * edges[-1] / np.where(has_mean, index - 1, 1)
        return cls(edges, values, np.where(has_mean | (beyond == 0), beyond, np.inf))

    def __len__(self) -> int:
        return len(self.beyond)

    def take(self, draws: slice) -> "Survival":
        """One row serves every draw."""
        if len(self) == 1:
            return self
        return Survival(self.edges, self.values[:, draws], self.beyond[draws])

    @property
    def positive(self) -> Array:
        """P(Y > 0)."""
        return self.values[0, :, 0]

    @property
    def means(self) -> Array:
        return self.areas[:, -1] + self.beyond

    @cached_property
    def areas(self) -> Array:
        """E min(Y, edge), by Simpson's rule."""
        return np.column_stack([np.zeros(len(self)), self._simpson(self.values).cumsum(axis=1)])

    @cached_property
    def steps(self) -> Array:
        """The chance of an atom at each cell's end."""
        start, _, end = self.values
        found = end - np.column_stack([start[:, 1:], np.zeros(len(self))])
        return np.where(found > _LEAST_ATOM * end, found, 0)

    def at(self, amounts: Array) -> Array:
        """Return S, with a row for each draw."""
        return self._parabola(*self._locate(amounts)) * (amounts < self.edges[-1])

    def limited(self, limits: Array) -> Array:
        """Return E min(Y, limit), with a row for each draw."""
        cells, t = self._locate(limits)
        constant, slope, bend = (each[:, cells] for each in self._coefficients)
        inside = (t * np.diff(self.edges)[cells]) * (constant + t * (slope / 2 + t * (bend / 3)))
        return self.areas[:, cells] + inside

    def mean_of(self, derivative: Callable[[Array], Array]) -> Array:
        """Return E f(Y) = ∫ f′ S for each draw, where f(0) = 0."""
        weights = derivative(cell_points(self.edges, 3))[:, None]
        return self._simpson(weights * self.values).sum(axis=1)

    def through(self, cover: Cover) -> "Survival":
        """Return the table of cover(Y)."""
        edges, values, paid = [np.zeros(1)], [], 0.0
        for start, end in cover.spans:
            if start >= (end := min(end, self.edges[-1])):
                break
            cuts = np.concatenate([[start], self.edges[(self.edges > start) & (self.edges < end)]])
            cells, first = self._locate(cuts)
            last = np.minimum((end - self.edges[cells]) / np.diff(self.edges)[cells], 1)
            values.append([self._parabola(cells, t) for t in (first, (first + last) / 2, last)])
            edges.append(paid + (np.append(cuts[1:], end) - start))
            paid += end - start
        beyond = self.beyond if cover.is_unlimited else np.zeros(len(self))
        if not values:
            return Survival(np.arange(2.0), np.zeros((3, len(self), 1)), beyond)
        return Survival(np.concatenate(edges), np.concatenate(values, axis=2), beyond)

    def polygon(self, draw: int) -> tuple[Array, Array]:
        """Return rising amounts, each cell's ends among them, and S at those, down to 0."""
        t = np.linspace(0, 1, _PIECES + 1)
        constant, slope, bend = (each[draw % len(self), :, None] for each in self._coefficients)
        amounts = (1 - t) * self.edges[:-1, None] + t * self.edges[1:, None]
        chances = np.minimum.accumulate(np.maximum(constant + t * (slope + t * bend), 0).ravel())
        return np.append(amounts, self.edges[-1]), np.append(chances, 0)

    def by_cell(self, pieces: Array) -> Array:
        """Add up figures for the sides of the `polygon`. An atom goes with the cell before it."""
        return pieces.reshape(-1, _PIECES + 1).sum(axis=1)

    @cached_property
    def _coefficients(self) -> tuple[Array, Array, Array]:
        start, middle, end = self.values
        bend = 2 * (start + end - 2 * middle)
        return start, end - start - bend, bend

    def _simpson(self, values: Array) -> Array:
        return np.diff(self.edges) / 6 * (values[0] + 4 * values[1] + values[2])

    def _locate(self, amounts: Array) -> tuple[Array, Array]:
        """Return each amount's cell, and how far through it the amount lies."""
        cells = np.searchsorted(self.edges[1:-1], amounts, side="right")
        inside = np.minimum(amounts, self.edges[-1]) - self.edges[cells]
        widths = np.diff(self.edges)[cells]
        return cells, np.divide(inside, widths, out=np.ones(len(cells)), where=widths > 0)

    def _parabola(self, cells: Array, t: Array) -> Array:
        constant, slope, bend = (each[:, cells] for each in self._coefficients)
        return constant + t * (slope + t * bend)


def cell_points(edges: Array, n: int) -> Array:
    """Return n evenly spaced amounts in each cell, as rows."""
    return _points(edges[:-1], edges[1:], n)


def _points(starts: Array, ends: Array, n: int) -> Array:
    half = (ends - starts) / 2
    low, high = starts + np.minimum(_INSIDE * starts, half), ends - np.minimum(_INSIDE * ends, half)
    return low + np.linspace(0, 1, n)[:, None] * (high - low)


def ladder(survival: Callable[[Array], Array], tolerance: float) -> tuple[Array, Array]:
    """Return powers of 4 from where S starts to fall to where it is negligible, and S there."""
    low, high = -24, 64
    while True:
        amounts = np.append(0, 2.0 ** np.arange(low, high + 1, 2))
        chances = survival(amounts)
        (fallen,) = np.nonzero(chances < chances[0] * (1 - tolerance))
        (gone,) = np.nonzero(chances[1:] < NEGLIGIBLE)
        last = gone[0] + 1 if len(gone) else len(amounts) - 1
        if not np.all(np.diff(chances[: last + 1]) <= tolerance):
            raise InputError(
                "severity gives probabilities that are NaN, or that rise with the amount. "
                "Check its parameters."
            )
        if len(fallen) and fallen[0] == 1 and low > -_OCTAVES:
            low = max(4 * low, -_OCTAVES)
        elif not len(gone) and high < _OCTAVES:
            high = min(4 * high, _OCTAVES)
        else:
            kept = slice(max(fallen[0] - 1, 1) if len(fallen) else last, last + 1)
            return amounts[kept], chances[kept]


def mesh(
    survival: Callable[[Array], Array], breaks: Array, tolerance: float, most_cells: int
) -> tuple[Array, float]:
    """Return edges between which S is a parabola to a relative tolerance, and the worst misfit.

    `breaks` are known atoms and corners. The cuts close in on any others.
    """
    rungs = ladder(survival, tolerance / 10)[0]
    edges = np.geomspace(rungs[0], rungs[-1], 4 * len(rungs) - 3)
    top = 1.01 * rungs[-1]  # An atom on the last rung is then inside.
    edges = np.unique(np.concatenate([[0, top], edges, breaks[(breaks > 0) & (breaks < top)]]))
    starts, ends, done, worst = edges[:-1], edges[1:], [edges[-1:]], 0.0
    while len(starts):
        at = survival(_points(starts, ends, 5).ravel()).reshape(5, -1)
        guesses = np.array([[3, 6, -1], [-1, 6, 3]]) @ at[::2] / 8
        misfits = np.abs(guesses - at[1::2]).max(axis=0) / (at[0] + NEGLIGIBLE / tolerance)
        # The misfit falls as the cube of the width, and the spare fifth saves a further round.
        pieces = np.ceil(1.2 * np.cbrt(misfits / tolerance)).clip(2, _MOST_PIECES).astype(int)
        is_cut = misfits > tolerance
        if sum(map(len, done)) + 2 * pieces[is_cut].sum() > most_cells:
            is_cut[:] = False
        done += [starts[~is_cut], (starts + ends)[~is_cut] / 2]
        worst = max(worst, misfits[~is_cut].max(initial=0))
        starts, ends = _cut(starts[is_cut], ends[is_cut], pieces[is_cut])
    return np.unique(np.concatenate(done)), worst / 8  # Every cell was halved after its test.


def _cut(starts: Array, ends: Array, pieces: Array) -> tuple[Array, Array]:
    cells = np.repeat(np.arange(len(pieces)), pieces)
    ranks = np.arange(len(cells)) - (np.cumsum(pieces) - pieces)[cells]
    low, high = (
        (1 - t) * starts[cells] + t * ends[cells] for t in (ranks + np.c_[[0, 1]]) / pieces[cells]
    )
    return low, high


def tail_index(edges: Array, chances: Array) -> float:
    """Return the α of S ∝ y^−α far out, from S at the cells' starts, where it still has digits."""
    far = min(int(np.sum(chances >= 100 * NEGLIGIBLE)), len(chances) - 1)
    near = min(int(np.sum(chances >= 1e4 * NEGLIGIBLE)), far) - 1
    if near < 1 or chances[far] <= 0:
        return np.inf
    return float(np.log(chances[near] / chances[far]) / np.log(edges[far] / edges[near]))
