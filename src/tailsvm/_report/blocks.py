"""What a page is made of, and its HTML. All text is plain: the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tailsvm import __version__
from tailsvm._io.text import visible
from tailsvm._report.charts import Chart

_LABEL_WIDTH = 40  # Leaves the figures room on a terminal of 120 columns.


@dataclass(frozen=True)
class Bar:
    """A cell with a number, and a bar of `share` times the full length."""

    text: str
    share: float


@dataclass(frozen=True)
class Histogram:
    """A cell with small bars, whose heights run from 0 to 1."""

    heights: Sequence[float]


@dataclass(frozen=True)
class Remarked:
    """A cell with a second, smaller line."""

    text: str
    remark: str
    is_worrying: bool = False
    is_wide: bool = False  # On a phone, the remark may run under the row's other cells.


Cell = str | Bar | Histogram | Remarked


@dataclass(frozen=True)
class Tabulation:
    """The first `n_text` columns hold words and are set flush left; the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    n_text: int = 1


@dataclass(frozen=True)
class Charts:
    """Charts side by side. One alone takes the page's width."""

    charts: Sequence[Chart]
    caption: str
    legend: Sequence[tuple[str, str]] = ()  # Names and colours.

    def is_line(self, colour: str) -> bool:
        """Whether the legend shows this colour as a line, or else as a point."""
        return any((m.kind, m.colour) == ("line", colour) for c in self.charts for m in c.marks)


@dataclass(frozen=True)
class Definitions:
    """Names, each with its value or explanation."""

    title: str
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    """A command to copy."""

    text: str


@dataclass(frozen=True)
class Caution:
    """A paragraph that stands out."""

    text: str


@dataclass(frozen=True)
class Footnote:
    """A paragraph in small type."""

    text: str


Block = str | Tabulation | Charts | Definitions | Code | Caution | Footnote


@dataclass(frozen=True)
class Headline:
    """A figure in large type at the top of the page."""

    name: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Section:
    """`finding` goes into the summary, and `facts` are the section's figures for a script."""

    blocks: Sequence[Block]
    finding: str = ""
    is_worrying: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    headlines: Sequence[Headline] = ()


@dataclass(frozen=True)
class Topic:
    """`key` names a section in links and in JSON, and `word` in the summary."""

    key: str
    word: str
    title: str


def html(title: str, subtitle: str, sections: Mapping[Topic, Section], footer: str = "") -> str:
    """One page that needs no other file. A section without blocks is only in the summary."""
    templates = Environment(
        loader=PackageLoader("tailsvm._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    page = templates.get_template("report.html").render(
        title=title,
        subtitle=subtitle,
        headlines=[each for section in sections.values() for each in section.headlines],
        sections=sections,
        footer=f"Written by tailsvm {__version__}. {footer}",
    )
    return visible(page)


def as_text(table: Tabulation) -> str:
    """The table for a terminal, where "!" marks a worrying label."""
    labels = [_cell_text(row[0], is_label=True) for row in (table.header, *table.rows)]
    rows = [list(map(_cell_text, row[1:])) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'<' if at < table.n_text else '>'}{width}" for at, width in enumerate(widths, 1)]
    lines = [
        "  ".join([label.ljust(max(map(len, labels))), *map(format, cells, forms)])
        for label, cells in zip(labels, rows, strict=True)
    ]
    return "\n".join(filter(None, [table.title, *lines, table.caption]))


def _cell_text(cell: Cell, is_label: bool = False) -> str:
    cell = cell if isinstance(cell, Remarked) else Remarked(getattr(cell, "text", str(cell)), "")
    if is_label:
        return f"{'!' if cell.is_worrying else ' '} {visible(cell.text)[:_LABEL_WIDTH]}"
    return cell.text + f" ({cell.remark})" * bool(cell.remark)
