"""Fit a generalised Pareto distribution to the excesses over a threshold."""

import math
import warnings
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm.tails._likelihood import BOUNDARY, Likelihood, Ray, most_likely
from tailsvm.tails._result import GPDFit, TailWarning
from tailsvm.tails._sample import FEWEST_EXCEEDANCES, Sample, WeightKind, check_sample

# Rounding also ties values, but thins them out towards the top; a policy limit piles them up.
_PILE_ROWS = 5
_PILE_FACTOR = 3


def fit_gpd(
    values: ArrayLike,
    threshold: float | None = None,
    *,
    n_extremes: int | None = None,
    sample_weight: ArrayLike | None = None,
    weight_kind: WeightKind = "repeats",
) -> GPDFit:
    """Fit the upper tail of `values` by maximum likelihood, over all shapes from −1 up.

    Args:
        values: the whole sample, not only its large values.
        threshold: the tail is fitted to the values strictly above it.
        n_extremes: instead of `threshold`, how many of the largest values to use. The threshold
            is the next value down. Ties are never split, so more may be used.
        sample_weight: one weight of zero or more per value.
        weight_kind: `"repeats"` if a weight counts observations; errors then come from the
            observed information. `"sampling"` for weights such as exposure, whose units do not
            matter; errors are then sandwich estimates.

    Raises:
        ValueError: if fewer than three values exceed the threshold, or all that do are tied.

    Warns:
        TailWarning: if the shape is −0.5 or less, values pile up at either end of the tail,
            or a few sampling weights outweigh the rest.
    """
    sample = check_sample(values, sample_weight, weight_kind)
    fit, doubts = fit_tail(sample, _choose_threshold(sample, threshold, n_extremes))
    for doubt in doubts:
        warnings.warn(doubt, TailWarning, stacklevel=2)
    return fit


def fit_tail(sample: Sample, threshold: float) -> tuple[GPDFit, list[str]]:
    """Return the fit to a checked sample, and every reason to doubt it."""
    check_exceedances(sample, threshold)
    tail = sample.above(threshold)
    excesses, weights = tail.values - threshold, tail.effective_weights
    excesses.flags.writeable = weights.flags.writeable = False

    likelihood = Likelihood(excesses, weights)
    peaks = likelihood.peaks()
    best = most_likely(peaks)
    log_unit = math.log(likelihood.largest)
    if best is BOUNDARY:
        scale, covariance = likelihood.largest, np.full((2, 2), np.nan)
    else:
        scale = math.exp(best.log_scale + log_unit)
        covariance = likelihood.covariance(best, sandwich=sample.weight_kind == "sampling")
    shape_se, log_scale_se = np.sqrt(np.diag(covariance)).tolist()
    count = float(tail.counts.sum())

    fit = GPDFit(
        threshold=threshold,
        shape=best.shape,
        scale=scale,
        exceedance_rate=min(float(tail.weights.sum() / sample.weights.sum()), 1.0),
        shape_se=shape_se,
        scale_se=scale * log_scale_se,
        correlation=float(covariance[0, 1] / (shape_se * log_scale_se)),
        # The complement has the same error, and gives exactly 0 where every value exceeds.
        exceedance_rate_se=sample.standard_error(np.where(sample.values > threshold, 0.0, 1.0)),
        n_exceedances=int(count) if count.is_integer() else count,
        at_boundary=best is BOUNDARY,
        log_likelihood=-likelihood.count * (best.cost + log_unit),
        weight_kind=sample.weight_kind,
        excesses=excesses,
        weights=weights,
    )
    return fit, _doubts(fit, best, peaks)


def _choose_threshold(sample: Sample, threshold: float | None, n_extremes: int | None) -> float:
    if (threshold is None) == (n_extremes is None):
        raise InputError(
            f"Give one of threshold and n_extremes; got threshold={threshold} and "
            f"n_extremes={n_extremes}."
        )
    if threshold is not None:
        if not math.isfinite(threshold):
            raise InputError(f"threshold must be finite; got {threshold}.")
        return float(threshold)
    if not isinstance(n_extremes, Integral) or n_extremes < FEWEST_EXCEEDANCES:
        raise InputError(
            f"n_extremes must be an integer of at least {FEWEST_EXCEEDANCES}; got {n_extremes!r}."
        )
    return float(sample.threshold_for(int(n_extremes)))


def check_exceedances(sample: Sample, threshold: float) -> None:
    """Refuse a threshold above which the sample cannot support a fit."""
    tail = sample.above(threshold)
    count, largest = tail.counts.sum(), float(sample.values.max())
    if count < FEWEST_EXCEEDANCES <= len(tail.values):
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
    if tail.values.min() == largest:
        raise InputError(
            f"All {count:g} exceedances are tied at {largest:g}, as at a policy limit, so they "
            "say nothing of the tail's shape. Lower the threshold, or fit the uncapped values."
        )
    if math.isinf(largest - threshold):
        raise InputError(
            f"The excess of {largest:g} over the threshold {threshold:g} overflows. Divide the "
            "values by a constant."
        )


def _doubts(fit: GPDFit, best: Ray, peaks: list[Ray]) -> list[str]:
    doubts = []
    if fit.at_boundary:
        doubts.append(
            f"Boundary fit, not an estimate: the {fit.n_exceedances:g} excesses are most likely "
            "at shape -1, a uniform distribution that ends at the largest of them. There are no "
            "standard errors or intervals. Lower the threshold to take in more values."
        )
    elif fit.shape <= -0.5:
        doubts.append(
            f"The shape is {fit.shape:.3g}. At -0.5 or less the estimates are not asymptotically "
            "normal, so the standard errors and intervals are only rough."
        )
    elif best is not peaks[0]:
        doubts.append(
            f"The likelihood is highest at shape {fit.shape:.3g}, but has another peak at "
            f"{peaks[0].shape:.3g}. Values barely above the threshold do this (the smallest "
            f"excess is {fit.excesses.min():.3g}); raise the threshold past them."
        )
    if fit.effective_exceedances < FEWEST_EXCEEDANCES and np.ptp(fit.weights) > 0:
        doubts.append(
            f"The weights are so unequal that the {fit.n_exceedances:g} exceedances count as "
            f"{fit.effective_exceedances:.2g}, too few for a fit or its errors. Check "
            "sample_weight, or lower the threshold."
        )
    rows = np.unique(fit.excesses, return_counts=True)[1]
    if rows[-1] >= max(_PILE_ROWS, _PILE_FACTOR * rows[-2:-1].sum()):
        doubts.append(
            f"{rows[-1]} values are tied at the largest, {fit.threshold + fit.excesses.max():g}. "
            "If that is a policy limit, the fit understates the tail of the uncapped values."
        )
    return doubts
