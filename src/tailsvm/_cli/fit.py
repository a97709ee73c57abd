"""`tailsvm fit`: read a table, choose the model that the flags ask for, fit it, and save it."""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import tailsvm
from tailsvm._cli import summary
from tailsvm._cli.outputs import print_json
from tailsvm._cli.requests import FitRequest
from tailsvm._cli.scheduler import connected
from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._io.models import ModelFile, Origin, write_model
from tailsvm._io.tables import Column, Options, Table, read_training
from tailsvm._io.text import visible
from tailsvm._report.case import Case, machine_of, sample_weight

_CLASS_LOSSES = ("hinge", "squared_hinge", "hard_margin")


def _read(request: FitRequest, source: Any) -> Table:
    # A classifier's loss makes classes of the target, even if they are written as numbers.
    labels = (request.target,) if request.loss in _CLASS_LOSSES else ()
    table = read_training(
        source,
        request.target,
        request.features or None,
        request.weights,
        request.categorical + labels,
        Options(**asdict(request.reading)),
        missing="drop",
    )
    say(*table.notes)
    if not table.rules.features:
        raise InputError("No column is left to predict from.")
    if table.rules.target.kind == "number" and table.y.n_unique() == 2:
        say(
            "The target has only two values, but is fitted as a number. To classify, name it in "
            "--categorical too."
        )
    return table


def _fitted(request: FitRequest, has_report: bool, scheduler: str | None) -> tuple[Any, Table, int]:
    """The model, its table (on a cluster, a sample), and the number of rows that it used."""
    if scheduler is not None and Path(request.data).is_dir():
        asked = {"--report": has_report, "--tail": request.tail}
        asked["--loss hard_margin"] = request.loss == "hard_margin"
        for flag in filter(asked.get, asked):
            raise InputError(f"{flag} cannot run on distributed rows. Drop it, or --scheduler.")
        with connected(scheduler):
            from tailsvm._cli.folder_fit import fit_folder

            return fit_folder(request, partial(_read, request), partial(unfitted_model, request))
    with connected(scheduler):
        table = _read(request, request.data)
        if scheduler is not None:
            say("A single file is fitted on this machine; only its tuning uses the cluster.")
        model = unfitted_model(request, table.rules.target)
        model.fit(table.X, table.y.to_numpy(), sample_weight(table, request.weight_kind))
    return model, table, len(table.y)


def run(
    request: FitRequest,
    output: Path | None,
    report: Path | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    model, table, n_rows = _fitted(request, report is not None, scheduler)
    _forget_this_run(model)
    origin = Origin(table.rules, request.weight_kind, request.tail, request.command())
    case = Case(model, table, origin)
    if output is not None:
        write_model(ModelFile(model, origin), output)
        say(f"Saved the model to {output}.")
    reported = None
    if report is not None:
        from tailsvm._cli.report import write_report

        case.machine.set_params(n_jobs=request.jobs)
        reported = write_report(case, request.data, report).facts()
    if output is None and report is None:
        say("The model was not saved. --output keeps it, and --report describes it.")
    if as_json:
        own = {"rows": n_rows, "output": output and str(output), "report": reported}
        print_json(summary.facts(case) | own)
    else:
        print(visible(summary.text(case)))


def _forget_this_run(model: Any) -> None:
    """Threads and progress bars are no part of a model, which may be used on another machine."""
    usual = {"n_jobs": None, "verbose": False}
    for part in (model, machine_of(model)):
        names = {name: name.rpartition("__")[2] for name in part.get_params()}
        part.set_params(**{name: usual[last] for name, last in names.items() if last in usual})


def unfitted_model(request: FitRequest, target: Column) -> Any:
    given = {"kernel": request.kernel, "width": request.width, "lam": request.lam}
    settings = {name: value for name, value in given.items() if value is not None}
    model = _estimator(request, target).set_params(**settings, n_jobs=request.jobs)
    if request.tune:
        model = tailsvm.SVMSearchCV(model, n_jobs=request.jobs)
    model.set_params(max_time=request.max_time, verbose=sys.stderr.isatty())
    if not request.tail:
        return model
    tail = tailsvm.ParetoTailRegressor(model, weight_kind=request.weight_kind)
    if request.threshold_quantile is not None:
        tail.set_params(threshold_quantile=request.threshold_quantile)
    if min(request.tail) < min(tail.body_quantiles):
        tail.set_params(body_quantiles=(min(request.tail), *tail.body_quantiles))
    return tail


def _estimator(request: FitRequest, target: Column) -> Any:
    if target.kind == "number":
        if request.quantiles or request.tail:
            return tailsvm.KernelQuantileRegressor(list(request.quantiles) or 0.5)
        return tailsvm.RobustSVR(request.loss or "epsilon_insensitive")
    if request.quantiles or request.tail or request.loss not in (None, "logistic", *_CLASS_LOSSES):
        flag = f"--loss {request.loss}" if request.loss else "--tail" if request.tail else ""
        raise InputError(
            f"{flag or '--quantiles'} needs a target of numbers, but column {target.name!r} holds "
            "classes. Leave it out to classify."
        )
    return tailsvm.RobustSVC(request.loss or "hinge")
