"""The summaries of regressions, classifiers, quantile curves and tails."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._cli.summary.text import Summary
from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.case import Case
from tailsvm.plots._style import percent

_CAUTION = (
    "Caution",
    "figures on training rows flatter a model; `tailsvm evaluate` and --report use other rows",
)
_LOW_TOTAL = 0.75  # Of the observed total. A lognormal median is this low at a spread of 0.76.


def _of_curves(case: Case, lines: list[tuple[str, str]], **facts: Any) -> Summary:
    about = case.about
    machine, settings = about.estimator, about.estimator.get_params()
    common = {
        "tuned": about.is_tuned,
        "loss": settings.get("loss", "pinball"),
        "kernel": words.kernel_name(about.fitted.kernel),
        "width": machine.width_,
        "lam": np.atleast_1d(machine.lam_),
        "feature_transform": machine.feature_transform,
        "target_transform": settings.get("target_transform"),
        "support_vectors": None if about.fitted.support is None else len(about.fitted.support),
        "duality_gap": machine.duality_gap_,
        "converged": machine.converged_,
    }
    return Summary(words.title(case), [*words.settings(case), *lines], common | facts)


def regression(case: Case) -> Summary:
    predicted = case.model.predict(case.table.features)
    with np.errstate(over="ignore"):
        error = quantile(np.abs(case.y - predicted), 0.5, case.weights)
    lines = [("Training error", f"{words.number(error)} at the median row"), _CAUTION]
    epsilon = case.about.fitted.epsilon
    found = _of_curves(case, lines, epsilon=epsilon, median_absolute_error=error)
    return replace(found, notes=_not_a_mean(case, predicted))


def _not_a_mean(case: Case, predicted: Any) -> list[str]:
    y = case.y
    with np.errstate(over="ignore"):
        actual, total = float(case.weights @ y), float(case.weights @ predicted)
    if y.min() < 0 or (total >= _LOW_TOTAL * actual and np.mean(y == 0) < 0.5) or not actual:
        return []
    is_count = (y == y.round()).all() and np.median(y[y > 0]) < 10
    family = "poisson" if is_count else "gamma" if y.min() > 0 else "tweedie"
    return [
        f"This curve follows the typical row, as a median does: its predictions total "
        f"{words.number(total)}, against {words.number(actual)} observed. For expected values, "
        f"which add up, give --family {family}."
    ]


def classification(case: Case) -> Summary:
    classes = case.model.classes_
    right = np.average(case.model.predict(case.table.features) == case.y, weights=case.weights)
    lines = [
        ("Classes", words.joined(list(map(words.label, classes)))),
        ("Training error", f"{words.share(1 - right)} of the rows get another class"),
    ]
    return _of_curves(case, [*lines, _CAUTION], classes=classes, accuracy=right)


def quantiles(case: Case) -> Summary:
    levels, curves = case.about.levels, case.model.predict(case.table.features)
    shares = np.average(case.y[:, None] <= curves, axis=0, weights=case.weights)
    lines = [
        (f"{percent(level)} curve", f"{words.share(below)} of the training rows are at or below it")
        for level, below in zip(levels, shares, strict=True)
    ]
    found = _of_curves(case, [*lines, _CAUTION], quantiles=levels, share_below=shares)
    is_mostly_zero = 0.5 in levels and np.mean(case.y == 0) >= 0.5
    notes = _not_a_mean(case, curves[:, levels == 0.5][:, 0]) if is_mostly_zero else []
    return replace(found, notes=notes)


def tail(case: Case) -> Summary:
    model, gpd, levels = case.model, case.model.gpd_, list(case.origin.tail_levels)
    at_risk, shortfall = (
        quantile(measure(case.table.features, levels), 0.5, case.weights)
        for measure in (model.predict_quantiles, model.expected_shortfall)
    )
    shape = f"{gpd.shape:.3f} (standard error {words.number(gpd.shape_se, 2)})"
    lines = [("Tail shape", f"{shape}, from {gpd.n_exceedances:,.0f} exceedances")] + [
        (
            f"At {percent(level)}",
            f"value at risk {words.number(var)}, expected shortfall {words.number(es)} "
            "(medians over these rows)",
        )
        for level, var, es in zip(levels, at_risk, shortfall, strict=True)
    ]
    return _of_curves(
        case,
        lines,
        threshold_quantile=model.threshold_quantile,
        exceedances=gpd.n_exceedances,
        shape=gpd.shape,
        shape_se=gpd.shape_se,
        levels=levels,
        median_value_at_risk=at_risk,
        median_expected_shortfall=shortfall,
    )
