"""What the command line keeps beside a model: how to read its tables, and what was asked for."""

from dataclasses import dataclass
from typing import Literal

from tailsvm._io.models.values import (
    Check,
    Record,
    is_a,
    is_text,
    is_weight_kind,
    list_of,
    optional,
)
from tailsvm._io.tables.rules import Column, Rules

WeightKind = Literal["repeats", "sampling"]


@dataclass(frozen=True)
class Origin:
    rules: Rules
    weight_kind: WeightKind = "sampling"
    tail_levels: tuple[float, ...] = ()  # Where a tail model reports its risk measures.
    command: tuple[str, ...] = ()  # The words after `tailsvm`.


def _rules(features: list[Column], target: Column, weights: Column, separator: str) -> Rules:
    return Rules(tuple(features), target, weights, separator, missing="drop")


def _tuple_of(kind: type) -> Check:
    return lambda value: isinstance(value, tuple) and all(isinstance(v, kind) for v in value)


RECORDS = (
    Record(
        "table_column",
        Column,
        {
            "name": is_text,
            "kind": is_text,
            "categories": _tuple_of(str),
            "spelling": optional(is_text),
        },
    ),
    Record(
        "table",
        Rules,
        {
            "features": list_of(is_a(Column), least=1),
            "target": is_a(Column),
            "weights": optional(is_a(Column)),
            "separator": optional(is_text),
        },
        split=lambda rules: {"features": list(rules.features)},
        join=_rules,
    ),
    Record(
        "origin",
        Origin,
        {
            "rules": is_a(Rules),
            "weight_kind": is_weight_kind,
            "tail_levels": _tuple_of(float),
            "command": _tuple_of(str),
        },
    ),
)
