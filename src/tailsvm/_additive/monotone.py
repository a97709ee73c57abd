"""A kernel whose every function is monotone in some columns, by limits on its coordinates.

A monotone curve is a sum of ramps with coefficients of one sign. In an interaction, each ramp is
multiplied by a feature of the other columns that is nowhere negative. Every term is then monotone
on its own, and the limits are a box. A term keeps the prior variance that it was learnt with.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.columns import LEVELS, ROUGH, AxisData
from tailsvm._additive.kernel import Additive, Grid, Term
from tailsvm._runtime.arrays import Array

_RAMPS = 48  # Of a main effect: the rank of a rough curve.
_KNOTS, _HATS = 64, 8  # Of a number in an interaction: its cells, and its ramps or hats.
_MOST_LIMITED = 400  # Coordinates of one interaction, beyond which it gets fewer ramps.

#: A term, its weight, its grid, and each coordinate's least and greatest value.
_Limited = tuple[Term, float, Grid, Array]


def monotone_kernel(kernel: Additive, columns: Sequence[AxisData]) -> Additive:
    """The kernel with its terms in monotone columns replaced."""
    found: list[_Limited] = []
    variances: Counter[tuple[int, ...]] = Counter()
    for term, weight, grid in zip(kernel.terms, kernel.weights, kernel.grids, strict=True):
        (at, shape), *others = term
        if not any(_is_monotone(columns[each]) for each, _ in term):
            found.append((term, weight, grid, _limits(np.zeros(grid.rank))))
        elif shape == columns[at].trend and not others:
            basis, count = grid.axes[0].basis, len(grid.axes[0]) - columns[at].has_gaps
            assert basis is not None
            signs = np.sign(basis[count - 1] - basis[0]) * columns[at].form.direction
            found.append((term, weight, grid, _limits(signs)))
        else:
            variances.update({tuple(dict(term)): weight * grid.variance})
    for positions, variance in variances.items():
        own = [columns[at] for at in positions]
        found += _main(own[0], variance) if len(own) == 1 else _interaction(own, variance)
    if not any(np.isfinite(limits).any() for *_, limits in found):
        return Additive(*(tuple(each[k] for each in found) for k in range(3)))  # type: ignore[arg-type]
    terms, weights, grids, limits = zip(*found, strict=True)
    return Additive(terms, weights, grids, np.hstack(limits))


def _is_monotone(column: AxisData) -> bool:
    return column.form.direction != 0 and len(column.numbers) > 1


def _limits(signs: Array) -> Array:
    """For coordinates that must have these signs, or any where that is 0."""
    return np.array([np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)])


def _anchors(column: AxisData, count: int) -> Array:
    """Places from 0 to 1: those of the values, if they are few."""
    is_few = len(column.numbers) <= count
    return column.places(column.numbers) if is_few else np.linspace(0, 1, count)


def _ramps(column: AxisData, knots: Array, count: int) -> Array:
    """Rising features, whose sum with normal coefficients is Brownian motion."""
    anchors = _anchors(column, count + 1)
    widths = np.maximum(np.diff(anchors), 1e-300)
    return np.clip(column.places(knots)[:, None] - anchors[:-1], 0, widths) / np.sqrt(widths)


def _main(column: AxisData, variance: float) -> Iterator[_Limited]:
    form = column.form
    if form.fixed is None:
        knots = column.knots()
        features = _ramps(column, knots, _RAMPS)
        shares, sizes = column.binned(knots), np.zeros(0)
    else:
        knots, shares = column.numbers, column.shares
        features, sizes = _around_fixed(form.fixed)
    signs = np.append(np.full(features.shape[1], form.direction), [0] * column.has_gaps)
    if column.has_gaps:
        features = features - np.average(features, axis=0, weights=shares[: len(knots)])
        features = np.pad(features, (0, 1))
        features[-1, -1] = 1
    grid = Grid((column.on_knots(knots, features - shares @ features, extends=True),))
    if grid.variance > 0:
        weight, limits = variance / grid.variance, _limits(signs)
        limits[:, : len(sizes)] = np.outer([-1, 1], sizes / math.sqrt(weight))
        yield ((column.position, ROUGH),), weight, grid, limits


def _around_fixed(fixed: Array) -> tuple[Array, Array]:
    """Tents for the bands between two fixed ones, and steps for those outside them all.

    The offset is a line between fixed bands. Also returns how far each tent may bend it.
    """
    given, bands = np.flatnonzero(~np.isnan(fixed)), np.arange(len(fixed))
    tents, sizes = [], []
    for first, last in pairwise(given):
        tent = np.maximum(np.minimum(bands - first, last - bands), 0)
        if tent.any() and fixed[first] != fixed[last]:
            tents.append(tent / tent.max())
            sizes.append(abs(fixed[last] - fixed[first]) * tent.max() / (last - first))
    steps = [bands >= k for k in bands[1:] if not given[0] < k <= given[-1]]
    return np.reshape(tents + steps, (-1, len(fixed))).T * 1.0, np.array(sizes)


def _interaction(columns: list[AxisData], variance: float) -> Iterator[_Limited]:
    """With several monotone columns, a product of ramps and minus one of their complements."""
    others = {column: _nonnegative(column) for column in columns if not _is_monotone(column)}
    n_monotone = len(columns) - len(others)
    room = _MOST_LIMITED / math.prod(axis.rank for axis in others.values())
    count = int(np.clip(room ** (1 / n_monotone), 1, _HATS))
    signs = (1, -1)[:n_monotone]
    term = tuple((column.position, LEVELS if column.is_category else ROUGH) for column in columns)
    for sign in signs:
        axes = (others.get(column) or _ramp_axis(column, count, sign) for column in columns)
        grid = Grid(tuple(axes))
        if grid.variance > 0:
            limits = _limits(np.full(grid.rank, sign))
            yield term, variance / len(signs) / grid.variance, grid, limits


def _ramp_axis(column: AxisData, count: int, sign: int) -> Axis:
    """Features from 0 up, that move with the column's direction times `sign`."""
    knots = column.knots(_KNOTS)
    ramps = _ramps(column, knots, count)
    ramps = ramps if column.form.direction == sign else ramps[-1] - ramps
    mean = np.average(ramps, axis=0, weights=column.binned(knots)[: len(knots)])
    return column.on_knots(knots, np.vstack([ramps, *[mean] * column.has_gaps]), extends=False)


def _nonnegative(column: AxisData) -> Axis:
    """Indicators, or hat functions, which sum to 1."""
    if column.is_category or len(column.numbers) < 2:
        levels = column.axis(LEVELS, 0)
        return Axis(column.position, levels.bins, levels.shares, np.eye(len(levels)))
    knots, anchors = column.knots(_KNOTS), _anchors(column, _HATS)
    places = column.places(knots)
    hats = np.column_stack([np.interp(places, anchors, each) for each in np.eye(len(anchors))])
    if column.has_gaps:
        hats = np.pad(hats, (0, 1))
        hats[-1, -1] = 1
    return column.on_knots(knots, hats, extends=False)
