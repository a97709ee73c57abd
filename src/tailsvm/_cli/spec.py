"""`fit --spec`: a TOML file with a tariff's `interactions`, and a section for each factor."""

import datetime
import inspect
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tailsvm._errors import InputError
from tailsvm._estimators.tariff.factors import RatingFactor
from tailsvm._io.tables import ColumnRule
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.names import find_name, label_key
from tailsvm._preparation.series import label_of

_SETTINGS = list(inspect.signature(RatingFactor).parameters)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ONLY_FEATURES = " A spec can name only the features."


def read_spec(path: Path, columns: Sequence[ColumnRule] | None = None) -> dict[str, Any]:
    """The estimator's parameters. Given the features, names and values are spelt as theirs."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    try:
        found: dict[str, Any] = {}
        for key, value in content.items():
            if find_name(key, ["interactions", "factors"], "key") == 0:
                found["interactions"] = _interactions(value, columns)
            else:
                found["factors"] = _factors(value, columns)
    except InputError as error:
        raise InputError(f"{path}: ", error) from None
    return found


def _interactions(given: Any, columns: Sequence[ColumnRule] | None) -> Any:
    if isinstance(given, bool):
        return given
    if label_key(str(given)) == "auto":
        return "auto"
    if not (isinstance(given, list) and all(isinstance(each, list) for each in given)):
        raise InputError(
            f'interactions must be "auto", false, or lists like [["age", "power"]]; got {given!r}.'
        )
    return [tuple(_column(str(name), columns).name for name in each) for each in given]


def _factors(given: Any, columns: Sequence[ColumnRule] | None) -> dict[str, RatingFactor]:
    factors: dict[str, RatingFactor] = {}
    for name, section in _sections(given):
        column = _column(name, columns)
        try:
            if column.name in factors:
                raise InputError(f"Column {quote(column.name)} has a section already.")
            if "interactions" in section:
                raise InputError("Move the line of interactions to the top, above every section.")
            settings = {
                _SETTINGS[find_name(k, _SETTINGS, "setting")]: v for k, v in section.items()
            }
            factors[column.name] = RatingFactor(
                **{key: _setting(key, value, column) for key, value in settings.items()}
            )
        except InputError as error:
            raise InputError(f"In [factors.{name}]: {error}") from None
    return factors


def _sections(given: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """TOML reads a name with a dot, like veh.age, as one section inside another."""
    if not isinstance(given, dict):
        raise InputError("Each column's settings need a section, such as [factors.age].")
    inner = {k: v for k, v in given.items() if not above or (isinstance(v, dict) and k != "fixed")}
    if above and (len(inner) < len(given) or not given):
        yield ".".join(above), {key: value for key, value in given.items() if key not in inner}
    for name, section in inner.items():
        yield from _sections(section, (*above, name))


def _column(name: str, columns: Sequence[ColumnRule] | None) -> ColumnRule:
    if columns is None:
        return ColumnRule(name, "text")
    return columns[find_name(name, [each.name for each in columns], advice=_ONLY_FEATURES)]


def _setting(key: str, given: Any, column: ColumnRule) -> Any:
    if isinstance(given, str) and key != "base":
        return label_key(given)
    if key == "fixed" and isinstance(given, dict):
        return {_value(level, column): ratio for level, ratio in _undotted(given)}
    if key == "base" and given != "largest":
        value = _value(given, column)
        is_word = value not in column.categories and label_key(str(value)) == "largest"
        return "largest" if is_word else value
    return _value(given, column) if isinstance(given, list) else given


def _undotted(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads the key 0.5 as a table 0 with the key 5."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _undotted(value, f"{above}{key}.")
        else:
            yield above + key, value


def _value(given: Any, column: ColumnRule) -> Any:
    """As a value of the column, since a key in TOML is always text. The fit refuses any other."""
    if isinstance(given, list):
        return [_value(each, column) for each in given]
    if column.kind == "text":
        key = label_key(label_of(given))
        return next((label for label in column.categories if label_key(label) == key), given)
    if isinstance(given, str):
        with suppress(ValueError, KeyError):
            if column.kind == "boolean":
                return _TRUTHS[given.lower()]
            return (
                float(given) if column.kind == "number" else datetime.datetime.fromisoformat(given)
            )
    return given
