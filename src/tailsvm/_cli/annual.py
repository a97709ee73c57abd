"""`tailsvm annual`: its flags, checked before any file is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from tailsvm._cli import flags
from tailsvm._cli.flags import option, parsed
from tailsvm._cli.outputs import check_files
from tailsvm._cli.requests import (
    Layer,
    Reading,
    check_order,
    layers,
    level,
    levels,
    names,
    number,
)

_EACH = "Give it once, or once for each layer."


def _listed(metavar: str, text: str) -> Any:
    return Annotated[list[str] | None, option(metavar, text)]


def _amount(flag: str, text: str | None) -> float | None:
    if text is not None and not 0 <= number(text) < math.inf:
        raise BadParameter(f"{flag} takes numbers from 0 up, like 20, 250k or 1.5m; got {text!r}.")
    return None if text is None else number(text)


def _amounts(flag: str, texts: Sequence[str] | None) -> tuple[Any, ...]:
    return tuple(_amount(flag, text.strip()) for each in texts or () for text in each.split(","))


def _aggregates(flag: str, texts: Sequence[str] | None) -> tuple[float | None, ...]:
    return tuple(None if text == "none" else _amount(flag, text) for text in texts or ())


def _prices(texts: Sequence[str] | None) -> tuple[tuple[float, ...] | None, ...]:
    words = {"none": (), "unlimited": None}
    return tuple(words[t] if t in words else _amounts("--reinstatements", [t]) for t in texts or ())


def _one(flag: str, metavar: str, text: str) -> Any:
    return parsed(Annotated[str | None, option(metavar, text)], partial(_amount, flag))


@dataclass(frozen=True)
class CountFlags:
    """Where the number of claims comes from. With none of these, it is the model's own years."""

    claims: float | None = _one("--claims", "NUMBER", "The expected number of claims in the year.")
    variance: float | None = _one("--variance", "NUMBER", "Their variance. Default: Poisson.")
    counts: tuple[float, ...] = parsed(
        _listed("N,N,...", "Past years' numbers of claims, the oldest first."),
        partial(_amounts, "--counts"),
    )
    growth: float | None = _one("--growth", "FACTOR", "Next year's book over past years', as 1.1.")
    no_trend: Annotated[bool, Option("--no-trend", help="Look for no trend in past years.")] = False
    frequency: Annotated[
        Path | None, option("MODEL", "A tariff or rating table of counts, for each row of TABLE.")
    ] = None
    exposure: Annotated[
        str | None, option("COLUMN", "Each row's years at risk, or its share of the claims.")
    ] = None
    offset: flags.Offset = None

    def __post_init__(self) -> None:
        sources = {"--claims": self.claims, "--counts": self.counts or None}
        sources |= {"--frequency": self.frequency}  # type: ignore[dict-item]
        if len(given := [flag for flag, value in sources.items() if value is not None]) > 1:
            raise BadParameter(f"{' and '.join(given)} both give the number of claims; keep one.")
        if self.variance is not None and self.claims is None:
            raise BadParameter("--variance needs --claims.")
        if self.offset is not None and self.frequency is None:
            raise BadParameter("--offset needs --frequency.")
        if (self.growth is not None or self.no_trend) and given not in ([], ["--counts"]):
            raise BadParameter(f"--growth and --no-trend apply to past years, not to {given[0]}.")


@dataclass(frozen=True)
class TreatyFlags:
    """The layers, and their annual terms: none, one for all, or one for each."""

    treaty: tuple[Layer, ...] = parsed(
        _listed("LIMITxsATTACHMENT", "A layer of each claim, like 50xs50. Several make a tower."),
        partial(layers, flag="--treaty"),
    )
    aggregate_deductible: tuple[float | None, ...] = parsed(
        _listed("AMOUNT", f"What is kept of a year's losses to the layer. {_EACH}"),
        partial(_aggregates, "--aggregate-deductible"),
    )
    aggregate_limit: tuple[float | None, ...] = parsed(
        _listed("AMOUNT", f"The most that the layer pays in a year, or none. {_EACH}"),
        partial(_aggregates, "--aggregate-limit"),
    )
    reinstatements: tuple[tuple[float, ...] | None, ...] = parsed(
        _listed("PRICES", f"Such as 0,1 or 50%; none; or unlimited (default, and free). {_EACH}"),
        _prices,
    )

    def __post_init__(self) -> None:
        for name, given in self._terms().items():
            flag = "--" + name.replace("_", "-")
            if not self.treaty:
                raise BadParameter(f"{flag} needs --treaty. For a stop loss, give --treaty infxs0.")
            if len(given) not in (1, len(self.treaty)):
                raise BadParameter(f"{flag} is given {len(given)} times. {_EACH}")

    def _terms(self) -> dict[str, tuple[Any, ...]]:
        return {name: given for name, given in vars(self).items() if given and name != "treaty"}

    def settings(self) -> list[dict[str, Any]]:
        """The arguments of each `Treaty`."""
        found = [layer._asdict() for layer in self.treaty]
        for name, given in self._terms().items():
            for at, settings in enumerate(found):
                if (value := given[at % len(given)]) is not None:
                    settings[name] = value
        return found


@dataclass(frozen=True)
class AnnualRequest:
    """All that `annual` was asked."""

    model: Annotated[
        Path, Argument(metavar="MODEL", help="Claim sizes, from `tailsvm fit --distribution`.")
    ]
    data: flags.OptionalData = None
    maximum: flags.Maximum = None
    missing: flags.Missing = None
    quantiles: tuple[float, ...] = parsed(
        _listed("LEVELS", "Of the year's total. Default: 0.5,0.9,0.99,0.995."),
        lambda texts: levels("--quantiles", texts) or (0.5, 0.9, 0.99, 0.995),
    )
    by: tuple[str, ...] = parsed(
        _listed("A,B,...", "Allocate the mean beyond the highest quantile by these columns."), names
    )
    confidence: float = parsed(
        Annotated[str | None, option("LEVEL", "Of the premium's interval. Default: 0.95.")],
        lambda text: level("--confidence", text or "0.95"),
    )
    no_parameter_error: Annotated[
        bool, Option("--no-parameter-error", help="Take the fits as true.")
    ] = False
    report: flags.Report = None
    as_json: flags.AsJson = False


def annual(request: AnnualRequest, count: CountFlags, terms: TreatyFlags, reading: Reading) -> None:
    """Give next year's total: its bad years, and what a treaty takes and costs.

    The errors of the fits are included. A model that was fitted with --date knows its own
    number of claims. TABLE is next year's book.

    \b
    Examples:
      tailsvm annual fires.tsvm --treaty 50xs50 --reinstatements 1,1 --report treaty.html
      tailsvm annual fires.tsvm --claims 197 --treaty 30xs20,50xs50 --quantiles 0.99,0.995
      tailsvm annual sizes.tsvm book.csv --frequency counts.tsvm --by region
    """
    check_order(request.model, request.data)
    given = {"--frequency": count.frequency, "--by": request.by, "--exposure": count.exposure}
    for flag, value in (given | {"--maximum": request.maximum}).items():
        if value and value not in ("1", "none") and request.data is None:
            raise BadParameter(f"{flag} needs a table of next year's policies, after the model.")
    inputs = [each for each in (request.model, request.data, count.frequency) if each is not None]
    check_files(inputs, {"--report": request.report})
    from tailsvm._cli.annual_run import run

    run(request, count, terms, reading)
