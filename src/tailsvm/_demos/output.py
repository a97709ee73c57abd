"""How the demos print a table and save a figure."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

# That style has Okabe and Ito's colours, which colour-blind eyes tell apart.
_STYLE: list[Any] = [
    "seaborn-v0_8-colorblind",
    {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "0.92",
        "legend.frameon": False,
    },
]
BLUE, GREEN, VERMILION, PURPLE = "C0", "C1", "C2", "C3"
DOTS: dict[str, Any] = {"s": 7, "color": "0.62", "linewidths": 0}


def say(text: str) -> None:
    """Print a paragraph."""
    print(textwrap.fill(text, 88, break_on_hyphens=False), end="\n\n", flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print columns of text, the first flush left and the others flush right."""
    first, *others = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    for name, *cells in (header, *rows):
        line = "   ".join([name.ljust(first), *map(str.rjust, cells, others)])
        print(f"  {line.rstrip()}")
    print(flush=True)


@contextmanager
def saved_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield an empty figure of so many inches, and save it afterwards."""
    with style.context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        save(figure, path)


def save(figure: Figure, path: Path) -> None:
    """Save a figure, and say where."""
    figure.savefig(path, dpi=120)
    print(f"Saved {path}", flush=True)
