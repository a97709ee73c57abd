"""Doubtful and faulty training files: what is left out, and what stops with which message."""

import datetime as dt
import io

import pytest

from tailsvm import InputError
from tailsvm._io.tables import (
    Options,
    delimited,
    numbers,
    read_training,
    reread_training,
)


def read(text, target="loss", **arguments):
    return read_training(io.BytesIO(text.encode()), target, **arguments)


def claims(*more):
    rows = [f"{20 + i},{['North', 'South'][i % 2]},{100.5 * (i + 1)}" for i in range(8)]
    return "\n".join(["age,region,loss", *rows, *more]) + "\n"


@pytest.mark.parametrize(
    ("cell", "with_point", "with_comma"), [("1,234", 1234, 1.234), ("31.100", 31.1, 31100)]
)
def test_an_ambiguous_number_follows_the_rest_of_the_file_or_stops(cell, with_point, with_comma):
    text = f"age;unused;loss\n30;7;{cell}\n40;8;5\n"
    with pytest.raises(InputError, match=rf"'loss', row 2: '{cell}'.*--decimal"):
        read(text)
    for mark, value in ((".", with_point), (",", with_comma)):
        assert read(text, options=Options(decimal=mark)).y[0] == value
        assert read(text + f"50;9;2{mark}5\n").y[0] == value
        assert read(text + f"50;9{mark}5;2\n", features=["age"]).y[0] == value
    with pytest.raises(InputError, match="--decimal"):
        read(text + "50.5;9,5;2\n")


def test_a_column_has_one_date_order():
    text = "born,loss\n03/04/1985,1\n05/06/1990,2\n"
    with pytest.raises(InputError, match=r"'born', row 2: '03/04/1985'.*--date-order"):
        read(text)
    april, march = dt.date(1985, 4, 3), dt.date(1985, 3, 4)
    assert read(text, options=Options(date_order="mdy")).X[0, 0] == march
    assert read(text + "25/12/1970,3\n").X[0, 0] == april
    assert read(text + "12/25/1970,3\n").X[0, 0] == march
    assert read("born,loss\n01/01/1985,1\n").X[0, 0] == dt.date(1985, 1, 1)
    with pytest.raises(InputError, match=r"row 6: '12/25/1970' is not a date"):
        read(text + "25/12/1970,3\n26/12/1970,3\n12/25/1970,4\n")
    with pytest.raises(InputError, match=r"row 4: '12/25/1970' is not a date"):
        read("born,loss\n03/04/1985,1\n25/12/1970,3\n12/25/1970,4\n")


