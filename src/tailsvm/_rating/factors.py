"""The parts of a rating table. A peril's rate is its base times one relativity from each factor.

A factor has a relativity for each combination of its axes' cells, and every value of a column
lies in exactly one cell of an axis.
"""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array

BASE = "base"


@dataclass(frozen=True, eq=False)
class Bands:
    """Cells of a number or a date: below the rising `ends`, from each of them on, and missing."""

    column: str
    ends: Array

    def __post_init__(self) -> None:
        ends = self.ends
        if not (ends.ndim == 1 and np.isfinite(ends).all() and (ends[1:] > ends[:-1]).all()):
            raise InputError(f"The ends of the bands of {self.column!r} must be finite, and rise.")

    def __len__(self) -> int:
        return len(self.ends) + 2

    def cells(self, x: Array) -> Array:
        return np.searchsorted(self.ends, x, side="right") + np.isnan(x)  # NaN sorts last.

    def joined(self, other: Any) -> Self:
        return replace(self, ends=np.union1d(self.ends, other.ends))

    def cells_of(self, finer: Any) -> Array:
        """The cell in which each of the cells of other bands starts."""
        return self.cells(np.concatenate([[-np.inf], finer.ends, [np.nan]]))


@dataclass(frozen=True, eq=False)
class Levels:
    """Cells of a category: each of the `labels`, missing, and any other label."""

    column: str
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        is_text = all(isinstance(label, str) for label in self.labels)
        if not is_text or len(set(self.labels)) < len(self.labels):
            raise InputError(f"The levels of {self.column!r} must be text, and differ.")

    def __len__(self) -> int:
        return len(self.labels) + 2

    def cells(self, codes: Array) -> Array:
        """In a table, a category's codes are its cells."""
        return codes

    def joined(self, other: Any) -> Self:
        return replace(self, labels=tuple(dict.fromkeys(self.labels + other.labels)))

    def respelt_in(self, other: "Levels") -> dict[str, str]:
        """The labels that the other has only in another case, spacing or form of accents."""

        def key(label: str) -> str:
            return " ".join(unicodedata.normalize("NFKC", label).casefold().split())

        ours, theirs = set(self.labels), set(other.labels)
        spare = {key(label): label for label in other.labels if label and label not in ours}
        own = (label for label in self.labels if label and label not in theirs)
        return {label: spare[key(label)] for label in own if key(label) in spare}

    def cells_of(self, finer: Any) -> Array:
        """The cell that holds each of the cells of an axis with more labels."""
        cells, missing = {label: at for at, label in enumerate(self.labels)}, len(self.labels)
        listed = [cells.get(label, missing + 1) for label in finer.labels]
        return np.array([*listed, missing, missing + 1])


Axis = Bands | Levels


def joined(axes: Iterable[Axis]) -> dict[str, Axis]:
    """For each column, the axis with all the ends or labels of its axes."""
    found: dict[str, Axis] = {}
    for axis in axes:
        found[axis.column] = found.get(axis.column, axis).joined(axis)
    return found


@dataclass(frozen=True, eq=False)
class Factor:
    """`relativities` has a dimension for each axis. With several, it is an interaction."""

    axes: tuple[Axis, ...]
    relativities: Array

    def __post_init__(self) -> None:
        shape, values = tuple(map(len, self.axes)), self.relativities
        if not shape or len(set(self.columns)) < len(shape):
            raise InputError(f"Factor {self.name!r} must name one or more columns, each once.")
        if values.shape != shape:
            raise InputError(
                f"Factor {self.name!r} has cells of shape {shape}, but relativities of shape "
                f"{values.shape}."
            )
        if not (is_good := (values > 0) & (values < math.inf)).all():
            raise InputError(
                f"The relativities of {self.name!r} must be positive numbers; one is "
                f"{values[~is_good][0]:g}."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(axis.column for axis in self.axes)

    @property
    def name(self) -> str:
        return " × ".join(self.columns)

    def on(self, axes: Sequence[Axis]) -> "Factor":
        """The same factor on finer axes of its columns, which may come in another order."""
        order = [self.columns.index(axis.column) for axis in axes]
        cells = [self.axes[at].cells_of(axis) for at, axis in zip(order, axes, strict=True)]
        return Factor(tuple(axes), self.relativities.transpose(order)[np.ix_(*cells)])

    def merged(self, other: "Factor") -> "Factor | None":
        """The product as one factor, if both have the same columns and that takes no more cells."""
        if set(self.columns) != set(other.columns):
            return None
        axes = tuple(joined(self.axes + other.axes).values())
        if math.prod(map(len, axes)) > self.relativities.size + other.relativities.size:
            return None
        return Factor(axes, self.on(axes).relativities * other.on(axes).relativities)


@dataclass(frozen=True, eq=False)
class Peril:
    """One product of factors. If it `has_offset`, each row's known factor is one more."""

    base: float
    factors: tuple[Factor, ...] = ()
    name: str = ""
    has_offset: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.base < math.inf:
            raise InputError(f"A rating table's base must be a positive number; got {self.base!r}.")

    def times(self, other: "Peril") -> "Peril":
        if self.has_offset and other.has_offset:
            raise InputError(
                "Both tables were fitted with an offset, and a product takes only one."
            )
        factors = list(self.factors)
        for factor in other.factors:
            for at, own in enumerate(factors):
                if merged := own.merged(factor):
                    factors[at] = merged
                    break
            else:
                factors.append(factor)
        factors.sort(key=lambda factor: len(factor.axes))
        name = " × ".join(dict.fromkeys(filter(None, [self.name, other.name])))
        has_offset = self.has_offset or other.has_offset
        return Peril(self.base * other.base, tuple(factors), name, has_offset)

    @property
    def names(self) -> list[str]:
        """Of the base, and of each factor."""
        return distinct([BASE, *(factor.name for factor in self.factors)])


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that an earlier one has taken."""
    found: dict[str, None] = {}
    for name in names:
        options = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        found[next(each for each in options if each not in found)] = None
    return list(found)
