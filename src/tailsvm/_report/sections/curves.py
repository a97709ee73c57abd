"""The curves with their bands, along each feature in turn, with the others held still."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from tailsvm._evaluation.groupings import FEWEST_ROWS
from tailsvm._report import words
from tailsvm._report.averages import is_categorical, quantile
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import Bar, Block, Charts, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.charts import Chart, Mark, rule
from tailsvm._report.panels import MOST_CATEGORIES, Trace, grid_of, panel, positions, volume
from tailsvm._report.study import NamedCurve, Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import PALETTE, percent

_MOST_PANELS, _MOST_RANKED = 6, 20  # Each fills about a page.
_MOST_DOTS, _EXTREMES = 2_000, 50  # More dots would only cover each other.
_BANDS = (
    "A band is a 95% confidence band for its curve, point by point. It shows how well the data "
    "fix the curve at this smoothness, and is not a range for single rows."
)


def section(study: Study) -> Section:
    """A chart for each of the main features, and a ranking of all."""
    case, rows = study.case, study.spread(20_000)
    if not case.X.width:
        return Section([])
    case.check_range()
    columns = [case.X.get_column(name)[rows] for name in list(study.reliance)[:_MOST_PANELS]]
    grids = [grid_of(column, case.weights[rows]) for column in columns]
    frames = [study.typical[[0] * len(grid)].with_columns(grid) for grid in grids]
    lines = _lines(study, pl.concat(frames))
    has_dots = case.X.width == 1 and not case.has_classes
    axis, charts, start = _axis(case, lines, case.y if has_dots else None), list[Chart](), 0
    for grid, column in zip(grids, columns, strict=True):
        own = [line[start : start + len(grid)] for line in lines]
        start += len(grid)
        behind = _dots(study, grid) if has_dots else volume(grid, column, case.weights[rows])
        charts.append(panel(grid, own, axis, behind + [rule(0)] * (axis.name == "score")))
    legend = [(words.capital(line.name), line.colour) for line in reversed(lines)]
    blocks: list[Block] = [_introduction(study), Charts(charts, _caption(study, lines), legend)]
    if case.X.width > 1:
        blocks.append(_ranking(study))
    ties = _ties(study)
    return Section(blocks, _finding(study) + ties, bool(ties), {"reliance": study.reliance})


def _dots(study: Study, grid: pl.Series) -> list[Mark]:
    """Some rows, and the extremes, which are what the reader looks for."""
    case, rising = study.case, np.argsort(study.case.y, kind="stable")
    rows = np.unique([*study.spread(_MOST_DOTS), *rising[:_EXTREMES], *rising[-_EXTREMES:]])
    column = case.X.get_column(grid.name)
    x = positions(grid, column[rows])
    if is_categorical(grid):
        sizes = column.alias("value").to_frame().select(pl.len().over("value")).to_series()
        x[sizes.to_numpy()[rows] < FEWEST_ROWS] = np.nan
        x += np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
    return [Mark("dots", x, case.y[rows])]


def _lines(study: Study, X: pl.DataFrame) -> list[Trace]:
    case, far = study.case, sorted(study.case.origin.tail_levels)
    if case.about.distribution:
        each = study.distribution(X)
        lines = [
            Trace(c.name, each.quantile(c.level), np.array(each.quantile_interval(c.level)))
            for c in study.curves
            if c.level
        ]
    else:
        values = case.values(X)
        lines = [_line(study, curve, X, values[:, curve.index]) for curve in study.curves]
        if far := [level for level in far if level > case.about.levels.max(initial=0)][-3:]:
            risks = case.model.predict_quantiles(X, far)
            ends = np.array(case.model.quantile_interval(X, far, training=case.training))
            names = [f"{percent(level)} value at risk" for level in far]
            lines += [Trace(name, risks[:, j], ends[..., j]) for j, name in enumerate(names)]
    return [replace(line, colour=colour) for line, colour in zip(lines, PALETTE, strict=False)]


def _line(study: Study, curve: NamedCurve, X: pl.DataFrame, values: Array) -> Trace:
    band = study.band(curve, X)
    if study.case.about.probabilities:
        return Trace(f"chance of {words.quoted(curve.label)}", expit(values), expit(band))
    return Trace(curve.name, values, band)


def _axis(case: Case, lines: list[Trace], dots: Array | None) -> ChartAxis:
    """One axis for all panels. The curves set it; bands and far rows may run off it."""
    if case.about.probabilities:
        return ChartAxis("chance", 0, 1, "percent")
    name, curves = words.shortened(case.target, 30), np.concatenate([line.values for line in lines])
    ends = np.concatenate([curves, *(line.band.ravel() for line in lines)])
    low, high = np.nanquantile(ends[np.isfinite(ends)], [0.02, 0.98])
    low, high = min(low, curves.min()), max(high, curves.max())
    if case.has_classes:
        return ChartAxis.around("score", [low, 0, high])
    least, most = (low, high) if dots is None else (min(low, dots.min()), max(high, dots.max()))
    bottom = curves.min() if dots is None else min(curves.min(), dots.min())
    if bottom > 0 and most > 8 * np.median(lines[0].values):
        least = max(least, bottom / 2, curves.min() / 100)
        return ChartAxis.around(name, [least, min(most, 50 * curves.max())], "log")
    if dots is not None:
        lower, upper = quantile(dots, [0.1, 0.9], case.weights)
        reach = upper - lower or 3 * case.spread
        low, high = min(low, max(least, lower - reach)), max(high, min(most, upper + reach))
    return ChartAxis.around(name, [low, max(high, low + case.spread / 10)])


def _introduction(study: Study) -> str:
    case = study.case
    if case.about.quantiles:
        level = study.curves[-1].level or 0.5
        text = (
            f"Each curve is a quantile of {case.target}: of all rows with the same features, "
            f"{percent(level)} should lie at or below the {words.level_name(level)}."
        )
        if case.about.shortfall and not case.about.distribution:
            text += " A value at risk is a quantile too, but is reached by the Pareto tail."
    elif case.about.probabilities:
        text = "A curve is the chance of its class, fitted against all other rows."
    elif case.has_classes:
        text = "The higher a score, the surer the model is of that class. Zero is the boundary."
    elif words.loss_name(case) == "squared":
        text = f"The curve is the mean of {case.target}, which a single wild row can drag."
    else:
        text = f"The curve runs through the middle of {case.target}."
    if case.X.width == 1:
        return text
    shown = list(study.reliance)[:_MOST_PANELS]
    held = [words.cell(study.typical.get_column(name), 0) for name in shown]
    held += ["so on"] * (case.X.width > len(shown))
    return (
        f"{text} A panel varies one feature and holds the others typical: {words.joined(held, 9)}."
    )


def _caption(study: Study, lines: list[Trace]) -> str:
    case, parts = study.case, [_BANDS]
    if case.has_classes and case.loss.is_hard_margin:
        parts = ["The hard margin has no confidence band: it rests on the most extreme rows."]
    elif not case.about.distribution:
        parts += ["Its width is good to about a fifth."] * study.is_large
        if study.is_large and len(study.curves) > len(study.tested):
            parts.append("To save time, only two of the curves have one.")
    if case.X.width > 1 or case.has_classes:
        parts.append("Grey bars show where the data lie.")
    else:
        some = "a sample of the rows" if len(case.y) > _MOST_DOTS else "the rows"
        parts.append(f"Dots are {some}; any beyond the frame are drawn on its edge.")
    if any(len(column.categories) > MOST_CATEGORIES for column in case.table.rules.features):
        parts.append(f"A panel has the {MOST_CATEGORIES} commonest categories at most.")
    if case.X.width > _MOST_PANELS:
        parts.append(f"These are the {_MOST_PANELS} features that the model relies on most.")
    if not case.about.shortfall and len(case.about.fitted.functions) > len(lines):
        parts.append(f"{len(lines)} of its {len(case.about.fitted.functions)} curves are drawn.")
    return " ".join(parts)


def _ranking(study: Study) -> Tabulation:
    ranked = list(study.reliance.items())
    largest = ranked[0][1] or 1.0
    rest = len(ranked) - _MOST_RANKED
    return Tabulation(
        "How much the model relies on each feature",
        ["Feature", "Average move"],
        [
            [words.shortened(name, 60), Bar(words.number(move, 3), move / largest)]
            for name, move in ranked[:_MOST_RANKED]
        ],
        f"How far the {study.relying} moves when that feature is shuffled among the rows. "
        "Features that go together share their part, and none of this shows a cause."
        + (f" The other {rest:,} move it less." if rest > 0 else ""),
    )


def _ties(study: Study) -> str:
    """Most policies have no claim, and then the middle of the data says nothing."""
    case, level = study.case, study.tested[0].level or 0.5
    if case.has_classes or case.about.distribution:
        return ""
    value = quantile(case.y, level, case.weights)
    share = np.average(case.y == value, weights=case.weights)
    if share <= 0.5:
        return ""
    return (
        f" In {words.share(share)} of the rows {case.target} is exactly {words.label(value)}. "
        "--family gives expected values, and --distribution all quantiles."
    )


def _finding(study: Study) -> str:
    case, curve = study.case, study.tested[0]
    largest = max(study.reliance.values())
    main = [
        words.shortened(name, 30) for name, move in study.reliance.items() if move > largest / 3
    ][:3]
    relies = f" It relies most on {words.joined(main)}." if main and case.X.width > 1 else ""
    if case.has_classes:
        labels = words.joined([words.quoted(each) for each in case.model.classes_.tolist()], 5)
        return f"The model chooses between {labels}.{relies}"
    X, name = case.X[study.probes], curve.name
    if case.about.distribution:
        values, name = study.distribution(X).quantile(0.9), words.level_name(0.9)
    else:
        values = case.values(X)[:, curve.index]
    ends = quantile(values, [0.05, 0.95], case.weights[study.probes])
    low, high = (words.number(end, 3) for end in ends)
    span = f"is about {low}" if low == high else f"lies between {low} and {high}"
    subject = f"{name} of" if case.about.quantiles else "predicted"
    return f"For nine rows in ten, the {subject} {case.target} {span}.{relies}"
