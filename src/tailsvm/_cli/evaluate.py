"""`tailsvm evaluate`: a saved model's check on a table that has the target."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from tailsvm._cli.outputs import print_json, table_name, write_page
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import Novelties, Saved
from tailsvm._cli.terminal import ignoring_column_warnings, say, show
from tailsvm._estimators.protocol import describe
from tailsvm._evaluation import Evaluation, assess, forecast
from tailsvm._io.tables import Options, reread_training
from tailsvm._io.text import visible
from tailsvm._report import check, words
from tailsvm._report.blocks import Cell, Remarked, Tabulation, html
from tailsvm._report.findings import findings

_LABEL_WIDTH = 40  # Leaves the figures room on a terminal of 120 columns.


def run(
    saved: Saved,
    data: str,
    reading: Reading,
    by: tuple[str, ...],
    output: Path | None,
    as_json: bool,
) -> None:
    """Print the check, and write it as a page if `output` is given."""
    saved.require_target()
    origin, novelties, about = saved.origin, Novelties(saved.model), describe(saved.model)
    table = reread_training(data, origin.rules, Options(**asdict(reading)), by)
    novelties.add(table.X)
    say(*table.remarks, *novelties.lines())
    with ignoring_column_warnings():
        found = forecast(about, table, origin.tail_levels + origin.levels)
    result = assess(found, table, origin.weight_kind, origin.profile)
    if output is not None:
        title = f"Check of {words.shortened(result.target, 60)}"
        subtitle = f"The model on {result.rows:,} rows of {table_name(data)}."
        write_page(html(title, subtitle, check.sections(result)), output)
    if as_json:
        print_json({"task": about.task} | _facts(result))
    else:
        show(_text(result))


def _facts(result: Evaluation) -> dict[str, Any]:
    sentences = list(chain(*findings(result).values()))
    return {
        "rows": result.rows,
        "loss": result.loss,
        "actual": result.total.actual,
        "expected": result.total.expected,
        "flags": [sentence for sentence, is_flagged in sentences if is_flagged],
        "drifted": [each.column for each in result.drift or () if each.is_flagged],
        **asdict(result),
    }


def _text(result: Evaluation) -> str:
    sentences = list(chain(*findings(result).values()))
    lines = [f"Check of {result.target} on {result.rows:,} rows"]
    lines += [f"{'!' if is_flagged else ' '} {sentence}" for sentence, is_flagged in sentences]
    is_flagged = any(is_flagged for _, is_flagged in sentences)
    verdict = "! marks what needs a look." if is_flagged else "Chance explains every difference."
    blocks = chain(*(section.blocks for section in check.sections(result, fewest=1).values()))
    tables = [_table_text(block) for block in blocks if isinstance(block, Tabulation)]
    return "\n\n".join(["\n".join(lines), *tables, verdict])


def _table_text(table: Tabulation) -> str:
    labels = [_cell_text(row[0], is_label=True) for row in (table.header, *table.rows)]
    rows = [list(map(_cell_text, row[1:])) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([label.ljust(max(map(len, labels))), *map(str.rjust, cells, widths)])
        for label, cells in zip(labels, rows, strict=True)
    ]
    return "\n".join(filter(None, [table.title, *lines, table.caption]))


def _cell_text(cell: Cell, is_label: bool = False) -> str:
    cell = cell if isinstance(cell, Remarked) else Remarked(str(cell), "")
    if is_label:
        return f"{'!' if cell.is_worrying else ' '} {visible(cell.text)[:_LABEL_WIDTH]}"
    return cell.text + f" ({cell.remark})" * bool(cell.remark)
