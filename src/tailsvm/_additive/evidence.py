"""A penalised fit whose terms' weights, which are prior variances, maximise the evidence.

Steps of Fisher scoring alternate with each term's best weight, given the others.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.columns import LEVELS, LINEAR, ROUGH, SMOOTH, AxisData
from tailsvm._additive.design import AdditiveFunction, Design
from tailsvm._additive.families import Family
from tailsvm._additive.forms import Form
from tailsvm._additive.hessian import Hessian, WeightedRows, locally
from tailsvm._additive.kernel import Additive, Grid, Term
from tailsvm._additive.noise import CountedRows as CountedRows
from tailsvm._additive.noise import Dispersion, Noise, estimate_noise
from tailsvm._additive.posterior import Posterior
from tailsvm._additive.scores import assess
from tailsvm._additive.tables import Tables
from tailsvm._additive.variances import best_factor, gains_at, integrated
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources

_ROWS_AT_ONCE = 2**14  # Whose cells are copied side by side, within the cache.
_DENSE = 400  # Coordinates. Beyond this a step's time grows faster than its accuracy.
# The posterior's coordinates with covariances (3 MB), and the rows from which each is summed.
_KEPT, _ROWS_PER_KEPT = 600, 25
# Terms that explain the same thing all move at once, so none may move further than this factor.
_FACTORS = 2.0 ** np.arange(-3.0, 3.5, 1.0)
_NEGLIGIBLE = 0.1  # Degrees of freedom, below which a term that is still shrinking is dropped.
_FELT = 4.0  # A term's squared size in standard errors, from which the fit would miss it.
_STEADY = 0.7  # A dispersion that falls below this share in one step is still mostly signal.
_SETTLED = 0.5  # Log evidence. A smaller gain is far within the weights' sampling error.


class Grids:
    """The rows' columns, with the grids and cells made from them so far.

    `on_step` hears of each step of a fit on them, with its number of terms.
    """

    def __init__(
        self,
        rows: CountedRows,
        resources: Resources,
        on_step: Callable[[int], None] = lambda _: None,
        forms: Mapping[int, Form] | None = None,
    ) -> None:
        self.rows, self.resources, self.on_step, given = rows, resources, on_step, forms or {}
        self.columns = resources.map(
            lambda at: AxisData(rows.X, rows.weights, at, rows.levels[at], given.get(at)),
            range(len(rows.levels)),
        )
        self.grid = cache(lambda term: Grid.of(term, self.columns))
        self._cells: dict[Hashable, Array] = {}

    def cells(self, axis: Axis) -> Array:
        if axis.place not in self._cells:
            self._cells[axis.place] = axis.cells(self.rows.X)
        return self._cells[axis.place]

    def kernel(self, weights: dict[Term, float]) -> Additive:
        return Additive(tuple(weights), tuple(weights.values()), tuple(map(self.grid, weights)))

    def design(self, weights: dict[Term, float]) -> Design:
        kernel, n_rows = self.kernel(weights), len(self.rows.X)
        cells = self.resources.map(self.cells, kernel.located)
        index = np.empty((n_rows, len(kernel.grids)), np.uint32)

        def fill(rows: slice) -> None:
            own = np.array([each[rows] for each in cells], np.int32)
            index[rows] = kernel.index_of(own.reshape(-1, rows.stop - rows.start))

        self.resources.map(fill, slices(n_rows, _ROWS_AT_ONCE))
        return Design(kernel, Tables(kernel.grids), index, 1.0, self.resources)

    def mains(self) -> list[Term]:
        """The terms of each column that varies. A number's trend has a weight of its own."""
        found: list[Term] = []
        for at, column in enumerate(self.columns):
            shapes: tuple[str, ...] = (column.trend, ROUGH if column.form.direction else SMOOTH)
            if column.is_category or len(column.numbers) < 2:
                shapes = (LEVELS,)
            elif column.n_values == 2:
                shapes = (LINEAR,)
            else:
                shapes += column.form.swings
            found += [((at, shape),) for shape in shapes if column.n_values > 1]
        return found


