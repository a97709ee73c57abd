"""Faint interactions between all the columns that matter.

None may stand out alone, and yet together they can. Strong columns are the ones that interact, so a
pair's prior variance goes with the product of its main effects' sizes, times one shared factor.
"""

import math
from collections import Counter
from itertools import combinations

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.columns import GENTLE
from tailsvm._additive.evidence import Fit
from tailsvm._additive.kernel import Term
from tailsvm._additive.scores import assess
from tailsvm._additive.variances import gains_at, peak

_MOST_COLUMNS = 12  # They make 66 pairs, and each costs a look-up in every row.
_MOST_CELLS = 1024  # Dozens of these must fit in the processor's cache together.
_TRIED = 2.0 ** np.arange(-9.0, 7.0)  # Prior variances, over that of the best-known coordinate.
_LEAST_EDF = 0.5  # A smaller term is not worth its look-up, or its sheet in a rating table.


def with_background(fit: Fit, least_gain: float) -> dict[Term, float]:
    """The fit's weights, with the faint pairs' if together they add so much log evidence.

    A pair that is already there is either one of the faint or stands out, with the prior odds of
    one pair among all. So its evidence is that of a mixture, and it stays only if it stands out.
    """
    sizes, weights = _sizes(fit), fit.weights
    new = [term for term in sizes if term not in weights]
    found = assess(fit, new, lambda term, g, h: (term, g * sizes[term] ** 0.5, h * sizes[term]))
    if not any(h.any() for *_, h in found):
        return weights
    g, h = (np.concatenate([each[k] for each in found]) for k in (1, 2))
    factors, odds = _TRIED / h.max(), math.log(len(sizes))
    gains = gains_at(g, h, factors)
    own = {t: fit.gains(t, np.array([weights[t]]))[0] - odds for t in sizes if t in weights}
    for term, alone in own.items():
        gains += np.logaddexp(fit.gains(term, factors * sizes[term]), alone)
        gains -= np.logaddexp(0, alone)
    factor, gain, _ = peak(gains, factors)
    if gain <= least_gain:
        return weights
    faint = {term: factor * sizes[term] for term, _, h in found if factor * h.sum() > _LEAST_EDF}
    for term, alone in own.items():
        if fit.gains(term, np.array([factor * sizes[term]]))[0] > alone:
            faint[term] = factor * sizes[term]
    fit.held.update(faint)
    return weights | faint


def _sizes(fit: Fit) -> dict[Term, float]:
    """The pairs of the strongest columns, each with its weight up to the shared factor."""
    grids, variances = fit.grids, Counter[int]()
    for table in fit.function.tables:
        (axis, *others) = table.axes
        form = grids.columns[axis.column].form
        if not (others or form.is_alone or form.direction):  # Limits on so many would be slow.
            variances.update({axis.column: float(axis.shares @ table.values**2)})
    strongest = [at for at, _ in variances.most_common(_MOST_COLUMNS)]
    pairs = [candidates.plain(grids, pair, GENTLE) for pair in combinations(strongest, 2)]
    pairs = [term for term in pairs if grids.grid(term).n_cells <= _MOST_CELLS]
    pairs += [term for term in fit.weights if len(term) == 2 and dict(term).keys() <= {*strongest}]
    return {
        term: math.sqrt(math.prod(variances[at] for at, _ in term)) / grids.grid(term).variance
        for term in pairs
        if grids.grid(term).variance > 0 and all(variances[at] > 0 for at, _ in term)
    }
