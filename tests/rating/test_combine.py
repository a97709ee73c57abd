"""`tailsvm combine`."""

import numpy as np
import pytest
from command_line import tailsvm
from numpy.testing import assert_allclose
from rating_tables import awkward_rows, priced_by_hand, random_table

from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Factor, Levels, Peril
from tailsvm._rating.table import RatingTable

A, B = random_table(1, [("age",), ("zone",)]), random_table(2, [("age", "built")])


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    A.save("counts.xlsx")
    B.save("sizes.json")
    (tmp_path / "notes.txt").write_text("No table.")


@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
def test_tables_are_multiplied_added_and_converted(tmp_path):
    rows = awkward_rows(30)
    a, b = priced_by_hand(A, rows), priced_by_hand(B, rows)
    tailsvm("combine counts.xlsx sizes.json --output premium.xlsx")
    tailsvm("combine premium.xlsx counts.xlsx --sum --loading 1.25 -o total.json")
    total = RatingTable.read("total.json")
    assert_allclose(total.predict(rows), 1.25 * (a * b + a))
    assert total.peril_names == ["premium", "counts"]
    tailsvm("combine total.json -o total.sql")
    assert (tmp_path / "total.sql").read_text("utf-8") == f"{total.to_sql()};\n"


def test_labels_that_two_systems_spell_differently_are_one():
    for name, labels in (("a", ("North", "Liège")), ("b", ("LIÈGE", "north "))):
        factor = Factor((Levels("region", labels),), np.array([2.0, 3.0, 1.0, 1.0]))
        RatingTable((Peril(1.0, (factor,)),), (Column("region", "category"),)).save(f"{name}.json")
    tailsvm("combine a.json b.json -o both.json")
    assert_allclose(RatingTable.read("both.json").predict({"region": ["North", "Liège"]}), 6)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("counts.xlsx sizes.json -o counts.xlsx", 1, "would overwrite an input"),
        ("counts.xlsx lost.xlsx -o t.xlsx", 1, "lost.xlsx"),
        ("counts.xlsx notes.txt -o t.xlsx", 1, "ends in .xlsx or .json, unlike notes.txt"),
        ("counts.xlsx -o t.csv", 2, "ends in .xlsx"),
        ("counts.xlsx --loading 0 -o t.xlsx", 2, "positive"),
    ],
)
def test_a_mistake_is_named(line, code, words):
    assert words in tailsvm(f"combine {line}", code=code).err
