"""Quantile curves that share their rows: a robust centre, plus a scale times a constant.

Every row informs every level, so these beat curves fitted level by level wherever few rows lie
beyond a level. Both parts are additive fits, tuned by their evidence, on a transformed y.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.evidence import CountedRows, Fit, Grids
from tailsvm._additive.families import Location
from tailsvm._additive.learning import learn
from tailsvm._additive.posterior import Posterior
from tailsvm._additive.proposal import learn_scale
from tailsvm._preparation import statistics
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update
from tailsvm._runtime.threads import Resources
from tailsvm.tails._exceedances import counts

# The median, and the furthest levels that a few hundred rows can still fit one by one.
LEVELS = (0.1, 0.5, 0.9)
# For amounts, asinh is a logarithm down to an eighth of the 2% quantile. Then it turns into a line,
# so that a few tiny amounts cannot dominate.
_SMALL_LEVEL, _LINEAR_BELOW = 0.02, 8
# In spreads. Far beyond any fitted value, and its square is finite.
_FARTHEST = 1e100
# Residuals count up to this quantile when transforms are compared, so that no wild row decides.
_LARGEST_RESIDUAL = 0.99


@dataclass(frozen=True, eq=False)
class AdditiveCurve:
    """An additive function, with the posterior covariance of its coordinates if that is kept.

    `absorbed` holds the rows' mean features where an error that all rows share is made good by the
    residuals' distribution, and so is counted there.
    """

    function: AdditiveFunction
    covariance: Posterior | None = None
    absorbed: Array | None = None

    @classmethod
    def with_errors(cls, fit: Fit, is_relative: bool) -> "AdditiveCurve":
        weights = fit.rows.weights
        posterior = fit.posterior()
        mean = posterior.design(fit.rows.X).pull(weights / weights.sum()) if is_relative else None
        return cls(fit.function, posterior, mean)

    def errors(self, X: Array, n_draws: int, seed: int, resources: Resources) -> Array:
        """Return draws of the function's error, a row for each, in pairs of opposite sign."""
        assert self.covariance is not None
        draws = self.covariance.draws(n_draws // 2, np.random.default_rng(seed))
        design = self.covariance.design(X, resources)
        errors = np.array([design.values(draw) for draw in draws])
        if self.absorbed is not None:
            errors -= (draws @ self.absorbed)[:, None]
        return np.concatenate([errors, -errors])


@dataclass(frozen=True, eq=False)
class LocationScale:
    """At `LEVELS`, the quantiles of `target(y)` are centre + exp(log_scale) · quantiles.

    `log_scale` sees the centre as one more column, and is held within `bounds`.
    """

    target: TargetScaling
    centre: AdditiveCurve
    log_scale: AdditiveCurve
    bounds: Array
    quantiles: Array

    def predict(self, X: Array, resources: Resources) -> Array:
        """Return the curves in y's units."""
        centres = self.centre.function(X, resources)
        return self.curves(centres, self.log_scale.function(_beside(X, centres), resources))

    def curves(self, centres: Array, log_scales: Array) -> Array:
        scales = np.exp(np.clip(log_scales, *self.bounds))
        return self.target.inverse(centres[:, None] + scales[:, None] * self.quantiles)

    def errors(self, X: Array, n_draws: int, resources: Resources) -> tuple[Array, Array]:
        """Return draws of the centre's error and the log scale's, a row for each draw."""
        wider = _beside(X, self.centre.function(X, resources))
        log_scales = np.clip(self.log_scale.function(wider, resources), *self.bounds)
        # The centre's covariance takes the noise as equal everywhere, and it is not.
        noise = np.exp(log_scales - self.log_scale.function.intercept)
        return (
            noise * self.centre.errors(X, n_draws, 0, resources),
            self.log_scale.errors(wider, n_draws, 1, resources),
        )


@dataclass(frozen=True, eq=False)
class Centre:
    """A fitted centre, with each row's value when left out, and a cost to rank transforms by."""

    target: TargetScaling
    fit: Fit
    left_out: Array
    residuals: Array
    cost: float


def targets_for(sample: Response) -> list[TargetScaling]:
    """Return a transform that is like a logarithm, and one that only standardises."""
    y, weights = sample.y, sample.weights
    bend = statistics.nonzero_quantile(np.abs(y), weights, 0.5)
    if y.min() >= 0:
        bend = statistics.nonzero_quantile(y, weights, _SMALL_LEVEL) / _LINEAR_BELOW
    bent = TargetScaling(bend)(y)
    centre, spread = statistics.median(bent, weights), statistics.response_spread(bent, weights)
    return [TargetScaling(bend, centre, spread), TargetScaling.of(y, weights, True, False)]


def grids_of(X: Array, levels: tuple[int, ...], sample: Response, resources: Resources) -> Grids:
    return Grids(CountedRows(X, levels, sample.weights, counts(sample)), resources)


def fit_centre(grids: Grids, y: Array, target: TargetScaling, interactions: bool = True) -> Centre:
    """The cost is minus the log-likelihood of y under Laplace noise on the transformed scale."""
    weights, scaled = grids.rows.weights, np.clip(target(y), -_FARTHEST, _FARTHEST)
    fit = learn(grids, Location(scaled), interactions)
    centres = left_out(fit)
    sizes = np.abs(scaled - centres)
    cap = statistics.nonzero_quantile(sizes, weights, _LARGEST_RESIDUAL) or 1.0
    size = np.average(np.minimum(sizes, cap), weights=weights) or 1.0
    cost = np.log(size) + np.average(np.log(target.slope(scaled)), weights=weights)
    return Centre(target, fit, centres, scaled - centres, float(cost))


def fit_location_scale(
    centre: Centre, interactions: bool = True, keeps_errors: bool = False
) -> tuple[LocationScale, Array]:
    """Return the model, and the curves that each row would have had if left out."""
    rows, resources = centre.fit.rows, centre.fit.grids.resources
    # The left-out centre would betray each row's own y, so the scale sees the fitted one.
    wider = replace(rows, X=_beside(rows.X, centre.fit.t), levels=(*rows.levels, 0))
    scale = learn_scale(Grids(wider, resources), centre.residuals, interactions)
    bounds = statistics.quantiles(scale.t, rows.weights, [0.005, 0.995])
    log_scales = np.clip(left_out(scale), *bounds)
    quantiles = statistics.quantiles(centre.residuals / np.exp(log_scales), rows.weights, [*LEVELS])
    curves = (
        AdditiveCurve.with_errors(fit, is_relative=True)
        if keeps_errors
        else AdditiveCurve(fit.function)
        for fit in (centre.fit, scale)
    )
    model = LocationScale(centre.target, next(curves), next(curves), bounds, quantiles)
    return model, model.curves(centre.left_out, log_scales)


def fit_location_scales(
    data: Dataset, resources: Resources, update: Update
) -> tuple[list[LocationScale], list[Array]]:
    """Return a model for each transform of y, the likeliest first, and their left-out curves."""
    sample, targets, done = data.response, targets_for(data.response), count(1)

    def centre_for(target: TargetScaling) -> Centre:
        grids = grids_of(data.X, data.encoder.levels, sample, resources)
        found = fit_centre(grids, sample.y, target)
        update(next(done) / (2 * len(targets)), "fitted a location")
        return found

    def model_for(centre: Centre) -> tuple[LocationScale, Array]:
        found = fit_location_scale(centre, keeps_errors=centre is centres[0])
        update(next(done) / (2 * len(targets)), "fitted a scale")
        return found

    centres = sorted(resources.map(centre_for, targets), key=lambda centre: centre.cost)
    fits = resources.map(model_for, centres)
    return [model for model, _ in fits], [curves for _, curves in fits]


def left_out(fit: Fit) -> Array:
    """A constant stays as it is, so that tied responses keep tied residuals."""
    return fit.left_out() if fit.weights else fit.t


def _beside(X: Array, column: Array) -> Array:
    return np.column_stack([X, column])
