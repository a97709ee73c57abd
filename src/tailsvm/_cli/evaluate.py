"""`tailsvm evaluate`: a saved model's check on a table that has the target."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tailsvm._cli.outputs import print_json, table_name, write_page
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import Novelties, Saved
from tailsvm._cli.terminal import ignoring_column_warnings, say, show
from tailsvm._evaluation import Evaluation, TextTable, assess, findings, forecast, tables
from tailsvm._io.tables import Options, reread_training
from tailsvm._io.text import visible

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
    origin, novelties = saved.origin, Novelties(saved.model)
    table = reread_training(data, origin.rules, Options(**asdict(reading)), by)
    novelties.add(table.X)
    say(*table.remarks, *novelties.lines())
    with ignoring_column_warnings():
        found = forecast(saved.model, table, origin.tail_levels + origin.levels)
    result = assess(found, table, origin.weight_kind, origin.profile)
    if output is not None:
        from tailsvm._report.check import check_page

        write_page(check_page(result, table_name(data)), output)
    if as_json:
        print_json(_facts(result))
    else:
        show(_text(result))


def _facts(result: Evaluation) -> dict[str, Any]:
    sentences = findings(result)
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
    sentences = findings(result)
    lines = [f"Check of {result.target} on {result.rows:,} rows"]
    lines += [f"{'!' if is_flagged else ' '} {sentence}" for sentence, is_flagged in sentences]
    is_flagged = any(is_flagged for _, is_flagged in sentences)
    verdict = "! marks what needs a look." if is_flagged else "Chance explains every difference."
    return "\n\n".join(["\n".join(lines), *map(_table_text, tables(result)), verdict])


def _table_text(table: TextTable) -> str:
    rows = [[visible(row[0])[:_LABEL_WIDTH], *row[1:]] for row in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([f"{'!' if is_flagged else ' '} {label:{first}}", *map(str.rjust, cells, widths)])
        for (label, *cells), is_flagged in zip(rows, [False, *table.flags], strict=True)
    ]
    return "\n".join(filter(None, [table.title, *lines, table.caption]))
