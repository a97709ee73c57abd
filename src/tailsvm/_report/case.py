"""A model together with its training table, whatever the model can do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone

from tailsvm._additive.kernel import Additive
from tailsvm._errors import InputError
from tailsvm._estimators.fitted import training_problem
from tailsvm._estimators.protocol import Description, describe, frozen_params, spec_of
from tailsvm._evaluation import forecast, profiles
from tailsvm._io.models import Origin
from tailsvm._io.tables import TrainingTable
from tailsvm._preparation.statistics import response_spread
from tailsvm._runtime.arrays import Array
from tailsvm._selection.automatic import grown
from tailsvm.losses import Loss

_MOST_OF_THE_ROWS = 0.7  # A refit to fewer gets a larger penalty, as the search would give it.
_FEW_PER_CENTRE = 1.2  # Rows. With fewer, the full problem is much the same, and far quicker.
_LARGEST = 1e150  # Its square can be summed over a hundred million rows.


@dataclass(frozen=True, eq=False)
class Case:
    """`model` was fitted to `table`, as `origin` says."""

    model: Any
    table: TrainingTable
    origin: Origin

    @cached_property
    def about(self) -> Description:
        """What the model is."""
        return describe(self.model)

    @property
    def has_classes(self) -> bool:
        """Whether the target holds labels."""
        return self.about.classes is not None

    @property
    def loss(self) -> Loss:
        """The loss of the first curve."""
        return self.about.fitted.objectives[0].loss

    @property
    def is_robust(self) -> bool:
        """Whether a row's pull is bounded, however far out its target lies."""
        return self.loss.lipschitz < math.inf

    @property
    def is_learnt(self) -> bool:
        """Whether the rows had a say in the settings."""
        curves = self.about.curves
        is_additive = curves is not None and isinstance(curves.kernel, Additive)
        return is_additive or self.about.is_tuned or bool(self.about.relativities)

    @property
    def target(self) -> str:
        """The target's name."""
        return self.table.rules.target.name

    @property
    def X(self) -> pl.DataFrame:
        """The features."""
        return self.table.X

    @cached_property
    def y(self) -> Array:
        """The target."""
        return self.table.y.to_numpy()

    @cached_property
    def sample_weight(self) -> Array | None:
        """The weights as `fit` was given them."""
        return self.table.sample_weight(self.origin.weight_kind)

    @property
    def training(self) -> tuple[Any, Any, Any]:
        """X, y and the weights, as `fit` was given them."""
        return self.X, self.y, self.sample_weight

    @cached_property
    def weights(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def exposure(self) -> Array:
        """Each row's exposure, times its weight."""
        return self.weights * self.table.fit_options.get("exposure", 1.0)

    @cached_property
    def spread(self) -> float:
        """A robust spread of the target, or of a classifier's scores. It is never zero."""
        return 1.0 if self.has_classes else response_spread(self.y, self.weights)

    def check_range(self) -> None:
        """Refuse a target so large that its squares, and so means and errors, overflow."""
        if not self.has_classes and np.abs(self.y).max() > _LARGEST:
            raise InputError(
                f"The target {self.target!r} runs from {self.y.min():.3g} to {self.y.max():.3g}, "
                f"and sums of squares overflow beyond {_LARGEST:g}. Correct or remove those rows."
            )

    def denoised(self, values: Array) -> Array:
        """The values, with zero for what is only the solver's rounding."""
        return np.where(np.abs(values) < 1e-6 * self.spread, 0.0, values)

    def values(self, X: pl.DataFrame) -> Array:
        """A column for each curve: predictions, or a classifier's decision values."""
        curves = self.about.estimator
        found = curves.decision_function(X) if self.has_classes else curves.predict(X)
        return self.denoised(found.reshape(len(X), -1))

    def refitted(self, table: TrainingTable, tol: float = 0.0, only: Sequence[int] = ()) -> Self:
        """The model fitted to other rows, with what it chose or learnt of its settings kept.

        A tariff learns all anew. Of several quantiles, `only` those at these positions are fitted.
        """
        about, weights = self.about, table.sample_weight(self.origin.weight_kind)
        model = clone(about.model)
        if about.curves and not about.relativities:
            share = (len(table.y) if weights is None else weights.sum()) / self.weights.sum()
            curves = self._frozen(share, len(table.y), tol, only)
            model = curves if about.estimator is about.model else model.set_params(estimator=curves)
        model.fit(table.features, table.y.to_numpy(), weights, **table.fit_options)
        return replace(self, model=model, table=table)

    def _frozen(self, share: float, n_rows: int, tol: float, only: Sequence[int]) -> Any:
        """The curves' estimator, set up for so many rows, which have this share of the weight."""
        old = self.about.estimator
        frozen = frozen_params(self.about) | {"tol": max(spec_of(old).tol, tol), "verbose": False}
        if only and len(self.about.levels) > 1:
            by_level = old.get_params() | frozen
            for name in ("quantile", "lam", "shift"):
                if np.ndim(by_level[name]):
                    frozen[name] = np.take(by_level[name], only).tolist()
        if share < _MOST_OF_THE_ROWS:
            frozen = grown(old.get_params(deep=False) | frozen, share, relearns=False)
        if n_rows < _FEW_PER_CENTRE * (old.n_centers or 0):
            frozen["n_centers"] = None
        return clone(old).set_params(**frozen)

    @property
    def of_curves(self) -> Self:
        """The case of the estimator that holds the curves, without a tail or a search around it."""
        return replace(self, model=self.about.estimator)

    @property
    def is_training_table(self) -> bool:
        """Whether the table has the rows that the model was fitted to, in any order."""
        about, profile = self.about, self.origin.profile
        if about.relativities:  # Its curves, like a distribution's, saw rows derived from these.
            found = forecast(about, self.table)
            return math.isclose(
                self.weights @ found.expected, self.weights @ found.actual, rel_tol=1e-6
            )
        if about.distribution:
            return bool(np.isin(self.model.suspects()["value"], self.y).all()) and (
                profile is None
                or (
                    profile.rows == len(self.y)
                    and profiles.has_training_rows(profile, profiles.tally(profile, self.table))
                )
            )
        spec = spec_of(about.estimator)
        try:
            training_problem(spec, about.fitted, *self.training)
        except InputError:
            return False
        return True
