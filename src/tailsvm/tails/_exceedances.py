"""The rows above a threshold: how many they are, and whether they can support a tail."""

import math

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._survival import censored_rows

# Two parameters need more than two values.
FEWEST_EXCEEDANCES = 3


def above(sample: Response, threshold: float) -> Response:
    """Return the rows that lie strictly above the threshold."""
    return sample.take(sample.y > threshold)


def counts(sample: Response) -> Array:
    """Return how many observations each row stands for."""
    return sample.weights if sample.weight_kind == "repeats" else np.ones(len(sample))


def effective_weights(sample: Response) -> Array:
    """Return repeats as they are, and sampling weights rescaled to sum to (Σw)² / Σw²."""
    return sample.weights if sample.weight_kind == "repeats" else sample.p / (sample.p**2).sum()


def standard_error(sample: Response, terms: Array) -> float:
    """Return the standard error of the weighted mean of one term per row."""
    shares = sample.p
    factors = shares if sample.weight_kind == "sampling" else np.sqrt(shares / sample.total)
    # hypot does not overflow where a sum of squares would.
    return float(np.hypot.reduce(factors * (terms - (shares * terms).sum())))


def threshold_for(sample: Response, n_extremes: float | Array) -> Array:
    """Return the largest value that at least `n_extremes` observations exceed."""
    distinct, which = np.unique(sample.y, return_inverse=True)
    from_top = np.cumsum(np.bincount(which, counts(sample))[::-1])
    below = np.searchsorted(from_top, n_extremes) + 1
    if np.any(below >= len(distinct)):
        raise InputError(
            f"n_extremes is {n_extremes}, but only {counts(above(sample, distinct[0])).sum():g} "
            "values lie above the smallest one. Lower n_extremes, or give a threshold."
        )
    return distinct[::-1][below]


def check_exceedances(sample: Response, threshold: float) -> None:
    """Refuse a threshold above which the sample cannot support a fit."""
    tail = above(sample, threshold)
    count, largest = counts(tail).sum(), float(sample.y.max())
    if count < FEWEST_EXCEEDANCES <= len(tail):
        raise InputError(
            f"As repeats, the weights above the threshold {threshold:g} count {count:g} "
            f"exceedances, and a fit needs {FEWEST_EXCEEDANCES}. If they are not counts, pass "
            "weight_kind='sampling'; else lower the threshold."
        )
    if count < FEWEST_EXCEEDANCES:
        raise InputError(
            f"The threshold {threshold:g} leaves {count:g} exceedances (the largest value is "
            f"{largest:g}), and a fit needs at least {FEWEST_EXCEEDANCES}. Lower the threshold, "
            "or give n_extremes."
        )
    if (exact := counts(tail)[~censored_rows(tail)].sum()) < FEWEST_EXCEEDANCES:
        raise InputError(
            f"{count - exact:g} of the {count:g} exceedances of {threshold:g} are censored, and a "
            f"fit needs {FEWEST_EXCEEDANCES} that are not. Lower the threshold."
        )
    if tail.y.min() == largest:
        raise InputError(
            f"All {count:g} exceedances are tied at {largest:g}, as at a policy limit, so they "
            "say nothing of the tail's shape. Lower the threshold, or fit the uncapped values."
        )
    if tail.truncated_at is not None and np.all(tail.truncated_at == tail.y):
        raise InputError(
            f"All {count:g} exceedances equal their truncated_at, so they say nothing of the "
            "tail. truncated_at is the deductible, and y the whole loss."
        )
    if math.isinf(largest - threshold):
        raise InputError(
            f"The excess of {largest:g} over the threshold {threshold:g} overflows. Divide the "
            "values by a constant."
        )
