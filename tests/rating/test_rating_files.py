"""One price everywhere: in SQLite, in DuckDB, in a spreadsheet, and read back from a file."""

import datetime as dt
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl.formula.translate import Translator
from rating_tables import LABEL, awkward_rows, priced_by_hand, random_table

from tailsvm import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Bands, Factor, Levels, Peril
from tailsvm._rating.table import RatingTable

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
ROWS = awkward_rows(60)
PLAIN = [("age",), ("built",), ("zone",), ("built", "zone"), ("age", "seen", "base")]
TABLES = {
    "sum": random_table(1, offset_column="k").named("Tom's") + random_table(2, PLAIN) + 3,
    "scorecard": random_table(3, PLAIN, link="logit", classes=("repaid", "defaulted")),
}


def in_sqlite(query, rows, declared=""):
    names = ", ".join('"' + name.replace('"', '""') + f'" {declared}' for name in rows.columns)
    cells = [[v.isoformat() if isinstance(v, dt.date) else v for v in row] for row in rows.rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE "our ""book""" ({names})')
        database.executemany(
            f'INSERT INTO "our ""book""" VALUES ({", ".join("?" * rows.width)})', cells
        )
        return [row[-1] for row in database.execute(query)]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_sqlite_and_duckdb_give_the_price_of_the_rules(table):
    query = table.to_sql('main.our "book"', exposure="years")
    prices = priced_by_hand(table, ROWS) * ROWS["years"].to_numpy()
    assert_allclose(in_sqlite(query, ROWS), prices, rtol=1e-13)
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("given", ROWS.with_columns(pl.col("age").fill_null(np.nan)).to_arrow())
        database.execute('CREATE TABLE "our ""book""" AS SELECT * FROM given')
        found = database.execute(query).fetchall()
        assert [name for name, *_ in database.description] == [*ROWS.columns, "price"]
    assert_allclose([row[-1] for row in found], prices, rtol=1e-13)


def test_sqlite_prices_an_imported_csv_file_and_refuses_a_table_that_lacks_a_column():
    table = random_table(4, [("age",), ("built", "zone")])
    rows = ROWS.select("age", "built", pl.col("zone").cast(int))
    query = table.to_sql('our "book"')
    text = rows.cast(pl.String).fill_null("")
    assert_allclose(in_sqlite(query, text, "TEXT"), priced_by_hand(table, rows), rtol=1e-13)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(query, rows.drop("age"))


@pytest.mark.parametrize("name", ["t.json", "t.XLSX"])
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_reads_back_unchanged(table, name, tmp_path):
    table.save(tmp_path / name)
    again = RatingTable.read(tmp_path / name)
    assert_array_equal(again.predict(ROWS, offset=0.5), table.predict(ROWS, offset=0.5))
    assert list(again.explain(ROWS)) == list(table.explain(ROWS))
    for field in ("columns", "link", "classes", "offset_column", "power", "peril_names"):
        assert getattr(again, field) == getattr(table, field)


def fill_quotes(path, rows):
    """Copy the row of Quote down, as a user would, and type the risks in."""
    book = openpyxl.load_workbook(path)
    sheet = book["Quote"]
    titles, first = [cell.value for cell in sheet[1]], [cell.value for cell in sheet[2]]
    for at, row in enumerate(rows.rename({"years": "exposure"}).to_dicts(), 2):
        for column, (title, formula) in enumerate(zip(titles, first, strict=True), 1):
            cell, value = sheet.cell(at, column), row.get(title)
            if title not in row:
                cell.value = Translator(formula, "A2").translate_formula(f"A{at}")
            elif value == "":
                cell.value = '=""'
            elif isinstance(value, dt.date) and value.toordinal() < dt.date(1900, 3, 1).toordinal():
                cell.value = str(value)
            elif isinstance(value, str):
                cell.value, cell.data_type = value, "s"
            else:
                cell.value = value
    book.save(path)
    return titles.index("price")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_gives_the_price_of_the_rules_and_its_file_reads_back(tmp_path):
    # openpyxl, which stands for the user here, does not keep the label _x0041_.
    rows, places = ROWS.filter(pl.col(LABEL).ne_missing("_x0041_")), {}
    for name, table in TABLES.items():
        table.save(tmp_path / f"{name}.xlsx")
        places[name] = fill_quotes(tmp_path / f"{name}.xlsx", rows)
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", "again", *(f"{name}.xlsx" for name in TABLES)]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for name, table in TABLES.items():
        path, prices = tmp_path / "again" / f"{name}.xlsx", priced_by_hand(table, rows)
        _, *quotes = openpyxl.load_workbook(path, data_only=True)["Quote"].values
        found = [row[places[name]] for row in quotes]
        assert_allclose(found, prices * rows["years"].to_numpy(), rtol=1e-12)
        offset = rows["k"].log() if table.has_offset else None
        assert_allclose(RatingTable.read(path).predict(rows, offset=offset), prices, rtol=1e-12)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    random_table(0, PLAIN).save(path := tmp_path_factory.mktemp("rating") / "t.xlsx")
    return path


def read_edited(saved, tmp_path, edit):
    book = openpyxl.load_workbook(saved)
    edit(book)
    book.save(tmp_path / "edited.xlsx")
    return RatingTable.read(tmp_path / "edited.xlsx")


def test_an_edited_workbook_reads_back(saved, tmp_path):
    def edit(book):
        book["Base"]["B2"] = 200
        age, zone, pair = book["age"], book["zone"], book["built × zone"]
        age.insert_rows(6)
        age["A6"], age["B6"], age["A10"] = 65, 3, "Agreed on Monday"
        age.insert_cols(2)
        age["B1"], age["B6"] = "last year", 9
        age.insert_rows(1, 2)
        age["A1"] = "Motor, 2027"
        zone.append([77, 5])
        zone["B1"] = "Relativity "
        pair["B4"], pair["I2"] = 7, "a note"
        book.create_sheet("Notes", 0)

    row = ROWS.row(0, named=True) | {"age": 70, "zone": ["77", "1"], "built": dt.date(1860, 1, 1)}
    before, after = (
        RatingTable.read(saved).explain(row),
        read_edited(saved, tmp_path, edit).explain(row),
    )
    before["base"][:], before["age"][:], before["zone"][0], before["built × zone"][1] = 200, 3, 5, 7
    for name, values in before.items():
        assert_allclose(after[name], values, rtol=1e-14)


@pytest.mark.parametrize(
    ("sheet", "cell", "value", "words"),
    [
        ("age", "B3", "1,05", "holds the text '1,05'. It must be a positive number"),
        ("age", "B3", -1, "holds -1"),
        ("age", "B3", True, "holds True"),
        ("age", "B3", "=B2*2", "has no computed value"),
        ("age", "A5", 0.1, "above 0.1, the end in A4"),
        ("age", "A2", 18, r"\(lowest\)"),
        ("age", "A8", 65, r"inserted among the bands, before '\(missing\)'"),
        ("built × zone", "G2", "11", "Insert a level before that"),
        ("built", "A6", "next year", "a date"),
        ("zone", "A3", 1, "another label than in A2"),
        ("zone", "A3", None, "a label"),
        ("zone", "A6", "rest", r"followed by '\(other\)'"),
        ("built × zone", "C4", None, "is empty"),
        ("built × zone", "C2", None, "a label"),
        ("age × seen × base", "A8", 5, "the same as A7"),
        ("Base", "B2", 0, "positive"),
        ("Contents", "A2", "driver", "Restore that sheet"),
        ("Contents", "C2", "driver", "a name on sheet 'Columns'"),
        ("Columns", "B2", "text", "'number' or"),
    ],
)
def test_a_broken_cell_is_named(saved, tmp_path, sheet, cell, value, words):
    with pytest.raises(InputError, match=f"edited.xlsx: Sheet '{sheet}', cell {cell} .*{words}"):
        read_edited(saved, tmp_path, lambda book: book[sheet].__setitem__(cell, value))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda book: book.remove(book["Base"]), "no sheet 'Base'"),
        (lambda book: book["age"].delete_rows(1), "'age' has lost its headings"),
        (lambda book: book["age"].delete_rows(7), r"'age', cell A6 .*\(missing\)"),
        (lambda book: book["Contents"].delete_rows(2), "set its relativities to 1"),
        (lambda book: book["age × seen × base"].delete_rows(26), "rows are missing"),
    ],
)
def test_a_lost_row_or_sheet_is_named(saved, tmp_path, edit, words):
    with pytest.raises(InputError, match=words):
        read_edited(saved, tmp_path, edit)


