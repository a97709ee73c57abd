"""A table as a matrix of floats, with one column for each of its own.

A number or date stays as it is, with NaN for a gap. A category becomes its position among the
sorted values seen in training; a gap is one more level if training had any, and all else is −1.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, repeat
from typing import Self

import numpy as np

from tailsvm._errors import ColumnName, DataWarning, InputError, Parameter
from tailsvm._preparation.series import Kind, Series, label_of
from tailsvm._preparation.table import Table
from tailsvm._runtime.arrays import Array

MAX_CATEGORIES = 100_000  # Enough for a country's postcodes. More is an identifier.
_LARGEST = float(np.finfo(float).max)
HELD_AFTER = 2.0  # The ranges beyond its own for which an additive curve follows its trend.
# Plots and scenarios go a little beyond a number's range on purpose.
_RANGES = {"date": 1.0, "number": 2.0}
_LONGEST_TAIL = 10.0  # In ranges. Even under a Cauchy tail, only 1 sample in 11 tops that.
_TRUTHS = dict(
    zip(("no", "n", "false", "f", "yes", "y", "true", "t"), [0.0] * 4 + [1.0] * 4, strict=True)
)
_HELD = "Its curve is held there, or that of an amount on a log scale from ten times its largest. "
_LENIENT = Parameter("missing", "model")
_STRICT = f"Fill or drop them, or use {_LENIENT}"


class ColumnWarning(DataWarning):
    """`counts` and `examples` go by what the column holds: "unseen", "gap" or "range"."""

    counts: dict[str, int]
    examples: dict[str, str]


@dataclass(frozen=True)
class Column:
    """What training showed of a column. Its values ran from `low` to `high`, if that is known."""

    name: str | int
    kind: Kind = "number"
    categories: tuple[str, ...] = field(default=(), repr=False)
    has_gaps: bool = False
    low: float = -math.inf
    high: float = math.inf
    mean: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        if len(self.categories) > MAX_CATEGORIES:
            raise InputError(
                f"Column {self.name!r} has {len(self.categories):,} distinct values, and the limit "
                f"is {MAX_CATEGORIES:,}. Leave an identifier out, or group the rare values."
            )

    @classmethod
    def of(cls, series: Series, is_used: Array) -> Self:
        """Learn from the rows that `is_used` marks."""
        is_missing = series.is_missing
        known, has_gaps = series.values[is_used & ~is_missing], bool((is_missing & is_used).any())
        if series.kind == "category":
            seen = set(compress(series.labels, np.bincount(known).tolist()))
            return cls(series.name, "category", tuple(sorted(seen)), has_gaps)
        low, high = float(known.min(initial=math.inf)), float(known.max(initial=-math.inf))
        return cls(
            series.name,
            series.kind,
            (),
            has_gaps,
            low,
            high,
            float(np.sum(known / max(len(known), 1))),
        )

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        """The column of a table, from those of its partitions."""
        filled = [part for part in parts if not part.is_empty] or parts
        kinds = sorted({part.kind for part in filled})
        if len(kinds) > 1:
            raise InputError(
                f"Column {parts[0].name!r} of X is a {kinds[0]} in some partitions, but a "
                f"{kinds[1]} in others; it must be all numbers, all dates or all text."
            )
        return replace(
            filled[0],
            categories=tuple(sorted({label for part in filled for label in part.categories})),
            has_gaps=any(part.has_gaps for part in parts),
            low=min(part.low for part in filled),
            high=max(part.high for part in filled),
            mean=sum(part.mean / len(filled) for part in filled),
        )

    @property
    def is_empty(self) -> bool:
        return not self.categories if self.kind == "category" else self.low > self.high

    @property
    def n_levels(self) -> int:
        """The number of a category's codes, and 0 for any other column."""
        return len(self.categories) + self.has_gaps if self.kind == "category" else 0

    @property
    def usual(self) -> tuple[float, float]:
        """The limits beyond which an encoded value is remarked on.

        They lie some ranges outside the range: more on the side of a long tail, where new records
        are to be expected, by as much as that side is longer when seen from the mean.
        """
        if self.kind == "category":
            return 0.0, _LARGEST
        width, below, above = self.high - self.low, self.mean - self.low, self.high - self.mean
        if not 0 < width < math.inf:
            return -_LARGEST, _LARGEST
        least = _RANGES[self.kind]
        ratio = max(above, width / 100) / max(below, width / 100)
        down, up = (width * min(max(each, least), _LONGEST_TAIL) for each in (1 / ratio, ratio))
        return self.low - down, self.high + up

    @property
    def followed(self) -> tuple[float, float]:
        """As `usual`, for an additive curve: the limits beyond which it is held."""
        reach = HELD_AFTER * (self.high - self.low)
        return (self.low - reach, self.high + reach) if 0 < reach < math.inf else self.usual

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.categories)}

    def encode(self, series: Series) -> Array:
        if self.kind == "category":
            series, gap = self._as_category(series), len(self.categories) if self.has_gaps else -1
            return np.array([*map(self._codes.get, series.labels, repeat(-1)), gap])[series.values]
        if self.is_empty or (series.kind != self.kind and series.is_missing.all()):
            return np.full(len(series.values), np.nan)
        if series.kind == self.kind:
            return series.values
        read = self._from_text(series.labels) if series.kind == "category" else None
        if read is None:
            raise InputError(
                f"Column {self.name!r} was a {self.kind} in training, but is a {series.kind} here."
            )
        return np.append(read, np.nan)[series.values]

    def _as_category(self, series: Series) -> Series:
        """A series as a category. Numbers and truth values become their labels."""
        if series.kind == "category":
            return series
        distinct, codes = np.unique(series.values, return_inverse=True)
        truths = {"0": "False", "1": "True"} if {*self.categories[:3]} <= {"False", "True"} else {}
        labels = tuple(truths.get(label, label) for label in map(label_of, distinct.tolist()))
        return Series(series.name, "category", np.where(series.is_missing, -1, codes), labels)

    def _from_text(self, labels: tuple[str, ...]) -> list[float] | None:
        """Words for yes and no, in a column that training had as 0 and 1."""
        words = [label.strip().lower() for label in labels]
        is_binary = {self.low, self.high} <= {0, 1, -math.inf, math.inf} and self.kind == "number"
        return [_TRUTHS[word] for word in words] if is_binary and {*words} <= {*_TRUTHS} else None

    def remark(self, series: Series, x: Array, is_held: bool = False) -> ColumnWarning | None:
        """What is unlike training in a series, whose encoded values are x."""
        (low, high), is_missing = self.followed if is_held else self.usual, series.is_missing
        is_new_text = self.is_empty and series.kind == "category"
        outside = "unseen" if self.kind == "category" or is_new_text else "range"
        faults = {
            outside: ((x < low) | (x > high) | is_new_text) & ~is_missing,
            "gap": is_missing & (not self.has_gaps),
        }
        firsts = {kind: int(rows.argmax()) for kind, rows in faults.items() if rows.any()}
        if not firsts:
            return None
        counts = {kind: int(faults[kind].sum()) for kind in firsts}
        examples = {
            kind: f"row {row}" if kind == "gap" else self._shown(series, row)
            for kind, row in firsts.items()
        }
        clauses = (
            f"{self._words(kind)} in {counts[kind]:,} of {len(x):,} rows, such as {examples[kind]}"
            for kind in firsts
        )
        warning = ColumnWarning(
            "Column ", ColumnName(self.name), f" holds {', and '.join(clauses)}."
        )
        warning.counts, warning.examples = counts, examples
        return warning

    def _shown(self, series: Series, row: int) -> str:
        value = series.values[row].item()
        if series.kind == "category":
            return repr(series.labels[value])
        return repr(label_of(value)) if self.kind == "category" else self._text(value)

    def _text(self, value: float) -> str:
        return str(np.datetime64(math.floor(value), "D")) if self.kind == "date" else f"{value:.6g}"

    def _words(self, fault: str) -> str:
        if fault == "range":
            span = f"{self._text(self.low)} to {self._text(self.high)}"
            return f"a value far outside the training range of {span}"
        return (
            "a gap, where training had none,"
            if fault == "gap"
            else "a category not seen in training"
        )


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, table: Table, is_used: Array, missing: str = "model") -> Self:
        """Learn from the rows that `is_used` marks."""
        if missing == "error":
            table.refuse_gaps(_STRICT)
        return cls(tuple(Column.of(series, is_used) for series in table.columns))

    @property
    def names(self) -> list[str | int]:
        return [column.name for column in self.columns]

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return tuple(column.n_levels for column in self.columns)

    @cached_property
    def flagged(self) -> tuple[int, ...]:
        """The positions of the numbers and dates that had gaps in training."""
        return tuple(at for at, c in enumerate(self.columns) if c.has_gaps and not c.n_levels)

    @cached_property
    def _limits(self) -> Array:
        """By `is_held`: each column's lower limit, and its upper one."""
        return np.array([(column.usual, column.followed) for column in self.columns]).transpose(
            1, 2, 0
        )

    def encode(self, table: Table) -> Array:
        is_plain = all(column.kind == "number" and not column.is_empty for column in self.columns)
        if table.matrix is not None and is_plain:
            return table.matrix
        X = np.empty((len(table), len(self.columns)), order="F")
        for at, (column, series) in enumerate(zip(self.columns, table.columns, strict=True)):
            X[:, at] = column.encode(series)
        return X

    def encode_new(
        self, table: Table, missing: str, is_held: bool = False
    ) -> tuple[Array, list[ColumnWarning]]:
        """`encode`, and a warning for each column that is unlike training.

        `is_held` is for additive curves, which follow their trend as far as `Column.followed`.
        """
        if missing == "error":
            table.refuse_gaps(_STRICT)
        X, (low, high), remarks = self.encode(table), self._limits[int(is_held)], []
        by_column = np.asfortranarray(X) if X.shape[1] < 16 else X  # Short rows reduce slowly.
        is_usual = (by_column.min(axis=0) >= low) & (by_column.max(axis=0) <= high)
        for at in np.flatnonzero(~is_usual):
            remark = self.columns[at].remark(table.columns[at], X[:, at], is_held)
            if remark is None:
                continue
            if missing == "error" and "unseen" in remark.counts:
                raise InputError(remark, " Leave those rows out, or use ", _LENIENT, ".")
            unknown = "Nothing is taken as known of that column there."
            far = _HELD * is_held + "Check the units."
            meaning = far if "range" in remark.counts else unknown
            remark.args += (f" {meaning}",)
            remarks.append(remark)
        return X, remarks

    def check_names(self, names: Sequence[str | int], model: str) -> None:
        """Refuse other columns than those of training, in scikit-learn's words."""
        ours, theirs = are_names(self.names), are_names(names)
        if ours and theirs and list(names) != self.names:
            raise InputError(_mismatch(self.names, names))
        if ours != theirs:
            has, fitted = ("does not have valid", "with") if ours else ("has", "without")
            message = f"X {has} feature names, but {model} was fitted {fitted} feature names"
            warnings.warn(message, UserWarning, stacklevel=2)
        if len(names) != len(self.columns):
            raise InputError(
                f"X has {len(names)} features, but {model} is expecting {len(self.columns)} "
                "features as input."
            )


def are_names(names: Sequence[str | int]) -> bool:
    return all(isinstance(name, str) for name in names)


def _mismatch(ours: Sequence[str | int], theirs: Sequence[str | int]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("unseen at fit time", {*theirs} - {*ours}),
        ("seen at fit time, yet now missing", {*ours} - {*theirs}),
    ):
        if names:
            shown = [*sorted(map(str, names))[:5], *["..."] * (len(names) > 5)]
            lines += [f"Feature names {heading}:", *(f"- {name}" for name in shown)]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
