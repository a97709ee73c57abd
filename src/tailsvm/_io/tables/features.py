"""What a training file's columns hold, and which of them are no features."""

import re

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import columns, dates, labels, numbers
from tailsvm._io.tables.grid import RawRows, Source
from tailsvm._io.tables.limits import MAX_CATEGORIES, quote
from tailsvm._io.tables.names import find_name, label_key, name_key
from tailsvm._io.tables.rules import ColumnRule

_ID_NAME = re.compile(
    r"(?i:(?:^|[ _.-])(?:id|no|nr|ref|key)\.?$|(?:(?<!an)num|number|#)$"
    r"|^(?:index|idx|row|rownames|level_[0-9]+|unnamed: [0-9]+)$)|[a-z](?:I[Dd]|No|Nr)$"
    r"|^ID[a-z]{3}|^(?i:id)[ _.]"
)
# The ID of a broker or a region may be a rating factor, but never that of a policy.
_POLICY_ID = re.compile(
    r"(?i)^(?:policy|contract|(?:policy)?holder|customer|client|member|account)[ _.-]?"
    r"(?:id|no|nr|ref|key|num|number|#)\.?$"
)
# Files are often sorted by a time or an amount, which then rises as a case number does.
_MEASURE_NAME = re.compile(
    "(?i)year|month|week|day|date|time|period|quarter|hour|age|duration|amount|sum|value|price"
    "|premium|cost|loss|paid|income|salary|limit|size|area|length|weight|power|count|exposure|^[tx]$"
)
_FEW = 5  # So few values do not show what a column is for.
_FEW_TO_RISE = 20  # Shorter tables are typed by hand, often in the order of a feature.
_PERSON_NAME = re.compile(
    r"(?i)^(?:name|policy|member|account)$|holder$|insured$|customer$|client$|claimant$|e-?mail"
    r"|phone|address|iban|(?:first|last|full|sur|holder|insured|customer|client|claimant)[ _]?name"
)
_ID_SHARE, _KEY_SHARE = 0.9, 0.5  # Of distinct values; above half, most occur only once.
_KEY_ROWS = 10  # A policyholder has a row a year, where a region or a make has many.
_EMPTY = "it is empty"


def default_features(
    grid: RawRows, file: Source, taken: list[int], texts: set[int], notes: list[str]
) -> list[int]:
    """The columns to predict from, sorted by name. `notes` gains a line for each of the others."""
    names = file.names
    reasons = {
        index: "its type cannot be read"
        if index in file.unreadable
        else _why_left_out(grid, index, name, index in texts)
        for index, name in enumerate(names)
        if index not in taken
    }
    for index, reason in reasons.items():
        name = names[index]
        if reason is None and names.count(name) > 1:
            find_name(name, names)  # raises, with both positions
        elif reason and (name or reason != _EMPTY):  # a closing separator is not worth a note
            notes.append(f"Left out column {quote(name) if name else index + 1}: {reason}.")
    chosen = [index for index, reason in reasons.items() if reason is None]
    counters = [i for i in chosen if i not in texts and _counts_rows(grid, i, names[i])]
    if len(counters) < len(chosen):  # Alone, a counter is the time axis of a series.
        reason = "it numbers the rows. To use it, name it in --features"
        notes += [f"Left out column {quote(names[index])}: {reason}." for index in counters]
        chosen = [index for index in chosen if index not in counters]
    return sorted(chosen, key=lambda index: (name_key(names[index]), names[index]))


def _why_left_out(grid: RawRows, index: int, name: str, is_text: bool) -> str | None:
    cells = grid.cells.to_series(index)
    is_id = _ID_NAME.search(name) or _POLICY_ID.search(name)
    if name and cells.dtype.is_numeric() and not is_id:
        return None if cells.null_count() < len(cells) else _EMPTY
    some = columns.sample(cells)
    if not len(some):
        return _EMPTY
    if not name:
        return "it has no name"
    if is_text or len(some) <= _FEW:
        return None
    holds_text = _kind(some, is_target=False) == "text"
    is_named = is_id or (holds_text and _PERSON_NAME.search(name))
    if holds_text or (is_named and _whole_numbers(some) is not None):
        is_wordy = holds_text and columns.mostly(lambda cells: cells.str.contains("[ @]"), some)
        if (
            _distinct_above(_ID_SHARE, grid, index, some)
            or _is_key(grid, index, bool(is_named or is_wordy))
            or (_POLICY_ID.search(name) and len(grid.distinct(index)) > _FEW_TO_RISE)
        ):
            return (
                "it looks like an ID, a name or free text. If it tells policyholders apart, name "
                "it in --id; --features can keep it"
            )
    if not holds_text:
        return None
    if some.n_unique() == 1 and len(labels.common_spellings(grid, index)) == 1:
        has_gaps = labels.filled_labels(grid, index).has_nulls()
        return None if has_gaps else "it has one value only"
    return None


