"""CSV output (UTF-8, commas, decimal points) in which a spreadsheet finds no formula."""

from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import polars as pl

from tailsvm._io.tables import numbers
from tailsvm._io.tables.prediction import Piece


def write_predictions(out: BinaryIO, piece: Piece, predictions: Mapping[str, Any]) -> None:
    """Write a piece's own cells, then one column per prediction; the header with the first piece.

    Each prediction is an array or a list, with one value per row of `piece.X`.
    """
    places = (piece.complete.cum_sum().cast(pl.Int64) - 1).set(~piece.complete, None)
    frame = piece.cells
    for name, values in predictions.items():
        if len(values) != len(piece.X):
            raise ValueError(f"{name!r} has {len(values)} values for {len(piece.X)} rows")
        as_list = getattr(values, "dtype", None) == "object"  # polars keeps such arrays opaque
        column = pl.Series(str(frame.width), list(values) if as_list else values)
        frame = frame.with_columns(column.gather(places))
    write_csv(out, frame, [*piece.names, *predictions] if piece.first else [])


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
