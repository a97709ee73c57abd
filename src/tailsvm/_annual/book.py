"""A book of policies, pooled into one count and one claim size for each draw of the errors."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailsvm._annual.classes import Classes, classes_of
from tailsvm._annual.compound import Compound
from tailsvm._annual.counts import Counts
from tailsvm._annual.cover import WHOLE, Cover, share_of
from tailsvm._annual.frequency import Frequency, read_expected
from tailsvm._annual.severity import Sizes, read_severity
from tailsvm._annual.survival import Survival, cell_points, mesh, tail_index
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array

# Without and with draws of the sizes, whose own error is far larger than the table's.
_TOLERANCES, _MOST_CLASSES = (2e-5, 4e-3), (512, 96)
_MOST_CELLS, _MOST_VALUES = 2**19, 2**22  # Of a mesh; and those times the classes.
_NEGATIVE = 1e-6  # A smaller chance of a negative claim, as under a narrow normal, counts as 0.
# Past the claim of this return period, in years, no draw's tail falls more slowly than the fit's.
HORIZON = 10_000
_LIGHT_INDEX = 2.0  # A tail that falls this fast adds next to nothing there, and is left alone.
_FURTHER = 2.0 ** (np.arange(1, 91) / 3)  # Cells past the fit's last, for the heavier draws.


@dataclass(frozen=True, eq=False)
class Book:
    """`misfit` is the relative error of `sizes`. `rates` are the caller's rows' expected counts.

    Where those rows differ in size, `masses` has each class's claims in each cell of `sizes`.
    """

    counts: Counts
    sizes: Survival
    misfit: float
    rates: Array
    classes: Classes | None
    masses: Array
    _compounds: dict[Cover, Compound] = field(default_factory=dict)

    def compound(self, cover: Cover) -> Compound:
        """Return the year's sum of cover(claim)."""
        if cover not in self._compounds:
            sizes = self.sizes if cover == WHOLE else self.sizes.through(cover)
            self._compounds[cover] = Compound(self.counts, sizes)
        return self._compounds[cover]

    def row_shares(self, by_cell: Array) -> Array:
        """Share out amounts that are due to the claims of each cell. The result sums to 1."""
        assert self.classes is not None
        labels, weights = self.classes.labels, self.rates * self.classes.scales
        by_class = share_of(self.masses, self.masses.sum(axis=0)) @ by_cell
        found = weights * share_of(by_class, np.bincount(labels, weights, len(by_class)))[labels]
        return share_of(found, found.sum())


def read_book(severity: Any, claims: Any, n_draws: int, rng: np.random.Generator) -> Book:
    """Check and pool the caller's book. With no draws, the fits are taken as true."""
    sizes, pooled = read_severity(severity)
    if not isinstance(claims, Frequency):
        rates, total = read_expected(claims, "claims")
        claims = Frequency(total if rates is None else rates)
    rates = np.array([claims.mean]) if claims.rates is None else claims.rates
    is_by_row = pooled is None and len(sizes) > 1
    if is_by_row and len(rates) != len(sizes):
        given = "is one number" if claims.rates is None else f"has {len(rates):,}"
        raise InputError(
            f"severity has {len(sizes):,} rows, but claims {given}. Give an expected count for "
            "each row, or for a total count pass severity.pooled()."
        )
    is_drawn = n_draws > 0 and sizes.has_error
    weights = rates if is_by_row and claims.mean else np.ones(len(sizes))
    weights = weights if pooled is None else pooled
    classes = classes_of(sizes, weights, _MOST_CLASSES[is_drawn])
    few, shares = sizes.take(classes.rows), classes.shares(np.bincount(classes.labels, weights))

    drawn = few.draws(n_draws, rng) if is_drawn else ()
    frequencies: Iterable[Frequency] = [claims]
    if is_drawn or (n_draws and claims.has_error):
        frequencies = claims.draws(
            n_draws, rng, classes.labels if is_by_row else np.zeros(len(rates), int)
        )
    laws, mixes = [], []
    for each in frequencies:
        laws.append((each.mean, each.contagion))
        # A tariff's error also moves the mix of classes, which is felt where sizes are drawn too.
        is_moved = is_by_row and is_drawn and each.mean > 0
        mixes.append(classes.shares(each.rates) if is_moved and each.rates is not None else shares)
    counts = Counts(*np.transpose(laws))

    edges, misfit = _mesh(few, shares, _TOLERANCES[is_drawn])
    table, masses = _tabulated([few], [shares], edges)
    index = tail_index(edges, table[0, 0])
    if is_drawn:
        edges = np.append(edges, edges[-1] * _FURTHER[edges[-1] < 1e300 / _FURTHER])
        table, masses = _tabulated(drawn, mixes, edges)
        pool = _within_horizon(edges, table, index, claims.mean)
    else:
        pool = Survival.of(edges, table, np.array([index]))
    return Book(counts, pool, misfit, rates, classes if is_by_row else None, masses)


def _mesh(sizes: Sizes, shares: Array, tolerance: float) -> tuple[Array, float]:
    negative = 1 - shares @ sizes.survival(np.array([-np.finfo(float).tiny]))[:, 0]
    if negative > _NEGATIVE:
        raise InputError(
            f"severity is negative with probability {negative:.2g}, and a total adds amounts from "
            "0 up. Net recoveries off their claims, or choose a distribution on positive amounts."
        )
    most_cells = min(_MOST_CELLS, _MOST_VALUES // len(sizes))
    return mesh(lambda at: shares @ sizes.survival(at), sizes.breaks(), tolerance, most_cells)


def _tabulated(draws: Iterable[Sizes], mixes: list[Array], edges: Array) -> tuple[Array, Array]:
    """Return the values of the pooled table, and the classes' masses summed over the draws."""
    points = cell_points(edges, 3)
    pooled, passing = [], np.zeros((len(mixes[0]), points.shape[1]))
    for sizes, shares in zip(draws, mixes, strict=True):
        rows = shares[:, None] * sizes.survival(points.ravel())
        pooled.append(rows.sum(axis=0).reshape(points.shape))
        passing += rows[:, : points.shape[1]]
    return np.stack(pooled, axis=1), np.maximum(-np.diff(passing, append=0), 0)


def _within_horizon(edges: Array, table: Array, index: float, claims: float) -> Survival:
    """Trim the draws' far tails, or the least chance of a shape of 1 makes every mean infinite."""
    near = np.count_nonzero(table[0].mean(axis=0) * max(claims, 1) * HORIZON > 1)
    near, index = min(max(near, 1), table.shape[2] - 1), min(index, _LIGHT_INDEX)
    decay = (cell_points(edges[near:], 3) / edges[near])[:, None] ** -index
    table[:, :, near:] = np.minimum(table[:, :, near:], table[0, :, near, None] * decay)
    start, end = np.maximum(table[::2, :, -1], np.finfo(float).tiny)
    own = np.log(start / end) / np.log(edges[-1] / edges[-2])
    return Survival.of(edges, table, np.maximum(own, index))
