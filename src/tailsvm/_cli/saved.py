"""A model file as the commands need it, even one that was saved from Python."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tailsvm._additive.kernel import Additive
from tailsvm._cli.advice import rewording
from tailsvm._cli.requests import flag
from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, Model, describe
from tailsvm._io.models import ModelFile, Origin, read_model
from tailsvm._io.tables import ColumnRule, Rules
from tailsvm._io.tables.limits import count, quote
from tailsvm._io.tables.names import label_key
from tailsvm._io.tables.rules import SHARED_ROLES, role_rule
from tailsvm._preparation.series import read_column
from tailsvm._rating.table import SUFFIXES, RatingTable

_KINDS = {"number": "number", "date": "datetime", "category": "text"}
_TAIL_LEVELS = (0.99, 0.999)  # Usual ones, for a tail model from Python, which names none.
# By the ability of a `Description`: the flags of `fit` that give a model which has it.
_FITTED_WITH = {
    "mean": "--family poisson, gamma or tweedie",
    "mean_interval": "--family poisson, gamma or tweedie",
    "explain": "--family",
    "relativities": "--family",
    "distribution": "--distribution",
    "shortfall": "--tail or --distribution",
    "quantiles": "--quantiles, --tail or --distribution",
}
_ROLE_NEEDS = {
    "exposure": ["mean"],
    "offset": ["mean"],
    "id": ["relativities", "distribution"],
    "limit": ["distribution"],
    "deductible": ["distribution"],
    "maximum": ["distribution"],
}


@dataclass(frozen=True, eq=False)
class Saved:
    """`origin` has the names of columns that the command's flags gave."""

    path: Path
    model: Any
    origin: Origin

    @cached_property
    def about(self) -> Description:
        """What the model can do."""
        return describe(self.model)

    def require(self, name: str, *abilities: str) -> None:
        """Refuse a flag, by its field's name, unless the model has one of these abilities."""
        if abilities and not any(getattr(self.about, each) for each in abilities):
            raise InputError(
                f"{flag(name)} does not fit {self.path}. Leave it out, or fit the model with "
                f"{', or with '.join(_FITTED_WITH[each] for each in abilities)}."
            )

    def require_target(self) -> None:
        """Refuse a rating table or a model from Python without `--target` and its `--exposure`."""
        rules = self.origin.rules
        if not rules.target.name:
            raise InputError(f"{self.path} does not know its target's name. Give --target.")
        _require_role(self, rules, "exposure", "1")


def open_model(
    path: Path,
    missing: str | None,
    target: str | None = None,
    empty_target: str | None = None,
    **roles: str | None,
) -> Saved:
    """Read a model file, and apply a command's flags to its rules.

    `missing` may be "as fitted"; None is "model", unless the fit had "error". `target` and `roles`
    are other names for columns, where "1" and "none" mean that a role has no column.
    """
    saved = read_saved(path)
    rules = saved.origin.rules
    changes: dict[str, Any] = {"target": replace(rules.target, name=target or rules.target.name)}
    changes["empty_target"] = empty_target or rules.empty_target
    if missing != "as fitted":  # The rows are new risks, unless --id says otherwise.
        changes["missing"] = missing or ("error" if rules.missing == "error" else "model")
        changes |= {"id": None, "date": None}
    changes["waived"] = tuple(role for role, name in roles.items() if name in ("1", "none"))
    for role, name in roles.items():
        if name is not None:
            saved.require(role, *_ROLE_NEEDS.get(role, ()))
            changes[role] = None if role in changes["waived"] else role_rule(role, name)
    is_unnamed = not saved.origin.rules.target.name and roles.get("exposure") is None
    if is_unnamed and saved.about.mean and not (target and _was_fitted_with(saved, "exposure")):
        say("Each row counts as one unit of exposure, unless --exposure names a column.")
    rules = replace(rules, **changes)
    _require_role(saved, rules, "offset", "1")
    _require_role(saved, rules, "maximum", "none")
    names = [c.name for c in (*rules.features, rules.target, *rules.roles.values())]
    for role, name in {"target": target, **roles}.items():
        if name is not None and role not in SHARED_ROLES and names.count(name) > 1:
            raise InputError(f"{flag(role)} needs a column of its own; the model uses {name!r}.")
    return replace(saved, origin=replace(saved.origin, rules=rules))


