"""One claims table, saved in many ways, gives one result."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import sys
import unicodedata
import zipfile

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tailsvm import InputError
from tailsvm._io.tables import (
    Options,
    delimited,
    read_pieces,
    read_training,
    reread_training,
)

CLAIMS = pl.DataFrame(
    {
        "age": [34.0, 51.0, 27.0, 68.0, 45.0, 39.0, 72.0],
        "claim date": [dt.date(2021, 5, 18) + dt.timedelta(47 * i) for i in range(7)],
        "region": ["Zürich", "North", "Côte Est", "North", "Zürich", "North", "Zürich"],
        "smoker": [True, False, False, True, False, False, True],
        "sum insured": [31100.0, 2500.0, 1250000.0, 900.0, 47000.0, 8000.0, 15250.0],
        "loss": [4133.81, -12.5, 1234.0, 0.75, 98765.4, 310.0, 2000.25],
    }
)
EUROPEAN = str.maketrans(".,", ",.")


def saved(number="{:.15g}".format, date="%Y-%m-%d", truth=("false", "true"), **dialect):
    def cell(value):
        if isinstance(value, bool):
            return truth[value]
        if isinstance(value, dt.date):
            return value.strftime(date)
        return number(value) if isinstance(value, float) else value

    out = io.StringIO()
    rows = [CLAIMS.columns, *([cell(value) for value in row] for row in CLAIMS.rows())]
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def european(pattern):
    return saved(lambda x: pattern.format(x).translate(EUROPEAN), "%d.%m.%Y", delimiter=";")


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet(f"Year {len(book.sheetnames) + 1}")
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(frame):
    frame.write_parquet(out := io.BytesIO())
    return out.getvalue()


def zipped(text):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("export/claims.csv", text)
    return out.getvalue()


CLEAN = saved()
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [CLAIMS.columns, *CLAIMS.rows()]
FORMS = {
    "clean": CLEAN,
    "semicolons, decimal commas": european("{:.15g}"),
    "thousands points": european("{:,.15g}"),
    "euros": european("{:,.2f} €").encode("cp1252"),
    "thousands spaces": european("{:_.2f}").replace("_", "\u202f"),
    "thousands commas": saved("{:,.15g}".format),
    "dollars": saved("${:,.2f}".format),
    "francs": saved(lambda x: f"CHF {x:_.2f}".replace("_", "'")),
    "brackets": saved(lambda x: f"({-x:,.2f})" if x < 0 else f" {x:,.2f} "),
    "exponents": saved("{:.8E}".format),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "space, then quotes": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": saved(delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "old line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n,,,,,,,,\n"),
    "title": "Loss\nExported by,Claims department\n\n" + CLEAN,
    "title, semicolons": "Claims, 2021, final;;;;;\n" + european("{:.2f}"),
    "separator line": "sep=;\n" + saved(delimiter=";"),
    "padding": CLEAN.replace(",", " ,  "),
    "label case": CLEAN.replace("North", " NORTH ", 1).replace("Zürich", "zürich", 1),
    "closing separator": CLEAN.replace("\n", ",\n"),
    "closing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "line break in a name": CLEAN.replace("sum insured", '"sum\ninsured"'),
    "line break in a label": CLEAN.replace("Côte Est", '"Côte\nEst"'),
    "columns reversed": CLAIMS[:, ::-1].write_csv(),
    "day first, short year": saved(date="%d/%m/%y"),
    "month first": saved(date="%m/%d/%Y"),
    "month names": saved(date="%d-%b-%y"),
    "long dates": saved(date="%B %d, %Y"),
    "midnight": saved(date="%Y-%m-%d 00:00:00"),
    "yes and no": saved(truth=("No", "YES")),
    "german booleans": saved(truth=("FALSCH", "WAHR")),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode("cp1252")),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "excel": workbook(ROWS),
    "excel, offset, second sheet": workbook(
        [["Notes"]], [["Title"], [], *([None, *r] for r in ROWS)]
    ),
    "excel, text cells": workbook(csv.reader(io.StringIO(european("{:,.2f}")), delimiter=";")),
    "parquet": parquet(CLAIMS),
    "parquet, other types": parquet(
        CLAIMS.cast({"age": pl.Int8, "region": pl.Categorical, "claim date": pl.Datetime("ns")})
    ),
}


def stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


@pytest.fixture(scope="module")
def rules():
    return read_training(stream(CLEAN), "loss").rules


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table_and_rules(form, rules):
    table = read_training(stream(FORMS[form]), "loss")
    assert_frame_equal(table.X.with_columns(table.y), CLAIMS, check_exact=True)
    assert table.rules == rules
    assert_frame_equal(reread_training(stream(FORMS[form]), rules).X, table.X, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_can_be_predicted_in_small_pieces(form, rules, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 120)
    pieces = list(read_pieces(stream(FORMS[form]), rules, max_rows=2))
    assert max(len(piece.rows) for piece in pieces) <= 2
    assert_frame_equal(pl.concat(p.X for p in pieces), CLAIMS.drop("loss"), check_exact=True)


def test_names_match_whatever_their_case_and_padding(rules):
    text = " AGE ,Claim_Date,Region,SMOKER,Sum  Insured,LOSS \n" + BODY
    table = read_training(stream(text), "loss", features=["region ", "Age"], weights="sum_insured")
    assert table.X.rows() == CLAIMS["region", "age"].rows()
    assert table.weights.to_list() == CLAIMS["sum insured"].to_list()
    assert_frame_equal(next(read_pieces(stream(text), rules)).X, CLAIMS.drop("loss"))


@pytest.mark.parametrize("form", ["clean", "title, semicolons", "tabs", "excel", "parquet"])
def test_a_misspelt_name_gets_the_nearest_match(form):
    with pytest.raises(InputError, match=r"no column 'los'\. Did you mean 'loss'\?"):
        read_training(stream(FORMS[form]), "los")


@pytest.mark.parametrize(
    ("form", "note", "first_rows"),
    [
        ("clean", "UTF-8 text, separated by commas", [2, 3]),
        ("windows-1252", "WINDOWS-1252", [2, 3]),
        ("utf-16", "UTF-16 text, separated by tabs", [2, 3]),
        ("title", "the header is row 4", [5, 6]),
        ("empty rows", "UTF-8", [6, 11]),
        ("excel, offset, second sheet", "sheet 'Year 2'", [4, 5]),
        ("parquet", "Parquet", [1, 2]),
    ],
)
def test_notes_and_row_numbers(form, note, first_rows):
    table = read_training(stream(FORMS[form]), "loss")
    assert note in table.notes[0]
    assert table.rows[:2].to_list() == first_rows
    assert "Column 'age': numbers from 27 to 72." in table.notes


def test_an_accent_far_down_decides_the_encoding(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 50)
    text = "town,loss\n" + "Bern,1\n" * 100 + "Genève,2\n"
    assert read_training(stream(text.encode("cp1252")), "loss").X[-1, "town"] == "Genève"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("block", [50, 10_000])
def test_a_stray_byte_in_utf_8_is_refused(encoding, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    data = ("town,loss\n" + "München,1\n" * 30).encode(encoding) + b"Gen\xe8ve,2\n"
    with pytest.raises(InputError, match=r"UTF-8.*--encoding"):
        read_training(stream(data), "loss")


def test_a_packed_file_that_is_cut_or_too_large_is_refused(monkeypatch):
    for form in ("gzip", "bzip2", "xz"):
        with pytest.raises(InputError, match="Cannot read"):
            read_training(stream(FORMS[form][:-20]), "loss")
    monkeypatch.setattr("tailsvm._io.tables.sources.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="Unpack it first"):
        read_training(stream(FORMS["gzip"]), "loss")


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_folder_that_keeps_superseded_files_is_refused(log, name, tmp_path):
    for path in (tmp_path / "t" / log, tmp_path / "t" / "year=1" / "part.parquet"):
        path.parent.mkdir(parents=True)
        path.write_bytes(FORMS["parquet"])
    for folder in ("t", "t/year=1", ""):
        with pytest.raises(InputError, match=f"{name}.*later changed or deleted"):
            read_training(tmp_path / folder, "loss")


def test_options_override_what_is_found():
    data = "town:loss\nŁódź:1\nŁódź:2\n".encode("cp1250")
    table = read_training(stream(data), "loss", options=Options("cp1250", separator=":"))
    assert table.X["town"].to_list() == ["Łódź", "Łódź"]
    with pytest.raises(InputError, match="--encoding"):
        read_training(stream(data), "loss", options=Options("utf-8"))


@pytest.mark.parametrize("sheet", ["year 2", "2"])
def test_a_sheet_is_picked_by_name_or_position(sheet):
    data = workbook(ROWS, ROWS[:3])
    assert len(read_training(stream(data), "loss").y) == 7
    assert len(read_training(stream(data), "loss", options=Options(sheet=sheet)).y) == 2


def test_a_stored_number_needs_no_decimal_mark_and_proves_none():
    rows = [["x", "loss"], [1, 1.234], [2, 31.125]]
    assert read_training(stream(workbook(rows)), "loss").y.to_list() == [1.234, 31.125]
    mixed = read_training(stream(workbook([*rows, [3, "1.000,5"]])), "loss")
    assert mixed.y.to_list() == [1.234, 31.125, 1000.5]
    with pytest.raises(InputError, match=r"row 4: '1,234'.*--decimal"):
        read_training(stream(workbook([*rows, [0.5, "1,234"]])), "loss")


def test_paths_and_standard_input(tmp_path, monkeypatch):
    path = tmp_path / "claims [é] *.txt"  # neither a pattern nor a guide to the format
    path.write_bytes(FORMS["parquet"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream(FORMS["utf-16"])))
    for source in (path, str(path), "-"):
        assert read_training(source, "loss").y.equals(CLAIMS["loss"])