class Fit:
    """A fit whose terms may change. `score` and `information` belong to the last step.

    They are counted in the noise, so that the information is the score's variance. `dispersion` is
    the one that independent rows of the same worth would have. `edf` has each coordinate's
    effective degrees of freedom. The weights of the terms in `held` stay as they are.
    """

    def __init__(
        self,
        grids: Grids,
        family: Family,
        given: Dispersion | None = None,
        has_offset: bool = True,
    ) -> None:
        self.grids, self.family, self.given = grids, family, given or Dispersion()
        self.rows = grids.rows if has_offset else replace(grids.rows, offset=0.0)
        self.design = grids.design({})
        self.v = np.array([family.start(self.rows.weights) - np.mean(self.rows.offset)])
        self.t = self.design.values(self.v)
        self.edf, self.noise = np.ones(1), Noise(1.0)
        self.held: set[Term] = set()
        self._measure()

    @property
    def weights(self) -> dict[Term, float]:
        return dict(zip(self.design.kernel.terms, self.design.kernel.weights, strict=True))

    @property
    def term_edf(self) -> dict[Term, float]:
        terms = zip(self.design.kernel.terms, self.design.coordinates, strict=True)
        return {term: float(self.edf[own].sum()) for term, own in terms}

    @property
    def function(self) -> AdditiveFunction:
        return AdditiveFunction.of(self.design.kernel, self.v)

    def reweight(self, weights: dict[Term, float]) -> None:
        """Take these terms and weights. A term that stays keeps its function."""
        old, function = self.weights, self.function
        self.design = self._design(weights)
        self.v = function.on(self.design.kernel).v
        if old.keys() - weights.keys():
            self.t = self.design.values(self.v)
            self._measure()

    def change_trends(self, trends: Mapping[int, str]) -> None:
        """Put these columns' trends on another scale. Each term keeps its coordinates."""
        grids, weights = self.grids, {}
        for term, weight in self.weights.items():
            (at, shape), *others = term
            is_trend = at in trends and shape == grids.columns[at].trend
            weights[((at, trends[at] if is_trend else shape), *others)] = weight
        for at, trend in trends.items():
            grids.columns[at] = grids.columns[at].with_trend(trend)
        grids.grid.cache_clear()
        self.design = grids.design(weights)
        self.t = self.design.values(self.v)
        self._measure()

    def _design(self, weights: dict[Term, float]) -> Design:
        if tuple(weights) == self.design.kernel.terms:
            return replace(self.design, kernel=self.grids.kernel(weights))
        return self.grids.design(weights)

    def settle(self, most_steps: int) -> None:
        """Alternate steps and new weights until neither gains, or for so many steps."""
        for remaining in reversed(range(most_steps)):
            noise, gain = self.dispersion, self.step()
            weights, more = self._better_weights()
            if self.dispersion < _STEADY * noise:  # A small term was judged against too much noise.
                weights, more = self.weights | weights, math.inf
            if not remaining or gain + more < _SETTLED * max(1, self.edf.sum() / 100):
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
        self.edf = np.clip(1 - hessian.covariance.variances, 0, 1 - 1e-12)
        self.edf[-1] = 1
        self._diagonal = hessian.information
        self._measure()
        self.grids.on_step(len(self.design.coordinates))
        return float(direction @ ascent) / 2

    def _measure(self) -> None:
        rows = self.rows
        score, information = (
            rows.weights * v for v in self.family(self.t + rows.offset, rows.weights)
        )
        found = estimate_noise(rows, score, information, self.edf.sum(), self.given, self.noise)
        self.noise, weights = found
        weights = weights / (self.noise.dispersion * self.noise.sampling)
        self.score, self.information = score * weights, information * weights
        self.dispersion = float(information.sum() / self.information.sum())

    @property
    def squares(self) -> Array:
        """Each row's observed share in the variance of a sum of scores.

        With a known dispersion a large residual is signal, and only a large count adds variance.
        """
        if self.given.is_known:
            return self.information + np.maximum(self.score, 0)
        return self.score * self._by_risk(self.score)

    def _by_risk(self, values: Array) -> Array:
        """For each row, the sum over its group if groups are alike, or else one observation's."""
        groups = self.rows.groups
        if groups is None or not self.noise.heterogeneity:
            return values / self.rows.counts
        return np.bincount(groups, values)[groups]

    def _without(self, own: slice) -> tuple[Array, Array]:
        """The g and h of a term's coordinates, as if it were left out."""
        edf = self.edf[own]
        return self._aim[own] / (1 - edf), edf / (1 - edf)

    def gains(self, term: Term, weights: Array) -> Array:
        """The log evidence that one of the fit's terms adds with each of some weights."""
        at = self.design.kernel.terms.index(term)
        factors = weights / self.design.kernel.weights[at]
        return gains_at(*self._without(self.design.coordinates[at]), factors)

    def _better_weights(self) -> tuple[dict[Term, float], float]:
        """Each term's best weight given the others, and what all would gain."""
        weights, total = {}, 0.0
        for (term, weight), own in zip(self.weights.items(), self.design.coordinates, strict=True):
            if term in self.held:
                weights[term] = weight
                continue
            factor, best, present = best_factor(*self._without(own), _FACTORS)
            if best > 0 or factor * self.edf[own].sum() > _NEGLIGIBLE:
                weights[term] = weight * factor
            elif self._aim[own] ** 2 @ self._diagonal[own] > _FELT:
                weights[term] = weight / 2  # Others could stand in for it, but they may go too.
            total += max(best, 0) - present
        return weights, total

    def posterior(self, inflation: float = 1.0) -> Posterior:
        """The posterior of the function's error, integrated over the terms' weights.

        So its kernel also has the main effects that the fit dropped, at the size which the rows
        could not have told from none. `inflation` multiplies the dispersion.
        """
        weights = self.weights
        for (term, weight), own in zip(self.weights.items(), self.design.coordinates, strict=True):
            if term not in self.held:
                g, h = self._without(own)
                weights[term] = self._integrated(term, g / math.sqrt(weight), h / weight, weight)
        dropped = [term for term in self.grids.mains() if term not in weights]
        weights |= dict.fromkeys(dropped, 1.0)  # That of a term on which no row has information.
        weights |= assess(
            self, dropped, lambda term, g, h: (term, self._integrated(term, g, h, 0.0))
        )
        design = self._design(weights)
        rows = WeightedRows(design, self.information * (self.noise.sampling / inflation))
        sampled = _ROWS_PER_KEPT if len(design) > _KEPT * _ROWS_PER_KEPT / 2 else math.inf
        return replace(Hessian(locally(rows), _KEPT, sampled).covariance, kernel=design.kernel)

    def _integrated(self, term: Term, g: Array, h: Array, fitted: float) -> float:
        are_levels = len(term) == 1 and self.grids.columns[term[0][0]].is_category
        return integrated(g, h, fitted, are_levels)

    def left_out(self) -> Array:
        """About the t that each row would have if its risk had taken no part in the last step."""
        variances = self.design.variances(self.edf / (self._diagonal + 1e-300))
        leverages = np.minimum(variances * self._by_risk(self.information), 0.9)
        return self.t - self._by_risk(self.score) * variances / (1 - leverages)
