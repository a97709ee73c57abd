"""Fit the residuals and the tail to rows with held-out parameters, and weigh up the suspects."""

from dataclasses import dataclass, replace

import numpy as np

from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm.tails import _warnings
from tailsvm.tails._body import RowParameters
from tailsvm.tails._mixture import representatives
from tailsvm.tails._residuals import fit_residuals
from tailsvm.tails._splice import (
    Splice,
    excesses_over,
    standardised,
    tail_frame,
)
from tailsvm.tails._survival import censored_rows
from tailsvm.tails._suspects import find_suspects
from tailsvm.tails._tail import Tail, TailSettings, fit_shared_tail
from tailsvm.tails._warnings import Doubt

# With fewer, the shape's standard error is above a quarter.
_FEW_EXCEEDANCES = 20
# So many suspects get a refit each, and the effects of the others are interpolated.
_MOST_REFITS = 12


@dataclass(frozen=True, eq=False)
class TailRows:
    """The `excesses` of some `rows`; the `suspects` among them, and the `chances` of those."""

    rows: Array
    excesses: Response
    suspects: Array
    chances: Array
    settings: TailSettings


def fit_splice(
    sample: Response,
    parameters: RowParameters,
    target: TargetScaling,
    level: float | None,
    settings: TailSettings,
) -> tuple[Splice, TailRows, list[Doubt]]:
    """Return the splice, the rows of its tail, and every reason to doubt it."""
    standard = standardised(sample, parameters, target)
    residuals, estimated = fit_residuals(standard, level)
    excesses, rows = excesses_over(sample, parameters, residuals, target)
    # An end must not rule out the largest y for any row whose threshold is above that y's median.
    top, (threshold, unit) = sample.y.argmax(), tail_frame(parameters, residuals, target)
    is_alike = threshold >= min(target.inverse(parameters.centre[top]), threshold[top])
    with np.errstate(over="ignore"):
        reach = float(((sample.y[top] - threshold) / unit)[is_alike].max())
    settings = replace(settings, reach=reach)

    tail, doubts = fit_shared_tail(excesses, settings)
    suspects, chances = find_suspects(excesses)

    exact = excesses.take(~censored_rows(excesses))
    if exact.count < _FEW_EXCEEDANCES:
        doubts.append(
            f"The tail rests on only {exact.count:.3g} uncensored rows, so far quantiles, layers "
            "and the mean are rough. Read them with their intervals."
        )
    splice = Splice(target, residuals, tail, float(sample.y.min()) if sample.y.min() > 0 else None)
    found = TailRows(rows, excesses, suspects, residuals.rate * chances, settings)
    return splice, found, doubts + _warnings.of_truncation(estimated)


def without_rows(
    splice: Splice, found: TailRows, parameters: RowParameters, weights: Array
) -> tuple[Tail, Array]:
    """Return the tail without the suspects, and how much each one raises the rows' mean."""
    if len(found.suspects) == 0:
        return splice.tail, np.empty(0)
    rows, shares = representatives(parameters.centre + parameters.upper, weights)

    def refit(left_out: Array) -> Tail:
        kept = np.setdiff1d(np.arange(len(found.rows)), left_out)
        return fit_shared_tail(found.excesses.take(kept), found.settings)[0]

    def mean(tail: Tail) -> float:
        return float(shares @ replace(splice, tail=tail).at(parameters.take(rows)).means()[:, 0])

    clean, whole = refit(found.suspects), mean(splice.tail)
    if np.isinf(whole):
        return clean, np.full(len(found.suspects), np.inf)
    sizes = np.log(found.excesses.y[found.suspects])
    steps = np.linspace(0, len(sizes) - 1, min(len(sizes), _MOST_REFITS)).round().astype(int)
    chosen = np.argsort(sizes)[steps]
    effects = [whole - mean(refit(found.suspects[[at]])) for at in chosen]
    return clean, np.interp(sizes, sizes[chosen], effects)
