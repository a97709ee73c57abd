"""Sort the training rows into atoms and the continuous rest, and measure them from their origin."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._errors import InputError, Parameter
from tailsvm._runtime.arrays import Array
from tailsvm.tails import _ties
from tailsvm.tails._claims import Claims
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._maximum import SLACK, are_cut_claims, maximum_of
from tailsvm.tails._model import Maximum
from tailsvm.tails._rows import LARGEST
from tailsvm.tails._survival import censored_rows


@dataclass(frozen=True, eq=False)
class Kinds:
    """Each of the `claims` has the place of its atom in `amounts`, or one past them if it has none.

    The others are `continuous`: with ties spread, and y less the `origin` and in the `units`.
    `maxima`, `units` and `is_total` are by row of the `claims`.
    """

    claims: Claims
    origin: float
    maxima: Array
    maximum: Maximum
    units: Array
    is_total: Array
    amounts: Array
    places: Array
    continuous: Claims


def sort_claims(claims: Claims, maxima: Array | None) -> Kinds:
    """Without `maxima`, a pile at the largest amount is taken as every row's."""
    origin, claims = _from_origin(claims)
    sample, is_exact = claims.sample, ~censored_rows(claims.sample)
    values, counts = _ties.frequencies(claims)
    is_zero = is_exact & (sample.y == origin) & _ties.is_zero_an_atom(values - origin, counts)
    if maxima is None:
        has_ceiling = _ties.has_ceiling(values[values != origin], counts[values != origin])
        maxima = np.full(
            len(claims), values[-1] if has_ceiling and values[-1] == sample.y.max() else np.inf
        )
    maximum, is_total = maximum_of(sample, maxima), sample.y >= maxima * (1 - SLACK)
    if maximum.common is None:
        claims = claims.with_column(maximum.features(np.empty((len(claims), 0)), maxima))
    # A loss of at least 0 says nothing of its size.
    is_open = ~is_zero & ((sample.y != origin) | (sample.y.min() < origin))
    _check_rows(claims, is_open & ~is_total)

    lumps = _ties.atoms_among(*_ties.frequencies(claims.take(is_open & ~is_total)))
    amounts = np.union1d(lumps, sample.y[is_zero][:1])
    is_atom = is_exact & ~is_total & np.isin(sample.y, amounts)
    places, rest = np.searchsorted(amounts, sample.y), is_open & ~is_atom
    some = rest & (is_exact | is_total)
    shares = (sample.y / maxima).clip(0)
    if is_total.any() and not are_cut_claims(shares[some], sample.weights[some], is_total[some]):
        places[is_total], is_atom, rest = len(amounts), is_atom | is_total, rest & ~is_total
        amounts = np.append(amounts, maximum.common or LARGEST)
    places[~is_atom] = len(amounts)

    flagged = replace(sample, censored=~is_exact | is_total) if is_total.any() else sample
    continuous = _ties.spread(replace(claims, sample=flagged).take(rest), maxima)
    units = maxima if maximum.is_unit else np.ones(len(claims))
    own, found = units[continuous.source], continuous.sample
    entries = None if found.truncated_at is None else (found.truncated_at - origin) / own
    continuous = replace(
        continuous, sample=replace(found, y=(found.y - origin) / own, truncated_at=entries)
    )
    return Kinds(claims, origin, maxima, maximum, units, is_total, amounts, places, continuous)


def _from_origin(claims: Claims) -> tuple[float, Claims]:
    """The origin is the least deductible. A row that starts there counts as not truncated."""
    if (entries := claims.sample.truncated_at) is None:
        return 0.0, claims
    # The first few rows alone cannot say how common small losses are, so they start together.
    early = np.partition(entries, few := math.isqrt(len(entries)) // 2)[few]
    late = np.where(entries > early, entries, -np.inf) if entries.max() > early else None
    sample = replace(claims.sample, truncated_at=late)
    return max(float(entries.min()), 0.0), replace(claims, sample=sample)


def _check_rows(claims: Claims, is_used: Array) -> None:
    is_exact = is_used & ~censored_rows(claims.sample)
    if is_used.any() and not is_exact.any():
        raise InputError(
            "Every row is censored, so the data show no loss's size. ",
            Parameter("censored"),
            " is true only where a loss reached its limit.",
        )
    values, counts = _ties.frequencies(claims.take(is_exact))
    if counts.sum() < _ties.FEWEST_ROWS * (1 - SLACK):
        hint = " If the weights are not counts, set ", Parameter("weight_kind", "sampling"), "."
        raise InputError(
            f"A distribution with a tail needs at least {_ties.FEWEST_ROWS} rows whose y is "
            f"neither censored nor 0; got n_samples={counts.sum():g}.",
            *hint * bool((claims.counts < 1).any()),
        )
    if len(values) <= FEWEST_EXCEEDANCES:
        raise InputError(
            f"A distribution with a tail needs {FEWEST_EXCEEDANCES + 1} distinct values of y "
            f"besides 0 and its limits; got {len(values)}. For counts use "
            "KernelTweedieRegressor, and for labels RobustSVC."
        )
