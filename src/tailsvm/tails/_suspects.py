"""Training rows that are too large for the tail that the other rows show.

Wild rows hide by making the fitted tail heavy, so they are not judged by that fit. Instead the
excesses are fitted as a mixture of a Pareto tail and a wide, far distribution of wild values. If
that is clearly more likely than one tail, the rows that probably are wild are the suspects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_expit

from tailsvm._errors import AtRows, Parameter
from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._fit import excesses_above
from tailsvm.tails._likelihood import log_densities
from tailsvm.tails._pareto import hazard
from tailsvm.tails._result import TailWarning
from tailsvm.tails._warnings import Doubt

# Wild excesses are log-logistic (shape 1) around this many median excesses. That is where claims
# land that were multiplied by 100, and the spread covers factors from 10 up.
_WILD_SHAPE, _WILD_SCALE = 1.0, 40
# Twice the gain in log-likelihood. A test on a boundary, at 5%; few clean tails then list a row.
_EVIDENCE = 2.7
# A row is listed from these odds of being wild, four to one.
_LEAST_ODDS = np.log(4)
# With fewer distinct uncensored excesses, three parameters cannot be told apart.
_FEWEST_JUDGED = 15
# Logits of the share of wild rows in the tail: from none to an eighth, as more would be the tail.
_NO_SHARE, _USUAL_SHARE, _LARGEST_SHARE = -30.0, -4.0, -2.0


@dataclass(frozen=True, eq=False)
class Suspects:
    """Worst first: the caller's row, its y, the chance of one as large, and its effect."""

    row: Array
    value: Array
    probability: Array
    effect: Array

    @classmethod
    def none(cls) -> "Suspects":
        return cls(np.empty(0, int), *np.empty((3, 0)))


def of_suspects(suspects: Suspects, method: str) -> list[Doubt]:
    """Return a doubt if there are suspects, and the tail follows them."""
    if len(suspects.row) == 0 or method == "robust":
        return []
    doubt = TailWarning(
        f"The tail of the other rows cannot explain {len(suspects.row)} of the large values, such "
        f"as {suspects.value[0]:,.10g} in ",
        AtRows(suspects.row[0]),
        f", which alone raises the mean by {suspects.effect[0]:.3g}. Check the suspects; ",
        Parameter("without_suspects", text="without_suspects()"),
        " gives the figures without them, and ",
        Parameter("tail_method", "robust"),
        " resists them.",
    )
    return [doubt]


def find_suspects(sample: Response) -> tuple[Array, Array]:
    """Return the suspects among positive excesses, worst first, and each one's chance."""
    excesses = excesses_above(sample, 0.0)
    weights, is_exact = excesses.weights, ~excesses.censored
    if len(np.unique(excesses.values[is_exact])) < _FEWEST_JUDGED:
        return np.empty(0, int), np.empty(0)
    unit = statistics.median(excesses.values, weights)
    if_wild = log_densities(excesses, _WILD_SHAPE, _WILD_SCALE * unit)

    def joint(parameters: Array) -> tuple[Array, Array]:
        shape, log_scale, odds = parameters
        if_plain = log_densities(excesses, shape, unit * np.exp(log_scale))
        return log_expit(-odds) + if_plain, log_expit(odds) + if_wild

    def best(odds: float, bounds: tuple[float, float]) -> OptimizeResult:
        def cost(parameters: Array) -> float:
            return -weights @ (np.logaddexp(*joint(parameters)) - if_wild) / weights.sum()

        return minimize(cost, [0.3, 0.2, odds], bounds=[(0, None), (-5, 5), bounds])

    single = best(_NO_SHARE, (_NO_SHARE, _NO_SHARE))
    mixed = best(_USUAL_SHARE, (_NO_SHARE, _LARGEST_SHARE))
    plain, wild = joint(mixed.x)
    is_clear = 2 * weights.sum() * (single.fun - mixed.fun) > _EVIDENCE
    # A loss that is recorded at its limit is no slip of the pen.
    rows = np.flatnonzero(is_clear & is_exact & (wild - plain > _LEAST_ODDS))
    shape, scale = mixed.x[0], unit * np.exp(mixed.x[1])
    hazards = hazard(excesses.values, shape, scale) - hazard(excesses.entries, shape, scale)
    rows = rows[np.argsort(-hazards[rows], kind="stable")]
    return rows, np.exp(-hazards[rows])
