"""What `fit` prints about a model: lines for a person, or the same facts for a script."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tailsvm._cli.figures import distribution_columns
from tailsvm._cli.requests import Figures, Layer
from tailsvm._evaluation.layers import layer_checks, tower
from tailsvm._io.tables.limits import listing
from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import as_text
from tailsvm._report.case import Case
from tailsvm._report.check import burning_costs
from tailsvm._report.findings import of_layers
from tailsvm.plots._style import percent

_CAUTION = (
    "Caution",
    "figures on training rows flatter a model; `tailsvm evaluate` and --report use other rows",
)
_LOW_TOTAL = 0.75  # Of the observed total. A lognormal median is this low at a spread of 0.76.
_CONFIDENCE = 0.95  # As in the report, and by default in Python.
_MOST_SUSPECTS = 12  # They fit on a line; --json has all.


@dataclass(frozen=True)
class Summary:
    """`lines` pair a name with a value, and `notes` go to standard error."""

    title: str
    lines: list[tuple[str, str]]
    facts: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The title, the lines in two columns, and the tables."""
        width = max(len(name) for name, _ in self.lines)
        lines = (f"  {name:{width}}  {text}" for name, text in self.lines)
        return "\n\n".join(["\n".join([self.title, *lines]), *self.tables])


def of(case: Case) -> Summary:
    """Describe a model that has just been fitted."""
    about, rules = case.about, case.table.rules
    by_ability = (
        (about.classes is not None, _classification),
        (about.mean, _mean),
        (about.distribution, _distribution),
        (about.shortfall, _tail),
        (about.quantiles, _quantiles),
    )
    own = next((summary for ability, summary in by_ability if ability), _regression)(case)
    facts = {
        "task": about.task,
        "target": case.target,
        "features": [{"name": column.name, "kind": column.kind} for column in rules.features],
        "weights": rules.weights and rules.weights.name,
        **{role: column.name for role, column in rules.roles.items()},
        "rows": len(case.y),
        "measured_on": "training rows",
    }
    features = words.joined([column.name for column in rules.features] or ["none"])
    if rules.sparse_width:
        features, facts["sparse_columns"] = (
            f"{rules.sparse_width:,} sparse columns",
            rules.sparse_width,
        )
    lines, notes = [("Features", features), *own.lines], own.notes
    if len(np.unique(case.y)) == 1:
        notes = [*notes, "Warning: The target has one value only, so there is nothing to learn."]
    return replace(own, lines=lines, facts=facts | own.facts, notes=notes)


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


def _regression(case: Case) -> Summary:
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


def _classification(case: Case) -> Summary:
    classes = case.model.classes_
    right = np.average(case.model.predict(case.table.features) == case.y, weights=case.weights)
    lines = [
        ("Classes", words.joined(list(map(words.label, classes)))),
        ("Training error", f"{words.share(1 - right)} of the rows get another class"),
    ]
    return _of_curves(case, [*lines, _CAUTION], classes=classes, accuracy=right)


def _quantiles(case: Case) -> Summary:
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


