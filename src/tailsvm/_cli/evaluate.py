"""`tailsvm evaluate`: a saved model's check on a table that has the target."""

import os
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tailsvm._cli.outputs import check_files, print_json, table_name, write_page
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import Novelties, Saved, read_saved
from tailsvm._cli.scheduler import connected
from tailsvm._cli.terminal import ignoring_column_warnings, say, show
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._evaluation import Check, Evaluation
from tailsvm._evaluation.comparison import PriceColumn, Rival
from tailsvm._io.tables import Options, reread_training
from tailsvm._report import words
from tailsvm._report.blocks import Tabulation, as_text, html
from tailsvm._report.check import sections
from tailsvm._report.findings import findings


def run(
    saved: Saved,
    data: str,
    reading: Reading,
    by: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    against: str | None = None,
    period: str | None = None,
    scheduler: str | None = None,
) -> None:
    """Print the check, and write it as a page if `output` is given."""
    saved.require_target()
    about, options = saved.about, Options(**asdict(reading))
    check = Check(about, saved.origin, by, _rival(against, output), period)
    if scheduler is not None and not Path(data).is_dir():
        raise InputError("--scheduler needs a folder of Parquet files.")
    with connected(scheduler), ignoring_column_warnings():
        source: Any = data
        each_part = None
        if scheduler is not None:
            from tailsvm._io.tables.distributed import Folder

            folder = Folder(Path(data), options)
            source = folder.sample()
            each_part = partial(folder.each_table, saved.origin.rules, check.columns)
            say(f"All {folder.n_rows:,} rows are checked. These notes are on a sample of them:")
        table, novelties = (
            reread_training(source, saved.origin.rules, options, check.columns),
            Novelties(saved.model),
        )
        novelties.add(table.X)
        say(*table.remarks, *novelties.lines())
        result = check.run(table, each_part)
    if output is not None:
        title = f"Check of {words.shortened(result.target, 60)}"
        subtitle = f"{saved.path.name} on {result.rows:,} rows of {table_name(data)}"
        subtitle += f", against {check.rival.name}." if check.rival else "."
        write_page(html(title, subtitle, sections(result)), output)
    if as_json:
        print_json({"task": about.task} | _facts(result))
    else:
        show(_text(result))


def _rival(against: str | None, output: Path | None) -> Rival | None:
    """A file if there is one of that name, or if the name has a model's or a table's ending."""
    if against is None:
        return None
    path = Path(against)
    if not (path.suffix.lower() in (".tsvm", ".xlsx", ".json") or os.path.isfile(path)):
        return Rival(against, describe(PriceColumn(against)))
    check_files([path], {"--output": output})
    saved = read_saved(path)
    return Rival(path.name, saved.about, saved.origin.rules)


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
    blocks = chain(*(section.blocks for section in sections(result, fewest=1).values()))
    tables = [as_text(block) for block in blocks if isinstance(block, Tabulation)]
    return "\n\n".join(["\n".join(lines), *tables, verdict])
