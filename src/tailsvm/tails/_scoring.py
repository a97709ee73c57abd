"""The shifted continuous ranked probability score of rows that limits or deductibles have cut.

For a value v above 0 it adds up S(v)² − 2 S(v) 1(Y > v), where S is the predicted chance of more
than v, given that the row was recorded. A censored row hides the indicator past its limit, so the
rows still in view are weighted by the inverse of the chance of that (Graf and others, 1999).
"""

from dataclasses import replace

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array, slices
from tailsvm.tails._distribution import Distribution
from tailsvm.tails._survival import censored_rows, product_limit, truncation_points

# Of the rows, above the edges of the cells over which the score is summed.
_SHARES = np.append(np.linspace(1, 0.1, 91), np.geomspace(0.1, 1e-4, 40)[1:])
_CELLS = 2**21  # Rows times cells, held at once.


def cut_crps(sample: Response, predicted: Distribution) -> float:
    """Return the rows' mean score, between the least y or 0 and the largest y."""
    edges = statistics.quantiles(sample.y, sample.weights, (1 - _SHARES).tolist())
    edges = np.union1d(edges, [0, sample.y.max()])
    middles, widths = edges[:-1] / 2 + edges[1:] / 2, np.diff(edges)
    in_view = np.maximum(_in_view(sample, middles), sample.p.min())
    entries = np.maximum(truncation_points(sample), np.nextafter(edges[0], -np.inf))
    recorded = predicted.exceedance_probability(np.nextafter(entries, -np.inf))
    recorded = np.where(np.isfinite(truncation_points(sample)), recorded.clip(1e-300), 1)
    total = 0.0
    for cells in slices(len(middles), _CELLS / len(sample)):
        chances = predicted.exceedance_probability(middles[None, cells]) / recorded[:, None]
        passed = np.clip((sample.y[:, None] - edges[:-1][cells]) / widths[cells], 0, 1)
        # Under 0, both the forecast and the outcome count from a certain 1.
        is_under, seen = middles[cells] < 0, passed / in_view[cells]
        chances, seen = np.minimum(chances, 1) - is_under, seen - is_under
        total += float(sample.p @ (chances * (chances - 2 * seen)) @ widths[cells])
    return total


def _in_view(sample: Response, values: Array) -> Array:
    """Return the chance that a row's limit is above each value: the reversed product limit."""
    if not censored_rows(sample).any():
        return np.ones(len(values))
    limits = product_limit(replace(sample, censored=~censored_rows(sample)))
    return np.append(1, limits.survival)[np.searchsorted(limits.values, values)]
