"""The tail's quantiles, by Bayesian model averaging over families and thresholds.

A candidate follows the rows' own quantiles up to its threshold, and one of `_families` beyond it.
The result is a normal posterior for the logarithms of the gaps between quantiles at fixed levels,
with the mean and the covariance of the candidates' mixture.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._families import Bands, families
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._pareto import excess_quantile
from tailsvm.tails._region import displaced
from tailsvm.tails._result import estimate_of
from tailsvm.tails._survival import ProductLimit, censored_rows, truncation_points

_BANDS_PER_HALVING = 4  # Of the rows above an edge. Grouping loses under 1% of the information.
# A band under the threshold has a hazard of its own. Fitting it gains ½ in log-likelihood by
# chance, and this much more is charged: odds of 5 to 1 on a family that fits twice the rows.
_OWN_HAZARD_COST = 0.5 + math.log(5) / _BANDS_PER_HALVING
# In other laws than Pareto's, the index above a threshold is about twice that under it. This is the
# mean and the standard deviation of the ratio's logarithm.
_BENT = 0.7
_NEGLIGIBLE = 1e-7  # A candidate's posterior mass, over the largest.
LEAST_NORMAL_SHAPE = -0.45  # A plain fit's errors are normal only above −1/2.
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Candidates:
    """Tails above the `rank`th threshold: a row of `excesses` at given hazards for each mass."""

    rank: int
    log_masses: Array
    excesses: Callable[..., Array]
    parameters: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class AveragedTail:
    """The mean and covariance of the log gaps, and each threshold's posterior probability."""

    log_gaps: Array
    covariance: Array
    threshold_shares: Array


def average_tails(
    sample: Response,
    estimated: ProductLimit,
    firsts: Sequence[int],
    hazards: Array,
    ground: float,
    min_shape: float,
    method: str,
) -> AveragedTail:
    """Return the gaps between the quantiles at these cumulative `hazards`.

    A threshold lies just under each of the `firsts` among the distinct values. `ground` is where
    the amounts are 0, or infinity if they have both signs.
    """
    thresholds, reached = estimated.edges[firsts], estimated.hazards[firsts]
    with np.errstate(all="ignore"):
        if method == "robust":
            found = [_robust_candidates(sample, thresholds[0], min_shape)]
        else:
            found = list(_candidates(sample, estimated, firsts, ground, min_shape))
        masses = softmax(np.concatenate([each.log_masses for each in found]))
        parts = np.split(masses, np.cumsum([len(each.log_masses) for each in found])[:-1])
        own, rows, kept, shares = estimated.quantiles(hazards), [], [], np.zeros(len(firsts))
        for each, part in zip(found, parts, strict=True):
            some, at = part > _NEGLIGIBLE * masses.max(), each.rank
            beyond = np.maximum(hazards - reached[at], 0)
            excesses = each.excesses(beyond, *(column[some] for column in each.parameters))
            rows.append(np.diff(np.minimum(own, thresholds[at])) + np.diff(excesses))
            kept.append(part[some])
            shares[at] += part.sum()
    gaps, weights = np.concatenate(rows), np.concatenate(kept)
    log_gaps, weights = (
        np.log(np.maximum(gaps, _TINY + 1e-12 * gaps[:, :1])),
        weights / weights.sum(),
    )
    mean = weights @ log_gaps
    covariance = (log_gaps - mean).T * weights @ (log_gaps - mean)
    # Under its threshold a candidate's gap errs as a mean of so many exponentials does (Rényi).
    is_own = np.clip((reached[:, None] - hazards[:-1]) / np.diff(hazards), 0, 1)
    covariance += np.diag(shares @ is_own * estimated.relative_variances(hazards))
    return AveragedTail(mean, covariance, shares)


