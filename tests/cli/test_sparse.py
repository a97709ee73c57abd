"""Files in LIBSVM's format, against the same model in Python."""

from pathlib import Path

import numpy as np
import pytest
from command_line import tailsvm
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from tailsvm import RobustSVC, RobustSVR, load, save

RNG = np.random.default_rng(0)
X = sparse.csr_matrix(RNG.normal(size=(120, 30)).round(3) * (RNG.random((120, 30)) < 0.2))
Y = (X @ RNG.normal(size=30)).round(3)
SIGNS = np.where(Y > 0, 1, -1)
FIT = "fit t.svm -t label --kernel linear --no-tune -o m.tsvm"


def predictions(name, flags=""):
    return tailsvm(f"predict m.tsvm {name} {flags}").frame["prediction"].to_numpy()


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize(("y", "kind"), [(Y, RobustSVR), (SIGNS, RobustSVC)])
def test_the_commands_give_the_model_of_python(y, kind, zero_based):
    dump_svmlight_file(X, y, "t.svm", zero_based=zero_based, comment="A title")
    assert "30 sparse columns" in tailsvm(FIT).out
    expected = kind(kernel="linear").fit(X, y).predict(X)
    np.testing.assert_allclose(predictions("t.svm"), expected, rtol=1e-9)
    np.testing.assert_allclose(load("m.tsvm").predict(X), expected, rtol=1e-9)
    assert tailsvm("evaluate m.tsvm t.svm --json").json["rows"] == 120


def test_a_later_file_may_lack_the_first_and_last_columns_or_have_more():
    dump_svmlight_file(X, Y, "t.svm", zero_based=True)
    tailsvm(FIT)
    rows = sparse.csr_matrix(([2.0], ([0], [3])), (2, 30))
    Path("new.svm").write_text("0 3:2 999:5\n\n0\n")
    run = tailsvm("predict m.tsvm new.svm")
    np.testing.assert_allclose(run.frame["prediction"], load("m.tsvm").predict(rows))
    assert "Ignored 1 value" in run.err
    assert "LIBSVM's format" in tailsvm("predict m.tsvm claims.csv", code=1).err
    save(RobustSVR(kernel="linear").fit(X, Y), "m.tsvm")
    assert "--first-index 0" in tailsvm("predict m.tsvm new.svm").err
    assert predictions("new.svm", "--first-index 0").tolist() == run.frame["prediction"].to_list()


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("1 3:x", "'3:x' is not an index and a number"),
        ("1 3", "'3' is not an index"),
        ("1 3:nan", "'3:nan' is not an index"),
        ("1 -2:1", "'-2:1' is not an index"),
        ("1 5:1 3:1", "the indices must rise, but 3 follows 5"),
        ("yes 3:1", "the label 'yes'"),
        ("1,2 3:1", "the label '1,2'"),
        ("1 99999999999:1", "the index 99999999999 is past the limit"),
        ("1 200000000:1", "the index 200000000 is past the limit"),
    ],
)
def test_a_malformed_line_is_named(line, fault):
    Path("t.svm").write_text(f"# A title\n+1 1:0.5\n\n{line}\n-1 2:1\n")
    assert f"Line 4 is not in LIBSVM's format: {fault}" in tailsvm(FIT, code=1).err


@pytest.mark.parametrize("flags", ["--family poisson", "--distribution", "--report r.html"])
def test_what_needs_named_columns_is_refused(flags):
    dump_svmlight_file(X, np.abs(Y), "t.svm")
    assert flags.split()[0] in tailsvm(f"fit t.svm -t label {flags}", code=1).err
