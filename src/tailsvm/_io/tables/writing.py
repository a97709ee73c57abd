"""Output as JSON, or as CSV (UTF-8, commas, points) in which a spreadsheet finds no formula."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import numbers
from tailsvm._io.tables.prediction import Piece


def write_predictions(out: BinaryIO, piece: Piece, predictions: Mapping[str, Any]) -> None:
    """Write a piece's own cells, then one column per prediction; the header with the first piece.

    Each prediction is an array or a list, with one value per row of `piece.X`.
    """
    columns = _for_all_rows(piece, predictions)
    frame = piece.cells.with_columns(
        c.alias(str(piece.cells.width + i)) for i, c in enumerate(columns)
    )
    names = [_unused(name, piece.names) for name in predictions]
    write_csv(out, frame, [*piece.names, *names] if piece.first else [])


def write_json(out: BinaryIO, results: Iterable[tuple[Piece, Mapping[str, Any]]]) -> None:
    """Write one array with an object for each row: its number in the file, and its predictions."""
    opening = "[\n"
    for piece, predictions in results:
        frame = pl.DataFrame([piece.rows.alias("row"), *_for_all_rows(piece, predictions)])
        if len(frame):
            out.write((opening + frame.write_ndjson()[:-1].replace("\n", ",\n")).encode())
            opening = ",\n"
    out.write(b"[]\n" if opening == "[\n" else b"\n]\n")


def _for_all_rows(piece: Piece, predictions: Mapping[str, Any]) -> list[pl.Series]:
    places = (piece.complete.cum_sum().cast(pl.Int64) - 1).set(~piece.complete, None)
    columns = []
    for name, values in predictions.items():
        if len(values) != piece.complete.sum():
            raise InputError(f"{name!r} has {len(values)} values for {piece.complete.sum()} rows")
        as_list = np.asarray(values).dtype == object  # polars keeps such arrays opaque
        columns.append(pl.Series(name, list(values) if as_list else values).gather(places))
    return columns


def _unused(name: str, taken: Sequence[str]) -> str:
    """A file that already holds predictions keeps them, and the new ones get a number."""
    candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
    return next(each for each in candidates if each not in taken)


def write_csv(out: BinaryIO, frame: pl.DataFrame, header: Sequence[str] | None = None) -> None:
    """Write a frame under its own names, or under `header`; an empty `header` writes none."""
    header = frame.columns if header is None else header
    parts = [pl.DataFrame([list(header)], orient="row"), frame] if header else [frame]
    for part in parts:
        # Through a string, so that a closed pipe raises Python's own BrokenPipeError.
        text = pl.DataFrame([_as_text(column) for column in part]).write_csv(include_header=False)
        out.write(text.encode())


def _as_text(column: pl.Series) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run. Numbers such as -1,5 need none."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    cells = column.cast(pl.String).replace("", None)
    risky = cells.str.contains(r"^(?:[\t\r]|[\s\x00]*[-+=@＝＋－＠])").arg_true()
    risky = risky.filter(~numbers.is_number(numbers.plain(cells.gather(risky))))
    return cells.scatter(risky, "'" + cells.gather(risky)) if len(risky) else cells
