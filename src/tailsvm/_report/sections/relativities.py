"""A tariff's base rate, the factor of each column with its interval, and the interactions."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import FEWEST_ROWS, Grouping
from tailsvm._report import words
from tailsvm._report.averages import commonest, is_categorical
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import Bar, Block, Cell, Charts, Headline, Remarked, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.charts import Chart, Mark, rule
from tailsvm._report.panels import MOST_CATEGORIES, Trace, grid_of, panel, positions, volume
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import BLUE, PALETTE, VERMILION

MOST_PANELS, _MOST_RANKED = 10, 20  # A page or two of each.
_FLAT = 0.005  # A column whose relativities all lie so near 1 gets no chart.
_MOST_PAIRS, _FAINT = 2, 0.005  # The strongest interactions are drawn, from this share up.
_LINES = (0.03, 0.35, 0.65, 0.97)  # The quantiles of a number, at which an interaction is drawn.
_MOST_ROOM = 1.5  # An interval may stretch the axis by this factor, and a point twice over.
_POINTS = 16  # Observed along a number. More would be mostly noise.
LEGEND = [("Relativity", BLUE), ("Observed", VERMILION)]
OBSERVED = (
    "An observed point is the relativity times actual ÷ expected, so it allows for the other "
    f"columns; it needs {FEWEST_ROWS} rows. Grey bars show where the exposure lies. Each chart has "
    "its own scale, and a point beyond it lies on its edge."
)


def section(study: Study) -> Section:
    """Charts for the columns that matter most, and a ranking of all."""
    case, model = study.case, study.case.about.model
    tables = {name: model.relativities(name) for name in study.reliance}
    ranges = {name: _range(table) for name, table in tables.items()}
    moving = [name for name, ends in ranges.items() if np.abs(ends - 1).max() > _FLAT]
    charts = [_chart(study, name, tables[name]) for name in moving[:MOST_PANELS]]
    base = float(model.contributions(case.X.head(1))["base"][0])
    joint = model.importances_["interactions"]
    product = "its relativities" + ", and a factor for interactions" * bool(joint)
    product += ", and its offset" * (case.table.offset is not None)
    figure, unit = f"expected {case.target} of a row is the base rate", words.per_unit(case)
    if case.has_classes:
        event = f"{case.target} is {words.quoted(model.classes_[1])}"
        figure, unit = f"odds that {event} are the base odds", "to 1"
    pairs = [names for names, share in model.interactions_ if len(names) == 2 and share >= _FAINT]
    blocks: list[Block] = [
        f"The {figure} of {words.number(base)} {unit}, times {product}.",
        *_remarks(model),
        *[Charts(charts, f"Bands are 95% intervals. {OBSERVED}", LEGEND)] * bool(charts),
        *(_joint_chart(study, *pair) for pair in pairs[:_MOST_PAIRS]),
        _ranking(study, ranges),
    ]
    telling = [name for name in moving if study.reliance[name] >= _FAINT] or moving
    main = [f"{words.shortened(name, 30)} ({factor_range(ranges[name])})" for name in telling[:3]]
    finding = "No column changes the rate, so all rows get the same."
    if main:
        subject = "The odds depend" if case.has_classes else "The rate depends"
        finding = f"{subject} most on {words.joined(main)}."
    if joint:
        finding += f" Interactions make up {words.share(joint)} of its variation."
    average = case.weights @ study.fitted.found.actual / case.exposure.sum()
    headline = Headline("Average rate", words.number(average, 3), words.per_unit(case))
    if case.has_classes:
        headline = Headline("Average chance", words.share(average), f"that {event}")
    facts = {"base": base, "average": average, "importances": model.importances_, "ranges": ranges}
    return Section(blocks, finding, not main, facts, [headline])


def _remarks(model: Any) -> list[str]:
    """What the prices leave out on purpose."""
    found = []
    if controls := [words.shortened(name, 30) for name in model.controls_]:
        found.append(
            f"No price depends on {words.joined(controls)}: fitted so that no other column stands "
            "in, and then averaged out."
        )
    if model.heterogeneity_:
        found.append(
            f"Policyholders who are alike in all columns differ by {model.heterogeneity_**0.5:.0%} "
            "of their rate (one standard deviation). These prices are for new ones."
        )
    return found


def trends(study: Study) -> Section:
    """A rate a year for each column of dates or years."""
    case, found = study.case, study.case.about.model.trends_
    if not found:
        return Section([])
    rows = [
        [words.shortened(name, 40), f"{t['rate']:+.1%}", f"{t['lower']:+.1%} to {t['upper']:+.1%}"]
        for name, t in found.items()
    ]
    text = "Beyond the data, prices follow this trend, and their intervals widen."
    if swing := getattr(case.about.model, "period_variance_", 0) ** 0.5:
        text += f" A year's level has a standard deviation of {swing:.1%} about it."
    changes = [f"{rate} a year ({ends}) along {words.quoted(name)}" for name, rate, ends in rows]
    table = Tabulation("Change in a year", ["Column", "Rate", "95% interval"], rows)
    subject = "The odds change" if case.has_classes else "The rate changes"
    return Section([text, table], f"{subject} by {words.joined(changes, 3)}.", facts=found)


def _range(table: dict[str, Array]) -> Array:
    seen = table["relativity"][table["exposure"] > 0]
    return np.array([seen.min(), seen.max()])


def factor_range(ends: Array) -> str:
    return f"{ends.min():.2f} to {ends.max():.2f}"


def _chart(study: Study, name: str, table: dict[str, Array]) -> Chart:
    case = study.case
    column, note = case.X.get_column(name), ""
    if is_categorical(column):
        shown, count = _shown(table), len(table["value"])
        table = {key: values[shown] for key, values in table.items()}
        grid = pl.Series(name, table["value"].tolist())
        if grid.dtype.is_float():  # True and false come as numbers, and their gap as NaN.
            grid = grid.fill_nan(None).cast(column.dtype)
        if len(shown) < count:
            note = f"Of {count:,} values: the highest, the lowest and the commonest."
    else:
        grid = grid_of(column, case.exposure)
        table = case.about.model.relativities(name, at=grid)
    found = chart(study, grid, table["relativity"], np.array([table["lower"], table["upper"]]))
    return replace(found, note=found.note + note)


def chart(study: Study, grid: pl.Series, values: Array, ends: Array) -> Chart:
    """A column's relativities at a grid, with their intervals, observed points and exposure."""
    column = study.case.X.get_column(grid.name)
    x, observed = _observed(study, grid, values)
    room = [
        *np.clip(ends.ravel(), values.min() / _MOST_ROOM, values.max() * _MOST_ROOM),
        *np.minimum(observed, values.max() * _MOST_ROOM**2),
    ]
    axis = ChartAxis.around(
        "odds ratio" if study.case.has_classes else "relativity", [1, *values, *room]
    )
    behind = [*volume(grid, column, study.case.exposure), rule(1)]
    found = panel(grid, [Trace("", values, ends, BLUE)], axis, behind)
    return replace(found, marks=[*found.marks, Mark("observed", x, observed, VERMILION)])


