"""The commands and their flags. The work is imported on use, so that --help answers at once."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import tailsvm
from tailsvm._cli.outputs import check_files
from tailsvm._cli.requests import FitRequest, Reading, levels, names
from tailsvm._cli.terminal import fail

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Loss = Literal[
    "epsilon_insensitive", "huber", "logistic", "absolute", "squared",
    "hinge", "squared_hinge", "hard_margin",
]  # fmt: skip
Kernel = Literal["rbf", "matern12", "matern32", "matern52", "linear", "poly", "exp_dot"]


def _option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, show_default=False)


Data = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="A CSV, TSV, Excel or Parquet file, a Parquet folder, or - for standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that `tailsvm fit --output` wrote.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[
    str | None, _option("ADDRESS", "A Dask scheduler. A folder's rows are read by its workers.")
]
Encoding = Annotated[
    str | None, _option("NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252.")
]
Separator = Annotated[str | None, _option("MARK", "What separates the cells, such as ';' or tab.")]
Decimal = Annotated[str | None, _option("MARK", "The decimal mark: point or comma.")]
DateOrder = Annotated[str | None, _option("ORDER", "How dates are written: dmy, mdy or ymd.")]
Sheet = Annotated[str | None, _option("NAME", "The workbook's sheet, by name or position.")]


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
    """Curves, quantiles, classes and tails that heavy-tailed data do not lead astray.

    \b
    From a table to a report, and on to predictions:
      tailsvm fit claims.csv --target loss --output claims.tsvm --report claims.html
      tailsvm predict claims.tsvm new.csv

    `tailsvm COMMAND --help` shows a command's flags, with examples.
    """


@app.command()
def fit(
    data: Data,
    target: Annotated[str, _option("COLUMN", "The column to predict.", "--target", "-t")],
    features: Annotated[
        list[str] | None, _option("A,B,...", "The columns to predict from. Default: all but IDs.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _option("A,B,...", "Columns that are categories, like postcodes.")
    ] = None,
    weights: Annotated[str | None, _option("COLUMN", "A column of row weights.")] = None,
    weight_kind: Annotated[
        Literal["sampling", "repeats"],
        _option("KIND", "sampling (default): importance in any unit. repeats: counts of rows."),
    ] = "sampling",
    quantiles: Annotated[
        list[str] | None, _option("LEVELS", "Fit a curve at each level, such as 0.5,0.9.")
    ] = None,
    tail: Annotated[
        list[str] | None,
        _option("LEVELS", "Fit a Pareto tail, for value at risk and expected shortfall there."),
    ] = None,
    threshold_quantile: Annotated[
        float | None, _option("LEVEL", "The curve where the tail starts. Default: 0.9.")
    ] = None,
    loss: Annotated[
        Loss | None,
        _option(
            "NAME",
            "For numbers: epsilon_insensitive (default), huber, logistic, absolute, squared. For "
            "classes: hinge (default), logistic (with probabilities), squared_hinge, hard_margin.",
        ),
    ] = None,
    output: Annotated[Path | None, _option("FILE", "Save the model.", "--output", "-o")] = None,
    report: Annotated[Path | None, _option("FILE", "Write a report, as one HTML page.")] = None,
    as_json: AsJson = False,
    tune: Annotated[
        bool, Option(help="Choose the settings by cross-validation, or by quick default rules.")
    ] = True,
    kernel: Annotated[
        Kernel | None,
        _option(
            "NAME",
            "matern12, matern32, matern52, linear, poly, exp_dot or rbf (tuning may replace rbf).",
        ),
    ] = None,
    width: Annotated[float | None, _option("NUMBER", "Fix the kernel's width.")] = None,
    lam: Annotated[float | None, _option("NUMBER", "Fix the penalty; more is smoother.")] = None,
    max_time: Annotated[
        float | None, _option("SECONDS", "Stop tuning (with --no-tune, fitting) after this long.")
    ] = None,
    jobs: Annotated[int | None, _option("NUMBER", "Threads. Default: all cores.")] = None,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    sheet: Sheet = None,
) -> None:
    """Fit a model to a table, and save it or report on it.

    A target of numbers gets a robust curve, and a target of text gets a classifier.

    \b
    Examples:
      tailsvm fit claims.csv --target loss --report claims.html
      tailsvm fit claims.csv --target loss --quantiles 0.5,0.9,0.99 --output claims.tsvm
      tailsvm fit claims.csv --target loss --tail 0.99,0.999 --report tail.html
      tailsvm fit claims.xlsx --target loss --features age,region --weights exposure
      tailsvm fit claims.csv --target fraud --loss logistic --output fraud.tsvm
    """
    request = FitRequest(
        data=data,
        target=target,
        features=names(features),
        categorical=names(categorical),
        weights=weights,
        weight_kind=weight_kind,
        reading=Reading(encoding, separator, decimal, date_order, sheet),
        quantiles=levels("--quantiles", quantiles),
        loss=loss,
        tail=levels("--tail", tail),
        threshold_quantile=threshold_quantile,
        kernel=kernel,
        width=width,
        lam=lam,
        tune=tune,
        max_time=max_time,
        jobs=jobs,
    )
    check_files([data], {"--output": output, "--report": report})
    from tailsvm._cli.fit import run

    run(request, output, report, as_json, scheduler)


@app.command()
def predict(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, _option("FILE", "Write here, not to standard output.", "--output", "-o")
    ] = None,
    tail: Annotated[
        list[str] | None, _option("LEVELS", "For a tail model: other levels than it was given.")
    ] = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    sheet: Sheet = None,
) -> None:
    """Add a model's predictions to a table, as CSV.

    Columns are found by name. A row with an empty cell keeps its place, without a prediction.

    \b
    Examples:
      tailsvm predict claims.tsvm new.csv
      tailsvm predict claims.tsvm new.xlsx --output predicted.csv
      tailsvm predict tail.tsvm new.csv --tail 0.995
    """
    reading = Reading(encoding, separator, decimal, date_order, sheet)
    tail_levels = levels("--tail", tail)
    check_files([model, data], {"--output": output})
    from tailsvm._cli.predict import run

    run(model, data, reading, tail_levels, output, as_json, scheduler)


@app.command()
def report(
    model: Model,
    data: Data,
    output: Annotated[Path, _option("FILE", "The page to write.", "--output", "-o")],
    target: Annotated[
        str | None, _option("COLUMN", "The target, for a model from Python.", "--target", "-t")
    ] = None,
    weights: Annotated[
        str | None, _option("COLUMN", "The row weights, for a model from Python.")
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    sheet: Sheet = None,
) -> None:
    """Describe a saved model in one HTML page, and print its summary.

    TABLE is the table that the model was fitted to. It may be sorted or saved in another way.

    \b
    Example:
      tailsvm report claims.tsvm claims.csv --output claims.html
    """
    reading = Reading(encoding, separator, decimal, date_order, sheet)
    check_files([model, data], {"--output": output})
    from tailsvm._cli.report import run

    run(model, data, reading, target, weights, output, as_json)


@app.command()
def demo(
    name: Annotated[Literal["danish", "cauchy", "consistency"], Argument(help="Which example.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where its files go.")
    ] = Path("output"),
    full_grid: Annotated[
        bool, Option("--full-grid", help="Search the thesis's whole grid, which takes longer.")
    ] = False,
) -> None:
    """Run a worked example, and write its figures to a folder.

    \b
    Example:
      tailsvm demo danish
    """
    from tailsvm import _demos as demos

    try:
        demos.run(name, output, full_grid=full_grid)
    except demos.MissingExtra as error:
        fail(str(error))
