"""Which terms an additive model should have: forward selection by the evidence.

Every column starts with its main effect. Then, round by round, the scores of the fit so far show
which further terms would add most evidence, and those that gain more than chance would join.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.background import with_background
from tailsvm._additive.columns import LEVELS, OUTLIERS, ROUGH
from tailsvm._additive.evidence import Fit, Grids
from tailsvm._additive.families import Family
from tailsvm._additive.kernel import Term
from tailsvm._additive.noise import Dispersion
from tailsvm._additive.scores import assess
from tailsvm._additive.screening import suspect_pairs
from tailsvm._additive.trends import better_trends
from tailsvm._additive.variances import best_factor
from tailsvm._runtime.arrays import Array

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 6, 2, 4  # Weights need be right only at the end.
_MOST_ROUNDS, _JOINING = 10, 6  # Rounds, and the terms that may join in one.
_MANY_MAINS = 40  # Up to so many main effects, all begin however few the rows are.
_MOST_CANDIDATES = 250  # Interactions in a round.
_FEW_COLUMNS = 12  # All their pairs are among those candidates.
_MOST_SUSPECTS = 60  # Pairs from the screen, which leave room for the strong columns' own.
_TRIED = 4.0 ** np.arange(-4, 8)  # Prior variances, over that of the best-known coordinate.
_HOPELESS = 0.5  # An interaction with less evidence than this is not tried again.
_MAIN_GAIN = 1.5  # What another shape of one column must add. There are few of those to try.
_CODE_GAIN = 4.0  # The log odds against a number being a code, whose curve would be jagged.

#: Whether to seek interactions, or the sets of columns that have one.
Interactions = bool | Sequence[Sequence[int]]


@dataclass(frozen=True)
class Candidate:
    """A new term's best weight and its gain in log evidence, with the rest of the fit held."""

    term: Term
    weight: float
    gain: float
    unit: float  # The weight at which the term has about one degree of freedom.


def learn(
    grids: Grids,
    family: Family,
    interactions: Interactions = True,
    dispersion: Dispersion | None = None,
    has_offset: bool = True,
    is_sceptical: bool = False,
) -> Fit:
    """The fit with the best terms found.

    If it `is_sceptical`, or has under two rows for a main effect, those too must gain ln(number of
    candidates) to join.
    """
    fit = Fit(grids, family, dispersion, has_offset)
    given = _given(grids, interactions)
    is_sceptical = is_sceptical or len(grids.mains()) > max(len(fit.t) / 2, _MANY_MAINS)
    # A column may matter only once the others are there, so all begin.
    mains = [] if is_sceptical else assess(fit, grids.mains(), _candidate)
    weights = {each.term: max(each.weight, each.unit) for each in mains}
    fit.held = {term for term in grids.mains() if grids.columns[term[0][0]].form.is_control}
    fit.reweight(weights | dict.fromkeys(sorted(fit.held), 1.0))
    fit.settle(_FIRST_STEPS)
    if trends := better_trends(fit):
        fit.change_trends(trends)
        fit.settle(_ROUND_STEPS)
    if asked := assess(fit, given, _candidate):
        fit.reweight(fit.weights | {each.term: max(each.weight, each.unit) for each in asked})
        fit.settle(_LAST_STEPS)
    _grow(
        fit, interactions is True, math.log(len(grids.mains()) + 2) if is_sceptical else _MAIN_GAIN
    )
    # An interaction that was asked for stays, however faint.
    present = [dict(term).keys() for term in fit.weights]
    faint = {each.term: each.unit for each in asked if dict(each.term).keys() not in present}
    fit.held.update(faint)
    fit.reweight(with_background(fit, _MAIN_GAIN) if interactions is True else fit.weights | faint)
    fit.settle(_LAST_STEPS)
    return fit


def select(grids: Grids, family: Family, dispersion: Dispersion | None = None) -> Fit:
    """The fit with only those main effects for which there is clear evidence."""
    return learn(grids, family, False, dispersion, is_sceptical=True)


def _given(grids: Grids, interactions: Interactions) -> list[Term]:
    sets = [] if isinstance(interactions, bool) else interactions
    sets = [each for each in sets if all(grids.columns[at].n_values > 1 for at in each)]
    plain = [candidates.plain(grids, each) for each in sets]
    rough = [candidates.plain(grids, each, ROUGH) for each in sets]
    return list(dict.fromkeys(plain + [t for t in rough if candidates.is_affordable(grids, t)]))


