"""Quantile curves that share their rows: a robust centre, plus a scale times a constant.

Every row informs every level, so these beat curves fitted level by level wherever few rows lie
beyond a level. Both are additive fits, tuned by their evidence, on a transformed y.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from tailsvm._additive.evidence import Fit
from tailsvm._additive.families import Family, Location, LogLink, quantile
from tailsvm._additive.learning import learn
from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.tails._claims import Claims
from tailsvm.tails._curve import AdditiveCurve, Errors, beside, left_out
from tailsvm.tails._incomplete import (
    LARGEST_SIZE,
    IncompleteLocation,
    IncompleteScale,
    is_incomplete,
    moved,
)
from tailsvm.tails._survival import product_limit

# The median, and the furthest levels that a few hundred rows can still fit one by one.
LEVELS = (0.1, 0.5, 0.9)
# For amounts, asinh is a logarithm down to an eighth of the 2% quantile. Then it turns into a line,
# so that a few tiny amounts cannot dominate.
_SMALL_LEVEL, _LINEAR_BELOW = 0.02, 8
# The bend rises to the median of |y| as negative values come to reach the lowest curve.
_SIGNED = LEVELS[0]
# In spreads. Far beyond any fitted value, and its square is finite.
_FARTHEST = 1e100
# Of the range of the fitted centres. Columns that cancel in every training row, as two dates do,
# may add up to anything in a new one, so its centre is held this far beyond them.
_MARGIN = 0.1
_DRAWN_MARGIN = 0.5  # In spreads of y: how much further its error may then take it.


@dataclass(frozen=True, eq=False)
class LocationScale:
    """At `LEVELS`, the quantiles of `target(y)` are centre + exp(log_scale) · quantiles.

    `log_scale` sees the centre as one more column, and is held within `bounds`. Without one the
    scale is constant. The centre is held within `reach`.
    """

    target: TargetScaling
    centre: AdditiveCurve
    log_scale: AdditiveCurve | None
    bounds: Array
    quantiles: Array
    reach: Array = field(default_factory=lambda: np.array([-np.inf, np.inf]))

    def predict(self, X: Array, resources: Resources) -> Array:
        """Return the curves in y's units."""
        centres = self.centres(X, resources)
        if self.log_scale is None:
            return self.curves(centres, np.zeros(len(X)))
        return self.curves(centres, self.log_scale.function(beside(X, centres), resources))

    def centres(self, X: Array, resources: Resources) -> Array:
        return self.centre.function(X, resources).clip(*self.reach)

    def curves(self, centres: Array, log_scales: Array) -> Array:
        scales = np.exp(log_scales.clip(*self.bounds))
        return self.target.inverse(centres[:, None] + scales[:, None] * self.quantiles)

    def errors(
        self, X: Array, inside: Array, count: int, seed: int, resources: Resources
    ) -> tuple[Errors, Errors]:
        """Draw the centre's error, and the log scale's at the nearest rows `inside` the data."""
        errors = self.centre.errors(X, count, seed, resources)
        centres = self.centres(inside, resources)
        room = self.reach[:, None] - centres + [[-_DRAWN_MARGIN], [_DRAWN_MARGIN]]
        room[:, (np.abs(X - inside) > 0).any(axis=1)] *= np.inf  # A trend's error grows with it.
        if self.log_scale is None:
            return lambda k: errors(k).clip(*room), lambda _: np.zeros(1)
        wider = beside(inside, centres)
        log_scales = self.log_scale.function(wider, resources).clip(*self.bounds)
        # The centre's covariance takes the noise as equal everywhere, and it is not.
        noise = np.exp(log_scales - self.log_scale.function.intercept)
        of_scale = self.log_scale.errors(wider, count, seed + 1, resources)
        return lambda k: (noise * errors(k)).clip(*room), of_scale


@dataclass(frozen=True, eq=False)
class Centre:
    """A fitted centre, which lies `shift` above its `fit`, with the rows' held-out `residuals`.

    The `cost` ranks transforms: minus the log-likelihood of y under Laplace noise on their scale.
    """

    target: TargetScaling
    fit: Fit
    shift: float
    left_out: Array
    residuals: Response
    cost: float


