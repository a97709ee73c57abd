"""Fit a generalised Pareto distribution to the excesses over a threshold."""

import math
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.settings import check_choice
from tailsvm._preparation.response import Response, WeightKind
from tailsvm._preparation.series import read_numbers
from tailsvm.tails import _warnings
from tailsvm.tails._checks import checked_min_shape, read_sample
from tailsvm.tails._exceedances import (
    FEWEST_EXCEEDANCES,
    above,
    check_exceedances,
    counts,
    effective_weights,
    standard_error,
    threshold_for,
)
from tailsvm.tails._likelihood import LEAST_SHAPE, Excesses, Likelihood, log_densities
from tailsvm.tails._pareto import hazard
from tailsvm.tails._result import METHODS, GPDFit
from tailsvm.tails._robust import TailEstimate, fit_robust
from tailsvm.tails._survival import censored_rows, product_limit, truncation_points
from tailsvm.tails._warnings import Doubt


def fit_gpd(
    values: ArrayLike,
    threshold: float | None = None,
    censored: ArrayLike | None = None,
    truncated_at: ArrayLike | None = None,
    method: str = "likelihood",
    min_shape: float | None = None,
    *,
    n_extremes: int | None = None,
    sample_weight: ArrayLike | None = None,
    weight_kind: WeightKind = "repeats",
) -> GPDFit:
    """Fit a generalised Pareto distribution to the upper tail of `values`.

    Parameters
    ----------
    values : array of shape (n,)
        The whole sample, not only its large values.
    threshold : float
        The tail is fitted to the values strictly above it.
    censored : array of bool, optional
        True where the loss is at least the value, as at a policy limit.
    truncated_at : float or array, optional
        The amount under which a row would not have been recorded, as with a deductible.
        Probabilities then refer to the losses that exceed the least of these.
    method : "likelihood" or "robust"
        The global maximum of the likelihood, or an estimate with bounded influence.
    min_shape : float, optional
        The least shape allowed; −1 by default. From 0 up the tail has no endpoint.
    n_extremes : int, optional
        Instead of `threshold`, how many of the largest values to use. The threshold is the next
        value down. Ties are never split, so more may be used.
    sample_weight : array of shape (n,), optional
        One weight of zero or more per value.
    weight_kind : "repeats" or "sampling"
        Whether a weight counts observations, or is an importance in any unit, such as exposure.
        With sampling weights the errors are sandwich estimates.

    Returns
    -------
    GPDFit

    Raises
    ------
    InputError
        If fewer than three uncensored values exceed the threshold, or all that do are tied.

    Warns
    -----
    TailWarning
        If the shape is −0.5 or less, values pile up as at policy limits or at the threshold, the
        tail ends below a value that was seen, or a few sampling weights outweigh the rest.

    Examples
    --------
    >>> import numpy as np
    >>> losses = 5 * np.random.default_rng(0).pareto(2.5, size=5000)  # The true shape is 0.4.
    >>> gpd = fit_gpd(np.minimum(losses, 40), threshold=2, censored=losses >= 40)
    >>> lower, upper = gpd.shape_interval()
    >>> lower < 0.4 < upper
    True
    """
    check_choice("method", method, METHODS)
    least = checked_min_shape(min_shape)
    sample = read_sample(values, sample_weight, weight_kind, censored, truncated_at)
    start = _choose_threshold(sample, threshold, n_extremes)
    fit, doubts = fit_tail(sample, start, method, least)
    _warnings.warn_of(doubts)
    return fit


def fit_tail(
    sample: Response, threshold: float, method: str = "likelihood", min_shape: float = LEAST_SHAPE
) -> tuple[GPDFit, list[Doubt]]:
    """Return the fit to rows of positive weight, and every reason to doubt it."""
    check_exceedances(sample, threshold)
    tail = above(sample, threshold)
    excesses = excesses_above(tail, threshold)
    excesses.values.flags.writeable = excesses.weights.flags.writeable = False

    estimator = _by_likelihood if method == "likelihood" else _robustly
    estimate, log_likelihood, doubts = estimator(
        excesses, min_shape, sample.weight_kind == "sampling"
    )
    shape_se, log_scale_se = np.sqrt(np.diag(estimate.covariance)).tolist()
    rate, rate_se, rate_doubts = _exceedance_rate(sample, threshold, estimate)
    count = float(counts(tail).sum())
    fit = GPDFit(
        threshold=threshold,
        shape=estimate.shape,
        scale=estimate.scale,
        exceedance_rate=rate,
        shape_se=shape_se,
        scale_se=estimate.scale * log_scale_se,
        correlation=float(estimate.covariance[0, 1] / (shape_se * log_scale_se)),
        exceedance_rate_se=rate_se,
        n_exceedances=int(count) if count.is_integer() else count,
        at_boundary=estimate.shape == LEAST_SHAPE,
        log_likelihood=log_likelihood,
        weight_kind=sample.weight_kind,
        excesses=excesses.values,
        weights=excesses.weights,
        censored=excesses.censored if excesses.censored.any() else None,
        entries=excesses.entries if excesses.entries.any() else None,
        method=method,
        min_shape=min_shape,
    )
    return fit, [*doubts, *rate_doubts, *_warnings.of_estimates(fit), *_warnings.of_limits(tail)]


