"""`tailsvm report`: a saved model and its training table, as one page."""

from dataclasses import asdict
from pathlib import Path

from tailsvm._cli.outputs import print_json, table_name, write_page
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import Saved
from tailsvm._cli.terminal import say, show, working
from tailsvm._errors import InputError
from tailsvm._io.tables import Options, reread_training
from tailsvm._report.case import Case
from tailsvm._report.page import Report


def run(saved: Saved, data: str, reading: Reading, output: Path, as_json: bool) -> None:
    """Write the page, and print its summary."""
    about = saved.about
    if about.curves and about.curves.is_distributed:
        raise InputError(f"A report cannot run on distributed rows, and {saved.path} had those.")
    if saved.origin.rules.sparse_width:
        raise InputError(f"A report needs named columns, and {saved.path} has sparse rows.")
    saved.require_target()
    table = reread_training(data, saved.origin.rules, Options(**asdict(reading)))
    say(*table.remarks)
    case = Case(saved.model, table, saved.origin)
    if about.can_refit and not case.is_training_table:
        raise InputError(
            f"{table_name(data)} is not the table that {saved.path} was fitted to: its rows, "
            "values or weights differ. A report refits the model, so it needs that table. For "
            "other rows, use `tailsvm evaluate`."
        )
    report = write_report(case, data, output)
    if as_json:
        print_json({"output": str(output), **report.facts()})
    else:
        show("\n".join(f"{t.word}: {section.finding}" for t, section in report.findings.items()))


def write_report(case: Case, data: str, path: Path) -> Report:
    """Measure the model, and write the page."""
    with working() as step:
        report = Report.of(case, step)
    write_page(report.html(table_name(data)), path)
    return report
