"""A tariff's base rate, the factor of each column with its interval, and the interactions."""

from dataclasses import replace

import numpy as np
import polars as pl

from tailsvm._report import words
from tailsvm._report.averages import is_categorical
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import Bar, Block, Cell, Charts, Headline, Remarked, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.charts import Chart, rule
from tailsvm._report.panels import MOST_CATEGORIES, Trace, grid_of, panel, volume
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import BLUE

_MOST_PANELS, _MOST_RANKED = 10, 20  # A page or two of each.
_FLAT = 0.005  # A column whose relativities all lie so near 1 gets no chart.
_MOST_ROOM = 1.5  # An interval may stretch the axis by this factor, and then runs off it.
_CAPTION = (
    "A relativity multiplies the base rate, with all other columns held as they are. Bands are 95% "
    "intervals, and grey bars show where the exposure lies. Each chart has its own scale, "
    "and leaves out a few far values."
)


def section(study: Study) -> Section:
    """Charts for the columns that matter most, and a ranking of all."""
    case, model = study.case, study.case.model
    tables = {name: model.relativities(name) for name in study.reliance}
    ranges = {name: _range(table) for name, table in tables.items()}
    moving = [name for name, ends in ranges.items() if np.abs(ends - 1).max() > _FLAT]
    charts = [_chart(case, name, tables[name]) for name in moving[:_MOST_PANELS]]
    base = float(model.contributions(case.X.head(1))["base"][0])
    joint = model.importances_["interactions"]
    product = "its relativities" + ", and a factor for interactions" * bool(joint)
    blocks: list[Block] = [
        f"The expected {case.target} of a row is the base rate of {words.number(base)} "
        f"{words.per_unit(case)}, times {product}.",
        *[Charts(charts, _CAPTION)] * bool(charts),
        _ranking(study, ranges),
    ]
    main = [f"{words.shortened(name, 30)} ({_factors(ranges[name])})" for name in moving[:3]]
    finding = "No column changes the rate, so all rows get the same."
    if main:
        finding = f"The rate depends most on {words.joined(main)}."
    if joint:
        finding += f" Interactions make up {words.share(joint)} of its variation."
    average = case.weights @ case.y / case.exposure.sum()
    headline = Headline("Average rate", words.number(average, 3), words.per_unit(case))
    facts = {"base": base, "average": average, "importances": model.importances_, "ranges": ranges}
    return Section(blocks, finding, not main, facts, [headline])


def _range(table: dict[str, Array]) -> Array:
    seen = table["relativity"][table["exposure"] > 0]
    return np.array([seen.min(), seen.max()])


def _factors(ends: Array) -> str:
    return "{:.2f} to {:.2f}".format(*ends)


def _chart(case: Case, name: str, table: dict[str, Array]) -> Chart:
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
        table = case.model.relativities(name, at=grid)
    values, ends = table["relativity"], np.array([table["lower"], table["upper"]])
    room = np.clip(ends, values.min() / _MOST_ROOM, values.max() * _MOST_ROOM)
    axis = ChartAxis.around("relativity", [1, *values, *room.ravel()])
    behind = [*volume(grid, column, case.exposure), rule(1)]
    chart = panel(grid, [Trace("", values, ends, BLUE)], axis, behind)
    return replace(chart, note=chart.note + note)


def _shown(table: dict[str, Array]) -> Array:
    """Positions by falling relativity: all, or a third each of those that the note names."""
    falling = np.argsort(-table["relativity"], kind="stable")
    third = MOST_CATEGORIES // 3
    commonest = np.argsort(-table["exposure"], kind="stable")
    wanted = list(dict.fromkeys([*falling[:third], *falling[-third:], *commonest]))
    return falling[np.isin(falling, wanted[:MOST_CATEGORIES])]


def _ranking(study: Study, ranges: dict[str, Array]) -> Tabulation:
    shares = [(words.shortened(n, 40), _factors(ranges[n]), s) for n, s in study.reliance.items()]
    shares += [(name, "interaction", share) for name, share in _interactions(study.case).items()]
    shares.sort(key=lambda each: -each[2])
    largest, rest = shares[0][2] or 1.0, len(shares) - _MOST_RANKED
    rows: list[list[Cell]] = [
        [Remarked(name, remark), Bar(f"{share:.1%}", share / largest)]
        for name, remark, share in shares[:_MOST_RANKED]
    ]
    caption = (
        "Shares in the variance of the rate's logarithm, and each column's range of relativities. "
        "Columns that go together share their part, and none of this shows a cause."
    )
    caption += f" The other {rest:,} matter less." * (rest > 0)
    if any(name == words.NEIGHBOURS for name, _, _ in shares):
        caption += " Near neighbours are rows that are alike in many columns at once."
    return Tabulation("What moves the rate", ["Column", "Share"], rows, caption)


def _interactions(case: Case) -> dict[str, float]:
    """What the named interactions leave over belongs to the near neighbours, if there are any."""
    shares = {words.interaction(columns): share for columns, share in case.model.interactions_}
    rest = case.model.importances_["interactions"] - sum(shares.values())
    if words.NEIGHBOURS in words.interactions(case):
        return shares | {words.NEIGHBOURS: max(rest, 0)}
    return shares or ({"all interactions": rest} if rest > 0 else {})
