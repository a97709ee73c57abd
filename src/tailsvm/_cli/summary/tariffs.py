"""The summary of a tariff or a scorecard."""

from collections.abc import Iterator
from typing import Any

from tailsvm._cli.summary.text import Summary
from tailsvm._report import words
from tailsvm._report.case import Case

Lines = list[tuple[str, str]]


def tariff(case: Case) -> Summary:
    """Its totals, what matters most, its trends and its large claims."""
    model, fitted = case.model, case.about.fitted
    title, lines, facts = _of_events(case) if case.has_classes else _of_amounts(case)
    ranked = sorted(model.importances_.items(), key=lambda item: -item[1])
    shares = [f"{name} ({share:.0%})" for name, share in ranked if round(share, 2)]
    lines.append(("Most important", ", ".join(shares[:5]) or "none"))
    for name, trend in model.trends_.items():
        rate, lower, upper = (f"{trend[key]:+.1%}" for key in ("rate", "lower", "upper"))
        lines.append((f"Trend in {name}", f"{rate} a year (95% interval {lower} to {upper})"))
    if model.heterogeneity_:
        spread = f"{model.heterogeneity_**0.5:.0%}"
        lines.append(("Policyholders", f"like ones differ by {spread} (a standard deviation)"))
    if model.controls_:
        lines.append(("Averaged out", words.joined(model.controls_)))
    verdict = "within" if fitted.is_converged else "short of"
    lines.append(("Duality gap", f"{fitted.gap:.1e}, {verdict} the tolerance"))
    facts |= {
        "importances": dict(ranked),
        "trends": model.trends_,
        "heterogeneity": model.heterogeneity_,
        "duality_gap": fitted.gap,
        "converged": fitted.is_converged,
    }
    return Summary(title, lines, facts)


def _of_events(case: Case) -> tuple[str, Lines, dict[str, Any]]:
    classes = case.model.classes_
    actual = float(case.weights @ (case.y == classes[1]))
    expected = float(case.weights @ case.model.predict_proba(case.X)[:, 1])
    lines = [
        ("Family", "binomial; relativities are odds ratios"),
        ("Average", f"{words.share(actual / case.weights.sum())} of the rows"),
        _totals(actual, expected),
    ]
    facts = {"classes": classes, "actual": actual, "expected": expected}
    return f"Chance that {case.target} is {words.label(classes[1])}", lines, facts


def _of_amounts(case: Case) -> tuple[str, Lines, dict[str, Any]]:
    model, actual = case.model, float(case.weights @ case.y)
    expected = float(case.weights @ model.predict(case.X, **case.table.predict_options))
    unit = "row" if case.table.exposure is None else f"unit of {case.table.exposure.name}"
    lines = [
        ("Family", {1: "Poisson", 2: "gamma"}.get(model.power, f"Tweedie, power {model.power:g}")),
        ("Average", f"{words.number(actual / case.exposure.sum())} per {unit}"),
        _totals(actual, expected),
        *(("Large claims", text) for text in _large_claims(model)),
    ]
    facts = {
        "power": model.power,
        "actual": actual,
        "expected": expected,
        "large_claims": model.large_claims_,
        "cap": model.cap_,
        "loading": model.loading_,
        "excess_weight": model.excess_weight_,
    }
    return f"Expected {case.target}", lines, facts


def _totals(actual: float, expected: float) -> tuple[str, str]:
    return "Total", f"{words.number(actual, 6)} observed, {words.number(expected, 6)} fitted"


def _large_claims(model: Any) -> Iterator[str]:
    if model.cap not in (None, "auto"):
        yield (
            f"{words.share(1 - 1 / model.loading_)} of the price lies above the cap of "
            f"{words.number(model.cap_, 6)}, and comes back as a factor of {model.loading_:.4f}"
        )
    elif found := model.large_claims_:
        share, threshold = words.share(found["share"]), words.number(found["threshold"], 3)
        yield (
            f"{share} of the price lies above a threshold, typically {threshold}; its own pattern "
            f"counts {model.excess_weight_:.0%}"
        )
    elif model.power > 1:
        yield "counted in full"
