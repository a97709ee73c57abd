"""Faint interactions between all the columns that matter.

None may stand out alone, and yet together they can be beyond doubt. So they share one weight, and
their evidence is added up.
"""

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.evidence import Fit, best_factor
from tailsvm._additive.kernel import Term
from tailsvm._additive.scores import assess

_MOST_COLUMNS = 12  # They make 66 pairs, and each costs a look-up in every row.
_TRIED = 2.0 ** np.arange(-9.0, 7.0)  # Prior variances, over that of the best-known coordinate.
_GAIN = 3.0  # Log evidence. Noise reaches it in about one table of thirty.


def background(fit: Fit, rival: float) -> dict[Term, float]:
    """The pairs among the leading columns, with their weight, if they gain more than a `rival`."""
    order = candidates.leading(fit.grids, fit.sizes)[:_MOST_COLUMNS]
    terms = candidates.faint_pairs(fit.grids, order, fit.weights)
    scores = assess(fit, terms, lambda *each: each)
    best, found = _GAIN + rival, {}
    for count in range(3, len(order) + 1):
        among = [each for each in scores if dict(each[0]).keys() <= set(order[:count])]
        if among:
            pairs, *numbers = zip(*among, strict=True)
            g, h = map(np.concatenate, numbers)
            weight, gain, _ = best_factor(g, h, _TRIED / h.max())
            if gain > best:
                best, found = gain, dict.fromkeys(pairs, weight)
    return found
