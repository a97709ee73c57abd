"""`tailsvm report`: a saved model and its training table, as one page."""

from dataclasses import asdict, replace
from pathlib import Path

from tailsvm._cli.outputs import print_json
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import open_model
from tailsvm._cli.terminal import say, working
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._io.atomic import replacing
from tailsvm._io.tables import Column, Options, Rules, reread_training
from tailsvm._io.text import visible
from tailsvm._report.case import Case
from tailsvm._report.page import Report


def run(
    model_path: Path,
    data: str,
    reading: Reading,
    target: str | None,
    weights: str | None,
    output: Path,
    as_json: bool,
) -> None:
    model, origin = open_model(model_path)
    if describe(model).fitted.is_distributed:
        raise InputError(f"A report cannot run on distributed rows, and {model_path} had those.")
    origin = replace(origin, rules=_renamed(origin.rules, target, weights))
    table = reread_training(data, origin.rules, Options(**asdict(reading)))
    say(*table.remarks)
    case = Case(model, table, origin)
    if not case.is_training_table:
        raise InputError(
            f"{_name(data)} is not the table that {model_path} was fitted to: its rows, values or "
            "weights differ. A report refits the model, so it needs that table. For other rows, "
            "use `tailsvm predict`."
        )
    report = write_report(case, data, output)
    if as_json:
        print_json({"output": str(output), **report.facts()})
    else:
        for topic, section in report.findings.items():
            print(visible(f"{topic.word}: {section.finding}"))


def write_report(case: Case, data: str, path: Path) -> Report:
    with working() as show:
        report = Report.of(case, show)
    with replacing(path) as file:
        file.write(report.html(_name(data)).encode(errors="replace"))
    say(f"Wrote the report to {path}.")
    return report


def _name(data: str) -> str:
    return "standard input" if data == "-" else Path(data).name


def _renamed(rules: Rules, target: str | None, weights: str | None) -> Rules:
    if not (target or rules.target.name):
        raise InputError("This model was saved from Python, so --target must name its target.")
    rules = replace(rules, target=replace(rules.target, name=target or rules.target.name))
    return replace(rules, weights=Column(weights, "number")) if weights else rules
