"""Charts as images inside the page. As an image, an SVG can run no script and load nothing."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tailsvm._io.text import visible
from tailsvm._report.blocks import Chart
from tailsvm.plots._style import style_axes

# In inches. A panel is legible at a phone's width, and two fit side by side on paper.
_PANEL, _WIDE = (4.3, 3.0), (8.8, 4.0)
_INK = "#3c4650"
_STYLE: list[Any] = [
    "default",  # The user's own settings might ask for TeX, or for a dark ground.
    {
        "svg.fonttype": "none",  # The browser has more alphabets than matplotlib.
        "svg.hashsalt": "tailsvm",  # The same chart gets the same bytes.
        "font.size": 9,
        "legend.fontsize": 8,
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.edgecolor": "#aab2ba",
        "axes.formatter.useoffset": False,
        **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
    },
]


def chart(description: str, draw: Callable[[Axes], object], is_wide: bool = False) -> Chart:
    panel = _image(draw, _PANEL)
    return Chart(description, _image(draw, _WIDE), panel) if is_wide else Chart(description, panel)


def _image(draw: Callable[[Axes], object], size: tuple[float, float]) -> str:
    with style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        ax = figure.subplots()
        style_axes(ax)
        draw(ax)
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    image = visible(svg.getvalue().decode())  # XML cannot hold most control characters.
    return "data:image/svg+xml;base64," + base64.b64encode(image.encode()).decode()
