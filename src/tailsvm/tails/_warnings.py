"""Reasons to doubt a fitted tail, as the texts of warnings."""

import warnings

import numpy as np
from scipy.ndimage import median_filter

from tailsvm._errors import Parameter
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._result import GPDFit, TailWarning

# Rounding also ties values, but thins them out towards the top; a policy limit piles them up.
_PILE_ROWS = 5
_PILE_FACTOR = 3
# A pile is compared with the median of so many distinct values around it.
_NEIGHBOURS = 7
_FLAG_THEM = TailWarning(
    "the fit understates the tail of the uncapped values: flag them with ", Parameter("censored")
)

Doubt = str | TailWarning


def warn_of(doubts: list[Doubt]) -> None:
    """Warn from the line that called this function's caller."""
    for doubt in doubts:
        warnings.warn(TailWarning(doubt), stacklevel=3)


def of_estimates(fit: GPDFit) -> list[Doubt]:
    """Return what the shape and the weights give reason to doubt."""
    doubts: list[Doubt] = []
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
    if fit.method == "robust" and fit.endpoint < (largest := fit.threshold + fit.excesses.max()):
        doubts.append(ruled_out(fit.shape, f"at {fit.endpoint:g}", largest))
    if fit.effective_exceedances < FEWEST_EXCEEDANCES and np.ptp(fit.weights) > 0:
        doubts.append(
            f"The weights are so unequal that the {fit.n_exceedances:g} exceedances count as "
            f"{fit.effective_exceedances:.2g}, too few for a fit or its errors. Check "
            "sample_weight, or lower the threshold."
        )
    return doubts


def ruled_out(shape: float, where: str, largest: float) -> Doubt:
    """Say that a tail ends below a value that was seen."""
    return TailWarning(
        f"With shape {shape:.2g} the tail ends {where}, and larger values count as impossible, "
        f"though {largest:g} was seen. For a tail without an end, set ",
        Parameter("min_shape", 0),
        ".",
    )


def of_limits(tail: Response) -> list[Doubt]:
    """Return a doubt if the exceedances pile up as at policy limits, and none is flagged."""
    if tail.censored is not None:
        return []
    values, rows = np.unique(tail.y, return_counts=True)
    doubts: list[Doubt] = []
    if rows[-1] >= max(_PILE_ROWS, _PILE_FACTOR * rows[-2:-1].sum()):
        found = f"{rows[-1]} values are tied at the largest, {values[-1]:g}."
        doubts.append(TailWarning(found, " If that is a policy limit, ", _FLAG_THEM, "."))
    usual = median_filter(rows, _NEIGHBOURS, mode="mirror")
    is_round = _is_round(values)
    piles = np.flatnonzero(is_round & (rows >= np.maximum(_PILE_ROWS, _PILE_FACTOR * usual)))
    # Where most values are round, as small counts are, roundness says nothing.
    if len(piles) > 1 and is_round.mean() < 0.5:
        listed = ", ".join(f"{rows[i]} at {values[i]:,.10g}" for i in piles[::-1][:3])
        found = f"{rows[piles].sum()} large values are tied at {len(piles)} round amounts"
        doubts.append(
            TailWarning(found, f" ({listed}). If those are policy limits, ", _FLAG_THEM, ".")
        )
    return doubts


def of_truncation(has_gap: bool) -> list[Doubt]:
    """Return a doubt if no row links the small values with the large."""
    doubt = (
        "The few rows with the least truncated_at all end before the next rows start, so the data "
        "do not say how common small values are, and every probability may be too high. Leave "
        "those rows out."
    )
    return [doubt] if has_gap else []


def _is_round(values: Array) -> Array:
    """Whether each value has at most two significant digits."""
    with np.errstate(all="ignore"):
        digits = values / 10 ** (np.floor(np.log10(np.abs(values))) - 1)
        return np.abs(digits - np.round(digits)) < 1e-9
