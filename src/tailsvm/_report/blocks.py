"""What a page is made of. All text is plain: the template escapes it, whoever wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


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


Cell = str | Bar | Histogram | Remarked


@dataclass(frozen=True)
class Table:
    """The first `n_text` columns hold words and are set flush left; the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    n_text: int = 1


@dataclass(frozen=True)
class Chart:
    """Images are data addresses. A chart that fills the page's width has a `narrow` one too."""

    description: str
    image: str
    narrow: str | None = None


@dataclass(frozen=True)
class Charts:
    charts: Sequence[Chart]
    caption: str
    legend: Sequence[tuple[str, str]] = ()  # Names and colours.


@dataclass(frozen=True)
class Terms:
    """Names, each with its value or explanation."""

    title: str
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Footnote:
    text: str


Block = str | Table | Charts | Terms | Code | Caution | Footnote


@dataclass(frozen=True)
class Section:
    """`finding` goes into the summary, and `facts` are the section's figures for a script."""

    blocks: Sequence[Block]
    finding: str = ""
    is_worrying: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
