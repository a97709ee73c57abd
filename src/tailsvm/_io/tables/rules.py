"""What the user says about a file (`Options`), and what a model remembers of one (`Rules`)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tailsvm._errors import InputError
from tailsvm._io.tables.labels import Vocabulary
from tailsvm._io.tables.names import name_key

KINDS = ("number", "text", "boolean", "date", "datetime")
DATE_ORDERS = ("dmy", "mdy", "ymd")
MISSING_MODES = ("model", "drop", "error")
EMPTY_TARGETS = ("zero", "drop", "ask", None)
ROLES = ("weights", "exposure", "offset", "id", "limit", "deductible", "maximum", "date")
SHARED_ROLES = ("maximum", "date")  # Their columns may be features too.
_SPELT_OUT = {
    "point": ".",
    "dot": ".",
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
}


@dataclass(frozen=True)
class Options:
    """How a file was saved. What is None is worked out from the file."""

    encoding: str | None = None  # any name that Python knows
    separator: str | None = None  # one character, or "tab", "comma", "semicolon", "space"
    decimal: str | None = None  # "." or ",", or "point", "comma"
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    sheet: str | None = None  # a name, or a position from 1
    last_year: int | None = None  # of the hundred that two digits can stand for
    first_index: int | None = None  # 0 or 1, in LIBSVM's format

    def __post_init__(self) -> None:
        for name in ("separator", "decimal", "date_order"):
            if value := getattr(self, name):
                object.__setattr__(self, name, _SPELT_OUT.get(value.lower(), value.lower()))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.last_year is not None and not 1000 <= self.last_year <= 9999:
            raise InputError(f"--last-year must have four digits, like 2025, not {self.last_year}.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"--first-index must be 0 or 1, not {self.first_index}.")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--separator must be one character, such as ; or tab, not {mark!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or windows-1252."
            ) from None


@dataclass(frozen=True)
class ColumnRule:
    """A column of the model: its name, one of KINDS, and the categories of a text column."""

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    # How the training file spelt it: a decimal mark or a date order, if it showed one.
    spelling: str | None = field(default=None, compare=False)
    # For dates: the last of the hundred years that two digits stand for.
    last_year: int | None = field(default=None, compare=False)
    is_optional: bool = field(default=False, compare=False)  # a control, which no price depends on

    def __post_init__(self) -> None:
        spellings = (None, ".", ",") if self.kind == "number" else (None, *DATE_ORDERS)
        texts = all(isinstance(text, str) for text in (self.name, *self.categories))
        if not texts or self.kind not in KINDS or self.spelling not in spellings:
            raise InputError(f"column {self.name!r} has no valid rule")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)


@dataclass(frozen=True)
class Rules:
    """The columns of a model. Equality ignores how the training file was saved."""

    features: tuple[ColumnRule, ...]
    target: ColumnRule
    weights: ColumnRule | None = None
    separator: str | None = field(default=None, compare=False)  # None for Excel and Parquet
    exposure: ColumnRule | None = None
    limit: ColumnRule | None = None
    deductible: ColumnRule | None = None
    offset: ColumnRule | None = None
    id: ColumnRule | None = None  # text, of which no category is kept
    maximum: ColumnRule | None = None
    date: ColumnRule | None = None
    missing: str = "model"  # one of MISSING_MODES: what becomes of a row with an empty feature
    # "ask" stops if the target has empty cells and no 0; None does so for counts, mostly empty.
    empty_target: str | None = None  # one of EMPTY_TARGETS
    sparse_width: int = 0  # the columns of sparse rows, which take the place of `features`
    first_index: int | None = None  # of those columns in a file, if it is known
    waived: tuple[str, ...] = ()  # the roles of which a flag says that this table has none

    @property
    def has_features(self) -> bool:
        return bool(self.features or self.sparse_width)

    @property
    def roles(self) -> dict[str, ColumnRule]:
        """The columns with another use than as a feature or the target, by their names in ROLES."""
        return {role: vars(self)[role] for role in ROLES if vars(self)[role]}

    @property
    def columns(self) -> tuple[ColumnRule, ...]:
        """The features, the target and the roles."""
        return tuple(
            {c.name: c for c in (*self.features, self.target, *self.roles.values())}.values()
        )

    @property
    def advice(self) -> dict[str, str]:
        """By column, what to do about a table that lacks it."""
        feature = " The model needs it: rename it in the table, or add it with empty cells."
        flags = {"target": self.target} | self.roles
        found = {c.name: f" If it has another name, give --{f} NAME." for f, c in flags.items()}
        for role, column in self.roles.items():
            lack = "1 for all rows" if role in ("exposure", "offset") else "none for no such column"
            found[column.name] += f" Or give --{role} {lack}."
        return found | {column.name: feature for column in self.features}

    def within(self, names: Sequence[str]) -> "Rules":
        """These rules without the optional features that a header lacks."""
        keys = set(map(name_key, names))
        kept = (c for c in self.features if not c.is_optional or name_key(c.name) in keys)
        return replace(self, features=tuple(kept))

    def map(self, change: Callable[[ColumnRule], ColumnRule]) -> "Rules":
        """These rules with every column changed."""
        roles = {role: change(column) for role, column in self.roles.items()}
        features, target = tuple(map(change, self.features)), change(self.target)
        return replace(self, features=features, target=target, **roles)  # type: ignore[arg-type]


def role_rule(role: str, name: str) -> ColumnRule:
    """The rule of a column that a flag names. A date's kind is found from its cells."""
    return ColumnRule(name, "text" if role == "id" else "number")
