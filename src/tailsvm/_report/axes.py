"""A chart's axis: where a value lies along it, from 0 to 100, and its ticks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._runtime.arrays import Array

Scale = Literal["linear", "whole", "log", "percent", "chance", "date", "category"]

_MARGIN = 0.05  # Of the range, at each end.
_ROOM = 30  # Characters of labels that fit side by side at a phone's width.
_DAYS = {"Y": 365.25, "M": 30.44, "D": 1.0, "m": 1 / 1440}  # By NumPy's name for the unit.
_SUFFIXES = ((1e9, "bn"), (1e6, "m"), (1e3, "k"))


@dataclass(frozen=True)
class ChartAxis:
    """Dates are days from 1970, and categories are positions among `labels`.

    A "chance" is a logarithmic scale in per cent.
    """

    name: str
    low: float
    high: float
    scale: Scale = "linear"
    labels: Sequence[str] = ()
    start: float = 0.0  # Where `low` lies, to leave room for something else.

    @classmethod
    def around(cls, name: str, values: ArrayLike, scale: Scale = "linear") -> Self:
        """The axis that holds all the finite values, with a margin."""
        is_log, every = scale in ("log", "chance"), np.ravel(values).astype(float)
        shown = every[np.isfinite(every) & ((every > 0) | (not is_log))]
        low, high = (float(shown.min()), float(shown.max())) if len(shown) else (1.0, 1.0)
        if is_log:
            factor = max(math.exp(_MARGIN * (math.log(high) - math.log(low))), 1.02)
            return cls(name, low / factor, high * factor, scale)
        margin = _MARGIN * high - _MARGIN * low
        margin = margin if margin > 1e-9 * abs(high) else _MARGIN * abs(high) or 1.0
        return cls(name, low - margin, high + margin, scale)

    @classmethod
    def of_categories(cls, name: str, labels: Sequence[str]) -> Self:
        """The axis with a place for each label."""
        return cls(name, -0.5, len(labels) - 0.5, "category", labels)

    @property
    def is_log(self) -> bool:
        """Whether equal steps are equal factors."""
        return self.scale in ("log", "chance")

    @property
    def title(self) -> str:
        """Its name, and its scale if that is not plain."""
        return ", ".join(filter(None, [self.name, "log scale" * self.is_log]))

    def place(self, values: ArrayLike) -> Array:
        """Each value's position in per cent. One beyond the axis lies at its end."""
        at = np.append(np.clip(values, self.low, self.high), [self.low, self.high])
        at = np.log(at) if self.is_log else at / 2  # Half, so that no difference overflows.
        return self.start + (100 - self.start) * ((at[:-2] - at[-2]) / (at[-1] - at[-2]))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Positions and their labels, few enough not to touch."""
        if self.scale == "category":
            return list(zip(self.place(range(len(self.labels))), self.labels, strict=True))
        for most in (7, 5, 4, 3, 2):
            values, labels = self._dates(most) if self.scale == "date" else self._numbers(most)
            if len(labels) * (max(map(len, labels), default=0) + 1) <= _ROOM:
                break
        return list(zip(self.place(values), labels, strict=True))

    def _numbers(self, most: int) -> tuple[Array, list[str]]:
        values = _round_numbers(self.low, self.high, most)
        if self.is_log and self.high > 8 * self.low:
            values = _round_factors(self.low, self.high, most)
        if self.scale == "whole":
            values = values[values == values.round()]
        if self.scale in ("percent", "chance"):
            return values, [f"{100 * value:.10g}%" for value in values]
        is_years = self.low > 1500 and self.high < 2500
        return values, [f"{value:.10g}" if is_years else _short(value) for value in values]

    def _dates(self, most: int) -> tuple[Array, list[str]]:
        unit = next((u for u, days in _DAYS.items() if self.high - self.low > 2.5 * days), "m")
        counts = _round_numbers(self.low / _DAYS[unit], self.high / _DAYS[unit], most)
        dates = np.unique(counts[counts == counts.round()]).astype(int).astype(f"M8[{unit}]")
        days = dates.astype("M8[m]").astype(float) * _DAYS["m"]
        return days, [str(date).replace("T", " ") for date in dates]


def _round_numbers(low: float, high: float, most: int) -> Array:
    """Multiples of 1, 2 or 5 times a power of ten: at most so many steps of them."""
    least = high / most - low / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1) + 0.0


def _round_factors(low: float, high: float, most: int) -> Array:
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), min(math.log10(high) + 1, 307))
    for steps in ((1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
        values = np.outer(powers, steps).ravel()
        values = values[(values >= low) & (values <= high)]
        if len(values) <= most:
            break
    return values[:: -(-len(values) // most) or 1]


def _short(value: float) -> str:
    for unit, suffix in _SUFFIXES:
        if unit <= abs(value) < 1e3 * unit:
            return f"{value / unit:.10g}{suffix}"
    return f"{value:.10g}"
