"""The certificate and the theorems, and the settings and command that give the model again."""

import shlex

import numpy as np

from tailsvm import __version__, guarantees
from tailsvm._additive.kernel import Additive
from tailsvm._report import words
from tailsvm._report.blocks import Block, Code, Definitions, Footnote, Section
from tailsvm._report.study import Study

_THESIS = (
    "The numbers of the theorems are those of A. Van Messem, Robustness and Consistency Results "
    "for Support Vector Machines (2011)."
)
_NOT_ROBUST = (
    "The theorems on robustness need a Lipschitz loss, which no model of a mean can have. They "
    "apply to the curves of a fit with --quantiles or --distribution. In a tariff, the threshold "
    "of large claims, or --cap, limits what one claim can do to the relativities."
)
_SCOPE = " This and the theorems concern the quantile curves, not the tail beyond them."


def guarantees_section(study: Study) -> Section:
    """The certificate, the theorems that apply, and what would make the others apply."""
    case, fitted = study.case, study.case.about.curves
    if fitted is None or not case.X.width:
        return Section([])
    certificate = (
        f"The fit is proven to be within {fitted.gap:.1e} of the best possible for these settings "
        "and data, by its duality gap on the scaled problem."
    )
    if fitted.n_centers is not None:
        certificate += f" That is among functions of its {fitted.n_centers:,} centres."
    if not fitted.is_converged:
        certificate += " The gap is short of the tolerance: the fit stopped early."
    found = guarantees(case.model)
    facts = {name: guarantee.holds for name, guarantee in found.items()}
    verdict = "" if fitted.is_converged else certificate, not fitted.is_converged
    applying = [(f"{g.title} ({g.source})", g.claim) for g in found.values() if g.holds]
    by_remedy: dict[tuple[str, ...], list[str]] = {}
    for each in (g for g in found.values() if not g.holds):
        by_remedy.setdefault(each.remedies, []).append(f"{each.title} ({each.source})")
    others = [
        ("; ".join(titles), f"With {'; and with '.join(remedies)}.")
        for remedies, titles in by_remedy.items()
    ]
    blocks: list[Block] = [certificate + _SCOPE * bool(case.about.shortfall)]
    blocks += [Definitions("Theorems that apply", applying)] * bool(applying)
    if case.about.relativities:  # No setting of a tariff is a remedy.
        return Section(
            [*blocks, _NOT_ROBUST if case.about.mean else Footnote(_THESIS)], *verdict, facts
        )
    blocks += [Definitions("Theorems that would apply with other settings", others)] * bool(others)
    blocks.append(Footnote(f"{_THESIS} {found.setting}"))
    return Section(blocks, *verdict, facts)


def settings_section(study: Study) -> Section:
    """The command, and what it chose."""
    case, fitted = study.case, study.case.about.curves
    if not case.about.can_refit:
        return Section([])
    blocks: list[Block] = ["This model was fitted in Python, so it has no command."]
    if case.origin.command:
        text = f"With tailsvm {__version__} and the same table, this command gives the same model."
        if "--max-time" in case.origin.command:
            text += " A time limit can make it differ."
        blocks = [
            text,
            Code(shlex.join(["tailsvm", *case.origin.command, "--output", "model.tsvm"])),
        ]
    if fitted is None or not case.X.width:
        return Section(blocks)
    blocks.append(Definitions("Settings", words.settings(case)))
    kernel = case.about.estimator.kernel
    if np.size(fitted.width) > words.MOST_WIDTHS:
        kernel = f"{kernel}, with widths {fitted.width.tolist()}"
    if np.size(fitted.width) > words.MOST_WIDTHS or not isinstance(kernel, str | Additive):
        order = words.joined(case.X.columns, case.X.width)
        blocks.append(Footnote(f"The kernel in full, on {order}: {kernel}."))
    return Section(blocks)
