"""Scores and checks of predictions. Each stays finite under heavy tails."""

from tailsvm.metrics._comparison import dislocation, double_lift
from tailsvm.metrics._distributions import crps, pit
from tailsvm.metrics._expected import actual_vs_expected, gini, lift
from tailsvm.metrics._risk import pinball_losses as pinball_losses
from tailsvm.metrics._risk import shifted_risk, shifted_risk_scorer

__all__ = [
    "actual_vs_expected",
    "crps",
    "dislocation",
    "double_lift",
    "gini",
    "lift",
    "pit",
    "shifted_risk",
    "shifted_risk_scorer",
]
