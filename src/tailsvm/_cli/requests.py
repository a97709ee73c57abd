"""What a command was asked for, checked before any file is read."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import NamedTuple

from typer import BadParameter

from tailsvm._cli import flags
from tailsvm._cli.flags import parsed

_POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
_FAMILIES = "--family poisson (counts), gamma (sizes) or tweedie (costs with zeros)"
_SUFFIXES = {"relativities": (".xlsx", ".csv"), "table": (".xlsx", ".json", ".sql")}


class Layer(NamedTuple):
    """The part of a loss above `attachment`, up to `limit`."""

    limit: float
    attachment: float

    def __str__(self) -> str:
        return f"{self.limit:.15g}xs{self.attachment:.15g}"


def flag(name: str) -> str:
    """A field's flag."""
    return "--" + name.replace("_", "-")


def _listed(items: tuple[object, ...]) -> str:
    quoted = {text: '"' + text.replace('"', '""') + '"' for text in map(str, items)}
    return ",".join(quoted[text] if set(text) & set(',"') else text for text in map(str, items))


def names(lists: Sequence[str] | None) -> tuple[str, ...]:
    """Names between commas, from a flag that may be repeated. Quotes protect a comma in a name."""
    flat = [" ".join(each.splitlines()) for each in lists or ()]
    rows = csv.reader(flat, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def number(text: str) -> float:
    """NaN for what is no number. 99% is 0.99, 250k is 250,000 and 1.5m is 1,500,000."""
    exponent = {"%": "e-2", "k": "e3", "m": "e6"}.get(text[-1:].lower())
    try:
        return float(text[:-1] + exponent if exponent else text)
    except ValueError:
        return math.nan


def level(flag: str, text: str) -> float:
    """A probability, as a number or a percentage."""
    if not 0 < (value := number(text)) < 1:
        raise BadParameter(
            f"{flag} takes levels strictly between 0 and 1, like 0.9 or 90%; got {text!r}."
        )
    return value


def levels(flag: str, lists: Sequence[str] | None) -> tuple[float, ...]:
    """Distinct levels between commas."""
    return tuple(dict.fromkeys(level(flag, text) for text in names(lists) or lists or ()))


def layers(lists: Sequence[str] | None, flag: str = "--layer") -> tuple[Layer, ...]:
    """Distinct layers between commas."""
    found = []
    for text in names(lists) or lists or ():
        amounts = list(map(number, re.split(r"(?i)\s*xs\s*", text)))
        if len(amounts) != 2 or not (amounts[0] > 0 and 0 <= amounts[1] < math.inf):
            raise BadParameter(
                f"{flag} takes a limit and an attachment without commas, like 500000xs250000, "
                f"500kxs250k or infxs1m; got {' '.join(lists or ())!r}."
            )
        found.append(Layer(*amounts))
    return tuple(dict.fromkeys(found))


def cap(text: str | None) -> float | str | None:
    """An amount, or "auto"."""
    if text is None or text == "auto":
        return text
    if not 0 < (amount := number(text)) < math.inf:
        raise BadParameter(f"--cap takes a positive amount or auto, like 50000; got {text!r}.")
    return amount


def large_claims(text: str | None) -> float | str | None:
    """The estimator's `excess_weight`."""
    if text is None or text == "auto":
        return text
    if not 0 <= (weight := 1.0 if text == "off" else number(text)) <= 1:
        raise BadParameter(f"--large-claims takes auto, off or a weight from 0 to 1; got {text!r}.")
    return weight


def _pairs(texts: Sequence[str] | None) -> tuple[tuple[str, str], ...]:
    for text in (each for each in texts or () if "=" not in each):
        raise BadParameter(f"--at takes a column and its value, like year=2027; got {text!r}.")
    return tuple((text.partition("=")[0], text.partition("=")[2]) for text in texts or ())


@dataclass(frozen=True)
class Reading:
    """The flags that say how a table was saved."""

    encoding: flags.Encoding = None
    separator: flags.Separator = None
    decimal: flags.Decimal = None
    date_order: flags.DateOrder = None
    sheet: flags.Sheet = None
    last_year: flags.LastYear = None
    first_index: flags.FirstIndex = None


@dataclass(frozen=True)
class Columns:
    """The flags that name a saved model's columns anew."""

    target: flags.OtherTarget = None
    weights: flags.Weights = None
    exposure: flags.Exposure = None
    offset: flags.Offset = None
    id: flags.Id = None
    limit: flags.Limit = None
    deductible: flags.Deductible = None
    maximum: flags.Maximum = None


@dataclass(frozen=True)
class Figures:
    """The flags of `predict` that ask for more than a model's usual columns."""

    tail: tuple[float, ...] = parsed(flags.Tail, partial(levels, "--tail"))
    quantiles: tuple[float, ...] = parsed(flags.Quantiles, partial(levels, "--quantiles"))
    mean: flags.Mean = False
    layer: tuple[Layer, ...] = parsed(flags.Layers, layers)
    confidence: float | None = parsed(flags.Confidence, lambda x: x and level("--confidence", x))
    pooled: flags.Pooled = False
    explain: flags.Explain = False


@dataclass(frozen=True)
class Outputs:
    """The files that `fit` is to write."""

    output: flags.SavedModel = None
    report: flags.Report = None
    relativities: flags.Relativities = None
    table: flags.Table = None
    tolerance: float | None = parsed(flags.Tolerance, lambda x: x and level("--tolerance", x))
    at: tuple[tuple[str, str], ...] = parsed(flags.At, _pairs)

    @property
    def paths(self) -> dict[str, Path]:
        """By flag."""
        return {flag(name): path for name, path in vars(self).items() if isinstance(path, Path)}

    def check(self, request: "FitRequest") -> None:
        """Refuse a file that the model cannot give, or in a format that is not written."""
        for name, (*others, last) in _SUFFIXES.items():
            if (path := vars(self)[name]) and not request.family:
                raise BadParameter(f"{flag(name)} needs {_FAMILIES}.")
            if path and path.suffix.lower() not in (*others, last):
                endings = f"{', '.join(others)} or {last}"
                raise BadParameter(f"{flag(name)} needs a name that ends in {endings}, not {path}.")
        if (self.tolerance or self.at) and not self.table:
            raise BadParameter("--tolerance and --at need --table.")


@dataclass(frozen=True)
class FitRequest:
    """The flags of `fit` that decide the model."""

    data: flags.Data
    target: flags.Target
    features: tuple[str, ...] = parsed(flags.Features, names)
    no_features: flags.NoFeatures = False
    categorical: tuple[str, ...] = parsed(flags.Categorical, names)
    missing: str = parsed(flags.Missing, lambda mode: mode or "model")
    empty_target: flags.EmptyTarget = None
    weights: flags.Weights = None
    weight_kind: flags.WeightKind = "sampling"
    family: flags.Family = None
    power: flags.Power = None
    exposure: flags.Exposure = None
    offset: flags.Offset = None
    id: flags.Id = None
    cap: float | str | None = parsed(flags.Cap, cap)
    large_claims: float | str | None = parsed(flags.LargeClaims, large_claims)
    spec: flags.Spec = None
    min_rows: flags.MinRows = None
    no_interactions: flags.NoInteractions = False
    distribution: flags.Distribution = False
    limit: flags.Limit = None
    deductible: flags.Deductible = None
    maximum: flags.Maximum = None
    date: flags.Date = None
    layer: tuple[Layer, ...] = parsed(flags.Layers, layers)
    quantiles: tuple[float, ...] = parsed(flags.Quantiles, partial(levels, "--quantiles"))
    tail: tuple[float, ...] = parsed(flags.Tail, partial(levels, "--tail"))
    threshold_quantile: flags.ThresholdQuantile = None
    min_shape: flags.MinShape = None
    tail_method: flags.TailMethod = None
    loss: flags.Loss = None
    tune: flags.Tune = True
    kernel: flags.Kernel = None
    width: flags.Width = None
    lam: flags.Lam = None
    max_time: flags.MaxTime = None
    jobs: flags.Jobs = None
    reading: Reading = field(default_factory=Reading)

    def __post_init__(self) -> None:
        levels = () if self.distribution else ("quantiles", "tail")
        if len(given := self.given("family", "distribution", *levels, "loss")) > 1:
            raise BadParameter(f"{' and '.join(given)} ask for different models; give one of them.")
        if len(given := self.given("features", "no_features")) > 1:
            raise BadParameter(f"Give {' or '.join(given)}, not both.")
        needs = [
            (["power"], self.family == "tweedie", "--family tweedie"),
            (["exposure", "offset", "cap"], self.family in _POWERS, _FAMILIES),
            (["large_claims"], self.family in ("gamma", "tweedie"), "--family gamma or tweedie"),
            (["no_interactions", "spec", "min_rows"], self.family, _FAMILIES),
            (["id"], self.family or self.distribution, "--family or --distribution"),
            (
                ["limit", "deductible", "maximum", "date", "layer", "no_features", "tail_method"],
                self.distribution,
                "--distribution",
            ),
            (
                ["threshold_quantile", "min_shape"],
                self.tail or self.distribution,
                "--tail or --distribution",
            ),
        ]
        for names, is_met, needed in needs:
            for name in () if is_met else self.given(*names):
                raise BadParameter(f"{name} needs {needed}.")
        if self.threshold_quantile is not None and not 0.5 < self.threshold_quantile < 1:
            raise BadParameter("--threshold-quantile must lie between 0.5 and 1, like 0.9.")
        if self.power is not None and not 1 <= self.power <= 2:
            raise BadParameter(f"--power must lie between 1 and 2, like 1.5, not {self.power:g}.")
        if self.family and self.width and self.kernel in (None, "additive"):
            raise BadParameter("--width needs a kernel that has one, such as --kernel rbf.")
        if len(given := self.given("cap", "large_claims")) > 1:
            raise BadParameter(f"Give {' or '.join(given)}, not both.")
        if self.no_interactions and self.kernel not in (None, "additive", "linear"):
            raise BadParameter("--no-interactions needs --kernel additive or linear.")
        for name in ("width", "lam", "max_time", "jobs", "min_rows"):
            value = vars(self)[name]
            if value is not None and not 0 < value < math.inf:
                raise BadParameter(f"{flag(name)} must be a positive number, not {value:g}.")

    def given(self, *names: str) -> list[str]:
        """The flags of those of these fields that are not at their defaults."""
        defaults = {each.name: each.default for each in fields(self)}
        return [flag(name) for name in names if vars(self)[name] != defaults[name]]

    @property
    def tweedie_power(self) -> float:
        """The power that `--family` stands for."""
        return self.power or _POWERS[self.family or "tweedie"]

    def command(self) -> tuple[str, ...]:
        """The words that give the same model again. Folders are left out: a report travels."""
        names = [name for name in vars(self) if name not in ("data", "jobs", "reading")]
        values = {name: vars(self)[name] for name in names if self.given(name)}
        words = ["fit", Path(self.data).name]
        for name, value in (values | vars(self.reading)).items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif isinstance(value, Path):
                words += [flag(name), value.name]
            elif value is not None:
                words += [flag(name), _listed(value) if isinstance(value, tuple) else str(value)]
        return tuple(words)


def check_order(model: Path, data: str | None) -> None:
    """Refuse a model and a table that have changed places."""
    if data is not None and data.endswith(".tsvm") and model.suffix != ".tsvm":
        raise BadParameter(f"The model comes first, and then the table: {data} {model}")