def _tail(case: Case) -> Summary:
    model, gpd, levels = case.model, case.model.gpd_, list(case.origin.tail_levels)
    at_risk, shortfall = (
        quantile(measure(case.table.features, levels), 0.5, case.weights)
        for measure in (model.predict_quantiles, model.expected_shortfall)
    )
    lines = [_shape(gpd)] + [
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


def _mean(case: Case) -> Summary:
    model, fitted, options = case.model, case.about.fitted, case.table.predict_options
    exposure = case.weights @ options.get("exposure", np.ones(len(case.y)))
    actual = float(case.weights @ case.y)
    expected = float(case.weights @ model.predict(case.table.features, **options))
    unit = "row" if case.table.exposure is None else f"unit of {case.table.exposure.name}"
    ranked = sorted(model.importances_.items(), key=lambda item: -item[1])
    shares = [f"{name} ({share:.0%})" for name, share in ranked if round(share, 2)]
    family = {1: "Poisson", 2: "gamma"}.get(model.power, f"Tweedie, power {model.power:g}")
    lines = [
        ("Family", family),
        ("Average", f"{words.number(actual / exposure)} per {unit}"),
        ("Total", f"{words.number(actual, 6)} observed, {words.number(expected, 6)} fitted"),
        ("Most important", ", ".join(shares[:5]) or "none"),
    ]
    if model.cap_ is not None:
        loading = f"what exceeds it comes back as a factor of {model.loading_:.4f}"
        lines.append(("Cap", f"{words.number(model.cap_, 6)}; {loading}"))
    if model.excess_weight_ < 1:
        excess = f"what a risk has above {words.number(model.excess_threshold_)}"
        lines.append(("Large claims", f"the curves see {model.excess_weight_:.0%} of {excess}"))
    verdict = "within" if fitted.is_converged else "short of"
    lines.append(("Duality gap", f"{fitted.gap:.1e}, {verdict} the tolerance"))
    facts = {
        "power": model.power,
        "actual": actual,
        "expected": expected,
        "importances": dict(ranked),
        "cap": model.cap_,
        "loading": model.loading_,
        "excess_weight": model.excess_weight_,
        "duality_gap": fitted.gap,
        "converged": fitted.is_converged,
    }
    return Summary(f"Expected {case.target}", lines, facts)


def _distribution(case: Case) -> Summary:
    model, table = case.model, case.table
    claim = _claim(model, case)
    figures, gpd = _figures(claim, case), model.gpd_
    suspects = table.rows.gather(np.asarray(model.suspects()["row"], int)).to_list()
    without = _figures(_claim(model.without_suspects(), case), case) if suspects else None
    lines = [("Figures", f"for a claim drawn from these rows, with {_CONFIDENCE:.0%} intervals")]
    for name in list(figures)[::3]:
        value, low, high = (words.number(figures[name + end]) for end in ("", "_lower", "_upper"))
        other = f"; {words.number(without[name])} without the suspects" if without else ""
        lines.append((words.capital(name.replace("_", " ")), f"{value} ({low} to {high}){other}"))
    lines.append(_shape(gpd))
    n_censored = int(np.sum(table.fit_options.get("censored", 0)))
    if table.limit is not None:
        reached = f"{n_censored:,} of {len(case.y):,} rows reach theirs"
        lines.append(("Limits", f"{reached}; the figures are for losses without a limit"))
    if least := np.min(table.fit_options.get("truncated_at", 0)):
        lines.append(("Deductibles", f"the figures are for losses over {words.number(least, 9)}"))
    if suspects:
        rows = listing(list(map(str, suspects)), _MOST_SUSPECTS)
        lines.append(("Suspects", f"too large for the model: row {rows}"))
    layers = case.origin.layers or tower(claim)
    checks = layer_checks(case.about, table, layers, case.origin.weight_kind)
    findings = list(of_layers(checks))
    lines += [("Check", f"{'! ' * is_flagged}{sentence}") for sentence, is_flagged in findings]
    facts = {
        "pooled": figures,
        "confidence": _CONFIDENCE,
        "shape": gpd.shape,
        "censored": n_censored,
        "suspects": suspects,
        "pooled_without_suspects": without,
        "layers": list(map(_burning_cost, checks)),
        "flags": [sentence for sentence, is_flagged in findings if is_flagged],
    }
    tables = list(map(as_text, burning_costs(checks)))
    return Summary(f"Distribution of {case.target}", lines, facts, tables=tables)


def _burning_cost(check: Any) -> dict[str, Any]:
    """For each row, on the terms on which it was recorded."""
    whole = check.total
    return {
        "limit": check.limit,
        "attachment": check.attachment,
        "burning_cost": whole.actual / whole.exposure,
        "model_cost": whole.expected / whole.exposure,
        "is_flagged": whole.is_flagged,
        "flagged_classes": {
            column: labels
            for column, groups in check.by.items()
            if (labels := [group.label for group in groups if group.is_flagged])
        },
    }


def _claim(model: Any, case: Case) -> Any:
    """The distribution of a claim drawn from the rows."""
    each = model.predict_distribution(case.table.features, **case.table.predict_options)
    return each.pooled(case.sample_weight) if len(each) > 1 else each


def _figures(claim: Any, case: Case) -> dict[str, float]:
    """The mean, and the figures that the fit asked for."""
    origin = case.origin
    layers = tuple(Layer(*each) for each in origin.layers)
    asked = Figures(origin.tail_levels, origin.levels or (0.5, 0.99), True, layers, _CONFIDENCE)
    return {name: float(value[0]) for name, value in distribution_columns(claim, asked).items()}


def _shape(gpd: Any) -> tuple[str, str]:
    shape = f"{gpd.shape:.3f} (standard error {words.number(gpd.shape_se, 2)})"
    return "Tail shape", f"{shape}, from {words.number(gpd.n_exceedances, 9)} exceedances"
