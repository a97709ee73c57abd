"""The table as it was read, so that a misreading can be seen."""

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import numbers
from tailsvm._io.tables import ColumnRule
from tailsvm._io.tables.columns import MARK_NAMES, ORDER_NAMES
from tailsvm._report import words
from tailsvm._report.averages import is_categorical
from tailsvm._report.blocks import Cell, Histogram, Remarked, Section, Tabulation
from tailsvm._report.study import Study

_KINDS = {
    "number": "numbers",
    "text": "categories",
    "boolean": "true or false",
    "date": "dates",
    "datetime": "dates with times",
}
_BARS = 16  # That stay apart in a cell on a phone.


def section(study: Study) -> Section:
    """A line for each column in use."""
    table, rules = study.case.table, study.case.table.rules
    rows = [_row(rules.target, table.y, "target")]
    if rules.weights and table.weights is not None:
        rows.append(_row(rules.weights, table.weights, f"{study.case.origin.weight_kind} weights"))
    rows += [_row(column, vars(table)[role], role) for role, column in rules.roles.items()]
    rows += [_row(column, table.X.get_column(column.name), "") for column in rules.features]
    caption = "These figures count each row once. The end bars take in the outermost 1% of values."
    columns = Tabulation("Columns", ["Column", "Values", "Spread"], rows, caption, n_text=3)
    lost, total = table.n_left_out, table.n_left_out + len(table.y)
    cause = "an empty cell" + " or a weight of zero" * (rules.weights is not None)
    finding = f"The fit left out {lost:,} of the {total:,} rows, for {cause}." if lost else ""
    return Section([" ".join(table.remarks), columns], finding, is_worrying=lost > total / 10)


def _row(column: ColumnRule, values: pl.Series, role: str) -> list[Cell]:
    spelling = column.spelling != "." and (MARK_NAMES | ORDER_NAMES).get(column.spelling or "")
    kind = _KINDS.get(column.kind, "durations") + (f", written with {spelling}" if spelling else "")
    kind += f"; {values.null_count():,} empty" * values.has_nulls()
    name = Remarked(words.shortened(column.name, 60), f"{role}: {kind}" if role else kind)
    if role == "id":  # A page is passed on, so it quotes none of them.
        return [name, f"{values.n_unique():,} policyholders", ""]
    if values.null_count() == len(values):
        return [name, "", ""]
    text, counts = (_categories if is_categorical(values) else _range)(values.drop_nulls())
    return [name, text, Histogram(np.round(counts / counts.max(), 2).tolist())]


def _categories(values: pl.Series) -> tuple[str, np.ndarray]:
    counts = values.alias("value").value_counts().sort("count", "value", descending=[True, False])
    parts = [
        f"{words.shortened(words.label(value), 24)} ({n:,})" for value, n in counts.iter_rows()
    ]
    return words.joined(parts, 4), counts["count"].head(_BARS).to_numpy()


def _range(values: pl.Series) -> tuple[Remarked, np.ndarray]:
    ordered = values.sort()
    low, middle, high = (words.label(ordered[i]) for i in (0, (len(values) - 1) // 2, -1))
    clipped = numbers(ordered.clip(ordered[len(values) // 100], ordered[-1 - len(values) // 100]))
    counts = np.histogram(clipped / 2 - clipped[0] / 2, _BARS)[0]
    return Remarked(f"{low} to {high}", f"median {middle}"), counts
