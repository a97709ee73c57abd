"""A rating table as JSON."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Axis, Bands, Factor, Levels, Peril
from tailsvm._rating.rules import FORMAT, VERSION, date_of, days_of, rules_of

if TYPE_CHECKING:
    from tailsvm._rating.table import RatingTable

KINDS = ("number", "date", "category")
_RANGE = {"lowest": "low", "highest": "high", "mean": "mean"}


def to_json(table: "RatingTable") -> str:
    dates = {column.name for column in table.columns if column.kind == "date"}

    def axis_entry(axis: Axis) -> dict[str, Any]:
        if isinstance(axis, Levels):
            return {"column": axis.column, "levels": axis.labels}
        ends = axis.ends.tolist()
        return {
            "column": axis.column,
            "ends": [*map(date_of, ends)] if axis.column in dates else ends,
        }

    def peril_entry(peril: Peril) -> dict[str, Any]:
        factors = [
            {"axes": list(map(axis_entry, each.axes)), "relativities": each.relativities.tolist()}
            for each in peril.factors
        ]
        return vars(peril) | {"factors": factors}

    content = {
        "format": FORMAT,
        "version": VERSION,
        "rules": rules_of(table),
        "link": table.link,
        "offset_column": table.offset_column,
        "power": table.power,
        "classes": table.classes,
        "has_exposure": table.has_exposure,
        "columns": list(map(column_entry, table.columns)),
        "perils": list(map(peril_entry, table.perils)),
    }
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False, default=str) + "\n"


def column_entry(column: Column) -> dict[str, Any]:
    """What training showed of a column. It changes no price: it says which values to warn of."""
    entry: dict[str, Any] = {"name": column.name, "kind": column.kind}
    for key, field in _RANGE.items():
        value = getattr(column, field)
        if column.kind == "category" or not math.isfinite(column.high - column.low):
            entry[key] = None
        else:
            entry[key] = date_of(math.floor(value)) if column.kind == "date" else value
    return entry | {"had_missing": column.has_gaps}


def column_of(entry: dict[str, Any]) -> Column:
    if entry["kind"] not in KINDS:
        raise InputError(f"A column's kind is one of {KINDS}, not {entry['kind']!r}.")
    read = days_of if entry["kind"] == "date" else float
    known: dict[str, Any] = {f: read(entry[k]) for k, f in _RANGE.items() if entry[k] is not None}
    return Column(str(entry["name"]), entry["kind"], has_gaps=bool(entry["had_missing"]), **known)


def check_version(version: Any) -> None:
    if version != VERSION:
        raise InputError(
            f"The table is in version {version!r} of its format, and this tailsvm reads version "
            f"{VERSION}. Upgrade tailsvm."
        )


def read(path: Path) -> dict[str, Any]:
    """The fields of the table in a file."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"The file is not JSON: {error}.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError("The file holds no rating table.")
    check_version(content.get("version"))
    try:
        columns = tuple(map(column_of, content["columns"]))
        dates = {column.name for column in columns if column.kind == "date"}
        return {
            "perils": tuple(_peril(entry, dates) for entry in content["perils"]),
            "columns": columns,
            "link": content["link"],
            "offset_column": content["offset_column"] and str(content["offset_column"]),
            "power": content["power"] and float(content["power"]),
            "classes": content["classes"] and tuple(content["classes"]),
            "has_exposure": bool(content.get("has_exposure")),
        }
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"An entry {error} is missing.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"An entry is of the wrong type: {error}.") from None


def _peril(entry: dict[str, Any], dates: set[str | int]) -> Peril:
    def axis_of(axis: dict[str, Any]) -> Axis:
        name = str(axis["column"])
        if "levels" in axis:
            return Levels(name, tuple(axis["levels"]))
        return Bands(name, np.array(list(map(days_of if name in dates else float, axis["ends"]))))

    factors = tuple(
        Factor(tuple(map(axis_of, each["axes"])), np.array(each["relativities"], float))
        for each in entry["factors"]
    )
    return Peril(float(entry["base"]), factors, str(entry["name"]), bool(entry["has_offset"]))
