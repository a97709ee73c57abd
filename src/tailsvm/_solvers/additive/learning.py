"""Which parts an additive kernel should have.

Every column starts with its main effect. Then, round by round, the scores of the fit so far show
which further parts would add most evidence. Those that win by more than chance join the fit.
"""

import math
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled
from tailsvm._solvers.additive import candidates
from tailsvm._solvers.additive.evidence import Fit, Grids, best_factor
from tailsvm._solvers.additive.families import Family
from tailsvm._solvers.additive.neighbours import neighbours
from tailsvm._solvers.additive.tables import Tables
from tailsvm.kernels._additive import Grid, Term

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 6, 2, 4  # Weights need be right only at the end.
_MOST_ROUNDS, _JOINING = 10, 6  # Rounds, and the parts that may join in one.
_MOST_CANDIDATES = 600  # In a round, so that the time stays linear in the columns.
_BATCH = 16  # Candidates whose tables are held at once by one thread.
_TRIED = 4.0 ** np.arange(-4, 8)  # Prior variances, over that of the best-known coordinate.
_HOPELESS = 0.5  # An interaction with less evidence than this is not tried again.
_MAIN_GAIN = 1.5  # What another shape of one column must add. There are few of those to try.
_LEAST_HEDGE = 0.3  # Degrees of freedom. A smaller part is not worth its time.
_HEDGED, _ODDS = 20, 30.0  # The best parts that were not taken, and the prior odds against each.


@dataclass(frozen=True)
class Candidate:
    """A new part's best weight and its gain in log evidence, with the rest of the fit held."""

    term: Term
    weight: float
    gain: float
    unit: float  # The weight at which the part has about one degree of freedom.


def learn(
    grids: Grids,
    family: Family,
    interactions: bool = True,
    start: dict[Term, float] | None = None,
    is_of_noise: bool = False,
) -> Fit:
    """The fit with the best parts found. Given the `start` of an earlier fit, none are added.

    A fit that `is_of_noise`, to the residuals' sizes, takes no offset and no neighbours.
    """
    fit = Fit(grids, family, is_of_noise)
    if start is None:  # A column may matter only once the others are there, so all begin.
        mains = _assess(fit, candidates.mains(grids))
        fit.reweight({each.term: max(each.weight, each.unit) for each in mains})
    else:
        fit.reweight(start)
    fit.settle(_FIRST_STEPS)
    hopeless: set[Term] = set()
    found: list[Candidate] = []
    for _ in range(_MOST_ROUNDS if start is None else 0):
        terms = (t for t in candidates.nearby(grids, fit.sizes, interactions) if t not in hopeless)
        found = _assess(fit, list(islice(terms, _MOST_CANDIDATES)))
        joining = _winners(found, fit.freedom.sum())
        if not joining:
            break
        hopeless |= {each.term for each in found if each.gain < _HOPELESS and len(each.term) > 1}
        fit.reweight(fit.weights | {each.term: each.weight for each in joining})
        fit.settle(_ROUND_STEPS)
    fit.settle(_LAST_STEPS)
    if start is None:
        added = _hedges(fit, found) | (neighbours(fit) if interactions and not is_of_noise else {})
        fit.reweight(fit.weights | added)
        for _ in range(_ROUND_STEPS if added else 0):
            fit.step()
    return fit


def _hedges(fit: Fit, found: list[Candidate]) -> dict[Term, float]:
    """The doubtful parts, each weighted by the chance that it is real."""
    present, hedges = fit.weights, {}
    for each in sorted(found, key=lambda each: -each.gain)[:_HEDGED]:
        weight = each.weight / (1 + _ODDS * math.exp(-max(each.gain, 0)))
        if each.gain > _HOPELESS and weight > _LEAST_HEDGE * each.unit and each.term not in present:
            hedges[each.term] = weight
    return hedges


@compiled
def _add_moments(first: Array, last: Array, size: int, moments: Array, sums: Array) -> None:
    """Sum three numbers a row by cell, which is first · size + last."""
    for i in range(len(last)):
        cell = np.uint64(first[i] * size + last[i])
        sums[cell, 0] += moments[i, 0]
        sums[cell, 1] += moments[i, 1]
        sums[cell, 2] += moments[i, 2]


def _assess(fit: Fit, terms: list[Term]) -> list[Candidate]:
    grids = fit.grids
    moments = np.column_stack([fit.score, fit.information, fit.score**2 / fit.rows.counts])

    def batch(some: slice) -> list[Candidate]:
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
        return [_candidate(term, g[own], h[own]) for term, own in pairs if h[own].max() > 1e-100]

    return list(chain.from_iterable(grids.resources.map(batch, slices(len(terms), _BATCH))))


def _candidate(term: Term, g: Array, h: Array) -> Candidate:
    unit = 1 / float(h.sum())
    if len(g) > 1000 and g @ g < h.sum():  # Its scores are smaller than chance would make them.
        return Candidate(term, unit, 0.0, unit)
    weight, gain, _ = best_factor(g, h, _TRIED / h.max())
    return Candidate(term, weight, gain, unit)


def _winners(found: list[Candidate], freedom: float) -> list[Candidate]:
    """The best few that beat the luckiest of so many useless parts, and that overlap little."""
    ranked = sorted(found, key=lambda each: -each.gain)
    joining: list[Candidate] = []
    for each in ranked:
        chance = _MAIN_GAIN if len(each.term) == 1 else math.log(len(found) + 1)
        columns, taken = dict(each.term).keys(), [dict(other.term).keys() for other in joining]
        is_apart = not any(columns <= other or columns >= other for other in taken)
        if is_apart and each.gain >= max(chance, freedom / 500, ranked[0].gain / 20):
            joining.append(each)
    return joining[:_JOINING]
