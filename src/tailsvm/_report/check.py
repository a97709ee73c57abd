"""A model's check as a page, and the parts of it that a report shows for held-out rows."""

import re
from collections.abc import Sequence

import numpy as np

from tailsvm._evaluation import Evaluation, Group, TextTable, tables
from tailsvm._evaluation.wording import findings_by_topic
from tailsvm._report import words
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import (
    Block,
    Cell,
    Charts,
    Headline,
    Remarked,
    Section,
    Tabulation,
    Topic,
    html,
)
from tailsvm._report.charts import LABEL, Chart, Mark, rule
from tailsvm._report.panels import MOST_CATEGORIES
from tailsvm.plots._style import BLUE, GREY, VERMILION

_FLAGS = "Orange marks a difference that chance does not explain."
_TOPICS = (
    Topic("table", "This table", ""),
    Topic("overall", "Overall", "Actual against expected"),
    Topic("coverage", "Coverage", "How often each quantile is exceeded"),
    Topic("groups", "Groups", "By the columns asked for"),
    Topic("drift", "Drift", "Columns that differ from training"),
)


def check_page(result: Evaluation, source: str) -> str:
    """The page of `tailsvm evaluate --output`. `source` is the table's name."""
    own = {table.title: table_of(table) for table in tables(result)}
    deciles, covered, drift = (
        [own.pop(title)] if title in own else []
        for title in ("By decile of the prediction", "Coverage", "Drift")
    )
    blocks: dict[str, list[Block]] = {
        "overall": [*lift_charts(result), *deciles],
        "coverage": [*covered],
        "groups": [*column_charts(result), *own.values()],
        "drift": [*drift],
    }
    sentences, sections = findings_by_topic(result), {}
    for topic in _TOPICS:
        flags = dict(sorted(sentences[topic.key], key=lambda each: not each[1]))
        sections[topic] = Section(blocks.get(topic.key, []), "\n".join(flags), any(flags.values()))
    if not result.has_training_rows:  # Large figures would pass for accuracy.
        sections[_TOPICS[0]] = Section([], headlines=headlines(result))
    title = f"Check of {words.shortened(result.target, 60)}"
    return html(title, f"The model on {result.rows:,} rows of {source}.", sections)


def headlines(result: Evaluation) -> list[Headline]:
    """The few figures that sum up a check."""
    total, found = result.total, []
    if result.measure == "mean" or total.share_above is None:
        chance = f"chance explains {words.span([total.lower, total.upper])}" if total.upper else ""
        found.append(
            Headline("Actual ÷ expected", words.ratio(total.actual, total.expected), chance)
        )
    else:
        found.append(Headline(f"Rows above the {result.measure}", words.share(total.share_above)))
    gain = words.ratio(result.loss, result.constant_loss)
    found.append(Headline("Loss ÷ a constant's", gain, result.loss_name))
    if result.lift is not None:
        found.append(Headline("Lift", f"{result.lift:.2f}", "top decile ÷ average"))
    if result.drift is not None:
        drifted = sum(each.is_flagged for each in result.drift)
        found.append(Headline("Columns that drifted", f"{drifted}", f"of {len(result.drift)}"))
    return found


def table_of(text: TextTable) -> Tabulation:
    """A table of the check, with its flags. A range of chance goes under the figure before it."""
    header, rows = list(text.header), []
    at = header.index("Chance explains") if "Chance explains" in header else None
    for row, is_flagged in zip(text.rows, text.flags, strict=True):
        label = Remarked(words.shortened(row[0], 60), "flagged" * is_flagged, is_worrying=True)
        cells: list[Cell] = [label, *map(_in_millions, row[1:])]
        if at is not None:
            cells[at - 1 : at + 1] = [Remarked(row[at - 1], row[at])]
        rows.append(cells)
    caption = " Chance explains the range in small type." * (at is not None)
    header = [words.shortened(name, 30) for i, name in enumerate(header) if i != at]
    return Tabulation(words.shortened(text.title, 70), header, rows, text.caption + caption)


def _in_millions(figure: str) -> str:
    """Two columns of longer amounts would not fit on a phone."""
    is_long = re.fullmatch(r"-?\d{3}(,\d{3}){2}|-?\d+(,\d{3}){3,}", figure)
    return f"{int(figure.replace(',', '')) / 1e6:,.1f}m" if is_long else figure


def lift_charts(result: Evaluation) -> list[Charts]:
    """Actual and predicted by decile of the prediction, unless all rows get the same."""
    groups = result.deciles
    if len(groups) < 2:
        return []
    x, flagged = np.arange(1, len(groups) + 1), np.array([g.is_flagged for g in groups])
    actual, expected = np.array([np.divide([g.actual, g.expected], g.exposure) for g in groups]).T
    marks = [Mark("line", x, expected, BLUE), Mark("points", x, actual, GREY)]
    marks.append(Mark("points", x[flagged], actual[flagged], VERMILION))
    along = ChartAxis.around("decile of the prediction", x, "whole")
    lift = Chart("Lift", along, ChartAxis.around("average", [actual, expected]), marks)
    is_class = result.task == "classification"
    legend = [("Actual", GREY), ("Predicted" + f" {result.measure}" * (not is_class), BLUE)]
    caption = f"The averages count {result.measure}. " * is_class + chance_caption(result)
    return [Charts([lift, group_chart("By decile", groups, result)], caption, legend)]


def column_charts(result: Evaluation) -> list[Charts]:
    """A `group_chart` for each column that the rows were grouped by."""
    charts = [group_chart(name, groups, result) for name, groups in result.by.items()]
    return [Charts(charts, chance_caption(result))] if charts else []


def chance_caption(result: Evaluation) -> str:
    """What a `group_chart` shows."""
    if result.total.share_above is not None:
        return f"The share of rows above the prediction should be alike in all groups. {_FLAGS}"
    if result.total.upper is None:
        return ""
    return f"A bar is the range of actual ÷ expected that chance explains. {_FLAGS}"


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
        axis = ChartAxis.around("actual ÷ expected", [1, *y, *np.clip(ends, 0, 2).ravel()])
        marks = [rule(1), Mark("ranges", x, ends[0], BLUE, ends[1])]
    else:
        y = np.array([group.share_above for group in shown], float)
        curve = "median" if result.task == "distribution" else result.measure
        overall = result.total.share_above
        room = np.clip([overall - 0.1, overall + 0.1], 0, 1)
        axis, marks = (
            ChartAxis.around(f"above the {curve}", [*room, *y], "percent"),
            [rule(overall)],
        )
    marks += [Mark("points", x, y, GREY), Mark("points", x[flagged], y[flagged], VERMILION)]
    labels = ChartAxis.of_categories("", [words.shortened(group.label, LABEL) for group in shown])
    note = f"{len(shown)} of {len(groups):,} groups: the flagged, and then the largest."
    return Chart(words.shortened(title, 70), labels, axis, marks, note * (len(shown) < len(groups)))
