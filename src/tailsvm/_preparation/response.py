"""All that a row has beside its x, and the rules for weights."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from tailsvm._errors import AtRows, InputError
from tailsvm._preparation.series import read_numbers
from tailsvm._runtime.arrays import Array

#: Whether a weight counts observations, or only says how much its one observation matters.
WeightKind = Literal["repeats", "sampling"]

_EXTREME = 1e100  # A product of three such numbers is still finite.


@dataclass(frozen=True, eq=False)
class Response:
    """Equally long columns, which are taken, sorted and merged together.

    `offset` is added to the fitted function. `censored` is true where the value is at least y.
    `truncated_at` is the amount under which the row would not have been recorded.
    `exposure` is the time or volume over which y has added up.
    `groups` identifies each row's risk or policyholder, and is NaN for a row that stands alone.
    """

    y: Array
    weights: Array
    weight_kind: WeightKind = "repeats"
    offset: Array | None = None
    censored: Array | None = None
    truncated_at: Array | None = None
    exposure: Array | None = None
    groups: Array | None = None

    @classmethod
    def read(
        cls,
        y: Any,
        sample_weight: Any = None,
        *,
        weight_kind: WeightKind = "repeats",
        offset: Any = None,
        censored: Any = None,
        truncated_at: Any = None,
        name: str = "y",
    ) -> Self:
        """Check a caller's columns. Any but y, which messages call `name`, may be one value."""
        check_weight_kind(weight_kind)
        values = read_numbers(y, name)
        given = {"offset": offset, "censored": censored, "truncated_at": truncated_at}
        columns = {
            key: per_row(column, key, len(values))
            for key, column in given.items()
            if column is not None
        }
        if censored is not None:
            if not np.isin(columns["censored"], (0, 1)).all():
                raise InputError("censored must be true or false in every row.")
            columns["censored"] = columns["censored"] > 0
        return cls(values, checked_weights(sample_weight, len(values)), weight_kind, **columns)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = _columns(parts[0])
        joined: dict[str, Any] = {
            name: np.concatenate([vars(part)[name] for part in parts]) for name in names
        }
        return replace(parts[0], **joined)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def p(self) -> Array:
        return self.weights / self.total

    @property
    def count(self) -> float:
        """The independent observations that the rows are worth: Σw, or Kish's (Σw)² / Σw²."""
        return self.total if self.weight_kind == "repeats" else float(1 / (self.p @ self.p))

    @property
    def keys(self) -> list[Array]:
        """The columns in which rows must agree to be repeats of each other."""
        return [column for name, column in _columns(self).items() if name != "weights"]

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: column[rows] for name, column in _columns(self).items()})

    def merged(self) -> Self:
        """The rows that have weight, sorted by y, with repeats merged."""
        return self.grouped(())[0]

    def grouped(self, leading: Iterable[Array]) -> tuple[Self, Array, Array]:
        """Sort by the `leading` columns and then by the own, and merge repeats into weights.

        Also returns a given row for each merged one, and each given row's place among the merged,
        or −1 if it has no weight. Rows with sampling weights are observations, and stay apart.
        """
        weights = self.weights
        kept = np.flatnonzero(weights > weights.max() / _EXTREME)
        order, is_new = _sorted(kept, chain(leading, self.keys))
        if not is_new.all():  # Sum each row's weights in a fixed order.
            order = order[np.lexsort((weights[order], np.cumsum(is_new)))]
        is_new |= self.weight_kind == "sampling"
        origin = np.full(len(self), -1)
        origin[order] = np.cumsum(is_new) - 1
        first, totals = order[is_new], np.add.reduceat(weights[order], np.flatnonzero(is_new))
        return replace(self.take(first), weights=totals), first, origin


def _columns(response: Response) -> dict[str, Any]:
    return {name: each for name, each in vars(response).items() if isinstance(each, np.ndarray)}


def _sorted(rows: Array, columns: Iterable[Array]) -> tuple[Array, Array]:
    """The rows in order, and where each new distinct row begins. Only ties meet later columns."""
    is_new = np.zeros(len(rows), bool)
    is_new[0] = True
    tied = np.arange(len(rows))
    for column in _packed(columns):
        values, group = np.fmin(column[rows[tied]], np.inf), np.cumsum(is_new[tied])  # Gaps tie.
        order = np.argsort(values)
        if group[-1] > 1:
            rank = np.empty(len(order), int)
            rank[order] = np.arange(len(order))
            order = np.argsort(group * len(order) + rank)
        rows[tied], values = rows[tied[order]], values[order]
        is_new[tied[1:]] |= values[1:] != values[:-1]
        tied = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
        if len(tied) == 0:
            break
    return rows, is_new


def _packed(columns: Iterable[Array]) -> Iterator[Array]:
    """Columns that sort as these do. A run of them with whole numbers becomes one."""
    key, size = None, 1.0
    for column in columns:
        low = float(column.min())
        count = float(column.max()) - low + 1
        is_whole = count < 2**31 and np.array_equal(np.floor(column), column)
        if key is not None and not (is_whole and size * count < 2**53):
            yield key
            key, size = None, 1.0
        if not is_whole:
            yield column
            continue
        key, size = (column - low if key is None else key * count + (column - low)), size * count
    if key is not None:
        yield key


def per_row(values: Any, name: str, n_rows: int) -> Array:
    """One finite number for each row, from a column or from one value for all."""
    array = np.asanyarray(values)
    if array.ndim == 0:
        return np.repeat(read_numbers(array.reshape(1), name), n_rows)
    if array.shape != (n_rows,):
        raise InputError(f"{name} has shape {array.shape}, but there are {n_rows} rows.")
    return read_numbers(values, name)


def checked_weights(sample_weight: Any, n_rows: int, allow_all_zero: bool = False) -> Array:
    """A weight for each row. A part of a table is allowed to have none."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = per_row(sample_weight, "sample_weight", n_rows)
    if weights.min(initial=0) < 0:
        row = int(np.argmin(weights))
        raise InputError(
            "sample_weight must not be negative; ", AtRows(row), f" has {weights[row]:g}."
        )
    if not weights.any():
        if not allow_all_zero:
            raise InputError("Every sample_weight is zero; at least one must be positive.")
    elif not 1 / _EXTREME < weights.max() < _EXTREME:
        raise InputError(f"sample_weight counts repeats; {weights.max():g} is too extreme a count.")
    return weights


def check_weight_kind(weight_kind: Any) -> None:
    if not (isinstance(weight_kind, str) and weight_kind in ("repeats", "sampling")):
        raise InputError(f"weight_kind must be one of 'repeats', 'sampling'; got {weight_kind!r}.")
