"""Input past a limit is refused, in a process with capped memory and processor time."""

import io
import os
import subprocess
import sys
import zipfile

import openpyxl
import polars as pl
import pytest

from tailsvm._io.tables import limits, read_training

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_000_000_000, 1_000_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from tailsvm import InputError
from tailsvm._io.tables import read_training
for path in sys.argv[1:]:
    try:
        read_training(path, "loss")
        print("accepted")
    except InputError as error:
        print(error)
"""


def wide(columns):
    return (
        "loss," + ",".join(f"x{i}" for i in range(columns - 1)) + "\n" + "1," * (columns - 1) + "1"
    )


def categories(number):
    return "town,loss\n" + "".join(f"t{i},1\n" for i in range(number)) * 2


def small_workbook(path, **cells):
    book = openpyxl.Workbook()
    for place, value in {"A1": "x", "B1": "loss", "A2": 1, "B2": 2, **cells}.items():
        book.active[place] = value
    book.save(path)


def swollen_workbook(path, claimed_size):
    small_workbook(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 5_000_000)
        archive.infolist()[-1].file_size = claimed_size


TEXTS = {
    "columns": (wide(limits.MAX_COLUMNS + 1), "2,001 columns; the limit is 2,000"),
    "far more columns": (wide(300_000), "300,000 columns"),
    "categories": (categories(limits.MAX_CATEGORIES + 1), "'town' has more categories"),
    "cell": ("x,loss\n" + "a" * (limits.MAX_CELL_LENGTH + 1) + ",1", "'x', row 2: the cell is"),
    "line": ("x,loss\n1,2\n" + "a" * 2 * limits.MAX_LINE_LENGTH, "A line is longer"),
    "endless quote": ('x,loss\n"' + "a,1\n" * 2_000_000, "'x', row 2: the quote"),
    "short rows": (wide(2_000) + "\n1" * 1_000_000, "far fewer cells"),
}
FILES = {
    "unpacked size": (lambda p: swollen_workbook(p, 2_000_000_000), "unpacks to 2,000 MB"),
    "false size": (lambda p: swollen_workbook(p, 10), "cannot be opened"),
    "far cell": (lambda p: small_workbook(p, XFD1048576=1), "1,048,576 rows and 16,384 columns"),
    "sheet columns": (lambda p: small_workbook(p, XFD1="z"), "16,384 columns"),
    "parquet columns": (
        lambda p: pl.DataFrame({f"x{i}": [1] for i in range(2_001)}).write_parquet(p),
        "2,001 columns",
    ),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_input_past_a_limit_is_refused_under_a_cap(tmp_path):
    for name, (text, _) in TEXTS.items():
        (tmp_path / name).write_text(text)
    for name, (write, _) in FILES.items():
        write(tmp_path / name)
    cases = TEXTS | FILES
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *(tmp_path / name for name in cases)],
        env=os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    for (_, expected), message in zip(cases.values(), run.stdout.splitlines(), strict=True):
        assert expected in message


@pytest.mark.slow
def test_input_at_a_limit_is_read():
    def read(text, **arguments):
        return read_training(io.BytesIO(text.encode()), "loss", **arguments)

    assert read(wide(limits.MAX_COLUMNS), features=["x1998"]).X.shape == (1, 1)
    assert len(read(categories(limits.MAX_CATEGORIES)).rules.features[0].categories) == 100_000
    assert len(read("x,loss\n" + "é" * limits.MAX_CELL_LENGTH + ",1").X[0, 0]) == 100_000
