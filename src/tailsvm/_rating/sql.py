"""A rating table as one SELECT of nested CASE expressions, which SQLite and DuckDB read alike.

Columns are cast, since SQLite may hold a number as text and DuckDB does not compare a truth value
with a number. They are qualified, since SQLite takes an unknown name in quotes for a string.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tailsvm._errors import InputError
from tailsvm._rating.factors import Axis, Bands, Levels, Peril
from tailsvm._rating.rules import NO, YES, date_of, kinds_of, rules_of
from tailsvm._runtime.arrays import Array

if TYPE_CHECKING:
    from tailsvm._rating.table import RatingTable

KNOWN_FACTOR = "known_factor"
_BREAK = "\ud800"  # No text holds a lone surrogate. It keeps a user's line break from indentation.
_MISSING = ("", "nan", "-nan", "na", "n/a", "null")
_WHOLE = re.compile("0|-?[1-9][0-9]*")
_TRUTHS = {"True": ["true", "1"], "False": ["false", "0"]}  # As DuckDB and SQLite spell them.


def select(
    table: "RatingTable", source: str, exposure: str | None, offset: str | None, name: str
) -> str:
    kinds, known = kinds_of(table), None
    if table.has_offset or offset:
        known = _float(offset or table.offset_column or KNOWN_FACTOR)
    price = "\n+ ".join(
        _rate(peril, kinds, known if peril.has_offset or not table.has_offset else None)
        for peril in table.perils
    )
    if table.link == "logit":
        price = f"1e0 / (1e0 + 1e0 / (\n{_indented(price)}\n))"
    if exposure is not None:
        price = f"{_float(exposure)} * (\n{_indented(price)}\n)"
    rules = "\n".join(f"-- {rule}" for rule in rules_of(table).values())
    origin = ".".join(map(_name, source.split(".")))
    query = f"SELECT t.*,\n{rules}\n{_indented(price)} AS {_name(name)}\nFROM {origin} AS t"
    if "\0" in query:
        raise InputError("A name or a label holds the character NUL, which SQL cannot.")
    return query.replace(_BREAK, "\n")


def _rate(peril: Peril, kinds: Mapping[str, str], known: str | None) -> str:
    cases = [_case(factor.axes, factor.relativities, kinds) for factor in peril.factors]
    return "\n* ".join([_number(peril.base), *filter(None, [known]), *cases])


def _case(axes: Sequence[Axis], relativities: Array, kinds: Mapping[str, str]) -> str:
    """Cells with the same result share a branch."""
    axis, inner = axes[0], axes[1:]
    results = [_case(inner, each, kinds) if inner else _number(each) for each in relativities]
    if len(set(results)) == 1:
        return results[0]
    if isinstance(axis, Levels):
        branches, otherwise = _by_level(axis, results), results[-1]
    else:
        branches, otherwise = _by_band(axis, results, kinds[axis.column]), results[-2]
    lines = [*(f"WHEN {test} THEN {result}" for test, result in branches), f"ELSE {otherwise}"]
    return "\n".join(["CASE", *map(_indented, lines), "END"])


def _by_band(axis: Bands, results: list[str], kind: str) -> list[tuple[str, str]]:
    """SQLite would cast a word for a missing value to 0, and DuckDB put NaN above any number."""
    x, ends, text = _float(axis.column), axis.ends.tolist(), _text(axis.column)
    if kind == "truth":
        words = (_among(f"LOWER({text})", each) for each in (YES, NO))
        x = "CASE WHEN {} THEN 1 WHEN {} THEN 0 ELSE {} END".format(*words, x)
    if kind == "date":  # ISO text sorts as time does.
        x = f"REPLACE({text}, 'T', ' ')" if any(end % 1 for end in ends) else text
    shown = [_string(str(date_of(end))) if kind == "date" else _end(end) for end in ends]
    steps = zip(shown, results, results[1:], strict=False)
    return [
        (_among(f"LOWER(COALESCE({text}, ''))", _MISSING), results[-1]),
        *((f"{x} < {end}", below) for end, below, above in steps if below != above),
    ]


def _by_level(axis: Levels, results: list[str]) -> list[tuple[str, str]]:
    """A label that stands for a number or a truth value also matches a column of that type."""
    text, column, (*listed, missing, other) = _text(axis.column), _column(axis.column), results
    groups: dict[str, list[str]] = {}
    labels, aliases = set(axis.labels), []
    for label, result in zip(axis.labels, listed, strict=True):
        spellings = [f"{label}.0"] if _WHOLE.fullmatch(label) else []
        spellings = _TRUTHS[label] if labels <= _TRUTHS.keys() else spellings
        if result != other:
            aliases += (own := [each for each in spellings if each not in labels])
            groups.setdefault(result, []).extend([label, *own])
    is_missing = f"{column} IS NULL" if "" in labels else f"COALESCE({text}, '') = ''"
    is_alias = f"TYPEOF({column}) IN ('text', 'VARCHAR') AND {_among(text, aliases)}"
    return [
        *([(is_missing, missing)] if missing != other else []),
        *([(is_alias, other)] if aliases else []),
        *((_among(text, group), result) for result, group in groups.items()),
    ]


def _among(text: str, labels: Sequence[str]) -> str:
    listed = ", ".join(map(_string, labels))
    return f"{text} = {listed}" if len(labels) == 1 else f"{text} IN ({listed})"


def _number(value: float) -> str:
    """With an exponent, or DuckDB would multiply decimals, and overflow."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _end(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else _number(value)


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark).replace("\n", _BREAK) + mark


def _string(text: str) -> str:
    return _quoted(text, "'")


def _name(name: str) -> str:
    return _quoted(name, '"')


def _column(name: str) -> str:
    return f"t.{_name(name)}"


def _text(name: str) -> str:
    return f"CAST({_column(name)} AS TEXT)"


def _float(name: str) -> str:
    return f"CAST({_column(name)} AS FLOAT8)"
