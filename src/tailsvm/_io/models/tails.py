"""The records of tail models."""

import numpy as np
from sklearn.base import BaseEstimator

from tailsvm._estimators.protocol import describe
from tailsvm._io.models.estimators import is_fitted_machine, with_attributes
from tailsvm._io.models.values import (
    Record,
    floats,
    is_a,
    is_finite,
    is_flag,
    is_number,
    is_positive,
    is_weight_kind,
    optional,
)
from tailsvm.tails import GPDFit
from tailsvm.tails._regressor import ParetoTailRegressor
from tailsvm.tails._result import METHODS


def _is_curves(model: object) -> bool:
    return is_fitted_machine(model) and len(describe(model).levels) > 0


RECORDS = (
    Record(
        "GPDFit",
        GPDFit,
        {
            "threshold": is_finite,
            "shape": is_finite,
            "scale": is_positive,
            "exceedance_rate": is_positive,
            "shape_se": is_number,
            "scale_se": is_number,
            "correlation": is_number,
            "exceedance_rate_se": is_number,
            "n_exceedances": is_positive,
            "at_boundary": is_flag,
            "log_likelihood": is_number,
            "weight_kind": is_weight_kind,
            "excesses": floats(1),
            "weights": floats(1),
            "censored": optional(
                lambda flags: isinstance(flags, np.ndarray) and flags.dtype == bool
            ),
            "entries": optional(floats(1)),
            "method": METHODS.__contains__,
            "min_shape": is_finite,
        },
        added={"censored": None, "entries": None, "method": "likelihood", "min_shape": -1.0},
    ),
    with_attributes(
        "ParetoTailRegressor",
        ParetoTailRegressor,
        optional(is_a(BaseEstimator)),
        {
            "estimator": _is_curves,
            "scale_floor": is_positive,
            "gpd": is_a(GPDFit),
        },
    ),
)
