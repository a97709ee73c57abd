"""`tailsvm fit`: read a table, choose the model that the flags ask for, fit it, and save it."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tailsvm
from tailsvm._cli import summary
from tailsvm._cli.outputs import check_outputs, print_json
from tailsvm._cli.requests import FitRequest
from tailsvm._cli.terminal import say
from tailsvm._io.models import ModelFile, Origin, write_model
from tailsvm._io.tables import Column, Options, read_training
from tailsvm._report.case import Case, sample_weight

_CLASS_LOSSES = ("hinge", "squared_hinge", "hard_margin")


def run(request: FitRequest, output: Path | None, report: Path | None, as_json: bool) -> None:
    check_outputs([request.data], {"--output": output, "--report": report})
    # A classifier's loss makes classes of the target, even if they are written as numbers.
    labels = (request.target,) if request.loss in _CLASS_LOSSES else ()
    table = read_training(
        request.data,
        request.target,
        request.features or None,
        request.weights,
        request.categorical + labels,
        Options(**asdict(request.reading)),
    )
    say(*table.notes)
    model = unfitted_model(request, table.rules.target)
    model.fit(table.X, table.y.to_numpy(), sample_weight(table, request.weight_kind))
    origin = Origin(table.rules, request.weight_kind, request.tail, request.command())
    case = Case(model, table, origin)
    if output is not None:
        write_model(ModelFile(model, origin), output)
        say(f"Saved the model to {output}.")
    if report is not None:
        pass
    if output is None and report is None:
        say("The model was not saved. --output keeps it, and --report describes it.")
    if as_json:
        print_json(summary.facts(case) | {"output": output and str(output)})
    else:
        print(summary.text(case))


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
        raise ValueError(
            f"{flag or '--quantiles'} needs a target of numbers, but column {target.name!r} holds "
            "classes. Leave it out to classify."
        )
    return tailsvm.RobustSVC(request.loss or "hinge")
