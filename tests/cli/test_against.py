"""`evaluate` of tariffs and rating tables: against current prices, by period, and on renewals."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import tailsvm
from sklearn.metrics import log_loss, mean_poisson_deviance

from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Bands, Factor, Levels, Peril
from tailsvm._rating.table import RatingTable

REGIONS = ("east", "north", "south", "west")
CHECK = "new.csv -t n --exposure years"


def rating_table(young=2.0, base=0.3, **options):
    """Rates by age, cut at 30, and by region. Each factor ends with its cells for other values."""
    factors = (
        Factor((Bands("age", np.array([30.0])),), np.array([young, 1, 1])),
        Factor((Levels("region", REGIONS),), np.array([1, 1.2, 0.8, 1.5, 1, 1])),
    )
    columns = Column("age", "number"), Column("region", "category", REGIONS)
    return RatingTable((Peril(base, factors),), columns, **options)


def book(n_rows=20_000, seed=0, factor=None):
    """Claims by that table, times a `factor`. The premium has a loading, and ignores age."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "region": rng.choice(REGIONS, n_rows),
            "year": rng.integers(2021, 2024, n_rows),
            "years": rng.uniform(0.1, 1, n_rows),
        }
    )
    true, flat = (rating_table(young).predict(frame, frame["years"]) for young in (2, 1))
    scale = 1 if factor is None else frame.select(factor).to_series().to_numpy()
    return frame.with_columns(n=rng.poisson(true * scale), true=true, premium=1.5 * flat)


def check(frame, flags="", table=None):
    (table or rating_table()).save("tariff.json")
    frame.write_csv("new.csv")
    return tailsvm(f"evaluate tariff.json {CHECK} --json {flags}").json


def test_the_difference_in_deviance_is_scikit_learns_and_the_young_move_most():
    frame = book()
    found = check(frame, "--against premium")["comparison"]
    y, years = frame["n"].to_numpy(), frame["years"].to_numpy()
    new, current = (
        frame[name].to_numpy() * y.sum() / frame[name].sum() for name in ("true", "premium")
    )
    losses = [
        mean_poisson_deviance(y / years, p / years, sample_weight=years) for p in (new, current)
    ]
    assert [found["loss"], found["current_loss"]] == pytest.approx(losses)
    rows = 2 * (y * np.log(current / new) + new - current) / years.mean()
    assert found["difference"] == pytest.approx(rows.mean())
    assert found["standard_error"] == pytest.approx(rows.std() / len(y) ** 0.5, rel=0.02)
    young = frame.filter(pl.col("age") < 30)
    assert found["share_up"] == pytest.approx(young["years"].sum() / years.sum())
    assert found["double_lift"][-1]["actual"] == young["n"].sum()
    assert found["movers"][0]["column"] == "age"
    assert found["movers"][0]["change"] == pytest.approx(
        2 * found["current"] / found["new"] / 1.5 - 1
    )


def test_a_column_of_totals_or_of_rates_and_a_table_give_one_comparison():
    frame = book(3000).with_columns(annual=pl.col("premium") / pl.col("years"))
    rating_table(young=1, base=0.45).save("old.xlsx")
    first, *others = (
        check(frame, f"--against {name}")["comparison"]
        for name in ("premium", "Annual", "old.xlsx")
    )
    assert [each["is_rate"] for each in (first, *others)] == [False, True, False]
    for each in others:
        for name in ("current", "difference", "standard_error", "share_down"):
            assert each[name] == pytest.approx(first[name])


def test_a_worse_table_is_flagged_and_the_same_prices_are_not():
    worse = check(book(5000), "--against true", rating_table(young=1))
    assert "The model is worse than 'true'" in worse["flags"][0]
    same = check(book(5000), "--against true")
    assert same["flags"] == []
    assert same["comparison"]["p_value"] > 0.5


def test_rows_without_a_current_price_are_left_out_of_the_comparison_alone():
    frame = book(2000)
    gaps = frame.with_columns(frame["premium"].scatter(range(500), None))
    found, rest = check(gaps, "--against premium"), check(frame[500:], "--against premium")
    assert (found["rows"], found["comparison"]["rows"]) == (2000, 1500)
    assert found["comparison"]["dislocation"] == [
        pytest.approx(each) for each in rest["comparison"]["dislocation"]
    ]
    for name, fault in (
        ("region", "has no numbers"),
        ("premum", "Did you mean"),
        ("gone.tsvm", "gone.tsvm"),
    ):
        assert fault in tailsvm(f"evaluate tariff.json {CHECK} --against {name}", code=1).err


