"""A summary, as lines for a person and as facts for a script."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Summary:
    """`lines` pair a name with a value, and `notes` go to standard error."""

    title: str
    lines: list[tuple[str, str]]
    facts: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The title, the lines in two columns, and the tables."""
        width = max(len(name) for name, _ in self.lines)
        lines = (f"  {name:{width}}  {text}" for name, text in self.lines)
        return "\n\n".join(["\n".join([self.title, *lines]), *self.tables])
