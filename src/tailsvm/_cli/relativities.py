"""`fit --relativities`: a tariff as a workbook with a sheet for each column, or as CSV."""

from pathlib import Path
from typing import Any

import polars as pl

from tailsvm._cli.terminal import say
from tailsvm._io.tables import ColumnRule, write_csv
from tailsvm._report.case import Case
from tailsvm._runtime.atomic import replacing
from tailsvm._runtime.workbooks import Cell, Sheet, headings, write_workbook

_FIGURES = ("exposure", "observed", "expected", "relativity", "lower", "upper")
_FORMATS = dict(zip(_FIGURES, ["#,##0.0"] * 3 + ["0.000"] * 3, strict=True))
_BASE = "(base)"
_PLAIN = "A prediction is the exposure, times the base rate, times one relativity for each column."
_INTERACTIONS = (
    "The model has interactions too, so the relativities do not multiply to its predictions. "
    "--table holds the whole price, and --no-interactions gives a plain tariff."
)


def write_relativities(case: Case, path: Path) -> None:
    """Write each feature's relativities with 95% intervals, and last the base rate."""
    model = case.model
    sheets = [(column.name, _table(model, column)) for column in case.table.rules.features]
    base = float(model.contributions(case.X.head(1))["base"][0])
    last = pl.DataFrame({"value": ["base rate"], "relativity": [base]})
    has_interactions = bool(model.importances_.get("interactions"))
    if path.suffix.lower() == ".xlsx":
        note = _INTERACTIONS if has_interactions else _PLAIN
        noted = (_BASE, last.with_columns(note=pl.lit(note)).rename({"relativity": "rate"}))
        write_workbook(path, [_sheet(name, frame) for name, frame in [*sheets, noted]])
    else:
        parts = [
            frame.select(pl.lit(name).alias("column"), pl.all()).cast({"value": pl.String})
            for name, frame in [*sheets, (_BASE, last)]
        ]
        with replacing(path) as file:
            write_csv(file, pl.concat(parts, how="diagonal"))
    say(f"Wrote the relativities to {path}.")
    if has_interactions:
        say(_INTERACTIONS)


def _sheet(name: str, frame: pl.DataFrame) -> Sheet:
    formats = list(map(_FORMATS.get, frame.columns))
    rows = (list(map(Cell, row, formats)) for row in frame.iter_rows())
    return Sheet(name, [headings(*frame.columns), *rows])


def _table(model: Any, column: ColumnRule) -> pl.DataFrame:
    """A missing value is an empty cell, and so are the amounts of a level with few rows."""
    found = model.relativities(column.name)
    values = found["value"]
    if column.kind == "text":
        labels = pl.Series(values.tolist(), dtype=pl.String)
    elif column.kind in ("date", "datetime"):
        labels = pl.Series(values.astype("datetime64[us]"))
        labels = labels.cast(pl.Date) if column.kind == "date" else labels
    else:
        labels = pl.Series(values.astype(float)).fill_nan(None)
        labels = labels.cast(pl.Boolean) if column.kind == "boolean" else labels
    return pl.DataFrame({"value": labels} | {name: found[name] for name in _FIGURES}).fill_nan(None)
