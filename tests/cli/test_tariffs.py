"""From policies to a tariff and its check, against the same model in Python."""

import warnings
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from command_line import policies, tailsvm
from sklearn.metrics import mean_tweedie_deviance

from tailsvm import KernelTweedieRegressor
from tailsvm.metrics import gini, lift

pytestmark = pytest.mark.slow

FEATURES = ["age", "region"]
FIT = "fit t.csv --features age,region -o m.tsvm"
POISSON = "-t claims --family poisson --exposure years"
COUNTS = f"{FIT} {POISSON}"


@pytest.mark.parametrize(
    ("target", "flags", "settings"),
    [
        ("claims", "poisson", {}),
        ("cost", "tweedie --power 1.4 --cap 2k", {"power": 1.4, "cap": 2000}),
        ("cost", "gamma --no-interactions", {"power": 2, "interactions": False}),
    ],
)
def test_predictions_and_their_check_are_those_of_python(target, flags, settings):
    old, new = (
        policies(1500, seed).filter(pl.col("cost") > -("gamma" not in flags)) for seed in (0, 1)
    )
    old.write_csv("t.csv")
    new.write_csv("new.csv")
    tailsvm(f"{FIT} -t {target} --exposure years --family {flags}")
    model = KernelTweedieRegressor(**settings).fit(
        old[FEATURES], old[target], exposure=old["years"]
    )
    X, y, years = new[FEATURES], new[target], new["years"]
    expected = [model.predict(X, years), *model.predict_interval(X, 0.9, years)]
    found = tailsvm("predict m.tsvm new.csv --confidence 0.9").frame
    assert found.columns[-3:] == ["prediction", "prediction_lower", "prediction_upper"]
    np.testing.assert_allclose(found[:, -3:].to_numpy().T, expected, rtol=1e-9)
    check = tailsvm("evaluate m.tsvm new.csv --json").json
    loss = mean_tweedie_deviance(
        y / years, model.predict(X), sample_weight=years, power=model.power
    )
    figures = [check[name] for name in ("rows", "loss", "actual", "expected")]
    assert figures == pytest.approx([len(new), loss, y.sum(), expected[0].sum()], rel=1e-9)
    deciles = lift(y, expected[0], exposure=years)
    assert [each["actual"] for each in check["deciles"]] == pytest.approx(deciles["actual"])
    assert check["lift"] == pytest.approx(deciles["lift"][-1])
    assert check["gini"] == pytest.approx(gini(y, expected[0], exposure=years))


def test_the_workbook_and_the_csv_file_hold_the_relativities_of_python():
    table = policies(800).select(
        pl.col("age").set_sorted().shift(3).alias("age: driver"),
        pl.col("region").replace({"North": "=1+1", "South": "0150"}),
        "claims",
        "years",
        start=pl.date(2020, 1, 1) + pl.duration(days=pl.row_index() * 7 % 300),
        young=pl.col("age") < 30,
    )
    table.write_csv("t.csv")
    for name in ("t.xlsx", "out.csv"):
        tailsvm(f"fit t.csv {POISSON} --no-interactions --relativities {name}")
    X = table.select("age: driver", "region", "start", "young")
    model = KernelTweedieRegressor(interactions=False).fit(
        X, table["claims"], exposure=table["years"]
    )
    book, flat = openpyxl.load_workbook("t.xlsx"), pl.read_csv("out.csv")
    assert book.sheetnames == ["age_ driver", "region", "start", "young", "(base)"]
    for name, sheet in zip(X.columns, book, strict=False):
        (_, *header), *rows = sheet.values
        expected = np.column_stack([model.relativities(name)[each] for each in header])
        np.testing.assert_allclose(np.array([row[1:] for row in rows], float), expected, rtol=1e-9)
        np.testing.assert_allclose(
            flat.filter(pl.col("column") == name)[header], expected, rtol=1e-9
        )
    assert flat.filter(column="region")["observed"].sum() == pytest.approx(table["claims"].sum())
    assert [(cell.value, cell.data_type) for cell in book["region"]["A"][1:3]] == [
        ("0150", "s"),
        ("=1+1", "s"),
    ]
    assert "region,'=1+1," in Path("out.csv").read_text("utf-8")
    assert [cell.value for cell in book["young"]["A"][1:]] == [False, True]
    assert book["start"]["A2"].value.year == 2020
    assert book["age_ driver"]["A"][-1].value is None
    assert book["region"]["E2"].number_format == "0.000"
    assert book["(base)"]["B2"].value == pytest.approx(model.contributions(X)["base"][0])


def test_the_exposure_may_be_renamed_or_one_but_is_never_assumed():
    (table := policies(500)).write_csv("t.csv")
    tailsvm(COUNTS)
    expected = tailsvm("predict m.tsvm t.csv").frame["prediction"]
    table.rename({"years": "term"}).write_csv("new.csv")
    message = tailsvm("predict m.tsvm new.csv", code=1).err
    assert "--exposure NAME" in message
    assert "--exposure 1" in message
    assert tailsvm("predict m.tsvm new.csv --exposure term").frame["prediction"].equals(expected)
    assert tailsvm("predict m.tsvm t.csv --mean").frame["mean"].equals(expected)
    assert "column of its own" in tailsvm("evaluate m.tsvm t.csv --exposure claims", code=1).err
    assert "They are CSV" in tailsvm("predict m.tsvm t.csv -o out.xlsx").err
    rates = tailsvm("predict m.tsvm new.csv --exposure 1").frame["prediction"]
    np.testing.assert_allclose(rates * table["years"], expected)
    years, claims = table["years"].scatter([0, 1], [None, 0.0]), table["claims"].scatter(1, 0)
    table.with_columns(years, claims).write_csv("t.csv")
    assert tailsvm("predict m.tsvm t.csv").frame["prediction"][:2].to_list() == [None, 0]
    assert "1 row with an exposure of zero: row 3" in tailsvm(COUNTS).err


def test_a_dominant_claim_is_named_by_its_row_in_the_file():
    table = policies(600)
    table = table.with_columns(table["cost"].scatter(40, 1e8), table["years"].scatter(3, None))
    table.write_csv("t.csv")
    with warnings.catch_warnings(action="default"):
        message = tailsvm(f"{FIT} -t cost --family tweedie --exposure years").err
    assert "row 42;" in message


def test_a_forgotten_flag_and_a_column_that_repeats_the_target_are_pointed_out():
    table = policies(300).filter(pl.col("claims") > 0)
    table.select(
        "cost", postcode=pl.col("age") // 10, expo="years", mean=pl.col("cost") / pl.col("claims")
    ).write_csv("t.csv")
    message = tailsvm("fit t.csv -t cost --family gamma").err
    assert "'postcode' is taken as a number" in message
    assert "'expo' is a feature" in message
    assert "Left out column 'mean': it follows the target" in message
    flags = "--exposure expo --categorical postcode"
    assert "name it in" not in tailsvm(f"fit t.csv -t cost --family gamma {flags}").err


def test_a_zero_is_no_size():
    policies(100).write_csv("t.csv")
    assert "Give --family tweedie" in tailsvm(f"{FIT} -t cost --family gamma", code=1).err
