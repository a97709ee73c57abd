"""A model file as the commands need it, even one that was saved from Python."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tailsvm._cli.requests import flag
from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, Model, describe
from tailsvm._io.models import Origin, read_model
from tailsvm._io.tables import ColumnRule, Rules
from tailsvm._io.tables.limits import count, quote
from tailsvm._io.tables.names import label_key

_KINDS = {"number": "number", "date": "datetime", "category": "text"}
_TAIL_LEVELS = (0.99, 0.999)  # Usual ones, for a tail model from Python, which names none.
_ROLE_KINDS = {"exposure": "mean", "limit": "distribution", "deductible": "distribution"}
_FITTED_WITH = {
    "mean": "--family poisson, gamma or tweedie",
    "distribution": "--distribution",
    "tail": "--tail",
    "quantiles": "--quantiles",
}
_NOUNS = {
    "regression": "a robust regression",
    "quantiles": "a model of some quantiles",
    "tail": "a tail model",
    "classification": "a classifier",
    "mean": "a model of the mean",
    "distribution": "a distribution",
}


@dataclass(frozen=True, eq=False)
class Saved:
    """`origin` has the names of columns that the command's flags gave."""

    path: Path
    model: Any
    origin: Origin

    @property
    def kind(self) -> str:
        """The kind of model."""
        return describe(self.model).kind

    def require(self, name: str, *kinds: str) -> None:
        """Refuse a flag, by its field's name, unless the model is of one of these kinds."""
        if self.kind not in kinds:
            raise InputError(
                f"{flag(name)} does not fit {self.path}, which holds {_NOUNS[self.kind]}. Leave it "
                f"out, or fit the model with {', or with '.join(_FITTED_WITH[k] for k in kinds)}."
            )

    def require_target(self) -> None:
        """Refuse a model from Python unless `--target` was given."""
        if not self.origin.rules.target.name:
            raise InputError("This model was saved from Python, so --target must name its target.")


def open_model(
    path: Path, missing: str | None, target: str | None = None, **roles: str | None
) -> Saved:
    """Read a model file, and apply a command's flags to its rules.

    Parameters
    ----------
    path : Path
    missing : {"model", "drop", "error", "as fitted"} or None
        None is "model", unless the fit had "error".
    target, **roles : str or None
        Other names for columns. "1" and "none" mean that a role has no column.

    Returns
    -------
    Saved
    """
    content = read_model(path)
    if not isinstance(content.model, Model):
        raise InputError(f"{path} holds a Pareto tail, which only Python uses. Try `tailsvm fit`.")
    saved = Saved(path, content.model, content.origin or _origin_of(describe(content.model), path))
    rules = saved.origin.rules
    changes: dict[str, Any] = {"target": replace(rules.target, name=target or rules.target.name)}
    if missing != "as fitted":
        changes["missing"] = missing or ("error" if rules.missing == "error" else "model")
    for role, name in roles.items():
        if name is not None:
            saved.require(role, _ROLE_KINDS.get(role, saved.kind))
            changes[role] = None if name in ("1", "none") else ColumnRule(name, "number")
    if content.origin is None and saved.kind == "mean" and roles.get("exposure") is None:
        say("Each row counts as one unit of exposure. If the fit had exposures, give --exposure.")
    rules = replace(rules, **changes)
    names = [column.name for column in rules.columns]
    for role, name in {"target": target, **roles}.items():
        if name is not None and names.count(name) > 1:
            raise InputError(f"{flag(role)} needs a column of its own; the model uses {name!r}.")
    return replace(saved, origin=replace(saved.origin, rules=rules))


def _origin_of(about: Description, path: Path) -> Origin:
    """A model from Python knows its features; its target's name is left empty."""
    for column in about.columns:
        if not isinstance(column.name, str):
            raise InputError(
                f"The model in {path} has no column names to look for in a table. Use it from "
                "Python, or fit it to a data frame."
            )
        if len(set(map(label_key, column.categories))) < len(column.categories):
            raise InputError(
                f"The model in {path} has categories of {column.name!r} that differ only in case "
                "or padding, which a table does not tell apart. Use it from Python."
            )
    features = tuple(ColumnRule(str(c.name), _KINDS[c.kind], c.categories) for c in about.columns)
    is_classifier = about.kind == "classification"
    classes: list[Any] = np.asarray(about.classes).tolist() if is_classifier else [0.0]
    if isinstance(classes[0], str):
        target = ColumnRule("", "text", tuple(classes))
    else:
        target = ColumnRule("", "boolean" if isinstance(classes[0], bool) else "number")
    return Origin(Rules(features, target), "repeats", _TAIL_LEVELS * (about.kind == "tail"))


class Novelties:
    """The amounts and dates far outside their training range, summed over a file's pieces."""

    def __init__(self, model: Any) -> None:
        self._about = describe(model)
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, X: pl.DataFrame) -> None:
        """Count some more rows."""
        for warning in self._about.fitted.encode(X)[1] if len(X) else ():
            if "range" in warning.counts:
                self._counts[str(warning.column)] += warning.counts["range"]
                self._examples.setdefault(str(warning.column), warning.examples["range"])

    def lines(self) -> list[str]:
        """A line for each such column."""
        return [
            f"Warning: Column {quote(name)} lies far outside its training range in "
            f"{count(n, 'row')}, such as {self._examples[name]}. Their predictions are guesses."
            for name, n in self._counts.items()
        ]
