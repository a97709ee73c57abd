"""Tables as people save them (CSV, TSV, Excel, Parquet), read into typed polars frames.

Every cell is read as text and every column is typed by rule, so nothing is guessed silently.
Whatever is wrong with a file or an option raises `InputError`, whose message is ready to print and
names the command line's flags. The kinds of column are Float64, String, Boolean, Date and Datetime
in the frames, and a missing value is null.

`read_training` finds a table's `Rules`, which a model file keeps. Under them, `reread_training`
reads a whole table with its target, `read_pieces` a table to predict for, and `conform` a frame
from Python.
"""

from tailsvm._io.tables.frames import conform
from tailsvm._io.tables.prediction import Piece, read_pieces
from tailsvm._io.tables.rules import ColumnRule, Options, Rules
from tailsvm._io.tables.training import TrainingTable, read_training, reread_training
from tailsvm._io.tables.writing import write_csv, write_json, write_predictions

__all__ = [
    "ColumnRule",
    "Options",
    "Piece",
    "Rules",
    "TrainingTable",
    "conform",
    "read_pieces",
    "read_training",
    "reread_training",
    "write_csv",
    "write_json",
    "write_predictions",
]
