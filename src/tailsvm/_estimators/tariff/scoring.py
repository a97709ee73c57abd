"""The share of deviance explained, from sums that add up over blocks of rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._estimators.tariff.policies import with_exposure
from tailsvm._preparation.dataset import read_response
from tailsvm._preparation.response import checked_weights
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Tweedie


def deviance_sums(
    model: Any, X: Any, y: Any, sample_weight: Any, exposure: Any, offset: Any, groups: Any
) -> Array:
    """The totals of exposure and of y; the loss of the model, and of the training rows' mean rate.

    Rates are counted in that mean.
    """
    rates, table = model.predict(X, None, offset, groups), describe(model).fitted.tariff.tables[0]
    response = read_response(y, None, len(rates), False)[0]
    weights = checked_weights(sample_weight, len(rates), allow_all_zero=True)
    given = with_exposure(replace(response, weights=weights), exposure, model.power)
    rows = given.take(given.weights > 0)
    weights, usual = rows.weights * rows.exposure, table.expected.sum() / table.exposure.sum()
    observed, loss = rows.y / rows.exposure / usual, Tweedie(model.power)
    fits = np.log(rates[given.weights > 0] / usual), np.zeros(len(rows))
    return np.array(
        [weights.sum(), weights @ observed, *(weights @ loss.value(observed, t) for t in fits)]
    )


def explained(sums: Array, power: float) -> float:
    """The loss at any constant exceeds that at the mean by the mean's own loss there."""
    exposure, observed, model, usual = sums.tolist()
    if not observed:
        raise InputError("These rows have no claim, so there is no deviance to explain.")
    constant = usual - exposure * float(Tweedie(power).value(observed / exposure, 0.0))
    if constant <= 1e-12 * usual:  # As scikit-learn has it for a constant y.
        return float(math.isclose(model, 0, abs_tol=1e-12 * exposure))
    return 1 - model / constant