def _joint_chart(study: Study, first: str, second: str) -> Charts:
    """Two columns' relativities times their interaction: along one, at a few of the other."""
    case = study.case
    columns = [case.X.get_column(name) for name in (first, second)]
    held, along = sorted(columns, key=lambda each: (not is_categorical(each), each.n_unique()))
    values = commonest(held, case.exposure).head(len(_LINES))
    if not is_categorical(held):
        known = held.drop_nulls().sort()
        values = known[[int(level * len(known)) for level in _LINES]].unique(maintain_order=True)
    grid, lines = grid_of(along, case.exposure), []
    for at, colour in enumerate(PALETTE[: len(values)]):
        X = study.typical[[0] * len(grid)].with_columns(grid, values[[at] * len(grid)])
        parts = case.about.model.contributions(X)
        joint = parts[first] * parts[second] * parts["interactions"]
        lines.append(Trace(words.cell(values, at), joint, np.full((2, len(grid)), np.nan), colour))
    axis = ChartAxis.around("joint relativity", np.append([x.values for x in lines], 1), "log")
    caption = (
        f"The interaction {words.interaction([first, second])}, for an otherwise typical row. "
        "Without it, the lines would be parallel."
    )
    found = panel(grid, lines, axis, [rule(1)])
    return Charts([found], caption, [(line.name, line.colour) for line in lines])


