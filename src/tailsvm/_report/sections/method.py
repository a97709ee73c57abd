"""The certificate and the theorems, and the settings and command that give the model again."""

import shlex

import numpy as np

from tailsvm import __version__, guarantees
from tailsvm._report import words
from tailsvm._report.blocks import Block, Code, Footnote, Section, Terms
from tailsvm._report.study import Study

_THESIS = (
    "The numbers of the theorems are those of A. Van Messem, Robustness and Consistency Results "
    "for Support Vector Machines (2011)."
)


def guarantees_section(study: Study) -> Section:
    case, machine = study.case, study.case.machine
    certificate = (
        f"The fit is proven to be within {machine.duality_gap_:.1e} of the best possible for these "
        "settings and data, by its duality gap on the scaled problem."
    )
    if not machine.converged_:
        certificate += " That is short of the tolerance: the fit stopped early."
    found = guarantees(
        case.model if case.task != "tail" else machine, case.X, case.y, case.sample_weight
    )
    blocks: list[Block] = [certificate]
    for title, holds in (("Theorems that apply", True), ("Theorems that do not apply", False)):
        own = [(f"{g.title} ({g.source})", g.text) for g in found.values() if g.holds == holds]
        if own:
            blocks.append(Terms(title, own))
    scope = " They concern the curves, not the Pareto tail." if case.task == "tail" else ""
    blocks.append(Footnote(f"{_THESIS}{scope} {found.setting}"))
    facts = {name: guarantee.holds for name, guarantee in found.items()}
    return Section(blocks, "" if machine.converged_ else certificate, not machine.converged_, facts)


def settings_section(study: Study) -> Section:
    case = study.case
    blocks: list[Block] = ["This model was fitted in Python, so it has no command."]
    if case.origin.command:
        text = f"With tailsvm {__version__} and the same table, this command gives the same model."
        if "--max-time" in case.origin.command:
            text += " A time limit can make it differ."
        blocks = [
            text,
            Code(shlex.join(["tailsvm", *case.origin.command, "--output", "model.tsvm"])),
        ]
    blocks.append(Terms("Settings", words.settings(case)))
    if np.ndim(case.machine.width_) or case.machine.width_ is None:
        kernel = case.machine.kernel
        if isinstance(kernel, str):
            kernel = f"{kernel}, with widths {case.machine.width_.tolist()}"
        order = words.joined(case.X.columns, case.X.width)
        blocks.append(Footnote(f"The kernel in full, on {order}: {kernel}."))
    return Section(blocks)
