"""What the command line keeps beside a model: how to read its tables, and what was asked for."""

from dataclasses import dataclass
from typing import Any

from tailsvm._io.models.values import (
    Check,
    Record,
    is_a,
    is_count,
    is_number,
    is_positive,
    is_text,
    is_weight_kind,
    list_of,
    optional,
)
from tailsvm._io.tables.rules import MISSING_MODES, ColumnRule, Rules
from tailsvm._preparation.response import WeightKind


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


@dataclass(frozen=True)
class Origin:
    """`tail_levels`, `levels` and `layers` are what a tail model or a distribution is to report."""

    rules: Rules
    weight_kind: WeightKind = "sampling"
    tail_levels: tuple[float, ...] = ()
    command: tuple[str, ...] = ()  # The words after `tailsvm`.
    levels: tuple[float, ...] = ()
    layers: tuple[tuple[float, float], ...] = ()  # Limits and attachments.
    profile: Profile | None = None

    def __post_init__(self) -> None:
        if self.profile and len(self.profile.columns) != len(self.rules.features):
            raise ValueError("the profile is not one of the table's features")


def _rules(features: list[ColumnRule], **others: Any) -> Rules:
    return Rules(tuple(features), **others)


def _tuple_of(check: Check) -> Check:
    return lambda value: isinstance(value, tuple) and all(map(check, value))


def _is_pair(value: Any) -> bool:
    return _tuple_of(is_number)(value) and len(value) == 2


_ROLE = optional(is_a(ColumnRule))
RECORDS = (
    Record(
        "table_column",
        ColumnRule,
        {
            "name": is_text,
            "kind": is_text,
            "categories": _tuple_of(is_text),
            "spelling": optional(is_text),
            "last_year": optional(is_count),
        },
        added={"last_year": 2049},
    ),
    Record(
        "table",
        Rules,
        {
            "features": list_of(is_a(ColumnRule)),
            "target": is_a(ColumnRule),
            "weights": _ROLE,
            "separator": optional(is_text),
            "exposure": _ROLE,
            "limit": _ROLE,
            "deductible": _ROLE,
            "missing": MISSING_MODES.__contains__,
        },
        split=lambda rules: {"features": list(rules.features)},
        join=_rules,
        added={"exposure": None, "limit": None, "deductible": None, "missing": "drop"},
    ),
    Record(
        "column_profile",
        ColumnProfile,
        {"edges": _tuple_of(is_number), "counts": _tuple_of(is_count)},
    ),
    Record(
        "profile",
        Profile,
        {
            "rows": is_positive,
            "count": is_positive,
            "columns": _tuple_of(is_a(ColumnProfile)),
            "marks": _tuple_of(is_count),
            "repeated": is_number,
            "dispersion": is_number,
            "log_size": optional(_is_pair),
            "bias": is_number,
        },
    ),
    Record(
        "origin",
        Origin,
        {
            "rules": is_a(Rules),
            "weight_kind": is_weight_kind,
            "tail_levels": _tuple_of(is_a(float)),
            "command": _tuple_of(is_text),
            "levels": _tuple_of(is_a(float)),
            "layers": _tuple_of(_is_pair),
            "profile": optional(is_a(Profile)),
        },
        added={"levels": (), "layers": (), "profile": None},
    ),
)
