"""A model's check as a page, and the parts of it that a report shows for held-out rows."""

from collections.abc import Sequence

import numpy as np

from tailsvm._evaluation import Evaluation, Group, TextTable, findings, tables
from tailsvm._report import words
from tailsvm._report.axes import Axis
from tailsvm._report.blocks import Block, Charts, Headline, Remarked, Section, Table, Topic, html
from tailsvm._report.charts import Chart, Mark, rule
from tailsvm._report.panels import MOST_CATEGORIES
from tailsvm.plots._style import BLUE, GREY, VERMILION

_FLAGS = "Orange marks a difference that chance does not explain."


def check_page(result: Evaluation, source: str) -> str:
    """The page of `tailsvm evaluate --output`. `source` is the table's name."""
    sections = {Topic("figures", "", ""): Section([], headlines=headlines(result))}
    own = {table.title: table for table in tables(result)}
    for at, (key, sentences) in enumerate(_sentences(result).items()):
        topic, blocks = _part(result, key, own.get(key[1]), at)
        finding = " ".join(sentence for sentence, _ in sentences)
        sections[topic] = Section(blocks, finding, any(flag for _, flag in sentences))
    title = f"Check of {words.shortened(result.target, 60)}"
    return html(title, f"The model on {result.rows:,} rows of {source}.", sections)


def headlines(result: Evaluation) -> list[Headline]:
    """The few figures that sum up a check."""
    total, found = result.total, []
    if result.measure == "mean" or total.share_above is None:
        chance = f"chance explains {words.span([total.lower, total.upper])}" if total.upper else ""
        found.append(Headline("Actual ÷ expected", _ratio(total.actual, total.expected), chance))
    else:
        found.append(Headline(f"Rows above the {result.measure}", words.share(total.share_above)))
    found.append(against_constant(result))
    if result.lift is not None:
        found.append(Headline("Lift", f"{result.lift:.2f}", "top decile ÷ average"))
    if result.drift is not None:
        drifted = sum(each.is_flagged for each in result.drift)
        found.append(Headline("Columns that drifted", f"{drifted}", f"of {len(result.drift)}"))
    return found


def against_constant(result: Evaluation, name: str = "Loss") -> Headline:
    """The loss as a share of the best constant's."""
    ratio = _ratio(result.loss, result.constant_loss)
    return Headline(f"{name} ÷ a constant's", ratio, result.loss_name)


def _ratio(above: float, below: float) -> str:
    return words.number(above / below, 3) if below > 0 else "–"


def table_of(text: TextTable) -> Table:
    """A table of the check, with its flags. A range of chance goes under the figure before it."""
    header, rows = list(text.header), []
    at = header.index("Chance explains") if "Chance explains" in header else None
    for row, is_flagged in zip(text.rows, text.flags, strict=True):
        label = Remarked(words.shortened(row[0], 60), "flagged" * is_flagged, is_worrying=True)
        cells = [label, *row[1:]]
        if at is not None:
            cells[at - 1 : at + 1] = [Remarked(row[at - 1], row[at])]
        rows.append(cells)
    caption = " Chance explains the range in small type." * (at is not None)
    header = [words.shortened(name, 30) for i, name in enumerate(header) if i != at]
    return Table(words.shortened(text.title, 70), header, rows, text.caption + caption)


def lift_charts(result: Evaluation, unit: str = "row") -> Charts:
    """Actual and predicted by decile of the prediction."""
    groups = result.deciles
    x = np.arange(1, len(groups) + 1)
    actual, expected = np.array([(g.actual, g.expected) for g in groups]).T / [
        g.exposure for g in groups
    ]
    marks = [Mark("line", x, expected, BLUE), Mark("points", x, actual, GREY)]
    flagged = np.array([g.is_flagged for g in groups])
    marks.append(Mark("points", x[flagged], actual[flagged], VERMILION))
    axes = Axis.around("decile of the prediction", x), Axis.around(f"per {unit}", [*actual, *expected])
    charts = [Chart("Lift", *axes, marks), group_chart("By decile", groups, result)]
    legend = [("Actual", GREY), (f"Predicted {result.measure}", BLUE)]
    return Charts(charts, f"{chance_caption(result)} {_FLAGS}", legend)


def chance_caption(result: Evaluation) -> str:
    """What a `group_chart` shows."""
    if result.total.share_above is not None:
        return "The share of rows above the prediction should be alike in all groups."
    return "A bar is the range of actual ÷ expected that chance explains." * bool(result.total.upper)


def group_chart(title: str, groups: Sequence[Group], result: Evaluation) -> Chart:
    """Each group's actual ÷ expected, or its share of rows above the prediction."""
    ranked = sorted(groups, key=lambda group: (not group.is_flagged, -group.exposure))
    kept = {group.label for group in ranked[:MOST_CATEGORIES]}
    shown = [group for group in groups if group.label in kept]
    x, flagged = np.arange(len(shown)), np.array([group.is_flagged for group in shown])
    if result.total.share_above is None:
        y = np.array([g.actual / g.expected if g.expected > 0 else np.nan for g in shown])
        ends = np.array([(g.lower, g.upper) for g in shown], float).T
        # A small group's range is wide, and must not take the room of all others.
        axis = Axis.around("actual ÷ expected", [1, *y, *np.clip(ends, 0, 2).ravel()])
        marks = [rule(1), Mark("ranges", x, ends[0], BLUE, ends[1])]
    else:
        y = np.array([group.share_above for group in shown], float)
        curve = "median" if result.task == "distribution" else result.measure
        overall = result.total.share_above
        room = np.clip([overall - 0.1, overall + 0.1], 0, 1)
        axis, marks = Axis.around(f"above the {curve}", [*room, *y], "percent"), [rule(overall)]
    marks += [Mark("points", x, y, GREY), Mark("points", x[flagged], y[flagged], VERMILION)]
    labels = Axis.of_categories("", [words.shortened(group.label, 20) for group in shown])
    note = f"{len(shown)} of {len(groups):,} groups: the flagged, and then the largest."
    return Chart(words.shortened(title, 40), labels, axis, marks, note * (len(shown) < len(groups)))
