"""An additive tariff's effects by column, and their errors from the posterior.

Where large claims have terms of their own, their error counts by their share in the price.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tailsvm._additive.design import AdditiveFunction
from tailsvm._additive.noise import CountedRows
from tailsvm._additive.posterior import Posterior
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.tariff.large_claims import LargeClaims
from tailsvm._runtime.arrays import Array, spread_rows

_MEASURED = 20_000  # Risks on which the interactions' sizes are measured.


@dataclass(frozen=True, eq=False)
class AdditiveEffects:
    """`joint` has the variance over the rows of the interaction of each set of columns, and
    `joint_variance` that of their sum."""

    posterior: Posterior
    joint: dict[tuple[int, ...], float]
    joint_variance: float

    @classmethod
    def of(
        cls, function: AdditiveFunction, posterior: Posterior, rows: CountedRows
    ) -> "AdditiveEffects":
        some = spread_rows(len(rows.X), _MEASURED / len(rows.X))
        joint: Any = Counter()
        for term, values in zip(
            function.kernel.terms, function.by_term(rows.X[some]).T, strict=True
        ):
            if len(term) > 1:
                joint[tuple(dict(term))] += values
        variance = partial(np.cov, aweights=rows.weights[some], ddof=0)
        sizes = {columns: float(variance(values)) for columns, values in joint.items()}
        return cls(posterior, sizes, float(variance(sum(joint.values()))) if joint else 0.0)

    def effect(self, fitted: FittedModel, columns: tuple[int, ...], values: Array) -> Array:
        """What these columns alone add to the log rate. `values` has a column for each."""
        function = fitted.functions[0].within(columns)
        return function(_widened(columns, values)) - function.intercept

    def level(self, fitted: FittedModel) -> float:
        """The constant that the columns' effects leave over."""
        return fitted.functions[0].intercept

    def effect_variance(
        self, fitted: FittedModel, at: int, values: Array, reference: Array | None
    ) -> Array:
        """Of a column's effect less a `reference`: a row of values, and one of their weights.

        Without one, the effect is centred on the training exposure.
        """
        X, total = _widened((at,), values[:, None]), np.zeros(len(values))
        for whole, shares in self._sources(fitted, X, (at,)):
            posterior = whole.within([at])
            design = posterior.design(X)
            variance = posterior.variance(design)
            if reference is not None:
                mean = posterior.design(_widened((at,), reference[0, :, None])).pull(reference[1])
                image = posterior.times(mean)
                variance = np.maximum(variance + mean @ image - 2 * design.values(image), 0)
            total += shares**2 * variance
        return total

    def variance(self, fitted: FittedModel, X: Array) -> Array:
        """Of the log rate at encoded rows."""
        sources = self._sources(fitted, X, range(X.shape[1]))
        return np.sum(
            [shares**2 * each.variance(each.design(X)) for each, shares in sources], axis=0
        )

    def errors(self, fitted: FittedModel, X: Array) -> Callable[[np.random.Generator], Array]:
        """The function that draws an error of the log rate at encoded rows."""
        sources = [
            (each, each.design(X), s) for each, s in self._sources(fitted, X, range(X.shape[1]))
        ]
        return lambda rng: np.sum(
            [s * design.values(each.draws(1, rng)[0]) for each, design, s in sources], axis=0
        )

    def interaction_variance(self, fitted: FittedModel) -> float:
        return self.joint_variance

    def _sources(
        self, fitted: FittedModel, X: Array, columns: Any
    ) -> Iterator[tuple[Posterior, Any]]:
        """Independent errors, each with its factor at rows of which these columns are known."""
        yield self.posterior, 1.0
        if isinstance(large := fitted.tariff.rates.excess, LargeClaims):
            priced = [at for at in columns if not fitted.tariff.role(at).is_control]
            yield large.posterior.within(priced), large.shares(X, priced)


def _widened(columns: tuple[int, ...], values: Array) -> Array:
    X = np.zeros((len(values), max(columns) + 1), order="F")
    X[:, columns] = values
    return X
