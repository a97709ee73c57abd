"""Files that are passed on hold no policyholder, and no amount of a handful of rows."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from command_line import policies, tailsvm

from tailsvm import load

pytestmark = pytest.mark.slow

FIT = "fit t.csv -t cost --family tweedie --exposure years -o m.tsvm --relativities t.xlsx"
LONE_CLAIM = 7654.0


def text_of(name):
    if not zipfile.is_zipfile(name):
        return Path(name).read_bytes()
    with zipfile.ZipFile(name) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.fixture(autouse=True)
def book(table):
    rows, rng = policies(800), np.random.default_rng(0)
    rows.select(
        rows["region"].scatter(0, "Isle"),
        rows["cost"].scatter(0, LONE_CLAIM),
        "years",
        holder=pl.Series([f"Secret{number}" for number in rng.integers(0, 600, 800)]),
        mail=pl.format("Secret{}@example.org", pl.row_index()),
        policy=pl.format("Secret-{}", pl.row_index() // 2),
    ).write_csv("t.csv")


def test_no_file_names_a_policyholder_or_gives_a_lone_rows_claim():
    notes = tailsvm(f"{FIT} --id policy --report r.html --table t.json").err
    assert "Left out column 'holder'" in notes
    tailsvm("evaluate m.tsvm t.csv --by region -o e.html")
    for name in ("m.tsvm", "t.xlsx", "t.json", "r.html", "e.html"):
        text = text_of(name)
        for secret in (b"Secret", "Secret".encode("utf-32-le"), np.float64(LONE_CLAIM).tobytes()):
            assert secret not in text, name
    assert b"mail" in text_of("r.html")
    assert b"7,654" not in text_of("e.html")
    header, *rows = openpyxl.load_workbook("t.xlsx")["region"].values
    observed = {row[0]: row[header.index("observed")] for row in rows}
    assert observed["Isle"] is None
    assert observed["North"] > 0


def test_the_amounts_of_small_levels_can_be_asked_for():
    tailsvm(f"{FIT} --min-rows 1")
    found = load("m.tsvm").relativities("region")
    assert found["observed"][found["value"] == "Isle"] == pytest.approx([LONE_CLAIM])
