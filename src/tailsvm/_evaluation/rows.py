"""Some rows with their forecast and their weights, and the sums from which they are tested."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tailsvm._evaluation.chance import Tally, Weights
from tailsvm._evaluation.forecasts import Forecast, exposure_of, offset_of, weights_of
from tailsvm._io.models.profile import Profile
from tailsvm._io.tables import TrainingTable
from tailsvm._runtime.arrays import Array

_FEWEST_ROWS = 10  # In fewer, the common factor would swallow much of the noise too.

Totals = dict[str, float]


@dataclass(frozen=True, eq=False)
class Rows:
    """`current` is a rival's price for each row's exposure, or NaN where it has none."""

    table: TrainingTable
    found: Forecast
    weights: Weights
    current: Array | None = None

    @cached_property
    def exposure(self) -> Array:
        return exposure_of(self.table)

    @cached_property
    def sizes(self) -> Array:
        """The exposure times the weight."""
        return self.exposure * self.weights.values

    @cached_property
    def rates(self) -> Array:
        return self.found.expected / self.exposure

    def column(self, name: str) -> pl.Series:
        """A feature, or another column that was read."""
        return (self.table.X if name in self.table.X else self.table.others).get_column(name)

    @property
    def totals(self) -> Totals:
        """With the weights as the table gives them, so that those of its parts add up."""
        found, weights = self.found, weights_of(self.table)
        columns = {"weight": np.ones(len(weights)), "exposure": self.exposure}
        columns |= {"with offset": self.exposure * offset_of(self.table)}
        columns |= {"actual": found.actual, "expected": found.expected}
        if self.current is not None:
            shared = {"priced": found.actual, "new": found.expected, "current": self.current}
            columns |= {name: np.where(np.isnan(self.current), 0, v) for name, v in shared.items()}
        return {name: float(weights @ v) for name, v in columns.items()} | {"rows": len(weights)}

    def scatter(self, totals: Totals, profile: Profile | None) -> Array:
        """The residuals less their common factor, which among large totals would pass for noise."""
        found, count = self.found, totals["rows"]
        if found.basis == "ranks as in training":
            return found.residual - (profile.bias if profile else 0)
        if found.basis != "totals" or count < _FEWEST_ROWS or not totals["expected"]:
            return found.residual
        own = found.actual - found.expected * (totals["actual"] / totals["expected"])
        return own * np.sqrt(count / (count - 1))

    def sums(self, codes: Array, size: int, totals: Totals, profile: Profile | None) -> Tally:
        """By group: the amounts, the least and greatest sum of residuals, and its variances."""
        found, weights, scatter = self.found, self.weights, self.scatter(totals, profile)
        low = scatter if found.basis == "ranks as in training" else found.residual
        columns = {"weight": 1, "exposure": self.exposure, "low": low, "high": low + found.slack}
        columns |= {"actual": found.actual, "expected": found.expected, "central": found.central}
        return weights.sums(codes, size, **columns) | {
            "variance": np.bincount(codes, weights.squares * found.variance, size),
            "scatter": weights.scatter(codes, size, scatter),
        }
