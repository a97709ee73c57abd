"""From a fit's terms to the smallest rating table that stays within a tolerance of it.

A row's error is at most the sum of each factor's largest error over the cells that hold training
rows. That sum is shared out among the factors so as to need the fewest cells, as a knapsack.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._rating.banding import Surface
from tailsvm._rating.factors import Axis, Bands, Factor, Peril
from tailsvm._rating.rows import name_of
from tailsvm._rating.table import RatingTable
from tailsvm._rating.terms import (
    Grid,
    Term,
    Treatment,
    as_saved,
    each_monotone,
    levels_of,
    n_ordered,
    slices_of,
    summed,
)
from tailsvm._runtime.arrays import Array

__all__ = ["Term", "Treatment", "tabulate"]

_SHARES = 0.6 ** np.arange(12)  # Of the tolerance, that a factor is tried with; down to 1 / 275.
_UNITS = 4096  # Into which the knapsack cuts the tolerance.
_EQUAL = 1e-14  # Log relativities this close differ only by rounding.
# Beyond the data, a band may miss the tolerance and this share of the curve's further move. So
# bands widen geometrically, and a trend is seldom known better.
_BEYOND = 0.1


def tabulate(
    columns: Sequence[Column],
    constant: float,
    terms: Sequence[Term],
    treatments: Mapping[int, Treatment],
    tolerance: float,
    link: Literal["log", "logit"] = "log",
    has_offset: bool = False,
    name: str = "",
    **facts: Any,
) -> RatingTable:
    """The table of exp(constant + Σ terms). `facts` are its `power` and `classes`.

    A probability and its complement are within the tolerance if the odds are.
    """
    if isinstance(tolerance, bool) or not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise InputError(f"tolerance must be at least 0 and below 1; got {tolerance!r}.")
    named = [replace(column, name=name_of(column.name)) for column in columns]
    known = {str(c.name): (c, treatments.get(at, Treatment())) for at, c in enumerate(named)}
    levels = {
        at: levels_of(column, treatment.order)
        for at, (column, treatment) in enumerate(known.values())
        if column.kind == "category"
    }
    drafts = _drafts(summed(Grid.of(term, named, levels) for term in terms), known, tolerance)
    left = math.log1p(tolerance) * (1 - 1e-6)  # The rest is for rounding.
    errors, factors = _shared_out(drafts, left), []
    for at, draft in enumerate(drafts):  # What one factor leaves unspent goes to the later ones.
        allowed = max(left, 0.0) * errors[at] / (sum(errors[at:]) or 1.0)
        if draft.flat_error <= allowed:
            constant, left = constant + draft.middle, left - draft.flat_error
            continue
        factor, error = draft.factor(allowed)
        left -= error
        if len(factor.axes) == 1 and (unit := _at_base(factor, *known[factor.name])) != 1:
            constant += math.log(unit)
            factor = replace(factor, relativities=factor.relativities / unit)
        factors.append(factor)
    factors.sort(key=lambda each: (len(each.axes), [*map(list(known).index, each.columns)]))
    peril = Peril(math.exp(constant), tuple(factors), name, has_offset)
    return RatingTable((peril,), tuple(named), link, **facts)


def _drafts(
    grids: list[Grid], known: Mapping[str, tuple[Column, Treatment]], tolerance: float
) -> list["_Draft"]:
    """The largest come last. Terms that are monotone only together are not coarsened at all."""
    joint = set()
    for name, (_, treatment) in known.items():
        if treatment.monotone:
            if (separate := each_monotone(grids, name, treatment.monotone)) is None:
                joint.add(name)
            grids = separate or grids
    drafts = []
    for grid in grids:
        own = [known[name] for name in grid.columns]
        if joint & set(grid.columns):
            own = [
                (c, replace(t, is_exact=True, monotone=t.monotone * (c.name not in joint)))
                for c, t in own
            ]
        drafts.append(_Draft.of(grid, own, tolerance))
    if not any(draft.surface.slices for draft in drafts):  # Bands and levels alone stay exact.
        drafts = [replace(draft, may_go=False) for draft in drafts]
    return sorted(drafts, key=lambda draft: draft.values.size)


@dataclass(frozen=True, eq=False)
class _Draft:
    """A grid by slice, ready to be banded. `directions` are those of its monotone axes."""

    axes: tuple[Axis, ...]
    values: Array
    exposure: Array
    surface: Surface
    directions: dict[int, int]
    may_go: bool

    @classmethod
    def of(
        cls, grid: Grid, known: Sequence[tuple[Column, Treatment]], tolerance: float
    ) -> "_Draft":
        grid = grid.on([as_saved(axis, *own) for axis, own in zip(grid.axes, known, strict=True)])
        values, exposure, slices = grid.values, grid.exposure, {}
        for at, (axis, (column, treatment)) in enumerate(zip(grid.axes, known, strict=True)):
            if isinstance(axis, Bands) and not treatment.is_exact:
                slices[at] = slices_of(
                    axis.ends, grid.margin(at), column, treatment, values.ndim == 1
                )
                cells = axis.cells(np.append(slices[at].low, np.nan))
                values, exposure = values.take(cells, at), exposure.take(cells, at)
        directions = {at: own.monotone for at, (_, own) in enumerate(known) if own.monotone}
        # With empty cells left out, a band's range could lie below that of the band before.
        slack = np.where((exposure > 0) | bool(directions), 0.0, np.inf)
        if values.ndim == 1 and slices and len(held := np.flatnonzero(exposure[:-1])):
            nearest = np.append(np.clip(np.arange(len(values) - 1), held[0], held[-1]), -1)
            moved = np.abs(values - values[nearest])
            slack = _BEYOND * moved + np.minimum(moved, tolerance)
        may_go = values.ndim > 1 and not any(own.is_exact for _, own in known)
        surface = Surface(values - slack, values + slack, slices)
        return cls(grid.axes, values, exposure, surface, directions, may_go)

    @property
    def middle(self) -> float:
        return float(self.surface.highest.max() + self.surface.lowest.min()) / 2

    @property
    def flat_error(self) -> float:
        """That of leaving an interaction out, for a constant."""
        return float(self.surface.highest.max()) - self.middle if self.may_go else math.inf

    def options(self, most: float) -> list[tuple[float, int]]:
        """Errors, each with a number of cells that achieves it."""
        found = [(self.flat_error, 0)]
        for allowed in [*most * _SHARES, 0.0] if self.surface.slices else [0.0]:
            if allowed < found[-1][0]:
                highest, lowest = self.surface.extremes(self.surface.banded(2 * allowed + _EQUAL))
                found.append((_error(highest, lowest), highest.size))
        return found

    def factor(self, allowed: float) -> tuple[Factor, float]:
        """The factor and its error. A cell gets the mean over its exposure, as far as it may."""
        surface = self.surface
        ends = surface.banded(2 * allowed + _EQUAL, is_round=True)
        highest, lowest = surface.extremes(ends)
        weights = self.exposure / (self.exposure.max() or 1.0) + 1e-100
        sums, totals = (surface.reduced(np.add, t, ends) for t in (weights * self.values, weights))
        error = _error(highest, lowest)
        relativities = np.exp(np.clip(sums / totals, highest - error, lowest + error))
        axes = [Bands(a.column, ends[at]) if at in ends else a for at, a in enumerate(self.axes)]
        for at, direction in self.directions.items():  # The upper limits are monotone too.
            rising = np.moveaxis(relativities, at, 0)[: n_ordered(axes[at])][::direction]
            rising[...] = np.maximum.accumulate(rising)
        return Factor(tuple(axes), relativities), error


def _error(highest: Array, lowest: Array) -> float:
    widest = float((highest - lowest).max())
    return widest / 2 if widest > _EQUAL else 0.0


def _shared_out(drafts: Sequence[_Draft], most: float) -> list[float]:
    """Each draft's error, such that they add up to no more than `most` with the fewest cells."""
    fewest, choices = np.zeros(_UNITS + 1), []
    for draft in drafts:
        options = [(error, size) for error, size in draft.options(most) if error <= most]
        units = [math.ceil(error / (most or 1.0) * _UNITS) for error, _ in options]
        totals = np.full((len(options), _UNITS + 1), np.inf)
        for row, used, (_, size) in zip(totals, units, options, strict=True):
            row[used:] = fewest[: len(fewest) - used] + size
        fewest = totals.min(axis=0)
        choices.append((options, units, totals.argmin(axis=0)))
    errors, left = [], _UNITS
    for options, units, best in reversed(choices):
        errors.append(options[best[left]][0])
        left -= units[best[left]]
    return errors[::-1]


def _at_base(factor: Factor, column: Column, treatment: Treatment) -> float:
    axis, base = factor.axes[0], treatment.base
    if base is None:
        return 1.0
    if isinstance(axis, Bands):
        return float(factor.relativities[axis.cells(np.array(base, float))])
    is_listed = base < len(column.categories)
    return float(
        factor.relativities[axis.labels.index(column.categories[int(base)]) if is_listed else -2]
    )
