"""Each row's median and widths, on a transformed scale.

Location-scale models and the quantile estimator each propose the 0.1, 0.5 and 0.9 curves. At each
level they are averaged, with the shares that their held-out pinball loss supports. Beyond the 0.9
curve the tail may be stretched by an additive function of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax

from tailsvm._additive.evidence import Fit
from tailsvm._additive.learning import select
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.tails._claims import Claims
from tailsvm.tails._curve import AdditiveCurve, beside, left_out
from tailsvm.tails._incomplete import moved
from tailsvm.tails._location_scale import LEVELS, LocationScale, scale_family
from tailsvm.tails._rows import RowParameters, standardised
from tailsvm.tails._survival import censored_rows

# In the first model's distances from 0.1 to 0.9. A curve further from that model's has gone astray.
_REACH = 1.0
_SHARE_STEPS = 10
_MOST_ROWS = 10_000  # Enough to tell shares apart that differ by a step.
# Held-out losses count half, since each model's form was chosen with the rows in view.
_TRUST = 0.5
# Of the first model's width: where ties or crossing close a side, it keeps this much.
_LEAST_WIDTH = 0.1
# With fewer rows in the tail, only a doubling of its width could be told.
_FEWEST_STRETCHED = 50
_STRETCH_GAIN = 3.0  # In held-out log-likelihood: odds of 20 to 1.


@dataclass(frozen=True, eq=False)
class Body:
    """`shares` has a row for each model, then one for any further curves, and a column a level.

    `ranges` has each column's least and largest value in training. Beyond them only the first
    model's centre goes on. `stretch` is the log of a factor on the tail's width; it sees that
    centre as one more column, and is held within `stretch_bounds`.
    """

    models: tuple[LocationScale, ...]
    shares: Array
    ranges: Array | None = None
    stretch: AdditiveCurve | None = None
    stretch_bounds: Array | None = None

    @property
    def target(self) -> TargetScaling:
        return self.models[0].target

    def inside(self, X: Array) -> Array:
        """Return the nearest rows within the `ranges`. X may lack the last columns."""
        return X if self.ranges is None else X.clip(*self.ranges[:, : X.shape[1]])

    def parameters(self, X: Array, curves: Array, resources: Resources) -> RowParameters:
        """Return those of encoded rows, where the quantile estimator predicts `curves` `inside`."""
        inside = self.inside(X)
        proposed = [*(model.predict(inside, resources) for model in self.models), curves]
        found = self.blend(proposed[: len(self.shares)])
        if self.stretch is not None and self.stretch_bounds is not None:
            logs = self.stretch.function(self._with_centre(inside, resources), resources)
            found = replace(found, outer=found.outer * np.exp(logs.clip(*self.stretch_bounds)))
        if len(far := np.flatnonzero((np.abs(X - inside) > 0).any(axis=1))):
            function = self.models[0].centre.function
            found.centre[far] += function(X[far], resources) - function(inside[far], resources)
        return found

    def blend(self, proposed: list[Array]) -> RowParameters:
        curves = _on_common_scale(proposed, self.target)
        low, centre, high = np.einsum("mrl,ml->lr", curves, self.shares)
        least = _LEAST_WIDTH * _widths(curves[0])
        lower, upper = np.maximum(centre - low, least), np.maximum(high - centre, least)
        # Far out, a width's noise is multiplied, so the smooth first model has half the say.
        outer = np.sqrt(upper * np.maximum(curves[0, :, 2] - curves[0, :, 1], least))
        return RowParameters(centre, lower, upper, outer)

    def draws(
        self, X: Array, at: RowParameters, count: int, seed: int, resources: Resources
    ) -> Callable[[int], RowParameters]:
        """Return the function from a draw's number to the rows' parameters under it."""
        inside = self.inside(X)
        of_centre, of_scale = self.models[0].errors(X, inside, count, seed, resources)
        of_tail = None
        if self.stretch is not None:
            wider = self._with_centre(inside, resources)
            of_tail = self.stretch.errors(wider, count, seed + 4, resources)

        def drawn(k: int) -> RowParameters:
            factor = np.exp(of_scale(k))
            outer = at.outer * factor * (np.exp(of_tail(k)) if of_tail else 1)
            return RowParameters(
                at.centre + of_centre(k), at.lower * factor, at.upper * factor, outer
            )

        return drawn

    def _with_centre(self, X: Array, resources: Resources) -> Array:
        return beside(X, self.models[0].centres(X, resources))


def ranges_of(claims: Claims) -> Array:
    low, high = np.fmin.reduce(claims.X), np.fmax.reduce(claims.X)
    is_free = np.isnan(low) | np.greater(claims.levels, 0)
    return np.where(is_free, [[-np.inf], [np.inf]], [low, high])


def fit_shares(
    target: TargetScaling, held_out: list[Array], sample: Response, is_tested: Array
) -> Array:
    """Return the shares' posterior mean, from a flat prior and the pinball losses."""
    tested = np.flatnonzero(is_tested)
    rows = tested[:: -(-len(tested) // _MOST_ROWS)]
    some, curves = sample.take(rows), _on_common_scale([each[rows] for each in held_out], target)
    # How far beyond all the curves a row lies adds the same to every loss, so it may be cut short.
    widths, centres = _widths(curves[0]), curves[0, :, 1]
    y = np.clip(target(some.y), centres - 3 * _REACH * widths, centres + 3 * _REACH * widths)
    steps = np.array(list(product(range(_SHARE_STEPS + 1), repeat=len(curves))))
    tried = steps[steps.sum(axis=1) == _SHARE_STEPS] / _SHARE_STEPS
    shares = []
    for j, level in enumerate(LEVELS):
        residuals = y - tried @ curves[:, :, j]
        losses = np.maximum(level * residuals, (level - 1) * residuals) @ some.p
        shares.append(softmax(-_TRUST * some.count * losses / (losses.min() or 1.0)) @ tried)
    return np.column_stack(shares)


@dataclass(frozen=True, eq=False)
class Stretch:
    """A fit of the tail's log width, its `bounds`, and each row's value, also if left out."""

    fit: Fit
    bounds: Array
    fitted: Array
    held_out: Array


def find_stretch(
    claims: Claims, at: RowParameters, target: TargetScaling, resources: Resources
) -> Stretch | None:
    """Fit the size of the residuals' excess over 1. Return None unless it clearly varies."""
    standard = standardised(claims.sample, at, target)
    rows = np.flatnonzero(standard.y > 1)
    excesses = moved(standard.take(rows), lambda r: r - 1)
    if excesses.weights @ ~censored_rows(excesses) < _FEWEST_STRETCHED:
        return None
    if excesses.truncated_at is not None:
        excesses.truncated_at[excesses.truncated_at <= 0] = -np.inf
    grids, family = claims.take(rows).grids(resources), scale_family(excesses)
    fit, plain = select(grids, family), Fit(grids, family)
    changes = left_out(fit) - fit.function.intercept
    if plain.score @ changes - plain.information @ changes**2 / 2 < _STRETCH_GAIN:
        return None
    # With the mean 0, the function leaves a typical row's tail as it is.
    mean = fit.function.intercept
    bounds = np.array([fit.t.min(), fit.t.max()]) - mean
    fitted = (fit.function(claims.X, resources) - mean).clip(*bounds)
    held_out = fitted.copy()
    held_out[rows] = changes.clip(*bounds)
    return Stretch(fit, bounds, fitted, held_out)


def with_stretch(body: Body, found: Stretch) -> Body:
    curve = AdditiveCurve.with_errors(found.fit)
    curve = replace(curve, function=replace(curve.function, intercept=0.0))
    return replace(body, stretch=curve, stretch_bounds=found.bounds)


def _on_common_scale(proposed: list[Array], target: TargetScaling) -> Array:
    curves = target(np.array(proposed))
    reach = _REACH * _widths(curves[0])[:, None]
    return curves.clip(curves[0] - reach, curves[0] + reach)


def _widths(curves: Array) -> Array:
    """The transformed y has spread 1, so only rounding or ties give less than the floor."""
    return np.maximum(curves[:, -1] - curves[:, 0], 1e-6)
