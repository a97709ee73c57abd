"""The figures of `tailsvm annual`, as the sections of a page."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tailsvm._annual.book import HORIZON
from tailsvm._annual.frequency import Frequency
from tailsvm._annual.total import AnnualLoss
from tailsvm._annual.treaty import Treaty, layer_name, past_payments
from tailsvm._report import words
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import (
    Block,
    Cell,
    Charts,
    Definitions,
    Headline,
    Remarked,
    Section,
    Tabulation,
    Topic,
)
from tailsvm._report.charts import Chart, Mark, estimates, rule
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import BLUE, GREEN, VERMILION, percent
from tailsvm.tails._history import ClaimHistory

SOLVENCY = 0.995  # The level of Solvency II, which the headlines give.
_PERIODS = np.geomspace(1.1, 1000, 120)  # Years, along the curve.
_COLOURS = {"gross": BLUE, "ceded": VERMILION, "retained": GREEN}
_MOST_GROUPS = 30  # In a table, which should fit on a page.
_COMPLETE = 0.99  # A year with more of its claims on record is called whole.


@dataclass(frozen=True, eq=False)
class Outlook:
    """Next year's total, and what was asked of it.

    `plain` takes the fits as true, if `year` does not. `source` ends a sentence on the count,
    and `groups` has a label for each row, by column.
    """

    year: AnnualLoss
    plain: AnnualLoss | None
    frequency: Frequency
    source: str
    tower: Sequence[Treaty]
    levels: Sequence[float]
    confidence: float
    history: ClaimHistory | None
    groups: dict[str, Array]


def sections(outlook: Outlook, with_curve: bool) -> dict[Topic, Section]:
    """Every section that applies. Only a page needs the curve, which takes the longest."""
    year, tower = outlook.year, outlook.tower
    totals = {"gross": year}
    if tower:
        totals |= {"ceded": year.ceded(tower), "retained": year.retained(tower)}
    found = {Topic("totals", "Total", "Next year's total"): _totals(outlook, totals, with_curve)}
    if tower:
        found[Topic("treaty", "Treaty", "The treaty's premium")] = _treaty(outlook)
    if tower or outlook.history is not None:
        found[Topic("past", "Past years", "What past years cost")] = _past(outlook, totals)
    if outlook.groups:
        found[Topic("allocation", "Allocation", "Who brings the worst years")] = _groups(outlook)
    return found | {Topic("basis", "Basis", "What the figures rest on"): _basis(outlook, totals)}


def _period(level: float) -> str:
    return f"1 in {words.number(1 / (1 - level))} ({percent(level)})"


def _totals(outlook: Outlook, totals: dict[str, AnnualLoss], with_curve: bool) -> Section:
    levels = sorted(outlook.levels)
    facts = {
        name: {
            "mean": each.mean(),
            "quantiles": each.quantile(levels),
            "expected_shortfalls": each.expected_shortfall(levels),
        }
        for name, each in totals.items()
    }
    labels = ["Mean", *map(_period, levels), *(f"Mean beyond {_period(p)}" for p in levels)]
    columns = [words.totals(np.hstack(list(each.values()))) for each in facts.values()]
    caption = "Means add up. The other figures do not, since the worst years differ."
    header, rows = ["A year", *map(words.capital, totals)], list(zip(labels, *columns, strict=True))
    blocks: list[Block] = [Tabulation("Totals", header, rows, caption * bool(outlook.tower))]
    if with_curve:
        blocks.insert(0, _curve(totals))
    mean, worst = words.total(facts["gross"]["mean"]), words.total(outlook.year.quantile(SOLVENCY))
    finding = f"The mean is {mean}, and one year in 200 exceeds {worst}."
    headlines = [Headline("Mean", mean, "gross"), Headline("1 in 200 years", worst, "gross")]
    if outlook.tower:
        kept = words.total(totals["retained"].quantile(SOLVENCY))
        finding += f" After recoveries, and before premiums, it exceeds {kept}."
        headlines.append(Headline("1 in 200 years", kept, "retained"))
    return Section(blocks, finding, facts={"levels": levels, **facts}, headlines=headlines)


def _curve(totals: dict[str, AnnualLoss]) -> Charts:
    curves = {name: each.quantile(1 - 1 / _PERIODS) for name, each in totals.items()}
    marks = [Mark("line", _PERIODS, curve, _COLOURS[name]) for name, curve in curves.items()]
    along = ChartAxis("return period in years", 1, _PERIODS[-1], "log")
    chart = Chart("Exceedance curve", along, ChartAxis.around("total", [*curves.values()]), marks)
    legend = [(words.capital(name), _COLOURS[name]) for name in totals if len(totals) > 1]
    return Charts([chart], "The total that is exceeded once in so many years.", legend)


def _treaty(outlook: Outlook) -> Section:
    year, tower = outlook.year, outlook.tower
    table, premium = year.layers(tower, outlook.confidence), year.premium(tower)
    ends, has_error = year.premium_interval(tower, outlook.confidence), outlook.plain is not None
    interval = f"{percent(outlook.confidence)} interval {words.span(ends)}" * has_error
    rows: list[list[Cell]] = [
        [
            Remarked(layer_name(treaty), str(treaty).partition(", ")[2], is_wide=True),
            words.total(table["expected"][at]),
            Remarked(
                words.total(table["premium"][at]),
                words.span([table["lower"][at], table["upper"][at]]) * has_error,
            ),
            words.share(table["rate_on_line"][at]) if treaty.limit < math.inf else "–",
            words.share(table["pays"][at]),
            words.share(table["exhausted"][at]) if treaty.capacity < math.inf else "–",
        ]
        for at, treaty in enumerate(tower)
    ]
    caption = (
        "The premium, with those for reinstatements, pays the mean loss and no loading. The last "
        "two columns are shares of years."
    )
    header = ["Layer", "Mean loss", "Premium", "On line", "Pays", "Used up"]
    blocks: list[Block] = [Tabulation("Layers", header, rows, caption)]
    if len(tower) > 1:
        order = np.argsort(-table["attachment"])
        spans = np.array([table["lower"], table["upper"]])[:, order]
        marks = estimates(np.arange(len(tower)), table["premium"][order], spans, BLUE, False)
        layers = ChartAxis.of_categories("", [layer_name(tower[at]) for at in order])
        chart = Chart("Tower", layers, ChartAxis.around("premium", [0, *spans.ravel()]), marks)
        blocks.append(
            Charts([chart], "Each layer's premium" + ", in its interval" * has_error + ".")
        )
    layers_facts = [
        asdict(treaty) | {name: column[at] for name, column in table.items()}
        for at, treaty in enumerate(tower)
    ]
    facts = {"premium": premium, "lower": ends[0], "upper": ends[1], "layers": layers_facts}
    finding = f"The premium is {words.total(premium)}" + f" ({interval})" * has_error + "."
    finding += f" It is for {'; '.join(map(str, tower))}."
    headline = Headline("Premium", words.total(premium), interval)
    return Section(blocks, finding, False, facts | {"confidence": outlook.confidence}, [headline])


def _past(outlook: Outlook, totals: dict[str, AnnualLoss]) -> Section:
    if (past := outlook.history) is None:
        return Section([], "The model has no dates. For burning costs, fit it with --date COLUMN.")
    columns = {"claims": past.totals(), "gross": past.totals(past.amount)}
    if outlook.tower:
        columns["ceded"] = np.sum([past_payments(each, past) for each in outlook.tower], axis=0)
        columns["retained"] = columns["gross"] - columns["ceded"]
    labels = [
        Remarked(str(year), f"{share:.0%} of claims on record" * bool(share < _COMPLETE))
        for year, share in zip(past.years, past.exposure, strict=True)
    ]
    cells = [words.totals([*each, each.mean()]) for each in columns.values()]
    cells[0][:-1] = words.totals(columns["claims"])
    rows = list(zip([*labels, "Average"], *cells, strict=True))
    caption = "As recorded: not adjusted for inflation, for the book's growth or for thresholds."
    name = "ceded" if outlook.tower else "gross"
    paid, expected = columns[name], totals[name].mean()
    chart = Chart(
        "Burning cost" if outlook.tower else "Past totals",
        ChartAxis.around("year", past.years, "whole"),
        ChartAxis.around(name, [0, expected, *paid]),
        [rule(expected), Mark("points", past.years, paid, _COLOURS[name])],
    )
    finding = (
        f"{'The burning cost' if outlook.tower else 'The total'} averaged "
        f"{words.total(paid.mean())} a year from {past.years[0]} to {past.years[-1]}, against "
        f"{words.total(expected)} expected next year."
    )
    blocks: list[Block] = [
        Charts([chart], "The dashed line is next year's mean."),
        Tabulation("Past years", ["Year", *map(words.capital, columns)], rows, caption),
    ]
    return Section(
        blocks, finding, facts={"year": past.years, "recorded": past.exposure, **columns}
    )


def _groups(outlook: Outlook) -> Section:
    level = max(outlook.levels)
    facts = {name: outlook.year.allocation(level, by) for name, by in outlook.groups.items()}
    blocks: list[Block] = []
    findings = []
    for name, table in facts.items():
        order, claims = np.argsort(-table["share"])[:_MOST_GROUPS], table["claims"]
        rows = [
            [
                words.shortened(str(table["group"][at]), 40),
                words.total(claims[at]),
                words.total(table["expected_shortfall"][at]),
                words.share(table["share"][at]),
            ]
            for at in order
        ]
        caption = f"Each group's mean in the years beyond the gross {_period(level)}."
        caption += f" These are the largest of {len(claims):,} groups." * (len(order) < len(claims))
        header = [words.shortened(name, 30), "Claims", "Expected shortfall", "Share"]
        blocks.append(Tabulation(f"By {words.shortened(name, 60)}", header, rows, caption))
        findings.append(
            f"By {header[0]}, {words.quoted(rows[0][0])} brings the most: {rows[0][3]} of the "
            f"worst years, from {words.share(claims[order[0]] / (claims.sum() or 1))} of claims."
        )
    return Section(blocks, " ".join(findings), facts={"level": level, "by": facts})


def _basis(outlook: Outlook, totals: dict[str, AnnualLoss]) -> Section:
    count, plain = outlook.frequency, outlook.plain
    claims = f"{words.total(count.mean)} claims are expected{outlook.source}"
    if count.trend is not None:
        claims += f", with a trend of {count.trend:+.1%} a year"
    is_poisson = math.isclose(count.variance, count.mean)
    claims += f". Their variance is {words.total(count.variance)}" + " (Poisson)" * is_poisson + "."
    errors = {name: each.numerical_error(SOLVENCY) for name, each in totals.items()}
    facts: dict[str, Any] = {"claims": count.mean, "variance": count.variance, "trend": count.trend}
    fit = "The fits are taken as true, which understates the worst years."
    if plain is not None:
        without = {"mean": plain.mean(), "one_in_200": plain.quantile(SOLVENCY)}
        facts["without_parameter_error"] = without
        fit = (
            f"The error of the {'fits' if count.has_error else 'fit of the sizes'} is included. "
            f"Without it the mean is {words.total(without['mean'])}, and the 1 in 200 is "
            f"{words.total(without['one_in_200'])}."
        )
    listed = ", ".join(f"{words.number(error, 2)} {name}" for name, error in errors.items())
    pairs = [
        ("Numerical error", f"Of the 1 in 200: {listed}."),
        (
            "Dependence",
            "Policies share the year's swing in the count, and the errors of the fits. No one "
            "event hits many policies, and sizes have no good and bad years: add catastrophes and "
            "changes in inflation yourself.",
        ),
    ]
    if plain is not None:
        far = f"Past the claim of 1 in {HORIZON:,} years, no draw's tail is heavier than the fit's."
        pairs.append(("Far tail", far))
    blocks: list[Block] = [Definitions("Limits", pairs)]
    return Section(blocks, f"{claims} {fit}", facts=facts | {"numerical_error": errors})