def test_a_label_that_is_respelt_on_one_sheet_is_named(tmp_path):
    region, age = Levels("region", ("North", "South")), Bands("age", np.array([30.0]))
    factors = Factor((region,), np.ones(4)), Factor((region, age), np.ones((4, 3)))
    columns = Column("region", "category"), Column("age", "number")
    RatingTable((Peril(1.0, factors),), columns).save(path := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    book["region × age"]["A4"] = "south "
    book.save(path)
    with pytest.raises(InputError, match=r"'region × age', cell A4 .* other sheets: 'South'"):
        RatingTable.read(path)


def test_other_files_are_refused_with_the_cause(tmp_path):
    random_table(0, PLAIN).save(path := tmp_path / "t.json")
    content = json.loads(path.read_text("utf-8"))
    age = content["perils"][0]["factors"][0]

    def with_age(**changes):
        return json.dumps(
            content | {"perils": [content["perils"][0] | {"factors": [age | changes]}]}
        )

    for name, text, words in [
        ("t.json", "{", "not JSON"),
        ("t.json", "[]", "holds no rating table"),
        ("t.json", json.dumps(content | {"version": 2}), "Upgrade"),
        ("t.json", json.dumps(content | {"perils": [{}]}), "'factors' is missing"),
        ("t.json", with_age(relativities=[1, 2]), "'age' has cells of shape"),
        ("t.json", with_age(relativities=[1, 1, 0, 1, 1, 1]), "'age' must be positive"),
        ("t.json", with_age(axes=[{"column": "age", "ends": [2, 1]}]), "'age' must be finite"),
        ("t.xlsx", "a,b", "cannot be opened"),
        ("t.sql", "", "cannot be read back"),
    ]:
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match=words):
            RatingTable.read(tmp_path / name)
