"""The commands and their flags. The work is imported on use, so that --help answers at once."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import tailsvm
from tailsvm._cli import flags
from tailsvm._cli.annual import annual
from tailsvm._cli.combine import combine
from tailsvm._cli.flags import grouped
from tailsvm._cli.outputs import check_files
from tailsvm._cli.requests import (
    Columns,
    Figures,
    FitRequest,
    Outputs,
    Reading,
    check_order,
    names,
)
from tailsvm._cli.terminal import fail

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tailsvm {tailsvm.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tariffs, distributions, quantiles and classes that heavy-tailed data do not lead astray.

    \b
    From a table to a report, a check on other rows, and predictions:
      tailsvm fit claims.csv --target loss --output claims.tsvm --report claims.html
      tailsvm evaluate claims.tsvm next_year.csv
      tailsvm predict claims.tsvm new.csv

    `tailsvm COMMAND --help` shows a command's flags, with examples.
    """


@app.command()
@grouped
def fit(
    request: FitRequest,
    outputs: Outputs,
    as_json: flags.AsJson = False,
    scheduler: flags.Scheduler = None,
) -> None:
    """Fit a model to a table, and save it or report on it.

    --family fits expected counts or costs, and --distribution all of a loss's distribution.
    Otherwise numbers get a robust curve through the typical row, and text gets a classifier.

    \b
    Examples:
      tailsvm fit policies.csv -t claims --family poisson --exposure years --id policy -o n.tsvm
      tailsvm fit policies.csv -t claims --family poisson --spec tariff.toml --table counts.xlsx
      tailsvm fit loans.csv -t defaulted --family binomial --table scorecard.xlsx
      tailsvm fit policies.csv -t cost --family tweedie --exposure years --cap auto -o costs.tsvm
      tailsvm fit claims.csv -t loss --distribution --limit limit --layer 500000xs250000
      tailsvm fit claims.csv -t loss --quantiles 0.5,0.9,0.99 --report claims.html
      tailsvm fit claims.xlsx -t loss --features age,region --tail 0.99,0.999
      tailsvm fit claims.csv -t fraud --loss logistic --output fraud.tsvm
    """
    outputs.check(request)
    check_files([request.data, *filter(None, [request.spec])], outputs.paths)
    from tailsvm._cli.fit import run

    run(request, outputs, as_json, scheduler)


@app.command()
@grouped
def predict(
    model: flags.Model,
    data: flags.OptionalData = None,
    output: flags.Predictions = None,
    *,
    figures: Figures,
    exposure: flags.Exposure = None,
    offset: flags.Offset = None,
    id: flags.KnownId = None,
    maximum: flags.Maximum = None,
    missing: flags.Missing = None,
    scheduler: flags.Scheduler = None,
    as_json: flags.AsJson = False,
    reading: Reading,
) -> None:
    """Add a model's predictions to a table, as CSV.

    Columns are found by name. Empty cells and new categories are predicted too, and counted.

    \b
    Examples:
      tailsvm predict counts.tsvm new.xlsx --confidence 0.9 --output predicted.csv
      tailsvm predict premium.xlsx quotes.csv --exposure 1 --explain
      tailsvm predict sizes.tsvm new.csv --quantiles 0.5,0.99 --mean --layer 500000xs250000
      tailsvm predict tail.tsvm new.csv --tail 0.995
    """
    saved = _opened(
        model, data, output, missing, exposure=exposure, offset=offset, id=id, maximum=maximum
    )
    from tailsvm._cli.predict import run

    run(saved, data, reading, figures, output, as_json, scheduler)


@app.command()
@grouped
def evaluate(
    model: flags.Model,
    data: flags.Data,
    by: flags.By = None,
    against: flags.Against = None,
    period: flags.Period = None,
    output: flags.OptionalPage = None,
    as_json: flags.AsJson = False,
    *,
    columns: Columns,
    missing: flags.Missing = None,
    empty_target: flags.EmptyTarget = None,
    scheduler: flags.Scheduler = None,
    reading: Reading,
) -> None:
    """Check a saved model on other rows, and flag what chance does not explain.

    It gives the loss against a constant, actual against expected, lift, coverage, and the columns
    that have drifted from training.

    \b
    Examples:
      tailsvm evaluate counts.tsvm next_year.csv --by region --output check.html
      tailsvm evaluate premium.xlsx next_year.csv -t cost --exposure years --against premium
    """
    saved = _opened(model, data, output, missing, empty_target=empty_target, **vars(columns))
    from tailsvm._cli.evaluate import run

    run(saved, data, reading, names(by), output, as_json, against, period, scheduler)


@app.command()
@grouped
def report(
    model: flags.Model,
    data: flags.Data,
    output: flags.Page,
    *,
    columns: Columns,
    empty_target: flags.EmptyTarget = None,
    as_json: flags.AsJson = False,
    reading: Reading,
) -> None:
    """Describe a saved model in one HTML page, and print its summary.

    TABLE is the table that the model was fitted to. It may be sorted or saved in another way.

    \b
    Example:
      tailsvm report claims.tsvm claims.csv --output claims.html
    """
    saved = _opened(model, data, output, "as fitted", empty_target=empty_target, **vars(columns))
    from tailsvm._cli.report import run

    run(saved, data, reading, output, as_json)


app.command()(combine)
app.command()(grouped(annual))


def _opened(model: Path, data: str | None, output: Path | None, *more: Any, **given: Any) -> Any:
    """`open_model`, after the checks that need no slow import."""
    check_order(model, data)
    check_files([model] if data is None else [model, data], {"--output": output})
    from tailsvm._cli.saved import open_model

    return open_model(model, *more, **given)


@app.command()
def demo(
    name: Annotated[
        Literal["motor", "pricing", "danish", "cauchy", "consistency"],
        Argument(help="Which example."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where its files go.")
    ] = Path("output"),
    full_grid: Annotated[
        bool, Option("--full-grid", help="Search the thesis's whole grid, which takes longer.")
    ] = False,
) -> None:
    """Run a worked example, and write its figures to a folder.

    \b
    Examples:
      tailsvm demo motor
      tailsvm demo pricing
      tailsvm demo danish
    """
    from tailsvm import _demos as demos

    try:
        demos.run(name, output, full_grid=full_grid)
    except demos.MissingExtra as error:
        fail(str(error))
