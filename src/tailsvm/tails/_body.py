"""Each row's median and its distances to the 0.1 and 0.9 quantiles, on a transformed scale.

Location-scale models and the quantile estimator each propose those three curves. At each level they
are averaged, with the shares that their held-out pinball loss supports.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.tails._location_scale import LEVELS, LocationScale

# In the first model's distances from 0.1 to 0.9. A curve further from that model's has gone astray.
_REACH = 1.0
_SHARE_STEPS = 10
_MOST_ROWS = 10_000  # Enough to tell shares apart that differ by a step.
# Held-out losses count half, since each model's form was chosen with the rows in view.
_TRUST = 0.5
# Of the first model's width: where ties or crossing close a side, it keeps this much.
_LEAST_WIDTH = 0.1


@dataclass(frozen=True, eq=False)
class RowParameters:
    """For each row: the centre, the widths below and above it, and the log odds of not being 0."""

    centre: Array
    lower: Array
    upper: Array
    log_odds: Array | None = None

    def __len__(self) -> int:
        return len(self.centre)

    def take(self, rows: Array | slice) -> "RowParameters":
        odds = None if self.log_odds is None else self.log_odds[rows]
        return RowParameters(self.centre[rows], self.lower[rows], self.upper[rows], odds)

    def standardised(self, values: Array) -> Array:
        """Return each row's transformed value as a residual, in widths."""
        with np.errstate(over="ignore"):
            residuals = values - self.centre
            return residuals / np.where(residuals > 0, self.upper, self.lower)

    def at(self, residuals: Array) -> Array:
        """Return the transformed values with these residuals: a column for each."""
        widths = np.where(residuals > 0, self.upper[:, None], self.lower[:, None])
        return self.centre[:, None] + widths * residuals


@dataclass(frozen=True, eq=False)
class Body:
    """`shares` has a row for each model, then one for any further curves, and a column a level."""

    models: tuple[LocationScale, ...]
    shares: Array

    @property
    def target(self) -> TargetScaling:
        return self.models[0].target

    def parameters(self, X: Array, curves: Array, resources: Resources) -> RowParameters:
        """Return those of encoded rows, for which the quantile estimator predicts `curves`."""
        return self.blend([*(model.predict(X, resources) for model in self.models), curves])

    def blend(self, proposed: list[Array]) -> RowParameters:
        curves = _on_common_scale(proposed, self.target)
        low, centre, high = np.einsum("mrl,ml->lr", curves, self.shares)
        least = _LEAST_WIDTH * _widths(curves[0])
        return RowParameters(
            centre, np.maximum(centre - low, least), np.maximum(high - centre, least)
        )


def fit_body(
    models: list[LocationScale], held_out: list[Array], sample: Response, is_tested: Array
) -> Body:
    """Find the shares: their posterior mean, from a flat prior and the pinball losses."""
    tested = np.flatnonzero(is_tested)
    rows = tested[:: -(-len(tested) // _MOST_ROWS)]
    target, some = models[0].target, sample.take(rows)
    curves = _on_common_scale([each[rows] for each in held_out], target)
    # How far beyond all the curves a row lies adds the same to every loss, so it may be cut short.
    widths, centres = _widths(curves[0]), curves[0, :, 1]
    y = np.clip(target(some.y), centres - 3 * _REACH * widths, centres + 3 * _REACH * widths)
    steps = np.array(list(product(range(_SHARE_STEPS + 1), repeat=len(curves))))
    tried = steps[steps.sum(axis=1) == _SHARE_STEPS] / _SHARE_STEPS
    shares = []
    for j, level in enumerate(LEVELS):
        residuals = y - tried @ curves[:, :, j]
        losses = np.maximum(level * residuals, (level - 1) * residuals) @ some.p
        misfit = _TRUST * some.count * losses / (losses.min() or 1.0)
        shares.append(softmax(-misfit) @ tried)
    return Body(tuple(models), np.column_stack(shares))


def _on_common_scale(proposed: list[Array], target: TargetScaling) -> Array:
    curves = np.array([target(each) for each in proposed])
    reach = _REACH * _widths(curves[0])[:, None]
    return np.clip(curves, curves[0] - reach, curves[0] + reach)


def _widths(curves: Array) -> Array:
    """The transformed y has spread 1, so only rounding or ties give less than the floor."""
    return np.maximum(curves[:, -1] - curves[:, 0], 1e-6)
