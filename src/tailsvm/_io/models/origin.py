"""What the command line keeps beside a model: how to read its tables, and what was asked for."""

from dataclasses import dataclass
from typing import Any

from tailsvm._io.models import profile
from tailsvm._io.models.profile import Profile, is_pair, tuple_of
from tailsvm._io.models.values import (
    Record,
    is_a,
    is_count,
    is_text,
    is_weight_kind,
    list_of,
    optional,
)
from tailsvm._io.tables.rules import EMPTY_TARGETS, MISSING_MODES, ROLES, ColumnRule, Rules
from tailsvm._preparation.response import WeightKind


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


RECORDS = (
    Record(
        "table_column",
        ColumnRule,
        {
            "name": is_text,
            "kind": is_text,
            "categories": tuple_of(is_text),
            "spelling": optional(is_text),
            "last_year": optional(is_count),
            "is_optional": is_a(bool),
        },
        added={"last_year": 2049, "is_optional": False},
    ),
    Record(
        "table",
        Rules,
        {
            "features": list_of(is_a(ColumnRule)),
            "target": is_a(ColumnRule),
            **dict.fromkeys(ROLES, optional(is_a(ColumnRule))),
            "separator": optional(is_text),
            "missing": MISSING_MODES.__contains__,
            "empty_target": EMPTY_TARGETS.__contains__,
            "sparse_width": is_count,
            "first_index": (None, 0, 1).__contains__,
        },
        split=lambda rules: {"features": list(rules.features)},
        join=_rules,
        added=dict.fromkeys(ROLES)
        | {"missing": "drop", "empty_target": "drop", "sparse_width": 0, "first_index": None},
    ),
    *profile.RECORDS,
    Record(
        "origin",
        Origin,
        {
            "rules": is_a(Rules),
            "weight_kind": is_weight_kind,
            "tail_levels": tuple_of(is_a(float)),
            "command": tuple_of(is_text),
            "levels": tuple_of(is_a(float)),
            "layers": tuple_of(is_pair),
            "profile": optional(is_a(Profile)),
        },
        added={"levels": (), "layers": (), "profile": None},
    ),
)
