"""`tailsvm fit`: read a table, fit the model that the flags ask for, and write what was asked."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from tailsvm._cli import summary
from tailsvm._cli.advice import rewording
from tailsvm._cli.models import read_table, set_everywhere, unfitted_model
from tailsvm._cli.outputs import print_json
from tailsvm._cli.requests import FitRequest, Outputs
from tailsvm._cli.saved import rating_table_of
from tailsvm._cli.scheduler import connected
from tailsvm._cli.terminal import ignoring_column_warnings, say, show
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._evaluation import profile_of
from tailsvm._io.models import ModelFile, Origin, write_model
from tailsvm._io.tables import Rules, TrainingTable, read_pieces
from tailsvm._io.tables.names import find_name
from tailsvm._report.case import Case

_LONG_TABLE = 500  # Relativities: more than ten pages.


def _fitted(
    request: FitRequest, has_report: bool, scheduler: str | None
) -> tuple[Any, TrainingTable, int]:
    """The model, its table (on a cluster, a sample), and the number of rows that it used."""
    if scheduler is not None and Path(request.data).is_dir():
        asked = ["--report"] * has_report + request.given("tail", "distribution")
        for flag in asked + ["--loss hard_margin"] * (request.loss == "hard_margin"):
            raise InputError(f"{flag} cannot run on distributed rows. Drop it, or --scheduler.")
        with connected(scheduler):
            from tailsvm._cli.folder_fit import fit_folder

            return fit_folder(request)
    with connected(scheduler):
        table = read_table(request, request.data)
        if has_report and table.sparse is not None:
            raise InputError("--report needs named columns. For sparse rows, use `evaluate`.")
        if scheduler is not None:
            say("A single file is fitted on this machine; only its tuning uses the cluster.")
        model, weights = unfitted_model(request, table), table.sample_weight(request.weight_kind)
        with rewording(table.rows.to_list()):
            model.fit(table.features, table.y.to_numpy(), weights, **table.fit_options)
    return model, table, len(table.y)


def _with_controls(rules: Rules, controls: Collection[str]) -> Rules:
    return rules.map(lambda column: replace(column, is_optional=column.name in controls))


def _write_table(case: Case, outputs: Outputs, path: Path) -> None:
    """The values of --at are read as a table's cells are."""
    rules, settings = case.table.rules, dict[str, Any]()
    if outputs.at:
        names = [column.name for column in rules.features]
        fixed = [rules.features[find_name(name, names, "feature")] for name, _ in outputs.at]
        row = pl.DataFrame({c.name: [at[1]] for c, at in zip(fixed, outputs.at, strict=True)})
        (piece,) = read_pieces(row.lazy(), Rules(tuple(fixed), rules.target, missing="error"))
        settings["at"] = piece.X.row(0, named=True)
    settings |= {"tolerance": outputs.tolerance} if outputs.tolerance else {}
    (table := rating_table_of(case.model, rules, **settings)).save(path)
    say(f"Wrote the rating table, with {table.n_cells:,} relativities, to {path}.")
    if table.n_cells > _LONG_TABLE and not (outputs.tolerance or case.model.factors):
        say('For a shorter one, give its numbers bands = "auto" in --spec, or raise --tolerance.')


def run(request: FitRequest, outputs: Outputs, as_json: bool, scheduler: str | None) -> None:
    """Fit, write the files that were asked for, and print a summary."""
    output, report = outputs.output, outputs.report
    model, table, n_rows = _fitted(request, report is not None, scheduler)
    table = replace(table, rules=_with_controls(table.rules, getattr(model, "controls_", ())))
    # Threads and progress bars are no part of a model, which may be used on another machine.
    for part in (model, describe(model).estimator or model):
        set_everywhere(part, n_jobs=None, verbose=False)
    with ignoring_column_warnings():
        origin = Origin(
            *(table.rules, request.weight_kind, request.tail, request.command()),
            levels=request.quantiles,
            layers=tuple((each.limit, each.attachment) for each in request.layer),
            profile=profile_of(model, table, request.weight_kind) if output else None,
        )
        if output is not None:
            write_model(ModelFile(model, origin), output)
            say(f"Saved the model to {output}.")
        case = Case(model, table, origin)
        described = summary.of(case)
    if outputs.relativities is not None:
        from tailsvm._cli.relativities import write_relativities

        write_relativities(case, outputs.relativities)
    if outputs.table is not None:
        _write_table(case, outputs, outputs.table)
    reported = None
    if report is not None:
        from tailsvm._cli.report import write_report

        set_everywhere(describe(model).estimator or model, n_jobs=request.jobs)
        reported = write_report(case, request.data, report).facts()
    say(*described.notes)
    if not (output or report or outputs.table):
        say("The model was not saved. --output keeps it, and --report describes it.")
    if as_json:
        own = {"rows": n_rows, "output": output and str(output), "report": reported}
        print_json(described.facts | own)
    else:
        show(described.text)
