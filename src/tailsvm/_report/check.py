"""A model's check as tables and charts: `evaluate`'s, and a report's of its held-out rows."""

import math
from collections.abc import Sequence

import numpy as np

from tailsvm._evaluation.groupings import FEWEST_ROWS
from tailsvm._evaluation.results import Evaluation, Group, LayerCheck
from tailsvm._report import comparison, words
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
)
from tailsvm._report.charts import LABEL, Chart, Mark, rule
from tailsvm._report.findings import findings
from tailsvm._report.panels import MOST_CATEGORIES
from tailsvm.plots._style import BLUE, GREY, VERMILION, percent

_FLAGS = "Orange marks a difference that chance does not explain."
_MOST_GROUPS = 30  # In a table, which should fit on a page.
_MOST_COLUMNS, _MOST_CLASSES = 2, 6  # By which each layer is shown. All are tested.
_TOPICS = (
    Topic("table", "This table", ""),
    Topic("against", "Comparison", "Against the current prices"),
    Topic("dislocation", "Dislocation", "Who moves, and how far"),
    Topic("overall", "Overall", "Actual against expected"),
    Topic("layers", "Layers", "Each layer beside its burning cost"),
    Topic("coverage", "Coverage", "How often each quantile is exceeded"),
    Topic("groups", "Groups", "By the columns asked for"),
    Topic("periods", "Periods", "Whether the relativities hold over time"),
    Topic("drift", "Drift", "Columns that differ from training"),
)


def sections(result: Evaluation, fewest: int = FEWEST_ROWS) -> dict[Topic, Section]:
    """The whole check. A column's groups of under `fewest` rows are left out."""
    by = [
        _group_table(f"By {name}", name, each, result, fewest) for name, each in result.by.items()
    ]
    blocks: dict[str, list[Block]] = {
        "overall": by_decile(result),
        "coverage": coverage(result),
        "groups": [*column_charts(result), *by],
        "layers": [*burning_costs(result.layers, fewest)],
        "drift": _drift(result),
    }
    if result.comparison:
        blocks["against"] = comparison.double_lift(result.comparison)
        blocks["dislocation"] = comparison.dislocation(result.comparison)
    if (periods := result.periods) and len(periods.levels) > 1:
        name = periods.column
        levels = _group_table(f"The level by {name}", name, periods.levels, result, fewest)
        blocks["periods"] = [levels, *comparison.stability(periods)]
    sentences, found = findings(result), {}
    for topic in _TOPICS:
        flags = dict(sorted(sentences[topic.key], key=lambda each: not each[1]))
        found[topic] = Section(blocks.get(topic.key, []), "\n".join(flags), any(flags.values()))
    if not result.has_training_rows:  # Large figures would pass for accuracy.
        found[_TOPICS[0]] = Section([], headlines=_headlines(result))
    return found


def _headlines(result: Evaluation) -> list[Headline]:
    total = result.total
    chance = f"chance explains {words.span([total.lower, total.upper])}" if total.upper else ""
    first = Headline("Actual ÷ expected", words.ratio(total.actual, total.expected), chance)
    if not result.adds_up:
        first = Headline(f"Rows above the {result.centre}", words.share(total.share_above or 0))
    gain = words.ratio(result.loss, result.constant_loss)
    found = [first, Headline("Loss ÷ a constant's", gain, result.loss_name)]
    if result.lift is not None:
        found.append(Headline("Lift", f"{result.lift:.2f}", "top decile ÷ average"))
    if result.comparison:
        return [*comparison.headlines(result.comparison, result.loss_name), *found]
    if result.drift is not None:
        drifted = sum(each.is_flagged for each in result.drift)
        found.append(Headline("Columns that drifted", f"{drifted}", f"of {len(result.drift)}"))
    return found


def _label(text: str, is_flagged: bool) -> Remarked:
    return Remarked(words.shortened(text, 60), "flagged" * is_flagged, is_flagged)


