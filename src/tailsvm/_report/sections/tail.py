"""A Pareto tail with its checks: the model's own, or else one fitted to its largest errors."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from tailsvm import plots
from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import Block, Cell, Charts, Remarked, Section, Table
from tailsvm._report.case import Case
from tailsvm._report.drawing import chart
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import percent
from tailsvm.tails import GPDFit, TailWarning, fit_gpd

_LEVELS = (0.99, 0.999)
_LEAST_ROWS = 200  # A tenth of them make the tail.
_LEAST_EXCEEDANCES = 20
_MEASURES = (
    "The 99% value at risk is exceeded one time in a hundred, and the expected shortfall is the "
    "average when that happens. The small figures are 95% confidence intervals."
)


def section(study: Study) -> Section:
    return _of_model(study) if study.case.task == "tail" else _of_errors(study)


def _of_model(study: Study) -> Section:
    case, model, row = study.case, study.case.model, study.typical
    levels, gpd = sorted(case.origin.tail_levels), model.gpd_
    risks, shortfalls = model.predict_quantiles(row, levels), model.expected_shortfall(row, levels)
    spans = quantile(
        model.predict_quantiles(case.X[study.probes], levels),
        [0.05, 0.95],
        case.weights[study.probes],
    )
    rows: list[list[Cell]] = []
    for j, level in enumerate(levels):
        ends: list[Any] = [None, None]
        if level >= model.threshold_quantile:
            ends = [
                model.quantile_interval(row, level),
                model.expected_shortfall_interval(row, level),
            ]
        measures = map(_with_interval, (risks[0, j], shortfalls[0, j]), ends)
        rows.append([percent(level), *measures, _span(spans[:, j])])
    header = ["Level", "Value at risk", "Expected shortfall", "Value at risk of nine rows in ten"]
    conditional = model._at(case.X)
    excesses = ((case.y[:, None] - conditional.threshold) / conditional.scale * gpd.scale)[:, 0]
    blocks: list[Block] = [
        f"Above the {words.level_name(model.threshold_quantile)}, {case.target} is taken to follow "
        f"a generalised Pareto distribution, fitted to {_count(gpd)} rows. {_shape(gpd)}",
        Table("For a typical row", header, rows, _MEASURES + " They take the curves as known."),
        _without_largest(gpd),
        _checks(case, gpd, excesses, case.weights, "scaled value"),
    ]
    finding = (
        f"For a typical row, the {percent(levels[-1])} value at risk is "
        f"{words.number(risks[0, -1], 3)} and the expected shortfall is "
        f"{words.number(shortfalls[0, -1], 3)}. {_shape(gpd)}"
    )
    facts = {"levels": levels, "value_at_risk": risks[0], "expected_shortfall": shortfalls[0]}
    return Section(blocks, finding, _is_worrying(gpd), _facts(gpd) | facts)


def _of_errors(study: Study) -> Section:
    case, curve = study.case, study.tested[0]
    if len(case.y) < _LEAST_ROWS:
        return Section([f"A tail takes at least {_LEAST_ROWS} rows to estimate."])
    found = study.held_out  # A close fit would make its own rows' errors look too small.
    errors = found.y - found.predictions["model"][:, curve.index]
    threshold = quantile(errors, 0.9, found.weights)
    gpd = fit_gpd(
        errors, threshold, sample_weight=found.weights, weight_kind=case.origin.weight_kind
    )
    rows: list[list[Cell]] = [
        [
            percent(level),
            _with_interval(gpd.quantile(level), gpd.quantile_interval(level)),
            _with_interval(gpd.expected_shortfall(level), gpd.expected_shortfall_interval(level)),
        ]
        for level in _LEVELS
    ]
    caption = f"{_MEASURES} All rows are pooled here; a fit with --tail gives each row its own."
    header = ["Level", "Value at risk", "Expected shortfall"]
    blocks: list[Block] = [
        f"A generalised Pareto distribution was fitted to the {_count(gpd)} held-out rows that lie "
        f"more than {words.number(threshold, 3)} above the {curve.name}. {_shape(gpd)}",
        Table(f"Distance above the {curve.name}", header, rows, caption),
        _without_largest(gpd),
        _checks(case, gpd, errors, found.weights, "distance above the curve"),
    ]
    far = words.number(gpd.quantile(0.999), 3)
    finding = f"{_shape(gpd)} One row in 1,000 lies more than {far} above the {curve.name}."
    facts = {"levels": _LEVELS, "value_at_risk": gpd.quantile(_LEVELS), "threshold": threshold}
    return Section(blocks, finding, _is_worrying(gpd), _facts(gpd) | facts)


def _facts(gpd: GPDFit) -> dict[str, Any]:
    return {"shape": gpd.shape, "shape_se": gpd.shape_se, "exceedances": gpd.n_exceedances}


def _is_worrying(gpd: GPDFit) -> bool:
    return gpd.at_boundary or gpd.shape >= 1


def _count(gpd: GPDFit) -> str:
    return words.number(gpd.n_exceedances, 9)


def _span(ends: Any) -> str:
    return " to ".join(words.number(end, 3) for end in np.ravel(ends))


def _with_interval(value: Any, ends: Any) -> Remarked:
    is_known = ends is not None and np.isfinite(ends[0]).all()
    return Remarked(words.number(value, 3), _span(ends) if is_known else "")


def _shape(gpd: GPDFit) -> str:
    if gpd.at_boundary:
        return "The largest values end so abruptly that the tail's shape has no estimate."
    low, high = gpd.shape_interval()
    if low > 0:
        meaning = "heavy"
        if gpd.shape >= 0.5:
            meaning = f"so heavy that it has no finite {'mean' if gpd.shape >= 1 else 'variance'}"
            meaning = meaning if low >= (1 if gpd.shape >= 1 else 0.5) else f"probably {meaning}"
    else:
        meaning = "light" if high < 0 else "not clearly heavier than an exponential one"
    return f"The tail is {meaning}: its shape is {gpd.shape:.2f} ({low:.2f} to {high:.2f})."


def _without_largest(gpd: GPDFit) -> str:
    text = (
        "Unlike the curves, a tail is meant to feel the largest rows, so check that they are real."
    )
    kept = gpd.excesses < gpd.excesses.max()
    if len(np.unique(gpd.excesses[kept])) < 3 or gpd.at_boundary or gpd.weights[kept].sum() < 3:
        return text
    with warnings.catch_warnings(action="ignore", category=TailWarning):
        rest = fit_gpd(
            gpd.excesses[kept], 0, sample_weight=gpd.weights[kept], weight_kind=gpd.weight_kind
        )
    return f"{text} Without the very largest, the shape would be {rest.shape:.2f}."


def _checks(case: Case, gpd: GPDFit, values: Array, weights: Array, name: str) -> Charts:
    draws: dict[str, Any] = {
        "The tail, observed and fitted": partial(plots.plot_tail, gpd, name=name),
        "QQ plot of the tail": partial(plots.plot_tail_qq, gpd),
        "The tail's residuals in the file's order": partial(plots.plot_tail_residuals, gpd),
    }
    distinct = np.unique(values[values > quantile(values, 0.75, weights)])
    if len(distinct) > 2 * _LEAST_EXCEEDANCES:
        counts = np.geomspace(_LEAST_EXCEEDANCES, len(distinct), 25).astype(int)
        draws["The shape at other thresholds"] = partial(
            plots.plot_shape_by_threshold,
            values,
            np.unique(distinct[-counts]),
            name=name,
            sample_weight=weights,
            weight_kind=gpd.weight_kind,
        )
    caption = (
        "The tail fits if the points follow the lines, the running mean stays near 1, and the "
        "shape is level within its band."
    )
    if case.task == "tail":
        caption += (
            " A scaled value is a row's height above the threshold curve, divided by that curve's "
            "height above the median."
        )
    return Charts([chart(text, partial(_on_axes, draw)) for text, draw in draws.items()], caption)


def _on_axes(draw: Any, ax: Any) -> None:
    draw(ax=ax)
