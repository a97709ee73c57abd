"""The scores g and the information h of new parts' coordinates, with the rest of a fit held."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import numpy as np

from tailsvm._additive.evidence import Fit
from tailsvm._additive.kernel import Grid, Term
from tailsvm._additive.tables import Tables
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled

T = TypeVar("T")

_BATCH = 16  # Parts whose tables are held at once by one thread.


@compiled
def _add_moments(first: Array, last: Array, size: int, moments: Array, sums: Array) -> None:
    """Sum three numbers a row by cell, which is first · size + last."""
    for i in range(len(last)):
        cell = np.uint64(first[i] * size + last[i])
        sums[cell, 0] += moments[i, 0]
        sums[cell, 1] += moments[i, 1]
        sums[cell, 2] += moments[i, 2]


def assess(
    fit: Fit, terms: list[Term], judge: Callable[[Term, Array, Array], T], left: Array | float = 1.0
) -> list[T]:
    """`judge(term, g, h)` of each part on which the rows have information.

    `left` is the share of each row's information that the fit's own parts leave for these.
    """
    grids = fit.grids
    moments = np.column_stack(
        [fit.score, left * fit.information, left * fit.score**2 / fit.rows.counts]
    )

    def batch(some: slice) -> list[T]:
        tables = Tables(tuple(map(grids.grid, terms[some])))
        sums, ones = np.zeros((tables.n_cells, 3)), np.ones(len(tables.grids))
        for grid, own in zip(tables.grids, tables.cells, strict=True):
            *others, last = grid.axes
            first = Grid(tuple(others) or grid.axes).cells(grids.cells)
            _add_moments(first, grids.cells(last), len(last) * bool(others), moments, sums[own])
        g, h = tables.project(sums[:, 0], ones), tables.project_squares(sums[:, 1], ones)
        observed, h = tables.project_squares(sums[:, 2], ones), np.maximum(h, 0)
        # Where the scores vary more than the family says, as around a huge claim, they tell less.
        trust = h / np.maximum(np.maximum(observed, h), 1e-300)
        g, h = g * trust, h * trust
        pairs = zip(terms[some], tables.coordinates, strict=True)
        return [judge(term, g[own], h[own]) for term, own in pairs if h[own].max() > 1e-100]

    return list(chain.from_iterable(grids.resources.map(batch, slices(len(terms), _BATCH))))
