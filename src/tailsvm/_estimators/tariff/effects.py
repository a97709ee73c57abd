"""A log rate's parts by column, and their posterior variances.

The penalty acts as a Gaussian prior of variance σ² = φ / (2 λ Σw) on f, and the loss over the
dispersion φ as minus a log likelihood. So f's coordinates have about the covariance
σ² (I + ZᵀWZ / (2 λ Σw))⁻¹, where W holds the rows' Fisher information.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tailsvm._additive.axes import LEVELS, LINEAR, SMOOTH
from tailsvm._additive.design import AdditiveFunction, Design, coordinates_of
from tailsvm._additive.hessian import Hessian, WeightedRows
from tailsvm._additive.kernel import Additive, Term, is_partition
from tailsvm._additive.posterior import Posterior
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff.learning import PolicySample, features
from tailsvm._estimators.tariff.policies import Policies, Pooling, Total, dispersion
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.centers import restricted_factor
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.system import Cholesky
from tailsvm.kernels import Linear
from tailsvm.kernels._codes import OnCodes

# Coordinates whose covariances are kept: as many as this many operations pay for, within limits.
_WORK, _FEWEST, _MOST = 5e9, 250, 1000
_BACKGROUND = 64  # Rows over which the other columns are averaged, for a kernel without parts.
_MEASURED = 20_000  # Risks on which the interactions' sizes are measured.
_CELLS = 2**20  # Of features held at once.


@dataclass(frozen=True, eq=False)
class AdditiveEffects:
    """The `kernel` has the fit's parts and every column's, and its weights are prior variances.

    `joint` has the variance over the rows of the interaction of each set of columns, and
    `joint_variance` that of their sum and of what near neighbours share.
    """

    kernel: Additive
    covariance: Posterior
    joint: dict[tuple[int, ...], float]
    joint_variance: float

    def part(self, fitted: FittedModel, columns: tuple[int, ...], values: Array) -> Array:
        """What these columns alone add to the log rate. `values` has a column for each."""
        function = fitted.functions[0]
        own = replace(function.on(_only(function.kernel, columns)), intercept=0.0)
        return own(_widened(columns, values))

    def level(self, fitted: FittedModel) -> float:
        """The constant that the columns' parts leave over."""
        return fitted.functions[0].intercept

    def part_variance(self, fitted: FittedModel, at: int, values: Array, table: Any) -> Array:
        """A part is centred on the exposure already, so the `table` of that is not needed."""
        mask = np.zeros(len(self.covariance.variances), bool)
        for term, own in zip(self.kernel.terms, coordinates_of(self.kernel), strict=True):
            mask[own] = dict(term).keys() == {at}
        kernel, kept = _only(self.kernel, (at,)), mask[self.covariance.chosen]
        places = np.cumsum(mask)[self.covariance.chosen[kept]] - 1
        dense, variances = self.covariance.dense[np.ix_(kept, kept)], self.covariance.variances
        covariance = Posterior(places, dense, np.append(variances[mask], 0.0))
        return _variance(kernel, covariance, _widened((at,), values[:, None]))

    def variance(self, fitted: FittedModel, X: Array) -> Array:
        """Of the log rate at encoded rows."""
        return _variance(self.kernel, self.covariance, X)

    def interaction_variance(self, fitted: FittedModel) -> float:
        return self.joint_variance


def _only(kernel: Additive, columns: tuple[int, ...]) -> Additive:
    """The parts that need no other columns."""
    kept = [k for k, term in enumerate(kernel.terms) if dict(term).keys() <= set(columns)]
    fields = kernel.terms, kernel.weights, kernel.grids
    return Additive(*(tuple(each[k] for k in kept) for each in fields))  # type: ignore[arg-type]


def _widened(columns: tuple[int, ...], values: Array) -> Array:
    X = np.zeros((len(values), max(columns) + 1), order="F")
    X[:, columns] = values
    return X


def _variance(kernel: Additive, covariance: Posterior, X: Array) -> Array:
    """A part says nothing of a value that training lacked, so there its prior variance counts."""
    design = Design.of(kernel, X, True, Resources())
    priors = [
        weight * math.prod(axis.shares @ axis.diagonal[:-1] for axis in grid.axes)
        for grid, weight in zip(kernel.grids, kernel.weights, strict=True)
    ]
    is_unknown = design.index == sum(grid.n_cells for grid in kernel.grids)
    return covariance.variance(design) + is_unknown @ np.array(priors)


