"""How far the rows' scores vary by chance: Bühlmann and Straub's two variances.

A row's score has the variance φ·h, where h is its information and φ the dispersion. The rows of a
group share a random effect of variance τ², the heterogeneity, so that their summed score has the
variance φ·H + τ²·H². Each then counts with the weight φ / (φ + τ²·H), one less its credibility.
"""

import math
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array

_LEAST_LEFT = 0.05  # Of the rows' degrees of freedom, so that an exact fit keeps a dispersion.
_CLEAR = 2.0  # Standard errors by which the heterogeneity must exceed 0.
_LEAST_OWN = 1e-3  # Of a row's variance. Below this its group is as good as one row.


@dataclass(frozen=True, eq=False)
class CountedRows:
    """Encoded rows. `counts` says how many observations each one stands for.

    Rows with the same code in `groups` may be alike. In a sample of whole groups, each row stands
    for its `multiplicity` of others, which is part of its weight.
    """

    X: Array
    levels: tuple[int, ...]
    weights: Array
    counts: Array
    offset: Array | float = 0.0
    groups: Array | None = None
    multiplicity: Array | float = 1.0


@dataclass(frozen=True)
class Dispersion:
    """What is known of φ beforehand: it is at `least` this, or if it `is_known`, just this."""

    least: float = 0.0
    is_known: bool = False


@dataclass(frozen=True)
class Noise:
    """φ and τ². `pearson` is the dispersion of single rows, with their group's share in it.

    In a sample, the scores' variance is larger by the factor `sampling`.
    """

    dispersion: float
    heterogeneity: float = 0.0
    pearson: float = 0.0
    sampling: float = 1.0

    def weights(self, information: Array) -> Array:
        """For groups with this summed information."""
        return 1 / (1 + self.heterogeneity / self.dispersion * information)


def estimate_noise(
    rows: CountedRows, score: Array, information: Array, edf: float, given: Dispersion, last: Noise
) -> tuple[Noise, Array | float]:
    """Estimates by moments, and each row's weight under them.

    `edf` is the fit's effective degrees of freedom, and `last` weights the groups.
    """
    copies, counts = rows.multiplicity, rows.counts
    s, h, n = score / copies, information / copies, np.sum(copies * counts)
    left, typical = max(1 - edf / n, _LEAST_LEFT), information.sum() / n
    squares, own = s**2 / counts / left, h**2 / counts
    # Rows count by their information up to the mean one's, so that neither a row of tiny exposure
    # nor a few huge risks decide Pearson's dispersion.
    say = copies / (h / counts + typical)
    pearson = max(float(say @ squares / (say @ h)), 1e-10 * typical)
    noise = Noise(given.least if given.is_known else max(given.least, pearson))
    weights: Array | float = 1.0
    if rows.groups is not None and not given.is_known:
        S, H, Q, R = (np.bincount(rows.groups, each) for each in (s, h, squares, own))
        # Each group's precision, as the last estimates have it.
        precision = last.weights(H) ** 2
        if np.ndim(copies):
            precision[rows.groups] *= copies
        # Products of different rows' scores need no φ. Squares serve where φ is known.
        heterogeneity = _clear_ratio(precision * (S**2 / left - Q), precision @ (H**2 - R), R.sum())
        if given.least and not heterogeneity:
            surplus = precision * (S**2 / left - given.least * H)
            heterogeneity = _clear_ratio(surplus, precision @ H**2, 0.0)
        rest = pearson - heterogeneity * float(say @ own / (say @ h))
        noise = Noise(max(given.least, rest, _LEAST_OWN * pearson), heterogeneity)
        weights = noise.weights(H)[rows.groups]
    sampling = 1.0
    if np.ndim(copies):
        added = (weights**2 * copies * (copies - 1)) @ squares
        sampling += float(added / np.sum(weights * information) / noise.dispersion)
    shown = noise.dispersion if given.is_known else max(pearson, noise.dispersion)
    return Noise(noise.dispersion, noise.heterogeneity, shown, sampling), weights


def _clear_ratio(terms: Array, denominator: float, rounding: float) -> float:
    """Σ terms / denominator, or 0 unless the sum is clearly positive."""
    total = float(terms.sum())
    is_clear = denominator > 1e-12 * rounding and total > _CLEAR * math.sqrt(terms @ terms)
    return total / denominator if is_clear else 0.0
