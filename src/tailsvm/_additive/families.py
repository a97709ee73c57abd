"""Quasi-likelihoods, under which a kernel's parts and their weights are learnt.

At fitted values t a family gives each row's score and information, per unit of its weight. Neither
needs the right scale: learning divides both by the dispersion that it observes.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit

from tailsvm._runtime.arrays import Array


class Family(Protocol):
    #: The largest change of t that one step may make, since the information changes with t.
    reach: ClassVar[float]

    def start(self, weights: Array) -> float:
        """The best constant, or nearly."""

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        """The scores and the information."""


def quantile(values: Array, weights: Array, level: float) -> float:
    """A weighted quantile, of a few thousand rows where there are more."""
    some = slice(None, None, len(values) // 5000 * 2 + 1)
    order = np.argsort(values[some])
    shares = np.cumsum(weights[some][order])
    return float(values[some][order[np.searchsorted(shares, level * (1 - 1e-9) * shares[-1])]])


@dataclass(frozen=True, eq=False)
class Location:
    """The centre of y by Huber's score, which no response can push beyond a fixed size."""

    y: Array
    reach: ClassVar[float] = math.inf

    def start(self, weights: Array) -> float:
        return quantile(self.y, weights, 0.5)

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        residuals = self.y - t
        sizes = np.abs(residuals)
        corner = self.corner(sizes, weights)
        # Reweighting's steps always descend. Scaled to the mean curvature, they also give errors.
        shares = corner / np.maximum(sizes, corner)
        curvature = weights @ (sizes <= corner) / (weights @ shares)
        return np.clip(residuals, -corner, corner), shares * curvature

    def corner(self, sizes: Array, weights: Array) -> float:
        """Huber's c: seven rows in ten lie within it, which keeps 90% of normal efficiency.

        Where most of y is one value, as with many zeros, the other rows are signal, and so count.
        """
        is_apart = self.y != self.start(weights)
        apart = float(weights @ is_apart / weights.sum())
        return max(quantile(sizes, weights, 1 - 0.3 * apart) if apart else 1.0, 1e-6)


@dataclass(frozen=True, eq=False)
class LogLink:
    """A mean exp(t), with a variance in proportion to its `power`."""

    y: Array
    power: float
    reach: ClassVar[float] = 2.0

    def start(self, weights: Array) -> float:
        return math.log(np.average(self.y, weights=weights) or 1e-300)

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        information = np.exp(np.clip((2 - self.power) * t, -300, 300))
        return (self.y * np.exp(np.clip(-t, -300, 300)) - 1) * information, information


@dataclass(frozen=True, eq=False)
class Binomial:
    """The log odds that y, which is 0 or 1, is 1."""

    y: Array
    reach: ClassVar[float] = 4.0

    def start(self, weights: Array) -> float:
        share = np.clip(np.average(self.y, weights=weights), 1e-9, 1 - 1e-9)
        return math.log(share / (1 - share))

    def __call__(self, t: Array, weights: Array) -> tuple[Array, Array]:
        chances = expit(t)
        return self.y - chances, np.maximum(chances * (1 - chances), 1e-9)
