"""Certified support vector machines for heavy-tailed and contaminated data.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailsvm._errors import DataWarning, InputError
from tailsvm._version import __version__ as __version__

if TYPE_CHECKING:
    from tailsvm import kernels, losses, metrics, plots, tails
    from tailsvm._annual.frequency import Frequency
    from tailsvm._annual.total import AnnualLoss, annual_loss
    from tailsvm._annual.treaty import Treaty
    from tailsvm._estimators.classification import RobustSVC
    from tailsvm._estimators.logistic import KernelLogisticRegression
    from tailsvm._estimators.quantile import KernelQuantileRegressor
    from tailsvm._estimators.regression import RobustSVR
    from tailsvm._estimators.tariff.factors import RatingFactor
    from tailsvm._estimators.tweedie import KernelTweedieRegressor
    from tailsvm._io.models import load, save
    from tailsvm._rating.table import RatingTable
    from tailsvm._robustness.influence import Influence
    from tailsvm._robustness.theorems import guarantees
    from tailsvm._selection.search import SVMSearchCV
    from tailsvm.tails._distribution_regressor import DistributionRegressor
    from tailsvm.tails._regressor import ParetoTailRegressor

__all__ = [
    "AnnualLoss",
    "DataWarning",
    "DistributionRegressor",
    "Frequency",
    "Influence",
    "InputError",
    "KernelLogisticRegression",
    "KernelQuantileRegressor",
    "KernelTweedieRegressor",
    "ParetoTailRegressor",
    "RatingFactor",
    "RatingTable",
    "RobustSVC",
    "RobustSVR",
    "SVMSearchCV",
    "Treaty",
    "annual_loss",
    "guarantees",
    "kernels",
    "load",
    "losses",
    "metrics",
    "plots",
    "save",
    "tails",
]

_HOMES = {
    "AnnualLoss": "_annual.total",
    "DistributionRegressor": "tails._distribution_regressor",
    "Frequency": "_annual.frequency",
    "Influence": "_robustness.influence",
    "KernelLogisticRegression": "_estimators.logistic",
    "KernelQuantileRegressor": "_estimators.quantile",
    "KernelTweedieRegressor": "_estimators.tweedie",
    "ParetoTailRegressor": "tails._regressor",
    "RatingFactor": "_estimators.tariff.factors",
    "RatingTable": "_rating.table",
    "RobustSVC": "_estimators.classification",
    "RobustSVR": "_estimators.regression",
    "SVMSearchCV": "_selection.search",
    "Treaty": "_annual.treaty",
    "annual_loss": "_annual.total",
    "guarantees": "_robustness.theorems",
    "load": "_io.models",
    "save": "_io.models",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tailsvm.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"tailsvm.{name}")
    raise AttributeError(f"module 'tailsvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
