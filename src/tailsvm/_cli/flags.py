"""The commands' arguments and flags, with their help."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, field, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def parsed(flag: Any, parse: Callable[[Any], Any]) -> Any:
    """A dataclass's field that holds `parse` of what was typed for a flag."""
    return field(default=parse(None), metadata={"flag": flag, "parse": parse})


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses, whose fields are its flags."""
    own = signature(command).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        command(**{each.name: _gathered(each.name, each.annotation, given) for each in own})

    flags = [flag for each in own for flag in _spread(each.name, each.annotation, each.default)]
    run.__dict__["__signature__"] = Signature(flags)
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _spread(name: str, kind: Any, default: Any) -> Iterator[Parameter]:
    if not is_dataclass(kind):
        default = Parameter.empty if default is MISSING else default
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        return
    for f in fields(kind):
        yield from _spread(
            f.name, f.metadata.get("flag", f.type), None if f.metadata else f.default
        )


def _gathered(name: str, kind: Any, given: dict[str, Any]) -> Any:
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return given[name]
    values = [
        f.metadata["parse"](given[f.name]) if f.metadata else _gathered(f.name, f.type, given)
        for f in fields(kind)
    ]
    return kind(*values)


def option(metavar: str, text: str, *flags: str) -> Any:
    """A flag that takes a value."""
    return Option(*flags, metavar=metavar, help=text, show_default=False)


_TABLE = "A CSV, TSV, Excel, Parquet or LIBSVM file, a Parquet folder, or - for standard input."
Data = Annotated[str, Argument(metavar="TABLE", help=_TABLE)]
OptionalData = Annotated[
    str | None, Argument(metavar="TABLE", help=f"{_TABLE} A model without features needs none.")
]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="A model or a rating table that `tailsvm fit` wrote.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[
    str | None, option("ADDRESS", "A Dask scheduler. A folder's rows are read by its workers.")
]

# How a table was saved.
Encoding = Annotated[
    str | None, option("NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252.")
]
Separator = Annotated[str | None, option("MARK", "What separates the cells, such as ';' or tab.")]
Decimal = Annotated[str | None, option("MARK", "The decimal mark: point or comma.")]
DateOrder = Annotated[str | None, option("ORDER", "How dates are written: dmy, mdy or ymd.")]
Sheet = Annotated[str | None, option("NAME", "The workbook's sheet, by name or position.")]
LastYear = Annotated[
    int | None, option("YEAR", "The latest year that two digits can stand for, such as 2025.")
]
FirstIndex = Annotated[
    int | None, option("0|1", "The first column's index, in a file of LIBSVM's format.")
]
Missing = Annotated[
    Literal["model", "drop", "error"] | None,
    option(
        "MODE",
        "A row with an empty feature. model (default): use it. drop: leave it out. error: stop, "
        "as at a new category.",
    ),
]
EmptyTarget = Annotated[
    Literal["zero", "drop"] | None,
    option("MODE", "A row with an empty target. zero: it had no claim. drop: leave it out."),
]

# Columns.
Target = Annotated[str, option("COLUMN", "The column to predict.", "--target", "-t")]
OtherTarget = Annotated[
    str | None,
    option("COLUMN", "The target, if renamed or for a model from Python.", "--target", "-t"),
]
Features = Annotated[
    list[str] | None, option("A,B,...", "The columns to predict from. Default: all but IDs.")
]
NoFeatures = Annotated[
    bool, Option("--no-features", help="With --distribution: one distribution for all rows.")
]
Categorical = Annotated[
    list[str] | None, option("A,B,...", "Columns that are categories, like postcodes.")
]
Weights = Annotated[str | None, option("COLUMN", "A column of row weights.")]
WeightKind = Annotated[
    Literal["sampling", "repeats"],
    option("KIND", "sampling (default): importance in any unit. repeats: counts of rows."),
]
Exposure = Annotated[
    str | None, option("COLUMN", "For --family: each row's years at risk, or another measure.")
]
Offset = Annotated[
    str | None, option("COLUMN", "For --family: known factors, such as 0.9 for a deductible.")
]
Id = Annotated[
    str | None, option("COLUMN", "The policyholder, whose rows are not independent of each other.")
]
KnownId = Annotated[
    str | None, option("COLUMN", "Multiply by each known policyholder's credibility factor.")
]
Maximum = Annotated[
    str | None, option("COLUMN", "For --distribution: the sum insured, which no loss can exceed.")
]
Date = Annotated[
    str | None, option("COLUMN", "For --distribution: each claim's date or year, for `annual`.")
]
Limit = Annotated[
    str | None, option("COLUMN", "For --distribution: a loss that reaches this is censored.")
]
Deductible = Annotated[
    str | None, option("COLUMN", "For --distribution: losses under this were not recorded.")
]
By = Annotated[
    list[str] | None, option("A,B,...", "Compare actual with expected by these columns too.")
]
Against = Annotated[
    str | None,
    option("WHAT", "A column of current prices, or a model or rating table, to compare with."),
]
Period = Annotated[
    str | None,
    option("COLUMN", "Years or dates: show whether each relativity holds from one to the next."),
]

# Models.
Family = Annotated[
    Literal["poisson", "gamma", "tweedie", "binomial"] | None,
    option(
        "NAME",
        "Fit a tariff: poisson (counts), gamma (sizes), tweedie (costs with zeros) or binomial "
        "(yes or no).",
    ),
]
Power = Annotated[float | None, option("NUMBER", "The Tweedie power, 1 to 2. Default: 1.5.")]
Cap = Annotated[
    str | None, option("AMOUNT", "For --family: spread what exceeds this, or auto, over all rows.")
]
LargeClaims = Annotated[
    str | None,
    option(
        "MODE",
        "auto (default): large claims shape the tariff as far as they show a pattern. off: in "
        "full. Or their weight, from 0 to 1.",
    ),
]
Spec = Annotated[
    Path | None, option("FILE", "For --family: bands, constraints and interactions, as TOML.")
]
MinRows = Annotated[
    int | None, option("NUMBER", "Keep the amounts of levels with so many rows. Default: 5.")
]
NoInteractions = Annotated[
    bool, Option("--no-interactions", help="For --family: a plain multiplicative tariff.")
]
Distribution = Annotated[
    bool, Option("--distribution", help="Fit the whole distribution: quantiles, mean and layers.")
]
Quantiles = Annotated[list[str] | None, option("LEVELS", "Quantiles, such as 0.5,0.9.")]
Tail = Annotated[
    list[str] | None,
    option("LEVELS", "Value at risk and expected shortfall there, from a Pareto tail."),
]
ThresholdQuantile = Annotated[
    float | None, option("LEVEL", "The curve where the tail starts. Default with --tail: 0.9.")
]
MinShape = Annotated[
    float | None, option("NUMBER", "The tail's least shape. At 0, no loss is impossible.")
]
TailMethod = Annotated[
    Literal["likelihood", "robust"] | None,
    option("NAME", "For --distribution: likelihood (default), or robust against wrong claims."),
]
Loss = Annotated[
    Literal[
        "epsilon_insensitive", "huber", "logistic", "absolute", "squared",
        "hinge", "squared_hinge", "hard_margin",
    ] | None,
    option(
        "NAME",
        "For numbers: epsilon_insensitive (default), huber, logistic, absolute, squared. For "
        "classes: hinge (default), logistic (with probabilities), squared_hinge, hard_margin.",
    ),
]  # fmt: skip
Tune = Annotated[
    bool, Option(help="Choose the settings by cross-validation, or by quick default rules.")
]
Kernel = Annotated[
    Literal["rbf", "additive", "matern12", "matern32", "matern52", "linear", "poly", "exp_dot"]
    | None,
    option(
        "NAME",
        "additive, matern12, matern32, matern52, linear, poly, exp_dot or rbf (tuning may "
        "replace rbf).",
    ),
]
Width = Annotated[float | None, option("NUMBER", "Fix the kernel's width.")]
Lam = Annotated[float | None, option("NUMBER", "Fix the penalty; more is smoother.")]
MaxTime = Annotated[
    float | None, option("SECONDS", "Stop tuning (with --no-tune, fitting) after this long.")
]
Jobs = Annotated[int | None, option("NUMBER", "Threads. Default: all cores.")]

# Figures.
Mean = Annotated[bool, Option("--mean", help="A distribution's mean.")]
Layers = Annotated[
    list[str] | None, option("LIMITxsATTACHMENT", "A layer's expected cost, like 500000xs250000.")
]
Confidence = Annotated[str | None, option("LEVEL", "Add an interval to each figure, such as 0.9.")]
Pooled = Annotated[
    bool, Option("--pooled", help="One row of figures, for a claim drawn from the table's rows.")
]
Explain = Annotated[bool, Option("--explain", help="Add a tariff's base and each of its factors.")]

# Files to write.
SavedModel = Annotated[Path | None, option("FILE", "Save the model.", "--output", "-o")]
Report = Annotated[Path | None, option("FILE", "Write a report, as one HTML page.")]
Relativities = Annotated[
    Path | None, option("FILE", "For --family: write the tariff, as .xlsx or .csv.")
]
Table = Annotated[
    Path | None, option("FILE", "For --family: write the rating table, as .xlsx, .json or .sql.")
]
Tolerance = Annotated[
    str | None, option("SHARE", "How far --table may be from the model's prices. Default: 0.5%.")
]
At = Annotated[
    list[str] | None, option("COLUMN=VALUE", "Fold a column into the base of --table: year=2027.")
]
Predictions = Annotated[
    Path | None, option("FILE", "Write here, not to standard output.", "--output", "-o")
]
Page = Annotated[Path, option("FILE", "The page to write.", "--output", "-o")]
OptionalPage = Annotated[Path | None, option("FILE", "Write an HTML page too.", "--output", "-o")]
