"""What `fit` prints about a model, by what the model can do."""

from dataclasses import replace

import numpy as np

from tailsvm._cli.summary import curves, distributions, tariffs
from tailsvm._cli.summary.text import Summary
from tailsvm._report import words
from tailsvm._report.case import Case


def of(case: Case) -> Summary:
    """Describe a model that has just been fitted."""
    about, rules = case.about, case.table.rules
    by_ability = (
        (about.relativities, tariffs.tariff),
        (about.classes is not None, curves.classification),
        (about.distribution, distributions.distribution),
        (about.shortfall, curves.tail),
        (about.quantiles, curves.quantiles),
    )
    own = next((summary for ability, summary in by_ability if ability), curves.regression)(case)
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