def coverage(result: Evaluation) -> list[Block]:
    """The rows above each quantile, if the model has any."""
    has_ties = any(each.tied for each in result.coverage)
    header = ["Quantile", "At or below", "Above", "Expected above", *["Tied"] * has_ties]
    rows: list[list[Cell]] = [
        [
            _label(percent(each.level), each.is_flagged),
            f"{each.share_below:.2%}",
            *map(words.total, [each.above, each.expected, *[each.tied] * has_ties]),
        ]
        for each in result.coverage
    ]
    return [Tabulation("Coverage", header, rows)] if rows else []


def burning_costs(checks: Sequence[LayerCheck], fewest: int = FEWEST_ROWS) -> list[Tabulation]:
    """Each layer's cost for a row, as it was and by the model; and then the same by class."""
    if not checks:
        return []

    def line(name: str, group: Group) -> list[Cell]:
        costs = (words.number(each / group.exposure, 3) for each in (group.actual, group.expected))
        return [_label(name, group.is_flagged), *costs, ratio_cell(group)]

    names = [words.layer(each.limit, each.attachment) for each in checks]
    header = ["Layer", "Burning cost", "Model", "Ratio"]
    caption = (
        "A burning cost is what the layer paid for an average row, of the losses as they were "
        "recorded. Beside the ratio is the range that chance explains."
    )
    rows = [line(name, each.total) for name, each in zip(names, checks, strict=True)]
    blocks = [Tabulation("Burning costs", header, rows, caption)]
    for name, each in zip(names, checks, strict=True):
        # The columns that tell most: with a flag, or else where the model's cost differs most.
        ranked = sorted(each.by, key=lambda column: _interest(each.by[column]), reverse=True)
        shown = {c: _shown(each.by[c], _MOST_CLASSES, fewest)[0] for c in ranked[:_MOST_COLUMNS]}
        rows = [line(f"{c}: {g.label}", g) for c, own in shown.items() if len(own) > 1 for g in own]
        blocks += [Tabulation(f"{name}, by class", ["Class", *header[1:]], rows)] * bool(rows)
    return blocks


def _interest(groups: Sequence[Group]) -> tuple[bool, float]:
    expected, exposure = np.array([(group.expected, group.exposure) for group in groups]).T
    return any(group.is_flagged for group in groups), float(np.sum(expected**2 / exposure))


def _drift(result: Evaluation) -> list[Block]:
    rows: list[list[Cell]] = [
        [_label(f"{d.column}: {d.values}", True), f"{d.share_in_training:.1%}", f"{d.share:.1%}"]
        for d in result.drift or ()
        if d.is_flagged
    ]
    header = ["Rows with", "In training", "Here"]
    return [Tabulation("Drift", header, rows[:_MOST_GROUPS])] if rows else []


def _shown(groups: Sequence[Group], most: int, fewest: int) -> tuple[list[Group], str]:
    """The groups that there is room for, in their own order, and a note if that is not all."""
    large = [group for group in groups if group.rows >= fewest]
    ranked = sorted(large, key=lambda group: (not group.is_flagged, -group.exposure))
    kept = {group.label for group in ranked[:most]}
    note = f"{len(kept)} of {len(groups):,} groups"
    note += ": the flagged, and then the largest." if len(kept) < len(large) else "."
    note += f" None with under {fewest} rows is shown." * (len(large) < len(groups))
    return [group for group in large if group.label in kept], note * (len(kept) < len(groups))


def _group_table(
    title: str, name: str, groups: Sequence[Group], result: Evaluation, fewest: int
) -> Tabulation:
    shown, note = _shown(groups, _MOST_GROUPS, fewest)
    cells: dict[str, Sequence[Cell]] = {"Rows": [f"{group.rows:,}" for group in shown]}
    if not math.isclose(result.total.exposure, result.rows):
        cells["Exposure"] = words.totals([group.exposure for group in shown])
    if result.adds_up:
        cells["Actual"] = words.totals([group.actual for group in shown])
        cells["Expected"] = words.totals([group.expected for group in shown])
        cells["A/E"] = [ratio_cell(group) for group in shown]
        note += " Beside A/E is the range that chance explains." * (result.total.upper is not None)
    else:
        cells["Mean actual"] = words.totals([g.actual / g.exposure for g in shown])
        cells["Mean predicted"] = words.totals([g.expected / g.exposure for g in shown])
    if result.centre:
        cells[f"Above {result.centre}"] = [f"{group.share_above:.1%}" for group in shown]
    rows = list(zip([_label(g.label, g.is_flagged) for g in shown], *cells.values(), strict=True))
    header = [words.shortened(name, 30), *cells]
    return Tabulation(words.shortened(title, 70), header, rows, note.strip())


