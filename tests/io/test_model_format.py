"""Files that the first release saved, from invented data. They must never be written anew."""

import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import tailsvm
from model_zoo import answers

from tailsvm import load
from tailsvm._io.models import RECORDS

FOLDER = Path(__file__).with_name("format_1")
ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))
STORED = [record for record in RECORDS if record.name != "composed"]


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_file_gives_its_old_answers(name):
    found = answers(load(FOLDER / f"{name}.tsvm"))
    for method, expected in ANSWERS[name].items():
        if np.asarray(expected).dtype == float:  # Another processor may round differently.
            np.testing.assert_allclose(found[method], expected, rtol=1e-8, atol=1e-10)
        else:
            assert found[method] == expected


def test_an_old_file_of_the_command_line_still_predicts_and_knows_its_table(tmp_path):
    files = shlex.join(str(FOLDER / name) for name in ("command_line.tsvm", "claims.csv"))
    expected = pl.read_csv(FOLDER / "predicted.csv")
    found = tailsvm(f"predict {files}").frame[expected.columns]
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=1e-8)
    report = tailsvm(f"report {files} --json --output {shlex.quote(str(tmp_path / 'r.html'))}")
    assert report.json["tail"]["levels"] == [0.99]


def test_the_old_files_use_every_record():
    used = set()
    for path in FOLDER.parent.glob("format_*/*.tsvm"):
        with zipfile.ZipFile(path) as file:
            used |= set(re.findall(r'"type": "(\w+)"', file.read("model.json").decode()))
    assert {record.name for record in STORED} <= used


def test_every_record_is_documented_with_its_fields(repository):
    lines = (repository / "docs" / "model-files.md").read_text("utf-8").splitlines()
    cells = [line.split("|")[1:3] for line in lines if line.startswith("| `")]
    for record in STORED:
        (fields,) = (fields for types, fields in cells if f"`{record.name}`" in types)
        assert all(f"`{name}`" in fields for name in record.fields), record.name
