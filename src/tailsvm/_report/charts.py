"""Charts as SVG paths in a frame of 100 by 100, which the page stretches to any width.

Labels are ordinary text of the page, so they keep their size on a phone, and are escaped with the
rest. Drawing takes no plotting library, whose import alone would cost a third of a report.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._report.axes import ChartAxis
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import GREY

LABEL = 36  # Characters that fit beside a chart on a phone, in two lines.
VOLUME = 14  # The height of the tallest bar behind a chart, in per cent of the frame.


@dataclass(frozen=True, eq=False)
class Mark:
    """A "band" or "ranges" runs from `y` to `upper`. A "rule" is a line across, at each y.

    "points" are a few estimates, "observed" the data beside them, and "dots" many rows. "volume" is
    bars on a scale of their own.
    """

    kind: Literal["line", "band", "ranges", "points", "observed", "dots", "volume", "rule"]
    x: ArrayLike
    y: ArrayLike
    colour: str = GREY
    upper: ArrayLike = ()


def rule(y: float) -> Mark:
    """A line of reference."""
    return Mark("rule", [0], [y])


def estimates(x: Array, y: Array, ends: Array, colour: str, is_smooth: bool) -> list[Mark]:
    """A line in its band, or points in their ranges. `ends` has a row for each, and may be NaN."""
    return [
        Mark("band" if is_smooth else "ranges", x, ends[0], colour, ends[1]),
        Mark("line" if is_smooth else "points", x, y, colour),
    ]


@dataclass(frozen=True, eq=False)
class Chart:
    """Categories run down the side, where their labels have room, and y then runs across."""

    title: str
    x: ChartAxis
    y: ChartAxis
    marks: Sequence[Mark]
    note: str = ""
    lines: int = 1  # Of marks, for each category.

    @property
    def is_sideways(self) -> bool:
        """Whether x runs downwards."""
        return self.x.scale == "category"

    @property
    def n_rows(self) -> float:
        """The height of a chart of categories, in lines of text."""
        return len(self.x.labels) * max(1, self.lines / 2)

    @property
    def has_long_labels(self) -> bool:
        """Whether some category needs two lines."""
        return any(len(label) > LABEL // 2 for label in self.x.labels)

    @property
    def bottom(self) -> ChartAxis:
        """The axis along the bottom."""
        return self.y if self.is_sideways else self.x

    @property
    def side_ticks(self) -> list[tuple[float, str]]:
        """The labels at the side, by their distance from the top."""
        return self.x.ticks if self.is_sideways else [(100 - at, s) for at, s in self.y.ticks]

    @property
    def grid(self) -> str:
        """The path of the lines at the ticks."""
        across = "".join(f"M0 {at:.1f}H100" for at, _ in self.side_ticks if not self.is_sideways)
        return across + "".join(f"M{at:.1f} 0V100" for at, _ in self.bottom.ticks)

    def path(self, mark: Mark) -> str:
        """A mark as the `d` of an SVG path."""
        x, y = self.x.place(mark.x), self.y.place(mark.y)
        if mark.kind == "rule":
            return "".join("M{}L{}".format(*self._at([0, 100], [at, at])) for at in y)
        if mark.kind == "volume":
            return self._bars(x, VOLUME * np.divide(mark.y, np.max(mark.y) or 1))
        upper = self.y.place(mark.upper) if np.size(mark.upper) else y
        is_known = ~np.isnan(x + y + upper)
        low, high = (self._at(x[is_known], each[is_known]) for each in (y, upper))
        if mark.kind in ("line", "band"):
            return "M" * bool(low) + "L".join(low + high[::-1] * (mark.kind == "band"))
        if mark.kind == "ranges":
            return "".join(f"M{start}L{end}" for start, end in zip(low, high, strict=True))
        return "".join(f"M{point}h.01" for point in dict.fromkeys(low))

    def _bars(self, x: Array, heights: Array) -> str:
        half = min(0.4 * np.diff(x).min(initial=100), 5)
        return "".join(
            "M" + "L".join(self._at([at - half] * 2 + [at + half] * 2, [0, height, height, 0]))
            for at, height in zip(x, heights, strict=True)
        )

    def _at(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        right, down = (y, x) if self.is_sideways else (x, np.subtract(100, y))
        return [f"{a:.1f} {b:.1f}" for a, b in np.column_stack([right, down]).tolist()]
