"""An additive kernel and a λ for each loss, from the rows alone.

Learning gives each term a prior variance; their sum is σ². If a loss's slope has the variance V
and the mean derivative a, then a·L/V acts as minus a log likelihood, so that λ = V / (2 a σ² Σw).
A quantile is the centre plus z times the noise's scale, so it has the terms of both.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.evidence import Fit, Grids
from tailsvm._additive.families import Binomial, Location, LogLink, quantile
from tailsvm._additive.kernel import Additive, Term
from tailsvm._additive.learning import learn
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Loss, Pinball, Tweedie

_LARGEST_SIZE = 0.99  # The quantile at which residuals are capped, so that none decides the scale.


@dataclass(frozen=True, eq=False)
class Proposal:
    """The kernel's weights sum to 1. `starts` are rough fits, one for each loss.

    `fits` are what was learnt: the centre and perhaps the log scale, or each class's log odds.
    """

    kernel: Additive
    lams: tuple[float, ...]
    starts: tuple[AdditiveFunction, ...]
    fits: tuple[Fit, ...]


def propose(
    grids: Grids,
    responses: Sequence[Array],
    losses: Sequence[Loss],
    total: float | None = None,
    interactions: bool = True,
) -> Proposal:
    """Each loss has its response. If the rows are a sample, `total` is the whole table's Σw."""
    rows = grids.rows
    if losses[0].is_margin:
        fits = [learn(grids, Binomial(y > 0), interactions) for y in responses]
        noises, shares = [fit.dispersion for fit in fits], [1 / len(fits)] * len(fits)
        starts = [fit.function for fit in fits]
    elif isinstance(losses[0], Tweedie):
        fits = [learn(grids, LogLink(responses[0], losses[0].power), interactions)]
        noises, shares, starts = [fits[0].dispersion], [1.0], [fits[0].function]
    else:
        fits = [learn(grids, Location(responses[0]), interactions)]
        residuals, scales = responses[0] - rows.offset - fits[0].left_out(), np.ones(len(rows.X))
        levels = [loss.level if isinstance(loss, Pinball) else 0.5 for loss in losses]
        if any(level != 0.5 for level in levels):
            fits.append(learn_scale(grids, residuals, interactions))
            scales = np.exp(fits[1].left_out())
        standard = residuals / scales
        pairs = zip(losses, levels, strict=True)
        alike = fits[0].dispersion / fits[0].noise.pearson  # The design effect of groups.
        noises = [alike * _noise(*pair, standard, scales, rows.weights) for pair in pairs]
        typical = quantile(scales, rows.weights, 0.5)
        heights = np.array([quantile(standard, rows.weights, level) for level in levels]) * typical
        # A level has a say in the kernel in proportion to what the rows tell of it.
        shares = [1.0, np.average(heights**2, weights=np.power(noises, -0.5))][: len(fits)]
        centre = fits[0].function
        starts = [replace(centre, intercept=centre.intercept + height) for height in heights]
    weights: Counter[Term] = Counter()
    for fit, share in zip(fits, shares, strict=True):
        weights.update({term: share * weight for term, weight in fit.weights.items()})
    variance = sum(weights.values()) or 1.0
    kernel = grids.kernel({term: float(w / variance) for term, w in weights.items() if w > 0})
    total = total or float(rows.weights.sum())
    lams = tuple(float(noise / (2 * variance * total)) for noise in noises)
    return Proposal(kernel, lams, tuple(start.on(kernel) for start in starts), tuple(fits))


def learn_scale(grids: Grids, residuals: Array, interactions: bool = True) -> Fit:
    """The logarithm of the residuals' mean size. The grids' offset plays no term."""
    sizes, weights = np.abs(residuals), grids.rows.weights
    cap = quantile(sizes, weights, _LARGEST_SIZE) or 1.0
    family = LogLink(np.clip(sizes, 1e-4 * cap, cap), 2.0)
    return learn(grids, family, interactions, has_offset=False)


def _noise(loss: Loss, level: float, standard: Array, scales: Array, weights: Array) -> float:
    """V / a, from the slopes at the level's quantile of the residuals and on either side of it."""
    reach = min(level, 1 - level) / 2
    low, middle, high = (quantile(standard, weights, level + k * reach) for k in (-1, 0, 1))
    width = max(high - low, reach / 10)  # Ties have no density to measure.
    below, at, above = (
        np.mean(loss.slopes(standard * scales, t * scales), axis=0)
        for t in (middle - width / 2, middle, middle + width / 2)
    )
    if isinstance(loss, Pinball):
        return level * (1 - level) * width / (2 * reach * np.average(1 / scales, weights=weights))
    return (
        float(weights @ at**2 * width / max(weights @ ((above - below) / scales), 1e-300)) or 1e-6
    )