def _grow(fit: Fit, seeks_interactions: bool, main_gain: float) -> None:
    grids, hopeless = fit.grids, set[Term]()
    for _ in range(_MOST_ROUNDS):
        edf = fit.term_edf
        new = candidates.new_interactions(grids, edf, _suspects(fit)) if seeks_interactions else ()
        terms = (
            term
            for term in dict.fromkeys(chain(candidates.other_shapes(grids, edf), new))
            if term not in edf and term not in hopeless and candidates.is_affordable(grids, term)
        )
        found = assess(fit, [*islice(terms, _MOST_CANDIDATES + 3 * len(grids.columns))], _candidate)
        plausible = [
            each for each in found if each.gain >= _CODE_GAIN or not _is_code(grids, each.term)
        ]
        joining = {
            each.term: each.weight for each in _winners(plausible, len(found), edf, main_gain)
        }
        joining |= _outliers(fit, {term[0][0] for term in joining if len(term) == 1})
        if not joining:
            break
        hopeless |= {each.term for each in found if each.gain < _HOPELESS and len(each.term) > 1}
        fit.reweight(fit.weights | joining)
        fit.settle(_ROUND_STEPS)


def _is_code(grids: Grids, term: Term) -> bool:
    """Whether this gives each value of a number an effect of its own."""
    column = grids.columns[term[0][0]]
    return (
        term[0][1] == LEVELS and len(term) == 1 and not (column.is_category or column.form.swings)
    )


def _suspects(fit: Fit) -> list[tuple[int, int]]:
    columns = candidates.leading(fit.grids, fit.term_edf)
    return suspect_pairs(fit, columns)[:_MOST_SUSPECTS] if len(columns) > _FEW_COLUMNS else []


def _candidate(term: Term, g: Array, h: Array) -> Candidate:
    unit = 1 / float(h.sum())
    if len(g) > 1000 and g @ g < h.sum():  # Its scores are smaller than chance would make them.
        return Candidate(term, unit, 0.0, unit)
    weight, gain, _ = best_factor(g, h, _TRIED / h.max())
    return Candidate(term, weight, gain, unit)


def _winners(
    found: list[Candidate], n_tried: int, edf: candidates.Edf, main_gain: float
) -> list[Candidate]:
    """The best few, one for a set of columns. An interaction must beat the prior odds against it.

    Those are the number of candidates. For two or three columns, each pair found shortens them.
    """
    ranked, total = sorted(found, key=lambda each: -each.gain), sum(edf.values())
    n_pairs = sum(len(term) == 2 for term in edf)
    joining: list[Candidate] = []
    for each in ranked:
        odds = (n_tried + 1) / (1 + n_pairs * (len(each.term) <= 3))
        chance = main_gain if len(each.term) == 1 else max(math.log(odds), main_gain)
        if each.gain >= max(chance, total / 500, ranked[0].gain / 20) and len(joining) < _JOINING:
            columns, taken = dict(each.term).keys(), [dict(other.term).keys() for other in joining]
            joining += [each] * (not any(columns <= other or columns >= other for other in taken))
    return joining


def _outliers(fit: Fit, changing: set[int]) -> dict[Term, float]:
    """A term for the levels of a column that its normal prior cannot explain: a spike and a slab.

    With the best variance, a level whose score is z standard errors gains (z² − 1 − ln z²) / 2.
    That must exceed the logarithm of the number of levels tried.
    """
    grids, found = fit.grids, dict[Term, float]()
    columns = [at for at in range(len(grids.columns)) if candidates.may_have_outliers(grids, at)]
    n_levels = sum(grids.columns[at].n_values for at in columns)
    places, squares = dict(zip(fit.weights, fit.design.coordinates, strict=True)), fit.squares
    for at in (at for at in columns if at not in changing):
        axis = grids.columns[at].axis(LEVELS, 0)
        g, h, observed = (
            np.bincount(grids.cells(axis), each, len(axis))
            for each in (fit.score, fit.information, squares)
        )
        own = places.get(((at, LEVELS),))
        left = 1.0 if own is None else 1 - fit.edf[own]
        # The likelihood ratio lies between the score test, which trusts h, and Wald's.
        variances = left * (h + np.maximum(h, observed)) / 2 + 1e-300
        z2 = np.maximum(g**2 / variances, 1)
        cells = np.flatnonzero(z2 - 1 - np.log(z2) > 2 * math.log(n_levels))
        term = ((at, " ".join([OUTLIERS, *map(str, cells)])),)
        if 0 < len(cells) <= len(axis) / 8 and term not in places:
            found[term] = float(np.mean((g / variances)[cells] ** 2))
    return found
