"""Which parts an additive kernel should have.

Every column starts with its main effect. Then, round by round, the scores of the fit so far show
which further parts would add most evidence. Those that win by more than chance join the fit.
"""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.evidence import Fit, Grids, best_factor
from tailsvm._additive.families import Family
from tailsvm._additive.kernel import Term
from tailsvm._additive.scores import assess
from tailsvm._additive.screening import suspect_pairs
from tailsvm._runtime.arrays import Array

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 6, 2, 4  # Weights need be right only at the end.
_MOST_ROUNDS, _JOINING = 10, 6  # Rounds, and the parts that may join in one.
_MOST_CANDIDATES = 250  # In a round, beside three shapes of each column.
_FEW_COLUMNS = 12  # All their pairs are among those candidates.
_MOST_SUSPECTS = 60  # Pairs from the screen, which leave room for the strong columns' own.
_TRIED = 4.0 ** np.arange(-4, 8)  # Prior variances, over that of the best-known coordinate.
_HOPELESS = 0.5  # An interaction with less evidence than this is not tried again.
_MAIN_GAIN = 1.5  # What another shape of one column must add. There are few of those to try.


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
    """The fit with the best terms found. One that `is_of_noise` takes no offset."""
    fit = Fit(grids, family, is_of_noise)
    # A column may matter only once the others are there, so all begin.
    mains = assess(fit, candidates.mains(grids), _candidate)
    fit.reweight({each.term: max(each.weight, each.unit) for each in mains})
    fit.settle(_FIRST_STEPS)
    _grow(fit, interactions)
    fit.settle(_LAST_STEPS)
    return fit


def _grow(fit: Fit, interactions: bool) -> None:
    hopeless: set[Term] = set()
    for _ in range(_MOST_ROUNDS):
        nearby = candidates.nearby(fit.grids, fit.sizes, _suspects(fit) if interactions else None)
        terms = (term for term in nearby if term not in hopeless)
        found = assess(
            fit, list(islice(terms, _MOST_CANDIDATES + 3 * len(fit.grids.columns))), _candidate
        )
        winners = _winners(found, fit.freedom.sum())
        joining = {each.term: each.weight for each in winners}
        if not joining:
            break
        hopeless |= {each.term for each in found if each.gain < _HOPELESS and len(each.term) > 1}
        fit.reweight(fit.weights | joining)
        fit.settle(_ROUND_STEPS)


def _suspects(fit: Fit) -> list[tuple[int, int]]:
    columns = candidates.leading(fit.grids, fit.sizes)
    return suspect_pairs(fit, columns)[:_MOST_SUSPECTS] if len(columns) > _FEW_COLUMNS else []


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
