"""The error and the warning that speak of the caller's data, and the fields of their messages.

A message is given in parts: text, and the parameters, columns and rows that it names. The command
line shows those as its flags and as a file's row numbers.

>>> error = InputError("y is negative in ", AtRows(3, 8), ". Set ", Parameter("cap", "auto"), ".")
>>> str(error), error.rows, error.parameter
('y is negative in rows 3, 8. Set cap="auto".', (3, 8), 'cap')
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Parameter:
    """A parameter, with a `value` if one is advised. `text` replaces its name in Python."""

    name: str
    value: Any = None
    text: str | None = None

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return self.text or (self.name if value is None else f"{self.name}={value}")


@dataclass(frozen=True)
class ColumnName:
    """A column's name or position."""

    name: str | int

    def __str__(self) -> str:
        return repr(self.name)


class AtRows:
    """Positions among the caller's rows, shown as "row 3" or "rows 3, 8"."""

    def __init__(self, *positions: Any) -> None:
        self.positions = tuple(map(int, positions))

    def __str__(self) -> str:
        return f"row{'s' * (len(self.positions) > 1)} {', '.join(map(str, self.positions))}"


class Message(Exception):
    """An error or a warning whose arguments are its parts. A part may be another message."""

    def parts(self) -> Iterator[Any]:
        """The text and the fields, in order."""
        for part in self.args:
            yield from part.parts() if isinstance(part, Message) else [part]

    def __str__(self) -> str:
        return "".join(map(str, self.parts()))

    def _fields(self, kind: type) -> Iterator[Any]:
        return (part for part in self.parts() if isinstance(part, kind))

    @property
    def parameter(self) -> str | None:
        """The first parameter that the message names."""
        return next((part.name for part in self._fields(Parameter)), None)

    @property
    def column(self) -> str | int | None:
        """The first column that the message names."""
        return next((part.name for part in self._fields(ColumnName)), None)

    @property
    def rows(self) -> tuple[int, ...]:
        """The positions of the rows that the message names."""
        return tuple(at for part in self._fields(AtRows) for at in part.positions)


class InputError(Message, ValueError):
    """Data, a setting or a file cannot be used. The message names the cause and the remedy.

    What it names is also in `parameter`, `column` and `rows`. Any other exception from tailsvm is
    a fault of its own, or of the system.
    """


class DataWarning(Message, UserWarning):
    """A result was computed, but rests on few rows or on values unlike those of training.

    What the message names is also in `parameter`, `column` and `rows`.
    """
