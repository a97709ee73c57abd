"""Awkward tables from end to end. tests/io has the reader's own, finer tests."""

from pathlib import Path

import openpyxl
import polars as pl
import pytest
from command_line import tailsvm

FIT = "--target loss --no-tune --output m.tsvm"


def european(table, path):
    """As a German spreadsheet saves a report: a title, a gap, and amounts in euros."""
    amounts = [f"{x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in table["loss"]]
    shouted = pl.col("region").str.to_uppercase() + " "
    frame = table.with_columns(shouted, loss=pl.Series(amounts)).rename(lambda n: f" {n.title()}")
    text = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    path.write_text(f"Schäden 2024\n\n{text};;;;;\n", "windows-1252", newline="\r\n")


def workbook(table, path):
    book = openpyxl.Workbook()
    for row in (["Claims"], [], table.columns, *table.rows()):
        book.active.append(row)
    book.save(path)


FORMS = {
    "WINDOWS-1252 text, separated by semicolons; the header is row 3": european,
    "UTF-16 text, separated by tabs": lambda table, path: path.write_bytes(
        ("\ufeff" + table.write_csv(separator="\t", date_format="%m/%d/%Y")).encode("utf-16-le")
    ),
    "UTF-8 text, separated by commas": lambda table, path: (
        table[table.columns[::-1]].reverse().write_csv(path, include_bom=True, quote_style="always")
    ),
    "an Excel workbook": workbook,
    "Parquet": lambda table, path: table.write_parquet(path),
}


def predictions(name):
    return sorted(row["prediction"] for row in tailsvm(f"predict m.tsvm {name} --json").json)


@pytest.mark.slow
@pytest.mark.parametrize("description", FORMS)
def test_any_form_gives_the_same_model_and_can_be_predicted_from_any_other(description, table):
    FORMS[description](table, Path("other"))
    tailsvm(f"fit claims.csv {FIT}")
    expected = predictions("claims.csv")
    assert predictions("other") == pytest.approx(expected, rel=1e-12)
    assert f"Read as {description}" in tailsvm(f"fit other {FIT}").err
    assert predictions("claims.csv") == expected


def test_another_encoding_is_set_by_its_flag():
    Path("polish.csv").write_bytes("town,loss\nŁódź,1\nKraków,2\n".encode("cp1250"))
    run = tailsvm(f"fit polish.csv {FIT} --encoding cp1250")
    assert "Read as CP1250 text" in run.err
    assert "'Łódź'" in run.err


@pytest.mark.parametrize(
    ("cells", "flag", "value", "reading"),
    [
        ("31.100 1.250", "--decimal", "comma", "from 1250 to 31100"),
        ("31.100 1.250", "--decimal", "point", "from 1.25 to 31.1"),
        ("1,234 5,678", "--decimal", "point", "from 1234 to 5678"),
        ("03/04/1985 05/06/1990", "--date-order", "dmy", "from 1985-04-03 to 1990-06-05"),
        ("03/04/1985 05/06/1990", "--date-order", "mdy", "from 1985-03-04 to 1990-05-06"),
    ],
)
def test_an_ambiguity_stops_with_the_flag_that_settles_it(cells, flag, value, reading):
    Path("t.csv").write_text("x;loss\n{};1\n{};2\n".format(*cells.split()))
    assert f"{flag} {value}" in tailsvm(f"fit t.csv {FIT}", code=1).err
    assert reading in tailsvm(f"fit t.csv {FIT} {flag} {value}").err


@pytest.mark.parametrize(
    ("line", "column", "value"),
    [
        ("unknown,2020-01-01,0.5,no,North,100.5", "age", "unknown"),
        ("40,2020-01-01,0.5,no,North,4,133.81", "loss", "4,133.81"),
        ('40,2020-01-01,0.5,no,"North,100.5', "region", '"North'),
        ("Total,,,,,91234.5", "age", "Total"),
    ],
)
def test_a_faulty_row_stops_with_its_column_row_and_value(line, column, value, table):
    Path("claims.csv").write_text(table.write_csv() + line + "\n", "utf-8")
    message = tailsvm(f"fit claims.csv {FIT}", code=1).err
    assert f"Error: Column '{column}', row 62: " in message
    assert value in message
    assert not Path("m.tsvm").exists()


def test_dropped_rows_and_ids_are_left_out_of_the_fit_but_kept_in_the_predictions(table):
    ids = [f"P-{i}" for i in range(len(table))]
    table.with_columns(table["age"].scatter([3, 7], None), policy=pl.Series(ids)).write_csv("t.csv")
    notes = tailsvm(f"fit t.csv {FIT} --missing drop").err
    assert "Left out 2 rows with an empty or NA cell (2 in 'age'): row 5, 9." in notes
    assert "Left out column 'policy'" in notes
    assert "'policy'" in tailsvm(f"fit t.csv {FIT} --features age,policy", code=1).err
    run = tailsvm("predict m.tsvm t.csv --missing drop")
    assert run.frame["policy"].to_list() == ids
    assert run.frame["prediction"].is_null().arg_true().to_list() == [3, 7]
    assert "No prediction for 2 of 60 rows" in run.err


def test_a_predicted_label_is_no_formula(table):
    labels = {"yes": "=SUM(A1)", "no": "@cmd"}
    table.select("age", loss=pl.col("fraud").replace(labels)).write_csv("t.csv")
    tailsvm(f"fit t.csv {FIT}")
    found = tailsvm("predict m.tsvm t.csv").frame
    assert set(found["prediction"]) == set(found["loss"]) == {"'=SUM(A1)", "'@cmd"}
