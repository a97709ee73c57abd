"""Which parts an additive kernel should have.

Every column starts with its main effect. Then, round by round, the scores of the fit so far show
which further parts would add most evidence. Those that win by more than chance join the fit.
Where many faint pairs explain more than the few clear ones, they join first, as a `background`.
"""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.background import background
from tailsvm._additive.evidence import Fit, Grids, best_factor
from tailsvm._additive.families import Family
from tailsvm._additive.kernel import Term
from tailsvm._additive.neighbours import neighbours
from tailsvm._additive.scores import assess
from tailsvm._additive.screening import suspect_pairs
from tailsvm._runtime.arrays import Array

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 6, 2, 4  # Weights need be right only at the end.
_MOST_ROUNDS, _JOINING = 10, 6  # Rounds, and the parts that may join in one.
_MOST_CANDIDATES = 250  # In a round, beside three shapes of each column.
_FEW_COLUMNS = 12  # All their pairs are among those candidates.
_MOST_SUSPECTS = 60  # Pairs from the screen, which leave room for the strong columns' own.
_TRIED = 4.0 ** np.arange(-4, 8)  # Prior variances, over that of the best-known coordinate.
_LATER_ROUNDS = 1.25  # Clear interactions go on gaining after the first round, and cost less time.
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
    is_of_noise: bool = False,
) -> Fit:
    """The fit with the best parts found.

    A fit that `is_of_noise`, to the residuals' sizes, takes no offset and no neighbours. Nor
    are neighbours sought in a sample drawn by y, whose heaviest rows all agree.
    """
    fit = Fit(grids, family, is_of_noise)
    # A column may matter only once the others are there, so all begin.
    mains = assess(fit, candidates.mains(grids), _candidate)
    fit.reweight({each.term: max(each.weight, each.unit) for each in mains})
    fit.settle(_FIRST_STEPS)
    doubtful = _grow(fit, interactions)
    surfaces = _maps(fit) if interactions else {}
    fit.held.update(surfaces)
    # A main effect may have been dropped while the others' signal still passed for noise.
    own = {each.term for each in mains} - fit.weights.keys()
    revived = {each.term: each.weight for each in doubtful if each.term in own and each.gain > 0}
    fit.reweight(fit.weights | surfaces | revived)
    fit.settle(_LAST_STEPS)
    has_neighbours = interactions and not (is_of_noise or grids.rows.is_drawn_by_y)
    added = _hedges(fit, doubtful) | (neighbours(fit) if has_neighbours else {})
    fit.reweight(fit.weights | added)
    for _ in range(_ROUND_STEPS if added else 0):
        fit.step()
    return fit


def _own_sizes(fit: Fit) -> dict[Term, float]:
    return {term: size for term, size in fit.sizes.items() if term not in fit.held}


def _grow(fit: Fit, interactions: bool) -> list[Candidate]:
    """Add parts, round by round. Returns the last round's candidates."""
    hopeless: set[Term] = set()
    for number in range(_MOST_ROUNDS):
        nearby = candidates.nearby(
            fit.grids, _own_sizes(fit), _suspects(fit) if interactions else None
        )
        terms = (term for term in nearby if term not in hopeless and term not in fit.held)
        found = assess(
            fit, list(islice(terms, _MOST_CANDIDATES + 3 * len(fit.grids.columns))), _candidate
        )
        winners = _winners(found, fit.freedom.sum())
        joining = {each.term: each.weight for each in winners}
        if interactions and number == 0:
            clear = sum(each.gain - math.log(len(found)) for each in winners if len(each.term) > 1)
            fit.held = set(faint := background(fit, _LATER_ROUNDS * clear))
            joining = faint or joining
        if not joining:
            break
        hopeless |= {each.term for each in found if each.gain < _HOPELESS and len(each.term) > 1}
        fit.reweight(fit.weights | joining)
        fit.settle(_ROUND_STEPS)
    return found


def _suspects(fit: Fit) -> list[tuple[int, int]]:
    columns = candidates.leading(fit.grids, fit.sizes)
    return suspect_pairs(fit, columns)[:_MOST_SUSPECTS] if len(columns) > _FEW_COLUMNS else []


def _maps(fit: Fit) -> dict[Term, float]:
    """Surfaces that a many-valued part has absorbed, judged on the information that it leaves."""
    places, found = dict(zip(fit.weights, fit.design.coordinates, strict=True)), []
    for term, part in candidates.maps(fit.grids, _own_sizes(fit)):
        levels = fit.grids.grid(part).cells(fit.grids.cells)
        found += assess(fit, [term], _candidate, 1 - fit.freedom[places[part]][levels])
    return {each.term: each.weight for each in found if each.gain > _MAIN_GAIN}


def _hedges(fit: Fit, found: list[Candidate]) -> dict[Term, float]:
    """The doubtful parts, each weighted by the chance that it is real."""
    present, hedges = fit.weights, {}
    for each in sorted(found, key=lambda each: -each.gain)[:_HEDGED]:
        weight = each.weight / (1 + _ODDS * math.exp(-max(each.gain, 0)))
        if each.gain > _HOPELESS and weight > _LEAST_HEDGE * each.unit and each.term not in present:
            hedges[each.term] = weight
    return hedges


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