@dataclass(frozen=True, eq=False)
class KernelEffects:
    """For a kernel without parts, a column's effect is the mean over `background` rows that are
    given its value. The `covariance` is that of a factor's coordinates and the intercept."""

    background: Array
    pivots: Array
    triangle: Array
    covariance: Array
    prior: float

    @property
    def joint(self) -> dict[tuple[int, ...], float]:
        return {}

    def part(self, fitted: FittedModel, columns: tuple[int, ...], values: Array) -> Array:
        """What these columns alone add to the log rate, up to a constant."""
        distinct, inverse = np.unique(values, axis=0, return_inverse=True)
        at = partial(fitted.values, resources=Resources())
        return self._averaged(at, columns, distinct)[inverse, 0]

    def level(self, fitted: FittedModel) -> float:
        """The constant that the columns' parts leave over. Each holds the background's mean."""
        mean = float(fitted.values(self.background, Resources()).mean())
        return (1 - self.background.shape[1]) * mean

    def part_variance(self, fitted: FittedModel, at: int, values: Array, table: Any) -> Array:
        """Of the part less its mean over a `table` of values and exposures."""
        mean = partial(self._averaged, partial(self._features, fitted), (at,))
        Z = mean(values[:, None])
        Z[:, :-1] -= np.average(mean(table.values[:, None]), 0, table.exposure)[:-1]
        return self._quadratic(Z)

    def variance(self, fitted: FittedModel, X: Array) -> Array:
        """Of the log rate at encoded rows."""
        pieces = slices(len(X), _CELLS / len(self.covariance))
        return np.concatenate([self._quadratic(self._features(fitted, X[rows])) for rows in pieces])

    def interaction_variance(self, fitted: FittedModel) -> float:
        X = self.background
        mains = sum(self.part(fitted, (at,), X[:, [at]]) for at in range(X.shape[1]))
        return float(np.var(fitted.values(X, Resources())[:, 0] - mains))

    def _features(self, fitted: FittedModel, X: Array) -> Array:
        """The coordinates, and last the prior variance that they leave out."""
        factor, points = Factor(fitted.kernel, self.pivots, self.triangle), fitted.units.points(X)
        Z, left = features(factor, points, Resources())
        is_rounding = left < 1e-8 * fitted.kernel.diagonal(points)
        return np.column_stack([Z, self.prior * left * ~is_rounding])

    def _quadratic(self, Z: Array) -> Array:
        spanned = np.einsum("ij,ij->i", Z[:, :-1] @ self.covariance, Z[:, :-1])
        return np.maximum(spanned, 0) + Z[:, -1]

    def _averaged(
        self, function: Callable[[Array], Array], columns: tuple[int, ...], values: Array
    ) -> Array:
        count, means = len(self.background), []
        for rows in slices(len(values), _CELLS / count / len(self.covariance)):
            X = np.tile(self.background, (len(values[rows]), 1))
            X[:, columns] = np.repeat(values[rows], count, axis=0)
            means.append(function(X).reshape(len(values[rows]), count, -1).mean(axis=1))
        return np.concatenate(means)


Effects = AdditiveEffects | KernelEffects


def effects_of(
    fitted: FittedModel, sample: PolicySample, total: Total, resources: Resources
) -> tuple[Effects, float]:
    """Also the dispersion, in the solver's units."""
    function = fitted.functions[0]
    sums = total(_weigh, sample.pooling, fitted.units, function, resources)
    penalty = 2 * fitted.objectives[0].lam * fitted.total_weight
    size = int(np.clip(math.sqrt(_WORK / sums[-1]), _FEWEST, _MOST))
    if isinstance(function, AdditiveFunction):
        return _additive(function, sample, total, sums, penalty, size, resources)
    pool = function.centers[spread_rows(len(function.centers), _MOST / len(function.centers))]
    factor = restricted_factor(function.kernel, pool, resources)
    hessian = total(_gram, factor, resources) / penalty + np.diag([1.0] * factor.rank + [0.0])
    inverse = Cholesky(hessian).solve(np.eye(len(hessian)))
    noise = dispersion(sums[:-1], len(inverse) - np.trace(inverse[:-1, :-1]))
    prior, background = noise / penalty, _background(sample, fitted)
    return KernelEffects(background, factor.pivots, factor.L, prior * inverse, prior), noise


