"""What `fit` prints about a model: lines for a person, or the same facts for a script."""

from typing import Any

import numpy as np

from tailsvm._report import words
from tailsvm._report.case import Case
from tailsvm.plots._style import percent


def facts(case: Case) -> dict[str, Any]:
    machine, rules = case.machine, case.table.rules
    found = {
        "task": case.task,
        "target": case.target,
        "features": [{"name": column.name, "kind": column.kind} for column in rules.features],
        "weights": rules.weights and rules.weights.name,
        "rows": len(case.y),
        "tuned": case.is_tuned,
        "loss": getattr(machine, "loss", "pinball"),
        "kernel": words.kernel_name(machine.functions_[0].kernel),
        "width": machine.width_,
        "lam": np.atleast_1d(machine.lam_),
        "feature_transform": machine.feature_transform,
        "target_transform": getattr(machine, "target_transform", None),
        "support_vectors": len(machine.support_) if hasattr(machine, "support_") else None,
        "duality_gap": machine.duality_gap_,
        "converged": machine.converged_,
    }
    return found | _OWN_FACTS[case.task](case)


def _regression(case: Case) -> dict[str, Any]:
    errors = np.abs(case.y - case.model.predict(case.X))
    typical = np.quantile(errors, 0.5, weights=case.weights, method="inverted_cdf")
    return {"epsilon": case.machine.epsilon_, "median_absolute_error": typical}


def _classification(case: Case) -> dict[str, Any]:
    is_right = case.model.predict(case.X) == case.y
    return {"classes": case.model.classes_, "accuracy": np.average(is_right, weights=case.weights)}


def _quantiles(case: Case) -> dict[str, Any]:
    is_below = case.y[:, None] <= case.machine.predict(case.X)
    shares = np.average(is_below, axis=0, weights=case.weights)
    return {"quantiles": case.machine.quantile_, "share_below": shares}


def _tail(case: Case) -> dict[str, Any]:
    gpd, levels = case.model.gpd_, list(case.origin.tail_levels)

    def typical(values: Any) -> Any:
        return np.quantile(values, 0.5, axis=0, weights=case.weights, method="inverted_cdf")

    return {
        "threshold_quantile": case.model.threshold_quantile,
        "exceedances": gpd.n_exceedances,
        "shape": gpd.shape,
        "shape_se": gpd.shape_se,
        "levels": levels,
        "median_value_at_risk": typical(case.model.predict_quantiles(case.X, levels)),
        "median_expected_shortfall": typical(case.model.expected_shortfall(case.X, levels)),
    }


_OWN_FACTS = {
    "regression": _regression,
    "classification": _classification,
    "quantiles": _quantiles,
    "tail": _tail,
}


def text(case: Case) -> str:
    features = words.joined([column.name for column in case.table.rules.features])
    lines = [("Features", features), *words.settings(case), *_results(case)]
    width = max(len(name) for name, _ in lines)
    return "\n".join([words.title(case), *(f"  {name:{width}}  {value}" for name, value in lines)])


def _results(case: Case) -> list[tuple[str, str]]:
    own = _OWN_FACTS[case.task](case)
    if case.task == "regression":
        return [("Median error", f"{words.number(own['median_absolute_error'])} on these rows")]
    if case.task == "classification":
        return [
            ("Classes", words.joined(list(map(words.label, own["classes"])))),
            ("Accuracy", f"{words.share(own['accuracy'])} on these rows"),
        ]
    if case.task == "quantiles":
        return [
            (f"{percent(level)} curve", f"{words.share(below)} of these rows are at or below it")
            for level, below in zip(own["quantiles"], own["share_below"], strict=True)
        ]
    shape = f"{own['shape']:.3f} (standard error {words.number(own['shape_se'], 2)})"
    measures = zip(own["median_value_at_risk"], own["median_expected_shortfall"], strict=True)
    return [
        ("Tail shape", f"{shape}, from {words.number(own['exceedances'], 9)} exceedances"),
        *(
            (
                f"At {percent(level)}",
                f"value at risk {words.number(var)}, expected shortfall {words.number(es)} "
                "(medians over these rows)",
            )
            for level, (var, es) in zip(own["levels"], measures, strict=True)
        ),
    ]
