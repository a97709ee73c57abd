"""A Pareto tail with its checks: the model's own, or else one fitted to its largest errors."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._evaluation.forecasts import distribution_of, terms_of, weights_of
from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.axes import ChartAxis
from tailsvm._report.blocks import Block, Charts, Headline, Section
from tailsvm._report.charts import Chart, Mark, estimates, rule
from tailsvm._report.sections.prices import priced, risk_measures, risk_table
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import BLUE, GREY, percent
from tailsvm.plots._tails import observed_survival
from tailsvm.tails import GPDFit, TailWarning, fit_gpd

_LEVELS = [0.99, 0.999]  # One in a hundred, and one in a thousand.
_LEAST_ROWS = 200  # A tenth of them make the tail.
_LEAST_EXCEEDANCES = 20  # With fewer, a shape's error is as large as any usual shape.
_MOST_ROWS = 5_000  # Whose distributions are averaged for a chart.
_STEPS = 6  # Of a curve that costs a fit or an interval at each.


def section(study: Study) -> Section:
    """The shape, the figures that rest on it, and its checks."""
    study.case.check_range()
    if study.case.about.distribution:
        return _of_distribution(study)
    return (_of_model if study.case.about.shortfall else _of_errors)(study)


def _of_model(study: Study) -> Section:
    case, model, row = study.case, study.case.model, study.typical
    levels, gpd = sorted(case.origin.tail_levels), model.gpd_
    far = [level for level in levels if level >= model.threshold_quantile]
    measures = []
    for name, figure, interval in (
        ("value at risk", model.predict_quantiles, model.quantile_interval),
        ("expected shortfall", model.expected_shortfall, model.expected_shortfall_interval),
    ):
        ends = np.full((2, len(levels)), np.nan)  # Only the tail's levels have intervals.
        if far:
            ends[:, -len(far) :] = np.array(interval(row, far, training=case.training))[:, 0]
        measures.append(priced([f"{percent(q)} {name}" for q in levels], figure(row, levels), ends))
    note = "They allow for error in the curves and in the tail."
    blocks: list[Block] = [
        f"Above the {words.level_name(model.threshold_quantile)}, {case.target} is taken to follow "
        f"a generalised Pareto distribution, fitted to {_count(gpd)} rows. {_shape(gpd)}",
        risk_table("For a typical row", levels, *measures, note=note),
        _without_largest(gpd),
        _checks(gpd, "scaled excess"),
    ]
    risk, shortfall = (each[-1] for each in measures)
    finding = f"For a typical row, the {risk.name} is {risk.cell.text}. {_shape(gpd)}"
    headlines = [replace(risk, name=f"{risk.name}, typical row").headline, shortfall.headline]
    headlines.append(Headline("Tail shape", f"{gpd.shape:.2f}", f"from {_count(gpd)} rows"))
    risks, shortfalls = ([figure.value for figure in each] for each in measures)
    facts = {"levels": levels, "value_at_risk": risks, "expected_shortfall": shortfalls}
    facts["value_at_risk_interval"] = [risk.lower, risk.upper]
    return Section(blocks, finding, _is_worrying(gpd), _facts(gpd) | facts, headlines)


def _of_distribution(study: Study) -> Section:
    """The model averages several tails, so one plain fit to the largest claims stands beside it."""
    case, gpd = study.case, study.case.model.gpd_
    table = case.table.take(study.spread(_MOST_ROWS))
    each = distribution_of(case.about, table)
    low, high = each.tail_shape().min(), each.tail_shape().max()
    shape = f"{low:.2f}" + f" to {high:.2f}, by row" * (f"{low:.2f}" != f"{high:.2f}")
    finding, is_endless = f"The tail's shape is {shape}.", case.model.total_loss_share_ is None
    if not is_endless:
        finding += " No loss exceeds its maximum."
    elif high >= 0.5:
        finding += f" It is so heavy that it has no finite {'mean' if high >= 1 else 'variance'}."
    text = f"{finding} The model averages several thresholds."
    if not gpd.at_boundary:
        text += (
            f" One generalised Pareto fit to the {_count(gpd)} rows above "
            f"{words.number(gpd.threshold, 3)}, whatever their features, has the shape "
            f"{gpd.shape:.2f} ({words.span(gpd.shape_interval(), 2)})."
        )
    floor, limit, seen = (np.reshape(v, (-1, 1)) for v in terms_of(each, table))

    def recorded(amounts: Array) -> Array:
        """The chance of a larger loss, as the rows were recorded."""
        chances = np.minimum(each.exceedance_probability(amounts[None]) / seen, 1)
        chances = np.where(amounts < floor, 1, chances) * (amounts < limit)
        return np.average(
            np.broadcast_to(chances, (len(table.y), len(amounts))), 0, weights_of(table)
        )

    values, which = np.unique(case.y, return_inverse=True)
    shares = np.bincount(which, case.weights) / case.weights.sum()
    beyond = np.cumsum(shares[::-1])[::-1] - shares / 2  # Ties stand halfway down their step.
    shown = np.flatnonzero((beyond < 0.5) & (values > 0))
    blocks: list[Block] = [text]
    if len(shown) > 1:
        amounts = np.geomspace(values[shown[0]], values[shown[-1]], 60) * (1 - 1e-9)
        chart = _survival(
            words.shortened(case.target, 30),
            values[shown],
            beyond[shown],
            amounts,
            recorded(amounts),
        )
        is_plain = gpd.censored is None and gpd.entries is None and is_endless
        blocks.append(_with_thresholds(chart, gpd if is_plain else None))
    return Section(blocks, finding, is_endless and high >= 1, _facts(gpd) | {"shapes": [low, high]})


def _of_errors(study: Study) -> Section:
    case, curve = study.case, study.tested[0]
    if len(case.y) < _LEAST_ROWS:
        return Section([f"A tail takes at least {_LEAST_ROWS} rows to estimate."])
    found = study.held_out  # A close fit would make its own rows' errors look too small.
    errors, weights = case.denoised(found.own.actual - found.own.expected), found.weights.values
    threshold = quantile(errors, 0.9, weights)
    if len(np.unique(errors[errors > threshold])) < _LEAST_EXCEEDANCES / 2:
        return Section(["The largest errors take too few values to estimate a tail."])
    gpd = fit_gpd(errors, threshold, sample_weight=weights, weight_kind=case.origin.weight_kind)
    note = "All rows are pooled here; --distribution gives each its own."
    blocks: list[Block] = [
        f"A generalised Pareto distribution was fitted to the {_count(gpd)} held-out rows that lie "
        f"more than {words.number(threshold, 3)} above the {curve.name}. {_shape(gpd)}",
        risk_table(
            f"Distance above the {curve.name}", _LEVELS, *risk_measures(gpd, _LEVELS), note=note
        ),
        _without_largest(gpd),
        _checks(gpd, "excess"),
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
    return f"{gpd.n_exceedances:,.0f}"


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
    return (
        f"{text} Without the very largest, the shape would be {_refitted(gpd, kept, 0).shape:.2f}."
    )


def _refitted(gpd: GPDFit, rows: Any, threshold: float) -> GPDFit:
    with warnings.catch_warnings(action="ignore", category=TailWarning):
        weights = {"sample_weight": gpd.weights[rows], "weight_kind": gpd.weight_kind}
        return fit_gpd(
            gpd.excesses[rows], threshold, **weights, method=gpd.method, min_shape=gpd.min_shape
        )


def _checks(gpd: GPDFit, name: str) -> Charts:
    excesses, survival = observed_survival(gpd)
    chances = np.geomspace(survival[len(survival) // 10], survival[-1], 40)
    fitted = gpd.quantile(1 - gpd.exceedance_rate * chances) - gpd.threshold
    shown = slice(len(survival) // 10, None)  # The least excesses would take most of a log axis.
    return _with_thresholds(_survival(name, excesses[shown], survival[shown], fitted, chances), gpd)


def _survival(name: str, values: Array, shares: Array, amounts: Array, chances: Array) -> Chart:
    """The `shares` of rows beyond some values, and the model's `chances` beyond some amounts."""
    x, y = (
        ChartAxis.around(name, [*values, *amounts], "log"),
        ChartAxis.around("share beyond", shares, "chance"),
    )
    return Chart(
        "Observed and fitted",
        x,
        y,
        [Mark("dots", values, shares, GREY), Mark("line", amounts, chances, BLUE)],
    )


def _with_thresholds(first: Chart, gpd: GPDFit | None) -> Charts:
    charts, caption = [first], "The tail fits if the dots follow the line"
    distinct = np.unique(gpd.excesses if gpd else [])
    if gpd and len(distinct) > 2 * _LEAST_EXCEEDANCES:
        counts = np.geomspace(_LEAST_EXCEEDANCES, len(distinct), _STEPS)[:-1].astype(int)
        fits = [*(_refitted(gpd, slice(None), at) for at in distinct[-counts - 1]), gpd]
        x, shapes, errors = np.array([(f.n_exceedances, f.shape, f.shape_se) for f in fits]).T
        ends = shapes + np.outer([-1.96, 1.96], errors)
        axes = (
            ChartAxis.around("largest rows in the tail", x, "log"),
            ChartAxis.around("shape", [*ends, shapes]),
        )
        marks = [rule(gpd.shape), *estimates(x, shapes, ends, BLUE, is_smooth=False)]
        charts.append(Chart("Higher thresholds", *axes, marks))
        caption += ", and the shape stays within its 95% intervals as the threshold rises"
    return Charts(charts, f"{caption}.")
