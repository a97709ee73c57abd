"""Reading under a model's rules, and writing the predictions beside the input."""

import csv
import datetime as dt
import io
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tailsvm import InputError
from tailsvm._io.tables import (
    Options,
    delimited,
    read_pieces,
    read_training,
    write_csv,
    write_predictions,
)

GERMAN = "day;region;value;loss\n25.12.2020;North;1.200,5;1\n01.02.2021;South;3,5;2\n"
PLAIN = "day,region,value,loss\n2020-12-25,North,1200.5,1\n2021-02-01,South,3.5,2\n"


def pieces(training, text, features=None, missing="drop", **arguments):
    rules = read_training(io.BytesIO(training.encode()), "loss", features, missing=missing).rules
    return list(read_pieces(io.BytesIO(text.encode()), rules, **arguments))


def parsed(out):
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


def test_one_row_that_proves_nothing_follows_a_training_file_saved_alike():
    (piece,) = pieces(GERMAN, "Value;Region;Day\n31.100; north;03/04/1985\n")
    assert piece.X.row(0) == (dt.date(1985, 4, 3), "North", 31100)
    assert sum("as in the training file" in note for note in piece.notes) == 2


def test_one_row_saved_differently_needs_the_options():
    text = "value;region;day\n31.100;North;03/04/1985\n"
    with pytest.raises(InputError, match="--date-order"):
        pieces(PLAIN, text)
    with pytest.raises(InputError, match="--decimal"):
        pieces(PLAIN, text, options=Options(date_order="mdy"))
    (piece,) = pieces(PLAIN, text, options=Options(date_order="mdy", decimal="comma"))
    assert piece.X.row(0) == (dt.date(1985, 3, 4), "North", 31100)


def test_proof_in_a_later_piece_beats_the_training_file(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 30)
    text = "value;region;day\n" + "31.100;North;03/04/1985\n" * 9 + "2.5;North;12/25/1985\n"
    first, *rest = pieces(GERMAN, text)
    assert rest
    assert first.X.row(0) == (dt.date(1985, 3, 4), "North", 31.1)


def test_a_single_column_keeps_its_decimal_commas():
    (piece,) = pieces(PLAIN, "value\n1,5\n2,25\n", ["value"])
    assert piece.X["value"].to_list() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region,value\nNorth,1\n\nWest,2\n", "'region', row 4: 'West' was not seen.*'South'"),
        ("region,value\nNorth,1\nSouth,NA\n", "'value', row 3: the cell is empty.*--missing"),
        ("region,value\nNorth,many\n", "'value', row 2: 'many' is not a number"),
        ("region,values\nNorth,1\n", "no column 'value'. Did you mean 'values'"),
        ("id,region,value\nA,North,1\nTotal,,1\n", "'id', row 3: 'Total'"),
    ],
)
def test_what_cannot_be_predicted_is_named(text, message):
    with pytest.raises(InputError, match=message):
        pieces(PLAIN, text, ["region", "value"], "error")


def test_every_row_is_written_back_with_its_own_cells():
    text = "id;value;id;\n007;1.200,5;a;x\n008;;b;\n\n009;NA;c;\n010;-2,5;d;\n011;4;e;\n"
    out = io.BytesIO()
    for piece in pieces(PLAIN, text, ["value"], max_rows=1):
        values = piece.X["value"].to_numpy()
        labels = np.array(["high" if value > 0 else "-low" for value in values], dtype=object)
        write_predictions(out, piece, {"twice": 2 * values, "class": labels})
    assert parsed(out) == [
        ["id", "value", "id", "", "twice", "class"],
        ["007", "1.200,5", "a", "x", "2401.0", "high"],
        ["008", "", "b", "", "", ""],
        ["009", "NA", "c", "", "", ""],
        ["010", "-2,5", "d", "", "-5.0", "'-low"],
        ["011", "4", "e", "", "8.0", "high"],
    ]


def test_predictions_skip_the_incomplete_rows_of_a_piece():
    (piece,) = pieces(PLAIN, "id,value\na,\nb,1\nc,\nd,2\n", ["value"])
    write_predictions(out := io.BytesIO(), piece, {"p": np.array([0.1, 1 / 3])})
    assert [row[-1] for row in parsed(out)] == ["p", "", "0.1", "", repr(1 / 3)]
    with pytest.raises(ValueError, match="1 values for 2 rows"):
        write_predictions(out, piece, {"p": [1.0]})


def test_a_header_alone_gives_a_header_alone():
    (piece,) = pieces(PLAIN, "day,region,value\n")
    write_predictions(out := io.BytesIO(), piece, {"p": []})
    assert out.getvalue() == b"day,region,value,p\n"


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    formulas = ["=SUM(A1)", "+cmd|x", "-2+3", "@A1", "\t=1", " =1", "＝1"]
    harmless = ["-5", "-1,234.5", "-1e-3", "+7", "<script>", "$x^$", 'a "b", c\nd']
    frame = pl.DataFrame({"=name": formulas + harmless, "x": -1.5})
    write_csv(out := io.BytesIO(), frame)
    expected = [*("'" + text for text in formulas), *harmless]
    assert parsed(out) == [["'=name", "x"], *([text, "-1.5"] for text in expected)]
    assert frame["=name"].to_list() == formulas + harmless


def test_hostile_labels_are_read_as_they_are():
    labels = ["=SUM(A1)", "<script>", "$x^$", "^.*$"]
    text = "^a.*$,*,loss\n" + "".join(f"{label},1,{i}\n" for i, label in enumerate(labels * 2))
    (piece,) = pieces(text, text)
    assert piece.X.to_dict(as_series=False) == {"*": [1] * 8, "^a.*$": labels * 2}


def test_dates_may_come_as_plain_digits_or_as_a_spreadsheets_days():
    days = [date(2023, 12, 29) + timedelta(i) for i in range(6)]
    text = "day,loss\n" + "".join(f"{day:%Y%m%d},1\n" for day in days)
    table = read_training(io.BytesIO(text.encode()), "loss")
    assert table.X["day"].to_list() == days
    (piece,) = read_pieces(io.BytesIO(b"day\n45289\n45292\n"), table.rules)
    assert piece.X["day"].to_list() == [days[0], days[3]]
    assert "a spreadsheet's days" in piece.notes[-1]
    amounts = read_training(io.BytesIO(f"{text}20241300,1\n".encode()), "loss")
    assert amounts.rules.features[0].kind == "number"
