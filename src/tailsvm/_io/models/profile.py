"""What a model file keeps of its training rows, so that `evaluate` can tell what has changed."""

from dataclasses import dataclass
from typing import Any

from tailsvm._io.models.values import (
    Check,
    Record,
    is_a,
    is_count,
    is_number,
    is_positive,
    optional,
)


@dataclass(frozen=True)
class ColumnProfile:
    """A feature's training rows, counted up to each edge or by category, and then its gaps."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class Profile:
    """What `evaluate` needs of the training rows. It has no part in predictions."""

    rows: int
    count: float  # The independent rows that they are worth.
    columns: tuple[ColumnProfile, ...]
    marks: tuple[int, ...]  # The hashes of a few rows, by which they are known again.
    repeated: float  # The share of the distinct rows that occur more than once.
    dispersion: float = 0.0  # Of a model of the mean.
    log_size: tuple[float, float] | None = None  # The mean over its claims, and that's variance.
    bias: float = 0.0  # Of a regression: the share of rows above its curve, less a half.
    # Those of the marked rows without their targets, if these are so plain that they may recur.
    risks: tuple[int, ...] = ()


def tuple_of(check: Check) -> Check:
    return lambda value: isinstance(value, tuple) and all(map(check, value))


def is_pair(value: Any) -> bool:
    return tuple_of(is_number)(value) and len(value) == 2


RECORDS = (
    Record(
        "column_profile",
        ColumnProfile,
        {"edges": tuple_of(is_number), "counts": tuple_of(is_count)},
    ),
    Record(
        "profile",
        Profile,
        {
            "rows": is_positive,
            "count": is_positive,
            "columns": tuple_of(is_a(ColumnProfile)),
            "marks": tuple_of(is_count),
            "repeated": is_number,
            "dispersion": is_number,
            "log_size": optional(is_pair),
            "bias": is_number,
            "risks": tuple_of(is_count),
        },
        added={"risks": ()},
    ),
)
