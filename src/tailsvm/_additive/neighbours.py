"""A part for what near neighbours in many columns have in common, beyond all the other parts.

Most of its cells hold one row, where the evidence cannot tell it from noise. So its columns and its
weight are those with which the other rows in a row's cells best predict its score.
"""

import math

import numpy as np

from tailsvm._additive.evidence import Fit
from tailsvm._additive.families import Location
from tailsvm._additive.kernel import Term
from tailsvm._additive.partitions import PARTITIONS, cuts_of, key_of
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled

_ROWS, _BITS = 20_000, 17  # The most informative rows are tested, in 2¹⁷ buckets.
_TESTED = PARTITIONS[:8]  # Half of them, to halve the test's time.
_MOST_COLUMNS, _FIRST_COLUMNS = 24, 10  # The largest effects: those tried, and those to begin with.
_FEWEST_COLUMNS = 3  # Two columns have a surface of their own.
_PROMISING, _CONVINCING = 2.0, 4.5  # Standard errors, before and after the columns are optimised.
_SHARES = (0.3, 0.03, 0.1, 0.6)  # Of the noise, that neighbours may share. The first picks columns.


@compiled
def _add_others(buckets: Array, values: Array, table: Array, out: Array) -> None:
    """Add to each row the two sums of `values` over the other rows in its bucket."""
    for i in range(len(buckets)):
        table[buckets[i], 0] += values[i, 0]
        table[buckets[i], 1] += values[i, 1]
    for i in range(len(buckets)):
        out[i, 0] += table[buckets[i], 0] - values[i, 0]
        out[i, 1] += table[buckets[i], 1] - values[i, 1]
    for i in range(len(buckets)):
        table[buckets[i], 0] = table[buckets[i], 1] = 0.0


class _Trial:
    """Credibility estimates of the rows' residuals from their neighbours'."""

    def __init__(self, fit: Fit, positions: list[int]) -> None:
        # Huber's information falls with the row's own residual, so it would pick a skewed sample.
        worth = fit.rows.weights if isinstance(fit.family, Location) else fit.information
        rows = np.argsort(-worth.astype(np.float32), kind="stable")[:_ROWS]
        self._values = np.column_stack([fit.score[rows], fit.information[rows]])
        self._table, self._keys = np.zeros((2**_BITS, 2)), {}
        for at in positions:
            column = fit.grids.columns[at]
            x = column.x[rows]
            self._keys[at] = np.array([key_of(x, at, cuts_of(column, name)) for name in _TESTED])
        each = fit.information / fit.rows.counts
        says = fit.information / (each + fit.information.sum() / fit.rows.counts.sum())
        #: The variance of a typical row's noise, with the rows' says in the dispersion.
        self.noise = float(says.sum() / (says @ each))

    def __call__(self, columns: set[int], share: float = _SHARES[0]) -> tuple[float, float]:
        """How well the estimates do: in standard errors, and in log likelihood."""
        sums, (score, information) = np.zeros(self._values.shape), self._values.T
        for keys in np.sum([self._keys[at] for at in columns], axis=0):
            _add_others(keys >> np.uint64(64 - _BITS), self._values, self._table, sums)
        estimates = sums[:, 0] / (len(_TESTED) / (share * self.noise) + sums[:, 1])
        products = score * estimates  # Each pair of rows is in two of these.
        agreement = products.sum() / math.sqrt(2 * products @ products + 1e-300)
        return float(agreement), float(products.sum() - information @ estimates**2 / 2)


def neighbours(fit: Fit) -> dict[Term, float]:
    """The partitions to add to a fit, with their weights; none unless the rows call for them."""
    sizes, n_columns = fit.sizes, len(fit.grids.columns)
    effects = [sum(sizes[term] for term in sizes if at in dict(term)) for at in range(n_columns)]
    order = np.argsort(np.negative(effects), kind="stable")[:_MOST_COLUMNS].tolist()
    chosen = {at for at in order[:_FIRST_COLUMNS] if effects[at] > 0}
    if len(chosen) < _FEWEST_COLUMNS:
        return {}
    trial = _Trial(fit, order)
    best = trial(chosen)
    for needed in (_PROMISING, _CONVINCING):
        for at in reversed(order):
            if len(chosen ^ {at}) >= _FEWEST_COLUMNS and (other := trial(chosen ^ {at})) > best:
                chosen, best = chosen ^ {at}, other
        if best[0] < needed:
            return {}
    likelihoods = {share: trial(chosen, share)[1] for share in _SHARES}
    share = min(s for s in _SHARES if likelihoods[s] > max(likelihoods.values()) - 1)
    weight = 2 * share * trial.noise / len(PARTITIONS)  # A cell's feature has the length 1 / √2.
    return {tuple((at, name) for at in sorted(chosen)): weight for name in PARTITIONS}
