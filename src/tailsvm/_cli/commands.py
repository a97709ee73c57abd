"""The commands and their flags. The work is imported on use, so that --help answers at once."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import tailsvm
from tailsvm._cli import flags, requests
from tailsvm._cli.outputs import check_files
from tailsvm._cli.requests import Figures, FitRequest, Reading, levels, names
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
def fit(
    data: flags.Data,
    target: flags.Target,
    features: flags.Features = None,
    no_features: flags.NoFeatures = False,
    categorical: flags.Categorical = None,
    missing: flags.Missing = None,
    weights: flags.Weights = None,
    weight_kind: flags.WeightKind = "sampling",
    family: flags.Family = None,
    power: flags.Power = None,
    exposure: flags.Exposure = None,
    cap: flags.Cap = None,
    no_interactions: flags.NoInteractions = False,
    distribution: flags.Distribution = False,
    limit: flags.Limit = None,
    deductible: flags.Deductible = None,
    layer: flags.Layers = None,
    quantiles: flags.Quantiles = None,
    tail: flags.Tail = None,
    threshold_quantile: flags.ThresholdQuantile = None,
    min_shape: flags.MinShape = None,
    tail_method: flags.TailMethod = None,
    loss: flags.Loss = None,
    output: flags.SavedModel = None,
    report: flags.Report = None,
    relativities: flags.Relativities = None,
    as_json: flags.AsJson = False,
    tune: flags.Tune = True,
    kernel: flags.Kernel = None,
    width: flags.Width = None,
    lam: flags.Lam = None,
    max_time: flags.MaxTime = None,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    last_year: flags.LastYear = None,
) -> None:
    """Fit a model to a table, and save it or report on it.

    --family fits expected counts or costs, and --distribution all of a loss's distribution.
    Otherwise numbers get a robust curve through the typical row, and text gets a classifier.

    \b
    Examples:
      tailsvm fit policies.csv -t claims --family poisson --exposure years --relativities t.xlsx
      tailsvm fit policies.csv -t cost --family tweedie --exposure years --cap auto -o costs.tsvm
      tailsvm fit claims.csv -t loss --distribution --limit limit --layer 500000xs250000
      tailsvm fit claims.csv -t loss --quantiles 0.5,0.9,0.99 --report claims.html
      tailsvm fit claims.xlsx -t loss --features age,region --tail 0.99,0.999
      tailsvm fit claims.csv -t fraud --loss logistic --output fraud.tsvm
    """
    request = FitRequest(
        data=data,
        target=target,
        features=names(features),
        no_features=no_features,
        categorical=names(categorical),
        missing=missing or "model",
        weights=weights,
        weight_kind=weight_kind,
        quantiles=levels("--quantiles", quantiles),
        loss=loss,
        tail=levels("--tail", tail),
        threshold_quantile=threshold_quantile,
        min_shape=min_shape,
        tail_method=tail_method,
        family=family,
        power=power,
        exposure=exposure,
        cap=requests.cap(cap),
        no_interactions=no_interactions,
        distribution=distribution,
        limit=limit,
        deductible=deductible,
        layer=requests.layers(layer),
        kernel=kernel,
        width=width,
        lam=lam,
        max_time=max_time,
        no_tune=not tune,
        jobs=jobs,
        reading=Reading(encoding, separator, decimal, date_order, sheet, last_year),
    )
    requests.check_relativities(request, relativities)
    check_files([data], {"--output": output, "--report": report, "--relativities": relativities})
    from tailsvm._cli.fit import run

    run(request, output, report, relativities, as_json, scheduler)


@app.command()
def predict(
    model: flags.Model,
    data: flags.OptionalData = None,
    output: flags.Predictions = None,
    quantiles: flags.Quantiles = None,
    mean: flags.Mean = False,
    layer: flags.Layers = None,
    tail: flags.Tail = None,
    confidence: flags.Confidence = None,
    pooled: flags.Pooled = False,
    exposure: flags.Exposure = None,
    missing: flags.Missing = None,
    scheduler: flags.Scheduler = None,
    as_json: flags.AsJson = False,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    last_year: flags.LastYear = None,
) -> None:
    """Add a model's predictions to a table, as CSV.

    Columns are found by name. Empty cells and new categories are predicted too, and counted.

    \b
    Examples:
      tailsvm predict counts.tsvm new.xlsx --confidence 0.9 --output predicted.csv
      tailsvm predict counts.tsvm quotes.csv --exposure 1
      tailsvm predict sizes.tsvm new.csv --quantiles 0.5,0.99 --mean --layer 500000xs250000
      tailsvm predict tail.tsvm new.csv --tail 0.995
    """
    reading = Reading(encoding, separator, decimal, date_order, sheet, last_year)
    figures = Figures(
        levels("--tail", tail),
        levels("--quantiles", quantiles),
        mean,
        requests.layers(layer),
        None if confidence is None else requests.level("--confidence", confidence),
        pooled,
    )
    requests.check_order(model, data)
    check_files([model] if data is None else [model, data], {"--output": output})
    from tailsvm._cli.predict import run
    from tailsvm._cli.saved import open_model

    saved = open_model(model, missing, exposure=exposure)
    run(saved, data, reading, figures, output, as_json, scheduler)


@app.command()
def evaluate(
    model: flags.Model,
    data: flags.Data,
    by: flags.By = None,
    output: flags.OptionalPage = None,
    as_json: flags.AsJson = False,
    target: flags.OtherTarget = None,
    weights: flags.Weights = None,
    exposure: flags.Exposure = None,
    limit: flags.Limit = None,
    deductible: flags.Deductible = None,
    missing: flags.Missing = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    last_year: flags.LastYear = None,
) -> None:
    """Check a saved model on other rows, and flag what chance does not explain.

    It gives the loss against a constant, actual against expected, lift, coverage, and the columns
    that have drifted from training.

    \b
    Example:
      tailsvm evaluate counts.tsvm next_year.csv --by region --output check.html
    """
    reading = Reading(encoding, separator, decimal, date_order, sheet, last_year)
    requests.check_order(model, data)
    check_files([model, data], {"--output": output})
    from tailsvm._cli.evaluate import run
    from tailsvm._cli.saved import open_model

    roles = {"weights": weights, "exposure": exposure, "limit": limit, "deductible": deductible}
    run(
        open_model(model, missing, target=target, **roles),
        data,
        reading,
        names(by),
        output,
        as_json,
    )


@app.command()
def report(
    model: flags.Model,
    data: flags.Data,
    output: flags.Page,
    target: flags.OtherTarget = None,
    weights: flags.Weights = None,
    exposure: flags.Exposure = None,
    limit: flags.Limit = None,
    deductible: flags.Deductible = None,
    as_json: flags.AsJson = False,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    last_year: flags.LastYear = None,
) -> None:
    """Describe a saved model in one HTML page, and print its summary.

    TABLE is the table that the model was fitted to. It may be sorted or saved in another way.

    \b
    Example:
      tailsvm report claims.tsvm claims.csv --output claims.html
    """
    reading = Reading(encoding, separator, decimal, date_order, sheet, last_year)
    requests.check_order(model, data)
    check_files([model, data], {"--output": output})
    from tailsvm._cli.report import run
    from tailsvm._cli.saved import open_model

    roles = {"weights": weights, "exposure": exposure, "limit": limit, "deductible": deductible}
    run(open_model(model, "as fitted", target=target, **roles), data, reading, output, as_json)


@app.command()
def demo(
    name: Annotated[
        Literal["pricing", "danish", "cauchy", "consistency"], Argument(help="Which example.")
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
      tailsvm demo pricing
      tailsvm demo danish
    """
    from tailsvm import _demos as demos

    try:
        demos.run(name, output, full_grid=full_grid)
    except demos.MissingExtra as error:
        fail(str(error))