def _is_key(grid: RawRows, index: int, looks_like_one: bool) -> bool:
    """Whether most values occur once; or, if it looks like a key, whether hardly any is common."""
    if len(grid.distinct(index)) <= _FEW_TO_RISE:
        return False
    counts = labels.filled_labels(grid, index).drop_nulls().unique_counts()
    n_rows = int(counts.sum())
    is_rare = counts.filter(counts <= _KEY_ROWS).sum() > _ID_SHARE * n_rows
    return len(counts) > _KEY_SHARE * n_rows or (looks_like_one and is_rare)


def _distinct_above(share: float, grid: RawRows, index: int, some: pl.Series) -> bool:
    """A sample alone would take 100,000 postcodes in a million rows for an ID."""
    if len(some) <= _FEW or some.n_unique() <= share * len(some):
        return False
    return len(grid.distinct(index)) > share * int(columns.is_filled(grid.column(index)).sum())


def _whole_numbers(cells: pl.Series) -> pl.Series | None:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.strip_suffix(".0").cast(pl.Int128, strict=False)
    return None if cells.has_nulls() or (cells != cells.floor()).any() else cells.cast(pl.Float64)


def _counts_rows(grid: RawRows, index: int, name: str) -> bool:
    """Distinct whole numbers: 1 to n in any order, or running one way at an even pace."""
    cells = grid.cells.to_series(index)
    if (
        len(grid) < _FEW_TO_RISE
        or _MEASURE_NAME.search(name)
        or cells.head(1_000).is_duplicated().any()
    ):
        return False
    values = _whole_numbers(cells)
    if values is None or not values.is_unique().all() or _holds_compact_dates(grid, index):
        return False
    ordered = values.sort().to_numpy()
    low, span = ordered[0], ordered[-1] - ordered[0]
    if span == len(values) - 1 and low in (0, 1):
        return True
    # Amounts are skewed, so their median lies far from the middle of their range.
    is_even = abs((ordered[len(values) // 2] - low) / span - 0.5) < 0.2
    return bool(is_even) and (values.is_sorted() or values.is_sorted(descending=True))


def _kind(some: pl.Series, is_target: bool) -> str:
    """Half of the cells decide, so that a stray word is an error and not a category."""
    if columns.mostly(numbers.is_number, some):
        return "number"
    if columns.mostly(dates.is_date, some):
        return "datetime"
    if all(dates.duration(text) is not None for text in some):  # "30 days" may be a label.
        return "number"
    # A target keeps its yes and no, to be predicted in the same words.
    words = columns.TRUTH if is_target else columns.TRUTH | columns.ANSWERS
    return "boolean" if all(label_key(text) in words for text in some.unique()) else "text"


def rule_for(
    grid: RawRows, index: int, name: str, is_text: bool, is_target: bool = False
) -> ColumnRule:
    """A column's kind, as its cells show it. Its categories and spelling are learnt later."""
    cells = grid.cells.to_series(index)
    if not (is_text or is_target) and _holds_compact_dates(grid, index):
        return ColumnRule(name, "datetime")
    if cells.dtype.is_numeric() and cells.null_count() < len(cells):
        return ColumnRule(name, "number")
    some = columns.sample(cells)
    if not len(some):
        raise InputError(f"Column {quote(name)} is empty.")
    kind = "text" if is_text else _kind(some, is_target)
    if kind == "datetime" and is_target:
        raise InputError(f"The target {quote(name)} holds dates; it must hold numbers or classes.")
    if kind == "boolean":  # the sample may have missed a third answer
        known = [*columns.TRUTH, *columns.ANSWERS, *labels.MISSING]
        kind = kind if all(label_key(t) in known for t in grid.distinct(index)) else "text"
    if kind == "text" and not is_text and _distinct_above(_ID_SHARE, grid, index, some):
        raise InputError(
            f"Column {quote(name)} holds text with nearly every value distinct, as in an ID. A "
            "model needs numbers, dates or categories; --id takes a policyholder's."
        )
    # Refused before any work on the labels: case and padding cannot account for so many.
    if kind == "text" and len(grid.distinct(index)) > 2 * MAX_CATEGORIES:
        raise too_many_categories(name)
    return ColumnRule(name, kind)


def _holds_compact_dates(grid: RawRows, index: int) -> bool:
    """As a number, 20240101 would lie 8,870 after 20231231."""
    if not dates.are_compact(columns.sample(grid.cells.to_series(index).head(100))):
        return False
    distinct = grid.distinct(index)
    distinct = numbers.plain(distinct.filter(columns.is_filled(distinct)))
    return len(distinct) > _FEW and dates.are_compact(distinct)


def too_many_categories(name: str) -> InputError:
    """The refusal of a column that is past the limit."""
    return InputError(
        f"Column {quote(name)} has more categories than the limit of {MAX_CATEGORIES:,}. "
        "Group them, or leave the column out of --features."
    )
