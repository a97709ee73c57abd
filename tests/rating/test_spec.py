"""`fit --spec`, and the table that it leads to."""

import datetime as dt
from pathlib import Path

import pytest
from command_line import policies, tailsvm
from numpy.testing import assert_allclose

from tailsvm import InputError, KernelTweedieRegressor, RatingFactor, RatingTable
from tailsvm._cli.spec import read_spec
from tailsvm._io.tables import ColumnRule

COLUMNS = [
    ColumnRule("veh.age", "number"),
    ColumnRule("Region", "text", ("0150", "7", "Zürich")),
    ColumnRule("start", "date"),
    ColumnRule("garage", "boolean"),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, encoding="utf-8-sig"):
    Path("t.toml").write_text(text, encoding, newline="\r\n")
    return read_spec(Path("t.toml"), COLUMNS)


def test_names_and_values_are_spelt_as_the_table_s():
    found = read("""
        interactions = [["region", "VEH.AGE"]]
        [factors.veh.age]
        fixed = {2 = 1.0, 0.5 = 0.9}
        base = "Largest"
        [factors.region]
        bands = [["zürich", 7]]
        fixed.0150 = 2
        [factors.start]
        bands = [2020-01-01, "2021-07-01"]
        Monotone = "Increasing"
        [factors.garage]
        fixed = {yes = 0.8, false = 1}
    """)
    assert found == {
        "interactions": [("Region", "veh.age")],
        "factors": {
            "veh.age": RatingFactor(fixed={2: 1, 0.5: 0.9}, base="largest"),
            "Region": RatingFactor(bands=[["Zürich", "7"]], fixed={"0150": 2}),
            "start": RatingFactor("increasing", [dt.date(2020, 1, 1), dt.datetime(2021, 7, 1)]),
            "garage": RatingFactor(fixed={True: 0.8, False: 1}),
        },
    }
    assert read("interactions = false") == {"interactions": False}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[factors.start]\nmonotone = increasing", "not valid TOML.*line 2"),
        ("[factor.start]", "no key 'factor'. Did you mean 'factors'"),
        ("[factors.regoin]", "no column 'regoin'. Did you mean 'Region'"),
        ("[factors.start]\nband = 1", r"\[factors.start\].*Did you mean 'bands'"),
        ("[factors.start]\nmonotone = 'up'", r"\[factors.start\].*monotone must be"),
        ("[factors.start]\ninteractions = []", "to the top"),
        ("[factors.start]\n[factors.Start]", "a section already"),
        ("[factors]\nstart = 1", "need a section"),
        ("interactions = ['start', 'garage']", "lists like"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(InputError, match=f"t.toml.*{words}"):
        read(text)


def test_another_encoding_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read("[factors.region]\nbase = 'Zürich'", "cp1252")


@pytest.mark.slow
def test_the_commands_give_the_table_and_the_prices_of_python():
    (rows := policies(1000).drop("broker", "cost")).write_csv("t.csv")
    Path("t.toml").write_text(
        "interactions = [['age', 'region']]\n[factors.age]\nbands = [30, 50]\nbase = 40"
    )
    tailsvm("fit t.csv -t claims --family poisson --exposure years --spec t.toml --table t.xlsx")
    factors = {"age": RatingFactor(bands=[30, 50], base=40)}
    model = KernelTweedieRegressor(factors=factors, interactions=[("age", "region")])
    prices = model.fit(rows["age", "region"], rows["claims"], exposure=rows["years"]).predict(
        rows["age", "region"]
    )
    assert_allclose(RatingTable.read("t.xlsx").predict(rows), prices, rtol=1e-9)
    assert_allclose(tailsvm("predict t.xlsx t.csv --exposure 1").frame["prediction"], prices)
