"""Workbooks that we write, read again by openpyxl and by calamine."""

import datetime as dt
import io

import openpyxl
import polars as pl
from python_calamine import CalamineWorkbook

from tailsvm._io.tables.sheets import sheet_names, write_workbook


def test_labels_stay_text_and_figures_stay_numbers():
    labels = ["=SUM(A1)", "0150", "#N/A", "TRUE", "-1", "@x", "a\x1bb"]
    frame = pl.DataFrame({"=value": labels, "x": 1 / 3, "day": dt.date(2024, 2, 29)})
    write_workbook(out := io.BytesIO(), [("s", frame)])
    header, *rows = (
        CalamineWorkbook.from_filelike(io.BytesIO(out.getvalue())).get_sheet_by_index(0).to_python()
    )
    assert header == frame.columns
    assert rows == [[text, 1 / 3, dt.date(2024, 2, 29)] for text in [*labels[:-1], "a\\u001bb"]]
    assert {cell.data_type for cell in openpyxl.load_workbook(out)["s"]["A"]} == {"s"}


def test_sheet_names_are_legal_and_distinct():
    wanted = ["age", "Age", "a/b", "a:b", "History", "'q'", "'", "x" * 40, "x" * 41, "😀" * 20]
    names = sheet_names(wanted)
    assert names[:7] == ["age", "Age (2)", "a_b", "a_b (2)", "History (2)", "q", "_"]
    assert names[7:] == ["x" * 31, "x" * 27 + " (2)", "😀" * 15]
    write_workbook(out := io.BytesIO(), [(name, pl.DataFrame({"a": [1]})) for name in wanted])
    assert openpyxl.load_workbook(out).sheetnames == names