def excesses_above(tail: Response, threshold: float) -> Excesses:
    """Measure rows that lie above a threshold from it."""
    entries = np.maximum(truncation_points(tail) - threshold, 0)
    return Excesses(tail.y - threshold, effective_weights(tail), censored_rows(tail), entries)


def _choose_threshold(sample: Response, threshold: float | None, n_extremes: int | None) -> float:
    if (threshold is None) == (n_extremes is None):
        raise InputError(
            f"Give one of threshold and n_extremes; got threshold={threshold} and "
            f"n_extremes={n_extremes}."
        )
    if threshold is not None:
        (start,) = read_numbers(np.atleast_1d(threshold), "threshold")
        return float(start)
    if not isinstance(n_extremes, Integral) or n_extremes < FEWEST_EXCEEDANCES:
        raise InputError(
            f"n_extremes must be an integer of at least {FEWEST_EXCEEDANCES}; got {n_extremes!r}."
        )
    return float(threshold_for(sample, int(n_extremes)))


def _by_likelihood(
    excesses: Excesses, min_shape: float, sandwich: bool
) -> tuple[TailEstimate, float, list[Doubt]]:
    likelihood = Likelihood(excesses, min_shape)
    peaks = likelihood.peaks()
    best, log_unit = likelihood.best(peaks), math.log(likelihood.largest)
    if excesses.entries.all() and likelihood.ray(likelihood.grid()[-1]).cost < best.cost:
        raise InputError(
            "Every row is truncated above the threshold, and the most likely tail cannot be "
            "extended down to it. Raise the threshold to the least truncated_at."
        )
    scale = math.exp(best.log_scale + log_unit) if best.log_scale else likelihood.largest
    covariance = np.full((2, 2), np.nan)
    doubts: list[Doubt] = []
    if best.shape > LEAST_SHAPE:
        covariance = likelihood.covariance(best, sandwich=sandwich)
    if best.shape > -0.5 and best in peaks[1:]:
        doubts.append(
            f"The likelihood is highest at shape {best.shape:.3g}, but has another peak at "
            f"{peaks[0].shape:.3g}. Values barely above the threshold do this (the smallest "
            f"excess is {excesses.values.min():.3g}); raise the threshold past them."
        )
    log_likelihood = -likelihood.count * (best.cost + log_unit)
    return TailEstimate(best.shape, scale, covariance), log_likelihood, doubts


def _robustly(
    excesses: Excesses, min_shape: float, sandwich: bool
) -> tuple[TailEstimate, float, list[Doubt]]:
    fit = fit_robust(excesses, min_shape, sandwich=sandwich)
    total = float(excesses.weights @ log_densities(excesses, fit.shape, fit.scale))
    doubt = (
        f"The robust fit to {len(excesses.values)} excesses did not settle, so its figures are "
        "only rough. Lower the threshold, or use the likelihood."
    )
    return fit, total, [] if fit.is_converged else [doubt]


def _exceedance_rate(
    sample: Response, threshold: float, estimate: TailEstimate
) -> tuple[float, float, list[Doubt]]:
    """Return P(Y > threshold) with its standard error, and reasons to doubt them."""
    entries = truncation_points(sample)
    if (start := entries.min() - threshold) > 0:
        return float(np.exp(hazard(start, estimate.shape, estimate.scale))), 0.0, []
    is_below = sample.y <= threshold
    if entries.max() <= sample.y.min() and not censored_rows(sample)[is_below].any():
        rate = min(float(sample.weights[~is_below].sum() / sample.weights.sum()), 1.0)
        # The complement has the same error, and gives exactly 0 where every value exceeds.
        return rate, standard_error(sample, 1.0 * is_below), []
    estimated = product_limit(sample)
    return *estimated.at(threshold), _warnings.of_truncation(estimated.has_gap)