@pytest.mark.parametrize("block", [40, 10_000])
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["unknown,North,5"], "Column 'age', row 10: 'unknown' is not a number"),
        (["30,North,#DIV/0!"], "Column 'loss', row 10: '#DIV/0!' is not a number"),
        (["30,North,inf"], "Column 'loss', row 10: 'inf' is not a number"),
        (["30,North,1e999"], "Column 'loss', row 10: '.*' is not a number"),
        (['30,North,"12,5"'], "row 10: '12,5' is not a number with a decimal point"),
        (["30,North,$5", "31,North,€5"], "Column 'loss', row 11: '€5' is in another currency"),
        (["30,North,4,133.81"], "Column 'loss', row 10: 4 cells .* '4,133.81'"),
        (["30,North,East,5"], "Row 10 has 4 cells .* '30,North,East,5'"),
        (['30,"North,5', "31,South,6"], "Column 'region', row 10: the quote .* '\"North,5'"),
        (['30,"North,5', '31,"South",6'], "Column 'region', row 10: the quote"),
        (['30,North,"5'], "Column 'loss', row 10: the quote"),
        (["Total,,3618"], "Column 'age', row 10: 'Total' marks a row of totals"),
        (["188,TOTAL:,3618", "", "Confidential"], "Column 'region', row 10: 'TOTAL:'"),
        (["188,All,3618"], "Column 'loss', row 10: 3618 is the sum"),
        (["age,region,loss"], "Column 'age', row 10: 'age' is not a number"),
    ],
)
def test_a_faulty_row_stops_with_column_row_and_value(lines, message, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    with pytest.raises(InputError, match=message):
        read(claims(*lines))


def test_an_unquoted_comma_is_caught_when_the_last_cell_is_empty():
    with pytest.raises(InputError, match=r"'loss', row 3: .*'4,133.81'"):
        read("age,loss,remark\n30,5.5,\n40,4,133.81,\n")


def test_numbers_do_not_become_categories_unless_asked():
    with pytest.raises(InputError, match="'unknown' is not a number"):
        read("x,loss\n" + "unknown,1\n" * 20 + "1,1\n2,1\n3,1\n")
    text = "children,loss\n" + "0,1\n1,2\n" * 3_000 + "3+,4\n1.0,4\n"
    with pytest.raises(InputError, match=r"row 6002: '3\+'.*--categorical"):
        read(text)
    assert read(text, categorical=["Children"]).rules.features[0].categories == ("0", "1", "3+")


def test_labels_that_only_look_odd_are_categories():
    table = read('kind,loss\nTotal,1\n5" pipe,2\nNA,3\n6" pipe,4\nNone,5\nNone,5\nTotal,6\n')
    assert table.rules.features[0].categories == ('5" pipe', '6" pipe', "NA", "None", "Total")
    assert table.rows.to_list() == list(range(2, 9))


def test_a_target_keeps_its_words_and_a_third_answer_makes_a_category():
    text = "a,b,fraud\n" + "yes,yes,yes\nno,no,no\n" * 3_000 + "no,maybe,no\n"
    assert [c.kind for c in read(text, "fraud").rules.columns] == ["boolean", "text", "text"]


def test_rows_with_empty_cells_are_left_out_and_counted():
    text = claims("30,East,", "31, ,5", "N/A,North,5", "32,North", "33,North,7")
    table = read(text, missing="drop")
    assert table.rows.to_list() == [*range(2, 10), 14]
    assert table.y[-1] == 7
    assert "Left out 4 rows" in table.notes[-1]
    assert "2 in 'loss'" in table.notes[-1]
    assert "row 10, 11, 12, 13" in table.notes[-1]
    assert table.rules.features[1].categories == ("North", "South")
    assert reread_training(io.BytesIO(text.encode()), table.rules).rows.equals(table.rows)
    assert len(read(text, features=["age"], missing="drop").y) == 10


def test_by_default_only_a_row_without_a_target_is_left_out():
    text = claims("30,East,", "31, ,5", "N/A,North,5")
    table = read(text)
    assert table.X[-2:].rows() == [(31, None), (None, "North")]
    assert "Left out 1 row with an empty or NA cell (1 in 'loss'): row 10." in table.notes[-2]
    assert "missing: 1 in 'age', 1 in 'region'." in table.notes[-1]
    with pytest.raises(InputError, match="'loss', row 10: the cell is empty"):
        read(text, missing="error")


def test_ids_and_empty_columns_are_left_out_or_refused_by_name():
    rows = "".join(f"{i},C-{i},{i + 7},,ok,{i * 3},{i % 9}\n" for i in range(5_000))
    text = ",claim,PolicyID,remark,status,paid,loss\n" + rows
    table = read(text)
    assert table.X.columns == ["paid"]
    for name in ("1", "'claim'", "'PolicyID'", "'remark'", "'status'"):
        assert any(note.startswith(f"Left out column {name}") for note in table.notes)
    with pytest.raises(InputError, match=r"'claim'.*ID"):
        read(text, features=["claim"])
    assert read(text, features=["policyid"]).X.columns == ["PolicyID"]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        ("x,loss\n", {}, "no rows"),
        ("12.5\n7.25\n", {}, "no header: add a first row"),
        ("x,loss\n1,\n,2\n", {"missing": "drop"}, "Every row has an empty cell"),
        ("x,loss\n1,\n", {}, "'loss' is empty"),
        ("x,x,loss\n1,2,3\n", {}, "Columns 1 and 2 are both named 'x'"),
        ("x,loss\n1,2\n", {"features": ["x", "LOSS"]}, "'loss' is given twice"),
        ("x,w,loss\n1,-2,3\n", {"weights": "w"}, "'w', row 2: '-2' is a negative weight"),
        ("x,loss\n1,2020-01-01\n", {}, "holds dates"),
        ("x,loss\n2020-01-01,1\n2020-02-30,2\n", {}, "row 3: '2020-02-30' is not a date"),
        ("x\0,\0l\0o\0s\0s\0\n\0", {}, "--encoding"),
        ("PK\x03\x04 cut short", {}, "Excel workbook"),
        ("PAR1 cut short", {}, "Parquet"),
    ],
)
def test_unusable_tables_say_why(text, arguments, message):
    with pytest.raises(InputError, match=message):
        read(text, **arguments)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "claims.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_training(path, "loss")


@pytest.mark.parametrize("option", ["encoding", "separator", "decimal", "date_order"])
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')}.*'bogus'"):
        Options(**{option: "bogus"})


@pytest.mark.slow
@pytest.mark.parametrize("usual", ["7", "7.5"])
@pytest.mark.parametrize(
    "cell",
    [
        *("", " ", "NA", "nan", " 8", "8 ", '"8"', ' "8"', "+8", "008", "8.", ".5", "1e3", "8-"),
        *("1.000", "1,000", "1 234", "1_000", "12abc", "0x10", "1e", "-", ".", "true", "9" * 30),
    ],
)
def test_a_surprise_far_down_is_read_as_it_is_in_the_first_block(usual, cell, monkeypatch):
    """Below the first block polars converts plain numbers by itself, which must change nothing."""
    text = "x;code;loss\n" + f"{usual};01;1\n" * 5 + f"{cell};02;2\n"

    def outcome(block):
        monkeypatch.setattr(delimited, "BLOCK", block)
        try:
            table = read(text, categorical=["code"])
        except InputError as error:
            return str(error)
        return table.X.rows(), table.rows.to_list(), table.notes

    with monkeypatch.context() as patch:
        patch.setattr(numbers, "plain_type", lambda *_: None)
        expected = outcome(10_000)
    assert outcome(30) == expected