def _background(sample: PolicySample, fitted: FittedModel) -> Array:
    """Rows drawn by exposure. One is enough for the linear kernel, which has no interactions."""
    kernel, rows = fitted.kernel, sample.risks.rows
    is_linear = type(kernel.kernel if isinstance(kernel, OnCodes) else kernel) is Linear
    places = np.random.default_rng(0).random(1 if is_linear else _BACKGROUND)
    return rows.X[np.searchsorted(np.cumsum(rows.weights), places * rows.weights.sum())]


def _additive(
    function: AdditiveFunction,
    sample: PolicySample,
    total: Total,
    sums: Array,
    penalty: float,
    size: int,
    resources: Resources,
) -> tuple[AdditiveEffects, float]:
    """A part's weight is an estimate too, so the intervals allow for one standard error more.

    That leaves a column that was dropped the effects which the rows could not have told from none.
    """
    fit, rows = function.kernel, sample.risks.rows
    dropped = tuple(term for term in _mains(rows.levels) if term not in fit.terms)
    grids = Additive(dropped, (1.0,) * len(dropped)).bind(rows.X, rows.weights, rows.levels).grids
    kernel = Additive(fit.terms + dropped, (1.0,) * len(fit.terms + dropped), fit.grids + grids)
    information = np.maximum(total(_design, kernel, penalty, resources), 0)
    weights = []
    for weight, own in zip(
        fit.weights + (0.0,) * len(dropped), coordinates_of(kernel), strict=True
    ):
        precision = np.sum((information[own] / (1 + weight * information[own])) ** 2) / 2
        weights.append(math.hypot(weight, precision**-0.5 if precision > 1e-200 else 1e-100))
    total(_reweigh, replace(kernel, weights=tuple(weights)))
    found = Hessian(partial(total, Policies.on_state), size, is_exact=True).covariance
    noise = dispersion(sums[:-1], 1 + np.sum(1 - found.variances[:-1]))
    # The prior's size goes into the weights. The intercept has none, so its coordinate takes it.
    prior, dense, variances = noise / penalty, found.dense.copy(), found.variances.copy()
    dense[-1] *= math.sqrt(prior)
    dense[:, -1] *= math.sqrt(prior)
    variances[-1] *= prior
    kernel = replace(kernel, weights=tuple(weight * prior for weight in weights))
    covariance = Posterior(found.chosen, dense, variances)
    return AdditiveEffects(kernel, covariance, *_interactions(function, sample)), noise


def _mains(levels: tuple[int, ...]) -> list[Term]:
    shapes = [(LEVELS,) if count else (LINEAR, SMOOTH) for count in levels]
    return [((at, shape),) for at, own in enumerate(shapes) for shape in own]


def _interactions(
    function: AdditiveFunction, sample: PolicySample
) -> tuple[dict[tuple[int, ...], float], float]:
    rows = sample.risks.rows
    some = spread_rows(len(rows.X), _MEASURED / len(rows.X))
    joint: Any = Counter()
    for term, part in zip(function.kernel.terms, function.parts(rows.X[some]).T, strict=True):
        if len(term) > 1:
            joint[() if is_partition(term) else tuple(dict(term))] += part
    variance = partial(np.cov, aweights=rows.weights[some], ddof=0)
    sizes = {columns: float(variance(part)) for columns, part in joint.items() if columns}
    return sizes, float(variance(sum(joint.values()))) if joint else 0.0


def _weigh(
    policies: Policies, pooling: Pooling, units: Units, function: Any, resources: Resources
) -> Array:
    """Keep the risks' points and information. Returns Pearson's sums, and the number of points."""
    risks = policies.risks(pooling)
    points = risks.rows.X if units.features is None else units.points(risks.rows.X)
    information, sums = risks.pearson(function(points, resources))
    policies.state = points, information
    return np.append(sums, len(points))


def _gram(policies: Policies, factor: Factor, resources: Resources) -> Array:
    (points, information), gram = policies.state, np.zeros((factor.rank + 1,) * 2)
    for rows in slices(len(points), _CELLS / factor.rank):
        Z = features(factor, points[rows], resources)[0] * np.sqrt(information[rows, None])
        gram += Z.T @ Z
    return gram


def _design(policies: Policies, kernel: Additive, penalty: float, resources: Resources) -> Array:
    points, information = policies.state
    policies.state = WeightedRows(Design.of(kernel, points, True, resources), information / penalty)
    return policies.state.diagonal()


def _reweigh(policies: Policies, kernel: Additive) -> int:
    policies.state.design = replace(policies.state.design, kernel=kernel)
    return 0