def _candidates(
    sample: Response, estimated: ProductLimit, firsts: Sequence[int], ground: float, least: float
) -> Iterator[Candidates]:
    bands = _grouped(sample, estimated, firsts)
    saturated = bands.log_likelihoods(np.log1p(bands.events / np.maximum(bands.survivors, 1e-9)))
    for rank, first in enumerate(firsts):
        at = int(np.searchsorted(bands.edges, estimated.edges[first]))
        under = np.sum(saturated[:at] - _OWN_HAZARD_COST)
        level = max(estimated.hazards[first], 0.5 / sample.total)
        support = _pareto_support(sample, estimated, first, ground) if rank == 0 else 0.0
        for family in families(estimated.edges[first] - ground, level, least, first == 0, support):
            shapes, scales, masses = family.posterior(bands.above(at))
            yield Candidates(rank, under + masses, family.excesses, (shapes, scales))


def _pareto_support(sample: Response, estimated: ProductLimit, first: int, ground: float) -> float:
    """Return the Bayes factor for one Pareto index both under and above a threshold.

    Under it the index comes from the least value's distance, and above it from Hill's estimate.
    """
    least, threshold = estimated.values[0] - ground, estimated.edges[first] - ground
    if not 0 < least < threshold:
        return 0.0
    tail, reached = sample.take(sample.y > estimated.edges[first]), estimated.hazards[first]
    count, entries = tail.weights @ ~censored_rows(tail), truncation_points(tail) - ground
    hill = tail.weights @ np.log((tail.y - ground) / np.maximum(entries, threshold)) / count
    change = math.log(math.log(threshold / least) / reached / hill)
    error = math.sqrt((1 - math.expm1(-reached) / reached**2) / count)
    log_factor = (((change - _BENT) / _BENT) ** 2 - (change / error) ** 2) / 2
    return _BENT / error * math.exp(log_factor) if error < _BENT / 2 else 0.0


def _robust_candidates(sample: Response, threshold: float, min_shape: float) -> Candidates:
    """The robust generalised Pareto fit with its errors, by Gauss-Hermite quadrature."""
    gpd, _ = fit_tail(sample, threshold, "robust", max(min_shape, LEAST_NORMAL_SHAPE))
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    shapes, scales = displaced(estimate_of(gpd), np.reshape(np.meshgrid(nodes, nodes), (2, -1)))
    shapes = np.clip(shapes, gpd.min_shape, max(gpd.shape, 0) + 3)
    masses = np.log(np.outer(weights, weights)).ravel()
    return Candidates(0, masses, excess_quantile, (shapes[:, None], scales[:, None]))


def _grouped(sample: Response, estimated: ProductLimit, firsts: Sequence[int]) -> Bands:
    """Edges lie between distinct values, so that tied ones count as rounded."""
    counts = estimated.counts_from
    n_bands = math.ceil(_BANDS_PER_HALVING * math.log2(counts[firsts[0]] / counts[-1]))
    wanted = counts[firsts[0]] * 0.5 ** (np.arange(n_bands + 1) / _BANDS_PER_HALVING)
    places = np.union1d(np.append(estimated.firsts(wanted), len(counts)), firsts)
    edges = estimated.edges[places[places >= firsts[0]]]
    rows = sample.take(sample.y > edges[0])
    if (furthest := rows.y.max()) > edges[-1]:  # Censored rows that outlast every loss.
        edges = np.append(edges, edges[-1] + (furthest - edges[-1]) * np.array([1, 3, 9]) / 9)
    is_exact = ~censored_rows(rows)
    band = np.minimum(np.searchsorted(edges, rows.y), len(edges) - 1) - 1
    events = np.bincount(band, rows.weights * is_exact, len(edges) - 1)

    def passed(points: Array) -> Array:
        """The weight that has passed each band at these points, in whole or in part."""
        place = np.interp(points, edges, np.arange(len(edges)))
        whole, size = place.astype(int), len(edges)
        beyond = np.cumsum(np.bincount(whole, rows.weights, size)[::-1])[::-1][1:]
        return beyond + np.bincount(whole, rows.weights * (place - whole), size)[:-1]

    exits = np.where(is_exact, edges[band], rows.y)
    survivors = passed(exits) - passed(np.clip(truncation_points(rows), edges[0], exits))
    return Bands(edges, events, np.maximum(survivors, 0))
