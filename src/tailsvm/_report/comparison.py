"""The parts of a check's page that compare: with the current prices, and period with period."""

import numpy as np

from tailsvm._evaluation.groupings import FEWEST_ROWS
from tailsvm._evaluation.results import Comparison, Periods, Stability
from tailsvm._report import words
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import Bar, Block, Cell, Charts, Headline, Remarked, Tabulation
from tailsvm._report.charts import LABEL, Chart, Mark, rule
from tailsvm.plots._style import BLACK, BLUE, GREY, PALETTE, VERMILION

_MOST_CHARTS = 6  # They fill a page.
_ROOM = 0.7  # Of a group's line in a chart, shared among the periods.
_WIDEST = 1 / 3, 3  # An axis of actual ÷ expected holds intervals only so far.


def headlines(found: Comparison, loss_name: str) -> list[Headline]:
    """The gain in loss, and the change of level."""
    change, error = np.divide([found.difference, found.standard_error], found.current_loss or 1)
    remark = f"{loss_name}; standard error {error:.2%}"
    return [
        Headline("Loss beside current", f"{change:+.2%}", remark),
        Headline("New ÷ current", words.ratio(found.new, found.current), "in total"),
    ]


def double_lift(found: Comparison) -> list[Block]:
    """Two charts and a table, unless the two sets of prices are in proportion."""
    bands = found.double_lift
    if len(bands) < 2:
        return []
    x, exposure = np.arange(1, len(bands) + 1), np.array([band.exposure for band in bands])
    totals = np.array([(b.actual, b.new, b.current, b.standard_error) for b in bands]).T
    actual, new, current, error = totals / exposure
    ends = np.maximum(actual + np.outer([-2, 2], error), 0)
    along = ChartAxis.around("band, by rising new ÷ current", x, "whole")
    charts = []
    for title, name, unit in (("Double lift", "rate", 1), ("Beside current", "÷ current", current)):
        marks = [Mark("ranges", x, ends[0] / unit, GREY, ends[1] / unit)]
        marks += [Mark("line", x, current / unit, VERMILION), Mark("line", x, new / unit, BLUE)]
        axis = ChartAxis.around(name, np.array([*ends, new, current]) / unit)
        charts.append(Chart(title, along, axis, [*marks, Mark("points", x, actual / unit, BLACK)]))
    caption = (
        "The outer bands hold the rows on which the prices disagree most, and the better prices "
        "follow the actual amounts there. A bar spans two standard errors each way."
    )
    rows = [
        [
            *(str(at), f"{b.ratio:.3f}", f"{b.exposure / exposure.sum():.1%}"),
            *(words.ratio(b.actual, b.new), words.ratio(b.actual, b.current)),
        ]
        for at, b in zip(x, bands, strict=True)
    ]
    header = ["Band", "New ÷ current", "Exposure", "Actual ÷ new", "Actual ÷ current"]
    note = "Both sets of prices are scaled to the actual total." * found.is_scaled
    return [
        Charts(charts, caption, [("Actual", BLACK), ("New", BLUE), ("Current", VERMILION)]),
        Tabulation("Double lift", header, rows, note),
    ]


def dislocation(found: Comparison) -> list[Block]:
    """How much exposure moves by how much, and the groups that move most."""
    pairs = np.array([(move.share, move.share_at_equal_totals) for move in found.dislocation])
    rows: list[list[Cell]] = [
        [move.label, *(Bar(f"{share:.1%}", share / pairs.max()) for share in pair)]
        for move, pair in zip(found.dislocation, pairs, strict=True)
    ]
    caption = "At equal totals, the new prices are first scaled to the total of the current ones."
    header = ["Change in price", "As priced", "At equal totals"]
    movers = [
        [words.shortened(f"{m.column}: {m.label}", 60), f"{m.share:.1%}", f"{m.change:+.1%}"]
        for m in found.movers
    ]
    note = "At equal totals. Each group has at least 1% of the exposure, and they may overlap."
    return [
        Tabulation("Share of the exposure, by its change", header, rows, caption),
        *[Tabulation("Who moves most", ["Rows with", "Exposure", "Change"], movers, note)]
        * bool(movers),
    ]


def stability(found: Periods) -> list[Block]:
    """A chart for each of the least stable columns, and the test of all."""
    periods = [level.label for level in found.levels]
    colours = dict(zip(periods, PALETTE, strict=False))
    charts = [_chart(each, colours) for each in found.stability[:_MOST_CHARTS]]
    caption = (
        "Each group's actual ÷ expected, over that of its whole period, with two standard errors "
        "each way. Points that agree mean that its relativity holds; at 1, that the model has it."
    )
    rows: list[list[Cell]] = [
        [
            Remarked(
                words.shortened(each.column, 60), "flagged" * each.is_flagged, each.is_flagged
            ),
            "changes" if each.is_flagged else "holds, within chance",
            f"{each.p_value:.3f}" if each.p_value >= 0.001 else "under 0.001",
        ]
        for each in found.stability[:30]
    ]
    header = ["Column", "Its pattern", "Chance of such a change"]
    charts = [chart for chart in charts if chart.x.labels]
    table = Tabulation(words.shortened(f"Stability by {found.column}", 70), header, rows, n_text=2)
    return [*[Charts(charts, caption, list(colours.items()))] * bool(charts), *[table] * bool(rows)]


def _chart(found: Stability, colours: dict[str, str]) -> Chart:
    cells = [cell for cell in found.cells if cell.rows >= FEWEST_ROWS]
    labels, marks, reach = list(dict.fromkeys(cell.label for cell in cells)), [rule(1)], [1.0]
    for at, (period, colour) in enumerate(colours.items()):
        own = [cell for cell in cells if cell.period == period]
        shift = _ROOM * ((at + 0.5) / len(colours) - 0.5)
        x = np.array([labels.index(cell.label) + shift for cell in own])
        y, error = np.array([(cell.ratio, cell.standard_error) for cell in own]).reshape(-1, 2).T
        ends = np.maximum(y + np.outer([-2, 2], error), 0)
        marks += [Mark("ranges", x, ends[0], colour, ends[1]), Mark("points", x, y, colour)]
        reach += [*y, *np.clip(ends, *_WIDEST).ravel()]
    side = ChartAxis.of_categories("", [words.shortened(label, LABEL) for label in labels])
    title = words.shortened(found.column, 60) + " (changes)" * found.is_flagged
    return Chart(
        title, side, ChartAxis.around("actual ÷ expected", reach), marks, lines=len(colours)
    )
