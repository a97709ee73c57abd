"""Workbooks that we write, read again by openpyxl and by calamine."""

import datetime as dt
import errno
import os

import openpyxl
import pytest

from tailsvm import InputError
from tailsvm._runtime.workbooks import Sheet, opened_workbook, sheet_names, write_workbook


def written(path, rows):
    write_workbook(path, [Sheet("s", rows)])
    with opened_workbook(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_labels_stay_text_and_numbers_keep_every_digit(tmp_path):
    labels = ["=SUM(A1)", "{=A1}", "0150", "#N/A", "TRUE", "-1", "@x", "a\x1bb\r\n", " a "]
    labels += ["_x0041_", "<r>a</r>", "https://example.com"]
    rows = [[label, 0.1 + 0.2, True] for label in labels]
    assert written(tmp_path / "t.xlsx", rows) == rows
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx")["s"]["A"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_a_number_without_a_format_is_shown_with_its_decimals(tmp_path):
    write_workbook(tmp_path / "t.xlsx", [Sheet("ends", [["latitude from"], [49.75]])])
    assert openpyxl.load_workbook(tmp_path / "t.xlsx")["ends"]["A2"].number_format == "General"


def test_dates_that_excel_lacks_are_written_as_text(tmp_path):
    early = [dt.date(1850, 6, 1), dt.datetime(1899, 12, 31, 6), dt.date(1900, 2, 28)]
    late = [dt.date(1900, 3, 1), dt.datetime(2024, 2, 29, 13, 30)]
    texts = ["1850-06-01", "1899-12-31 06:00:00", "1900-02-28"]
    assert written(tmp_path / "t.xlsx", [early + late]) == [texts + late]


def test_sheet_names_are_legal_and_distinct(tmp_path):
    wanted = ["age", "Age", "a/b", "a:b", "History", "'q'", "'", "x" * 40, "x" * 41, "😀" * 20]
    names = sheet_names([*wanted, "_x0041_"])
    assert names[:7] == ["age", "Age (2)", "a_b", "a_b (2)", "History (2)", "q", "_"]
    assert names[7:] == ["x" * 31, "x" * 27 + " (2)", "😀" * 15, "-x0041_"]
    assert sheet_names(names) == names
    write_workbook(tmp_path / "t.xlsx", [Sheet(name, [[1]]) for name in wanted])
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").sheetnames == names[:-1]


def test_a_full_disk_leaves_the_old_workbook_and_nothing_else(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "t.xlsx").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "no room for drafts"))
    with pytest.raises(OSError, match="No space left"):
        write_workbook(path, [Sheet("s", [[1]])])
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_what_excel_cannot_hold_is_refused(tmp_path):
    for rows, words in [([["x" * 40_000]], "too long"), ([[1] * 20_000], "20,000 columns")]:
        with pytest.raises(InputError, match=words):
            write_workbook(tmp_path / "t.xlsx", [Sheet("s", rows)])
