"""Files that releases saved, from invented data. Once released, they must never be written anew."""

import json
import re
import shlex
import warnings
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import tailsvm
from format_2_zoo import answers as second_answers
from insurance_zoo import NEW
from insurance_zoo import answers as insurance_answers
from model_zoo import answers, training_table
from scipy.sparse import csr_array

from tailsvm import DataWarning, Influence, InputError, RobustSVR, load, save
from tailsvm._io.models import RECORDS, archive

FOLDER = Path(__file__).with_name("format_1")
SECOND = FOLDER.with_name("format_2")
ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))
INSURANCE = sorted(FOLDER.parent.glob("format_*/insurance/*.tsvm"))
STORED = [record for record in RECORDS if record.name != "composed"]


def name_of(path):
    return f"{path.parts[-3]}-{path.stem}"


def assert_same(found, recorded):
    for method, expected in recorded.items():
        if np.asarray(expected).dtype == float:  # Another processor may round differently.
            np.testing.assert_allclose(found[method], expected, 1e-8, 1e-10, err_msg=method)
        else:
            assert found[method] == expected, method


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_file_gives_its_old_answers(name):
    assert_same(answers(load(FOLDER / f"{name}.tsvm")), ANSWERS[name])


@pytest.mark.parametrize("path", sorted(SECOND.glob("*.tsvm")), ids=lambda path: path.stem)
def test_a_file_of_format_2_gives_its_answers(path):
    assert_same(second_answers(load(path)), json.loads(path.with_suffix(".json").read_text()))


@pytest.mark.parametrize("path", INSURANCE, ids=name_of)
def test_a_stored_tariff_or_distribution_is_whole_and_can_be_saved_again(path, tmp_path):
    """What the first load had lost, the second could not give back."""
    recorded = json.loads(path.with_suffix(".json").read_text())
    save(load(path), tmp_path / "again.tsvm")
    found = insurance_answers(load(tmp_path / "again.tsvm"))
    if "format_3" in path.parts and "suspects row" in recorded:
        # Where a covariance has equal eigenvalues, another processor draws along other axes.
        for name in ("quantile_interval", "layer_interval"):
            np.testing.assert_allclose(found[name], recorded.pop(name), rtol=0.1, err_msg=name)
    assert_same(found, recorded)


@pytest.mark.parametrize(
    "path", [path for path in INSURANCE if "command" in path.stem], ids=name_of
)
def test_a_stored_model_of_the_command_line_predicts_there_as_in_python(path, tmp_path):
    rows = NEW.with_columns(years=1.0, holder=-1)
    rows.write_csv(tmp_path / "new.csv")
    files = shlex.join([str(path), str(tmp_path / "new.csv")])
    found = tailsvm(f"predict {files} {'--quantiles 0.5' * ('distribution' in path.stem)}").frame
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        expected = load(path).predict(rows)
    np.testing.assert_allclose(found[:, rows.width], expected, rtol=1e-8)


def test_a_stored_fit_to_sparse_rows_gives_its_answers():
    path = FOLDER.with_name("format_3") / "sparse.tsvm"  # RobustSVR() on the rows below.
    rows = csr_array(np.triu(np.arange(36.0).reshape(6, 6)))
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_same({"predict": load(path).predict(rows / 2)}, expected)


def test_an_old_file_with_categories_has_its_functions_and_works_with_influence():
    path, (X, y, weights) = FOLDER / "tube.tsvm", training_table()
    model, (document, members) = load(path), archive.read(path)
    stored = archive.array_from_bytes(
        members[document["model"]["fit"]["functions"][0]["centres"]["member"]]
    )
    assert np.array_equal(model.functions_[0].centers, stored)
    refit = RobustSVR(lam=model.lam_, width=model.width_, epsilon=model.epsilon_).fit(X, y, weights)
    expected = Influence(refit, X, y, weights).without([0], X)
    assert Influence(model, X, y, weights).without([0], X) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(InputError, match="not the data"):
        Influence(model, X.with_columns(X["region"].reverse()), y, weights)


def test_an_unknown_field_is_refused(tmp_path):
    document, members = archive.read(SECOND / "gaps.tsvm")
    document["model"]["fit"]["link"] = "log"
    del members["model.json"]
    archive.write(tmp_path / "later.tsvm", document, members)
    with pytest.raises(InputError, match=r"the field 'link'.*Upgrade"):
        load(tmp_path / "later.tsvm")


def test_an_old_file_of_the_command_line_still_predicts_and_knows_its_table(tmp_path):
    files = shlex.join(str(FOLDER / name) for name in ("command_line.tsvm", "claims.csv"))
    expected = pl.read_csv(FOLDER / "predicted.csv")
    found = tailsvm(f"predict {files}").frame[expected.columns]
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=1e-8)
    report = tailsvm(f"report {files} --json --output {shlex.quote(str(tmp_path / 'r.html'))}")
    assert report.json["tail"]["levels"] == [0.99]


def test_the_old_files_use_every_record():
    used = set()
    for path in FOLDER.parent.glob("format_*/**/*.tsvm"):
        with zipfile.ZipFile(path) as file:
            used |= set(re.findall(r'"type": "(\w+)"', file.read("model.json").decode()))
    assert {record.name for record in STORED} <= used


def test_every_record_is_documented_with_its_fields(repository):
    lines = (repository / "docs" / "model-files.md").read_text("utf-8").splitlines()
    cells = [line.split("|")[1:3] for line in lines if line.startswith("| `")]
    for record in STORED:
        (fields,) = (fields for types, fields in cells if f"`{record.name}`" in types)
        assert all(f"`{name}`" in fields for name in record.fields), record.name
