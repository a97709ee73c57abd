"""`tailsvm predict`: a table's rows with predictions added, worked through in pieces."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tailsvm._cli.outputs import whole_or_nothing
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import open_model
from tailsvm._cli.scheduler import connected
from tailsvm._cli.terminal import say, working
from tailsvm._errors import InputError
from tailsvm._io.tables import Options, Piece, read_pieces, write_json, write_predictions
from tailsvm._io.tables.limits import count, listing
from tailsvm._report import words
from tailsvm._report.case import machine_of, task_of

Predictions = dict[str, Any]
Results = Iterator[tuple[Piece, Predictions]]


def run(
    model_path: Path,
    data: str,
    reading: Reading,
    tail: tuple[float, ...],
    output: Path | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    model, origin = open_model(model_path)
    if tail and task_of(model) != "tail":
        raise InputError(f"--tail needs a tail model, and {model_path} was fitted without --tail.")
    levels = list(tail or origin.tail_levels)
    if scheduler is not None and not Path(data).is_dir():
        raise InputError(f"--scheduler needs a folder of Parquet files, and {data} is no folder.")
    options, work = Options(**asdict(reading)), partial(_predictions_for, model, levels)
    with connected(scheduler), whole_or_nothing(output) as out:
        results: Results
        if scheduler is None:
            results = ((piece, work(piece)) for piece in read_pieces(data, origin.rules, options))
        else:
            from tailsvm._io.tables.distributed import Folder

            results = Folder(Path(data), options).visit(origin.rules, work)
        (write_json if as_json else _write_csv)(out, _watched(results))
    if output is not None:
        say(f"Wrote the predictions to {output}.")


def _write_csv(out: BinaryIO, results: Results) -> None:
    for piece, values in results:
        write_predictions(out, piece, values)


def _predictions_for(model: Any, levels: list[float], piece: Piece) -> Predictions:
    return predictions(model, piece.X, levels)


def _watched(results: Results) -> Results:
    n_rows, incomplete = 0, []
    with working() as show:
        for piece, values in results:
            say(*piece.notes)
            n_rows += len(piece.rows)
            incomplete.append(piece.rows.filter(~piece.complete))
            yield piece, values
            show(f"Predicted {n_rows:,} rows")
    if len(lost := pl.concat(incomplete)):
        say(
            f"No prediction for {len(lost):,} of {count(n_rows, 'row')}, which lack a value that "
            f"the model needs: row {listing(lost.cast(pl.String).to_list())}."
        )


def predictions(model: Any, X: pl.DataFrame, levels: list[float]) -> Predictions:
    """The output's columns by name. `levels` are those of a tail model's risk measures."""

    def columns(method: str, names: list[str], *arguments: Any) -> Predictions:
        if X.is_empty():
            return {name: [] for name in names}
        values = getattr(model, method)(X, *arguments)
        return dict(zip(names, values.reshape(len(X), -1).T, strict=True))

    task = task_of(model)
    if task == "quantiles":
        own = np.atleast_1d(machine_of(model).quantile_).tolist()
        return columns("predict", [f"quantile_{level}" for level in own])
    if task == "tail":
        names = ["median", *(f"value_at_risk_{level}" for level in levels)]
        found = columns("predict_quantiles", names, [0.5, *levels])
        names = [f"expected_shortfall_{level}" for level in levels]
        return found | columns("expected_shortfall", names, levels)
    found = columns("predict", ["prediction"])
    if hasattr(model, "predict_proba"):
        names = [f"probability_{words.label(each)}" for each in model.classes_.tolist()]
        found |= columns("predict_proba", names)
    return found
