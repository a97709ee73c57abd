"""Convex losses L(y, t) of a response y and a prediction t.

Add one by subclassing `BoxLoss` (a few numbers) or `SmoothLoss` (a few formulas).
"""

from tailsvm.losses._base import Loss
from tailsvm.losses._box import (
    Absolute,
    BoxLoss,
    EpsilonInsensitive,
    HardMargin,
    Hinge,
    Huber,
    Pinball,
    Squared,
    SquaredHinge,
)
from tailsvm.losses._smooth import Logistic, LogisticMargin, SmoothLoss
from tailsvm.losses._tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "Absolute",
    "BoxLoss",
    "EpsilonInsensitive",
    "Gamma",
    "HardMargin",
    "Hinge",
    "Huber",
    "Logistic",
    "LogisticMargin",
    "Loss",
    "Pinball",
    "Poisson",
    "SmoothLoss",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]