def _was_fitted_with(saved: Saved, role: str) -> bool:
    return any(getattr(saved.model, f"has_{role}{ending}", False) for ending in ("", "_"))


def _require_role(saved: Saved, rules: Rules, role: str, none: str) -> None:
    if _was_fitted_with(saved, role) and role not in (*rules.roles, *rules.waived):
        raise InputError(
            f"{saved.path} was fitted with its rows' {role}. Give --{role} COLUMN, or "
            f"--{role} {none} if these rows have none."
        )


def rating_table_of(model: Any, rules: Rules, **settings: Any) -> RatingTable:
    """The model's table, which knows the name of its column of offsets."""
    with rewording():
        table = model.rating_table(**settings)
    return replace(table, offset_column=rules.offset and rules.offset.name)


def read_rating_table(path: Path) -> RatingTable:
    """A rating table's file, or the table of a saved tariff."""
    if path.suffix.lower() != ".tsvm":
        return RatingTable.read(path)
    if not hasattr((saved := read_saved(path)).model, "rating_table"):
        raise InputError(f"{path} holds no tariff. Fit one with --family.")
    return rating_table_of(saved.model, saved.origin.rules)


def read_saved(path: Path) -> Saved:
    """A model file or a rating table, as it was saved."""
    is_table = path.suffix.lower() in SUFFIXES
    content = ModelFile(RatingTable.read(path)) if is_table else read_model(path)
    if not (is_table or isinstance(content.model, Model)):
        raise InputError(f"{path} holds a Pareto tail, which only Python uses. Try `tailsvm fit`.")
    return Saved(path, content.model, content.origin or _origin_of(content.model, path))


def _origin_of(model: Any, path: Path) -> Origin:
    """A rating table, or a model from Python, knows its features but not its target's name."""
    about, controls = describe(model), getattr(model, "controls_", ())
    columns = () if _is_sparse(about) else about.columns
    for column in columns:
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
    features = tuple(
        ColumnRule(str(c.name), _KINDS[c.kind], c.categories, is_optional=c.name in controls)
        for c in columns
    )
    classes: list[Any] = [0.0] if about.classes is None else np.asarray(about.classes).tolist()
    if isinstance(classes[0], str):
        target = ColumnRule("", "text", tuple(classes))
    else:
        target = ColumnRule("", "boolean" if isinstance(classes[0], bool) else "number")
    offset = (name := getattr(model, "offset_column", None)) and role_rule("offset", name)
    rules = Rules(
        features, target, offset=offset or None, empty_target="ask" if about.mean else None
    )
    rules = replace(rules, sparse_width=len(about.columns) - len(columns))
    return Origin(
        rules, "repeats", _TAIL_LEVELS if about.shortfall and not about.distribution else ()
    )


def _is_sparse(about: Description) -> bool:
    return about.curves is not None and about.curves.is_sparse


class Novelties:
    """The amounts and dates far outside their training range, summed over a file's pieces."""

    def __init__(self, model: Any) -> None:
        about = describe(model)
        columns = () if _is_sparse(about) else about.columns
        self._columns = [column for column in columns if column.kind != "category"]
        self._is_held = about.curves is None or isinstance(about.curves.kernel, Additive)
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, X: pl.DataFrame) -> None:
        """Count some more rows."""
        for column in (each for each in self._columns if len(X) and each.name in X.columns):
            series = read_column(X.get_column(str(column.name)), column.name)
            warning = column.remark(series, column.encode(series), self._is_held)
            if warning and "range" in warning.counts:
                self._counts[str(column.name)] += warning.counts["range"]
                self._examples.setdefault(str(column.name), warning.examples["range"])

    def lines(self) -> list[str]:
        """A line for each such column."""
        return [
            f"Warning: Column {quote(name)} lies far outside its training range in "
            f"{count(n, 'row')}, such as {self._examples[name]}. Their predictions are guesses."
            for name, n in self._counts.items()
        ]
