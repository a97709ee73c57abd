"""Tables as people save them (CSV, TSV, Excel, Parquet), read into typed polars frames.

Every cell is read as text and every column is typed by rule, so nothing is guessed silently.
A `source` is a path, "-" for standard input, or a binary stream. Whatever is wrong with a file
or an option raises `TableError`, a `ValueError` whose message is ready to print. Messages name
the flags --encoding, --separator, --decimal, --date-order, --sheet (the fields of `Options`),
--features and --categorical, so the command line must offer these.

To fit::

    table = read_training(source, target="loss", features=None, weights=None,
                          categorical=(), options=Options(decimal=","))
    table.X, table.y, table.weights  # complete rows: a frame, a series, a series or None
    table.rows                       # each row's number in the file
    table.notes                      # lines to print: encoding, columns, what was left out
    table.rules.target.kind          # "number", "text", "boolean", "date" or "datetime"

The kinds are Float64, String, Boolean, Date and Datetime in the frames. To report on a saved
model, `reread_training(source, rules, options)` gives the same table again.

To predict::

    for piece in read_pieces(source, rules, options):  # at least one piece, perhaps of no rows
        piece.notes                                    # lines to print that are new in this piece
        values = model.predict(piece.X) if len(piece.X) else []
        write_predictions(sys.stdout.buffer, piece, {"prediction": values})

`piece.X` holds the complete rows only. `write_predictions` writes every row, with the input's
own cells first, and leaves the prediction of an incomplete row empty. A bad cell or an unseen
category raises when its piece is reached. `write_csv` writes any other frame as safely.
"""

from tailsvm._io.tables.limits import TableError
from tailsvm._io.tables.prediction import Piece, read_pieces
from tailsvm._io.tables.rules import Column, Options, Rules
from tailsvm._io.tables.training import Table, read_training, reread_training
from tailsvm._io.tables.writing import write_csv, write_json, write_predictions

__all__ = [
    "Column",
    "Options",
    "Piece",
    "Rules",
    "Table",
    "TableError",
    "read_pieces",
    "read_training",
    "reread_training",
    "write_csv",
    "write_json",
    "write_predictions",
]
