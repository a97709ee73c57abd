"""Generalised Pareto tails: quantiles and expected shortfall beyond the reach of the data."""

from tailsvm.tails._backtest import Backtest
from tailsvm.tails._distribution import Distribution
from tailsvm.tails._distribution_regressor import DistributionRegressor
from tailsvm.tails._fit import fit_gpd
from tailsvm.tails._regressor import ParetoTailRegressor
from tailsvm.tails._result import GPDFit, TailWarning

__all__ = [
    "Backtest",
    "Distribution",
    "DistributionRegressor",
    "GPDFit",
    "ParetoTailRegressor",
    "TailWarning",
    "fit_gpd",
]
