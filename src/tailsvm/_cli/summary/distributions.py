"""The summary of a distribution: pooled figures, suspects and burning costs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tailsvm._cli.figures import distribution_columns
from tailsvm._cli.requests import Figures, Layer
from tailsvm._cli.summary.text import Summary
from tailsvm._evaluation.layers import layer_checks, tower
from tailsvm._io.tables.limits import listing
from tailsvm._report import words
from tailsvm._report.blocks import as_text
from tailsvm._report.case import Case
from tailsvm._report.check import burning_costs
from tailsvm._report.findings import of_layers

_CONFIDENCE = 0.95  # As in the report, and by default in Python.
_MOST_SUSPECTS = 12  # They fit on a line; --json has all.


def distribution(case: Case) -> Summary:
    model, table = case.model, case.table
    claim = _claim(model, case)
    figures, shape = _figures(claim, case), float(claim.tail_shape()[0])
    suspects = table.rows.gather(np.asarray(model.suspects()["row"], int)).to_list()
    without = _figures(_claim(model.without_suspects(), case), case) if suspects else None
    lines = [("Figures", f"for a claim drawn from these rows, with {_CONFIDENCE:.0%} intervals")]
    for name in list(figures)[::3]:
        value, low, high = (words.number(figures[name + end]) for end in ("", "_lower", "_upper"))
        other = f"; {words.number(without[name])} without the suspects" if without else ""
        lines.append((words.capital(name.replace("_", " ")), f"{value} ({low} to {high}){other}"))
    lines.append(("Tail shape", f"{shape:.2f}, from {model.n_exceedances_:,.0f} claims"))
    n_censored = int(np.sum(table.fit_options.get("censored", 0)))
    lines += _as_recorded(case, n_censored)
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
        "shape": shape,
        "atoms": model.atoms_,
        "total_loss_share": model.total_loss_share_,
        "large_claims": model.large_claims_,
        "censored": n_censored,
        "suspects": suspects,
        "pooled_without_suspects": without,
        "layers": list(map(_burning_cost, checks)),
        "flags": [sentence for sentence, is_flagged in findings if is_flagged],
    }
    tables = list(map(as_text, burning_costs(checks)))
    return Summary(f"Distribution of {case.target}", lines, facts, tables=tables)


def _as_recorded(case: Case, n_censored: int) -> Iterator[tuple[str, str]]:
    """Lines on fixed amounts, total losses, large claims, limits and deductibles."""
    model, table = case.model, case.table
    atoms = zip(model.atoms_["value"], model.atoms_["share"], strict=True)
    if amounts := [f"{words.number(value, 9)} ({words.share(share)})" for value, share in atoms]:
        yield "Fixed amounts", words.joined(amounts, 4)
    if model.total_loss_share_ is not None:
        yield "Total losses", f"{words.share(model.total_loss_share_)} of the rows"
    if large := model.large_claims_:
        size = f"with a median of {words.number(large['median'], 3)}"
        yield (
            "Large claims",
            f"{words.share(large['share'])} of the rows, {size}, are modelled apart",
        )
    if table.limit is not None:
        reached = f"{n_censored:,} of {len(case.y):,} rows reach theirs"
        yield "Limits", f"{reached}; the figures are for losses without a limit"
    if least := np.min(table.fit_options.get("truncated_at", 0)):
        yield "Deductibles", f"the figures are for losses over {words.number(least, 9)}"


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