@dataclass(frozen=True, eq=False)
class HeldOutModel:
    """A model, with the `curves` that each row would have had if left out.

    Those betray the row's own y, so a further fit may see only the fitted `centres`.
    """

    model: LocationScale
    centres: Array
    curves: Array
    fits: tuple[Fit, ...]

    def with_errors(self) -> LocationScale:
        centre, *scale = map(AdditiveCurve.with_errors, self.fits)
        centre = replace(centre, function=self.model.centre.function)
        return replace(self.model, centre=centre, log_scale=scale[0] if scale else None)


def targets_for(sample: Response) -> list[TargetScaling]:
    """Return a transform that is like a logarithm, and one that only standardises."""
    y, weights = sample.y, sample.weights
    signed = min(sample.p @ (y < 0) / _SIGNED, 1.0)
    level = _SMALL_LEVEL + signed * (0.5 - _SMALL_LEVEL)
    bend = statistics.nonzero_quantile(np.abs(y), weights, level) / _LINEAR_BELOW ** (1 - signed)
    bent = TargetScaling(bend)(y)
    centre, spread = statistics.median(bent, weights), statistics.response_spread(bent, weights)
    return [TargetScaling(bend, centre, spread), TargetScaling.of(y, weights, True, False)]


def fit_centre(
    claims: Claims, target: TargetScaling, resources: Resources, interactions: bool
) -> Centre:
    scaled = moved(claims.sample, lambda y: target(y).clip(-_FARTHEST, _FARTHEST))
    weights, is_cut = scaled.weights, is_incomplete(scaled)
    family = IncompleteLocation(scaled) if is_cut else Location(scaled.y)
    fit = learn(claims.grids(resources), family, interactions)
    centres = left_out(fit)
    sizes = np.abs(scaled.y - centres)
    cap = statistics.nonzero_quantile(sizes, weights, LARGEST_SIZE) or 1.0
    size = np.average(np.minimum(sizes, cap), weights=weights) or 1.0
    cost = np.log(size) + np.average(np.log(target.slope(scaled.y)), weights=weights)
    shift = float(_quantiles(moved(scaled, lambda y: y - centres))[1]) if is_cut else 0.0
    residuals = moved(scaled, lambda y: y - centres - shift)
    return Centre(target, fit, shift, centres + shift, residuals, float(cost))


def fit_location_scale(
    claims: Claims, centre: Centre, resources: Resources, interactions: bool, has_scale: bool = True
) -> HeldOutModel:
    fitted, weights = centre.fit.t + centre.shift, claims.sample.weights
    function = replace(centre.fit.function, intercept=centre.fit.function.intercept + centre.shift)
    fits, scale, bounds, log_scales = [centre.fit], None, np.zeros(2), np.zeros(len(claims))
    if has_scale:
        grids = claims.with_column(fitted).grids(resources)
        fit = learn(grids, scale_family(centre.residuals), interactions)
        bounds, scale = statistics.quantiles(fit.t, weights, [0.005, 0.995]), fit.function
        fits, log_scales = [*fits, fit], left_out(fit).clip(*bounds)
    quantiles = _quantiles(moved(centre.residuals, lambda r: r / np.exp(log_scales)))
    reach = np.array([fitted.min(), fitted.max()]) + _MARGIN * np.ptp(fitted) * np.array([-1, 1])
    curves = AdditiveCurve(function), None if scale is None else AdditiveCurve(scale)
    model = LocationScale(centre.target, *curves, bounds, quantiles, reach)
    held_out = model.curves(centre.left_out.clip(*reach), log_scales)
    return HeldOutModel(model, fitted, held_out, tuple(fits))


def scale_family(residuals: Response) -> Family:
    """Return the family whose function is the logarithm of the residuals' mean size."""
    if is_incomplete(residuals):
        return IncompleteScale(residuals)
    sizes = np.abs(residuals.y)
    cap = quantile(sizes, residuals.weights, LARGEST_SIZE) or 1.0
    return LogLink(sizes.clip(1e-4 * cap, cap), 2.0)


def _quantiles(sample: Response) -> Array:
    if is_incomplete(sample):
        return product_limit(sample).quantiles(-np.log1p(-np.array(LEVELS)))
    return statistics.quantiles(sample.y, sample.weights, [*LEVELS])
