"""The categories of a text column, whatever their case and padding."""

import re
from collections import Counter
from decimal import Decimal

import polars as pl

from tailsvm._io.tables.grid import RawRows
from tailsvm._io.tables.names import label_key, tidy

# Empty among numbers, dates and booleans. In a text column NA may well be North America.
MISSING = ["", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat"]
EMPTY_LABELS = ("", "#n/a")
_CODE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def filled_labels(grid: RawRows, index: int) -> pl.Series:
    """The cells of a text column, with null for the empty ones."""
    cells = grid.column(index)
    blank = [text for text in grid.distinct(index) if label_key(text) in EMPTY_LABELS]
    return cells.set(cells.is_in(blank).fill_null(False), None) if blank else cells


def identifiers(grid: RawRows, index: int) -> pl.Series:
    """IDs as text, with null for the empty ones. Case counts; padding and leading zeros do not."""
    cells = grid.column(index).str.strip_chars().str.replace(r"^0*([0-9]+)(?:\.0)?$", "${1}")
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def common_spellings(grid: RawRows, index: int) -> tuple[str, ...]:
    """The categories of a column, each in its most frequent spelling."""
    counts = Counter(map(tidy, grid.distinct(index)))
    if len(set(map(label_key, counts))) < len(counts):  # counting takes thrice as long
        counts.clear()
        for text, times in grid.column(index).drop_nulls().value_counts().iter_rows():
            counts[tidy(text)] += times
    rarest_first = sorted(counts, key=lambda text: (counts[text], text))
    spellings = {label_key(text): text for text in rarest_first}
    return tuple(spellings[key] for key in sorted(spellings) if key not in EMPTY_LABELS)


class Vocabulary:
    """Gives each cell the spelling that a model knows."""

    def __init__(self, categories: tuple[str, ...]) -> None:
        self.categories = frozenset(categories)
        # pandas reads a label such as NA as a missing value.
        self.missing_label = next((text for text in categories if label_key(text) in MISSING), None)
        self._by_key: dict[str, str | None] = dict.fromkeys(MISSING)
        self._by_key |= {label_key(text): text for text in categories}
        # A spreadsheet saves postcode 0150 as 150.
        codes = [(Decimal(text), text) for text in categories if _CODE.fullmatch(text)]
        times = Counter(value for value, _ in codes)
        self._by_value = {value: text for value, text in codes if times[value] == 1}

    def labels(self, grid: RawRows, index: int) -> pl.Series:
        """The column in the model's spellings. A new label stays, but a new NA is a gap."""
        cells, distinct = grid.column(index), grid.distinct(index)
        labels = pl.Series([self.label(text) for text in distinct], dtype=pl.String)
        if labels.equals(distinct):
            return cells
        return cells.replace_strict(distinct, labels, default=None, return_dtype=pl.String)

    def label(self, text: str) -> str | None:
        """One cell in the model's spelling."""
        if text in self.categories:
            return text
        key = label_key(text)
        if key in self._by_key:
            return self._by_key[key]
        return self._by_value.get(Decimal(key), tidy(text)) if _CODE.fullmatch(key) else tidy(text)
