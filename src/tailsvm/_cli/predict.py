"""`tailsvm predict`: a table's rows with predictions added, worked through in pieces."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tailsvm._cli.figures import Predictions, predictions, settled
from tailsvm._cli.outputs import whole_or_nothing
from tailsvm._cli.requests import Figures, Reading
from tailsvm._cli.saved import Novelties, Saved
from tailsvm._cli.scheduler import connected
from tailsvm._cli.terminal import ignoring_column_warnings, say, working
from tailsvm._errors import InputError
from tailsvm._io.tables import (
    Options,
    Piece,
    read_pieces,
    write_csv,
    write_json,
    write_predictions,
)
from tailsvm._io.tables.limits import count, listing
from tailsvm._io.tables.notes import Tally

Results = Iterable[tuple[Piece, Predictions]]


def run(
    saved: Saved,
    data: str | None,
    reading: Reading,
    asked: Figures,
    output: Path | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    """Write the predictions for a table; or one row, if there is no table or it is pooled."""
    asked, rules, options = settled(saved, asked), saved.origin.rules, Options(**asdict(reading))
    needs_rows = bool(rules.has_features or rules.maximum)
    if data is None and needs_rows:
        raise InputError(f"The model needs rows, so give a table: predict {saved.path} TABLE.")
    if rules.id:
        saved.require("id", "mean")
    if scheduler is not None and (asked.pooled or not Path(data or "-").is_dir()):
        raise InputError("--scheduler needs a folder of Parquet files, and no --pooled.")
    work = partial(_predictions_for, saved.model, asked)
    with connected(scheduler), whole_or_nothing(output) as out, ignoring_column_warnings():
        if data is None or asked.pooled:
            X, given = _all_rows(saved, data, options) if data and needs_rows else (None, {})
            given |= {"maximum": np.inf} if "maximum" in rules.waived and not given else {}
            _write_row(out, pl.DataFrame(predictions(saved.model, asked, X, **given)), as_json)
        elif scheduler is None:
            results = ((piece, work(piece)) for piece in read_pieces(data, rules, options))
            _write_table(out, watched(saved, results), as_json)
        else:
            from tailsvm._io.tables.distributed import Folder

            _write_table(
                out, watched(saved, Folder(Path(data), options).visit(rules, work)), as_json
            )
    if output is not None:
        say(f"Wrote the predictions to {output}.")
        if output.suffix.lower() in (".xlsx", ".xls", ".parquet") and not as_json:
            say("Warning: They are CSV, whatever the file is called. Give it the ending .csv.")


def _all_rows(saved: Saved, data: str, options: Options) -> tuple[Any, dict[str, Any]]:
    """X, and the keywords that go with it."""
    read: Results = ((piece, {}) for piece in read_pieces(data, saved.origin.rules, options))
    pieces = [(piece.X, piece.options, piece.complete.sum()) for piece, _ in watched(saved, read)]
    frames, given, counts = zip(*pieces, strict=True)
    if not sum(counts):
        raise InputError("The table has no rows to pool.")
    joined = {name: np.concatenate([each[name] for each in given]) for name in given[0]}
    return pl.concat(frames) if saved.origin.rules.features else None, joined


def _write_row(out: BinaryIO, row: pl.DataFrame, as_json: bool) -> None:
    if as_json:
        out.write(f"{row.write_json()}\n".encode())
    else:
        write_csv(out, row)


def _write_table(out: BinaryIO, results: Results, as_json: bool) -> None:
    if as_json:
        write_json(out, results)
    else:
        for piece, values in results:
            write_predictions(out, piece, values)


def _predictions_for(model: Any, asked: Figures, piece: Piece) -> Predictions:
    n_rows = int(piece.complete.sum())
    X, options = piece.features, piece.options
    if not n_rows:  # A row of which nothing is known gives the names of the columns.
        X, options = None if X is None else X.clear(1), {name: np.ones(1) for name in options}
        return {name: [] for name in predictions(model, asked, X, **options)}
    found = predictions(model, asked, X, **options)
    return {name: np.broadcast_to(values, n_rows) for name, values in found.items()}


def watched(saved: Saved, results: Results) -> Iterator[tuple[Piece, Predictions]]:
    """Pass the pieces on, and say at the end what was missing or new in them."""
    n_rows, incomplete, tally, novelties = 0, [], Tally(), Novelties(saved.model)
    with working() as show:
        for piece, values in results:
            say(*piece.notes)
            n_rows += len(piece.rows)
            incomplete.append(piece.rows.filter(~piece.complete))
            tally.add(saved.origin.rules.features, piece.X.to_dict())
            novelties.add(piece.X)
            yield piece, values
            show(f"Predicted {n_rows:,} rows")
    say(*tally.lines(), *novelties.lines())
    if len(lost := pl.concat(incomplete)):
        say(
            f"No prediction for {len(lost):,} of {count(n_rows, 'row')}, which lack a value that "
            f"the model needs: row {listing(lost.cast(pl.String).to_list())}."
        )
