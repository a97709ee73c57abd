"""A tariff's function as a `FittedCurve`: its values are rates, and its weights are exposures.

An offset o needs no place of its own, since L(y, t + o) = exp((2 − power)·o) · L(y·exp(−o), t).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.fitted import check_local, check_same_rows
from tailsvm._estimators.problem import Problem, merged
from tailsvm._estimators.protocol import Description
from tailsvm._estimators.tariff.large_claims import LargeClaims
from tailsvm._estimators.tariff.policies import (
    PolicyData,
    refuse_exposure,
    with_exposure,
    with_groups,
)
from tailsvm._estimators.tariff.tables import Tariff, exp
from tailsvm._preparation.dataset import Dataset, read_response
from tailsvm._preparation.response import Response
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._robustness.curve import FittedCurve
from tailsvm._robustness.sample import Points
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True)
class _LogLink(TargetScaling):
    """A response is the rate of a policy with the mean exposure, and a value is a log rate."""

    tariff: Any = None

    @property
    def is_linear(self) -> bool:
        return False

    def __call__(self, y: Array) -> Array:
        rates, excess, y = (
            self.tariff.rates,
            self.tariff.rates.excess,
            y * self.tariff.rates.exposure,
        )
        if isinstance(excess, LargeClaims):  # With the median claim's threshold and loading.
            limit = excess.threshold * rates.exposure**excess.is_per_exposure
            return np.minimum(y, limit) * excess.scale / (1 - excess.share) / rates.amount
        ones, apart = np.ones(len(y)), np.arange(len(y))
        response = Response(y, ones, exposure=ones * rates.exposure)
        return rates(Rows(apart[:, None].astype(float), response, apart)).y

    def inverse(self, t: Array) -> Array:
        return exp(t + self.tariff.log_level)

    def slope(self, t: Array) -> Array:
        return self.inverse(t)


class RateCurve(FittedCurve):
    """The treatment of large claims, the groups' weights and the balance stay as fitted."""

    def __init__(self, model: Description, data: PolicyData) -> None:
        self._exposure, self._offset, self._groups = data.exposure, data.offset, data.groups
        super().__init__(model, data.X, data.y, data.sample_weight, 0)

    def _training(self, X: Any, y: Any, sample_weight: Any) -> tuple[Problem, Dataset, Array]:
        fitted, units, (objective,) = self.fitted, self.fitted.units, self.fitted.objectives
        tariff: Tariff = fitted.tariff
        check_local(fitted, X, y, sample_weight, self._exposure, self._offset)
        encoded, power = units.encoder.encode(fitted.table(X)), self.spec.loss.power
        response = read_response(y, sample_weight, len(encoded), False, offset=self._offset)[0]
        response = with_exposure(with_groups(response, self._groups), self._exposure, power)
        data = Dataset(encoded, response, units.encoder)
        given = merged(self.spec, data)
        check_same_rows(fitted, given)
        rows, credibility = tariff.rates(given), tariff.rates.credibility
        if credibility is not None:
            _, information, places = credibility.by_group(rows, self.spec.resources)
            rows = credibility.weighted(rows, information[places])
        rows = units.scaled(rows)
        known = 1.0 if rows.response.offset is None else np.exp(rows.response.offset)
        plain = Response(rows.y / known, rows.weights * known ** (2 - power))
        objective = replace(objective, lam=objective.lam * rows.total / plain.total)
        factors = 1.0 if response.offset is None else np.exp(response.offset)
        self._sizes = np.asarray(response.exposure) * factors
        units = replace(units, target=_LogLink(tariff=tariff))
        posed = replace(rows, response=plain), units, fitted.kernel, (objective,)
        weights = response.weights * (plain.weights / given.weights)[given.origin]
        return Problem(self.spec, *posed, fitted.fingerprint), data, weights

    @property
    def _multipliers(self) -> tuple[Array, ...]:
        """The fit's multipliers; none with an offset, under which they have another scale."""
        return self.fitted.multipliers if self._offset is None else ()

    def residuals(self) -> Array:
        """Each row's y less its expected total."""
        y = self._data.response.y
        return y - self._sizes * self.target.inverse(self._fitted_values())

    def distribution(self, X: Any, y: ArrayLike | None, weights: ArrayLike | None) -> Points:
        points = super().distribution(X, y, weights)
        self.spec.loss.check(np.asarray(y, float))
        return points


def curve_of(model: Description, data: PolicyData, index: int) -> FittedCurve:
    """One function of any model, with its training data."""
    if tariff := model.fitted.tariff:
        is_constrained = any(
            role.direction or role.is_banded or role.is_control for role in tariff.roles.values()
        )
        if is_constrained and model.estimator.factors:
            raise InputError(
                "Influence cannot study a tariff with `factors`. Fit one without them."
            )
        if model.mean:
            return RateCurve(model, data)
        if tariff.rates.credibility or data.groups is not None:
            raise InputError("Influence cannot study a scorecard of clients who recur.")
    refuse_exposure(model.estimator, data.exposure, data.offset)
    return FittedCurve(model, data.X, data.y, data.sample_weight, index)
