"""What `fit` was asked for, checked before any file is read."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from typer import BadParameter


@dataclass(frozen=True)
class Reading:
    """The flags that say how a table was saved."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class FitRequest:
    data: str
    target: str
    features: tuple[str, ...]
    categorical: tuple[str, ...]
    weights: str | None
    weight_kind: Literal["repeats", "sampling"]
    reading: Reading
    quantiles: tuple[float, ...]
    loss: str | None
    tail: tuple[float, ...]
    threshold_quantile: float | None
    kernel: str | None
    width: float | None
    lam: float | None
    tune: bool
    max_time: float | None
    jobs: int | None

    def __post_init__(self) -> None:
        given = [f"--{name}" for name in ("quantiles", "loss", "tail") if getattr(self, name)]
        if len(given) > 1:
            raise BadParameter(f"{' and '.join(given)} ask for different models; give one of them.")
        if self.threshold_quantile is not None:
            if not self.tail:
                raise BadParameter("--threshold-quantile needs --tail.")
            if not 0.5 < self.threshold_quantile < 1:
                raise BadParameter("--threshold-quantile must lie between 0.5 and 1, like 0.9.")
        for name in ("width", "lam", "max_time", "jobs"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise BadParameter(f"{_flag(name)} must be a positive number, not {value:g}.")

    def command(self) -> tuple[str, ...]:
        """The words that give the same model again. Folders are left out: a report travels."""
        values = {name: getattr(self, name) for name in _REPRODUCING} | vars(self.reading)
        if self.weight_kind == "sampling":
            del values["weight_kind"]
        words = ["fit", Path(self.data).name]
        for name, value in values.items():
            if value is not None and value != ():
                words += [_flag(name), _listed(value) if isinstance(value, tuple) else str(value)]
        return (*words, *([] if self.tune else ["--no-tune"]))


_REPRODUCING = (
    *("target", "features", "categorical", "weights", "weight_kind", "quantiles", "loss"),
    *("tail", "threshold_quantile", "kernel", "width", "lam", "max_time"),
)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _listed(items: tuple[object, ...]) -> str:
    quoted = {text: '"' + text.replace('"', '""') + '"' for text in map(str, items)}
    return ",".join(quoted[text] if set(text) & set(',"') else text for text in map(str, items))


def names(lists: Sequence[str] | None) -> tuple[str, ...]:
    """Names between commas, from a flag that may be repeated. Quotes protect a comma in a name."""
    flat = [" ".join(each.splitlines()) for each in lists or ()]
    rows = csv.reader(flat, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def levels(flag: str, lists: Sequence[str] | None) -> tuple[float, ...]:
    found = []
    for text in names(lists) or lists or ():
        try:
            level = float(text[:-1] + "e-2" if text.endswith("%") else text)
        except ValueError:
            level = math.nan
        if not 0 < level < 1:
            raise BadParameter(
                f"{flag} takes levels strictly between 0 and 1, like 0.5,0.99 or 50%,99%; "
                f"got {text!r}."
            )
        found.append(level)
    return tuple(dict.fromkeys(found))
