"""A model file as the commands need it, even one that was saved from Python."""

from pathlib import Path
from typing import Any

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._io.models import Origin, read_model
from tailsvm._io.tables import Column, Rules
from tailsvm._io.tables.names import label_key
from tailsvm._report.case import machine_of, task_of

_KINDS = {"number": "number", "date": "datetime", "category": "text"}
_TAIL_LEVELS = (0.99, 0.999)


def open_model(path: Path) -> tuple[Any, Origin]:
    """A model from Python knows its features; its target's name is left empty."""
    content = read_model(path)
    model, machine = content.model, machine_of(content.model)
    if content.origin is not None:
        return model, content.origin
    if not hasattr(machine, "feature_names_in_"):
        raise InputError(
            f"The model in {path} has no column names to look for in a table. Use it from Python, "
            "or fit it to a data frame."
        )
    columns = describe(model).columns
    for column in columns:
        if len(set(map(label_key, column.categories))) < len(column.categories):
            raise InputError(
                f"The model in {path} has categories of {column.name!r} that differ only in case "
                "or padding, which a table does not tell apart. Use it from Python."
            )
    features = tuple(Column(c.name, _KINDS[c.kind], c.categories) for c in columns)
    levels = _TAIL_LEVELS if task_of(model) == "tail" else ()
    return model, Origin(Rules(features, _target(model)), "repeats", levels)


def _target(model: Any) -> Column:
    classes: list[Any] = model.classes_.tolist() if hasattr(model, "classes_") else [0.0]
    if isinstance(classes[0], str):
        return Column("", "text", tuple(classes))
    return Column("", "boolean" if isinstance(classes[0], bool) else "number")