def _observed(study: Study, grid: pl.Series, values: Array) -> tuple[Array, Array]:
    """The places and heights of the points: one for each value, or for each band of a number."""
    rows, places = study.fitted, positions(grid, grid)
    x = positions(grid, rows.column(grid.name))
    on = ~np.isnan(x)
    if not on.any():
        return x[on], x[on]
    x, sizes, weights = x[on], rows.sizes[on], rows.weights.values[on]
    actual, expected = weights * rows.found.actual[on], weights * rows.found.expected[on]
    expected *= rows.totals["actual"] / rows.totals["expected"] or 1  # The level is no relativity.
    at_one = expected / np.interp(x, places[~np.isnan(places)], values[~np.isnan(places)])
    codes = Grouping.of(pl.Series(x), sizes, _POINTS, _POINTS).codes(pl.Series(x))
    sums = np.array([np.bincount(codes, v) for v in (sizes, sizes * x, actual, expected, at_one)])
    size, moment, actual, expected, at_one = sums[:, np.bincount(codes) >= FEWEST_ROWS]
    odds = (size - expected) / np.maximum(size - actual, 1e-9) if study.case.has_classes else 1
    return moment / size, odds * actual / at_one


def _shown(table: dict[str, Array]) -> Array:
    """Positions by falling relativity: all, or a third each of those that the note names."""
    falling = np.argsort(-table["relativity"], kind="stable")
    third = MOST_CATEGORIES // 3
    largest = np.argsort(-table["exposure"], kind="stable")
    wanted = list(dict.fromkeys([*falling[:third], *falling[-third:], *largest]))
    return falling[np.isin(falling, wanted[:MOST_CATEGORIES])]


def _ranking(study: Study, ranges: dict[str, Array]) -> Tabulation:
    shares = [
        (words.shortened(n, 40), factor_range(ranges[n]), s) for n, s in study.reliance.items()
    ]
    shares += [(name, "interaction", share) for name, share in _interactions(study.case).items()]
    return ranking(shares)


def ranking(shares: list[tuple[str, str, float]]) -> Tabulation:
    """Each factor's name, its range in words, and its share in the variation."""
    shares = sorted(shares, key=lambda each: -each[2])
    shown = [each for each in shares[:_MOST_RANKED] if round(each[2], 3)] or shares[:1]
    largest = shares[0][2] or 1.0
    rows: list[list[Cell]] = [
        [Remarked(name, remark), Bar(f"{share:.1%}", share / largest)]
        for name, remark, share in shown
    ]
    caption = (
        "Shares in the variance of the rate's logarithm, and each column's range of relativities. "
        "Columns that go together share their part, and none of this shows a cause."
    )
    caption += " The smallest shares are left out." * (len(shown) < len(shares))
    if any(name == words.NEIGHBOURS for name, _, _ in shares):
        caption += " Near neighbours are rows that are alike in many columns at once."
    return Tabulation("What moves the rate", ["Column", "Share"], rows, caption)


def _interactions(case: Case) -> dict[str, float]:
    """What the named interactions leave over belongs to the near neighbours, if there are any."""
    shares = {
        words.interaction(columns): share for columns, share in case.about.model.interactions_
    }
    rest = case.about.model.importances_["interactions"] - sum(shares.values())
    if words.NEIGHBOURS in words.interactions(case):
        return shares | {words.NEIGHBOURS: max(rest, 0)}
    return shares or ({"all interactions": rest} if rest > 0 else {})
