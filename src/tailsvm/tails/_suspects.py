"""Training rows that are too large for the tail that the other rows show.

Wild rows would hide by making the tail heavy, so they are judged by a robust fit, averaged over its
errors. Those that stand out are set aside, and the rest are judged again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._exceedances import counts
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._pareto import hazard
from tailsvm.tails._region import displaced
from tailsvm.tails._result import estimate_of
from tailsvm.tails._survival import censored_rows

# Benjamini and Hochberg's rate, which is also the chance that a clean table has any suspect.
_FALSE_DISCOVERIES = 0.05
# With fewer uncensored exceedances nothing can stand out from the robust fit's errors.
_FEWEST_JUDGED = 15
# More than this share of the tail is the tail.
_MOST_SUSPECT = 0.2
_ERRORS = 64


@dataclass(frozen=True, eq=False)
class Suspects:
    """Worst first: the caller's row, its y, the chance of one as large, and its effect."""

    row: Array
    value: Array
    probability: Array
    effect: Array


def of_suspects(suspects: Suspects, method: str) -> list[str]:
    """Return a doubt if there are suspects, and the tail follows them."""
    if len(suspects.row) == 0 or method == "robust":
        return []
    return [
        f"The tail of the other rows cannot explain {len(suspects.row)} of the large values, such "
        f"as {suspects.value[0]:,.10g} in row {suspects.row[0]}, which alone raises the mean by "
        f"{suspects.effect[0]:.3g}. Check suspects(); without_suspects() gives the figures without "
        "them, and tail_method='robust' resists them."
    ]


def find_suspects(excesses: Response) -> tuple[Array, Array]:
    """Return the suspects' positions, worst first, and each one's chance given any excess."""
    found, chances = np.empty(0, int), np.ones(len(excesses))
    exact = excesses.y[~censored_rows(excesses)]
    if len(np.unique(exact)) < _FEWEST_JUDGED:
        return found, chances[found]
    while True:
        chances = _chances(excesses, np.setdiff1d(np.arange(len(excesses)), found))
        order = np.lexsort((-excesses.y, chances))[: int(_MOST_SUSPECT * len(exact))]
        bars = _FALSE_DISCOVERIES * np.cumsum(counts(excesses)[order]) / counts(excesses).sum()
        count = np.flatnonzero(chances[order] <= bars).max(initial=-1) + 1
        if count <= len(found):
            return order[:count], chances[order[:count]]
        found = order[:count]


def _chances(excesses: Response, trusted: Array) -> Array:
    gpd, _ = fit_tail(excesses.take(trusted), 0.0, "robust", min_shape=0.0)
    # Equally spaced scores for the shape, against a lattice with the golden ratio for the scale.
    steps = np.arange(_ERRORS) + 0.5
    deviates = ndtri(np.stack([steps / _ERRORS, steps * (5**0.5 - 1) / 2 % 1]))
    shapes, scales = (each[:, None] for each in displaced(estimate_of(gpd), deviates))
    shapes = np.maximum(shapes, 0)
    hazards = hazard(excesses.y, shapes, scales)
    if excesses.truncated_at is not None:
        hazards -= hazard(excesses.truncated_at, shapes, scales)
    return np.exp(-hazards).mean(axis=0)