def test_a_relativity_that_changes_is_flagged_and_a_level_that_does_is_not_taken_for_one():
    def changing(found):
        return [each["column"] for each in found["periods"]["stability"] if each["is_flagged"]]

    west = pl.when(region="west", year=2023).then(1.5).otherwise(1)
    assert changing(check(book(factor=west), "--period year")) == ["region"]
    found = check(book(factor=pl.when(year=2023).then(1.3).otherwise(1)), "--by year")
    assert changing(found) == []
    assert [each["is_flagged"] for each in found["periods"]["levels"]] == [False, False, True]


def test_the_level_is_flagged_once_and_groups_are_tested_against_it():
    def flagged(found):
        return [each["label"] for each in found["by"]["region"] if each["is_flagged"]]

    high = check(book(factor=pl.lit(1.22)), "--by region")
    assert len(high["flags"]) == 1
    assert high["total"]["is_flagged"]
    for others, west in ((1.4, 1), (1, 1.6)):
        factor = pl.when(region="west").then(west).otherwise(others)
        assert flagged(check(book(factor=factor), "--by region")) == ["west"]


@pytest.mark.parametrize("n_rows", [4, 500])
def test_rows_without_claims_get_plain_figures(n_rows):
    found = check(book(n_rows).with_columns(n=0), "--by region --against premium -o page.html")
    assert found["constant_loss"] == 0
    assert found["total"]["is_flagged"] == (n_rows == 500)
    text = tailsvm(f"evaluate tariff.json {CHECK} --by region --against premium").out
    assert not re.findall(
        r"\de[-+]\d\d|\d{12}|\bnan\b", text + Path("page.html").read_text("utf-8")
    )


def test_a_table_of_probabilities_is_checked_compared_and_reported():
    table, frame = rating_table(link="logit", classes=("stay", "go")), book(4000)
    chances = table.predict(frame)
    goes = np.random.default_rng(1).random(4000) < chances
    frame.with_columns(lapse=np.where(goes, "go", "stay"), flat=0.3).write_csv("new.csv")
    table.save("card.json")
    found = tailsvm("evaluate card.json new.csv -t lapse --against flat --json").json
    losses = [log_loss(goes, p) for p in (chances, np.full(4000, 0.3))]
    assert [found["loss"], found["comparison"]["current_loss"]] == pytest.approx(losses)
    assert found["flags"] == []
    report = tailsvm("report card.json new.csv -t lapse -o page.html --json").json
    assert report["totals"]["total"]["actual"] == goes.sum()
    assert "age (1.00 to 2.00)" in report["summary"]["relativities"]


def test_a_page_gives_no_amounts_of_a_group_with_under_five_rows():
    frame = book(300).with_columns(
        broker=pl.when(pl.row_index() < 4).then(pl.lit("Ann")).otherwise("region")
    )
    found = check(frame.with_columns(frame["n"].scatter(0, 4321)), "--by broker -o page.html")
    ann = found["by"]["broker"][0]
    page = unescape(Path("page.html").read_text("utf-8"))
    assert (ann["label"], ann["rows"]) == ("Ann", 4)
    assert "None with under 5 rows is shown" in page
    assert "Ann" not in page


@pytest.mark.slow
def test_renewals_are_not_taken_for_the_training_rows():
    frame = book(4000).drop("year", "premium").with_columns(years=1, value=pl.row_index() % 997)
    frame.drop("true").write_csv("old.csv")
    tailsvm("fit old.csv -t n --family poisson --exposure years -o m.tsvm")
    renewed = frame.with_columns(n=np.random.default_rng(1).poisson(frame["true"]))
    for rows, is_training in ((renewed, False), (frame, True), (frame[:1500], True)):
        rows.write_csv("new.csv")
        assert tailsvm("evaluate m.tsvm new.csv --json").json["has_training_rows"] == is_training


@pytest.mark.slow
def test_a_model_with_other_columns_and_an_offset_is_a_rival():
    book(4000, seed=1).with_columns(known=2).write_csv("old.csv")
    tailsvm(
        "fit old.csv -t n --features age,year --family poisson --exposure years "
        "--offset known -o m.tsvm"
    )
    frame = book(2000).with_columns(known=2)
    found = check(frame, "--against m.tsvm")["comparison"]
    prices = tailsvm("predict m.tsvm new.csv").frame["prediction"]
    assert found["current"] == pytest.approx(prices.sum())
