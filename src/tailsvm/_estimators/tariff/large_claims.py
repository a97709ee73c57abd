"""How much the curves see of large claims: an automatic cap, and the credibility of the excess.

A few large amounts hold most of the noise in costs, and little of the signal. Let g be the scores
of the columns' parts with the whole amounts, and d what the excess adds to them. Giving the excess
the weight z makes the scores g − (1 − z)·d, whose mean squared error is least at

    1 − z = Cov(g, d) / ‖d‖²        (James and Stein's rule).

So z is near 0 while the excess follows the other amounts up to chance, and tends to 1 with the
rows if it has a pattern of its own.
"""

import numpy as np

from tailsvm._additive import candidates
from tailsvm._additive.evidence import Grids, best_factor
from tailsvm._estimators.tariff.policies import Excess, Risks
from tailsvm._preparation import statistics
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array

_LARGE, _LEAST_LARGE = 0.05, 10  # Of the claims. Ten, so that five wild ones do not set the limit.
_FEWEST_CLAIMS = 100  # With fewer, the excess cannot show whether it has a pattern.
_WORTHWHILE = 0.7  # The excess keeps its whole weight unless the noise's variance falls to this.
_TRIED = 2.0 ** np.arange(1, 14)  # A part's prior variance, over that of its best-known coordinate.


def automatic_cap(rows: Rows) -> float:
    """An amount that one claim in twenty exceeds, or ten claims, but never most of them."""
    is_claim = rows.y > 0
    return _large(rows.y[is_claim], rows.weights[is_claim])


def _large(amounts: Array, weights: Array) -> float:
    share = min(max(_LARGE, _LEAST_LARGE / len(np.unique(amounts))), 0.5)
    return float(statistics.quantiles(amounts, weights, [1 - share])[0])


def automatic_excess(rows: Rows, is_by_cell: bool, weight: float) -> Excess | None:
    """With a threshold that one in twenty of the risks with claims exceeds, if they are many."""
    assert rows.response.exposure is not None
    rate = float(rows.weights @ rows.y / (rows.weights @ rows.response.exposure))
    totals, usual, lengths = Excess(0.0, weight, rate, is_by_cell).risks(rows)
    counts = (totals > 0) * (np.ones(len(lengths)) if is_by_cell else rows.weights)
    if counts.sum() < _FEWEST_CLAIMS:
        return None
    threshold = _large((totals - usual)[counts > 0], counts[counts > 0])
    return Excess(threshold, weight, rate, is_by_cell) if threshold > 0 else None


def credibility(grids: Grids, whole: Risks, limited: Risks) -> float:
    """The weight z, from the risks with all of their excess and with none of it."""
    rows = whole.rows
    expected = rows.weights * np.exp(rows.offset)
    with_all, with_none = (
        rows.weights * risks.y * (expected.sum() / (rows.weights @ risks.y)) - expected
        for risks in (whole, limited)
    )

    def variance(scores: Array) -> float:
        return float(scores @ (scores / rows.counts))

    terms, added = candidates.mains(grids), with_all - with_none
    if not terms or variance(with_none) >= _WORTHWHILE * variance(with_all):
        return 1.0
    design = grids.design(dict.fromkeys(terms, 1.0))
    noise = variance(with_none) / expected.sum()
    g, h = design.pull(with_none) / noise, np.maximum(design.diagonal(expected) / noise, 0)
    says = np.zeros(len(h))  # What a squared score adds to the squared error of the predictions.
    for own in design.coordinates:
        prior = best_factor(g[own], h[own], _TRIED / max(h[own].max(), 1e-100))[0]
        says[own] = h[own] / (h[own] + 1 / prior) ** 2
    covariance = says @ design.diagonal(with_all * added / rows.counts)
    z = float(np.clip(1 - covariance / (says @ design.pull(added) ** 2 + 1e-300), 0, 1))
    return z if variance(with_none + z * added) < _WORTHWHILE * variance(with_all) else 1.0
