"""What the commands say of the columns and the rows that they have read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import columns
from tailsvm._io.tables.limits import count, listing, quote
from tailsvm._io.tables.rules import ColumnRule


class NoRows(InputError):
    """A table has no row that can be used. In a folder, the other files may have some."""


def describe_column(column: ColumnRule, values: pl.Series) -> str:
    """A line on how a column was read, from which a misreading can be seen."""
    if values.null_count() == len(values):
        detail = "empty"
    elif column.kind == "text" and not column.categories:
        detail = count(values.drop_nulls().n_unique(), "distinct ID")
    elif column.kind == "text":
        size = len(column.categories)
        labels = listing([quote(category) for category in column.categories])
        detail = f"text, {size:,} {'category' if size == 1 else 'categories'}: {labels}"
    elif column.kind == "boolean":
        detail = "true or false"
    elif column.kind == "number":
        detail = f"numbers from {_short(values.min())} to {_short(values.max())}"
    else:
        detail = f"dates from {values.min()!s} to {values.max()!s}"
    if column.spelling:
        detail += f", written with {(columns.MARK_NAMES | columns.ORDER_NAMES)[column.spelling]}"
    return f"Column {quote(column.name)}: {detail}."


def _short(number: Any) -> str:
    """Seven digits, or all of a larger amount with its cents."""
    return f"{round(number, 2):.15g}" if abs(number) >= 1e5 else f"{number:.7g}"


def usable_rows(
    rows: pl.Series, needed: Mapping[str, pl.Series], sizes: Mapping[str, pl.Series]
) -> tuple[pl.Series, str]:
    """Which rows have all `needed` values and positive `sizes`, and a line on the rest."""
    used = columns.all_filled(needed.values())
    where = _by_column(Counter({name: values.null_count() for name, values in needed.items()}))
    if not used.any():
        raise NoRows(
            f"Every row has an empty cell ({where}). Choose other --features, or --missing model."
        )
    lost = {f"an empty or NA cell ({where})": ~used}
    for role, values in sizes.items():
        reason = f"{'a weight' if role == 'weights' else 'an exposure'} of zero"
        lost[reason] = used & (values == 0)
        if not (used := used & ~lost[reason]).any():
            raise NoRows(f"Every complete row has {reason}.")
    note = f"Used {count(int(used.sum()), 'row')}{'; none was left out' * used.all()}."
    for reason, is_lost in lost.items():
        if numbers := rows.filter(is_lost).cast(pl.String).to_list():
            note += f" Left out {count(len(numbers), 'row')} with {reason}: row {listing(numbers)}."
    return used, note


def _by_column(counts: Counter[str]) -> str:
    return listing([f"{n:,} in {quote(name)}" for name, n in counts.most_common() if n])


class Tally:
    """The gaps and the new categories among the features, summed over a file's pieces."""

    def __init__(self) -> None:
        self._gaps: Counter[str] = Counter()
        self._new: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, features: Sequence[ColumnRule], values: Mapping[str, pl.Series]) -> None:
        """Count some more rows, whose `values` are by the features' names."""
        for column in (each for each in features if each.name in values):
            own = values[column.name].alias("")  # polars takes a name like "*" for a pattern.
            self._gaps[column.name] += own.null_count()
            if len(new := own.filter(columns.is_new(column, own))):
                self._new[column.name] += len(new)
                self._examples.setdefault(column.name, new[0])

    def lines(self) -> list[str]:
        """A line on the gaps and one on the new categories, where there are any."""
        new = [
            f"{count(n, 'row')} in {quote(name)} (such as {quote(self._examples[name])})"
            for name, n in self._new.most_common()
        ]
        gaps = _by_column(self._gaps)
        return [
            *[f"Empty cells, which the model takes as missing: {gaps}."] * bool(gaps),
            *[f"Warning: Categories not seen in training count as unknown: {listing(new)}."]
            * bool(new),
        ]
