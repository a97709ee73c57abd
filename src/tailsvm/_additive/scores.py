"""The scores g and the information h of new terms' coordinates, with the rest of a fit held."""

from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tailsvm._additive.kernel import Term
from tailsvm._additive.tables import Tables
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled

if TYPE_CHECKING:
    from tailsvm._additive.evidence import Fit

T = TypeVar("T")

_BATCH = 16  # Terms whose tables are held at once by one thread.


@compiled
def _add_moments(first: Array, last: Array, size: int, moments: Array, sums: Array) -> None:
    """Sum three numbers a row by cell, which is first · size + last."""
    for i in range(len(last)):
        cell = np.uint64(first[i] * size + last[i])
        sums[cell, 0] += moments[i, 0]
        sums[cell, 1] += moments[i, 1]
        sums[cell, 2] += moments[i, 2]


def assess(fit: "Fit", terms: list[Term], judge: Callable[[Term, Array, Array], T]) -> list[T]:
    """`judge(term, g, h)` of each term on which the rows have information."""
    grids, moments = fit.grids, np.column_stack([fit.score, fit.information, fit.squares])

    def batch(some: slice) -> list[T]:
        tables = Tables(tuple(map(grids.grid, terms[some])))
        sums, ones = np.zeros((tables.n_cells, 3)), np.ones(len(tables.grids))
        for grid, own in zip(tables.grids, tables.cells, strict=True):
            *others, last = grid.axes
            first = grids.cells(grid.axes[0])
            for axis in others[1:]:
                first = first * np.int32(len(axis)) + grids.cells(axis)
            _add_moments(first, grids.cells(last), len(last) * bool(others), moments, sums[own])
        g, h = tables.project(sums[:, 0], ones), tables.project_squares(sums[:, 1], ones)
        observed, h = tables.project_squares(sums[:, 2], ones), np.maximum(h, 0)
        # Where the scores vary more than the family says, as around a huge claim, they tell less.
        trust = h / np.maximum(np.maximum(observed, h), 1e-300)
        g, h = g * trust, h * trust
        pairs = zip(terms[some], tables.coordinates, strict=True)
        return [judge(term, g[own], h[own]) for term, own in pairs if h[own].max() > 1e-100]

    return list(chain.from_iterable(grids.resources.map(batch, slices(len(terms), _BATCH))))
