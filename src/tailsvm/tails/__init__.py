"""Generalised Pareto tails: quantiles and expected shortfall beyond the reach of the data."""

from tailsvm.tails._fit import fit_gpd
from tailsvm.tails._result import GPDFit, TailWarning

__all__ = ["GPDFit", "TailWarning", "fit_gpd"]
