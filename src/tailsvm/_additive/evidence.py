"""The weights of given parts, chosen to maximise the evidence (Laplace's marginal likelihood).

A weight is the prior variance of its part. Leave the part out, and let the rows give each of its
coordinates the score g and the information h. With its weight multiplied by s, the part then adds

    ½ Σ [ s·g² / (1 + s·h) − ln(1 + s·h) ]

to the log evidence. Newton's steps for the fit alternate with each part's best s.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tailsvm._additive.axes import AxisData
from tailsvm._additive.design import AdditiveFunction, Design, index_of
from tailsvm._additive.families import Family
from tailsvm._additive.hessian import Hessian, WeightedRows, locally
from tailsvm._additive.kernel import Additive, Grid, Term
from tailsvm._additive.posterior import Posterior
from tailsvm._additive.tables import Tables
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled
from tailsvm._runtime.threads import Resources

_DENSE = 400  # Coordinates. Beyond this a step's time grows faster than its accuracy.
# Parts that explain the same thing all move at once, so none may move further than this factor.
_FACTORS = 2.0 ** np.arange(-3.0, 3.5, 1.0)
_NEGLIGIBLE = 0.1  # Degrees of freedom, below which a part that is still shrinking is dropped.
_LEAST_LEFT = 0.05  # Of the rows' degrees of freedom, so that an exact fit keeps a dispersion.
_STEADY = 0.7  # A dispersion that falls below this share in one step is still mostly signal.
_SETTLED = 0.5  # Log evidence. A smaller gain is far within the weights' sampling error.


@dataclass(frozen=True, eq=False)
class CountedRows:
    """Encoded rows. `counts` says how many independent observations each one stands for.

    In a sample that `is_drawn_by_y`, such as all claims and some others, weights make up the rest.
    """

    X: Array
    levels: tuple[int, ...]
    weights: Array
    counts: Array
    offset: Array | float = 0.0
    is_drawn_by_y: bool = False


class Grids:
    """The rows' columns, with the grids and cells made from them so far.

    `on_step` hears of each step of a fit on them, with its number of parts.
    """

    def __init__(
        self,
        rows: CountedRows,
        resources: Resources,
        on_step: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.rows, self.resources, self.on_step = rows, resources, on_step
        self.columns = resources.map(
            lambda at: AxisData(rows.X, rows.weights, at, rows.levels[at]), range(len(rows.levels))
        )
        self.grid = cache(lambda term: Grid.of(term, dict(enumerate(self.columns))))
        self.cells = cache(lambda axis: axis.cells(rows.X).astype(np.int32))

    def kernel(self, weights: dict[Term, float]) -> Additive:
        return Additive(tuple(weights), tuple(weights.values()), tuple(map(self.grid, weights)))

    def design(self, weights: dict[Term, float]) -> Design:
        kernel = self.kernel(weights)
        index = index_of(kernel, self.cells, len(self.rows.X))
        return Design(kernel, Tables(kernel.grids), index, 1.0, self.resources)


@compiled
def _gains(g: Array, h: Array, factors: Array, out: Array) -> None:
    for j in range(len(factors)):
        s, explained, logarithm, product = factors[j], 0.0, 0.0, 1.0
        for k in range(len(g)):
            growth = 1 + s * h[k]
            explained += g[k] * g[k] / growth
            product *= growth
            if product > 1e100:  # One logarithm serves many terms.
                logarithm, product = logarithm + math.log(product), 1.0
        out[j] = (s * explained - logarithm - math.log(product)) / 2


def best_factor(g: Array, h: Array, factors: Array) -> tuple[float, float, float]:
    """The best s within evenly spaced `factors`, its gain, and the gain of the middle factor."""
    gains = np.empty(len(factors))
    _gains(g, h, factors, gains)
    at, values = int(gains.argmax()), gains.tolist()
    factor, best = float(factors[at]), values[at]
    if 0 < at < len(values) - 1:  # Refine by a parabola through the neighbours.
        before, after = values[at - 1], values[at + 1]
        shift = (before - after) / (2 * (before - 2 * best + after) - 1e-300)
        factor *= float(factors[1] / factors[0]) ** shift
        best += (after - before) * shift / 4
    return factor, best, values[len(values) // 2]


class Fit:
    """A penalised fit whose parts may change. `score` and `information` belong to the last step."""

    def __init__(self, grids: Grids, family: Family, is_of_noise: bool = False) -> None:
        self.grids, self.family = grids, family
        self.rows = replace(grids.rows, offset=0.0) if is_of_noise else grids.rows
        self.design = grids.design({})
        self.v = np.array([family.start(self.rows.weights) - np.mean(self.rows.offset)])
        self.t = self.design.values(self.v)
        self.freedom = np.ones(1)  # By coordinate: how far the rows decide it, from 0 to 1.
        self._measure()

    @property
    def weights(self) -> dict[Term, float]:
        return dict(zip(self.design.kernel.terms, self.design.kernel.weights, strict=True))

    @property
    def sizes(self) -> dict[Term, float]:
        """Each part's degrees of freedom."""
        parts = zip(self.design.kernel.terms, self.design.coordinates, strict=True)
        return {term: float(self.freedom[own].sum()) for term, own in parts}

    @property
    def function(self) -> AdditiveFunction:
        return AdditiveFunction.of(self.design.kernel, self.v)

    def reweight(self, weights: dict[Term, float]) -> None:
        """Take these parts and weights. A part that stays keeps its function."""
        old, function = self.weights, self.function
        if tuple(weights) == tuple(old):
            self.design = replace(self.design, kernel=self.grids.kernel(weights))
        else:
            self.design = self.grids.design(weights)
        self.v = function.on(self.design.kernel).v
        if old.keys() - weights.keys():
            self.t = self.design.values(self.v)
            self._measure()

    def settle(self, most_steps: int) -> None:
        """Alternate steps and new weights until neither gains, or for so many steps."""
        for remaining in reversed(range(most_steps)):
            noise, gain = self.dispersion, self.step()
            weights, more = self._better_weights()
            if self.dispersion < _STEADY * noise:  # A small part was judged against too much noise.
                weights, more = self.weights | weights, math.inf
            if not remaining or gain + more < _SETTLED * max(1, self.freedom.sum() / 100):
                return
            self.reweight(weights)

    def step(self) -> float:
        """One step of Fisher scoring. Returns the gain that it foresaw."""
        hessian = Hessian(locally(WeightedRows(self.design, self.information)), _DENSE)
        ascent = self.design.pull(self.score) - np.append(self.v[:-1], 0)
        direction = hessian.solve(ascent, 0.05)
        change = self.design.values(direction)
        length = min(1.0, self.family.reach / (np.abs(change).max() + 1e-300))
        self.v, self.t = self.v + length * direction, self.t + length * change
        self._aim = self.v + (1 - length) * direction
        self.freedom = np.clip(1 - hessian.covariance.variances, 0, 1 - 1e-12)
        self.freedom[-1] = 1
        self._per_information = self.freedom / (hessian.information + 1e-300)
        self._measure()
        self.grids.on_step(len(self.design.coordinates))
        return float(direction @ ascent) / 2

    def _measure(self) -> None:
        rows = self.rows
        score, information = self.family(self.t + rows.offset, rows.weights)
        score, information = rows.weights * score, rows.weights * information
        # Pearson's dispersion. Rows count by their information up to the mean one's, so that
        # neither a row of tiny exposure nor a few huge risks decide it.
        says = 1 / (information / rows.counts + information.sum() / rows.counts.sum())
        if rows.is_drawn_by_y:  # Says that depend on y would bias it.
            says = np.ones(len(says))
        left = max(1 - self.freedom.sum() / rows.counts.sum(), _LEAST_LEFT)
        observed = float(says @ (score**2 / rows.counts) / (says @ information) / left)
        self.dispersion = max(observed, 1e-10 * information.sum() / rows.counts.sum())
        self.score, self.information = score / self.dispersion, information / self.dispersion

    def _better_weights(self) -> tuple[dict[Term, float], float]:
        """Each part's best weight given the others, and what all would gain."""
        weights, total = {}, 0.0
        for (term, weight), own in zip(self.weights.items(), self.design.coordinates, strict=True):
            freedom = self.freedom[own]
            g, h = self._aim[own] / (1 - freedom), freedom / (1 - freedom)
            factor, best, present = best_factor(g, h, _FACTORS)
            if best > 0 or factor * freedom.sum() > _NEGLIGIBLE:
                weights[term] = weight * factor
            total += max(best, 0) - present
        return weights, total

    def posterior(self) -> Posterior:
        """The posterior of the function's error. Its kernel may have more terms than the fit."""
        hessian = Hessian(locally(WeightedRows(self.design, self.information)), _DENSE)
        return replace(hessian.covariance, kernel=self.design.kernel)

    def left_out(self) -> Array:
        """About the t that each row would have if it had taken no part in the last step."""
        variances = self.design.variances(self._per_information)
        leverages = np.minimum(variances * self.information / self.rows.counts, 0.9)
        return self.t - self.score / self.rows.counts * variances / (1 - leverages)
