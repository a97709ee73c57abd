"""The rules of a rating table in words, and the forms of its dates, for all of its files."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tailsvm._rating.factors import Axis, Bands

if TYPE_CHECKING:
    from tailsvm._rating.table import RatingTable

FORMAT, VERSION = "tailsvm rating table", 1
LOWEST, MISSING, OTHER, EMPTY = "(lowest)", "(missing)", "(other)", "(empty)"
NO, YES = ("no", "n", "false", "f"), ("yes", "y", "true", "t")
SECONDS = 86_400  # In a day.


def rules_of(table: "RatingTable") -> dict[str, str]:
    product = "the base times one relativity from each factor"
    if table.link == "logit":
        price = f"The odds are {product}. The price is the probability, odds / (1 + odds)."
    elif len(table.perils) > 1:
        price = f"The price is the exposure times the sum of the perils' rates: {product}."
    else:
        price = f"The price is the exposure times {product}."
    return {
        "price": price + " Each row's known factor is one more." * table.has_offset,
        "bands": "A band includes its lower end, and stops short of the next band's.",
        "out of range": "The first band has no lower end, and the last no upper end. Any bands "
        "beyond the training range follow the fitted trend.",
        "missing": f"A missing value gets the relativity of {MISSING}. So does empty text, "
        "unless it is a level.",
        "levels": "A label must match exactly, in case, spaces and leading zeros. Any other gets "
        f"the relativity of {OTHER}.",
        "truth": "True or yes is 1, and false or no is 0.",
        "time": "Durations are in days, and times are in UTC.",
    }


def kinds_of(table: "RatingTable") -> dict[str, str]:
    """Each column's kind. A number that ran from 0 to 1 may be a "truth", and so given in words."""
    return {
        str(c.name): "truth" if (c.kind, c.low, c.high) == ("number", 0, 1) else c.kind
        for c in table.columns
    }


def date_of(days: float) -> Any:
    """Days since 1970 as a date, or if they are not whole, as a time to the second."""
    moment = np.datetime64(round(days * SECONDS), "s").item()
    return moment.date() if days % 1 == 0 else moment


def days_of(date: Any) -> float:
    """From a date, a time, or either in ISO form."""
    return float((np.datetime64(date, "ms") - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def markers(labels: Iterable[str]) -> tuple[str, str, str]:
    """(missing), (other) and (empty), in as many brackets as it takes to differ from any label."""
    return markers_of_depth(max(map(depth_of, labels), default=0) + 1)


def markers_of_depth(depth: int) -> tuple[str, str, str]:
    left, right = "(" * (depth - 1), ")" * (depth - 1)
    return left + MISSING + right, left + OTHER + right, left + EMPTY + right


def depth_of(label: str) -> int:
    """The pairs of brackets of a label that looks like a marker, and 0 for any other."""
    depth = label.count("(")
    return depth if depth and label in markers_of_depth(depth) else 0


def shown_cells(axis: Axis, is_date: bool) -> list[Any]:
    """What a person reads for each cell: a band's lower end, a label, or a word in brackets."""
    if isinstance(axis, Bands):
        ends = axis.ends.tolist()
        return [LOWEST, *(map(date_of, ends) if is_date else ends), MISSING]
    missing, other, empty = markers(axis.labels)
    return [*(label or empty for label in axis.labels), missing, other]
