"""Which parts an additive kernel should have.

Every column starts with its main effect. Then, round by round, the scores of the fit so far show
which further parts would add most evidence: a rougher shape for a column, a pair of columns, or one
more column for an interaction that is there. Those that win by more than chance join the fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled
from tailsvm._solvers.additive.evidence import Fit, Grids, gains, peak
from tailsvm._solvers.additive.families import Family
from tailsvm.kernels._additive import Term
from tailsvm.kernels._axes import LEVELS, LINEAR, ROUGH, SMOOTH, Axis

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 6, 2, 4
_MOST_ROUNDS, _JOINING = 10, 6  # Rounds, and the parts that may join in one.
_MOST_CANDIDATES = 600  # In a round, so that the time stays linear in the columns.
_MOST_CELLS = 2**19  # Of one part's table.
_DISCRETE, _CODE_LIKE = 40, 5000  # The values up to which a number may act as a category.
_TRIED = 4.0 ** np.arange(-4, 8)  # Prior variances, over that of the best-known coordinate.


@dataclass(frozen=True)
class Candidate:
    term: Term
    weight: float
    gain: float


@compiled
def _moments(cells: Array, score: Array, information: Array, counts: Array, sums: Array) -> None:
    for i in range(len(cells)):
        sums[cells[i], 0] += score[i]
        sums[cells[i], 1] += information[i]
        sums[cells[i], 2] += score[i] * score[i] / counts[i]


def learn(
    grids: Grids,
    family: Family,
    interactions: bool = True,
    start: dict[Term, float] | None = None,
    has_offset: bool = True,
) -> Fit:
    """The fit with the best parts found. Given the `start` of an earlier fit, none are added."""
    fit = Fit(grids, family, has_offset)
    if start is not None:
        fit.reweight(start)
        fit.settle(_FIRST_STEPS)
        return fit
    mains = [_assess(fit, term) for term in _mains(grids)]
    fit.reweight({each.term: each.weight for each in mains if each.weight})
    fit.settle(_FIRST_STEPS)
    hopeless: set[Term] = set()
    for _ in range(_MOST_ROUNDS):
        terms = [t for t in _candidates(fit, interactions) if t not in hopeless][:_MOST_CANDIDATES]
        found = grids.resources.map(lambda term: _assess(fit, term), terms)
        joining = _winners(found, fit.freedom.sum())
        if not joining:
            break
        hopeless |= {each.term for each in found if each.gain < 0.5 and len(each.term) > 1}
        fit.reweight(fit.weights | {each.term: each.weight for each in joining})
        fit.settle(_ROUND_STEPS)
    fit.settle(_LAST_STEPS)
    return fit


def _mains(grids: Grids) -> Iterator[Term]:
    for at, column in enumerate(grids.columns):
        if column.n_values > 1:
            shapes = (LEVELS,) if _shape(grids, at) == LEVELS else (LINEAR, SMOOTH)
            yield from (((at, shape),) for shape in shapes)


def _shape(grids: Grids, at: int) -> str:
    column = grids.columns[at]
    return LEVELS if column.is_category or column.n_values <= 2 else SMOOTH


def _shapes(grids: Grids, at: int, most_values: int) -> list[str]:
    if _shape(grids, at) == LEVELS:
        return [LEVELS]
    n_values = grids.columns[at].n_values
    is_discrete = n_values <= min(most_values, len(grids.rows.X) / 5)
    return [SMOOTH, ROUGH, *[LEVELS] * is_discrete]


def _candidates(fit: Fit, interactions: bool) -> list[Term]:
    """The parts within reach of the present ones, the likeliest first."""
    grids, present = fit.grids, fit.weights
    sizes = {
        t: float(fit.freedom[own].sum())
        for t, own in zip(present, fit.design.coordinates, strict=True)
    }
    varying = [at for at, column in enumerate(grids.columns) if column.n_values > 1]
    order = sorted(varying, key=lambda at: -sum(sizes[t] for t in sizes if at in dict(t)))
    found = [*_mains(grids)]
    found += [((at, shape),) for at in order for shape in _shapes(grids, at, _CODE_LIKE)]
    if interactions:
        joint = sorted((term for term in present if len(term) > 1), key=lambda term: -sizes[term])
        for term in joint:
            for at in dict(term):
                found += [_with(term, at, shape) for shape in _shapes(grids, at, _DISCRETE)]
        pairs = sorted(combinations(range(len(order)), 2), key=lambda p: (p[0] + 1) * (p[1] + 1))
        grown = [
            (rank, _with(((order[a], _shape(grids, order[a])),), order[b], _shape(grids, order[b])))
            for rank, (a, b) in enumerate(pairs)
        ]
        for rank, (a, b) in enumerate(pairs):
            if all(LEVELS in _shapes(grids, order[k], _DISCRETE) for k in (a, b)):
                grown.append((rank, _with(((order[a], LEVELS),), order[b], LEVELS)))
        for k, term in enumerate(joint):
            others = [at for at in order if at not in dict(term)]
            grown += [
                ((k + 1) * (j + 1), _with(term, at, _shape(grids, at)))
                for j, at in enumerate(others)
            ]
        found += [term for _, term in sorted(grown)]
    return [term for term in dict.fromkeys(found) if term not in present and _fits(grids, term)]


def _with(term: Term, at: int, shape: str) -> Term:
    return tuple(sorted((dict(term) | {at: shape}).items()))


def _fits(grids: Grids, term: Term) -> bool:
    """A table with far more cells than there are rows costs time, and can learn little."""
    if len(term) == 1:
        return True
    grid, n_rows = grids.grid(term), len(grids.rows.X)
    return grid.n_cells <= min(_MOST_CELLS, 20 * n_rows + 5000) and grid.rank <= n_rows + 100


def _assess(fit: Fit, term: Term) -> Candidate:
    """A new part's best weight and gain, with the rest of the fit held as it is."""
    grid = fit.grids.grid(term)
    cells = grid.cells(fit.grids.cells)
    sums = np.zeros((grid.n_cells, 3))
    _moments(cells, fit.score, fit.information, fit.rows.counts, sums)
    g = grid.along_axes(Axis.project, sums[:, 0].copy())
    h, observed = (grid.along_axes(Axis.project_squares, sums[:, k].copy()) for k in (1, 2))
    if not h.max() > 0:
        return Candidate(term, 0.0, 0.0)
    # Where the scores vary more than the family says, as around a huge claim, they tell less.
    h = np.maximum(h, 0)
    trust = h / np.maximum(np.maximum(observed, h), 1e-300)
    g, h = g * trust, h * trust
    if len(term) > 1 and len(g) > 1000 and g @ g < h.sum():
        return Candidate(term, 0.0, 0.0)
    weights = _TRIED / h.max()
    weight, gain = peak(weights, gains(g, h, weights))
    return Candidate(
        term, max(weight, 1 / h.max()) if len(term) == 1 and len(g) < 50 else weight, gain
    )


def _winners(found: list[Candidate], freedom: float) -> list[Candidate]:
    """The best few that beat the luckiest of so many useless parts, and that overlap little."""
    ranked = sorted(found, key=lambda each: -each.gain)
    joining: list[Candidate] = []
    for each in ranked:
        chance = 1.5 if len(each.term) == 1 else math.log(len(found) + 1)
        if each.gain < max(chance, freedom / 500, ranked[0].gain / 20):
            continue
        columns = dict(each.term).keys()
        if not any(
            columns <= dict(o.term).keys() or columns >= dict(o.term).keys() for o in joining
        ):
            joining.append(each)
    return joining[:_JOINING]