def ratio_cell(group: Group) -> Remarked:
    """Actual ÷ expected, over the range that chance explains."""
    chance = (
        ""
        if group.upper is None or not group.upper < 1000
        else f"{group.lower:.2f} to {group.upper:.2f}"
    )
    return Remarked(words.ratio(group.actual, group.expected), chance)


def by_decile(result: Evaluation) -> list[Block]:
    """Two charts and a table, unless all rows get the same prediction."""
    groups = result.deciles
    if len(groups) < 2:
        return []
    x, flagged = np.arange(1, len(groups) + 1), np.array([g.is_flagged for g in groups])
    actual, expected = np.array([np.divide([g.actual, g.expected], g.exposure) for g in groups]).T
    marks = [Mark("line", x, expected, BLUE), Mark("points", x, actual, GREY)]
    marks.append(Mark("points", x[flagged], actual[flagged], VERMILION))
    along = ChartAxis.around("decile of the prediction", x, "whole")
    lift = Chart("Lift", along, ChartAxis.around("average", [actual, expected]), marks)
    legend = [("Actual", GREY), (f"Predicted {result.measure}", BLUE)]
    return [
        Charts([lift, _group_chart("By decile", groups, result, 1)], _caption(result), legend),
        _group_table("By decile of the prediction", "Decile", groups, result, 1),
    ]


def column_charts(result: Evaluation) -> list[Block]:
    """A chart for each column that the rows were grouped by."""
    charts = [_group_chart(name, each, result, FEWEST_ROWS) for name, each in result.by.items()]
    charts = [chart for chart in charts if len(chart.x.labels) > 1]
    return [Charts(charts, _caption(result))] if charts else []


def _caption(result: Evaluation) -> str:
    if result.centre:
        return f"The share of rows above the prediction should be alike in all groups. {_FLAGS}"
    text = f"A bar is what chance explains, about the level that the groups share. {_FLAGS}"
    return text * (result.total.upper is not None)


def _group_chart(title: str, groups: Sequence[Group], result: Evaluation, fewest: int) -> Chart:
    """Each group's actual ÷ expected, or its share of rows above the prediction."""
    shown, note = _shown(groups, MOST_CATEGORIES, fewest)
    x, flagged = np.arange(len(shown)), np.array([group.is_flagged for group in shown], bool)
    if (overall := result.total.share_above) is None:
        y = np.array([g.actual / g.expected if g.expected > 0 else np.nan for g in shown])
        ends = np.array([(g.lower, g.upper) for g in shown], float).reshape(-1, 2).T
        # A small group's range is wide, and must not take the room of all others.
        axis = ChartAxis.around("actual ÷ expected", [1, *y, *np.clip(ends, 0, 2).ravel()])
        marks = [rule(1), Mark("ranges", x, ends[0], BLUE, ends[1])]
    else:
        y = np.array([group.share_above for group in shown], float)
        room = np.clip([overall - 0.1, overall + 0.1], 0, 1)
        axis = ChartAxis.around(f"above the {result.centre}", [*room, *y], "percent")
        marks = [rule(overall)]
    marks += [Mark("points", x, y, GREY), Mark("points", x[flagged], y[flagged], VERMILION)]
    labels = ChartAxis.of_categories("", [words.shortened(group.label, LABEL) for group in shown])
    return Chart(words.shortened(title, 70), labels, axis, marks, note)
