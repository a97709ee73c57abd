"""The table as it was read, so that a misreading can be seen."""

import numpy as np
import polars as pl

from tailsvm._io.tables import Column
from tailsvm._io.tables.columns import MARK_NAMES, ORDER_NAMES
from tailsvm._report import words
from tailsvm._report.averages import is_categorical
from tailsvm._report.blocks import Cell, Histogram, Remarked, Section, Table
from tailsvm._report.study import Study

_KINDS = {
    "number": "numbers",
    "text": "categories",
    "boolean": "true or false",
    "date": "dates",
    "datetime": "dates with times",
}
_BARS = 16


def section(study: Study) -> Section:
    table, rules = study.case.table, study.case.table.rules
    rows = [_row(rules.target, table.y, "target")]
    if rules.weights and table.weights is not None:
        rows.append(_row(rules.weights, table.weights, f"{study.case.origin.weight_kind} weights"))
    rows += [_row(column, table.X.get_column(column.name), "") for column in rules.features]
    caption = "These figures count each row once. The end bars take in the outermost 1% of values."
    columns = Table("Columns", ["Column", "Values", "Spread"], rows, caption, n_text=3)
    lost, total = table.n_left_out, table.n_left_out + len(table.y)
    cause = "an empty cell" + " or a weight of zero" * (rules.weights is not None)
    finding = f"The fit left out {lost:,} of the {total:,} rows, for {cause}." if lost else ""
    return Section([" ".join(table.remarks), columns], finding, is_worrying=lost > total / 10)


def _row(column: Column, values: pl.Series, role: str) -> list[Cell]:
    spelling = (MARK_NAMES | ORDER_NAMES).get(column.spelling or "")
    kind = _KINDS[column.kind] + (f", written with {spelling}" if spelling else "")
    text, counts = (_categories if is_categorical(values) else _range)(values)
    heights = np.round(counts / counts.max(), 2).tolist()
    return [Remarked(column.name, f"{role}: {kind}" if role else kind), text, Histogram(heights)]


def _categories(values: pl.Series) -> tuple[str, np.ndarray]:
    counts = values.alias("value").value_counts().sort("count", "value", descending=[True, False])
    parts = [
        f"{words.shortened(words.label(value), 40)} ({n:,})" for value, n in counts.iter_rows()
    ]
    return words.joined(parts, 5), counts["count"].head(_BARS).to_numpy()


def _range(values: pl.Series) -> tuple[Remarked, np.ndarray]:
    ordered = values.sort()
    low, middle, high = (words.label(ordered[i]) for i in (0, (len(values) - 1) // 2, -1))
    numbers = ordered.to_physical().to_numpy().astype(float)
    clipped = np.clip(numbers, *np.quantile(numbers, [0.01, 0.99]))
    counts = np.histogram(clipped - clipped[0], _BARS)[0]
    return Remarked(f"{low} to {high}", f"median {middle}"), counts
