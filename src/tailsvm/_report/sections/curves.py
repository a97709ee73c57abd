"""The curves with their bands, along each feature in turn, with the others held still."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import Bar, Block, Charts, Section, Table
from tailsvm._report.case import Case
from tailsvm._report.drawing import chart
from tailsvm._report.panels import MOST_CATEGORIES, Line, Panel, Scale, draw_panel, grid_of
from tailsvm._report.study import Curve, Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import PALETTE, percent

_MOST_PANELS, _MOST_RANKED = 6, 20
_MOST_DOTS = 20_000
_BANDS = (
    "A band is a 95% confidence band for its curve, point by point. It shows how well the data "
    "fix the curve at this smoothness, and is not a range for single rows."
)


def section(study: Study) -> Section:
    case = study.case
    names = list(study.reliance)[:_MOST_PANELS]
    grids = [grid_of(case.X.get_column(name), case.weights) for name in names]
    frames = [study.typical[[0] * len(grid)].with_columns(grid) for grid in grids]
    lines = _lines(study, pl.concat(frames))
    is_alone = case.X.width == 1
    has_dots = is_alone and case.task != "classification"
    rows = study.spread(_MOST_DOTS if has_dots else 150)
    scale = _scale(case, lines, case.y if has_dots else None)
    if has_dots:  # The extremes are what the reader looks for.
        rising = np.argsort(case.y)
        rows = np.unique([*rows, *rising[:50], *rising[-50:]])
    charts, start = [], 0
    for grid in grids:
        own = [line[start : start + len(grid)] for line in lines]
        start += len(grid)
        seen = case.X.get_column(grid.name)[rows]
        panel = Panel(grid, own, scale, seen, case.y[rows] if has_dots else None)
        description = f"{scale.name} against {grid.name}"
        charts.append(chart(description, partial(draw_panel, panel), is_wide=is_alone))
    legend = [(words.capital(line.name), line.colour) for line in reversed(lines)]
    blocks: list[Block] = [_introduction(study), Charts(charts, _caption(study, lines), legend)]
    if not is_alone:
        blocks.append(_ranking(study))
    ties = _ties(study)
    return Section(blocks, _finding(study) + ties, bool(ties), {"reliance": study.reliance})


def _lines(study: Study, X: pl.DataFrame) -> list[Line]:
    case = study.case
    lines = [_line(curve, X) for curve in study.curves]
    if case.task == "tail":
        model = case.model
        far = sorted(level for level in case.origin.tail_levels if level > model.threshold_quantile)
        for level in far[-3:]:
            values, band = model.predict_quantiles(X, level), model.quantile_interval(X, level)
            lines.append(Line(f"{percent(level)} value at risk", values, np.array(band)))
    return [replace(line, colour=colour) for line, colour in zip(lines, PALETTE, strict=False)]


def _line(curve: Curve, X: pl.DataFrame) -> Line:
    values = curve(X)
    band = np.full((2, len(X)), np.nan)
    if not curve.case.is_hard_margin:
        band = np.array(curve.influence.confidence_band(X))
    if curve.case.has_chances:
        return Line(f"chance of {words.quoted(curve.label)}", expit(values), expit(band))
    return Line(curve.name, values, band)


def _scale(case: Case, lines: list[Line], dots: Array | None) -> Scale:
    """One vertical axis for all panels. The curves set it; bands and far rows may run off it."""
    if case.has_chances:
        return Scale("Chance", 0, 1, "percent")
    curves = np.concatenate([line.values for line in lines])
    ends = np.concatenate([curves, *(line.band.ravel() for line in lines)])
    low, high = np.nanquantile(ends[np.isfinite(ends)], [0.02, 0.98])
    low, high = min(low, curves.min()), max(high, curves.max())
    if case.task == "classification":
        return Scale.around("Score", min(low, 0), max(high, 0), "score")
    least, most = (low, high) if dots is None else (min(low, dots.min()), max(high, dots.max()))
    bottom = curves.min() if dots is None else min(curves.min(), dots.min())
    if bottom > 0 and most > 8 * np.median(lines[0].values):
        least = max(least, bottom / 2, curves.min() / 100)
        return Scale.around(case.target, least, min(most, 50 * curves.max()), "log")
    if dots is not None:
        lower, upper = quantile(dots, [0.1, 0.9], case.weights)
        reach = upper - lower or 3 * case.spread
        low, high = min(low, max(least, lower - reach)), max(high, min(most, upper + reach))
    return Scale.around(case.target, low, max(high, low + case.spread / 10), "linear")


def _introduction(study: Study) -> str:
    case = study.case
    if case.task == "regression":
        text = f"The curve runs through the middle of {case.target}."
        if words.loss_name(case) == "squared":
            text = f"The curve is the mean of {case.target}, which a single wild row can drag."
    elif case.task != "classification":
        level = study.curves[-1].level or 0.5
        text = (
            f"Each curve is a quantile of {case.target}: of all rows with the same features, "
            f"{percent(level)} should lie at or below the {words.level_name(level)}."
        )
        if case.task == "tail":
            text += " A value at risk is a quantile too, but is reached by the Pareto tail."
    elif case.has_chances:
        text = "A curve is the chance of its class, fitted against all other rows."
    else:
        text = "The higher a score, the surer the model is of that class. Zero is the boundary."
    if case.X.width == 1:
        return text
    shown = list(study.reliance)[:_MOST_PANELS]
    held = [words.cell(study.typical.get_column(name), 0) for name in shown]
    held += ["so on"] * (case.X.width > len(shown))
    return (
        f"{text} A panel varies one feature and holds the others typical: {words.joined(held, 9)}."
    )


def _caption(study: Study, lines: list[Line]) -> str:
    case, parts = study.case, [_BANDS]
    if case.is_hard_margin:
        parts = ["The hard margin has no confidence band: it rests on the most extreme rows."]
    if len(lines) > len(study.curves):
        parts.append("The band of a value at risk takes the curves below it as known.")
    if case.X.width > 1 or case.task == "classification":
        parts.append("Ticks along the bottom show where the data lie.")
    else:
        some = "a sample of the rows" if len(case.y) > _MOST_DOTS else "the rows"
        parts.append(f"Dots are {some}; any above or below the frame are triangles at its edge.")
    if any(len(column.categories) > MOST_CATEGORIES for column in case.table.rules.features):
        parts.append(f"A panel has the {MOST_CATEGORIES} commonest categories at most.")
    if case.X.width > _MOST_PANELS:
        parts.append(f"These are the {_MOST_PANELS} features that the model relies on most.")
    if case.task != "tail" and len(case.machine.functions_) > len(lines):
        parts.append(f"{len(lines)} of its {len(case.machine.functions_)} curves are drawn.")
    return " ".join(parts)


def _ranking(study: Study) -> Table:
    ranked = list(study.reliance.items())
    largest = ranked[0][1] or 1.0
    moved = "average score" if study.case.task == "classification" else study.tested[0].name
    rest = len(ranked) - _MOST_RANKED
    return Table(
        "How much the model relies on each feature",
        ["Feature", "Average move"],
        [
            [name, Bar(words.number(move, 3), move / largest)]
            for name, move in ranked[:_MOST_RANKED]
        ],
        f"How far the {moved} moves when that feature is shuffled among the rows. "
        "Features that go together share their part, and none of this shows a cause."
        + (f" The other {rest:,} move it less." if rest > 0 else ""),
    )


def _ties(study: Study) -> str:
    """Most policies have no claim, and then the middle of the data says nothing."""
    case, level = study.case, study.tested[0].level or 0.5
    if case.task == "classification":
        return ""
    value = quantile(case.y, level, case.weights)
    share = np.average(case.y == value, weights=case.weights)
    if share <= 0.5:
        return ""
    return (
        f" In {words.share(share)} of the rows {case.target} is exactly {words.label(value)}. Fit "
        "the other rows alone, or quantiles beyond that share."
    )


def _finding(study: Study) -> str:
    case, curve = study.case, study.tested[0]
    largest = max(study.reliance.values())
    main = [name for name, move in study.reliance.items() if move > largest / 3][:3]
    relies = f" It relies most on {words.joined(main)}." if main and case.X.width > 1 else ""
    if case.task == "classification":
        labels = words.joined([words.quoted(each) for each in case.machine.classes_.tolist()], 5)
        return f"The model chooses between {labels}.{relies}"
    ends = quantile(curve(case.X[study.probes]), [0.05, 0.95], case.weights[study.probes])
    low, high = (words.number(end, 3) for end in ends)
    span = f"is about {low}" if low == high else f"lies between {low} and {high}"
    subject = "predicted" if case.task == "regression" else f"{curve.name} of"
    return f"For nine rows in ten, the {subject} {case.target} {span}.{relies}"
